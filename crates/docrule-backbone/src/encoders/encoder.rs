//! The interface between encoders and relation heads.

use candle_core::Tensor;
use docrule_kernels::{AttentionPooling, EncoderOutput, Parameter};

use crate::{batch::Batch, context::ForwardContext, error::Error};

/// Computes a hidden state for each row of a batch. Windows are encoded independently.
pub(crate) trait Encoder: Send + Sync {
    /// Returns the size of the hidden states from [`Encoder::encode`].
    fn output_size(&self) -> usize;

    /// Returns the number of layers, which is the maximum of
    /// [`EncoderRequest::averaged_layer_count`].
    fn layer_count(&self) -> usize;

    /// Makes the embeddings and the first `layer_count` layers run forward only, or no part of the
    /// encoder if `layer_count` is 0. Their parameters must be those for which
    /// [`is_frozen_parameter`] holds. `layer_count` is at most [`Encoder::layer_count`].
    fn set_frozen_layer_count(&mut self, layer_count: usize) -> Result<(), Error>;

    /// Returns the hidden states, `[row_count, output_size]`, and the pooled attention if `request`
    /// asks for it. An encoder fails if it does not support an option of `request`.
    fn encode(
        &self,
        batch: &Batch,
        request: &EncoderRequest,
        context: &mut ForwardContext,
    ) -> Result<EncoderOutput, Error>;

    /// Returns a vector for each row from at most the first `layer_count` layers. It does not
    /// depend on the batch's mentions, except through their marker tokens.
    fn compute_early_states(
        &self,
        batch: &Batch,
        layer_count: usize,
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error>;
}

/// Returns whether the encoder's parameter `name` is frozen when `frozen_layer_count` layers are.
pub(crate) fn is_frozen_parameter(name: &str, frozen_layer_count: usize) -> bool {
    match name.split('.').nth(1).unwrap_or_default() {
        "words" | "positions" | "norm" => frozen_layer_count > 0,
        module => module
            .parse()
            .is_ok_and(|layer_index: usize| layer_index < frozen_layer_count),
    }
}

/// A transformer that encodes token ids, without documents or mentions.
pub trait WindowEncoder: Send + Sync {
    /// Returns the last layer's hidden states, `[token_ids.len(), hidden_size]`. `token_ids` is the
    /// concatenation of windows that have the given `window_lengths`.
    ///
    /// # Errors
    ///
    /// Fails if `window_lengths` does not sum to `token_ids.len()`, if a window is empty or has
    /// more tokens than there are position embeddings, or if a token id is out of range.
    fn compute_hidden_states(
        &self,
        token_ids: &[u32],
        window_lengths: &[usize],
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error>;
}

/// The options of [`Encoder::encode`]. The default requests only the last layer's hidden states.
pub(crate) struct EncoderRequest<'a> {
    pub extra_embeddings: Option<ExtraEmbeddings<'a>>,
    /// The number of final layers over which the hidden states and the attention are averaged.
    pub averaged_layer_count: usize,
    /// The rows whose attention weights are returned, and how those are pooled.
    pub attention_pooling: Option<&'a AttentionPooling>,
}

impl Default for EncoderRequest<'_> {
    fn default() -> Self {
        Self {
            extra_embeddings: None,
            averaged_layer_count: 1,
            attention_pooling: None,
        }
    }
}

/// Embeddings that a head adds to the input embeddings of some rows.
pub(crate) struct ExtraEmbeddings<'a> {
    /// The embedding table, `[embedding_count, hidden_size]`.
    pub table: &'a Parameter,
    /// Pairs of a batch row and the index of an embedding that is added to it, sorted by row.
    pub assignments: Vec<(u32, u32)>,
}
