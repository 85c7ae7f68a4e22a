//! Writes extractions in each format, and reads them back with an independent parser.

use docrule_data::{
    Error, ExtractedEntity, ExtractedFact, Extraction, ExtractionFormat, ExtractionWriter,
    FactReason, Origin, ProofStep, TextSpan, Triples, for_each_extraction,
};
use oxrdf::{Term, Triple, vocab::rdfs};

/// A name that each format could misinterpret as syntax.
const NAME: &str = "=1+1;\"<b>&\\ 東京\u{1b}[0m";

fn create_extraction(id: &str, tail_type: &str) -> Extraction {
    let text = format!("Ann left\n{NAME}");
    let create_span = |start: usize, end| TextSpan {
        start,
        end,
        text: text.chars().take(end).skip(start).collect(),
    };
    let head_mention = create_span(0, 3);
    let tail_mention = create_span(9, 27);
    let sentence = create_span(0, 27);
    let create_entity = |mention: &TextSpan, entity_type: &str| ExtractedEntity {
        id: None,
        name: mention.text.clone(),
        entity_type: entity_type.into(),
        mentions: vec![mention.clone()],
    };
    let entities = vec![
        create_entity(&head_mention, "type::person"),
        create_entity(&tail_mention, tail_type),
    ];
    let predicted = ExtractedFact {
        head: 0,
        relation: "left for".into(),
        tail: 1,
        probability: 0.75,
        origin: Origin::Predicted,
        head_mention,
        tail_mention,
        sentences: vec![sentence],
        reasons: Vec::new(),
    };
    let premise = ProofStep {
        atom: "p".into(),
        weight: 0.75,
        rule: None,
        fact_index: Some(0),
        premises: Vec::new(),
    };
    let proof = ProofStep {
        atom: "q".into(),
        weight: 0.9,
        rule: Some("q :- p.".into()),
        fact_index: Some(1),
        premises: vec![premise],
    };
    let reasons = vec![FactReason {
        text: "a rule".into(),
        log_odds: Some(1.0),
        proof: Some(proof),
    }];
    let inferred = ExtractedFact {
        relation: "saw".into(),
        probability: 0.5,
        origin: Origin::Inferred,
        reasons,
        ..predicted.clone()
    };
    Extraction {
        id: id.into(),
        text,
        entities,
        facts: vec![predicted, inferred],
        ..Extraction::default()
    }
}

fn create_extractions() -> [Extraction; 3] {
    [
        create_extraction("a b.txt", "city"),
        create_extraction("2", "city"),
        create_extraction("3", "firm"),
    ]
}

