//! The error type of this crate.

use std::path::PathBuf;

/// An error in fitting, reading, writing or applying LogiRE.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// A file is not a LogiRE model that this version can run.
    #[error("{} is not a usable LogiRE model: {reason}", path.display())]
    CorruptModel {
        /// The path of the file.
        path: PathBuf,
        /// The validation error.
        reason: String,
    },
    /// An option is out of range.
    #[error("LogiRE's option {name} must be {expected}")]
    InvalidOption {
        /// The serialized name of the option.
        name: &'static str,
        /// A description of the valid values.
        expected: &'static str,
    },
    /// The training split or the dev split cannot be used for fitting.
    #[error("LogiRE's {split} split {reason}")]
    InvalidSplit {
        /// `train` or `dev`.
        split: &'static str,
        /// The validation error.
        reason: String,
    },
    /// The frozen model's margins do not match the document and the relations, or contain NaN.
    #[error(transparent)]
    InvalidMargins(#[from] docrule_decode::Error),
    /// A parameter of the named component, `generator` or `extractor`, became infinite or NaN.
    #[error("LogiRE's {0} diverged; lower {0}.rate")]
    Diverged(&'static str),
}
