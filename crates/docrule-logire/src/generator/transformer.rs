//! An encoder-decoder transformer with post-layer normalization and no position encodings.

use rand::RngExt;

use super::{
    attention::Qkv,
    tape::{Affine, Matrix, Node, Tape},
};
use crate::{FitRng, body::SEQUENCE_LENGTH, options::GeneratorOptions};

/// The input of the encoder, and the tokens that the decoder predicts.
#[derive(Clone, Copy)]
pub(super) struct SequencePair {
    pub source: [u32; SEQUENCE_LENGTH],
    pub target: [u32; SEQUENCE_LENGTH],
}

/// The structure of the network. It refers to its parameters by index, so that an optimizer can
/// update the list of their values.
pub(super) struct Transformer {
    embeddings: Node,
    encoder: BlockStack,
    decoder: BlockStack,
    output: Affine,
    head_count: usize,
    dropout_rate: f32,
}

/// The encoder or the decoder.
struct BlockStack {
    blocks: Vec<ResidualBlock>,
    final_norm: Affine,
}

/// Computes `norm(input + dropout(sublayer(input)))`.
struct ResidualBlock {
    sublayer: Sublayer,
    norm: Affine,
}

enum Sublayer {
    Attention {
        kind: AttentionKind,
        projections: Qkv<Affine>,
        output: Affine,
    },
    FeedForward {
        intermediate: Affine,
        output: Affine,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum AttentionKind {
    /// Self-attention to every token of the sequence.
    Bidirectional,
    /// Self-attention to the same and earlier tokens.
    Causal,
    /// Attention from the decoder to the encoder's output.
    Cross,
}

/// Creates layers, and collects the initial values of their parameters.
struct LayerBuilder<'a> {
    parameters: Vec<Matrix>,
    options: &'a GeneratorOptions,
    rng: &'a mut FitRng,
}

impl Transformer {
    /// Returns a network and its initial parameters. It embeds the tokens below
    /// `input_token_count`, and predicts those below `output_token_count`.
    pub fn new(
        input_token_count: usize,
        output_token_count: usize,
        options: &GeneratorOptions,
        rng: &mut FitRng,
    ) -> (Self, Vec<Matrix>) {
        let mut builder = LayerBuilder {
            parameters: Vec::new(),
            options,
            rng,
        };
        let transformer = Self {
            // A uniform distribution with this bound has variance 1.
            embeddings: builder.create_uniform(
                input_token_count,
                options.hidden_size,
                3_f32.sqrt(),
            ),
            encoder: builder.create_stack(&[AttentionKind::Bidirectional]),
            decoder: builder.create_stack(&[AttentionKind::Causal, AttentionKind::Cross]),
            output: builder.create_linear(options.hidden_size, output_token_count),
            head_count: options.head_count,
            dropout_rate: options.dropout_rate,
        };
        (transformer, builder.parameters)
    }

    /// Returns a row of logits for each target token of `sequences`, given the source and the
    /// earlier target tokens. Dropout is applied only if there is a `dropout_rng`.
    pub fn compute_logits(
        &self,
        tape: &mut Tape,
        sequences: &[SequencePair],
        mut dropout_rng: Option<&mut FitRng>,
    ) -> Node {
        let mut source_indices = Vec::new();
        let mut decoder_indices = Vec::new();
        let to_index = |&token: &u32| Some(token as usize);
        for SequencePair { source, target } in sequences {
            source_indices.extend(source.iter().map(to_index));
            // The decoder's input is the target shifted right, with a zero vector at the start.
            decoder_indices.push(None);
            decoder_indices.extend(target[..SEQUENCE_LENGTH - 1].iter().map(to_index));
        }
        let encoder_input = tape.gather_rows(self.embeddings, source_indices);
        let encoder_output = self.apply_stack(
            &self.encoder,
            tape,
            encoder_input,
            None,
            dropout_rng.as_deref_mut(),
        );
        let decoder_input = tape.gather_rows(self.embeddings, decoder_indices);
        let decoder_output = self.apply_stack(
            &self.decoder,
            tape,
            decoder_input,
            Some(encoder_output),
            dropout_rng,
        );
        tape.linear(decoder_output, self.output)
    }

