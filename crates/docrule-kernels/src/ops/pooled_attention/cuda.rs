//! Pooled attention on a GPU. Only the transformer encoder launches it.

use std::iter::repeat_n;

use candle_core::Result;

use super::AttentionPooling;
use crate::{
    cuda::{Bf16, Buffer, Grid, KernelArg},
    ops::{
        attention::{
            AttentionWindows,
            cuda::{AttentionTiles, TILE_ROWS},
        },
        sparse::{csr::CsrMatrix, cuda::DeviceCsrMatrix},
    },
};

/// An [`AttentionPooling`] on the device. A row that several queries refer to is selected once.
pub struct DevicePooling {
    /// One `SelectedRow` of kernels/pooled_attention.cu for each selected row.
    selected_rows: Buffer<u32>,
    selected_count: usize,
    max_window_length: usize,
    /// For each tile, the range of the selected rows in its window.
    tile_ranges: Buffer<u32>,
    /// The groups of each selected row, with their weights.
    row_groups: CsrMatrix,
    /// The transpose of `row_groups`.
    group_members: DeviceCsrMatrix,
    row_positions: Buffer<u32>,
    pub group_count: usize,
    pub position_count: usize,
}

impl DevicePooling {
    /// Uploads `pooling`, with the weight of each query multiplied by `scale`.
    pub fn new(
        tiles: &AttentionTiles,
        windows: &AttentionWindows,
        pooling: &AttentionPooling,
        scale: f32,
    ) -> Result<Self> {
        let mut selected_rows = Vec::new();
        let mut tile_ranges = Vec::new();
        let mut row_groups = CsrMatrix::default();
        let mut queries_by_row = pooling.queries.chunk_by(|a, b| a.row == b.row).peekable();
        let mut window_start = 0;
        for &length in &windows.lengths {
            let first_selected = selected_rows.len() as u32;
            while let Some(queries) =
                queries_by_row.next_if(|queries| queries[0].row < window_start + length)
            {
                selected_rows
                    .push([queries[0].row, window_start, length].map(|value| value as u32));
                row_groups.push_weighted_row(
                    queries
                        .iter()
                        .map(|query| (query.group as u32, query.weight * scale)),
                );
            }
            let range = [first_selected, selected_rows.len() as u32];
            tile_ranges.extend(repeat_n(range, length.div_ceil(TILE_ROWS)));
            window_start += length;
        }
        let gpu = tiles.gpu;
        Ok(Self {
            selected_count: selected_rows.len(),
            selected_rows: gpu.upload(selected_rows.as_flattened())?,
            max_window_length: windows.lengths.iter().copied().max().unwrap_or(0),
            tile_ranges: gpu.upload(tile_ranges.as_flattened())?,
            group_members: DeviceCsrMatrix::upload(
                gpu,
                &row_groups.transpose(pooling.group_count),
                None,
            )?,
            row_groups,
            row_positions: gpu.upload(&pooling.row_positions)?,
            group_count: pooling.group_count,
            position_count: pooling.position_count,
        })
    }

    /// Adds one layer's pooled attention to `output`, and returns the attention weights of the
    /// selected rows for the backward pass.
    pub fn accumulate_layer(
        &self,
        tiles: &AttentionTiles,
        qkv: &Buffer<Bf16>,
        log_normalizers: &Buffer<f32>,
        output: &Buffer<f32>,
    ) -> Result<Buffer<f32>> {
        let gpu = tiles.gpu;
        let weights =
            gpu.allocate(tiles.head_count * self.selected_count * self.max_window_length)?;
        let args: [&dyn KernelArg; 7] = [
            qkv,
            log_normalizers,
            &self.selected_rows,
            &tiles.row_count,
            &tiles.head_size,
            &self.max_window_length,
            &weights,
        ];
        let grid = Grid::new([self.selected_count, tiles.head_count], 128);
        gpu.launch("compute_selected_weights", grid, &args)?;
        let args: [&dyn KernelArg; 8] = [
            &weights,
            &self.selected_rows,
            &self.selected_count,
            &self.max_window_length,
            &self.group_members,
            &self.row_positions,
            &self.position_count,
            output,
        ];
        let grid = Grid::new([self.group_count, tiles.head_count], 256);
        gpu.launch("accumulate_pooled_attention", grid, &args)?;
        Ok(weights)
    }

    /// Backpropagates `grad`, the gradient of the pooled attention, and adds the result to
    /// `qkv_grad`. `weights` is what [`Self::accumulate_layer`] returned for `qkv`.
    pub fn backward(
        &self,
        tiles: &AttentionTiles,
        qkv: &Buffer<Bf16>,
        weights: &Buffer<f32>,
        grad: &Buffer<f32>,
        qkv_grad: &Buffer<Bf16>,
    ) -> Result<()> {
        let gpu = tiles.gpu;
        let row_groups = DeviceCsrMatrix::upload(gpu, &self.row_groups, None)?;
        let score_grads = gpu.allocate::<f32>(weights.len())?;
        let args: [&dyn KernelArg; 12] = [
            qkv,
            weights,
            &self.selected_rows,
            &tiles.head_size,
            &self.max_window_length,
            &row_groups,
            &self.row_positions,
            &self.group_count,
            &self.position_count,
            grad,
            &score_grads,
            qkv_grad,
        ];
        let grid = Grid::new([self.selected_count, tiles.head_count], 128);
        gpu.launch("pooled_attention_backward_queries", grid, &args)?;
        let args: [&dyn KernelArg; 9] = [
            qkv,
            &score_grads,
            &tiles.table,
            &self.tile_ranges,
            &self.selected_rows,
            &self.selected_count,
            &tiles.head_size,
            &self.max_window_length,
            qkv_grad,
        ];
        let grid = Grid::new(
            [tiles.tile_count, tiles.head_count],
            TILE_ROWS * tiles.head_size / 8,
        );
        gpu.launch("pooled_attention_backward_keys", grid, &args)
    }
}
