//! Inference with a trained docrule model.
//!
//! A [`Pipeline`] is a backbone and a list of optional [`Component`]s, which a [`Manifest`] in the model
//! directory lists. It runs them in this order:
//!
//! | stage | input | output |
//! |---|---|---|
//! | mention detector ([`Pipeline::extract`] only) | raw text | a document with entities |
//! | backbone | a document | a margin for each relation of each entity pair |
//! | fusion, LogiRE | margins | adjusted margins |
//! | MILR, or else top-k decoding | margins | facts |
//! | refiner | facts and rejected candidates | facts with calibrated probabilities |
//!
//! ```no_run
//! use docrule_data::RawText;
//! use docrule_pipeline::{Pipeline, PredictOptions, open_device};
//!
//! let pipeline = Pipeline::load("model".as_ref(), &open_device("auto")?)?;
//! let texts = [RawText::new("note", "Ada was born in Kelby.")];
//! for extraction in pipeline.extract(&texts, &PredictOptions::default()) {
//!     println!("{} facts", extraction?.facts.len());
//! }
//! # Ok::<(), docrule_pipeline::Error>(())
//! ```
//!
//! # Threads
//!
//! A pipeline is `Send + Sync`, and any number of threads can share one, with no environment variable
//! set. Its work runs on rayon's current thread pool, and its results do not depend on other callers.
//!
//! candle runs elementwise operations on large tensors in a second pool. That pool serves one caller at
//! a time, and its tasks take no lock and never call rayon, so it cannot deadlock with the first. Its
//! workers spin briefly after each operation; `CANDLE_NUM_THREADS=1` disables it, which saves some CPU
//! time on a busy machine and changes no result.

mod checksum;
mod component;
mod device;
pub mod directory;
mod download;
mod error;
mod extract;
mod hub;
mod manifest;
mod model;
mod options;
mod pipeline;
mod precision;
mod predict;
mod storage;

pub use component::{Component, ComponentKind, Fusion};
pub use device::open_device;
pub use directory::list_model_files;
pub use download::{Download, DownloadObserver, DownloadProgress, compute_blob_id, encode_hex};
pub use error::{DeviceError, Error};
pub use hub::resolve_encoder_directory;
pub use manifest::{Manifest, ManifestEntry, UnfinishedRun};
pub use model::Model;
pub use options::{LoadOptions, PredictOptions, PredictionMode};
pub use pipeline::Pipeline;
pub use precision::Precision;
pub use predict::DocumentPredictions;
pub use storage::{load_backbone, load_backbone_with_weights, write_backbone_config};
