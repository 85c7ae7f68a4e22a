//! Streams extractions in each output format.

mod csv;
mod format;
mod graphml;
mod identity;
mod jsonl;
mod table;
mod turtle;

use std::io::{self, Write};

use self::{
    csv::CsvWriter, format::FormatWriter, graphml::GraphmlWriter, jsonl::JsonlWriter,
    table::TableWriter, turtle::TurtleWriter,
};
use crate::Extraction;

/// The output formats for extractions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExtractionFormat {
    /// Human-readable text: each supporting sentence, with its facts and their proofs.
    Table,
    /// One [`Extraction`] on each line. It is the only lossless format.
    Jsonl,
    /// One row for each fact.
    Csv,
    /// RDF, in which entities with the same id, or else the same name and type, are one resource.
    Turtle,
    /// A graph, in which entities with the same id, or else the same name and type, are one node.
    Graphml,
}

/// Streams extractions to an output. Memory use is constant, except that GraphML keeps the identity
/// of each distinct entity.
pub struct ExtractionWriter<W> {
    output: W,
    format_writer: Box<dyn FormatWriter>,
}

impl<W: Write> ExtractionWriter<W> {
    /// Creates a writer, and writes the header of `format` to `output`.
    ///
    /// # Errors
    ///
    /// Returns the I/O error of `output`.
    pub fn new(mut output: W, format: ExtractionFormat) -> io::Result<Self> {
        let mut format_writer: Box<dyn FormatWriter> = match format {
            ExtractionFormat::Table => Box::new(TableWriter::default()),
            ExtractionFormat::Jsonl => Box::new(JsonlWriter),
            ExtractionFormat::Csv => Box::new(CsvWriter),
            ExtractionFormat::Turtle => Box::new(TurtleWriter),
            ExtractionFormat::Graphml => Box::new(GraphmlWriter::default()),
        };
        format_writer.write_header(&mut output)?;
        Ok(Self {
            output,
            format_writer,
        })
    }

    /// Appends `extraction`, and flushes the output.
    ///
    /// # Errors
    ///
    /// Returns [`io::ErrorKind::InvalidInput`] if `extraction` has an index or an offset that is out
    /// of range, and otherwise the I/O error of the output.
    pub fn write(&mut self, extraction: &Extraction) -> io::Result<()> {
        extraction
            .validate_indices()
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        self.format_writer
            .write_extraction(&mut self.output, extraction)?;
        self.output.flush()
    }

    /// Appends an error record for the text `id`. Only JSON Lines has such records.
    ///
    /// # Errors
    ///
    /// Returns the I/O error of the output.
    pub fn write_error(&mut self, id: &str, message: &str) -> io::Result<()> {
        let record = Extraction {
            id: id.to_owned(),
            error: Some(message.to_owned()),
            ..Extraction::default()
        };
        self.format_writer.write_error(&mut self.output, &record)?;
        self.output.flush()
    }

    /// Writes the footer of the format, and returns the flushed output.
    ///
    /// # Errors
    ///
    /// Returns the I/O error of the output.
    pub fn finish(mut self) -> io::Result<W> {
        self.format_writer.write_footer(&mut self.output)?;
        self.output.flush()?;
        Ok(self.output)
    }
}
