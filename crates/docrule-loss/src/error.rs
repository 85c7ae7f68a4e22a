//! The error type of the consistency losses.

/// The reason why a [`ConsistencyLoss`](crate::ConsistencyLoss) cannot be created or computed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The loss does not support a rule.
    #[error("the rule {rule} cannot be used in training: {reason}")]
    UnsupportedRule {
        /// The rule, in its display form.
        rule: String,
        /// The property of the rule that is not supported.
        reason: String,
    },
    /// A rule has too many groundings in a document.
    #[error(
        "rule bodies of {body_length} atoms have too many groundings among {entity_count} entities"
    )]
    TooManyGroundings {
        /// The number of atoms in the longest rule body.
        body_length: usize,
        /// The number of entities in the document.
        entity_count: usize,
    },
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
}
