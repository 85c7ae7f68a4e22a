//! An imported checkpoint gives the logits that PyTorch computed from it.
//!
//! `pytorch/README.md` describes the fixtures.
#![cfg(feature = "neural")]

use std::{collections::HashMap, fs, path::Path};

use assert_cmd::Command;
use docrule_data::{Corpus, read_predictions};
use tempfile::TempDir;

/// The largest allowed difference between two margins, in log-odds.
const TOLERANCE: f32 = 1e-5;

/// Imports the checkpoint of `architecture`, and compares the margin of every relation of every pair.
fn check_margins(architecture: &str) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pytorch");
    let checkpoint_directory = fixtures.join(architecture);
    let corpus_path = fixtures.join("documents.json");
    let output_directory = TempDir::new().unwrap();
    let model_directory = output_directory.path().join("model");
    let predictions_path = output_directory.path().join("predictions.json");
    Command::new(env!("CARGO_BIN_EXE_docrule"))
        .current_dir(&checkpoint_directory)
        .args(["import", "model.ckpt", "--backbone", architecture])
        .args(["--encoder", ".", "--relations", "rel2id.json", "-o"])
        .arg(&model_directory)
        .assert()
        .success();
    Command::new(env!("CARGO_BIN_EXE_docrule"))
        .arg("predict")
        .args([&model_directory, &corpus_path])
        .args(["--candidates", "0", "-o"])
        .arg(&predictions_path)
        .assert()
        .success();

    let read_fixture = |name: &str| fs::read(checkpoint_directory.join(name)).unwrap();
    let class_ids: HashMap<String, usize> =
        serde_json::from_slice(&read_fixture("rel2id.json")).unwrap();
    // Indexed by document, ordered pair and class. Class 0 is the threshold.
    let expected_logits: Vec<Vec<Vec<f32>>> =
        serde_json::from_slice(&read_fixture("logits.json")).unwrap();
    let documents = Corpus::read(&corpus_path).unwrap().documents;
    let predictions = read_predictions(&predictions_path).unwrap();
    let pair_count: usize = expected_logits.iter().map(Vec::len).sum();
    assert!(pair_count > 0);
    assert_eq!(predictions.len(), pair_count * (class_ids.len() - 1));

    for prediction in predictions {
        let document_index = documents
            .iter()
            .position(|document| document.title == prediction.title)
            .unwrap();
        let entity_count = documents[document_index].entities.len();
        let pair_index = prediction.head * (entity_count - 1) + prediction.tail
            - usize::from(prediction.tail > prediction.head);
        let logits = &expected_logits[document_index][pair_index];
        let expected_margin = logits[class_ids[&prediction.relation]] - logits[0];
        let score = prediction.score.unwrap();
        let margin = (score / (1.0 - score)).ln();
        assert!(
            (margin - expected_margin).abs() < TOLERANCE,
            "{prediction:?}: margin {margin}, expected {expected_margin}"
        );
    }
}

#[test]
fn imported_atlop_on_bert_matches_pytorch() {
    check_margins("atlop");
}

#[test]
fn imported_dreeam_on_roberta_matches_pytorch() {
    check_margins("dreeam");
}