    /// Applies `stack` to `input`. `encoder_output` is required if `stack` has cross-attention.
    fn apply_stack(
        &self,
        stack: &BlockStack,
        tape: &mut Tape,
        input: Node,
        encoder_output: Option<Node>,
        mut dropout_rng: Option<&mut FitRng>,
    ) -> Node {
        let mut states = input;
        for block in &stack.blocks {
            let mut update = self.apply_sublayer(&block.sublayer, tape, states, encoder_output);
            if let Some(rng) = &mut dropout_rng
                && self.dropout_rate > 0.0
            {
                update = tape.dropout(update, self.dropout_rate, rng);
            }
            let sum = tape.add(states, update);
            states = tape.layer_norm(sum, block.norm);
        }
        tape.layer_norm(states, stack.final_norm)
    }

    fn apply_sublayer(
        &self,
        sublayer: &Sublayer,
        tape: &mut Tape,
        states: Node,
        encoder_output: Option<Node>,
    ) -> Node {
        match *sublayer {
            Sublayer::Attention {
                kind,
                ref projections,
                output,
            } => {
                let attended_states = match kind {
                    AttentionKind::Cross => {
                        encoder_output.expect("only the decoder has cross-attention")
                    }
                    AttentionKind::Bidirectional | AttentionKind::Causal => states,
                };
                let inputs = Qkv {
                    queries: tape.linear(states, projections.queries),
                    keys: tape.linear(attended_states, projections.keys),
                    values: tape.linear(attended_states, projections.values),
                };
                let heads = tape.attention(inputs, self.head_count, kind == AttentionKind::Causal);
                tape.linear(heads, output)
            }
            Sublayer::FeedForward {
                intermediate,
                output,
            } => {
                let hidden = tape.linear(states, intermediate);
                let hidden = tape.relu(hidden);
                tape.linear(hidden, output)
            }
        }
    }
}

impl LayerBuilder<'_> {
    /// Creates a stack in which each layer has a block for each of `attention_kinds`, and then a
    /// feed-forward block.
    fn create_stack(&mut self, attention_kinds: &[AttentionKind]) -> BlockStack {
        let GeneratorOptions {
            hidden_size,
            intermediate_size,
            layer_count,
            ..
        } = *self.options;
        let mut blocks = Vec::new();
        for _ in 0..layer_count {
            for &kind in attention_kinds {
                blocks.push(ResidualBlock {
                    sublayer: Sublayer::Attention {
                        kind,
                        projections: Qkv {
                            queries: self.create_linear(hidden_size, hidden_size),
                            keys: self.create_linear(hidden_size, hidden_size),
                            values: self.create_linear(hidden_size, hidden_size),
                        },
                        output: self.create_linear(hidden_size, hidden_size),
                    },
                    norm: self.create_layer_norm(),
                });
            }
            blocks.push(ResidualBlock {
                sublayer: Sublayer::FeedForward {
                    intermediate: self.create_linear(hidden_size, intermediate_size),
                    output: self.create_linear(intermediate_size, hidden_size),
                },
                norm: self.create_layer_norm(),
            });
        }
        BlockStack {
            blocks,
            final_norm: self.create_layer_norm(),
        }
    }

    fn create_linear(&mut self, input_size: usize, output_size: usize) -> Affine {
        let bound = (input_size as f32).sqrt().recip();
        Affine {
            weight: self.create_uniform(input_size, output_size, bound),
            bias: self.create_uniform(1, output_size, bound),
        }
    }

    fn create_layer_norm(&mut self) -> Affine {
        let shape = (1, self.options.hidden_size);
        Affine {
            weight: self.add_parameter(Matrix::ones(shape)),
            bias: self.add_parameter(Matrix::zeros(shape)),
        }
    }

    /// Creates a parameter whose elements are sampled uniformly from `-bound..bound`.
    fn create_uniform(&mut self, row_count: usize, column_count: usize, bound: f32) -> Node {
        let sample_element = || self.rng.random_range(-bound..bound);
        let values = Matrix::from_shape_simple_fn((row_count, column_count), sample_element);
        self.add_parameter(values)
    }

