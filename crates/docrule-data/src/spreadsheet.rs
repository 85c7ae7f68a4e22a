//! Escapes and splits the cells of tables that a spreadsheet may open, or has saved.

use std::borrow::Cow;

use crate::{collapse_whitespace, sanitize_for_display};

/// The leading columns of the CSV format for extractions. A stored file that has only these columns
/// has a `'` before every cell that does not start with a letter.
pub(crate) const EXTRACTION_COLUMNS_WITHOUT_IDS: [&str; 14] = [
    "document",
    "head",
    "head_type",
    "relation",
    "tail",
    "tail_type",
    "probability",
    "origin",
    "head_start",
    "head_end",
    "tail_start",
    "tail_end",
    "sentence",
    "proof",
];

/// Prefixes `text` with `'` if a spreadsheet could evaluate it as a formula. Other text is unchanged.
pub fn escape_formula(text: &str) -> String {
    if needs_formula_escape(text) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

/// Returns whether a cell could be evaluated as a formula. A signed number cannot. Leading `'` are
/// skipped, so that escaping is reversible.
fn needs_formula_escape(text: &str) -> bool {
    let is_skipped =
        |character: char| character == '\'' || character.is_whitespace() || character.is_control();
    let content = text.trim_start_matches(is_skipped);
    content.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        && !content.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Returns whether a spreadsheet would evaluate `cell` as a formula, in a file without quoting.
pub fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches('"')
        .starts_with(['=', '+', '-', '@'])
}

/// Formats `name` as a cell of tab-separated triples, which neither the reader of triples nor a
/// spreadsheet interprets as syntax.
pub(crate) fn escape_triple_cell(name: &str) -> String {
    let name = sanitize_for_display(&collapse_whitespace(name));
    if needs_triple_escape(&name) {
        format!("'{name}")
    } else {
        name
    }
}

/// Returns whether [`escape_triple_cell`] prefixes `name` with `'`.
pub(crate) fn needs_triple_escape(name: &str) -> bool {
    let name = name.trim_start_matches('\'');
    is_formula(name) || needs_formula_escape(name) || name.starts_with(['"', '<', '#'])
}

/// Splits `line` at `separator` into trimmed cells, and drops trailing empty cells. If
/// `allows_quotes` is true, a cell in double quotes may contain the separator.
pub fn split_row(line: &str, separator: u8, allows_quotes: bool) -> Vec<Cow<'_, str>> {
    let mut cells: Vec<Cow<str>> = if allows_quotes && line.contains('"') {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(separator)
            .buffer_capacity(line.len())
            .from_reader(line.as_bytes());
        let record = reader.into_records().flatten().next();
        let cells = record.iter().flatten();
        cells
            .map(|cell| trim_cell(cell).to_owned().into())
            .collect()
    } else {
        line.split(char::from(separator))
            .map(|cell| trim_cell(cell).into())
            .collect()
    };
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

/// Trims white space, and the byte order mark that concatenated files have in the middle.
pub(crate) fn trim_cell(cell: &str) -> &str {
    cell.strip_prefix('\u{feff}').unwrap_or(cell).trim()
}
