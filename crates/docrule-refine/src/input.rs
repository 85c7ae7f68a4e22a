//! A description of the predictions that a refiner was fitted on, which later ones must match.

use docrule_data::Prediction;
use serde::{Deserialize, Serialize};

use crate::{error::Error, predictions::PredictionsByTitle, validation::validate_score};

/// The score below which candidates are ignored, since they are numerous and almost never true.
const MIN_CANDIDATE_SCORE: f32 = 0.005;
/// The expected number of candidates from which the absence of their lower half is significant.
const MIN_EXPECTED_CANDIDATES: f32 = 40.0;
/// The score that is assumed for an accepted prediction if the model gives no scores.
const DEFAULT_ACCEPTED_SCORE: f32 = 0.8;
/// The score that is assumed for a candidate if the model gives no scores.
const DEFAULT_CANDIDATE_SCORE: f32 = 0.2;

/// The optional information that the predictions had when the refiner was fitted. The refiner
/// ignores any that only later predictions have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputSchema {
    #[serde(rename = "scored")]
    pub has_scores: bool,
    /// `None` if every prediction was accepted.
    #[serde(rename = "candidates")]
    pub candidate_statistics: Option<CandidateStatistics>,
}

/// Statistics of the predictions that the model did not accept.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct CandidateStatistics {
    #[serde(rename = "lowest")]
    pub min_score: f32,
    #[serde(rename = "median")]
    median_score: f32,
    #[serde(rename = "per_fact")]
    count_per_accepted_fact: f32,
}

impl InputSchema {
    pub fn from_predictions(predictions: &PredictionsByTitle) -> Self {
        let has_scores = predictions.has_scores();
        let cutoff = if has_scores { MIN_CANDIDATE_SCORE } else { 0.0 };
        let mut scores: Vec<f32> = predictions
            .iter_candidate_scores()
            .filter(|&score| score >= cutoff)
            .collect();
        scores.sort_unstable_by(f32::total_cmp);
        let candidate_statistics = scores.first().map(|&lowest_score| CandidateStatistics {
            // The model's cutoff is more likely a round number than the lowest observed score.
            min_score: ((lowest_score * 1000.0).floor() / 1000.0).min(lowest_score),
            median_score: scores[scores.len() / 2],
            count_per_accepted_fact: scores.len() as f32
                / predictions.count_accepted().max(1) as f32,
        });
        Self {
            has_scores,
            candidate_statistics,
        }
    }

    /// Fails if `predictions` lack the lower half of the candidates that this schema expects.
    pub fn validate_candidates(&self, predictions: &PredictionsByTitle) -> Result<(), Error> {
        let Some(statistics) = self.candidate_statistics else {
            return Ok(());
        };
        let expected_count =
            statistics.count_per_accepted_fact * predictions.count_accepted() as f32;
        let mut scores = predictions.iter_candidate_scores();
        if expected_count >= MIN_EXPECTED_CANDIDATES
            && scores.all(|score| score > statistics.median_score)
        {
            return Err(Error::MissingCandidates {
                min_score: statistics.min_score,
            });
        }
        Ok(())
    }

    /// Returns the score that the refiner uses for `prediction`, or `None` if it is a candidate of
    /// a kind that the refiner was not fitted on.
    pub fn get_effective_score(&self, prediction: &Prediction) -> Result<Option<f32>, Error> {
        if !self.has_scores {
            return Ok(if prediction.accepted {
                Some(DEFAULT_ACCEPTED_SCORE)
            } else {
                self.candidate_statistics.map(|_| DEFAULT_CANDIDATE_SCORE)
            });
        }
        validate_score(prediction)?;
        let Some(score) = prediction.score else {
            let reason = "has no score, unlike those that the refiner is fitted on";
            return Err(Error::invalid_prediction(prediction, reason));
        };
        let is_used_candidate = self
            .candidate_statistics
            .is_some_and(|statistics| score >= statistics.min_score);
        Ok((prediction.accepted || is_used_candidate).then_some(score))
    }
}
