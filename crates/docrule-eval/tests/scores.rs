//! Tests of the scorer against manually derived scores.

use docrule_data::{Document, Entity, Label, Mention, Prediction, Words};
use docrule_eval::{Error, IgnDefinition, Scorer, Scores};
use docrule_rules::{Direction, Rule, RuleSet};

/// Creates a document with `(head, relation, tail)` facts. Each of `entities` is a list of mention
/// names separated by `|`, and the type of a mention is the first letter of its name.
fn create_document(title: &str, entities: &[&str], facts: &[(usize, &str, usize)]) -> Document {
    let create_mention = |name: &str| Mention {
        name: name.to_owned(),
        entity_type: name[..1].to_owned(),
        word_span: 0..1,
        char_span: None,
    };
    let create_entity = |names: &&str| Entity {
        mentions: names.split('|').map(create_mention).collect(),
    };
    let create_label = |&(head, relation, tail): &(usize, &str, usize)| Label {
        head,
        tail,
        relation: relation.to_owned(),
        evidence: Vec::new(),
    };
    Document {
        title: title.to_owned(),
        words: Words::from_sentences([["word"]]),
        entities: entities.iter().map(create_entity).collect(),
        labels: Some(facts.iter().map(create_label).collect()),
    }
}

/// Creates accepted predictions from `(title, head, relation, tail)` tuples.
fn create_predictions(facts: &[(&str, usize, &str, usize)]) -> Vec<Prediction> {
    let create_prediction =
        |&(title, head, relation, tail): &(&str, usize, &str, usize)| Prediction {
            title: title.to_owned(),
            head,
            tail,
            relation: relation.to_owned(),
            score: None,
            evidence: None,
            accepted: true,
        };
    facts.iter().map(create_prediction).collect()
}

fn create_gold_corpus() -> Vec<Document> {
    vec![
        create_document(
            "a",
            &["Ann|she", "Lima", "Peru"],
            &[(0, "in", 1), (1, "in", 2), (0, "in", 2)],
        ),
        create_document(
            "b",
            &["Bo", "Oslo", "Norway"],
            &[(0, "in", 1), (1, "in", 2)],
        ),
    ]
}

#[track_caller]
fn assert_near(actual: Option<f64>, expected: f64) {
    assert!(
        (actual.unwrap() - expected).abs() < 1e-12,
        "{actual:?} is not {expected}"
    );
}

#[test]
fn f1_and_both_ign_f1_definitions_match_manual_counts() {
    // Training contains a(0,1), through its second mention, and b(1,2). Case and direction must
    // match.
    let names = ["she", "Lima", "peru", "Oslo", "Norway", "Bo"];
    let train = create_document(
        "t",
        &names,
        &[(0, "in", 1), (1, "in", 2), (3, "in", 4), (3, "in", 5)],
    );
    let mut predictions = create_predictions(&[
        ("b", 1, "in", 2),
        ("a", 0, "in", 1),
        ("a", 0, "in", 1),
        ("a", 1, "in", 2),
        ("a", 2, "in", 1),
        ("b", 0, "near", 1),
    ]);
    predictions[0].accepted = false;
    let scorer = Scorer::new(&create_gold_corpus())
        .unwrap()
        .with_train(&[train]);
    let scores = scorer.score(&predictions).unwrap();
    assert_eq!(scores.correct_count, 2);
    assert_eq!(scores.predicted_count, 4);
    assert_eq!(scores.gold_count, 5);
    assert_eq!(scores.precision, 0.5);
    assert_eq!(scores.recall, 0.4);
    assert_eq!(scores.unknown_relation_count, 1);
    assert_near(Some(scores.f1), 4.0 / 9.0);
    assert_near(scores.ign_f1, 2.0 / (3.0 + 2.5));
    let scores = scorer
        .with_ign_definition(IgnDefinition::Logire)
        .score(&predictions)
        .unwrap();
    assert_near(scores.ign_f1, 2.0 / (2.0 + 3.0));
}

