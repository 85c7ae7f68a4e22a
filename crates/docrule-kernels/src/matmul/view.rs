//! Views of slices as the operands and the output of a matmul.

use std::ops::Range;

/// A strided view of a matrix, in which either the row stride or the column stride is 1.
#[derive(Clone, Copy)]
pub struct MatrixView<'a> {
    pub(super) data: &'a [f32],
    pub(super) row_count: usize,
    pub(super) column_count: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> MatrixView<'a> {
    /// Views `data` as a row-major matrix with `column_count` columns.
    pub fn new(data: &'a [f32], column_count: usize) -> Self {
        Self {
            data,
            row_count: data.len() / column_count,
            column_count,
            row_stride: column_count,
            column_stride: 1,
        }
    }

    pub fn transpose(self) -> Self {
        Self {
            data: self.data,
            row_count: self.column_count,
            column_count: self.row_count,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    /// Narrows the view to `rows`. It panics if that range is empty or out of bounds.
    pub fn slice_rows(self, rows: Range<usize>) -> Self {
        assert!(rows.start < rows.end && rows.end <= self.row_count);
        Self {
            data: &self.data[rows.start * self.row_stride..],
            row_count: rows.len(),
            ..self
        }
    }

    /// Narrows the view to `columns`. It panics if that range is empty or out of bounds.
    pub fn slice_columns(self, columns: Range<usize>) -> Self {
        self.transpose().slice_rows(columns).transpose()
    }

    /// Returns one row of a view whose column stride is 1.
    #[inline]
    pub fn get_row(self, row: usize) -> &'a [f32] {
        debug_assert_eq!(self.column_stride, 1);
        &self.data[row * self.row_stride..][..self.column_count]
    }
}

/// The destination of a matmul, whose rows start `row_stride` elements apart.
pub struct OutputView<'a> {
    pub(super) data: &'a mut [f32],
    pub(super) row_stride: usize,
    /// Whether the result is added to `data` instead of replacing it.
    pub(super) accumulate: bool,
}

impl<'a> OutputView<'a> {
    /// Creates a destination in which the result replaces the values of `data`.
    pub fn overwrite(data: &'a mut [f32], row_stride: usize) -> Self {
        Self {
            data,
            row_stride,
            accumulate: false,
        }
    }

    /// Creates a destination in which the result is added to the values of `data`.
    pub fn accumulate(data: &'a mut [f32], row_stride: usize) -> Self {
        Self {
            data,
            row_stride,
            accumulate: true,
        }
    }
}
