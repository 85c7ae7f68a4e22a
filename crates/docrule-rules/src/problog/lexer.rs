//! Splits ProbLog source text into tokens.

use std::fmt;

use docrule_data::normalize_unicode;
use unicode_ident::is_xid_continue;

use super::{ast::Position, error::SyntaxError, number::scan_number};

/// The operators and delimiters. Each is listed before any of its prefixes.
const PUNCTUATION: [&str; 12] = [
    r"\==", r"\=", r"\+", "::", ":-", "<-", "(", ")", ",", ".", "/", ";",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// An identifier that is not a variable, or any text in single quotes.
    Name(String),
    /// Text in double quotes.
    String(String),
    Variable(&'a str),
    Number(&'a str),
    Punctuation(&'static str),
    EndOfInput,
}

pub(super) struct Lexer<'a> {
    /// The text that has not been consumed yet.
    input: &'a str,
    position: Position,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Lexer<'a> {
        Lexer {
            input: text,
            position: Position { line: 1, column: 1 },
        }
    }

    /// Consumes the next token, and returns it with the position at which it starts.
    pub(super) fn read_token(&mut self) -> Result<(Token<'a>, Position), SyntaxError> {
        self.skip_whitespace_and_comments()?;
        let position = self.position;
        let Some(first_character) = self.input.chars().next() else {
            return Ok((Token::EndOfInput, position));
        };
        let token = match first_character {
            '\'' => Token::Name(self.read_quoted('\'')?),
            '"' => Token::String(self.read_quoted('"')?),
            _ if let Some(length) = scan_number(self.input) => Token::Number(self.consume(length)),
            _ if first_character.is_uppercase() => Token::Variable(self.read_identifier()),
            '_' => Token::Variable(self.read_identifier()),
            _ if first_character.is_alphabetic() => {
                Token::Name(normalize_unicode(self.read_identifier()).into_owned())
            }
            _ => Token::Punctuation(self.read_punctuation(first_character)?),
        };
        Ok((token, position))
    }

    fn skip_whitespace_and_comments(&mut self) -> Result<(), SyntaxError> {
        loop {
            self.consume(self.input.len() - self.input.trim_start().len());
            if self.input.starts_with('%') {
                self.consume(self.input.find(['\n', '\r']).unwrap_or(self.input.len()));
            } else if let Some(comment) = self.input.strip_prefix("/*") {
                let comment_length = comment
                    .find("*/")
                    .ok_or_else(|| self.create_error("this comment is never closed"))?;
                self.consume(comment_length + "/**/".len());
            } else {
                return Ok(());
            }
        }
    }

    fn read_identifier(&mut self) -> &'a str {
        let is_boundary =
            |character: char| !character.is_alphanumeric() && !is_xid_continue(character);
        self.consume(self.input.find(is_boundary).unwrap_or(self.input.len()))
    }

    /// Consumes the operator or delimiter that starts with `first_character`.
    fn read_punctuation(&mut self, first_character: char) -> Result<&'static str, SyntaxError> {
        for punctuation in PUNCTUATION {
            if self.input.starts_with(punctuation) {
                self.consume(punctuation.len());
                return Ok(punctuation);
            }
        }
        let hint = match first_character {
            '=' | '<' | '>' | '+' | '*' => r"the only operators are `\=` and `\+`",
            '!' => "the cut is not supported",
            '[' => "lists are not supported",
            '#' => "a comment starts with `%`",
            _ => "a name with such a character needs straight quotes, as in 'in0-x'",
        };
        let character = first_character.escape_debug();
        Err(self.create_error(&format!("unexpected `{character}`: {hint}")))
    }

    /// Consumes text between two `quote` characters, and returns it unescaped and normalized.
    /// A doubled quote is an escaped one.
    fn read_quoted(&mut self, quote: char) -> Result<String, SyntaxError> {
        let mut text = String::new();
        let mut characters = self.input.char_indices().skip(1).peekable();
        while let Some((offset, character)) = characters.next() {
            match character {
                '\n' => break,
                '\\' => {
                    let (unescaped, length) = parse_escape(&self.input[offset + 1..]);
                    text.push(unescaped);
                    characters.by_ref().take(length).for_each(drop);
                }
                _ if character == quote
                    && characters.next_if(|&(_, next)| next == quote).is_none() =>
                {
                    self.consume(offset + 1);
                    return Ok(normalize_unicode(&text).into_owned());
                }
                _ => text.push(character),
            }
        }
        Err(self.create_error("this quote is not closed on its line"))
    }

    /// Consumes and returns the next `length` bytes, and advances the position.
    fn consume(&mut self, length: usize) -> &'a str {
        let (consumed, rest) = self.input.split_at(length);
        self.input = rest;
        for character in consumed.chars() {
            if character == '\n' {
                self.position.line += 1;
                self.position.column = 0;
            }
            self.position.column += 1;
        }
        consumed
    }

    fn create_error(&self, message: &str) -> SyntaxError {
        SyntaxError {
            position: self.position,
            message: message.to_owned(),
        }
    }
}

/// Parses the escape sequence whose backslash precedes `text`. Returns the character that it
/// denotes, and the number of characters of `text` that it occupies.
///
/// A backslash that starts no escape sequence, as in `'C:\data'`, denotes itself.
fn parse_escape(text: &str) -> (char, usize) {
    let parse_code_point = || {
        let digits = text
            .get(1..5)
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    };
    match text.chars().next() {
        Some('n') => ('\n', 1),
        Some('r') => ('\r', 1),
        Some('t') => ('\t', 1),
        Some('u') if let Some(character) = parse_code_point() => (character, 5),
        Some(character @ ('\\' | '\'' | '"')) => (character, 1),
        _ => ('\\', 0),
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Name(name) | Token::String(name) => write!(f, "`{name}`"),
            Token::Variable(name) => write!(f, "the variable `{name}`"),
            Token::Number(text) | Token::Punctuation(text) => write!(f, "`{text}`"),
            Token::EndOfInput => f.write_str("the end of the file"),
        }
    }
}
