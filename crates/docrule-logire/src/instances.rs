//! The query instances of a labelled document, which are the extractor's training examples.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    document_graph::DocumentGraph,
    paths::{RuleIndex, RuleMatch},
    queries::{FactIds, QuerySet},
};

/// A query for one entity pair, or several such instances with the same label and matches.
pub(crate) struct QueryInstance<'a> {
    pub query_index: usize,
    /// Whether the instance is a labelled fact.
    pub is_gold: bool,
    /// The number of identical instances that this value represents.
    pub count: u32,
    pub matches: &'a [RuleMatch],
}

/// The query instances of one document under one set of rules. Most instances match no rule, and
/// those are only counted.
pub(crate) struct DocumentInstances {
    /// The weight of one instance in the document's loss.
    pub loss_weight: f32,
    instances: Vec<StoredInstance>,
    /// The concatenated matches of all instances.
    matches: Vec<RuleMatch>,
}

/// The compact form of a [`QueryInstance`].
struct StoredInstance {
    query_index: u32,
    is_gold: bool,
    count: u32,
    match_range: Range<u32>,
}

impl DocumentInstances {
    /// Creates an empty list, in which each instance will have the weight `loss_weight`.
    pub fn new(loss_weight: f32) -> Self {
        Self {
            loss_weight,
            instances: Vec::new(),
            matches: Vec::new(),
        }
    }

    /// Matches the rules in `graph`, and labels each instance by the sorted `gold_facts`. The loss
    /// is averaged over the square of the number of entities.
    pub fn from_graph(
        graph: &DocumentGraph,
        gold_facts: &[FactIds],
        rule_index: &RuleIndex,
        query_set: &QuerySet,
    ) -> Self {
        let mut instances = Self::new((graph.entity_count() as f32).powi(-2));
        let mut unmatched_counts = BTreeMap::new();
        rule_index.for_each_instance(graph, query_set, |fact, query_index, matches| {
            let is_gold = gold_facts.binary_search(&fact).is_ok();
            if matches.is_empty() {
                *unmatched_counts.entry((query_index, is_gold)).or_default() += 1;
            } else {
                instances.push(QueryInstance {
                    query_index,
                    is_gold,
                    count: 1,
                    matches,
                });
            }
        });
        for ((query_index, is_gold), count) in unmatched_counts {
            instances.push(QueryInstance {
                query_index,
                is_gold,
                count,
                matches: &[],
            });
        }
        instances.instances.shrink_to_fit();
        instances.matches.shrink_to_fit();
        instances
    }

    pub fn push(&mut self, instance: QueryInstance) {
        let first_match = self.matches.len() as u32;
        self.matches.extend_from_slice(instance.matches);
        self.instances.push(StoredInstance {
            query_index: instance.query_index as u32,
            is_gold: instance.is_gold,
            count: instance.count,
            match_range: first_match..self.matches.len() as u32,
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = QueryInstance<'_>> {
        self.instances.iter().map(|stored| QueryInstance {
            query_index: stored.query_index as usize,
            is_gold: stored.is_gold,
            count: stored.count,
            matches: &self.matches
                [stored.match_range.start as usize..stored.match_range.end as usize],
        })
    }
}
