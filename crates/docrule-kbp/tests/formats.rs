//! Reading, writing and scoring of responses, keys, queries and configuration files.

mod common;

use std::fs;

use common::{TempFile, create_key, create_response};
use docrule_kbp::{MatchingOptions, Query, Reasoner, Response, Setup, read_queries, write_queries};
use tempfile::TempDir;

const CANONICAL_RESPONSE: &str =
    "Q\tper:spouse\tr\tD\tZoë, 李\t1-2,5-6\t3-4\t\t0.5\nQ\tper:age\tr\tNIL\n";

#[test]
fn built_in_setup_has_41_slots_of_which_18_are_single_valued() {
    let slots = Setup::built_in().slots;
    assert_eq!(slots.list_names_for_type("PER").count(), 25);
    assert_eq!(slots.list_names_for_type("ORG").count(), 16);
    assert_eq!(
        slots
            .iter()
            .filter(|(_, slot)| slot.is_single_valued)
            .count(),
        18
    );
}

#[test]
fn scorer_counts_each_category_of_fill() {
    let setup = Setup::built_in();
    let assessments = [
        ("Q:per:title", "D1", "mayor", 'C', 1),
        ("Q:per:title", "D1", "Mayor", 'C', 1),
        ("Q:per:title", "D1", "poet", 'R', 2),
        ("Q:per:title", "D1", "old poet", 'X', 0),
        ("Q:per:title", "D1", "judge", 'W', 0),
        ("Q:per:title", "D2", "judge", 'C', 3),
        ("Q:per:age", "D1", "43", 'C', 4),
        ("Q:per:age", "D1", "44", 'C', 5),
    ];
    let titles = ["mayor", "Mayor", "poet", "old poet", "judge", "cook"];
    let mut rows = Vec::from(titles.map(|title| ("Q", "per:title", title, 1.0)));
    rows.extend([
        ("Q", "per:age", "43", 1.0),
        ("Q", "per:age", "44", 1.0),
        ("Q", "per:spouse", "NIL", 1.0),
    ]);
    let response = create_response(&rows, &setup);
    let score_with =
        |matching| create_key(&assessments, matching, &setup).score_response(&response, None);

    let strict = score_with(MatchingOptions::default());
    assert_eq!(strict.answer_count, 4);
    assert_eq!(strict.fill_count, 7);
    assert_eq!(strict.correct_count, 2);
    assert_eq!(strict.redundant_with_kb_count, 1);
    assert_eq!(strict.redundant_with_response_count, 1);
    assert_eq!(strict.inexact_count, 1);
    assert_eq!(strict.wrong_count, 2);
    assert_eq!(strict.unassessed_count, 1);
    assert_eq!(strict.surplus_count, 1);
    assert_eq!(strict.precision, 3.0 / 7.0);
    assert_eq!(strict.recall, 0.75);
    assert_eq!(strict.f1, 6.0 / 11.0);

    let lenient = score_with(MatchingOptions::ANY_DOCUMENT);
    assert_eq!(lenient.answer_count, 4);
    assert_eq!(lenient.correct_count, 3);
    assert_eq!(lenient.recall, 1.0);
}

#[test]
fn lenient_matching_merges_the_classes_that_share_a_filler() {
    let setup = Setup::built_in();
    let assessments = [
        ("Q:per:title", "D1", "mayor", 'C', 1),
        ("Q:per:title", "D2", "head", 'C', 2),
        ("Q:per:title", "D2", "mayor", 'C', 2),
    ];
    let response = create_response(&[("Q", "per:title", "mayor", 1.0)], &setup);
    for (matching, expected_count) in [
        (MatchingOptions::default(), 2),
        (MatchingOptions::ANY_DOCUMENT, 1),
    ] {
        let score = create_key(&assessments, matching, &setup).score_response(&response, None);
        assert_eq!(score.answer_count, expected_count);
    }
}

#[test]
fn response_reader_accepts_any_encoding_delimiter_and_header() {
    let slots = Setup::built_in().slots;
    let read_response = |bytes: &[u8]| Response::read(&TempFile::new(bytes).path, &slots).unwrap();
    let canonical = CANONICAL_RESPONSE;
    let expected = read_response(canonical.as_bytes());
    let mut written = Vec::new();
    expected.write_to(&mut written).unwrap();
    assert_eq!(written, canonical.as_bytes());

    let utf16: Vec<_> = format!("\u{feff}{canonical}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        format!("\u{feff}\r\n{}\r\n\r\n", canonical.replace('\n', "\r\n")),
        format!(
            "Run of 12:30\nquery\tslot\trun\tdocument\n{}",
            canonical.replace("0.5", "0,5\tnote")
        ),
        "Q,per:spouse,r,D,\"Zoë, 李\",\"1-2,5-6\",3-4,,0.5\nQ,per:age,r,NIL,,,,,\n,,,,\n".into(),
        canonical
            .replace('\n', "\r")
            .replace("per:age", "PER:AGE")
            .replace("NIL", "nil"),
        canonical.replace('\t', "|").replace("0.5", "50%"),
        "Q;per:spouse;r;D;Zoë, 李;1-2,5-6;3-4;;0,5\nQ;per:age;r;NIL;;;;;\n".into(),
        canonical.replace("Zoë, 李\t1-2,5-6", "\"Zoë, 李\"\t\"1-2,5-6\""),
    ];
    for bytes in variants.iter().map(String::as_bytes).chain([&utf16[..]]) {
        assert_eq!(read_response(bytes).rows, expected.rows);
    }
}

