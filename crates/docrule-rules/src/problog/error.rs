//! The error of the lexer and the parser.

use super::ast::Position;

/// The text is not a ProbLog program, or uses an unsupported feature of the language.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{position}: {message}")]
pub struct SyntaxError {
    /// The position at which parsing failed.
    pub position: Position,
    /// The cause of the error.
    pub message: String,
}
