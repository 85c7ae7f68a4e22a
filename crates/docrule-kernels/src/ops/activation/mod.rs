//! Activation functions as separate ops.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;

use super::dropout::Dropout;
use crate::{
    cpu::{self, TASK_ELEMENTS, get_rows, simd},
    engine::Engine,
};

impl Engine {
    /// Applies GELU and then `dropout` to `x`, which has shape `[rows, width]`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is not an `f32` matrix.
    pub fn gelu(self, x: &Tensor, dropout: Dropout) -> Result<Tensor> {
        let (row_count, width) = x.dims2()?;
        dispatch_to_cuda!(x.device().is_cuda(), cuda::gelu(x, dropout));
        if self.uses_reference_ops() {
            return dropout.apply_to_tensor(&x.gelu_erf()?, 0);
        }
        let task_rows = TASK_ELEMENTS.div_ceil(width.max(1));
        let output = cpu::with_slices([x], |[x]| {
            cpu::fill_matrix(row_count, task_rows, width, |rows, output| {
                output.copy_from_slice(get_rows(x, width, &rows));
                apply_gelu(output);
                dropout.apply_to_slice(output, rows.start * width);
                Ok(())
            })
        })??;
        cpu::create_node([x], output, (row_count, width), move |[x], _, grad| {
            let input_grad = cpu::fill_matrix(row_count, task_rows, width, |rows, input_grad| {
                input_grad.copy_from_slice(get_rows(grad, width, &rows));
                dropout.apply_to_slice(input_grad, rows.start * width);
                multiply_by_gelu_derivative(input_grad, get_rows(x, width, &rows));
                Ok(())
            })?;
            Ok([input_grad])
        })
    }

    /// Applies the gated linear unit, which multiplies the first half of each row of `x` by the
    /// sigmoid of the second half. It maps `[rows, 2 × width]` to `[rows, width]`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is not an `f32` matrix with a positive, even number of columns.
    pub fn glu(self, x: &Tensor) -> Result<Tensor> {
        let (row_count, input_width) = x.dims2()?;
        if input_width == 0 || !input_width.is_multiple_of(2) {
            bail!("a gated linear unit requires a positive, even width, not {input_width}");
        }
        let width = input_width / 2;
        dispatch_to_cuda!(x.device().is_cuda(), cuda::glu(x));
        if self.uses_reference_ops() {
            let gates = x.narrow(1, width, width)?.contiguous()?;
            return x.narrow(1, 0, width)? * candle_nn::ops::sigmoid(&gates)?;
        }
        let task_rows = TASK_ELEMENTS.div_ceil(width);
        let output = cpu::with_slices([x], |[x]| {
            cpu::fill_matrix(row_count, task_rows, width, |rows, output| {
                let input_rows = get_rows(x, input_width, &rows).chunks(input_width);
                output
                    .chunks_mut(width)
                    .zip(input_rows)
                    .for_each(|(output, input)| compute_glu(output, input));
                Ok(())
            })
        })??;
        cpu::create_node([x], output, (row_count, width), move |[x], _, grad| {
            let input_grad =
                cpu::fill_matrix(row_count, task_rows, input_width, |rows, input_grad| {
                    for (row, input_grad) in rows.zip(input_grad.chunks_mut(input_width)) {
                        let row = row..row + 1;
                        compute_glu_grad(
                            input_grad,
                            get_rows(x, input_width, &row),
                            get_rows(grad, width, &row),
                        );
                    }
                    Ok(())
                })?;
            Ok([input_grad])
        })
    }
}

/// Replaces each of `values` with its GELU.
#[multiversion(targets = "simd")]
pub fn apply_gelu(values: &mut [f32]) {
    values
        .iter_mut()
        .for_each(|x| *x = simd::gelu_with_derivative(*x).0);
}

#[multiversion(targets = "simd")]
fn multiply_by_gelu_derivative(grad: &mut [f32], input: &[f32]) {
    grad.iter_mut()
        .zip(input)
        .for_each(|(grad, x)| *grad *= simd::gelu_with_derivative(*x).1);
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    0.5 + 0.5 * simd::tanh(0.5 * x)
}

#[multiversion(targets = "simd")]
fn compute_glu(output: &mut [f32], input: &[f32]) {
    let (values, gates) = input.split_at(output.len());
    output
        .iter_mut()
        .zip(values)
        .zip(gates)
        .for_each(|((output, value), gate)| *output = value * sigmoid(*gate));
}

#[multiversion(targets = "simd")]
fn compute_glu_grad(input_grad: &mut [f32], input: &[f32], grad: &[f32]) {
    let (values, gates) = input.split_at(grad.len());
    let (value_grads, gate_grads) = input_grad.split_at_mut(grad.len());
    for index in 0..grad.len() {
        let gate = sigmoid(gates[index]);
        value_grads[index] = grad[index] * gate;
        gate_grads[index] = grad[index] * values[index] * gate * (1.0 - gate);
    }
}
