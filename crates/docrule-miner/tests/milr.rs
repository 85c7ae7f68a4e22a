//! Tests of MILR's miner against a brute-force count over every triple of entities.

mod fixtures;

use std::collections::BTreeSet;

use docrule_data::{Corpus, Document, Label};
use docrule_miner::{Error, mine_paths};
use docrule_rules::{Atom, Direction, Rule};
use fixtures::{ENTITY_COUNT, RELATIONS, generate_corpus, has_edge, has_fact, resolve_data_path};

/// A path of one or two edges. For one edge, `intermediate` equals `end`.
struct Path {
    document_index: usize,
    start: usize,
    intermediate: usize,
    end: usize,
}

fn list_paths(documents: &[Document], body: &[&str]) -> Vec<Path> {
    let atoms: Vec<Atom> = body.iter().copied().map(Atom::from).collect();
    let paths_per_document = ENTITY_COUNT.pow(3);
    let all_paths = (0..documents.len() * paths_per_document).map(|code| Path {
        document_index: code / paths_per_document,
        start: code / ENTITY_COUNT.pow(2) % ENTITY_COUNT,
        intermediate: code / ENTITY_COUNT % ENTITY_COUNT,
        end: code % ENTITY_COUNT,
    });
    let satisfies_body = |path: &Path| {
        let document = &documents[path.document_index];
        has_edge(document, path.start, &atoms[0], path.intermediate)
            && match atoms.get(1) {
                Some(atom) => has_edge(document, path.intermediate, atom, path.end),
                None => path.intermediate == path.end,
            }
    };
    all_paths.filter(satisfies_body).collect()
}

/// Returns the text, support and total of each rule that MILR's criteria select.
fn mine_by_brute_force(
    documents: &[Document],
    min_confidence: f64,
) -> BTreeSet<(String, u64, u64)> {
    let atoms = ["a", "~a", "b", "~b", "c", "~c"];
    let mut bodies: Vec<Vec<&str>> = atoms.map(|atom| vec![atom]).into();
    for first in atoms {
        let second_atoms = atoms.into_iter().filter(|&second| second != first);
        bodies.extend(second_atoms.map(|second| vec![first, second]));
    }
    let count_facts = |atom| list_paths(documents, &[atom]).len();
    let mut rules = BTreeSet::new();
    for body in bodies {
        let paths = list_paths(documents, &body);
        let intermediates: BTreeSet<_> = paths
            .iter()
            .map(|path| (path.document_index, path.intermediate))
            .collect();
        let is_frequent = body.iter().all(|&atom| count_facts(atom) > 3)
            && (body.len() == 1 || (intermediates.len() > 3 && paths.len() > 3));
        for head in RELATIONS {
            if !is_frequent || body == [head] {
                continue;
            }
            let support = paths
                .iter()
                .filter(|path| {
                    has_fact(&documents[path.document_index], path.start, head, path.end)
                })
                .count();
            let confidence = support as f64 / paths.len() as f64;
            let coverage = support as f64 / count_facts(head) as f64;
            if confidence > 0.1 && confidence >= min_confidence && coverage > 0.008 {
                let rule = Rule::new(head, &body, Direction::Forward);
                rules.insert((rule.to_string(), support as u64, paths.len() as u64));
            }
        }
    }
    rules
}

#[test]
fn rules_and_counts_match_brute_force() {
    let mut rule_count = 0;
    for (seed, document_count, max_label_count, min_confidence) in [
        (0, 1, 16, 0.0),
        (1, 2, 12, 0.0),
        (2, 3, 60, 0.35),
        (3, 8, 24, 0.0),
        (4, 2, 30, 0.25),
    ] {
        let documents = generate_corpus(seed, document_count, max_label_count);
        let rules = mine_paths(&documents, min_confidence).unwrap().rules;
        let mut actual = BTreeSet::new();
        for rule in &rules {
            let support = rule.support.unwrap();
            let total = rule.total.unwrap();
            assert_eq!(rule.strength(), support as f64 / total as f64);
            assert!(actual.insert((rule.to_string(), support, total)));
        }
        assert_eq!(actual, mine_by_brute_force(&documents, min_confidence));
        rule_count += rules.len();
    }
    assert!(rule_count > 100, "only {rule_count} rules were compared");
}

#[test]
fn a_rule_below_the_head_coverage_threshold_is_dropped() {
    // Every document has one fact of `a`. Four of them also have a fact of `b` on the same pair.
    let mine_rule_texts = |document_count: usize| {
        let mut documents = generate_corpus(0, document_count, 2);
        for (index, document) in documents.iter_mut().enumerate() {
            let relations: &[&str] = if index < 4 { &["a", "b"] } else { &["a"] };
            let labels = relations.iter().map(|&relation| Label {
                head: 0,
                tail: 1,
                relation: relation.to_owned(),
                evidence: Vec::new(),
            });
            document.labels = Some(labels.collect());
        }
        let rules = mine_paths(&documents, 1.0).unwrap().rules;
        Vec::from_iter(rules.iter().map(Rule::to_string))
    };
    assert_eq!(mine_rule_texts(400), ["a(A,B) <= b(A,B)"]);
    assert!(mine_rule_texts(500).is_empty());
}

#[test]
fn invalid_input_is_rejected() {
    assert_eq!(mine_paths(&[], 0.9), Err(Error::NoFacts));
    let error = mine_paths(&generate_corpus(0, 1, 8), 98.0).unwrap_err();
    assert_eq!(
        error.to_string(),
        "min_confidence is 98; it must be a fraction from 0 to 1"
    );
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn dwie_rule_count_matches_the_reference_implementation() {
    let path = resolve_data_path("DOCRULE_DATA", "dwie/train_annotated.json");
    let train = Corpus::read(path).unwrap();
    assert_eq!(mine_paths(&train.documents, 0.98).unwrap().rules.len(), 90);
}