#[test]
fn logic_is_a_mean_over_the_rules_that_fire() {
    let create_rule = |head, body| Rule::new(head, body, Direction::Forward);
    let rules = RuleSet::from(vec![
        // a(0,2) satisfies it and b(0,2) does not.
        create_rule("in", &["in", "in"]),
        // Two paths join a(0,0), and h = t counts: 6 pairs in all, of which a(0,1) satisfies it.
        create_rule("in", &["in", "~in"]),
        // Only b(0,2) has these types.
        Rule {
            entity_types: Some(("B".into(), "N".into())),
            ..create_rule("in", &["in", "in"])
        },
        create_rule("in", &["never"]),
        Rule::new("in", &["in", "in"], Direction::Reverse),
    ]);
    let predictions = create_predictions(&[
        ("a", 0, "in", 1),
        ("a", 1, "in", 2),
        ("a", 0, "in", 2),
        ("b", 0, "in", 1),
        ("b", 1, "in", 2),
    ]);
    let scorer = Scorer::new(&create_gold_corpus())
        .unwrap()
        .with_rules(&rules)
        .with_train(&[]);
    let scores = scorer.score(&predictions).unwrap();
    assert_near(scores.logic, (1.0 / 2.0 + 1.0 / 6.0 + 0.0) / 3.0);
    assert_eq!(scores.fired_rule_count, 3);
    assert_eq!(scores.skipped_rule_count, 1);

    let empty_scores = scorer.score(&[]).unwrap();
    assert_eq!(empty_scores.f1, 0.0);
    assert_eq!(empty_scores.ign_f1, Some(0.0));
    assert_eq!(empty_scores.logic, None);
}

#[test]
fn logic_follows_self_loops() {
    let rules = RuleSet::from(vec![Rule::new("near", &["in", "from"], Direction::Forward)]);
    // The body joins a(0,1) through a loop alone, b(0,0) through two, and b(0,2) in two ways.
    let predictions = create_predictions(&[
        ("a", 0, "in", 0),
        ("a", 0, "from", 1),
        ("a", 0, "near", 1),
        ("b", 0, "in", 0),
        ("b", 0, "in", 1),
        ("b", 0, "from", 0),
        ("b", 0, "from", 2),
        ("b", 1, "from", 2),
    ]);
    let scorer = Scorer::new(&create_gold_corpus())
        .unwrap()
        .with_rules(&rules);
    assert_near(scorer.score(&predictions).unwrap().logic, 1.0 / 3.0);
}

#[test]
fn a_training_fact_is_discounted_in_every_gold_document() {
    let create_lima_document = |title| create_document(title, &["Lima", "Peru"], &[(0, "in", 1)]);
    let gold = [
        create_lima_document("x"),
        create_lima_document("y"),
        create_gold_corpus().remove(1),
    ];
    let scorer = Scorer::new(&gold)
        .unwrap()
        .with_train(&[create_lima_document("t"), create_lima_document("u")]);
    let predictions = create_predictions(&[("y", 0, "in", 1), ("b", 0, "in", 1)]);
    // Precision is 1, and recall is one of b's two facts.
    let scores = scorer
        .with_ign_definition(IgnDefinition::Logire)
        .score(&predictions)
        .unwrap();
    assert_near(scores.ign_f1, 2.0 / 3.0);
}

#[test]
fn invalid_gold_documents_and_mismatched_predictions_are_rejected() {
    let scorer = Scorer::new(&create_gold_corpus()).unwrap();
    let with_unknown_title = create_predictions(&[("a", 0, "in", 1), ("c", 0, "in", 1)]);
    assert!(matches!(
        scorer.score(&with_unknown_title),
        Err(Error::UnknownTitles {
            unknown_count: 1,
            ..
        })
    ));
    let out_of_range = scorer.score(&create_predictions(&[("b", 0, "in", 3)]));
    assert!(matches!(
        out_of_range,
        Err(Error::EntityOutOfRange {
            prediction_number: 1,
            index: 3,
            ..
        })
    ));

    let lenient_scorer = scorer.with_unknown_titles_allowed(true);
    assert_eq!(
        lenient_scorer.score(&with_unknown_title).unwrap().precision,
        0.5
    );
    assert!(matches!(
        lenient_scorer.score(&with_unknown_title[1..]),
        Err(Error::UnknownTitles { .. })
    ));

    let unlabelled = Document {
        labels: None,
        ..create_gold_corpus().remove(0)
    };
    assert!(matches!(
        Scorer::new(&[unlabelled]),
        Err(Error::Unlabelled { .. })
    ));
    assert!(matches!(
        Scorer::new(&[create_document("a", &["Ann"], &[])]),
        Err(Error::NoFacts { .. })
    ));
    assert!(matches!(
        Scorer::new(&[create_gold_corpus(), create_gold_corpus()].concat()),
        Err(Error::DuplicateTitle { .. })
    ));
}

/// In `a`, Ann and Lima share the first sentence, and Peru has the second. `b` is one sentence.
fn create_gold_corpus_with_sentences(sentences: &[&str]) -> Vec<Document> {
    let mut gold = create_gold_corpus();
    gold[0].words = Words::from_sentences(sentences.iter().map(|sentence| sentence.split(' ')));
    gold[0].entities[1].mentions[0].word_span = 1..2;
    gold[0].entities[2].mentions[0].word_span = 3..4;
    let labels = gold[0].labels.as_mut().unwrap();
    labels[0].evidence = vec![0];
    labels[1].evidence = vec![0, 1];
    labels[2].evidence = vec![1, 0];
    labels[2].relation = "from".to_owned();
    gold
}

