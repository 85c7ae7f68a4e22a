//! Encodes mentions as BIOES tags, and decodes tag scores with the Viterbi algorithm.

use std::ops::Range;

pub const TAG_COUNT: usize = Tag::ALL.len();

/// A word's position in a mention, in the BIOES scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Outside,
    Begin,
    Inside,
    End,
    Single,
}

impl Tag {
    /// Every tag, in the order of the tagger's output columns.
    const ALL: [Self; 5] = [
        Self::Outside,
        Self::Begin,
        Self::Inside,
        Self::End,
        Self::Single,
    ];

    /// Returns the tags of a mention of `word_count` words.
    pub fn encode_mention(word_count: usize) -> impl Iterator<Item = Self> {
        (0..word_count).map(move |index| match (index == 0, index + 1 == word_count) {
            (true, true) => Self::Single,
            (true, false) => Self::Begin,
            (false, true) => Self::End,
            (false, false) => Self::Inside,
        })
    }

    /// Returns the decoder's state before a word with this tag.
    fn state_before(self) -> usize {
        if matches!(self, Self::Inside | Self::End) {
            OPEN
        } else {
            CLOSED
        }
    }

    /// Returns the decoder's state after a word with this tag.
    fn state_after(self) -> usize {
        if matches!(self, Self::Begin | Self::Inside) {
            OPEN
        } else {
            CLOSED
        }
    }
}

/// The decoder's state between two words that are not in the same mention.
const CLOSED: usize = 0;
/// The decoder's state between two words of one mention.
const OPEN: usize = 1;

/// Returns the word spans of the valid tag sequence that has the maximum sum of `tag_scores`, which
/// has one row for each word. No span continues into a word whose index satisfies `is_boundary`.
pub fn decode_spans(
    tag_scores: &[[f32; TAG_COUNT]],
    is_boundary: impl Fn(usize) -> bool,
) -> Vec<Range<usize>> {
    // For each state, the score of the best path that ends in it.
    let mut path_scores = [0.0, f32::NEG_INFINITY];
    // For each word and each state after it, the word's tag on the best path.
    let mut backpointers = Vec::with_capacity(tag_scores.len());
    for (index, scores) in tag_scores.iter().enumerate() {
        if is_boundary(index) {
            path_scores[OPEN] = f32::NEG_INFINITY;
        }
        let mut next_scores = [f32::NEG_INFINITY; 2];
        let mut best_tags = [Tag::Outside, Tag::Begin];
        for (tag, score) in Tag::ALL.into_iter().zip(scores) {
            let path_score = path_scores[tag.state_before()] + score;
            if path_score > next_scores[tag.state_after()] {
                next_scores[tag.state_after()] = path_score;
                best_tags[tag.state_after()] = tag;
            }
        }
        path_scores = next_scores;
        backpointers.push(best_tags);
    }

    let mut spans = Vec::new();
    let mut state = CLOSED;
    let mut end = 0;
    for (index, best_tags) in backpointers.iter().enumerate().rev() {
        let tag = best_tags[state];
        if state == CLOSED {
            end = index + 1;
        }
        state = tag.state_before();
        if tag != Tag::Outside && state == CLOSED {
            spans.push(index..end);
        }
    }
    spans.reverse();
    spans
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const BOUNDARY_INDEX: usize = 3;

    /// Returns the maximum score of the words from `start` on, by exhaustive search.
    fn search_best_score(tag_scores: &[[f32; TAG_COUNT]], start: usize) -> f32 {
        if start == tag_scores.len() {
            return 0.0;
        }
        let outside_score = tag_scores[start][0] + search_best_score(tag_scores, start + 1);
        (start + 1..=tag_scores.len())
            .filter(|&end| start >= BOUNDARY_INDEX || end <= BOUNDARY_INDEX)
            .map(|end| score_span(tag_scores, start..end) + search_best_score(tag_scores, end))
            .fold(outside_score, f32::max)
    }

    fn score_span(tag_scores: &[[f32; TAG_COUNT]], span: Range<usize>) -> f32 {
        Tag::encode_mention(span.len())
            .zip(span)
            .map(|(tag, index)| tag_scores[index][tag as usize])
            .sum()
    }

    #[test]
    fn decoding_agrees_with_exhaustive_search() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for word_count in (0..200).map(|trial| trial % 9) {
            let tag_scores: Vec<[f32; TAG_COUNT]> = (0..word_count).map(|_| rng.random()).collect();
            let spans = decode_spans(&tag_scores, |index| index == BOUNDARY_INDEX);
            let outside_score: f32 = (0..word_count)
                .filter(|index| !spans.iter().any(|span| span.contains(index)))
                .map(|index| tag_scores[index][0])
                .sum();
            let mention_score: f32 = spans
                .into_iter()
                .map(|span| score_span(&tag_scores, span))
                .sum();
            let expected = search_best_score(&tag_scores, 0);
            assert!(
                (outside_score + mention_score - expected).abs() < 1e-4,
                "{tag_scores:?}"
            );
        }
    }
}
