//! Reads raw texts from plain files, directories, JSON, CSV and standard input.

mod json;
mod record;
mod rows;
mod table;

use std::{
    io::{self, BufRead, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::input::{NOT_UTF8, decode_text, open_text, peek_prefix};
use crate::{Error, MAX_TEXT_BYTES, RawText, get_format_extension};

/// Calls `visit` on each text in the file at `path`, in every file under the directory at `path`,
/// or in standard input if `path` is `-`.
///
/// A file is JSON or CSV if its extension or its first characters indicate that, and is otherwise
/// one plain text. `visit` receives an [`Error`] for each file or record that cannot be read, and
/// reading continues unless `visit` fails.
///
/// # Errors
///
/// Returns the first error of `visit`.
pub fn for_each_text<E>(
    path: &Path,
    mut visit: impl FnMut(Result<RawText, Error>) -> Result<(), E>,
) -> Result<(), E> {
    if path == "-" {
        return for_each_text_from_reader(decode_text(io::stdin()), Path::new("stdin"), visit);
    }
    for file in text_files(path) {
        match file.and_then(|file| Ok((open_text(&file)?, file))) {
            Ok((input, file)) => for_each_text_from_reader(input, &file, &mut visit)?,
            Err(error) => visit(Err(error))?,
        }
    }
    Ok(())
}

/// Does what [`for_each_text`] does, for the UTF-8 text of `input`. `path` names the input in errors
/// and in default ids, and its extension selects the format.
///
/// # Errors
///
/// Returns the first error of `visit`.
pub fn for_each_text_from_reader<E>(
    input: impl BufRead,
    path: &Path,
    mut visit: impl FnMut(Result<RawText, Error>) -> Result<(), E>,
) -> Result<(), E> {
    let (prefix, input) = match peek_prefix(input, path) {
        Ok(peeked) => peeked,
        Err(error) => return visit(Err(error)),
    };
    match detect_format(path, &prefix) {
        TextFormat::JsonLines => json::read_json_lines(input, path, &mut visit),
        TextFormat::Json => json::read_json(input, path, &mut visit),
        TextFormat::Table => table::read_table(input, path, &mut visit),
        TextFormat::Plain => visit(read_plain_text(input, path)),
    }
}

/// Returns `path` if it is a file, or else the non-hidden files under it, sorted by name.
///
/// Symbolic links are followed. An entry that cannot be listed yields an [`Error`], and iteration
/// continues.
pub fn text_files(path: &Path) -> impl Iterator<Item = Result<PathBuf, Error>> {
    // Archivers and editors create hidden files.
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible);
    entries.filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        // Reading a named pipe inside a directory would block forever.
        Ok(entry) if entry.depth() > 0 && !entry.file_type().is_file() => {
            Some(Err(Error::invalid(entry.path(), "not a regular file")))
        }
        Ok(entry) => Some(Ok(entry.into_path())),
        Err(error) => {
            let file = error.path().unwrap_or(path).to_owned();
            let cause = error
                .into_io_error()
                .unwrap_or_else(|| io::Error::other("a cycle of symbolic links"));
            Some(Err(Error::read(&file, cause)))
        }
    })
}

enum TextFormat {
    /// One JSON object on each line.
    JsonLines,
    /// A JSON list, or objects that may span several lines.
    Json,
    Table,
    Plain,
}

/// Detects the format from the extension of `path` and from `prefix`, the first bytes of the input.
fn detect_format(path: &Path, prefix: &[u8]) -> TextFormat {
    let prefix = prefix.trim_ascii_start();
    let non_space_bytes = prefix.iter().filter(|byte| !byte.is_ascii_whitespace());
    let signature = Vec::from_iter(non_space_bytes.copied().take(3));
    let starts_with_object = signature.starts_with(b"{\"");
    let first_line = prefix
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    // The first line of a multi-line object ends where a key or a value must follow.
    let is_multi_line = first_line.len() < prefix.len()
        && matches!(
            first_line.trim_ascii_end().last(),
            Some(b'{' | b'[' | b',' | b':')
        );
    match get_format_extension(path).as_str() {
        "jsonl" | "ndjson" => TextFormat::JsonLines,
        "json" => TextFormat::Json,
        _ if starts_with_object && !is_multi_line => TextFormat::JsonLines,
        _ if starts_with_object || signature == b"[{\"" => TextFormat::Json,
        "csv" | "tsv" => TextFormat::Table,
        _ if table::is_header(first_line) => TextFormat::Table,
        _ => TextFormat::Plain,
    }
}

fn read_plain_text(input: impl Read, path: &Path) -> Result<RawText, Error> {
    let mut bytes = Vec::new();
    input
        .take(MAX_TEXT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::read(path, cause))?;
    if bytes.contains(&0) || bytes.starts_with(b"%PDF-") {
        let message = "not plain text; save its text as UTF-8";
        return Err(Error::invalid(path, message));
    }
    if bytes.len() > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        let message = format!("longer than the limit of {limit} MiB for a text");
        return Err(Error::invalid(path, message));
    }
    let text = String::from_utf8(bytes).map_err(|_| Error::invalid(path, NOT_UTF8))?;
    Ok(RawText::new(path.to_string_lossy(), text))
}
