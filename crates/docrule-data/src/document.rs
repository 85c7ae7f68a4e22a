//! A document with its entities and gold facts.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Words, text::sentences::split_at_terminators};

/// A text, the entities that it mentions, and the relations that hold between them.
///
/// Its serialized form is a document in DocRED's JSON format. Deserialization validates it as
/// [`Corpus::read`](crate::Corpus::read) validates a corpus of one document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    /// The name by which predictions refer to the document.
    pub title: String,
    /// The text, split into words and sentences.
    pub words: Words,
    /// The entities. Labels and predictions refer to them by index.
    pub entities: Vec<Entity>,
    /// The gold facts, or `None` if the document is unlabelled. The readers remove duplicates and
    /// self-loops.
    pub labels: Option<Vec<Label>>,
}

impl Document {
    /// Returns the gold facts, which are empty if the document is unlabelled.
    pub fn facts(&self) -> &[Label] {
        self.labels.as_deref().unwrap_or_default()
    }

    /// Returns whether the source divides the text into sentences. If it does not, the sentence
    /// indices in [`Label::evidence`] carry no information.
    pub fn has_sentences(&self) -> bool {
        self.words.sentences().len() > 1
    }

    /// Returns the word indices of each sentence.
    ///
    /// The source's sentences are kept. If it has none, the words are split after each
    /// [sentence terminator](crate::is_sentence_terminator) that is not inside a mention.
    pub fn split_sentences(&self) -> Vec<Range<usize>> {
        if self.has_sentences() {
            return self.words.sentences().collect();
        }
        let mentions = self.entities.iter().flat_map(|entity| &entity.mentions);
        split_at_terminators(&self.words, mentions.map(|mention| &mention.word_span))
    }
}

/// A set of coreferent mentions in one document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entity {
    /// The mentions. The readers guarantee that there is at least one.
    pub mentions: Vec<Mention>,
}

impl Entity {
    /// Returns the name of the first mention.
    pub fn name(&self) -> &str {
        self.mentions.first().map_or("", |mention| &mention.name)
    }

    /// Returns the entity type of the first mention.
    pub fn entity_type(&self) -> &str {
        self.mentions
            .first()
            .map_or("", |mention| &mention.entity_type)
    }
}

/// A span of text that refers to an entity.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mention {
    /// The name as the source spells it.
    pub name: String,
    /// The entity type, such as `PER`.
    pub entity_type: String,
    /// Indices into [`Document::words`]. The readers guarantee a non-empty range that is in bounds.
    pub word_span: Range<usize>,
    /// Offsets into the source text in Unicode code points, if the source has them.
    pub char_span: Option<Range<usize>>,
}

/// A gold fact, `relation(head, tail)`. It is serialized with DocRED's keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(expecting = "a label with h, t and r")]
pub struct Label {
    /// The index of the head entity in [`Document::entities`].
    #[serde(rename = "h")]
    pub head: usize,
    /// The index of the tail entity in [`Document::entities`].
    #[serde(rename = "t")]
    pub tail: usize,
    /// The relation's name.
    #[serde(rename = "r")]
    pub relation: String,
    /// The indices of the sentences that support the fact.
    #[serde(default, deserialize_with = "deserialize_evidence")]
    pub evidence: Vec<usize>,
}

/// Reads `null`, which a data frame writes for a missing value, as an empty list.
fn deserialize_evidence<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<usize>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
