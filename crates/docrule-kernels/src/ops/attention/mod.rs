//! Multi-head self-attention within windows of rows that are concatenated without padding.

#[cfg(feature = "cuda")]
pub mod cuda;

use std::ops::Range;

use candle_core::{D, Result, Tensor, bail};
use rayon::prelude::*;

use super::dropout::Dropout;
use crate::{
    cpu::{self, simd, split_range},
    engine::Engine,
    matmul::{MatrixView, OutputView, PackedRhs},
};

/// The number of queries whose attention weights are computed at a time, so that they stay in cache.
const QUERY_CHUNK_SIZE: usize = 64;

/// The term that the reference implementation adds to the score of a key that is too distant.
const MASKED_SCORE: f64 = -1e30;

/// The indices of the three projections, which are concatenated in each row of `qkv`.
pub(super) const QUERIES: usize = 0;
const KEYS: usize = 1;
const VALUES: usize = 2;

/// The division of an attention layer's rows into windows, and of its columns into heads.
#[derive(Clone, Debug)]
pub struct AttentionWindows {
    /// The number of rows in each window. A row attends only to the rows of its window.
    pub lengths: Vec<usize>,
    /// The number of attention heads.
    pub head_count: usize,
}

/// One head in one window, which is the unit of parallel work.
pub(super) struct WindowHead {
    pub rows: Range<usize>,
    pub head_index: usize,
    pub head_size: usize,
    /// The total width of all heads.
    hidden_size: usize,
    /// The index in the dropout mask of the first attention weight.
    mask_offset: usize,
}

#[derive(Clone, Copy)]
struct AttentionOptions {
    /// The maximum distance between a query and a key that it attends to, if there is one.
    max_distance: Option<usize>,
    dropout: Dropout,
}

/// Consecutive queries and the keys that any of them attends to, as positions in a window.
#[derive(Clone)]
struct Block {
    queries: Range<usize>,
    keys: Range<usize>,
    /// `None` if every query attends to the whole window.
    max_distance: Option<usize>,
}

impl AttentionWindows {
    /// Checks that the windows and the heads divide a `qkv` of shape `[row_count, column_count]`.
    pub(crate) fn check_shape(&self, row_count: usize, column_count: usize) -> Result<()> {
        let is_empty = row_count == 0 || column_count == 0 || self.lengths.contains(&0);
        if is_empty
            || row_count != self.lengths.iter().sum::<usize>()
            || !column_count.is_multiple_of(3 * self.head_count)
        {
            bail!(
                "{self:?} does not match queries, keys and values of shape [{row_count}, {column_count}]"
            );
        }
        Ok(())
    }

    /// Lists the heads of every window of `qkv`, ordered by window and then by head.
    pub(super) fn list_heads(&self, qkv: &Tensor) -> Result<Vec<WindowHead>> {
        let (row_count, column_count) = qkv.dims2()?;
        self.check_shape(row_count, column_count)?;
        let hidden_size = column_count / 3;
        let head_size = hidden_size / self.head_count;
        let mut heads = Vec::new();
        let mut first_row = 0;
        let mut mask_offset = 0;
        for &length in &self.lengths {
            for head_index in 0..self.head_count {
                heads.push(WindowHead {
                    rows: first_row..first_row + length,
                    head_index,
                    head_size,
                    hidden_size,
                    mask_offset,
                });
                mask_offset += length * length;
            }
            first_row += length;
        }
        Ok(heads)
    }
}

/// Merges one result for each of `heads`, of shape `[window length, projection_count × head_size]`,
/// into a matrix of shape `[rows, projection_count × hidden_size]`.
pub(super) fn merge_heads(
    heads: &[WindowHead],
    results: &[Vec<f32>],
    projection_count: usize,
) -> Result<Vec<f32>> {
    let WindowHead {
        head_size,
        hidden_size,
        ..
    } = heads[0];
    let row_count = heads[heads.len() - 1].rows.end;
    let width = projection_count * hidden_size;
    cpu::fill_matrix(row_count, 64, width, |rows, output| {
        for (row, output) in rows.zip(output.chunks_mut(width)) {
            let first_head = heads.partition_point(|head| head.rows.end <= row);
            let offset = (row - heads[first_head].rows.start) * projection_count * head_size;
            for (projection, output) in output.chunks_mut(hidden_size).enumerate() {
                for (output, result) in output.chunks_mut(head_size).zip(&results[first_head..]) {
                    output.copy_from_slice(&result[offset + projection * head_size..][..head_size]);
                }
            }
        }
        Ok(())
    })
}

