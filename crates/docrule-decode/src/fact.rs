//! The numeric output of a decoder.

use docrule_data::{Document, Prediction, Vocabulary};

/// A fact that a decoder accepted or kept as a candidate, identified by indices.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DecodedFact {
    /// The index of the head entity in the document.
    pub head: usize,
    /// The index of the tail entity in the document.
    pub tail: usize,
    /// The id of the relation in the model's vocabulary.
    pub relation: u32,
    /// The relation's logit minus the decision threshold.
    pub margin: f32,
    /// Whether the fact is predicted. If not, it is only a candidate for a later stage.
    pub accepted: bool,
}

impl DecodedFact {
    /// Returns the sigmoid of the margin, which is 0.5 at the decision threshold.
    pub fn score(&self) -> f32 {
        sigmoid(self.margin)
    }

    /// Converts this fact to a prediction without evidence.
    pub(crate) fn to_prediction(self, document: &Document, relations: &Vocabulary) -> Prediction {
        Prediction {
            title: document.title.clone(),
            head: self.head,
            tail: self.tail,
            relation: relations.get_name(self.relation).to_owned(),
            score: Some(self.score()),
            evidence: None,
            accepted: self.accepted,
        }
    }
}

/// Converts `log_odds` to a probability.
#[inline]
pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
