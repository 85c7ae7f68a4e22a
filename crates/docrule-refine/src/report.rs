//! The results of cross-validation, and the statistics in them.

use std::fmt;

use docrule_data::{Document, Prediction};
use docrule_eval::Scores;
use rustc_hash::FxHashSet;
use serde::Serialize;

/// The number of documents below which the standard error of a gain cannot be estimated.
const MIN_DOCUMENT_COUNT: usize = 10;
/// The number of equal-width probability bins of the expected calibration error.
const CALIBRATION_BIN_COUNT: usize = 10;

/// The effect of refinement on documents that it was not fitted on. Its `Display` form is a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CrossValidationReport {
    /// The scores of the model's unrefined predictions.
    #[serde(rename = "before")]
    pub model_scores: Scores,
    /// The scores of [`out_of_fold_predictions`](Self::out_of_fold_predictions).
    #[serde(rename = "after")]
    pub refined_scores: Scores,
    /// The standard error, over documents, of the gain in F1.
    #[serde(rename = "gain_error")]
    pub gain_standard_error: f64,
    /// The expected calibration error of the accepted facts: the absolute difference between mean
    /// probability and precision in each of ten probability bins, weighted by the bin's size.
    pub calibration_error: f64,
    /// Whether the gain exceeds its standard error, on at least ten documents. If not, the refiner
    /// is the [identity](crate::Refiner::is_identity).
    #[serde(rename = "helps")]
    pub is_improvement: bool,
    /// The number of folds, which is at most the number of documents.
    #[serde(rename = "folds")]
    pub fold_count: usize,
    /// The number of mined rules, including the constraints.
    #[serde(rename = "rules")]
    pub rule_count: usize,
    /// The number of near-certain rules, which the output must satisfy.
    #[serde(rename = "constraints")]
    pub constraint_count: usize,
    /// The number of known facts that are used as evidence.
    #[serde(rename = "known_facts")]
    pub known_fact_count: usize,
    /// The number of training documents that were excluded because their text is also held out.
    #[serde(rename = "shared_documents")]
    pub shared_document_count: usize,
    /// The predictions for each document from a refiner that was fitted on the other folds. They
    /// are refined even if [`is_improvement`](Self::is_improvement) is false.
    #[serde(skip)]
    pub out_of_fold_predictions: Vec<Prediction>,
}

/// The score of an accepted prediction, and whether it is a gold fact.
struct PredictionOutcome {
    score: f64,
    is_correct: bool,
}

/// One document's terms in the ratio `2 * correct / (predicted + gold)`, which is the micro F1.
struct F1Terms {
    numerator: f64,
    denominator: f64,
}

impl fmt::Display for CrossValidationReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let model = &self.model_scores;
        let refined = &self.refined_scores;
        writeln!(
            formatter,
            "{} rules, {} of them constraints; {} known facts",
            self.rule_count, self.constraint_count, self.known_fact_count
        )?;
        writeln!(
            formatter,
            "cross-validation over {} documents in {} folds:",
            model.documents, self.fold_count
        )?;
        writeln!(formatter, "{:<10}{:>8}{:>9}", "", "model", "refined")?;
        for (metric, values) in [
            ("precision", Some((model.precision, refined.precision))),
            ("recall", Some((model.recall, refined.recall))),
            ("F1", Some((model.f1, refined.f1))),
            ("Ign F1", model.ign_f1.zip(refined.ign_f1)),
            ("Logic", model.logic.zip(refined.logic)),
        ] {
            if let Some((model_value, refined_value)) = values {
                let model_percent = 100.0 * model_value;
                let refined_percent = 100.0 * refined_value;
                writeln!(
                    formatter,
                    "{metric:<10}{model_percent:>8.2}{refined_percent:>9.2}"
                )?;
            }
        }
        let gain = 100.0 * (refined.f1 - model.f1);
        let standard_error = 100.0 * self.gain_standard_error;
        write!(
            formatter,
            "F1 changes by {gain:+.2} ± {standard_error:.2}; "
        )?;
        if self.is_improvement {
            let calibration_error = 100.0 * self.calibration_error;
            write!(
                formatter,
                "probabilities are off by {calibration_error:.2} points on average"
            )
        } else if model.documents < MIN_DOCUMENT_COUNT {
            write!(
                formatter,
                "it takes {MIN_DOCUMENT_COUNT} documents to tell, so the refiner changes nothing"
            )
        } else {
            formatter.write_str("that is no clear gain, so the refiner changes nothing")
        }
    }
}

