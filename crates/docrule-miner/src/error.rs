//! Errors in mining.

/// The options are invalid, or are incompatible with each other or with the facts.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A threshold option is outside the range from 0 to 1.
    #[error("{name} is {value}; it must be a fraction from 0 to 1")]
    InvalidFraction {
        /// The name of the option.
        name: &'static str,
        /// The value of the option.
        value: f64,
    },
    /// The named size or count option is zero.
    #[error("{0} must be at least 1")]
    ZeroOption(&'static str),
    /// A body of `max_length` atoms does not fit into the miner's 64-bit encoding.
    #[error("max_length is {max_length}, but with {relation_count} relations the limit is {limit}")]
    MaxLengthTooLarge {
        /// The requested maximum number of atoms.
        max_length: usize,
        /// The number of relations in the facts.
        relation_count: usize,
        /// The largest supported `max_length` for that number of relations.
        limit: usize,
    },
    /// Bodies of more than three atoms need their paths enumerated, and there are too many paths.
    #[error(
        "these facts have about {path_count:.0e} paths of {max_length} steps, and the limit for \
         more than 3 steps is {limit:.0e}; lower max_length"
    )]
    TooManyPaths {
        /// The requested maximum number of atoms.
        max_length: usize,
        /// An upper bound on the number of paths of that length.
        path_count: f64,
        /// The maximum number of paths that the miner enumerates.
        limit: f64,
    },
    /// A rule to be scored has more than three atoms, and too many paths to enumerate.
    #[error(
        "`{rule}` has about {path_count:.0e} paths in these facts, and the limit for a body of \
         more than 3 atoms is {limit:.0e}"
    )]
    RuleTooLong {
        /// The text of the rule.
        rule: String,
        /// An upper bound on the number of paths of its body.
        path_count: f64,
        /// The maximum number of paths that the miner enumerates.
        limit: f64,
    },
    /// The input has no facts other than self-loops.
    #[error(
        "there is no fact between two different entities to learn from; is the input labelled?"
    )]
    NoFacts,
    /// The option `typed` was set for triples.
    #[error("typed rules need a corpus, because triples have no entity types")]
    TypesRequireCorpus,
    /// The option `constants` was set for a corpus.
    #[error(
        "rules with constants need triples, because a corpus's entities are local to their document"
    )]
    ConstantsRequireTriples,
    /// For the described input or learner, per-shard counts do not sum to those of a single run.
    #[error("{0} cannot be mined in shards")]
    UnsupportedInShards(&'static str),
    /// The summed counts were computed for a different list of candidates.
    #[error("there are {sum_count} sums for {candidate_count} candidates")]
    CandidateCountMismatch {
        /// The number of candidate rules.
        candidate_count: usize,
        /// The number of summed counts.
        sum_count: usize,
    },
}
