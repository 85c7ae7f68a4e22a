//! Reads raw texts from JSON and from JSON Lines.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use serde_json::Value;

use super::record::{MAX_TEXT_RECORD_BYTES, TextVisitor, parse_record};
use crate::{
    Error,
    io::json::records::{RecordReader, format_without_position},
};

/// Parses each line separately, so that an invalid line does not affect the others.
pub(super) fn read_json_lines<E>(
    mut input: impl BufRead,
    path: &Path,
    visit: TextVisitor<E>,
) -> Result<(), E> {
    let mut buffer = Vec::new();
    for line_number in 1.. {
        let default_id = format!("{}:{line_number}", path.display());
        let reject_line = |column, message| Error::syntax(path, line_number, column, message);
        buffer.clear();
        let mut limited_input = input.by_ref().take(MAX_TEXT_RECORD_BYTES as u64);
        match limited_input.read_until(b'\n', &mut buffer) {
            Err(cause) => return visit(Err(Error::read(path, cause))),
            Ok(0) => break,
            Ok(MAX_TEXT_RECORD_BYTES) if !buffer.ends_with(b"\n") => {
                let limit = MAX_TEXT_RECORD_BYTES >> 20;
                let message = format!("longer than the limit of {limit} MiB for a record");
                visit(Err(reject_line(1, message).with_text_id(&default_id)))?;
                match input.skip_until(b'\n') {
                    Ok(_) => continue,
                    Err(cause) => return visit(Err(Error::read(path, cause))),
                }
            }
            Ok(_) => {}
        }
        // Concatenated files repeat the byte order mark.
        let line = buffer
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&buffer);
        if line.trim_ascii().is_empty() {
            continue;
        }
        visit(match serde_json::from_slice(line.trim_ascii_end()) {
            Ok(record) => parse_record(record, default_id, |cause| reject_line(1, cause)),
            Err(error) => {
                let message = format_without_position(&error);
                Err(reject_line(error.column().max(1), message).with_text_id(&default_id))
            }
        })?;
    }
    Ok(())
}

/// Reads a JSON list or a sequence of objects. A syntax error ends the input.
pub(super) fn read_json<E>(
    input: impl BufRead,
    path: &Path,
    visit: TextVisitor<E>,
) -> Result<(), E> {
    let mut records =
        RecordReader::new(input, path, "text").with_max_record_bytes(MAX_TEXT_RECORD_BYTES);
    for record_number in 1.. {
        match records.read_record::<Value>() {
            Ok(Some(record)) => {
                let default_id = format!("{}#{record_number}", path.display());
                let reject = |cause: String| records.reject_record(&cause);
                visit(parse_record(record, default_id, reject))?;
            }
            Ok(None) => break,
            Err(error) => return visit(Err(error)),
        }
    }
    Ok(())
}
