//! Tests of the ops that have no parameters.

use candle_core::{Device, Result, Tensor};
use docrule_kernels::{
    Activation, AttentionPooling, AttentionWindows, CsrMatrix, Dropout, Engine, PoolingQuery,
    Reduction, RotaryEmbedding,
};

use crate::checks::{DROPOUTS, check_op, compute_dot, to_values};

#[test]
fn grouped_matmul_matches_reference() {
    check_op(&[&[9, 53], &[53, 26]], 2, |engine, inputs, _| {
        engine.grouped_matmul(&inputs[0], &inputs[1], &[9])
    });
    check_op(&[&[9, 7], &[21, 26]], 2, |engine, inputs, _| {
        engine.grouped_matmul(&inputs[0], &inputs[1], &[4, 0, 5])
    });
}

#[test]
fn dropout_matches_reference() {
    check_op(&[&[9, 11]], 1, |engine, inputs, _| {
        engine.dropout(&inputs[0], DROPOUTS[1])
    });
}

#[test]
fn dropout_preserves_the_mean_and_has_independent_masks() -> Result<()> {
    let ones = Tensor::new(vec![1f32; 100_000], &Device::Cpu)?;
    let apply_dropout = |seed| Engine::F32.dropout(&ones, Dropout { rate: 0.3, seed });
    let first = apply_dropout(1 << 33)?;
    let second = apply_dropout(2 << 33)?;
    assert!((compute_dot(&first, &ones) / 1e5 - 1.0).abs() < 0.01);
    assert!((compute_dot(&first, &first) / 1e5 - 1.0 / 0.7).abs() < 0.02);
    assert!((compute_dot(&first, &second) / 1e5 - 1.0).abs() < 0.02);
    Ok(())
}

#[test]
fn attention_matches_reference() {
    let windows = AttentionWindows {
        lengths: vec![1, 77, 6],
        head_count: 3,
    };
    for dropout in DROPOUTS {
        check_op(&[&[84, 45]], 1, |engine, inputs, _| {
            engine.attention(&inputs[0], &windows, dropout)
        });
    }
}

#[test]
fn local_attention_matches_reference() {
    let windows = AttentionWindows {
        lengths: vec![1, 150, 6],
        head_count: 2,
    };
    for (max_distance, dropout) in [(4, DROPOUTS[0]), (5, DROPOUTS[1]), (70, DROPOUTS[1])] {
        check_op(&[&[157, 30]], 1, |engine, inputs, _| {
            engine.local_attention(&inputs[0], &windows, Some(max_distance), dropout)
        });
    }
}

#[test]
fn rotary_embedding_matches_reference() -> Result<()> {
    let windows = AttentionWindows {
        lengths: vec![1, 37, 6],
        head_count: 3,
    };
    let embedding = RotaryEmbedding::new(&windows, 6, 100.0, &Device::Cpu)?;
    check_op(&[&[44, 54]], 1, |engine, inputs, _| {
        engine.apply_rotary_embedding(&inputs[0], &embedding)
    });
    Ok(())
}

#[test]
fn pooled_attention_matches_reference() {
    let windows = AttentionWindows {
        lengths: vec![9, 4, 11],
        head_count: 2,
    };
    let queries = [
        (0, 1, 0.5),
        (7, 0, 1.0),
        (7, 2, 0.3),
        (13, 1, 0.5),
        (23, 2, 0.7),
    ];
    let pooling = AttentionPooling {
        queries: queries
            .map(|(row, group, weight)| PoolingQuery { row, group, weight })
            .into(),
        group_count: 3,
        row_positions: (0..13).chain(6..17).collect(),
        position_count: 17,
    };
    check_op(&[&[24, 30]], 1, |engine, inputs, _| {
        engine.pool_attention(&inputs[0], &windows, &pooling)
    });
}

