//! Tests LogiRE on a synthetic corpus with one planted rule, and on simulated models whose margins
//! lie in different ranges.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use docrule_data::{Document, Entity, Label, Margins, Mention, Vocabulary, Words, ordered_pairs};
use docrule_decode::{DocumentScores, sigmoid};
use docrule_logire::{ExtractorOptions, GeneratorOptions, Logire, Options};
use docrule_rules::Atom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const RELATIONS: [&str; 4] = ["born_in", "contains", "citizen_of", "unused"];
const BORN_IN: usize = 0;
const CONTAINS: usize = 1;
const CITIZEN_OF: usize = 2;

/// Every document has three entities of each type, in this order.
const ENTITY_TYPES: [&str; 3] = ["person", "town", "land"];
const ENTITY_COUNT: usize = 9;
const MARGIN_COUNT: usize = ENTITY_COUNT * (ENTITY_COUNT - 1) * RELATIONS.len();

/// The ranges from which a simulated model's margins are sampled.
#[derive(Debug)]
struct MarginRanges {
    /// The range for the gold facts that the model detects.
    detected: Range<f32>,
    /// The range for all other facts.
    other: Range<f32>,
}

impl MarginRanges {
    const fn new(detected: Range<f32>, other: Range<f32>) -> Self {
        Self { detected, other }
    }
}

const LARGE_MARGINS: MarginRanges = MarginRanges::new(8.0..20.0, -20.0..-8.0);
const SMALL_MARGINS: MarginRanges = MarginRanges::new(1.0..1.8, -10.0..-4.0);
const SHIFTED_MARGINS: MarginRanges = MarginRanges::new(0.5..5.0, -3.0..-1.0);

static FITTED_MODEL: LazyLock<Logire> =
    LazyLock::new(|| fit_model(&SHIFTED_MARGINS, &create_options(), 0));

/// Labelled documents with a simulated model's margins.
struct Split {
    documents: Vec<Document>,
    margins: Vec<Margins>,
}

impl Split {
    fn generate(seed: u64, document_count: usize, ranges: &MarginRanges) -> Self {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (documents, margins) = (0..document_count)
            .map(|index| generate_document(format!("d{index}"), ranges, rng))
            .unzip();
        Self { documents, margins }
    }

    fn as_slices(&self) -> (&[Document], &[Margins]) {
        (&self.documents, &self.margins)
    }

    fn apply_model(&self, model: &Logire) -> Vec<Margins> {
        self.documents
            .iter()
            .zip(&self.margins)
            .map(|(document, margins)| model.apply(document, margins).unwrap().margins)
            .collect()
    }
}

/// Generates a document in which each person is a citizen of the land that contains their town of
/// birth. The simulated model detects a third of the citizenships, and all other gold facts.
fn generate_document(
    title: String,
    ranges: &MarginRanges,
    rng: &mut Xoshiro256PlusPlus,
) -> (Document, Margins) {
    let town_lands = [(); 3].map(|()| rng.random_range(6..9));
    let mut facts: Vec<_> = (0..3)
        .map(|town| (town_lands[town], CONTAINS, 3 + town))
        .collect();
    for person in 0..3 {
        let town = rng.random_range(0..3);
        facts.push((person, BORN_IN, 3 + town));
        facts.push((person, CITIZEN_OF, town_lands[town]));
    }
    let mut margins =
        create_margins((0..MARGIN_COUNT).map(|_| rng.random_range(ranges.other.clone())));
    let mut labels = Vec::new();
    for (head, relation, tail) in facts {
        if relation != CITIZEN_OF || rng.random_ratio(1, 3) {
            margins.pair_mut(head, tail)[relation] = rng.random_range(ranges.detected.clone());
        }
        labels.push(Label {
            head,
            tail,
            relation: RELATIONS[relation].into(),
            evidence: Vec::new(),
        });
    }
    let entities = (0..ENTITY_COUNT).map(|index| Entity {
        mentions: vec![Mention {
            name: format!("e{index}"),
            entity_type: ENTITY_TYPES[index / 3].to_owned(),
            word_span: 0..1,
            char_span: None,
        }],
    });
    let document = Document {
        title,
        words: Words::default(),
        entities: entities.collect(),
        labels: Some(labels),
    };
    (document, margins)
}

