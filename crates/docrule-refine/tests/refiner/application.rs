//! Tests of applying a refiner, including to invalid and to very large inputs.

use docrule_data::{Document, Prediction, ordered_pairs};
use docrule_refine::PredictionsByTitle;

use crate::{fixtures::*, support::*};

#[test]
fn labels_and_the_order_of_predictions_do_not_affect_the_output() {
    let mut predictions = simulate_predictions(&TEST);
    let expected = refine_corpus(&SCORED.refiner, &TEST, &predictions);
    let unlabelled = Vec::from_iter(TEST.iter().map(|document| Document {
        labels: None,
        ..document.clone()
    }));
    predictions.reverse();
    predictions.extend_from_within(..50);
    let actual = refine_corpus(&SCORED.refiner, &unlabelled, &predictions);
    assert_eq!(actual, expected);
}

#[test]
fn scores_and_candidates_are_ignored_if_the_fit_had_none() {
    let predictions = simulate_predictions(&TEST);
    assert_eq!(
        refine_corpus(&UNSCORED.refiner, &TEST, &predictions),
        refine_corpus(&UNSCORED.refiner, &TEST, &remove_scores(&predictions))
    );
    assert_eq!(UNSCORED.refiner.min_candidate_score(), None);
    assert!((0.05..0.06).contains(&SCORED.refiner.min_candidate_score().unwrap()));
}

#[test]
fn predictions_that_differ_from_those_of_the_fit_are_rejected() {
    let validate_after = |modify: fn(&mut Prediction) -> bool| {
        let mut predictions = simulate_predictions(&TEST);
        predictions.retain_mut(modify);
        let predictions_by_title = PredictionsByTitle::new(&predictions)?;
        SCORED.refiner.validate_predictions(&predictions_by_title)
    };
    validate_after(|_| true).unwrap();
    let result = validate_after(|prediction| prediction.accepted);
    assert_error_contains(result, "do not go that low");
    let result = validate_after(|prediction| prediction.score > Some(0.4));
    assert_error_contains(result, "do not go that low");
    let result = validate_after(|prediction| {
        prediction.relation = "P17".into();
        true
    });
    assert_error_contains(result, "such as \"P17\"");
    let result = validate_after(|prediction| {
        prediction.score = Some(3.5);
        true
    });
    assert_error_contains(result, "not a probability");
}

#[test]
fn an_invalid_prediction_is_rejected() {
    let document = &TEST[0];
    let unscored = create_gold_predictions(document);
    assert_error_contains(SCORED.refiner.apply(document, &unscored), "has no score");
    let out_of_range = [create_prediction(document, 0, "in", 9)];
    let result = UNSCORED.refiner.apply(document, &out_of_range);
    assert_error_contains(result, "there are 9 entities");
    let other_title = create_gold_predictions(&TEST[1]);
    let result = UNSCORED.refiner.apply(document, &other_title);
    assert_error_contains(result, "was given with \"3-0\"");
}

#[test]
fn unknown_relations_and_self_loops_pass_through() {
    let document = &TEST[0];
    let predictions = [
        create_prediction(document, 0, "likes", 1),
        create_prediction(document, 1, "in", 1),
    ];
    let refined = UNSCORED.refiner.apply(document, &predictions).unwrap();
    assert_eq!(refined.passthrough_count, 2);
    assert!(refined.predictions.ends_with(&predictions));
}

#[test]
fn facts_of_an_entity_of_an_unknown_type_pass_through() {
    let mut document = TEST[0].clone();
    for mention in &mut document.entities[0].mentions {
        mention.entity_type = "new".into();
    }
    let select_first_entity_facts = |mut predictions: Vec<Prediction>| {
        predictions
            .retain(|prediction| prediction.accepted && prediction.head.min(prediction.tail) == 0);
        predictions
    };
    let predictions = select_predictions(&document, &simulate_predictions(&TEST));
    let refined = SCORED.refiner.apply(&document, &predictions).unwrap();
    let expected = select_first_entity_facts(predictions);
    assert!(!expected.is_empty());
    assert_eq!(refined.passthrough_count, expected.len());
    assert_eq!(select_first_entity_facts(refined.predictions), expected);
}

#[test]
fn an_empty_document_is_accepted_and_an_oversized_one_is_rejected() {
    let create_document = |entity_count| {
        let entities = TEST[0].entities.iter().cycle().take(entity_count);
        Document {
            entities: entities.cloned().collect(),
            ..TEST[0].clone()
        }
    };
    let refined = SCORED.refiner.apply(&create_document(0), &[]).unwrap();
    assert_eq!(refined.predictions, []);
    let result = SCORED.refiner.apply(&create_document(1001), &[]);
    assert_error_contains(result, "1001 entities, and the limit is 1000");

    let dense_document = create_document(708);
    let predictions: Vec<Prediction> = ordered_pairs(708)
        .map(|(head, tail)| create_prediction(&dense_document, head, "in", tail))
        .collect();
    let result = UNSCORED.refiner.apply(&dense_document, &predictions);
    assert_error_contains(result, "500556 predicted facts, and the limit is 500000");
}

/// Refines the first test document after adding entities, up to `entity_count`, between all of
/// which the model has candidates of every relation with `noise_score`. The model misses a fact
/// that follows from two others, and the refiner must still add it.
fn assert_long_document_is_refined(entity_count: usize, noise_score: f32) {
    let mut document = TEST[0].clone();
    let original_count = document.entities.len();
    let mut extra_entity = document.entities[0].clone();
    extra_entity.mentions[0].name = "Extra".to_owned();
    document.entities.resize(entity_count, extra_entity);

    let mut predictions = create_gold_predictions(&document);
    let expected = collect_facts(&predictions);
    predictions.remove(2);
    for prediction in &mut predictions {
        prediction.score = Some(0.95);
    }
    let noise_pairs =
        ordered_pairs(entity_count).filter(|&(head, tail)| head.min(tail) >= original_count);
    for (head, tail) in noise_pairs {
        predictions.extend(["born_in", "citizen_of", "in"].map(|relation| Prediction {
            score: Some(noise_score),
            accepted: false,
            ..create_prediction(&document, head, relation, tail)
        }));
    }
    let refined = SCORED.refiner.apply(&document, &predictions).unwrap();
    assert_eq!(refined.added_count, 1);
    assert_eq!(refined.passthrough_count, 0);
    assert_eq!(refined.predictions.len(), expected.len());
    assert_eq!(collect_facts(&refined.predictions), expected);
}

#[test]
fn a_document_with_over_ten_million_chains_is_refined() {
    assert_long_document_is_refined(150, 0.2);
}

#[test]
fn a_document_with_over_half_a_million_candidates_is_refined() {
    assert_long_document_is_refined(420, 0.06);
}
