//! Tests of fitting and cross-validation.

use docrule_data::{Document, Prediction, Triples};
use docrule_eval::{Scorer, Scores};
use docrule_refine::{CrossValidationReport, KnownFacts, Options, Refiner};
use docrule_rules::{Direction, Rule, RuleSet};

use crate::{fixtures::*, support::*};

/// Scores `predictions` for [`TEST`], including their consistency with the planted rule.
fn score_predictions(predictions: &[Prediction]) -> Scores {
    let planted_rule = Rule::new("citizen_of", &["born_in", "in"], Direction::Forward);
    Scorer::new(&TEST)
        .unwrap()
        .with_rules(&RuleSet::from(vec![planted_rule]))
        .score(predictions)
        .unwrap()
}

#[test]
fn refinement_improves_f1_and_satisfies_the_planted_rule_on_unseen_documents() {
    let scored = simulate_predictions(&TEST);
    let unscored = remove_scores(&scored);
    for (refiner, predictions) in [(&SCORED.refiner, scored), (&UNSCORED.refiner, unscored)] {
        let refined = refine_corpus(refiner, &TEST, &predictions);
        let model_scores = score_predictions(&predictions);
        let refined_scores = score_predictions(&refined);
        let context = format!("{model_scores:?} {refined_scores:?}");
        assert!(refined_scores.f1 > model_scores.f1 + 0.1, "{context}");
        assert!(model_scores.logic < Some(0.5), "{context}");
        assert_eq!(refined_scores.logic, Some(1.0), "{context}");
        let probabilities = refined.iter().map(|prediction| prediction.score.unwrap());
        let mean_probability = f64::from(probabilities.sum::<f32>()) / refined.len() as f64;
        assert!((mean_probability - refined_scores.precision).abs() < 0.08);
    }
}

#[test]
fn the_report_scores_the_out_of_fold_predictions() {
    let report = &SCORED.report;
    let scorer = Scorer::new(&DEV).unwrap();
    let expected = scorer.score(&report.out_of_fold_predictions).unwrap();
    assert!(expected.f1 > 0.5);
    assert_eq!(report.refined_scores.f1, expected.f1);
}

#[test]
fn known_facts_from_training_or_from_triples_improve_f1() {
    let towns: Triples = (0..12)
        .map(|town| {
            [
                format!("TOWN{town}"),
                "in".into(),
                format!("land{}", town % 4),
            ]
        })
        .collect();
    let dev_predictions = remove_scores(&simulate_predictions(&DEV));
    let test_predictions = remove_scores(&simulate_predictions(&TEST));
    let compute_f1 =
        |refiner: &Refiner| score_predictions(&refine_corpus(refiner, &TEST, &test_predictions)).f1;
    let baseline_f1 = compute_f1(&UNSCORED.refiner);
    assert!(!serialize_refiner(&UNSCORED.refiner).contains(r#""entities""#));
    for (known_facts, expected_count) in [
        (KnownFacts::Training, 540),
        (KnownFacts::Triples(&towns), 12),
    ] {
        let FitResult { refiner, report } = fit_on_dev(&dev_predictions, known_facts);
        assert_eq!(report.known_fact_count, expected_count);
        assert!(compute_f1(&refiner) > baseline_f1 + 0.02);
    }
}

#[test]
fn fitting_is_deterministic_at_any_thread_count() {
    let expected_text = serialize_refiner(&SCORED.refiner);
    for thread_count in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .unwrap();
        let result = pool.install(|| fit_on_dev(&simulate_predictions(&DEV), KnownFacts::Training));
        assert!(serialize_refiner(&result.refiner) == expected_text);
        assert!(result.report == SCORED.report);
    }
}

#[test]
fn a_fit_without_a_significant_gain_gives_the_identity_refiner() {
    let perfect_predictions = Vec::from_iter(DEV.iter().flat_map(create_gold_predictions));
    let perfect_fit = fit_on_dev(&perfect_predictions, KnownFacts::None);
    let mut cases = vec![(perfect_fit, "no clear gain")];
    for document_count in [1, 4] {
        let documents = &DEV[..document_count];
        let predictions = simulate_predictions(documents);
        let (refiner, report) =
            Refiner::fit(&predictions, documents, &TRAIN, &Options::default()).unwrap();
        cases.push((FitResult { refiner, report }, "it takes 10 documents"));
    }
    let predictions = simulate_predictions(&TEST);
    for (FitResult { refiner, report }, expected) in cases {
        assert!(!report.is_improvement, "{report}");
        assert!(report.to_string().contains(expected), "{report}");
        let refiner = deserialize_refiner(&serialize_refiner(&refiner)).unwrap();
        assert!(refiner.is_identity() && refiner.min_candidate_score().is_none());
        assert_eq!(refine_corpus(&refiner, &TEST, &predictions), predictions);
    }
}

#[test]
fn held_out_documents_are_removed_from_the_training_set() {
    let predictions = simulate_predictions(&DEV);
    let options = create_options(KnownFacts::Training);
    let renamed_dev = DEV.iter().map(|document| Document {
        title: "other".to_owned(),
        ..document.clone()
    });
    let train_and_dev = Vec::from_iter(TRAIN.iter().cloned().chain(renamed_dev));
    let (_, report) = Refiner::fit(&predictions, &DEV, &train_and_dev, &options).unwrap();
    let expected = CrossValidationReport {
        shared_document_count: 50,
        ..SCORED.report.clone()
    };
    assert!(report == expected);
    let result = Refiner::fit(&predictions, &DEV, &DEV, &options);
    assert_error_contains(result, "also among the held-out");
}

#[test]
fn fitting_without_an_accepted_prediction_fails() {
    let result = Refiner::fit(&[], &DEV, &TRAIN, &Options::default());
    assert_error_contains(result, "no accepted fact");
}
