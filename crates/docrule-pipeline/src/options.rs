//! The options of loading and of prediction.

use crate::{error::Error, precision::Precision};

/// Selects the optional components to load. The files of the others are neither read nor verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadOptions {
    /// Whether to load the refiner, which only refined predictions need. The default is `true`.
    pub load_refiner: bool,
    /// Whether to load the mention detector, which only extraction from raw text needs. The default
    /// is `true`.
    pub load_mention_detector: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            load_refiner: true,
            load_mention_detector: true,
        }
    }
}

/// The options of one call that predicts or extracts facts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PredictOptions {
    /// Overrides the model's precision, which is that of its training.
    pub precision: Option<Precision>,
    /// Selects the predictions to return.
    pub mode: PredictionMode,
}

/// Selects the predictions to return. Fusion, LogiRE and MILR apply in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PredictionMode {
    /// The accepted facts after the refiner, if the pipeline has one.
    #[default]
    Refined,
    /// The same facts as [`Refined`](Self::Refined), with the reasons for each change by the refiner.
    Explained,
    /// The accepted facts before the refiner.
    Raw,
    /// The facts of [`Raw`](Self::Raw), and rejected candidates with `accepted` set to `false`. This
    /// is the input for fitting a refiner.
    Candidates {
        /// The minimum score of a rejected candidate, from 0 to 1.
        min_score: f32,
    },
}

impl From<PredictionMode> for PredictOptions {
    fn from(mode: PredictionMode) -> Self {
        Self {
            precision: None,
            mode,
        }
    }
}

impl PredictOptions {
    /// Checks that every option is in range.
    ///
    /// # Errors
    /// Fails if the `min_score` of [`PredictionMode::Candidates`] is not from 0 to 1.
    pub fn validate(&self) -> Result<(), Error> {
        match self.mode {
            PredictionMode::Candidates { min_score } if !(0.0..=1.0).contains(&min_score) => {
                Err(Error::MinScoreOutOfRange(min_score))
            }
            _ => Ok(()),
        }
    }
}
