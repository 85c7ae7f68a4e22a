//! The positions that both entities of a pair attend to, as in ATLOP's localized context pooling.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};
use rayon::prelude::*;

use crate::{
    cpu::{self, simd},
    engine::Engine,
    matmul::MatrixView,
};

impl Engine {
    /// Returns a distribution over positions for each of `pairs`, as `[pairs, positions]`.
    ///
    /// `weights` has shape `[heads, rows, positions]`, and a pair holds two row indices. Its
    /// distribution is the element-wise product of those two rows, averaged over the heads, and
    /// divided by its sum plus `epsilon`.
    ///
    /// # Errors
    ///
    /// Fails if `weights` is not an `f32` tensor of rank 3, or if a row index is out of bounds.
    pub fn compute_pair_attention(
        self,
        weights: &Tensor,
        pairs: &[[u32; 2]],
        epsilon: f32,
    ) -> Result<Tensor> {
        let (head_count, row_count, position_count) = weights.dims3()?;
        if let Some(row) = pairs
            .as_flattened()
            .iter()
            .find(|&&row| row as usize >= row_count)
        {
            bail!("row index {row} is out of bounds for attention weights of {row_count} rows");
        }
        dispatch_to_cuda!(
            weights.device().is_cuda(),
            cuda::compute_pair_attention(weights, pairs, epsilon)
        );
        if self.uses_reference_ops() {
            return compute_pair_attention_reference(weights, pairs, epsilon);
        }

        let head_elements = row_count * position_count;
        let mut output = vec![0.0; pairs.len() * position_count];
        let normalizers: Vec<f32> = cpu::with_slices([weights], |[weights]| {
            let fill_row = |(output, pair): (&mut [f32], &[u32; 2])| {
                let [first, second] = pair.map(|row| row as usize);
                for head in weights.chunks(head_elements) {
                    let head = MatrixView::new(head, position_count);
                    simd::add_product(output, head.get_row(first), head.get_row(second));
                }
                let normalizer = 1.0 / (simd::sum(output) + epsilon * head_count as f32);
                output.iter_mut().for_each(|value| *value *= normalizer);
                normalizer
            };
            output
                .par_chunks_mut(position_count)
                .zip(pairs)
                .map(fill_row)
                .collect()
        })?;

        let shape = (pairs.len(), position_count);
        let pairs = pairs.to_vec();
        cpu::create_node([weights], output, shape, move |[weights], output, grad| {
            // Backpropagate through the normalization, and then through the products.
            let mut product_grads = grad.to_vec();
            let rows = product_grads
                .par_chunks_mut(position_count)
                .zip(output.par_chunks(position_count));
            rows.zip(&normalizers)
                .for_each(|((grads, output), normalizer)| {
                    let mean = simd::dot(grads, output);
                    grads
                        .iter_mut()
                        .for_each(|grad| *grad = (*grad - mean) * normalizer);
                });
            let mut weight_grads = vec![0.0; weights.len()];
            let heads = weight_grads
                .par_chunks_mut(head_elements)
                .zip(weights.par_chunks(head_elements));
            heads.for_each(|(head_grad, head)| {
                let head = MatrixView::new(head, position_count);
                for (pair, grad) in pairs.iter().zip(product_grads.chunks(position_count)) {
                    let [first, second] = pair.map(|row| row as usize);
                    simd::add_product(
                        &mut head_grad[first * position_count..],
                        grad,
                        head.get_row(second),
                    );
                    simd::add_product(
                        &mut head_grad[second * position_count..],
                        grad,
                        head.get_row(first),
                    );
                }
            });
            Ok([weight_grads])
        })
    }
}

fn compute_pair_attention_reference(
    weights: &Tensor,
    pairs: &[[u32; 2]],
    epsilon: f32,
) -> Result<Tensor> {
    let gather_side = |side: usize| {
        let rows = Tensor::from_iter(pairs.iter().map(|pair| pair[side]), weights.device())?;
        weights.index_select(&rows, 1)
    };
    let products = (gather_side(0)? * gather_side(1)?)?.mean(0)?;
    products.broadcast_div(&(products.sum_keepdim(1)? + f64::from(epsilon))?)
}
