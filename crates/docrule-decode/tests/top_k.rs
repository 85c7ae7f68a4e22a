//! Tests of top-k decoding and of the conversion to predictions.

mod fixtures;

use docrule_data::{Document, Margins, Vocabulary};
use docrule_decode::{
    DecodeOptions, DocumentScores, PairEvidence, decode_top_k, find_top_k_cutoff, label_top_k,
};
use fixtures::{create_document, create_label};

fn create_relations() -> Vocabulary {
    Vocabulary::from_iter(["a", "b", "c", "d"])
}

/// The pair (0, 1) has a tie between `a` and `c`, and the pair (1, 0) has no positive margin.
fn create_margins() -> Margins {
    Margins::new(2, 4, vec![1.0, 3.0, 1.0, -1.0, 0.0, -5.0, -0.5, -4.0])
}

/// Returns the head, relation id and acceptance of each decoded fact.
fn decode(relations: &Vocabulary, min_candidate_score: Option<f32>) -> Vec<(usize, u32, bool)> {
    let options = DecodeOptions {
        max_labels: 2,
        min_candidate_score,
    };
    let facts = decode_top_k(&create_margins(), relations, options).into_iter();
    Vec::from_iter(facts.map(|fact| (fact.head, fact.relation, fact.accepted)))
}

#[test]
fn the_largest_positive_margins_are_accepted_and_ties_go_to_the_lower_id() {
    assert_eq!(
        decode(&create_relations(), None),
        [(0, 1, true), (0, 0, true)]
    );
}

#[test]
fn candidates_follow_the_accepted_facts_of_their_pair() {
    let expected = [
        (0, 1, true),
        (0, 0, true),
        (0, 2, false),
        (1, 0, false),
        (1, 2, false),
    ];
    assert_eq!(decode(&create_relations(), Some(0.3)), expected);
    assert_eq!(decode(&create_relations(), Some(1.0)), expected[..4]);
    assert_eq!(decode(&create_relations(), Some(0.0)).len(), 8);
}

#[test]
fn the_no_relation_class_is_skipped() {
    let relations = Vocabulary::from_iter(["a", "NA", "c", "d"]);
    assert_eq!(decode(&relations, None), [(0, 0, true), (0, 2, true)]);
}

#[test]
fn predictions_have_names_scores_and_the_evidence_of_their_unordered_pair() {
    let mut scores = DocumentScores::from(create_margins());
    let decide =
        |scores: &DocumentScores| scores.decide(&create_document(2), &create_relations(), 1, None);
    let [prediction] = decide(&scores).try_into().unwrap();
    assert_eq!(prediction.relation, "b");
    assert!((prediction.score.unwrap() - 0.9526).abs() < 1e-4);
    assert_eq!(prediction.evidence, None);

    scores.evidence = Some(PairEvidence::new());
    assert_eq!(decide(&scores)[0].evidence, Some(Vec::new()));

    scores.evidence = Some(PairEvidence::from([([0, 1], vec![7])]));
    scores.subtract_threshold(-0.25);
    let [_, reverse] = decide(&scores).try_into().unwrap();
    assert_eq!((reverse.head, reverse.evidence), (1, Some(vec![7])));
}

#[test]
fn labelled_margins_include_the_negative_ones() {
    let labels = vec![
        create_label(0, "a", 1),
        create_label(1, "c", 0),
        create_label(1, "unknown", 0),
    ];
    let document = Document {
        labels: Some(labels),
        ..create_document(2)
    };
    let actual: Vec<_> = label_top_k(&document, &create_margins(), &create_relations(), 2)
        .into_iter()
        .map(|labelled| (labelled.score, labelled.is_gold))
        .collect();
    assert_eq!(
        actual,
        [(3.0, false), (1.0, true), (0.0, false), (-0.5, true)]
    );
}

#[test]
fn the_cutoff_counts_the_threshold_class() {
    assert_eq!(find_top_k_cutoff(&[2.0, -1.0, -5.0, -3.0, -4.0], 4), -3.0);
    assert_eq!(find_top_k_cutoff(&[2.0, 3.0, 5.0, 1.0, 4.0], 4), 2.0);
    assert_eq!(find_top_k_cutoff(&[2.0], 4), 0.0);
}
