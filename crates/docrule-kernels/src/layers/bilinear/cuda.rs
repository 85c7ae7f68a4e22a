//! The block bilinear layer on a GPU.

use candle_core::{Result, Tensor};

use crate::{
    cuda::{Bf16, Bf16Matrix, DeviceTensor, Gpu, Grid, KernelArg, create_node},
    layers::linear::{self, Linear},
};

/// The block sizes that have a fused kernel for inference.
const FUSED_BLOCK_SIZES: [usize; 2] = [32, 64];

/// The number of rows in a thread block of the fused kernel, as in kernels/bilinear.cu.
const FUSED_ROWS: usize = 128;

/// The number of classes in a thread block of the fused kernel, as in kernels/bilinear.cu.
const FUSED_CLASSES: usize = 80;

/// Returns whether the kernels support `block_size`. They load four elements at a time, and hold an
/// outer product in 48 KB of shared memory.
pub fn supports_block_size(block_size: usize) -> bool {
    block_size.is_multiple_of(4) && block_size <= 152
}

pub fn block_bilinear(
    left: &Tensor,
    right: &Tensor,
    layer: &Linear,
    block_size: usize,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(left.device())?;
    let (row_count, width) = left.dims2()?;
    let layer = layer.clone();
    let class_count = layer.bias.value().elem_count();
    let block_count = width / block_size;
    let device_left = DeviceTensor::new_aligned(left)?;
    let device_right = DeviceTensor::new_aligned(right)?;
    if !left.track_op() && !right.track_op() && FUSED_BLOCK_SIZES.contains(&block_size) {
        let partial_sums = gpu.allocate(block_count * row_count * class_count)?;
        let weight = layer.weight.get_or_create_bf16(gpu)?;
        let bias = DeviceTensor::new(&layer.bias.value())?;
        let grid = Grid::new(
            [
                row_count.div_ceil(FUSED_ROWS),
                block_count,
                class_count.div_ceil(FUSED_CLASSES),
            ],
            128,
        );
        let args: [&dyn KernelArg; 7] = [
            &device_left,
            &device_right,
            &*weight,
            &bias,
            &row_count,
            &class_count,
            &partial_sums,
        ];
        gpu.launch(&format!("bilinear_{block_size}"), grid, &args)?;
        let output = gpu.sum_columns(&partial_sums, block_count, row_count * class_count)?;
        return output.reshape((row_count, class_count));
    }

    let pitch = width * block_size;
    let grid = Grid::new([row_count * block_count], 128);
    let products = Bf16Matrix {
        values: gpu.allocate(row_count * pitch)?,
        shape: [row_count, pitch],
        pitch,
    };
    gpu.launch(
        "outer_products",
        grid,
        &[&device_left, &device_right, &block_size, &products.values],
    )?;
    let output = linear::cuda::launch_forward(gpu, &layer, &products)?;
    let shape = (row_count, class_count);
    create_node([left, right], output, shape, move |_, grad| {
        let product_grads = linear::cuda::launch_backward::<Bf16>(gpu, &layer, &products, grad)?;
        let left_grad = gpu.allocate(row_count * width)?;
        let right_grad = gpu.allocate(row_count * width)?;
        let grid = grid.with_shared_bytes(4 * block_size * (block_size / 2 + 3));
        let args: [&dyn KernelArg; 6] = [
            &device_left,
            &device_right,
            &product_grads,
            &block_size,
            &left_grad,
            &right_grad,
        ];
        gpu.launch("outer_products_backward", grid, &args)?;
        Ok([left_grad, right_grad].map(|values| gpu.wrap_tensor(values, (row_count, width))))
    })
}
