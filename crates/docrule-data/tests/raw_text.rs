//! Reading raw texts from plain files, directories, JSON and CSV.

use std::{fs, path::Path};

use docrule_data::{
    InputMention, MAX_TEXT_BYTES, RawText, for_each_text, for_each_text_from_reader,
};
use rand::{RngExt, SeedableRng};

/// Writes `files` to a directory and reads it. Paths in ids and errors are relative to it.
fn read_files(files: &[(&str, &[u8])]) -> Vec<Result<RawText, String>> {
    let directory = tempfile::tempdir().unwrap();
    let mut results = Vec::new();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let strip_directory =
        |text: String| text.replace(&format!("{}/", directory.path().display()), "");
    let visit = |text: Result<RawText, docrule_data::Error>| {
        let text = text.map(|raw| RawText {
            id: strip_directory(raw.id.clone()),
            ..raw
        });
        results.push(text.map_err(|error| strip_directory(error.to_string())));
        Ok::<_, ()>(())
    };
    for_each_text(directory.path(), visit).unwrap();
    results
}

#[test]
fn a_directory_is_read_in_order_and_invalid_files_are_reported() {
    let utf16 = Vec::from_iter("\u{feff}Zoë 😀".encode_utf16().flat_map(u16::to_le_bytes));
    let results = read_files(&[
        ("a.txt", "\u{feff}{braces} first\r\n".as_bytes()),
        ("b.pdf", b"%PDF-1.7"),
        ("c/latin.txt", b"Zo\xeb"),
        ("c/wide.txt", &utf16),
        (".hidden", b"no"),
        ("d.txt", &vec![b'a'; MAX_TEXT_BYTES + 1]),
        ("e.txt", b""),
    ]);
    let expected = [
        Ok(RawText::new("a.txt", "{braces} first\r\n")),
        Err("b.pdf: not plain text"),
        Err("c/latin.txt: not UTF-8"),
        Ok(RawText::new("c/wide.txt", "Zoë 😀")),
        Err("d.txt: longer than the limit"),
        Ok(RawText::new("e.txt", "")),
    ];
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.into_iter().zip(expected) {
        match expected {
            Ok(text) => assert_eq!(result, Ok(text)),
            Err(start) => assert!(
                result.as_ref().unwrap_err().starts_with(start),
                "{result:?}"
            ),
        }
    }
}

#[test]
fn an_invalid_line_does_not_affect_other_lines() {
    let lines = "\u{feff}{\"id\": 7, \"text\": \"a\"}\r\n\r\n{\"text\": \n{\"sents\": []}\n{\"text\": \"b\"}";
    for name in ["texts.jsonl", "texts.txt"] {
        let results = read_files(&[(name, lines.as_bytes())]);
        assert_eq!(results[0], Ok(RawText::new("7", "a")));
        assert!(
            results[1]
                .as_ref()
                .unwrap_err()
                .starts_with(&format!("{name}:3:"))
        );
        assert!(results[2].as_ref().unwrap_err().contains("for `predict`"));
        assert_eq!(results[3..], [Ok(RawText::new(format!("{name}:5"), "b"))]);
    }
    let results = read_files(&[(
        "list.json",
        b"[\n {\"title\": \"t\",\n \"text\": \"a\"}, {\"text\": 1}, {\"text\": \"c\"}]",
    )]);
    assert_eq!(
        [&results[0], &results[2]],
        [
            &Ok(RawText::new("t", "a")),
            &Ok(RawText::new("list.json#3", "c"))
        ]
    );
    assert!(
        results[1]
            .as_ref()
            .unwrap_err()
            .contains("text 2: expected an object")
    );
}

