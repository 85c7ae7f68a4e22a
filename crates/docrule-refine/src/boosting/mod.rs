//! Gradient-boosted decision trees for binary classification.

mod training;
mod tree;

pub(crate) use training::{BoostingConfig, fit_trees};
pub(crate) use tree::{Tree, add_tree_outputs};
