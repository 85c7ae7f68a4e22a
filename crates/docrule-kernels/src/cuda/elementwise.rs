//! Conversion to bf16, sums, and element-wise scaling.

use candle_core::{Result, Tensor};

use super::{
    arguments::KernelArg,
    gpu::{Gpu, Grid},
    matmul::DeviceMatrix,
    memory::{Address, Bf16, Buffer, DeviceTensor},
    node::create_node,
};

/// Column sums take two launches. In the first, each thread block reduces this many rows to one row
/// of partial sums. kernels/common.cuh has the same constant.
pub const ROWS_PER_PARTIAL_SUM: usize = 16;

/// A row-major bf16 matrix whose rows start `pitch` elements apart.
pub struct Bf16Matrix {
    pub values: Buffer<Bf16>,
    pub shape: [usize; 2],
    pub pitch: usize,
}

impl Bf16Matrix {
    pub fn as_view(&self) -> DeviceMatrix {
        DeviceMatrix::new_strided(&self.values, 0, self.shape, self.pitch)
    }

    pub fn slice_rows(&self, first_row: usize, row_count: usize) -> DeviceMatrix {
        DeviceMatrix::new_strided(
            &self.values,
            first_row * self.pitch,
            [row_count, self.shape[1]],
            self.pitch,
        )
    }
}

impl Gpu {
    /// Converts `x`, a matrix of `shape`, to bf16 rows that start `pitch` elements apart. Unless
    /// `partial_sums` is null, it also writes the partial column sums of `x` there.
    pub fn convert_to_bf16_with_pitch(
        &self,
        x: &DeviceTensor,
        shape: [usize; 2],
        pitch: usize,
        partial_sums: Address,
    ) -> Result<Bf16Matrix> {
        let [row_count, width] = shape;
        let values = self.allocate(row_count * pitch)?;
        let grid = Grid::new(
            [
                row_count.div_ceil(ROWS_PER_PARTIAL_SUM),
                pitch.div_ceil(128),
            ],
            128,
        );
        self.launch(
            "convert_to_bf16",
            grid,
            &[x, &row_count, &width, &values, &pitch, &partial_sums],
        )?;
        Ok(Bf16Matrix {
            values,
            shape,
            pitch,
        })
    }

    /// Converts `x`, a matrix of `shape`, to bf16 rows that are aligned to 16 bytes.
    pub fn convert_to_bf16(&self, x: &DeviceTensor, shape: [usize; 2]) -> Result<Bf16Matrix> {
        self.convert_to_bf16_with_pitch(x, shape, shape[1].next_multiple_of(8), Address::NULL)
    }

    /// Returns the `[width]` sums of the columns of `x`, which has shape `[row_count, width]`.
    pub fn sum_columns(&self, x: &Buffer<f32>, row_count: usize, width: usize) -> Result<Tensor> {
        let sums = self.allocate(width)?;
        self.launch(
            "sum_columns",
            Grid::new([width.div_ceil(32)], 512),
            &[x, &row_count, &width, &sums],
        )?;
        Ok(self.wrap_tensor(sums, width))
    }

    /// Returns the sum of the first `count` elements of `x`, in a buffer of one element.
    pub fn sum_all(&self, x: &Buffer<f32>, count: usize) -> Result<Buffer<f32>> {
        let total = self.allocate(1)?;
        self.launch("sum_all", Grid::new([1], 1024), &[x, &count, &total])?;
        Ok(total)
    }

    /// Returns `base + factor × x` for `count` elements. A missing `base` is zero.
    pub fn scale_add(
        &self,
        x: &dyn KernelArg,
        factor: f32,
        base: Option<&Buffer<f32>>,
        count: usize,
    ) -> Result<Buffer<f32>> {
        let output = self.allocate(count)?;
        self.launch(
            "scale_add",
            Grid::from_thread_count(count),
            &[x, &factor, &Address::NULL, &base, &count, &output],
        )?;
        Ok(output)
    }

    /// Wraps the scalar `loss` in a graph node, given its gradient `logit_grads` with respect to `logits`.
    pub fn create_loss_node(
        &'static self,
        logits: &Tensor,
        loss: Buffer<f32>,
        logit_grads: Buffer<f32>,
    ) -> Result<Tensor> {
        let shape = logits.shape().clone();
        let count = logits.elem_count();
        create_node([logits], loss, (), move |_, grad| {
            let output = self.allocate(count)?;
            self.launch(
                "scale_add",
                Grid::from_thread_count(count),
                &[&logit_grads, &1f32, grad, &Address::NULL, &count, &output],
            )?;
            Ok([self.wrap_tensor(output, &shape)])
        })
    }
}
