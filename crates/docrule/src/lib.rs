//! Document-level relation extraction with learned logic rules.
//!
//! This crate re-exports docrule's libraries. [`Training`] trains a model, and a [`Model`] predicts with
//! it and [extracts](Model::extract) facts from raw text. A [`Pipeline`] does the same with options, and
//! with a result for each document.
//!
//! ```
//! use docrule::{Device, Existing, Model, Training, eval::Scorer, recipe, sample};
//!
//! let train = sample::generate(1, 20);
//! let dev = sample::generate(2, 5);
//! let recipe = recipe::load("tiny", &["training.epochs=1"])?;
//! # let temporary_directory = tempfile::tempdir()?;
//! # let directory = &temporary_directory.path().join("model");
//! Training::open(directory, &recipe, [&train, &dev], Existing::Refuse, &Device::Cpu, &mut |_| {})?
//!     .run(&mut |_| {})?;
//!
//! let model = Model::load(directory, &Device::Cpu)?;
//! let predictions = model.predict_all(&dev)?;
//! assert_eq!(Scorer::new(&dev)?.score(&predictions)?.documents, 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate's `examples/` directory has complete programs. [`data`], [`rules`], [`miner`], [`blp`],
//! [`eval`], [`decode`] and [`refine`] are also crates of their own, which build without candle.

pub use candle_core::Device;
pub use docrule_backbone::Architecture;
pub use docrule_blp as blp;
pub use docrule_data as data;
pub use docrule_decode as decode;
pub use docrule_eval as eval;
pub use docrule_miner as miner;
pub use docrule_pipeline::{
    self as pipeline, Component, DeviceError, DocumentPredictions, Download, DownloadProgress,
    Error as PipelineError, LoadOptions, Model, Pipeline, Precision, PredictOptions,
    PredictionMode, UnfinishedRun, compute_blob_id, list_model_files, open_device,
    resolve_encoder_directory,
};
pub use docrule_refine as refine;
pub use docrule_rules as rules;
pub use docrule_train::{
    self as train, Epoch, Error as TrainError, Event, Existing, FittedRefiner, History,
    ImportOptions, Observer, Recipe, Refinement, Training, compute_corpus_digest,
    compute_rules_digest, create_initial_backbone, fit_refiner, import_checkpoint, prepare_rules,
    recipe, sample,
};
