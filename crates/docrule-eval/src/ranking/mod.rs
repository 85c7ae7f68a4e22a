//! Filtered link prediction: measures how well rules rank the missing entity of a triple.
//!
//! Each test triple yields two queries, one for its subject and one for its object. The rules
//! score every entity from the training triples. The other true answers are filtered out, and tied
//! entities get the mean of their ranks.
//!
//! ```
//! use docrule_data::Triples;
//! use docrule_eval::ranking::{Aggregation, Ranker};
//! use docrule_rules::{Direction, Rule};
//!
//! let train = Triples::from_iter([["ann", "born_in", "peru"]]);
//! let test = Triples::from_iter([["ann", "lives_in", "peru"]]);
//! let rules = [Rule::new("lives_in", &["born_in"], Direction::Forward)];
//! let ranker = Ranker::new(&rules, &train, &test, &[], 5)?;
//! assert_eq!(ranker.test(Aggregation::Max).mrr, 1.0);
//! # Ok::<(), docrule_eval::ranking::Error>(())
//! ```

mod aggregation;
mod error;
mod metrics;
mod predictor;
mod queries;
mod ranker;
mod walk_limit;

pub use aggregation::Aggregation;
pub use error::Error;
pub use metrics::Metrics;
pub use ranker::Ranker;
