//! A transformer's residual block as one op. A few rows at a time pass through the whole block, so
//! their intermediate values stay in cache.

use std::sync::Mutex;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;

use super::{
    layer_norm::LayerNorm,
    linear::{Linear, PackedLinear},
};
use crate::{
    cpu::{self, get_rows, simd},
    engine::Engine,
    matmul::Pass,
    ops::{activation::apply_gelu, dropout::Dropout},
};

/// The parameters of `norm(dropout(output(gelu(intermediate(x)))) + residual)`.
#[derive(Clone, Debug)]
pub struct ResidualBlock {
    /// The first linear layer. If it is `None`, the GELU is omitted too.
    pub intermediate: Option<Linear>,
    /// The second linear layer. It may be `None` only if `intermediate` is.
    pub output: Option<Linear>,
    /// The layer normalization of the sum.
    pub norm: LayerNorm,
}

impl Engine {
    /// Applies `block` to `x` and `residual`, which have the result's shape `[rows, hidden_size]`.
    /// The result can be differentiated only once.
    ///
    /// # Errors
    ///
    /// Fails if the shapes of the inputs and of the block's parameters do not match.
    pub fn apply_residual_block(
        self,
        block: &ResidualBlock,
        x: &Tensor,
        residual: &Tensor,
        dropout: Dropout,
    ) -> Result<Tensor> {
        let (row_count, hidden_size) = x.dims2()?;
        let intermediate_size = block
            .intermediate
            .as_ref()
            .map(|layer| layer.infer_output_size(hidden_size))
            .transpose()?;
        let output_size = match &block.output {
            Some(layer) => Some(layer.infer_output_size(intermediate_size.unwrap_or(hidden_size))?),
            None => intermediate_size.is_none().then_some(hidden_size),
        };
        if residual.dims() != x.dims() || output_size != Some(hidden_size) {
            bail!(
                "the residual block of {} does not match inputs of shapes {:?} and {:?}",
                block.norm.weight.name(),
                x.shape(),
                residual.shape()
            );
        }
        if self.uses_reference_ops() || row_count == 0 {
            let mut branch = x.clone();
            if let Some(layer) = &block.intermediate {
                branch = self.linear(&branch, layer)?.gelu_erf()?;
            }
            if let Some(layer) = &block.output {
                branch = self.linear(&branch, layer)?;
            }
            let sum = (dropout.apply_to_tensor(&branch, 0)? + residual)?;
            return block.norm.apply_reference(&sum);
        }

        let requires_grad = x.track_op() || residual.track_op();
        let op = ResidualOp {
            engine: self,
            block: block.clone(),
            dropout,
            row_count,
            hidden_size,
            intermediate_size: intermediate_size.unwrap_or(0),
        };
        let (output, saved) = cpu::with_slices([x, residual], |[x, residual]| {
            op.forward(x, residual, requires_grad)
        })??;
        // The backward pass consumes the saved activations, which frees memory as gradients fill it.
        let saved = Mutex::new(Some(saved));
        let shape = (row_count, hidden_size);
        cpu::create_node([x, residual], output, shape, move |[x, _], _, grad| {
            let Some(saved) = saved.lock().ok().and_then(|mut saved| saved.take()) else {
                bail!("a residual block can be differentiated only once")
            };
            op.backward(x, &saved, grad)
        })
    }
}

/// One application of a residual block on the CPU.
struct ResidualOp {
    engine: Engine,
    block: ResidualBlock,
    dropout: Dropout,
    row_count: usize,
    hidden_size: usize,
    /// The output size of the intermediate layer, or 0 if there is none.
    intermediate_size: usize,
}

/// The activations that the backward pass requires. They are empty if no input is tracked.
struct SavedActivations {
    gelu_input: Vec<f32>,
    norm_input: Vec<f32>,
}

/// One parallel task's parts of the gradients of the block's vector parameters.
#[derive(Default)]
struct PartialGrads {
    norm: Vec<f32>,
    output_bias: Vec<f32>,
    intermediate_bias: Vec<f32>,
}

impl ResidualOp {
    fn pack_layer(&self, layer: &Option<Linear>, pass: Pass) -> Result<Option<PackedLinear>> {
        layer
            .as_ref()
            .map(|layer| layer.pack(self.engine, pass))
            .transpose()
    }

