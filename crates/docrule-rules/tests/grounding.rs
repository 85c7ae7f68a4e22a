//! Tests of the unweighted chain joins.

use std::collections::{BTreeMap, BTreeSet};

use docrule_rules::{Atom, DirectedRelation, Graph, PathCounter};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Returns every body of 1 to `max_length` atoms over two relations.
fn list_bodies(max_length: u32) -> Vec<Vec<DirectedRelation>> {
    let mut bodies = Vec::new();
    for length in 1..=max_length {
        for code in 0..4u32.pow(length) {
            let steps = (0..length).map(|index| DirectedRelation(code >> (2 * index) & 3));
            bodies.push(steps.collect());
        }
    }
    bodies
}

/// Generates facts over two relations and 8 entities, including self-loops and duplicates.
fn generate_facts(seed: u64) -> Vec<[u32; 3]> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..30)
        .map(|_| [8, 2, 8].map(|bound| rng.random_range(0..bound)))
        .collect()
}

#[test]
fn join_never_repeats_an_entity() {
    let graph = Graph::new([(0, "in", 2), (1, "in", 2), (1, "in", 2), (2, "near", 3)]);
    let join_body = |body: &[&str]| {
        let atoms: Vec<Atom> = body.iter().copied().map(Atom::from).collect();
        graph.join(&atoms)
    };
    assert_eq!(join_body(&["in", "~in"]), [(0, 1), (1, 0)]);
    assert_eq!(join_body(&["in", "~in", "in"]), []);
    assert_eq!(join_body(&["~near", "~in"]), [(3, 0), (3, 1)]);
    assert_eq!(join_body(&["in", "unknown"]), []);
    assert_eq!(join_body(&[]), []);
    assert_eq!(graph.fact_count(), 3);
    assert!(graph.contains(2, "near", 3));
    assert!(!graph.contains(3, "near", 2));
    assert!(!graph.contains(9, "in", 2));
}

#[test]
fn join_ignores_self_loops() {
    let graph = Graph::new([(0, "a", 0), (0, "b", 1)]);
    let body = [Atom::from("~a"), Atom::from("b")];
    assert_eq!(graph.join(&body), []);
    assert!(graph.contains(0, "a", 0));
    assert!(!graph.contains(0, "b", 0));
}

/// The graphs have hubs, so that the test covers shared rows and the two-hop cache.
#[test]
fn path_counts_match_enumeration() {
    for seed in 0..4 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut sample_entity = || {
            let bound = if rng.random_bool(0.4) { 3 } else { 90 };
            rng.random_range(0..bound)
        };
        let graph = Graph::new((0..1200).map(|_| {
            let head = sample_entity();
            let relation = ["a", "b"][sample_entity() as usize % 2];
            (head, relation, sample_entity())
        }));
        let mut counter = PathCounter::new(&graph);
        for body in list_bodies(3) {
            check_path_counts(&graph, &mut counter, &body);
        }
        check_path_counts(&graph, &mut counter, &[0, 1, 2, 1].map(DirectedRelation));
    }
}

fn check_path_counts(graph: &Graph, counter: &mut PathCounter, body: &[DirectedRelation]) {
    let mut expected = BTreeMap::new();
    for head in 0..90 {
        graph.for_each_path(head, body, |path| {
            *expected.entry((head, path[body.len()])).or_insert(0) += 1;
        });
    }
    assert!(!expected.is_empty());
    let pair_count = expected.len() as u64;
    assert!(!counter.count_paths(body, pair_count - 1, |_, _| {}));

    let mut actual = BTreeMap::new();
    let is_complete = counter.count_paths(body, pair_count, |head, endpoints| {
        assert_eq!(endpoints.endpoint_count(), endpoints.iter().count() as u64);
        let mut total_path_count = 0;
        for tail in endpoints.iter() {
            total_path_count += endpoints.get_path_count(tail);
            actual.insert((head, tail), endpoints.get_path_count(tail));
        }
        assert_eq!(endpoints.total_path_count(), total_path_count);
    });
    assert!(is_complete);
    assert_eq!(actual, expected, "{body:?}");
}

#[test]
fn walk_pairs_match_brute_force() {
    for seed in 0..8 {
        let facts = generate_facts(seed);
        let graph = Graph::from_ids(["a", "b"].into_iter().collect(), &facts);
        for body in list_bodies(3) {
            let mut expected: BTreeSet<_> = (0..8).map(|entity| (entity, entity)).collect();
            for step in &body {
                let extend_pair = |&(head, end): &(u32, u32)| {
                    let targets = (0..8).filter(|&next| facts.contains(&step.to_fact(end, next)));
                    targets.map(|target| (head, target)).collect::<Vec<_>>()
                };
                expected = expected.iter().flat_map(extend_pair).collect();
            }
            let mut actual = Vec::new();
            graph.for_each_walk_pair(&body, |head, tail| actual.push((head, tail)));
            actual.sort_unstable();
            assert!(!actual.is_empty());
            assert_eq!(actual, Vec::from_iter(expected), "{body:?}");
        }
    }
}

#[test]
fn paths_up_to_a_length_match_the_paths_of_each_body() {
    let graph = Graph::from_ids(["a", "b"].into_iter().collect(), &generate_facts(0));
    let mut path_count = 0;
    for max_length in 0..=3 {
        for start in 0..8 {
            let mut expected = Vec::new();
            for body in list_bodies(max_length) {
                graph.for_each_path(start, &body, |path| {
                    expected.push((body.clone(), path[body.len()]));
                });
            }
            let mut actual = Vec::new();
            graph.for_each_path_up_to(start, max_length as usize, |body, end| {
                actual.push((body.to_vec(), end));
            });
            expected.sort_unstable();
            actual.sort_unstable();
            assert_eq!(actual, expected);
            path_count += actual.len();
        }
    }
    assert!(path_count > 500, "only {path_count} paths were compared");
}
