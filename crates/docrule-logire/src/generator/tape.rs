//! Reverse-mode automatic differentiation for the few operations that the generator needs.
//!
//! The generator does not use `docrule-kernels` and candle, because they are slower on its tiny
//! matrices and three-token sequences. With the default options, a training step takes 2.0 to
//! 2.5 ms on this tape and 4.1 to 4.2 ms on the kernels (one core of an AMD EPYC), and a fit has
//! 9,420 steps. The kernels also sum bias gradients in an order that depends on the number of
//! threads, and a fit must not depend on that number.

use ndarray::{Array2, Axis, CowArray, Ix2};
use rand::RngExt;

use super::attention::{Attention, Qkv};
use crate::FitRng;

const LAYER_NORM_EPS: f32 = 1e-5;

/// A parameter, or an activation with one row for each token.
pub(super) type Matrix = Array2<f32>;

/// A matrix on a [`Tape`]. The first nodes are the parameters, in order.
#[derive(Debug, Clone, Copy)]
pub(super) struct Node {
    pub index: usize,
}

/// The parameters of a linear layer or of a layer normalization.
#[derive(Debug, Clone, Copy)]
pub(super) struct Affine {
    /// `[input_size, output_size]` for a linear layer, and `[1, size]` for a layer normalization.
    pub weight: Node,
    /// `[1, output_size]`.
    pub bias: Node,
}

type Value<'a> = CowArray<'a, f32, Ix2>;

/// Computes the gradient of each input of an operation, from the gradient of its output and the
/// values of all nodes.
type BackwardFn = Box<dyn FnOnce(Matrix, &[Value]) -> Vec<(Node, Matrix)>>;

/// Runs operations, and records them for backpropagation.
pub(super) struct Tape<'a> {
    values: Vec<Value<'a>>,
    /// One function for each node after the parameters.
    backward_fns: Vec<BackwardFn>,
}

impl<'a> Tape<'a> {
    pub fn new(parameters: &'a [Matrix]) -> Self {
        Self {
            values: parameters.iter().map(Value::from).collect(),
            backward_fns: Vec::new(),
        }
    }

