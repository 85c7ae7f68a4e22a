//! Tests of what a refiner's file contains, and of its validation.

use docrule_data::{Document, Words};
use docrule_refine::{Error, KnownFacts, Options, Refiner};
use serde_json::{Value, json};

use crate::{fixtures::*, mutations::mutate_json, support::*};

fn replace_all_words(document: &mut Document, word: &str) {
    document.words = Words::from_sentences([document.words.iter().map(|_| word)]);
}

#[test]
fn a_refiner_round_trips_through_its_file() {
    let text = serialize_refiner(&SCORED.refiner);
    let restored = deserialize_refiner(&text).unwrap();
    assert!(serialize_refiner(&restored) == text);
    let predictions = simulate_predictions(&TEST);
    assert_eq!(
        refine_corpus(&restored, &TEST, &predictions),
        refine_corpus(&SCORED.refiner, &TEST, &predictions)
    );
}

#[test]
fn the_file_has_no_name_or_word_that_is_unique_to_one_training_document() {
    let mut train = TRAIN.clone();
    replace_all_words(&mut train[0], "Zyxwv");
    train[0].entities[0].mentions[0].name = "Zyxwv".to_owned();
    let options = create_options(KnownFacts::Training);
    let (refiner, _) = Refiner::fit(&simulate_predictions(&DEV), &DEV, &train, &options).unwrap();
    let text = serialize_refiner(&refiner);
    assert!(text.contains(r#""entities""#) && !text.to_lowercase().contains("xwv"));
}

#[test]
fn a_default_file_has_no_known_fact_and_no_word_of_under_five_documents() {
    let mut train = TRAIN.clone();
    for (index, document) in train[..9].iter_mut().enumerate() {
        replace_all_words(document, if index < 4 { "Zyxwv" } else { "Frequent" });
    }
    let predictions = simulate_predictions(&DEV);
    let (refiner, report) = Refiner::fit(&predictions, &DEV, &train, &Options::default()).unwrap();
    let text = serialize_refiner(&refiner);
    assert!(report.known_fact_count == 0 && !text.contains(r#""entities""#));
    assert!(text.contains("frequent") && !text.contains("xwv"));
}

#[test]
fn a_corrupt_file_is_rejected() {
    let text = serialize_refiner(&SCORED.refiner);
    assert_error_contains(deserialize_refiner(&text[..text.len() / 2]), "EOF");
    assert_error_contains(deserialize_refiner("[]"), "it is a list");
    let original: Value = text.parse().unwrap();
    for (pointer, value, expected) in [
        ("/format", json!(2), "it has format 2"),
        ("/threshold", json!(-1), "threshold"),
        ("/features/0", json!("Other"), "fit it again"),
        ("/profiles", json!([]), "one profile for each"),
        ("/constraints/0/body", json!([]), "not a chain"),
        ("/rules/0/head", json!("other"), "not a chain"),
        ("/cues/0/2/0/0", json!(3), "a lexical feature"),
        ("/known/0/facts/0/2", json!(9), "out of range"),
        ("/known/0/entities/0/0", json!("Ann"), "is not a digest"),
        ("/first_round/0/splits/0/0", json!(200), "a tree"),
        ("/second_round/0/values", json!([0.5]), "a tree"),
    ] {
        let mut corrupt = original.clone();
        *corrupt.pointer_mut(pointer).unwrap() = value;
        assert_error_contains(deserialize_refiner(&corrupt.to_string()), expected);
    }
}

#[test]
fn a_mutated_file_is_rejected_or_runs() {
    // Two items of each long list are enough, and keep the test fast.
    let mut shortened: Value = serialize_refiner(&SCORED.refiner).parse().unwrap();
    for key in ["rules", "cues", "known", "first_round", "second_round"] {
        shortened[key].as_array_mut().unwrap().truncate(2);
    }
    let predictions = select_predictions(&TEST[0], &simulate_predictions(&TEST));
    let mut nonempty_count = 0;
    let mut rejected_count = 0;
    for text in mutate_json(&shortened.to_string()) {
        match deserialize_refiner(&text).and_then(|refiner| refiner.explain(&TEST[0], &predictions))
        {
            Ok(refined) => {
                for prediction in &refined.predictions {
                    assert!((0.0..=1.0).contains(&prediction.score.unwrap()));
                }
                nonempty_count +=
                    usize::from(!refined.predictions.is_empty() || !refined.changes.is_empty());
            }
            Err(error) => {
                assert!(matches!(error, Error::CorruptFile { .. }), "{error}");
                rejected_count += 1;
            }
        }
    }
    assert!(nonempty_count > 100, "{nonempty_count}");
    assert!(rejected_count > 100, "{rejected_count}");
}
