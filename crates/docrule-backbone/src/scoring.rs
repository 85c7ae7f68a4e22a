//! Inference: computes the margin of every possible fact of a document, and DREEAM's evidence.

use std::borrow::Borrow;

use candle_core::Tensor;
use docrule_data::{Document, Margins};
use docrule_decode::{DocumentScores, PairEvidence};
use docrule_kernels::{Engine, PendingDownload};
use rayon::prelude::*;

use crate::{
    architecture::Architecture,
    backbone::Backbone,
    batch::{GPU_BATCH_BUDGET, split_into_batches},
    context::ForwardContext,
    error::Error,
    pairs::PairChunk,
    tokenization::TokenizedDocument,
};

/// A sentence is evidence for an entity pair if it gets more than this fraction of its attention.
const EVIDENCE_THRESHOLD: f32 = 0.2;

/// A document with its index in the input of [`Backbone::score_documents`].
#[derive(Clone, Copy)]
struct IndexedDocument<'a> {
    index: usize,
    document: &'a Document,
}

/// A batch whose logits the device may still be computing.
struct PendingBatch<'a> {
    documents: &'a [IndexedDocument<'a>],
    /// One entry for each of `documents`.
    inputs: Vec<Result<ScoringInput, Error>>,
    /// The logits of the documents whose entry in `inputs` is `Ok`.
    logits: Result<PendingDownload, Error>,
}

/// A tokenized document, with the evidence that the forward pass finds in it.
struct ScoringInput {
    tokenized: TokenizedDocument,
    /// `None` unless the backbone is DREEAM and the document's source has sentence boundaries.
    evidence: Option<PairEvidence>,
}

impl Backbone {
    /// Scores `documents`, and returns in their order the result of `process_scores` for each.
    ///
    /// `process_scores` receives a document's index with its scores or its error, and is called
    /// from several threads. The scores of only a few documents are in memory at a time. A document
    /// that cannot be tokenized or scored does not make any other document fail.
    pub fn score_documents<T: Send>(
        &self,
        documents: &[impl Borrow<Document> + Sync],
        engine: Engine,
        process_scores: impl Fn(usize, Result<DocumentScores, Error>) -> T + Sync,
    ) -> Vec<T> {
        let documents: Vec<_> = documents
            .iter()
            .map(Borrow::borrow)
            .enumerate()
            .map(|(index, document)| IndexedDocument { index, document })
            .collect();
        let process_batch = |batch: PendingBatch| -> Vec<T> {
            batch
                .documents
                .par_iter()
                .zip(self.finish_batch(batch, engine))
                .map(|(document, scores)| process_scores(document.index, scores))
                .collect()
        };
        if self.device().is_cpu() {
            // Each thread takes the next document when it has finished one. Unlike a parallel slice
            // iterator, `par_bridge` starts no other document on a thread that waits for nested work,
            // so memory is bounded by one document for each thread.
            let batches = documents.chunks(1).par_bridge();
            let indexed_results = batches.map(|batch| {
                (
                    batch[0].index,
                    process_batch(self.start_batch(batch, engine)),
                )
            });
            // The scope runs on a worker thread, where a document's many parallel loops start
            // without a context switch.
            let mut indexed_results: Vec<_> = rayon::scope(|_| indexed_results.collect());
            indexed_results.sort_unstable_by_key(|&(index, _)| index);
            return indexed_results
                .into_iter()
                .flat_map(|(_, results)| results)
                .collect();
        }

        let mut results = Vec::with_capacity(documents.len());
        // Each batch is started while the previous one is processed, so the GPU is never idle.
        let batches = split_into_batches(&documents, GPU_BATCH_BUDGET, estimate_cost);
        let mut previous_batch = None;
        for next_documents in batches.map(Some).chain([None]) {
            let (next_batch, batch_results) = rayon::join(
                || next_documents.map(|documents| self.start_batch(documents, engine)),
                || previous_batch.map(process_batch),
            );
            results.extend(batch_results.into_iter().flatten());
            previous_batch = next_batch;
        }
        results
    }