    pub fn get_value(&self, node: Node) -> &Value<'a> {
        &self.values[node.index]
    }

    /// Returns the gradient of each parameter, given `output_gradient` for the node `output`.
    /// Panics if `output` does not depend on every parameter.
    pub fn backpropagate(self, output: Node, output_gradient: Matrix) -> Vec<Matrix> {
        let mut gradients: Vec<Option<Matrix>> = vec![None; self.values.len()];
        gradients[output.index] = Some(output_gradient);
        for backward in self.backward_fns.into_iter().rev() {
            let Some(gradient) = gradients.pop().flatten() else {
                continue;
            };
            for (input, input_gradient) in backward(gradient, &self.values) {
                match &mut gradients[input.index] {
                    Some(sum) => *sum += &input_gradient,
                    empty => *empty = Some(input_gradient),
                }
            }
        }
        gradients
            .into_iter()
            .map(|gradient| gradient.expect("the output depends on every parameter"))
            .collect()
    }

    fn record_operation(
        &mut self,
        output: Matrix,
        backward: impl FnOnce(Matrix, &[Value]) -> Vec<(Node, Matrix)> + 'static,
    ) -> Node {
        let index = self.values.len();
        self.values.push(output.into());
        self.backward_fns.push(Box::new(backward));
        Node { index }
    }

    /// Returns the rows of `table` at `indices`. `None` gives a row of zeros.
    pub fn gather_rows(&mut self, table: Node, indices: Vec<Option<usize>>) -> Node {
        let table_value = self.get_value(table);
        let mut output = Matrix::zeros((indices.len(), table_value.ncols()));
        for (mut output_row, &index) in output.outer_iter_mut().zip(&indices) {
            if let Some(index) = index {
                output_row.assign(&table_value.row(index));
            }
        }
        self.record_operation(output, move |gradient, values| {
            let mut table_gradient = Matrix::zeros(values[table.index].dim());
            for (row_gradient, index) in gradient.outer_iter().zip(indices) {
                if let Some(index) = index {
                    table_gradient.row_mut(index).scaled_add(1.0, &row_gradient);
                }
            }
            vec![(table, table_gradient)]
        })
    }

    /// Returns `input · weight + bias`.
    pub fn linear(&mut self, input: Node, layer: Affine) -> Node {
        let Affine { weight, bias } = layer;
        let output = self.get_value(input).dot(self.get_value(weight)) + self.get_value(bias);
        self.record_operation(output, move |gradient, values| {
            vec![
                (input, gradient.dot(&values[weight.index].t())),
                (weight, values[input.index].t().dot(&gradient)),
                (bias, sum_rows(&gradient)),
            ]
        })
    }

    pub fn add(&mut self, left: Node, right: Node) -> Node {
        let output = self.get_value(left) + self.get_value(right);
        self.record_operation(output, move |gradient, _| {
            vec![(left, gradient.clone()), (right, gradient)]
        })
    }

    pub fn relu(&mut self, input: Node) -> Node {
        let mask = self.get_value(input).mapv(|value| f32::from(value > 0.0));
        self.apply_mask(input, mask)
    }

    /// Zeros each element with probability `rate`, and divides the others by `1 - rate`.
    pub fn dropout(&mut self, input: Node, rate: f32, rng: &mut FitRng) -> Node {
        let sample_factor = || f32::from(rng.random::<f32>() >= rate) / (1.0 - rate);
        let mask = Matrix::from_shape_simple_fn(self.get_value(input).dim(), sample_factor);
        self.apply_mask(input, mask)
    }

    /// Multiplies `input` element-wise by the constant `mask`.
    fn apply_mask(&mut self, input: Node, mask: Matrix) -> Node {
        let output = self.get_value(input) * &mask;
        self.record_operation(output, move |gradient, _| vec![(input, gradient * mask)])
    }

    pub fn layer_norm(&mut self, input: Node, norm: Affine) -> Node {
        let Affine { weight, bias } = norm;
        let mut normalized = self.get_value(input).to_owned();
        let size = normalized.ncols() as f32;
        let mut inverse_deviations = Vec::with_capacity(normalized.nrows());
        for mut row in normalized.outer_iter_mut() {
            row -= row.sum() / size;
            let inverse_deviation = (row.dot(&row) / size + LAYER_NORM_EPS).sqrt().recip();
            row *= inverse_deviation;
            inverse_deviations.push(inverse_deviation);
        }
        let output = &normalized * self.get_value(weight) + self.get_value(bias);
        self.record_operation(output, move |gradient, values| {
            let weight_gradient = sum_rows(&(&gradient * &normalized));
            let bias_gradient = sum_rows(&gradient);
            let mut input_gradient = gradient * &values[weight.index];
            let rows = input_gradient.outer_iter_mut().zip(normalized.outer_iter());
            for ((mut row, normalized_row), inverse_deviation) in rows.zip(inverse_deviations) {
                let mean = row.sum() / size;
                let projection = row.dot(&normalized_row) / size;
                row.zip_mut_with(&normalized_row, |element, normalized| {
                    *element = (*element - mean - projection * normalized) * inverse_deviation;
                });
            }
            vec![
                (input, input_gradient),
                (weight, weight_gradient),
                (bias, bias_gradient),
            ]
        })
    }

    /// Applies multi-head attention within each sequence. If `is_causal` is set, no token attends
    /// to a later one.
    pub fn attention(&mut self, inputs: Qkv<Node>, head_count: usize, is_causal: bool) -> Node {
        let shape @ (_, hidden_size) = self.get_value(inputs.queries).dim();
        let attention = Attention {
            hidden_size,
            head_count,
            is_causal,
        };
        let to_matrix = move |elements| {
            Matrix::from_shape_vec(shape, elements).expect("attention preserves the shape")
        };
        let output = attention.forward(&get_qkv_elements(&inputs, &self.values));
        let weights = output.weights;
        self.record_operation(to_matrix(output.hidden_states), move |gradient, values| {
            let gradient = gradient.as_standard_layout();
            let input_elements = get_qkv_elements(&inputs, values);
            let gradients = attention.backward(&input_elements, &weights, get_elements(&gradient));
            vec![
                (inputs.queries, to_matrix(gradients.queries)),
                (inputs.keys, to_matrix(gradients.keys)),
                (inputs.values, to_matrix(gradients.values)),
            ]
        })
    }
}

fn get_elements<'a>(value: &'a Value) -> &'a [f32] {
    value.as_slice().expect("values are row-major")
}

fn get_qkv_elements<'a>(nodes: &Qkv<Node>, values: &'a [Value]) -> Qkv<&'a [f32]> {
    Qkv {
        queries: get_elements(&values[nodes.queries.index]),
        keys: get_elements(&values[nodes.keys.index]),
        values: get_elements(&values[nodes.values.index]),
    }
}

/// Returns the sum of the rows of `matrix`, as a matrix with one row.
fn sum_rows(matrix: &Matrix) -> Matrix {
    matrix.sum_axis(Axis(0)).insert_axis(Axis(0))
}
