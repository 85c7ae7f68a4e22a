//! The refiner that training stores in a model directory.

mod common;

use std::{collections::HashSet, fs, path::Path};

use common::{TestRun, load_pipeline};
use docrule::{Event, Existing, PredictionMode, data::Prediction, eval::Scorer, sample};

/// Returns the run of a weak model, which leaves errors for the refiner to correct.
fn create_weak_run(train_count: usize, dev_count: usize) -> TestRun {
    let overrides = [
        "training.epochs=2",
        "scratch.width=16",
        "logic.method=none",
        "mentions.find=false",
    ];
    TestRun::new(train_count, dev_count, &overrides)
}

/// Runs `run`, and returns the text of its event about the refiner, which is empty if there was none.
fn train_and_report(run: &TestRun, directory: &Path) -> String {
    let mut message = String::new();
    let observer = &mut |event: Event| match event {
        Event::RefinerFitted(report) => message = report.to_string(),
        Event::RefinerSkipped(cause) => message = format!("skipped: {cause}"),
        _ => {}
    };
    run.run_with_observer(directory, observer).unwrap();
    message
}

fn collect_fact_keys(predictions: &[Prediction]) -> HashSet<(&str, usize, &str, usize)> {
    let keys = predictions
        .iter()
        .map(|fact| (&*fact.title, fact.head, &*fact.relation, fact.tail));
    keys.collect()
}

#[test]
fn predictions_are_refined_unless_raw_ones_are_requested() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let base_run = create_weak_run(120, 40);
    let train = |existing, setting| {
        train_and_report(
            &base_run.with_overrides(&[setting]).with_existing(existing),
            directory,
        )
    };
    let message = train(Existing::Refuse, "refinement=rules-and-facts");
    assert!(
        message.contains("cross-validation over 40 documents"),
        "{message}"
    );

    let test = sample::generate(3, 40);
    let pipeline = load_pipeline(directory);
    let predict = |mode: PredictionMode| pipeline.predict_all(&test, &mode.into()).unwrap();
    let compute_f1 =
        |predictions: &[Prediction]| Scorer::new(&test).unwrap().score(predictions).unwrap().f1;
    let refined = predict(PredictionMode::Refined);
    let raw = predict(PredictionMode::Raw);
    let refined_f1 = compute_f1(&refined);
    let raw_f1 = compute_f1(&raw);
    assert!(
        refined_f1 > raw_f1 && raw_f1 > 0.0,
        "{refined_f1} refined, {raw_f1} raw"
    );
    let mut candidates = predict(PredictionMode::Candidates { min_score: 0.1 });
    assert!(candidates.len() > raw.len());
    candidates.retain(|candidate| candidate.accepted);
    assert_eq!(candidates, raw);

    // Each difference between the two has its reasons.
    let results = pipeline.predict(&test, &PredictionMode::Explained.into());
    let changes = results
        .into_iter()
        .flat_map(|result| result.unwrap().changes);
    let explained_count = changes.filter(|change| !change.reasons.is_empty()).count();
    assert_eq!(
        explained_count,
        (&collect_fact_keys(&refined) ^ &collect_fact_keys(&raw)).len()
    );

    // A run that was killed just before its refiner was written gets the same refiner.
    let path = directory.join("refiner.json");
    let original = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    train(Existing::Resume, "refinement=rules-and-facts");
    assert!(fs::read(&path).unwrap() == original);

    // Another kind of refiner needs no further epoch.
    let message = train(Existing::Resume, "refinement=rules");
    assert!(message.contains("; 0 known facts"), "{message}");
    assert!(load_pipeline(directory).refiner().is_some());

    // The user's own refiner stays, unless a component that it depends on changes.
    fs::write(&path, "custom").unwrap();
    for ineffective_setting in ["evidence.fusion=false", "logic.weight=0.5"] {
        train(Existing::Resume, ineffective_setting);
        assert_eq!(fs::read_to_string(&path).unwrap(), "custom");
    }

    // A refiner never outlives the weights that it was fitted to.
    assert_eq!(train(Existing::Overwrite, "refinement=none"), "");
    assert!(load_pipeline(directory).refiner().is_none());
}

#[test]
fn dev_corpus_that_was_trained_on_gives_a_model_without_a_refiner() {
    let directory = tempfile::tempdir().unwrap();
    let mut run = create_weak_run(12, 0).with_overrides(&["seed=1"]);
    run.dev = run.train.clone();
    let message = train_and_report(&run, directory.path());
    assert!(message.starts_with("skipped: "), "{message}");
    assert!(load_pipeline(directory.path()).refiner().is_none());
}
