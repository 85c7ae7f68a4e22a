//! Predicted facts, in DocRED's submission format.

use serde::{Deserialize, Deserializer, Serialize};

/// A fact that a model predicts for a document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// The document's title.
    pub title: String,
    /// The index of the head entity in the document's entities.
    #[serde(rename = "h_idx")]
    pub head: usize,
    /// The index of the tail entity in the document's entities.
    #[serde(rename = "t_idx")]
    pub tail: usize,
    /// The relation's name.
    #[serde(rename = "r")]
    pub relation: String,
    /// The probability that the fact holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    /// The indices of the sentences that support the fact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<usize>>,
    /// Whether the model accepted the fact. It is false for a candidate that was only scored.
    #[serde(
        default = "is_accepted_by_default",
        deserialize_with = "deserialize_accepted",
        skip_serializing_if = "Clone::clone"
    )]
    pub accepted: bool,
}

/// Reads `null`, which a data frame writes in the rows that lacked the key, as the default.
fn deserialize_accepted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let accepted = Option::deserialize(deserializer)?;
    Ok(accepted.unwrap_or_else(is_accepted_by_default))
}

fn is_accepted_by_default() -> bool {
    true
}
