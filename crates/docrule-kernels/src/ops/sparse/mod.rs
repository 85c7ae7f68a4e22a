//! Sparse-dense matmuls, which implement embedding lookups, pooling and message passing on graphs.

mod cpu;
pub mod csr;
#[cfg(feature = "cuda")]
pub mod cuda;
mod reference;

use candle_core::{Result, Tensor, bail};

use self::csr::CsrMatrix;
use crate::engine::Engine;

/// How [`Engine::sparse_matmul`] combines the dense rows that one sparse row selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The weighted sum, as in an ordinary matmul.
    Sum,
    /// The logarithm of the weighted sum of the exponentials. No sparse row may be empty.
    LogSumExp,
    /// The element-wise maximum, or zeros for an empty sparse row. The sparse values are ignored.
    /// Ties split the gradient equally.
    Max,
}

/// The function that [`Engine::sparse_matmul_with_activation`] applies to each output element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// The hyperbolic tangent.
    Tanh,
    /// `max(x, 0)`, whose derivative at 0 is 0.
    Relu,
}

/// A [`Reduction`], or a sum followed by an [`Activation`]. The discriminants are the values of
/// `RowFunction` in kernels/sparse.cu.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RowFunction {
    Sum,
    Tanh,
    Relu,
    LogSumExp,
    Max,
}

impl Engine {
    /// Computes `matrix · x`, with `reduction` in place of the sum.
    ///
    /// `x` has shape `[rows, width]`, and the result has shape `[matrix.row_count(), width]`.
    ///
    /// # Errors
    ///
    /// Fails if `matrix` has no entries, if one of its column indices is not a row of `x`, or if `x`
    /// is not a matrix with at least one column.
    pub fn sparse_matmul(
        self,
        x: &Tensor,
        matrix: &CsrMatrix,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let function = match reduction {
            Reduction::Sum => RowFunction::Sum,
            Reduction::LogSumExp => RowFunction::LogSumExp,
            Reduction::Max => RowFunction::Max,
        };
        self.reduce_rows(x, matrix, function)
    }

    /// Computes `activation(matrix · x)` in one pass, with the shapes of [`Engine::sparse_matmul`].
    ///
    /// # Errors
    ///
    /// Fails as [`Engine::sparse_matmul`] does.
    pub fn sparse_matmul_with_activation(
        self,
        x: &Tensor,
        matrix: &CsrMatrix,
        activation: Activation,
    ) -> Result<Tensor> {
        let function = match activation {
            Activation::Tanh => RowFunction::Tanh,
            Activation::Relu => RowFunction::Relu,
        };
        self.reduce_rows(x, matrix, function)
    }

    fn reduce_rows(self, x: &Tensor, matrix: &CsrMatrix, function: RowFunction) -> Result<Tensor> {
        check_operands(matrix, x)?;
        dispatch_to_cuda!(x.device().is_cuda(), cuda::reduce_rows(x, matrix, function));
        if self.uses_reference_ops() {
            reference::reduce_rows(x, matrix, function)
        } else {
            cpu::reduce_rows(x, matrix, function)
        }
    }

    /// Computes `matrix · x`, with the differentiable `values`, of shape `[entries, 1]`, in place of
    /// the values of `matrix`.
    ///
    /// # Errors
    ///
    /// Fails as [`Engine::sparse_matmul`] does, or if `values` does not have one row for each entry.
    pub fn sparse_matmul_with_values(
        self,
        x: &Tensor,
        values: &Tensor,
        matrix: &CsrMatrix,
    ) -> Result<Tensor> {
        check_operands(matrix, x)?;
        if values.dims() != [matrix.entry_count(), 1] {
            bail!(
                "values of shape {:?} do not match a sparse matrix of {} entries",
                values.shape(),
                matrix.entry_count()
            );
        }
        let matrix = matrix.renumber_entries();
        dispatch_to_cuda!(
            x.device().is_cuda(),
            cuda::sparse_matmul_with_values(x, values, matrix)
        );
        if self.uses_reference_ops() {
            reference::sparse_matmul_with_values(x, values, &matrix)
        } else {
            cpu::sparse_matmul_with_values(x, values, matrix)
        }
    }

    /// Computes `lhs · rhsᵀ` only at the entries of `pattern`, whose values are ignored.
    ///
    /// The result has shape `[entries, 1]`. For the entry at `(i, j)`, it holds the dot product of
    /// row `i` of `lhs` and row `j` of `rhs`.
    ///
    /// # Errors
    ///
    /// Fails if `pattern` has no entries, if one of its column indices is not a row of `rhs`, or if
    /// `lhs` does not have the row count of `pattern` and the width of `rhs`.
    pub fn sampled_matmul(self, lhs: &Tensor, rhs: &Tensor, pattern: &CsrMatrix) -> Result<Tensor> {
        check_operands(pattern, rhs)?;
        if lhs.dims() != [pattern.row_count(), rhs.dim(1)?] {
            bail!(
                "operands of shapes {:?} and {:?} do not match a sparse matrix of {} rows",
                lhs.shape(),
                rhs.shape(),
                pattern.row_count()
            );
        }
        let pattern = pattern.renumber_entries();
        dispatch_to_cuda!(
            lhs.device().is_cuda(),
            cuda::sampled_matmul(lhs, rhs, pattern)
        );
        if self.uses_reference_ops() {
            reference::sampled_matmul(lhs, rhs, &pattern)
        } else {
            cpu::sampled_matmul(lhs, rhs, pattern)
        }
    }
}

/// Checks that neither operand is empty, and that every column index of `matrix` is a row of `x`.
fn check_operands(matrix: &CsrMatrix, x: &Tensor) -> Result<()> {
    let (row_count, width) = x.dims2()?;
    let is_out_of_bounds = |&column: &u32| column as usize >= row_count;
    if width == 0 || matrix.entry_count() == 0 || matrix.columns.iter().any(is_out_of_bounds) {
        bail!(
            "the sparse matrix has no entries, or a column index that is out of bounds for an operand of shape {:?}",
            x.shape()
        );
    }
    Ok(())
}
