//! `docrule eval`.

mod fixtures;
mod sandbox;

use std::fs;

use fixtures::{
    create_corpus_text, create_document, create_prediction, get_case_path, get_data_path,
};
use sandbox::{Sandbox, assert_contains};
use serde_json::{Value, json};

const EVAL: &str = "eval p.json --gold gold.json";

/// Creates three predictions for the document `title`: both gold facts, and in(1, `incorrect_tail`).
fn create_sandbox(title: &str, incorrect_tail: usize) -> Sandbox {
    let sandbox = Sandbox::with_files(&[
        ("gold.json", &create_corpus_text()),
        (
            "rules.pl",
            "in(A,B) :- born_in(B,A).  born_in(A,B) :- born_in(A,C), in(C,B).",
        ),
    ]);
    let predictions = [
        create_prediction(title, 0, "born_in", 1),
        create_prediction(title, 1, "in", 2),
        create_prediction(title, 1, "in", incorrect_tail),
    ];
    sandbox.write_json("p.json", &predictions);
    let mut unlabelled_document = create_document();
    unlabelled_document
        .as_object_mut()
        .unwrap()
        .remove("labels");
    sandbox.write_json("unlabelled.json", &[unlabelled_document]);
    sandbox
}

#[test]
fn json_has_fractions_and_the_table_has_percentages() {
    let sandbox = create_sandbox("Ann", 0);
    let command = format!("{EVAL} --rules rules.pl");
    let scores = sandbox.run_json(&command);
    assert_eq!(scores["recall"], 1.0);
    assert_eq!(scores["f1"], 0.8);
    assert_eq!(scores["logic"], 0.5);
    assert_eq!(scores.get("ign_f1"), None);
    assert_contains(&sandbox.run(&command).stdout, "F1          80.00\n");
}

