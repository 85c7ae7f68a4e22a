//! Dropout on a GPU.

use candle_core::{Result, Tensor};

use super::Dropout;
use crate::cuda::{Buffer, DeviceTensor, Gpu, Grid, KernelArg, create_node};

/// Encodes the `Dropout` of kernels/common.cuh.
impl KernelArg for Dropout {
    fn encode(&self) -> Option<[u64; 4]> {
        let threshold = u64::from(self.compute_hash_threshold());
        let scale = u64::from(self.compute_scale().to_bits());
        Some([self.seed, threshold | scale << 32, 0, 0])
    }
}

/// Masks `x`, whose first element has index `offset` in the mask.
pub fn apply_dropout(x: &Tensor, dropout: Dropout, offset: usize) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let shape = x.shape().clone();
    let count = x.elem_count();
    // The kernel adds each index to the low 32 bits of the seed.
    let start = (dropout.seed as u32).wrapping_add(offset as u32);
    let dropout = Dropout {
        seed: dropout.seed >> 32 << 32 | u64::from(start),
        ..dropout
    };
    let copy_masked = move |input: &DeviceTensor| -> Result<Buffer<f32>> {
        let output = gpu.allocate(count)?;
        gpu.launch(
            "apply_dropout",
            Grid::from_thread_count(count),
            &[input, &dropout, &count, &output],
        )?;
        Ok(output)
    };
    let output = copy_masked(&DeviceTensor::new(x)?)?;
    create_node([x], output, shape.clone(), move |_, grad| {
        Ok([gpu.wrap_tensor(copy_masked(grad)?, &shape)])
    })
}
