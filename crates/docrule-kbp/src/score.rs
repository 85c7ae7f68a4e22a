//! The official precision, recall and F1 of a response.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    path::Path,
};

use serde::Serialize;

use crate::{
    answer_key::{AnswerKey, Judgment},
    error::Error,
    response::Response,
    slots::Slots,
    table::for_each_row,
};

/// The slots of each query that are to be scored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SlotList {
    /// The listed pairs of a query id and a slot name.
    pub pairs: BTreeSet<(String, String)>,
    /// The 1-based numbers of the lines that were skipped as a title or a header.
    pub skipped_lines: Vec<usize>,
}

impl SlotList {
    /// Reads a file with lines such as `SF13_ENG_001:per:age`.
    ///
    /// # Errors
    /// Returns [`Error::Data`] if `path` cannot be read, [`Error::InvalidFile`] if no line names a
    /// slot, and [`Error::InvalidLine`] for a malformed line or a slot that is not in `slots`.
    pub fn read(path: &Path, slots: &Slots) -> Result<Self, Error> {
        let mut pairs = BTreeSet::new();
        let skipped_lines = for_each_row(path, "list of slots", |cells| {
            let query_and_slot = cells.join(":");
            let (query_id, slot) = slots.parse_query_and_slot(&query_and_slot)?;
            pairs.insert((query_id.to_owned(), slot.to_owned()));
            Ok(())
        })?;
        Ok(Self {
            pairs,
            skipped_lines,
        })
    }

    /// Returns whether the list has `slot` for the query `query_id`.
    pub fn contains(&self, query_id: &str, slot: &str) -> bool {
        self.pairs.contains(&(query_id.to_owned(), slot.to_owned()))
    }
}

/// The scores of a response, from 0 to 1, and the counts that they are computed from.
///
/// `Display` prints them in the layout of the tables of Bentor et al.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct ResponseScore {
    /// The sum of `correct_count` and `redundant_with_kb_count`, divided by `fill_count`.
    pub precision: f64,
    /// The sum of `correct_count` and `redundant_with_kb_count`, divided by `answer_count`.
    pub recall: f64,
    /// The harmonic mean of `precision` and `recall`.
    pub f1: f64,
    /// The number of distinct correct answers in the key.
    #[serde(rename = "answers")]
    pub answer_count: usize,
    /// The number of fills that were scored, which is the sum of the next five fields.
    #[serde(rename = "filled")]
    pub fill_count: usize,
    /// The number of correct fills that are not in the reference knowledge base.
    #[serde(rename = "correct")]
    pub correct_count: usize,
    /// The number of correct fills that are in the reference knowledge base.
    #[serde(rename = "redundant_with_kb")]
    pub redundant_with_kb_count: usize,
    /// The number of correct fills that are equivalent to an earlier fill.
    #[serde(rename = "redundant_with_response")]
    pub redundant_with_response_count: usize,
    /// The number of fills that are a part of an answer, or have extra text.
    #[serde(rename = "inexact")]
    pub inexact_count: usize,
    /// The number of fills that are wrong or were never assessed.
    #[serde(rename = "wrong")]
    pub wrong_count: usize,
    /// The part of `wrong_count` that was never assessed.
    #[serde(rename = "unassessed")]
    pub unassessed_count: usize,
    /// The number of fills that were not scored because their slot is not in the slot list.
    #[serde(rename = "unlisted")]
    pub unlisted_count: usize,
    /// The number of fills that were not scored because they follow another in a single-valued
    /// slot.
    #[serde(rename = "surplus")]
    pub surplus_count: usize,
}

impl AnswerKey {
    /// Scores `response` on the slots in `slot_list`. Without a list, it scores every slot of the
    /// key and of the response.
    pub fn score_response(
        &self,
        response: &Response,
        slot_list: Option<&SlotList>,
    ) -> ResponseScore {
        self.score_filtered(response, |query_id, slot| {
            slot_list.is_none_or(|list| list.contains(query_id, slot))
        })
    }

    /// Returns the result of [`score_response`](Self::score_response) for each slot name that has
    /// an answer or a fill.
    pub fn score_by_slot(
        &self,
        response: &Response,
        slot_list: Option<&SlotList>,
    ) -> BTreeMap<&str, ResponseScore> {
        let mut scores = BTreeMap::new();
        for (slot_name, _) in self.slots.iter() {
            let mut score = self.score_filtered(response, |query_id, slot| {
                slot == slot_name && slot_list.is_none_or(|list| list.contains(query_id, slot))
            });
            score.unlisted_count = 0;
            if score.answer_count + score.fill_count > 0 {
                scores.insert(slot_name, score);
            }
        }
        scores
    }

    /// Scores `response` on the slots for which `is_scored(query_id, slot)` is true.
    pub(crate) fn score_filtered(
        &self,
        response: &Response,
        is_scored: impl Fn(&str, &str) -> bool,
    ) -> ResponseScore {
        let mut score = ResponseScore::default();
        for ((query_id, slot), pool) in &self.pools {
            if is_scored(query_id, slot) {
                score.answer_count += pool.count_answers(self.slots.is_single_valued(slot));
            }
        }
        let mut filled_slots = HashSet::new();
        let mut found_answers = HashSet::new();
        for (row, fill) in response.fills() {
            let query_id = row.query_id.as_str();
            let slot = row.slot.as_str();
            if !is_scored(query_id, slot) {
                score.unlisted_count += 1;
                continue;
            }
            if !filled_slots.insert((query_id, slot)) && self.slots.is_single_valued(slot) {
                score.surplus_count += 1;
                continue;
            }
            score.fill_count += 1;
            let Some(assessment) = self.find_assessment(query_id, slot, fill) else {
                score.unassessed_count += 1;
                score.wrong_count += 1;
                continue;
            };
            match assessment.judgment {
                Judgment::Wrong | Judgment::Ignored => score.wrong_count += 1,
                Judgment::Inexact => score.inexact_count += 1,
                _ if !found_answers.insert((query_id, slot, assessment.class)) => {
                    score.redundant_with_response_count += 1;
                }
                Judgment::Redundant => score.redundant_with_kb_count += 1,
                Judgment::Correct => score.correct_count += 1,
            }
        }
        let true_positive_count = (score.correct_count + score.redundant_with_kb_count) as f64;
        let compute_fraction = |total: usize| true_positive_count / total.max(1) as f64;
        ResponseScore {
            precision: compute_fraction(score.fill_count),
            recall: compute_fraction(score.answer_count),
            f1: 2.0 * compute_fraction(score.fill_count + score.answer_count),
            ..score
        }
    }
}

impl fmt::Display for ResponseScore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (label, count) in [
            ("answers in the key", self.answer_count),
            ("fills in the response", self.fill_count),
            ("  correct", self.correct_count),
            (
                "  correct, and in the reference KB",
                self.redundant_with_kb_count,
            ),
            (
                "  redundant with another fill",
                self.redundant_with_response_count,
            ),
            ("  inexact", self.inexact_count),
            ("  wrong", self.wrong_count - self.unassessed_count),
            ("  never assessed, so wrong", self.unassessed_count),
        ] {
            writeln!(f, "{label:<35}{count:>7}")?;
        }
        for (label, fraction) in [
            ("precision", self.precision),
            ("recall", self.recall),
            ("F1", self.f1),
        ] {
            writeln!(f, "{label:<35}{:>7.2}", 100.0 * fraction)?;
        }
        Ok(())
    }
}
