//! Slot filling from documents, with a fake extractor that parses lines of a fixed format.

use std::{cell::RefCell, fs, path::Path};

use docrule_data::{ExtractedEntity, ExtractedFact, Extraction, Origin, RawText, TextSpan};
use docrule_kbp::{
    DocumentIndex, Error, Extractor, Fill, Query, Reasoner, RetrievalLimits, Setup, SlotFiller,
    SlotFillingResults,
};
use tempfile::TempDir;

/// The type and the names of each entity that the fake extractor recognizes.
const ENTITIES: [(&str, &[&str]); 8] = [
    ("type::person", &["Ann Lee", "Annie Quispe", "Lee"]),
    ("type::person", &["Bob Ruiz"]),
    ("type::person", &["Cy Ruiz"]),
    ("type::organization", &["Acme"]),
    ("type::organization", &["AT&amp;T"]),
    ("type::location", &["Lima"]),
    ("type::location", &["Cusco"]),
    ("type::location", &["Peru"]),
];

/// Parses lines of the form `head (relation) tail`, and records the ids of the texts that it gets.
#[derive(Default)]
struct FakeExtractor {
    processed_ids: RefCell<Vec<String>>,
}

impl Extractor for FakeExtractor {
    fn extract(&self, texts: &[RawText]) -> Result<Vec<Result<Extraction, String>>, String> {
        let ids = texts.iter().map(|text| text.id.clone());
        self.processed_ids.borrow_mut().extend(ids);
        Ok(texts
            .iter()
            .map(|text| parse_extraction(&text.text))
            .collect())
    }
}

fn parse_extraction(text: &str) -> Result<Extraction, String> {
    if text.contains("unreadable") {
        return Err("too long".into());
    }
    // `substring` must be a slice of `text`.
    let create_span = |substring: &str| {
        let byte_offset = substring.as_ptr().addr() - text.as_ptr().addr();
        let start = text[..byte_offset].chars().count();
        TextSpan {
            start,
            end: start + substring.chars().count(),
            text: substring.into(),
        }
    };
    let mut extraction = Extraction::default();
    for (entity_type, names) in ENTITIES {
        let mentions: Vec<_> = names
            .iter()
            .flat_map(|name| text.matches(name))
            .map(create_span)
            .collect();
        if let Some(first_mention) = mentions.first() {
            extraction.entities.push(ExtractedEntity {
                id: None,
                name: first_mention.text.clone(),
                entity_type: entity_type.into(),
                mentions,
            });
        }
    }
    for line in text.lines().map(str::trim) {
        let Some((head, rest)) = line.split_once(" (") else {
            continue;
        };
        let (relation, tail) = rest.split_once(") ").unwrap();
        let find_entity_index = |name| {
            extraction
                .entities
                .iter()
                .position(|entity| entity.mentions.contains(&create_span(name)))
                .unwrap()
        };
        extraction.facts.push(ExtractedFact {
            head: find_entity_index(head),
            relation: relation.into(),
            tail: find_entity_index(tail),
            probability: 0.5,
            origin: Origin::Predicted,
            head_mention: create_span(head),
            tail_mention: create_span(tail),
            sentences: vec![create_span(line)],
            reasons: Vec::new(),
        });
    }
    Ok(extraction)
}

/// Creates a temporary directory from pairs of a relative path and its content.
fn create_directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

fn create_index(files: &[(&str, &str)]) -> DocumentIndex {
    DocumentIndex::open(create_directory(files).path(), None).unwrap()
}

fn search_ids(index: &DocumentIndex, name: &str) -> Vec<String> {
    let documents = index.search_names([name], 9).unwrap();
    documents.into_iter().map(|document| document.id).collect()
}

fn create_query(name: &str, entity_type: &str) -> Query {
    Query {
        id: format!("Q-{name}"),
        name: name.into(),
        entity_type: entity_type.into(),
        ..Query::default()
    }
}

