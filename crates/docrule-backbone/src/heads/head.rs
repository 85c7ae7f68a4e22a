//! The interface of a relation head.

use candle_core::{DType, Device, Tensor};
use docrule_kernels::{CsrMatrix, Reduction};

use crate::{
    batch::Batch, config::MAX_ENTITIES, context::ForwardContext, encoders::Encoder, error::Error,
    pairs::PairChunk,
};

/// Computes the logits of entity pairs from the output of any [`Encoder`].
pub(crate) trait RelationHead: Send + Sync {
    /// Runs `encoder` on `batch`, computes the tensors that all entity pairs share, and returns
    /// them with the function that scores a chunk of pairs. `batch` has at least one pair.
    fn create_scorer(
        &self,
        encoder: &dyn Encoder,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> Result<PairScorer<'_>, Error>;

    /// Returns the maximum number of entities in a training document.
    fn max_training_entity_count(&self) -> usize {
        MAX_ENTITIES
    }
}

/// The output of a relation head for a [`PairChunk`].
pub struct HeadOutput {
    /// The logits, with one row for each of [`PairChunk::batch_rows`].
    pub logits: Tensor,
    /// For ATLOP and DREEAM, each unordered pair's attention over the positions of its document.
    /// [`sentence_token_ranges`](crate::TokenizedDocument::sentence_token_ranges) maps those
    /// positions to sentences.
    pub attention: Option<Tensor>,
}

impl HeadOutput {
    pub(crate) fn from_logits(logits: Tensor) -> Self {
        Self {
            logits,
            attention: None,
        }
    }
}

/// Scores a chunk of a batch from [`PairScorer::shared_tensors`].
type ScoreChunkFn<'a> =
    dyn Fn(&Batch, &[Tensor], &PairChunk, &mut ForwardContext) -> Result<HeadOutput, Error> + 'a;

/// The tensors that a head computes once for a batch, and the function that scores pairs from them.
pub(crate) struct PairScorer<'a> {
    /// Every tensor that `score_chunk` reads, except parameters. They are passed to it as an
    /// argument, so that the caller can substitute detached copies.
    pub shared_tensors: Vec<Tensor>,
    /// The number of elements that one unordered pair has in the largest tensor of `score_chunk`.
    pub elements_per_pair: usize,
    pub score_chunk: Box<ScoreChunkFn<'a>>,
}

impl PairScorer<'_> {
    /// Creates the scorer of a head that computes the `logits` of all pairs at once.
    pub fn from_logits(logits: Tensor) -> Result<Self, Error> {
        Ok(Self {
            elements_per_pair: 2 * logits.dim(1)?,
            shared_tensors: vec![logits],
            score_chunk: Box::new(|_, shared_tensors, chunk, context| {
                let selection = CsrMatrix::from_indices(chunk.batch_rows());
                let engine = context.engine;
                let logits =
                    engine.sparse_matmul(&shared_tensors[0], &selection, Reduction::Sum)?;
                Ok(HeadOutput::from_logits(logits))
            }),
        })
    }

    /// Creates the scorer of a batch without pairs. Its one shared tensor is the empty logits.
    pub fn without_pairs(class_count: usize, device: &Device) -> Result<Self, Error> {
        Self::from_logits(Tensor::zeros((0, class_count), DType::F32, device)?)
    }
}
