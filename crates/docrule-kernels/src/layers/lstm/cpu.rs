//! The CPU kernels of the bidirectional LSTM.

use candle_core::{Result, Tensor};
use multiversion::multiversion;
use rayon::prelude::*;

use super::{BidirectionalLstm, DirectedSequence};
use crate::{
    cpu::{create_node, simd, with_slices},
    engine::Engine,
    matmul::MatrixView,
};

/// The activations of one directed sequence, in the order of its time steps.
struct SequenceActivations {
    /// The four activated gates of each step.
    gates: Vec<f32>,
    /// The hidden state and the cell state before each step, and then after the last step.
    states: Vec<f32>,
}

/// The gradients of one directed sequence.
struct SequenceGrads {
    /// The gradients of the gates of each step, before their activation functions.
    gates: Vec<f32>,
    /// The gradients of the initial hidden state and cell state.
    initial_state: Vec<f32>,
}

/// Runs `lstm` over `sequences`, which lists both directions of each sequence and is not empty.
pub fn bidirectional_lstm(
    engine: Engine,
    x: &Tensor,
    lstm: &BidirectionalLstm,
    sequences: Vec<DirectedSequence>,
) -> Result<Tensor> {
    let hidden_size = sequences[0].hidden_size;
    let gate_width = 4 * hidden_size;
    let inputs = [
        x,
        &lstm.recurrent_weight.value(),
        &lstm.initial_state.value(),
    ];
    let activations: Vec<_> = with_slices(inputs, |[x, weight, initial_state]| {
        sequences
            .par_iter()
            .map(|sequence| forward(sequence, x, weight, initial_state))
            .collect()
    })?;
    let output = gather_hidden_states(&sequences, &activations, 1);

    let lstm = lstm.clone();
    let shape = (x.dim(0)?, 2 * hidden_size);
    create_node([x], output, shape, move |_, _, grad| {
        let sequence_grads: Vec<_> = with_slices([&lstm.recurrent_weight.value()], |[weight]| {
            sequences
                .par_iter()
                .zip(&activations)
                .map(|(sequence, activations)| backward(sequence, activations, weight, grad))
                .collect()
        })?;

        // The two directions of a sequence together have the shape of `initial_state`.
        let initial_grads: Vec<f32> = sequence_grads
            .iter()
            .flat_map(|grads| &grads.initial_state)
            .copied()
            .collect();
        let initial_grad = simd::sum_rows(initial_grads.chunks(4 * hidden_size), 4 * hidden_size);
        lstm.initial_state.add_gradient_values(initial_grad)?;

        let gate_grads = sequence_grads
            .iter()
            .map(|grads| grads.gates.chunks(gate_width));
        let input_grad = arrange_by_row(&sequences, gate_grads, gate_width);
        let previous_states = gather_hidden_states(&sequences, &activations, 0);
        let compute_weight_grad = |direction: usize| {
            let gate_grads = MatrixView::new(&input_grad, 2 * gate_width)
                .slice_columns(direction * gate_width..(direction + 1) * gate_width);
            let states = MatrixView::new(&previous_states, 2 * hidden_size)
                .slice_columns(direction * hidden_size..(direction + 1) * hidden_size);
            engine.matmul(gate_grads.transpose(), states)
        };
        let weight_grad = [compute_weight_grad(0)?, compute_weight_grad(1)?].concat();
        lstm.recurrent_weight.add_gradient_values(weight_grad)?;
        Ok([input_grad])
    })
}

/// Returns the hidden states as `[rows, 2 × hidden_size]`: those before each row's time step if
/// `step_offset` is 0, and those after it if `step_offset` is 1.
fn gather_hidden_states(
    sequences: &[DirectedSequence],
    activations: &[SequenceActivations],
    step_offset: usize,
) -> Vec<f32> {
    let hidden_size = sequences[0].hidden_size;
    let steps = activations
        .iter()
        .map(|activations| activations.states.chunks(2 * hidden_size).skip(step_offset));
    arrange_by_row(sequences, steps, hidden_size)
}

/// Arranges the first `width` values of each time step of each of `sequences` as `[rows, 2 × width]`.
fn arrange_by_row<'a, S: Iterator<Item = &'a [f32]>>(
    sequences: &[DirectedSequence],
    sequence_steps: impl Iterator<Item = S>,
    width: usize,
) -> Vec<f32> {
    let row_count = sequences.last().map_or(0, |sequence| sequence.rows.end);
    let mut matrix = vec![0.0; row_count * 2 * width];
    for (sequence, steps) in sequences.iter().zip(sequence_steps) {
        for (step, values) in (0..sequence.rows.len()).zip(steps) {
            matrix[sequence.get_step_index(step) * width..][..width]
                .copy_from_slice(&values[..width]);
        }
    }
    matrix
}

