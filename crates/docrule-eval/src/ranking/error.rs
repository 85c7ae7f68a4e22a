//! Errors in link prediction.

use docrule_rules::MAX_WALK_COUNT;

/// The rules cannot be evaluated on the triples.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No usable rule has the relation of a test triple as its head.
    #[error(
        "no forward rule without types leads from relations of the training triples to one of the \
         test triples; were the rules mined from these triples?"
    )]
    NoRuleApplies,
    /// The test triples and the training triples have no entity in common.
    #[error(
        "no entity of the test triples is in the training triples; do both name them in the \
         same way?"
    )]
    NoSharedEntity,
    /// A rule of more than three atoms has too many paths to enumerate.
    #[error(
        "`{rule}` has about {walk_count:.0e} paths in the training triples, and the limit for a \
         body of more than 3 atoms is {MAX_WALK_COUNT:.0e}"
    )]
    RuleTooLong {
        /// The text of the rule.
        rule: String,
        /// An upper bound on the number of its paths that the queries need.
        walk_count: usize,
    },
}
