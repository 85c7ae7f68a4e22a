//! A sparse matrix in compressed sparse row (CSR) format.

use std::ops::Range;

/// A sparse matrix in compressed sparse row (CSR) format, built one row at a time.
///
/// As the left operand of a matmul, each row describes one output row: its column indices select
/// rows of the dense operand, and its values weight them. A row may repeat a column index. The
/// matrix does not store its number of columns.
#[derive(Clone, Debug)]
pub struct CsrMatrix {
    /// Row `i` has the entries `row_offsets[i]..row_offsets[i + 1]`.
    pub(super) row_offsets: Vec<u32>,
    pub(super) columns: Vec<u32>,
    pub(super) values: Vec<f32>,
    /// In the result of [`CsrMatrix::transpose`], the index of each entry in the original matrix.
    /// It is empty otherwise.
    pub(super) source_entries: Vec<u32>,
}

impl Default for CsrMatrix {
    fn default() -> Self {
        Self {
            row_offsets: vec![0],
            columns: Vec::new(),
            values: Vec::new(),
            source_entries: Vec::new(),
        }
    }
}

/// Collects the column indices of each row. All values are 1.
impl<T: IntoIterator<Item = u32>> FromIterator<T> for CsrMatrix {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut matrix = Self::default();
        rows.into_iter()
            .for_each(|columns| matrix.push_row(columns));
        matrix
    }
}

impl CsrMatrix {
    /// Creates a one-hot row for each of `indices`, so that a matmul gathers the rows at `indices`.
    pub fn from_indices(indices: impl IntoIterator<Item = u32>) -> Self {
        indices.into_iter().map(|index| [index]).collect()
    }

    /// Appends a row with the value 1 at each of `columns`, which computes a sum. An empty row
    /// computes zeros.
    pub fn push_row(&mut self, columns: impl IntoIterator<Item = u32>) {
        self.push_weighted_row(columns.into_iter().map(|column| (column, 1.0)));
    }

    /// Appends a row with the value `1 / n` at each of the `n` `columns`, which computes a mean. An
    /// empty row computes zeros.
    pub fn push_mean_row(&mut self, columns: impl IntoIterator<Item = u32>) {
        self.push_row(columns);
        let entries = self.row_entries(self.row_count() - 1);
        self.values[entries.clone()].fill(1.0 / entries.len() as f32);
    }

    /// Appends a row of `(column, value)` entries, which computes a weighted sum.
    pub fn push_weighted_row(&mut self, entries: impl IntoIterator<Item = (u32, f32)>) {
        for (column, value) in entries {
            self.columns.push(column);
            self.values.push(value);
        }
        self.row_offsets.push(self.columns.len() as u32);
    }

    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        self.row_offsets.len() - 1
    }

    /// Returns whether the matrix has no rows.
    pub fn is_empty(&self) -> bool {
        self.row_count() == 0
    }

    /// Returns the number of stored entries in all rows.
    pub fn entry_count(&self) -> usize {
        self.columns.len()
    }

    /// Returns the column indices of the entries of `row`.
    ///
    /// # Panics
    ///
    /// Panics if `row` is out of bounds.
    pub fn row_columns(&self, row: usize) -> &[u32] {
        &self.columns[self.row_entries(row)]
    }

    /// Returns the range of the indices of the entries of `row`.
    pub(super) fn row_entries(&self, row: usize) -> Range<usize> {
        self.row_offsets[row] as usize..self.row_offsets[row + 1] as usize
    }

    /// Returns the transpose of this matrix, given that it has `column_count` columns.
    ///
    /// # Panics
    ///
    /// Panics if a column index is not below `column_count`.
    pub fn transpose(&self, column_count: usize) -> Self {
        let mut row_offsets = vec![0; column_count + 1];
        for &column in &self.columns {
            row_offsets[column as usize + 1] += 1;
        }
        for column in 0..column_count {
            row_offsets[column + 1] += row_offsets[column];
        }
        let mut next_entries = row_offsets.clone();
        let mut columns = vec![0; self.entry_count()];
        let mut source_entries = vec![0; self.entry_count()];
        for row in 0..self.row_count() {
            for entry in self.row_entries(row) {
                let next_entry = &mut next_entries[self.columns[entry] as usize];
                columns[*next_entry as usize] = row as u32;
                source_entries[*next_entry as usize] = entry as u32;
                *next_entry += 1;
            }
        }
        let values = source_entries
            .iter()
            .map(|&entry| self.values[entry as usize])
            .collect();
        Self {
            row_offsets,
            columns,
            values,
            source_entries,
        }
    }

    /// Returns a copy whose entries are numbered in its own order, even if this is a transpose.
    pub(super) fn renumber_entries(&self) -> Self {
        Self {
            source_entries: Vec::new(),
            ..self.clone()
        }
    }
}
