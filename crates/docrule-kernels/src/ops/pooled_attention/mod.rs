//! The attention weights of selected rows, summed by group, without the full attention map.

#[cfg(feature = "cuda")]
pub mod cuda;

use candle_core::{DType, Result, Tensor, bail};
use rayon::prelude::*;

use super::attention::{AttentionWindows, QUERIES, WindowHead, merge_heads};
use crate::{
    cpu::{self, simd},
    engine::Engine,
    matmul::{MatrixView, OutputView, PackedRhs},
};

/// A row whose attention weights are added to a group, such as a token of an entity's mention.
#[derive(Clone, Copy, Debug)]
pub struct PoolingQuery {
    /// The row of the attention layer's input.
    pub row: usize,
    /// The index of the group.
    pub group: usize,
    /// The factor of the row's attention weights in the group's sum.
    pub weight: f32,
}

/// Selects the attention weights to sum, and their positions in the result.
#[derive(Clone, Debug)]
pub struct AttentionPooling {
    /// The rows to pool, in ascending order of [`PoolingQuery::row`].
    pub queries: Vec<PoolingQuery>,
    /// The number of groups.
    pub group_count: usize,
    /// For each input row, the output position to which attention to that row is added. Rows of
    /// overlapping windows may share a position, but rows of the same window may not.
    pub row_positions: Vec<u32>,
    /// The number of output positions.
    pub position_count: usize,
}

/// The pooled queries of one head in one window.
struct QueryAttention {
    /// The query vectors, of shape `[queries, head_size]`.
    vectors: Vec<f32>,
    /// Their attention weights, of shape `[queries, window length]`.
    weights: Vec<f32>,
}

impl AttentionPooling {
    /// Checks the order and the bounds of all indices, for an input of `row_count` rows.
    pub(crate) fn check_indices(&self, row_count: usize) -> Result<()> {
        let has_valid_queries = !self.queries.is_empty()
            && self.queries.is_sorted_by_key(|query| query.row)
            && self
                .queries
                .iter()
                .all(|query| query.row < row_count && query.group < self.group_count);
        let has_valid_positions = self.row_positions.len() == row_count
            && self
                .row_positions
                .iter()
                .all(|&position| (position as usize) < self.position_count);
        if !has_valid_queries || !has_valid_positions {
            bail!(
                "the pooling's queries or row positions are invalid for an attention layer of {row_count} rows"
            );
        }
        Ok(())
    }

    fn find_window_queries(&self, head: &WindowHead) -> &[PoolingQuery] {
        let count_queries_before = |row| self.queries.partition_point(|query| query.row < row);
        &self.queries[count_queries_before(head.rows.start)..count_queries_before(head.rows.end)]
    }

    /// Computes the attention of the queries in the window of `head`, or returns `None` if it has none.
    fn compute_query_attention(&self, head: &WindowHead, qkv: &[f32]) -> Option<QueryAttention> {
        let queries = self.find_window_queries(head);
        if queries.is_empty() {
            return None;
        }
        let [window_queries, keys, _] = head.slice_projections(qkv);
        let vectors: Vec<f32> = queries
            .iter()
            .flat_map(|query| window_queries.get_row(query.row - head.rows.start))
            .copied()
            .collect();
        let mut weights = vec![0.0; queries.len() * head.rows.len()];
        head.compute_weights(
            MatrixView::new(&vectors, head.head_size),
            &PackedRhs::Float(keys.transpose()),
            &mut weights,
        );
        Some(QueryAttention { vectors, weights })
    }

    /// Adds the attention weights of `head` to `output`, of shape `[groups, positions]`.
    fn accumulate_head(&self, head: &WindowHead, qkv: &[f32], output: &mut [f32]) {
        let Some(QueryAttention { weights, .. }) = self.compute_query_attention(head, qkv) else {
            return;
        };
        let positions = &self.row_positions[head.rows.clone()];
        let weight_rows = weights.chunks(head.rows.len());
        for (query, weights) in self.find_window_queries(head).iter().zip(weight_rows) {
            for (&position, weight) in positions.iter().zip(weights) {
                output[query.group * self.position_count + position as usize] +=
                    query.weight * weight;
            }
        }
    }

