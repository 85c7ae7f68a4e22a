//! The result of end-to-end scoring.

use std::fmt;

use serde::Serialize;

use crate::metrics::PrecisionRecallF1;

/// Micro-averaged scores of extraction from raw text. It displays the scores as percentages.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct EndToEndScores {
    /// The scores of facts, after entities are matched one to one by their number of common
    /// mentions.
    #[serde(flatten)]
    pub facts: PrecisionRecallF1,
    /// The scores of facts, where two entities match only if their mentions are identical.
    #[serde(rename = "strict")]
    pub strict_facts: PrecisionRecallF1,
    /// The scores of mentions, matched by exact span.
    pub mentions: PrecisionRecallF1,
    /// The scores of mentions, matched by exact span and entity type.
    pub typed_mentions: PrecisionRecallF1,
    /// The B³ coreference scores over the mentions that are both predicted and gold.
    #[serde(rename = "grouping")]
    pub coreference: PrecisionRecallF1,
    /// The scores of entities, where two entities match only if their mentions are identical.
    pub entities: PrecisionRecallF1,
    /// The number of gold documents.
    #[serde(rename = "documents")]
    pub document_count: usize,
    /// The number of gold documents that have an extraction. The annotations of all other documents
    /// count as false negatives.
    #[serde(rename = "documents_extracted")]
    pub extracted_document_count: usize,
}

impl fmt::Display for EndToEndScores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:<16}", "")?;
        for column in ["precision", "recall", "F1"] {
            write!(f, "{column:>10}")?;
        }
        let rows = [
            ("facts", self.facts),
            ("facts, strict", self.strict_facts),
            ("mentions", self.mentions),
            ("typed mentions", self.typed_mentions),
            ("grouping (B³)", self.coreference),
            ("whole entities", self.entities),
        ];
        for (name, scores) in rows {
            write!(f, "\n{name:<16}")?;
            for score in [scores.precision, scores.recall, scores.f1] {
                write!(f, "{:>10.2}", 100.0 * score)?;
            }
        }
        Ok(())
    }
}
