//! Training for docrule's relation extractors: recipes, the epoch loop, checkpoints, and the fitting
//! of the components that follow the backbone.
//!
//! [`Training`] runs a [`Recipe`] in a model directory, which a
//! [`Pipeline`](docrule_pipeline::Pipeline) then loads. Below it, a [`Trainer`] runs any range of
//! optimization steps. The result of a step depends only on the recipe, the data and the step's index,
//! so a run that is resumed from a [`Checkpoint`] ends with the same weights as an uninterrupted one.

mod checkpoint;
mod dataset;
mod digest;
mod error;
mod event;
mod evidence;
mod example;
mod files;
mod fitting;
mod history;
mod import;
mod lock;
mod objective;
pub mod recipe;
mod refinement;
mod replacement;
mod run_directory;
pub mod sample;
mod setup;
mod threshold;
mod trainer;
mod training;

pub use checkpoint::{Checkpoint, write_weights};
pub use digest::{compute_corpus_digest, compute_rules_digest};
pub use error::Error;
pub use event::{Event, Observer};
pub use history::{Epoch, History};
pub use import::{ImportOptions, import_checkpoint};
pub use lock::Existing;
pub use recipe::{LogicMethod, Recipe, Refinement};
pub use refinement::{FittedRefiner, fit_refiner};
pub use setup::{create_initial_backbone, prepare_rules};
pub use trainer::{AppliedStep, Losses, PendingStep, Trainer};
pub use training::Training;
