//! The error type for annotating texts, and for fitting and loading a mention detector.

/// An error from this crate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A text exceeds a limit, or the mentions that it provides are invalid.
    #[error("document {id:?}: {cause}")]
    Text {
        /// The text's id.
        id: String,
        /// The description of the error.
        cause: String,
    },
    /// No document of the training corpus has a mention.
    #[error("the training corpus has no mention to learn from")]
    NoMentions,
    /// A stored detector does not match the backbone's entity types or layer count.
    #[error("it is for a model with other entity types or fewer layers")]
    IncompatibleModel,
    /// The encoder or a tensor operation failed, or a stored tensor is missing or has another shape.
    #[error(transparent)]
    Backbone(#[from] docrule_backbone::Error),
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Backbone(error.into())
    }
}

impl From<docrule_kernels::ParameterError> for Error {
    fn from(error: docrule_kernels::ParameterError) -> Self {
        Self::Backbone(error.into())
    }
}

impl Error {
    pub(crate) fn invalid_text(id: &str, cause: impl Into<String>) -> Self {
        Self::Text {
            id: id.to_owned(),
            cause: cause.into(),
        }
    }
}
