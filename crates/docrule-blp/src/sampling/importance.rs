//! Self-normalized importance sampling, with the weighted worlds of SampleSearch.

use rayon::prelude::*;

use super::{
    cross_entropy::{FittedProposal, fit_proposal},
    forward::ForwardSampler,
    sample_search::{Proposal, SampleSearch},
    task::{RandomStream, SamplingTask},
};
use crate::{
    answer::{InferenceMethod, Marginal},
    observation::EvidenceError,
    world_set::WorldSet,
};

/// The number of blocks between two checks of the stopping condition. It is fixed so that results
/// do not depend on the number of threads.
const BLOCKS_PER_BATCH: u64 = 4;
/// The approximate cost of summing the weights of one target in a block, in clause visits.
const STEPS_PER_TARGET: u64 = 32;

#[derive(Clone, Copy, Default)]
struct WeightSums {
    sum: f64,
    sum_of_squares: f64,
}

/// The sufficient statistics of weighted samples.
pub(super) struct WeightStatistics {
    /// Weights are divided by `exp(log_scale)` before they are summed, to prevent underflow.
    log_scale: f64,
    /// The sums over all worlds that satisfy the evidence.
    total: WeightSums,
    /// For each target, the sums over those of the worlds in which it is true.
    by_target: Vec<WeightSums>,
}

/// Fits a proposal, then samples until every error bound is within `task.max_error` or the budget
/// is exhausted. Returns `None` if no sample satisfied the evidence.
pub(super) fn run_importance_sampling(
    task: &SamplingTask,
) -> Result<Option<WeightStatistics>, EvidenceError> {
    let FittedProposal {
        proposal,
        mut remaining_steps,
    } = fit_proposal(task)?;
    let mut statistics: Option<WeightStatistics> = None;
    for batch_index in 0.. {
        let has_converged = |statistics: &WeightStatistics| statistics.has_converged(task);
        if remaining_steps == 0 || statistics.as_ref().is_some_and(has_converged) {
            break;
        }
        let results: Vec<_> = (0..BLOCKS_PER_BATCH)
            .into_par_iter()
            .map(|offset| sample_block(task, &proposal, batch_index * BLOCKS_PER_BATCH + offset))
            .collect();
        for result in results {
            remaining_steps = remaining_steps.saturating_sub(result.step_count);
            statistics = statistics
                .into_iter()
                .chain(result.statistics)
                .reduce(WeightStatistics::merge_with);
        }
    }
    Ok(statistics)
}

struct BlockResult {
    /// `None` if no world of the block satisfied the evidence.
    statistics: Option<WeightStatistics>,
    step_count: u64,
}

fn sample_block(task: &SamplingTask, proposal: &Proposal, block_index: u64) -> BlockResult {
    let network = task.network;
    let mut rng = task.create_rng(RandomStream::Importance, block_index);
    let block_budget = task.step_budget / BLOCKS_PER_BATCH;
    let search = SampleSearch::sample_block(network, proposal, block_budget, &mut rng);
    let consistent_worlds = search.consistent_worlds;
    if consistent_worlds.is_empty() {
        return BlockResult {
            statistics: None,
            step_count: search.lookahead.step_count(),
        };
    }
    // The atoms that the evidence does not depend on are sampled from their prior, given the
    // others.
    let mut sampler = ForwardSampler::new(network);
    for (value, bounds) in sampler
        .atom_values
        .iter_mut()
        .zip(&search.lookahead.atom_bounds)
    {
        *value = bounds.lower;
    }
    sampler.sample_remaining_atoms(consistent_worlds, &mut rng);

    let mut log_scale = f64::NEG_INFINITY;
    consistent_worlds.for_each(|world| log_scale = log_scale.max(search.log_weights[world]));
    let weights: Vec<f64> = search
        .log_weights
        .iter()
        .map(|log_weight| (log_weight - log_scale).exp())
        .collect();
    let sum_weights = |worlds: WorldSet| {
        let mut sums = WeightSums::default();
        (consistent_worlds & worlds).for_each(|world| {
            sums.sum += weights[world];
            sums.sum_of_squares += weights[world] * weights[world];
        });
        sums
    };
    let statistics = WeightStatistics {
        log_scale,
        total: sum_weights(consistent_worlds),
        by_target: network
            .targets
            .iter()
            .map(|&atom| sum_weights(sampler.atom_values[atom]))
            .collect(),
    };
    BlockResult {
        statistics: Some(statistics),
        step_count: search.lookahead.step_count()
            + sampler.worklist.step_count
            + STEPS_PER_TARGET * network.targets.len() as u64,
    }
}

impl WeightStatistics {
    /// Returns Kish's effective sample size: the equivalent number of independent samples.
    pub(super) fn compute_effective_sample_size(&self) -> f64 {
        self.total.sum * self.total.sum / self.total.sum_of_squares
    }

    /// Returns the marginal of each target. Its error bound is the wider of two estimates:
    /// Hoeffding's bound on the effective sample size, and as many standard errors of the ratio
    /// estimator as that bound allows.
    pub(super) fn compute_marginals(&self, task: &SamplingTask) -> Vec<Marginal> {
        let total = self.total;
        let compute_marginal = |target: &WeightSums| {
            let probability = (target.sum / total.sum).min(1.0);
            let squared_residuals = target.sum_of_squares * (1.0 - probability).powi(2)
                + (total.sum_of_squares - target.sum_of_squares) * probability.powi(2);
            let scaled_variance = squared_residuals.max(total.sum_of_squares / 4.0);
            let error_bound =
                (2.0 * task.compute_tail_exponent() * scaled_variance).sqrt() / total.sum;
            Marginal {
                probability,
                error_bound: error_bound.min(probability.max(1.0 - probability)),
                method: InferenceMethod::ImportanceSampling,
            }
        };
        self.by_target.iter().map(compute_marginal).collect()
    }

    fn has_converged(&self, task: &SamplingTask) -> bool {
        self.compute_marginals(task)
            .iter()
            .all(|marginal| marginal.error_bound <= task.max_error)
    }

    /// Adds two sets of statistics. The result has the larger of their scales.
    fn merge_with(mut self, mut other: Self) -> Self {
        if self.log_scale < other.log_scale {
            std::mem::swap(&mut self, &mut other);
        }
        let scale = (other.log_scale - self.log_scale).exp();
        self.total.add_scaled(other.total, scale);
        for (sums, other_sums) in self.by_target.iter_mut().zip(other.by_target) {
            sums.add_scaled(other_sums, scale);
        }
        self
    }
}

impl WeightSums {
    /// Adds the weights of `other`, each multiplied by `scale`.
    fn add_scaled(&mut self, other: Self, scale: f64) {
        self.sum += scale * other.sum;
        self.sum_of_squares += scale * scale * other.sum_of_squares;
    }
}
