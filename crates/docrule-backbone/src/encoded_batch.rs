//! Scores the entity pairs of a batch in chunks, so that the size of the intermediate tensors does
//! not grow with the number of pairs.

use candle_core::{D, Tensor};
use docrule_kernels::{CsrMatrix, Parameter, Reduction, accumulate_gradients};

use crate::{
    batch::Batch,
    context::ForwardContext,
    error::Error,
    heads::{HeadOutput, PairScorer, TypePrior},
    pairs::{EntityPair, PairChunk, list_batch_pairs},
};

/// The maximum number of elements in the largest tensor of one chunk.
const MAX_CHUNK_ELEMENTS: usize = 1 << 22;

/// A callback that receives each chunk with its [`HeadOutput::attention`], if the head has one.
pub type AttentionObserver<'a> = &'a mut dyn FnMut(&PairChunk, &Tensor) -> Result<(), Error>;

/// A batch that the encoder has processed, and whose entity pairs have yet to be scored.
pub struct EncodedBatch<'a> {
    batch: Batch<'a>,
    pairs: Vec<EntityPair>,
    scorer: PairScorer<'a>,
    type_prior: Option<&'a TypePrior>,
    /// The backbone's trainable parameters.
    parameters: &'a [Parameter],
}

impl<'a> EncodedBatch<'a> {
    pub(crate) fn new(
        batch: Batch<'a>,
        scorer: PairScorer<'a>,
        type_prior: Option<&'a TypePrior>,
        parameters: &'a [Parameter],
    ) -> Self {
        Self {
            pairs: list_batch_pairs(&batch),
            batch,
            scorer,
            type_prior,
            parameters,
        }
    }

    /// Returns the number of chunks in which the pairs are scored.
    pub fn chunk_count(&self) -> usize {
        self.pairs.len().div_ceil(self.chunk_size())
    }

    /// Computes the logits of all pairs, `[pair_count, class_count]`.
    ///
    /// The rows are in document order, and within a document in the order of
    /// [`ordered_pairs`](docrule_data::ordered_pairs). Column 0 is the threshold class, and column
    /// `r + 1` is relation `r`.
    ///
    /// # Errors
    ///
    /// Fails if a tensor operation or `observe_attention` fails.
    pub fn compute_logits(
        &self,
        context: &mut ForwardContext,
        observe_attention: AttentionObserver,
    ) -> Result<Tensor, Error> {
        self.compute_logits_from(&self.scorer.shared_tensors, context, observe_attention)
    }

    /// Computes the logits that [`EncodedBatch::backward_by_chunk`] will compute from `context`,
    /// with the same dropout masks, but without a computation graph.
    ///
    /// # Errors
    ///
    /// Fails if a tensor operation fails.
    pub fn compute_detached_logits(&self, context: &ForwardContext) -> Result<Tensor, Error> {
        let shared_tensors = &self.scorer.shared_tensors;
        let detached: Vec<_> = shared_tensors.iter().map(Tensor::detach).collect();
        self.compute_logits_from(&detached, &mut context.detach(), &mut |_, _| Ok(()))
    }

    /// Scores one `chunk`, which may come from another backbone's batch of the same documents.
    ///
    /// # Errors
    ///
    /// Fails if a tensor operation fails.
    ///
    /// # Panics
    ///
    /// May panic if `chunk` comes from a batch of other documents.
    pub fn score_chunk(
        &self,
        chunk: &PairChunk,
        context: &mut ForwardContext,
    ) -> Result<HeadOutput, Error> {
        self.score_chunk_from(&self.scorer.shared_tensors, chunk, context)
    }

    /// Accumulates, in the backbone's parameters, the gradient of the sum of `compute_loss` over
    /// all chunks. Only one chunk's computation graph exists at a time.
    ///
    /// # Errors
    ///
    /// Fails if the batch has no entity pair, or if a tensor operation or `compute_loss` fails.
    pub fn backward_by_chunk(
        &self,
        context: &mut ForwardContext,
        mut compute_loss: impl FnMut(&PairChunk, HeadOutput) -> Result<Tensor, Error>,
    ) -> Result<(), Error> {
        // Each shared tensor is replaced by a graph leaf, which accumulates its gradient.
        let shared_tensors = &self.scorer.shared_tensors;
        let leaves = shared_tensors
            .iter()
            .map(|tensor| Parameter::new("shared", tensor))
            .collect::<Result<Vec<_>, _>>()?;
        let leaf_tensors: Vec<_> = leaves.iter().map(|leaf| leaf.to_tensor(true)).collect();
        let parameters_and_leaves = [self.parameters, &leaves].concat();
        for chunk in self.iter_chunks() {
            let output = self.score_chunk_from(&leaf_tensors, &chunk, context)?;
            accumulate_gradients(&compute_loss(&chunk, output)?, &parameters_and_leaves)?;
        }

        // The gradient of this surrogate loss with respect to a shared tensor is that of its leaf.
        let mut loss_terms = Vec::new();
        for (tensor, leaf) in shared_tensors.iter().zip(&leaves) {
            if let Some(gradient) = leaf.take_gradient()? {
                // Rows are summed first, because a GPU computes `sum_all` in one thread block.
                loss_terms.push((tensor * gradient.values)?.sum(D::Minus1)?.sum_all()?);
            }
        }
        let surrogate_loss = Tensor::stack(&loss_terms, 0)?.sum_all()?;
        Ok(accumulate_gradients(&surrogate_loss, self.parameters)?)
    }

    /// Returns the maximum number of unordered pairs in a chunk.
    fn chunk_size(&self) -> usize {
        (MAX_CHUNK_ELEMENTS / self.scorer.elements_per_pair).max(1)
    }

    fn iter_chunks(&self) -> impl Iterator<Item = PairChunk<'_>> {
        self.pairs
            .chunks(self.chunk_size())
            .map(|pairs| PairChunk::new(pairs, &self.batch))
    }

    fn score_chunk_from(
        &self,
        shared_tensors: &[Tensor],
        chunk: &PairChunk,
        context: &mut ForwardContext,
    ) -> Result<HeadOutput, Error> {
        let mut output = (self.scorer.score_chunk)(&self.batch, shared_tensors, chunk, context)?;
        if let Some(type_prior) = self.type_prior {
            let prior_logits = type_prior.compute_logits(&self.batch, chunk, context)?;
            output.logits = (output.logits + prior_logits)?;
        }
        Ok(output)
    }

    fn compute_logits_from(
        &self,
        shared_tensors: &[Tensor],
        context: &mut ForwardContext,
        observe_attention: AttentionObserver,
    ) -> Result<Tensor, Error> {
        if self.pairs.is_empty() {
            // `PairScorer::without_pairs` holds the empty logits.
            return Ok(shared_tensors[0].clone());
        }
        let mut chunk_logits = Vec::new();
        // For each batch row, its row in the concatenation of `chunk_logits`.
        let mut source_rows = vec![0; 2 * self.pairs.len()];
        let mut next_source_row = 0;
        for chunk in self.iter_chunks() {
            for batch_row in chunk.batch_rows() {
                source_rows[batch_row as usize] = next_source_row;
                next_source_row += 1;
            }
            let output = self.score_chunk_from(shared_tensors, &chunk, context)?;
            if let Some(attention) = &output.attention {
                observe_attention(&chunk, attention)?;
            }
            chunk_logits.push(output.logits);
        }
        let logits = Tensor::cat(&chunk_logits, 0)?;
        let permutation = CsrMatrix::from_indices(source_rows);
        Ok(context
            .engine
            .sparse_matmul(&logits, &permutation, Reduction::Sum)?)
    }
}
