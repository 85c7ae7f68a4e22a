//! The one path from documents to facts, which prediction, extraction and dev scoring share.

use docrule_data::{Document, Margins, Prediction};
use docrule_decode::{DecodeOptions, DecodedFact, DocumentScores, decode_top_k};
use docrule_refine::Refiner;

use crate::{
    component::Component,
    error::Error,
    options::{PredictOptions, PredictionMode},
    pipeline::{Pipeline, find_component},
};

/// The predictions for one document, with the counts and the reasons of the refiner's changes. Without
/// a refiner, the counts are 0.
pub type DocumentPredictions = docrule_refine::RefinedDocument;

impl Pipeline {
    /// Predicts the facts of `documents`, and returns one result for each, in order. Labels are not read.
    ///
    /// One call for many documents is faster than one call for each: a GPU scores them in batches, and a
    /// CPU in parallel. A document that cannot be processed, such as one that exceeds a limit, has an
    /// error at its index and does not affect the others.
    pub fn predict(
        &self,
        documents: &[Document],
        options: &PredictOptions,
    ) -> Vec<Result<DocumentPredictions, Error>> {
        let _span = tracing::debug_span!("predict", document_count = documents.len()).entered();
        self.process_scores(documents, options, |index, scores| {
            self.decode(&documents[index], scores, options)
        })
    }

    /// Returns the concatenated predictions of [`predict`](Self::predict).
    ///
    /// # Errors
    /// Fails with the error of the first document that has one.
    pub fn predict_all(
        &self,
        documents: &[Document],
        options: &PredictOptions,
    ) -> Result<Vec<Prediction>, Error> {
        let mut predictions = Vec::new();
        for result in self.predict(documents, options) {
            predictions.extend(result?.predictions);
        }
        Ok(predictions)
    }

    /// Runs the first half of [`predict`](Self::predict): the backbone and fusion. The scores take
    /// 4 bytes for each relation of each ordered entity pair.
    pub fn score(
        &self,
        documents: &[Document],
        options: &PredictOptions,
    ) -> Vec<Result<DocumentScores, Error>> {
        self.process_scores(documents, options, |_, scores| Ok(scores))
    }

    /// Runs the second half of [`predict`](Self::predict) on the [`score`](Self::score)s of `document`:
    /// LogiRE, MILR or top-k decoding, and the refiner.
    ///
    /// # Errors
    /// Fails if `options` are invalid, or if the document exceeds a limit of a component.
    ///
    /// # Panics
    /// May panic if `scores` are from another document or another model.
    pub fn decode(
        &self,
        document: &Document,
        mut scores: DocumentScores,
        options: &PredictOptions,
    ) -> Result<DocumentPredictions, Error> {
        options.validate()?;
        let facts = self.decode_facts(document, &mut scores, options.mode)?;
        self.refine_facts(document, &scores, &facts, options.mode)
    }

    /// Scores `documents` with the backbone and fusion, and calls `process` with each document's index and
    /// scores as they arrive, so that the scores of only a few documents are in memory at once.
    pub(crate) fn process_scores<T: Send>(
        &self,
        documents: &[Document],
        options: &PredictOptions,
        process: impl Fn(usize, DocumentScores) -> Result<T, Error> + Sync,
    ) -> Vec<Result<T, Error>> {
        let backbone = self.backbone();
        let engine = self.select_engine(options);
        let fusion_threshold = find_component!(self, Fusion).and_then(|fusion| fusion.threshold);
        backbone.score_documents(documents, engine, |index, scores| {
            let mut scores = scores?;
            if let Some(threshold) = fusion_threshold {
                backbone.fuse_scores(&documents[index], &mut scores, threshold, engine)?;
            }
            process(index, scores)
        })
    }

    /// Applies LogiRE to `scores`, and returns the accepted facts and the candidates that `mode` needs.
    pub(crate) fn decode_facts(
        &self,
        document: &Document,
        scores: &mut DocumentScores,
        mode: PredictionMode,
    ) -> Result<Vec<DecodedFact>, Error> {
        if let Some(logire) = find_component!(self, Logire) {
            scores.margins = logire.apply(document, &scores.margins)?.margins;
        }
        let min_candidate_score = match mode {
            PredictionMode::Candidates { min_score } => Some(min_score),
            _ => self
                .select_refiner(mode)
                .and_then(Refiner::min_candidate_score),
        };
        Ok(match find_component!(self, Milr) {
            Some(program) => program.decode(document, &scores.margins, min_candidate_score)?,
            None => self.select_top_k(&scores.margins, min_candidate_score),
        })
    }

    pub(crate) fn select_top_k(
        &self,
        margins: &Margins,
        min_candidate_score: Option<f32>,
    ) -> Vec<DecodedFact> {
        let options = DecodeOptions {
            max_labels: self.backbone().config().settings.max_labels,
            min_candidate_score,
        };
        decode_top_k(margins, self.relations(), options)
    }

    /// Converts the relation ids of `facts` to names, and applies the refiner if `mode` uses it.
    pub(crate) fn refine_facts(
        &self,
        document: &Document,
        scores: &DocumentScores,
        facts: &[DecodedFact],
        mode: PredictionMode,
    ) -> Result<DocumentPredictions, Error> {
        let predictions = scores.to_predictions(facts, document, self.relations());
        Ok(match self.select_refiner(mode) {
            Some(refiner) if mode == PredictionMode::Explained => {
                refiner.explain(document, &predictions)?
            }
            Some(refiner) => refiner.apply(document, &predictions)?,
            None => DocumentPredictions {
                predictions,
                ..DocumentPredictions::default()
            },
        })
    }

    fn select_refiner(&self, mode: PredictionMode) -> Option<&Refiner> {
        let is_refined = matches!(mode, PredictionMode::Refined | PredictionMode::Explained);
        self.refiner().filter(|_| is_refined)
    }
}
