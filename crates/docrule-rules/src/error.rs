//! Errors in reading and writing rule files.

use std::path::PathBuf;

use docrule_data::sanitize_for_display;

/// A rule file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An I/O operation or the decoding of the file's text failed.
    #[error(transparent)]
    File(#[from] docrule_data::Error),
    /// The file has a syntax error or an invalid value.
    #[error("{}: {}", path.display(), sanitize_for_display(reason))]
    Malformed {
        /// The path of the file.
        path: PathBuf,
        /// The position of the error in the file, and its cause.
        reason: String,
    },
    /// The file contains well-formed rules that are not chain rules.
    #[error("{}: {first} (unsupported rules: {count})", path.display())]
    Unsupported {
        /// The path of the file.
        path: PathBuf,
        /// The first unsupported rule.
        first: UnsupportedRule,
        /// The number of unsupported rules.
        count: usize,
    },
}

/// A well-formed rule whose structure [`Rule`](crate::Rule) cannot represent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: `{}`: {reason}", sanitize_for_display(text))]
pub struct UnsupportedRule {
    /// The 1-based number of the line on which the rule starts.
    pub line: usize,
    /// The text of the rule.
    pub text: String,
    /// The reason that the rule is not supported.
    pub reason: &'static str,
}