#[test]
fn mismatched_files_are_rejected() {
    create_sandbox("Bo", 0).assert_fails(EVAL, "another split");
    create_sandbox("Ann", 3).assert_fails(EVAL, "prediction 3: entity index 3 is out of range");
    let sandbox = create_sandbox("Ann", 0);
    sandbox.assert_fails("eval p.json --gold unlabelled.json", "is unlabelled");
    sandbox.assert_fails(&format!("{EVAL} --train unlabelled.json"), "is unlabelled");
    sandbox.assert_fails(
        "eval gold.json --gold p.json",
        "document 1: missing field `sents`",
    );
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn published_dwie_predictions_match_the_reference_scores() {
    let reference_text = fs::read_to_string(get_case_path("scores.json")).unwrap();
    let reference_scores: Value = reference_text.parse().unwrap();
    let gold_path = get_data_path("dwie/dev.json");
    let train_path = get_data_path("dwie/train_annotated.json");
    for name in [
        "predictions/dwie-dev-atlop.json",
        "predictions/dwie-dev-milr.json",
    ] {
        let predictions_path = get_data_path(name);
        for rules_path in [
            get_case_path("dwie-gold-rules.pl"),
            get_data_path("dwie/dwie.grules.txt"),
        ] {
            let mut arguments = vec!["eval", &predictions_path, "--gold", &gold_path];
            arguments.extend(["--train", &train_path, "--rules", &rules_path]);
            let scores = Sandbox::new().run_json(&arguments);
            for key in ["precision", "recall", "f1", "ign_f1", "logic"] {
                let actual = scores[key].as_f64().unwrap();
                let expected = reference_scores[name][key].as_f64().unwrap();
                assert!(
                    (actual - expected).abs() <= 5e-5,
                    "{name} {key}: {actual}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn a_misspelt_rule_head_causes_a_warning() {
    let sandbox = Sandbox::with_files(&[
        ("c.json", &create_corpus_text()),
        ("r.pl", "inn(A,B) :- born_in(A,B)."),
    ]);
    sandbox.write_json("p.json", &[create_prediction("Ann", 0, "born_in", 1)]);
    for command in [
        "eval p.json --gold c.json --rules r.pl",
        "mine c.json --weigh r.pl",
    ] {
        assert_contains(
            &sandbox.run(command).stderr,
            "`inn(A,B) <= born_in(A,B)`; is it misspelt?",
        );
    }
}

#[test]
fn a_breakdown_is_written_as_a_table_json_csv_and_html() {
    let sandbox = create_sandbox("Ann", 0);
    assert_eq!(sandbox.run_json(EVAL).get("slices"), None);
    let scores = sandbox.run_json(&format!("{EVAL} --breakdown --frequent born_in"));
    let expected_slice = json!({
        "name": "long-tail", "gold": 1, "predicted": 2, "correct": 1,
        "precision": 0.5, "recall": 1.0, "f1": 2.0 / 3.0,
    });
    assert_eq!(scores["slices"][1], expected_slice);
    assert_eq!(scores["f1"], 0.8);

    let table = sandbox
        .run(&format!("{EVAL} --breakdown --csv s.csv --html s.html"))
        .stdout;
    let expected_row = ["in", "1", "2", "1", "50.00", "100.00", "66.67"];
    assert!(
        table
            .lines()
            .any(|line| line.split_whitespace().eq(expected_row)),
        "{table}"
    );
    assert_contains(
        &sandbox.read_file("s.csv"),
        "\n\"in\",\"relation\",1,2,1,0.5,1.0,0.666",
    );
    assert_contains(&sandbox.read_file("s.html"), "<dt>F1</dt><dd>80.00</dd>");

    let output = sandbox.run(&format!("{EVAL} --breakdown --frequent inn"));
    assert_contains(&output.stderr, "\"inn\"");
    sandbox.assert_fails(&format!("{EVAL} --csv gold.json"), "would be overwritten");
    sandbox.assert_fails(&format!("{EVAL} --csv x --html x"), "two outputs");
}

#[test]
fn eval_and_report_agree_on_the_symmetric_relations_of_a_dygie_corpus() {
    let corpus = r#"{"doc_key": "5", "sentences": [["A", "B"]],
                     "relations": [[[0, 0, 1, 1, "COMPARE"], [0, 0, 1, 1, "USED-FOR"]]]}"#;
    let predictions = r#"[{"title": "5", "h_idx": 1, "t_idx": 0, "r": "COMPARE"},
                          {"title": "5", "h_idx": 1, "t_idx": 0, "r": "USED-FOR"}]"#;
    let sandbox = Sandbox::with_files(&[("c.json", corpus), ("p.json", predictions)]);
    assert_eq!(sandbox.run_json("eval p.json --gold c.json")["f1"], 0.5);
    assert_contains(&sandbox.run("eval p.json --gold c.json").stderr, "SciERC's");
    sandbox.run("report p.json c.json -o page.html");
    let page = sandbox.read_file("page.html");
    assert_eq!(page.matches(r#""relation":"COMPARE""#).count(), 1);
    assert_eq!(page.matches(r#""relation":"USED-FOR""#).count(), 2);
}

#[test]
fn a_pubtator_corpus_is_accepted_by_eval_and_mine() {
    const EVAL_PUBTATOR: &str = "eval p.json --gold c.txt";
    let corpus = "5|t|Tea eases pain\n5\t0\t3\tTea\tChemical\tC1\n5\t10\t14\tpain\tDisease\tD1\n\
                  5\teases\tC1\tD1\n5\teased_by\tD1\tC1\n5\teases\tC1\tD2\n";
    let predictions = r#"[{"title": "5", "h_idx": 0, "t_idx": 1, "r": "eases", "evidence": [0]}]"#;
    let sandbox = Sandbox::with_files(&[("c.txt", corpus), ("p.json", predictions)]);
    let scores = sandbox.run_json(EVAL_PUBTATOR);
    assert_eq!(scores["recall"], 0.5);
    assert_eq!(scores.get("evidence_f1"), None);
    for command in [EVAL_PUBTATOR, "mine c.txt"] {
        assert_contains(
            &sandbox.run(command).stderr,
            "1 relation of an unmentioned identifier dropped",
        );
    }
}
