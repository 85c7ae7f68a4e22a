//! Reads extractions from JSON.

use std::{io::BufRead, path::Path};

use super::{input::open_text, json::records::RecordReader};
use crate::{Error, Extraction};

/// Calls `visit` on each extraction in the file at `path`, holding one at a time. The file is JSON
/// Lines or a JSON list, and may be gzipped. Error records are skipped.
///
/// # Errors
///
/// Returns the first error of `visit`, or an [`Error`] if the file cannot be read or parsed, an
/// index or an offset is out of range, or a span's text differs from the text at its offsets.
pub fn for_each_extraction<E: From<Error>>(
    path: &Path,
    visit: impl FnMut(Extraction) -> Result<(), E>,
) -> Result<(), E> {
    for_each_extraction_from_reader(open_text(path)?, path, visit)
}

/// Does what [`for_each_extraction`] does, for the UTF-8 text of `input`. `path` names the input in
/// errors.
///
/// # Errors
///
/// Returns the errors of [`for_each_extraction`].
pub fn for_each_extraction_from_reader<E: From<Error>>(
    input: impl BufRead,
    path: &Path,
    mut visit: impl FnMut(Extraction) -> Result<(), E>,
) -> Result<(), E> {
    let mut records = RecordReader::new(input, path, "document");
    while let Some(extraction) = records.read_record::<Extraction>()? {
        if extraction.error.is_some() {
            continue;
        }
        extraction
            .validate_indices()
            .and_then(|()| extraction.validate_span_texts())
            .map_err(|cause| records.reject_record(&format!("in {:?}, {cause}", extraction.id)))?;
        visit(extraction)?;
    }
    Ok(())
}
