//! The error types of slot filling.

use std::path::{Path, PathBuf};

use docrule_data::sanitize_for_display;

/// An error in slot filling. The message for an invalid file has its path, the line and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// A line of a file is invalid.
    #[error("{}:{line}: {}", path.display(), sanitize_for_display(message))]
    InvalidLine {
        /// The path of the file.
        path: PathBuf,
        /// The 1-based line number.
        line: usize,
        /// The reason that the line is invalid.
        message: String,
    },
    /// A file or a directory is invalid as a whole.
    #[error("{}: {}", path.display(), sanitize_lines(message))]
    InvalidFile {
        /// The path of the file or directory.
        path: PathBuf,
        /// The reason that it is invalid.
        message: String,
    },
    /// A rule file could not be read.
    #[error(transparent)]
    Rules(#[from] docrule_rules::Error),
    /// A rule uses an undefined relation, so it could never apply.
    #[error("the rule `{rule}` uses {relation:?}, which is neither a slot nor a helper relation")]
    UnknownRelation {
        /// The text of the rule.
        rule: String,
        /// The relation, as `name/arity`.
        relation: String,
    },
    /// The extractor failed, with this message.
    #[error("{0}")]
    Extractor(String),
    /// The relation mapping has none of the extracted relations. The value is one of them.
    #[error("none of the relations that were extracted, such as {0:?}, is in relations.toml")]
    UnmappedRelations(String),
    /// Rule mining failed.
    #[error(transparent)]
    Mining(#[from] docrule_miner::Error),
    /// Inference for one query exceeded a limit.
    #[error(transparent)]
    SkippedQuery(#[from] SkippedQuery),
    /// Inference failed for another reason than a limit.
    #[error(transparent)]
    Inference(#[from] docrule_blp::Error),
}

/// A query whose inference exceeded a limit. Its extracted fills are unaffected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("query {query_id:?}: inference from its {premise_count} premises exceeds {limit}")]
pub struct SkippedQuery {
    /// The id of the query.
    pub query_id: String,
    /// The number of fills and background facts that are relevant to the query.
    pub premise_count: usize,
    /// A description of the limit that was exceeded.
    pub limit: String,
}

impl Error {
    pub(crate) fn invalid_line(path: &Path, line: usize, message: impl ToString) -> Self {
        Self::InvalidLine {
            path: path.to_owned(),
            line,
            message: message.to_string(),
        }
    }

    pub(crate) fn invalid_file(path: &Path, message: impl ToString) -> Self {
        Self::InvalidFile {
            path: path.to_owned(),
            message: message.to_string(),
        }
    }
}

/// Sanitizes each line separately, because a TOML error quotes the file on several lines.
fn sanitize_lines(message: &str) -> String {
    Vec::from_iter(message.lines().map(sanitize_for_display)).join("\n")
}
