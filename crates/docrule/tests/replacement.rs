//! Interrupted runs: the model that a run replaces stays usable, and the run's own is marked unfinished.

mod common;

use std::{
    collections::BTreeMap,
    fs,
    panic::{self, AssertUnwindSafe},
    path::Path,
};

use common::{TestRun, assert_error_contains, load_pipeline, predict_candidates, read_files};
use docrule::{
    Event, Existing, Pipeline, PredictOptions, UnfinishedRun,
    data::{Extraction, Prediction, RawText},
    sample,
};

type EventFilter = fn(&Event) -> bool;

const AT_FIRST_STEP: EventFilter = |event| matches!(event, Event::StepsFinished { .. });
const AFTER_FIRST_EPOCH: EventFilter = |event| matches!(event, Event::EpochFinished { .. });
const AFTER_REFINER: EventFilter = |event| matches!(event, Event::RefinerFitted(_));
const WHILE_FITTING_DETECTOR: EventFilter =
    |event| matches!(event, Event::MentionDetectorProgress { .. });
const AFTER_DETECTOR: EventFilter = |event| matches!(event, Event::MentionDetectorFitted(_));

fn create_run(setting: &str, existing: Existing) -> TestRun {
    let overrides = [
        "training.epochs=2",
        "scratch.width=16",
        "mentions.epochs=1",
        setting,
    ];
    TestRun::new(60, 20, &overrides).with_existing(existing)
}

/// Abandons `run` at the first matching event, which leaves the files that a kill would.
fn interrupt_run(run: &TestRun, directory: &Path, is_interruption: EventFilter) {
    let train = || {
        run.run_with_observer(directory, &mut |event| {
            assert!(!is_interruption(&event), "interrupted")
        })
    };
    panic::catch_unwind(AssertUnwindSafe(train)).expect_err("the run reaches the event");
}

/// Outputs that depend on every component of a model.
#[derive(Debug, PartialEq)]
struct ModelOutput {
    candidates: Vec<Prediction>,
    extraction: Extraction,
}

fn compute_output(pipeline: &Pipeline) -> ModelOutput {
    assert_eq!(pipeline.get_unfinished_run(), None);
    let text = RawText::new(
        "note",
        "Ada was born in Kelby. Kelby lies in Westmark. Ada leads Corvane.",
    );
    ModelOutput {
        candidates: predict_candidates(pipeline, &sample::generate(3, 1)),
        extraction: pipeline
            .extract(&[text], &PredictOptions::default())
            .remove(0)
            .unwrap(),
    }
}

/// Returns every file of `directory` except the history, which contains times.
fn read_deterministic_files(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = read_files(directory);
    files.remove("training.json").unwrap();
    files
}

#[test]
fn overwritten_model_stays_until_its_resumed_replacement_is_complete() {
    let expected_directory = tempfile::tempdir().unwrap();
    create_run("seed=2", Existing::Refuse)
        .run(expected_directory.path())
        .unwrap();
    for interruption in [
        AT_FIRST_STEP,
        AFTER_FIRST_EPOCH,
        AFTER_REFINER,
        WHILE_FITTING_DETECTOR,
        AFTER_DETECTOR,
    ] {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        create_run("logic.method=milr", Existing::Refuse)
            .run(directory)
            .unwrap();
        fs::write(directory.join("notes.txt"), "kept").unwrap();
        let old_output = compute_output(&load_pipeline(directory));

        interrupt_run(
            &create_run("seed=2", Existing::Overwrite),
            directory,
            interruption,
        );
        assert_error_contains(
            create_run("seed=3", Existing::Resume).run(directory),
            "unfinished replacement was trained with seed = 2, not 3",
        );
        assert_eq!(compute_output(&load_pipeline(directory)), old_output);

        create_run("seed=2", Existing::Resume)
            .run(directory)
            .unwrap();
        fs::remove_file(directory.join("notes.txt")).unwrap();
        assert!(
            read_deterministic_files(directory)
                == read_deterministic_files(expected_directory.path())
        );
    }
}

