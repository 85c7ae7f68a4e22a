//! Activation functions on a GPU, in single precision.

use candle_core::{Result, Tensor};

use crate::{
    cuda::{Buffer, DeviceTensor, Gpu, Grid, create_node},
    ops::dropout::Dropout,
};

pub fn gelu(x: &Tensor, dropout: Dropout) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let shape = x.shape().clone();
    let count = x.elem_count();
    let input = DeviceTensor::new(x)?;
    let launch = move |grad: Option<&DeviceTensor>| -> Result<Buffer<f32>> {
        let result = gpu.allocate(count)?;
        gpu.launch(
            "gelu_dropout",
            Grid::from_thread_count(count),
            &[&input, &grad, &dropout, &count, &result],
        )?;
        Ok(result)
    };
    create_node([x], launch(None)?, shape.clone(), move |_, grad| {
        Ok([gpu.wrap_tensor(launch(Some(grad))?, &shape)])
    })
}

pub fn glu(x: &Tensor) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let (row_count, input_width) = x.dims2()?;
    let width = input_width / 2;
    let count = row_count * width;
    let grid = Grid::from_thread_count(count);
    let input = DeviceTensor::new(x)?;
    let output = gpu.allocate(count)?;
    gpu.launch("glu", grid, &[&input, &count, &width, &output])?;
    create_node([x], output, (row_count, width), move |_, grad| {
        let input_grad = gpu.allocate(2 * count)?;
        gpu.launch(
            "glu_backward",
            grid,
            &[&input, grad, &count, &width, &input_grad],
        )?;
        Ok([gpu.wrap_tensor(input_grad, (row_count, input_width))])
    })
}
