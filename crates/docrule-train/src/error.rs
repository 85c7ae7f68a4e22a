//! The error type of training.

use std::path::{Path, PathBuf};

/// An error from training, from importing a model, or from loading a recipe.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or directory is missing, corrupt or not writable.
    #[error("{}: {cause}", path.display())]
    File {
        /// The path of the file or directory.
        path: PathBuf,
        /// A description of the problem.
        cause: String,
    },
    /// A recipe file or an override cannot be parsed, or gives an invalid recipe.
    #[error("{origin}: {cause}")]
    Recipe {
        /// The name or file of the recipe, or the text of the override.
        origin: String,
        /// A description of the problem.
        cause: String,
    },
    /// A value in a recipe is out of range.
    #[error("{key} must be {expected}")]
    InvalidSetting {
        /// The key of the value, such as `training.epochs`.
        key: &'static str,
        /// A description of the valid values.
        expected: &'static str,
    },
    /// LogiRE's settings in a recipe are out of range.
    #[error("logic.logire: {0}")]
    InvalidLogireSettings(docrule_logire::Error),
    /// A recipe sets keys of the rule loss without enabling that loss.
    #[error(
        "settings of the rule loss: it is off by default, so set logic.method = \"bcbr\" as well"
    )]
    RuleLossDisabled,
    /// The output directory holds a run, and neither resuming nor overwriting it was requested.
    #[error("{}: already holds a model", path.display())]
    ModelExists {
        /// The model directory.
        path: PathBuf,
    },
    /// The run in the output directory has another recipe or other data.
    #[error("{}: cannot be resumed: it was trained with {difference}", path.display())]
    ResumeConflict {
        /// The model directory.
        path: PathBuf,
        /// The first difference, such as `seed = 1, not 2`.
        difference: String,
    },
    /// The unfinished replacement of the model in the output directory has another recipe or other data.
    #[error(
        "{}: cannot be resumed: its unfinished replacement was trained with {difference}. Resume with \
         those settings, overwrite it, or remove {} to keep the current model",
        path.display(),
        staging_directory.display()
    )]
    ReplacementConflict {
        /// The model directory.
        path: PathBuf,
        /// The subdirectory with the unfinished replacement.
        staging_directory: PathBuf,
        /// The first difference, such as `seed = 1, not 2`.
        difference: String,
    },
    /// The training corpus cannot be trained on. The text completes "the training corpus".
    #[error("the training corpus {0}")]
    TrainingCorpus(String),
    /// Predictions cannot be scored against the dev corpus.
    #[error("the dev corpus: {0}")]
    DevCorpus(docrule_eval::Error),
    /// A dev document exceeds a limit of the backbone.
    #[error("the dev corpus: {0}")]
    DevDocument(docrule_backbone::Error),
    /// The training and dev corpora have no relation name in common.
    #[error("the training and dev corpora share no relation: one has {train:?}, the other {dev:?}")]
    NoCommonRelation {
        /// A relation of the training corpus.
        train: String,
        /// A relation of the dev corpus.
        dev: String,
    },
    /// The gradient of a step is not finite.
    #[error(
        "training diverged at step {step}, on {titles:?}; lower the learning rates or logic.weight"
    )]
    Diverged {
        /// The number of the step, from 1. The step was not applied.
        step: usize,
        /// The titles of the documents in its batch.
        titles: Vec<String>,
    },
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// A rule file could not be read or written.
    #[error(transparent)]
    Rules(#[from] docrule_rules::Error),
    /// Rule mining failed.
    #[error(transparent)]
    Miner(#[from] docrule_miner::Error),
    /// The backbone or a tensor operation failed.
    #[error(transparent)]
    Backbone(#[from] docrule_backbone::Error),
    /// The rule loss could not be built or computed.
    #[error(transparent)]
    Loss(docrule_loss::Error),
    /// MILR's program could not be built or written.
    #[error(transparent)]
    Milr(#[from] docrule_decode::Error),
    /// LogiRE could not be fitted or written.
    #[error(transparent)]
    Logire(#[from] docrule_logire::Error),
    /// The refiner could not be fitted or written.
    #[error(transparent)]
    Refine(#[from] docrule_refine::Error),
    /// The mention detector could not be fitted.
    #[error(transparent)]
    Text(#[from] docrule_text::Error),
    /// Loading a model, downloading an encoder or predicting failed.
    #[error(transparent)]
    Pipeline(#[from] docrule_pipeline::Error),
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Backbone(error.into())
    }
}

impl From<docrule_loss::Error> for Error {
    fn from(error: docrule_loss::Error) -> Self {
        match error {
            docrule_loss::Error::Tensor(error) => error.into(),
            error => Self::Loss(error),
        }
    }
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}
