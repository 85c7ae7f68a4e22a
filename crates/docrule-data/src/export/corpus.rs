//! Writes a corpus.

use std::{
    io::{self, Write},
    path::Path,
};

use super::{atomic::AtomicFile, json_list::JsonListWriter};
use crate::{Document, Error, spreadsheet::escape_triple_cell};

/// A format that a corpus can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CorpusFormat {
    /// DocRED's JSON: one list of documents.
    Docred,
    /// JSON Lines: one document in DocRED's format on each line.
    Jsonl,
    /// Only the gold facts: head name, relation and tail name, separated by tabs.
    Triples,
}

/// Writes `documents` to `path` atomically.
///
/// # Errors
///
/// Returns [`Error::Write`] if the file cannot be written.
pub fn write_corpus(
    path: &Path,
    documents: &[Document],
    format: CorpusFormat,
) -> Result<(), Error> {
    let mut writer = CorpusWriter::create(path, format)?;
    for document in documents {
        writer.write(document)?;
    }
    writer.finish()
}

/// Writes documents one at a time. The file appears when [`finish`](Self::finish) is called.
pub struct CorpusWriter(Output);

enum Output {
    Docred(JsonListWriter),
    Jsonl(AtomicFile),
    Triples(AtomicFile),
}

impl CorpusWriter {
    /// Creates a writer of a temporary file that will replace `path`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the temporary file cannot be created.
    pub fn create(path: &Path, format: CorpusFormat) -> Result<Self, Error> {
        Ok(Self(match format {
            CorpusFormat::Docred => Output::Docred(JsonListWriter::create(path)?),
            CorpusFormat::Jsonl => Output::Jsonl(AtomicFile::create(path)?),
            CorpusFormat::Triples => Output::Triples(AtomicFile::create(path)?),
        }))
    }

    /// Appends `document`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the write fails.
    ///
    /// # Panics
    ///
    /// In [`CorpusFormat::Triples`], panics if a label has an entity index that is out of range.
    pub fn write(&mut self, document: &Document) -> Result<(), Error> {
        match &mut self.0 {
            Output::Docred(list) => list.write_item(document),
            Output::Jsonl(file) => file.write_with(|output| {
                serde_json::to_writer(&mut *output, document)?;
                writeln!(output)
            }),
            Output::Triples(file) => file.write_with(|output| write_triples(output, document)),
        }
    }

    /// Completes the temporary file and renames it to the output path.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the file cannot be flushed or renamed.
    pub fn finish(self) -> Result<(), Error> {
        match self.0 {
            Output::Docred(list) => list.finish(),
            Output::Jsonl(file) | Output::Triples(file) => file.finish(),
        }
    }
}

fn write_triples(output: &mut dyn Write, document: &Document) -> io::Result<()> {
    for label in document.facts() {
        let head = escape_triple_cell(document.entities[label.head].name());
        let relation = escape_triple_cell(&label.relation);
        let tail = escape_triple_cell(document.entities[label.tail].name());
        writeln!(output, "{head}\t{relation}\t{tail}")?;
    }
    Ok(())
}
