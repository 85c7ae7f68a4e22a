//! Converts triples to link prediction queries.

use std::collections::BTreeMap;

use docrule_rules::DirectedRelation;

/// The answers to each query `relation(start, ?)`, by directed relation and then by start entity.
pub(super) type Queries = BTreeMap<DirectedRelation, BTreeMap<u32, Vec<u32>>>;

/// Creates a query for the tail and a query for the head of each `[head, relation id, tail]`.
pub(super) fn group_queries<'a>(triples: impl IntoIterator<Item = &'a [u32; 3]>) -> Queries {
    let mut queries = Queries::new();
    let mut add_answer = |relation, start, answer| {
        let answers_by_start = queries.entry(relation).or_default();
        answers_by_start.entry(start).or_default().push(answer);
    };
    for &[head, relation_id, tail] in triples {
        let relation = DirectedRelation::forward(relation_id);
        add_answer(relation, head, tail);
        add_answer(relation.inverse(), tail, head);
    }
    queries
}
