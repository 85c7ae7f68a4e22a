//! `docrule train` and `docrule predict`.
#![cfg(feature = "neural")]

mod fixtures;
mod sandbox;

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use docrule::sample;
use docrule_data::{Prediction, read_predictions};
use fixtures::write_documents;
use sandbox::{Sandbox, assert_contains, assert_not_contains};

const TRAIN: &str =
    "train --train train.json --dev dev.jsonl --recipe tiny --epochs 4 --set scratch.width=16";
const PREDICT: &str = "predict model dev.jsonl -o out.json";

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    write_documents(&sandbox.path("train.json"), &sample::generate(1, 60));
    write_documents(&sandbox.path("dev.jsonl"), &sample::generate(2, 70));
    sandbox
}

/// Runs `predict` with `flags` on `dev.jsonl`, and returns the predictions in `out.json`.
fn predict_dev(sandbox: &Sandbox, model_directory: &str, flags: &str) -> Vec<Prediction> {
    sandbox.run(&format!(
        "predict {model_directory} dev.jsonl -o out.json {flags}"
    ));
    read_predictions(&sandbox.path("out.json")).unwrap()
}

fn kill_after_first_epoch(sandbox: &Sandbox, command_line: &str) {
    let mut child = sandbox
        .create_command(command_line)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stderr_lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(stderr_lines.any(|line| line.unwrap().starts_with("epoch  1:")));
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_killed_run_resumes_to_the_same_predictions() {
    const PREDICT_KILLED: &str = "predict killed dev.jsonl -o out.json";
    const UNFINISHED_WARNING: &str = "killed: the training run is unfinished: ";
    let sandbox = create_sandbox();
    let summary = sandbox.run(&format!("{TRAIN} -o uninterrupted")).stdout;
    let train_killed = format!("{TRAIN} -o killed");
    kill_after_first_epoch(&sandbox, &train_killed);
    sandbox.assert_fails(&train_killed, "--resume");
    assert_contains(&sandbox.run(PREDICT_KILLED).stderr, UNFINISHED_WARNING);
    sandbox.write_file("note.txt", "Ada met Kai.");
    sandbox.assert_fails("extract killed note.txt", UNFINISHED_WARNING);
    sandbox.run(&format!("{train_killed} --resume"));
    assert_not_contains(&sandbox.run(PREDICT_KILLED).stderr, "unfinished");

    let candidates = predict_dev(&sandbox, "uninterrupted", "--candidates 0.05");
    assert_eq!(
        predict_dev(&sandbox, "killed", "--candidates 0.05"),
        candidates
    );
    assert!(candidates.iter().any(|prediction| prediction.accepted));
    assert!(candidates.iter().any(|prediction| !prediction.accepted));
    assert!(
        candidates
            .iter()
            .any(|prediction| prediction.title == "sample-2-69")
    );

    let refined_predictions = predict_dev(&sandbox, "uninterrupted", "--explain changes.jsonl");
    let raw_predictions = predict_dev(&sandbox, "uninterrupted", "--raw");
    let accepted_candidates = candidates.iter().filter(|prediction| prediction.accepted);
    assert!(accepted_candidates.eq(&raw_predictions));
    let changes = sandbox.read_file("changes.jsonl");
    let added_count = changes.matches(r#""action":"added""#).count();
    let removed_count = changes.matches(r#""action":"removed""#).count();
    assert!(added_count > 0);
    assert_eq!(
        raw_predictions.len() + added_count - removed_count,
        refined_predictions.len()
    );

    let raw_scores = sandbox
        .run("eval out.json --gold dev.jsonl --train train.json")
        .stdout;
    assert_contains(&raw_scores, "Ign F1");
    assert!(summary.ends_with(&raw_scores), "{raw_scores}\n{summary}");
}

#[test]
fn known_facts_are_stored_on_request_and_reported() {
    let sandbox = create_sandbox();
    let train_command = format!("{TRAIN} -o model --set mentions.find=false");
    let stderr = sandbox.run(&train_command).stderr;
    assert_contains(&stderr, "; 0 known facts");
    assert_not_contains(&stderr, "holds");

    let resume_command = format!("{train_command} --resume");
    let stderr = sandbox
        .run(&format!("{resume_command} --known-facts"))
        .stderr;
    let train_documents = sample::generate(1, 60);
    let fact_count: usize = train_documents
        .iter()
        .map(|document| document.facts().len())
        .sum();
    assert_contains(
        &stderr,
        &format!("refiner.json holds {fact_count} known facts from train.json"),
    );

    sandbox.assert_fails(&resume_command, "add --known-facts to keep its refiner");
    sandbox.run(&format!("{resume_command} --set refinement=rules"));
    assert!(
        !sandbox
            .read_file("model/refiner.json")
            .contains(r#""entities""#)
    );
}

#[test]
fn invalid_options_are_reported_with_the_flag_that_resolves_them() {
    let sandbox = create_sandbox();
    for (flags, expected_error) in [
        ("--logic prolog", "`none`, `bcbr`, `milr`, `logire`"),
        ("--backbone lstm", "`bilstm`, `gain`, `atlop`, `dreeam`"),
        ("--device tpu", "auto, cpu, cuda and cuda:N"),
        ("--set model.window=4", "model.window must be from 8"),
    ] {
        sandbox.assert_fails(&format!("{TRAIN} -o model {flags}"), expected_error);
    }
    sandbox.assert_fails("predict . dev.jsonl -o out.json", "not a docrule model");
    sandbox.assert_fails(
        "predict train.json dev.jsonl -o out.json",
        "that `docrule train` wrote",
    );
    sandbox.assert_fails(
        &format!("{PREDICT} --candidates 2"),
        "--candidates is 2, not a score",
    );
}

#[test]
fn invalid_input_for_a_trained_model_is_reported() {
    let sandbox = create_sandbox();
    let train_command = format!("{TRAIN} -o model --logic none --set training.batch=20");
    sandbox.run(&train_command);
    sandbox.assert_fails(
        &train_command,
        "use --resume to continue training it, or --overwrite",
    );
    sandbox.assert_fails(
        &format!("{train_command} --resume --seed 7"),
        "use --overwrite",
    );
    sandbox.assert_fails("predict model dev.jsonl -o dev.jsonl", "is an input");
    sandbox.assert_fails("predict model dev.jsonl -o model/model.json", "is an input");
    sandbox.assert_fails(
        "predict model dev.jsonl -o a.json --explain model/../a.json",
        "two outputs",
    );

    const PREDICT_MODIFIED: &str = "predict model modified.jsonl -o out.json";
    let dev_corpus = sandbox.read_file("dev.jsonl");
    sandbox.write_file(
        "modified.jsonl",
        dev_corpus.replace("\"person\"", "\"PER\""),
    );
    assert_contains(
        &sandbox.run(PREDICT_MODIFIED).stderr,
        "entity types {\"PER\"}",
    );
    sandbox.write_file(
        "modified.jsonl",
        dev_corpus.replace("\"type\":\"", "\"type\":\"x"),
    );
    sandbox.assert_fails(PREDICT_MODIFIED, "rename them to the model's types");
    sandbox.write_file("modified.jsonl", dev_corpus.repeat(2));
    sandbox.assert_fails(PREDICT_MODIFIED, "the title \"sample-2-0\"");

    let mut oversized_corpus = sample::generate(1, 1);
    let entities = &mut oversized_corpus[0].entities;
    *entities = vec![entities[0].clone(); 1001];
    write_documents(&sandbox.path("oversized.json"), &oversized_corpus);
    for command in [
        "predict model oversized.json -o out.json",
        "train --recipe tiny --logic none --train oversized.json --dev dev.jsonl -o next",
        "train --recipe tiny --logic none --train dev.jsonl --dev oversized.json -o next",
    ] {
        sandbox.assert_fails(command, "error: oversized.json: ");
        sandbox.assert_fails(
            command,
            "\"sample-1-0\": it has 1001 entities, and the limit is 1000",
        );
    }

    sandbox.write_file("model/refiner.json", "{");
    sandbox.assert_fails(PREDICT, "not a usable refiner");
    assert!(!predict_dev(&sandbox, "model", "--candidates 0").is_empty());
    sandbox.run(&format!("{PREDICT} --raw"));
}

#[test]
fn documents_without_entity_pairs_are_accepted_and_get_no_facts() {
    let sandbox = Sandbox::new();
    let mut documents = sample::generate(1, 30);
    for (document, entity_count) in documents.iter_mut().zip([0, 1, 0]) {
        document.entities.truncate(entity_count);
        document.labels = Some(Vec::new());
    }
    documents[2].words = Default::default();
    write_documents(&sandbox.path("train.json"), &documents);
    for document in &mut documents {
        document.title.insert(0, 'x');
    }
    write_documents(&sandbox.path("dev.jsonl"), &documents);
    for flags in [
        "--backbone atlop --logic bcbr",
        "--backbone dreeam --logic milr",
        "--backbone gain --logic logire",
        "--backbone bilstm",
    ] {
        sandbox.run(&format!(
            "{TRAIN} -o model --overwrite --set mentions.epochs=1 {flags}"
        ));
        let candidates = predict_dev(&sandbox, "model", "--candidates 0");
        assert_eq!(candidates[0].title, "xsample-1-3");
        sandbox.run(PREDICT);
    }
}

#[test]
fn a_model_trains_on_the_sample_with_a_printed_recipe() {
    let sandbox = Sandbox::new();
    sandbox.run("sample demo");
    sandbox.assert_fails("sample demo", "train.json would be overwritten");
    sandbox.write_file("custom.toml", sandbox.run("recipe Tiny").stdout);
    let output = sandbox.run(
        "train --train demo/test.json --dev demo/dev.json --recipe custom.toml --epochs 1 -o model",
    );
    assert_contains(&output.stdout, "epoch 1 of 1");
}
