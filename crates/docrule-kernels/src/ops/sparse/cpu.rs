//! The CPU kernels of the sparse matmuls.

use candle_core::{Result, Tensor};
use multiversion::multiversion;

use super::{RowFunction, csr::CsrMatrix};
use crate::cpu::{TASK_ELEMENTS, create_node, fill_matrix, simd, with_slices};

pub fn reduce_rows(x: &Tensor, matrix: &CsrMatrix, function: RowFunction) -> Result<Tensor> {
    let (input_row_count, width) = x.dims2()?;
    let matrix = matrix.clone();
    let output = with_slices([x], |[x]| {
        fill_each_row(matrix.row_count(), width, |row, output| {
            let terms = matrix.row_entries(row).map(|entry| {
                (
                    get_row(x, width, matrix.columns[entry]),
                    matrix.values[entry],
                )
            });
            match function {
                RowFunction::LogSumExp => compute_log_sum_exp(output, &terms.collect::<Vec<_>>()),
                RowFunction::Max => compute_max(output, terms.map(|(input, _)| input)),
                RowFunction::Sum | RowFunction::Tanh | RowFunction::Relu => {
                    terms.for_each(|(input, weight)| add_scaled(output, input, weight));
                    apply_activation(output, function);
                }
            }
        })
    })??;
    let shape = (matrix.row_count(), width);
    create_node([x], output, shape, move |[x], output, grad| {
        let divided_grad = (function == RowFunction::Max)
            .then(|| divide_among_ties(x, output, grad, width, &matrix))
            .transpose()?;
        let grad = divided_grad.as_deref().unwrap_or(grad);
        let transposed = matrix.transpose(input_row_count);
        let input_grad = fill_each_row(input_row_count, width, |input_row, input_grad| {
            for entry in transposed.row_entries(input_row) {
                let output_row = transposed.columns[entry];
                add_input_grad(
                    input_grad,
                    get_row(x, width, input_row as u32),
                    get_row(output, width, output_row),
                    get_row(grad, width, output_row),
                    transposed.values[entry],
                    function,
                );
            }
        })?;
        Ok([input_grad])
    })
}

pub fn sparse_matmul_with_values(x: &Tensor, values: &Tensor, matrix: CsrMatrix) -> Result<Tensor> {
    let (input_row_count, width) = x.dims2()?;
    let output = with_slices([x, values], |[x, values]| {
        multiply_with_values(x, width, &matrix, values)
    })??;
    let shape = (matrix.row_count(), width);
    create_node([x, values], output, shape, move |[x, values], _, grad| {
        let input_grad =
            multiply_with_values(grad, width, &matrix.transpose(input_row_count), values)?;
        let value_grads = compute_entry_dots(grad, x, width, &matrix);
        Ok([input_grad, value_grads])
    })
}

pub fn sampled_matmul(lhs: &Tensor, rhs: &Tensor, pattern: CsrMatrix) -> Result<Tensor> {
    let (rhs_row_count, width) = rhs.dims2()?;
    let output = with_slices([lhs, rhs], |[lhs, rhs]| {
        compute_entry_dots(lhs, rhs, width, &pattern)
    })?;
    let shape = (pattern.entry_count(), 1);
    create_node([lhs, rhs], output, shape, move |[lhs, rhs], _, grad| {
        let lhs_grad = multiply_with_values(rhs, width, &pattern, grad)?;
        let rhs_grad = multiply_with_values(lhs, width, &pattern.transpose(rhs_row_count), grad)?;
        Ok([lhs_grad, rhs_grad])
    })
}

fn get_row(dense: &[f32], width: usize, row: u32) -> &[f32] {
    &dense[row as usize * width..][..width]
}

/// Builds a dense matrix on all threads. `fill_row` receives a row's index and its zeroed elements.
fn fill_each_row(
    row_count: usize,
    width: usize,
    fill_row: impl Fn(usize, &mut [f32]) + Sync,
) -> Result<Vec<f32>> {
    let max_task_rows = (TASK_ELEMENTS / width).max(64);
    fill_matrix(row_count, max_task_rows, width, |rows, output| {
        rows.zip(output.chunks_mut(width))
            .for_each(|(row, output)| fill_row(row, output));
        Ok(())
    })
}

/// Computes `matrix · x` with `values` in place of the matrix's. If `matrix` is a transpose, `values`
/// is in the order of the original matrix.
fn multiply_with_values(
    x: &[f32],
    width: usize,
    matrix: &CsrMatrix,
    values: &[f32],
) -> Result<Vec<f32>> {
    fill_each_row(matrix.row_count(), width, |row, output| {
        for entry in matrix.row_entries(row) {
            let value_index = matrix
                .source_entries
                .get(entry)
                .map_or(entry, |&source| source as usize);
            add_scaled(
                output,
                get_row(x, width, matrix.columns[entry]),
                values[value_index],
            );
        }
    })
}

