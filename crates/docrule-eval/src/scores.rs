//! The overall scores of a list of predictions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Micro-averaged scores from 0 to 1, with the counts from which they were computed. It displays
/// the scores as percentages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The ratio `correct_count / predicted_count`, or 0 if nothing was predicted.
    pub precision: f64,
    /// The ratio `correct_count / gold_count`.
    pub recall: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
    /// The F1 that discounts the facts which also occur in training, as
    /// [`IgnDefinition`](crate::IgnDefinition) specifies. It is `None` without training documents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ign_f1: Option<f64>,
    /// The logical consistency of the predictions: for each rule that fired, the fraction of its
    /// body's entity pairs whose head is predicted, averaged over those rules. It is `None` if no
    /// rule fired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logic: Option<f64>,
    /// The fraction of the predicted evidence sentences that are gold evidence for the same fact.
    /// It is `None` unless both the gold corpus and the predictions have evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_precision: Option<f64>,
    /// The fraction of the gold evidence sentences that are predicted for the same fact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_recall: Option<f64>,
    /// The harmonic mean of evidence precision and evidence recall.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_f1: Option<f64>,
    /// The number of distinct accepted predictions.
    #[serde(rename = "predicted")]
    pub predicted_count: usize,
    /// The number of distinct accepted predictions that are gold facts.
    #[serde(rename = "correct")]
    pub correct_count: usize,
    /// The number of gold facts.
    #[serde(rename = "gold")]
    pub gold_count: usize,
    /// The number of gold documents.
    pub documents: usize,
    /// The number of gold documents that have an accepted prediction.
    #[serde(rename = "documents_predicted")]
    pub predicted_document_count: usize,
    /// The number of predictions whose relation occurs in no gold fact. They count as incorrect.
    #[serde(rename = "unknown_relations")]
    pub unknown_relation_count: usize,
    /// The number of rules whose body holds for some entity pair in the predictions.
    #[serde(rename = "rules_fired")]
    pub fired_rule_count: usize,
    /// The number of reverse rules and rules with constants, which the Logic score skips.
    #[serde(rename = "rules_left_out")]
    pub skipped_rule_count: usize,
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            correct_count,
            predicted_count,
            gold_count,
            fired_rule_count,
            ..
        } = self;
        let format_score = |name: &str, score: f64| format!("{name:<10}{:>7.2}", 100.0 * score);
        let precision = format_score("precision", self.precision);
        writeln!(
            f,
            "{precision}  {correct_count} of {predicted_count} predictions"
        )?;
        let recall = format_score("recall", self.recall);
        writeln!(f, "{recall}  {correct_count} of {gold_count} gold facts")?;
        f.write_str(&format_score("F1", self.f1))?;
        if let Some(ign_f1) = self.ign_f1 {
            write!(f, "\n{}", format_score("Ign F1", ign_f1))?;
        }
        if let Some(logic) = self.logic {
            let logic = format_score("Logic", logic);
            write!(f, "\n{logic}  rules that fired: {fired_rule_count}")?;
        }
        if let Some(evidence_f1) = self.evidence_f1 {
            let f1 = format_score("Evi F1", evidence_f1);
            let precision = 100.0 * self.evidence_precision.unwrap_or_default();
            let recall = 100.0 * self.evidence_recall.unwrap_or_default();
            write!(f, "\n{f1}  precision {precision:.2}, recall {recall:.2}")?;
        }
        Ok(())
    }
}
