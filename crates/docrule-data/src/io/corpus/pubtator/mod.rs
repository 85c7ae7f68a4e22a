//! PubTator, the format of biomedical corpora such as CDR and BioRED.
//!
//! A document is `ID|t|title`, `ID|a|abstract`, and rows of tab-separated mentions and relations.

mod article;
mod identifiers;

use std::{
    io::{BufRead, Read},
    path::Path,
};

use self::article::ArticleBuilder;
use super::validator::CorpusValidator;
use crate::{
    Document, Error,
    io::{input::NOT_UTF8, json::records::MAX_RECORD_BYTES},
    spreadsheet::trim_cell,
};

/// Returns whether a text that starts with `prefix` is in PubTator format.
pub fn is_pubtator(prefix: &[u8]) -> bool {
    let prefix = String::from_utf8_lossy(prefix);
    let line = prefix.trim_start().lines().next().unwrap_or_default();
    !line.starts_with(['[', '{']) && matches!(Line::parse(line), Line::Title { .. })
}

enum Line<'a> {
    Blank,
    Title { id: &'a str, text: &'a str },
    Abstract { id: &'a str, text: &'a str },
    Row(&'a str),
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        // Concatenated files repeat the byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        if let Some((id, rest)) = line.split_once('|')
            && !id.contains('\t')
        {
            let id = trim_cell(id);
            match rest.split_once('|') {
                Some(("t" | "T", text)) => return Self::Title { id, text },
                Some(("a" | "A", text)) => return Self::Abstract { id, text },
                _ => {}
            }
        }
        if line.trim().is_empty() {
            Self::Blank
        } else {
            Self::Row(line)
        }
    }
}

/// Streams a file's documents. A title line starts one, with or without a blank line before it.
pub(super) struct PubtatorReader<'a, R> {
    input: R,
    path: &'a Path,
    /// The number of the last line read, from 1.
    line_number: usize,
    article: Option<ArticleBuilder>,
}

impl<'a, R: BufRead> PubtatorReader<'a, R> {
    pub fn new(input: R, path: &'a Path) -> Self {
        Self {
            input,
            path,
            line_number: 0,
            article: None,
        }
    }

    /// Returns the next document, or `None` after the last.
    pub fn read_document(
        &mut self,
        validator: &mut CorpusValidator,
    ) -> Result<Option<Document>, Error> {
        let mut byte_budget = MAX_RECORD_BYTES;
        while let Some(line) = self.read_line(&mut byte_budget)? {
            let result = match (Line::parse(&line), &mut self.article) {
                (Line::Blank, _) => Ok(()),
                // The whole file would otherwise be read as one title.
                (Line::Title { id, text }, _) if text.contains(&format!("\r{id}")) => {
                    Err("lines end in a bare CR; save the file with LF or CRLF".to_owned())
                }
                (Line::Title { id, text }, article) => {
                    match article.replace(ArticleBuilder::new(id, text)) {
                        Some(previous) => return Ok(Some(previous.build(&mut validator.warnings))),
                        None => Ok(()),
                    }
                }
                (Line::Abstract { id, text }, Some(article)) => article.add_abstract(id, text),
                (Line::Row(row), Some(article)) => article.add_row(row, validator),
                (_, None) => Err("expected a title line, `ID|t|title`".to_owned()),
            };
            result.map_err(|cause| self.reject_line(1, &cause))?;
        }
        let last_article = self.article.take();
        Ok(last_article.map(|article| article.build(&mut validator.warnings)))
    }

    /// Reads a line without its terminator, and subtracts its length from `byte_budget`. Other
    /// trailing white space is kept, because offsets count it.
    fn read_line(&mut self, byte_budget: &mut usize) -> Result<Option<String>, Error> {
        let mut bytes = Vec::new();
        let byte_count = self
            .input
            .by_ref()
            .take(*byte_budget as u64)
            .read_until(b'\n', &mut bytes)
            .map_err(|cause| Error::read(self.path, cause))?;
        self.line_number += 1;
        *byte_budget -= byte_count;
        if *byte_budget == 0 {
            let cause = format!("longer than {} MiB", MAX_RECORD_BYTES >> 20);
            return Err(self.reject_line(1, &cause));
        }
        let mut line = String::from_utf8(bytes)
            .map_err(|error| self.reject_line(error.utf8_error().valid_up_to() + 1, NOT_UTF8))?;
        line.truncate(line.trim_end_matches(['\r', '\n']).len());
        Ok((byte_count > 0).then_some(line))
    }

    fn reject_line(&self, column: usize, cause: &str) -> Error {
        let message = match &self.article {
            Some(article) => format!("document {}: {cause}", article.id),
            None => cause.to_owned(),
        };
        Error::syntax(self.path, self.line_number, column, message)
    }
}
