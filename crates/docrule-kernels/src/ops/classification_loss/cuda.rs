//! The classification losses and their gradients on a GPU, in one kernel.

use candle_core::{Result, Tensor};

use super::ClassificationLoss;
use crate::cuda::{DeviceTensor, Gpu, Grid, KernelArg};

pub fn compute_classification_loss(
    logits: &Tensor,
    labels: &Tensor,
    loss: ClassificationLoss,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(logits.device())?;
    let (row_count, class_count) = logits.dims2()?;
    // These are the values of `LossKind` in kernels/classification_loss.cu.
    let (loss_kind, alpha): (usize, f32) = match loss {
        ClassificationLoss::AdaptiveThreshold => (0, 0.0),
        ClassificationLoss::Atgl(alpha) => (1, alpha as f32),
        ClassificationLoss::BinaryCrossEntropy => (2, 0.0),
    };
    let input = DeviceTensor::new(logits)?;
    let labels = DeviceTensor::new(labels)?;
    let row_losses = gpu.allocate(row_count)?;
    let logit_grads = gpu.allocate(row_count * class_count)?;
    let args: [&dyn KernelArg; 8] = [
        &input,
        &labels,
        &loss_kind,
        &alpha,
        &row_count,
        &class_count,
        &row_losses,
        &logit_grads,
    ];
    gpu.launch(
        "compute_classification_loss",
        Grid::from_thread_count(32 * row_count),
        &args,
    )?;
    gpu.create_loss_node(logits, gpu.sum_all(&row_losses, row_count)?, logit_grads)
}
