//! Long, unusual or mismatched input for the commands that read predictions.

mod fixtures;
mod sandbox;

use fixtures::{
    CITIZENSHIP_RULE, create_corpus_text, create_document, create_prediction, create_predictions,
    create_split, with_score,
};
use sandbox::{Sandbox, assert_contains};
use serde_json::{Value, json};

const EVAL: &str = "eval p.json --gold c.json";
const APPLY: &str = "refine apply r.json p.json --corpus c.json -o out";
const INFER: &str = "infer r.pl --facts p.json --corpus c.json";
/// More than two batches of documents.
const DOCUMENT_COUNT: usize = 150;
const SCORE: f64 = 0.9;

fn create_scored_predictions(title_prefix: &str) -> Vec<Value> {
    create_predictions(title_prefix, DOCUMENT_COUNT)
        .into_iter()
        .map(|prediction| with_score(prediction, SCORE))
        .collect()
}

/// Creates a corpus `c.json`, its predictions `p.json`, a fitted refiner `r.json` and a rule `r.pl`.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::with_files(&[("r.pl", &format!("0.5::{CITIZENSHIP_RULE}"))]);
    sandbox.write_json("train.json", &create_split("train", DOCUMENT_COUNT));
    sandbox.write_json("c.json", &create_split("dev", DOCUMENT_COUNT));
    sandbox.write_json("p.json", &create_scored_predictions("dev"));
    let report =
        sandbox.run_json("refine fit p.json --gold c.json --train train.json --folds 2 -o r.json");
    assert_eq!(report["helps"], true);
    sandbox
}

/// Rewrites `p.json` with `extra_prediction` after the original predictions.
fn write_predictions_with(sandbox: &Sandbox, extra_prediction: Value) {
    let mut predictions = create_scored_predictions("dev");
    predictions.push(extra_prediction);
    sandbox.write_json("p.json", &predictions);
}

/// The results of [`EVAL`], [`APPLY`] and [`INFER`].
#[derive(Debug, PartialEq)]
struct CommandResults {
    scores: Value,
    refined_predictions: String,
    inferred_facts: String,
}

/// Runs the three commands, and asserts that two of them derive a fact for every document.
fn run_all_commands(sandbox: &Sandbox) -> CommandResults {
    let scores = sandbox.run_json(EVAL);
    assert_eq!(sandbox.run(APPLY).stdout, "");
    let refined_predictions = sandbox.read_file("out");
    assert_eq!(
        refined_predictions.matches("citizen_of").count(),
        DOCUMENT_COUNT
    );
    let inferred_facts = sandbox.run(INFER).stdout;
    assert_eq!(
        inferred_facts.matches("40.50%  exact   citizen_of").count(),
        DOCUMENT_COUNT
    );
    CommandResults {
        scores,
        refined_predictions,
        inferred_facts,
    }
}

#[test]
fn results_do_not_depend_on_the_order_of_the_predictions() {
    let sandbox = create_sandbox();
    let expected = run_all_commands(&sandbox);
    let mut predictions = create_scored_predictions("dev");
    predictions.reverse();
    sandbox.write_json("p.json", &predictions);
    assert_eq!(run_all_commands(&sandbox), expected);
    let answers = sandbox.run_json("infer r.pl --facts p.json");
    assert_eq!(answers.as_array().unwrap().len(), 3 * DOCUMENT_COUNT);
}

#[test]
fn an_error_in_the_last_document_is_reported_before_any_output() {
    let sandbox = create_sandbox();
    sandbox.run(APPLY);
    let previous_output = sandbox.read_file("out");
    let assert_all_fail = |commands: &[&str], file_name, cause| {
        for &command in commands {
            sandbox.assert_fails(command, file_name);
            sandbox.assert_fails(command, cause);
        }
        assert_eq!(sandbox.read_file("out"), previous_output);
    };

    let unknown_title = create_prediction("other", 0, "in", 1);
    write_predictions_with(&sandbox, with_score(unknown_title, SCORE));
    assert_all_fail(&[EVAL, APPLY, INFER], "p.json", "such as \"other\"");
    let unknown_entity = create_prediction("dev149", 0, "in", 3);
    write_predictions_with(&sandbox, with_score(unknown_entity, SCORE));
    assert_all_fail(&[EVAL, APPLY, INFER], "p.json", "\"dev149\"");
    let negative_score = with_score(create_prediction("dev149", 0, "in", 1), -2.5);
    write_predictions_with(&sandbox, negative_score);
    assert_all_fail(&[APPLY, INFER], "p.json", "\"dev149\" has the score -2.5");

    // A duplicate title is an error even if it has no prediction, because rules may add facts.
    sandbox.write_json("p.json", &create_scored_predictions("dev"));
    let mut corpus = create_split("dev", DOCUMENT_COUNT);
    corpus.extend([create_document(), create_document()]);
    sandbox.write_json("c.json", &corpus);
    assert_all_fail(&[EVAL, APPLY, INFER], "c.json", "have the title \"Ann\"");
}

