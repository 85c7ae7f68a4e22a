//! Finds where the rows of a CSV or TSV file end, so that a stray quote affects only its line.

use std::{
    collections::VecDeque,
    io::{self, BufRead},
};

use super::record::MAX_TEXT_RECORD_BYTES;

/// The bytes of one row, without its line end.
pub(super) struct RawRow {
    pub bytes: Vec<u8>,
    /// False if a quote is unclosed, or text follows a closing quote. The row is then a single line.
    pub has_valid_quotes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    CellStart,
    Unquoted,
    Quoted,
    AfterQuote,
    Invalid,
}

pub(super) struct RowReader<R> {
    input: io::Bytes<R>,
    /// The lines that were read past an invalid row.
    pending: VecDeque<u8>,
    separator: u8,
    /// Set once a quote has stayed open to the end, so that the rest is not scanned again.
    is_single_line: bool,
}

impl<R: BufRead> RowReader<R> {
    pub fn new(input: R, separator: u8) -> Self {
        Self {
            input: input.bytes(),
            pending: VecDeque::new(),
            separator,
            is_single_line: false,
        }
    }

    /// Returns the next row, or `None` after the last. A row is truncated at
    /// [`MAX_TEXT_RECORD_BYTES`].
    pub fn read_row(&mut self) -> io::Result<Option<RawRow>> {
        let mut bytes = Vec::new();
        let mut state = State::CellStart;
        while bytes.len() < MAX_TEXT_RECORD_BYTES {
            let pending_byte = self.pending.pop_front().map(Ok);
            let Some(byte) = pending_byte.or_else(|| self.input.next()) else {
                if bytes.is_empty() {
                    return Ok(None);
                }
                self.is_single_line |= state == State::Quoted;
                break;
            };
            let byte = byte?;
            if is_line_end(byte) && (state != State::Quoted || self.is_single_line) {
                self.pending.push_front(byte);
                break;
            }
            bytes.push(byte);
            state = match (state, byte) {
                (State::Invalid, _) => State::Invalid,
                (State::Quoted, b'"') | (State::AfterQuote, b' ') => State::AfterQuote,
                (State::Quoted, _) | (State::CellStart | State::AfterQuote, b'"') => State::Quoted,
                _ if byte == self.separator => State::CellStart,
                (State::AfterQuote, _) => State::Invalid,
                _ => State::Unquoted,
            };
        }
        let has_valid_quotes = !matches!(state, State::Quoted | State::Invalid);
        if !has_valid_quotes && let Some(end) = bytes.iter().position(|&byte| is_line_end(byte)) {
            for byte in bytes.drain(end..).rev() {
                self.pending.push_front(byte);
            }
        }
        self.pending.pop_front_if(|byte| is_line_end(*byte));
        Ok(Some(RawRow {
            bytes,
            has_valid_quotes,
        }))
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}
