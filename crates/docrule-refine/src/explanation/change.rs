//! The record of one fact that refinement added or removed.

use std::fmt;

use docrule_blp::Proof;
use serde::Serialize;

use crate::features::Evidence;

/// A fact on which the model and the refiner disagree, with the reasons for the refiner's decision.
///
/// Its `Display` form is a summary line, followed by one line per reason and by any proofs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// The title of the document.
    pub title: String,
    /// The index of the head entity.
    #[serde(rename = "h_idx")]
    pub head: usize,
    /// The index of the tail entity.
    #[serde(rename = "t_idx")]
    pub tail: usize,
    /// The name of the relation.
    #[serde(rename = "r")]
    pub relation: String,
    /// The fact as `relation(head name, tail name)`.
    #[serde(rename = "fact")]
    pub fact_text: String,
    /// Whether the fact was added or removed.
    pub action: Action,
    /// The model's score, if it gave one.
    #[serde(rename = "before")]
    pub model_score: Option<f32>,
    /// The refiner's probability.
    #[serde(rename = "after")]
    pub probability: f32,
    /// The probability above which a fact is accepted, unless a constraint overrides that.
    pub threshold: f32,
    /// The reasons, in descending order of importance. There is at least one.
    pub reasons: Vec<Reason>,
}

/// The kind of a [`Change`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// The refiner accepted a fact that the model had not accepted.
    Added,
    /// The refiner rejected a fact that the model had accepted.
    Removed,
}

/// One cause of a [`Change`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Reason {
    /// The group of features, or `None` if a constraint overrode the probability.
    pub evidence: Option<Evidence>,
    /// The contribution of those features to the fact's log-odds, relative to an average candidate.
    /// It is `None` for a constraint.
    pub log_odds: Option<f32>,
    /// A readable description of the cause.
    pub text: String,
    /// The most probable proof of the fact, if the cause is that rules derive it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self.action {
            Action::Added => "added",
            Action::Removed => "removed",
        };
        let model_output = match (self.model_score, self.action) {
            (Some(score), _) => format_percent(score),
            (None, Action::Added) => "not predicted".to_owned(),
            (None, Action::Removed) => "predicted".to_owned(),
        };
        write!(
            formatter,
            "{}: {verb} {}: {model_output} -> {} (threshold {})",
            self.title,
            self.fact_text,
            format_percent(self.probability),
            format_percent(self.threshold)
        )?;
        for reason in &self.reasons {
            let contribution = match reason.log_odds {
                Some(log_odds) => format!("{log_odds:+.1}"),
                None => "must".to_owned(),
            };
            write!(formatter, "\n  {contribution:>5}  {}", reason.text)?;
            if let Some(proof) = &reason.proof {
                for line in proof.to_string().lines() {
                    write!(formatter, "\n           {line}")?;
                }
            }
        }
        Ok(())
    }
}

/// Formats `probability` as a percentage with one decimal place.
pub(super) fn format_percent(probability: f32) -> String {
    format!("{:.1}%", 100.0 * probability)
}
