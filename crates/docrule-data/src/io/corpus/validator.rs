//! Collects the warnings of a corpus, and compares mentions' names with the text at their positions.
//!
//! Published corpora have a few mentions that disagree with their text. If most do, the positions
//! follow another convention, and the corpus is rejected.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use crate::{Document, Error, ValidationWarnings, text::normalize::has_same_letters};

/// From this many mentions up, a corpus is rejected without reading the rest.
const EARLY_REJECTION_COUNT: usize = 10_000;

/// The convention for positions in the formats that give each mention a name.
const DEFAULT_POSITION_HINT: &str = "which must count from 0 and exclude their end. If the names \
                                     are not meant to be the text, leave them empty";

/// A document in one of the JSON formats, before validation.
pub trait DocumentRecord: DeserializeOwned {
    /// Validates the record and converts it. The error is a message without the file's name.
    fn into_document(self, validator: &mut CorpusValidator) -> Result<Document, String>;
}

/// The running counts of a corpus's defects.
#[derive(Default)]
pub struct CorpusValidator {
    pub warnings: ValidationWarnings,
    /// Replaces [`DEFAULT_POSITION_HINT`] in the error, for a format with another convention.
    pub position_hint: Option<&'static str>,
    mention_count: usize,
    /// The number of mentions whose text has other letters or digits than their name.
    mismatch_count: usize,
    /// The number of mentions given by offsets whose text differs only in case or punctuation.
    inexact_count: usize,
    /// The number of mentions whose span is empty or outside the text.
    invalid_count: usize,
    first_error: Option<String>,
    /// The file of `first_error`, or the current file until there is one.
    file: PathBuf,
}

/// A mention that is given by offsets into a text.
pub struct OffsetMention<'a> {
    pub title: &'a str,
    pub name: &'a str,
    pub offsets: Range<usize>,
}

impl CorpusValidator {
    pub fn start_file(&mut self, path: &Path) {
        if self.first_error.is_none() {
            self.file = path.to_owned();
        }
    }

    pub fn record_match(&mut self) {
        self.mention_count += 1;
    }

    pub fn record_mismatch(&mut self, describe: impl FnOnce() -> String) {
        self.mention_count += 1;
        self.mismatch_count += 1;
        self.first_error.get_or_insert_with(describe);
    }

    pub fn record_invalid_span(&mut self, describe: impl FnOnce() -> String) {
        self.mention_count += 1;
        self.invalid_count += 1;
        self.first_error.get_or_insert_with(describe);
    }

    /// Records `mention`, and returns its byte span in `text` unless its offsets are invalid. The
    /// offsets are tried as indices into `char_starts`, and then as byte offsets.
    pub fn locate_mention(
        &mut self,
        mention: &OffsetMention,
        text: &str,
        char_starts: &[usize],
    ) -> Option<Range<usize>> {
        let &OffsetMention {
            title,
            name,
            offsets: Range { start, end },
        } = mention;
        let get_text = |byte_span: &Range<usize>| {
            text.get(byte_span.clone())
                .filter(|span_text| !span_text.trim().is_empty())
        };
        let span_from_chars = char_starts
            .get(start)
            .zip(char_starts.get(end))
            .map(|(&start, &end)| start..end);
        let find_span = |is_match: fn(&str, &str) -> bool| {
            let mut candidates = span_from_chars.clone().into_iter().chain(Some(start..end));
            candidates.find(|span| get_text(span).is_some_and(|actual| is_match(actual, name)))
        };
        if let Some(byte_span) = find_span(is_exact_match) {
            self.record_match();
            return Some(byte_span);
        }
        if let Some(byte_span) = find_span(has_same_letters) {
            self.record_match();
            self.inexact_count += 1;
            return Some(byte_span);
        }
        let Some(actual) = span_from_chars.as_ref().and_then(get_text) else {
            self.record_invalid_span(|| {
                format!(
                    "in {title:?}, {name:?} has offsets {start} to {end}, which are not a span of \
                     the text's {} characters",
                    char_starts.len() - 1
                )
            });
            return None;
        };
        self.record_mismatch(|| {
            format!("in {title:?}, characters {start} to {end} are {actual:?}, not {name:?}")
        });
        span_from_chars
    }

    /// Fails if at least [`EARLY_REJECTION_COUNT`] mentions have been recorded, and most are wrong.
    pub fn check_early_rejection(&self) -> Result<(), Error> {
        if self.mention_count < EARLY_REJECTION_COUNT {
            Ok(())
        } else {
            self.check_mentions()
                .map_err(|message| Error::invalid(&self.file, message))
        }
    }

    /// Returns the warnings, or fails if most mentions are wrong.
    pub fn finish(self) -> Result<ValidationWarnings, Error> {
        self.check_mentions()
            .map_err(|message| Error::invalid(&self.file, message))?;
        Ok(ValidationWarnings {
            mentions_with_other_text: self.mismatch_count + self.inexact_count,
            mentions_with_invalid_span: self.invalid_count,
            ..self.warnings
        })
    }

    /// Fails if most of the recorded mentions are wrong. The message does not name the file.
    pub fn check_mentions(&self) -> Result<(), String> {
        let error_count = self.mismatch_count + self.invalid_count;
        match &self.first_error {
            Some(first_error) if 2 * error_count > self.mention_count => Err(format!(
                "{error_count} of {} mentions do not match the text at their positions, {}. \
                 The first: {first_error}",
                self.mention_count,
                self.position_hint.unwrap_or(DEFAULT_POSITION_HINT)
            )),
            _ => Ok(()),
        }
    }
}

/// Returns whether `name` equals `text`, except that it may have a space for a punctuation
/// character. NCBI's corpora replace quotes in that way.
fn is_exact_match(text: &str, name: &str) -> bool {
    let is_compatible = |(text_char, name_char): (char, char)| {
        text_char == name_char || (name_char.is_whitespace() && !text_char.is_alphanumeric())
    };
    text == name
        || (text.chars().count() == name.chars().count()
            && text.chars().zip(name.chars()).all(is_compatible))
}