/// Runs one directed `sequence`. `x`, `weight` and `initial_state` cover both directions.
#[multiversion(targets = "simd")]
fn forward(
    sequence: &DirectedSequence,
    x: &[f32],
    weight: &[f32],
    initial_state: &[f32],
) -> SequenceActivations {
    let size = sequence.hidden_size;
    let step_count = sequence.rows.len();
    // With the transposed weight, a step adds whole vectors and needs no horizontal sums.
    let mut transposed_weight = vec![0.0; 4 * size * size];
    let weight_rows = weight
        .chunks_exact(size)
        .skip(sequence.direction * 4 * size)
        .take(4 * size);
    for (row_index, row) in weight_rows.enumerate() {
        transposed_weight[row_index..]
            .iter_mut()
            .step_by(4 * size)
            .zip(row)
            .for_each(|(destination, source)| *destination = *source);
    }
    let mut gates = vec![0.0; step_count * 4 * size];
    let mut states = vec![0.0; (step_count + 1) * 2 * size];
    states[..2 * size].copy_from_slice(&initial_state[sequence.direction * 2 * size..][..2 * size]);
    for (step, gates) in gates.chunks_exact_mut(4 * size).enumerate() {
        let (previous, next) = states[step * 2 * size..].split_at_mut(2 * size);
        gates.copy_from_slice(&x[sequence.get_step_index(step) * 4 * size..][..4 * size]);
        add_vector_matrix_product(gates, &transposed_weight, &previous[..size]);
        for (gate_index, gate) in gates.chunks_exact_mut(size).enumerate() {
            // The cell gate uses tanh, and the others σ(x) = (1 + tanh(x / 2)) / 2.
            let (scale, shift) = if gate_index == 2 {
                (1.0, 0.0)
            } else {
                (0.5, 0.5)
            };
            gate.iter_mut()
                .for_each(|x| *x = shift + scale * simd::tanh(scale * *x));
        }
        let (hidden, cell) = next[..2 * size].split_at_mut(size);
        let get_gate = |gate_index: usize| &gates[gate_index * size..][..size];
        let [input, forget, candidate, output] = [0, 1, 2, 3].map(get_gate);
        let previous_cell = &previous[size..][..size];
        for i in 0..size {
            cell[i] = forget[i] * previous_cell[i] + input[i] * candidate[i];
            hidden[i] = output[i] * simd::tanh(cell[i]);
        }
    }
    SequenceActivations { gates, states }
}

/// Backpropagates through time over one directed `sequence`. `weight` and `grad` cover both directions.
#[multiversion(targets = "simd")]
fn backward(
    sequence: &DirectedSequence,
    activations: &SequenceActivations,
    weight: &[f32],
    grad: &[f32],
) -> SequenceGrads {
    let size = sequence.hidden_size;
    let weight = &weight[sequence.direction * 4 * size * size..][..4 * size * size];
    let mut all_gate_grads = vec![0.0; activations.gates.len()];
    let mut state_grads = vec![0.0; 2 * size];
    let (hidden_grad, cell_grad) = state_grads.split_at_mut(size);
    let steps = all_gate_grads
        .chunks_exact_mut(4 * size)
        .zip(activations.gates.chunks_exact(4 * size));
    for (step, (gate_grads, gates)) in steps.enumerate().rev() {
        simd::add_assign(
            hidden_grad,
            &grad[sequence.get_step_index(step) * size..][..size],
        );
        let get_gate = |gate_index: usize| &gates[gate_index * size..][..size];
        let [input, forget, candidate, output] = [0, 1, 2, 3].map(get_gate);
        let previous_cell = &activations.states[(2 * step + 1) * size..][..size];
        let cell = &activations.states[(2 * step + 3) * size..][..size];
        for i in 0..size {
            let cell_tanh = simd::tanh(cell[i]);
            let total_grad =
                cell_grad[i] + hidden_grad[i] * output[i] * (1.0 - cell_tanh * cell_tanh);
            gate_grads[i] = total_grad * candidate[i] * input[i] * (1.0 - input[i]);
            gate_grads[size + i] = total_grad * previous_cell[i] * forget[i] * (1.0 - forget[i]);
            gate_grads[2 * size + i] = total_grad * input[i] * (1.0 - candidate[i] * candidate[i]);
            gate_grads[3 * size + i] = hidden_grad[i] * cell_tanh * output[i] * (1.0 - output[i]);
            cell_grad[i] = total_grad * forget[i];
        }
        hidden_grad.fill(0.0);
        add_vector_matrix_product(hidden_grad, weight, gate_grads);
    }
    SequenceGrads {
        gates: all_gate_grads,
        initial_state: state_grads,
    }
}

/// Computes `sum += vector · matrix`, in chunks of columns whose accumulators stay in registers.
#[inline(always)]
fn add_vector_matrix_product(sum: &mut [f32], matrix: &[f32], vector: &[f32]) {
    const CHUNK_SIZE: usize = 64;
    let width = sum.len();
    let (chunks, remainder) = sum.as_chunks_mut::<CHUNK_SIZE>();
    for (index, chunk) in chunks.iter_mut().enumerate() {
        let mut accumulators = *chunk;
        for (row, factor) in matrix.chunks_exact(width).zip(vector) {
            let row = &row[index * CHUNK_SIZE..][..CHUNK_SIZE];
            accumulators
                .iter_mut()
                .zip(row)
                .for_each(|(sum, x)| *sum += factor * x);
        }
        *chunk = accumulators;
    }
    for (row, factor) in matrix.chunks_exact(width).zip(vector) {
        remainder
            .iter_mut()
            .zip(&row[width / CHUNK_SIZE * CHUNK_SIZE..])
            .for_each(|(sum, x)| *sum += factor * x);
    }
}
