//! Merging of inferences into a response.

use std::collections::HashMap;

use crate::{
    inference::Inference,
    names::is_word_subset,
    response::{Fill, Response, ResponseRow},
    setup::Setup,
    weights::RuleWeights,
};

/// The policy that selects which inferences are added to a response.
#[derive(Debug, Clone, PartialEq)]
pub enum Policy {
    /// Adds no inference.
    ExtractionsOnly,
    /// Adds every inference. In a single-valued slot, the most confident replaces the extraction.
    PreferInferences,
    /// Adds every inference, but in a single-valued slot it replaces only a less confident
    /// extraction.
    PreferConfidence,
    /// Adds the inferences that the weights expect to raise F1, and replaces no extraction.
    Cautious(RuleWeights),
}

impl Default for Policy {
    fn default() -> Self {
        Self::Cautious(RuleWeights::default())
    }
}

/// A response after inferences have been merged into it.
#[derive(Debug, Clone, PartialEq)]
pub struct MergedResponse {
    /// The original rows in their order, then the new rows. A fill replaces the NIL row of its
    /// slot.
    pub response: Response,
    /// The inferences that were added, with the confidence that they have in `response`.
    pub accepted: Vec<Inference>,
    /// The number of accepted inferences that replaced an extraction.
    pub replaced_count: usize,
}

impl MergedResponse {
    /// Copies `response`, with no inference added.
    pub(crate) fn new(response: &Response) -> Self {
        Self {
            response: response.clone(),
            accepted: Vec::new(),
            replaced_count: 0,
        }
    }
}

/// Adds the `inferences` that `policy` selects to a copy of `response`, by descending confidence.
///
/// An inference that duplicates an answer of its slot is skipped.
pub fn merge(
    response: &Response,
    inferences: &[Inference],
    policy: &Policy,
    setup: &Setup,
) -> MergedResponse {
    let select_candidate = |inference: &Inference| {
        let confidence = match policy {
            Policy::ExtractionsOnly => return None,
            Policy::PreferInferences | Policy::PreferConfidence => inference.fill.confidence,
            Policy::Cautious(weights) => weights.calibrate_confidence(inference)?,
        };
        let mut candidate = inference.clone();
        candidate.fill.confidence = confidence;
        Some(candidate)
    };
    let mut candidates: Vec<_> = inferences.iter().filter_map(select_candidate).collect();
    candidates.sort_by(|left, right| right.fill.confidence.total_cmp(&left.fill.confidence));
    add_inferences(
        response,
        candidates,
        setup,
        |extracted, inferred| match policy {
            Policy::PreferInferences => true,
            Policy::PreferConfidence => inferred.confidence > extracted.confidence,
            Policy::ExtractionsOnly | Policy::Cautious(_) => false,
        },
    )
}

/// The rows of one slot of one query.
#[derive(Default)]
struct SlotRows {
    row_indices: Vec<usize>,
    has_inference: bool,
}

/// Adds `candidates` to a copy of `response`, in order. In a single-valued slot that has an
/// extraction, a candidate is added only if `should_replace(extracted, inferred)` is true.
pub(crate) fn add_inferences(
    response: &Response,
    candidates: Vec<Inference>,
    setup: &Setup,
    should_replace: impl Fn(&Fill, &Fill) -> bool,
) -> MergedResponse {
    let mut merged = MergedResponse::new(response);
    let rows = &mut merged.response.rows;
    let run_id = rows
        .first()
        .map_or_else(String::new, |row| row.run_id.clone());
    let mut rows_by_slot = HashMap::<_, SlotRows>::new();
    for (row_index, row) in rows.iter().enumerate() {
        rows_by_slot
            .entry((row.query_id.clone(), row.slot.clone()))
            .or_default()
            .row_indices
            .push(row_index);
    }
    for inference in candidates {
        let Inference {
            query_id,
            slot,
            fill,
            ..
        } = &inference;
        let slot_rows = rows_by_slot
            .entry((query_id.clone(), slot.clone()))
            .or_default();
        let mut row_indices = slot_rows.row_indices.iter().copied();
        let mut existing_fills = row_indices
            .clone()
            .filter_map(|row_index| Some((row_index, rows[row_index].fill.as_ref()?)));
        if existing_fills
            .clone()
            .any(|(_, existing)| is_same_answer(&fill.filler, &existing.filler, slot, setup))
        {
            continue;
        }
        let conflicting_fill = existing_fills
            .next()
            .filter(|_| setup.slots.is_single_valued(slot));
        let overwritten_index = match conflicting_fill {
            Some((row_index, extracted))
                if !slot_rows.has_inference && should_replace(extracted, fill) =>
            {
                merged.replaced_count += 1;
                Some(row_index)
            }
            Some(_) => continue,
            None => row_indices.find(|&row_index| rows[row_index].fill.is_none()),
        };
        if let Some(row_index) = overwritten_index {
            rows[row_index].fill = Some(fill.clone());
        } else {
            slot_rows.row_indices.push(rows.len());
            rows.push(ResponseRow {
                query_id: query_id.clone(),
                slot: slot.clone(),
                run_id: run_id.clone(),
                fill: Some(fill.clone()),
            });
        }
        slot_rows.has_inference = true;
        merged.accepted.push(inference);
    }
    merged
}

/// Returns whether two fillers of `slot` are equivalent. A part of a name matches the full name
/// only for persons: `Lee` is `Ann Lee`, but `York` is not `New York`.
pub(crate) fn is_same_answer(left: &str, right: &str, slot: &str, setup: &Setup) -> bool {
    let left = setup.gazetteer.canonicalize_filler(left);
    let right = setup.gazetteer.canonicalize_filler(right);
    let is_person_slot = setup
        .slots
        .get(slot)
        .is_some_and(|slot| slot.filler_kinds == ["person"]);
    left == right
        || is_person_slot && (is_word_subset(&left, &right) || is_word_subset(&right, &left))
}
