//! `docrule extract` and `docrule eval --end-to-end`.
#![cfg(feature = "neural")]

mod fixtures;
mod sandbox;

use std::fs;

use docrule::sample;
use fixtures::write_synthetic_splits;
use sandbox::{Sandbox, assert_contains};
use serde_json::{Value, json};

const NOTE: &str = "Ada was born in Kelby. Kelby lies in Westmark.\n";
const TRAIN: &str =
    "train --train train.json --dev dev.json -o model --recipe tiny --set scratch.width=32";

/// Creates `note.txt`, and synthetic corpora with `train_count` training documents.
fn create_sandbox(train_count: usize) -> Sandbox {
    let sandbox = Sandbox::with_files(&[("note.txt", NOTE)]);
    write_synthetic_splits(&sandbox.path("."), train_count);
    sandbox
}

/// The checks share one test, because training the model takes most of the time.
#[test]
fn every_input_type_yields_facts_in_every_output_format() {
    let sandbox = create_sandbox(120);
    let output = sandbox.run(&format!("{TRAIN} --epochs 4 --set mentions.epochs=2"));
    assert_contains(&output.stderr, "on dev, mentions have an F1 of 100.00");
    let table = sandbox.run("extract model note.txt").stdout;
    assert!(table.starts_with("note.txt: 3 entities, "), "{table}");
    assert_contains(&table, "[23:46] Kelby lies in Westmark.\n");
    assert_contains(&table, "Kelby [23:28]  city_in  Westmark [37:45]");

    check_standard_input(&sandbox, &table);
    check_output_formats(&sandbox, &table);
    check_directory_input(&sandbox);
    check_ids_and_error_records(&sandbox);
    check_long_sentence_is_excerpted(&sandbox);
}

fn check_standard_input(sandbox: &Sandbox, expected_table: &str) {
    let mut command = assert_cmd::Command::from_std(sandbox.create_command("extract model"));
    let output = command.write_stdin(NOTE).unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(stdout, expected_table.replace("note.txt", "stdin"));
}

fn check_output_formats(sandbox: &Sandbox, table: &str) {
    for (format, file_name) in [
        ("jsonl", "a.jsonl"),
        ("csv", "a.csv"),
        ("turtle", "a.ttl"),
        ("graphml", "a.graphml"),
    ] {
        let stdout = sandbox
            .run(&format!("extract model note.txt --format {format}"))
            .stdout;
        assert_contains(&stdout, "city_in");
        assert_ne!(stdout, table);
        sandbox.run(&format!("extract model note.txt -o {file_name}"));
        let byte_order_mark = if format == "csv" { "\u{feff}" } else { "" };
        assert_eq!(
            sandbox.read_file(file_name),
            format!("{byte_order_mark}{stdout}")
        );
    }
    // The JSON Lines output is also valid input: a text with entities, which a user may correct.
    assert_eq!(sandbox.run("extract model a.jsonl").stdout, table);
    sandbox.assert_fails(
        "eval a.jsonl --gold dev.json --end-to-end",
        "no gold document",
    );
}

/// Extracts from a directory with the dev texts and two invalid files, and scores the result.
fn check_directory_input(sandbox: &Sandbox) {
    sandbox.write_file("articles/0.docx", b"PK\x03\x04\0");
    for document in sample::generate(2, 20) {
        let text = Vec::from_iter(document.words.iter()).join(" ");
        sandbox.write_file(&format!("articles/{}.txt", document.title), text);
    }
    let invalid_record =
        json!({"id": "invalid", "text": "Ada", "mentions": [{"start": 0, "end": 4}]});
    sandbox.write_json("articles/more.jsonl", &invalid_record);
    let stderr = sandbox.run("extract model articles -o all.jsonl").stderr;
    assert_contains(&stderr, "0.docx: not plain text");
    assert_contains(&stderr, "document \"invalid\": the mention at 0..4");
    assert_contains(&stderr, "skipped 2 of 22");

    let end_to_end_scores = sandbox.run_json("eval all.jsonl --gold dev.json --end-to-end");
    sandbox.run("predict model dev.json -o predictions.json");
    let gold_entity_scores = sandbox.run_json("eval predictions.json --gold dev.json");
    assert!(gold_entity_scores["f1"].as_f64().unwrap() > 0.0);
    assert_eq!(end_to_end_scores["f1"], gold_entity_scores["f1"]);
    assert_eq!(end_to_end_scores["mentions"]["f1"], 1.0);
    assert_eq!(end_to_end_scores["documents_extracted"], 20);
    sandbox.run("report all.jsonl -o page.html");

    let previous_output = sandbox.read_file("all.jsonl");
    sandbox.assert_fails("extract model articles -o all.jsonl --strict", "0.docx");
    assert_eq!(sandbox.read_file("all.jsonl"), previous_output);
    sandbox.assert_fails(
        "extract model articles/0.docx",
        "no text could be read and processed",
    );
    sandbox.assert_fails(
        "extract model articles -o articles/more.jsonl",
        "among the texts",
    );
}

