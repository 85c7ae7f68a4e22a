//! Converts raw text to a document with words, sentences, mentions and entities.
//!
//! Every step is learned from the corpus that a model was trained on, so that the model's input
//! matches its training data. A [`MentionDetector`] is fitted once, on the hidden states of the first
//! layers of the model's frozen encoder. An [`Annotator`] then splits a text into words by that
//! corpus's conventions, tags its mentions, and clusters them into entities. The mentions, entity
//! types and entity keys that the input provides are kept.
//!
//! Most programs use this crate through `Model::extract` in the `docrule` crate.

mod annotator;
mod canonical_name;
mod coreference;
mod detector;
mod error;
mod fit;
mod lexicon;
mod line_breaks;
mod pre_tokenizer;
mod tagging;

pub use annotator::{AnnotatedText, Annotator};
pub use detector::{DetectorConfig, MentionDetector};
pub use error::Error;
pub use fit::DetectorFitOptions;

use docrule_kernels::Engine;

/// The detector's networks are small, so they run on the CPU whatever the encoder's device.
const ENGINE: Engine = Engine::Int16;
