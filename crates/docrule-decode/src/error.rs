//! The error type of this crate.

use std::path::PathBuf;

/// An error in decoding a document, or in creating, reading or writing a MILR program.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// A file is not a MILR program that this version can run.
    #[error("{} is not a usable MILR program: {reason}", path.display())]
    CorruptProgram {
        /// The path of the file.
        path: PathBuf,
        /// The validation error.
        reason: String,
    },
    /// `max_labels` is 0, so no entity pair could have a fact.
    #[error("max_labels must be at least 1")]
    ZeroMaxLabels,
    /// The margins do not match the document and the relations, or contain NaN.
    #[error("the margins for {title:?} {reason}")]
    InvalidMargins {
        /// The title of the document.
        title: String,
        /// The validation error.
        reason: String,
    },
    /// Grounding the rules in a document would take too much time and memory.
    #[error(
        "{title:?} has {walk_count} paths along the rules' bodies, and the limit is {limit}; split it"
    )]
    DocumentTooLarge {
        /// The title of the document.
        title: String,
        /// The number of walks that match a rule body or a prefix of one.
        walk_count: usize,
        /// The maximum number of such walks.
        limit: usize,
    },
}
