//! The lexical features of an entity pair.
//!
//! A feature is a short readable string, in which `H` is the head and `T` the tail. A refiner's
//! file stores these strings as keys, so their wording is part of the file format.

use std::{
    fmt::{self, Write},
    ops::Range,
};

use docrule_data::{Document, Vocabulary, is_ascii_sentence_terminator};

use crate::{error::Error, knowledge_base::collect_normalized_names, limits::check_entity_limit};

/// The type id of an entity whose type does not occur in the training set.
const UNSEEN_ENTITY_TYPE: u32 = u32::MAX - 1;
/// The maximum number of words between two mentions that form one phrase feature.
const MAX_PHRASE_LENGTH: usize = 6;
/// The maximum number of words between two mentions that form bag-of-words features.
const MAX_BAG_OF_WORDS_LENGTH: usize = 20;
/// The maximum number of an entity's mentions, and of its names, that produce features.
const MAX_MENTIONS: usize = 4;
/// The maximum number of an entity pair's mention gaps that produce features.
const MAX_GAPS: usize = 3;
/// The maximum length in bytes of a common prefix that name similarity counts. It is also the
/// minimum length of a name that counts as a substring of another.
const MAX_PREFIX_LENGTH: usize = 4;
/// The similarity of two names of which one contains the other.
const SUBSTRING_SIMILARITY: usize = MAX_PREFIX_LENGTH + 1;

/// A document that is preprocessed for feature extraction.
pub(crate) struct LexicalDocument<'a> {
    /// The type id of each entity.
    pub entity_types: Vec<u32>,
    /// The normalized names of each entity.
    pub entity_names: Vec<Vec<String>>,
    /// The word spans of each entity's mentions, ordered by start.
    pub mention_spans: Vec<Vec<Range<usize>>>,
    lowercase_words: Vec<String>,
    /// For each word, the type of the entity whose mention contains it.
    word_types: Vec<Option<&'a str>>,
}

/// The position of an entity in a pair.
#[derive(Debug, Clone, Copy)]
pub(super) enum Argument {
    Head,
    Tail,
}

/// The words between a mention of the head and a neighboring mention of the tail.
pub(crate) struct MentionGap {
    pub word_span: Range<usize>,
    is_head_first: bool,
}

impl fmt::Display for Argument {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_char(match self {
            Self::Head => 'H',
            Self::Tail => 'T',
        })
    }
}

impl<'a> LexicalDocument<'a> {
    /// Preprocesses `document`, or fails if it has too many entities.
    pub fn new(document: &'a Document, training_types: &Vocabulary) -> Result<Self, Error> {
        check_entity_limit(document)?;
        let mut word_types = vec![None; document.words.len()];
        let mut mention_spans = Vec::new();
        let mut entity_types = Vec::new();
        for entity in &document.entities {
            let mut spans = Vec::new();
            for mention in &entity.mentions {
                // Only a document that was built in code can have a mention outside its text.
                if let Some(types) = word_types.get_mut(mention.word_span.clone()) {
                    types.fill(Some(entity.entity_type()));
                    spans.push(mention.word_span.clone());
                }
            }
            spans.sort_by_key(|span| span.start);
            mention_spans.push(spans);
            let type_id = training_types.get_id(entity.entity_type());
            entity_types.push(type_id.unwrap_or(UNSEEN_ENTITY_TYPE));
        }
        Ok(Self {
            entity_types,
            entity_names: Vec::from_iter(document.entities.iter().map(collect_normalized_names)),
            mention_spans,
            lowercase_words: document.words.iter().map(str::to_lowercase).collect(),
            word_types,
        })
    }

    pub fn entity_count(&self) -> usize {
        self.entity_types.len()
    }

    /// Returns the type ids of `head` and `tail`.
    pub fn get_pair_types(&self, head: u32, tail: u32) -> [u32; 2] {
        [head, tail].map(|entity| self.entity_types[entity as usize])
    }

    /// Returns whether the types of both entities occur in the training set. If not, nothing that
    /// the refiner learned applies to the pair.
    pub fn has_seen_types(&self, head: u32, tail: u32) -> bool {
        !self
            .get_pair_types(head, tail)
            .contains(&UNSEEN_ENTITY_TYPE)
    }

    /// Iterates over the ordered pairs of distinct entities, by head and then by tail.
    pub fn iter_pairs(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        docrule_data::ordered_pairs(self.entity_count())
            .map(|(head, tail)| (head as u32, tail as u32))
    }

    /// Returns the [`MAX_GAPS`] shortest gaps between a mention of `head` and the preceding or the
    /// following mention of `tail`, in ascending order of length.
    pub fn find_shortest_gaps(&self, head: u32, tail: u32) -> Vec<MentionGap> {
        let tail_spans = &self.mention_spans[tail as usize];
        let mut gaps = Vec::new();
        for head_span in &self.mention_spans[head as usize] {
            let preceding_count = tail_spans.partition_point(|span| span.start < head_span.start);
            let (preceding, following) = tail_spans.split_at(preceding_count);
            gaps.extend(preceding.last().map(|tail_span| MentionGap {
                word_span: tail_span.end.min(head_span.start)..head_span.start,
                is_head_first: false,
            }));
            gaps.extend(following.first().map(|tail_span| MentionGap {
                word_span: head_span.end.min(tail_span.start)..tail_span.start,
                is_head_first: true,
            }));
        }
        gaps.sort_by_key(|gap| gap.word_span.len());
        gaps.truncate(MAX_GAPS);
        gaps
    }

