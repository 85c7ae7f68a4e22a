//! A reader for the task's delimited files, as written by scripts or saved again by spreadsheets.

use std::path::Path;

use docrule_data::{read_text, split_row};

use crate::{error::Error, provenance::is_span_list};

/// Calls `visit_row` with the trimmed cells of each row, and adds the line number to its error.
///
/// The table starts at the first line that has a slot name. Returns the numbers of the nonblank
/// lines above it, which are a title or a header. `file_description` is used in an error message.
pub(crate) fn for_each_row(
    path: &Path,
    file_description: &str,
    mut visit_row: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<Vec<usize>, Error> {
    let text = read_text(path)?;
    let lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.trim().is_empty());
    let Some((first_row_number, first_row)) =
        lines.clone().find(|(_, line)| contains_slot_name(line))
    else {
        let message = format!("no row names a slot, so this is no {file_description}");
        return Err(Error::invalid_file(path, message));
    };
    let delimiter = detect_delimiter(first_row);
    // In a tab-separated file a quote is part of the filler, unless a spreadsheet has quoted the
    // offsets too.
    let is_quoted = delimiter != b'\t' || text.split('\t').any(is_quoted_span_list);
    let mut skipped_lines = Vec::new();
    for (line_number, line) in lines {
        if line_number < first_row_number {
            skipped_lines.push(line_number);
            continue;
        }
        let cells = split_row(line, delimiter, is_quoted);
        let cells: Vec<&str> = cells.iter().map(|cell| &**cell).collect();
        if !cells.is_empty() {
            visit_row(&cells).map_err(|message| Error::invalid_line(path, line_number, message))?;
        }
    }
    Ok(skipped_lines)
}

/// Returns whether `cell`, from the document column, is the marker for no answer.
pub(crate) fn is_nil(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("NIL")
}

fn detect_delimiter(row: &str) -> u8 {
    if row.contains('\t') {
        return b'\t';
    }
    // Offsets and fillers contain commas too, but they come after the first delimiter.
    row.bytes()
        .find(|byte| b",;|".contains(byte))
        .unwrap_or(b'\t')
}

/// Returns whether `line` has a colon between two letters, as in `per:age`. No header has one.
fn contains_slot_name(line: &str) -> bool {
    line.as_bytes()
        .array_windows()
        .any(|&[before, separator, after]| {
            before.is_ascii_alphabetic() && separator == b':' && after.is_ascii_alphabetic()
        })
}

fn is_quoted_span_list(cell: &str) -> bool {
    cell.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .is_some_and(is_span_list)
}
