//! The distribution over rule bodies that the generator is trained to imitate for each query.

use std::collections::BTreeMap;

use docrule_data::Document;
use docrule_rules::Graph;
use rustc_hash::FxHashSet;

use crate::{
    body::{Body, SEQUENCE_LENGTH},
    queries::{Query, QuerySet},
};

/// The weight of the current distribution in [`RuleDistribution::interpolate`].
const MOMENTUM: f64 = 0.9;

/// A probability distribution over rule bodies for each query.
#[derive(Debug, Clone)]
pub(crate) struct RuleDistribution {
    /// For each query index, the probability of each body.
    pub probabilities: Vec<BTreeMap<Body, f64>>,
}

impl RuleDistribution {
    /// Counts, for each gold fact of `train`, the distinct bodies of the simple paths of gold facts
    /// from its head to its tail. The fact itself is such a path. `query_set` must be that of
    /// `train`.
    pub fn from_gold_paths(train: &[Document], query_set: &QuerySet) -> Self {
        let mut counts = vec![BTreeMap::new(); query_set.queries.len()];
        for document in train {
            let facts = query_set.get_gold_facts(document);
            let type_ids = query_set.get_entity_type_ids(document);
            let graph = Graph::from_ids(query_set.relations.clone(), &facts);
            for head_facts in facts.chunk_by(|[head, ..], [next_head, ..]| head == next_head) {
                let [head, ..] = head_facts[0];
                // Bodies are collected only for the entities that are a tail of `head_facts`.
                let mut bodies_by_tail = vec![None; type_ids.len()];
                for &[.., tail] in head_facts {
                    bodies_by_tail[tail as usize] = Some(FxHashSet::default());
                }
                graph.for_each_path_up_to(head, SEQUENCE_LENGTH, |steps, end| {
                    if let Some(bodies) = &mut bodies_by_tail[end as usize] {
                        bodies.insert(Body::new(steps));
                    }
                });
                for &fact @ [.., tail] in head_facts {
                    let query_index = query_set
                        .queries
                        .binary_search(&Query::for_fact(fact, &type_ids))
                        .expect("every training fact has a query");
                    for &body in bodies_by_tail[tail as usize].iter().flatten() {
                        *counts[query_index].entry(body).or_default() += 1.0;
                    }
                }
            }
        }
        Self::from_counts(counts)
    }

    /// Normalizes each query's `counts` to sum to 1.
    pub fn from_counts(mut counts: Vec<BTreeMap<Body, f64>>) -> Self {
        for query_counts in &mut counts {
            let total: f64 = query_counts.values().sum();
            for count in query_counts.values_mut() {
                *count /= total;
            }
        }
        Self {
            probabilities: counts,
        }
    }

    /// Returns the uniform distribution over the same bodies.
    pub fn to_uniform(&self) -> Self {
        let counts = self
            .probabilities
            .iter()
            .map(|bodies| bodies.keys().map(|&body| (body, 1.0)).collect());
        Self::from_counts(counts.collect())
    }

    /// Returns `MOMENTUM * self + (1 - MOMENTUM) * target`.
    pub fn interpolate(mut self, target: &Self) -> Self {
        for (bodies, target_bodies) in self.probabilities.iter_mut().zip(&target.probabilities) {
            for probability in bodies.values_mut() {
                *probability *= MOMENTUM;
            }
            for (&body, probability) in target_bodies {
                *bodies.entry(body).or_default() += (1.0 - MOMENTUM) * probability;
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use docrule_data::{Entity, Label, Vocabulary, Words};

    use super::*;

    fn create_document(facts: &[(usize, &str, usize)]) -> Document {
        let labels = facts.iter().map(|&(head, relation, tail)| Label {
            head,
            tail,
            relation: relation.to_owned(),
            evidence: Vec::new(),
        });
        let entity = Entity {
            mentions: Vec::new(),
        };
        Document {
            title: String::new(),
            words: Words::default(),
            entities: vec![entity; 4],
            labels: Some(labels.collect()),
        }
    }

    #[test]
    fn a_fact_counts_each_body_of_its_simple_paths_once() {
        // The paths from 0 to 1 are direct, through 2, through 3, and through both in either order.
        let facts = [
            (0, "r", 1),
            (0, "a", 2),
            (0, "a", 3),
            (1, "b", 2),
            (1, "b", 3),
            (2, "c", 3),
        ];
        let train = [create_document(&facts), create_document(&facts[..1])];
        let relations = Vocabulary::from_iter(["r", "a", "b", "c"]);
        let query_set = QuerySet::from_training_facts(&train, &relations);
        let format_first_query = |distribution: &RuleDistribution| -> Vec<String> {
            let format_entry = |(body, probability): (&Body, &f64)| {
                let atoms: Vec<_> = body
                    .to_atoms(&relations)
                    .iter()
                    .map(ToString::to_string)
                    .collect();
                format!("{} {probability:.3}", atoms.join(" "))
            };
            distribution.probabilities[0]
                .iter()
                .map(format_entry)
                .collect()
        };

        let distribution = RuleDistribution::from_gold_paths(&train, &query_set);
        assert_eq!(
            format_first_query(&distribution),
            ["r 0.400", "a ~b 0.200", "a c ~b 0.200", "a ~c ~b 0.200"]
        );
        let smoothed = distribution.clone().interpolate(&distribution.to_uniform());
        assert_eq!(
            format_first_query(&smoothed)[..2],
            ["r 0.385", "a ~b 0.205"]
        );
    }
}