#[test]
fn mentions_are_read_flat_or_nested_in_entities() {
    let read_mentions = |fields: &str| {
        let line = format!(r#"{{"id": "a", "text": "Ann Lee", {fields}}}"#);
        read_files(&[("a.jsonl", line.as_bytes())])
            .remove(0)
            .map(|text| text.mentions)
    };
    let ann = InputMention {
        char_span: 0..3,
        entity_type: Some("PER".into()),
        ..InputMention::default()
    };
    assert_eq!(
        read_mentions(r#""Ents": [{"START": "0", "end": 3.0, "label": "PER"}]"#),
        Ok(Some(vec![ann.clone()]))
    );
    assert_eq!(
        read_mentions(
            r#""mentions": [{"start": 0, "end": 1, "start_char": 0, "end_char": 3, "type": "PER", "entity": 5}]"#
        ),
        Ok(Some(vec![InputMention {
            entity_key: Some("5".into()),
            ..ann
        }]))
    );
    let entity = r#"{"type": "PER", "mentions": [{"start": 0, "end": 3}, {"start": 4, "end": 7}]}"#;
    let nested = read_mentions(&format!(r#""entities": [{entity}, {entity}]"#))
        .unwrap()
        .unwrap();
    assert!(
        nested[0].entity_key == nested[1].entity_key
            && nested[1].entity_key != nested[2].entity_key
    );
    assert_eq!(
        (&nested[3].char_span, nested[3].entity_type.as_deref()),
        (&(4..7), Some("PER"))
    );
    assert_eq!(
        [r#""mentions": []"#, r#""mentions": null"#].map(read_mentions),
        [Ok(Some(Vec::new())), Ok(None)]
    );
    assert!(
        read_mentions(r#""mentions": [{"start": -1, "end": 3}]"#)
            .unwrap_err()
            .contains("needs \"start\"")
    );
}

#[test]
fn a_corrupt_line_does_not_affect_the_next() {
    let line =
        r#"{"id": "é", "text": "Ann", "entities": [{"mentions": [{"start": 0, "end": 3}]}]}"#;
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for _ in 0..300 {
        let mut bytes = format!("{line}\n{{\"id\": \"last\", \"text\": \"\"}}").into_bytes();
        bytes[rng.random_range(2..line.len())] = rng.random();
        assert_eq!(
            read_files(&[("a.jsonl", &bytes)]).pop(),
            Some(Ok(RawText::new("last", "")))
        );
    }
}

#[test]
fn an_entities_field_without_mentions_is_ignored() {
    let read_record = |fields: &str| {
        let line = format!(r#"{{"id": "a", "text": "Ann", {fields}}}"#);
        read_files(&[("a.jsonl", line.as_bytes())])
            .remove(0)
            .unwrap()
    };
    for fields in [
        r#""entities": []"#,
        r#""entities": {"urls": []}"#,
        r#""ents": 3"#,
    ] {
        assert_eq!(read_record(fields).mentions, None);
    }
    let both = read_record(r#""entities": [], "ents": [{"start": 0, "end": 3}]"#);
    assert_eq!(both.mentions.unwrap()[0].char_span, 0..3);
}

#[test]
fn concatenated_and_multi_line_json_is_read() {
    let expected = [Ok(RawText::new("a", "x")), Ok(RawText::new("b", "y"))];
    for text in [
        "{\"id\": \"a\",\r\n \"text\": \"x\"}\n{\"id\": \"b\", \"text\": \"y\"}",
        "{\"id\": \"a\", \"text\": \"x\"}\n\u{feff}{\"id\": \"b\", \"text\": \"y\"}",
    ] {
        assert_eq!(read_files(&[("texts", text.as_bytes())]), expected);
    }
}

#[test]
fn a_table_has_a_text_in_each_row() {
    let expected = [
        Ok(RawText::new("a", "Ada left.")),
        Ok(RawText::new("b", "Bo, \"too\";\nyes")),
    ];
    for (name, text) in [
        (
            "a.csv",
            "id,text\na,Ada left.\nb,\"Bo, \"\"too\"\";\nyes\"\n",
        ),
        (
            "piped",
            "id,text\na,Ada left.\nid,text\nb,\"Bo, \"\"too\"\";\nyes\"",
        ),
        (
            "A.CSV",
            "\u{feff}Notes;\r\n;\r\nText;ID\r\nAda left.;a\r\n;\r\n\"Bo, \"\"too\"\";\nyes\";b\r\n",
        ),
        (
            "a.tsv",
            "title\tbody\ra\tAda left.\r\rb\t\"Bo, \"\"too\"\";\nyes\"\n",
        ),
    ] {
        assert_eq!(read_files(&[(name, text.as_bytes())]), expected, "{name}");
    }
    let text = read_files(&[("a.csv", b",text,url\n0,Ada left.,u0\n")])
        .remove(0)
        .unwrap();
    assert_eq!(
        (&*text.id, text.metadata.as_json()),
        ("a.csv#1", r#"{"column 1":"0","url":"u0"}"#)
    );
}

#[test]
fn an_invalid_table_row_is_reported_alone() {
    let results = read_files(&[(
        "a.csv",
        b"id,text\na,one, two\nb\nc,Zo\xeb\nd,fine\ne,\"open\nf,kept\n",
    )]);
    assert_eq!(results.len(), 6);
    assert_eq!(results[5], Ok(RawText::new("f", "kept")));
    assert_eq!(results[3], Ok(RawText::new("d", "fine")));
    for (index, expected) in [
        (0, "a.csv: data row 1: the row has 3 cells"),
        (1, "ends before the text column"),
        (2, "not UTF-8"),
        (4, "a quote is left open"),
    ] {
        assert!(
            results[index].as_ref().unwrap_err().contains(expected),
            "{results:?}"
        );
    }
    let error = read_files(&[("a.csv", b"id,note\na,b\n")])
        .remove(0)
        .unwrap_err();
    assert!(
        error.contains("a column named \"text\", found \"id,note\""),
        "{error}"
    );
}

#[test]
fn unread_fields_become_metadata() {
    let get_metadata = |line: &str| {
        read_files(&[("a.jsonl", line.as_bytes())])
            .remove(0)
            .unwrap()
            .metadata
    };
    let expected = r#"{"title":"t","url":"u"}"#;
    for fields in [
        r#""title": "t", "url": "u", "mentions": []"#,
        r#""entities": [], "facts": [], "metadata": {"title": "t", "url": "u"}"#,
    ] {
        let line = format!(r#"{{"id": 1, "Text": "a", {fields}}}"#);
        assert_eq!(get_metadata(&line).as_json(), expected);
    }
}

#[test]
fn a_record_past_the_limit_is_reported_alone() {
    let record = format!(
        r#"{{"text": "a", "image": "{}"}}"#,
        "x".repeat(8 * MAX_TEXT_BYTES)
    );
    let lines = format!("{record}\n{{\"id\": \"b\", \"text\": \"b\"}}");
    let results = read_files(&[("a.jsonl", lines.as_bytes())]);
    assert!(
        results[0]
            .as_ref()
            .unwrap_err()
            .contains("a.jsonl:1:1: longer than the limit of 32 MiB")
    );
    assert_eq!(results[1..], [Ok(RawText::new("b", "b"))]);
}

#[test]
fn a_stray_quote_affects_only_its_own_row() {
    let tsv = b"id\ttext\n1\t\"Hello.\n2\tplain\r\n3\tsaid\" so\n4\t\"Yes,\" she said.\n5\t\"open\n6\tlast";
    let texts = Vec::from_iter(
        read_files(&[("a.tsv", tsv)])
            .into_iter()
            .map(|text| text.unwrap().text),
    );
    assert_eq!(
        texts,
        [
            "\"Hello.",
            "plain",
            "said\" so",
            "\"Yes,\" she said.",
            "\"open",
            "last"
        ]
    );
    let results = read_files(&[(
        "a.csv",
        b"id,text\n1,\"open\n2,\"two\"\n3,\"three\nlines\"\n",
    )]);
    let texts = Vec::from_iter(
        results
            .into_iter()
            .map(|text| text.ok().map(|text| text.text)),
    );
    assert_eq!(
        texts,
        [None, Some("two".into()), Some("three\nlines".into())]
    );
}

#[test]
fn an_unlinked_mention_has_no_entity_id() {
    let line = br#"{"text": "A B C", "mentions": [{"start": 0, "end": 1, "entity": "NIL"}, {"start": 2, "end": 3, "entity": ""}, {"start": 4, "end": 5, "kb_id": "Q2"}]}"#;
    let mentions = read_files(&[("a.jsonl", line)])
        .remove(0)
        .unwrap()
        .mentions
        .unwrap();
    let ids = Vec::from_iter(mentions.iter().map(|mention| mention.entity_key.as_deref()));
    assert_eq!(ids, [None, None, Some("Q2")]);
}

#[test]
fn a_raw_text_is_serialized_as_its_input_record() {
    let record = serde_json::json!({
        "id": "a",
        "text": "Ann Lee",
        "mentions": [
            {"start": 0, "end": 3, "text": "Ann", "type": "PER", "entity": "Q1"},
            {"start": 4, "end": 7},
        ],
        "metadata": {"title": "t", "url": "u"},
    });
    let text: RawText = serde_json::from_value(record.clone()).unwrap();
    assert_eq!(serde_json::to_value(&text).unwrap(), record);
    assert_eq!(
        read_files(&[("a.jsonl", record.to_string().as_bytes())]),
        [Ok(text)]
    );

    let without_id: RawText = serde_json::from_str(r#"{"text": "Ann"}"#).unwrap();
    assert_eq!(without_id, RawText::new("", "Ann"));
    assert!(serde_json::from_str::<RawText>(r#"{"id": "a"}"#).is_err());
}

#[test]
fn the_path_of_a_reader_selects_the_format_and_the_default_id() {
    let input = "text\nAda left.\n";
    for (path, expected) in [
        ("upload.csv", RawText::new("upload.csv#1", "Ada left.")),
        ("upload", RawText::new("upload", input)),
    ] {
        let mut texts = Vec::new();
        for_each_text_from_reader(input.as_bytes(), Path::new(path), |text| {
            text.map(|text| texts.push(text))
        })
        .unwrap();
        assert_eq!(texts, [expected]);
    }
}
