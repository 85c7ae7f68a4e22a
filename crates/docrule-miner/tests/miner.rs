//! Tests of the miner's weights, learners, limits and dependencies.

mod fixtures;

use std::process::Command;

use docrule_data::Corpus;
use docrule_miner::{Error, Facts, Learner, Options, find_examples, mine, mine_facts, score_rules};
use docrule_rules::{Direction, Rule, RuleSet};
use fixtures::{
    create_unfiltered_options, find_rule, generate_corpus, parse_graph, resolve_data_path,
};

const FAMILY_TRIPLES: &str = "ann child bo, bo parent ann, ann child cy, ann child di, \
                              di parent ed, ed child fay, fay parent ed";

#[test]
fn open_world_weight_ignores_subjects_without_the_head_relation() {
    let facts = parse_graph(FAMILY_TRIPLES);
    let rule_set = mine_facts(&facts, &create_unfiltered_options(1)).unwrap();
    let rule = find_rule(&rule_set, "parent(A,B) <= child(B,A)");
    assert_eq!(rule.confidence, Some(0.5));
    assert_eq!(rule.head_coverage, Some(2.0 / 3.0));
    assert_eq!(rule.open_world_weight, Some(2.0 / 3.0));
    assert_eq!(rule.weight(), 2.0 / 3.0);
    assert_eq!(rule.strength(), 0.5);

    for (min_open_world, min_head_coverage, expected_count) in
        [(0.7, 0.0, 0), (0.6, 0.0, 2), (0.0, 0.6, 1)]
    {
        let options = Options {
            min_open_world,
            min_head_coverage,
            ..create_unfiltered_options(1)
        };
        let rules = mine_facts(&facts, &options).unwrap().rules;
        assert_eq!(rules.len(), expected_count, "{options}");
    }
}

#[test]
fn weight_on_a_corpus_is_the_smoothed_confidence() {
    let options = Options {
        k: 0.05,
        ..Options::default()
    };
    let rule_set = mine(&generate_corpus(0, 5, 20), &options).unwrap();
    let rule = &rule_set.rules[0];
    let expected = (rule.support.unwrap() + 1) as f64 / (rule.total.unwrap() + 2) as f64;
    assert_eq!(rule.weight(), expected);
    assert_eq!(Some(rule.strength()), rule.fitness);
}

#[test]
fn score_rules_keeps_every_rule() {
    let create_rule = |body| Rule {
        weight: Some(0.3),
        ..Rule::new("parent", body, Direction::Forward)
    };
    let rules = vec![
        create_rule(&["~child"]),
        create_rule(&["child"]),
        create_rule(&["unknown", "child"]),
    ];
    let rule_set = score_rules(&parse_graph(FAMILY_TRIPLES), rules, &Options::default()).unwrap();
    let totals_and_weights: Vec<_> = rule_set
        .rules
        .iter()
        .map(|rule| (rule.total.unwrap(), rule.weight()))
        .collect();
    assert_eq!(
        totals_and_weights,
        [(4, 2.0 / 3.0), (4, 1.0 / 6.0), (0, 0.3)]
    );
}

#[test]
fn examples_display_entity_names() {
    let rule = Rule::new("parent", &["~child"], Direction::Forward);
    assert_eq!(
        find_examples(&parse_graph(FAMILY_TRIPLES), &rule, 1).to_string(),
        "  + child(ann, bo), and parent(bo, ann)\n  - child(ann, cy), but not parent(cy, ann)\n"
    );
}

#[test]
fn online_learner_finds_rules_per_batch_and_counts_them_on_all_facts() {
    let facts = parse_graph(
        "z born pe, z lives pe, a born pe, a lives pe, b born cl, a wife z, z husband a",
    );
    let mine_rule_texts = |batch_size, min_support| {
        let options = Options {
            learner: Learner::Online,
            max_length: 1,
            batch_size,
            min_support,
            ..Options::default()
        };
        let rules = mine_facts(&facts, &options).unwrap().rules;
        rules
            .iter()
            .map(|rule| format!("{rule} {}", rule.total.unwrap()))
            .collect::<Vec<_>>()
    };
    // `born` is the more frequent relation, so it is not a head. With a batch size of 4, the facts
    // of `a` and of `z` are in different batches.
    assert_eq!(mine_rule_texts(4, 1), ["lives(A,B) <= born(A,B) 3"]);
    assert_eq!(mine_rule_texts(7, 1).len(), 3);
    assert_eq!(mine_rule_texts(7, 2), ["lives(A,B) <= born(A,B) 3"]);
    assert_eq!(mine_rule_texts(1, 1), [""; 0]);
}

#[test]
fn a_rule_with_constants_must_be_top_ranked_for_some_fact() {
    let facts = parse_graph(
        "a speaks fr, b speaks fr, a in paris, b in paris, a born lyon, b born lyon, c born lyon, \
         a likes brie",
    );
    let mine_bodies = |constants_depth| {
        let options = Options {
            constants: true,
            constants_depth,
            ..create_unfiltered_options(1)
        };
        let rules = mine_facts(&facts, &options).unwrap().rules;
        rules
            .iter()
            .map(Rule::to_string)
            .filter_map(|text| Some(text.strip_prefix("speaks(A,fr) <= ")?.to_owned()))
            .collect::<Vec<_>>()
    };
    // `born` scores lower than `in`, but it is the only relation that predicts a fact for `c`.
    assert_eq!(mine_bodies(1), ["in(A,C)", "born(A,C)"]);
    assert_eq!(
        mine_bodies(2),
        ["in(A,C)", "in(A,paris)", "born(A,C)", "born(A,lyon)"]
    );
    assert_eq!(mine_bodies(9).len(), 6);
}

