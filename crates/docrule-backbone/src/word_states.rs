//! Word vectors from the encoder's lower layers, which are the input of mention detection.

use candle_core::{Device, Tensor};
use docrule_kernels::{CsrMatrix, Engine, Reduction};

use crate::{
    backbone::Backbone,
    batch::{Batch, GPU_BATCH_BUDGET, split_into_batches},
    context::ForwardContext,
    error::Error,
    tokenization::TokenizedDocument,
};

impl Backbone {
    /// Returns a vector for each word of `document`, `[word_count, hidden_size]`, on the CPU. It is
    /// the mean hidden state of the word's tokens after the first `layer_count` encoder layers.
    ///
    /// # Errors
    ///
    /// Fails if `document` has no word, if `layer_count` is 0, or if a tensor operation fails.
    pub fn compute_document_word_states(
        &self,
        document: &TokenizedDocument,
        layer_count: usize,
        engine: Engine,
    ) -> Result<Tensor, Error> {
        let mut word_states = self.compute_word_states(&[document], layer_count, engine)?;
        Ok(word_states.remove(0))
    }

    /// Returns the result of [`Backbone::compute_document_word_states`] for each of `documents`. A
    /// GPU encodes them in batches.
    ///
    /// # Errors
    ///
    /// Fails if a batch has no word, if `layer_count` is 0, or if a tensor operation fails.
    pub fn compute_word_states(
        &self,
        documents: &[&TokenizedDocument],
        layer_count: usize,
        engine: Engine,
    ) -> Result<Vec<Tensor>, Error> {
        let token_budget = if self.device().is_cpu() {
            0
        } else {
            GPU_BATCH_BUDGET
        };
        let mut word_states = Vec::with_capacity(documents.len());
        let batches =
            split_into_batches(documents, token_budget, |document| document.token_count());
        for batch in batches.map(Batch::new) {
            word_states.extend(self.compute_batch_word_states(&batch, layer_count, engine)?);
        }
        Ok(word_states)
    }

    fn compute_batch_word_states(
        &self,
        batch: &Batch,
        layer_count: usize,
        engine: Engine,
    ) -> Result<Vec<Tensor>, Error> {
        let context = &mut ForwardContext::for_inference(engine);
        let token_states = self
            .encoder
            .compute_early_states(batch, layer_count, context)?;
        let mut word_pooling = CsrMatrix::default();
        let mut word_ranges = Vec::new();
        for document in &batch.documents {
            let first_word = word_pooling.row_count();
            for &[start, end] in document.tokenized.word_starts.array_windows() {
                // A whitespace word has no token, so it takes the next token's state.
                let positions = start as u32..end.max(start + 1) as u32;
                word_pooling
                    .push_mean_row(positions.flat_map(|position| document.iter_rows(position)));
            }
            word_ranges.push(first_word..word_pooling.row_count());
        }
        let word_states = context
            .head_engine()
            .sparse_matmul(&token_states, &word_pooling, Reduction::Sum)?
            .to_device(&Device::Cpu)?;
        word_ranges
            .into_iter()
            .map(|range| Ok(word_states.narrow(0, range.start, range.len())?))
            .collect()
    }
}
