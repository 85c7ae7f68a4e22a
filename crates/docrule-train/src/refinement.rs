//! Fits a refiner to a pipeline's predictions.

use docrule_data::Document;
use docrule_pipeline::{Pipeline, PredictionMode};
use docrule_refine::{CrossValidationReport, KnownFacts, Options, Refiner};

use crate::{error::Error, recipe::Refinement};

/// The minimum score of a rejected candidate that the refiner receives.
const MIN_CANDIDATE_SCORE: f32 = 0.02;

/// The result of [`fit_refiner`].
pub struct FittedRefiner {
    /// The refiner.
    pub refiner: Refiner,
    /// The cross-validated scores of the refiner on the dev documents.
    pub report: CrossValidationReport,
}

/// Fits a refiner to the unrefined predictions of `pipeline` for the `dev` documents, with rules and
/// statistics from the `train` documents. Returns `None` for [`Refinement::None`].
///
/// # Errors
/// Fails if prediction fails, or with [`Error::Refine`] if no refiner can be fitted, as when the dev
/// documents were trained on.
pub fn fit_refiner(
    pipeline: &Pipeline,
    train: &[Document],
    dev: &[Document],
    refinement: Refinement,
    seed: u64,
) -> Result<Option<FittedRefiner>, Error> {
    let known_facts = match refinement {
        Refinement::None => return Ok(None),
        Refinement::Rules => KnownFacts::None,
        Refinement::RulesAndFacts => KnownFacts::Training,
    };
    let mode = PredictionMode::Candidates {
        min_score: MIN_CANDIDATE_SCORE,
    };
    let candidates = pipeline.predict_all(dev, &mode.into())?;
    let options = Options {
        known_facts,
        seed,
        ..Options::default()
    };
    let (refiner, report) = Refiner::fit(&candidates, dev, train, &options)?;
    Ok(Some(FittedRefiner { refiner, report }))
}
