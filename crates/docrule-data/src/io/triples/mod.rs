//! Reads triples from RDF and from delimited tables.

mod column_order;
pub(crate) mod columns;
mod delimited;
mod first_row;
mod header;
mod header_layout;
mod rdf;
mod schema;
mod table;

use std::{io::BufRead, path::Path};

use self::columns::TripleColumns;
use super::{
    corpus::pubtator::is_pubtator,
    input::{open_text, read_prefix},
    json::is_json,
};
use crate::{Error, Triples, get_format_extension};

impl Triples {
    /// Reads N-Triples (`.nt`), Turtle (`.ttl`), or under any other extension a table of subject,
    /// relation, object and an optional probability. The file may be gzipped.
    ///
    /// Rows are split at tabs, commas, semicolons, vertical bars or spaces. A header may name the
    /// columns. An IRI's name is its text without the angle brackets, and a literal keeps its quotes.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Columns`] if the roles of the columns are ambiguous or do not match a row,
    /// and another [`Error`] if the file cannot be read or parsed, or has no fact.
    pub fn read(path: impl AsRef<Path>) -> Result<Triples, Error> {
        Self::read_with_columns(path, None)
    }

    /// Does what [`read`](Self::read) does, but takes the roles of a table's columns from `columns`
    /// if it is given. RDF ignores `columns`.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`read`](Self::read).
    pub fn read_with_columns(
        path: impl AsRef<Path>,
        columns: Option<&TripleColumns>,
    ) -> Result<Triples, Error> {
        let path = path.as_ref();
        Self::from_reader(open_text(path)?, path, columns)
    }

    /// Does what [`read_with_columns`](Self::read_with_columns) does, for the UTF-8 text of `input`.
    /// `path` names the input in errors, and its extension selects the format.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`read`](Self::read).
    pub fn from_reader(
        input: impl BufRead,
        path: &Path,
        columns: Option<&TripleColumns>,
    ) -> Result<Triples, Error> {
        let triples = match get_format_extension(path).as_str() {
            "nt" => rdf::read_ntriples(input, path)?,
            "ttl" | "turtle" | "n3" => rdf::read_turtle(input, path)?,
            _ => delimited::read_table(input, path, columns)?,
        };
        if !triples.facts.is_empty() {
            return Ok(triples);
        }
        let cause = if triples.negative_row_count == 0 {
            "no row has a subject, a relation and an object"
        } else {
            "no row is a fact: each has probability 0, a negative label, or a relation such as NA"
        };
        Err(Error::invalid(path, cause))
    }

    /// Returns whether the input at `path` is triples, as opposed to JSON, PubTator or a directory.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Read`] if the extension is inconclusive and the file cannot be read.
    pub fn is_triples_file(path: &Path) -> Result<bool, Error> {
        match get_format_extension(path).as_str() {
            _ if path.is_dir() => Ok(false),
            "json" | "jsonl" | "ndjson" => Ok(false),
            "nt" | "ttl" | "turtle" | "n3" | "tsv" | "csv" => Ok(true),
            // Inspecting a pipe would consume its first bytes.
            _ if !path.is_file() => Ok(true),
            _ => {
                let prefix = read_prefix(path)?;
                Ok(!is_json(&prefix) && !is_pubtator(&prefix))
            }
        }
    }
}
