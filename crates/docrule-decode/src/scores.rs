//! The input of a decoder: a model's scores for one document.

use std::collections::HashMap;

use docrule_data::{Document, Margins, Prediction, Vocabulary, ordered_pairs};

use crate::{
    error::Error,
    fact::DecodedFact,
    top_k::{DecodeOptions, decode_top_k},
};

/// The indices of the evidence sentences of each entity pair. A key has the lower entity index
/// first, and a pair without evidence has no entry.
pub type PairEvidence = HashMap<[u32; 2], Vec<usize>>;

/// A model's scores for every relation of every ordered entity pair of one document.
#[derive(Debug, Clone, PartialEq)]
pub struct DocumentScores {
    /// Each relation's logit minus the decision threshold.
    pub margins: Margins,
    /// The evidence sentences, or `None` if the model extracts no evidence for this document.
    pub evidence: Option<PairEvidence>,
}

impl From<Margins> for DocumentScores {
    fn from(margins: Margins) -> Self {
        Self {
            margins,
            evidence: None,
        }
    }
}

impl DocumentScores {
    /// Runs [`decode_top_k`] and converts its result with [`to_predictions`](Self::to_predictions).
    ///
    /// # Panics
    ///
    /// May panic if `relations` has fewer entries than the margins have relations.
    pub fn decide(
        &self,
        document: &Document,
        relations: &Vocabulary,
        max_labels: usize,
        min_candidate_score: Option<f32>,
    ) -> Vec<Prediction> {
        let options = DecodeOptions {
            max_labels,
            min_candidate_score,
        };
        let facts = decode_top_k(&self.margins, relations, options);
        self.to_predictions(&facts, document, relations)
    }

    /// Converts `facts` to predictions, each with its relation's name, its score and, if the model
    /// extracts evidence, the evidence sentences of its entity pair.
    ///
    /// # Panics
    ///
    /// Panics if the relation id of a fact is not in `relations`.
    pub fn to_predictions(
        &self,
        facts: &[DecodedFact],
        document: &Document,
        relations: &Vocabulary,
    ) -> Vec<Prediction> {
        let convert_fact = |fact: &DecodedFact| Prediction {
            evidence: self.get_evidence(fact.head, fact.tail),
            ..fact.to_prediction(document, relations)
        };
        facts.iter().map(convert_fact).collect()
    }

    /// Subtracts `threshold` from every margin, which raises the decision threshold by as much.
    pub fn subtract_threshold(&mut self, threshold: f32) {
        for (head, tail) in ordered_pairs(self.margins.entity_count()) {
            for margin in self.margins.pair_mut(head, tail) {
                *margin -= threshold;
            }
        }
    }

    fn get_evidence(&self, head: usize, tail: usize) -> Option<Vec<usize>> {
        let pair = [head.min(tail) as u32, head.max(tail) as u32];
        let sentences = self.evidence.as_ref()?.get(&pair);
        Some(sentences.cloned().unwrap_or_default())
    }
}

/// Checks that `margins` can be decoded for `document` with `relation_count` relations.
///
/// # Errors
///
/// Returns [`Error::InvalidMargins`] if `margins` has another shape or contains NaN.
pub fn validate_margins(
    document: &Document,
    margins: &Margins,
    relation_count: usize,
) -> Result<(), Error> {
    let entity_count = document.entities.len();
    let has_nan = |(head, tail)| margins.pair(head, tail).iter().copied().any(f32::is_nan);
    let reason =
        if margins.entity_count() != entity_count || margins.relation_count() != relation_count {
            format!(
                "cover {} entities and {} relations, not {entity_count} and {relation_count}",
                margins.entity_count(),
                margins.relation_count()
            )
        } else if ordered_pairs(entity_count).any(has_nan) {
            "include a value that is not a number".to_owned()
        } else {
            return Ok(());
        };
    Err(Error::InvalidMargins {
        title: document.title.clone(),
        reason,
    })
}