    fn forward(
        &self,
        x: &[f32],
        residual: &[f32],
        requires_grad: bool,
    ) -> Result<(Vec<f32>, SavedActivations)> {
        let Self {
            dropout,
            hidden_size,
            intermediate_size,
            ..
        } = *self;
        let intermediate_layer = self.pack_layer(&self.block.intermediate, Pass::Forward)?;
        let output_layer = self.pack_layer(&self.block.output, Pass::Forward)?;
        let norm = self.block.norm.pack(hidden_size)?;
        let widths = if requires_grad {
            [hidden_size, intermediate_size, hidden_size]
        } else {
            [hidden_size, 0, 0]
        };
        let task_rows = self.engine.get_max_task_rows();
        let (matrices, _) =
            cpu::fill_matrices(self.row_count, task_rows, widths, |rows, slices| {
                let [output, gelu_input, norm_input] = slices;
                let mut branch = get_rows(x, hidden_size, &rows);
                let mut intermediate = vec![0.0; rows.len() * intermediate_size];
                if let Some(layer) = &intermediate_layer {
                    layer.forward(branch, &mut intermediate)?;
                    gelu_input.copy_from_slice(&intermediate[..gelu_input.len()]);
                    apply_gelu(&mut intermediate);
                    branch = &intermediate;
                }
                match &output_layer {
                    Some(layer) => layer.forward(branch, output)?,
                    None => output.copy_from_slice(branch),
                }
                dropout.apply_to_slice(output, rows.start * hidden_size);
                simd::add_assign(output, get_rows(residual, hidden_size, &rows));
                norm_input.copy_from_slice(&output[..norm_input.len()]);
                norm.forward(output);
                Ok(())
            })?;
        let [output, gelu_input, norm_input] = matrices;
        Ok((
            output,
            SavedActivations {
                gelu_input,
                norm_input,
            },
        ))
    }

    /// Adds the gradients of the parameters, and returns those of `x` and of the residual.
    fn backward(&self, x: &[f32], saved: &SavedActivations, grad: &[f32]) -> Result<[Vec<f32>; 2]> {
        let Self {
            engine,
            dropout,
            hidden_size,
            intermediate_size,
            ref block,
            ..
        } = *self;
        let intermediate_layer = self.pack_layer(&block.intermediate, Pass::Backward)?;
        let output_layer = self.pack_layer(&block.output, Pass::Backward)?;
        let norm = block.norm.pack(hidden_size)?;
        let widths = [
            hidden_size,
            hidden_size,
            intermediate_size,
            intermediate_size,
            hidden_size,
        ];
        let task_rows = engine.get_max_task_rows();
        let (matrices, partial_grads) =
            cpu::fill_matrices(self.row_count, task_rows, widths, |rows, slices| {
                let [
                    sum_grad,
                    branch_grad,
                    gelu_output,
                    intermediate_grad,
                    input_grad,
                ] = slices;
                let norm_input = get_rows(&saved.norm_input, hidden_size, &rows);
                let grad = get_rows(grad, hidden_size, &rows);
                let mut partial = PartialGrads {
                    norm: norm.backward(norm_input, grad, sum_grad),
                    ..PartialGrads::default()
                };
                branch_grad.copy_from_slice(sum_grad);
                dropout.apply_to_slice(branch_grad, rows.start * hidden_size);
                match (&intermediate_layer, &output_layer) {
                    (Some(intermediate), Some(output)) => {
                        partial.output_bias = output.backward(branch_grad, intermediate_grad)?;
                        let gelu_input = get_rows(&saved.gelu_input, intermediate_size, &rows);
                        gelu_backward(gelu_input, gelu_output, intermediate_grad);
                        partial.intermediate_bias =
                            intermediate.backward(intermediate_grad, input_grad)?;
                    }
                    (None, Some(output)) => {
                        partial.output_bias = output.backward(branch_grad, input_grad)?
                    }
                    (_, None) => input_grad.copy_from_slice(branch_grad),
                }
                Ok(partial)
            })?;
        let [
            sum_grad,
            branch_grad,
            gelu_output,
            intermediate_grad,
            input_grad,
        ] = matrices;

        block
            .norm
            .add_parameter_grads(partial_grads.iter().map(|partial| &partial.norm))?;
        if let Some(layer) = &block.output {
            let input = if intermediate_size > 0 {
                &gelu_output
            } else {
                x
            };
            let bias_grads = partial_grads.iter().map(|partial| &partial.output_bias);
            layer.add_parameter_grads(engine, input, &branch_grad, bias_grads)?;
        }
        if let Some(layer) = &block.intermediate {
            let bias_grads = partial_grads
                .iter()
                .map(|partial| &partial.intermediate_bias);
            layer.add_parameter_grads(engine, x, &intermediate_grad, bias_grads)?;
        }
        Ok([input_grad, sum_grad])
    }
}

/// Recomputes the GELU of `input` in `output`, and replaces `grad`, the gradient of `output`, with
/// that of `input`.
#[multiversion(targets = "simd")]
fn gelu_backward(input: &[f32], output: &mut [f32], grad: &mut [f32]) {
    for ((x, output), grad) in input.iter().zip(output).zip(grad) {
        let (value, derivative) = simd::gelu_with_derivative(*x);
        *output = value;
        *grad *= derivative;
    }
}
