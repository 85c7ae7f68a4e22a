//! The graph of a document's probable facts, in which rule bodies are matched.

use docrule_data::{Document, Margins, ordered_pairs};
use docrule_decode::{sigmoid, validate_margins};
use docrule_rules::{Graph, WeightedGraph};

use crate::{
    error::Error,
    queries::{FactIds, QuerySet},
};

/// The limits on the facts and paths that are considered. [`Options`](crate::Options) has fields of
/// the same names.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Pruning {
    pub min_path_probability: f32,
    pub max_facts_per_entity: usize,
}

/// A document's entities, and its facts weighted by the frozen model's probabilities.
pub(crate) struct DocumentGraph {
    pub facts: WeightedGraph,
    pub entity_type_ids: Vec<u32>,
    pub min_path_probability: f32,
}

impl DocumentGraph {
    /// Builds the graph from the frozen model's `margins`. Fails if they do not match `document`
    /// and the relations of `query_set`, or contain NaN.
    pub fn new(
        document: &Document,
        margins: &Margins,
        query_set: &QuerySet,
        pruning: Pruning,
    ) -> Result<Self, Error> {
        validate_margins(document, margins, query_set.relations.len())?;
        let entity_count = document.entities.len();
        let min_path_probability = pruning.min_path_probability;
        let min_margin = (min_path_probability / (1.0 - min_path_probability)).ln();
        let mut facts = Vec::new();
        for (head, tail) in ordered_pairs(entity_count) {
            for (&margin, relation) in margins.pair(head, tail).iter().zip(0..) {
                if margin >= min_margin {
                    facts.push([head as u32, relation, tail as u32]);
                }
            }
        }

        let get_margin = |[head, relation, tail]: FactIds| {
            margins.pair(head as usize, tail as usize)[relation as usize]
        };
        let max_fact_count = pruning.max_facts_per_entity.saturating_mul(entity_count);
        if facts.len() > max_fact_count {
            facts.select_nth_unstable_by(max_fact_count, |&first, &second| {
                let by_margin = get_margin(second).total_cmp(&get_margin(first));
                by_margin.then(first.cmp(&second))
            });
            facts.truncate(max_fact_count);
        }
        let graph = Graph::from_ids(query_set.relations.clone(), &facts);
        Ok(Self {
            facts: WeightedGraph::new(graph, |fact| sigmoid(get_margin(fact))),
            entity_type_ids: query_set.get_entity_type_ids(document),
            min_path_probability,
        })
    }

    pub fn entity_count(&self) -> usize {
        self.entity_type_ids.len()
    }
}