    /// Returns the gradients of the queries, keys and values of `head`, as `[length, 3 × head_size]`.
    fn backward(&self, head: &WindowHead, qkv: &[f32], grad: &[f32]) -> Vec<f32> {
        let length = head.rows.len();
        let head_size = head.head_size;
        let queries = self.find_window_queries(head);
        let mut qkv_grad = vec![0.0; length * 3 * head_size];
        let Some(QueryAttention { vectors, weights }) = self.compute_query_attention(head, qkv)
        else {
            return qkv_grad;
        };
        let positions = &self.row_positions[head.rows.clone()];
        let mut score_grads = Vec::with_capacity(weights.len());
        for query in queries {
            let group_grad =
                &grad[(head.head_index * self.group_count + query.group) * self.position_count..];
            score_grads.extend(
                positions
                    .iter()
                    .map(|&position| query.weight * group_grad[position as usize]),
            );
        }
        simd::softmax_rows_backward(
            &mut score_grads,
            &weights,
            &weights,
            length,
            head.compute_score_scale(),
        );

        let score_grads = MatrixView::new(&score_grads, length);
        let [_, keys, _] = head.slice_projections(qkv);
        let key_grads = OutputView::overwrite(&mut qkv_grad[head_size..], 3 * head_size);
        PackedRhs::Float(MatrixView::new(&vectors, head_size))
            .multiply(score_grads.transpose(), key_grads);
        let mut query_grads = vec![0.0; vectors.len()];
        PackedRhs::Float(keys).multiply(
            score_grads,
            OutputView::overwrite(&mut query_grads, head_size),
        );
        for (query, query_grad) in queries.iter().zip(query_grads.chunks(head_size)) {
            let offset = (query.row - head.rows.start) * 3 * head_size;
            simd::add_assign(&mut qkv_grad[offset..], query_grad);
        }
        qkv_grad
    }

    fn pool_reference(
        &self,
        qkv: &Tensor,
        heads: &[WindowHead],
        head_count: usize,
    ) -> Result<Tensor> {
        let device = qkv.device();
        let mut output = Tensor::zeros(
            (head_count, self.group_count, self.position_count),
            DType::F32,
            device,
        )?;
        for first_head in heads.iter().step_by(head_count) {
            let queries = self.find_window_queries(first_head);
            if queries.is_empty() {
                continue;
            }
            let rows = queries
                .iter()
                .map(|query| (query.row - first_head.rows.start) as u32);
            let vectors = first_head
                .slice_window_reference(qkv, QUERIES)?
                .index_select(&Tensor::from_iter(rows, device)?, 1)?;
            let mut grouping = vec![0f32; self.group_count * queries.len()];
            for (index, query) in queries.iter().enumerate() {
                grouping[query.group * queries.len() + index] = query.weight;
            }
            let grouping = Tensor::from_vec(grouping, (self.group_count, queries.len()), device)?;
            let pooled =
                grouping.broadcast_matmul(&first_head.compute_weights_reference(&vectors, qkv)?)?;
            let positions = Tensor::new(&self.row_positions[first_head.rows.clone()], device)?;
            output = output.index_add(&positions, &pooled, 2)?;
        }
        Ok(output)
    }
}

impl Engine {
    /// Returns the attention weights that [`Engine::attention`] computes, before dropout, for the
    /// rows in `pooling`, summed by group. The result has shape `[heads, groups, positions]`.
    ///
    /// # Errors
    ///
    /// Fails if `windows` does not match the shape of `qkv`, or if the queries of `pooling` are empty
    /// or unsorted, or if one of its indices is out of bounds.
    pub fn pool_attention(
        self,
        qkv: &Tensor,
        windows: &AttentionWindows,
        pooling: &AttentionPooling,
    ) -> Result<Tensor> {
        let heads = windows.list_heads(qkv)?;
        let head_count = windows.head_count;
        pooling.check_indices(qkv.dim(0)?)?;
        if self.uses_reference_ops() {
            return pooling.pool_reference(qkv, &heads, head_count);
        }

        let head_elements = pooling.group_count * pooling.position_count;
        let mut output = vec![0.0; head_count * head_elements];
        cpu::with_slices([qkv], |[qkv]| {
            output
                .par_chunks_mut(head_elements)
                .enumerate()
                .for_each(|(head_index, output)| {
                    for head in heads[head_index..].iter().step_by(head_count) {
                        pooling.accumulate_head(head, qkv, output);
                    }
                });
        })?;

        let shape = (head_count, pooling.group_count, pooling.position_count);
        let pooling = pooling.clone();
        cpu::create_node([qkv], output, shape, move |[qkv], _, grad| {
            let head_grads: Vec<_> = heads
                .par_iter()
                .map(|head| pooling.backward(head, qkv, grad))
                .collect();
            Ok([merge_heads(&heads, &head_grads, 3)?])
        })
    }
}
