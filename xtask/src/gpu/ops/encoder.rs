//! Checks the transformer encoder: attention, pooled attention, GELU, layer norm and their dropout.

use candle_core::{Result, Tensor};
use docrule_kernels::{
    AttentionPooling, AttentionWindows, Dropout, EncoderOptions, EncoderOutput, Engine, Parameter,
    PoolingQuery, TransformerEncoder, TransformerLayer,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::harness::{BF16_TOLERANCE, OpCase, build_layer_norm, build_linear};
use crate::gpu::checker::Checker;

const LAYER_COUNT: usize = 2;

/// The sizes of an encoder and of its input.
#[derive(Clone, Copy)]
struct EncoderCase {
    head_size: usize,
    head_count: usize,
    intermediate_size: usize,
    window_lengths: &'static [usize],
    dropout: f32,
    averaged_layer_count: usize,
}

pub fn check_small_sizes(checker: &mut Checker) {
    let small = EncoderCase {
        head_size: 64,
        head_count: 3,
        intermediate_size: 72,
        window_lengths: &[130, 1, 64, 33],
        dropout: 0.1,
        averaged_layer_count: 1,
    };
    let cases = [
        small,
        EncoderCase {
            head_size: 32,
            head_count: 2,
            window_lengths: &[70, 97],
            dropout: 0.0,
            averaged_layer_count: 2,
            ..small
        },
        EncoderCase {
            head_size: 16,
            window_lengths: &[9, 65],
            dropout: 0.3,
            averaged_layer_count: 2,
            ..small
        },
        // No CUDA kernel supports this head size, so it uses the reference implementation.
        EncoderCase {
            head_size: 6,
            head_count: 2,
            window_lengths: &[9, 5],
            ..small
        },
    ];
    for case in cases {
        case.check(checker);
    }
}

pub fn check_large_sizes(checker: &mut Checker) {
    let base = EncoderCase {
        head_size: 64,
        head_count: 12,
        intermediate_size: 3072,
        window_lengths: &[512, 512, 512, 512, 512, 512, 512, 498, 17],
        dropout: 0.1,
        averaged_layer_count: 1,
    };
    let large = EncoderCase {
        head_count: 16,
        intermediate_size: 4096,
        window_lengths: &[512, 503, 10],
        ..base
    };
    base.check(checker);
    large.check(checker);
}

impl EncoderCase {
    /// Checks the hidden states, and then the pooled attention, each with its gradients.
    fn check(&self, checker: &mut Checker) {
        let hidden_size = self.head_size * self.head_count;
        let intermediate_size = self.intermediate_size;
        let states_shape: &[usize] = &[self.count_tokens(), hidden_size];
        let vector_shape: &[usize] = &[hidden_size];
        // The weight and bias of each field of `TransformerLayer`, in the order of `build_layer`.
        let layer_shapes: [[&[usize]; 2]; 6] = [
            [&[3 * hidden_size, hidden_size], &[3 * hidden_size]],
            [&[hidden_size, hidden_size], vector_shape],
            [vector_shape, vector_shape],
            [&[intermediate_size, hidden_size], &[intermediate_size]],
            [&[hidden_size, intermediate_size], vector_shape],
            [vector_shape, vector_shape],
        ];
        // The embedding norm comes first.
        let mut parameter_shapes = vec![vector_shape, vector_shape];
        parameter_shapes.extend(layer_shapes.as_flattened().repeat(LAYER_COUNT));

        for output_name in ["states", "attention"] {
            let case = OpCase {
                name: &format!("encode, {output_name}, heads of {},", self.head_size),
                tolerance: 2.0 * BF16_TOLERANCE,
                input_shapes: &[states_shape, states_shape],
                parameter_shapes: &parameter_shapes,
            };
            case.check(checker, |engine, inputs, parameters| {
                let output = self.encode(engine, inputs, parameters)?;
                match output.pooled_attention {
                    Some(attention) if output_name == "attention" => {
                        // A small multiple of the hidden states gives every parameter a gradient.
                        let scaled_states = (output.hidden_states.flatten_all()? * 1e-4)?;
                        Tensor::cat(&[attention.flatten_all()?, scaled_states], 0)
                    }
                    _ => Ok(output.hidden_states),
                }
            });
        }
    }

    fn count_tokens(&self) -> usize {
        self.window_lengths.iter().sum()
    }

    fn encode(
        &self,
        engine: Engine,
        inputs: &[Tensor],
        parameters: &[Parameter],
    ) -> Result<EncoderOutput> {
        let encoder = TransformerEncoder {
            embedding_norm: build_layer_norm(parameters),
            layers: parameters[2..].chunks(12).map(build_layer).collect(),
        };
        let options = EncoderOptions {
            windows: &AttentionWindows {
                lengths: self.window_lengths.to_vec(),
                head_count: self.head_count,
            },
            averaged_layer_count: self.averaged_layer_count,
            pooling: Some(&self.build_pooling()),
            frozen_layer_count: 0,
        };
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let mut next_dropout = || Dropout {
            rate: self.dropout,
            seed: rng.random(),
        };
        engine.encode(
            &encoder,
            [&inputs[0], &inputs[1]],
            &options,
            &mut next_dropout,
        )
    }

    /// Pools five rows into three groups. The last window overlaps the previous one by two positions.
    fn build_pooling(&self) -> AttentionPooling {
        let token_count = self.count_tokens();
        let last_window_start = token_count - self.window_lengths[self.window_lengths.len() - 1];
        let create_query = |row, group, weight| PoolingQuery { row, group, weight };
        AttentionPooling {
            queries: vec![
                create_query(0, 1, 0.5),
                create_query(7, 0, 1.0),
                create_query(7, 2, 0.3),
                create_query(token_count - 3, 1, 0.5),
                create_query(token_count - 1, 2, 0.7),
            ],
            group_count: 3,
            row_positions: (0..token_count)
                .map(|row| if row < last_window_start { row } else { row - 2 } as u32)
                .collect(),
            position_count: token_count,
        }
    }
}

fn build_layer(parameters: &[Parameter]) -> TransformerLayer {
    TransformerLayer {
        qkv: build_linear(parameters),
        attention_output: build_linear(&parameters[2..]),
        attention_norm: build_layer_norm(&parameters[4..]),
        intermediate: build_linear(&parameters[6..]),
        output: build_linear(&parameters[8..]),
        output_norm: build_layer_norm(&parameters[10..]),
    }
}