fn write_to_string(format: ExtractionFormat, extractions: &[Extraction]) -> String {
    let mut writer = ExtractionWriter::new(Vec::new(), format).unwrap();
    for extraction in extractions {
        writer.write(extraction).unwrap();
    }
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

#[test]
fn json_lines_round_trip_and_are_validated() {
    let directory = tempfile::tempdir().unwrap();
    let read_jsonl = |text: &str| {
        let path = directory.path().join("out.jsonl");
        let mut extractions = Vec::new();
        std::fs::write(&path, text).unwrap();
        let visit = |extraction| {
            extractions.push(extraction);
            Ok::<_, Error>(())
        };
        for_each_extraction(&path, visit)
            .map(|()| extractions)
            .map_err(|error| error.to_string())
    };
    let text = write_to_string(ExtractionFormat::Jsonl, &create_extractions());
    assert_eq!(read_jsonl(&text).unwrap(), create_extractions());
    for (old, new, cause) in [
        ("\"tail\":1", "\"tail\":2", "entity 2 of 2"),
        ("\"end\":27", "\"end\":28", "out of range"),
        (
            "\"end\":3",
            "\"end\":2",
            "in \"a b.txt\", characters 0 to 2 are \"An\", not \"Ann\"",
        ),
        ("\"fact\":0", "\"fact\":9", "fact 9 of 2"),
    ] {
        assert!(
            read_jsonl(&text.replace(old, new))
                .unwrap_err()
                .contains(cause)
        );
    }
}

#[test]
fn the_table_shows_sentences_facts_and_proofs() {
    let expected = "a b.txt: 2 entities, 2 facts

  [0:27] Ann left X
     75.0%  read      Ann [0:3]  left for  X [9:27]
     50.0%  inferred  Ann [0:3]  saw       X [9:27]
              a rule (+1.0)
                q  by  q :- p.
                └─ p  75.0%
";
    let table = write_to_string(ExtractionFormat::Table, &create_extractions()[..1]);
    assert_eq!(
        table,
        expected.replace('X', &NAME.replace('\u{1b}', "\u{fffd}"))
    );
}

#[test]
fn csv_escapes_formulas() {
    let text = write_to_string(ExtractionFormat::Csv, &create_extractions());
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 6);
    let cells = [
        "document",
        "tail",
        "probability",
        "origin",
        "tail_end",
        "sentence",
        "proof",
    ]
    .map(|column| &rows[2][column][..]);
    assert_eq!(
        cells,
        [
            "2",
            &format!("'{NAME}"),
            "0.75",
            "read",
            "27",
            &format!("Ann left {NAME}"),
            ""
        ]
    );
    assert_eq!(rows[3]["proof"].lines().count(), 3);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    assert_eq!(
        Triples::read(file.path()).unwrap().iter().next(),
        Some(["Ann", "left for", NAME])
    );
}

#[test]
fn turtle_merges_entities_by_name_and_type() {
    let text = write_to_string(ExtractionFormat::Turtle, &create_extractions());
    let triples: std::collections::HashSet<Triple> = parse_turtle(&text).into_iter().collect();
    let labels = triples
        .iter()
        .filter(|triple| triple.predicate == rdfs::LABEL)
        .filter_map(|triple| match &triple.object {
            Term::Literal(label) => Some(label.value()),
            _ => None,
        });
    let mut labels = Vec::from_iter(labels);
    labels.sort_unstable();
    assert_eq!(labels, [NAME, NAME, "Ann"]);
    let count_predicate = |name: &str| {
        triples
            .iter()
            .filter(|triple| triple.predicate.as_str() == format!("urn:docrule:{name}"))
            .count()
    };
    assert_eq!(
        ["relation:left%20for", "term:probability", "term:proof"].map(count_predicate),
        [2, 6, 3]
    );
}

#[test]
fn graphml_merges_entities_by_name_and_type() {
    let text = write_to_string(ExtractionFormat::Graphml, &create_extractions());
    let tree = roxmltree::Document::parse(&text).unwrap();
    let find_elements = |name: &'static str| {
        tree.descendants()
            .filter(move |node| node.has_tag_name(name))
    };
    let labels = Vec::from_iter(
        find_elements("node").map(|node| node.first_child().unwrap().text().unwrap()),
    );
    let name = NAME.replace('\u{1b}', "\u{fffd}");
    assert_eq!(labels, ["Ann", &name, &name]);
    let targets = Vec::from_iter(find_elements("edge").flat_map(|edge| edge.attribute("target")));
    assert_eq!(targets, ["n1", "n1", "n1", "n1", "n2", "n2"]);
    assert!(
        find_elements("data").all(
            |data| find_elements("key").any(|key| key.attribute("id") == data.attribute("key"))
        )
    );
    assert!(roxmltree::Document::parse(&write_to_string(ExtractionFormat::Graphml, &[])).is_ok());
}

