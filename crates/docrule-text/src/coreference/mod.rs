//! Coreference resolution: clusters the distinct names of a document into entities.

pub mod model;
pub mod names;
pub mod pair_features;