fn create_margins(values: impl IntoIterator<Item = f32>) -> Margins {
    Margins::new(ENTITY_COUNT, RELATIONS.len(), values.into_iter().collect())
}

fn create_relations() -> Vocabulary {
    Vocabulary::from_iter(RELATIONS)
}

/// Returns options that are small enough for a test.
fn create_options() -> Options {
    Options {
        round_count: 1,
        samples_per_query: 20,
        generator: GeneratorOptions {
            hidden_size: 16,
            layer_count: 1,
            intermediate_size: 16,
            samples_per_epoch: 256,
            initial_epoch_count: 6,
            round_epoch_count: 1,
            batch_size: 16,
            learning_rate: 0.01,
            ..Default::default()
        },
        extractor: ExtractorOptions {
            epoch_count: 15,
            learning_rate: 0.1,
            ..Default::default()
        },
        ..Default::default()
    }
}

fn fit_model(ranges: &MarginRanges, options: &Options, seed: u64) -> Logire {
    let train = Split::generate(1, 60, ranges);
    let dev = Split::generate(2, 20, ranges);
    Logire::fit(
        train.as_slices(),
        dev.as_slices(),
        &create_relations(),
        options,
        seed,
    )
    .unwrap()
}

fn compute_f1(documents: &[Document], margins: &[Margins]) -> f64 {
    let mut gold = BTreeSet::new();
    let mut predicted = BTreeSet::new();
    for (index, (document, margins)) in documents.iter().zip(margins).enumerate() {
        for label in document.facts() {
            gold.insert((index, label.head, label.tail, label.relation.clone()));
        }
        let scores = DocumentScores::from(margins.clone());
        for prediction in scores.decide(document, &create_relations(), 4, None) {
            predicted.insert((index, prediction.head, prediction.tail, prediction.relation));
        }
    }
    2.0 * gold.intersection(&predicted).count() as f64 / (gold.len() + predicted.len()) as f64
}

/// Returns the probability of the best walk along `body` from `head` to `tail`, by enumerating all
/// walks. It is 0 if no walk reaches the minimum path probability.
fn find_max_walk_probability(margins: &Margins, body: &[Atom], head: usize, tail: usize) -> f32 {
    let mut walks = vec![(head, 1.0)];
    for atom in body {
        let relation = RELATIONS
            .iter()
            .position(|&name| name == atom.relation)
            .unwrap();
        let mut extended_walks = Vec::new();
        for (source, probability) in walks {
            for target in (0..ENTITY_COUNT).filter(|&target| target != source) {
                let pair_margins = if atom.is_inverse {
                    margins.pair(target, source)
                } else {
                    margins.pair(source, target)
                };
                extended_walks.push((target, probability * sigmoid(pair_margins[relation])));
            }
        }
        walks = extended_walks;
    }
    let min_probability = create_options().min_path_probability;
    walks
        .into_iter()
        .filter(|&(end, probability)| end == tail && probability >= min_probability)
        .map(|(_, probability)| probability)
        .fold(0.0, f32::max)
}

#[test]
fn the_planted_rule_recovers_the_facts_that_the_model_misses() {
    let without_identity_rules = Options {
        identity_rule_weight: 0.0,
        ..create_options()
    };
    for (ranges, options) in [
        (LARGE_MARGINS, create_options()),
        (SMALL_MARGINS, create_options()),
        (SHIFTED_MARGINS, create_options()),
        (SMALL_MARGINS, without_identity_rules),
    ] {
        let model = fit_model(&ranges, &options, 0);
        let test = Split::generate(3, 30, &ranges);
        let f1_before = compute_f1(&test.documents, &test.margins);
        let f1_after = compute_f1(&test.documents, &test.apply_model(&model));
        assert!(
            f1_before < 0.9 && f1_after > 0.98,
            "{ranges:?}: F1 went from {f1_before} to {f1_after}"
        );

        let planted_rule = "citizen_of(A,B) <= born_in(A,C), contains(B,C) [A: person, B: land]";
        let learned_rule = model
            .rules()
            .into_iter()
            .find(|weighted| weighted.rule.to_string() == planted_rule);
        assert!(
            learned_rule.is_some_and(|rule| rule.weight > 1.0),
            "{ranges:?}"
        );
    }
}

