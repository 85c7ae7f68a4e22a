//! The error type and cell parsers that the line-based formats share.

use docrule_data::number;

/// The column separators that an AnyBURL or AMIE file may have after a spreadsheet saved it.
pub(super) const SEPARATORS: [u8; 4] = *b"\t;|,";

/// The reason that a line could not be converted to a rule.
pub(super) enum RowError {
    /// The line has a syntax error or an invalid value, which fails the whole file.
    Malformed(String),
    /// The line is a well-formed rule, but not a chain rule.
    Unsupported(&'static str),
}

impl RowError {
    /// Creates the error for a `cell` that is not the `expected` kind of value.
    pub(super) fn invalid_cell(cell: &str, expected: &str) -> Self {
        Self::Malformed(format!("`{cell}` is not a valid {expected}"))
    }
}

pub(super) fn parse_count(cell: &str) -> Result<u64, RowError> {
    number::parse_integer(cell).ok_or_else(|| RowError::invalid_cell(cell, "count"))
}

pub(super) fn parse_fraction(cell: &str) -> Result<f64, RowError> {
    number::parse_fraction(cell).ok_or_else(|| RowError::invalid_cell(cell, "fraction from 0 to 1"))
}

/// Returns whether `cell` is empty, or is NaN as C, Python, Java or R print it.
pub(super) fn is_undefined_score(cell: &str) -> bool {
    let cell = cell
        .trim()
        .trim_start_matches(['-', '+'])
        .trim_end_matches('%');
    ["", "nan", "nan(ind)", "na", "\u{fffd}"]
        .iter()
        .any(|nan| cell.eq_ignore_ascii_case(nan))
}
