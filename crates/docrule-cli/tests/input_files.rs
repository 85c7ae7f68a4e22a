//! Input files of the wrong type, minimal documents, corpus directories and byte order marks.

mod fixtures;
mod sandbox;

use std::fs;

use fixtures::{create_corpus_text, create_document, create_prediction};
use sandbox::{Sandbox, assert_contains};
use serde_json::json;

const PUBTATOR_ARTICLE: &str =
    "7|t|Tea helps flu\n7\t0\t3\tTea\tChemical\tC1\n7\t10\t13\tflu\tDisease\tD1\n";

#[test]
fn an_error_names_a_file_of_the_wrong_type_and_the_expected_type() {
    let sandbox = Sandbox::with_files(&[
        ("c.json", &create_corpus_text()),
        ("r.pl", "has(A,B) :- in(B,A).\n"),
        ("f.tsv", "Lima\tin\tPeru\n"),
        ("empty", ""),
    ]);
    sandbox.write_json("p.json", &[create_prediction("Ann", 0, "born_in", 1)]);
    fs::create_dir(sandbox.path("directory")).unwrap();
    for (command, expected_error) in [
        (
            "stats p.json",
            "missing field `sents`; is this a file of documents?",
        ),
        (
            "eval c.json --gold c.json",
            "missing field `h_idx`; is this a file of predictions?",
        ),
        (
            "stats f.tsv",
            "f.tsv: expected documents in JSON, whose first character",
        ),
        ("stats empty", "empty: the file is empty"),
        ("stats directory", "directory: no .json file here"),
        ("eval directory --gold c.json", "cannot read directory: "),
        (
            "rank r.pl --train r.pl --test f.tsv",
            "r.pl:1:1: expected triples, found a clause",
        ),
        (
            "kbp merge f.tsv",
            "f.tsv: no row names a slot, so this is no response",
        ),
    ] {
        sandbox.assert_fails(command, expected_error);
    }
}

#[test]
fn documents_with_zero_or_one_entities_are_converted_and_reported() {
    let entity = json!([{"name": "Ann", "type": "PER", "sent_id": 0, "pos": [0, 1]}]);
    let corpus = json!([
        {"title": "none", "sents": [], "vertexSet": [], "labels": []},
        {"title": "one", "sents": [["Ann"]], "vertexSet": [entity], "labels": []},
    ]);
    // `report` identifies other types of input by these extra keys.
    let text = corpus
        .to_string()
        .replace("{\"labels", "{\"body\":1,\"entities\":1,\"labels");
    let sandbox = Sandbox::with_files(&[("c.json", &text)]);
    sandbox.run("convert c.json --to docred -o converted.json");
    assert_eq!(sandbox.read_json("converted.json"), corpus);
    sandbox.run("report c.json -o page.html");
    assert_contains(
        &sandbox.read_file("page.html"),
        "<dt>Documents</dt><dd><b>2</b>",
    );
}

#[test]
fn no_file_in_a_corpus_directory_is_overwritten() {
    let sandbox = Sandbox::with_files(&[("in/a.txt", PUBTATOR_ARTICLE)]);
    for command in ["convert in --to jsonl", "mine in", "report in"] {
        sandbox.assert_fails(&format!("{command} -o in/a.txt"), "in/a.txt is an input");
    }
    assert_eq!(sandbox.read_file("in/a.txt"), PUBTATOR_ARTICLE);
}

#[test]
fn concatenated_files_may_each_have_a_byte_order_mark() {
    let first_line = create_document().to_string();
    let second_line = first_line.replace("\"Ann\"", "\"Bo\"");
    for text in [
        format!("{first_line}\n{second_line}\n"),
        format!("{PUBTATOR_ARTICLE}7\tCID\tC1\tD1\n"),
    ] {
        let text_with_marks = text.replace('\n', "\n\u{feff}");
        let sandbox = Sandbox::with_files(&[("plain", &text), ("marked", &text_with_marks)]);
        let expected = sandbox.run_json("stats plain");
        assert!(expected["facts"].as_u64().unwrap() > 0);
        assert_eq!(sandbox.run_json("stats marked"), expected);
    }
}
