//! Layer normalization.

#[cfg(feature = "cuda")]
pub mod cuda;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;

use crate::{
    cpu::{self, TASK_ELEMENTS, get_rows, simd},
    engine::Engine,
    parameter::Parameter,
};

/// The parameters of layer normalization.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    /// The factor of each standardized element, of shape `[width]`.
    pub weight: Parameter,
    /// The term that is added to each scaled element, of shape `[width]`.
    pub bias: Parameter,
    /// The term that is added to the variance of a row.
    pub epsilon: f32,
}

/// The parameters of a [`LayerNorm`], copied to vectors for the CPU kernels.
pub(super) struct PackedLayerNorm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Engine {
    /// Applies `norm` to each row of `x`, which has shape `[rows, width]`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is not a matrix, or if the parameters of `norm` do not have shape `[width]`.
    pub fn layer_norm(self, x: &Tensor, norm: &LayerNorm) -> Result<Tensor> {
        let (row_count, width) = x.dims2()?;
        norm.check_width(width)?;
        dispatch_to_cuda!(
            self == Self::Bf16 && cuda::supports_width(width),
            cuda::layer_norm(x, norm)
        );
        if self.uses_reference_ops() {
            return norm.apply_reference(x);
        }
        let packed = norm.pack(width)?;
        let task_rows = TASK_ELEMENTS.div_ceil(width);
        let output = cpu::with_slices([x], |[x]| {
            cpu::fill_matrix(row_count, task_rows, width, |rows, output| {
                output.copy_from_slice(get_rows(x, width, &rows));
                packed.forward(output);
                Ok(())
            })
        })??;
        let norm = norm.clone();
        cpu::create_node([x], output, (row_count, width), move |[x], _, grad| {
            let (input_grads, partial_grads) =
                cpu::fill_matrices(row_count, task_rows, [width], |rows, [input_grad]| {
                    let input = get_rows(x, width, &rows);
                    Ok(packed.backward(input, get_rows(grad, width, &rows), input_grad))
                })?;
            norm.add_parameter_grads(partial_grads.iter())?;
            Ok(input_grads)
        })
    }
}

impl LayerNorm {
    pub(super) fn apply_reference(&self, x: &Tensor) -> Result<Tensor> {
        let weight = self.weight.to_tensor_tracked_like(x);
        let bias = self.bias.to_tensor_tracked_like(x);
        candle_nn::ops::layer_norm_slow(x, &weight, &bias, self.epsilon)
    }

    pub(super) fn check_width(&self, width: usize) -> Result<()> {
        if self.weight.value().dims() != [width] || self.bias.value().dims() != [width] {
            bail!(
                "{} or its bias does not have shape [{width}]",
                self.weight.name()
            );
        }
        Ok(())
    }

    pub(super) fn pack(&self, width: usize) -> Result<PackedLayerNorm> {
        self.check_width(width)?;
        Ok(PackedLayerNorm {
            weight: self.weight.value().to_vec1()?,
            bias: self.bias.value().to_vec1()?,
            epsilon: self.epsilon,
        })
    }

    /// Sums `partial_grads`, the results of [`PackedLayerNorm::backward`], and adds them to the
    /// gradients of the weight and the bias.
    pub(super) fn add_parameter_grads<'a>(
        &self,
        partial_grads: impl Iterator<Item = &'a Vec<f32>>,
    ) -> Result<()> {
        let width = self.weight.value().dims1()?;
        let mut grads = simd::sum_rows(partial_grads.map(Vec::as_slice), 2 * width);
        self.bias.add_gradient_values(grads.split_off(width))?;
        self.weight.add_gradient_values(grads)
    }
}

impl PackedLayerNorm {
    /// Normalizes `rows` in place.
    pub fn forward(&self, rows: &mut [f32]) {
        for row in rows.chunks_mut(self.weight.len()) {
            standardize_row(row, self.epsilon);
            scale_and_shift(row, &self.weight, &self.bias);
        }
    }

    /// Writes the gradient of the rows `input` to `input_grad`, which must be zero. Returns those
    /// rows' parts of the gradients of the weight and the bias, concatenated.
    pub fn backward(&self, input: &[f32], grad: &[f32], input_grad: &mut [f32]) -> Vec<f32> {
        let width = self.weight.len();
        // A standardized row is cheaper to recompute than to store.
        let mut standardized = vec![0.0; width];
        let mut parameter_grads = vec![0.0; 2 * width];
        let rows = input
            .chunks(width)
            .zip(grad.chunks(width))
            .zip(input_grad.chunks_mut(width));
        for ((input, grad), input_grad) in rows {
            standardized.copy_from_slice(input);
            let inverse_std = standardize_row(&mut standardized, self.epsilon);
            simd::add_product(&mut parameter_grads[..width], grad, &standardized);
            simd::add_assign(&mut parameter_grads[width..], grad);
            simd::add_product(input_grad, grad, &self.weight);
            standardize_row_backward(input_grad, &standardized, inverse_std);
        }
        parameter_grads
    }
}

/// Shifts and scales `row` to mean 0 and variance 1. Returns the reciprocal of its standard deviation.
#[multiversion(targets = "simd")]
fn standardize_row(row: &mut [f32], epsilon: f32) -> f32 {
    let width = row.len() as f32;
    let mean = simd::sum(row) / width;
    row.iter_mut().for_each(|x| *x -= mean);
    let inverse_std = 1.0 / (simd::dot(row, row) / width + epsilon).sqrt();
    row.iter_mut().for_each(|x| *x *= inverse_std);
    inverse_std
}

#[multiversion(targets = "simd")]
fn scale_and_shift(row: &mut [f32], weight: &[f32], bias: &[f32]) {
    row.iter_mut()
        .zip(weight)
        .zip(bias)
        .for_each(|((x, weight), bias)| *x = *x * weight + bias);
}

/// Replaces `grads`, the gradient of the row `standardized`, with that of the row before standardization.
#[multiversion(targets = "simd")]
fn standardize_row_backward(grads: &mut [f32], standardized: &[f32], inverse_std: f32) {
    let width = grads.len() as f32;
    let mean = simd::sum(grads) / width;
    let projection = simd::dot(grads, standardized) / width;
    grads
        .iter_mut()
        .zip(standardized)
        .for_each(|(grad, x)| *grad = (*grad - mean - x * projection) * inverse_std);
}
