//! Reading and writing corpora in DocRED's and DWIE's formats.

mod common;

use std::{fs, path::Path};

use common::create_file;

use docrule_data::{
    Corpus, CorpusFormat, CorpusStats, Document, Error, Label, Triples, ValidationWarnings, Words,
    read_predictions, write_corpus,
};
use serde_json::{Value, json};
use tempfile::TempDir;

fn create_mention(name: &str, sent_id: usize, pos: [usize; 2]) -> Value {
    json!({"name": name, "type": "X", "sent_id": sent_id, "pos": pos})
}

fn create_document() -> Value {
    json!({
        "title": "Zoë",
        "sents": [["Zoë", "left", "."], [], ["She", "likes", "São", "Paulo", "\"🙂\""]],
        "vertexSet": [
            [create_mention("Zoë", 0, [0, 1]), create_mention("She", 2, [0, 1])],
            [create_mention("São\tPaulo", 2, [2, 4])],
        ],
        "labels": [{"h": 0, "t": 1, "r": "likes", "evidence": [2]}],
    })
}

fn read_corpus(content: impl AsRef<[u8]>) -> Result<Corpus, Error> {
    let (_directory, path) = create_file("corpus.json", content);
    Corpus::read(path)
}

#[track_caller]
fn assert_rejected(content: impl AsRef<[u8]>, expected: &str) {
    let message = read_corpus(content).unwrap_err().to_string();
    assert!(
        message.contains("corpus.json") && message.contains(expected),
        "{message}"
    );
}

#[test]
fn word_spans_are_relative_to_the_document() {
    let corpus = read_corpus(json!([create_document()]).to_string()).unwrap();
    let document = &corpus.documents[0];
    assert_eq!(
        document.words.sentences().collect::<Vec<_>>(),
        [0..3, 3..3, 3..8]
    );
    let words = document.entities[1].mentions[0].word_span.clone();
    assert_eq!(
        words
            .map(|word| document.words.get(word))
            .collect::<Vec<_>>(),
        ["São", "Paulo"]
    );
    assert!(corpus.warnings.is_empty());
}

#[test]
fn invalid_labels_are_repaired_and_counted() {
    let mut document = create_document();
    document["labels"] = json!([
        {"h": 0, "t": 1, "r": "a", "evidence": [2]},
        {"h": 1, "t": 1, "r": "a"},
        {"h": 0, "t": 1, "r": "a", "evidence": [0, 2, 9]},
        {"h": 1, "t": 0, "r": "a"},
    ]);
    let corpus = read_corpus(json!([document, create_document()]).to_string()).unwrap();
    let create_label = |head, tail, evidence| Label {
        head,
        tail,
        relation: "a".into(),
        evidence,
    };
    assert_eq!(
        corpus.documents[0].facts(),
        [create_label(0, 1, vec![2, 0]), create_label(1, 0, vec![])]
    );
    assert_eq!(
        corpus.warnings.to_string(),
        "1 duplicate label merged, 1 self-loop dropped, 1 evidence number out of range dropped, \
         1 document with a repeated title kept"
    );
}

#[test]
fn encodings_and_line_endings_give_the_same_corpus() {
    let expected = read_corpus(json!([create_document()]).to_string()).unwrap();
    let pretty = serde_json::to_string_pretty(&json!([create_document()]))
        .unwrap()
        .replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{pretty}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let lines = format!("\u{feff}\r\n{}\r\n\r\n", create_document());
    for content in [pretty.as_bytes(), &utf16, lines.as_bytes()] {
        assert_eq!(read_corpus(content).unwrap(), expected);
    }
}

#[test]
fn written_corpora_read_back_across_many_windows() {
    let mut documents = Vec::new();
    for index in 0..60 {
        let mut document = read_corpus(create_document().to_string())
            .unwrap()
            .documents
            .remove(0);
        document.title = index.to_string();
        document.entities[0].mentions[0].char_span = Some(index..index + 3);
        document.labels = document.labels.filter(|_| index % 2 == 0);
        // Four-byte characters make windows end inside one, and document 7 outgrows a window.
        let length = if index == 7 { 200_000 } else { 4_000 + index };
        let first = vec!["🙂".repeat(length), "left".into(), ".".into()];
        document.words = Words::from_sentences([first, vec![], vec!["é".to_owned(); 5]]);
        for mention in document
            .entities
            .iter_mut()
            .flat_map(|entity| &mut entity.mentions)
        {
            mention.name = mention
                .word_span
                .clone()
                .map(|word| document.words.get(word))
                .collect();
        }
        documents.push(document);
    }
    let directory = TempDir::new().unwrap();
    for (name, format) in [
        ("a.json", CorpusFormat::Docred),
        ("new/directory/a.jsonl", CorpusFormat::Jsonl),
        ("a.json.gz", CorpusFormat::Docred),
    ] {
        let path = directory.path().join(name);
        write_corpus(&path, &documents, format).unwrap();
        assert!(
            Corpus::read(&path).unwrap().documents == documents,
            "{name}"
        );
    }
    assert_eq!(
        fs::read(directory.path().join("a.json.gz")).unwrap()[..2],
        [0x1f, 0x8b]
    );
}

