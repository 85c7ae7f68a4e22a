//! Reading triples.

use std::{fs, path::Path};

use docrule_data::{Error, TripleColumns, Triples, write_atomically};

fn read_triples(name: &str, text: &str) -> Result<Triples, Error> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    write_atomically(&path, |output| output.write_all(text.as_bytes())).unwrap();
    Triples::read(path)
}

#[test]
fn table_dialects_give_the_same_facts() {
    for (text, skipped_lines) in [
        ("Zoë Li\tborn_in\tLima\nLima\tin\tPeru\n", &[][..]),
        (
            "\u{feff}Zoë Li,born_in,Lima\r\n\r\n,,\r\n\"Lima\", in , Peru,,",
            &[],
        ),
        ("\"Zoë Li\" born_in Lima\rLima   in Peru .", &[]),
        ("<Zoë Li>\t<born_in>\t<Lima>\t.\n\"Lima\"\tin\tPeru", &[]),
        ("Zoë Li|born_in|Lima\n# a note\nLima|in|Peru", &[2]),
        (
            "Facts;;\r\n\r\nSubject;Predicate;Object\r\nZoë Li;born_in;Lima\r\nLima;in;Peru",
            &[1, 3],
        ),
        (
            "Facts, by me, today\nhead,relation,tail\nZoë Li,born_in,Lima\nLima,in,Peru",
            &[1, 2],
        ),
        (
            "s,p,o\nZoë Li,born_in,Lima\n\u{feff}s,p,o\nLima,in,Peru",
            &[1, 3],
        ),
        ("Wer;Relation;Wo\nZoë Li;born_in;Lima\nLima;in;Peru", &[1]),
        (
            "who,relationship,where\nZoë Li,born_in,Lima\nWho,Relationship,Where\nLima,in,Peru",
            &[1, 3],
        ),
        (
            "head,tail,relation\nZoë Li,Lima,born_in\nHead,Relation,Tail\nLima,in,Peru",
            &[1, 3],
        ),
        (
            "id,tail,source,Head entity,RELATION\n1,Lima,x,Zoë Li,born_in\n2,Peru,,Lima,in",
            &[1],
        ),
    ] {
        for name in ["facts.txt", "FACTS.CSV.gz"] {
            let triples = read_triples(name, text).unwrap();
            let facts: Vec<_> = triples.iter().collect();
            assert_eq!(
                facts,
                [["Zoë Li", "born_in", "Lima"], ["Lima", "in", "Peru"]],
                "{text}"
            );
            assert_eq!(triples.skipped_lines, skipped_lines, "{text}");
        }
    }
}

#[test]
fn names_keep_their_quotes_and_commas() {
    let triples = read_triples("a.tsv", "\"Weird_Al\"_Y\tfrom\ta,b,c\n#1\tis\t\"x\n").unwrap();
    assert_eq!(
        triples.iter().collect::<Vec<_>>(),
        [["\"Weird_Al\"_Y", "from", "a,b,c"], ["#1", "is", "\"x"]]
    );
}

#[test]
fn similar_names_are_reported() {
    let triples = read_triples("a.csv", "Ann Lee,in,Lima\nann\u{a0}lee,IN,Lima\n").unwrap();
    assert_eq!(
        triples.find_similar_names(),
        [["in", "IN"], ["Ann Lee", "ann\u{a0}lee"]]
    );
}

#[test]
fn a_fourth_column_is_a_probability() {
    assert_eq!(
        read_triples("a.csv", "a;r;b;0,25\nb;r;c\n")
            .unwrap()
            .probabilities,
        [0.25, 1.0]
    );
    assert_eq!(
        read_triples("a.csv", "a,r,b,25%\n").unwrap().probabilities,
        [0.25]
    );
    assert_eq!(
        read_triples("a.csv", "score,h,t,r\n0.5,a,b,likes\n")
            .unwrap()
            .probabilities,
        [0.5]
    );
}

