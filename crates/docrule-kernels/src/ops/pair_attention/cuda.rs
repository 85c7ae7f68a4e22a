//! Pair attention on a GPU.

use candle_core::{Result, Tensor};

use crate::{
    cuda::{DeviceTensor, Gpu, Grid, KernelArg, create_node},
    ops::sparse::{csr::CsrMatrix, cuda::DeviceCsrMatrix},
};

pub fn compute_pair_attention(
    weights: &Tensor,
    pairs: &[[u32; 2]],
    epsilon: f32,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(weights.device())?;
    let (head_count, row_count, position_count) = weights.dims3()?;
    let input = DeviceTensor::new(weights)?;
    let pair_count = pairs.len();
    let pair_rows = pairs.as_flattened().to_vec();
    let pairs = gpu.upload(&pair_rows)?;
    let grid = Grid::new([pair_count], 256);
    let output = gpu.allocate(pair_count * position_count)?;
    let normalizers = gpu.allocate::<f32>(pair_count)?;
    let args: [&dyn KernelArg; 8] = [
        &input,
        &pairs,
        &head_count,
        &row_count,
        &position_count,
        &epsilon,
        &output,
        &normalizers,
    ];
    gpu.launch("pair_attention", grid, &args)?;

    let shape = (pair_count, position_count);
    create_node([weights], output, shape, move |output, grad| {
        let product_grads = gpu.allocate::<f32>(pair_count * position_count)?;
        gpu.launch(
            "pair_normalization_backward",
            grid,
            &[output, &normalizers, grad, &position_count, &product_grads],
        )?;
        let occurrences = CsrMatrix::from_indices(pair_rows.iter().copied()).transpose(row_count);
        let occurrences = DeviceCsrMatrix::upload(gpu, &occurrences, None)?;
        let weight_grads = gpu.allocate(head_count * row_count * position_count)?;
        let grid = Grid::new(
            [
                row_count,
                position_count.div_ceil(128),
                head_count.div_ceil(4),
            ],
            128,
        );
        let args: [&dyn KernelArg; 7] = [
            &input,
            &pairs,
            &occurrences,
            &head_count,
            &position_count,
            &product_grads,
            &weight_grads,
        ];
        gpu.launch("pair_attention_backward", grid, &args)?;
        Ok([gpu.wrap_tensor(weight_grads, (head_count, row_count, position_count))])
    })
}
