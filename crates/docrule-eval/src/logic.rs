//! The Logic score, which measures how often predictions satisfy a list of rules.

use docrule_data::Vocabulary;
use docrule_rules::{Direction, Graph, Rule};
use rayon::prelude::*;

use crate::gold::{FactIds, GoldIndex};

/// Returns whether the Logic score is defined for `rule`: it is forward and has no constants.
pub(crate) fn is_scorable(rule: &Rule) -> bool {
    rule.direction == Direction::Forward && rule.is_chain()
}

/// Returns, for each scorable rule whose body joins some entity pair in `predicted`, the fraction
/// of those pairs for which its head is predicted too.
///
/// Unlike in mining, an entity may occur twice in a chain, and self-loops count.
pub(crate) fn compute_satisfaction_rates(
    rules: &[Rule],
    relations: &Vocabulary,
    predicted: impl Iterator<Item = FactIds>,
    gold: &GoldIndex,
) -> Vec<f64> {
    if rules.is_empty() {
        return Vec::new();
    }
    let mut facts = Vec::from_iter(predicted);
    let reversed_facts: Vec<_> = facts
        .iter()
        .filter(|&&[_, relation_id, _]| gold.is_undirected(relation_id, relations))
        .map(|&[head, relation_id, tail]| [tail, relation_id, head])
        .collect();
    facts.extend(reversed_facts);
    let graph = Graph::from_ids(relations.clone(), &facts);
    rules
        .par_iter()
        .filter(|rule| is_scorable(rule))
        .filter_map(|rule| compute_satisfaction_rate(rule, &graph, gold))
        .collect()
}

/// Returns `None` if the body of `rule` joins no pair in `graph`.
fn compute_satisfaction_rate(rule: &Rule, graph: &Graph, gold: &GoldIndex) -> Option<f64> {
    let required_types = match &rule.entity_types {
        Some((head_type, tail_type)) => Some([
            gold.type_names.get_id(head_type)?,
            gold.type_names.get_id(tail_type)?,
        ]),
        None => None,
    };
    let head_relation = graph.find_relation(&rule.head);
    let body = graph.encode_body(&rule.body)?;
    let get_type = |entity: u32| gold.type_ids[entity as usize];
    let mut pair_count = 0_u64;
    let mut satisfied_count = 0_u64;
    graph.for_each_walk_pair(&body, |head, tail| {
        if required_types.is_none_or(|types| types == [get_type(head), get_type(tail)]) {
            let is_satisfied =
                head_relation.is_some_and(|relation| graph.has_edge(head, relation, tail));
            pair_count += 1;
            satisfied_count += u64::from(is_satisfied);
        }
    });
    (pair_count > 0).then(|| satisfied_count as f64 / pair_count as f64)
}
