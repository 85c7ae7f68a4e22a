//! Adaptation of the importance sampling proposal to the posterior, by the cross-entropy method.
//!
//! SampleSearch alone is not enough. If either of two rare facts explains the evidence, a search
//! that samples from the prior almost always sets the first to false and is forced to set the
//! second to true. It then reports a wrong marginal with a narrow error bound. The proposal
//! therefore starts close to uniform, and is updated gradually.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{
    sample_search::{Proposal, SampleSearch},
    task::{RandomStream, SamplingTask},
};
use crate::{
    observation::EvidenceError,
    world_set::{WORLDS_PER_BLOCK, WorldSet},
};

const BLOCKS_PER_ROUND: u64 = 4;
/// Adaptation stops after this many rounds that need no tempering and learn no nogood.
const REQUIRED_STABLE_ROUNDS: u32 = 4;
/// Adaptation stops after this many updates of the proposal, even if it is not stable.
const MAX_UPDATES: u32 = 60;

pub(super) struct FittedProposal {
    pub(super) proposal: Proposal,
    /// The part of the task's step budget that adaptation did not use.
    pub(super) remaining_steps: u64,
}

/// Fits the proposal's probabilities and learns nogoods. It fails if it proves the evidence
/// impossible.
pub(super) fn fit_proposal(task: &SamplingTask) -> Result<FittedProposal, EvidenceError> {
    let network = task.network;
    let priors: Vec<f64> = (0..network.evidence_clause_count())
        .map(|clause| network.clauses[clause].weight)
        .collect();
    let mut proposal = Proposal {
        probabilities: priors.iter().map(|prior| prior.clamp(0.3, 0.7)).collect(),
        nogoods_by_last_variable: vec![BTreeSet::new(); priors.len()],
    };
    let mut used_steps = 0;
    let mut last_round_steps = 0;
    let mut update_count = 0;
    let mut stable_round_count = 0;
    for round in 0.. {
        // Half of the budget is reserved for the final samples, but only once some sample has
        // satisfied the evidence.
        let step_limit = if update_count == 0 {
            task.step_budget
        } else {
            task.step_budget / 2
        };
        if used_steps + last_round_steps >= step_limit
            || stable_round_count >= REQUIRED_STABLE_ROUNDS
            || update_count >= MAX_UPDATES
        {
            break;
        }
        let block_budget = (task.step_budget - used_steps) / BLOCKS_PER_ROUND;
        let (blocks, nogood_sets): (Vec<_>, Vec<_>) = (0..BLOCKS_PER_ROUND)
            .into_par_iter()
            .map(|offset| {
                let block_index = round * BLOCKS_PER_ROUND + offset;
                let mut rng = task.create_rng(RandomStream::Adaptation, block_index);
                let mut block =
                    SampleSearch::sample_block(network, &proposal, block_budget, &mut rng);
                // A dead end wastes only one sample, so a few cost less than learning their
                // nogoods.
                let has_many_dead_ends =
                    block.consistent_worlds.count_worlds() < WORLDS_PER_BLOCK as u64 * 3 / 4;
                let nogoods = if has_many_dead_ends {
                    block.learn_nogoods(block_budget)
                } else {
                    BTreeSet::new()
                };
                (block, nogoods)
            })
            .unzip();
        last_round_steps = blocks
            .iter()
            .map(|block| block.lookahead.step_count())
            .sum();
        used_steps += last_round_steps;

        if let Some(tempered) = temper_weights(&collect_log_weights(&blocks)) {
            proposal.probabilities =
                update_probabilities(&blocks, &tempered.weights, &priors, &proposal.probabilities);
            update_count += 1;
            let is_stable = tempered.exponent == 1.0 && nogood_sets.iter().all(BTreeSet::is_empty);
            stable_round_count += u32::from(is_stable);
        }
        for nogood in nogood_sets.into_iter().flatten() {
            let Some(&(last_variable, _)) = nogood.last() else {
                return Err(EvidenceError::Impossible(network.evidence.clone()));
            };
            proposal.nogoods_by_last_variable[last_variable].insert(nogood);
        }
    }
    Ok(FittedProposal {
        proposal,
        remaining_steps: task.step_budget.saturating_sub(used_steps),
    })
}