/// Returns whether the gain in F1 exceeds `standard_error`, on enough documents to estimate that.
pub(crate) fn is_significant_gain(model: &Scores, refined: &Scores, standard_error: f64) -> bool {
    model.documents >= MIN_DOCUMENT_COUNT && refined.f1 - model.f1 > standard_error
}

/// Returns the standard error of the difference in F1 between two sets of predictions, each with
/// one list per document. It uses the delta method, since F1 is a ratio of two sums over documents.
pub(crate) fn compute_gain_standard_error(
    documents: &[Document],
    model_predictions: &[Vec<Prediction>],
    refined_predictions: &[Vec<Prediction>],
) -> f64 {
    compute_f1_influences(documents, model_predictions)
        .zip(compute_f1_influences(documents, refined_predictions))
        .map(|(model, refined)| (model - refined).powi(2))
        .sum::<f64>()
        .sqrt()
}

/// Returns the expected calibration error of the accepted `predictions`, with one list per
/// document.
pub(crate) fn compute_calibration_error(
    documents: &[Document],
    predictions: &[Vec<Prediction>],
) -> f64 {
    let mut residual_sums = [0.0_f64; CALIBRATION_BIN_COUNT];
    let mut prediction_count = 0_u32;
    for (document, predictions) in documents.iter().zip(predictions) {
        for PredictionOutcome { score, is_correct } in list_outcomes(document, predictions) {
            let bin = (CALIBRATION_BIN_COUNT as f64 * score) as usize;
            residual_sums[bin.min(CALIBRATION_BIN_COUNT - 1)] += score - f64::from(is_correct);
            prediction_count += 1;
        }
    }
    let total_error: f64 = residual_sums.into_iter().map(f64::abs).sum();
    total_error / f64::from(prediction_count.max(1))
}

/// Returns each document's first-order influence on the micro F1 of `predictions`.
fn compute_f1_influences(
    documents: &[Document],
    predictions: &[Vec<Prediction>],
) -> impl Iterator<Item = f64> {
    let compute_terms = |(document, predictions): (&Document, &Vec<Prediction>)| {
        let outcomes = list_outcomes(document, predictions);
        let correct_count = outcomes.iter().filter(|outcome| outcome.is_correct).count();
        F1Terms {
            numerator: 2.0 * correct_count as f64,
            denominator: (outcomes.len() + document.facts().len()) as f64,
        }
    };
    let all_terms = Vec::from_iter(documents.iter().zip(predictions).map(compute_terms));
    let numerator: f64 = all_terms.iter().map(|terms| terms.numerator).sum();
    let denominator: f64 = all_terms.iter().map(|terms| terms.denominator).sum();
    let f1 = numerator / denominator;
    all_terms
        .into_iter()
        .map(move |terms| (terms.numerator - f1 * terms.denominator) / denominator)
}

/// Returns the outcome of each distinct accepted fact in `predictions`. A missing score counts as
/// 1.
fn list_outcomes(document: &Document, predictions: &[Prediction]) -> Vec<PredictionOutcome> {
    let gold_facts: FxHashSet<_> = document
        .facts()
        .iter()
        .map(|label| (label.head, label.tail, &label.relation))
        .collect();
    let mut seen_facts = FxHashSet::default();
    let mut outcomes = Vec::new();
    for prediction in predictions {
        let fact = (prediction.head, prediction.tail, &prediction.relation);
        if prediction.accepted && seen_facts.insert(fact) {
            outcomes.push(PredictionOutcome {
                score: prediction.score.unwrap_or(1.0).into(),
                is_correct: gold_facts.contains(&fact),
            });
        }
    }
    outcomes
}
