//! Bayesian Logic Programs: grounding, noisy-or inference and proofs.
//!
//! ```
//! use docrule_blp::{Facts, Options, Program};
//!
//! let program = Program::parse("0.77::lives_in(A,B) :- born_in(A,B).  query(lives_in(ann,_)).")?;
//! let mut facts = Facts::default();
//! facts.add("born_in", &["ann", "peru"], 0.5)?;
//!
//! let answers = program.infer(&facts, &Options { proofs: 1, ..Options::default() })?;
//! assert_eq!(answers[0].atom.to_string(), "lives_in(ann,peru)");
//! assert_eq!(answers[0].probability, 0.385);
//! println!("{}", answers[0].proofs[0]);
//! # Ok::<(), docrule_blp::Error>(())
//! ```
//!
//! Programs have ProbLog's distribution semantics. Each ground clause, which is a fact or a ground
//! instance of a rule, has an independent Bernoulli variable that is true with the clause's weight.
//! A possible world is an assignment to these variables. An atom is true in a world if the clauses
//! whose variables are true derive it.
//!
//! [`Program::infer`] grounds the clauses that the queries and the evidence depend on, removes the
//! deterministic atoms, and splits the rest into connected components. It compiles each component
//! to binary decision diagrams (BDDs) within a budget, and samples the atoms that exceed the
//! budget. Budgets count steps, not seconds, so a seed gives the same answers on any number of
//! threads.

mod adjacency;
mod answer;
mod bounds;
mod builtins;
mod compile;
mod components;
mod documents;
mod error;
mod exact;
mod facts;
mod ground_clause;
mod grounding;
mod marginals;
mod name_table;
mod network;
mod observation;
mod options;
mod program;
mod proof;
mod proof_search;
mod sampling;
mod scc;
mod singleton_variables;
mod symbols;
mod tuple;
mod world_set;

pub use answer::{Answer, InferenceMethod};
pub use documents::DocumentFacts;
pub use error::Error;
pub use facts::Facts;
pub use options::Options;
pub use program::Program;
pub use proof::{Proof, ProofStep, StepKind};
pub use singleton_variables::SingletonVariable;
