//! The error type, and the quoting of statements in its messages.

use docrule_rules::problog::{Clause, Evidence, Position, Query, SyntaxError};

/// The maximum number of observations that one message quotes.
const MAX_QUOTED_OBSERVATIONS: usize = 6;

/// An error in parsing, validating, grounding or solving a program.
///
/// Messages quote clauses and evidence with their line and column, if those are known.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not valid ProbLog syntax.
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    /// A clause is not range-restricted.
    #[error("{clause} is unsafe: the variable {variable} occurs in no positive atom of its body")]
    UnsafeClause {
        /// The quoted clause.
        clause: String,
        /// The variable that no positive atom binds.
        variable: String,
    },
    /// A statement, a fact, a prediction or an option is invalid.
    #[error("{input}: {reason}")]
    InvalidInput {
        /// A description of the invalid input.
        input: String,
        /// The requirement that the input violates.
        reason: String,
    },
    /// A statement needs a built-in or library predicate of ProbLog that is not implemented.
    #[error("{statement}: the built-in or library predicate {predicate} is not supported")]
    UnsupportedBuiltin {
        /// The quoted clause, evidence or query.
        statement: String,
        /// The predicate, as `name/arity`.
        predicate: String,
    },
    /// A variable that occurs once in its statement has the name of a constant.
    #[error(
        "{statement}: {name} is read as a variable, because it starts with a capital letter; write \
         '{name}' for the constant of that name, or _{name} for a variable"
    )]
    VariableNamedAsConstant {
        /// The quoted clause or query.
        statement: String,
        /// The name of the variable.
        name: String,
    },
    /// A ground atom depends on its own negation.
    #[error("negation is not stratified: {atom} depends on its own negation through {clause}")]
    NotStratified {
        /// The ground atom.
        atom: String,
        /// The quoted clause that negates the atom.
        clause: String,
    },
    /// The evidence has probability 0.
    #[error("impossible evidence: no world has {}", join_observations(evidence))]
    ImpossibleEvidence {
        /// The quoted observations that cannot all be true.
        evidence: Vec<String>,
    },
    /// Sampling used all of [`Options::max_sampling_steps`](crate::Options::max_sampling_steps)
    /// before any sample satisfied the evidence.
    #[error(
        "the evidence is impossible or too rare: no sample satisfied {}",
        join_observations(evidence)
    )]
    EvidenceNotSatisfied {
        /// The quoted observations that the samples had to satisfy.
        evidence: Vec<String>,
    },
    /// The ground program exceeded [`Options::ground_limit`](crate::Options::ground_limit).
    #[error("grounding exceeded its limit of {limit} at {clause}; use a more specific query")]
    GroundingLimitExceeded {
        /// The value of the limit.
        limit: usize,
        /// The quoted clause that was being grounded.
        clause: String,
    },
    /// The proof search exceeded its step limit.
    #[error("there are too many proofs to rank; use a more specific query")]
    ProofSearchLimitExceeded,
}

impl Error {
    pub(crate) fn invalid_input(input: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::InvalidInput {
            input: input.into(),
            reason: reason.into(),
        }
    }
}

fn join_observations(observations: &[String]) -> String {
    let quoted_count = observations.len().min(MAX_QUOTED_OBSERVATIONS);
    let quoted = observations[..quoted_count].join(" and ");
    match observations.len() - quoted_count {
        0 => quoted,
        omitted_count => format!("{quoted} and {omitted_count} more observations"),
    }
}

pub(crate) fn quote_clause(clause: &Clause) -> String {
    append_position(format!("`{clause}`"), clause.position)
}

pub(crate) fn quote_evidence(evidence: &Evidence) -> String {
    let text = format!("`evidence({},{})`", evidence.atom, evidence.is_true);
    append_position(text, evidence.position)
}

pub(crate) fn quote_query(query: &Query) -> String {
    append_position(format!("`query({})`", query.atom), query.position)
}

fn append_position(text: String, position: Position) -> String {
    if position == Position::default() {
        text
    } else {
        format!("{text} ({position})")
    }
}
