//! A document's tokens, with the positions of its words, sentences and mentions.

use std::ops::Range;

use docrule_data::{Document, Entity, is_sentence_terminator};

use super::{tokenizer::Tokenizer, windows::WindowLayout};
use crate::{
    config::{BackboneConfig, MAX_ENTITIES, MAX_TOKENS},
    error::Error,
};

/// Words are tokenized this many at a time, so that a text far above [`MAX_TOKENS`] is rejected
/// before all of it has been tokenized.
const WORDS_PER_CHUNK: usize = 4096;

/// A document as token ids in windows, with the positions of its sentences and mentions.
///
/// A position is the index of a token in the whole document, including any mention markers.
#[derive(Clone, Debug)]
pub struct TokenizedDocument {
    title: String,
    pub(crate) layout: WindowLayout,
    /// The mentions, sorted by entity and then by position.
    pub(crate) mentions: Vec<MentionSpan>,
    sentence_token_ranges: Vec<Range<usize>>,
    /// The first position of each word, followed by the position after the last word.
    pub(crate) word_starts: Vec<usize>,
    /// The [`BackboneConfig::get_type_id`] of each entity.
    pub(crate) entity_type_ids: Vec<u32>,
}

/// A mention in a [`TokenizedDocument`].
#[derive(Clone, Debug, Default)]
pub(crate) struct MentionSpan {
    /// The index of the mention's entity in the document.
    pub entity: u32,
    /// The rank of the entity when entities are sorted by their first mention. Unlike `entity`, it
    /// depends only on the text: the order of the entities in a file can leak the labels.
    pub appearance_rank: u32,
    /// The positions of the mention's tokens, including any markers.
    pub positions: Range<u32>,
    pub sentence_index: usize,
    /// The [`BackboneConfig::get_type_id`] of the mention's entity type.
    pub type_id: u32,
    /// Whether the mention's entity type occurs in the training corpus.
    pub is_type_known: bool,
}

/// A document's tokens, before they are split into windows.
#[derive(Default)]
struct TokenSequence {
    token_ids: Vec<u32>,
    /// The first position of each word, followed by the position after the last word. If a mention
    /// starts at a word, its opening marker is the word's first token.
    word_starts: Vec<usize>,
    /// The positions at which a sentence starts, in ascending order.
    sentence_starts: Vec<usize>,
}

impl TokenizedDocument {
    pub(crate) fn new(
        document: &Document,
        tokenizer: &Tokenizer,
        config: &BackboneConfig,
    ) -> Result<Self, Error> {
        validate_entities(document)?;
        let TokenSequence {
            token_ids,
            word_starts,
            sentence_starts,
        } = tokenize_text(document, tokenizer, config)?;
        let sentences = document.split_sentences();
        Ok(Self {
            title: document.title.clone(),
            layout: WindowLayout::new(&token_ids, &sentence_starts, tokenizer, &config.settings),
            mentions: locate_mentions(document, &word_starts, &sentences, config),
            sentence_token_ranges: sentences
                .iter()
                .map(|sentence| word_starts[sentence.start]..word_starts[sentence.end])
                .collect(),
            entity_type_ids: document
                .entities
                .iter()
                .map(|entity| config.get_type_id(entity.entity_type()))
                .collect(),
            word_starts,
        })
    }

    /// Returns the title of the document.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Returns the number of entities.
    pub fn entity_count(&self) -> usize {
        self.entity_type_ids.len()
    }

    /// Returns the number of ordered pairs of distinct entities.
    pub fn pair_count(&self) -> usize {
        self.entity_count() * self.entity_count().saturating_sub(1)
    }

    /// Returns the total number of tokens in all windows, including their start and end tokens.
    pub fn token_count(&self) -> usize {
        self.layout.token_ids.len()
    }

    /// Returns the positions of each sentence from [`Document::split_sentences`].
    pub fn sentence_token_ranges(&self) -> &[Range<usize>] {
        &self.sentence_token_ranges
    }
}

