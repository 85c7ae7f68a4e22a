//! Metrics for relation extraction: F1, Ign F1, Logic, evidence F1, slices, end-to-end scores and
//! link prediction.
//!
//! ```no_run
//! use docrule_data::{Corpus, read_predictions};
//! use docrule_eval::Scorer;
//!
//! let dev = Corpus::read("dev.json")?;
//! let train = Corpus::read("train.json")?;
//! let scorer = Scorer::new(&dev.documents)?.with_train(&train.documents);
//! println!("{}", scorer.score(&read_predictions("predictions.json".as_ref())?)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`ScorerBuilder`] and [`Tally`] compute the same scores from streams that are too large for
//! memory. A tally also scores each relation and slice. [`EndToEndScorer`] scores extractions from
//! raw text, and [`ranking`] scores link prediction. [`find_best_threshold`] finds the score
//! threshold with the highest F1.

mod breakdown;
mod end_to_end;
mod error;
mod evidence;
mod gold;
mod logic;
mod metrics;
pub mod ranking;
mod scorer;
mod scores;
mod slices;
mod tally;
mod threshold;

pub use breakdown::{Breakdown, SubsetScores};
pub use end_to_end::{EndToEndScorer, EndToEndScores};
pub use error::Error;
pub use metrics::PrecisionRecallF1;
pub use scorer::{IgnDefinition, Scorer, ScorerBuilder};
pub use scores::Scores;
pub use tally::Tally;
pub use threshold::{BestThreshold, LabelledScore, ThresholdPlacement, find_best_threshold};
