//! Mines logic rules from documents and knowledge graphs.
//!
//! ```no_run
//! use docrule_data::Corpus;
//! use docrule_miner::{Options, mine};
//!
//! let corpus = Corpus::read("dwie/train_annotated.json")?;
//! let options = Options { max_length: 2, k: 0.9, eta: 0.9, ..Options::default() };
//! let rules = mine(&corpus.documents, &options)?;
//! for rule in &rules.rules {
//!     println!("{:.3}  {rule}", rule.strength());
//! }
//! rules.write_json("rules.json".as_ref())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`mine_facts`] takes [`Facts`], which come from a knowledge graph, or from a [`FactsBuilder`]
//! that streams a corpus too large for memory:
//!
//! ```
//! use docrule_data::Triples;
//! use docrule_miner::{Facts, Learner, Options, mine_facts};
//!
//! let triples = Triples::from_iter([["ann", "born_in", "peru"], ["ann", "lives_in", "peru"]]);
//! let options = Options { learner: Learner::Confidence, ..Options::default() };
//! let rules = mine_facts(&Facts::from_triples(triples), &options)?.rules;
//! assert!(rules.iter().any(|rule| rule.to_string() == "lives_in(A,B) <= born_in(A,B)"));
//! # Ok::<(), docrule_miner::Error>(())
//! ```
//!
//! [`score_rules`] scores hand-written rules, and [`shards`] distributes mining across machines.
//! [`mine_paths`] implements the miner of MILR.

mod constants;
mod counts;
mod error;
mod examples;
mod facts;
mod fitness;
mod milr;
mod mining;
mod online;
mod options;
mod parallel;
mod selection;
pub mod shards;
mod support;
mod template;

pub use counts::Counts;
pub use error::Error;
pub use examples::{Example, Examples, NamedFact, find_examples};
pub use facts::{Facts, FactsBuilder};
pub use fitness::compute_beta_fitness;
pub use milr::mine_paths;
pub use mining::{mine, mine_facts, score_rules};
pub use options::{Learner, Options};
