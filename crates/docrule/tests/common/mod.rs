//! Helpers that the integration tests share.
#![allow(dead_code, reason = "each test binary uses only some of the helpers")]

use std::{collections::BTreeMap, fmt::Display, fs, path::Path};

use docrule::{
    Device, Existing, History, Observer, Pipeline, PredictionMode, TrainError, Training,
    data::{Document, Prediction, RawText},
    recipe, sample,
};

/// The configuration of a training run with the `tiny` recipe. Each `with_` method returns a modified copy.
#[derive(Clone)]
pub struct TestRun {
    pub train: Vec<Document>,
    pub dev: Vec<Document>,
    overrides: Vec<String>,
    existing: Existing,
    epoch_limit: usize,
}

impl TestRun {
    /// Returns a run on sample documents that starts in a new directory, and runs all epochs.
    pub fn new(train_count: usize, dev_count: usize, overrides: &[&str]) -> Self {
        Self {
            train: sample::generate(1, train_count),
            dev: sample::generate(2, dev_count),
            overrides: overrides.iter().map(ToString::to_string).collect(),
            existing: Existing::Refuse,
            epoch_limit: usize::MAX,
        }
    }

    pub fn with_overrides(&self, overrides: &[&str]) -> Self {
        let mut run = self.clone();
        run.overrides
            .extend(overrides.iter().map(ToString::to_string));
        run
    }

    pub fn with_train(&self, train: &[Document]) -> Self {
        Self {
            train: train.to_vec(),
            ..self.clone()
        }
    }

    pub fn with_existing(&self, existing: Existing) -> Self {
        Self {
            existing,
            ..self.clone()
        }
    }

    pub fn with_epoch_limit(&self, epoch_limit: usize) -> Self {
        Self {
            epoch_limit,
            ..self.clone()
        }
    }

    pub fn open(&self, directory: &Path) -> Result<Training<'_>, TrainError> {
        let recipe = recipe::load("tiny", &self.overrides)?;
        Training::open(
            directory,
            &recipe,
            [&self.train, &self.dev],
            self.existing,
            &Device::Cpu,
            &mut |_| {},
        )
    }

    pub fn run(&self, directory: &Path) -> Result<History, TrainError> {
        self.run_with_observer(directory, &mut |_| {})
    }

    pub fn run_with_observer(
        &self,
        directory: &Path,
        observer: Observer,
    ) -> Result<History, TrainError> {
        self.open(directory)?.run_until(self.epoch_limit, observer)
    }

    /// Trains in a temporary directory, and returns the loaded model.
    pub fn train_pipeline(&self) -> Pipeline {
        let directory = tempfile::tempdir().unwrap();
        self.run(directory.path()).unwrap();
        load_pipeline(directory.path())
    }
}

pub fn load_pipeline(directory: &Path) -> Pipeline {
    Pipeline::load(directory, &Device::Cpu).unwrap()
}

/// Returns every possible fact of `documents` with its unrefined score, which is never an empty list.
pub fn predict_candidates(pipeline: &Pipeline, documents: &[Document]) -> Vec<Prediction> {
    let mode = PredictionMode::Candidates { min_score: 0.0 };
    let candidates = pipeline.predict_all(documents, &mode.into()).unwrap();
    assert!(!candidates.is_empty());
    candidates
}

pub fn convert_to_raw_text(document: &Document) -> RawText {
    let text = Vec::from_iter(document.words.iter())
        .join(" ")
        .replace(" .", ".");
    RawText::new(&document.title, text)
}

/// Returns the content of every file in `directory` by name. It panics on a subdirectory.
pub fn read_files(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                fs::read(entry.path()).unwrap(),
            )
        })
        .collect()
}

/// Replaces `from` by `to` in the text file at `path`, which must contain it.
pub fn replace_in_file(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from), "{} lacks {from}", path.display());
    fs::write(path, text.replace(from, to)).unwrap();
}

#[track_caller]
pub fn assert_error_contains<T>(result: Result<T, impl Display>, expected: &str) {
    let Err(error) = result else {
        panic!("expected an error with {expected:?}");
    };
    let message = error.to_string();
    assert!(message.contains(expected), "{message}");
}
