//! Segments raw text into words and sentences, for input that gives mentions as offsets.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::sentences::find_sentence_starts;
use crate::Words;

/// The result of [`segment_text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SegmentedText {
    /// The words, grouped into sentences.
    pub words: Words,
    /// The byte offset at which each word starts in the text.
    pub word_starts: Vec<usize>,
}

/// Returns the byte offset of each character of `text`, followed by the length of `text`.
pub fn compute_char_starts(text: &str) -> Vec<usize> {
    text.char_indices()
        .map(|(offset, _)| offset)
        .chain([text.len()])
        .collect()
}

/// Returns the indices of the entries of `starts`, which are ascending byte offsets, that lie in
/// `byte_span`. It converts a span of bytes to a span of characters or of words.
pub fn convert_byte_span(starts: &[usize], byte_span: &Range<usize>) -> Range<usize> {
    let count_before = |offset: usize| starts.partition_point(|&start| start < offset);
    count_before(byte_span.start)..count_before(byte_span.end)
}

/// Splits `text` at Unicode's word and sentence boundaries (UAX #29).
///
/// `mention_spans` are byte ranges. Their ends are always word boundaries, and no sentence ends
/// inside one.
///
/// # Panics
///
/// Panics if a mention span is empty, is outside `text` or does not end at character boundaries.
pub fn segment_text(text: &str, mention_spans: &[Range<usize>]) -> SegmentedText {
    let word_bounds = text.split_word_bound_indices().map(|(offset, _)| offset);
    let mention_bounds = mention_spans.iter().flat_map(|span| [span.start, span.end]);
    let mut boundaries = Vec::from_iter(word_bounds);
    boundaries.extend(mention_bounds.chain([text.len()]));
    boundaries.sort_unstable();
    boundaries.dedup();

    let mut is_inside_mention = vec![false; text.len()];
    for span in mention_spans {
        is_inside_mention[span.start + 1..span.end].fill(true);
    }
    let mut sentence_starts = find_sentence_starts(text)
        .into_iter()
        .filter(|&offset| !is_inside_mention[offset])
        .peekable();

    let mut words = Words::default();
    let mut word_starts = Vec::new();
    for &[start, end] in boundaries.array_windows() {
        let word = text[start..end].trim();
        if word.is_empty() {
            continue;
        }
        let mut starts_sentence = false;
        while sentence_starts.next_if(|&offset| offset <= start).is_some() {
            starts_sentence = true;
        }
        if starts_sentence && !words.is_empty() {
            words.end_sentence();
        }
        words.push(word);
        word_starts.push(start);
    }
    if !words.is_empty() {
        words.end_sentence();
    }
    SegmentedText { words, word_starts }
}
