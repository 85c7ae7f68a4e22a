//! Streams the records of a JSON list or of JSON Lines.
//!
//! serde_json parses a string several times as fast as a reader, so records are parsed from a
//! sliding window. A record that the window truncates is parsed again after a refill.

use std::{io::Read, path::Path};

use memchr::{memchr_iter, memrchr};
use serde::de::DeserializeOwned;

use super::lenient::Lenient;
use crate::{Error, io::input::NOT_UTF8};

/// The minimum size of a refill. It fits in the cache, and few records are parsed twice.
const WINDOW_BYTES: usize = 1 << 18;
/// The default limit on the size of one record.
pub const MAX_RECORD_BYTES: usize = 1 << 28;

pub struct RecordReader<'a> {
    input: Box<dyn Read + 'a>,
    path: &'a Path,
    /// The name of a record in messages, such as `document`.
    record_name: &'static str,
    window: String,
    /// The bytes of the last character read, which are held back because they may be incomplete.
    partial_character: Vec<u8>,
    /// The position in the file at which `window` starts.
    window_position: Position,
    /// The byte offset in `window` of the next unparsed character.
    cursor: usize,
    /// The byte offset in `window` of the last record.
    record_start: usize,
    record_count: usize,
    max_record_bytes: usize,
    state: State,
    /// The result of [`Self::seek_record`], if a peek has already called it for the next record.
    has_peeked_record: Option<bool>,
}

/// A line number and a byte column, both from 1.
#[derive(Clone, Copy)]
struct Position {
    line: usize,
    column: usize,
}

#[derive(Clone, Copy)]
enum State {
    Start,
    List,
    Lines,
}

impl<'a> RecordReader<'a> {
    pub fn new(input: impl Read + 'a, path: &'a Path, record_name: &'static str) -> Self {
        Self {
            input: Box::new(input),
            path,
            record_name,
            window: String::new(),
            partial_character: Vec::new(),
            window_position: Position { line: 1, column: 1 },
            cursor: 0,
            record_start: 0,
            record_count: 0,
            max_record_bytes: MAX_RECORD_BYTES,
            state: State::Start,
            has_peeked_record: None,
        }
    }

    /// Replaces the default limit on a record's size, [`MAX_RECORD_BYTES`].
    pub fn with_max_record_bytes(self, max_record_bytes: usize) -> Self {
        Self {
            max_record_bytes,
            ..self
        }
    }

