//! Splits delimited text into rows of cells.

use std::borrow::Cow;

use csv::{ReaderBuilder, StringRecord};

use crate::{spreadsheet::trim_cell, strip_angle_brackets};

/// The candidate separators other than a space, in order of preference.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The number of rows from which the separator, the header and the row terminator are detected.
const SAMPLE_ROW_COUNT: usize = 100;

/// Delimited text with its detected dialect.
pub(super) struct Table<'a> {
    text: &'a str,
    separator: u8,
    /// Whether every row ends in a period that is not part of a name.
    has_terminator: bool,
}

/// A row that has a non-empty cell.
pub(super) struct Row<'a> {
    /// The trimmed cells, up to the last that is not empty.
    pub cells: Vec<Cow<'a, str>>,
    record: &'a StringRecord,
    text: &'a str,
}

impl Row<'_> {
    pub fn get_line_number(&self) -> usize {
        // The reader's position is before any blank lines, and before the LF of a CRLF.
        let position = self
            .record
            .position()
            .expect("a record that was read has a position");
        let rest = &self.text.as_bytes()[position.byte() as usize..];
        let blanks = rest.iter().take_while(|byte| b"\r\n".contains(byte));
        position.line() as usize + blanks.filter(|&&byte| byte == b'\n').count()
    }

    /// Returns whether the row has enough non-empty cells for a triple, and is not a comment.
    pub fn is_full(&self) -> bool {
        count_non_empty(&self.cells) >= 3 && !self.is_comment()
    }

    pub fn is_comment(&self) -> bool {
        self.cells[0] == "#" || self.cells[0].starts_with("# ")
    }
}

/// An owned copy of one of the first full rows.
pub(super) struct SampleRow {
    pub cells: Vec<Cow<'static, str>>,
    /// Whether a space follows a separator, as in prose.
    pub is_padded: bool,
}

impl<'a> Table<'a> {
    pub fn new(text: &'a str) -> Self {
        let table = Self {
            text,
            separator: detect_separator(text),
            has_terminator: false,
        };
        Self {
            has_terminator: detect_terminator(&table.sample_rows()),
            ..table
        }
    }

    /// Visits the rows until `visit` returns an error.
    pub fn try_for_each_row<E>(
        &self,
        mut visit: impl FnMut(&Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut reader = create_reader(self.text, self.separator);
        let mut record = StringRecord::new();
        while reader
            .read_record(&mut record)
            .expect("a flexible reader accepts any UTF-8 text")
        {
            let cells = self.split_cells(&record);
            if !cells.is_empty() {
                visit(&Row {
                    cells,
                    record: &record,
                    text: self.text,
                })?;
            }
        }
        Ok(())
    }

    /// Returns whether `predicate` holds for some full row.
    pub fn has_row(&self, mut predicate: impl FnMut(&[Cow<str>]) -> bool) -> bool {
        let visit = |row: &Row| {
            if row.is_full() && predicate(&row.cells) {
                Err(())
            } else {
                Ok(())
            }
        };
        self.try_for_each_row(visit).is_err()
    }

    /// Returns the first [`SAMPLE_ROW_COUNT`] full rows.
    pub fn sample_rows(&self) -> Vec<SampleRow> {
        let mut rows = Vec::new();
        _ = self.try_for_each_row(|row| {
            if row.is_full() {
                rows.push(SampleRow {
                    cells: row
                        .cells
                        .iter()
                        .map(|cell| Cow::Owned(cell.to_string()))
                        .collect(),
                    is_padded: row.record.iter().skip(1).any(|cell| cell.starts_with(' ')),
                });
            }
            if rows.len() < SAMPLE_ROW_COUNT {
                Ok(())
            } else {
                Err(())
            }
        });
        rows
    }

    fn split_cells<'r>(&self, record: &'r StringRecord) -> Vec<Cow<'r, str>> {
        let mut cells = Vec::with_capacity(record.len());
        let trimmed = record.iter().map(trim_cell);
        cells.extend(
            trimmed
                .filter(|cell| self.separator != b' ' || !cell.is_empty())
                .map(unwrap_cell),
        );
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        // The CSV reader has removed the quotes of a literal in such a row.
        let is_ntriples_row = self.separator == b' ' && record.as_slice().starts_with('<');
        if let Some(last) = cells.last_mut()
            && let Cow::Borrowed(cell) = *last
            && let Some(term) = cell.strip_suffix('.').map(str::trim_end)
            && !term.is_empty()
            && (self.has_terminator || is_ntriples_row || is_rdf_term(term))
        {
            *last = unwrap_cell(term);
        }
        cells
    }
}

/// Returns whether a text is an IRI in angle brackets or a quoted literal, so that a period after
/// it terminates the row.
fn is_rdf_term(text: &str) -> bool {
    let is_literal = || text.ends_with('"') || text.contains("\"@") || text.contains("\"^^");
    (text.starts_with('<') && text.ends_with('>')) || (text.starts_with('"') && is_literal())
}

/// Returns whether `rows` end in a period that terminates the row.
///
/// Names such as `Acme Inc.` end in a period too, so every row must have one, either after a
/// space or after a name that is also a subject.
fn detect_terminator(rows: &[SampleRow]) -> bool {
    fn strip_period(row: &SampleRow) -> Option<&str> {
        row.cells.last()?.strip_suffix('.')
    }
    // The first row may be a header.
    let header_count = usize::from(rows.first().is_some_and(|row| strip_period(row).is_none()));
    let Some(terms) = rows[header_count..]
        .iter()
        .map(strip_period)
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let is_subject = |term: &&str| rows.iter().any(|row| row.cells[0] == *term);
    terms.len() >= 2
        && (terms.iter().all(|term| term.ends_with(' ')) || terms.iter().any(is_subject))
}

/// Returns the first separator that gives three cells in at least half of the first rows, or else
/// in any of them.
fn detect_separator(text: &str) -> u8 {
    let mut fallback = None;
    for separator in SEPARATORS {
        let table = Table {
            text,
            separator,
            has_terminator: false,
        };
        let records = create_reader(text, separator).into_records().flatten();
        let mut row_count = 0;
        let mut full_row_count = 0;
        for record in records.take(SAMPLE_ROW_COUNT) {
            let cell_count = count_non_empty(&table.split_cells(&record));
            row_count += usize::from(cell_count > 0);
            full_row_count += usize::from(cell_count >= 3);
        }
        if 2 * full_row_count >= row_count {
            return separator;
        }
        if full_row_count > 0 {
            fallback.get_or_insert(separator);
        }
    }
    // Spaces are common inside names, so any sign of another separator rules them out.
    fallback.unwrap_or(if text.contains('\t') { b'\t' } else { b' ' })
}

fn create_reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        // Files with tabs seldom escape anything, and have names such as "Weird_Al"_Yankovic.
        .quoting(separator != b'\t')
        .from_reader(text.as_bytes())
}

/// Returns `cell` without the quotes or the angle brackets that enclose all of it.
fn unwrap_cell(cell: &str) -> Cow<'_, str> {
    let quoted = cell
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    match quoted.filter(|content| !content.replace("\"\"", "").contains('"')) {
        Some(content) => content.replace("\"\"", "\"").into(),
        None => strip_angle_brackets(cell).into(),
    }
}

fn count_non_empty(cells: &[Cow<str>]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// Returns the cell at `index`, which is empty past the end of the row.
pub(super) fn get_cell<'a>(cells: &'a [Cow<str>], index: usize) -> &'a str {
    cells.get(index).map_or("", |cell| cell)
}
