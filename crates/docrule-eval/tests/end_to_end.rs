//! Tests of end-to-end scores against manually derived counts.

use docrule_data::{
    Document, Entity, ExtractedEntity, ExtractedFact, Extraction, Label, Mention, Origin, TextSpan,
    Words,
};
use docrule_eval::{EndToEndScorer, PrecisionRecallF1};

/// Word `i` is the character at offset `2 + 2 * i`.
const TEXT: &str = "\u{a0}\nA B\nC é E F G";

/// Creates a document of [`TEXT`] with three entities and three facts.
fn create_gold_document(title: &str) -> Document {
    let create_mention = |&word_index: &usize| Mention {
        name: String::new(),
        entity_type: "x".into(),
        word_span: word_index..word_index + 1,
        char_span: None,
    };
    let entities = [&[0, 1, 2][..], &[3], &[4, 5]].map(|word_indices| Entity {
        mentions: word_indices.iter().map(create_mention).collect(),
    });
    let labels = [(0, 1), (1, 2), (2, 0)].map(|(head, tail)| Label {
        head,
        tail,
        relation: "r".into(),
        evidence: Vec::new(),
    });
    Document {
        title: title.into(),
        words: Words::from_sentences(["A B C", "é E F G"].map(|sentence| sentence.split(' '))),
        entities: entities.into(),
        labels: Some(labels.into()),
    }
}

/// Creates an extraction of [`TEXT`] from `(entity type, word indices)` entities and
/// `(head, tail)` facts.
fn create_extraction(
    id: &str,
    entities: &[(&str, &[usize])],
    facts: &[(usize, usize)],
) -> Extraction {
    let create_mention = |&word_index: &usize| TextSpan {
        start: 2 + 2 * word_index,
        end: 3 + 2 * word_index,
        text: String::new(),
    };
    let entities = entities
        .iter()
        .map(|&(entity_type, word_indices)| ExtractedEntity {
            id: None,
            name: String::new(),
            entity_type: entity_type.into(),
            mentions: word_indices.iter().map(create_mention).collect(),
        });
    let facts = facts.iter().map(|&(head, tail)| ExtractedFact {
        head,
        relation: "r".into(),
        tail,
        probability: 1.0,
        origin: Origin::Predicted,
        head_mention: TextSpan::default(),
        tail_mention: TextSpan::default(),
        sentences: Vec::new(),
        reasons: Vec::new(),
    });
    Extraction {
        id: id.into(),
        text: TEXT.into(),
        entities: entities.collect(),
        facts: facts.collect(),
        ..Extraction::default()
    }
}

#[track_caller]
fn assert_scores(actual: PrecisionRecallF1, precision: f64, recall: f64) {
    assert!((actual.precision - precision).abs() < 1e-12, "{actual:?}");
    assert!((actual.recall - recall).abs() < 1e-12, "{actual:?}");
}

#[test]
fn a_split_entity_is_matched_once_and_never_strictly() {
    let gold = [create_gold_document("a")];
    let mut scorer = EndToEndScorer::new(&gold).unwrap();
    // The first gold entity is split, with its smaller cluster first. The last mention is spurious.
    let entities = [
        ("x", &[0][..]),
        ("x", &[1, 2]),
        ("y", &[3]),
        ("x", &[4, 5]),
        ("x", &[6]),
    ];
    let facts = [(0, 2), (1, 2), (2, 3), (4, 1)];
    let extraction = create_extraction("texts/a.txt", &entities, &facts);
    scorer.add_extraction(&extraction).unwrap();
    let scores = scorer.compute_scores();
    assert_scores(scores.facts, 2.0 / 4.0, 2.0 / 3.0);
    assert_scores(scores.strict_facts, 1.0 / 4.0, 1.0 / 3.0);
    assert_scores(scores.mentions, 6.0 / 7.0, 1.0);
    assert_scores(scores.typed_mentions, 5.0 / 7.0, 5.0 / 6.0);
    let b_cubed_recall = (1.0 / 3.0 + 2.0 * 2.0 / 3.0 + 3.0) / 6.0;
    assert_scores(scores.coreference, 1.0, b_cubed_recall);
    assert_scores(scores.entities, 2.0 / 5.0, 2.0 / 3.0);
}

#[test]
fn merged_entities_match_once_and_an_unscored_document_lowers_recall() {
    let gold = [create_gold_document("a"), create_gold_document("b")];
    let mut scorer = EndToEndScorer::new(&gold).unwrap();
    let entities = [("x", &[0, 1, 2, 3][..]), ("x", &[4])];
    let extraction = create_extraction("a", &entities, &[(0, 1), (1, 0)]);
    scorer.add_extraction(&extraction).unwrap();
    let scores = scorer.compute_scores();
    assert_scores(scores.facts, 1.0 / 2.0, 1.0 / 6.0);
    let b_cubed_precision = (3.0 * 3.0 / 4.0 + 1.0 / 4.0 + 1.0) / 5.0;
    assert_scores(scores.coreference, b_cubed_precision, 1.0);
    assert_eq!(scores.strict_facts.f1, 0.0);
    assert_eq!(scores.document_count, 2);
    assert_eq!(scores.extracted_document_count, 1);

    scorer.add_document(&gold[1]).unwrap();
    assert_scores(scorer.compute_scores().strict_facts, 3.0 / 5.0, 3.0 / 6.0);
}

#[test]
fn an_extraction_without_a_matching_gold_document_is_rejected() {
    let gold = [create_gold_document("a")];
    let mut scorer = EndToEndScorer::new(&gold).unwrap();
    let matching = create_extraction("a", &[], &[]);
    let unknown_title = create_extraction("b", &[], &[]);
    let different_text = Extraction {
        text: "A B".into(),
        ..create_extraction("a", &[], &[])
    };
    let error = scorer.add_extraction(&unknown_title).unwrap_err();
    assert!(error.to_string().contains("no gold document"), "{error}");
    let error = scorer.add_extraction(&different_text).unwrap_err();
    assert!(error.to_string().contains("text differs"), "{error}");
    scorer.add_extraction(&matching).unwrap();
    let error = scorer.add_extraction(&matching).unwrap_err();
    assert!(error.to_string().contains("twice"), "{error}");
}

#[test]
fn biored_relations_are_scored_without_direction() {
    let mut gold = [create_gold_document("a")];
    for label in gold[0].labels.iter_mut().flatten() {
        label.relation = "Bind".into();
    }
    let entities = [("x", &[3][..]), ("x", &[0, 1, 2]), ("x", &[4, 5])];
    let mut extraction = create_extraction("a", &entities, &[(0, 1), (1, 0), (1, 2)]);
    for fact in &mut extraction.facts {
        fact.relation = "Bind".into();
    }
    let mut scorer = EndToEndScorer::new(&gold).unwrap();
    scorer.add_extraction(&extraction).unwrap();
    assert_scores(scorer.compute_scores().facts, 1.0, 2.0 / 3.0);
}

#[test]
fn only_symmetric_scierc_relations_are_scored_without_direction() {
    let mut gold = [create_gold_document("a")];
    let labels = gold[0].labels.as_mut().unwrap();
    labels.truncate(2);
    labels[0].relation = "COMPARE".into();
    labels[1].relation = "USED-FOR".into();
    let mut reversed = gold[0].clone();
    for label in reversed.labels.iter_mut().flatten() {
        std::mem::swap(&mut label.head, &mut label.tail);
    }
    let mut scorer = EndToEndScorer::new(&gold).unwrap();
    scorer.add_document(&reversed).unwrap();
    assert_scores(scorer.compute_scores().facts, 0.5, 0.5);
}
