//! Multi-head scaled dot-product attention within sequences of [`SEQUENCE_LENGTH`] tokens.
//!
//! Every slice is a row-major `[row_count, hidden_size]` matrix, in which each [`SEQUENCE_LENGTH`]
//! consecutive rows are one sequence.

use std::ops::Range;

use crate::body::SEQUENCE_LENGTH;

/// A softmax term whose logit is this far below the maximum is set to 0. Its probability could
/// otherwise become subnormal, which would slow down every later matmul.
const MIN_RELATIVE_LOGIT: f32 = -40.0;

/// The attention weights of one head of one token over the tokens of its sequence.
pub(super) type AttentionWeights = [f32; SEQUENCE_LENGTH];

/// The queries, keys and values of an attention layer, or their gradients.
pub(super) struct Qkv<T> {
    pub queries: T,
    pub keys: T,
    pub values: T,
}

pub(super) struct AttentionOutput {
    pub hidden_states: Vec<f32>,
    /// The weights for each row and then each head, which the backward pass needs.
    pub weights: Vec<AttentionWeights>,
}

/// The shape and the mask of an attention layer.
#[derive(Clone, Copy)]
pub(super) struct Attention {
    pub hidden_size: usize,
    pub head_count: usize,
    /// Whether a token attends only to itself and to earlier tokens.
    pub is_causal: bool,
}

impl Attention {
    pub fn forward(self, inputs: &Qkv<&[f32]>) -> AttentionOutput {
        let scale = self.compute_scale();
        let element_count = inputs.queries.len();
        let mut hidden_states = vec![0.0; element_count];
        let mut all_weights =
            vec![[f32::NEG_INFINITY; SEQUENCE_LENGTH]; element_count / self.head_size()];
        for (head_row, weights) in all_weights.iter_mut().enumerate() {
            let (query, keys) = self.get_head_ranges(head_row);
            for (key, weight) in keys.clone().zip(weights.iter_mut()) {
                *weight = scale * dot(&inputs.queries[query.clone()], &inputs.keys[key]);
            }
            apply_softmax(weights);
            for (key, &weight) in keys.zip(weights.iter()) {
                add_scaled(
                    &mut hidden_states[query.clone()],
                    weight,
                    &inputs.values[key],
                );
            }
        }
        AttentionOutput {
            hidden_states,
            weights: all_weights,
        }
    }

    /// Returns the gradients of `inputs`, given `all_weights` from [`Attention::forward`].
    pub fn backward(
        self,
        inputs: &Qkv<&[f32]>,
        all_weights: &[AttentionWeights],
        output_gradient: &[f32],
    ) -> Qkv<Vec<f32>> {
        let scale = self.compute_scale();
        let mut gradients = Qkv {
            queries: vec![0.0; output_gradient.len()],
            keys: vec![0.0; output_gradient.len()],
            values: vec![0.0; output_gradient.len()],
        };
        for (head_row, weights) in all_weights.iter().enumerate() {
            let (query, keys) = self.get_head_ranges(head_row);
            let head_gradient = &output_gradient[query.clone()];
            let mut weight_gradients = [0.0; SEQUENCE_LENGTH];
            for (key, weight_gradient) in keys.clone().zip(&mut weight_gradients) {
                *weight_gradient = dot(head_gradient, &inputs.values[key]);
            }
            let weighted_mean = dot(&weight_gradients, weights);
            for ((key, &weight), weight_gradient) in keys.zip(weights).zip(weight_gradients) {
                let score_gradient = scale * weight * (weight_gradient - weighted_mean);
                add_scaled(&mut gradients.values[key.clone()], weight, head_gradient);
                add_scaled(
                    &mut gradients.queries[query.clone()],
                    score_gradient,
                    &inputs.keys[key.clone()],
                );
                add_scaled(
                    &mut gradients.keys[key],
                    score_gradient,
                    &inputs.queries[query.clone()],
                );
            }
        }
        gradients
    }

    fn head_size(self) -> usize {
        self.hidden_size / self.head_count
    }

    fn compute_scale(self) -> f32 {
        (self.head_size() as f32).sqrt().recip()
    }

    /// Returns the elements of one head of one token, and the elements of that head in each token
    /// that it attends to. `head_row` is `row * head_count + head`.
    fn get_head_ranges(
        self,
        head_row: usize,
    ) -> (Range<usize>, impl Iterator<Item = Range<usize>> + Clone) {
        let head_size = self.head_size();
        let start = head_row * head_size;
        let position = head_row / self.head_count % SEQUENCE_LENGTH;
        let key_count = if self.is_causal {
            position + 1
        } else {
            SEQUENCE_LENGTH
        };
        let first_key_start = start - position * self.hidden_size;
        let keys = (0..key_count).map(move |key_position| {
            let key_start = first_key_start + key_position * self.hidden_size;
            key_start..key_start + head_size
        });
        (start..start + head_size, keys)
    }
}

/// Replaces the logits in `values` by their softmax.
pub(super) fn apply_softmax(values: &mut [f32]) {
    let max_logit = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for value in values.iter_mut() {
        let relative_logit = *value - max_logit;
        *value = if relative_logit < MIN_RELATIVE_LOGIT {
            0.0
        } else {
            relative_logit.exp()
        };
    }
    let scale = values.iter().sum::<f32>().recip();
    for value in values {
        *value *= scale;
    }
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}

/// Adds `scale * values` to `sums`.
fn add_scaled(sums: &mut [f32], scale: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}
