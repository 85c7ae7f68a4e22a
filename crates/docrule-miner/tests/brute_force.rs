//! Tests of the miner against a brute-force count over every assignment of entities to variables.

mod fixtures;

use std::collections::{BTreeMap, BTreeSet};

use docrule_data::Document;
use docrule_miner::{
    Counts, Facts, Options, compute_beta_fitness, find_examples, mine, mine_facts, shards,
};
use docrule_rules::{Anchor, Argument, Atom, Direction, Rule, RuleSet};
use fixtures::{
    ENTITY_COUNT, ENTITY_TYPES, RELATIONS, create_unfiltered_options, generate_corpus, has_edge,
    has_fact,
};

/// The support, total and open-world weight of each rule, by the rule's text.
type ScoreMap = BTreeMap<String, (u64, u64, Option<f64>)>;

/// Lists every sequence of distinct entities that satisfies `body`.
fn list_paths(document: &Document, body: &[Atom]) -> Vec<Vec<usize>> {
    let mut paths: Vec<Vec<usize>> = (0..ENTITY_COUNT).map(|entity| vec![entity]).collect();
    for atom in body {
        let mut extended_paths = Vec::new();
        for path in &paths {
            for target in (0..ENTITY_COUNT).filter(|target| !path.contains(target)) {
                if has_edge(document, path[path.len() - 1], atom, target) {
                    extended_paths.push([&path[..], &[target]].concat());
                }
            }
        }
        paths = extended_paths;
    }
    paths
}

/// Returns the index of the entity `e{index}`.
fn parse_entity(name: &str) -> usize {
    name[1..].parse().unwrap()
}

/// Returns the `(head, tail)` that `rule` predicts from `path`, unless the path conflicts with the
/// rule's constants.
fn find_predicted_pair(rule: &Rule, path: &[usize]) -> Option<(usize, usize)> {
    let start = path[0];
    let end = path[path.len() - 1];
    let Some(anchor) = &rule.anchor else {
        return Some((start, end));
    };
    let constant = parse_entity(&anchor.entity);
    let end_constant = anchor.end.as_deref().map(parse_entity);
    let variables = &path[..path.len() - usize::from(end_constant.is_some())];
    if end_constant.is_some_and(|entity| entity != end) || variables.contains(&constant) {
        return None;
    }
    Some(match anchor.argument {
        Argument::First => (constant, start),
        Argument::Second => (start, constant),
    })
}

fn count_by_brute_force(documents: &[Document], rule: &Rule) -> Counts {
    let mut counts = Counts::default();
    for document in documents {
        let get_type = |entity: usize| document.entities[entity].entity_type();
        let matches_head = |&(head, tail): &(usize, usize)| {
            let matches_types = |(head_type, tail_type): &(String, String)| {
                head_type == get_type(head) && tail_type == get_type(tail)
            };
            let matches_constant = |anchor: &Anchor| match anchor.argument {
                Argument::First => head == parse_entity(&anchor.entity),
                Argument::Second => tail == parse_entity(&anchor.entity),
            };
            rule.entity_types.as_ref().is_none_or(matches_types)
                && rule.anchor.as_ref().is_none_or(matches_constant)
        };
        let is_true = |&&(head, tail): &&(usize, usize)| has_fact(document, head, &rule.head, tail);
        let has_head_relation = |&&(head, _): &&(usize, usize)| {
            (0..ENTITY_COUNT).any(|tail| has_fact(document, head, &rule.head, tail))
        };

        let substitutions: Vec<_> = list_paths(document, &rule.body)
            .iter()
            .filter_map(|path| find_predicted_pair(rule, path))
            .filter(matches_head)
            .collect();
        let body_pairs: BTreeSet<_> = substitutions.iter().copied().collect();
        let all_pairs: Vec<_> = (0..ENTITY_COUNT * ENTITY_COUNT)
            .map(|index| (index / ENTITY_COUNT, index % ENTITY_COUNT))
            .filter(matches_head)
            .collect();
        counts += Counts {
            support: body_pairs.iter().filter(is_true).count() as u64,
            body_pair_count: body_pairs.len() as u64,
            head_pair_count: all_pairs.iter().filter(is_true).count() as u64,
            known_substitution_count: substitutions.iter().filter(has_head_relation).count() as u64,
            true_substitution_count: substitutions.iter().filter(is_true).count() as u64,
        };
    }
    counts
}

