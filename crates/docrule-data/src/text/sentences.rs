//! Finds sentence boundaries, in raw text and in text that is already split into words.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use crate::Words;

/// Past this length of a run, a character that repeats the previous one is omitted.
const MAX_REPEATING_RUN: usize = 8;
/// Past this length of a run, every character is omitted.
const MAX_RUN: usize = 64;

/// Returns whether `word` is `.`, `?` or `!`.
#[inline]
pub fn is_ascii_sentence_terminator(word: &str) -> bool {
    matches!(word, "." | "?" | "!")
}

/// Returns whether a sentence ends after `word`: it is `.`, `?`, `!` or `。`, or contains a line
/// break.
#[inline]
pub fn is_sentence_terminator(word: &str) -> bool {
    is_ascii_sentence_terminator(word) || word == "。" || word.contains('\n')
}

/// Splits `words` after each sentence terminator, and returns the word indices of each sentence.
/// No sentence ends inside one of `mention_spans`, which are ranges of word indices.
pub(crate) fn split_at_terminators<'a>(
    words: &Words,
    mention_spans: impl Iterator<Item = &'a Range<usize>>,
) -> Vec<Range<usize>> {
    let mut is_terminator = Vec::from_iter(words.iter().map(is_sentence_terminator));
    for span in mention_spans {
        let interior = span.start..span.end.saturating_sub(1);
        if let Some(flags) = is_terminator.get_mut(interior) {
            flags.fill(false);
        }
    }
    let mut sentences = Vec::new();
    let mut start = 0;
    for end in 1..=words.len() {
        // Of several consecutive terminators, the last one ends the sentence.
        if end == words.len() || (is_terminator[end - 1] && !is_terminator[end]) {
            sentences.push(start..end);
            start = end;
        }
    }
    sentences
}

/// A byte offset in the shortened text, before which characters were omitted.
struct Gap {
    position: usize,
    /// The number of bytes omitted in this gap and all earlier ones.
    total_bytes: usize,
}

/// Returns the byte offset at which each sentence of `text` starts, by UAX #29, in linear time.
///
/// After a period, unicode-segmentation scans ahead to the next letter from every space and closing
/// punctuation character (rule SB8), which is quadratic in a run of those. The rules treat such a
/// run as one character, so long runs are shortened before segmentation.
pub(super) fn find_sentence_starts(text: &str) -> Vec<usize> {
    let mut shortened = String::with_capacity(text.len());
    let mut gaps = Vec::<Gap>::new();
    let mut run_length = 0;
    for (offset, character) in text.char_indices() {
        if ends_run(character) {
            run_length = 0;
        } else if run_length >= MAX_RUN
            || (run_length >= MAX_REPEATING_RUN && shortened.ends_with(character))
        {
            let position = shortened.len();
            gaps.pop_if(|gap| gap.position == position);
            gaps.push(Gap {
                position,
                total_bytes: offset + character.len_utf8() - position,
            });
            continue;
        } else {
            run_length += 1;
        }
        shortened.push(character);
    }
    let restore_offset = |position: usize| {
        let earlier_gaps = &gaps[..gaps.partition_point(|gap| gap.position <= position)];
        position + earlier_gaps.last().map_or(0, |gap| gap.total_bytes)
    };
    shortened
        .split_sentence_bound_indices()
        .map(|(position, _)| restore_offset(position))
        .collect()
}

fn ends_run(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || matches!(
            character,
            '.' | '!' | '?' | '。' | '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}'
        )
        || (character.is_alphanumeric() && !is_combining_mark(character))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn shortened_runs_keep_the_boundaries_of_the_reference() {
        let fragments = [
            "a", "Z", "é", "1", ".", "?", " ", "\u{a0}", ")", "”", "-", ",", "\n", "\u{301}",
        ];
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..2000 {
            let text: String = (0..8)
                .map(|_| {
                    fragments
                        .choose(&mut rng)
                        .unwrap()
                        .repeat(rng.random_range(1..30))
                })
                .collect();
            let expected = Vec::from_iter(
                text.split_sentence_bound_indices()
                    .map(|(offset, _)| offset),
            );
            assert_eq!(find_sentence_starts(&text), expected, "{text:?}");
        }
    }

    #[test]
    fn a_run_of_a_million_characters_is_segmented() {
        for unit in [" ", ")", ")]”", " \u{a0}", " \u{93e}"] {
            let text = format!("Ada left.{} Bram came.", unit.repeat(1 << 20));
            assert_eq!(
                find_sentence_starts(&text),
                [0, text.len() - "Bram came.".len()]
            );
        }
    }
}
