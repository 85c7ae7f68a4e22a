//! Attention within windows on a GPU, in tiles of 64 rows. Only the transformer encoder launches it.

use candle_core::Result;

use super::AttentionWindows;
use crate::{
    cuda::{Bf16, Buffer, Gpu, Grid, KernelArg},
    ops::dropout::Dropout,
};

/// The number of rows in a tile, as in kernels/tiles.cuh.
pub const TILE_ROWS: usize = 64;

/// The head sizes for which there are kernels.
pub const HEAD_SIZES: [usize; 3] = [16, 32, 64];

/// The windows of one forward pass, divided into tiles and uploaded to the device.
pub struct AttentionTiles {
    pub gpu: &'static Gpu,
    /// One `Tile` of kernels/tiles.cuh for each tile.
    pub table: Buffer<u32>,
    pub tile_count: usize,
    pub row_count: usize,
    pub head_count: usize,
    pub head_size: usize,
}

/// The output of attention, with the values that its backward pass requires.
pub struct AttentionOutput {
    /// The weighted sums of the values, of shape `[rows, hidden_size]`.
    pub context: Buffer<Bf16>,
    /// The base-2 logarithm of each softmax's denominator, of shape `[heads, rows]`.
    pub log_normalizers: Buffer<f32>,
    dropout: Dropout,
}

impl AttentionTiles {
    pub fn new(gpu: &'static Gpu, windows: &AttentionWindows, hidden_size: usize) -> Result<Self> {
        let head_count = windows.head_count;
        let mut tiles = Vec::new();
        let mut row_count = 0;
        let mut mask_offset = 0;
        for &length in &windows.lengths {
            for first_row in (0..length).step_by(TILE_ROWS) {
                tiles.push([row_count, length, first_row, mask_offset].map(|value| value as u32));
            }
            row_count += length;
            mask_offset += head_count * length * length;
        }
        Ok(Self {
            gpu,
            table: gpu.upload(tiles.as_flattened())?,
            tile_count: tiles.len(),
            row_count,
            head_count,
            head_size: hidden_size / head_count,
        })
    }

    /// Launches the version of the kernel `name` for this head size. `extra_args` follow the four
    /// arguments that all attention kernels share.
    fn launch_kernel(
        &self,
        name: &str,
        qkv: &Buffer<Bf16>,
        dropout: Dropout,
        extra_args: &[&dyn KernelArg],
    ) -> Result<()> {
        let shared_args: [&dyn KernelArg; 4] = [qkv, &self.table, &self.row_count, &dropout];
        let name = format!("{name}_{}", self.head_size);
        let grid = Grid::new([self.tile_count, self.head_count], 128);
        self.gpu
            .launch(&name, grid, &[&shared_args, extra_args].concat())
    }

    pub fn forward(&self, qkv: &Buffer<Bf16>, dropout: Dropout) -> Result<AttentionOutput> {
        let context = self
            .gpu
            .allocate(self.row_count * self.head_count * self.head_size)?;
        let log_normalizers = self.gpu.allocate(self.head_count * self.row_count)?;
        self.launch_kernel("attention", qkv, dropout, &[&context, &log_normalizers])?;
        Ok(AttentionOutput {
            context,
            log_normalizers,
            dropout,
        })
    }

    /// Returns the gradient of `qkv`, given the gradient `grad` of `output.context`.
    pub fn backward(
        &self,
        qkv: &Buffer<Bf16>,
        output: &AttentionOutput,
        grad: &Buffer<Bf16>,
    ) -> Result<Buffer<Bf16>> {
        let AttentionOutput {
            context,
            log_normalizers,
            dropout,
        } = output;
        let qkv_grad = self.gpu.allocate(qkv.len())?;
        let dots = self.gpu.allocate::<f32>(log_normalizers.len())?;
        self.launch_kernel(
            "attention_backward_queries",
            qkv,
            *dropout,
            &[context, log_normalizers, grad, &dots, &qkv_grad],
        )?;
        self.launch_kernel(
            "attention_backward_keys",
            qkv,
            *dropout,
            &[log_normalizers, grad, &dots, &qkv_grad],
        )?;
        Ok(qkv_grad)
    }
}