    /// Returns the next record, or `None` after the last.
    pub fn read_record<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        if !self.seek_record()? {
            return Ok(None);
        }
        let (record, byte_count) = self
            .parse_record()?
            .map_err(|error| self.convert_json_error(&error))?;
        self.cursor += byte_count;
        Ok(Some(record))
    }

    /// Returns the next record without consuming it, or `None` if there is none or it is not a `T`.
    pub fn peek_record<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let has_record = self.seek_record()?;
        self.has_peeked_record = Some(has_record);
        if !has_record {
            return Ok(None);
        }
        Ok(self.parse_record()?.ok().map(|(record, _)| record))
    }

    /// Moves the cursor to the opening brace of the next record. Returns false after the last.
    fn seek_record(&mut self) -> Result<bool, Error> {
        if let Some(has_record) = self.has_peeked_record.take() {
            return Ok(has_record);
        }
        let name = self.record_name;
        match (self.state, self.peek_byte()?) {
            (State::Start, None) => return Err(Error::invalid(self.path, "the file is empty")),
            (State::Start, Some(b'[')) => {
                self.state = State::List;
                self.cursor += 1;
                if self.peek_byte()? == Some(b']') {
                    return self.close_list();
                }
            }
            (State::Start | State::Lines, Some(b'{')) => self.state = State::Lines,
            (State::Lines, None) => return Ok(false),
            (State::Start | State::Lines, Some(_)) => {
                return Err(self.reject_input(&format!(
                    "expected {name}s in JSON: a list of objects, or one object on each line"
                )));
            }
            (State::List, Some(b',')) => self.cursor += 1,
            (State::List, Some(b']')) => return self.close_list(),
            (State::List, Some(_)) => {
                return Err(self.reject_input(&format!("expected `,` or `]` after a {name}")));
            }
            (State::List, None) => {}
        }
        self.record_count += 1;
        match self.peek_byte()? {
            Some(b'{') => Ok(true),
            Some(b']') => Err(self.reject_input("a comma before the end of the list")),
            Some(_) => Err(self.reject_input(&format!("expected a {name} as a JSON object"))),
            None => Err(self.reject_input("the file ends before its list does")),
        }
    }

    /// Creates an error at the start of the last record.
    pub fn reject_record(&self, cause: &str) -> Error {
        self.create_record_error(self.compute_position(self.record_start), cause)
    }

    /// Creates an error at the cursor.
    fn reject_input(&self, message: &str) -> Error {
        let Position { line, column } = self.compute_position(self.cursor);
        Error::syntax(self.path, line, column, message)
    }

    fn create_record_error(&self, position: Position, cause: &str) -> Error {
        let message = format!("{} {}: {cause}", self.record_name, self.record_count);
        Error::syntax(self.path, position.line, position.column, message)
    }

    fn close_list(&mut self) -> Result<bool, Error> {
        self.cursor += 1;
        match self.peek_byte()? {
            None => Ok(false),
            Some(_) => Err(self.reject_input("text after the end of the list")),
        }
    }

    /// Parses the record at the cursor without consuming it, and returns it with its size in bytes.
    /// The inner error means that the record is not a `T`, and the outer that it cannot be read.
    fn parse_record<T: DeserializeOwned>(
        &mut self,
    ) -> Result<serde_json::Result<(T, usize)>, Error> {
        loop {
            self.record_start = self.cursor;
            let unparsed = &self.window[self.cursor..];
            let mut values = serde_json::Deserializer::from_str(unparsed).into_iter();
            let error = match values.next().expect("the cursor is at a brace") {
                Ok(Lenient(record)) => return Ok(Ok((record, values.byte_offset()))),
                Err(error) => error,
            };
            if !error.is_eof() {
                return Ok(Err(error));
            }
            if unparsed.len() > self.max_record_bytes {
                let limit = self.max_record_bytes >> 20;
                return Err(self.reject_record(&format!("longer than the limit of {limit} MiB")));
            }
            if !self.refill_window()? {
                self.record_start = self.cursor;
                return Err(self.reject_record("the file ends in the middle of this record"));
            }
        }
    }

    /// Skips white space and the byte order marks of concatenated files, and returns the next byte
    /// without consuming it.
    fn peek_byte(&mut self) -> Result<Option<u8>, Error> {
        let is_skipped =
            |character: char| character.is_ascii_whitespace() || character == '\u{feff}';
        loop {
            let unparsed = self.window[self.cursor..].trim_start_matches(is_skipped);
            self.cursor = self.window.len() - unparsed.len();
            if let Some(byte) = unparsed.bytes().next() {
                return Ok(Some(byte));
            }
            if !self.refill_window()? {
                return Ok(None);
            }
        }
    }

    /// Discards the text before the cursor, and reads at least as many bytes as remain. Returns
    /// false at the end of the input.
    fn refill_window(&mut self) -> Result<bool, Error> {
        self.window_position = self.compute_position(self.cursor);
        let mut bytes = std::mem::take(&mut self.window).into_bytes();
        bytes.drain(..std::mem::take(&mut self.cursor));
        let retained_count = bytes.len();
        bytes.append(&mut self.partial_character);
        let requested_count = WINDOW_BYTES.max(bytes.len());
        bytes.reserve(requested_count);
        let read_count = self
            .input
            .by_ref()
            .take(requested_count as u64)
            .read_to_end(&mut bytes)
            .map_err(|cause| Error::read(self.path, cause))?;
        if read_count == requested_count {
            let is_leading_byte = |byte: &u8| byte & 0xC0 != 0x80;
            let continuation_count = bytes.iter().rev().take(4).position(is_leading_byte);
            let character_length = continuation_count.map_or(0, |count| count + 1);
            self.partial_character = bytes.split_off(bytes.len() - character_length);
        }
        match String::from_utf8(bytes) {
            Ok(text) => self.window = text,
            Err(error) => {
                let valid_bytes = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                self.window = String::from_utf8_lossy(valid_bytes).into_owned();
                self.cursor = self.window.len();
                return Err(self.reject_input(NOT_UTF8));
            }
        }
        Ok(self.window.len() > retained_count)
    }

    /// Converts a byte `offset` in the window to a position in the file.
    fn compute_position(&self, offset: usize) -> Position {
        let Position { line, column } = self.window_position;
        let preceding = &self.window.as_bytes()[..offset];
        match memrchr(b'\n', preceding) {
            Some(last_line_break) => Position {
                line: line + memchr_iter(b'\n', preceding).count(),
                column: offset - last_line_break,
            },
            None => Position {
                line,
                column: column + offset,
            },
        }
    }

    /// Converts `error`, whose position is relative to the record, to an error in the file.
    fn convert_json_error(&self, error: &serde_json::Error) -> Error {
        let mut position = self.compute_position(self.record_start);
        if error.line() <= 1 {
            position.column += error.column().saturating_sub(1);
        } else {
            position.line += error.line() - 1;
            position.column = error.column().max(1);
        }
        let mut cause = format_without_position(error);
        if cause == "expected value" {
            cause = "expected a JSON value, which NaN, Infinity and None are not".to_owned();
        } else if self.record_count == 1 && cause.starts_with("missing field") {
            cause = format!("{cause}; is this a file of {}s?", self.record_name);
        }
        self.create_record_error(position, &cause)
    }
}

/// Returns the message of `error` without its line and column, which are relative to the record.
pub fn format_without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause)
        .to_owned()
}
