//! Learns a corpus's conventions for splitting text into words, and applies them to raw text.

use std::{collections::BTreeSet, ops::Range};

use docrule_data::{
    Document, Words, collapse_whitespace, find_frequent_terms,
    segment::{SegmentedText, segment_text},
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::line_breaks::unwrap_lines;

const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];

/// The ways in which a corpus's word segmentation differs from Unicode's word boundaries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreTokenizerConfig {
    /// Whether documents are divided into sentences. If not, each document is one sentence.
    #[serde(rename = "sentences")]
    splits_sentences: bool,
    /// Whether the line break at the end of a paragraph is a word.
    #[serde(rename = "line_breaks")]
    keeps_line_breaks: bool,
    /// Whether clitics such as `'s` and `n't` are separate words.
    #[serde(rename = "clitics")]
    splits_clitics: bool,
    /// The words that include a following period. If there are any, initials include theirs too.
    abbreviations: BTreeSet<String>,
}

/// DocRED's conventions, for a model without a mention detector.
impl Default for PreTokenizerConfig {
    fn default() -> Self {
        let abbreviations = [
            "Co", "Corp", "Dr", "Inc", "Jr", "Ltd", "Mr", "Mrs", "Ms", "St",
        ];
        Self {
            splits_sentences: true,
            keeps_line_breaks: false,
            splits_clitics: true,
            abbreviations: abbreviations.map(str::to_owned).into(),
        }
    }
}

/// A word of a raw text.
struct Word {
    byte_span: Range<usize>,
    starts_sentence: bool,
    starts_paragraph: bool,
}

impl Word {
    /// Creates a word that continues the current sentence.
    fn continuing(byte_span: Range<usize>) -> Self {
        Self {
            byte_span,
            starts_sentence: false,
            starts_paragraph: false,
        }
    }
}

/// A raw text that is split into words.
pub struct PreTokenizedText {
    /// The text after [`unwrap_lines`], which has the byte offsets of the original.
    text: String,
    words: Vec<Word>,
    splits_sentences: bool,
}

impl PreTokenizerConfig {
    /// Infers the conventions that the majority of `corpus` follows.
    pub fn from_corpus(corpus: &[&Document]) -> Self {
        // For each stem, the number of its periods that are attached minus those that are a word.
        let mut period_votes = FxHashMap::<&str, i64>::default();
        // The number of clitics that are a word minus those that are attached.
        let mut clitic_votes = 0_i64;
        let mut line_break_document_count = 0;
        for Document { words, .. } in corpus {
            line_break_document_count += usize::from(words.iter().any(|word| word.contains('\n')));
            for (word, next_word) in words.iter().zip(words.iter().skip(1).chain([""])) {
                match word.strip_suffix('.') {
                    Some(stem) if stem.ends_with(char::is_alphabetic) => {
                        *period_votes.entry(stem).or_default() += 1;
                    }
                    _ if next_word == "." => *period_votes.entry(word).or_default() -= 1,
                    _ => {}
                }
                clitic_votes += match find_clitic_start(word) {
                    None => 0,
                    Some(0) => 1,
                    Some(_) => -1,
                };
            }
        }
        let frequent_stems = find_frequent_terms(corpus.iter().map(|document| {
            let words = document.words.iter();
            words.filter_map(|word| word.strip_suffix('.'))
        }));
        period_votes.retain(|stem, votes| *votes > 1 && frequent_stems.contains(stem));
        let documents_with_sentences = corpus.iter().filter(|document| document.has_sentences());
        Self {
            splits_sentences: 2 * documents_with_sentences.count() >= corpus.len(),
            keeps_line_breaks: 2 * line_break_document_count > corpus.len(),
            splits_clitics: clitic_votes >= 0,
            abbreviations: period_votes.into_keys().map(str::to_owned).collect(),
        }
    }