#[test]
fn the_best_round_is_kept_and_later_rounds_lower_the_generator_loss() {
    // The two ranges overlap, so no threshold is perfect.
    let ranges = MarginRanges::new(-2.0..2.0, -9.0..-0.5);
    let train = Split::generate(1, 30, &ranges);
    let dev = Split::generate(2, 20, &ranges);
    let options = Options {
        round_count: 12,
        ..create_options()
    };
    let mut reports = Vec::new();
    let model = Logire::fit_with_observer(
        train.as_slices(),
        dev.as_slices(),
        &create_relations(),
        &options,
        0,
        |report| reports.push(report),
    )
    .unwrap();

    let best_f1 = reports
        .iter()
        .map(|report| report.dev_f1)
        .fold(0.0, f64::max);
    let actual_f1 = compute_f1(&dev.documents, &dev.apply_model(&model));
    assert!(0.0 < best_f1 && best_f1 < 1.0, "{reports:?}");
    assert!((actual_f1 - best_f1).abs() < 1e-9, "{reports:?}");
    assert!(
        reports[12].generator_loss < reports[1].generator_loss - 0.1,
        "{reports:?}"
    );
}

#[test]
fn a_margin_is_the_weighted_sum_of_each_rules_best_walk() {
    let split = Split::generate(4, 1, &MarginRanges::new(0.0..4.0, -8.0..-0.5));
    let input_margins = &split.margins[0];
    let output_margins = &split.apply_model(&FITTED_MODEL)[0];
    let rules = FITTED_MODEL.rules();
    assert!(rules.iter().any(|weighted| weighted.rule.body.len() == 3));
    for (head, tail) in ordered_pairs(ENTITY_COUNT) {
        let entity_types = Some(
            [head, tail]
                .map(|entity| ENTITY_TYPES[entity / 3].to_owned())
                .into(),
        );
        for (relation, &actual) in RELATIONS.into_iter().zip(output_margins.pair(head, tail)) {
            let query_rules = rules.iter().filter(|weighted| {
                weighted.rule.head == relation && weighted.rule.entity_types == entity_types
            });
            let mut expected = None;
            for weighted in query_rules {
                let probability =
                    find_max_walk_probability(input_margins, &weighted.rule.body, head, tail);
                *expected.get_or_insert(weighted.bias) += weighted.weight * probability;
            }
            assert!((actual - expected.unwrap_or(-30.0)).abs() < 1e-4);
        }
    }
}

#[test]
fn paths_use_only_the_most_probable_facts() {
    let options = Options {
        max_facts_per_entity: 1,
        ..create_options()
    };
    let model = fit_model(&LARGE_MARGINS, &options, 0);
    let document = &Split::generate(4, 1, &LARGE_MARGINS).documents[0];
    // The last nine facts have margins from 5 up, and all others have `other_margin`.
    let apply_model = |other_margin: f32| {
        let other_margins = std::iter::repeat_n(other_margin, MARGIN_COUNT - ENTITY_COUNT);
        let last_margins = (0..ENTITY_COUNT).map(|index| 5.0 + index as f32);
        model
            .apply(document, &create_margins(other_margins.chain(last_margins)))
            .unwrap()
    };
    assert_eq!(apply_model(4.0), apply_model(f32::NEG_INFINITY));
    assert_ne!(apply_model(4.0), apply_model(f32::INFINITY));
}

#[test]
fn a_seed_gives_the_same_model_with_any_number_of_threads() {
    let fit_in_pool = |thread_count, seed| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .unwrap();
        pool.install(|| fit_model(&SHIFTED_MARGINS, &create_options(), seed))
    };
    assert!(fit_in_pool(1, 0) == *FITTED_MODEL);
    assert!(fit_in_pool(3, 0) == *FITTED_MODEL);
    assert!(fit_in_pool(1, 1) != *FITTED_MODEL);
}

