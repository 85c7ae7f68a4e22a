//! Converts a refiner's reasons to those of an extraction, whose proof steps refer to facts by index.

use std::collections::HashMap;

use docrule_blp::StepKind;
use docrule_data::{Document, FactReason, Prediction, ProofStep};
use docrule_refine::{Change, Reason};

/// The identity of a fact within one document. `head` and `tail` are entity indices.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FactKey<'a> {
    pub head: usize,
    pub relation: &'a str,
    pub tail: usize,
}

impl<'a> From<&'a Prediction> for FactKey<'a> {
    fn from(prediction: &'a Prediction) -> Self {
        Self {
            head: prediction.head,
            relation: &prediction.relation,
            tail: prediction.tail,
        }
    }
}

impl<'a> From<&'a Change> for FactKey<'a> {
    fn from(change: &'a Change) -> Self {
        Self {
            head: change.head,
            relation: &change.relation,
            tail: change.tail,
        }
    }
}

pub struct ProofConverter<'a> {
    document: &'a Document,
    /// The index of each accepted fact in the extraction.
    fact_indices: HashMap<FactKey<'a>, usize>,
}

impl<'a> ProofConverter<'a> {
    /// `predictions` must be in the order of the extraction's facts.
    pub fn new(document: &'a Document, predictions: &'a [Prediction]) -> Self {
        Self {
            document,
            fact_indices: predictions.iter().map(FactKey::from).zip(0..).collect(),
        }
    }

    pub fn convert_reason(&self, reason: &Reason) -> FactReason {
        FactReason {
            text: reason.text.clone(),
            log_odds: reason.log_odds,
            proof: reason
                .proof
                .as_ref()
                .map(|proof| self.convert_step(&proof.root)),
        }
    }

    fn convert_step(&self, step: &docrule_blp::ProofStep) -> ProofStep {
        ProofStep {
            atom: step.atom.to_string(),
            weight: step.weight,
            rule: match &step.kind {
                StepKind::Rule { rule, .. } => Some(rule.clone()),
                _ => None,
            },
            fact_index: self.find_fact_index(step),
            premises: step
                .premises
                .iter()
                .map(|premise| self.convert_step(premise))
                .collect(),
        }
    }

    /// Returns the index of the accepted fact that the atom of `step` denotes, if there is one.
    fn find_fact_index(&self, step: &docrule_blp::ProofStep) -> Option<usize> {
        let [head, tail] = &step.atom.arguments[..] else {
            return None;
        };
        let key = FactKey {
            head: self.find_entity_index(head.name())?,
            relation: &step.atom.name,
            tail: self.find_entity_index(tail.name())?,
        };
        self.fact_indices.get(&key).copied()
    }

    /// Resolves a proof's `constant`: an entity's name, followed by `#` and the entity's index if an
    /// earlier entity has the same name.
    fn find_entity_index(&self, constant: &str) -> Option<usize> {
        let mut entities = self.document.entities.iter();
        entities
            .position(|entity| entity.name() == constant)
            .or_else(|| {
                let (_, index) = constant.rsplit_once('#')?;
                index.parse().ok()
            })
    }
}
