//! Fits the components that follow the last epoch, and decides when each must be fitted again.

use std::path::Path;

use candle_core::Device;
use docrule_backbone::Architecture;
use docrule_data::{Document, Margins};
use docrule_decode::milr::Program;
use docrule_eval::EndToEndScorer;
use docrule_logire::Logire;
use docrule_pipeline::{
    Component, ComponentKind, Fusion, LoadOptions, Manifest, Pipeline, PredictOptions,
    directory::{
        DETECTOR_CONFIG_FILE, DETECTOR_WEIGHTS_FILE, FUSION_FILE, LOGIRE_FILE, MILR_FILE,
        REFINER_FILE, write_versioned_json,
    },
};
use docrule_rules::RuleSet;
use docrule_text::{DetectorFitOptions, MentionDetector};
use rayon::prelude::*;

use crate::{
    checkpoint::write_weights,
    error::Error,
    event::{Event, Observer},
    history::History,
    recipe::{LogicMethod, Recipe, Refinement},
    refinement::{FittedRefiner, fit_refiner},
    threshold::tune_fusion_threshold,
};

/// The fitted components, in the order of fitting. Each of the first four is fitted to the output of those
/// before it. The mention detector is independent, and comes last because predicting does not need it.
pub const FITTED_KINDS: [ComponentKind; 5] = [
    ComponentKind::Fusion,
    ComponentKind::Logire,
    ComponentKind::Milr,
    ComponentKind::Refiner,
    ComponentKind::MentionDetector,
];

/// The documents of a run.
#[derive(Clone, Copy)]
pub struct Corpora<'a> {
    pub train: &'a [Document],
    pub dev: &'a [Document],
}

/// Returns whether a run with `recipe` on `corpora` has a component of this `kind`.
fn is_required(kind: ComponentKind, recipe: &Recipe, corpora: Corpora) -> bool {
    let has_evidence = |document: &Document| {
        document.has_sentences()
            && document
                .facts()
                .iter()
                .any(|label| !label.evidence.is_empty())
    };
    match kind {
        ComponentKind::Backbone => true,
        ComponentKind::MentionDetector => recipe.mentions.is_enabled,
        ComponentKind::Fusion => {
            recipe.backbone == Architecture::Dreeam
                && recipe.evidence.is_fusion_enabled
                && (recipe.evidence.teacher.is_some() || corpora.train.iter().any(has_evidence))
                && corpora.dev.iter().any(Document::has_sentences)
        }
        ComponentKind::Logire => recipe.logic.method == LogicMethod::Logire,
        ComponentKind::Milr => recipe.logic.method == LogicMethod::Milr,
        ComponentKind::Refiner => recipe.refinement != Refinement::None,
    }
}

/// Returns whether changing the recipe from `stored` to `requested` invalidates the component `kind`, or
/// one to whose output it was fitted.
pub fn is_outdated(
    kind: ComponentKind,
    stored: &Recipe,
    requested: &Recipe,
    corpora: Corpora,
) -> bool {
    let has_fusion = |recipe| is_required(ComponentKind::Fusion, recipe, corpora);
    let has_logic_component =
        |recipe: &Recipe| matches!(recipe.logic.method, LogicMethod::Logire | LogicMethod::Milr);
    let is_fusion_outdated = has_fusion(stored) != has_fusion(requested);
    let is_logic_outdated = is_fusion_outdated
        || (stored.logic != requested.logic
            && (has_logic_component(stored) || has_logic_component(requested)));
    match kind {
        ComponentKind::Backbone => false,
        ComponentKind::MentionDetector => stored.mentions != requested.mentions,
        ComponentKind::Fusion => is_fusion_outdated,
        ComponentKind::Logire | ComponentKind::Milr => is_logic_outdated,
        ComponentKind::Refiner => is_logic_outdated || stored.refinement != requested.refinement,
    }
}

/// A run whose last epoch has finished, so that its weights are final.
pub struct CompletedRun<'a> {
    pub directory: &'a Path,
    pub history: &'a mut History,
    /// The rules of the rule loss, which MILR also decodes with.
    pub rules: &'a RuleSet,
    pub corpora: Corpora<'a>,
}