#[test]
fn triples_keep_three_columns() {
    let (_directory, path) = create_file("out.tsv", "");
    let corpus = read_corpus(create_document().to_string()).unwrap();
    write_corpus(&path, &corpus.documents, CorpusFormat::Triples).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "Zoë\tlikes\tSão Paulo\n");
}

#[test]
fn errors_name_the_position_and_the_cause() {
    let create_corpus_with = |pointer: &str, value: Value| {
        let mut document = create_document();
        *document.pointer_mut(pointer).unwrap() = value;
        format!("[{},\n{document}]", create_document())
    };
    assert_rejected(
        create_corpus_with("/labels/0/t", json!(2)),
        ":2:1: document 2: in \"Zoë\", the label likes(0, 2)",
    );
    assert_rejected(
        create_corpus_with("/vertexSet/1", json!([])),
        "entity 1 has no mention",
    );
    assert_rejected(
        create_corpus_with("/sents/0", json!("Zoë left.")),
        "a sentence as a list of words",
    );
    assert_rejected(
        "[\n{\"title\": \"a\",\n \"sents\": x}]",
        ":3:11: document 1: expected a JSON value",
    );
    assert_rejected("[{\"title\": \"a\"}]", "missing field `sents`");
    assert_rejected("[{\"title\": \"a", "ends in the middle");
    assert_rejected(
        format!("[{}", create_document()),
        "ends before its list does",
    );
    assert_rejected(
        create_corpus_with("/labels/0/r", json!("")),
        "the label (0, 1) has no relation",
    );
    assert_rejected(
        create_corpus_with("/labels/0/h", json!("1.000")),
        "\"1.000\", expected a non-negative integer",
    );
    assert_rejected(
        create_corpus_with("/labels/0/h", json!(0.5)),
        "`0.5`, expected a non-negative integer",
    );
    assert_rejected(
        create_corpus_with("/labels/0", json!([0, 1, "likes"])),
        "expected a label with h, t and r",
    );
    assert_rejected(
        format!("[{},]", create_document()),
        "a comma before the end of the list",
    );
    assert_rejected("[] []", ":1:4: text after the end");
    assert_rejected(b"[\n{\"title\": \"Zo\xeb\"}]", ":2:14: not UTF-8");
    assert_rejected("a\tb\tc\n", "expected documents in JSON");
    assert_rejected(" \n", "empty");
    assert_rejected(
        format!("{}\n", create_document()).repeat(3000) + " ?",
        ":3001:2:",
    );
}

#[test]
fn native_dwie_keeps_offsets_and_splits_words_at_mentions() {
    let create_span = |begin, end, text, concept| json!({"begin": begin, "end": end, "text": text, "concept": concept});
    let mut article = json!({
        "id": "DW_1",
        "content": "Zoë's band is Wham! Inc.\nProGerman fans agree.",
        "mentions": [create_span(0, 3, "Zoë", 0), create_span(14, 24, "Wham! Inc.", 2), create_span(28, 34, "German", 3)],
        "concepts": [
            {"concept": 0, "tags": ["type::entity", "type::person"]},
            {"concept": 1, "tags": ["type::location"]},
            {"concept": 2, "tags": ["type::organization"]},
            {"concept": 3, "tags": null},
        ],
        "relations": [{"s": 0, "p": "member_of", "o": 2}, {"s": 0, "p": "citizen_of", "o": 1}],
    });
    let (directory, path) = create_file("DW_1.json", article.to_string());
    let corpus = Corpus::read(directory.path()).unwrap();
    let document = &corpus.documents[0];
    let sentences = [
        vec!["Zoë", "'s", "band", "is", "Wham", "!", "Inc", "."],
        vec!["Pro", "German", "fans", "agree", "."],
    ];
    assert_eq!(document.words, Words::from_sentences(sentences));
    let entities: Vec<_> = (document.entities.iter())
        .map(|entity| (entity.entity_type(), entity.mentions[0].word_span.clone()))
        .collect();
    assert_eq!(
        entities,
        [
            ("type::person", 0..1),
            ("type::organization", 4..8),
            ("type::other", 9..10)
        ]
    );
    assert_eq!(document.entities[2].mentions[0].char_span, Some(28..34));
    assert_eq!((document.facts().len(), document.facts()[0].tail), (1, 1));
    let ValidationWarnings {
        entities_without_mentions,
        labels_without_mentions,
        ..
    } = corpus.warnings;
    assert_eq!((entities_without_mentions, labels_without_mentions), (1, 1));

    article["mentions"][0]["end"] = json!(8);
    fs::write(&path, article.to_string()).unwrap();
    assert_eq!(
        Corpus::read(directory.path())
            .unwrap()
            .warnings
            .mentions_with_other_text,
        1
    );
    article["mentions"][1]["end"] = json!(400);
    fs::write(path, article.to_string()).unwrap();
    let message = Corpus::read(directory.path()).unwrap_err().to_string();
    assert!(
        message.contains("in \"DW_1\", characters 0 to 8"),
        "{message}"
    );
}

