//! Checks the readers against the published statistics of public corpora.

use std::{collections::BTreeSet, env, path::Path};

use docrule_data::{Corpus, CorpusStats, Document, ValidationWarnings};

fn read_dataset(name: &str) -> Corpus {
    let directory =
        env::var_os("DOCRULE_DATA").expect("DOCRULE_DATA names the directory of datasets");
    Corpus::read(Path::new(&directory).join(name)).unwrap()
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn sizes_match_the_published_ones() {
    let count_corpus = |name| {
        let stats = CorpusStats::from_corpus(&read_dataset(name));
        (stats.document_count, stats.fact_count, stats.relation_count)
    };
    assert_eq!(
        count_corpus("docred/train_annotated.json"),
        (3053, 38_180, 96)
    );
    let (documents, facts, _) = count_corpus("re-docred/dev_revised.json");
    assert_eq!((documents, facts), (500, 17_284));
    let (documents, facts, _) = count_corpus("dwie/dev.json");
    assert_eq!((documents, facts), (98, 2620));
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn native_dwie_agrees_with_the_benchmark_files() {
    let native = read_dataset("dwie-native");
    assert_eq!(native.documents.len(), 802);
    assert_eq!(native.warnings.entities_without_mentions, 1228);
    assert_eq!(native.warnings.labels_without_mentions, 2256);
    assert_eq!(native.warnings.documents_without_entities, 3);

    let collect_facts = |document: &Document| -> BTreeSet<_> {
        document
            .facts()
            .iter()
            .map(|fact| (fact.head, fact.tail, fact.relation.clone()))
            .collect()
    };
    for split in ["train_annotated", "dev", "test"] {
        for benchmark_document in read_dataset(&format!("dwie/{split}.json")).documents {
            let native_document = native
                .documents
                .iter()
                .find(|native_document| native_document.title == benchmark_document.title)
                .unwrap();
            assert_eq!(
                collect_facts(native_document),
                collect_facts(&benchmark_document),
                "{}",
                benchmark_document.title
            );
            assert_eq!(
                native_document.entities.len(),
                benchmark_document.entities.len()
            );
            for (entity, expected) in native_document
                .entities
                .iter()
                .zip(&benchmark_document.entities)
            {
                assert_eq!(entity.name(), expected.name());
                // The published dev and test files give an untyped concept a neighbour's type.
                let is_untyped =
                    split != "train_annotated" && entity.entity_type() == "type::other";
                assert!(
                    entity.entity_type() == expected.entity_type() || is_untyped,
                    "{entity:?} {expected:?}"
                );
                for mention in &entity.mentions {
                    let words: String = mention
                        .word_span
                        .clone()
                        .map(|index| native_document.words.get(index))
                        .collect();
                    assert_eq!(words, mention.name.replace(char::is_whitespace, ""));
                }
            }
        }
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn jacred_is_read_despite_its_empty_spans() {
    let corpus = read_dataset("jacred/dev.json");
    assert_eq!(
        (
            corpus.documents.len(),
            corpus.warnings.mentions_with_invalid_span
        ),
        (300, 2)
    );
}

/// The expected mention count is the sum of the published counts of diseases and of chemicals.
#[test]
#[ignore = "needs DOCRULE_DATA"]
fn cdr_has_its_published_counts() {
    for (split, relations, mentions) in [
        ("Training", 1038, 4182 + 5203),
        ("Development", 1012, 4244 + 5347),
        ("Test", 1066, 4424 + 5385),
    ] {
        let corpus = read_dataset(&format!("cdr/CDR_{split}Set.PubTator.txt"));
        let CorpusStats {
            document_count: documents,
            fact_count: facts,
            warnings,
            ..
        } = CorpusStats::from_corpus(&corpus);
        assert_eq!(
            (documents, facts, warnings.labels_with_unknown_ids),
            (500, relations, 0)
        );
        let mut spans = BTreeSet::new();
        for document in &corpus.documents {
            for fact in document.facts() {
                let entity_types =
                    [fact.head, fact.tail].map(|entity| document.entities[entity].entity_type());
                assert_eq!(entity_types, ["Chemical", "Disease"], "{}", document.title);
            }
            for mention in document.entities.iter().flat_map(|entity| &entity.mentions) {
                let words: String = mention
                    .word_span
                    .clone()
                    .map(|index| document.words.get(index))
                    .collect();
                assert_eq!(words.replace('"', ""), mention.name.replace([' ', '"'], ""));
                spans.insert((
                    &document.title,
                    mention.word_span.start,
                    mention.word_span.end,
                ));
            }
        }
        assert_eq!(spans.len() + warnings.mentions_without_ids, mentions);
    }
}

/// The expected counts are from an independent Python script that merges sets of spans.
#[test]
#[ignore = "needs DOCRULE_DATA"]
fn scierc_has_the_independently_computed_counts() {
    // `expected_counts` has the documents, mentions, entities and facts.
    for (split, expected_counts, [duplicate_labels, self_loops, documents_without_entities]) in [
        ("train", [350, 5598, 4420, 3188], [30, 1, 1]),
        ("dev", [50, 811, 639, 451], [4, 0, 0]),
        ("test", [100, 1685, 1365, 967], [7, 0, 0]),
    ] {
        let stats = CorpusStats::from_corpus(&read_dataset(&format!("scierc/{split}.jsonl")));
        let counts = [
            stats.document_count,
            stats.mention_count,
            stats.entity_count,
            stats.fact_count,
        ];
        assert_eq!(counts, expected_counts, "{split}");
        let expected_warnings = ValidationWarnings {
            duplicate_labels,
            self_loops,
            documents_without_entities,
            ..ValidationWarnings::default()
        };
        assert_eq!(stats.warnings, expected_warnings, "{split}");
    }
}