#[test]
fn evidence_is_correct_only_for_correct_facts() {
    let without_evidence = create_predictions(&[
        ("a", 0, "in", 1),
        ("a", 1, "in", 2),
        ("a", 2, "in", 0),
        ("a", 1, "in", 2),
    ]);
    let mut with_evidence = without_evidence.clone();
    // The last prediction duplicates the second, so its evidence does not count.
    for (prediction, evidence) in
        with_evidence
            .iter_mut()
            .zip([vec![0, 1, 0], vec![1], vec![0], vec![0, 1]])
    {
        prediction.evidence = Some(evidence);
    }
    let scorer = Scorer::new(&create_gold_corpus_with_sentences(&["Ann Lima .", "Peru"])).unwrap();
    let scores = scorer.score(&with_evidence).unwrap();
    assert_eq!(scores.evidence_precision, Some(0.5));
    assert_eq!(scores.evidence_recall, Some(0.4));
    assert_near(scores.evidence_f1, 4.0 / 9.0);

    assert_eq!(scorer.score(&without_evidence).unwrap().evidence_f1, None);
    let single_sentence_scorer =
        Scorer::new(&create_gold_corpus_with_sentences(&["Ann Lima . Peru"])).unwrap();
    assert_eq!(
        single_sentence_scorer
            .score(&with_evidence)
            .unwrap()
            .evidence_f1,
        None
    );
}

#[test]
fn breakdown_filters_both_gold_facts_and_predictions() {
    let predictions = create_predictions(&[
        ("a", 0, "in", 1),
        ("a", 0, "in", 1),
        ("a", 0, "from", 2),
        ("a", 2, "in", 1),
        ("b", 0, "near", 1),
        ("unknown", 0, "in", 1),
    ]);
    for sentences in [&["Ann Lima .", "Peru"][..], &["Ann Lima . Peru"]] {
        let gold = create_gold_corpus_with_sentences(sentences);
        let scorer = Scorer::new(&gold)
            .unwrap()
            .with_unknown_titles_allowed(true);
        let mut tally = scorer.create_tally();
        for prediction in &predictions {
            tally.add_prediction(prediction).unwrap();
        }
        let breakdown = tally.compute_breakdown(&["in".to_owned()]).unwrap();
        let subsets = breakdown.slices.iter().chain(&breakdown.relations);
        let counts: Vec<_> = subsets
            .map(|subset| {
                (
                    &*subset.name,
                    subset.gold_count,
                    subset.predicted_count,
                    subset.correct_count,
                )
            })
            .collect();
        let expected = [
            ("frequent", 4, 3, 1),
            ("long-tail", 1, 2, 1),
            ("intra-sentence", 3, 2, 1),
            ("inter-sentence", 2, 3, 1),
            ("in", 4, 3, 1),
            ("from", 1, 1, 1),
            ("near", 0, 1, 0),
        ];
        assert_eq!(counts, expected);
        assert_near(Some(breakdown.slices[0].f1), 2.0 / 7.0);
    }
}

#[test]
fn frequent_relations_come_from_training_if_there_is_any() {
    let scorer = Scorer::new(&create_gold_corpus_with_sentences(&["Ann Lima . Peru"])).unwrap();
    assert_eq!(scorer.find_frequent_relations(), ["in", "from"]);
    let mut facts: Vec<_> = "l k j i h g f e d c b a"
        .split(' ')
        .map(|relation| (0, relation, 1))
        .collect();
    facts.push((1, "l", 0));
    let scorer = scorer.with_train(&[create_document("t", &["A", "B"], &facts)]);
    assert_eq!(scorer.find_frequent_relations().concat(), "labcdefghi");
}

#[test]
fn csv_escapes_names_that_are_formulas() {
    let facts = ["=1+1", "-2", "\t@x", "a,\"b\";=c", "été"].map(|name| (0, name, 1));
    let gold = [create_document("a", &["A", "B"], &facts)];
    let breakdown = Scorer::new(&gold)
        .unwrap()
        .create_tally()
        .compute_breakdown(&[])
        .unwrap();
    let mut bytes = Vec::new();
    breakdown.write_csv(&mut bytes).unwrap();
    assert!(bytes.starts_with("\u{feff}\"name\",".as_bytes()));
    let records = csv::Reader::from_reader(&bytes[..]).into_records().skip(4);
    let names: Vec<_> = records
        .map(|record| record.unwrap()[0].to_owned())
        .collect();
    assert_eq!(names, ["'\t@x", "-2", "'=1+1", "a,\"b\";=c", "été"]);
}

