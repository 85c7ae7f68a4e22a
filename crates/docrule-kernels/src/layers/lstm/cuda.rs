//! The bidirectional LSTM on a GPU. One kernel launch runs all time steps of all sequences.

use std::iter;

use candle_core::{Result, Tensor};

use super::BidirectionalLstm;
use crate::{
    cuda::{Bf16, Buffer, DeviceMatrix, DeviceTensor, Epilogue, Gpu, Grid, KernelArg, create_node},
    matmul::Pass,
};

/// Returns whether the kernels support `hidden_size`. They load eight weights at a time, and need a
/// thread for each element of the four gates.
pub fn supports_hidden_size(hidden_size: usize) -> bool {
    hidden_size.is_multiple_of(8) && hidden_size <= 256
}

pub fn bidirectional_lstm(
    x: &Tensor,
    lstm: &BidirectionalLstm,
    lengths: &[usize],
    hidden_size: usize,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let row_count = x.dim(0)?;
    let lstm = lstm.clone();
    let sequence_count = lengths.len();
    let gate_width = 4 * hidden_size;
    let sequence_ends = lengths.iter().scan(0, |end, &length| {
        *end += length as u32;
        Some(*end)
    });
    let sequence_offsets = gpu.upload(&Vec::from_iter(iter::once(0).chain(sequence_ends)))?;
    let grid = Grid::new([sequence_count, 2], gate_width).with_shared_bytes(4 * 8 * hidden_size);
    let input = DeviceTensor::new(x)?;
    let initial_state = DeviceTensor::new(&lstm.initial_state.value())?;
    let output = gpu.allocate(row_count * 2 * hidden_size)?;
    let gates = gpu.allocate::<f32>(row_count * 2 * gate_width)?;
    let previous_cells = gpu.allocate::<f32>(output.len())?;
    let previous_hidden = gpu.allocate::<Bf16>(output.len())?;
    let weight = pack_recurrent_weight(gpu, &lstm, hidden_size, Pass::Forward)?;
    let args: [&dyn KernelArg; 9] = [
        &input,
        &weight,
        &initial_state,
        &sequence_offsets,
        &hidden_size,
        &output,
        &gates,
        &previous_cells,
        &previous_hidden,
    ];
    gpu.launch("lstm", grid, &args)?;

    create_node([x], output, (row_count, 2 * hidden_size), move |_, grad| {
        let input_grad = gpu.allocate(gates.len())?;
        let initial_grads = gpu.allocate(sequence_count * 4 * hidden_size)?;
        let weight = pack_recurrent_weight(gpu, &lstm, hidden_size, Pass::Backward)?;
        let args: [&dyn KernelArg; 8] = [
            grad,
            &weight,
            &gates,
            &previous_cells,
            &sequence_offsets,
            &hidden_size,
            &input_grad,
            &initial_grads,
        ];
        gpu.launch("lstm_backward", grid, &args)?;
        let initial_grad = gpu.sum_columns(&initial_grads, sequence_count, 4 * hidden_size)?;
        lstm.initial_state
            .add_gradient(initial_grad.reshape((2, 2 * hidden_size))?)?;

        let input_grad = gpu.wrap_tensor(input_grad, (row_count, 2 * gate_width));
        let gate_grads = gpu.convert_to_bf16(
            &DeviceTensor::new(&input_grad)?,
            [row_count, 2 * gate_width],
        )?;
        let weight_grad = gpu.allocate(2 * gate_width * hidden_size)?;
        for direction in 0..2 {
            let gate_grads = DeviceMatrix::new_strided(
                &gate_grads.values,
                direction * gate_width,
                [row_count, gate_width],
                2 * gate_width,
            );
            let states = DeviceMatrix::new_strided(
                &previous_hidden,
                direction * hidden_size,
                [row_count, hidden_size],
                2 * hidden_size,
            );
            let output = DeviceMatrix::new_strided(
                &weight_grad,
                direction * gate_width * hidden_size,
                [gate_width, hidden_size],
                hidden_size,
            );
            gpu.matmul(gate_grads.transpose(), states, output, Epilogue::Overwrite)?;
        }
        let weight_grad = gpu.wrap_tensor(weight_grad, (2 * gate_width, hidden_size));
        lstm.recurrent_weight.add_gradient(weight_grad)?;
        Ok([input_grad])
    })
}

/// Converts the recurrent weight to bf16, in the order in which the kernel of `pass` reads it.
fn pack_recurrent_weight(
    gpu: &Gpu,
    lstm: &BidirectionalLstm,
    hidden_size: usize,
    pass: Pass,
) -> Result<Buffer<Bf16>> {
    let weight = DeviceTensor::new(&lstm.recurrent_weight.value())?;
    let packed = gpu.allocate(8 * hidden_size * hidden_size)?;
    let is_backward = usize::from(pass == Pass::Backward);
    let args: [&dyn KernelArg; 4] = [&weight, &hidden_size, &is_backward, &packed];
    gpu.launch(
        "pack_lstm_weight",
        Grid::from_thread_count(packed.len()),
        &args,
    )?;
    Ok(packed)
}
