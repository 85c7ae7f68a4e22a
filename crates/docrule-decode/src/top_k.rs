//! Top-k decoding, which selects the highest-scoring relations of each entity pair independently.

use docrule_data::{Document, Margins, Vocabulary, is_no_relation, ordered_pairs};
use docrule_eval::LabelledScore;
use rustc_hash::FxHashSet;

use crate::fact::DecodedFact;

/// The parameters of [`decode_top_k`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DecodeOptions {
    /// The maximum number of relations that are accepted for one entity pair.
    pub max_labels: usize,
    /// If set, a fact that is not accepted is returned as a candidate when its score is at least
    /// this probability, or at least 0.5.
    pub min_candidate_score: Option<f32>,
}

/// One relation of an entity pair, with its margin.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ScoredRelation {
    pub relation: u32,
    pub margin: f32,
}

/// Accepts the relations that have a positive margin and are among the `options.max_labels` largest
/// of their entity pair.
///
/// The facts are ordered by head, tail and descending margin, so the candidates of a pair follow
/// its accepted facts. A relation whose name means "no relation", such as `NA`, is never returned.
///
/// # Panics
///
/// May panic if `relations` has fewer entries than `margins` has relations.
pub fn decode_top_k(
    margins: &Margins,
    relations: &Vocabulary,
    options: DecodeOptions,
) -> Vec<DecodedFact> {
    let keeps_candidates = options.min_candidate_score.is_some();
    let min_margin = options
        .min_candidate_score
        .map_or(0.0, |score| (score / (1.0 - score)).ln().min(0.0));
    let is_eligible = |scored: &ScoredRelation| {
        scored.margin >= min_margin && !is_no_relation(relations.get_name(scored.relation))
    };
    let mut facts = Vec::new();
    let mut ranked = Vec::new();
    for (head, tail) in ordered_pairs(margins.entity_count()) {
        let eligible = enumerate_relations(margins.pair(head, tail)).filter(is_eligible);
        select_top_k(eligible, usize::MAX, &mut ranked);
        for (rank, &ScoredRelation { relation, margin }) in ranked.iter().enumerate() {
            let accepted = margin > 0.0 && rank < options.max_labels;
            if accepted || keeps_candidates {
                facts.push(DecodedFact {
                    head,
                    tail,
                    relation,
                    margin,
                    accepted,
                });
            }
        }
    }
    facts
}

/// Returns the `max_labels` largest margins of each entity pair, positive or not, with their gold
/// labels. They are the facts that top-k decoding accepts at some threshold, and so the input
/// of [`find_best_threshold`](docrule_eval::find_best_threshold).
pub fn label_top_k(
    document: &Document,
    margins: &Margins,
    relations: &Vocabulary,
    max_labels: usize,
) -> Vec<LabelledScore> {
    let gold_facts: FxHashSet<_> = document
        .facts()
        .iter()
        .filter_map(|label| Some((label.head, label.tail, relations.get_id(&label.relation)?)))
        .collect();
    let mut labelled_margins = Vec::new();
    let mut ranked = Vec::new();
    for (head, tail) in ordered_pairs(margins.entity_count()) {
        let pair_relations = enumerate_relations(margins.pair(head, tail));
        select_top_k(pair_relations, max_labels, &mut ranked);
        for scored in &ranked {
            let is_gold = gold_facts.contains(&(head, tail, scored.relation));
            labelled_margins.push(LabelledScore::new(scored.margin, is_gold));
        }
    }
    labelled_margins
}

/// Returns the `k`-th largest among `pair_margins` and the threshold class, whose margin is 0. If
/// there are fewer than `k` classes, it returns the smallest.
///
/// # Panics
///
/// Panics if `k` is 0.
pub fn find_top_k_cutoff(pair_margins: &[f32], k: usize) -> f32 {
    let threshold_class = ScoredRelation {
        relation: u32::MAX,
        margin: 0.0,
    };
    let mut ranked = Vec::new();
    let classes = enumerate_relations(pair_margins).chain([threshold_class]);
    select_top_k(classes, k, &mut ranked);
    ranked.last().expect("k must be at least 1").margin
}

/// Pairs each of one entity pair's margins with its relation id.
pub(crate) fn enumerate_relations(pair_margins: &[f32]) -> impl Iterator<Item = ScoredRelation> {
    pair_margins
        .iter()
        .enumerate()
        .map(|(index, &margin)| ScoredRelation {
            relation: index as u32,
            margin,
        })
}

/// Replaces the contents of `ranked` with the `k` of `relations` that have the largest margins, in
/// descending order. A tie goes to the lower relation id.
pub(crate) fn select_top_k(
    relations: impl Iterator<Item = ScoredRelation>,
    k: usize,
    ranked: &mut Vec<ScoredRelation>,
) {
    let compare_ranks = |first: &ScoredRelation, second: &ScoredRelation| {
        let by_margin = second.margin.total_cmp(&first.margin);
        by_margin.then(first.relation.cmp(&second.relation))
    };
    ranked.clear();
    ranked.extend(relations);
    if k < ranked.len() {
        ranked.select_nth_unstable_by(k, compare_ranks);
        ranked.truncate(k);
    }
    ranked.sort_unstable_by(compare_ranks);
}
