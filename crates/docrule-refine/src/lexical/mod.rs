//! A logistic regression over the lexical features of every entity pair, fitted on the training
//! set.
//!
//! It is far weaker than a neural model, but it makes different errors, covers the whole document,
//! and ranks the facts of a model that gives no scores.

mod classifier;
mod features;
mod training;

pub(crate) use classifier::{LexicalClassifier, LexicalPrediction, WeightEntry};
pub(crate) use features::LexicalDocument;
pub(crate) use training::{LabelledDocument, fit_lexical_classifier};
