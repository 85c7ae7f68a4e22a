//! `docrule stats`.

mod fixtures;
mod sandbox;

use fixtures::create_corpus_text;
use sandbox::{Sandbox, assert_contains};
use serde_json::json;

#[test]
fn counts_and_validation_warnings_are_printed() {
    let sandbox = Sandbox::with_files(&[("c.json", &create_corpus_text())]);
    let stats = sandbox.run_json("stats c.json");
    let counts = ["documents", "entities", "facts", "relations"].map(|key| stats[key].clone());
    assert_eq!(counts, [1, 3, 2, 2]);
    assert_eq!(stats["entities_by_type"], json!({"LOC": 2, "PER": 1}));
    let table = sandbox.run("stats c.json").stdout;
    assert!(
        table.ends_with("problems: 1 duplicate label merged\n"),
        "{table}"
    );
}

#[test]
fn an_invalid_path_is_reported() {
    let sandbox = Sandbox::with_files(&[("c.json", &create_corpus_text())]);
    sandbox.assert_fails("stats missing.json", "cannot read missing.json");
    sandbox.assert_fails("stats .", "for DocRED's or DyGIE's format, name the file");
}

#[test]
fn a_misspelt_entity_type_causes_a_warning() {
    let corpus = create_corpus_text().replacen("LOC", "Loc ", 1);
    let output = Sandbox::with_files(&[("c.json", &corpus)]).run("stats c.json");
    assert_contains(&output.stderr, r#"["LOC", "Loc "]"#);
}