#[test]
fn keys_in_any_case_and_numbers_in_any_form_give_the_same_document() {
    let read_variant = |title, labels: &str, evidence: &str, zero: &str, one: &str| {
        let entity =
            format!(r#"[{{"name":"7","type":"X","sent_id":{zero},"pos":[{zero},{one}]}}]"#);
        read_corpus(format!(
            r#"{{"title":{title},"sents":[["7"]],"vertexSet":[{entity},{entity}],"more":{{"h":[]}},
            "{labels}":[{{"h":{zero},"t":{one},"r":"a","{evidence}":[{zero}]}}]}}"#
        ))
        .unwrap()
    };
    let expected = read_variant("\"7\"", "labels", "evidence", "0", "1");
    assert_eq!(expected.documents[0].facts()[0].evidence, [0]);
    assert_eq!(
        read_variant("7", "Labels", "EVIDENCE", "0.0", "1.0"),
        expected
    );
    assert_eq!(
        read_variant("7.0", "labels", "evidence", "\"0\"", "\" 1.0\""),
        expected
    );
    let null_evidence = read_corpus(create_document().to_string().replace("[2]", "null")).unwrap();
    assert!(null_evidence.documents[0].facts()[0].evidence.is_empty());
}

#[test]
fn written_triples_hold_no_formula_and_read_back() {
    let names = [
        "=1+1",
        "'=1",
        "-5",
        "＝1",
        "@a",
        "\"+b\"",
        "<b>",
        "# c",
        "'s-Hertogenbosch",
        "東京",
    ];
    let mut documents = vec![
        read_corpus(create_document().to_string())
            .unwrap()
            .documents
            .remove(0);
        names.len()
    ];
    for (document, name) in documents.iter_mut().zip(names) {
        document.entities[0].mentions[0].name = name.into();
    }
    let (_directory, path) = create_file("out.tsv", "");
    write_corpus(&path, &documents, CorpusFormat::Triples).unwrap();
    assert!(
        fs::read_to_string(&path)
            .unwrap()
            .lines()
            .all(|line| line.starts_with(['\'', '東']))
    );
    assert_eq!(
        Vec::from_iter(Triples::read(&path).unwrap().iter().map(|[head, ..]| head)),
        names
    );
}

#[test]
fn no_relation_labels_and_predictions_are_not_facts() {
    for relation in [
        "NA",
        "Na",
        "N/A",
        "no_relation",
        "No Relation",
        "None",
        "1:NR:2",
    ] {
        let mut document = create_document();
        document["labels"] = json!([{"h": 1, "t": 0, "r": relation}, {"h": 0, "t": 1, "r": "Na+"}]);
        let corpus = read_corpus(document.to_string()).unwrap();
        assert_eq!(
            Vec::from_iter(CorpusStats::from_corpus(&corpus).facts_by_relation.keys()),
            ["Na+"]
        );
        assert_eq!(
            corpus.warnings,
            ValidationWarnings {
                no_relation_labels: 1,
                ..ValidationWarnings::default()
            }
        );
        let record = json!({"title": "a", "h_idx": 0, "t_idx": 1, "r": relation});
        let (_directory, path) = create_file("p.json", record.to_string());
        assert_eq!(read_predictions(&path).unwrap(), []);
    }
}

