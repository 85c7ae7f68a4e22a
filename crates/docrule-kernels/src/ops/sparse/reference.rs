//! The reference implementations of the sparse matmuls.

use std::iter::repeat_n;

use candle_core::{DType, Device, Result, Tensor};

use super::{RowFunction, csr::CsrMatrix};

pub fn reduce_rows(x: &Tensor, matrix: &CsrMatrix, function: RowFunction) -> Result<Tensor> {
    let values = Tensor::new(&matrix.values[..], x.device())?.unsqueeze(1)?;
    match function {
        RowFunction::Sum => sparse_matmul_with_values(x, &values, matrix),
        RowFunction::Tanh => sparse_matmul_with_values(x, &values, matrix)?.tanh(),
        RowFunction::Relu => {
            // candle's ReLU has the derivative 1 at 0, which is the output of an empty row.
            let sums = sparse_matmul_with_values(x, &values, matrix)?;
            &sums * sums.gt(0.0)?.to_dtype(DType::F32)?.detach()
        }
        RowFunction::LogSumExp => {
            // Hidden states are far from overflowing `f64`, so the maximum need not be subtracted.
            let exponentials = x.to_dtype(DType::F64)?.exp()?;
            let values = values.to_dtype(DType::F64)?;
            sparse_matmul_with_values(&exponentials, &values, matrix)?
                .log()?
                .to_dtype(DType::F32)
        }
        RowFunction::Max => {
            let maxima = (0..matrix.row_count())
                .map(|row| compute_max(x, matrix.row_columns(row)))
                .collect::<Result<Vec<_>>>()?;
            Tensor::stack(&maxima, 0)
        }
    }
}

/// Returns the element-wise maximum of the rows of `x` at `indices`, or zeros if there are none.
fn compute_max(x: &Tensor, indices: &[u32]) -> Result<Tensor> {
    if indices.is_empty() {
        return Tensor::zeros(x.dim(1)?, x.dtype(), x.device());
    }
    // candle's `max` gives the whole gradient to each of several tied elements.
    let rows = x.index_select(&Tensor::new(indices, x.device())?, 0)?;
    let detached = rows.detach();
    let is_max = detached
        .broadcast_eq(&detached.max_keepdim(0)?)?
        .to_dtype(x.dtype())?;
    (rows * is_max.broadcast_div(&is_max.sum_keepdim(0)?)?)?.sum(0)
}

pub fn sparse_matmul_with_values(
    x: &Tensor,
    values: &Tensor,
    matrix: &CsrMatrix,
) -> Result<Tensor> {
    let zeros = Tensor::zeros((matrix.row_count(), x.dim(1)?), x.dtype(), x.device())?;
    let entry_rows = list_entry_rows(matrix, x.device())?;
    let terms = gather_by_column(x, matrix)?.broadcast_mul(values)?;
    zeros.index_add(&entry_rows, &terms, 0)
}

pub fn sampled_matmul(lhs: &Tensor, rhs: &Tensor, pattern: &CsrMatrix) -> Result<Tensor> {
    let lhs_rows = lhs.index_select(&list_entry_rows(pattern, lhs.device())?, 0)?;
    (lhs_rows * gather_by_column(rhs, pattern)?)?.sum_keepdim(1)
}

/// Returns, for each entry of `matrix`, the row of `x` at the entry's column index.
fn gather_by_column(x: &Tensor, matrix: &CsrMatrix) -> Result<Tensor> {
    x.index_select(&Tensor::new(&matrix.columns[..], x.device())?, 0)
}

/// Returns the row index of each entry of `matrix`.
fn list_entry_rows(matrix: &CsrMatrix, device: &Device) -> Result<Tensor> {
    let rows =
        (0..matrix.row_count()).flat_map(|row| repeat_n(row as u32, matrix.row_entries(row).len()));
    Tensor::from_iter(rows, device)
}
