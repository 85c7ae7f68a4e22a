//! Integer linear programs (ILPs) over binary variables.
//!
//! ```
//! use docrule_decode::ilp::IntegerProgram;
//!
//! // Variable 0 implies variable 1, and the two together have a negative cost.
//! let mut program = IntegerProgram::new(vec![-3.0, 1.0]);
//! program.add_clause(&[0], Some(1));
//! assert_eq!(program.solve().values, [true, true]);
//! ```
//!
//! MILR and the refiner both decode with [`IntegerProgram::solve`]. It is exact within a
//! deterministic work budget, and returns a feasible assignment when the budget runs out.

mod program;
mod solver;
#[cfg(test)]
mod tests;

pub use program::{Assignment, IntegerProgram};
