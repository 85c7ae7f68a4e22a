//! TAC KBP slot filling, with inference by Bayesian Logic Programs (Bentor et al., 2013).
//!
//! ```
//! use docrule_kbp::{Policy, Reasoner, Response, Setup, merge};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("response.tsv");
//! std::fs::write(&path, "Q1\tper:origin\trun\tD1\tPeruvian\t10-17\t0-2\t0-30\t0.9\n")?;
//!
//! let setup = Setup::built_in();
//! let response = Response::read(&path, &setup.slots)?;
//! let inferences = Reasoner::new(&setup, setup.rules.clone())?.infer(&response, &[])?;
//! let merged = merge(&response, &inferences, &Policy::PreferInferences, &setup);
//! assert_eq!(merged.accepted[0].fill.filler, "Peru");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The terms are those of the task. A *query* names an entity, a *slot* is one of its attributes,
//! such as `per:spouse`, and a *filler* is a value of a slot. A *fill* is a filler with its
//! confidence and provenance, and a *response* is a system's fills for all queries.
//!
//! A [`Setup`] holds the task's configuration files. [`learn_rules`] mines rules from a knowledge
//! graph, a [`Reasoner`] applies them, and [`RuleWeights`] record how often each rule was correct
//! on assessed responses. An [`AnswerKey`] scores a response. With the `fill` feature, a
//! `SlotFiller` answers queries from documents, through any `Extractor`.

mod answer_key;
mod error;
#[cfg(feature = "fill")]
mod fill;
mod gazetteer;
mod inference;
mod learn;
mod mapping;
mod merge;
mod names;
mod premise;
mod provenance;
mod query;
mod reasoner;
mod response;
mod score;
mod setup;
mod slots;
mod table;
mod type_filter;
mod weight_fitting;
mod weights;

pub use answer_key::{AnswerKey, MatchingOptions};
pub use error::{Error, SkippedQuery};
#[cfg(feature = "fill")]
pub use fill::{DocumentIndex, Extractor, RetrievalLimits, SlotFiller, SlotFillingResults};
pub use gazetteer::Gazetteer;
pub use inference::{Inference, InferenceResults};
pub use learn::{default_learning_options, learn_rules};
pub use mapping::Mapping;
pub use merge::{MergedResponse, Policy, merge};
pub use provenance::Provenance;
pub use query::{Query, read_queries, write_queries};
pub use reasoner::Reasoner;
pub use response::{Fill, Response, ResponseRow};
pub use score::{ResponseScore, SlotList};
pub use setup::Setup;
pub use slots::{Slot, Slots};
pub use type_filter::{MappedFact, MappedFacts};
pub use weights::{RuleCounts, RuleWeights};
