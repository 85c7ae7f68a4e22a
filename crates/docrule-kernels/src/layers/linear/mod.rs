//! The linear layer.

#[cfg(feature = "cuda")]
pub mod cuda;

use candle_core::{Result, Tensor, bail};

use super::packed_weight::PackedWeight;
use crate::{
    cpu::{self, get_rows, simd},
    engine::Engine,
    matmul::{MatrixView, OutputView, PackingKey, Pass},
    parameter::Parameter,
};

/// The parameters of the linear layer `x · weightᵀ + bias`.
#[derive(Clone, Debug)]
pub struct Linear {
    /// The weight matrix, of shape `[output_size, input_size]`.
    pub weight: Parameter,
    /// The bias, of shape `[output_size]`.
    pub bias: Parameter,
}

/// A linear layer that is packed for either the forward or the backward pass on the CPU.
pub(super) struct PackedLinear {
    weight: PackedWeight,
    bias: Vec<f32>,
    input_size: usize,
}

impl Linear {
    /// Checks that the layer accepts rows of `input_size` elements, and returns its output size.
    pub(super) fn infer_output_size(&self, input_size: usize) -> Result<usize> {
        let output_size = self.bias.value().dims1()?;
        let weight = self.weight.value();
        if weight.dims() != [output_size, input_size] || output_size * input_size == 0 {
            bail!(
                "{} of shape {:?} does not map {input_size} inputs to {output_size} outputs",
                self.weight.name(),
                weight.shape()
            );
        }
        Ok(output_size)
    }

    pub(super) fn pack(&self, engine: Engine, pass: Pass) -> Result<PackedLinear> {
        let input_size = self.weight.value().dim(1)?;
        let key = PackingKey {
            engine,
            columns: 0..input_size,
            pass,
        };
        Ok(PackedLinear {
            weight: PackedWeight::new(&self.weight, key)?,
            bias: self.bias.value().to_vec1()?,
            input_size,
        })
    }

    /// Adds the gradients of the weight and the bias, given the layer's `input` and the gradient
    /// `grad` of its output. `partial_bias_grads` are the results of [`PackedLinear::backward`].
    pub(super) fn add_parameter_grads<'a>(
        &self,
        engine: Engine,
        input: &[f32],
        grad: &[f32],
        partial_bias_grads: impl Iterator<Item = &'a Vec<f32>>,
    ) -> Result<()> {
        let (output_size, input_size) = self.weight.value().dims2()?;
        let bias_grad = simd::sum_rows(partial_bias_grads.map(Vec::as_slice), output_size);
        self.bias.add_gradient_values(bias_grad)?;
        let transposed_grad = MatrixView::new(grad, output_size).transpose();
        let weight_grad = engine.matmul(transposed_grad, MatrixView::new(input, input_size))?;
        self.weight.add_gradient_values(weight_grad)
    }
}

impl PackedLinear {
    /// Writes the layer's `output` for the rows of `input`.
    pub fn forward(&self, input: &[f32], output: &mut [f32]) -> Result<()> {
        let output_size = self.bias.len();
        self.weight.multiply(
            MatrixView::new(input, self.input_size),
            OutputView::overwrite(output, output_size),
        )?;
        output
            .chunks_mut(output_size)
            .for_each(|row| simd::add_assign(row, &self.bias));
        Ok(())
    }

    /// Writes `input_grad` for the rows of `grad`, and returns their part of the bias's gradient.
    pub fn backward(&self, grad: &[f32], input_grad: &mut [f32]) -> Result<Vec<f32>> {
        let output_size = self.bias.len();
        self.weight.multiply(
            MatrixView::new(grad, output_size),
            OutputView::overwrite(input_grad, self.input_size),
        )?;
        Ok(simd::sum_rows(grad.chunks(output_size), output_size))
    }
}

impl Engine {
    /// Applies `layer` to `x`, mapping `[rows, input_size]` to `[rows, output_size]`.
    ///
    /// # Errors
    ///
    /// Fails if the shapes of `x` and of the layer's parameters do not match.
    pub fn linear(self, x: &Tensor, layer: &Linear) -> Result<Tensor> {
        let (row_count, input_size) = x.dims2()?;
        let output_size = layer.infer_output_size(input_size)?;
        dispatch_to_cuda!(self == Self::Bf16 && row_count > 0, cuda::linear(x, layer));
        if self.uses_reference_ops() || row_count == 0 {
            let weight = layer.weight.to_tensor_tracked_like(x);
            let bias = layer.bias.to_tensor_tracked_like(x);
            return x.matmul(&weight.t()?)?.broadcast_add(&bias);
        }

        let task_rows = self.get_max_task_rows();
        let packed = layer.pack(self, Pass::Forward)?;
        let output = cpu::with_slices([x], |[x]| {
            cpu::fill_matrix(row_count, task_rows, output_size, |rows, output| {
                packed.forward(get_rows(x, input_size, &rows), output)
            })
        })??;

        let layer = layer.clone();
        let shape = (row_count, output_size);
        cpu::create_node([x], output, shape, move |[x], _, grad| {
            let packed = layer.pack(self, Pass::Backward)?;
            let (input_grads, partial_bias_grads) =
                cpu::fill_matrices(row_count, task_rows, [input_size], |rows, [input_grad]| {
                    packed.backward(get_rows(grad, output_size, &rows), input_grad)
                })?;
            layer.add_parameter_grads(self, x, grad, partial_bias_grads.iter())?;
            Ok(input_grads)
        })
    }
}
