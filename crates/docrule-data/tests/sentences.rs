//! Splitting the words of a document into sentences.

use std::ops::Range;

use docrule_data::{Document, Entity, Mention, Words};

/// Returns the lengths of the sentences, and asserts that they cover the words in order.
fn compute_sentence_lengths(source: &[&str], word_span: Range<usize>) -> Vec<usize> {
    let mention = Mention {
        name: "m".into(),
        entity_type: "X".into(),
        word_span,
        char_span: None,
    };
    let document = Document {
        title: "d".into(),
        words: Words::from_sentences(source.iter().map(|text| text.split_terminator(' '))),
        entities: vec![Entity {
            mentions: vec![mention],
        }],
        labels: None,
    };
    let sentences = document.split_sentences();
    assert!(
        sentences
            .iter()
            .cloned()
            .flatten()
            .eq(0..document.words.len())
    );
    sentences.iter().map(Range::len).collect()
}

#[test]
fn the_sources_sentences_are_kept() {
    assert_eq!(
        compute_sentence_lengths(&["a . b", "", "c"], 0..1),
        [3, 0, 1]
    );
}

#[test]
fn a_single_sentence_is_split_after_terminators_and_line_breaks() {
    assert_eq!(
        compute_sentence_lengths(&["a b . c ? ! d \n\n e 。 f"], 0..1),
        [3, 3, 2, 2, 1]
    );
    assert_eq!(compute_sentence_lengths(&["a ."], 0..1), [2]);
    assert_eq!(compute_sentence_lengths(&[""], 0..0), [0; 0]);
}

#[test]
fn a_sentence_may_end_with_a_mention_but_not_inside_it() {
    assert_eq!(
        compute_sentence_lengths(&["in St . Louis . b"], 1..4),
        [5, 1]
    );
    assert_eq!(compute_sentence_lengths(&["at Acme Inc . b"], 1..4), [4, 1]);
}
