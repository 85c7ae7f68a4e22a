//! Rejection sampling: worlds are drawn from the prior, and those that contradict the evidence are
//! discarded. The accepted samples are independent, so the error bound is guaranteed.

use rayon::prelude::*;

use super::{
    forward::ForwardSampler,
    task::{RandomStream, SamplingTask},
};
use crate::{
    answer::{InferenceMethod, Marginal},
    world_set::WorldSet,
};

/// The number of accepted samples after which the pilot run stops.
const PILOT_SAMPLE_COUNT: u64 = 400;
/// The approximate cost of seeding a block's generator, in clause visits.
const STEPS_PER_BLOCK: u64 = 8;

/// The size of the main run, as estimated by a pilot run.
///
/// The pilot's samples are discarded, because a run whose length depends on its own samples is
/// biased.
pub(super) struct PilotEstimate {
    pub(super) block_count: u64,
    /// The expected number of accepted samples in `block_count` blocks.
    pub(super) expected_sample_count: f64,
}

/// Measures the acceptance rate and the cost of a block, and chooses the number of blocks that
/// reaches `task.max_error`, limited by `task.step_budget`.
pub(super) fn run_pilot(task: &SamplingTask) -> PilotEstimate {
    let required_sample_count = task.compute_required_sample_count();
    // The pilot stops after a twentieth of the budget, or once even an optimistic acceptance rate
    // gives under a quarter of the required samples. Importance sampling handles such evidence.
    let should_continue = |accepted_count: u64, step_count: u64| {
        accepted_count < PILOT_SAMPLE_COUNT
            && (accepted_count + 3) as f64 * task.step_budget as f64
                > required_sample_count * step_count as f64 / 4.0
            && step_count < task.step_budget / 20
    };
    let mut sampler = ForwardSampler::new(task.network);
    let mut pilot_block_count = 0;
    let mut accepted_count = 0;
    while pilot_block_count == 0 || should_continue(accepted_count, sampler.worklist.step_count) {
        let accepted = sample_block(task, &mut sampler, RandomStream::Pilot, pilot_block_count);
        accepted_count += accepted.count_worlds();
        pilot_block_count += 1;
    }
    let accepted_per_block = accepted_count as f64 / pilot_block_count as f64;
    let steps_per_block = sampler.worklist.step_count as f64 / pilot_block_count as f64;
    let max_block_count = task.step_budget as f64 / steps_per_block;
    // The measured acceptance rate can be three standard errors too high.
    let safety_factor = if task.network.evidence.is_empty() {
        1.0
    } else {
        1.0 + 3.0 / (accepted_count as f64).sqrt()
    };
    let block_count = (safety_factor * required_sample_count / accepted_per_block)
        .min(max_block_count)
        .ceil()
        .max(1.0);
    PilotEstimate {
        block_count: block_count as u64,
        expected_sample_count: block_count * accepted_per_block,
    }
}

struct SampleCounts {
    accepted_count: u64,
    /// For each target, the number of accepted samples in which it is true.
    true_counts: Vec<u64>,
}

impl SampleCounts {
    fn merge_with(mut self, other: Self) -> Self {
        self.accepted_count += other.accepted_count;
        for (count, other_count) in self.true_counts.iter_mut().zip(other.true_counts) {
            *count += other_count;
        }
        self
    }
}

/// Estimates the marginal of each target from `block_count` blocks. Returns `None` if no sample was
/// accepted.
pub(super) fn run_rejection_sampling(
    task: &SamplingTask,
    block_count: u64,
) -> Option<Vec<Marginal>> {
    let targets = &task.network.targets;
    let thread_count = (rayon::current_num_threads() as u64).min(block_count);
    let count_samples = |thread_index: u64| {
        let mut sampler = ForwardSampler::new(task.network);
        let mut counts = SampleCounts {
            accepted_count: 0,
            true_counts: vec![0; targets.len()],
        };
        for block_index in (thread_index..block_count).step_by(thread_count as usize) {
            let accepted = sample_block(task, &mut sampler, RandomStream::Rejection, block_index);
            counts.accepted_count += accepted.count_worlds();
            if !accepted.is_empty() {
                for (count, &atom) in counts.true_counts.iter_mut().zip(targets) {
                    *count += (sampler.atom_values[atom] & accepted).count_worlds();
                }
            }
        }
        counts
    };
    let SampleCounts {
        accepted_count,
        true_counts,
    } = (0..thread_count)
        .into_par_iter()
        .map(count_samples)
        .reduce_with(SampleCounts::merge_with)?;
    let compute_marginal = |true_count: u64| {
        let probability = true_count as f64 / accepted_count as f64;
        let max_divergence = task.compute_tail_exponent() / accepted_count as f64;
        let upper_deviation = compute_chernoff_deviation(probability, max_divergence);
        let lower_deviation = compute_chernoff_deviation(1.0 - probability, max_divergence);
        Marginal {
            probability,
            error_bound: upper_deviation.max(lower_deviation),
            method: InferenceMethod::Sampling,
        }
    };
    (accepted_count > 0).then(|| true_counts.into_iter().map(compute_marginal).collect())
}

/// Samples one block into `sampler`, and returns the worlds that satisfy the evidence.
fn sample_block(
    task: &SamplingTask,
    sampler: &mut ForwardSampler,
    stream: RandomStream,
    block_index: u64,
) -> WorldSet {
    let mut rng = task.create_rng(stream, block_index);
    sampler.worklist.step_count += STEPS_PER_BLOCK;
    let accepted = sampler.sample_evidence_atoms(&mut rng);
    if !accepted.is_empty() {
        sampler.sample_remaining_atoms(accepted, &mut rng);
    }
    accepted
}

/// Returns, by bisection, how far the true probability can be above `frequency` before their
/// Kullback-Leibler divergence reaches `max_divergence`. This is the Chernoff bound, which is
/// tighter than Hoeffding's near 0 and 1.
fn compute_chernoff_deviation(frequency: f64, max_divergence: f64) -> f64 {
    let compute_kl_term = |observed: f64, expected: f64| {
        if observed > 0.0 {
            observed * (observed / expected).ln()
        } else {
            0.0
        }
    };
    let mut low = 0.0;
    let mut high = (max_divergence / 2.0).sqrt().min(1.0 - frequency);
    for _ in 0..16 {
        let deviation = (low + high) / 2.0;
        let divergence = compute_kl_term(frequency, frequency + deviation)
            + compute_kl_term(1.0 - frequency, 1.0 - frequency - deviation);
        if divergence < max_divergence {
            low = deviation;
        } else {
            high = deviation;
        }
    }
    high
}
