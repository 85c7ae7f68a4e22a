//! Checks the sparse matmuls.

use docrule_kernels::{Activation, CsrMatrix, Reduction};

use super::harness::OpCase;
use crate::gpu::checker::Checker;

pub fn check_short_rows(checker: &mut Checker) {
    let mut matrix = CsrMatrix::from_iter([
        vec![0, 5],
        vec![3, 1, 6, 1],
        vec![4],
        (0..7).cycle().take(30).collect(),
    ]);
    matrix.push_mean_row([5, 0, 1]);
    let input_shape = [8, 77];
    // The reference for log-sum-exp is undefined on an empty row.
    check_reduction(checker, &matrix, &input_shape, Reduction::LogSumExp);
    matrix.push_row([]);
    check_sums_and_max(checker, &matrix, &input_shape);
    OpCase::without_parameters("sampled_matmul", &[&[matrix.row_count(), 77], &input_shape])
        .check(checker, |engine, inputs, _| {
            engine.sampled_matmul(&inputs[0], &inputs[1], &matrix)
        });
}

/// Checks a row and a column with hundreds of entries, which the kernels split into segments.
pub fn check_long_rows(checker: &mut Checker, width: usize) {
    let mut matrix = CsrMatrix::from_iter((1..400).map(|column| [0, column]));
    matrix.push_mean_row(0..400);
    let input_shape = [401, width];
    check_reduction(checker, &matrix, &input_shape, Reduction::LogSumExp);
    check_sums_and_max(checker, &matrix, &input_shape);
}

fn check_reduction(
    checker: &mut Checker,
    matrix: &CsrMatrix,
    input_shape: &[usize],
    reduction: Reduction,
) {
    OpCase::without_parameters(&format!("sparse_matmul, {reduction:?}"), &[input_shape])
        .check(checker, |engine, inputs, _| {
            engine.sparse_matmul(&inputs[0], matrix, reduction)
        });
}

/// Checks every op that accepts an empty row of `matrix`.
fn check_sums_and_max(checker: &mut Checker, matrix: &CsrMatrix, input_shape: &[usize]) {
    check_reduction(checker, matrix, input_shape, Reduction::Sum);
    check_reduction(checker, matrix, input_shape, Reduction::Max);
    for activation in [Activation::Tanh, Activation::Relu] {
        OpCase::without_parameters(&format!("sparse_matmul, {activation:?}"), &[input_shape])
            .check(checker, |engine, inputs, _| {
                engine.sparse_matmul_with_activation(&inputs[0], matrix, activation)
            });
    }
    OpCase::without_parameters(
        "sparse_matmul_with_values",
        &[input_shape, &[matrix.entry_count(), 1]],
    )
    .check(checker, |engine, inputs, _| {
        engine.sparse_matmul_with_values(&inputs[0], &inputs[1], matrix)
    });
}
