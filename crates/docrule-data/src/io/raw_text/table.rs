//! Reads raw texts from the rows of a CSV or TSV file.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use serde_json::Map;

use super::{
    record::{MAX_TEXT_RECORD_BYTES, TextVisitor},
    rows::RowReader,
};
use crate::{Error, RawText, io::input::NOT_UTF8, split_row, spreadsheet::trim_cell};

const SEPARATORS: [u8; 4] = *b",\t;|";
/// Headings of the text column, used if exactly one of them is present and `text` is not.
const OTHER_TEXT_HEADINGS: [&str; 7] = [
    "content",
    "body",
    "abstract",
    "article",
    "document",
    "sentence",
    "paragraph",
];
/// The header is searched for in this many non-empty lines. Those above it are a title.
const MAX_HEADER_LINE: usize = 5;
const MAX_HEADER_BYTES: u64 = 1 << 20;

struct Header {
    separator: u8,
    headings: Vec<String>,
    text_index: usize,
    id_index: Option<usize>,
}

/// Returns whether `line` is a header with an id column and a text column. It identifies a table
/// whose extension is not `.csv` or `.tsv`.
pub(super) fn is_header(line: &[u8]) -> bool {
    parse_header(&String::from_utf8_lossy(line)).is_some_and(|header| {
        header.id_index.is_some() && header.headings.iter().all(|heading| !heading.contains(' '))
    })
}

pub(super) fn read_table<E>(
    mut input: impl BufRead,
    path: &Path,
    visit: TextVisitor<E>,
) -> Result<(), E> {
    let header = match read_header(&mut input, path) {
        Ok(header) => header,
        Err(error) => return visit(Err(error)),
    };
    let mut rows = RowReader::new(input, header.separator);
    let mut row_number = 0;
    loop {
        let row = match rows.read_row() {
            Ok(Some(row)) => row,
            Ok(None) => return Ok(()),
            Err(error) => return visit(Err(Error::read(path, error))),
        };
        let mut record = ByteRecord::new();
        let mut reader = ReaderBuilder::new()
            .delimiter(header.separator)
            .has_headers(false)
            .quoting(row.has_valid_quotes)
            .from_reader(&row.bytes[..]);
        if let Err(error) = reader.read_byte_record(&mut record) {
            return visit(Err(Error::read(path, error.into())));
        } else if record.as_slice().trim_ascii().is_empty() {
            continue;
        }
        row_number += 1;
        let default_id = format!("{}#{row_number}", path.display());
        let given_id = header
            .id_index
            .and_then(|index| str::from_utf8(record.get(index)?).ok());
        let id = given_id
            .map(trim_cell)
            .filter(|id| !id.is_empty())
            .map_or(default_id, str::to_owned);
        let reject = |cause: &str| {
            Error::invalid(path, format!("data row {row_number}: {cause}")).with_text_id(&id)
        };
        if row.bytes.len() >= MAX_TEXT_RECORD_BYTES {
            let limit = MAX_TEXT_RECORD_BYTES >> 20;
            return visit(Err(reject(&format!(
                "longer than the limit of {limit} MiB; the rest is not read"
            ))));
        }
        // TSV is often written without quoting, so there such quotes are text.
        if !row.has_valid_quotes && header.separator != b'\t' {
            visit(Err(reject(
                "a quote is left open, or text follows a closing quote",
            )))?;
            continue;
        }
        let Ok(record) = StringRecord::from_byte_record(record) else {
            visit(Err(reject(NOT_UTF8)))?;
            continue;
        };
        // Concatenated files repeat the header.
        if !record.iter().map(trim_cell).eq(&header.headings) {
            visit(parse_row(&header, &record, &id).map_err(|cause| reject(&cause)))?;
        }
    }
}

fn read_header(input: &mut impl BufRead, path: &Path) -> Result<Header, Error> {
    let mut bytes = input.take(MAX_HEADER_BYTES).bytes().peekable();
    let mut lines = Vec::new();
    while lines.len() < MAX_HEADER_LINE && bytes.peek().is_some() {
        let line = bytes
            .by_ref()
            .take_while(|byte| !matches!(byte, Ok(b'\r' | b'\n')));
        let line: Vec<u8> = line
            .collect::<Result<_, _>>()
            .map_err(|cause| Error::read(path, cause))?;
        let line = String::from_utf8_lossy(&line).into_owned();
        if let Some(header) = parse_header(&line) {
            return Ok(header);
        } else if line.contains(char::is_alphanumeric) {
            lines.push(line);
        }
    }
    let first_line = lines.first().map_or("", String::as_str);
    let first_line = String::from_iter(first_line.chars().take(200));
    Err(Error::invalid(
        path,
        format!("expected a header row with a column named \"text\", found {first_line:?}"),
    ))
}

fn parse_header(line: &str) -> Option<Header> {
    SEPARATORS.into_iter().find_map(|separator| {
        let headings = Vec::from_iter(
            split_row(line, separator, true)
                .into_iter()
                .map(String::from),
        );
        let find_column = |name: &str| {
            headings
                .iter()
                .position(|heading| heading.eq_ignore_ascii_case(name))
        };
        let alternatives = Vec::from_iter(OTHER_TEXT_HEADINGS.into_iter().filter_map(find_column));
        let text_index = match (find_column("text"), &alternatives[..]) {
            (Some(index), _) | (None, &[index]) => index,
            _ => return None,
        };
        let id_index = find_column("id").or_else(|| find_column("title"));
        Some(Header {
            separator,
            headings,
            text_index,
            id_index,
        })
    })
}

fn parse_row(header: &Header, record: &StringRecord, id: &str) -> Result<RawText, String> {
    let column_count = header.headings.len();
    if record.as_slice().contains('\0') {
        return Err("a cell has a NUL character".to_owned());
    } else if record
        .iter()
        .skip(column_count)
        .any(|cell| !cell.trim().is_empty())
    {
        return Err(format!(
            "the row has {} cells, and the header has {column_count}; quote a text that contains the separator",
            record.len()
        ));
    }
    let text = record
        .get(header.text_index)
        .ok_or("the row ends before the text column")?;
    let mut fields = Map::new();
    for (index, (heading, cell)) in header.headings.iter().zip(record).enumerate() {
        if index != header.text_index && Some(index) != header.id_index {
            let is_usable = !heading.is_empty() && !fields.contains_key(heading);
            let key = if is_usable {
                heading.clone()
            } else {
                format!("column {}", index + 1)
            };
            fields.insert(key, cell.into());
        }
    }
    Ok(RawText {
        metadata: fields.into(),
        ..RawText::new(id, text)
    })
}
