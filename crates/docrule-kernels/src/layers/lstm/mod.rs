//! The recurrence of a bidirectional LSTM, over sequences that are concatenated without padding.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use candle_nn::ops::sigmoid;

use crate::{engine::Engine, parameter::Parameter};

/// The recurrent parameters of a bidirectional LSTM. The gates are in PyTorch's order: input, forget,
/// cell and output.
#[derive(Clone, Debug)]
pub struct BidirectionalLstm {
    /// The hidden-to-hidden weights, of shape `[8 × hidden_size, hidden_size]`. The four gates of the
    /// left-to-right direction precede those of the right-to-left direction.
    pub recurrent_weight: Parameter,
    /// The initial hidden state and cell state of each direction, of shape `[2, 2 × hidden_size]`.
    pub initial_state: Parameter,
}

/// One sequence in one direction, which is the unit of parallel work.
struct DirectedSequence {
    rows: Range<usize>,
    /// It is 0 for left to right, and 1 for right to left.
    direction: usize,
    hidden_size: usize,
}

impl Engine {
    /// Runs `lstm` in both directions over consecutive sequences of `lengths` rows.
    ///
    /// `x` holds the input's contribution to each gate, bias included, and has shape
    /// `[rows, 8 × hidden_size]`. The result concatenates the hidden states of the two directions,
    /// and has shape `[rows, 2 × hidden_size]`.
    ///
    /// # Errors
    ///
    /// Fails if there is no sequence or a sequence is empty, or if the shapes of `x` and of the
    /// parameters do not match.
    pub fn bidirectional_lstm(
        self,
        x: &Tensor,
        lstm: &BidirectionalLstm,
        lengths: &[usize],
    ) -> Result<Tensor> {
        let row_count = lengths.iter().sum();
        let hidden_size = lstm.recurrent_weight.value().dim(1)?;
        let has_valid_shapes = x.dims() == [row_count, 8 * hidden_size]
            && lstm.recurrent_weight.value().dims() == [8 * hidden_size, hidden_size]
            && lstm.initial_state.value().dims() == [2, 2 * hidden_size];
        if !has_valid_shapes || row_count * hidden_size == 0 || lengths.contains(&0) {
            bail!(
                "{} does not match an input of shape {:?} with sequence lengths {lengths:?}",
                lstm.recurrent_weight.name(),
                x.shape()
            );
        }
        // Every engine uses the CUDA kernel, because the reference graph is too deep for a long sequence.
        dispatch_to_cuda!(
            x.device().is_cuda() && cuda::supports_hidden_size(hidden_size),
            cuda::bidirectional_lstm(x, lstm, lengths, hidden_size)
        );
        let mut sequences = Vec::new();
        let mut first_row = 0;
        for length in lengths {
            sequences.extend([0, 1].map(|direction| DirectedSequence {
                rows: first_row..first_row + length,
                direction,
                hidden_size,
            }));
            first_row += length;
        }
        if !self.uses_reference_ops() {
            return cpu::bidirectional_lstm(self, x, lstm, sequences);
        }
        let mut outputs = Vec::new();
        for [left_to_right, right_to_left] in sequences.as_chunks().0 {
            let states = [
                left_to_right.run_reference(x, lstm)?,
                right_to_left.run_reference(x, lstm)?,
            ];
            outputs.push(Tensor::cat(&states, 1)?);
        }
        Tensor::cat(&outputs, 0)
    }
}

impl DirectedSequence {
    /// Returns the index of time step `step` in an array that is ordered by row and then by direction.
    #[inline]
    fn get_step_index(&self, step: usize) -> usize {
        let row = if self.direction == 0 {
            self.rows.start + step
        } else {
            self.rows.end - 1 - step
        };
        2 * row + self.direction
    }

    /// Returns the hidden states in row order, computed by the reference implementation.
    fn run_reference(&self, x: &Tensor, lstm: &BidirectionalLstm) -> Result<Tensor> {
        let Self {
            direction,
            hidden_size,
            ..
        } = *self;
        let gate_width = 4 * hidden_size;
        let weight = lstm
            .recurrent_weight
            .to_tensor_tracked_like(x)
            .narrow(0, direction * gate_width, gate_width)?
            .t()?;
        let initial_state = lstm
            .initial_state
            .to_tensor_tracked_like(x)
            .narrow(0, direction, 1)?;
        let mut hidden = initial_state.narrow(1, 0, hidden_size)?;
        let mut cell = initial_state.narrow(1, hidden_size, hidden_size)?;
        let x = x.reshape(((), gate_width))?;
        let mut hidden_states = Vec::new();
        for step in 0..self.rows.len() {
            let input = x.narrow(0, self.get_step_index(step), 1)?;
            let gates = (input + hidden.matmul(&weight)?)?.chunk(4, 1)?;
            let retained = (sigmoid(&gates[1])? * cell)?;
            let added = (sigmoid(&gates[0])? * gates[2].tanh()?)?;
            cell = (retained + added)?;
            hidden = (sigmoid(&gates[3])? * cell.tanh()?)?;
            hidden_states.push(hidden.clone());
        }
        if direction == 1 {
            hidden_states.reverse();
        }
        Tensor::cat(&hidden_states, 0)
    }
}