    /// Returns the maximum [`compare_names`] between a name of `head` and a name of `tail`.
    pub fn compute_name_similarity(&self, head: u32, tail: u32) -> usize {
        let iter_names = |entity: u32| self.entity_names[entity as usize].iter().take(MAX_MENTIONS);
        let mut similarity = 0;
        for head_name in iter_names(head) {
            for tail_name in iter_names(tail) {
                similarity = similarity.max(compare_names(head_name, tail_name));
            }
        }
        similarity
    }

    /// Calls `visit` with each feature that `entity` contributes to a pair as its `argument`.
    pub(super) fn for_each_entity_feature(
        &self,
        entity: u32,
        argument: Argument,
        mut visit: impl FnMut(&str),
    ) {
        // An index before the first word wraps around, and so also gives the empty string.
        let get_word = |index: usize| self.lowercase_words.get(index).map_or("", String::as_str);
        let spans = &self.mention_spans[entity as usize];
        let count_bucket = 1 << spans.len().max(1).ilog2();
        visit(&format!("{argument} is mentioned {count_bucket}+ times"));
        for span in spans.iter().take(MAX_MENTIONS) {
            let previous_word = get_word(span.start.wrapping_sub(1));
            visit(&format!("{previous_word} {argument}"));
            let second_previous_word = get_word(span.start.wrapping_sub(2));
            visit(&format!("{second_previous_word} _ {argument}"));
            let next_word = get_word(span.end);
            visit(&format!("{argument} {next_word}"));
            let last_word = get_word(span.end.wrapping_sub(1));
            let third_last_char = last_word.char_indices().nth_back(2);
            let suffix = third_last_char.map_or(last_word, |(offset, _)| &last_word[offset..]);
            visit(&format!("{argument} ends in -{suffix}"));
        }
    }

    /// Calls `visit` with each feature that depends on both entities. A feature may be repeated.
    pub(super) fn for_each_pair_feature(&self, head: u32, tail: u32, mut visit: impl FnMut(&str)) {
        let mut buffer = String::new();
        let mut emit_feature = |feature: fmt::Arguments| {
            buffer.clear();
            buffer
                .write_fmt(feature)
                .expect("writing to a String cannot fail");
            visit(&buffer);
        };
        emit_feature(format_args!("H and T have these types"));
        match self.compute_name_similarity(head, tail) {
            0 | 1 => {}
            SUBSTRING_SIMILARITY => emit_feature(format_args!("one name holds the other")),
            length => emit_feature(format_args!("the names share {length} first letters")),
        }
        for (rank, gap) in self.find_shortest_gaps(head, tail).iter().enumerate() {
            self.emit_gap_features(gap, rank == 0, &mut emit_feature);
        }
    }

    fn emit_gap_features(
        &self,
        gap: &MentionGap,
        is_shortest: bool,
        emit_feature: &mut impl FnMut(fmt::Arguments),
    ) {
        let [first, second] = if gap.is_head_first {
            [Argument::Head, Argument::Tail]
        } else {
            [Argument::Tail, Argument::Head]
        };
        let length = gap.word_span.len();
        let length_bucket = (1 << (length.min(255) + 1).ilog2()) - 1;
        let suffix = if is_shortest { "" } else { ", again" };
        emit_feature(format_args!(
            "{first} is {length_bucket}+ words before {second}{suffix}"
        ));
        if length > MAX_BAG_OF_WORDS_LENGTH {
            return;
        }

        let words = self.lowercase_words[gap.word_span.clone()]
            .iter()
            .map(String::as_str);
        if words.clone().any(is_ascii_sentence_terminator) {
            emit_feature(format_args!(
                "{first} is shortly before the sentence of {second}"
            ));
            return;
        }
        emit_feature(format_args!("{first} is before {second} in a sentence"));
        let word_types = &self.word_types[gap.word_span.clone()];
        for word in words.clone().chain(word_types.iter().flatten().copied()) {
            emit_feature(format_args!("{first} .. {word} .. {second}"));
        }
        if length <= MAX_PHRASE_LENGTH {
            let mut masked_words: Vec<&str> = words
                .clone()
                .zip(word_types)
                .map(|(word, entity_type)| entity_type.unwrap_or(word))
                .collect();
            masked_words.dedup();
            for phrase in [masked_words, words.collect()] {
                let separator = if phrase.is_empty() { "" } else { " " };
                let phrase = phrase.join(" ");
                emit_feature(format_args!("{first} {phrase}{separator}{second}"));
            }
        }
    }
}

/// Returns [`SUBSTRING_SIMILARITY`] if one name is a proper substring of the other, and otherwise
/// the length in bytes of their common prefix, up to [`MAX_PREFIX_LENGTH`].
fn compare_names(first: &str, second: &str) -> usize {
    let contains = |longer: &str, shorter: &str| {
        shorter.len() >= MAX_PREFIX_LENGTH
            && longer.len() > shorter.len()
            && longer.contains(shorter)
    };
    if contains(first, second) || contains(second, first) {
        return SUBSTRING_SIMILARITY;
    }
    first
        .bytes()
        .zip(second.bytes())
        .take(MAX_PREFIX_LENGTH)
        .take_while(|(first_byte, second_byte)| first_byte == second_byte)
        .count()
}
