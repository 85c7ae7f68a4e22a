//! Mention detection as sequence tagging.

pub mod features;
pub mod tagger;
pub mod tags;
