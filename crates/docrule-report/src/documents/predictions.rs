//! The predictions and refinement changes that a report shows for a corpus document.

use docrule_data::{FactReason, Prediction, ProofStep};
use serde::Deserialize;

/// A model's output for one document. Either `raw_predictions` or `changes` is enough to show what
/// refinement added and removed.
#[derive(Debug, Clone, Default)]
pub struct ReportedPredictions {
    /// The predictions after any refinement.
    pub final_predictions: Vec<Prediction>,
    /// The predictions before refinement.
    pub raw_predictions: Option<Vec<Prediction>>,
    /// The facts that refinement added or removed, with the reasons.
    pub changes: Vec<ChangeRecord>,
}

/// One line of a JSON Lines file of explanations, which is a serialized `docrule_refine::Change`.
#[derive(Debug, Clone, Deserialize)]
pub struct ChangeRecord {
    /// The title of the document.
    pub title: String,
    #[serde(rename = "h_idx")]
    pub(super) head: usize,
    #[serde(rename = "t_idx")]
    pub(super) tail: usize,
    #[serde(rename = "r")]
    pub(super) relation: String,
    pub(super) action: Action,
    #[serde(rename = "before")]
    pub(super) model_score: Option<f32>,
    #[serde(rename = "after")]
    pub(super) probability: f32,
    pub(super) reasons: Vec<ReasonRecord>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Added,
    Removed,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct ReasonRecord {
    text: String,
    log_odds: Option<f32>,
    proof: Option<ProofRecord>,
}

#[derive(Debug, Clone, Deserialize)]
struct ProofRecord {
    root: ProofStep,
}

/// The error for predictions that are inconsistent with their document or with their changes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("document {title:?}: {fact_text} {reason}")]
pub struct PredictionMismatch {
    pub(super) title: String,
    pub(super) fact_text: String,
    pub(super) reason: &'static str,
}

impl ReasonRecord {
    pub fn to_fact_reason(&self) -> FactReason {
        FactReason {
            text: self.text.clone(),
            log_odds: self.log_odds,
            proof: self.proof.as_ref().map(|proof| proof.root.clone()),
        }
    }
}
