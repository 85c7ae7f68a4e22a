//! Reading corpora in PubTator format.

use std::fs;

use docrule_data::{Corpus, Document, Error, Triples, ValidationWarnings, Words};

/// CDR's layout, with mentions out of order.
const CDR: &str = "\
7|t|Café-induced harm
7|a|Renal and hepatic failure followed 🙂 anticafé use. Tea did not.
7\t59\t63\tcafé\tChemical\tC1
7\t0\t4\tCafé\tChemical\tC1
7\t18\t43\tRenal and hepatic failure\tDisease\tD1|D2\tRenal failure|hepatic failure
7\t69\t72\tTea\tChemical\t-1
7\tCID\tC1\tD2
7\tCID\tC1\tD9

8|t|Nothing here.
";

/// BioRED's layout. Two of the genes share a mention, and a variant's name has bars.
const BIORED: &str = "\
9|t|RAF1/2 V600E in \"dry\" eye
9|a|
9\t0\t6\tRAF1/2\tGene\t11,12
9\t7\t12\tV600E\tVariant\tp|SUB|V|600|E
9\t13\t15\tin\tOther
9\t17\t25\tdry  eye\tDisease\tD3|-1
9\tAssociation\tp|SUB|V|600|E\tD3\tNovel
9\tBind\t12\t11\tNo
";

fn read_corpus(content: impl AsRef<[u8]>) -> Result<Corpus, Error> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("c.txt"), content).unwrap();
    Corpus::read(directory.path().join("c.txt"))
}

fn list_facts(document: &Document) -> Vec<(usize, &str, usize)> {
    assert!(document.facts().iter().all(|fact| fact.evidence.is_empty()));
    document
        .facts()
        .iter()
        .map(|fact| (fact.head, fact.relation.as_str(), fact.tail))
        .collect()
}

#[test]
fn cdr_layout_is_read() {
    let Corpus {
        documents,
        warnings,
    } = read_corpus(CDR).unwrap();
    let sentences = [
        "Café - induced harm",
        "Renal and hepatic failure followed 🙂 anti café use .",
    ];
    let sentences = sentences
        .into_iter()
        .chain(["Tea did not ."])
        .map(|text| text.split(' '));
    assert_eq!(documents[0].words, Words::from_sentences(sentences));
    let spans: Vec<Vec<_>> = (documents[0].entities.iter())
        .map(|entity| {
            entity
                .mentions
                .iter()
                .map(|mention| {
                    (
                        mention.word_span.clone(),
                        mention.char_span.clone().unwrap(),
                    )
                })
                .collect()
        })
        .collect();
    let disease_spans = vec![(4..8, 18..43)];
    assert_eq!(
        spans,
        [
            vec![(0..1, 0..4), (11..12, 59..63)],
            disease_spans.clone(),
            disease_spans
        ]
    );
    assert_eq!(list_facts(&documents[0]), [(0, "CID", 2)]);
    assert_eq!(
        (documents[1].title.as_str(), &documents[1].labels),
        ("8", &Some(Vec::new()))
    );
    let expected = ValidationWarnings {
        mentions_without_ids: 1,
        labels_with_unknown_ids: 1,
        documents_without_entities: 1,
        ..ValidationWarnings::default()
    };
    assert_eq!(warnings, expected);
}

#[test]
fn biored_layout_is_read() {
    let Corpus {
        documents,
        warnings,
    } = read_corpus(BIORED).unwrap();
    let entity_types: Vec<_> = documents[0]
        .entities
        .iter()
        .map(|entity| entity.entity_type())
        .collect();
    assert_eq!(entity_types, ["Gene", "Gene", "Variant", "Disease"]);
    assert_eq!(
        list_facts(&documents[0]),
        [(2, "Association", 3), (1, "Bind", 0)]
    );
    assert_eq!(
        warnings,
        ValidationWarnings {
            mentions_without_ids: 1,
            ..ValidationWarnings::default()
        }
    );
}

#[test]
fn encodings_and_line_endings_give_the_same_corpus() {
    let expected = read_corpus(CDR).unwrap();
    let utf16 = format!("\u{feff}{CDR}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let with_byte_offsets = CDR.replace("59\t63", "63\t68");
    let texts = [
        CDR.replace('\n', "\r\n"),
        CDR.replace("\n\n", "\n"),
        format!("\u{feff}\n{CDR}"),
    ];
    let concatenated = CDR
        .replace("8|t|", "\u{feff}8|T|")
        .replace("C1\tD2", "C1\tD2\t0.9\tNovel\tx");
    for content in texts
        .into_iter()
        .chain([with_byte_offsets, concatenated])
        .map(String::into_bytes)
        .chain([utf16])
    {
        assert_eq!(read_corpus(content).unwrap(), expected);
    }
}

#[test]
fn only_the_pubtator_files_of_a_directory_are_read() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("b.txt", CDR),
        ("a.PubTator", BIORED),
        ("README", "About the data"),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let mut expected = read_corpus(format!("{BIORED}{CDR}")).unwrap();
    expected.warnings.files_not_read = 1;
    assert_eq!(Corpus::read(directory.path()).unwrap(), expected);
    assert!(!Triples::is_triples_file(&directory.path().join("b.txt")).unwrap());
}

