//! Checks the matmuls, the LSTM, and the element-wise and pairwise ops.

use docrule_kernels::{BidirectionalLstm, Dropout};

use super::harness::{BF16_TOLERANCE, OpCase, build_layer_norm, build_linear};
use crate::gpu::checker::Checker;

/// The seed has bits in both of its 32-bit halves.
const DROPOUT: Dropout = Dropout {
    rate: 0.3,
    seed: 7 << 40 | 5,
};

pub fn check_small_sizes(checker: &mut Checker) {
    check_linear(checker, 2, 8, 8);
    check_linear(checker, 67, 33, 50);
    check_linear(checker, 300, 140, 97);
    check_linear(checker, 130, 256, 192);
    check_grouped_matmul(checker, &[7, 0, 33], 24, 64);
    check_grouped_matmul(checker, &[7, 0, 33], 13, 27);
    check_block_bilinear(checker, 70, 128, 64, 66);
    check_block_bilinear(checker, 33, 64, 8, 7);
    check_block_bilinear(checker, 5, 148, 148, 9);
    check_block_bilinear(checker, 6, 15, 5, 3);
    check_block_bilinear(checker, 200, 96, 32, 97);
    check_lstm(checker, 8);
    check_lstm(checker, 128);
    check_pair_grid_ops(checker, &[5, 1, 2, 11], 16);
    check_pair_grid_ops(checker, &[4], 3);
    OpCase::without_parameters("compute_pair_attention", &[&[6, 5, 300]]).check(
        checker,
        |engine, inputs, _| {
            let pairs = [[0, 1], [3, 1], [2, 0], [0, 1], [2, 2]];
            engine.compute_pair_attention(&inputs[0].sqr()?, &pairs, 1e-5)
        },
    );
    OpCase::without_parameters("dropout", &[&[9, 111]]).check(checker, |engine, inputs, _| {
        engine.dropout(&inputs[0], DROPOUT)
    });
}

/// Row counts just above a multiple of 256 are the farthest from the rounded size whose cuBLASLt algorithm they reuse.
pub fn check_large_sizes(checker: &mut Checker) {
    for row_count in [1025, 4099] {
        check_linear(checker, row_count, 768, 97);
        check_linear(checker, row_count, 3072, 768);
    }
    check_block_bilinear(checker, 1025, 768, 64, 97);
    check_grouped_matmul(checker, &[258, 767], 1032, 768);
    check_pair_grid_ops(checker, &[70, 29], 128);
}

fn check_linear(checker: &mut Checker, row_count: usize, input_size: usize, output_size: usize) {
    let case = OpCase {
        name: "linear",
        tolerance: BF16_TOLERANCE,
        input_shapes: &[&[row_count, input_size]],
        parameter_shapes: &[&[output_size, input_size], &[output_size]],
    };
    case.check(checker, |engine, inputs, parameters| {
        engine.linear(&inputs[0], &build_linear(parameters))
    });
}

fn check_grouped_matmul(
    checker: &mut Checker,
    group_sizes: &[usize],
    inner_size: usize,
    output_size: usize,
) {
    let row_count = group_sizes.iter().sum();
    let case = OpCase {
        name: "grouped_matmul",
        tolerance: BF16_TOLERANCE,
        input_shapes: &[
            &[row_count, inner_size],
            &[group_sizes.len() * inner_size, output_size],
        ],
        parameter_shapes: &[],
    };
    case.check(checker, |engine, inputs, _| {
        engine.grouped_matmul(&inputs[0], &inputs[1], group_sizes)
    });
}

fn check_block_bilinear(
    checker: &mut Checker,
    row_count: usize,
    input_size: usize,
    block_size: usize,
    class_count: usize,
) {
    let case = OpCase {
        name: "block_bilinear",
        tolerance: BF16_TOLERANCE,
        input_shapes: &[&[row_count, input_size], &[row_count, input_size]],
        parameter_shapes: &[&[class_count, input_size * block_size], &[class_count]],
    };
    case.check(checker, |engine, inputs, parameters| {
        engine.block_bilinear(&inputs[0], &inputs[1], &build_linear(parameters))
    });
}

fn check_lstm(checker: &mut Checker, hidden_size: usize) {
    let sequence_lengths = [5, 1, 20];
    // Four gates in each of two directions.
    let gate_size = 8 * hidden_size;
    let case = OpCase {
        name: "bidirectional_lstm",
        tolerance: BF16_TOLERANCE,
        input_shapes: &[&[sequence_lengths.iter().sum(), gate_size]],
        parameter_shapes: &[&[gate_size, hidden_size], &[2, 2 * hidden_size]],
    };
    case.check(checker, |engine, inputs, parameters| {
        let lstm = BidirectionalLstm {
            recurrent_weight: parameters[0].clone(),
            initial_state: parameters[1].clone(),
        };
        engine.bidirectional_lstm(&inputs[0], &lstm, &sequence_lengths)
    });
}

fn check_pair_grid_ops(checker: &mut Checker, entity_counts: &[usize], cell_size: usize) {
    let pair_count = entity_counts.iter().map(|count| count * (count - 1)).sum();
    let input_shapes: &[&[usize]] = &[&[pair_count, 2 * cell_size]];
    OpCase::without_parameters("compose_pairs", input_shapes)
        .check(checker, |engine, inputs, _| {
            engine.compose_pairs(&inputs[0], entity_counts)
        });
    OpCase::without_parameters("glu", input_shapes).check(checker, |engine, inputs, _| {
        engine.glu(&(&inputs[0] * 5.0)?)
    });
    OpCase::without_parameters("gelu", input_shapes).check(checker, |engine, inputs, _| {
        engine.gelu(&(&inputs[0] * 4.0)?, DROPOUT)
    });
    let case = OpCase {
        name: "layer_norm",
        tolerance: BF16_TOLERANCE,
        input_shapes,
        parameter_shapes: &[&[2 * cell_size], &[2 * cell_size]],
    };
    case.check(checker, |engine, inputs, parameters| {
        engine.layer_norm(&inputs[0], &build_layer_norm(parameters))
    });
}
