//! Errors in scoring predictions.

/// The gold corpus is invalid or does not match the predictions, so any score would be misleading.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A gold document has no list of labels.
    #[error("the gold document {title:?} is unlabelled, so nothing can be scored against it")]
    Unlabelled {
        /// The title of the first unlabelled document.
        title: String,
    },
    /// No document of the gold corpus has a fact.
    #[error("the gold corpus is unlabelled: none of its {document_count} documents has a fact")]
    NoFacts {
        /// The number of gold documents.
        document_count: usize,
    },
    /// Two gold documents have the same title.
    #[error("two gold documents have the title {title:?}, so predictions for it are ambiguous")]
    DuplicateTitle {
        /// The duplicate title.
        title: String,
    },
    /// Predictions refer to documents that are not in the gold corpus.
    #[error(
        "{unknown_count} of {prediction_count} predictions are for documents that the gold corpus \
         lacks, such as {example:?}: are they for another split?"
    )]
    UnknownTitles {
        /// The number of predictions with an unknown title.
        unknown_count: usize,
        /// The number of all predictions.
        prediction_count: usize,
        /// The first unknown title.
        example: String,
    },
    /// An extraction does not correspond to exactly one gold document.
    #[error("the extraction of {id:?} cannot be scored: {cause}")]
    Extraction {
        /// The id of the extraction's text.
        id: String,
        /// The reason for the mismatch.
        cause: &'static str,
    },
    /// A prediction has an entity index that is out of range for its document.
    #[error(
        "prediction {prediction_number}: entity index {index} is out of range: \
         {title:?} has {entity_count} entities, counted from 0"
    )]
    EntityOutOfRange {
        /// The 1-based position of the prediction in its list.
        prediction_number: usize,
        /// The title of the prediction's document.
        title: String,
        /// The invalid entity index.
        index: usize,
        /// The number of entities in the document.
        entity_count: usize,
    },
}
