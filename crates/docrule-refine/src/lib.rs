//! Makes any model's predictions more accurate and consistent, with rules mined from its training
//! set.
//!
//! ```no_run
//! use docrule_data::{Corpus, read_predictions};
//! use docrule_refine::{Options, Refiner};
//!
//! let dev = Corpus::read("dev.json")?;
//! let train = Corpus::read("train.json")?;
//! let predictions = read_predictions("dev-predictions.json".as_ref())?;
//! let (refiner, report) =
//!     Refiner::fit(&predictions, &dev.documents, &train.documents, &Options::default())?;
//! println!("{report}");
//!
//! let document = &Corpus::read("new.json")?.documents[0];
//! let predictions = read_predictions("new-predictions.json".as_ref())?;
//! for change in refiner.explain(document, &predictions)?.changes {
//!     println!("{change}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A refiner processes a document in three steps:
//!
//! 1. It collects *candidate* facts: the model's predictions, the known facts between entities with
//!    the same names, the predictions of a lexical classifier, and what rules derive from those.
//! 2. Two stacked rounds of gradient-boosted trees give each candidate a probability. The second
//!    round's relational features are computed from the first round's probabilities.
//! 3. An integer linear program selects the set of facts with the best expected F1 among those that
//!    satisfy the near-certain rules, which are called *constraints*.
//!
//! [`milr`] is a published alternative that enforces hard rules without a learned classifier.

mod boosting;
mod candidates;
mod competitors;
mod decision;
mod error;
mod explanation;
mod fact;
mod features;
mod file;
mod fit;
mod input;
mod knowledge_base;
mod lexical;
mod limits;
mod name_digest;
mod options;
mod predictions;
mod refiner;
mod relational;
mod report;
mod rule_index;
mod rule_mining;
mod stacking;
mod statistics;
mod validation;

pub use docrule_decode::milr;
pub use error::Error;
pub use explanation::{Action, Change, Reason};
pub use features::Evidence;
pub use options::{KnownFacts, Options};
pub use predictions::PredictionsByTitle;
pub use refiner::{RefinedDocument, Refiner};
pub use report::CrossValidationReport;
