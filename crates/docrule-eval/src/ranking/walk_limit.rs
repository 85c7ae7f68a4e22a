//! Rejects a rule that has too many paths to enumerate.

use docrule_data::Vocabulary;
use docrule_rules::{DirectedRelation, Graph, MAX_WALK_COUNT, PathCounter, Rule};
use rayon::prelude::*;

use super::{error::Error, predictor::ResolvedRule, queries::Queries};

/// Checks that no long rule has more than [`MAX_WALK_COUNT`] walks to enumerate for `queries`.
pub(super) fn check_walk_counts(
    graph: &Graph,
    entities: &Vocabulary,
    rules: &[Rule],
    queries: &Queries,
) -> Result<(), Error> {
    let long_rules = rules
        .par_iter()
        .filter(|rule| rule.body.len() > PathCounter::MAX_FAST_BODY_LENGTH);
    let error = long_rules.find_map_first(|rule| {
        let resolved_rule = ResolvedRule::new(rule, graph, entities)?;
        let walk_count = count_rule_walks(graph, &resolved_rule, queries);
        (walk_count > MAX_WALK_COUNT).then(|| Error::RuleTooLong {
            rule: rule.to_string(),
            walk_count,
        })
    });
    error.map_or(Ok(()), Err)
}

/// Counts the walks of the body of `rule` that answering `queries` would enumerate.
fn count_rule_walks(graph: &Graph, rule: &ResolvedRule, queries: &Queries) -> usize {
    let ResolvedRule {
        head,
        body,
        constant,
        end,
    } = rule;
    let iter_starts = |relation| {
        let answers_by_start = queries.get(&relation).into_iter().flatten();
        answers_by_start.map(|(&start, _)| start)
    };
    let reversed_body = DirectedRelation::reverse_body(body);
    let Some(constant) = constant else {
        let forward_count = graph.count_walks(iter_starts(*head), body);
        let backward_count = graph.count_walks(iter_starts(head.inverse()), &reversed_body);
        return forward_count.saturating_add(backward_count);
    };
    let is_applied = queries.contains_key(head)
        || queries
            .get(&head.inverse())
            .is_some_and(|answers_by_start| answers_by_start.contains_key(constant));
    match end {
        _ if !is_applied => 0,
        Some(end) => graph.count_walks([*end], &reversed_body),
        None => graph.count_all_walks(body),
    }
}