/// Answers `queries` from `directory`, and asserts that no document was extracted twice.
fn fill_slots(
    directory: &Path,
    queries: &[Query],
    documents_per_filler: usize,
) -> Result<SlotFillingResults, Error> {
    let setup = Setup::built_in();
    let extractor = FakeExtractor::default();
    let slot_filler = SlotFiller {
        setup: &setup,
        document_index: &DocumentIndex::open(directory, None)?,
        extractor: &extractor,
        reasoner: &Reasoner::new(&setup, setup.rules.clone())?,
        retrieval_limits: RetrievalLimits {
            documents_per_query: 10,
            documents_per_filler,
        },
    };
    let results = slot_filler.fill_slots(queries, "run", || {});
    let mut ids = extractor.processed_ids.take();
    ids.sort();
    assert!(!ids.is_empty(), "no document was extracted");
    assert!(
        ids.array_windows().all(|[id, next_id]| id != next_id),
        "a document was extracted twice: {ids:?}"
    );
    results
}

fn collect_fills<'a>(results: &'a SlotFillingResults, slot: &str) -> Vec<&'a Fill> {
    results
        .response
        .fills()
        .filter(|(row, _)| row.slot == slot)
        .map(|(_, fill)| fill)
        .collect()
}

fn collect_fillers<'a>(results: &'a SlotFillingResults, slot: &str) -> Vec<&'a str> {
    let fills = collect_fills(results, slot);
    fills.into_iter().map(|fill| fill.filler.as_str()).collect()
}

#[test]
fn offsets_count_source_characters_including_tags() {
    let document = "<DOC>\r\n<DOCID> AFP_2010.07 </DOCID>\r\n<P>Né 🙂\u{a0}!</P>\r\nAnn Lee (head_of) Acme\r\n</DOC>";
    let content = format!("\u{feff}<DOC id=\"other\">\nNothing.\n</DOC>\n{document}");
    let directory = create_directory(&[("2010/afp.sgm", &content)]);
    let results = fill_slots(directory.path(), &[create_query("Acme, Inc.", "ORG")], 0).unwrap();
    let [fill] = collect_fills(&results, "org:top_members_employees")[..] else {
        panic!("expected one fill: {results:?}")
    };
    let characters: Vec<_> = document.chars().collect();
    let get_span_text = |offsets: &str| {
        let (start, end) = offsets.split_once('-').unwrap();
        String::from_iter(&characters[start.parse().unwrap()..=end.parse().unwrap()])
    };
    let provenance = &fill.provenance;
    assert_eq!(fill.filler, "Ann Lee");
    assert_eq!(provenance.document_id, "AFP_2010.07");
    assert_eq!(get_span_text(&provenance.filler_offsets), "Ann Lee");
    assert_eq!(get_span_text(&provenance.entity_offsets), "Acme");
    assert_eq!(
        get_span_text(&provenance.justification_offsets),
        "Ann Lee (head_of) Acme"
    );
}

#[test]
fn each_requested_slot_has_a_row_and_a_single_valued_slot_takes_the_most_probable_filler() {
    let directory = create_directory(&[
        ("a.txt", "Acme (based_in2) Cusco\nAcme (based_in2) Bob Ruiz"),
        ("b.txt", "Acme (based_in2) Lima"),
        ("c.txt", "Acme (based_in2) Lima"),
        ("d.txt", "Acme is unreadable"),
        ("e.png", "\0\0"),
    ]);
    let acme = Query {
        ignored_slots: vec!["org:website".into()],
        ..create_query("Acme", "ORG")
    };
    let results = fill_slots(directory.path(), &[acme, create_query("Nobody", "PER")], 5).unwrap();
    let [city] = collect_fills(&results, "org:city_of_headquarters")[..] else {
        panic!("expected one fill: {results:?}")
    };
    assert_eq!(city.filler, "Lima");
    assert_eq!(city.confidence, 0.75);
    assert_eq!(results.response.rows.len(), 15 + 25);
    assert_eq!(results.response.fills().count(), 1);
    assert_eq!(results.unmatched_query_ids, ["Q-Nobody"]);
    assert_eq!(results.warnings, ["d: too long"]);
}

