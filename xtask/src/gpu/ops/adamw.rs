//! Checks AdamW's updates: clipped, unclipped, not finite, and row-sparse.

use candle_core::{Device, Result, Tensor};
use docrule_kernels::{AdamMoments, AdamWStep, Engine, Gradient, Parameter, ParameterUpdate};

use super::harness::{F32_TOLERANCE, build_linear, create_random_tensor};
use crate::gpu::checker::{Checker, NamedTensor};

/// A linear layer's weight and bias, and an embedding table.
const SHAPES: [&[usize]; 3] = [&[90, 101], &[90], &[50, 7]];
const EMBEDDING_INDEX: usize = 2;

pub fn check_adamw(checker: &mut Checker) {
    checker.compare_with_cpu("AdamW", F32_TOLERANCE, |target| {
        Ok(run_updates(target.device)?)
    });
}

/// Applies four updates, and returns the gradient norms, the weights and the moments.
fn run_updates(device: &Device) -> Result<Vec<NamedTensor>> {
    let engine = Engine::Bf16.for_device(device);
    let mut parameters = Vec::new();
    let mut moments = Vec::new();
    for shape in SHAPES {
        let values = create_random_tensor(shape, 0, device)?;
        moments.push(AdamMoments {
            first: values.zeros_like()?,
            second: values.zeros_like()?,
        });
        parameters.push(Parameter::new("parameter", &values)?);
    }
    // This matmul caches a bf16 copy of the weight, which the updates must keep current.
    let input = create_random_tensor(&[3, 101], 1, device)?;
    engine.linear(&input, &build_linear(&parameters))?;

    let mut outputs = Vec::new();
    for (step_number, gradient_scale) in (1..).zip([1.0, 1e-3, f64::NAN, 1.0]) {
        let mut updates = Vec::new();
        for (index, (parameter, moments)) in parameters.iter().zip(&moments).enumerate() {
            updates.push(ParameterUpdate {
                parameter,
                moments,
                gradient: create_gradient(index, step_number as u64, gradient_scale, device)?,
                learning_rate: 0.1,
                weight_decay: 0.2,
            });
        }
        let step = AdamWStep {
            step_number,
            epsilon: 1e-6,
            max_gradient_norm: 1.0,
        };
        let squared_norm = engine.apply_adamw(&updates, step)?;
        if gradient_scale.is_finite() {
            outputs.push(NamedTensor::new("the norm", squared_norm));
        }
    }

    let uncached_parameters = parameters
        .iter()
        .map(|parameter| Parameter::new("parameter", &parameter.value()))
        .collect::<Result<Vec<_>>>()?;
    let cached_output = engine.linear(&input, &build_linear(&parameters))?;
    let uncached_output = engine.linear(&input, &build_linear(&uncached_parameters))?;
    outputs.push(NamedTensor::new(
        "a stale copy",
        (cached_output - uncached_output)?,
    ));
    for (parameter, moments) in parameters.iter().zip(moments) {
        outputs.extend([
            NamedTensor::new("the weights", parameter.value()),
            NamedTensor::new("the first moments", moments.first),
            NamedTensor::new("the second moments", moments.second),
        ]);
    }
    Ok(outputs)
}

/// Creates a random gradient for `SHAPES[parameter_index]`. The embedding table's covers three of its rows.
fn create_gradient(
    parameter_index: usize,
    seed: u64,
    scale: f64,
    device: &Device,
) -> Result<Gradient> {
    let is_sparse = parameter_index == EMBEDDING_INDEX;
    let shape = if is_sparse {
        &[3, 7]
    } else {
        SHAPES[parameter_index]
    };
    Ok(Gradient {
        row_indices: is_sparse
            .then(|| Tensor::new(&[1u32, 4, 49], device))
            .transpose()?,
        values: (create_random_tensor(shape, seed, device)? * scale)?,
    })
}