/// The parsed JSON Lines output of `extract`, and its standard error.
struct ExtractOutput {
    records: Vec<Value>,
    stderr: String,
}

fn extract_records(sandbox: &Sandbox, input: &str) -> ExtractOutput {
    sandbox.write_file("input", input);
    let output = sandbox.run("extract model input --format jsonl");
    ExtractOutput {
        records: output
            .stdout
            .lines()
            .map(|line| line.parse().unwrap())
            .collect(),
        stderr: output.stderr,
    }
}

fn check_ids_and_error_records(sandbox: &Sandbox) {
    let mentions = json!([{"start": 0, "end": 3, "entity": "Q1"}, {"start": 16, "end": 21}]);
    let valid = json!({"id": 1042, "text": NOTE, "url": "u0", "mentions": mentions});
    let out_of_range = json!({"id": "c", "text": "", "mentions": mentions});
    let input = format!("{valid}\n{{broken\n{out_of_range}\n{{\"id\": \"d\"}}\n{valid}\n");
    let ExtractOutput { records, stderr } = extract_records(sandbox, &input);
    let ids = Vec::from_iter(records.iter().map(|record| &record["id"]));
    assert_eq!(ids, ["1042", "input:2", "c", "d", "1042"]);
    let has_errors = Vec::from_iter(records.iter().map(|record| record["error"].is_string()));
    assert_eq!(has_errors, [false, true, true, true, false]);
    assert_contains(&stderr, "skipped 3 of 5 texts");
    assert_eq!(records[0]["metadata"], json!({"url": "u0"}));
    assert_eq!(records[0]["entities"][0]["id"], "Q1");
    assert_eq!(records[0]["entities"][1]["id"].as_str(), None);

    let output_as_input = format!("{}\n{}\n", records[0], records[2]);
    let repeated_records = extract_records(sandbox, &output_as_input).records;
    assert_eq!(repeated_records[0], records[0]);
    assert!(repeated_records[1]["error"].is_string());
}

fn check_long_sentence_is_excerpted(sandbox: &Sandbox) {
    let padding = "\u{a0}".repeat(5000);
    let text = NOTE.replace("Westmark", &format!("Westmark{padding}"));
    let records = extract_records(sandbox, &text).records;
    let mut facts = records[0]["facts"].as_array().unwrap().iter();
    let fact = facts.find(|fact| fact["relation"] == "city_in").unwrap();
    let expected_text = format!("Kelby lies in Westmark{}", "\u{a0}".repeat(100));
    assert_eq!(
        fact["sentences"],
        json!([{"start": 23, "end": 145, "text": expected_text}])
    );
}

#[test]
fn an_unknown_output_extension_is_rejected() {
    let sandbox = Sandbox::with_files(&[("note.txt", NOTE)]);
    for (file_name, extension) in [
        ("a.parquet", "parquet"),
        ("a.nt.gz", "nt"),
        ("a.TSV", "tsv"),
    ] {
        sandbox.assert_fails(
            &format!("extract model note.txt -o {file_name}"),
            &format!("does not write .{extension} files"),
        );
        assert!(!sandbox.path(file_name).exists());
    }
}

#[test]
fn invalid_arguments_are_reported() {
    let sandbox = create_sandbox(5);
    sandbox.run(&format!(
        "{TRAIN} --epochs 1 --set mentions.find=false --set refinement=none"
    ));
    fs::create_dir(sandbox.path("empty")).unwrap();
    for (command, expected_error) in [
        (
            "extract model note.txt",
            "--resume --set mentions.find=true",
        ),
        (
            "extract model note.txt absent.txt",
            "cannot read absent.txt",
        ),
        ("extract model note.txt -o note.txt", "among the texts"),
        ("extract . note.txt", "not a docrule model"),
        ("extract model empty", "there is no text"),
    ] {
        sandbox.assert_fails(command, expected_error);
    }
}

#[test]
#[cfg(unix)]
fn an_output_that_is_a_text_under_another_name_is_rejected() {
    // The output is checked before the model is loaded, so no model is needed.
    let sandbox = Sandbox::with_files(&[("note.txt", NOTE)]);
    fs::create_dir(sandbox.path("texts")).unwrap();
    std::os::unix::fs::symlink("../note.txt", sandbox.path("texts/link.txt")).unwrap();
    sandbox.assert_fails(
        "extract model texts -o note.txt",
        "among the texts, as texts/link.txt",
    );

    let capture_stderr = |command: &mut std::process::Command| {
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    let stdin_file = fs::File::open(sandbox.path("note.txt")).unwrap();
    let stderr = capture_stderr(
        sandbox
            .create_command("extract model -o note.txt")
            .stdin(stdin_file),
    );
    assert_contains(&stderr, "note.txt is among the texts, as standard input");
    let stdout_file = fs::File::create(sandbox.path("texts/z.jsonl")).unwrap();
    let stderr = capture_stderr(
        sandbox
            .create_command("extract model texts")
            .stdout(stdout_file),
    );
    assert_contains(
        &stderr,
        "standard output is among the texts, as texts/z.jsonl",
    );
    assert_eq!(sandbox.read_file("note.txt"), NOTE);
}
