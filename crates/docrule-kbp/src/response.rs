//! A system's response, and its reader and writer for the format of TAC KBP 2013.

use std::{io, path::Path};

use docrule_data::{is_formula, number};
use serde::Serialize;

use crate::{
    error::Error,
    provenance::Provenance,
    slots::Slots,
    table::{for_each_row, is_nil},
};

/// The contents of a response file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Response {
    /// The rows, in file order.
    pub rows: Vec<ResponseRow>,
    /// The 1-based numbers of the lines that were skipped as a title or a header.
    pub skipped_lines: Vec<usize>,
}

/// One answer for one slot of one query.
#[derive(Debug, Clone, PartialEq)]
pub struct ResponseRow {
    /// The id of the query.
    pub query_id: String,
    /// The name of the slot.
    pub slot: String,
    /// The id of the system run that produced the row.
    pub run_id: String,
    /// The answer, or `None` for `NIL`, which means that the system found no filler.
    pub fill: Option<Fill>,
}

/// A value of a slot, with its confidence and provenance.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Fill {
    /// The text of the value.
    pub filler: String,
    /// The system's confidence in the value, from 0 to 1.
    pub confidence: f64,
    /// The document and offsets that support the value.
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Response {
    /// Reads a response file.
    ///
    /// A row starts with the query id, the slot and the run id. Then it has either `NIL`, or the
    /// document id, the filler, three columns of offsets and the confidence, which defaults to 1.
    ///
    /// # Errors
    /// Returns [`Error::Data`] if `path` cannot be read, [`Error::InvalidFile`] if no row names a
    /// slot, and [`Error::InvalidLine`] for a malformed row or a slot that is not in `slots`.
    pub fn read(path: &Path, slots: &Slots) -> Result<Self, Error> {
        let mut rows = Vec::new();
        let skipped_lines = for_each_row(path, "response", |cells| {
            let &[query_id, slot, run_id, document_id, ref fill_cells @ ..] = cells else {
                return Err(format!(
                    "expected 4 or 9 columns separated by tabs, starting with query, slot, run and \
                     document, but found {}",
                    cells.len()
                ));
            };
            let slot = slots.resolve_slot_name(slot)?;
            let fill = if is_nil(document_id) {
                None
            } else {
                Some(parse_fill(document_id, fill_cells)?)
            };
            rows.push(ResponseRow {
                query_id: query_id.into(),
                slot: slot.into(),
                run_id: run_id.into(),
                fill,
            });
            Ok(())
        })?;
        Ok(Self {
            rows,
            skipped_lines,
        })
    }

    /// Iterates over the rows that are not `NIL`, each with its fill.
    pub fn fills(&self) -> impl Iterator<Item = (&ResponseRow, &Fill)> {
        self.rows
            .iter()
            .filter_map(|row| Some((row, row.fill.as_ref()?)))
    }

    /// Writes the rows as tab-separated values.
    ///
    /// A cell that a spreadsheet would evaluate as a formula gets a leading space, which
    /// [`read`](Self::read) trims.
    ///
    /// # Errors
    /// Returns any error of `writer`.
    pub fn write_to(&self, writer: &mut dyn io::Write) -> io::Result<()> {
        for row in &self.rows {
            let query_id = escape_cell(&row.query_id);
            let run_id = escape_cell(&row.run_id);
            write!(writer, "{query_id}\t{}\t{run_id}\t", row.slot)?;
            let Some(fill) = &row.fill else {
                writeln!(writer, "NIL")?;
                continue;
            };
            for cell in [
                &fill.provenance.document_id,
                &fill.filler,
                &fill.provenance.filler_offsets,
                &fill.provenance.entity_offsets,
                &fill.provenance.justification_offsets,
            ] {
                write!(writer, "{}\t", escape_cell(cell))?;
            }
            writeln!(writer, "{:?}", fill.confidence)?;
        }
        Ok(())
    }
}

fn escape_cell(text: &str) -> String {
    // A name may span a line break in its document, which would split the row.
    let text = text.replace("\r\n", " ").replace(['\t', '\n', '\r'], " ");
    if is_formula(&text) {
        format!(" {text}")
    } else {
        text
    }
}

/// Parses `cells`, which are the columns after the document id: filler, offsets and confidence.
fn parse_fill(document_id: &str, cells: &[&str]) -> Result<Fill, String> {
    let get_nonempty_cell =
        |index: usize| cells.get(index).copied().filter(|cell| !cell.is_empty());
    let filler = get_nonempty_cell(0).ok_or_else(|| {
        format!("the document {document_id:?} has no filler after it, and is not NIL")
    })?;
    let confidence_text = get_nonempty_cell(4).unwrap_or("1");
    let confidence = number::parse_fraction(confidence_text)
        .ok_or_else(|| format!("column 9 is {confidence_text:?}, not a confidence from 0 to 1"))?;
    // In a comma-separated file, a decimal comma splits the confidence.
    if confidence_text == "0"
        && let Some(digits) = cells.get(5)
        && number::parse_integer(digits).is_some()
    {
        return Err(format!(
            "0,{digits} is split into two columns; write 0.{digits}"
        ));
    }
    Ok(Fill {
        filler: filler.into(),
        confidence,
        provenance: Provenance::from_cells(document_id, &cells[1..])?,
    })
}

/// Rounds `probability` to the four decimal places that a response shows.
pub(crate) fn round_confidence(probability: f64) -> f64 {
    (probability * 1e4).round() / 1e4
}