impl WindowHead {
    /// Returns the factor of the query-key dot products before the softmax.
    pub fn compute_score_scale(&self) -> f32 {
        1.0 / (self.head_size as f32).sqrt()
    }

    /// Returns this head's rows and columns of each of the `N` projections that `data` concatenates.
    pub fn slice_projections<'a, const N: usize>(&self, data: &'a [f32]) -> [MatrixView<'a>; N] {
        let window = MatrixView::new(data, N * self.hidden_size).slice_rows(self.rows.clone());
        std::array::from_fn(|projection| {
            let start = projection * self.hidden_size + self.head_index * self.head_size;
            window.slice_columns(start..start + self.head_size)
        })
    }

    /// Writes the attention weights of `queries` over the keys of the window to `weights`.
    pub fn compute_weights(
        &self,
        queries: MatrixView,
        transposed_keys: &PackedRhs,
        weights: &mut [f32],
    ) {
        transposed_keys.multiply(queries, OutputView::overwrite(weights, self.rows.len()));
        simd::softmax_rows(weights, self.rows.len(), self.compute_score_scale());
    }

    /// Returns one `projection` of `qkv` for all heads of this window, as `[heads, length, head_size]`.
    pub fn slice_window_reference(&self, qkv: &Tensor, projection: usize) -> Result<Tensor> {
        qkv.narrow(0, self.rows.start, self.rows.len())?
            .narrow(1, projection * self.hidden_size, self.hidden_size)?
            .reshape((self.rows.len(), (), self.head_size))?
            .transpose(0, 1)?
            .contiguous()
    }

    /// Returns the attention weights of `queries`, `[heads, queries, head_size]`, over this window.
    pub fn compute_weights_reference(&self, queries: &Tensor, qkv: &Tensor) -> Result<Tensor> {
        candle_nn::ops::softmax(&self.compute_scores_reference(queries, qkv)?, D::Minus1)
    }

    fn compute_scores_reference(&self, queries: &Tensor, qkv: &Tensor) -> Result<Tensor> {
        let keys = self.slice_window_reference(qkv, KEYS)?;
        queries.matmul(&keys.t()?)? * f64::from(self.compute_score_scale())
    }

    /// Returns the output of all heads of this window, of which this head must be the first.
    fn attend_window_reference(&self, qkv: &Tensor, options: AttentionOptions) -> Result<Tensor> {
        let queries = self.slice_window_reference(qkv, QUERIES)?;
        let mut scores = self.compute_scores_reference(&queries, qkv)?;
        if let Some(max_distance) = options.max_distance {
            let positions = Tensor::arange(0f32, self.rows.len() as f32, qkv.device())?;
            let distances = positions.unsqueeze(1)?.broadcast_sub(&positions)?.abs()?;
            let is_masked = distances
                .gt(max_distance as f32)?
                .to_dtype(scores.dtype())?;
            scores = scores.broadcast_add(&(is_masked * MASKED_SCORE)?)?;
        }
        let weights = candle_nn::ops::softmax(&scores, D::Minus1)?;
        let weights = options
            .dropout
            .apply_to_tensor(&weights, self.mask_offset)?;
        let context = weights.matmul(&self.slice_window_reference(qkv, VALUES)?)?;
        context.transpose(0, 1)?.flatten_from(1)
    }

    /// Divides the window's queries into blocks, each with the keys that its queries attend to.
    fn list_blocks(&self, max_distance: Option<usize>) -> Vec<Block> {
        let length = self.rows.len();
        let max_distance = max_distance.filter(|&distance| distance < length - 1);
        let block_size = max_distance.map_or(length, |_| QUERY_CHUNK_SIZE);
        let radius = max_distance.unwrap_or(length);
        let create_block = |queries: Range<usize>| Block {
            keys: queries.start.saturating_sub(radius)..length.min(queries.end + radius),
            queries,
            max_distance,
        };
        split_range(length, block_size).map(create_block).collect()
    }

    /// Writes the attention weights of `queries`, which are those of `block`, to `weights`.
    fn compute_block_weights(
        &self,
        block: &Block,
        queries: MatrixView,
        transposed_keys: &PackedRhs,
        weights: &mut [f32],
    ) {
        let Some(max_distance) = block.max_distance else {
            return self.compute_weights(queries, transposed_keys, weights);
        };
        let key_count = block.keys.len();
        transposed_keys.multiply(queries, OutputView::overwrite(weights, key_count));
        for (query, row) in block.queries.clone().zip(weights.chunks_mut(key_count)) {
            let column = query - block.keys.start;
            let start = column.saturating_sub(max_distance);
            let end = key_count.min(column + max_distance + 1);
            simd::softmax_rows(
                &mut row[start..end],
                end - start,
                self.compute_score_scale(),
            );
            row[..start].fill(0.0);
            row[end..].fill(0.0);
        }
    }

    /// Applies `dropout` to the `weights` of `block`. The mask covers the whole window.
    fn apply_dropout(&self, block: &Block, dropout: Dropout, weights: &mut [f32]) {
        let length = self.rows.len();
        let offset = self.mask_offset + block.queries.start * length + block.keys.start;
        // Rows that have all keys are contiguous in the mask.
        let run_length = if block.keys.len() == length {
            weights.len()
        } else {
            block.keys.len()
        };
        for (index, run) in weights.chunks_mut(run_length).enumerate() {
            dropout.apply_to_slice(run, offset + index * length);
        }
    }

    /// Returns this head's output, of shape `[length, head_size]`.
    fn forward(&self, engine: Engine, qkv: &[f32], options: AttentionOptions) -> Vec<f32> {
        let [queries, keys, values] = self.slice_projections(qkv);
        let length = self.rows.len();
        let head_size = self.head_size;
        let mut context = vec![0.0; length * head_size];
        let mut weights = vec![0.0; QUERY_CHUNK_SIZE * length];
        for block in self.list_blocks(options.max_distance) {
            let key_count = block.keys.len();
            let transposed_keys = engine.pack_rhs(keys.slice_rows(block.keys.clone()).transpose());
            let values = engine.pack_rhs(values.slice_rows(block.keys.clone()));
            for chunk in block.iter_chunks() {
                let rows = &chunk.queries;
                let weights = &mut weights[..rows.len() * key_count];
                let queries = queries.slice_rows(rows.clone());
                self.compute_block_weights(&chunk, queries, &transposed_keys, weights);
                self.apply_dropout(&chunk, options.dropout, weights);
                let output =
                    OutputView::overwrite(&mut context[rows.start * head_size..], head_size);
                values.multiply(MatrixView::new(weights, key_count), output);
            }
        }
        context
    }

    /// Returns the gradients of this head's queries, keys and values, as `[length, 3 × head_size]`.
    /// It recomputes the attention weights, which takes as long as reading them from memory would.
    fn backward(
        &self,
        engine: Engine,
        qkv: &[f32],
        options: AttentionOptions,
        grad: &[f32],
    ) -> Vec<f32> {
        let [queries, keys, values] = self.slice_projections(qkv);
        let [grad] = self.slice_projections(grad);
        let length = self.rows.len();
        let head_size = self.head_size;
        let row_stride = 3 * head_size;
        let mut qkv_grad = vec![0.0; length * row_stride];
        let mut buffers = [(); 3].map(|()| vec![0.0; QUERY_CHUNK_SIZE * length]);
        for block in self.list_blocks(options.max_distance) {
            let key_count = block.keys.len();
            let keys = keys.slice_rows(block.keys.clone());
            let transposed_keys = engine.pack_rhs(keys.transpose());
            let keys = engine.pack_rhs(keys);
            let transposed_values =
                engine.pack_rhs(values.slice_rows(block.keys.clone()).transpose());
            for chunk in block.iter_chunks() {
                let rows = &chunk.queries;
                let [weights, masked_weights, score_grads] = buffers
                    .each_mut()
                    .map(|buffer| &mut buffer[..rows.len() * key_count]);
                let queries = queries.slice_rows(rows.clone());
                let grad = grad.slice_rows(rows.clone());
                self.compute_block_weights(&chunk, queries, &transposed_keys, weights);
                let masked_weights = if options.dropout.rate > 0.0 {
                    masked_weights.copy_from_slice(weights);
                    self.apply_dropout(&chunk, options.dropout, masked_weights);
                    &*masked_weights
                } else {
                    &*weights
                };
                transposed_values.multiply(grad, OutputView::overwrite(score_grads, key_count));
                simd::softmax_rows_backward(
                    score_grads,
                    weights,
                    masked_weights,
                    key_count,
                    self.compute_score_scale(),
                );

                let score_grads = MatrixView::new(score_grads, key_count);
                let masked_weights = MatrixView::new(masked_weights, key_count);
                let query_grads = &mut qkv_grad[rows.start * row_stride..];
                keys.multiply(score_grads, OutputView::overwrite(query_grads, row_stride));
                for (projection, lhs, rhs) in
                    [(KEYS, score_grads, queries), (VALUES, masked_weights, grad)]
                {
                    let offset = block.keys.start * row_stride + projection * head_size;
                    let output = OutputView::accumulate(&mut qkv_grad[offset..], row_stride);
                    engine.pack_rhs(rhs).multiply(lhs.transpose(), output);
                }
            }
        }
        qkv_grad
    }
}