#[test]
fn pair_attention_matches_reference() {
    let pairs = [[0, 1], [3, 1], [2, 0], [0, 1], [2, 2]];
    check_op(&[&[12, 41]], 1, |engine, inputs, _| {
        let weights = inputs[0].sqr()?.reshape((3, 4, 41))?;
        engine.compute_pair_attention(&weights, &pairs, 1e-5)
    });
}

#[test]
fn sparse_matmuls_match_reference() -> Result<()> {
    let mut matrix = CsrMatrix::from_iter([vec![0, 5], vec![3, 1, 6, 1], vec![4]]);
    matrix.push_mean_row([5, 0, 1]);
    check_op(&[&[8, 19]], 1, |engine, inputs, _| {
        engine.sparse_matmul(&inputs[0], &matrix, Reduction::LogSumExp)
    });
    matrix.push_row([]);
    check_op(&[&[8, 19]], 1, |engine, inputs, _| {
        engine.sparse_matmul(&inputs[0], &matrix, Reduction::Sum)
    });
    for activation in [Activation::Tanh, Activation::Relu] {
        check_op(&[&[8, 19]], 1, |engine, inputs, _| {
            engine.sparse_matmul_with_activation(&inputs[0], &matrix, activation)
        });
    }
    check_op(&[&[8, 19], &[10, 1]], 2, |engine, inputs, _| {
        engine.sparse_matmul_with_values(&inputs[0], &inputs[1], &matrix)
    });
    check_op(&[&[5, 19], &[8, 19]], 2, |engine, inputs, _| {
        engine.sampled_matmul(&inputs[0], &inputs[1], &matrix)
    });

    let x = Tensor::arange(0f32, 8.0, &Device::Cpu)?.unsqueeze(1)?;
    let sums = Engine::F32.sparse_matmul(&x, &matrix, Reduction::Sum)?;
    assert_eq!(to_values(&sums), [5.0, 11.0, 4.0, 2.0, 0.0]);
    Ok(())
}

#[test]
fn max_reduction_matches_reference_with_ties_and_empty_rows() -> Result<()> {
    let matrix = CsrMatrix::from_iter([vec![0, 5], vec![3, 1, 6, 1, 6], vec![], vec![4]]);
    check_op(&[&[8, 5]], 1, |engine, inputs, _| {
        engine.sparse_matmul(&inputs[0], &matrix, Reduction::Max)
    });

    let x = Tensor::arange(-8f32, 0.0, &Device::Cpu)?.unsqueeze(1)?;
    let maxima = Engine::F32.sparse_matmul(&x, &matrix, Reduction::Max)?;
    assert_eq!(to_values(&maxima), [-3.0, -2.0, 0.0, -4.0]);
    Ok(())
}

#[test]
fn activations_match_reference() {
    for dropout in DROPOUTS {
        check_op(&[&[70, 43]], 1, |engine, inputs, _| {
            engine.gelu(&(&inputs[0] * 3.0)?, dropout)
        });
    }
    check_op(&[&[70, 38]], 1, |engine, inputs, _| {
        engine.glu(&(&inputs[0] * 3.0)?)
    });
}

#[test]
fn compose_pairs_matches_reference() -> Result<()> {
    check_op(&[&[6 + 2 + 110, 10]], 1, |engine, inputs, _| {
        engine.compose_pairs(&inputs[0], &[3, 1, 2, 0, 11])
    });

    // The pairs are 01, 02, 10, 12, 20 and 21, and each has one path.
    let pair_vectors = [
        [1f32, 10.],
        [2., 20.],
        [3., 30.],
        [4., 40.],
        [5., 50.],
        [6., 60.],
    ];
    let composed = Engine::F32.compose_pairs(&Tensor::new(&pair_vectors, &Device::Cpu)?, &[3])?;
    assert_eq!(
        to_values(&composed),
        [2. * 60., 1. * 40., 4. * 50., 3. * 20., 6. * 30., 5. * 10.]
    );
    Ok(())
}
