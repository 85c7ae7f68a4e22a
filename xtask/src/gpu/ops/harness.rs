//! Runs an op forward and backward on random operands.

use candle_core::{Device, Result, Tensor};
use docrule_kernels::{Engine, LayerNorm, Linear, Parameter, accumulate_gradients};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::gpu::checker::{Checker, NamedTensor};

/// The relative tolerance of an op that computes in f32.
pub const F32_TOLERANCE: f64 = 2e-5;

/// The relative tolerance of an op that rounds its operands to bf16.
pub const BF16_TOLERANCE: f64 = 2e-2;

/// The operands of an op under test.
pub struct OpCase<'a> {
    pub name: &'a str,
    pub tolerance: f64,
    /// The shapes of the operands that the op takes as tensors.
    pub input_shapes: &'a [&'a [usize]],
    /// The shapes of the operands that the op takes as parameters.
    pub parameter_shapes: &'a [&'a [usize]],
}

impl<'a> OpCase<'a> {
    /// Creates the case of an op that computes in f32 and has no parameters.
    pub fn without_parameters(name: &'a str, input_shapes: &'a [&'a [usize]]) -> Self {
        Self {
            name,
            tolerance: F32_TOLERANCE,
            input_shapes,
            parameter_shapes: &[],
        }
    }

    /// Compares the output of `apply_op`, with and without gradient tracking, and the gradient of every operand.
    pub fn check(
        &self,
        checker: &mut Checker,
        apply_op: impl Fn(Engine, &[Tensor], &[Parameter]) -> Result<Tensor>,
    ) {
        let name = format!("{} {:?}", self.name, self.input_shapes[0]);
        checker.compare_with_cpu(&name, self.tolerance, |target| {
            let device = target.device;
            let engine = if target.is_reference {
                Engine::F32
            } else {
                Engine::Bf16.for_device(device)
            };
            let operands = self.create_operands(device)?;
            let (inputs, parameters) = operands.split_at(self.input_shapes.len());
            let run_forward = |is_tracked| {
                let tensors =
                    Vec::from_iter(inputs.iter().map(|input| input.to_tensor(is_tracked)));
                apply_op(engine, &tensors, parameters)
            };
            let output = run_forward(true)?;
            let output_gradient = create_random_tensor(output.dims(), 99, device)?;
            accumulate_gradients(&(&output * output_gradient)?.sum_all()?, &operands)?;

            let mut outputs = vec![
                NamedTensor::new("the output", output),
                NamedTensor::new("the untracked output", run_forward(false)?),
            ];
            for (index, operand) in operands.iter().enumerate() {
                if let Some(gradient) = operand.take_gradient()? {
                    outputs.push(NamedTensor::new(
                        format!("gradient {index}"),
                        gradient.values,
                    ));
                }
            }
            Ok(outputs)
        });
    }

    /// Creates the inputs, followed by the parameters.
    fn create_operands(&self, device: &Device) -> Result<Vec<Parameter>> {
        let mut operands = Vec::new();
        for (index, shape) in self
            .input_shapes
            .iter()
            .chain(self.parameter_shapes)
            .enumerate()
        {
            // This scale makes a weight matrix preserve the variance of its input.
            let scale = match shape {
                [_, fan_in] if index >= self.input_shapes.len() => (3.0 / *fan_in as f64).sqrt(),
                _ => 1.0,
            };
            let values = (create_random_tensor(shape, index as u64, device)? * scale)?;
            operands.push(Parameter::new("operand", &values)?);
        }
        Ok(operands)
    }
}

/// Creates a tensor of uniform values in `-1..1`, which are the same on every device.
pub fn create_random_tensor(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product::<usize>()).map(|_| rng.random_range(-1f32..1.0));
    Tensor::from_vec(values.collect(), shape, device)
}

/// Builds a linear layer from the first two `parameters`.
pub fn build_linear(parameters: &[Parameter]) -> Linear {
    Linear {
        weight: parameters[0].clone(),
        bias: parameters[1].clone(),
    }
}

/// Builds a layer norm from the first two `parameters`.
pub fn build_layer_norm(parameters: &[Parameter]) -> LayerNorm {
    LayerNorm {
        weight: parameters[0].clone(),
        bias: parameters[1].clone(),
        epsilon: 1e-5,
    }
}
