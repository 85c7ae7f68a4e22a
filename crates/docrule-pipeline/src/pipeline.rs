//! A backbone with its list of components: construction, loading and accessors.

use std::path::Path;

use candle_core::Device;
use docrule_backbone::Backbone;
use docrule_data::{Document, Vocabulary};
use docrule_kernels::Engine;
use docrule_refine::Refiner;

use crate::{
    component::{Component, ComponentKind},
    directory::resolve_model_directory,
    error::Error,
    manifest::{Manifest, UnfinishedRun},
    options::{LoadOptions, PredictOptions},
    precision::Precision,
    storage::ModelReader,
};

/// Returns the first component of a pipeline that is the given variant of [`Component`].
macro_rules! find_component {
    ($pipeline:expr, $variant:ident) => {
        $pipeline
            .components()
            .iter()
            .find_map(|component| match component {
                Component::$variant(value) => Some(value),
                _ => None,
            })
    };
}
pub(crate) use find_component;

/// A trained model in memory: a backbone, and the optional components that were fitted to it.
///
/// A pipeline does not access its directory after loading, and threads can share it.
pub struct Pipeline {
    backbone: Backbone,
    /// At most one component of each kind, in ascending order of kind.
    components: Vec<Component>,
    precision: Precision,
    unfinished_run: Option<UnfinishedRun>,
}

impl Pipeline {
    /// Creates a pipeline that has only a backbone, and predicts at `precision` by default.
    pub fn new(backbone: Backbone, precision: Precision) -> Self {
        Self {
            backbone,
            components: Vec::new(),
            precision,
            unfinished_run: None,
        }
    }

    /// Loads the model in `directory` with all of its components, and puts the backbone on `device`.
    /// Nothing is written to `directory`.
    ///
    /// # Errors
    /// Fails if `directory` holds no model, or if a file is missing, corrupt or from another model.
    pub fn load(directory: &Path, device: &Device) -> Result<Self, Error> {
        Self::load_with_options(directory, device, &LoadOptions::default())
    }

    /// Loads the model in `directory` without the components that `options` exclude.
    ///
    /// # Errors
    /// Fails as [`load`](Self::load) does.
    pub fn load_with_options(
        directory: &Path,
        device: &Device,
        options: &LoadOptions,
    ) -> Result<Self, Error> {
        let _span = tracing::debug_span!("load", ?directory).entered();
        let directory = &resolve_model_directory(directory)?;
        // The manifest is read first, so that a run that ends meanwhile cannot make the weights of an
        // earlier epoch look final.
        let manifest = &Manifest::read(directory)?;
        let (backbone, components) = ModelReader {
            directory,
            manifest,
        }
        .read_model(device, options)?;
        Ok(Self {
            backbone,
            components,
            precision: manifest.precision,
            unfinished_run: manifest.unfinished_run,
        })
    }

    /// Adds `component`, or replaces the one of the same kind. It must have been fitted to this backbone.
    pub fn insert_component(&mut self, component: Component) {
        match self
            .components
            .binary_search_by_key(&component.kind(), Component::kind)
        {
            Ok(index) => self.components[index] = component,
            Err(index) => self.components.insert(index, component),
        }
    }

    /// Sets the backbone's global decision threshold, on the scale of logits. With `None`, the threshold
    /// of each entity pair is its own logit for no relation.
    pub fn set_threshold(&mut self, threshold: Option<f32>) {
        self.backbone.set_threshold(threshold);
    }

    /// Returns the backbone.
    pub fn backbone(&self) -> &Backbone {
        &self.backbone
    }

    /// Returns the optional components, in the order in which they run.
    pub fn components(&self) -> &[Component] {
        &self.components
    }

    /// Returns whether the pipeline has a component of this `kind`.
    pub fn has_component(&self, kind: ComponentKind) -> bool {
        kind == ComponentKind::Backbone
            || self
                .components
                .iter()
                .any(|component| component.kind() == kind)
    }

    /// Returns whether the pipeline can find mentions. Otherwise each raw text must supply its own.
    pub fn has_mention_detector(&self) -> bool {
        self.has_component(ComponentKind::MentionDetector)
    }

    /// Returns the refiner, if the pipeline has one.
    pub fn refiner(&self) -> Option<&Refiner> {
        find_component!(self, Refiner).map(Box::as_ref)
    }

    /// Returns the precision that applies unless [`PredictOptions::precision`] overrides it.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Returns the engine that computes the backbone's forward pass under `options`.
    pub fn select_engine(&self, options: &PredictOptions) -> Engine {
        let precision = options.precision.unwrap_or(self.precision);
        precision.select_engine(self.backbone.device())
    }

    /// Returns the progress of the model's training run if that run is unfinished. Such a model can
    /// predict, but less accurately than the finished one will.
    pub fn get_unfinished_run(&self) -> Option<UnfinishedRun> {
        self.unfinished_run
    }

    /// Returns the relations that the model can predict.
    pub fn relations(&self) -> &Vocabulary {
        &self.backbone.config().relations
    }

    /// Returns the entity types that the model was trained on.
    pub fn entity_types(&self) -> &Vocabulary {
        &self.backbone.config().entity_types
    }

    /// Returns the type of each mention in `document` that the backbone would use but was not trained
    /// on. The model misses many facts of such entities.
    pub fn find_unknown_types<'a>(&self, document: &'a Document) -> impl Iterator<Item = &'a str> {
        let config = self.backbone.config();
        let mentions = document.entities.iter().flat_map(|entity| &entity.mentions);
        let entity_types = mentions.map(|mention| mention.entity_type.as_str());
        entity_types.filter(move |entity_type| {
            config.uses_entity_types() && config.entity_types.get_id(entity_type).is_none()
        })
    }

    /// Checks `document` against the backbone's limits, at the cost of tokenizing it.
    ///
    /// # Errors
    /// Fails if the document has too many tokens or entities, or an invalid mention.
    pub fn validate_document(&self, document: &Document) -> Result<(), Error> {
        self.backbone.tokenize(document)?;
        Ok(())
    }
}