impl CompletedRun<'_> {
    /// Fits each component that the recipe requires and the directory lacks. Until all are fitted, the
    /// history and the manifest mark the run as unfinished.
    pub fn fit_missing_components(
        &mut self,
        device: &Device,
        observer: Observer,
    ) -> Result<(), Error> {
        // No component is inserted before an existing refiner, which may be the user's own.
        let has_refiner = ComponentKind::Refiner.is_stored_in(self.directory);
        let missing_kinds = Vec::from_iter(FITTED_KINDS.into_iter().filter(|&kind| {
            is_required(kind, &self.history.recipe, self.corpora)
                && !kind.is_stored_in(self.directory)
                && (kind == ComponentKind::MentionDetector || !has_refiner)
        }));
        if !missing_kinds.is_empty() {
            // This also removes the checksums of the missing components from the manifest.
            self.write_status(true)?;
            let options = LoadOptions {
                load_refiner: false,
                load_mention_detector: false,
            };
            let mut pipeline = Pipeline::load_with_options(self.directory, device, &options)?;
            for kind in missing_kinds {
                self.fit_component(kind, &mut pipeline, observer)?;
                self.write_manifest()?;
            }
        }
        self.write_status(false)
    }

    fn write_status(&mut self, is_fitting_pending: bool) -> Result<(), Error> {
        self.history.is_fitting_pending = is_fitting_pending;
        self.history.write(self.directory)?;
        self.write_manifest()
    }

    fn write_manifest(&self) -> Result<(), Error> {
        let precision = self.history.recipe.training.precision;
        let manifest =
            Manifest::scan_directory(self.directory, precision, self.history.get_unfinished_run())?;
        Ok(manifest.write(self.directory)?)
    }

    /// Fits one component and writes its files. It joins `pipeline` if later components depend on it.
    fn fit_component(
        &self,
        kind: ComponentKind,
        pipeline: &mut Pipeline,
        observer: Observer,
    ) -> Result<(), Error> {
        let _span = tracing::debug_span!("fit_component", ?kind).entered();
        let component = match kind {
            ComponentKind::Backbone => unreachable!("the epoch loop trains the backbone"),
            ComponentKind::Fusion => self.fit_fusion(pipeline, observer)?,
            ComponentKind::Logire => self.fit_logire(pipeline, observer)?,
            ComponentKind::Milr => self.fit_milr(pipeline, observer)?,
            ComponentKind::Refiner => return self.fit_refiner(pipeline, observer),
            ComponentKind::MentionDetector => return self.fit_mention_detector(pipeline, observer),
        };
        pipeline.insert_component(component);
        Ok(())
    }

    fn fit_fusion(&self, pipeline: &Pipeline, observer: Observer) -> Result<Component, Error> {
        observer(Event::FittingStarted(FUSION_FILE));
        let best = tune_fusion_threshold(pipeline, self.corpora.dev)?;
        let is_enabled = self
            .history
            .find_best_epoch()
            .is_none_or(|epoch| best.f1 > epoch.dev_scores.f1);
        observer(Event::FusionFitted {
            f1: best.f1,
            is_enabled,
        });
        let fusion = Fusion {
            threshold: is_enabled.then_some(best.threshold),
        };
        write_versioned_json(&self.directory.join(FUSION_FILE), &fusion)?;
        Ok(Component::Fusion(fusion))
    }

    fn fit_logire(&self, pipeline: &Pipeline, observer: Observer) -> Result<Component, Error> {
        observer(Event::FittingStarted(LOGIRE_FILE));
        let compute_margins = |documents| -> Result<Vec<Margins>, Error> {
            let results = pipeline.score(documents, &PredictOptions::default());
            results
                .into_iter()
                .map(|scores| Ok(scores?.margins))
                .collect()
        };
        let Corpora { train, dev } = self.corpora;
        let recipe = &self.history.recipe;
        let logire = Logire::fit(
            (train, &compute_margins(train)?),
            (dev, &compute_margins(dev)?),
            pipeline.relations(),
            &recipe.logic.logire,
            recipe.seed,
        )?;
        logire.write(&self.directory.join(LOGIRE_FILE))?;
        Ok(Component::Logire(logire.into()))
    }

    fn fit_milr(&self, pipeline: &Pipeline, observer: Observer) -> Result<Component, Error> {
        observer(Event::FittingStarted(MILR_FILE));
        let max_labels = pipeline.backbone().config().settings.max_labels;
        let program = Program::new(
            self.rules,
            pipeline.relations(),
            self.corpora.train,
            max_labels,
        )?;
        program.write(&self.directory.join(MILR_FILE))?;
        Ok(Component::Milr(program.into()))
    }

    fn fit_refiner(&self, pipeline: &Pipeline, observer: Observer) -> Result<(), Error> {
        let Corpora { train, dev } = self.corpora;
        let recipe = &self.history.recipe;
        match fit_refiner(pipeline, train, dev, recipe.refinement, recipe.seed) {
            Ok(Some(FittedRefiner { refiner, report })) => {
                refiner.write(&self.directory.join(REFINER_FILE))?;
                observer(Event::RefinerFitted(&report));
            }
            Ok(None) => {}
            // The model is usable without a refiner, also if a dev document exceeds MILR's limits.
            Err(error @ (Error::Refine(_) | Error::Pipeline(docrule_pipeline::Error::Milr(_)))) => {
                observer(Event::RefinerSkipped(&error));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Trains a mention detector on the frozen encoder, writes it, and scores it on the dev corpus.
    fn fit_mention_detector(&self, pipeline: &Pipeline, observer: Observer) -> Result<(), Error> {
        let Corpora { train, dev } = self.corpora;
        let recipe = &self.history.recipe;
        let backbone = pipeline.backbone();
        let engine = pipeline.select_engine(&PredictOptions::default());
        let options = DetectorFitOptions {
            layer_fraction: recipe.mentions.layer_fraction,
            epoch_count: recipe.mentions.epochs,
            seed: recipe.seed,
        };
        let report_progress = &mut |finished_step_count, total_step_count| {
            observer(Event::MentionDetectorProgress {
                finished_step_count,
                total_step_count,
            })
        };
        let detector = MentionDetector::fit(backbone, engine, train, options, report_progress)?;
        // The configuration is the marker file, so it is written last.
        write_weights(
            &self.directory.join(DETECTOR_WEIGHTS_FILE),
            &detector.tensors(),
        )?;
        write_versioned_json(
            &self.directory.join(DETECTOR_CONFIG_FILE),
            detector.config(),
        )?;

        let mut scorer = EndToEndScorer::new(dev).map_err(Error::DevCorpus)?;
        for documents in dev.chunks(2 * rayon::current_num_threads()) {
            let results: Vec<_> = documents
                .par_iter()
                .map(|document| detector.detect_entities(document, backbone, engine))
                .collect();
            for detected in results {
                scorer.add_document(&detected?).map_err(Error::DevCorpus)?;
            }
        }
        observer(Event::MentionDetectorFitted(&scorer.compute_scores()));
        Ok(())
    }
}
