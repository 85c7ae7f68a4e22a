//! Gradient clipping and AdamW for all parameters, in three kernel launches.

use candle_core::{Result, Tensor};

use super::{AdamWStep, BETA1, BETA2, ParameterUpdate};
use crate::cuda::{Addressable, DeviceTensor, Gpu, Grid, KernelArg};

/// The number of gradient elements that one thread block processes, as in kernels/adamw.cu.
const BLOCK_ELEMENTS: usize = 4096;

pub fn apply_adamw(updates: &[ParameterUpdate], step: AdamWStep) -> Result<Tensor> {
    let gpu = Gpu::for_device(updates[0].gradient.values.device())?;
    let mean_correction = step.compute_bias_correction(BETA1);
    let rms_correction = step.compute_bias_correction(BETA2).sqrt();
    // The kernel's `ParameterUpdate` structs, as 64-bit words.
    let mut table = Vec::new();
    // A gradient that was copied to make it contiguous must stay allocated until the launches.
    let mut device_tensors = Vec::new();
    let mut block_count = 0;
    let pack_words = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    for ParameterUpdate {
        parameter,
        moments,
        gradient,
        learning_rate,
        weight_decay,
    } in updates
    {
        let tensors = [
            &parameter.value(),
            &moments.first,
            &moments.second,
            &gradient.values,
        ];
        for tensor in tensors.into_iter().chain(&gradient.row_indices) {
            let device_tensor = DeviceTensor::new(tensor)?;
            table.push(device_tensor.get_address(0).0);
            device_tensors.push(device_tensor);
        }
        table.extend(gradient.row_indices.is_none().then_some(0));
        let element_count = gradient.values.elem_count();
        let width = element_count / gradient.values.dim(0)?;
        let step_size = (learning_rate * mean_correction) as f32;
        let decay_factor = (1.0 - learning_rate * weight_decay) as f32;
        table.extend([
            parameter.get_bf16_address().0,
            pack_words(element_count as u32, width as u32),
            pack_words(block_count as u32, step_size.to_bits()),
            pack_words(decay_factor.to_bits(), 0),
        ]);
        block_count += element_count.div_ceil(BLOCK_ELEMENTS);
    }
    let table = gpu.upload(&table)?;
    let update_count = updates.len();
    let grid = Grid::new([block_count], 256);
    let partial_sums = gpu.allocate(block_count)?;
    gpu.launch(
        "sum_gradient_squares",
        grid,
        &[&table, &update_count, &partial_sums],
    )?;
    let squared_norm = gpu.sum_all(&partial_sums, block_count)?;
    let args: [&dyn KernelArg; 8] = [
        &table,
        &update_count,
        &squared_norm,
        &(step.max_gradient_norm as f32),
        &(rms_correction as f32),
        &(step.epsilon as f32),
        &((1.0 - BETA1) as f32),
        &((1.0 - BETA2) as f32),
    ];
    gpu.launch("apply_adamw", grid, &args)?;
    Ok(gpu.wrap_tensor(squared_norm, ()))
}
