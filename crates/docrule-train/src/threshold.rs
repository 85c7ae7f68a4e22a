//! Tunes the decision thresholds that are selected on the dev corpus.

use docrule_backbone::Backbone;
use docrule_data::{Document, Margins, Prediction};
use docrule_decode::label_top_k;
use docrule_eval::{BestThreshold, ThresholdPlacement, find_best_threshold};
use docrule_pipeline::{Pipeline, PredictOptions};

use crate::error::Error;

/// Sets the backbone's global threshold to the one with the best F1 on `dev`, and returns the predictions
/// that it gives there. The documents are scored only once.
pub fn tune_global_threshold(
    pipeline: &mut Pipeline,
    dev: &[Document],
) -> Result<Vec<Prediction>, Error> {
    let options = PredictOptions::default();
    // With a threshold of 0, the margins are the logits.
    pipeline.set_threshold(Some(0.0));
    let dev_scores: Vec<_> = pipeline
        .score(dev, &options)
        .into_iter()
        .collect::<Result<_, _>>()?;
    let logits = dev_scores.iter().map(|scores| &scores.margins);
    let threshold = search_threshold(pipeline.backbone(), dev, logits).threshold;
    pipeline.set_threshold(Some(threshold));

    let mut predictions = Vec::new();
    for (document, mut scores) in dev.iter().zip(dev_scores) {
        scores.subtract_threshold(threshold);
        predictions.extend(pipeline.decode(document, scores, &options)?.predictions);
    }
    Ok(predictions)
}

/// Returns the threshold at which DREEAM's fusion has the best F1 on `dev`, and that F1.
pub fn tune_fusion_threshold(
    pipeline: &Pipeline,
    dev: &[Document],
) -> Result<BestThreshold, Error> {
    let backbone = pipeline.backbone();
    let engine = pipeline.select_engine(&PredictOptions::default());
    let results = backbone.score_documents(dev, engine, |index, scores| {
        backbone.compute_fusion_scores(&dev[index], &scores?, engine)
    });
    let margins: Vec<_> = results.into_iter().collect::<Result<_, _>>()?;
    Ok(search_threshold(backbone, dev, margins.iter()))
}

/// Returns the best-F1 threshold on `margins`, which has one item for each of `documents`.
fn search_threshold<'a>(
    backbone: &Backbone,
    documents: &[Document],
    margins: impl Iterator<Item = &'a Margins>,
) -> BestThreshold {
    let config = backbone.config();
    let candidates = documents
        .iter()
        .zip(margins)
        .flat_map(|(document, margins)| {
            label_top_k(
                document,
                margins,
                &config.relations,
                config.settings.max_labels,
            )
        });
    let gold_count = documents
        .iter()
        .map(|document| document.facts().len())
        .sum();
    find_best_threshold(
        candidates.collect(),
        gold_count,
        ThresholdPlacement::ClampedMidpoint,
    )
}
