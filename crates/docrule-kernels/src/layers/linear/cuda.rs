//! The linear layer on a GPU, with bf16 operands.

use candle_core::{Result, Tensor, cuda::cudarc::driver::DeviceRepr};

use super::Linear;
use crate::{
    cuda::{
        Addressable, Bf16Matrix, Buffer, DeviceMatrix, DeviceTensor, Epilogue, Gpu, Grid,
        ROWS_PER_PARTIAL_SUM, create_node,
    },
    parameter::Parameter,
};

pub fn linear(x: &Tensor, layer: &Linear) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let (row_count, input_size) = x.dims2()?;
    let layer = layer.clone();
    let input = gpu.convert_to_bf16(&DeviceTensor::new(x)?, [row_count, input_size])?;
    let shape = (row_count, layer.bias.value().elem_count());
    let output = launch_forward(gpu, &layer, &input)?;
    create_node([x], output, shape, move |_, grad| {
        let input_grad = launch_backward(gpu, &layer, &input, grad)?;
        Ok([gpu.wrap_tensor(input_grad, (row_count, input_size))])
    })
}

/// Returns `input · weightᵀ + bias` in single precision.
pub fn launch_forward(gpu: &Gpu, layer: &Linear, input: &Bf16Matrix) -> Result<Buffer<f32>> {
    let [row_count, _] = input.shape;
    let (output_size, input_size) = layer.weight.value().dims2()?;
    let pitch = output_size.next_multiple_of(4);
    let count = row_count * output_size;
    let padded = gpu.allocate::<f32>(row_count * pitch)?;
    let output = gpu.allocate(count)?;
    let weight = DeviceMatrix::new(
        &*layer.weight.get_or_create_bf16(gpu)?,
        output_size,
        input_size,
    );
    let padded_view = DeviceMatrix::new_strided(&padded, 0, [row_count, output_size], pitch);
    gpu.matmul(
        input.as_view(),
        weight.transpose(),
        padded_view,
        Epilogue::Overwrite,
    )?;
    let bias = DeviceTensor::new(&layer.bias.value())?;
    gpu.launch(
        "add_bias",
        Grid::from_thread_count(count),
        &[&padded, &pitch, &bias, &count, &output_size, &output],
    )?;
    Ok(output)
}

/// Backpropagates `grad` through [`launch_forward`]. It adds the gradients of the parameters, and
/// returns that of `input` with elements of type `T`, which is bf16 or `f32`.
pub fn launch_backward<T: DeviceRepr>(
    gpu: &Gpu,
    layer: &Linear,
    input: &Bf16Matrix,
    grad: &DeviceTensor,
) -> Result<Buffer<T>> {
    let [row_count, input_size] = input.shape;
    let grad = convert_grad_and_add_bias_grad(gpu, grad, row_count, &layer.bias)?;
    let input_grad = gpu.allocate(row_count * input_size)?;
    let input_grad_view = DeviceMatrix::new(&input_grad, row_count, input_size);
    backpropagate_matmul(
        gpu,
        &layer.weight,
        input.as_view(),
        grad.as_view(),
        input_grad_view,
        Epilogue::Overwrite,
    )?;
    Ok(input_grad)
}

/// Backpropagates `grad` through `input · weightᵀ`. It adds the gradient of `weight`, and writes that
/// of `input` to `input_grad` with `epilogue`.
pub fn backpropagate_matmul(
    gpu: &Gpu,
    weight: &Parameter,
    input: DeviceMatrix,
    grad: DeviceMatrix,
    input_grad: DeviceMatrix,
    epilogue: Epilogue,
) -> Result<()> {
    let (output_size, input_size) = weight.value().dims2()?;
    let weight_bf16 = weight.get_or_create_bf16(gpu)?;
    let weight_view = DeviceMatrix::new(&*weight_bf16, output_size, input_size);
    gpu.matmul(grad, weight_view, input_grad, epilogue)?;
    let weight_grad = gpu.allocate(output_size * input_size)?;
    let weight_grad_view = DeviceMatrix::new(&weight_grad, output_size, input_size);
    gpu.matmul(
        grad.transpose(),
        input,
        weight_grad_view,
        Epilogue::Overwrite,
    )?;
    weight.add_gradient(gpu.wrap_tensor(weight_grad, (output_size, input_size)))
}

/// Converts the gradient of a layer's output to bf16, and adds its column sums to the gradient of `bias`.
fn convert_grad_and_add_bias_grad(
    gpu: &Gpu,
    grad: &DeviceTensor,
    row_count: usize,
    bias: &Parameter,
) -> Result<Bf16Matrix> {
    let width = bias.value().elem_count();
    let partial_sum_count = row_count.div_ceil(ROWS_PER_PARTIAL_SUM);
    let partial_sums = gpu.allocate::<f32>(partial_sum_count * width)?;
    let converted = gpu.convert_to_bf16_with_pitch(
        grad,
        [row_count, width],
        width.next_multiple_of(8),
        partial_sums.get_address(0),
    )?;
    bias.add_gradient(gpu.sum_columns(&partial_sums, partial_sum_count, width)?)?;
    Ok(converted)
}