#[test]
fn committed_replacement_is_loaded_until_it_is_installed() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let committed_directory = directory.join(".replacement-committed");
    create_run("backbone=bilstm", Existing::Refuse)
        .run(directory)
        .unwrap();
    create_run("seed=2", Existing::Refuse)
        .run(&committed_directory)
        .unwrap();
    let expected_files = read_deterministic_files(&committed_directory);
    let expected_output = compute_output(&load_pipeline(&committed_directory));

    // This is the state after a kill that follows the copy of the first file.
    fs::copy(
        committed_directory.join("model.json"),
        directory.join("model.json"),
    )
    .unwrap();
    assert_eq!(compute_output(&load_pipeline(directory)), expected_output);
    create_run("seed=2", Existing::Resume)
        .run(directory)
        .unwrap();
    assert!(read_deterministic_files(directory) == expected_files);
}

#[test]
fn component_stays_until_it_has_been_fitted_again() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    create_run("mentions.epochs=1", Existing::Refuse)
        .run(directory)
        .unwrap();
    let old_files = read_deterministic_files(directory);
    let old_output = compute_output(&load_pipeline(directory));
    let refitting_run = create_run("mentions.epochs=2", Existing::Resume);
    interrupt_run(&refitting_run, directory, WHILE_FITTING_DETECTOR);
    assert_eq!(compute_output(&load_pipeline(directory)), old_output);

    refitting_run.run(directory).unwrap();
    assert!(load_pipeline(directory).has_mention_detector());
    let mut changed_files = read_deterministic_files(directory);
    changed_files.retain(|name, content| old_files[name] != *content);
    assert_eq!(
        Vec::from_iter(changed_files.into_keys()),
        ["manifest.json", "mentions.safetensors"]
    );
}

#[test]
fn loaded_model_is_unaffected_by_its_replacement() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    create_run("seed=1", Existing::Refuse)
        .run(directory)
        .unwrap();
    let expected_output = compute_output(&load_pipeline(directory));
    let unused_pipeline = load_pipeline(directory);
    create_run("seed=2", Existing::Overwrite)
        .run(directory)
        .unwrap();
    assert_eq!(compute_output(&unused_pipeline), expected_output);
    assert_ne!(compute_output(&load_pipeline(directory)), expected_output);
}

#[test]
fn run_is_unfinished_until_its_last_component_is_fitted() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let run = create_run("seed=1", Existing::Resume);
    for (interruption, finished_epoch_count) in [
        (AFTER_FIRST_EPOCH, 1),
        (AFTER_REFINER, 2),
        (AFTER_DETECTOR, 2),
    ] {
        interrupt_run(&run, directory, interruption);
        let expected = UnfinishedRun {
            finished_epoch_count,
            total_epoch_count: 2,
        };
        assert_eq!(
            load_pipeline(directory).get_unfinished_run(),
            Some(expected)
        );
    }
    run.run(directory).unwrap();
    let pipeline = load_pipeline(directory);
    assert_eq!(pipeline.get_unfinished_run(), None);
    assert!(pipeline.has_mention_detector() && pipeline.refiner().is_some());
}

#[test]
fn kill_between_new_weights_and_the_manifest_leaves_a_loadable_model() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("killed");
    let finished_directory = root.path().join("finished");
    let run = create_run("seed=1", Existing::Resume);
    run.run(&finished_directory).unwrap();
    run.with_epoch_limit(1).run(&directory).unwrap();

    let weights = fs::read(finished_directory.join("model.safetensors")).unwrap();
    assert!(weights != fs::read(directory.join("model.safetensors")).unwrap());
    fs::write(directory.join("model.safetensors"), weights).unwrap();
    assert!(load_pipeline(&directory).get_unfinished_run().is_some());
    run.run(&directory).unwrap();
    assert!(read_deterministic_files(&directory) == read_deterministic_files(&finished_directory));
}

#[test]
#[cfg(unix)]
fn no_symlink_is_followed_as_a_staging_directory() {
    let directory = tempfile::tempdir().unwrap();
    let outside_directory = tempfile::tempdir().unwrap();
    let outside_file = outside_directory.path().join("training.json");
    create_run("seed=1", Existing::Refuse)
        .run(directory.path())
        .unwrap();
    fs::write(&outside_file, "outside").unwrap();
    for name in [
        ".replacement",
        ".replacement-committed",
        ".replacement-obsolete",
    ] {
        let link = directory.path().join(name);
        std::os::unix::fs::symlink(outside_directory.path(), &link).unwrap();
        assert_error_contains(
            create_run("seed=2", Existing::Overwrite).run(directory.path()),
            "is a link or a file",
        );
        assert_eq!(fs::read_to_string(&outside_file).unwrap(), "outside");
        fs::remove_file(link).unwrap();
    }
}
