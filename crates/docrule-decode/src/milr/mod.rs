//! MILR's global inference (Fan et al., 2022), which solves one integer linear program per
//! document.
//!
//! It selects the set of facts that the model's scores favor most, subject to each rule holding
//! wherever the model itself accepted that rule's body.
//!
//! ```no_run
//! # use docrule_data::{Document, Margins, Vocabulary};
//! # use docrule_rules::RuleSet;
//! # fn run(rules: &RuleSet, train: &[Document], relations: &Vocabulary, document: &Document, margins: &Margins)
//! # -> Result<(), docrule_decode::Error> {
//! let max_labels = 4;
//! let program = docrule_decode::milr::Program::new(rules, relations, train, max_labels)?;
//! let predictions = program.solve(document, margins)?;
//! # Ok(())
//! # }
//! ```
//!
//! `docrule_miner::mine_paths` mines rules as the paper does.

mod file;
mod grounding;
mod inference;
mod program;

pub use inference::Solution;
pub use program::Program;
