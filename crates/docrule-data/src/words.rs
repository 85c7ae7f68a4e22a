//! A document's words, stored compactly.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, SeqAccess, Visitor},
};

/// The words of a document, grouped into sentences and stored in one string. Word indices are
/// relative to the document, not to a sentence.
///
/// Its serialized form is a list of sentences, each a list of words.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Words {
    text: String,
    /// The byte offset in `text` at which each word ends.
    word_ends: Vec<usize>,
    /// The word index at which each sentence ends, exclusive.
    sentence_ends: Vec<usize>,
}

impl Words {
    /// Creates the words from `sentences`, each of which is a sequence of words.
    pub fn from_sentences<W: AsRef<str>>(
        sentences: impl IntoIterator<Item = impl IntoIterator<Item = W>>,
    ) -> Self {
        let mut words = Self::default();
        for sentence in sentences {
            for word in sentence {
                words.push(word.as_ref());
            }
            words.end_sentence();
        }
        words
    }

    /// Returns the number of words.
    pub fn len(&self) -> usize {
        self.word_ends.len()
    }

    /// Returns whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.word_ends.is_empty()
    }

    /// Returns the word at `index`.
    ///
    /// # Panics
    ///
    /// Panics if `index` is out of range.
    pub fn get(&self, index: usize) -> &str {
        &self.text[get_span(&self.word_ends, index)]
    }

    /// Returns the words in `word_span`, separated by single spaces.
    ///
    /// # Panics
    ///
    /// Panics if `word_span` is out of range.
    pub fn join_span(&self, word_span: &Range<usize>) -> String {
        Vec::from_iter(word_span.clone().map(|index| self.get(index))).join(" ")
    }

    /// Returns the words in the non-empty `word_span`, without separators.
    pub(crate) fn get_concatenated(&self, word_span: &Range<usize>) -> &str {
        let start = get_span(&self.word_ends, word_span.start).start;
        &self.text[start..self.word_ends[word_span.end - 1]]
    }

    /// Returns every word, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Returns the word indices of each sentence.
    pub fn sentences(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        (0..self.sentence_ends.len()).map(|index| get_span(&self.sentence_ends, index))
    }

    /// Returns the word indices of sentence `index`, or `None` if `index` is out of range.
    pub fn get_sentence(&self, index: usize) -> Option<Range<usize>> {
        (index < self.sentence_ends.len()).then(|| get_span(&self.sentence_ends, index))
    }

    /// Returns the index of the sentence that contains the word at `word_index`.
    pub fn get_sentence_index(&self, word_index: usize) -> usize {
        self.sentence_ends.partition_point(|&end| end <= word_index)
    }

    #[inline]
    pub(crate) fn push(&mut self, word: &str) {
        self.text.push_str(word);
        self.word_ends.push(self.text.len());
    }

    pub(crate) fn end_sentence(&mut self) {
        self.sentence_ends.push(self.len());
    }
}

/// Returns the range of item `index`, given the exclusive `ends` of consecutive items.
fn get_span(ends: &[usize], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |previous| ends[previous])..ends[index]
}

impl Serialize for Words {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let collect_words = |span: Range<usize>| Vec::from_iter(span.map(|index| self.get(index)));
        serializer.collect_seq(self.sentences().map(collect_words))
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(SentenceListVisitor)
    }
}

// Words are most of a corpus's bytes, so these visitors append them in place, and allocate no
// `String` for each.
struct SentenceListVisitor;
struct SentenceVisitor<'a>(&'a mut Words);
struct WordVisitor<'a>(&'a mut Words);

impl<'de> Visitor<'de> for SentenceListVisitor {
    type Value = Words;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of sentences")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Words, A::Error> {
        let mut words = Words::default();
        while sequence
            .next_element_seed(SentenceVisitor(&mut words))?
            .is_some()
        {
            words.end_sentence();
        }
        Ok(words)
    }
}

impl<'de> DeserializeSeed<'de> for SentenceVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for SentenceVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a sentence as a list of words")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        while sequence.next_element_seed(WordVisitor(self.0))?.is_some() {}
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for WordVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for WordVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a word as a string")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<(), E> {
        self.0.push(word);
        Ok(())
    }
}
