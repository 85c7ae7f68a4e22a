//! Dropout whose mask is a hash of the seed and the element's index, so it is never stored.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor};
use multiversion::multiversion;

use crate::{cpu, engine::Engine};

/// The rate and the mask of one application of dropout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    /// The fraction of elements that are set to zero, below 1. The default, 0, disables dropout.
    pub rate: f32,
    /// The seed of the mask. A seed gives the same mask on every device.
    pub seed: u64,
}

impl Engine {
    /// Sets random elements of `x` to zero, and scales the others to preserve the expected value.
    ///
    /// # Errors
    ///
    /// Fails if `dropout.rate` is positive and `x` is not `f32`.
    pub fn dropout(self, x: &Tensor, dropout: Dropout) -> Result<Tensor> {
        if self.uses_reference_ops() || dropout.rate == 0.0 {
            return dropout.apply_to_tensor(x, 0);
        }
        let copy_masked = move |values: &[f32]| {
            let mut masked = values.to_vec();
            dropout.apply_to_slice(&mut masked, 0);
            masked
        };
        let output = cpu::with_slices([x], |[x]| copy_masked(x))?;
        cpu::create_node([x], output, x.shape(), move |_, _, grad| {
            Ok([copy_masked(grad)])
        })
    }
}

impl Dropout {
    /// Masks `values` in place. Their first element has index `offset` in the mask.
    pub(crate) fn apply_to_slice(self, values: &mut [f32], offset: usize) {
        if self.rate > 0.0 {
            apply_mask(values, offset as u32, self);
        }
    }

    /// Masks `x` on any device, for the reference implementations. Its first element has index
    /// `offset` in the mask.
    pub(crate) fn apply_to_tensor(self, x: &Tensor, offset: usize) -> Result<Tensor> {
        if self.rate == 0.0 {
            return Ok(x.clone());
        }
        dispatch_to_cuda!(x.device().is_cuda(), cuda::apply_dropout(x, self, offset));
        let mut mask = vec![1f32; x.elem_count()];
        self.apply_to_slice(&mut mask, offset);
        x * Tensor::from_vec(mask, x.shape(), x.device())?
    }

    /// Returns the hash value below which an element is dropped.
    fn compute_hash_threshold(self) -> u32 {
        (f64::from(self.rate) * f64::from(u32::MAX)) as u32
    }

    /// Returns the factor of the elements that are not dropped.
    fn compute_scale(self) -> f32 {
        1.0 / (1.0 - self.rate)
    }
}

#[multiversion(targets = "simd")]
fn apply_mask(values: &mut [f32], offset: u32, dropout: Dropout) {
    let threshold = dropout.compute_hash_threshold();
    let scale = dropout.compute_scale();
    let start = offset.wrapping_add(dropout.seed as u32);
    let key = (dropout.seed >> 32) as u32;
    for (index, value) in values.iter_mut().enumerate() {
        let mut hash = start.wrapping_add(index as u32).wrapping_mul(0x9e37_79b1) ^ key;
        hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
        hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
        *value *= if hash < threshold { 0.0 } else { scale };
    }
}
