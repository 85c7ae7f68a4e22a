//! Every backbone with every logic method, on the sample.

mod common;

use std::{fs, path::Path};

use common::{TestRun, assert_error_contains, load_pipeline, predict_candidates};
use docrule::{
    Architecture, Existing, Pipeline, PredictOptions,
    data::{Document, Prediction, Words},
    eval::{Scorer, Scores},
    sample,
};
use docrule_backbone::{Tokenizer, read_tensors};

fn create_run(train_count: usize, overrides: &[&str]) -> TestRun {
    let base = [
        "training.epochs=4",
        "scratch.width=32",
        "refinement=none",
        "logic.method=none",
        "model.window=64",
        "mentions.find=false",
    ];
    TestRun::new(train_count, 20, &base)
        .with_overrides(overrides)
        .with_existing(Existing::Resume)
}

fn score_on_test_documents(pipeline: &Pipeline) -> Scores {
    let test = sample::generate(3, 20);
    let predictions = pipeline
        .predict_all(&test, &PredictOptions::default())
        .unwrap();
    Scorer::new(&test).unwrap().score(&predictions).unwrap()
}

fn assert_sample_is_learned(overrides: &[&str]) -> Scores {
    let scores = score_on_test_documents(&create_run(150, overrides).train_pipeline());
    assert!(scores.f1 > 0.6, "{scores}");
    scores
}

#[test]
fn dreeam_learns_the_sample_and_its_evidence() {
    let scores = assert_sample_is_learned(&[
        "backbone=dreeam",
        "evidence.weight=1.0",
        "training.epochs=6",
    ]);
    assert!(scores.evidence_f1 > Some(0.4), "{scores}");
}

#[test]
fn gain_learns_the_sample() {
    assert_sample_is_learned(&["backbone=gain", "training.loss=binary", "training.epochs=3"]);
}

#[test]
fn pair_grid_learns_the_sample() {
    assert_sample_is_learned(&[
        "backbone=pair-grid",
        "model.grid_width=32",
        "training.loss=binary",
        "training.epochs=2",
    ]);
}

#[test]
fn bilstm_learns_the_sample() {
    assert_sample_is_learned(&[
        "backbone=bilstm",
        "training.loss=binary",
        "training.epochs=3",
    ]);
}

/// Predicts with a threshold so low that even a barely trained model accepts facts.
fn predict_with_low_threshold(directory: &Path) -> Vec<Prediction> {
    let mut pipeline = load_pipeline(directory);
    pipeline.set_threshold(Some(-30.0));
    pipeline
        .predict_all(&sample::generate(3, 2), &PredictOptions::default())
        .unwrap()
}

#[test]
fn every_logic_method_branches_from_every_backbone() {
    for architecture in Architecture::ALL {
        let root = tempfile::tempdir().unwrap();
        let loss = if architecture.uses_mention_markers() {
            "atgl"
        } else {
            "binary"
        };
        let run = create_run(
            12,
            &[
                &format!("backbone={architecture}"),
                &format!("training.loss={loss}"),
                "training.epochs=2",
                "training.batch=4",
                "logic.miner.k=0.5",
                "logic.milr.margins=[-1, -1]",
                "evidence.fusion=false",
            ],
        );
        let train = |directory: &Path, method: &str, epoch_limit| {
            let run = run.with_overrides(&[&format!("logic.method={method}")]);
            run.with_epoch_limit(epoch_limit).run(directory).unwrap()
        };
        for (method, method_file) in [
            ("bcbr", "rules.json"),
            ("milr", "milr.json"),
            ("logire", "logire.json"),
        ] {
            let case = format!("{architecture} with {method}");
            let uninterrupted = root.path().join(method);
            let branched = root.path().join(format!("{method}-branched"));
            let expected = train(&uninterrupted, method, 2);
            assert_eq!(
                expected.epochs[1].rule_loss > 0.0,
                method != "logire",
                "{case}"
            );
            train(&branched, "none", 1);
            assert_eq!(
                train(&branched, method, 2).epochs[1].loss,
                expected.epochs[1].loss,
                "{case}"
            );
            for name in [method_file, "model.safetensors"] {
                let expected_content = fs::read(uninterrupted.join(name)).unwrap();
                assert!(
                    fs::read(branched.join(name)).unwrap() == expected_content,
                    "{case}: {name}"
                );
            }

            let predictions = predict_with_low_threshold(&uninterrupted);
            assert!(!predictions.is_empty(), "{case}");
            assert!(
                predictions.iter().all(|prediction| prediction.accepted),
                "{case}"
            );
            assert_eq!(predict_with_low_threshold(&branched), predictions, "{case}");
        }
        // LogiRE does not affect the weights, so resuming can remove it.
        let logire_directory = root.path().join("logire");
        train(&logire_directory, "none", 2);
        assert!(!logire_directory.join("logire.json").exists());
        assert!(load_pipeline(&logire_directory).components().is_empty());
    }
}

