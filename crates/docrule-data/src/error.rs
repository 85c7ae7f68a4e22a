//! The error type for reading and writing files.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::sanitize_for_display;

/// A failure to read or write a file. The message names the file, the position and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened, decompressed or decoded.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The path of the file.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// The file could not be written. An existing file at that path is unchanged.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The path of the file.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// The content is invalid at a known position.
    #[error("{}:{line}:{column}: {}", path.display(), sanitize_for_display(message))]
    Syntax {
        /// The path of the file.
        path: PathBuf,
        /// The line number, from 1.
        line: usize,
        /// The column in bytes, from 1.
        column: usize,
        /// The description of the error.
        message: String,
    },
    /// The roles of the columns in a table of triples are ambiguous, or do not match a row.
    /// [`TripleColumns`](crate::TripleColumns) can state them.
    #[error("{}:{line}:1: {}", path.display(), sanitize_for_display(message))]
    Columns {
        /// The path of the file.
        path: PathBuf,
        /// The line number, from 1.
        line: usize,
        /// The description of the ambiguity or the mismatch.
        message: String,
    },
    /// One record in a file of raw texts is invalid.
    #[error("{cause}")]
    Text {
        /// The record's id, or its file and position if it has no id.
        id: String,
        /// The error in the record.
        cause: Box<Error>,
    },
    /// The file as a whole does not have the expected format.
    #[error("{}: {}", path.display(), sanitize_for_display(message))]
    Invalid {
        /// The path of the file or directory.
        path: PathBuf,
        /// The description of the error.
        message: String,
    },
}

impl Error {
    /// Returns the id of the raw text that could not be read: its record's id, or its file's path.
    pub fn get_text_id(&self) -> String {
        match self {
            Self::Text { id, .. } => id.clone(),
            Self::Read { path, .. }
            | Self::Write { path, .. }
            | Self::Syntax { path, .. }
            | Self::Columns { path, .. }
            | Self::Invalid { path, .. } => path.to_string_lossy().into_owned(),
        }
    }

    pub(crate) fn with_text_id(self, id: &str) -> Self {
        Self::Text {
            id: id.to_owned(),
            cause: Box::new(self),
        }
    }

    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn syntax(
        path: &Path,
        line: usize,
        column: usize,
        message: impl Into<String>,
    ) -> Self {
        Self::Syntax {
            path: path.to_owned(),
            line,
            column,
            message: message.into(),
        }
    }

    pub(crate) fn invalid(path: &Path, message: impl Into<String>) -> Self {
        Self::Invalid {
            path: path.to_owned(),
            message: message.into(),
        }
    }
}