#[test]
fn errors_name_the_position_and_the_cause() {
    for (from, to, expected) in [
        ("69\t72", "-1\t72", "\"-1\" is not an offset"),
        (
            "Tea\tChemical\t-1",
            "Tea",
            "c.txt:6:1: document 7: expected a mention",
        ),
        (
            "7\tCID\tC1\tD2",
            "7 CID C1 D2",
            "c.txt:7:1: document 7: expected a mention",
        ),
        (
            "8|t|",
            "8|a|",
            "c.txt:10:1: document 7: this line is for document 8",
        ),
        ("\n", "\r", "c.txt:1:1: lines end in a bare CR"),
        ("8|t|", "7|a|", "a second abstract"),
    ] {
        let message = read_corpus(CDR.replace(from, to)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(
        read_corpus(b"1|t|a\n1|a|Zo\xeb")
            .unwrap_err()
            .to_string()
            .contains(":2:7: document 1: not UTF")
    );
}

#[test]
fn pubtator_central_layout_is_read() {
    let text = "\
1|t|UST of mice: V600E or Val600Glu, not rs12 or x
1\t0\t3\tUST\tGene\t10090
1\t7\t11\tmice\tSpecies\t10090
1\t13\t18\tV600E\tProteinMutation\ttmVar:p|SUB|V|600|E;HGVS:p.V600E;VariantGroup:0;CorrespondingGene:673;RS#:9
1\t22\t31\tVal600Glu\tProteinMutation\ttmVar:p|SUB|V|600|E;HGVS:p.V600E;VariantGroup:0;CorrespondingGene:673
1\t37\t41\trs12\tSNP\ttmVar:rs12;VariantGroup:1;RS#:12
1\t45\t46\tx\tChemical\tNone
1\tassociate\tGene|10090\tProteinMutation|RS#:9;HGVS:p.V600E;CorrespondingGene:673
1\tin\tSNP|RS#:12\tSpecies|10090
1\tplain\t10090\tRS#:12
";
    let Corpus {
        documents,
        warnings,
    } = read_corpus(text).unwrap();
    let entities = documents[0]
        .entities
        .iter()
        .map(|entity| (entity.name(), entity.mentions.len()));
    assert_eq!(
        Vec::from_iter(entities),
        [("UST", 1), ("mice", 1), ("V600E", 2), ("rs12", 1)]
    );
    assert_eq!(
        list_facts(&documents[0]),
        [(0, "associate", 2), (3, "in", 1), (0, "plain", 3)]
    );
    assert_eq!(
        warnings,
        ValidationWarnings {
            mentions_without_ids: 1,
            ..ValidationWarnings::default()
        }
    );
}

#[test]
fn ncbi_disease_layout_is_read() {
    let text = "\n2|t|Gout, gout and\u{a0}flu\n2|a|\n2\t0\t4\tGout\tSpecificDisease\t D1\n\
                2\t6\t10\tgout\tModifier\tD1\n2\t6\t18\tgout and flu\tCompositeMention\tD1|OMIM:2\n\
                2\t15\t18\tflu\tDiseaseClass\tD3+D4\n";
    let Corpus {
        documents,
        warnings,
    } = read_corpus(text).unwrap();
    assert_eq!(
        Vec::from_iter(
            documents[0]
                .entities
                .iter()
                .map(|entity| entity.mentions.len())
        ),
        [3, 1, 1]
    );
    assert!(warnings.is_empty());
}

#[test]
fn a_few_wrong_mentions_are_counted_and_a_majority_is_rejected() {
    for (from, to, expected) in [
        ("Café\tChemical", "CAFÉ\tChemical", [1, 0]),
        ("0\t4", "1\t5", [1, 0]),
        ("69\t72", "69\t720", [0, 1]),
        ("69\t72", "72\t69", [0, 1]),
    ] {
        let Corpus {
            documents,
            warnings,
        } = read_corpus(CDR.replace(from, to)).unwrap();
        assert_eq!(
            [
                warnings.mentions_with_other_text,
                warnings.mentions_with_invalid_span
            ],
            expected
        );
        assert_eq!(list_facts(&documents[0]), [(0, "CID", 2)]);
    }
    let shifted = "1|t|ERK binds MEK.\n1\t1\t4\tERK\tGene\tG1\n1\t11\t14\tMEK\tGene\tG2\n";
    let message = read_corpus(shifted).unwrap_err().to_string();
    assert!(
        message.contains("2 of 2 mentions") && message.contains("1 to 4 are \"RK \""),
        "{message}"
    );
}

#[test]
fn mentions_without_any_identifier_are_grouped_by_spelling() {
    for suffix in ["", "\t", "\t-"] {
        let rows = ["0\t3\tERK", "10\t13\tMEK", "15\t18\tErk"]
            .map(|row| format!("1\t{row}\tGene{suffix}\n"));
        let corpus =
            read_corpus(format!("1|t|ERK binds MEK. Erk too.\n{}", rows.concat())).unwrap();
        let entities = corpus.documents[0].entities.iter();
        let groups = Vec::from_iter(entities.map(|entity| (entity.name(), entity.mentions.len())));
        assert_eq!(groups, [("ERK", 2), ("MEK", 1)]);
        assert!(corpus.warnings.is_empty());
    }
}
