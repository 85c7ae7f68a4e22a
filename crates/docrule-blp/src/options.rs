//! Accuracy settings and step budgets for inference.

use crate::error::Error;

/// Accuracy settings and step budgets. Every stage has a budget, so inference always terminates.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// The target for the absolute error of a sampled marginal, above 0 and below 1.
    pub max_error: f64,
    /// The probability that all sampled marginals of one call are within their error bounds
    /// simultaneously, above 0 and below 1.
    pub confidence: f64,
    /// The seed of every random number generator.
    pub seed: u64,
    /// The maximum number of proofs to return for each answer.
    pub proofs: usize,
    /// The maximum number of ground clauses and suspended joins that grounding may store.
    /// Exceeding it is an error.
    pub ground_limit: usize,
    /// The budget of BDD operations for the components that a first compilation attempt, which is
    /// linear in their size, does not solve. Components that exceed it are sampled. The value 0
    /// skips the first attempt too, and samples everything.
    pub max_exact_steps: u64,
    /// The budget of sampling steps, each about the cost of one ground clause on 512 worlds. If it
    /// is exhausted, error bounds are wider than [`max_error`](Self::max_error).
    pub max_sampling_steps: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_error: 0.01,
            confidence: 0.99,
            seed: 0,
            proofs: 0,
            ground_limit: 4_000_000,
            max_exact_steps: 4_000_000,
            max_sampling_steps: 500_000_000,
        }
    }
}

impl Options {
    /// Returns options for one call on each of many documents. Exact inference gets little more
    /// than its first attempt.
    pub fn for_documents() -> Self {
        Self {
            max_exact_steps: 50_000,
            ..Self::default()
        }
    }

    /// Checks that `max_error` and `confidence` are strictly between 0 and 1.
    pub(crate) fn validate_ranges(&self) -> Result<(), Error> {
        for (name, value) in [("error", self.max_error), ("confidence", self.confidence)] {
            if !(value > 0.0 && value < 1.0) {
                return Err(Error::invalid_input(
                    format!("the {name} is {value}"),
                    "it must be above 0 and below 1",
                ));
            }
        }
        Ok(())
    }
}
