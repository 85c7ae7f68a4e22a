//! Tests of MILR's program against exhaustive enumeration, and of its file format.

mod fixtures;
mod mutations;

use std::fs;

use docrule_data::{Document, Margins, Vocabulary, ordered_pairs};
use docrule_decode::{Error, milr::Program};
use docrule_rules::{Direction, Rule, RuleSet};
use fixtures::{create_document, create_label};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// A head entity index, a relation name and a tail entity index.
type NamedFact = (usize, &'static str, usize);

const RELATIONS: [&str; 2] = ["a", "b"];
/// The number of training facts of each relation.
const FACT_COUNTS: [usize; 2] = [1, 17];

fn create_program(rules: &[Rule], max_labels: usize) -> Program {
    let mut labels = Vec::new();
    for (relation, fact_count) in RELATIONS.into_iter().zip(FACT_COUNTS) {
        labels.extend((1..=fact_count).map(|tail| create_label(0, relation, tail)));
    }
    let train = [Document {
        labels: Some(labels),
        ..create_document(20)
    }];
    let rules = RuleSet::from(rules.to_vec());
    let relations = Vocabulary::from_iter(RELATIONS);
    Program::new(&rules, &relations, &train, max_labels).unwrap()
}

fn create_forward_rule(head: &str, body: &[&str]) -> Rule {
    Rule::new(head, body, Direction::Forward)
}

/// Lists every possible fact, in the order of the values of a [`Margins`].
fn list_facts(entity_count: usize) -> Vec<NamedFact> {
    ordered_pairs(entity_count)
        .flat_map(|(head, tail)| RELATIONS.map(|relation| (head, relation, tail)))
        .collect()
}

/// Creates margins that are -8 for every fact that is not in `overrides`.
fn create_margins(entity_count: usize, overrides: &[(NamedFact, f32)]) -> Margins {
    let get_margin = |fact| {
        let entry = overrides.iter().find(|&&(other, _)| other == fact);
        entry.map_or(-8.0, |&(_, margin)| margin)
    };
    let values = list_facts(entity_count).into_iter().map(get_margin);
    Margins::new(entity_count, RELATIONS.len(), values.collect())
}

fn solve_program(program: &Program, margins: &Margins) -> Vec<NamedFact> {
    let document = create_document(margins.entity_count());
    let predictions = program.solve(&document, margins).unwrap();
    predictions
        .iter()
        .map(|prediction| {
            let relation = RELATIONS[usize::from(prediction.relation == "b")];
            (prediction.head, relation, prediction.tail)
        })
        .collect()
}

/// Solves the published program for three entities by enumerating all subsets of the 12 facts. A
/// subset is a bit mask over [`list_facts`].
fn solve_by_enumeration(rules: &[Rule], max_labels: usize, margins: &[f32]) -> Vec<NamedFact> {
    let facts = list_facts(3);
    let get_mask = |head, relation: &str, tail| {
        let index = facts
            .iter()
            .position(|&fact| fact == (head, relation, tail));
        1_u32 << index.unwrap()
    };
    let get_third_entity = |head: usize, tail: usize| 3 - head - tail;
    let is_top_k = |index: usize| max_labels == 2 || margins[index] > margins[index ^ 1];
    let predicted: u32 = (0..12)
        .filter(|&index| margins[index] > 0.0 && is_top_k(index))
        .map(|index| 1 << index)
        .sum();
    let is_adjacent = |head, tail| {
        RELATIONS.iter().any(|relation| {
            predicted & (get_mask(head, relation, tail) | get_mask(tail, relation, head)) != 0
        })
    };
    let is_eligible = |head, tail| {
        let middle = get_third_entity(head, tail);
        is_adjacent(head, tail) || (is_adjacent(head, middle) && is_adjacent(middle, tail))
    };

    let mut implications = Vec::new();
    for rule in rules {
        for (head, tail) in ordered_pairs(3) {
            let path = match rule.body.len() {
                1 => vec![head, tail],
                _ => vec![head, get_third_entity(head, tail), tail],
            };
            let mut body = 0;
            for (atom, &[from, to]) in rule.body.iter().zip(path.array_windows()) {
                body |= if atom.is_inverse {
                    get_mask(to, &atom.relation, from)
                } else {
                    get_mask(from, &atom.relation, to)
                };
            }
            if predicted & body == body {
                implications.push((body, get_mask(head, &rule.head, tail)));
            }
        }
    }
    let is_feasible = |&subset: &u32| {
        let satisfies_rules = implications
            .iter()
            .all(|&(body, conclusion)| subset & body != body || subset & conclusion != 0);
        satisfies_rules
            && ordered_pairs(3).enumerate().all(|(index, (head, tail))| {
                let label_count = (subset >> (2 * index) & 3).count_ones() as usize;
                label_count <= max_labels && (label_count == 0 || is_eligible(head, tail))
            })
    };
    let compute_cost = |subset: u32| -> f64 {
        let compute_term = |index: usize| {
            let probability = 1.0 / (1.0 + f64::from(-margins[index]).exp());
            let prior = (FACT_COUNTS[index % 2] + 1) as f64 / 20.0;
            if subset >> index & 1 == 1 {
                -probability.ln()
            } else {
                -0.8 * (-prior.ln()).sqrt() * (1.0 - probability + 1e-5).ln()
            }
        };
        (0..12).map(compute_term).sum()
    };
    let (_, best_subset) = (0..1 << 12)
        .filter(is_feasible)
        .map(|subset| (compute_cost(subset), subset))
        .min_by(|(first, _), (second, _)| first.total_cmp(second))
        .unwrap();
    (0..12)
        .filter(|index| best_subset >> index & 1 == 1)
        .map(|index| facts[index])
        .collect()
}

#[test]
fn the_solution_matches_exhaustive_enumeration() {
    let all_rules = [
        create_forward_rule("a", &["~a"]),
        create_forward_rule("b", &["a", "~b"]),
        create_forward_rule("a", &["b", "b"]),
        create_forward_rule("b", &["a"]),
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut changed_count = 0;
    for trial in 0..80 {
        let rules = &all_rules[..trial % 5];
        let max_labels = 1 + trial % 2;
        let max_margin = [0.5, 2.0, 5.0][trial % 3];
        let values = Vec::from_iter((0..12).map(|_| rng.random_range(-3.0..max_margin)));
        let margins = Margins::new(3, 2, values.clone());
        let actual = solve_program(&create_program(rules, max_labels), &margins);
        let expected = solve_by_enumeration(rules, max_labels, &values);
        assert_eq!(actual, expected, "trial {trial}");
        let unconstrained = solve_program(&create_program(&[], max_labels), &margins);
        changed_count += usize::from(actual != unconstrained);
    }
    assert!(
        changed_count > 20,
        "the rules changed only {changed_count} solutions"
    );
}

#[test]
fn a_long_typed_rule_adds_its_head_or_drops_its_weakest_premise() {
    let first = (0, "a", 1);
    let second = (2, "b", 1);
    let third = (2, "a", 3);
    let conclusion = (0, "b", 3);
    let solve_with = |tail_type: &str, second_margin| {
        let rule = Rule {
            entity_types: Some(("even".to_owned(), tail_type.to_owned())),
            ..create_forward_rule("b", &["a", "~b", "a"])
        };
        let overrides = [
            (first, 9.0),
            (second, second_margin),
            (third, 9.0),
            (conclusion, -1.0),
        ];
        solve_program(&create_program(&[rule], 4), &create_margins(4, &overrides))
    };
    assert_eq!(solve_with("odd", 9.0), [first, conclusion, second, third]);
    assert_eq!(solve_with("odd", 2.0), [first, third]);
    assert_eq!(solve_with("even", 9.0), [first, second, third]);
}

#[test]
fn candidates_follow_the_accepted_facts_without_repeating_them() {
    let program = create_program(&[create_forward_rule("b", &["~a"])], 1);
    let overrides = [((0, "a", 1), 9.0), ((0, "b", 1), 0.5), ((1, "b", 0), -1.0)];
    let margins = create_margins(2, &overrides);
    let decode = |min_candidate_score| {
        let facts = program.decode(&create_document(2), &margins, min_candidate_score);
        Vec::from_iter(
            facts
                .unwrap()
                .iter()
                .map(|fact| (fact.margin, fact.accepted)),
        )
    };
    assert_eq!(decode(None), [(9.0, true), (-1.0, true)]);
    assert_eq!(decode(Some(0.1)), [(9.0, true), (-1.0, true), (0.5, false)]);
}

#[test]
fn unsupported_rules_are_ignored() {
    let supported_rule = create_forward_rule("a", &["a"]);
    let rules = [
        Rule::new("a", &["b"], Direction::Reverse),
        create_forward_rule("c", &["a"]),
        supported_rule.clone(),
    ];
    let program = create_program(&rules, 4);
    assert_eq!(program.rules(), [supported_rule]);
    let overrides = [
        ((0, "a", 1), f32::INFINITY),
        ((0, "b", 1), f32::NEG_INFINITY),
    ];
    let margins = create_margins(2, &overrides);
    assert_eq!(solve_program(&program, &margins), [(0, "a", 1)]);
    assert_eq!(solve_program(&program, &create_margins(0, &[])), []);
}

#[test]
fn a_dense_document_gets_a_feasible_solution_or_an_error() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let values = (0..60 * 59 * 2).map(|_| rng.random_range(-4.0..6.0));
    let document = create_document(60);
    let margins = Margins::new(60, 2, values.collect());
    let solution = create_program(&[create_forward_rule("b", &["a", "a"])], 1)
        .solution(&document, &margins)
        .unwrap();
    assert!(!solution.is_optimal && solution.predictions.len() > 1);
    for [first, second] in solution.predictions.array_windows() {
        assert_ne!((first.head, first.tail), (second.head, second.tail));
    }

    let error = create_program(&[create_forward_rule("b", &["a"; 30])], 1)
        .solve(&document, &margins)
        .unwrap_err();
    assert!(matches!(error, Error::DocumentTooLarge { .. }), "{error}");
}

#[test]
fn margins_with_another_shape_or_nan_are_rejected() {
    let get_message = |margins| {
        let result = create_program(&[], 4).solve(&create_document(2), &margins);
        result.unwrap_err().to_string()
    };
    let message = get_message(create_margins(3, &[]));
    assert!(message.ends_with("cover 3 entities and 2 relations, not 2 and 2"));
    let message = get_message(create_margins(2, &[((1, "b", 0), f32::NAN)]));
    assert!(message.ends_with("is not a number"));
}

#[test]
fn a_file_round_trips_and_a_corrupt_file_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("milr.json");
    let program = create_program(&[create_forward_rule("a", &["~b"])], 4);
    program.write(&path).unwrap();
    assert_eq!(Program::read(&path).unwrap(), program);

    let text = fs::read_to_string(&path).unwrap();
    for (original, replacement, expected) in [
        ("\"format\": 1", "\"format\": 2", "it has format 2"),
        ("\"max_labels\": 4", "\"max_labels\": 0", "at least 1"),
        ("17", "17, 3", "one count for each relation"),
        ("~b", "~c", "not a forward chain"),
    ] {
        fs::write(&path, text.replace(original, replacement)).unwrap();
        let message = Program::read(&path).unwrap_err().to_string();
        assert!(
            message.contains("milr.json") && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn a_mutated_or_truncated_file_is_rejected_or_runs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let program = create_program(&[create_forward_rule("a", &["~b", "a"])], 4);
    program.write(file.path()).unwrap();
    let text = fs::read_to_string(file.path()).unwrap();
    let truncations = (0..text.len() - 1).map(|length| text[..length].to_owned());
    let margins = create_margins(3, &[((1, "b", 0), 5.0), ((1, "a", 2), 5.0)]);
    let mut solved_count = 0;
    let mut rejected_count = 0;
    for text in mutations::mutate_json(&text).chain(truncations) {
        fs::write(file.path(), &text).unwrap();
        let result = Program::read(file.path())
            .and_then(|program| program.solution(&create_document(3), &margins));
        match result {
            Ok(solution) => {
                assert!(solution.is_optimal, "{text}");
                solved_count += 1;
            }
            Err(error) => {
                assert!(matches!(error, Error::CorruptProgram { .. }), "{error}");
                rejected_count += 1;
            }
        }
    }
    assert!(solved_count > 5, "{solved_count}");
    assert!(rejected_count > 5, "{rejected_count}");
}
