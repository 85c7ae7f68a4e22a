//! Tests of the layers.

use candle_core::{Result, Tensor};
use candle_nn::{RNN, VarBuilder, rnn::LSTMState};
use docrule_kernels::{BidirectionalLstm, Engine, LayerNorm, Parameter, ResidualBlock};

use crate::checks::{DROPOUTS, assert_close, build_linear, check_op, generate_tensor};

fn build_layer_norm(parameters: &[Parameter]) -> LayerNorm {
    LayerNorm {
        weight: parameters[0].clone(),
        bias: parameters[1].clone(),
        epsilon: 1e-5,
    }
}

#[test]
fn linear_matches_reference() {
    for (row_count, input_size, output_size) in [(1, 1, 1), (5, 7, 3), (67, 33, 50), (140, 131, 70)]
    {
        let shapes: [&[usize]; 3] = [
            &[row_count, input_size],
            &[output_size, input_size],
            &[output_size],
        ];
        check_op(&shapes, 1, |engine, inputs, parameters| {
            engine.linear(&inputs[0], &build_linear(parameters))
        });
    }
}

#[test]
fn layer_norm_matches_reference() {
    check_op(
        &[&[70, 43], &[43], &[43]],
        1,
        |engine, inputs, parameters| engine.layer_norm(&inputs[0], &build_layer_norm(parameters)),
    );
}

#[test]
fn residual_block_matches_reference() {
    for (row_count, width) in [(1, 5), (70, 43)] {
        let input_and_norm_shapes: [&[usize]; 4] =
            [&[row_count, width], &[row_count, width], &[width], &[width]];
        // A branch has no layer, an output layer, or an output layer and an intermediate layer.
        let branches: [&[&[usize]]; 3] = [
            &[],
            &[&[width, width], &[width]],
            &[&[width, 19], &[width], &[19, width], &[19]],
        ];
        for branch_shapes in branches {
            let shapes = [&input_and_norm_shapes, branch_shapes].concat();
            for dropout in DROPOUTS {
                check_op(&shapes, 2, |engine, inputs, parameters| {
                    let block = ResidualBlock {
                        norm: build_layer_norm(parameters),
                        output: parameters.get(2..4).map(build_linear),
                        intermediate: parameters.get(4..6).map(build_linear),
                    };
                    engine.apply_residual_block(&block, &inputs[0], &inputs[1], dropout)
                });
            }
        }
    }
}

#[test]
fn block_bilinear_matches_reference() {
    for (row_count, width, block_size, class_count) in
        [(1, 3, 3, 1), (270, 15, 5, 7), (6, 64, 32, 66)]
    {
        let shapes: [&[usize]; 4] = [
            &[row_count, width],
            &[row_count, width],
            &[class_count, width * block_size],
            &[class_count],
        ];
        check_op(&shapes, 2, |engine, inputs, parameters| {
            engine.block_bilinear(&inputs[0], &inputs[1], &build_linear(parameters))
        });
    }
}

#[test]
fn lstm_matches_reference() {
    for hidden_size in [3, 18] {
        let shapes: [&[usize]; 3] = [
            &[13, 8 * hidden_size],
            &[8 * hidden_size, hidden_size],
            &[2, 2 * hidden_size],
        ];
        check_op(&shapes, 1, |engine, inputs, parameters| {
            let lstm = BidirectionalLstm {
                recurrent_weight: parameters[0].clone(),
                initial_state: parameters[1].clone(),
            };
            engine.bidirectional_lstm(&inputs[0], &lstm, &[5, 1, 7])
        });
    }
}

#[test]
fn lstm_matches_candle_in_both_directions() -> Result<()> {
    let x = generate_tensor(&[6, 24], 0);
    let recurrent_weight = generate_tensor(&[24, 3], 1);
    let initial_state = generate_tensor(&[2, 6], 2);
    let lstm = BidirectionalLstm {
        recurrent_weight: Parameter::new("recurrent_weight", &recurrent_weight)?,
        initial_state: Parameter::new("initial_state", &initial_state)?,
    };
    let actual = Engine::F32.bidirectional_lstm(&x, &lstm, &[6])?;
    let row_orders = [[0u32, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]];
    for (direction, row_order) in row_orders.iter().enumerate() {
        let row_order = Tensor::new(row_order, x.device())?;
        let zeros = Tensor::new(&[0f32; 12], x.device())?;
        let weights = [
            ("weight_ih_l0", Tensor::eye(12, x.dtype(), x.device())?),
            (
                "weight_hh_l0",
                recurrent_weight.narrow(0, 12 * direction, 12)?,
            ),
            ("bias_ih_l0", zeros.clone()),
            ("bias_hh_l0", zeros),
        ];
        let weights = weights
            .map(|(name, tensor)| (name.to_owned(), tensor))
            .into();
        let weights = VarBuilder::from_tensors(weights, x.dtype(), x.device());
        let oracle = candle_nn::lstm(12, 3, Default::default(), weights)?;
        let hidden_and_cell = initial_state.narrow(0, direction, 1)?.chunk(2, 1)?;
        let first_state = LSTMState::new(hidden_and_cell[0].clone(), hidden_and_cell[1].clone());
        let input = x
            .index_select(&row_order, 0)?
            .narrow(1, 12 * direction, 12)?
            .unsqueeze(0)?;
        let states = oracle.seq_init(&input, &first_state)?;
        let expected = oracle
            .states_to_tensor(&states)?
            .squeeze(0)?
            .index_select(&row_order, 0)?;
        assert_close(
            &actual.narrow(1, 3 * direction, 3)?,
            &expected,
            1e-5,
            "hidden states",
        );
    }
    Ok(())
}
