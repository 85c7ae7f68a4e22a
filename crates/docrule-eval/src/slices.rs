//! Counts the gold and predicted facts of each relation and slice.

use std::{cmp::Reverse, ops::AddAssign};

use docrule_data::Vocabulary;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    breakdown::{Breakdown, SubsetScores},
    gold::{FactIds, GoldIndex},
    metrics::PrecisionRecallF1,
};

#[derive(Clone, Copy, Default)]
struct FactCounts {
    gold_count: usize,
    predicted_count: usize,
    correct_count: usize,
}

/// Scores `predicted` by relation and by slice.
///
/// `relations` names the relation ids of both `gold` and `predicted`. `unmatched_relation_ids` has
/// the relation of each prediction for a document that is not in `gold`.
pub(crate) fn compute_breakdown(
    gold: &GoldIndex,
    relations: &Vocabulary,
    predicted: &FxHashSet<FactIds>,
    unmatched_relation_ids: impl Iterator<Item = u32>,
    frequent_relations: &[String],
) -> Breakdown {
    let predicted_facts = predicted.iter().map(|&fact| (fact, true));
    let missed_facts = gold
        .facts
        .keys()
        .filter(|fact| !predicted.contains(*fact))
        .map(|&fact| (fact, false));
    let mut facts = Vec::from_iter(predicted_facts.chain(missed_facts));
    // Document order gives the sentence lookups cache locality.
    facts.sort_unstable_by_key(|&([head, ..], _)| head);

    let mut counts_by_relation: FxHashMap<&str, FactCounts> = FxHashMap::default();
    let mut intra_sentence = FactCounts::default();
    let mut inter_sentence = FactCounts::default();
    let mut add_counts = |relation_id, is_intra_sentence, counts: FactCounts| {
        let relation = relations.get_name(relation_id);
        *counts_by_relation.entry(relation).or_default() += counts;
        if is_intra_sentence {
            intra_sentence += counts;
        } else {
            inter_sentence += counts;
        }
    };
    for (fact @ [head, relation_id, tail], is_predicted) in facts {
        let counts = FactCounts::from_fact(gold.facts.contains_key(&fact), is_predicted);
        add_counts(relation_id, gold.have_common_sentence(head, tail), counts);
    }
    // An unknown document has no sentences, so its predictions are inter-sentence.
    for relation_id in unmatched_relation_ids {
        add_counts(relation_id, false, FactCounts::from_fact(false, true));
    }

    let mut frequent = FactCounts::default();
    let mut long_tail = FactCounts::default();
    for (relation, &counts) in &counts_by_relation {
        if frequent_relations.iter().any(|name| name == relation) {
            frequent += counts;
        } else {
            long_tail += counts;
        }
    }

    let mut relation_counts = Vec::from_iter(counts_by_relation);
    relation_counts.sort_unstable_by_key(|&(name, counts)| (Reverse(counts.gold_count), name));
    Breakdown {
        frequent_relations: frequent_relations.to_vec(),
        slices: vec![
            frequent.to_scores("frequent"),
            long_tail.to_scores("long-tail"),
            intra_sentence.to_scores("intra-sentence"),
            inter_sentence.to_scores("inter-sentence"),
        ],
        relations: relation_counts
            .into_iter()
            .map(|(name, counts)| counts.to_scores(name))
            .collect(),
    }
}

impl FactCounts {
    fn from_fact(is_gold: bool, is_predicted: bool) -> Self {
        Self {
            gold_count: usize::from(is_gold),
            predicted_count: usize::from(is_predicted),
            correct_count: usize::from(is_gold && is_predicted),
        }
    }

    fn to_scores(self, name: &str) -> SubsetScores {
        let scores = PrecisionRecallF1::from_counts(
            self.correct_count,
            self.predicted_count,
            self.gold_count,
        );
        SubsetScores {
            name: name.to_owned(),
            gold_count: self.gold_count,
            predicted_count: self.predicted_count,
            correct_count: self.correct_count,
            precision: scores.precision,
            recall: scores.recall,
            f1: scores.f1,
        }
    }
}

impl AddAssign for FactCounts {
    fn add_assign(&mut self, other: Self) {
        self.gold_count += other.gold_count;
        self.predicted_count += other.predicted_count;
        self.correct_count += other.correct_count;
    }
}