/// Lists every forward chain rule of up to `max_length` atoms whose body differs from its head.
fn list_chain_rules(max_length: usize) -> Vec<Rule> {
    let atoms = ["a", "b", "c", "~a", "~b", "~c"];
    let mut rules = Vec::new();
    for length in 1..=max_length as u32 {
        for code in 0..6usize.pow(length) {
            let body: Vec<&str> = (0..length)
                .map(|index| atoms[code / 6usize.pow(index) % 6])
                .collect();
            let heads = RELATIONS.into_iter().filter(|&head| body != [head]);
            rules.extend(heads.map(|head| Rule::new(head, &body, Direction::Forward)));
        }
    }
    rules
}

/// Lists each of `rules` once for each choice of constants, except for tautologies.
fn list_anchored_rules(rules: &[Rule]) -> Vec<Rule> {
    let mut anchored_rules = Vec::new();
    for rule in rules {
        for entity in 0..ENTITY_COUNT {
            for end in (0..ENTITY_COUNT).map(Some).chain([None]) {
                for argument in [Argument::First, Argument::Second] {
                    let head_atom = Atom {
                        relation: rule.head.clone(),
                        is_inverse: argument == Argument::First,
                    };
                    if rule.body == [head_atom] && end == Some(entity) {
                        continue;
                    }
                    let anchor = Anchor {
                        argument,
                        entity: format!("e{entity}"),
                        end: end.map(|end| format!("e{end}")),
                    };
                    anchored_rules.push(Rule {
                        anchor: Some(anchor),
                        ..rule.clone()
                    });
                }
            }
        }
    }
    anchored_rules
}

fn collect_scores(rule_set: &RuleSet) -> ScoreMap {
    let mut scores = ScoreMap::new();
    for rule in &rule_set.rules {
        let support = rule.support.unwrap();
        let total = rule.total.unwrap();
        let previous = scores.insert(rule.to_string(), (support, total, rule.open_world_weight));
        assert_eq!(previous, None, "{rule} is listed twice");
    }
    scores
}

/// Returns the scores of the `rules` with non-zero support for which `is_accepted(support, total)`
/// is true. If `include_reverse` is true, it also tests the reverse of each rule.
fn compute_expected_scores(
    documents: &[Document],
    rules: &[Rule],
    include_reverse: bool,
    is_accepted: impl Fn(u64, u64) -> bool,
) -> ScoreMap {
    let mut scores = ScoreMap::new();
    for rule in rules {
        let counts = count_by_brute_force(documents, rule);
        let support = counts.support;
        if support == 0 {
            continue;
        }
        if is_accepted(support, counts.body_pair_count) {
            let weight =
                counts.true_substitution_count as f64 / counts.known_substitution_count as f64;
            let expected = (support, counts.body_pair_count, Some(weight));
            scores.insert(rule.to_string(), expected);
        }
        if include_reverse && is_accepted(support, counts.head_pair_count) {
            let reverse_rule = Rule {
                direction: Direction::Reverse,
                ..rule.clone()
            };
            let expected = (support, counts.head_pair_count, None);
            scores.insert(reverse_rule.to_string(), expected);
        }
    }
    assert!(scores.len() > 5, "the fixture yields too few rules");
    scores
}

#[test]
fn chain_rule_counts_match_brute_force() {
    for (seed, max_length) in [(0, 1), (1, 2), (2, 3), (3, 3), (4, 3), (5, 4)] {
        let corpus = generate_corpus(seed, 3, 24);
        let options = Options {
            reverse: Some(true),
            ..create_unfiltered_options(max_length)
        };
        assert_eq!(
            collect_scores(&mine(&corpus, &options).unwrap()),
            compute_expected_scores(&corpus, &list_chain_rules(max_length), true, |_, _| true)
        );
    }
}