#[test]
fn a_few_wrong_mentions_are_counted_and_keep_entity_indices() {
    // Returns the start of each mention, and the counts of mismatched and of invalid mentions.
    let read_with = |pointer: &str, value: Value| {
        let mut document = create_document();
        *document.pointer_mut(pointer).unwrap() = value;
        let Corpus {
            documents,
            warnings,
        } = read_corpus(document.to_string()).unwrap();
        let mentions = documents[0]
            .entities
            .iter()
            .flat_map(|entity| &entity.mentions);
        let starts = Vec::from_iter(mentions.map(|mention| mention.word_span.start));
        (
            starts,
            warnings.mentions_with_other_text,
            warnings.mentions_with_invalid_span,
        )
    };
    assert_eq!(
        read_with("/vertexSet/0/0/name", json!("ZOE")),
        (vec![0, 3, 5], 0, 0)
    );
    assert_eq!(
        read_with("/vertexSet/0/0/pos", json!([1, 2])),
        (vec![1, 3, 5], 1, 0)
    );
    assert_eq!(
        read_with("/vertexSet/0/0/pos", json!([1, 1])),
        (vec![3, 5], 0, 1)
    );
    assert_eq!(
        read_with("/vertexSet/1/0/pos", json!([2, usize::MAX])),
        (vec![0, 3, 5], 0, 1)
    );
    assert_eq!(
        read_with("/vertexSet/1/0/pos", json!([5, 7])),
        (vec![0, 3, 7], 0, 1)
    );
    assert_eq!(
        read_with("/vertexSet/1/0/sent_id", json!(3)),
        (vec![0, 3, 7], 0, 1)
    );
}

#[test]
fn a_corpus_whose_positions_follow_another_convention_is_rejected() {
    let shift_positions = |start_offset: usize, end_offset: isize| {
        let create_shifted = |name, sent_id, start: usize, end: usize| {
            create_mention(
                name,
                sent_id,
                [start + start_offset, end.strict_add_signed(end_offset)],
            )
        };
        let mut document = create_document();
        document["vertexSet"] = json!([
            [create_shifted("Zoë", 0, 0, 1)],
            [create_shifted("São Paulo", 2, 2, 4)]
        ]);
        document.to_string()
    };
    assert_rejected(shift_positions(1, 1), "2 of 2 mentions do not match");
    assert_rejected(
        shift_positions(1, 1),
        "entity 0: pos [1, 2] of sentence 0 is \"left\", not \"Zoë\"",
    );
    assert_rejected(
        shift_positions(0, -1),
        "\"Zoë\" has pos [0, 0], which is not a span",
    );
    assert_rejected(
        shift_positions(1, 1).repeat(6000),
        "10000 of 10000 mentions",
    );
}

#[test]
fn negative_positions_are_counted_and_trailing_punctuation_is_rejected() {
    let mut document = create_document();
    document["vertexSet"][0][1]["pos"] = json!([-1, -1]);
    let corpus = read_corpus(json!([document]).to_string()).unwrap();
    assert_eq!(corpus.warnings.mentions_with_invalid_span, 1);

    document["sents"] = json!([["Ada", ",", "Bo", "."]]);
    document["vertexSet"] = json!([
        [create_mention("Ada", 0, [0, 2])],
        [create_mention("Bo", 0, [2, 4])]
    ]);
    assert_rejected(
        json!([document]).to_string(),
        "2 of 2 mentions do not match",
    );
}

#[test]
fn a_reader_gives_the_same_corpus_as_a_file() {
    let text = json!([create_document(), create_document()]).to_string();
    let corpus = Corpus::from_reader(text.as_bytes(), Path::new("request")).unwrap();
    assert_eq!(corpus.documents.len(), 2);
    assert_eq!(corpus, read_corpus(&text).unwrap());
    let error = Corpus::from_reader(&b"[{}]"[..], Path::new("request")).unwrap_err();
    assert!(error.to_string().starts_with("request:1:"), "{error}");
}

#[test]
fn a_document_is_serialized_in_docred_format_and_validated_when_deserialized() {
    let mut json = create_document();
    let document: Document = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(
        document,
        read_corpus(json.to_string()).unwrap().documents[0]
    );
    assert_eq!(serde_json::to_value(&document).unwrap(), json);

    let assert_invalid = |json: &Value, expected: &str| {
        let error = serde_json::from_str::<Document>(&json.to_string()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    };
    json["vertexSet"][0][0]["name"] = json!("Ann");
    json["vertexSet"][0][1]["name"] = json!("Bo");
    assert_invalid(&json, "2 of 3 mentions do not match");
    json["labels"][0]["t"] = json!(2);
    assert_invalid(&json, "the label likes(0, 2) is out of range");
}