#[test]
fn aliases_and_fillers_retrieve_more_documents() {
    let directory = create_directory(&[
        (
            "a.txt",
            "Ann Lee, born Annie Quispe.\nLee (child_of) Bob Ruiz",
        ),
        ("b.txt", "Annie Quispe (member_of) Acme"),
        ("c.txt", "Bob Ruiz (parent_of) Cy Ruiz"),
        ("d.txt", "Lee (mayor_of) Lima"),
    ]);
    let queries = [create_query("Ann Lee", "PER")];
    let results = fill_slots(directory.path(), &queries, 5).unwrap();
    assert_eq!(
        collect_fillers(&results, "per:alternate_names"),
        ["Annie Quispe"]
    );
    assert_eq!(
        collect_fillers(&results, "per:employee_or_member_of"),
        ["Acme"],
        "a surname alone must not be an alias"
    );

    let find_sibling = |results: SlotFillingResults| {
        let mut inferences = results.inferences.into_iter();
        inferences.find(|inference| inference.slot == "per:siblings")
    };
    let sibling = find_sibling(results).unwrap();
    assert_eq!(sibling.fill.filler, "Cy Ruiz");
    assert_eq!(sibling.fill.provenance.document_id, "c");
    assert_eq!(Vec::from_iter(sibling.document_ids), ["a", "c"]);
    let results_without_filler_search = fill_slots(directory.path(), &queries, 0).unwrap();
    assert_eq!(find_sibling(results_without_filler_search), None);
}

#[test]
fn name_is_searched_as_a_literal_phrase() {
    let index = create_index(&[
        ("a.txt", "The band AND (title:*) played."),
        ("b.txt", "The title and the band."),
        ("c.txt", "昨天李明访问了北京。"),
    ]);
    assert_eq!(search_ids(&index, "AND (title:*)"), ["a"]);
    assert_eq!(search_ids(&index, "李明"), ["c"]);
    for name in ["*", "\"", "id:a", "band OR 北京", "明李"] {
        assert!(search_ids(&index, name).is_empty(), "{name}");
    }
}

#[test]
fn persistent_index_is_rebuilt_when_a_file_changes() {
    let directory = create_directory(&[
        ("a.txt", "Lima"),
        ("more/a.png", "\0"),
        ("mine/notes.txt", ""),
    ]);
    let open_index =
        |name: &str| DocumentIndex::open(directory.path(), Some(&directory.path().join(name)));
    for _ in 0..2 {
        let index = open_index("index").unwrap();
        assert_eq!(index.document_count(), 2);
        assert_eq!(index.warnings.len(), 1);
    }
    fs::write(directory.path().join("a.txt"), "Cusco").unwrap();
    let index = open_index("index").unwrap();
    assert_eq!(search_ids(&index, "Lima").len(), 0);
    assert_eq!(search_ids(&index, "Cusco").len(), 1);
    assert!(
        open_index("mine")
            .is_err_and(|error| error.to_string().contains("files that are not an index"))
    );
}

/// Overwrites the file at `path` with `content`, and keeps its size and modification time.
fn overwrite_preserving_metadata(path: &Path, content: &[u8]) {
    let metadata = fs::metadata(path).unwrap();
    assert_eq!(metadata.len(), content.len() as u64);
    fs::write(path, content).unwrap();
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_modified(metadata.modified().unwrap()).unwrap();
}

#[test]
fn persistent_index_is_rebuilt_when_a_file_becomes_readable() {
    const GZIPPED_CUSCO: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x73\x2e\x2d\x4e\xce\
        \x07\x00\x8e\x17\xfa\x40\x05\x00\x00\x00";
    for records_unreadable_files in [true, false] {
        // Permissions do not restrict root, so the read error comes from an invalid gzip header.
        let invalid_gzip = "x".repeat(GZIPPED_CUSCO.len());
        let directory = create_directory(&[("a.txt", "Lima"), ("b.txt.gz", &invalid_gzip)]);
        let index_directory = directory.path().join("index");
        let open_index = || DocumentIndex::open(directory.path(), Some(&index_directory)).unwrap();
        let remove_unreadable_file_list = || {
            let path = index_directory.join("meta.json");
            let json = fs::read_to_string(&path).unwrap();
            assert!(json.contains("unreadable_files"));
            fs::write(path, json.replace("unreadable_files", "unknown_key")).unwrap();
        };
        assert!(open_index().warnings[0].starts_with("cannot read "));

        // Only a rebuild can find the new text of a.txt, and an unchanged error causes none.
        overwrite_preserving_metadata(&directory.path().join("a.txt"), b"Puno");
        assert_eq!(search_ids(&open_index(), "Lima"), ["a"]);

        if !records_unreadable_files {
            remove_unreadable_file_list();
        }
        overwrite_preserving_metadata(&directory.path().join("b.txt.gz"), GZIPPED_CUSCO);
        assert_eq!(search_ids(&open_index(), "Cusco"), ["b"]);
        assert!(open_index().warnings.is_empty());

        // An index without read errors is reused, with or without the list.
        if !records_unreadable_files {
            remove_unreadable_file_list();
        }
        overwrite_preserving_metadata(&directory.path().join("a.txt"), b"Lima");
        assert_eq!(search_ids(&open_index(), "Puno"), ["a"]);
    }
}

