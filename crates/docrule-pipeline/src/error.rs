//! The error types of inference.

use std::path::{Path, PathBuf};

/// An error from loading a model, downloading a file, opening a device or predicting.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or directory is missing, corrupt, or belongs to another model.
    #[error("{}: {cause}", path.display())]
    File {
        /// The path of the file or directory.
        path: PathBuf,
        /// A description of the problem.
        cause: String,
    },
    /// The path of a model is not a directory.
    #[error("{}: not a directory", path.display())]
    NotADirectory {
        /// The path.
        path: PathBuf,
    },
    /// A model file differs from the one that the manifest describes.
    #[error(
        "{}: does not match its checksum in manifest.json, so it is corrupt or from another model. If \
         it was changed on purpose, remove manifest.json",
        path.display()
    )]
    ChecksumMismatch {
        /// The path of the file.
        path: PathBuf,
    },
    /// A download failed. No file was written.
    #[error("cannot download {url}: {cause}")]
    Download {
        /// The requested URL.
        url: String,
        /// The HTTP status, if the server rejected the request.
        status: Option<u16>,
        /// A description of the failure.
        cause: String,
    },
    /// An encoder is neither on disk nor available from the hub.
    #[error("the encoder {name:?} is not a directory, and {cause}")]
    Encoder {
        /// The requested name.
        name: String,
        /// The reason why it was not downloaded.
        cause: String,
    },
    /// A device cannot be opened.
    #[error("cannot use the device {name:?}: {cause}")]
    Device {
        /// The requested name.
        name: String,
        /// The reason.
        cause: DeviceError,
    },
    /// The `min_score` of [`PredictionMode::Candidates`](crate::PredictionMode::Candidates) is out of range.
    #[error("the minimum score of a candidate is {0}, not a score from 0 to 1")]
    MinScoreOutOfRange(f32),
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// The backbone could not be loaded, or could not score a document.
    #[error(transparent)]
    Backbone(#[from] docrule_backbone::Error),
    /// The mentions and entities of a text could not be determined.
    #[error(transparent)]
    Text(#[from] docrule_text::Error),
    /// LogiRE could not be read or applied.
    #[error(transparent)]
    Logire(#[from] docrule_logire::Error),
    /// MILR's program could not be read or solved.
    #[error(transparent)]
    Milr(#[from] docrule_decode::Error),
    /// The refiner could not be read or applied.
    #[error(transparent)]
    Refine(#[from] docrule_refine::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

/// The reason why a device cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The name is not that of a device.
    #[error("the choices are auto, cpu, cuda and cuda:N")]
    UnknownName,
    /// The library was compiled without its `cuda` feature.
    #[error("this build has no CUDA support; build it with the `cuda` feature")]
    NoCudaSupport,
    /// The CUDA driver library is a stub.
    #[error("no NVIDIA driver is installed")]
    NoDriver,
    /// The machine has no GPU, or none is visible to this process.
    #[error("the driver finds no GPU")]
    NoGpu,
    /// The machine has fewer GPUs than the index requires.
    #[error("there is no GPU with that index; the first is cuda:0")]
    InvalidIndex,
    /// The GPU has too little free memory to be initialized.
    #[error("other programs hold its memory")]
    OutOfMemory,
    /// The GPU exists, and failed to initialize for another reason.
    #[error(transparent)]
    Initialization(candle_core::Error),
}
