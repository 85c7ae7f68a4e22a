//! Reading corpora in DyGIE's format.

use std::path::Path;

use docrule_data::{Corpus, Document, Error, ValidationWarnings};
use serde_json::{Value, json};

/// The sentences start at words 0, 7 and 12, and the document has 16 words.
fn create_record() -> Value {
    json!({
        "doc_key": "a",
        "sentences": [
            ["Our", "method", "helps", "speech", "tagging", "systems", "."],
            ["Zoë-Net", "beats", "hidden", "models", "."],
            ["It", "helps", "speech", "tagging"],
        ],
        "ner": [
            [[3, 4, "Task"], [1, 1, "Generic"], [4, 5, "Method"], [3, 3, "Material"]],
            [[7, 7, "Method"], [9, 10, "Method"]],
            [[12, 12, "Generic"], [14, 15, "Task"]],
        ],
        "relations": [[[1, 1, 3, 4, "USED-FOR"]], [[7, 7, 9, 10, "COMPARE"]], []],
        "clusters": [[[12, 12], [1, 1], [7, 7]], [[3, 4], [14, 15]]],
    })
}

/// Returns [`create_record`] with the values of `overrides`. A null removes its key.
fn override_record(overrides: &Value) -> Value {
    let mut record = create_record();
    let fields = record.as_object_mut().unwrap();
    fields.extend(overrides.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    record
}

fn read_corpus(text: &str) -> Result<Corpus, Error> {
    Corpus::from_reader(text.as_bytes(), Path::new("corpus.json"))
}

fn read_with_overrides(overrides: &Value) -> (Document, ValidationWarnings) {
    let mut corpus = read_corpus(&override_record(overrides).to_string()).unwrap();
    (corpus.documents.remove(0), corpus.warnings)
}

/// Formats each entity as its mentions, each as `name/type`.
fn format_entities(document: &Document) -> Vec<String> {
    let mut entities = Vec::new();
    for entity in &document.entities {
        let mentions = entity.mentions.iter().map(|mention| {
            assert_eq!(document.words.join_span(&mention.word_span), mention.name);
            format!("{}/{}", mention.name, mention.entity_type)
        });
        entities.push(Vec::from_iter(mentions).join(", "));
    }
    entities
}

/// Formats each fact as `relation(head, tail) [evidence]`.
fn format_facts(document: &Document) -> Vec<String> {
    let facts = document.facts().iter().map(|fact| {
        format!(
            "{}({}, {}) {:?}",
            fact.relation, fact.head, fact.tail, fact.evidence
        )
    });
    facts.collect()
}

#[test]
fn clusters_become_entities_and_overlapping_mentions_are_kept() {
    let (document, warnings) = read_with_overrides(&json!({}));
    assert_eq!(document.title, "a");
    let expected_entities = [
        "Zoë-Net/Method, method/Generic, It/Generic",
        "speech/Material",
        "speech tagging/Task, speech tagging/Task",
        "tagging systems/Method",
        "hidden models/Method",
    ];
    assert_eq!(format_entities(&document), expected_entities);
    assert_eq!(
        format_facts(&document),
        ["USED-FOR(0, 2) [0]", "COMPARE(0, 4) [1]"]
    );
    assert!(warnings.is_empty());
    let converted = serde_json::to_string(&document).unwrap();
    assert_eq!(read_corpus(&converted).unwrap().documents, [document]);
}

#[test]
fn json_lists_and_json_lines_give_the_same_corpus() {
    let records = [create_record(), override_record(&json!({"doc_key": 2}))];
    let corpus = read_corpus(&format!("{}\r\n\r\n{}\r\n", records[0], records[1])).unwrap();
    assert_eq!(corpus.documents[1].title, "2");
    assert_eq!(
        read_corpus(&format!("{:#}", json!(records))).unwrap(),
        corpus
    );
}

#[test]
fn format_is_detected_from_keys_after_the_first_buffer() {
    let text = json!({"_comment": "x".repeat(1 << 20), "doc_key": "a", "sentences": [["A"]]});
    assert!(text.to_string().starts_with(r#"{"_comment""#));
    assert_eq!(
        read_corpus(&text.to_string()).unwrap().documents[0].title,
        "a"
    );
}

#[test]
fn extra_keys_and_scores_are_ignored() {
    let extras = json!({
        "dataset": "scierc",
        "title": "b",
        "labels": ["x"],
        "events": [[], [], []],
        "predicted_ner": [[[0, 0, "Task", 2.5, 0.9]], [], []],
        "relations": [[[1, 1, 3, 4, "USED-FOR", 2.5, 0.9]], [[7, "7", 9.0, 10, "COMPARE"]], []],
    });
    assert_eq!(
        read_with_overrides(&extras),
        read_with_overrides(&json!({}))
    );

    let docred =
        json!({"doc_key": "a", "sentences": 1, "title": "b", "sents": [], "vertexSet": []});
    assert_eq!(
        read_corpus(&docred.to_string()).unwrap().documents[0].title,
        "b"
    );
}

#[test]
fn annotation_keys_are_optional() {
    let (document, _) = read_with_overrides(&json!({"clusters": null}));
    assert_eq!(document.entities.len(), 8);
    assert_eq!(
        format_facts(&document),
        ["USED-FOR(0, 2) [0]", "COMPARE(4, 5) [1]"]
    );

    assert_eq!(
        read_with_overrides(&json!({"relations": null})).0.labels,
        None
    );
    assert_eq!(
        read_with_overrides(&json!({"relations": []})).0.labels,
        Some(Vec::new())
    );

    let (document, warnings) = read_with_overrides(&json!({"ner": null}));
    let expected_entities = [
        "method/entity, Zoë-Net/entity, It/entity",
        "speech tagging/entity, speech tagging/entity",
        "hidden models/entity",
    ];
    assert_eq!(format_entities(&document), expected_entities);
    assert_eq!(
        format_facts(&document),
        ["USED-FOR(0, 1) [0]", "COMPARE(0, 2) [1]"]
    );
    assert!(warnings.is_empty());

    let (_, warnings) =
        read_with_overrides(&json!({"ner": null, "relations": null, "clusters": null}));
    assert_eq!(warnings.documents_without_entities, 1);
}

#[test]
fn untyped_spans_take_the_type_of_their_entity() {
    let (document, _) = read_with_overrides(&json!({
        "ner": [[], [[9, 10, "Method"], [9, 10, "Task"], [9, 10, "Method"]], [[12, 12, "Generic"]]],
        "relations": null,
        // The first two clusters share a span.
        "clusters": [[[1, 1], [7, 7]], [[12, 12], [7, 7]], [[5, 5], [9, 10]], [[14, 14]], []],
    }));
    let expected_entities = [
        "It/Generic, method/Generic, Zoë-Net/Generic",
        "hidden models/Method, systems/Method, hidden models/Task",
        "speech/entity",
    ];
    assert_eq!(format_entities(&document), expected_entities);
}

#[test]
fn relations_are_merged_by_entity_and_dropped_within_a_cluster() {
    let (document, warnings) = read_with_overrides(&json!({"relations": [
        [[1, 1, 3, 4, "USED-FOR"], [1, 1, 7, 7, "HYPONYM-OF"]],
        [[9, 10, 3, 3, "USED-FOR"]],
        [[12, 12, 14, 15, "USED-FOR"]],
    ]}));
    assert_eq!(
        format_facts(&document),
        ["USED-FOR(0, 2) [0, 2]", "USED-FOR(4, 1) [0, 1]"]
    );
    let expected_warnings = ValidationWarnings {
        duplicate_labels: 1,
        self_loops: 1,
        ..ValidationWarnings::default()
    };
    assert_eq!(warnings, expected_warnings);
}

#[test]
fn invalid_spans_are_dropped_and_counted() {
    let (document, warnings) = read_with_overrides(&json!({
        "relations": [[[1, 1, 4, 3, "USED-FOR"]], [], [[12, 12, 14, 16, "USED-FOR"]]],
        "clusters": [[[3, 4], [14, 16], [0, u64::MAX]], [[5, 7]]],
    }));
    // The second relation has an invalid span, but its cluster has a valid one.
    let [fact] = document.facts() else {
        panic!("{:?}", document.facts());
    };
    assert_eq!(document.entities[fact.tail].name(), "speech tagging");
    let expected_warnings = ValidationWarnings {
        mentions_with_invalid_span: 3,
        entities_without_mentions: 1,
        labels_without_mentions: 1,
        mentions_across_sentences: 1,
        ..ValidationWarnings::default()
    };
    assert_eq!(warnings, expected_warnings);
}

#[test]
fn invalid_records_are_rejected_with_their_position_and_cause() {
    for (overrides, expected) in [
        (json!({"doc_key": null}), "missing field `doc_key`"),
        (json!({"sentences": null}), "missing field `sentences`"),
        (
            json!({"sentences": ["Our method"]}),
            "a sentence as a list of words",
        ),
        (
            json!({"ner": [[]]}),
            "its length is 1 and that of `sentences` is 3",
        ),
        (
            json!({"ner": [[1, 1, "Task"]]}),
            "expected [start, end, label] in the list of a sentence",
        ),
        (json!({"ner": [[[1, 1]], [], []]}), "invalid length 2"),
        (
            json!({"ner": [[[-1, 1, "Task"]], [], []]}),
            "a non-negative integer",
        ),
        (
            json!({"ner": [[], [[0, 0, "Method"]], []]}),
            r#"`ner` lists [0, 0, "Method"] for sentence 1, which starts at word 7"#,
        ),
        (
            json!({"relations": [[], [[0, 0, 2, 3, "COMPARE"]], []]}),
            r#"`relations` lists [0, 0, 2, 3, "COMPARE"] for sentence 1"#,
        ),
        (
            json!({"relations": [[[1, 1, 3, 4, ""]], [], []]}),
            "has an empty label",
        ),
    ] {
        let text = format!("\n{}", override_record(&overrides));
        let message = read_corpus(&text).unwrap_err().to_string();
        assert!(
            message.starts_with("corpus.json:2:") && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn corpus_with_mostly_invalid_spans_is_rejected() {
    let record = json!({"doc_key": "a", "sentences": [["A"]], "ner": [[[0, 1, "Task"]]]});
    let message = read_corpus(&record.to_string()).unwrap_err().to_string();
    assert!(
        message.contains("include their end") && message.contains("[0, 1]"),
        "{message}"
    );
}