#[test]
fn documents_with_zero_or_one_entities_do_not_affect_the_others() {
    let sandbox = create_sandbox();
    let expected = run_all_commands(&sandbox);
    let mut corpus = Vec::new();
    for entity_count in [0, 1] {
        let mut document = create_document();
        document["vertexSet"]
            .as_array_mut()
            .unwrap()
            .truncate(entity_count);
        document["title"] = json!(entity_count.to_string());
        document["labels"] = json!([]);
        corpus.push(document);
    }
    corpus.extend(create_split("dev", DOCUMENT_COUNT));
    sandbox.write_json("c.json", &corpus);
    let actual = run_all_commands(&sandbox);
    assert_eq!(actual.scores["f1"], expected.scores["f1"]);
    assert_eq!(actual.refined_predictions, expected.refined_predictions);
    assert_eq!(actual.inferred_facts, expected.inferred_facts);
}

#[test]
fn a_predicate_is_undefined_only_if_no_document_has_it() {
    let sandbox = create_sandbox();
    sandbox.write_file("r.pl", "a(A) :- rare(A,_), typo(A).");
    write_predictions_with(
        &sandbox,
        with_score(create_prediction("dev70", 0, "rare", 1), SCORE),
    );
    assert_contains(&sandbox.run(INFER).stderr, "so they never hold: typo/1\n");
}

#[test]
#[cfg(unix)]
fn a_broken_pipe_is_not_an_error_and_other_outputs_are_complete() {
    let sandbox = create_sandbox();
    // Long titles overflow the output buffer, so that a write fails before the last document.
    let title_prefixes = ["dev".to_owned(), "long".repeat(200)];
    let mut corpus = Vec::new();
    let mut predictions = Vec::new();
    for title_prefix in &title_prefixes {
        corpus.extend(create_split(title_prefix, DOCUMENT_COUNT));
        predictions.extend(create_scored_predictions(title_prefix));
    }
    sandbox.write_json("c.json", &corpus);
    sandbox.write_json("p.json", &predictions);
    for command in [
        EVAL,
        INFER,
        &format!("{APPLY} --explain /dev/stdout"),
        "refine apply r.json p.json --corpus c.json -o /dev/stdout --explain reasons.jsonl",
        &format!("{EVAL} --csv /dev/stdout --html scores.html"),
    ] {
        let (_, broken_pipe) = std::io::pipe().unwrap();
        let output = sandbox
            .create_command(command)
            .stdout(broken_pipe)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(
        sandbox.read_file("out").matches("citizen_of").count(),
        corpus.len()
    );
    assert_eq!(
        sandbox.read_file("reasons.jsonl").lines().count(),
        corpus.len()
    );
    assert_contains(&sandbox.read_file("scores.html"), "citizen_of");
}

#[test]
fn report_warns_of_unknown_relations_and_rejects_an_invalid_score() {
    const REPORT: &str = "report p.json c.json -o out";
    let sandbox = Sandbox::with_files(&[("c.json", &create_corpus_text())]);
    let mut prediction = with_score(create_prediction("Ann", 0, "P19", 1), SCORE);
    prediction["reasons"] = json!("a user-defined field");
    sandbox.write_json("p.json", &[&prediction]);
    assert_contains(
        &sandbox.run(REPORT).stderr,
        "1 of 1 predictions have a relation that no gold",
    );
    sandbox.write_json("p.json", &[with_score(prediction, 97.86)]);
    sandbox.assert_fails(REPORT, "p.json");
}

#[test]
fn json_is_not_written_under_another_formats_extension() {
    let sandbox = Sandbox::with_files(&[("c.json", &create_corpus_text())]);
    sandbox.assert_fails("mine c.json -o rules.CSV", "this output is JSON, not .csv");
    assert!(!sandbox.path("rules.CSV").exists());
}
