//! The miner of MILR (Fan et al., 2022), which counts paths instead of distinct entity pairs.

use docrule_data::Document;
use docrule_rules::{DirectedRelation, Graph, PathCounter, Rule, RuleSet};
use rustc_hash::FxHashMap;

use crate::{error::Error, facts::Facts, options::validate_fraction, selection::sort_rules};

/// A body needs at least this many facts of each of its relations, paths, and intermediate
/// entities.
const MIN_OCCURRENCE_COUNT: u64 = 4;
/// A rule's confidence must exceed this threshold, whatever `min_confidence` is.
const CONFIDENCE_THRESHOLD: f64 = 0.1;
/// A rule's support divided by the number of its head's facts must exceed this threshold.
const HEAD_COVERAGE_THRESHOLD: f64 = 0.008;

/// How often a body of two atoms occurs.
#[derive(Default)]
struct BodyOccurrences {
    intermediate_count: u64,
    path_count: u64,
}

/// Mines forward rules of one or two atoms from the gold facts of `train`, as MILR does.
///
/// A rule's `total` is the number of its body's paths, and its `support` is the number of those
/// whose endpoints satisfy the head. A path that returns to its start counts as a counterexample.
/// `support / total` is the rule's [strength](Rule::strength()), which must be at least
/// `min_confidence`. MILR uses 0.98 on DWIE and 0.7 on DocRED.
///
/// # Errors
/// Fails if `min_confidence` is outside the range from 0 to 1, or if `train` has no facts.
pub fn mine_paths(train: &[Document], min_confidence: f64) -> Result<RuleSet, Error> {
    validate_fraction("min_confidence", min_confidence)?;
    let facts = Facts::from_documents(train);
    let graph = facts.graph();
    if graph.fact_count() == 0 {
        return Err(Error::NoFacts);
    }
    let count_facts = |relation_id| {
        let sources = graph.iter_sources(DirectedRelation::forward(relation_id));
        sources.map(|(_, targets)| targets.len() as u64).sum()
    };
    let fact_counts: Vec<u64> = (0..graph.relations().len() as u32)
        .map(count_facts)
        .collect();

    let mut path_counter = PathCounter::new(graph);
    let mut rules = Vec::new();
    for (body, total) in find_frequent_bodies(graph, &fact_counts) {
        // A rule with an inverse head equals the rule with the reversed body and a forward head.
        let mut supports = vec![0; fact_counts.len()];
        path_counter.count_paths(&body, u64::MAX, |start, endpoints| {
            for (head, tails) in graph.iter_edges(start) {
                if !head.is_inverse() {
                    let path_counts = tails.iter().map(|&tail| endpoints.get_path_count(tail));
                    supports[head.relation_id() as usize] += path_counts.sum::<u64>();
                }
            }
        });
        for (support, head_id) in supports.into_iter().zip(0..) {
            let confidence = support as f64 / total as f64;
            let head_coverage = support as f64 / fact_counts[head_id as usize] as f64;
            if body != [DirectedRelation::forward(head_id)]
                && confidence > CONFIDENCE_THRESHOLD
                && confidence >= min_confidence
                && head_coverage > HEAD_COVERAGE_THRESHOLD
            {
                rules.push(Rule {
                    head: graph.relations().get_name(head_id).to_owned(),
                    body: graph.decode_body(&body),
                    support: Some(support),
                    total: Some(total),
                    confidence: Some(confidence),
                    strength: Some(confidence),
                    ..Rule::default()
                });
            }
        }
    }
    sort_rules(&mut rules);
    let mut options = serde_json::Map::new();
    options.insert("learner".to_owned(), "paths".into());
    options.insert("min_confidence".to_owned(), min_confidence.into());
    Ok(RuleSet { rules, options })
}

/// Returns the bodies that satisfy [`MIN_OCCURRENCE_COUNT`], each with its number of paths.
/// `fact_counts` is indexed by relation id.
fn find_frequent_bodies(graph: &Graph, fact_counts: &[u64]) -> Vec<(Vec<DirectedRelation>, u64)> {
    let get_fact_count = |step: DirectedRelation| fact_counts[step.relation_id() as usize];
    let is_frequent = |step: DirectedRelation| get_fact_count(step) >= MIN_OCCURRENCE_COUNT;
    let mut occurrences_by_body: FxHashMap<[DirectedRelation; 2], BodyOccurrences> =
        FxHashMap::default();
    for intermediate in 0..graph.entity_count() as u32 {
        let iter_frequent_edges = || {
            let edges = graph.iter_edges(intermediate);
            edges.filter(|&(step, _)| is_frequent(step))
        };
        for (inverse_first_step, starts) in iter_frequent_edges() {
            let first_step = inverse_first_step.inverse();
            for (second_step, ends) in iter_frequent_edges() {
                if second_step != first_step {
                    let body = [first_step, second_step];
                    let occurrences = occurrences_by_body.entry(body).or_default();
                    occurrences.intermediate_count += 1;
                    occurrences.path_count += starts.len() as u64 * ends.len() as u64;
                }
            }
        }
    }
    let one_atom_bodies = (0..2 * fact_counts.len() as u32)
        .map(DirectedRelation)
        .filter(|&step| is_frequent(step))
        .map(|step| (vec![step], get_fact_count(step)));
    // Each intermediate entity has a path, so enough intermediates imply enough paths.
    let two_atom_bodies = occurrences_by_body
        .into_iter()
        .filter(|(_, occurrences)| occurrences.intermediate_count >= MIN_OCCURRENCE_COUNT)
        .map(|(body, occurrences)| (body.to_vec(), occurrences.path_count));
    one_atom_bodies.chain(two_atom_bodies).collect()
}
