//! The parameters and random streams for sampling one connected component.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::network::GroundNetwork;

/// The number of accepted samples to aim for when a component has evidence but no target.
const SATISFIABILITY_SAMPLE_COUNT: f64 = 20.0;

/// One connected component to sample, with its accuracy target and budget.
pub(crate) struct SamplingTask<'a> {
    pub(crate) network: &'a GroundNetwork,
    /// The target for the absolute error of each marginal.
    pub(crate) max_error: f64,
    /// The allowed probability that one marginal is outside its error bound.
    pub(crate) failure_probability: f64,
    pub(crate) step_budget: u64,
    pub(crate) seed: u64,
    /// It is mixed into the seed, so that components have independent random streams.
    pub(crate) component_index: u64,
}

/// The phase that uses a random stream. The discriminant is mixed into the seed.
#[derive(Clone, Copy)]
pub(super) enum RandomStream {
    Pilot,
    Rejection,
    Adaptation,
    Importance,
}

impl SamplingTask<'_> {
    /// Returns `ln(2 / failure_probability)`. Each tail of a two-sided bound must have a
    /// probability below `exp(-tail_exponent)`.
    pub(super) fn compute_tail_exponent(&self) -> f64 {
        (2.0 / self.failure_probability).ln()
    }

    /// Returns the number of independent samples that reach `max_error`, by Hoeffding's inequality.
    /// Without a target, the samples only have to show that the evidence is satisfiable.
    pub(super) fn compute_required_sample_count(&self) -> f64 {
        if self.network.targets.is_empty() {
            return SATISFIABILITY_SAMPLE_COUNT;
        }
        (self.compute_tail_exponent() / (2.0 * self.max_error * self.max_error)).ceil()
    }

    /// Creates the generator for one block. Each block has its own, so results do not depend on
    /// which thread samples it.
    pub(super) fn create_rng(&self, stream: RandomStream, block_index: u64) -> Xoshiro256PlusPlus {
        let mix_word =
            |state, word: u64| Xoshiro256PlusPlus::seed_from_u64(state).next_u64() ^ word;
        let words = [self.seed, self.component_index, stream as u64, block_index];
        Xoshiro256PlusPlus::seed_from_u64(words.into_iter().fold(0, mix_word))
    }
}