/// Concatenates the log weights of `blocks`, with negative infinity for each inconsistent world.
fn collect_log_weights(blocks: &[SampleSearch]) -> Vec<f64> {
    let mut log_weights = vec![f64::NEG_INFINITY; blocks.len() * WORLDS_PER_BLOCK];
    for (block, block_weights) in blocks.iter().zip(log_weights.chunks_mut(WORLDS_PER_BLOCK)) {
        block
            .consistent_worlds
            .for_each(|world| block_weights[world] = block.log_weights[world]);
    }
    log_weights
}

/// Returns the next proposal probability of each variable: its frequency in `blocks` under
/// `weights`, smoothed toward `current_probabilities`.
fn update_probabilities(
    blocks: &[SampleSearch],
    weights: &[f64],
    priors: &[f64],
    current_probabilities: &[f64],
) -> Vec<f64> {
    // Both values of a variable stay likely enough to find an explanation that early rounds missed.
    let min_probability = (0.5 / priors.len() as f64).min(0.05);
    let sum_weights = |select_worlds: &dyn Fn(&SampleSearch) -> WorldSet| {
        let mut sum = 0.0;
        for (block, block_weights) in blocks.iter().zip(weights.chunks(WORLDS_PER_BLOCK)) {
            select_worlds(block).for_each(|world| sum += block_weights[world]);
        }
        sum
    };
    let update_probability = |variable: usize| {
        let prior = priors[variable];
        let current = current_probabilities[variable];
        let total_weight = sum_weights(&|block| block.proposal_worlds[variable]);
        let true_weight = sum_weights(&|block| {
            block.proposal_worlds[variable] & block.lookahead.get_assigned_worlds(variable, true)
        });
        // Most posteriors equal their prior, and sampling noise would accumulate over all of those
        // variables. A frequency within two standard deviations of the prior is therefore ignored.
        let is_noise = (true_weight - prior * total_weight).powi(2)
            < 4.0 * prior * (1.0 - prior) * total_weight;
        let estimate = if is_noise && total_weight > 30.0 {
            prior
        } else {
            (true_weight + current) / (total_weight + 1.0)
        };
        (0.7 * estimate + 0.3 * current).clamp(min_probability, 1.0 - min_probability)
    };
    (0..priors.len()).map(update_probability).collect()
}

struct TemperedWeights {
    /// One weight for each world, scaled so that their sum is the effective sample size.
    weights: Vec<f64>,
    /// The power to which the importance weights were raised. It is 1 if they needed no tempering.
    exponent: f64,
}

/// Flattens the importance weights until their effective sample size is at least an eighth of the
/// number of consistent worlds. Returns `None` if no entry of `log_weights` is finite.
fn temper_weights(log_weights: &[f64]) -> Option<TemperedWeights> {
    let finite_log_weights = log_weights
        .iter()
        .copied()
        .filter(|log_weight| log_weight.is_finite());
    let max_log_weight = finite_log_weights.clone().reduce(f64::max)?;
    let consistent_count = finite_log_weights.count() as f64;
    let mut exponent = 1.0;
    loop {
        let mut weights: Vec<f64> = log_weights
            .iter()
            .map(|log_weight| (exponent * (log_weight - max_log_weight)).exp())
            .collect();
        let mut sum = 0.0;
        let mut sum_of_squares = 0.0;
        for weight in &weights {
            sum += weight;
            sum_of_squares += weight * weight;
        }
        if sum * sum / sum_of_squares >= consistent_count / 8.0 {
            for weight in &mut weights {
                *weight = *weight * sum / sum_of_squares;
            }
            return Some(TemperedWeights { weights, exponent });
        }
        exponent *= 0.8;
    }
}
