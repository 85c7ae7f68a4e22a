//! Tests of the weighted chain joins against brute force.

use std::collections::{BTreeMap, BTreeSet};

use docrule_rules::{
    BodyTrie, DirectedRelation, Graph, WeightSortedGraph, WeightedGraph, WeightedGrounding,
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

const ENTITY_COUNT: u32 = 7;
const RELATIONS: [&str; 2] = ["a", "b"];

type Body = Vec<DirectedRelation>;

/// Distinct facts without self-loops, and a trie that maps each of some bodies to itself.
struct Fixture {
    facts: Vec<[u32; 3]>,
    weights: Vec<f32>,
    bodies: BTreeSet<Body>,
    trie: BodyTrie<Body>,
}

impl Fixture {
    fn generate(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let distinct_facts: BTreeSet<[u32; 3]> = (0..40)
            .map(|_| [ENTITY_COUNT, 2, ENTITY_COUNT].map(|bound| rng.random_range(0..bound)))
            .filter(|[head, _, tail]| head != tail)
            .collect();
        let mut facts = Vec::from_iter(distinct_facts);
        facts.shuffle(&mut rng);
        // Tenths give ties, and products whose rounding depends on the order of multiplication.
        let weights = (0..facts.len())
            .map(|_| rng.random_range(0..=10) as f32 / 10.0)
            .collect();
        let mut bodies = BTreeSet::new();
        let mut trie = BodyTrie::<Body>::default();
        for length in [1, 2, 2, 3, 3, 3].repeat(4) {
            let body: Body = (0..length)
                .map(|_| DirectedRelation(rng.random_range(0..4)))
                .collect();
            *trie.get_or_insert_default(body.iter().copied()) = body.clone();
            bodies.insert(body);
        }
        Self {
            facts,
            weights,
            bodies,
            trie,
        }
    }

    fn find_fact_index(&self, fact: [u32; 3]) -> Option<usize> {
        self.facts.iter().position(|&other| other == fact)
    }

    /// Returns the end, the fact indices and the weight of every walk of `body` from `start`.
    fn list_walks(&self, start: u32, body: &[DirectedRelation]) -> Vec<(u32, Vec<u32>, f32)> {
        let Some((last_step, prefix)) = body.split_last() else {
            return vec![(start, Vec::new(), 1.0)];
        };
        let mut walks = Vec::new();
        for (source, fact_indices, weight) in self.list_walks(start, prefix) {
            for target in 0..ENTITY_COUNT {
                if let Some(index) = self.find_fact_index(last_step.to_fact(source, target)) {
                    let fact_indices = [&fact_indices[..], &[index as u32]].concat();
                    walks.push((target, fact_indices, weight * self.weights[index]));
                }
            }
        }
        walks
    }
}

#[test]
fn max_products_match_brute_force() {
    for seed in 0..10 {
        let fixture = Fixture::generate(seed);
        let graph = Graph::from_ids(RELATIONS.into_iter().collect(), &fixture.facts);
        let graph = WeightedGraph::new(graph, |fact| {
            fixture.weights[fixture.find_fact_index(fact).unwrap()]
        });
        for min_weight in [0.0, 0.1, 0.5] {
            let mut expected = Vec::new();
            let mut actual = Vec::new();
            for start in 0..ENTITY_COUNT {
                for body in &fixture.bodies {
                    let mut max_weights = BTreeMap::new();
                    for (end, _, weight) in fixture.list_walks(start, body) {
                        if weight >= min_weight {
                            let max_weight = max_weights.entry(end).or_insert(weight);
                            *max_weight = max_weight.max(weight);
                        }
                    }
                    if !max_weights.is_empty() {
                        expected.push(((start, body.clone()), Vec::from_iter(max_weights)));
                    }
                }
                graph.for_each_max_product(&fixture.trie, start, min_weight, |body, endpoints| {
                    actual.push(((start, body.clone()), endpoints.to_vec()));
                });
            }
            actual.sort_by_key(|(key, _)| key.clone());
            assert!(!expected.is_empty());
            assert_eq!(actual, expected, "seed {seed}, min_weight {min_weight}");
        }
    }
}

#[test]
fn groundings_and_their_order_match_brute_force() {
    for seed in 0..10 {
        let fixture = Fixture::generate(seed);
        for (min_fact_weight, min_chain_weight) in [(0.0, 0.0), (0.2, 0.2), (0.3, 0.5)] {
            let get_weight = |index: u32| fixture.weights[index as usize];
            let mut expected = Vec::new();
            for head in 0..ENTITY_COUNT {
                for body in fixture.bodies.iter().filter(|body| body.len() <= 2) {
                    for (tail, indices, weight) in fixture.list_walks(head, body) {
                        if indices
                            .iter()
                            .all(|&index| get_weight(index) >= min_fact_weight)
                            && (body.len() == 1 || weight >= min_chain_weight)
                            && tail != head
                        {
                            let grounding = WeightedGrounding {
                                head,
                                tail,
                                fact_indices: [indices[0], indices[body.len() - 1]],
                                weight,
                            };
                            expected.push((body.clone(), grounding));
                        }
                    }
                }
            }
            expected.sort_by_key(|(body, grounding)| {
                // The bits of non-negative floats have the order of their values.
                let [first_key, last_key] = grounding
                    .fact_indices
                    .map(|index| (u32::MAX - get_weight(index).to_bits(), index));
                (grounding.head, first_key, body.len(), last_key)
            });

            let graph = WeightSortedGraph::new(
                ENTITY_COUNT as usize,
                &fixture.facts,
                &fixture.weights,
                min_fact_weight,
            );
            let mut actual = Vec::new();
            graph.for_each_grounding(&fixture.trie, min_chain_weight, |body, grounding| {
                actual.push((body.clone(), grounding));
            });
            assert!(expected.iter().any(|(body, _)| body.len() == 2));
            assert_eq!(actual, expected, "seed {seed}");
        }
    }
}

#[test]
fn max_product_keeps_the_best_walk_to_each_endpoint() {
    let weights = BTreeMap::from([
        ([0, 0, 1], 0.5),
        ([0, 0, 2], 1.0),
        ([3, 1, 1], 1.0),
        ([3, 1, 2], 0.75),
        ([4, 1, 1], 0.25),
    ]);
    let facts: Vec<_> = weights.keys().copied().collect();
    let graph = Graph::from_ids(RELATIONS.into_iter().collect(), &facts);
    let graph = WeightedGraph::new(graph, |fact| weights[&fact]);
    let find_endpoints = |body: [DirectedRelation; 2], min_weight| {
        let mut trie = BodyTrie::<()>::default();
        trie.get_or_insert_default(body);
        let mut all_endpoints = Vec::new();
        graph.for_each_max_product(&trie, 0, min_weight, |(), endpoints| {
            all_endpoints.extend_from_slice(endpoints);
        });
        all_endpoints
    };
    let a = DirectedRelation::forward(0);
    let b = DirectedRelation::forward(1);
    assert_eq!(
        find_endpoints([a, b.inverse()], 0.0),
        [(3, 0.75), (4, 0.125)]
    );
    assert_eq!(find_endpoints([a, b.inverse()], 0.2), [(3, 0.75)]);
    assert_eq!(find_endpoints([a, a.inverse()], 0.0), [(0, 1.0)]);
    assert_eq!(find_endpoints([a, b], 0.0), []);
}
