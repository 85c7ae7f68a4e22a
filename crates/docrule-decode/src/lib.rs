//! Decodes a model's relation scores into predictions.
//!
//! ```
//! use docrule_data::{Margins, Vocabulary};
//! use docrule_decode::{DecodeOptions, decode_top_k};
//!
//! // Two entities form two ordered pairs, and each pair has one margin per relation.
//! let relations = Vocabulary::from_iter(["born_in", "lives_in"]);
//! let margins = Margins::new(2, 2, vec![0.5, 2.0, -3.0, -1.0]);
//! let options = DecodeOptions { max_labels: 1, min_candidate_score: None };
//! let facts = decode_top_k(&margins, &relations, options);
//! assert_eq!(facts.len(), 1);
//! assert_eq!(relations.get_name(facts[0].relation), "lives_in");
//! ```
//!
//! A *margin* is a relation's logit minus the decision threshold. [`decode_top_k`] decodes each
//! entity pair independently, and [`milr`] decodes a whole document under hard rules, with a solver
//! from [`ilp`]. Both return numeric [`DecodedFact`]s, which [`DocumentScores::to_predictions`]
//! converts to named predictions.

mod error;
mod fact;
pub mod ilp;
pub mod milr;
mod scores;
mod top_k;

pub use error::Error;
pub use fact::{DecodedFact, sigmoid};
pub use scores::{DocumentScores, PairEvidence, validate_margins};
pub use top_k::{DecodeOptions, decode_top_k, find_top_k_cutoff, label_top_k};
