//! Rotary position embeddings (Su et al., 2021) of the queries and keys of an attention layer.

use candle_core::{Device, Result, Tensor, bail};
use multiversion::multiversion;

use super::attention::AttentionWindows;
use crate::{
    cpu::{self, TASK_ELEMENTS, get_rows},
    engine::Engine,
};

/// The rotation of each row of a batch. In a head, element `i` is paired with element
/// `i + head_size / 2`, and rotated by the angle `position × base^(-2i / head_size)`.
#[derive(Clone, Debug)]
pub struct RotaryEmbedding {
    /// The cosine of each angle, `[rows, 1, head_size / 2]`.
    cosines: Tensor,
    sines: Tensor,
    head_count: usize,
}

impl RotaryEmbedding {
    /// Computes the rotations of the rows of `windows`. Positions start at 0 in each window.
    ///
    /// # Errors
    ///
    /// Fails if `head_size` is 0 or odd, or if `device` cannot allocate the tables.
    pub fn new(
        windows: &AttentionWindows,
        head_size: usize,
        base: f32,
        device: &Device,
    ) -> Result<Self> {
        if head_size == 0 || !head_size.is_multiple_of(2) {
            bail!("a rotary embedding requires a positive, even head size, not {head_size}");
        }
        // The angles are rounded as in transformers, which computes them in single precision.
        let frequencies: Vec<_> = (0..head_size / 2)
            .map(|index| 1.0 / base.powf((2 * index) as f32 / head_size as f32))
            .collect();
        let positions = windows.lengths.iter().flat_map(|&length| 0..length);
        let angles = positions.flat_map(|position| {
            frequencies
                .iter()
                .map(move |frequency| position as f32 * frequency)
        });
        let shape = (windows.lengths.iter().sum::<usize>(), 1, frequencies.len());
        let angles = Tensor::from_iter(angles, device)?.reshape(shape)?;
        Ok(Self {
            cosines: angles.cos()?,
            sines: angles.sin()?,
            head_count: windows.head_count,
        })
    }

    fn rotate_reference(&self, qkv: &Tensor) -> Result<Tensor> {
        let (row_count, _, half_size) = self.cosines.dims3()?;
        let heads = qkv.reshape((row_count, 3 * self.head_count, 2 * half_size))?;
        let queries_and_keys = heads.narrow(1, 0, 2 * self.head_count)?;
        let values = heads.narrow(1, 2 * self.head_count, self.head_count)?;
        let first = queries_and_keys.narrow(2, 0, half_size)?;
        let second = queries_and_keys.narrow(2, half_size, half_size)?;
        let halves = [
            (first.broadcast_mul(&self.cosines)? - second.broadcast_mul(&self.sines)?)?,
            (second.broadcast_mul(&self.cosines)? + first.broadcast_mul(&self.sines)?)?,
        ];
        Tensor::cat(&[Tensor::cat(&halves, 2)?, values], 1)?.flatten_from(1)
    }

    /// Returns a copy of `qkv` that is rotated by the angles times `direction`, which is 1 or -1.
    fn rotate(&self, qkv: &[f32], direction: f32) -> Result<Vec<f32>> {
        let (row_count, _, half_size) = self.cosines.dims3()?;
        let hidden_size = self.head_count * 2 * half_size;
        let width = 3 * hidden_size;
        cpu::with_slices([&self.cosines, &self.sines], |[cosines, sines]| {
            cpu::fill_matrix(
                row_count,
                TASK_ELEMENTS.div_ceil(width),
                width,
                |rows, output| {
                    output.copy_from_slice(get_rows(qkv, width, &rows));
                    let cosines = get_rows(cosines, half_size, &rows).chunks(half_size);
                    let sines = get_rows(sines, half_size, &rows).chunks(half_size);
                    for (row, (cosines, sines)) in output.chunks_mut(width).zip(cosines.zip(sines))
                    {
                        rotate_heads(&mut row[..2 * hidden_size], cosines, sines, direction);
                    }
                    Ok(())
                },
            )
        })?
    }
}

impl Engine {
    /// Rotates the queries and the keys in `qkv`, which has the layout of [`Engine::attention`].
    ///
    /// # Errors
    ///
    /// Fails if the shape of `qkv` does not match the rows and the heads of `embedding`.
    pub fn apply_rotary_embedding(
        self,
        qkv: &Tensor,
        embedding: &RotaryEmbedding,
    ) -> Result<Tensor> {
        let (row_count, _, half_size) = embedding.cosines.dims3()?;
        let shape = [row_count, 3 * embedding.head_count * 2 * half_size];
        if qkv.dims() != shape || qkv.elem_count() == 0 {
            bail!(
                "a rotary embedding for shape {shape:?} cannot rotate queries, keys and values of shape {:?}",
                qkv.shape()
            );
        }
        if self.uses_reference_ops() {
            return embedding.rotate_reference(qkv);
        }
        let output = cpu::with_slices([qkv], |[qkv]| embedding.rotate(qkv, 1.0))??;
        let embedding = embedding.clone();
        // The transpose of a rotation is the opposite rotation.
        cpu::create_node([qkv], output, &shape, move |_, _, grad| {
            Ok([embedding.rotate(grad, -1.0)?])
        })
    }
}

/// Rotates each of the concatenated `heads` in place.
#[multiversion(targets = "simd")]
fn rotate_heads(heads: &mut [f32], cosines: &[f32], sines: &[f32], direction: f32) {
    for head in heads.chunks_exact_mut(2 * cosines.len()) {
        let (first_half, second_half) = head.split_at_mut(cosines.len());
        let pairs = first_half.iter_mut().zip(second_half);
        for ((first, second), (cosine, sine)) in pairs.zip(cosines.iter().zip(sines)) {
            let sine = direction * sine;
            let rotated_first = *first * cosine - *second * sine;
            *second = *second * cosine + *first * sine;
            *first = rotated_first;
        }
    }
}