/// Creates two extractions whose heads have the given ids and names, and whose tails are the same.
fn create_linked_texts(ids: [&str; 2], names: [&str; 2]) -> [Extraction; 2] {
    [0, 1].map(|index| {
        let mut text = create_extraction("1042", "city");
        text.entities[0].id = Some(ids[index].to_owned());
        text.entities[0].name = names[index].to_owned();
        text.metadata = serde_json::from_str(r#"{"url": "u0"}"#).unwrap();
        text
    })
}

fn parse_turtle(text: &str) -> Vec<Triple> {
    oxttl::TurtleParser::new()
        .for_slice(text)
        .map(Result::unwrap)
        .collect()
}

fn count_subjects(turtle: &str, predicate: oxrdf::NamedNodeRef) -> usize {
    let triples = parse_turtle(turtle)
        .into_iter()
        .filter(|triple| triple.predicate == predicate);
    std::collections::HashSet::<_>::from_iter(triples.map(|triple| triple.subject)).len()
}

#[test]
fn ids_and_metadata_are_in_every_format() {
    use ExtractionFormat::{Csv, Graphml, Jsonl, Table, Turtle};
    let texts = create_linked_texts(["Q1", "Q2"], ["Ann", "Ann"]);
    for format in [Table, Jsonl, Csv, Turtle, Graphml] {
        let output = write_to_string(format, &texts);
        assert!(
            ["Q1", "Q2", "url", "u0"]
                .iter()
                .all(|value| output.contains(value)),
            "{output}"
        );
        assert!(!output.contains("'1042"), "{output}");
    }
}

#[test]
fn graph_nodes_follow_given_ids() {
    for (ids, names, node_count) in [
        (["Q1", "Q2"], ["Ann", "Ann"], 3),
        (["Q1", "Q1"], ["Ann", "Ann Lee"], 2),
        (["0", "0"], ["Ann", "Bo"], 3),
        (["0", "1"], ["Ann", "Ann"], 3),
    ] {
        let texts = create_linked_texts(ids, names);
        assert_eq!(
            write_to_string(ExtractionFormat::Graphml, &texts)
                .matches("<node ")
                .count(),
            node_count
        );
        assert_eq!(
            count_subjects(
                &write_to_string(ExtractionFormat::Turtle, &texts),
                rdfs::LABEL
            ),
            node_count
        );
    }
}

#[test]
fn long_metadata_is_written_once_for_each_text() {
    let mut text = create_extraction("a", "city");
    text.metadata = serde_json::from_value(serde_json::json!({"html": "x".repeat(2000)})).unwrap();
    for format in [
        ExtractionFormat::Csv,
        ExtractionFormat::Turtle,
        ExtractionFormat::Graphml,
    ] {
        assert_eq!(
            write_to_string(format, std::slice::from_ref(&text))
                .matches("html")
                .count(),
            1
        );
    }
}

#[test]
fn statements_of_concatenated_turtle_files_stay_distinct() {
    let turtle = write_to_string(ExtractionFormat::Turtle, &create_extractions());
    assert_eq!(
        count_subjects(&turtle.repeat(2), oxrdf::vocab::rdf::SUBJECT),
        12
    );
}

#[test]
fn graphml_edges_have_a_label() {
    let text = write_to_string(ExtractionFormat::Graphml, &create_extractions()[..1]);
    assert!(text.contains(r#"<key id="label" for="edge" attr.name="label""#));
    assert!(text.contains(r#"for="node" attr.name="label""#));
    assert!(text.contains(r#"target="n1"><data key="label">left for</data>"#));
}

#[test]
fn only_formulas_are_escaped() {
    for text in ["1042", "-5", "+1.5", "(a)", "'s-Hertogenbosch", "#1", ""] {
        assert_eq!(docrule_data::escape_formula(text), text);
    }
    for text in [
        "=1", "-5+A1", "+a", "@a", "\t=1", " =1", "＝1", "'=1", "-inf",
    ] {
        assert_eq!(docrule_data::escape_formula(text), format!("'{text}"));
    }
}

#[test]
fn csv_without_id_columns_is_read_with_all_escapes_removed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "document,head,head_type,relation,tail,tail_type,probability,origin,head_start,\
                head_end,tail_start,tail_end,sentence,proof\na,Ann,P,born,'1980,T,0.5,read,0,3,4,8,s,\n";
    std::fs::write(&file, text).unwrap();
    assert_eq!(
        Triples::read(file.path()).unwrap().iter().next(),
        Some(["Ann", "born", "1980"])
    );
}