/// Returns, for each entry `(i, j)` of `pattern`, the dot product of `lhs[i]` and `rhs[j]`.
#[multiversion(targets = "simd")]
fn compute_entry_dots(lhs: &[f32], rhs: &[f32], width: usize, pattern: &CsrMatrix) -> Vec<f32> {
    let mut dots = Vec::with_capacity(pattern.entry_count());
    for (row, lhs_row) in lhs.chunks(width).enumerate() {
        let columns = pattern.row_columns(row).iter();
        dots.extend(columns.map(|&column| simd::dot(lhs_row, get_row(rhs, width, column))));
    }
    dots
}

#[multiversion(targets = "simd")]
fn add_scaled(sum: &mut [f32], x: &[f32], weight: f32) {
    sum.iter_mut()
        .zip(x)
        .for_each(|(sum, x)| *sum += weight * x);
}

#[multiversion(targets = "simd")]
fn apply_activation(values: &mut [f32], function: RowFunction) {
    match function {
        RowFunction::Tanh => values.iter_mut().for_each(|x| *x = simd::tanh(*x)),
        RowFunction::Relu => values
            .iter_mut()
            .for_each(|x| *x = if *x < 0.0 { 0.0 } else { *x }),
        _ => {}
    }
}

/// Divides `grad`, the gradient of `maxima`, by the number of rows of `x` that attain each maximum.
fn divide_among_ties(
    x: &[f32],
    maxima: &[f32],
    grad: &[f32],
    width: usize,
    matrix: &CsrMatrix,
) -> Result<Vec<f32>> {
    fill_each_row(matrix.row_count(), width, |row, result| {
        let maxima = get_row(maxima, width, row as u32);
        for &column in matrix.row_columns(row) {
            let elements = result.iter_mut().zip(get_row(x, width, column)).zip(maxima);
            elements.for_each(|((tie_count, x), max)| *tie_count += f32::from(x == max));
        }
        let elements = result.iter_mut().zip(get_row(grad, width, row as u32));
        elements.for_each(|(tie_count, grad)| *tie_count = grad / tie_count.max(1.0));
    })
}

fn compute_max<'a>(output: &mut [f32], mut rows: impl Iterator<Item = &'a [f32]>) {
    if let Some(first_row) = rows.next() {
        output.copy_from_slice(first_row);
    }
    rows.for_each(|row| update_max(output, row));
}

#[multiversion(targets = "simd")]
fn update_max(maxima: &mut [f32], row: &[f32]) {
    maxima
        .iter_mut()
        .zip(row)
        .for_each(|(max, &x)| *max = if x > *max { x } else { *max });
}

/// Sets the zeroed `output` to `ln Σ weight · exp(row)` over the `(row, weight)` pairs in `terms`.
#[multiversion(targets = "simd")]
fn compute_log_sum_exp(output: &mut [f32], terms: &[(&[f32], f32)]) {
    let mut maxima = vec![f32::NEG_INFINITY; output.len()];
    terms
        .iter()
        .for_each(|(row, _)| update_max(&mut maxima, row));
    for (row, weight) in terms {
        output
            .iter_mut()
            .zip(*row)
            .zip(&maxima)
            .for_each(|((sum, x), max)| *sum += weight * simd::exp(x - max));
    }
    output
        .iter_mut()
        .zip(maxima)
        .for_each(|(sum, max)| *sum = max + sum.ln());
}

/// Adds to `input_grad` the gradient that flows through one sparse entry, whose value is `weight`.
/// `input` is the row that the entry reads, and `output` and `grad` are of the row that it adds to.
#[multiversion(targets = "simd")]
fn add_input_grad(
    input_grad: &mut [f32],
    input: &[f32],
    output: &[f32],
    grad: &[f32],
    weight: f32,
    function: RowFunction,
) {
    let elements = input_grad
        .iter_mut()
        .zip(grad)
        .zip(input.iter().zip(output));
    match function {
        RowFunction::Sum => elements.for_each(|((sum, grad), _)| *sum += weight * grad),
        RowFunction::Tanh => {
            elements.for_each(|((sum, grad), (_, y))| *sum += weight * grad * (1.0 - y * y))
        }
        RowFunction::Relu => {
            elements.for_each(|((sum, grad), (_, &y))| *sum += weight * grad * f32::from(y > 0.0))
        }
        RowFunction::Max => {
            elements.for_each(|((sum, grad), (x, y))| *sum += grad * f32::from(x == y))
        }
        RowFunction::LogSumExp => {
            elements.for_each(|((sum, grad), (x, y))| *sum += weight * grad * simd::exp(x - y))
        }
    }
}