#[test]
fn json_lines_keep_their_ids_and_mentions() {
    let line = r#"{"id": "N1", "text": "In Lima.", "mentions": [{"start": 3, "end": 7}]}"#;
    let index = create_index(&[("news.jsonl", line)]);
    let document = index.get_document("N1").unwrap().unwrap();
    assert_eq!(document.mentions.unwrap()[0].char_span, 3..7);
}

#[test]
fn extractor_with_only_unmapped_relations_is_an_error() {
    let directory = create_directory(&[("a.txt", "Acme (sells_in) Peru")]);
    let error = fill_slots(directory.path(), &[create_query("Acme", "ORG")], 0).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("\"sells_in\", is in relations.toml"),
        "{error}"
    );
}

#[test]
fn files_with_the_same_name_use_their_paths_as_ids() {
    let index = create_index(&[
        ("x/1.txt", "Lima"),
        ("y/1.txt", "Lima"),
        ("y/2.txt", "Lima"),
    ]);
    assert_eq!(search_ids(&index, "Lima"), ["x/1.txt", "y/1.txt", "2"]);
}

#[test]
#[cfg(unix)]
fn dangling_symlink_is_skipped_with_a_warning() {
    let directory = create_directory(&[("b.txt", "Lima")]);
    std::os::unix::fs::symlink("missing", directory.path().join("a.txt")).unwrap();
    let index = DocumentIndex::open(directory.path(), None).unwrap();
    assert_eq!(index.document_count(), 1);
    assert_eq!(index.warnings.len(), 1);
    assert!(index.warnings[0].contains("a.txt"), "{:?}", index.warnings);
}

#[test]
fn html_entities_are_decoded_in_names_and_counted_in_offsets() {
    let content = "<DOC>\nAnn Lee (member_of) AT&amp;T\nAT&amp;T (based_in2) Lima\n</DOC>";
    let directory = create_directory(&[("a.sgm", content)]);
    let queries = [create_query("AT&T", "ORG"), create_query("Ann Lee", "PER")];
    let results = fill_slots(directory.path(), &queries, 0).unwrap();
    assert_eq!(
        collect_fillers(&results, "org:city_of_headquarters"),
        ["Lima"]
    );
    let employer = collect_fills(&results, "per:employee_or_member_of")[0];
    assert_eq!(employer.filler, "AT&T");
    assert_eq!(employer.provenance.filler_offsets, "26-33");
}

#[test]
fn composed_and_decomposed_accents_match() {
    let index = create_index(&[
        ("a.txt", "Schro\u{308}der"),
        ("b.txt", "Schröder"),
        ("c.txt", "Schroder"),
    ]);
    for name in ["Schröder", "Schro\u{308}der"] {
        assert_eq!(search_ids(&index, name), ["a", "b"]);
    }
}

#[test]
fn inline_tags_do_not_end_a_sentence() {
    let index = create_index(&[("a.sgm", "<DOC>In <A href=x>Lima</A><img/>,<P>Peru")]);
    let document = index.get_document("a").unwrap().unwrap();
    assert_eq!(
        document.text,
        format!("   \n\nIn {0}Lima{0}, \n\nPeru", " ".repeat(10))
    );
}

#[test]
fn inline_image_keeps_the_offsets_of_the_following_text() {
    let image = format!(
        "<img src=\"data:image/png;base64,{}\">",
        "QUJD".repeat(250_000)
    );
    let content = format!("<DOC id=\"D1\">\nAnn {image} Lee lives in Lima.</DOC>");
    let index = create_index(&[("news.sgm", &content)]);
    let [document] = &index.search_names(["Ann Lee"], 5).unwrap()[..] else {
        panic!("expected one document")
    };
    assert_eq!(document.text.find("Lima"), content.find("Lima"));
}

#[test]
fn each_doc_element_without_an_id_is_reported_with_its_line() {
    let content = "\n<DOC>\na</DOC>\n<DOC id=\"D1\">\nb</DOC>\n<DOC>c</DOC>";
    let warnings = create_index(&[("news.sgm", content)]).warnings;
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].contains("news.sgm:2: "), "{warnings:?}");
    assert!(warnings[1].contains("news.sgm:6: "), "{warnings:?}");
}
