//! Parses the JSON lists that hold DyGIE's spans and annotations.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, SeqAccess, Visitor},
};

use crate::Words;

/// The indices of a span's first and last words, relative to the document. They may be invalid.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "[usize; 2]")]
pub(super) struct InclusiveSpan {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl InclusiveSpan {
    /// Returns the half-open range, or `None` if the span is reversed or exceeds `words`.
    pub(super) fn to_word_span(self, words: &Words) -> Option<Range<usize>> {
        (self.start <= self.end && self.end < words.len()).then(|| self.start..self.end + 1)
    }
}

impl From<[usize; 2]> for InclusiveSpan {
    fn from([start, end]: [usize; 2]) -> Self {
        Self { start, end }
    }
}

/// An entry of `ner`, which has one span, or of `relations`, which has two.
///
/// It is written as a flat list of the indices and the label. As in DyGIE++, later elements, such
/// as a model's scores, are ignored.
pub(super) struct Annotation<const SPAN_COUNT: usize> {
    pub(super) spans: [InclusiveSpan; SPAN_COUNT],
    pub(super) label: String,
}

impl<const SPAN_COUNT: usize> fmt::Display for Annotation<SPAN_COUNT> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("[")?;
        for InclusiveSpan { start, end } in self.spans {
            write!(formatter, "{start}, {end}, ")?;
        }
        write!(formatter, "{:?}]", self.label)
    }
}

impl<'de, const SPAN_COUNT: usize> Deserialize<'de> for Annotation<SPAN_COUNT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(AnnotationVisitor)
    }
}

struct AnnotationVisitor<const SPAN_COUNT: usize>;

impl<'de, const SPAN_COUNT: usize> Visitor<'de> for AnnotationVisitor<SPAN_COUNT> {
    type Value = Annotation<SPAN_COUNT>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let indices = "start, end, ".repeat(SPAN_COUNT);
        write!(formatter, "[{indices}label] in the list of a sentence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let reject_length = |length| de::Error::invalid_length(length, &self);
        let mut spans = [InclusiveSpan::default(); SPAN_COUNT];
        let indices = spans
            .iter_mut()
            .flat_map(|span| [&mut span.start, &mut span.end]);
        for (position, index) in indices.enumerate() {
            *index = elements
                .next_element()?
                .ok_or_else(|| reject_length(position))?;
        }
        let label = elements
            .next_element()?
            .ok_or_else(|| reject_length(2 * SPAN_COUNT))?;
        while elements.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Annotation { spans, label })
    }
}