    /// Splits `text` into words. The ends of `mention_spans`, which are byte ranges, are always word
    /// boundaries.
    pub fn split_text(&self, text: &str, mention_spans: &[Range<usize>]) -> PreTokenizedText {
        let text = unwrap_lines(text);
        let SegmentedText {
            words: segments,
            word_starts: segment_starts,
        } = segment_text(&text, mention_spans);
        let mention_bounds =
            BTreeSet::from_iter(mention_spans.iter().flat_map(|span| [span.start, span.end]));
        let mut words = Vec::<Word>::new();
        let mut last_was_abbreviation = false;
        for (index, (segment, start)) in segments.iter().zip(segment_starts).enumerate() {
            // The segment of a combining mark that follows a space starts at that space.
            let start = text.len() - text[start..].trim_start().len();
            let end = start + segment.len();
            if segment == "."
                && let Some(previous) = words.last_mut()
                && previous.byte_span.end == start
                && !mention_bounds.contains(&start)
                && self.is_abbreviation(&text[previous.byte_span.clone()])
            {
                previous.byte_span.end = end;
                last_was_abbreviation = true;
                continue;
            }
            let follows_abbreviation = std::mem::take(&mut last_was_abbreviation);

            let gap_start = words.last().map_or(start, |word| word.byte_span.end);
            let line_break = text[gap_start..start]
                .find('\n')
                .map(|offset| gap_start + offset);
            if self.keeps_line_breaks
                && let Some(offset) = line_break
            {
                words.push(Word::continuing(offset..offset + 1));
            }
            let starts_paragraph = index == 0 || line_break.is_some();
            let starts_sentence = starts_paragraph
                || (!follows_abbreviation
                    && segments.get_sentence_index(index)
                        != segments.get_sentence_index(index - 1));
            let clitic_start = find_clitic_start(segment)
                .filter(|&offset| self.splits_clitics && offset > 0)
                .map(|offset| start + offset);
            words.push(Word {
                byte_span: start..clitic_start.unwrap_or(end),
                starts_sentence,
                starts_paragraph,
            });
            words.extend(clitic_start.map(|clitic_start| Word::continuing(clitic_start..end)));
        }
        PreTokenizedText {
            text,
            words,
            splits_sentences: self.splits_sentences,
        }
    }

    /// Returns whether a period that follows `stem` is part of the word.
    fn is_abbreviation(&self, stem: &str) -> bool {
        let is_letter =
            |part: &str| part.chars().count() == 1 && part.starts_with(char::is_alphabetic);
        let is_initials = stem.split('.').all(is_letter)
            && (stem.contains('.') || stem.starts_with(char::is_uppercase));
        self.abbreviations.contains(stem) || (is_initials && !self.abbreviations.is_empty())
    }
}

/// Returns the byte offset of the clitic that `word` ends in, if it ends in one.
fn find_clitic_start(word: &str) -> Option<usize> {
    let (stem, suffix) = word.rsplit_once(['\'', '’'])?;
    CLITICS.iter().find_map(|clitic| {
        let (clitic_prefix, clitic_suffix) = clitic.split_once('\'')?;
        let host = stem.strip_suffix(clitic_prefix)?;
        suffix
            .eq_ignore_ascii_case(clitic_suffix)
            .then_some(host.len())
    })
}

impl PreTokenizedText {
    /// Collects the words, in sentences if the training corpus had sentences.
    pub fn to_words(&self) -> Words {
        let sentences = self
            .words
            .chunk_by(|_, next_word| !(self.splits_sentences && next_word.starts_sentence));
        let get_text = |word: &Word| &self.text[word.byte_span.clone()];
        Words::from_sentences(sentences.map(|sentence| sentence.iter().map(get_text)))
    }

    /// Returns the byte span of each sentence, without trailing white space.
    pub fn find_sentence_spans(&self) -> Vec<Range<usize>> {
        let compute_span = |sentence: &[Word]| {
            let start = sentence[0].byte_span.start;
            let end = sentence[sentence.len() - 1].byte_span.end;
            start..start + self.text[start..end].trim_end().len()
        };
        self.words
            .chunk_by(|_, next_word| !next_word.starts_sentence)
            .map(compute_span)
            .collect()
    }

    /// Returns whether the word at `word_index` is the first of a paragraph.
    pub fn starts_paragraph(&self, word_index: usize) -> bool {
        self.words[word_index].starts_paragraph
    }