#[test]
fn thresholds_drop_only_the_rules_below_them() {
    let corpus = generate_corpus(6, 4, 30);
    let beta_options = Options {
        max_length: 3,
        k: 0.2,
        eta: 0.8,
        ..Options::default()
    };
    let is_accepted = |support, total| compute_beta_fitness(support, total, 0.2) > 0.8;
    assert_eq!(
        collect_scores(&mine(&corpus, &beta_options).unwrap()),
        compute_expected_scores(&corpus, &list_chain_rules(3), true, is_accepted)
    );

    let confidence_options = Options {
        min_confidence: Some(0.25),
        min_support: 3,
        ..create_unfiltered_options(3)
    };
    let is_accepted = |support, total| support >= 3 && 4 * support >= total;
    assert_eq!(
        collect_scores(&mine(&corpus, &confidence_options).unwrap()),
        compute_expected_scores(&corpus, &list_chain_rules(3), false, is_accepted)
    );
}

#[test]
fn typed_rule_counts_match_brute_force() {
    let corpus = generate_corpus(7, 3, 24);
    let mut typed_rules = Vec::new();
    for rule in list_chain_rules(3) {
        for head_type in ENTITY_TYPES {
            typed_rules.extend(ENTITY_TYPES.map(|tail_type| Rule {
                entity_types: Some((head_type.into(), tail_type.into())),
                ..rule.clone()
            }));
        }
    }
    let options = Options {
        typed: true,
        reverse: Some(true),
        min_confidence: Some(0.25),
        ..create_unfiltered_options(3)
    };
    let is_accepted = |support, total| 4 * support >= total;
    assert_eq!(
        collect_scores(&mine(&corpus, &options).unwrap()),
        compute_expected_scores(&corpus, &typed_rules, true, is_accepted)
    );
}

#[test]
fn counts_of_rules_with_constants_match_brute_force() {
    let corpus = generate_corpus(8, 1, 50);
    let triples = corpus[0].facts().iter().map(|label| {
        [
            format!("e{}", label.head),
            label.relation.clone(),
            format!("e{}", label.tail),
        ]
    });
    let facts = Facts::from_triples(triples.collect());
    let identity_rules =
        RELATIONS.map(|relation| Rule::new(relation, &[relation], Direction::Forward));
    let mut rules = list_chain_rules(1);
    rules.extend(list_anchored_rules(&list_chain_rules(1)));
    rules.extend(list_anchored_rules(&identity_rules));
    let options = Options {
        constants: true,
        constants_depth: usize::MAX,
        min_confidence: Some(0.4),
        ..create_unfiltered_options(1)
    };
    let is_accepted = |support, total| 5 * support >= 2 * total;
    assert_eq!(
        collect_scores(&mine_facts(&facts, &options).unwrap()),
        compute_expected_scores(&corpus, &rules, false, is_accepted)
    );

    // Longer rules with constants are not mined, but they can be counted.
    let long_rules = list_anchored_rules(&[Rule::new("a", &["b", "~c"], Direction::Forward)]);
    let expected: Vec<_> = long_rules
        .iter()
        .map(|rule| count_by_brute_force(&corpus, rule))
        .collect();
    assert!(expected.iter().any(|counts| counts.support > 0));
    assert_eq!(shards::count(&facts, &long_rules), expected);
}

#[test]
fn each_counted_pair_has_one_example() {
    let facts = Facts::from_documents(&generate_corpus(9, 3, 24));
    for typed in [false, true] {
        let options = Options {
            typed,
            reverse: Some(true),
            ..create_unfiltered_options(2)
        };
        let rules = mine_facts(&facts, &options).unwrap().rules;
        assert!(rules.len() > 10);
        for mut rule in rules {
            // Without its counts, the rule does not limit the number of examples.
            let support = rule.support.take().unwrap() as usize;
            let total = rule.total.take().unwrap() as usize;
            let examples = find_examples(&facts, &rule, usize::MAX);
            assert_eq!(examples.supporting.len(), support);
            assert_eq!(examples.contradicting.len(), total - support);
        }
    }
}
