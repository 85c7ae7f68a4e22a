//! Single-precision matmuls by the `gemm` crate.
#![allow(unsafe_code)]

use super::view::{MatrixView, OutputView};

/// Computes `lhs · rhs` on the current thread.
pub fn multiply(lhs: MatrixView, rhs: MatrixView, output: OutputView) {
    let OutputView {
        data,
        row_stride,
        accumulate,
    } = output;
    assert!(lhs.column_count == rhs.row_count);
    assert!(lhs.row_count > 0 && lhs.column_count > 0 && rhs.column_count > 0);
    assert!(rhs.column_count <= row_stride);
    assert!((lhs.row_count - 1) * row_stride + rhs.column_count <= data.len());
    // SAFETY: a `MatrixView` starts inside its slice and can only be narrowed. The assertions show
    // that the shapes agree, and that the output's rows are in bounds and disjoint.
    unsafe {
        gemm::gemm(
            lhs.row_count,
            rhs.column_count,
            lhs.column_count,
            data.as_mut_ptr(),
            1,
            row_stride as isize,
            accumulate,
            lhs.data.as_ptr(),
            lhs.column_stride as isize,
            lhs.row_stride as isize,
            rhs.data.as_ptr(),
            rhs.column_stride as isize,
            rhs.row_stride as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