    /// Returns the indices of the words in `byte_span`, without line breaks at either end.
    pub fn find_word_span(&self, byte_span: &Range<usize>) -> Range<usize> {
        let span_text = &self.text[byte_span.clone()];
        let trimmed_start = byte_span.end - span_text.trim_start().len();
        let trimmed_end = byte_span.start + span_text.trim_end().len();
        let count_words_before = |offset| {
            self.words
                .partition_point(|word| word.byte_span.start < offset)
        };
        count_words_before(trimmed_start)..count_words_before(trimmed_end)
    }

    /// Returns the byte span of the words in the non-empty `word_span`.
    pub fn get_byte_span(&self, word_span: &Range<usize>) -> Range<usize> {
        self.words[word_span.start].byte_span.start..self.words[word_span.end - 1].byte_span.end
    }

    /// Returns the text of the non-empty `word_span` on one line, with single spaces.
    pub fn format_name(&self, word_span: &Range<usize>) -> String {
        collapse_whitespace(&self.text[self.get_byte_span(word_span)])
    }

    /// Removes the sentence boundaries inside `word_span`.
    pub fn remove_sentence_breaks(&mut self, word_span: &Range<usize>) {
        for word in self.words[word_span.clone()].iter_mut().skip(1) {
            word.starts_sentence = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, seq::IndexedRandom};

    use super::*;

    fn infer_config(sentences: &[&str]) -> PreTokenizerConfig {
        let document = Document {
            title: String::new(),
            words: Words::from_sentences(sentences.iter().map(|sentence| sentence.split(' '))),
            entities: Vec::new(),
            labels: None,
        };
        PreTokenizerConfig::from_corpus(&[&document; docrule_data::MIN_DOCUMENT_FREQUENCY])
    }

    /// Splits `text`, and joins its words with spaces and its sentences with `|`.
    fn format_split(config: &PreTokenizerConfig, text: &str) -> String {
        let words = config.split_text(text, &[]).to_words();
        Vec::from_iter(words.sentences().map(|span| words.join_span(&span))).join(" | ")
    }

    fn remove_invisible(text: &str) -> String {
        text.replace(
            |character: char| character.is_whitespace() || character == '\0',
            "",
        )
    }

    #[test]
    fn a_text_is_split_by_the_conventions_of_its_corpus() {
        let text = "News\nDr. Lee’s U.S. trip didn't end. Bo's did.";
        let without_sentences = infer_config(&["Title \n Dr. Kim 's aide met Dr. Roy ."]);
        assert_eq!(
            format_split(&without_sentences, text),
            "News \n Dr. Lee ’s U.S. trip did n't end . Bo 's did ."
        );
        let spans = without_sentences
            .split_text(text, &[])
            .find_sentence_spans();
        assert_eq!(
            Vec::from_iter(spans.into_iter().map(|span| &text[span])),
            ["News", "Dr. Lee’s U.S. trip didn't end.", "Bo's did."]
        );

        let unicode_boundaries = infer_config(&["Kim's aide left .", "So did Roy ."]);
        assert_eq!(
            format_split(&unicode_boundaries, text),
            "News | Dr . | Lee’s U.S . trip didn't end . | Bo's did ."
        );
    }

    #[test]
    fn words_and_sentences_cover_every_visible_character() {
        let fragments = [
            "a", "Z", "é", "\u{301}", "😀", "中", ".", "'s", "n’t", "Dr", " ", "\u{a0}", "\n",
            "\r", "\0", "1",
        ];
        let config = infer_config(&["\n Dr. 's Dr."]);
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for trial in 0..2000 {
            let text: String = (0..trial % 20)
                .map(|_| *fragments.choose(&mut rng).unwrap())
                .collect();
            let pre_tokenized = config.split_text(&text, &[]);
            let word_spans = pre_tokenized
                .words
                .iter()
                .map(|word| word.byte_span.clone());
            for spans in [word_spans.collect(), pre_tokenized.find_sentence_spans()] {
                let covered = String::from_iter(spans.into_iter().map(|span| &text[span]));
                assert_eq!(
                    remove_invisible(&covered),
                    remove_invisible(&text),
                    "{text:?}"
                );
            }
        }
    }
}
