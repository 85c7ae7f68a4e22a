//! Finds the most probable path of each rule between each pair of a document's entities.

use docrule_rules::BodyTrie;

use crate::{
    body::Body,
    document_graph::DocumentGraph,
    queries::{FactIds, QuerySet},
};

/// A rule that predicts the relation of one query from a body.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct QueryRule {
    pub query_index: usize,
    pub body: Body,
}

/// A rule whose body has a path between the entities of a pair.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RuleMatch {
    /// The index of the rule in [`RuleIndex::rules`].
    pub rule_index: u32,
    /// The maximum, over the paths, of the product of their facts' probabilities.
    pub path_probability: f32,
}

/// The rules of all queries, indexed so that a prefix that bodies share is matched only once.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RuleIndex {
    /// The rules, sorted by query index.
    pub rules: Vec<QueryRule>,
    /// For each head entity type, the rules that have each body.
    tries: Vec<BodyTrie<Vec<TrieEntry>>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct TrieEntry {
    tail_type_id: u32,
    rule_index: u32,
}

impl RuleIndex {
    /// Indexes `rules`, which must be sorted by query index.
    pub fn new(rules: Vec<QueryRule>, query_set: &QuerySet) -> Self {
        let mut tries = vec![BodyTrie::<Vec<TrieEntry>>::default(); query_set.entity_types.len()];
        for (rule, rule_index) in rules.iter().zip(0..) {
            let [head_type_id, tail_type_id] = query_set.queries[rule.query_index].type_ids;
            let entries =
                tries[head_type_id as usize].get_or_insert_default(rule.body.iter_steps());
            entries.push(TrieEntry {
                tail_type_id,
                rule_index,
            });
        }
        Self { rules, tries }
    }

    /// Calls `visit(fact, query_index, matches)` for each query instance of `graph`. `matches` has
    /// the query's rules that have a path, sorted by rule index.
    pub fn for_each_instance(
        &self,
        graph: &DocumentGraph,
        query_set: &QuerySet,
        mut visit: impl FnMut(FactIds, usize, &[RuleMatch]),
    ) {
        let mut matches_by_tail = vec![Vec::new(); graph.entity_count()];
        for (&head_type_id, head) in graph.entity_type_ids.iter().zip(0..) {
            // An entity of an unknown type is the head of no query.
            let Some(trie) = self.tries.get(head_type_id as usize) else {
                continue;
            };
            find_matches(graph, trie, head, &mut matches_by_tail);
            for (matches, tail) in matches_by_tail.iter_mut().zip(0..) {
                if tail == head {
                    continue;
                }
                matches.sort_unstable_by_key(|rule_match| rule_match.rule_index);
                let type_ids = [head_type_id, graph.entity_type_ids[tail as usize]];
                let mut remaining_matches = &matches[..];
                for query_index in query_set.find_query_range(type_ids) {
                    let match_count = remaining_matches.partition_point(|rule_match| {
                        self.rules[rule_match.rule_index as usize].query_index == query_index
                    });
                    let (query_matches, rest) = remaining_matches.split_at(match_count);
                    let relation = query_set.queries[query_index].relation;
                    visit([head, relation, tail], query_index, query_matches);
                    remaining_matches = rest;
                }
            }
        }
    }
}

/// Overwrites `matches_by_tail` with the rules of `trie` that have a path from `head` to each
/// entity.
fn find_matches(
    graph: &DocumentGraph,
    trie: &BodyTrie<Vec<TrieEntry>>,
    head: u32,
    matches_by_tail: &mut [Vec<RuleMatch>],
) {
    matches_by_tail.iter_mut().for_each(Vec::clear);
    let min_probability = graph.min_path_probability;
    graph
        .facts
        .for_each_max_product(trie, head, min_probability, |entries, endpoints| {
            for &(tail, path_probability) in endpoints {
                let tail_type_id = graph.entity_type_ids[tail as usize];
                let applicable = entries
                    .iter()
                    .filter(|entry| entry.tail_type_id == tail_type_id);
                matches_by_tail[tail as usize].extend(applicable.map(|entry| RuleMatch {
                    rule_index: entry.rule_index,
                    path_probability,
                }));
            }
        });
}