#[test]
fn unknown_types_infinite_margins_and_tiny_documents_give_finite_margins() {
    let mut document = Split::generate(4, 1, &LARGE_MARGINS).documents.remove(0);
    document.entities[0].mentions[0].entity_type = "ship".to_owned();
    let infinite_margins = create_margins([f32::INFINITY; MARGIN_COUNT]);
    let margins = FITTED_MODEL
        .apply(&document, &infinite_margins)
        .unwrap()
        .margins;
    assert_eq!([margins.pair(0, 3), margins.pair(3, 0)], [[-30.0; 4]; 2]);
    for (head, tail) in ordered_pairs(ENTITY_COUNT) {
        assert!(
            margins
                .pair(head, tail)
                .iter()
                .all(|margin| margin.is_finite())
        );
    }
    for entity_count in [1, 0] {
        document.entities.truncate(entity_count);
        let empty = Margins::new(entity_count, RELATIONS.len(), Vec::new());
        assert_eq!(
            FITTED_MODEL.apply(&document, &empty).unwrap().margins,
            empty
        );
    }
}

#[test]
fn invalid_input_is_rejected() {
    let train = Split::generate(1, 2, &SMALL_MARGINS);
    let assert_rejected =
        |documents: &[Document], margins: &[Margins], options: &Options, expected: &str| {
            let result = Logire::fit(
                train.as_slices(),
                (documents, margins),
                &create_relations(),
                options,
                0,
            );
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        };
    let Split {
        documents,
        mut margins,
    } = Split::generate(1, 2, &SMALL_MARGINS);
    let options = create_options();

    assert_rejected(
        &documents,
        &margins[..1],
        &options,
        "dev split has 2 documents but margins for 1",
    );
    let unlabelled = Document {
        labels: None,
        ..documents[0].clone()
    };
    assert_rejected(
        &[unlabelled],
        &margins[..1],
        &options,
        "unlabelled document, \"d0\"",
    );
    assert_rejected(&[], &[], &options, "has no fact");
    margins[1].pair_mut(0, 1)[0] = f32::NAN;
    assert_rejected(
        &documents,
        &margins,
        &options,
        "\"d1\" include a value that is not a number",
    );
    let one_entity_margins = Margins::new(1, RELATIONS.len(), Vec::new());
    assert_rejected(
        &documents[..1],
        &[one_entity_margins],
        &options,
        "cover 1 entities",
    );

    let mut zero_heads = create_options();
    zero_heads.generator.head_count = 0;
    assert_rejected(&[], &[], &zero_heads, "generator.heads must be");
    let nan_probability = Options {
        min_path_probability: f32::NAN,
        ..create_options()
    };
    assert_rejected(&[], &[], &nan_probability, "floor must be");
    Options::published().validate().unwrap();
    assert!(serde_json::from_str::<Options>(r#"{"generator": {"depth": 3}}"#).is_err());
}

#[test]
fn a_model_round_trips_through_its_file_and_a_corrupt_file_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("logire.json");
    FITTED_MODEL.write(&path).unwrap();
    assert!(Logire::read(&path).unwrap() == *FITTED_MODEL);

    let text = std::fs::read_to_string(&path).unwrap();
    let first_query = text.lines().nth(5).unwrap();
    for (original, replacement, expected) in [
        ("\"format\": 1", "\"format\": 2", "it has format 2"),
        ("\"floor\": 0", "\"floor\": 1", "floor must be"),
        (
            "\"relation\":\"born_in",
            "\"relation\":\"died_in",
            "a type that is not listed",
        ),
        ("[\"born_in\"]", "[]", "not one to three listed relations"),
        (
            "\"rules\":[",
            "\"rules\":[[[\"unused\"],1e30],",
            "out of range",
        ),
        (first_query, &first_query.repeat(2), "is a duplicate"),
    ] {
        std::fs::write(&path, text.replace(original, replacement)).unwrap();
        let message = Logire::read(&path).unwrap_err().to_string();
        assert!(
            message.contains("logire.json") && message.contains(expected),
            "{message}"
        );
    }
}
