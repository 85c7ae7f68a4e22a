//! The input of extraction: a text that has not been split into words.

use std::ops::Range;

use serde::Serialize;

use crate::Metadata;

/// The maximum length of a text, in bytes of UTF-8. It is several times a model's token limit.
pub const MAX_TEXT_BYTES: usize = 4 << 20;

/// A text that has not been split into words.
///
/// Its serialized form is the JSON record that [`for_each_text`](crate::for_each_text) reads.
/// Deserialization accepts the same alternative keys, and gives a record without an id an empty one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct RawText {
    /// The name of the text in results and messages.
    pub id: String,
    /// The text.
    pub text: String,
    /// The mentions, or `None` if the model should detect them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mentions: Option<Vec<InputMention>>,
    /// The other fields of the input record.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

/// A mention that the input provides with a [`RawText`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct InputMention {
    /// The offsets of the mention, in Unicode code points.
    #[serde(flatten)]
    pub char_span: Range<usize>,
    /// The expected text at `char_span`. It detects offsets that count another unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The entity type, or `None` if the model should predict it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub entity_type: Option<String>,
    /// Mentions with the same key are one entity, and the model clusters those without a key. The
    /// key is the entity's id in the output, unless it starts with [`Self::ANONYMOUS_KEY_PREFIX`].
    #[serde(rename = "entity", skip_serializing_if = "Option::is_none")]
    pub entity_key: Option<String>,
}

impl InputMention {
    /// The prefix of an [`entity_key`](Self::entity_key) that groups mentions but is not an id.
    pub const ANONYMOUS_KEY_PREFIX: char = '\0';
}

impl RawText {
    /// Creates a text whose mentions the model should detect.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            ..Self::default()
        }
    }
}
