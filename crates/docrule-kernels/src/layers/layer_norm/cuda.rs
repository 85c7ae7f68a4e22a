//! Layer normalization on a GPU, fused with the residual sum and the dropout next to it.

use candle_core::{Result, Tensor};

use super::LayerNorm;
use crate::{
    cuda::{
        Address, Addressable, Bf16, Buffer, DeviceTensor, Gpu, Grid, KernelArg,
        ROWS_PER_PARTIAL_SUM, create_node,
    },
    ops::dropout::Dropout,
};

/// The maximum row width, since the kernels hold a row in registers.
pub const MAX_WIDTH: usize = 1024;

/// The tensor that is added to the input before normalization.
pub enum Addend<'a> {
    None,
    /// A second embedding, in single precision. The dropout follows the normalization.
    Embedding(&'a DeviceTensor, Dropout),
    /// The output of a residual branch. The dropout applies to it, before the sum.
    Branch(&'a Buffer<Bf16>, Dropout),
}

/// Hidden states in two precisions.
pub struct HiddenStates {
    /// The copy for the next residual sum.
    pub f32: Buffer<f32>,
    /// The copy for the next matmul.
    pub bf16: Buffer<Bf16>,
}

/// The values of the forward pass that the backward pass requires.
pub struct SavedNorm {
    shape: [usize; 2],
    branch_dropout: Dropout,
    output_dropout: Dropout,
    standardized: Option<Buffer<Bf16>>,
    /// The reciprocal of each row's standard deviation.
    inverse_stds: Option<Buffer<f32>>,
}

/// The gradients of the inputs of the normalization.
pub struct NormGrads {
    /// The gradient of the sum, which is also that of the input and of an [`Addend::Embedding`].
    pub sum: Buffer<f32>,
    /// The gradient of an [`Addend::Branch`].
    pub branch: Buffer<Bf16>,
}

/// Returns whether the kernels support rows of `width` elements.
pub fn supports_width(width: usize) -> bool {
    width <= MAX_WIDTH && width.is_multiple_of(4)
}

/// Applies layer normalization without an addend, as a node of the graph.
pub fn layer_norm(x: &Tensor, norm: &LayerNorm) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let (row_count, width) = x.dims2()?;
    let input = DeviceTensor::new_aligned(x)?;
    let (output, saved) = launch_forward(
        gpu,
        norm,
        &input,
        [row_count, width],
        Addend::None,
        x.track_op(),
    )?;
    let norm = norm.clone();
    create_node([x], output.f32, (row_count, width), move |_, grad| {
        let partial_sum_count = row_count.div_ceil(ROWS_PER_PARTIAL_SUM);
        let partial_sums = gpu.allocate::<f32>(partial_sum_count * 3 * width)?;
        let grads = launch_backward(
            gpu,
            &norm,
            &saved,
            grad,
            partial_sums.get_address(0),
            3 * width,
        )?;
        let sums = gpu.sum_columns(&partial_sums, partial_sum_count, 3 * width)?;
        norm.weight.add_gradient(sums.narrow(0, 0, width)?)?;
        norm.bias.add_gradient(sums.narrow(0, width, width)?)?;
        Ok([gpu.wrap_tensor(grads.sum, (row_count, width))])
    })
}

/// Normalizes the sum of `input`, an `f32` matrix of `shape`, and `addend`. The saved values are
/// complete only if `requires_grad` is set.
pub fn launch_forward(
    gpu: &Gpu,
    norm: &LayerNorm,
    input: &dyn KernelArg,
    shape: [usize; 2],
    addend: Addend,
    requires_grad: bool,
) -> Result<(HiddenStates, SavedNorm)> {
    let [row_count, width] = shape;
    let no_dropout = Dropout::default();
    let (embedding, output_dropout) = match addend {
        Addend::Embedding(embedding, dropout) => (Some(embedding), dropout),
        _ => (None, no_dropout),
    };
    let (branch, branch_dropout) = match addend {
        Addend::Branch(branch, dropout) => (Some(branch), dropout),
        _ => (None, no_dropout),
    };
    let weight = DeviceTensor::new(&norm.weight.value())?;
    let bias = DeviceTensor::new(&norm.bias.value())?;
    let count = row_count * width;
    let output = HiddenStates {
        f32: gpu.allocate(count)?,
        bf16: gpu.allocate(count)?,
    };
    let standardized = requires_grad.then(|| gpu.allocate(count)).transpose()?;
    let inverse_stds = requires_grad.then(|| gpu.allocate(row_count)).transpose()?;
    let args: [&dyn KernelArg; 14] = [
        input,
        &embedding,
        &branch,
        &branch_dropout,
        &output_dropout,
        &weight,
        &bias,
        &norm.epsilon,
        &row_count,
        &width,
        &output.f32,
        &output.bf16,
        &standardized,
        &inverse_stds,
    ];
    gpu.launch("layer_norm", Grid::new([row_count.div_ceil(4)], 128), &args)?;
    let saved = SavedNorm {
        shape,
        branch_dropout,
        output_dropout,
        standardized,
        inverse_stds,
    };
    Ok((output, saved))
}

/// Backpropagates the `f32` gradient `grad` through [`launch_forward`].
///
/// Each thread block writes one row of `partial_sums`, whose rows start `pitch` elements apart. The
/// row concatenates the block's parts of the gradients of the weight, the bias and the branch's bias.
pub fn launch_backward(
    gpu: &Gpu,
    norm: &LayerNorm,
    saved: &SavedNorm,
    grad: &dyn KernelArg,
    partial_sums: Address,
    pitch: usize,
) -> Result<NormGrads> {
    let [row_count, width] = saved.shape;
    let grads = NormGrads {
        sum: gpu.allocate(row_count * width)?,
        branch: gpu.allocate(row_count * width)?,
    };
    let weight = DeviceTensor::new(&norm.weight.value())?;
    let args: [&dyn KernelArg; 12] = [
        grad,
        &saved.standardized,
        &saved.inverse_stds,
        &weight,
        &saved.branch_dropout,
        &saved.output_dropout,
        &row_count,
        &width,
        &grads.sum,
        &grads.branch,
        &partial_sums,
        &pitch,
    ];
    let grid = Grid::new([row_count.div_ceil(ROWS_PER_PARTIAL_SUM)], MAX_WIDTH / 4);
    gpu.launch("layer_norm_backward", grid, &args)?;
    Ok(grads)
}
