//! Multi-label classification losses for relations.
//!
//! `labels` has the shape of `logits`. It is 1 for each true relation and 0 elsewhere, and its
//! column 0 is always 0. Each loss is a sum over rows, so that a caller can average it over a batch
//! of documents.

use candle_core::{Result, Tensor};
use docrule_kernels::{ClassificationLoss, compute_classification_loss};

/// Returns ATLOP's adaptive-threshold loss, summed over rows. It ranks the true relations above the
/// threshold in column 0, and the threshold above all other relations.
///
/// `labels` is 1 for each true relation, and 0 in column 0 and elsewhere.
///
/// # Errors
///
/// Fails unless `logits` and `labels` are matrices of the same shape, with at least one column.
pub fn compute_adaptive_threshold_loss(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    compute_classification_loss(logits, labels, ClassificationLoss::AdaptiveThreshold)
}

/// Returns the ATGL loss, summed over rows. It is one softmax cross-entropy over all classes, in
/// which the threshold in column 0 has weight 1, and each true relation has weight `alpha`.
///
/// `labels` is 1 for each true relation, and 0 in column 0 and elsewhere.
///
/// # Errors
///
/// Fails unless `logits` and `labels` are matrices of the same shape, with at least one column.
pub fn compute_atgl_loss(logits: &Tensor, labels: &Tensor, alpha: f64) -> Result<Tensor> {
    compute_classification_loss(logits, labels, ClassificationLoss::Atgl(alpha))
}

/// Returns the binary cross-entropy, summed over rows and classes. Column 0 counts as positive for a
/// pair that has no relation.
///
/// `labels` is 1 for each true relation, and 0 in column 0 and elsewhere.
///
/// # Errors
///
/// Fails unless `logits` and `labels` are matrices of the same shape, with at least one column.
pub fn compute_binary_cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    compute_classification_loss(logits, labels, ClassificationLoss::BinaryCrossEntropy)
}
