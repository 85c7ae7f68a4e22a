//! Parallel loops over the rows of row-major matrices.
#![allow(unsafe_code)]

use std::{array, mem::MaybeUninit, ops::Range};

use candle_core::Result;
use rayon::prelude::*;

/// The number of elements in one parallel task of an element-wise pass.
pub const TASK_ELEMENTS: usize = 1 << 14;

/// Splits `0..length` into ranges of `chunk_size` indices. The last range may be shorter.
pub fn split_range(length: usize, chunk_size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length)
        .step_by(chunk_size)
        .map(move |start| start..length.min(start + chunk_size))
}

/// Returns the elements of `rows` in a row-major `matrix` with `width` columns.
pub fn get_rows<'a>(matrix: &'a [f32], width: usize, rows: &Range<usize>) -> &'a [f32] {
    &matrix[rows.start * width..rows.end * width]
}

/// Allocates one row-major matrix of `row_count` rows for each of `widths`, and fills them in
/// parallel. Returns the matrices, and the results of the tasks in row order.
///
/// `task` receives a range of rows, and those rows of each matrix, set to zero. The range's length
/// is at most `max_task_rows`, rounded up to a multiple of 8. Each task zeroes its rows itself,
/// which loads them into its cache; `vec![0.0; n]` would cost a pass over memory on one thread.
pub fn fill_matrices<const N: usize, T: Send>(
    row_count: usize,
    max_task_rows: usize,
    widths: [usize; N],
    task: impl Fn(Range<usize>, [&mut [f32]; N]) -> Result<T> + Sync,
) -> Result<([Vec<f32>; N], Vec<T>)> {
    let task_count = row_count
        .div_ceil(max_task_rows)
        .max(1)
        .next_multiple_of(rayon::current_num_threads());
    let rows_per_task = row_count.div_ceil(task_count).max(1).next_multiple_of(8);
    let mut matrices = widths.map(|width| Vec::with_capacity(row_count * width));
    let mut unassigned = matrices.each_mut().map(Vec::spare_capacity_mut);
    let mut take_rows = |matrix_index: usize, count: usize| {
        unassigned[matrix_index]
            .split_off_mut(..count * widths[matrix_index])
            .expect("the capacity holds every row")
    };
    let assignments: Vec<(_, [_; N])> = split_range(row_count, rows_per_task)
        .map(|rows| {
            (
                rows.clone(),
                array::from_fn(|index| take_rows(index, rows.len())),
            )
        })
        .collect();
    let results = assignments
        .into_par_iter()
        .with_max_len(1)
        .map(|(rows, slices)| task(rows, slices.map(fill_with_zeros)))
        .collect::<Result<_>>()?;
    for (matrix, width) in matrices.iter_mut().zip(widths) {
        // SAFETY: the tasks cover every row, and all of them have run, since none failed.
        unsafe { matrix.set_len(row_count * width) };
    }
    Ok((matrices, results))
}

/// Runs [`fill_matrices`] for one matrix of `width` columns, with tasks that return no result.
pub fn fill_matrix(
    row_count: usize,
    max_task_rows: usize,
    width: usize,
    task: impl Fn(Range<usize>, &mut [f32]) -> Result<()> + Sync,
) -> Result<Vec<f32>> {
    let ([matrix], _) = fill_matrices(row_count, max_task_rows, [width], |rows, [output]| {
        task(rows, output)
    })?;
    Ok(matrix)
}

fn fill_with_zeros(slice: &mut [MaybeUninit<f32>]) -> &mut [f32] {
    slice.fill(MaybeUninit::new(0.0));
    // SAFETY: every element has just been written.
    unsafe { slice.assume_init_mut() }
}

/// Concatenates row-major `matrices` of equal shape, with `row_count` rows, along their columns.
pub fn concat_columns(matrices: &[&[f32]], row_count: usize) -> Result<Vec<f32>> {
    let width = matrices[0].len() / row_count;
    fill_matrix(row_count, 64, width * matrices.len(), |rows, output| {
        let sources = rows.flat_map(|row| {
            matrices
                .iter()
                .map(move |matrix| &matrix[row * width..][..width])
        });
        output
            .chunks_mut(width)
            .zip(sources)
            .for_each(|(destination, source)| destination.copy_from_slice(source));
        Ok(())
    })
}
