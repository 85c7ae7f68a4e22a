//! The error type of this crate.

use std::path::{Path, PathBuf};

use docrule_kernels::ParameterError;

/// An error in creating, loading or running a backbone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of an encoder or of a model is missing, corrupt or in an unsupported format.
    #[error("{}: {cause}", path.display())]
    File {
        /// The path of the file.
        path: PathBuf,
        /// The reason that the file cannot be used.
        cause: String,
    },
    /// A tensor is missing, or its shape does not match the configuration.
    #[error("the weights do not match the configuration: {0}")]
    Weights(String),
    /// A setting is out of range, or is incompatible with another setting.
    #[error("{0}")]
    Setting(String),
    /// A document is invalid, exceeds a limit, or gets scores that are not finite.
    #[error("document {title:?}: {cause}")]
    Document {
        /// The title of the document.
        title: String,
        /// The reason that the document cannot be scored.
        cause: String,
    },
    /// The `tokenizers` library failed to build, serialize or run a tokenizer.
    #[error("{0}")]
    Tokenizer(tokenizers::Error),
    /// A tokenizer's vocabulary lacks the start token, the end token or the mention marker.
    #[error("the vocabulary has neither {} nor {}", spellings[0], spellings[1])]
    MissingSpecialToken {
        /// The two accepted spellings of the token.
        spellings: [&'static str; 2],
    },
    /// A text file could not be read.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// An allocation on the GPU failed.
    #[error(
        "the GPU has too little free memory; lower training.batch or model.window, or use a \
         smaller encoder"
    )]
    GpuOutOfMemory,
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(candle_core::Error),
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        if docrule_kernels::classify_gpu_error(&error)
            == Some(docrule_kernels::GpuFailure::OutOfMemory)
        {
            Self::GpuOutOfMemory
        } else {
            Self::Tensor(error)
        }
    }
}

impl From<ParameterError> for Error {
    fn from(error: ParameterError) -> Self {
        match error {
            ParameterError::Tensor(error) => error.into(),
            mismatch => Self::Weights(mismatch.to_string()),
        }
    }
}

impl Error {
    pub(crate) fn for_file(path: &Path, cause: impl ToString) -> Self {
        Self::File {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn for_document(title: &str, cause: impl ToString) -> Self {
        Self::Document {
            title: title.to_owned(),
            cause: cause.to_string(),
        }
    }
}