fn validate_entities(document: &Document) -> Result<(), Error> {
    let entity_count = document.entities.len();
    if entity_count > MAX_ENTITIES {
        let cause = format!("it has {entity_count} entities, and the limit is {MAX_ENTITIES}");
        return Err(Error::for_document(&document.title, cause));
    }
    let word_count = document.words.len();
    for (index, entity) in document.entities.iter().enumerate() {
        let mut spans = entity.mentions.iter().map(|mention| &mention.word_span);
        if entity.mentions.is_empty() || spans.any(|span| span.is_empty() || span.end > word_count)
        {
            let cause = format!("entity {index} has no mention, or one outside the text");
            return Err(Error::for_document(&document.title, cause));
        }
    }
    Ok(())
}

/// Tokenizes the words of `document`, and inserts mention markers if the architecture uses them.
fn tokenize_text(
    document: &Document,
    tokenizer: &Tokenizer,
    config: &BackboneConfig,
) -> Result<TokenSequence, Error> {
    let words: Vec<_> = document.words.iter().collect();
    let mut opens_mention = vec![false; words.len()];
    let mut closes_mention = vec![false; words.len()];
    if config.architecture.uses_mention_markers() {
        for mention in document.entities.iter().flat_map(|entity| &entity.mentions) {
            opens_mention[mention.word_span.start] = true;
            closes_mention[mention.word_span.end - 1] = true;
        }
    }
    let mut starts_sentence = vec![false; words.len() + 1];
    for sentence in document.words.sentences() {
        starts_sentence[sentence.start] = true;
    }

    let add_prefix_space = !config.settings.published_windows;
    let mut sequence = TokenSequence::default();
    for chunk in words.chunks(WORDS_PER_CHUNK) {
        let chunk_tokens = tokenizer
            .tokenize_words(chunk, add_prefix_space)
            .map_err(|cause| Error::for_document(&document.title, cause))?;
        for (word, word_tokens) in chunk.iter().zip(chunk_tokens) {
            let word_index = sequence.word_starts.len();
            let position = sequence.token_ids.len();
            sequence.word_starts.push(position);
            if starts_sentence[word_index] {
                sequence.sentence_starts.push(position);
            }
            if opens_mention[word_index] {
                sequence.token_ids.push(tokenizer.marker_token_id);
            }
            sequence.token_ids.extend(word_tokens);
            if closes_mention[word_index] {
                sequence.token_ids.push(tokenizer.marker_token_id);
            }
            // Some corpora, such as DWIE, store a whole document as one sentence.
            starts_sentence[word_index + 1] |= is_sentence_terminator(word);
            if sequence.token_ids.len() > MAX_TOKENS {
                let cause = format!("it has more than the limit of {MAX_TOKENS} tokens");
                return Err(Error::for_document(&document.title, cause));
            }
        }
    }
    sequence.word_starts.push(sequence.token_ids.len());
    Ok(sequence)
}

/// Returns the mentions of `document`, sorted by entity and then by position. `sentences` has the
/// word range of each sentence.
fn locate_mentions(
    document: &Document,
    word_starts: &[usize],
    sentences: &[Range<usize>],
    config: &BackboneConfig,
) -> Vec<MentionSpan> {
    let find_first_span = |entity: &Entity| {
        let spans = entity.mentions.iter().map(|mention| &mention.word_span);
        spans.map(|span| (span.start, span.end)).min()
    };
    let mut first_spans: Vec<_> = document.entities.iter().map(find_first_span).collect();
    first_spans.sort_unstable();

    let mut mentions = Vec::new();
    for (entity, entity_index) in document.entities.iter().zip(0..) {
        let first_span = find_first_span(entity);
        let appearance_rank = first_spans.partition_point(|span| *span < first_span) as u32;
        for mention in &entity.mentions {
            let Range { start, end } = mention.word_span;
            mentions.push(MentionSpan {
                entity: entity_index,
                appearance_rank,
                positions: word_starts[start] as u32..word_starts[end] as u32,
                sentence_index: sentences.partition_point(|sentence| sentence.end <= start),
                type_id: config.get_type_id(&mention.entity_type),
                is_type_known: config.entity_types.get_id(&mention.entity_type).is_some(),
            });
        }
    }
    mentions.sort_by_key(|mention| {
        (
            mention.entity,
            mention.positions.start,
            mention.positions.end,
        )
    });
    mentions
}