#[test]
fn evidence_is_used_only_where_there_are_sentences() {
    let root = tempfile::tempdir().unwrap();
    let segmented_directory = root.path().join("segmented");
    let unsegmented_directory = root.path().join("unsegmented");
    let run = create_run(10, &["backbone=dreeam", "training.epochs=1"]);
    assert!(run.run(&segmented_directory).unwrap().epochs[0].evidence_loss > 0.0);
    assert!(segmented_directory.join("fusion.json").exists());

    let merge_sentences = |document: &Document| Document {
        words: Words::from_sentences([document.words.iter()]),
        ..document.clone()
    };
    let unsegmented = Vec::from_iter(run.train.iter().map(merge_sentences));
    let history = run
        .with_train(&unsegmented)
        .run(&unsegmented_directory)
        .unwrap();
    assert_eq!(history.epochs[0].evidence_loss, 0.0);
    assert!(!unsegmented_directory.join("fusion.json").exists());

    let pipeline = load_pipeline(&segmented_directory);
    let has_evidence = |prediction: &Prediction| prediction.evidence.is_some();
    assert!(
        !predict_candidates(&pipeline, &unsegmented[..1])
            .iter()
            .any(has_evidence)
    );
    assert!(
        predict_candidates(&pipeline, &run.train[..1])
            .iter()
            .all(has_evidence)
    );
}

#[test]
fn student_learns_evidence_from_its_teacher_and_is_then_fine_tuned() {
    let root = tempfile::tempdir().unwrap();
    let teacher_directory = root.path().join("teacher");
    let student_directory = root.path().join("student");
    let mut run = create_run(
        100,
        &[
            "backbone=dreeam",
            "evidence.fusion=false",
            "evidence.weight=1.0",
        ],
    );
    run.run(&teacher_directory).unwrap();

    let fine_tuning_run = run.with_train(&run.train[..5]);
    for label in run
        .train
        .iter_mut()
        .flat_map(|document| document.labels.iter_mut().flatten())
    {
        label.evidence.clear();
    }
    let teacher = format!(
        "evidence.teacher={:?}",
        teacher_directory.display().to_string()
    );
    let student = run
        .with_overrides(&[&teacher, "seed=1"])
        .run(&student_directory)
        .unwrap();
    assert!(
        student.epochs[3].evidence_loss < 0.5 * student.epochs[0].evidence_loss,
        "{student:?}"
    );

    // With negligible learning rates, fine-tuning reproduces the score of the initial model.
    let initial_model = format!("start={:?}", student_directory.display().to_string());
    let frozen = [
        &initial_model,
        "training.epochs=1",
        "training.encoder_rate=0",
        "training.head_rate=1e-12",
    ];
    let fine_tuned = fine_tuning_run
        .with_overrides(&frozen)
        .run(&root.path().join("fine-tuned"))
        .unwrap();
    assert_eq!(
        fine_tuned.epochs[0].dev_scores.f1,
        student.find_best_epoch().unwrap().dev_scores.f1
    );

    let other_directory = root.path().join("other");
    assert_error_contains(
        run.with_overrides(&[&initial_model])
            .run(&student_directory),
        "is the recipe's start or teacher",
    );
    assert_error_contains(
        run.with_overrides(&["backbone=gain", &initial_model])
            .run(&other_directory),
        "is DREEAM, and the recipe is for GAIN",
    );
    assert_error_contains(
        run.with_overrides(&[&teacher, "model.window=32"])
            .run(&other_directory),
        "evidence.teacher must be",
    );
}

#[test]
fn pretrained_word_vectors_stay_frozen() {
    let root = tempfile::tempdir().unwrap();
    let vectors_path = root.path().join("glove.txt");
    let directory = root.path().join("model");
    let encoder = format!("encoder={:?}", vectors_path.display().to_string());
    let run = create_run(3, &["backbone=bilstm", &encoder, "training.epochs=1"]);
    fs::write(&vectors_path, "in 1 2\nat 3\n").unwrap();
    assert_error_contains(
        run.run(&directory),
        "glove.txt: line 2 is not a word and 2 numbers",
    );

    fs::write(
        &vectors_path,
        "\u{feff}3 2\r\nAda 1 2\r\n\r\nada 7 7\r\n. . . 3 4.5\r\n",
    )
    .unwrap();
    run.run(&directory).unwrap();
    let weights = read_tensors(&directory.join("model.safetensors")).unwrap();
    assert_eq!(
        weights["encoder.words"].to_vec2::<f32>().unwrap()[..3],
        [[1.0, 2.0], [3.0, 4.5], [0.0, 0.0]]
    );
    assert_eq!(
        Tokenizer::from_directory(&directory)
            .unwrap()
            .tokenize_word("ADA")
            .unwrap(),
        [0]
    );
    assert_eq!(
        score_on_test_documents(&load_pipeline(&directory)).documents,
        20
    );
}
