//! The results of inference.

use docrule_rules::problog::Atom;
use serde::Serialize;

use crate::proof::Proof;

/// A ground instance of a query, with its probability given the evidence.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    /// The ground atom. Every argument is a constant.
    pub atom: Atom,
    /// The marginal probability of `atom`, given the evidence.
    pub probability: f64,
    /// The bound on the absolute error of `probability`, at the confidence level
    /// [`Options::confidence`](crate::Options::confidence).
    pub error_bound: f64,
    /// The algorithm that computed `probability`.
    pub method: InferenceMethod,
    /// At most [`Options::proofs`](crate::Options::proofs) proofs of `atom`, most probable first.
    pub proofs: Vec<Proof>,
}

/// The algorithm that computed a marginal probability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InferenceMethod {
    /// Knowledge compilation, which is exact up to rounding. The error bound is 0.
    Exact,
    /// Rejection sampling. The samples are independent, so the error bound is guaranteed.
    Sampling,
    /// Importance sampling, for rare evidence. The error bound is itself an estimate.
    ImportanceSampling,
}

/// The numeric part of an [`Answer`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Marginal {
    pub(crate) probability: f64,
    pub(crate) error_bound: f64,
    pub(crate) method: InferenceMethod,
}

impl Marginal {
    /// Creates an exact marginal. A `probability` that rounding has put above 1 is clamped.
    pub(crate) fn new_exact(probability: f64) -> Self {
        Self {
            probability: probability.min(1.0),
            error_bound: 0.0,
            method: InferenceMethod::Exact,
        }
    }
}
