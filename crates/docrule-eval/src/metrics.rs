//! Precision, recall and F1.

use serde::Serialize;

/// Precision, recall and F1, each from 0 to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct PrecisionRecallF1 {
    /// The fraction of the predicted items that are correct.
    pub precision: f64,
    /// The fraction of the gold items that were predicted.
    pub recall: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
}

impl PrecisionRecallF1 {
    pub(crate) fn new(precision: f64, recall: f64) -> Self {
        Self {
            precision,
            recall,
            f1: compute_f1(precision, recall),
        }
    }

    pub(crate) fn from_counts(
        correct_count: usize,
        predicted_count: usize,
        gold_count: usize,
    ) -> Self {
        Self::new(
            compute_ratio(correct_count, predicted_count),
            compute_ratio(correct_count, gold_count),
        )
    }
}

/// Divides `numerator` by `denominator`, or by 1 if that is 0, so that 0 of 0 gives 0.
pub(crate) fn compute_ratio(numerator: usize, denominator: usize) -> f64 {
    numerator as f64 / denominator.max(1) as f64
}

/// Computes the harmonic mean of `precision` and `recall`, which is 0 if both are 0.
pub(crate) fn compute_f1(precision: f64, recall: f64) -> f64 {
    if precision + recall > 0.0 {
        2.0 * precision * recall / (precision + recall)
    } else {
        0.0
    }
}