#[test]
fn ntriples_and_turtle_agree() {
    let ntriples =
        "<http://x/a> <http://x/r> _:b0 .\n# note\n<http://x/a> <http://x/r> \"é\\t\"@fr .\n";
    let turtle = read_triples(
        "a.ttl",
        "@prefix x: <http://x/> .\nx:a x:r [], '''é\t'''@fr .",
    )
    .unwrap();
    assert_eq!(read_triples("a.nt.gz", ntriples).unwrap(), turtle);
    assert_eq!(
        turtle.iter().next(),
        Some(["http://x/a", "http://x/r", "_:b0"])
    );
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (name, text, expected) in [
        (
            "a.tsv",
            "a\tr\tb\r\n\r\nb\tr\r\n",
            "a.tsv:3:1: this row has no object",
        ),
        (
            "a.tsv",
            "a\tr\tb\nb\t\tc\n",
            "a.tsv:2:1: this row has no relation",
        ),
        (
            "a.csv",
            "a,r,b\na,r,Paris, Texas\n",
            "a.csv:2:1: `Texas` is not a probability",
        ),
        ("a.csv", "a,r,b,1,2\n", "a.csv:1:1: this row has 5 columns"),
        (
            "a.csv",
            "a,r,b\na,r,\"b\nc,r,d\n",
            "a.csv:2:1: a name runs over a line break",
        ),
        (
            "a.csv",
            "a,b\nc,d\n",
            "no row has a subject, a relation and an object",
        ),
        (
            "a.csv",
            "relation,object,probability\nin,b,1\n",
            "1:1: this header does not name all",
        ),
        (
            "a.txt",
            "7|t|Tea\n7\t0\t3\tTea\tChemical\tC1\n",
            "found a corpus in PubTator's",
        ),
        (
            "a.csv",
            "drug,disease,relation\na,b,r\n",
            "1:1: this header does not name all",
        ),
        (
            "a.csv",
            "a,r,b\nb,r,c\nsubject,predicate,object\nc,r,d",
            "3:1: the rows above this header",
        ),
        ("a.csv", "", "no row has"),
        (
            "a.txt",
            "[{\"title\": 1, \"b\": 2, \"c\": 3}]",
            "found JSON",
        ),
        (
            "a.ttl",
            "@prefix x: <http://x/> .\nx:a y:r x:b .",
            "a.ttl:2:5: ",
        ),
    ] {
        let error = read_triples(name, text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn triples_are_detected_by_content_without_a_known_extension() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text, expected) in [
        ("a", " [\n{", false),
        ("b", "[a]\tr\tb", true),
        ("c.JSON", "", false),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
        assert_eq!(
            Triples::is_triples_file(&directory.path().join(name)).unwrap(),
            expected,
            "{name}"
        );
    }
    assert!(!Triples::is_triples_file(directory.path()).unwrap());
}

#[test]
fn composed_and_decomposed_names_are_one_entity() {
    for (name, text) in [
        ("a.tsv", "Ann\tin\tZ\u{fc}rich\nZu\u{308}rich\tin\tCH\n"),
        (
            "a.nt",
            "<Ann> <in> <Z\u{fc}rich> .\n<Zu\u{308}rich> <in> <CH> .\n",
        ),
    ] {
        let entities = read_triples(name, text).unwrap().entities;
        assert_eq!(
            Vec::from_iter(entities.iter()),
            ["Ann", "Z\u{fc}rich", "CH"]
        );
    }
}

#[test]
fn relative_iris_need_no_base() {
    let text = "@prefix : <#> .\n:ida :wed <#olaf> .\n<a> :wed </b> .\n@base <http://x/> .\n<a> :wed <b> .";
    assert_eq!(
        Vec::from_iter(read_triples("a.ttl", text).unwrap().iter()),
        [
            ["#ida", "#wed", "#olaf"],
            ["a", "#wed", "/b"],
            ["http://x/a", "#wed", "http://x/b"]
        ]
    );
}

#[test]
fn negative_rows_are_not_facts() {
    let triples = read_triples("a.csv", "a,r,c,0\na,r,b,1\nb,r,d,0%\na,NA,e\na,na,b\n").unwrap();
    assert_eq!(
        Vec::from_iter(triples.iter()),
        [["a", "r", "b"], ["a", "na", "b"]]
    );
    assert_eq!((triples.entities.len(), triples.negative_row_count), (2, 3));
    assert!(
        read_triples("a.csv", "a,r,b,0\n")
            .unwrap_err()
            .to_string()
            .contains("probability 0")
    );
}

#[test]
fn a_line_past_the_limit_is_rejected() {
    let text = format!("a\tr\tb\n{}\n", "x".repeat((16 << 20) + 1));
    assert!(
        read_triples("a.ttl", &text[6..])
            .unwrap_err()
            .to_string()
            .contains("limit of 16 MiB")
    );
    let error = read_triples("a.tsv", &text).unwrap_err().to_string();
    assert!(
        error.contains("a.tsv:2:1: this line is longer than the limit of 16 MiB"),
        "{error}"
    );
}

fn read_with_columns(text: &str, columns: &str) -> Result<Triples, Error> {
    let columns: TripleColumns = columns.parse().unwrap();
    Triples::from_reader(text.as_bytes(), Path::new("a.csv"), Some(&columns))
}

fn generate_rows(row_count: usize, format_row: impl Fn(usize) -> String) -> String {
    (0..row_count)
        .map(|index| format_row(index) + "\n")
        .collect()
}

#[track_caller]
fn assert_first_fact(text: &str, expected: [&str; 3], fact_count: usize) {
    let triples = read_triples("a.csv", text).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(
        (triples.iter().next(), triples.facts.len()),
        (Some(expected), fact_count),
        "{text}"
    );
}

#[track_caller]
fn assert_column_error(text: &str, expected: &str) {
    let result = read_triples("a.csv", text);
    let Err(error @ Error::Columns { .. }) = result else {
        panic!("{text}: {result:?}")
    };
    assert!(error.to_string().contains(expected), "{text}: {error}");
}

#[test]
fn a_plausible_relation_column_is_not_reordered() {
    for (row_count, prefix, values) in [
        (720, "marker", ["high", "low", "normal"]),
        (720, "vote on bill ", ["Yea", "Nay", "Nay"]),
        (720, "marker", ["very_high", "very_low", "normal"]),
        (52, "verb", ["Lima", "Oslo", "Rome"]),
    ] {
        let text = generate_rows(row_count, |index| {
            format!(
                "p{},{prefix}{},{}",
                index % 59,
                index % 12,
                values[index % 3]
            )
        });
        assert_column_error(&text, "the relation may be column 2 or column 3");
    }
    let ids = generate_rows(720, |index| {
        format!("{},{},{}", index / 12, index % 12, index % 3)
    });
    assert_column_error(&ids, "the relation may be column 2 or column 3");
    let reordered = generate_rows(52, |index| format!("p{index},c{},born_in", index % 14));
    assert_first_fact(&reordered, ["p0", "born_in", "c0"], 52);
}

#[test]
fn competing_headings_are_resolved_by_pairs_and_values() {
    for text in [
        "source,target,relation,from,to\nAnn,Lima,born_in,1990,2000-01-31",
        "source,from,to,type\nwiki,Ann,Lima,born_in",
        "head,relation,tail,from,to\nAnn,born_in,Lima,May,June",
        "subject,relation,target\nAnn,born_in,Lima",
        "source,target,interaction,p\nAnn,Lima,born_in,0.01",
        "source,target,type,r,p\nAnn,Lima,born_in,0.8,0.01",
        "source,target,type,t\nAnn,Lima,born_in,7",
        "h,t,r,type\nAnn,Lima,born_in,PER",
        "e1,r,e2\nAnn,born_in,Lima",
        "source,target,type,label\nAnn,Lima,born_in,Ann - Lima",
        "src,dst,edge_type,label\nAnn,Lima,born_in,birth",
        "head,label,tail,type\nAnn,born_in,Lima,PER",
        "Source,Target,Type,Id,Label\nAnn,Lima,Directed,0,born_in",
        "Source,Target,Type,Kind,Label\nAnn,Lima,Directed,born_in,",
    ] {
        assert_first_fact(text, ["Ann", "born_in", "Lima"], 1);
    }
    let rows = generate_rows(12, |index| format!("p{index},Lima,born_in,edge {index}"));
    assert_first_fact(
        &format!("source,target,type,label\n{rows}"),
        ["p0", "born_in", "Lima"],
        12,
    );

    assert_column_error(
        "source,target,type,from,to\nAnn,Bo,met,Lima,Oslo",
        "the object may be",
    );
    assert_column_error(
        "head,tail,type,label\nAnn,Lima,PER,born",
        "the relation may be \"label\"",
    );
}

#[test]
fn rows_with_a_negative_label_are_not_facts() {
    for [positive, negative] in [["1", "-1"], ["1", "0"], ["True", "False"]] {
        for text in [
            format!("head,relation,tail,label\nAnn,in,Oslo,{negative}\nAnn,in,Lima,{positive}"),
            format!("head,tail,type,label\nAnn,Oslo,in,{negative}\nAnn,Lima,in,{positive}"),
        ] {
            assert_first_fact(&text, ["Ann", "in", "Lima"], 1);
            assert_eq!(read_triples("a.csv", &text).unwrap().negative_row_count, 1);
        }
    }
    assert_column_error(
        "head,relation,tail,label\na,r,b,1\nb,r,c,0\nc,r,d,?",
        "the label `?`",
    );
    assert_column_error(
        "head,tail,label\nAnn,Lima,1\nAnn,Oslo,0",
        "holds truth values",
    );
}

#[test]
fn a_weighted_edge_list_without_a_header_is_ambiguous() {
    let ratings = generate_rows(30, |index| {
        format!("u{index},i{},{}", index % 14, index % 5)
    });
    for text in [
        "Ann Li,Baku,0.91\nBob Li,Bern,0.53\nBob Ng,Bern,0.77",
        &ratings,
    ] {
        assert_column_error(text, "column 3 may hold the weights");
    }
    assert_first_fact(
        "Ann,age,34\nAnn,height,1.7\nBo,age,51",
        ["Ann", "age", "34"],
        3,
    );
}

#[test]
fn the_columns_option_skips_a_first_row_only_with_two_known_headings() {
    let rows = generate_rows(30, |index| format!("e{index},works_in,sales"));
    for (first_row, fact_count) in [("Acme,type,Company", 31), ("Source,Type,Company", 30)] {
        let triples = read_with_columns(&format!("{first_row}\n{rows}"), "subject,relation,object");
        assert_eq!(triples.unwrap().facts.len(), fact_count, "{first_row}");
    }
    let rows = generate_rows(30, |index| format!("e{index},sales,works_in"));
    let result = read_with_columns(
        &format!("Acme,Company,type\n{rows}"),
        "subject,object,relation",
    );
    assert!(result.unwrap_err().to_string().contains("may be a title"));
}

#[test]
fn a_first_fact_with_unique_names_is_not_a_title() {
    let births = generate_rows(30, |index| format!("P{index},born_in,Rome"));
    let moons = generate_rows(30, |index| format!("moon{index},moon_of,Jupiter"));
    let drinks = generate_rows(30, |index| format!("{},likes,tea", "a".repeat(index + 1)));
    for (first_fact, rows) in [
        (["Lima", "capital_of", "Peru"], &births),
        (["Earth", "orbits", "Sun"], &moons),
        (["bo", "owns", "cats"], &drinks),
    ] {
        assert_first_fact(&format!("{}\n{rows}", first_fact.join(",")), first_fact, 31);
    }
    for header in ["Person,Verb,City", "person_name,verb_name,city_name"] {
        assert_column_error(&format!("{header}\n{births}"), "may be a title");
    }
}