#[test]
fn no_relation_labels_are_not_scored() {
    let gold = [create_document(
        "a",
        &["A", "B", "C"],
        &[(0, "in", 1), (0, "NA", 2), (1, "NA", 2)],
    )];
    let predictions = create_predictions(&[
        ("a", 0, "NA", 1),
        ("a", 0, "NA", 2),
        ("a", 1, "no_relation", 2),
    ]);
    let scores = Scorer::new(&gold).unwrap().score(&predictions).unwrap();
    assert_eq!(scores.f1, 0.0);
    assert_eq!(scores.predicted_count, 0);
    assert_eq!(scores.gold_count, 1);
}

#[test]
fn biored_relations_are_scored_without_direction() {
    let facts = [(1, "Bind", 0), (1, "Association", 2)];
    let predictions = create_predictions(&[
        ("a", 0, "Bind", 1),
        ("a", 1, "Bind", 0),
        ("a", 2, "Association", 1),
    ]);
    let train = [create_document("t", &["A", "B"], &[(0, "Bind", 1)])];
    let scorer = Scorer::new(&[create_document("a", &["A", "B", "C"], &facts)]).unwrap();
    let scorer = scorer
        .with_train(&train)
        .with_ign_definition(IgnDefinition::Logire);
    let scores = scorer.score(&predictions).unwrap();
    assert_eq!(scores.f1, 1.0);
    assert_eq!(scores.predicted_count, 2);
    assert_eq!(scores.gold_count, 2);
    // The only predicted fact is also a training fact.
    assert_eq!(scorer.score(&predictions[..1]).unwrap().ign_f1, Some(0.0));

    let directed = [create_document(
        "a",
        &["A", "B", "C"],
        &[facts[0], facts[1], (0, "in", 2)],
    )];
    assert_eq!(
        Scorer::new(&directed)
            .unwrap()
            .score(&predictions)
            .unwrap()
            .correct_count,
        1
    );
}

#[test]
fn only_symmetric_scierc_relations_are_scored_without_direction() {
    let names = ["A", "B", "C"];
    let facts = [
        (1, "COMPARE", 0),
        (1, "Conjunction", 2),
        (0, "USED-FOR", 2),
        (2, "PART-OF", 1),
    ];
    let predictions = create_predictions(&[
        ("a", 0, "COMPARE", 1),
        ("a", 1, "COMPARE", 0),
        ("a", 2, "Conjunction", 1),
        ("a", 2, "USED-FOR", 0),
        ("a", 2, "PART-OF", 1),
    ]);
    // Both training facts are reversed gold facts, so only the symmetric one is discounted.
    let train = [create_document(
        "t",
        &names,
        &[(0, "COMPARE", 1), (1, "PART-OF", 2)],
    )];
    let scorer = Scorer::new(&[create_document("a", &names, &facts)]).unwrap();
    let scores = scorer.with_train(&train).score(&predictions).unwrap();
    assert_eq!(
        [
            scores.correct_count,
            scores.predicted_count,
            scores.gold_count
        ],
        [3, 4, 4]
    );
    // The Ign precision is 2/3 and the recall is 3/4.
    assert!((scores.ign_f1.unwrap() - 12.0 / 17.0).abs() < 1e-4);

    let other_corpus = [create_document("a", &names, &[facts[1], (0, "in", 2)])];
    let scores = Scorer::new(&other_corpus)
        .unwrap()
        .score(&predictions)
        .unwrap();
    assert_eq!(scores.correct_count, 0);
}

#[test]
fn scores_display_a_row_for_each_available_metric() {
    let required = Scores {
        precision: 0.5,
        recall: 0.25,
        f1: 1.0 / 3.0,
        predicted_count: 2,
        correct_count: 1,
        gold_count: 4,
        ..Scores::default()
    };
    let expected = "precision   50.00  1 of 2 predictions\n\
                    recall      25.00  1 of 4 gold facts\n\
                    F1          33.33";
    assert_eq!(required.to_string(), expected);

    let complete = Scores {
        ign_f1: Some(0.2),
        logic: Some(1.0),
        fired_rule_count: 3,
        evidence_precision: Some(0.1),
        evidence_recall: Some(0.4),
        evidence_f1: Some(0.16),
        ..required
    };
    let optional_rows = "Ign F1      20.00\n\
                         Logic      100.00  rules that fired: 3\n\
                         Evi F1      16.00  precision 10.00, recall 40.00";
    assert_eq!(complete.to_string(), format!("{expected}\n{optional_rows}"));
}