impl Block {
    /// Splits the queries into blocks of at most [`QUERY_CHUNK_SIZE`] queries with the same keys.
    fn iter_chunks(&self) -> impl Iterator<Item = Self> {
        let first_query = self.queries.start;
        split_range(self.queries.len(), QUERY_CHUNK_SIZE).map(move |rows| Self {
            queries: first_query + rows.start..first_query + rows.end,
            ..self.clone()
        })
    }
}

impl Engine {
    /// Computes multi-head self-attention within each of `windows`, with `dropout` on the attention
    /// weights.
    ///
    /// `qkv` has shape `[rows, 3 × hidden_size]`; each row concatenates a query, a key and a value.
    /// The result has shape `[rows, hidden_size]`.
    ///
    /// # Errors
    ///
    /// Fails if a window is empty, if the window lengths do not sum to the number of rows, or if the
    /// number of heads does not divide `hidden_size`.
    pub fn attention(
        self,
        qkv: &Tensor,
        windows: &AttentionWindows,
        dropout: Dropout,
    ) -> Result<Tensor> {
        self.local_attention(qkv, windows, None, dropout)
    }

    /// Computes [`Engine::attention`], in which a row attends only to the rows that are at most
    /// `max_distance` before or after it. With `None`, it attends to its whole window.
    ///
    /// # Errors
    ///
    /// Fails as [`Engine::attention`] does.
    pub fn local_attention(
        self,
        qkv: &Tensor,
        windows: &AttentionWindows,
        max_distance: Option<usize>,
        dropout: Dropout,
    ) -> Result<Tensor> {
        let options = AttentionOptions {
            max_distance,
            dropout,
        };
        let heads = windows.list_heads(qkv)?;
        if self.uses_reference_ops() {
            let outputs = heads
                .iter()
                .step_by(windows.head_count)
                .map(|first_head| first_head.attend_window_reference(qkv, options))
                .collect::<Result<Vec<_>>>()?;
            return Tensor::cat(&outputs, 0);
        }

        let engine = self.with_min_16_bits();
        let head_outputs: Vec<_> = cpu::with_slices([qkv], |[qkv]| {
            heads
                .par_iter()
                .with_max_len(1)
                .map(|head| head.forward(engine, qkv, options))
                .collect()
        })?;
        let output = merge_heads(&heads, &head_outputs, 1)?;
        let shape = (qkv.dim(0)?, heads[0].hidden_size);
        cpu::create_node([qkv], output, shape, move |[qkv], _, grad| {
            let head_grads: Vec<_> = heads
                .par_iter()
                .with_max_len(1)
                .map(|head| head.backward(engine, qkv, options, grad))
                .collect();
            Ok([merge_heads(&heads, &head_grads, 3)?])
        })
    }
}
