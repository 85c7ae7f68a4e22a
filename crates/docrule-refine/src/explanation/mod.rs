//! Explanations of the facts that a refiner adds and removes.

mod change;
mod description;
mod explainer;

pub use change::{Action, Change, Reason};
pub(crate) use explainer::Explainer;
