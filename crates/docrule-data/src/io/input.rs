//! Opens, decompresses and decodes input files.

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr2, memrchr2};

use crate::{Error, file_path::is_gzip};

pub(super) const NOT_UTF8: &str =
    "not UTF-8 text; save the file as UTF-8, or name it .gz if it is gzip";

/// The number of leading bytes from which a format is detected.
const PREFIX_BYTES: u64 = 1024;

/// Opens the file at `path` as UTF-8 text. A path that ends in `.gz` is decompressed, and the bytes
/// are decoded by [`decode_text`].
///
/// # Errors
///
/// Returns [`Error::Read`] if the file cannot be opened.
pub fn open_text(path: &Path) -> Result<impl BufRead + Send + use<>, Error> {
    let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
    let bytes: Box<dyn Read + Send> = if is_gzip(path) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(decode_text(bytes))
}

/// Removes a leading byte order mark from `bytes`, and transcodes to UTF-8 if the mark indicates
/// UTF-16. Other input is passed through without validation.
pub fn decode_text<R: Read>(bytes: R) -> impl BufRead + use<R> {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(1 << 16, text)
}

/// Reads the whole file at `path`, as [`open_text`] opens it. A CR that no LF follows becomes an LF.
///
/// # Errors
///
/// Returns [`Error::Read`] if the file cannot be read, and [`Error::Syntax`] if it is not UTF-8 or
/// contains a NUL character.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_text_with_line_limit(open_text(path)?, path, usize::MAX)
}

/// Reads all of `input` as [`read_text`] does, but fails at the first line that is longer than
/// `max_line_bytes`.
pub(super) fn read_text_with_line_limit(
    mut input: impl BufRead,
    path: &Path,
    max_line_bytes: usize,
) -> Result<String, Error> {
    const CHUNK_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    let mut line_start = 0;
    loop {
        let chunk_start = bytes.len();
        let result = input.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes);
        if result.map_err(|cause| Error::read(path, cause))? == 0 {
            break;
        }
        let chunk = &bytes[chunk_start..];
        let line_end = chunk_start + memchr2(b'\n', b'\r', chunk).unwrap_or(chunk.len());
        if line_end - line_start > max_line_bytes {
            let limit = max_line_bytes >> 20;
            let message = format!("this line is longer than the limit of {limit} MiB");
            return Err(create_error_after(path, &bytes[..line_start], &message));
        }
        if let Some(last_line_end) = memrchr2(b'\n', b'\r', chunk) {
            line_start = chunk_start + last_line_end + 1;
        }
    }
    replace_bare_carriage_returns(&mut bytes);
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid_bytes = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        create_error_after(path, valid_bytes, NOT_UTF8)
    })?;
    // UTF-16 without a byte order mark is valid UTF-8, with a NUL after each ASCII letter.
    if let Some(offset) = memchr(0, text.as_bytes()) {
        let message = "a NUL character; save as UTF-8 text";
        return Err(create_error_after(
            path,
            &text.as_bytes()[..offset],
            message,
        ));
    }
    Ok(text)
}

fn replace_bare_carriage_returns(bytes: &mut [u8]) {
    let mut position = 0;
    while let Some(offset) = memchr(b'\r', &bytes[position..]) {
        position += offset + 1;
        if bytes.get(position) != Some(&b'\n') {
            bytes[position - 1] = b'\n';
        }
    }
}

/// Creates a syntax error at the position that follows `prefix`, the start of the file.
fn create_error_after(path: &Path, prefix: &[u8], message: &str) -> Error {
    let lines = prefix.split(|&byte| byte == b'\n');
    let column = lines.clone().next_back().map_or(0, <[u8]>::len) + 1;
    Error::syntax(path, lines.count(), column, message)
}

/// Returns the first bytes of `input`, for format detection, and a reader of the whole input. The
/// input is read only once, so it may be a pipe.
pub(super) fn peek_prefix<R: BufRead>(
    mut input: R,
    path: &Path,
) -> Result<(Vec<u8>, impl BufRead + use<R>), Error> {
    let mut prefix = Vec::new();
    input
        .by_ref()
        .take(PREFIX_BYTES)
        .read_to_end(&mut prefix)
        .map_err(|cause| Error::read(path, cause))?;
    Ok((prefix.clone(), Cursor::new(prefix).chain(input)))
}

/// Returns the first bytes of the text in the file at `path`, for format detection.
pub(super) fn read_prefix(path: &Path) -> Result<Vec<u8>, Error> {
    let (prefix, _) = peek_prefix(open_text(path)?, path)?;
    Ok(prefix)
}