    fn add_parameter(&mut self, values: Matrix) -> Node {
        let index = self.parameters.len();
        self.parameters.push(values);
        Node { index }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn create_transformer(dropout_rate: f32) -> (Transformer, Vec<Matrix>) {
        let options = GeneratorOptions {
            hidden_size: 8,
            head_count: 2,
            intermediate_size: 6,
            dropout_rate,
            ..Default::default()
        };
        Transformer::new(7, 5, &options, &mut FitRng::seed_from_u64(0))
    }

    fn create_pair(source: [u32; 3], target: [u32; 3]) -> SequencePair {
        SequencePair { source, target }
    }

    #[test]
    fn every_gradient_matches_a_finite_difference() {
        let (transformer, mut parameters) = create_transformer(0.2);
        let sequences = [
            create_pair([5, 1, 6], [2, 4, 0]),
            create_pair([6, 3, 6], [1, 0, 0]),
        ];
        let mut rng = FitRng::seed_from_u64(1);
        let logit_weights = Matrix::from_shape_simple_fn((6, 5), || rng.random_range(-1.0..1.0));
        let compute_logits =
            |tape: &mut Tape| transformer.compute_logits(tape, &sequences, Some(&mut rng.clone()));
        let compute_loss = |parameters: &[Matrix]| {
            let mut tape = Tape::new(parameters);
            let logits = compute_logits(&mut tape);
            (tape.get_value(logits) * &logit_weights).sum()
        };
        let mut tape = Tape::new(&parameters);
        let logits = compute_logits(&mut tape);
        let gradients = tape.backpropagate(logits, logit_weights.clone());
        assert_eq!(gradients.len(), parameters.len());

        let mut zero_gradient_count = 0;
        for (index, gradient) in gradients.iter().enumerate() {
            let norm = gradient.mapv(|element| element * element).sum().sqrt();
            zero_gradient_count += usize::from(norm < 1e-5);
            // The gradient's direction detects a wrong magnitude, and an axis a missing term.
            let mut axis = Matrix::zeros(gradient.dim());
            axis[[gradient.nrows() / 2, index % gradient.ncols()]] = 1.0;
            for direction in [gradient / norm.max(1e-5), axis] {
                let original = parameters[index].clone();
                let [upper_loss, lower_loss] = [1e-3, -1e-3].map(|step| {
                    parameters[index] = &original + &direction * step;
                    compute_loss(&parameters)
                });
                parameters[index] = original;
                let actual = (gradient * &direction).sum();
                let expected = (upper_loss - lower_loss) / 2e-3;
                let tolerance = 3e-3 + 0.01 * expected.abs();
                assert!(
                    (actual - expected).abs() < tolerance,
                    "parameter {index}: {actual}, expected {expected}"
                );
            }
        }
        // A key bias adds the same term to every input of a softmax, which has no effect.
        assert_eq!(
            zero_gradient_count, 6,
            "only the six key biases have no gradient"
        );
    }

    #[test]
    fn logits_depend_only_on_the_source_and_on_earlier_tokens() {
        let (transformer, parameters) = create_transformer(0.0);
        let baseline = create_pair([5, 1, 6], [2, 4, 3]);
        let find_unchanged_rows = |source, target| {
            let mut tape = Tape::new(&parameters);
            let logits = transformer.compute_logits(
                &mut tape,
                &[baseline, create_pair(source, target)],
                None,
            );
            let logits = tape.get_value(logits);
            [0, 1, 2].map(|position| {
                let differences = &logits.row(position) - &logits.row(SEQUENCE_LENGTH + position);
                differences.iter().all(|difference| difference.abs() < 1e-5)
            })
        };
        assert_eq!(
            find_unchanged_rows([5, 1, 6], [2, 4, 1]),
            [true, true, true]
        );
        assert_eq!(
            find_unchanged_rows([5, 1, 6], [2, 1, 3]),
            [true, true, false]
        );
        assert_eq!(
            find_unchanged_rows([5, 1, 6], [1, 4, 3]),
            [true, false, false]
        );
        assert_eq!(
            find_unchanged_rows([5, 3, 6], [2, 4, 3]),
            [false, false, false]
        );
    }
}