#[test]
fn result_is_independent_of_the_thread_count() {
    let corpus = generate_corpus(2, 200, 20);
    let mine_with_threads = |thread_count| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .unwrap();
        pool.install(|| mine(&corpus, &create_unfiltered_options(3)).unwrap())
    };
    let expected = mine_with_threads(1);
    assert!(expected.rules.len() > 100);
    assert_eq!(mine_with_threads(5), expected);
}

/// Enumerating the 10¹⁰ pairs of these bodies would take far longer than any test run.
#[test]
fn pairs_through_a_hub_are_counted_without_enumeration() {
    const PERSON_COUNT: u64 = 100_000;
    let triples = (0..PERSON_COUNT).flat_map(|index| {
        let next_person = format!("p{}", (index + 1) % PERSON_COUNT);
        [["in", "hub"], ["likes", "tea"], ["knows", &next_person]]
            .map(|[relation, object]| [format!("p{index}"), relation.into(), object.into()])
    });
    let facts = Facts::from_triples(triples.collect());
    let rule_set = mine_facts(&facts, &create_unfiltered_options(3)).unwrap();
    for (text, pairs_per_person) in [
        ("knows(A,B) <= in(A,C), in(B,C)", PERSON_COUNT - 1),
        ("likes(A,B) <= in(A,C), in(D,C), likes(D,B)", 1),
        (
            "knows(A,B) <= in(A,C), in(D,C), knows(B,D)",
            PERSON_COUNT - 2,
        ),
    ] {
        let rule = find_rule(&rule_set, text);
        assert_eq!(rule.support, Some(PERSON_COUNT), "{text}");
        assert_eq!(rule.total, Some(PERSON_COUNT * pairs_per_person), "{text}");
    }
}

#[test]
fn invalid_options_are_rejected() {
    let get_error = |options| mine_facts(&parse_graph(FAMILY_TRIPLES), &options).unwrap_err();
    let percentage_options = Options {
        k: 90.0,
        ..create_unfiltered_options(1)
    };
    assert_eq!(
        get_error(percentage_options),
        Error::InvalidFraction {
            name: "k",
            value: 90.0
        }
    );
    assert_eq!(
        get_error(create_unfiltered_options(0)),
        Error::ZeroOption("max_length")
    );
    assert_eq!(
        get_error(create_unfiltered_options(99)),
        Error::MaxLengthTooLarge {
            max_length: 99,
            relation_count: 2,
            limit: 27
        }
    );
    let typed_options = Options {
        typed: true,
        ..create_unfiltered_options(1)
    };
    assert_eq!(get_error(typed_options), Error::TypesRequireCorpus);
    assert_eq!(mine(&[], &Options::default()), Err(Error::NoFacts));
    assert!(serde_json::from_str::<Options>(r#"{"etta": 0.5}"#).is_err());
}

#[test]
fn long_bodies_with_too_many_paths_are_rejected() {
    let triples = (0..9999).map(|index| ["hub".into(), "has".into(), index.to_string()]);
    let star_graph = Facts::from_triples(triples.collect());
    assert!(matches!(
        mine_facts(&star_graph, &create_unfiltered_options(5)),
        Err(Error::TooManyPaths { .. })
    ));
    let body = ["has", "~has", "has", "~has", "has"];
    let rule = Rule::new("has", &body, Direction::Forward);
    assert!(matches!(
        score_rules(&star_graph, vec![rule], &create_unfiltered_options(1)),
        Err(Error::RuleTooLong { .. })
    ));
}

#[test]
fn miner_depends_on_no_tensor_tokenizer_or_network_crate() {
    let output = Command::new(env!("CARGO"))
        .args("tree --offline --package docrule-miner --edges normal".split(' '))
        .output()
        .unwrap();
    let tree = String::from_utf8(output.stdout).unwrap();
    assert!(tree.contains("statrs"), "{tree}");
    for name in ["candle", "tokenizers", "ureq", "reqwest", "hyper", "hf-hub"] {
        assert!(!tree.contains(&format!("── {name}")), "{tree}");
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn dwie_rules_match_the_reference() {
    let train_path = resolve_data_path("DOCRULE_DATA", "dwie/train_annotated.json");
    let documents = Corpus::read(train_path).unwrap().documents;
    let expected = RuleSet::read(&resolve_data_path("DOCRULE_CASES", "dwie-rules.json")).unwrap();
    let actual = mine(&documents, &Options::default()).unwrap();
    assert_eq!(actual.rules.len(), expected.rules.len());
    for expected_rule in &expected.rules {
        let rule = find_rule(&actual, &expected_rule.to_string());
        assert_eq!(rule.support, expected_rule.support, "{rule}");
        assert_eq!(rule.total, expected_rule.total, "{rule}");
        let difference = rule.strength() - expected_rule.strength();
        assert!(difference.abs() < 1e-8, "{rule}");
    }

    let unfiltered = mine(&documents, &create_unfiltered_options(2)).unwrap();
    assert_eq!(unfiltered.rules.len(), 819);

    // The authors' implementation uses entity types, and snaps `k` to a grid, so 0.9 becomes 91/99.
    let options = Options {
        typed: true,
        k: 91.0 / 99.0,
        ..Options::default()
    };
    let typed_rules = mine(&documents, &options).unwrap().rules;
    let forward_count = typed_rules
        .iter()
        .filter(|rule| rule.direction == Direction::Forward)
        .count();
    assert_eq!(forward_count, 76);
    assert_eq!(typed_rules.len() - forward_count, 22);
}
