//! `docrule convert`.

mod fixtures;
mod sandbox;

use fixtures::{create_corpus_text, create_document};
use sandbox::{Sandbox, assert_contains};
use serde_json::json;

#[test]
fn a_round_trip_loses_only_the_duplicate_label() {
    let sandbox = Sandbox::with_files(&[("c.json", &create_corpus_text())]);
    let output = sandbox.run("convert c.json --to jsonl -o c.jsonl.gz");
    assert_contains(&output.stderr, "1 duplicate label merged");
    sandbox.run("convert c.jsonl.gz --to docred -o round-trip.json");
    let mut expected = create_document();
    expected["labels"].as_array_mut().unwrap().remove(0);
    assert_eq!(sandbox.read_json("round-trip.json"), json!([expected]));

    sandbox.run("convert c.json --to triples -o c.tsv");
    assert_eq!(
        sandbox.read_file("c.tsv"),
        "Ann\tborn_in\tLima\nLima\tin\tPeru\n"
    );
}

#[test]
fn a_failure_modifies_no_file() {
    let corpus = create_corpus_text();
    let truncated_corpus = format!("{}\n{{\"title\":", create_document());
    let sandbox =
        Sandbox::with_files(&[("c.json", &corpus), ("truncated.jsonl", &truncated_corpus)]);
    sandbox.assert_fails(
        "convert truncated.jsonl --to docred -o c.json",
        "truncated.jsonl:2:1",
    );
    sandbox.assert_fails("convert c.json --to triples -o ./c.json", "overwritten");
    assert_eq!(sandbox.read_file("c.json"), corpus);
}
