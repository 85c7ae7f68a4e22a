//! Formats the syntax tree as ProbLog source text.

use std::fmt::{self, Write};

use docrule_data::sanitize_for_display;

use super::{
    ast::{Atom, Clause, Literal, Position, Term},
    number::is_canonical_number,
};

impl Atom {
    /// Formats the atom without quotes or control characters, for display and for the formats that
    /// have no quoting.
    pub(crate) fn format_unquoted(&self) -> String {
        let arguments: Vec<&str> = self.arguments.iter().map(Term::name).collect();
        sanitize_for_display(&format!("{}({})", self.name, arguments.join(",")))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Term::Constant(name) if !is_canonical_number(name) => write_name(f, name),
            Term::Quoted { quote, text } => write_quoted(f, text, *quote),
            _ => f.write_str(self.name()),
        }
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(f, &self.name)?;
        for (index, argument) in self.arguments.iter().enumerate() {
            write!(f, "{}{argument}", if index == 0 { '(' } else { ',' })?;
        }
        f.write_str(if self.arguments.is_empty() { "" } else { ")" })
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Literal::Positive(atom) => write!(f, "{atom}"),
            Literal::Negative(atom) => write!(f, r"\+{atom}"),
            Literal::NotEqual(left, right) => write!(f, r"{left} \= {right}"),
        }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(probability) = self.probability {
            write!(f, "{probability}::")?;
        }
        write!(f, "{}", self.head)?;
        for (index, literal) in self.body.iter().enumerate() {
            write!(f, "{}{literal}", if index == 0 { " :- " } else { ", " })?;
        }
        f.write_str(".")
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// Writes `name`, in single quotes unless every Prolog dialect accepts it without quotes.
fn write_name(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let is_identifier_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_identifier = name.starts_with(|character: char| character.is_ascii_lowercase())
        && name.bytes().all(is_identifier_byte);
    if is_identifier {
        f.write_str(name)
    } else {
        write_quoted(f, name, '\'')
    }
}

fn write_quoted(f: &mut fmt::Formatter<'_>, text: &str, quote: char) -> fmt::Result {
    f.write_char(quote)?;
    for (offset, character) in text.char_indices() {
        // ProbLog treats any quote after a backslash as escaped, even after an escaped backslash.
        let is_trailing_backslash = &text[offset..] == "\\";
        match character {
            '\n' => f.write_str(r"\n"),
            _ if character.is_control() || is_trailing_backslash => {
                write!(f, r"\u{:04x}", u32::from(character))
            }
            _ if character == '\\' || character == quote => write!(f, r"\{character}"),
            _ => f.write_char(character),
        }?;
    }
    f.write_char(quote)
}
