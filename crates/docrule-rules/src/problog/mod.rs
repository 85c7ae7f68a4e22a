//! ProbLog's syntax: function-free clauses with probabilities, evidence and queries.
//!
//! ```
//! use docrule_rules::problog;
//!
//! let program = problog::parse("0.77::lives_in(A,B) :- born_in(A,B).  query(lives_in(ann,_)).")?;
//! assert_eq!(program.clauses[0].probability, Some(0.77));
//! assert_eq!(program.queries[0].atom.to_string(), "lives_in(ann,_)");
//! # Ok::<(), problog::SyntaxError>(())
//! ```
//!
//! Clauses, literals, atoms and terms display as text that [`parse`] reads back.
//! [`read_program`](crate::read_program) reads a program from a file.

mod ast;
mod display;
mod error;
mod lexer;
mod number;
mod parser;

pub use ast::{
    Atom, Clause, ENTITY_TYPE_PREDICATE, Evidence, Literal, Position, Program, Query, Term,
};
pub use error::SyntaxError;
pub use number::canonicalize_number;
pub use parser::parse;
