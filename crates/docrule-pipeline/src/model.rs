//! A pipeline with default options.

use std::path::Path;

use candle_core::Device;
use docrule_data::{Document, Extraction, Prediction, RawText};

use crate::{error::Error, options::PredictOptions, pipeline::Pipeline};

/// A trained model: the shortest way to use a [`Pipeline`], with default [`PredictOptions`].
pub struct Model {
    pipeline: Pipeline,
}

impl Model {
    /// Loads the model in `directory`, and puts its backbone on `device`.
    ///
    /// # Errors
    /// Fails if `directory` holds no model, or if a file is missing, corrupt or from another model.
    pub fn load(directory: &Path, device: &Device) -> Result<Self, Error> {
        Pipeline::load(directory, device).map(Self::from)
    }

    /// Returns the underlying pipeline, which takes options and has a result for each document.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Returns the facts of all `documents`, in their order. Labels are not read.
    ///
    /// # Errors
    /// Fails with the error of the first document that cannot be processed.
    pub fn predict_all(&self, documents: &[Document]) -> Result<Vec<Prediction>, Error> {
        self.pipeline
            .predict_all(documents, &PredictOptions::default())
    }

    /// Returns the entities and facts of one raw text.
    ///
    /// ```no_run
    /// # use candle_core::Device;
    /// # use docrule_data::RawText;
    /// # use docrule_pipeline::Model;
    /// let model = Model::load("model".as_ref(), &Device::Cpu)?;
    /// let extraction = model.extract(&RawText::new("note", "Ada was born in Kelby."))?;
    /// for fact in &extraction.facts {
    ///     let [head, tail] = extraction.ends(fact);
    ///     println!("{} {} {}: {}", head.name, fact.relation, tail.name, fact.support());
    /// }
    /// # Ok::<(), docrule_pipeline::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails if `text` exceeds a limit, if a mention that it supplies is invalid, or if it supplies none
    /// and the model has no mention detector.
    pub fn extract(&self, text: &RawText) -> Result<Extraction, Error> {
        self.extract_all(std::slice::from_ref(text))?.remove(0)
    }

    /// Returns the result of [`extract`](Self::extract) for each of `texts`, faster than separate calls.
    ///
    /// # Errors
    /// The outer result is always `Ok`. A text that fails has its error at its index.
    pub fn extract_all(&self, texts: &[RawText]) -> Result<Vec<Result<Extraction, Error>>, Error> {
        Ok(self.pipeline.extract(texts, &PredictOptions::default()))
    }
}

impl From<Pipeline> for Model {
    fn from(pipeline: Pipeline) -> Self {
        Self { pipeline }
    }
}
