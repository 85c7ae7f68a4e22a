//! The tagger's sparse word features. They supplement the encoder's hidden states, which may not
//! even reflect letter case.
//!
//! Stored detectors identify a feature by its string, so the formats of the strings must not change.

use docrule_data::{Vocabulary, Words, is_sentence_terminator};
use docrule_kernels::CsrMatrix;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tags::Tag;
use crate::lexicon::{Lexicon, Proportion};

/// Every word has this feature, so that no row of the feature matrix is empty.
pub const BIAS_FEATURE: &str = "any";

/// Builds a binary matrix of shape `[word_count, vocabulary.len()]` from the features of `words`.
/// Features that are not in `vocabulary` are ignored.
pub fn build_feature_matrix(
    words: &Words,
    lexicon: &Lexicon,
    vocabulary: &Vocabulary,
) -> CsrMatrix {
    let mut rows = vec![Vec::new(); words.len()];
    for_each_feature(words, lexicon, |word_index, feature| {
        rows[word_index].extend(vocabulary.get_id(feature));
    });
    rows.into_iter().collect()
}

/// Calls `visit` with a word index and a feature, for every feature of every word.
pub fn for_each_feature(words: &Words, lexicon: &Lexicon, mut visit: impl FnMut(usize, &str)) {
    visit_word_features(words, lexicon, &mut visit);
    visit_name_features(words, lexicon, &mut visit);
}

/// Visits the features of each word's form, and of its frequency in the document and the lexicon.
fn visit_word_features(words: &Words, lexicon: &Lexicon, visit: &mut impl FnMut(usize, &str)) {
    let get_bigram = |index: usize| {
        let next_word = if index + 1 < words.len() {
            words.get(index + 1)
        } else {
            ""
        };
        [words.get(index), next_word]
    };
    // Whether each word starts a sentence or a quotation, where any word is capitalized.
    let mut is_initial = vec![false; words.len() + 1];
    for sentence in words.sentences() {
        is_initial[sentence.start] = true;
    }
    let mut word_counts = FxHashMap::<&str, u32>::default();
    let mut bigram_counts = FxHashMap::<[&str; 2], u32>::default();
    let mut non_initial_words = FxHashSet::default();
    for (index, word) in words.iter().enumerate() {
        is_initial[index + 1] |= is_sentence_terminator(word) || matches!(word, "\"" | "“" | ":");
        *word_counts.entry(word).or_default() += 1;
        *bigram_counts.entry(get_bigram(index)).or_default() += 1;
        if !is_initial[index] {
            non_initial_words.insert(word);
        }
    }

    for (index, word) in words.iter().enumerate() {
        let is_initial = is_initial[index];
        let lowercase = word.to_lowercase();
        let suffix_start = lowercase
            .char_indices()
            .nth_back(2)
            .map_or(0, |(offset, _)| offset);
        let mention_rate = format_bucket(lexicon.get_word_mention_rate(word));
        visit(index, BIAS_FEATURE);
        visit(
            index,
            &format!("shape {} {is_initial}", compute_word_shape(word)),
        );
        visit(index, &format!("ends {}", &lowercase[suffix_start..]));
        visit(index, &format!("inside {mention_rate}"));
        if lowercase != word {
            // Capitalization is weak evidence at the start of a sentence, or in a title.
            let other_uses = [
                word_counts.contains_key(lowercase.as_str()),
                non_initial_words.contains(word),
            ];
            let counts = [
                word_counts[word].min(3),
                bigram_counts[&get_bigram(index)].min(3),
            ];
            let lowercase_rate = format_bucket(lexicon.get_word_mention_rate(&lowercase));
            visit(index, &format!("here {other_uses:?} {is_initial}"));
            visit(index, &format!("repeats {counts:?}"));
            visit(index, &format!("lower {lowercase_rate}"));
        }
    }
}

/// Visits the features of each word that is part of a name in the lexicon.
fn visit_name_features(words: &Words, lexicon: &Lexicon, visit: &mut impl FnMut(usize, &str)) {
    let matches = lexicon.find_matches(words);
    // The end of the last leftmost-longest match.
    let mut covered_end = 0;
    for same_start in matches.chunk_by(|left, right| left.word_span.start == right.word_span.start)
    {
        for (rank, name_match) in same_start.iter().rev().enumerate() {
            let word_span = &name_match.word_span;
            let is_longest = rank == 0 && word_span.start >= covered_end;
            let mention_rate = format_bucket(name_match.mention_rate);
            for (index, tag) in word_span.clone().zip(Tag::encode_mention(word_span.len())) {
                let tag_name = get_stored_tag_name(tag);
                visit(
                    index,
                    &format!("name {tag_name} {mention_rate} {is_longest}"),
                );
                if is_longest {
                    visit(index, &format!("type {}", name_match.type_id));
                    covered_end = word_span.end;
                }
            }
        }
    }
}

/// Returns the spelling of `tag` in stored feature strings.
fn get_stored_tag_name(tag: Tag) -> &'static str {
    match tag {
        Tag::Outside => "Outside",
        Tag::Begin => "First",
        Tag::Inside => "Inner",
        Tag::End => "Last",
        Tag::Single => "Only",
    }
}

/// Maps each character to its class, and truncates runs to two and the result to eight characters:
/// `Xxx` for "Lima", and `dd,dd` for "10,000".
fn compute_word_shape(word: &str) -> String {
    let mut shape = Vec::new();
    for character in word.chars() {
        let class = match character {
            _ if character.is_uppercase() => 'X',
            _ if character.is_alphabetic() => 'x',
            _ if character.is_numeric() => 'd',
            other => other,
        };
        if !shape.ends_with(&[class, class]) {
            shape.push(class);
        }
    }
    shape.into_iter().take(8).collect()
}

/// Formats the bucket of a proportion's value (0 to 5) and the logarithmic bucket of its total
/// (0 to 4).
fn format_bucket(Proportion { positive, total }: Proportion) -> String {
    let quarters = (4 * u64::from(positive.min(total))).div_ceil(total.max(1).into());
    let value_bucket = quarters + u64::from(positive >= total);
    let total_bucket = total.checked_ilog(3).map_or(0, |log| 1 + log.min(3));
    format!("{value_bucket}/{total_bucket}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feature_strings_keep_their_stored_format() {
        let stored =
            r#"{"words": {"Ann": [5, 9]}, "names": {"AnnLee": [[5, 5], 1]}, "aliases": {}}"#;
        let lexicon: Lexicon = serde_json::from_str(stored).unwrap();
        let words = Words::from_sentences([["Ann", "Lee", "left"]]);
        let mut features = Vec::new();
        for_each_feature(&words, &lexicon, |index, feature| {
            features.extend((index == 0).then(|| feature.to_owned()));
        });
        let expected = [
            "any",
            "shape Xxx true",
            "ends ann",
            "inside 3/3",
            "here [false, false] true",
            "repeats [1, 1]",
            "lower 1/0",
            "name First 5/2 true",
            "type 1",
        ];
        assert_eq!(features, expected);
    }
}