    /// Tokenizes `documents`, and starts the forward pass on those that are valid.
    fn start_batch<'a>(
        &self,
        documents: &'a [IndexedDocument<'a>],
        engine: Engine,
    ) -> PendingBatch<'a> {
        let predicts_evidence = self.config().architecture == Architecture::Dreeam;
        let create_input = |&IndexedDocument { document, .. }: &IndexedDocument| {
            Ok(ScoringInput {
                tokenized: self.tokenize(document)?,
                evidence: (predicts_evidence && document.has_sentences()).then(PairEvidence::new),
            })
        };
        let mut inputs: Vec<_> = documents.par_iter().map(create_input).collect();
        let logits = self.start_forward_pass(inputs.iter_mut().flatten(), engine);
        PendingBatch {
            documents,
            inputs,
            logits,
        }
    }

    /// Computes the logits of `inputs`, records their evidence, and starts copying the logits to
    /// the host.
    fn start_forward_pass<'a>(
        &self,
        inputs: impl Iterator<Item = &'a mut ScoringInput>,
        engine: Engine,
    ) -> Result<PendingDownload, Error> {
        let (documents, mut evidence): (Vec<_>, Vec<_>) = inputs
            .map(|input| (&input.tokenized, input.evidence.as_mut()))
            .unzip();
        let context = &mut ForwardContext::for_inference(engine);
        let encoded = self.encode(&documents, context)?;
        let logits = encoded.compute_logits(context, &mut |chunk, attention| {
            record_evidence(chunk, attention, &documents, &mut evidence)
        })?;
        Ok(PendingDownload::start(&logits)?)
    }

    /// Waits for the logits of `batch`, and returns the scores or the error of each document.
    fn finish_batch(
        &self,
        batch: PendingBatch,
        engine: Engine,
    ) -> Vec<Result<DocumentScores, Error>> {
        let logits = match batch.logits.and_then(|download| Ok(download.wait()?)) {
            Ok(logits) => logits,
            Err(error) if batch.documents.len() == 1 => return vec![Err(error)],
            Err(_) => {
                // One document may have caused the failure, so each is retried by itself.
                let retry = |single| self.finish_batch(self.start_batch(single, engine), engine);
                return batch.documents.chunks(1).flat_map(retry).collect();
            }
        };
        let class_count = self.config().class_count();
        let mut remaining_logits = &logits[..];
        let mut document_logits = Vec::with_capacity(batch.inputs.len());
        for input in &batch.inputs {
            let pair_count = input
                .as_ref()
                .map_or(0, |input| input.tokenized.pair_count());
            let (current, rest) = remaining_logits.split_at(pair_count * class_count);
            document_logits.push(current);
            remaining_logits = rest;
        }
        batch
            .inputs
            .into_par_iter()
            .zip(document_logits)
            .map(|(input, logits)| self.convert_logits_to_scores(input?, logits))
            .collect()
    }

    /// Subtracts the threshold from one document's `logits`, `[pair_count, class_count]`.
    fn convert_logits_to_scores(
        &self,
        input: ScoringInput,
        logits: &[f32],
    ) -> Result<DocumentScores, Error> {
        if !logits.iter().all(|logit| logit.is_finite()) {
            let cause = "the model's scores are not finite; its weights are corrupt";
            return Err(Error::for_document(input.tokenized.title(), cause));
        }
        let class_count = self.config().class_count();
        let mut margins = Vec::with_capacity(logits.len());
        for pair_logits in logits.chunks(class_count) {
            let threshold = self.threshold().unwrap_or(pair_logits[0]);
            margins.extend(pair_logits[1..].iter().map(|logit| logit - threshold));
        }
        Ok(DocumentScores {
            margins: Margins::new(input.tokenized.entity_count(), class_count - 1, margins),
            evidence: input.evidence,
        })
    }
}

/// Returns what a document counts against [`GPU_BATCH_BUDGET`]: about the larger of its number of
/// words and its number of unordered entity pairs.
fn estimate_cost(&IndexedDocument { document, .. }: &IndexedDocument) -> usize {
    document.words.len().max(document.entities.len().pow(2) / 2) + 1
}

/// Adds the evidence sentences of the pairs of `chunk` to `evidence`, which has an entry for each
/// of `documents`. `attention` is `[chunk.pairs.len(), padded_length]`.
fn record_evidence(
    chunk: &PairChunk,
    attention: &Tensor,
    documents: &[&TokenizedDocument],
    evidence: &mut [Option<&mut PairEvidence>],
) -> Result<(), Error> {
    if evidence.iter().all(Option::is_none) {
        return Ok(());
    }
    let padded_length = attention.dim(1)?;
    let weights = attention.flatten_all()?.to_vec1::<f32>()?;
    for (pair, pair_weights) in chunk.pairs.iter().zip(weights.chunks(padded_length)) {
        let Some(document_evidence) = &mut evidence[pair.document_index] else {
            continue;
        };
        let sentences = documents[pair.document_index].sentence_token_ranges();
        let evidence_sentences: Vec<_> = (0..sentences.len())
            .filter(|&index| {
                let sentence_weight: f32 = pair_weights[sentences[index].clone()].iter().sum();
                sentence_weight > EVIDENCE_THRESHOLD
            })
            .collect();
        if !evidence_sentences.is_empty() {
            document_evidence.insert(pair.entities, evidence_sentences);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{create_backbone, create_document};

    /// Only a GPU gets batches of several documents from `score_documents`, so this test starts one
    /// directly.
    #[test]
    fn a_failing_document_does_not_affect_the_others_in_its_batch() {
        let first = create_document(10, &[0, 4]);
        let last = create_document(12, &[1, 5, 9]);
        let untokenizable = create_document(3, &[0, 7]);
        // With 300 entities in one sentence, GAIN's entity graph has too many paths.
        let too_dense = create_document(300, &Vec::from_iter(0..300));
        let backbone = create_backbone(Architecture::Gain, &first);
        let score_batch = |documents: &[&Document]| {
            let documents: Vec<_> = documents
                .iter()
                .enumerate()
                .map(|(index, &document)| IndexedDocument { index, document })
                .collect();
            backbone.finish_batch(backbone.start_batch(&documents, Engine::F32), Engine::F32)
        };
        let get_margin =
            |scores: &Result<DocumentScores, Error>| scores.as_ref().unwrap().margins.pair(1, 0)[0];
        let expected = score_batch(&[&first, &last]);

        for (invalid, cause) in [(&untokenizable, "entity 1"), (&too_dense, "GAIN's graphs")] {
            let results = score_batch(&[&first, invalid, &last]);
            assert!((get_margin(&results[0]) - get_margin(&expected[0])).abs() < 1e-5);
            assert!((get_margin(&results[2]) - get_margin(&expected[1])).abs() < 1e-5);
            let message = results[1].as_ref().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
