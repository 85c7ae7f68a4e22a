//! The error type of this crate.

use std::path::PathBuf;

use docrule_data::Prediction;

/// An error in fitting, reading, writing or applying a refiner.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Data(#[from] docrule_data::Error),
    /// The held-out documents are unlabelled, or the predictions do not match them.
    #[error(transparent)]
    Evaluation(#[from] docrule_eval::Error),
    /// Mining rules from the training documents failed.
    #[error("in the training documents, {0}")]
    Mining(docrule_miner::Error),
    /// Building the proof for an explanation failed.
    #[error(transparent)]
    Proof(#[from] docrule_blp::Error),
    /// An operation of a [`milr::Program`](crate::milr::Program) failed.
    #[error(transparent)]
    Decode(#[from] docrule_decode::Error),
    /// The model accepted no fact in the held-out documents, so there is nothing to fit.
    #[error("the predictions have no accepted fact")]
    NoPredictions,
    /// A file is not a refiner that this version can run.
    #[error("{} is not a usable refiner: {reason}", path.display())]
    CorruptFile {
        /// The path of the file.
        path: PathBuf,
        /// The validation error.
        reason: String,
    },
    /// A prediction has an invalid title, entity index or score.
    #[error("the prediction {relation}({head},{tail}) for {title:?} {reason}")]
    InvalidPrediction {
        /// The title of the prediction's document.
        title: String,
        /// The index of the head entity.
        head: usize,
        /// The index of the tail entity.
        tail: usize,
        /// The name of the relation.
        relation: String,
        /// The validation error.
        reason: String,
    },
    /// Most predictions or known facts have a relation that the training documents lack.
    #[error(
        "{unknown_count} of {total_count} {input_name} have a relation that the training documents \
         lack, such as {example:?}; are they from the same dataset?"
    )]
    UnknownRelations {
        /// The input that was checked: `predictions` or `known facts`.
        input_name: &'static str,
        /// The number of its items with an unknown relation.
        unknown_count: usize,
        /// The number of its items.
        total_count: usize,
        /// The first unknown relation.
        example: String,
    },
    /// The predictions lack the low-scoring candidates that the refiner was fitted with. It would
    /// treat each missing one as a fact that the model rejected with high confidence.
    #[error(
        "the refiner was fitted with candidates (predictions with \"accepted\": false) down to a \
         score of {min_score}, and these predictions do not go that low; predict with such \
         candidates, or fit on predictions like these"
    )]
    MissingCandidates {
        /// The value of [`Refiner::min_candidate_score`](crate::Refiner::min_candidate_score).
        min_score: f32,
    },
    /// Some predictions have a title that no document of the corpus has.
    #[error(
        "the corpus lacks {count} of the titles that have predictions, such as {example:?}; are \
         they for another split?"
    )]
    UnknownTitles {
        /// The number of such titles.
        count: usize,
        /// The first such title.
        example: String,
    },
    /// Two documents have this title, so predictions cannot be matched to them.
    #[error("two documents have the title {0:?}, so their predictions cannot be told apart")]
    DuplicateTitle(String),
    /// No training document remains after removing those that are also held out.
    #[error(
        "every training document is also among the held-out ones; a refiner needs predictions for \
         documents that the model was not trained on"
    )]
    NotHeldOut,
    /// [`Options::fold_count`](crate::Options::fold_count) is less than 2.
    #[error("the number of folds is {0}; it must be at least 2")]
    TooFewFolds(usize),
    /// A document exceeds a size limit.
    #[error("{title:?} has {count} {quantity}, and the limit is {limit}; split it")]
    DocumentTooLarge {
        /// The title of the document.
        title: String,
        /// The name of the limited quantity, such as `entities`.
        quantity: &'static str,
        /// The document's value of that quantity.
        count: usize,
        /// The maximum value.
        limit: usize,
    },
}

impl Error {
    pub(crate) fn invalid_prediction(prediction: &Prediction, reason: impl Into<String>) -> Self {
        Self::InvalidPrediction {
            title: prediction.title.clone(),
            head: prediction.head,
            tail: prediction.tail,
            relation: prediction.relation.clone(),
            reason: reason.into(),
        }
    }
}

// `#[from]` would also make the cause the error's source, and a report would print it twice.
impl From<docrule_miner::Error> for Error {
    fn from(cause: docrule_miner::Error) -> Self {
        Self::Mining(cause)
    }
}
