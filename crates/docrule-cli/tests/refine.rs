//! `docrule refine`.

mod fixtures;
mod sandbox;

use docrule_data::{ordered_pairs, read_predictions};
use fixtures::{CITIZENSHIP_RULE, create_predictions, create_split, get_case_path, get_data_path};
use sandbox::{Sandbox, assert_contains, assert_not_contains};
use serde_json::{Value, json};

const FIT: &str = "refine fit p.json --gold dev.json --train train.json --folds 2 -o r.json";
const DOCUMENT_COUNT: usize = 40;

/// Returns the command that refines `predictions_file` to `out.json`, followed by `flags`.
fn format_apply_command(predictions_file: &str, flags: &str) -> String {
    format!("refine apply r.json {predictions_file} --corpus dev.json -o out.json {flags}")
}

/// Creates corpora in which every document has the fact citizen_of(Ann, Peru), and predictions that
/// always miss it.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::with_files(&[
        ("rules.pl", CITIZENSHIP_RULE),
        (
            "known.tsv",
            "lima\tin\tperu\nlima\tsister_city_of\taustin\n",
        ),
        ("unknown-relations.tsv", "lima\tP17\tperu\n"),
    ]);
    sandbox.write_json("train.json", &create_split("train", DOCUMENT_COUNT));
    sandbox.write_json("dev.json", &create_split("dev", DOCUMENT_COUNT));
    sandbox.write_json("p.json", &create_predictions("dev", DOCUMENT_COUNT));
    sandbox.write_json("other.json", &create_predictions("test", DOCUMENT_COUNT));
    sandbox
}

#[test]
fn apply_achieves_the_gain_that_fit_reports_and_explains_it() {
    let sandbox = create_sandbox();
    let fit_command = format!("{FIT} --score-rules rules.pl --out-of-fold out-of-fold.json");
    let report = sandbox.run_json(&fit_command);
    assert_eq!(report["before"]["f1"], 0.8);
    assert_eq!(report["after"]["f1"], 1.0);
    assert_eq!(report["before"]["logic"], 0.0);
    assert_eq!(report["after"]["logic"], 1.0);
    assert_contains(
        &sandbox.run(&fit_command).stdout,
        "F1           80.00   100.00\n",
    );

    let output = sandbox.run(&format_apply_command("p.json", "--explain changes.txt"));
    assert_contains(
        &output.stderr,
        "120 predictions for 40 documents to out.json: 40 added, 0 removed",
    );
    let explanation = sandbox.read_file("changes.txt");
    assert!(
        explanation.starts_with("dev0: added citizen_of(Ann, Peru): not predicted"),
        "{explanation}"
    );
    for file_name in ["out.json", "out-of-fold.json"] {
        let scores = sandbox.run_json(&format!("eval {file_name} --gold dev.json"));
        assert_eq!(scores["f1"], 1.0);
    }

    sandbox.run(&format_apply_command("p.json", "--explain changes.jsonl"));
    let change_lines = sandbox.read_file("changes.jsonl");
    let changes: Vec<Value> = change_lines
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(changes.len(), DOCUMENT_COUNT);
    assert_eq!(changes[0]["action"], "added");
}

#[test]
fn known_facts_are_off_by_default_and_come_from_the_training_corpus_or_a_file() {
    let sandbox = create_sandbox();
    for flag in ["", "--no-known-facts"] {
        let output = sandbox.run(&format!("{FIT} {flag}"));
        assert_contains(&output.stdout, "; 0 known facts");
        assert_not_contains(&output.stderr, "holds");
        assert!(!sandbox.read_file("r.json").contains(r#""entities""#));
    }
    let output = sandbox.run(&format!("{FIT} --known-facts"));
    assert_contains(
        &output.stderr,
        "r.json holds 120 known facts from train.json",
    );
    let output = sandbox.run(&format!("{FIT} --known-facts known.tsv"));
    assert_contains(&output.stdout, "; 1 known facts");
    assert_contains(&output.stderr, "skipped 1 known facts");
    assert_contains(&output.stderr, "r.json holds 1 known facts from known.tsv");
    sandbox.assert_fails(
        &format!("{FIT} --known-facts unknown-relations.tsv"),
        "such as \"P17\"",
    );
}

#[test]
fn a_failure_writes_nothing_and_no_input_is_overwritten() {
    let sandbox = create_sandbox();
    sandbox.assert_fails(&format!("{FIT} --out-of-fold p.json"), "is an input");
    sandbox.run(FIT);
    for (predictions_file, flags, expected_error) in [
        (
            "other.json",
            "--explain changes.txt",
            "lacks 40 of the titles",
        ),
        ("p.json", "--explain dev.json", "is an input"),
        ("p.json", "--explain out.json", "named for two outputs"),
    ] {
        sandbox.assert_fails(
            &format_apply_command(predictions_file, flags),
            expected_error,
        );
    }
    assert!(!sandbox.path("out.json").exists());
    assert!(!sandbox.path("changes.txt").exists());
}

#[test]
fn an_oversized_document_is_an_error_and_the_others_are_written() {
    const ENTITY_COUNT: usize = 708;
    let sandbox = create_sandbox();
    sandbox.run(FIT);
    let mut documents = sandbox.read_json("dev.json");
    let entities = &mut documents[0]["vertexSet"];
    *entities = json!(vec![entities[1].clone(); ENTITY_COUNT]);
    sandbox.write_json("dev.json", &documents);
    let dense_predictions = String::from_iter(ordered_pairs(ENTITY_COUNT).map(|(head, tail)| {
        format!(r#"{{"title":"dev0","h_idx":{head},"t_idx":{tail},"r":"in"}},"#)
    }));
    let predictions =
        sandbox
            .read_file("p.json")
            .replacen('[', &format!("[{dense_predictions}"), 1);
    sandbox.write_file("dense.json", predictions);

    sandbox.assert_fails(
        &format_apply_command("dense.json", ""),
        "error: \"dev0\" has 500558 predicted facts",
    );
    let refined_predictions = read_predictions(&sandbox.path("out.json")).unwrap();
    assert_eq!(refined_predictions.len(), 3 * (DOCUMENT_COUNT - 1));
    assert!(
        refined_predictions
            .iter()
            .all(|prediction| prediction.title != "dev0")
    );
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn published_dwie_predictions_gain_f1_and_logic() {
    let gold_path = get_data_path("dwie/dev.json");
    let train_path = get_data_path("dwie/train_annotated.json");
    let rules_path = get_case_path("dwie-gold-rules.pl");
    for (name, min_gain) in [
        ("predictions/dwie-dev-atlop.json", 0.025),
        ("predictions/dwie-dev-milr.json", 0.0),
    ] {
        let predictions_path = get_data_path(name);
        for optional_flag in [None, Some("--known-facts")] {
            let mut arguments = vec!["refine", "fit", &predictions_path, "--gold", &gold_path];
            arguments.extend([
                "--train",
                &train_path,
                "--score-rules",
                &rules_path,
                "-o",
                "r.json",
            ]);
            arguments.extend(optional_flag);
            let report = Sandbox::new().run_json(&arguments);
            let get_metric = |pointer| report.pointer(pointer).and_then(Value::as_f64).unwrap();
            assert!(
                get_metric("/after/f1") >= get_metric("/before/f1") + min_gain,
                "{report}"
            );
            assert!(get_metric("/after/logic") >= 0.95, "{report}");
            assert!(get_metric("/calibration_error") < 0.04, "{report}");
        }
    }
}
