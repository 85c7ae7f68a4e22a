//! The summary statistics above the documents.

use maud::{Html, html};

use super::view::{DocumentView, FactStatus};
use crate::statistic::{format_percentage, render_item_count, render_statistic};

/// The counts over all documents, with the facts counted by [`FactStatus`].
#[derive(Debug, Clone, Default)]
pub(super) struct Summary {
    pub document_count: usize,
    entity_count: usize,
    predicted: FactCounts,
    inferred: FactCounts,
    removed: FactCounts,
    missed: FactCounts,
    labelled: FactCounts,
}

/// The number of facts with one status, by whether they are among the gold labels.
#[derive(Debug, Clone, Copy, Default)]
struct FactCounts {
    gold: usize,
    non_gold: usize,
    /// The number of all facts, including those that were not compared with gold labels.
    total: usize,
}

/// The counts from which the micro-averaged scores of a set of accepted facts are computed.
struct EvaluationCounts {
    correct: usize,
    accepted: usize,
    gold: usize,
}

impl Summary {
    pub fn add_document(&mut self, view: &DocumentView) {
        self.document_count += 1;
        self.entity_count += view.entities.len();
        for fact in &view.facts {
            let counts = match fact.status {
                FactStatus::Predicted => &mut self.predicted,
                FactStatus::Inferred => &mut self.inferred,
                FactStatus::Removed => &mut self.removed,
                FactStatus::Missed => &mut self.missed,
                FactStatus::Labelled => &mut self.labelled,
            };
            counts.gold += usize::from(fact.is_gold == Some(true));
            counts.non_gold += usize::from(fact.is_gold == Some(false));
            counts.total += 1;
        }
    }

    /// Renders the statistics for a tab that shows `shown_count` of the documents.
    pub fn render_statistics(&self, shown_count: usize) -> Html {
        let fact_count = self.predicted.total + self.inferred.total + self.labelled.total;
        let has_changes = self.inferred.total + self.removed.total > 0;
        let refined = self.evaluate_predicted_with(self.inferred);
        let unrefined = self.evaluate_predicted_with(self.removed);
        let f1_note = has_changes.then(|| format!("from {}", unrefined.format_f1()));
        html! {
            dl.statistics {
                (render_item_count("Documents", shown_count, self.document_count))
                (render_statistic("Entities", self.entity_count, ""))
                (render_statistic("Facts", fact_count, ""))
                @if refined.gold > 0 {
                    (render_statistic("Precision", format_ratio(refined.correct, refined.accepted), ""))
                    (render_statistic("Recall", format_ratio(refined.correct, refined.gold), ""))
                    (render_statistic("F1", refined.format_f1(), &f1_note.unwrap_or_default()))
                    @if has_changes {
                        (render_change_count("Errors fixed", self.inferred.gold, self.removed.non_gold))
                        (render_change_count("Errors caused", self.inferred.non_gold, self.removed.gold))
                    }
                } @else if has_changes {
                    (render_statistic("Read", self.predicted.total, ""))
                    (render_statistic("Inferred", self.inferred.total, ""))
                }
            }
        }
    }

    /// Evaluates the union of the unchanged predictions and the `additional` facts.
    fn evaluate_predicted_with(&self, additional: FactCounts) -> EvaluationCounts {
        let correct = self.predicted.gold + additional.gold;
        EvaluationCounts {
            correct,
            accepted: correct + self.predicted.non_gold + additional.non_gold,
            gold: self.predicted.gold + self.inferred.gold + self.removed.gold + self.missed.gold,
        }
    }
}

impl EvaluationCounts {
    fn format_f1(&self) -> String {
        format_ratio(2 * self.correct, self.accepted + self.gold)
    }
}

/// Formats `numerator / denominator` as a percentage, with 0 / 0 defined as 0.
fn format_ratio(numerator: usize, denominator: usize) -> String {
    format_percentage(numerator as f64 / denominator.max(1) as f64)
}

fn render_change_count(name: &str, added_count: usize, removed_count: usize) -> Html {
    let note = format!("{added_count} added, {removed_count} removed");
    render_statistic(name, added_count + removed_count, &note)
}