#[test]
fn invalid_response_is_reported_with_its_line() {
    let slots = Setup::built_in().slots;
    let canonical = CANONICAL_RESPONSE;
    for (content, expected_message) in [
        (
            canonical.replace("per:age", "per:aeg"),
            "file.tsv:2: \"per:aeg\" is not one of the 41 slots",
        ),
        (
            canonical.replace("0.5", "high"),
            "file.tsv:1: column 9 is \"high\"",
        ),
        (
            canonical.replace("NIL", "D"),
            "file.tsv:2: the document \"D\" has no filler",
        ),
        (
            canonical.replace('\t', " "),
            "file.tsv:1: expected 4 or 9 columns",
        ),
        (
            canonical.replace("3-4", "04-Mar"),
            "file.tsv:1: \"04-Mar\" is not offsets",
        ),
        (
            "Q,per:age,r,D,43,1-2,3-4,,0,5".into(),
            "0,5 is split into two columns",
        ),
        (String::new(), "no row names a slot"),
    ] {
        let error = Response::read(&TempFile::new(content).path, &slots).unwrap_err();
        assert!(error.to_string().contains(expected_message), "{error}");
    }
}

#[test]
fn filler_is_escaped_against_formulas_and_matches_in_any_unicode_form() {
    let setup = Setup::built_in();
    let response = create_response(&[("Q", "per:title", "=Zoë", 1.0)], &setup);
    let mut written = Vec::new();
    response.write_to(&mut written).unwrap();
    assert!(String::from_utf8_lossy(&written).contains("\t =Zoë\t"));
    assert_eq!(
        Response::read(&TempFile::new(written).path, &setup.slots).unwrap(),
        response
    );
    let assessments = [("Q:PER:title", "D1", "=Zoe\u{308}", 'c', 1)];
    let key = create_key(&assessments, MatchingOptions::default(), &setup);
    assert_eq!(key.score_response(&response, None).f1, 1.0);
}

#[test]
fn query_reader_joins_text_nodes_and_ignore_elements() {
    let file = TempFile::new(
        "<QUERY ID='Q'><NAME>Ann <!-- sic --><b>Lee</b></NAME><enttype>PER</enttype>\
         <ignore>per:age</ignore><ignore>PER:TITLE; per:spouse</ignore></QUERY>",
    );
    let queries = read_queries(&file.path, &Setup::built_in().slots).unwrap();
    assert_eq!(queries[0].name, "Ann Lee");
    assert_eq!(
        queries[0].ignored_slots,
        ["per:age", "per:title", "per:spouse"]
    );
}

#[test]
fn queries_round_trip_and_errors_have_a_line_number() {
    let slots = Setup::built_in().slots;
    let file = TempFile::new("");
    let queries = [Query {
        id: "Q\"1".into(),
        name: "AT&T <Zoë>".into(),
        entity_type: "ORG".into(),
        document_id: Some("D".into()),
        ignored_slots: vec!["org:website".into()],
    }];
    write_queries(&file.path, &queries).unwrap();
    let xml = fs::read_to_string(&file.path).unwrap();
    fs::write(
        &file.path,
        format!("\u{feff}\r\n{}", xml.replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(read_queries(&file.path, &slots).unwrap(), queries);

    fs::write(&file.path, xml.replace("ORG", "GPE")).unwrap();
    let message = read_queries(&file.path, &slots).unwrap_err().to_string();
    assert!(
        message.contains("file.tsv:3: the query Q\"1 has the type \"GPE\""),
        "{message}"
    );
}

#[test]
fn edited_files_override_the_built_in_files_and_are_validated() {
    let temporary_directory = TempDir::new().unwrap();
    let directory = temporary_directory.path();
    Setup::write_built_in(directory).unwrap();
    assert!(Setup::write_built_in(directory).is_err());

    let misspelled_rule = "'per:spouse'(A,B) :- 'per:spuose'(B,A).";
    fs::write(directory.join("rules.pl"), misspelled_rule).unwrap();
    let setup = Setup::read(directory).unwrap();
    let error = Reasoner::new(&setup, setup.rules.clone()).unwrap_err();
    assert!(error.to_string().contains("per:spuose/2"), "{error}");

    let invalid_mapping = "[types]\n[slots]\n'per:wife' = ['w']";
    fs::write(directory.join("relations.toml"), invalid_mapping).unwrap();
    let message = Setup::read(directory).unwrap_err().to_string();
    assert!(
        message.contains("relations.toml: \"per:wife\" is not one of the 41 slots"),
        "{message}"
    );
}
