//! Multi-label classification losses in which column 0 is the class of no relation.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};

/// Excludes a class from a softmax when it is added to the class's logit. It is finite, because
/// candle turns infinities into NaN gradients.
const MASK_LOGIT: f64 = -1e9;

/// The choice of classification loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassificationLoss {
    /// ATLOP's adaptive-threshold loss, which ranks the positive classes above column 0, and
    /// column 0 above the negative classes.
    AdaptiveThreshold,
    /// The ATGL loss: one softmax cross-entropy in which column 0 has weight 1, and each positive
    /// class has the given weight.
    Atgl(f64),
    /// A sigmoid cross-entropy for each class. Column 0 is positive in rows with no positive class.
    BinaryCrossEntropy,
}

/// Returns the sum of `loss` over the rows of `logits`, as a scalar.
///
/// `logits` and `labels` have shape `[rows, classes]`. `labels` is 1 for each positive class and 0
/// elsewhere, and its column 0 is always 0.
///
/// # Errors
///
/// Fails if `logits` is not a matrix with at least one column, or if `labels` has a different shape.
pub fn compute_classification_loss(
    logits: &Tensor,
    labels: &Tensor,
    loss: ClassificationLoss,
) -> Result<Tensor> {
    let (row_count, class_count) = logits.dims2()?;
    if labels.dims() != logits.dims() || class_count == 0 {
        bail!(
            "labels of shape {:?} do not match logits of shape {:?}",
            labels.shape(),
            logits.shape()
        );
    }
    dispatch_to_cuda!(
        logits.device().is_cuda(),
        cuda::compute_classification_loss(logits, labels, loss)
    );
    let pad_first_column = |column: Tensor| column.pad_with_zeros(1, 0, class_count - 1);
    let create_threshold_labels = || {
        pad_first_column(Tensor::ones(
            (row_count, 1),
            labels.dtype(),
            labels.device(),
        )?)
    };
    match loss {
        ClassificationLoss::AdaptiveThreshold => {
            let threshold_labels = create_threshold_labels()?;
            let negative_mask = (labels + &threshold_labels)?.affine(-MASK_LOGIT, MASK_LOGIT)?;
            let positive_loss = compute_cross_entropy(&(logits + negative_mask)?, labels)?;
            let positive_mask = (labels * MASK_LOGIT)?;
            let negative_loss =
                compute_cross_entropy(&(logits + positive_mask)?, &threshold_labels)?;
            positive_loss + negative_loss
        }
        ClassificationLoss::Atgl(alpha) => {
            let class_weights = ((labels * alpha)? + create_threshold_labels()?)?;
            compute_cross_entropy(logits, &class_weights)
        }
        ClassificationLoss::BinaryCrossEntropy => {
            let has_no_positive = labels.sum_keepdim(1)?.eq(0.0)?.to_dtype(labels.dtype())?;
            let signs = (labels + pad_first_column(has_no_positive)?)?.affine(-2.0, 1.0)?;
            let signed_logits = (logits * signs)?;
            // softplus(x) = ln(1 + eˣ), as a log-sum-exp whose shift is a constant.
            let shift = signed_logits.detach().relu()?;
            let exponential_sum = ((signed_logits - &shift)?.exp()? + shift.neg()?.exp()?)?;
            (exponential_sum.log()? + shift)?.sum_all()
        }
    }
}

/// Returns `−Σ class_weights ⊙ log_softmax(logits)`, with the softmax over each row.
fn compute_cross_entropy(logits: &Tensor, class_weights: &Tensor) -> Result<Tensor> {
    let shifted = logits.broadcast_sub(&logits.detach().max_keepdim(1)?)?;
    let normalizers = (shifted.exp()?.sum(1)?.log()? * class_weights.sum(1)?)?;
    normalizers.sum_all()? - (shifted * class_weights)?.sum_all()?
}
