//! The epoch loop: it trains a backbone, keeps the weights with the best dev F1, and writes checkpoints.

use std::{
    mem,
    path::Path,
    time::{Duration, Instant},
};

use candle_core::{Device, Tensor};
use docrule_backbone::Architecture;
use docrule_data::{Document, Vocabulary};
use docrule_eval::Scorer;
use docrule_pipeline::{load_backbone, load_backbone_with_weights};
use docrule_rules::RuleSet;

use crate::{
    checkpoint::Checkpoint,
    digest::{compute_corpus_digest, compute_rules_digest},
    error::Error,
    event::{Event, Observer},
    fitting::{CompletedRun, Corpora},
    history::{Epoch, History},
    lock::Existing,
    recipe::Recipe,
    run_directory::{RunDirectory, RunState},
    setup::{create_initial_backbone, prepare_rules},
    trainer::Trainer,
};

/// The maximum time between two checkpoints, plus the duration of the step in progress.
const CHECKPOINT_INTERVAL: Duration = Duration::from_mins(5);

/// The number of steps that are queued on a GPU between two synchronizations.
const GPU_STEPS_PER_SYNC: usize = 50;

/// A training run, which holds the lock of its model directory.
///
/// In a new directory, the model can predict once an epoch is saved, and reports that it is
/// [unfinished](docrule_pipeline::Pipeline::get_unfinished_run). A run that replaces a model, or a
/// component of one, leaves that model unchanged until the new one is complete.
pub struct Training<'a> {
    directory: RunDirectory,
    /// `None` if every epoch had already run.
    trainer: Option<Trainer<'a>>,
    state: RunState,
    /// The rules of the rule loss, if the recipe has one.
    rules: Option<RuleSet>,
    /// The weights of the best epoch, until they are written.
    unsaved_best_weights: Option<Vec<(String, Tensor)>>,
    corpora: Corpora<'a>,
    device: Device,
    dev_scorer: Scorer,
}

impl<'a> Training<'a> {
    /// Prepares a run of `recipe` in `model_directory`. `corpora` are the training documents and then the
    /// dev documents. An earlier run in the directory is changed only after the recipe, the corpora and
    /// the encoder have been validated.
    ///
    /// # Errors
    /// Fails if the directory is locked, holds unrelated files, or holds a run that `existing` does not
    /// allow to continue or replace; if the encoder cannot be loaded; or if a corpus is unusable.
    pub fn open(
        model_directory: &Path,
        recipe: &Recipe,
        corpora: [&'a [Document]; 2],
        existing: Existing,
        device: &Device,
        observer: Observer,
    ) -> Result<Self, Error> {
        let [train, dev] = corpora;
        let dev_scorer = Scorer::new(dev)
            .map_err(Error::DevCorpus)?
            .with_train(train);
        check_common_relation(train, dev)?;
        let rules = prepare_rules(recipe, train)?;
        check_output_is_not_input(model_directory, recipe)?;
        let history = History {
            recipe: recipe.clone(),
            corpus_digest: compute_corpus_digest(corpora),
            rules_digest: compute_rules_digest(rules.as_ref().unwrap_or(&RuleSet::default())),
            epochs: Vec::new(),
            is_fitting_pending: true,
        };
        let mut run = Self {
            directory: RunDirectory::open(model_directory, existing)?,
            trainer: None,
            state: RunState::new(history),
            rules,
            unsaved_best_weights: None,
            corpora: Corpora { train, dev },
            device: device.clone(),
            dev_scorer,
        };

        let checkpoint = match existing {
            Existing::Resume => run.directory.resume(&mut run.state, run.corpora)?,
            Existing::Refuse | Existing::Overwrite => None,
        };
        if checkpoint.is_none() && run.state.history.is_finished() {
            return Ok(run);
        }
        let trainer = run.create_trainer(checkpoint.as_ref(), observer)?;
        if checkpoint.is_none() {
            run.directory
                .initialize(&run.state.history, trainer.backbone())?;
        }
        run.directory.write_rules(run.rules.as_ref())?;
        run.trainer = Some(trainer);
        Ok(run)
    }

    /// Runs the remaining epochs, removes the checkpoint, and fits the components that the recipe requires.
    ///
    /// # Errors
    /// Fails if training diverges, if a component cannot be fitted, or if a file cannot be written. The
    /// best weights and the last checkpoint then stay as they were.
    pub fn run(self, observer: Observer) -> Result<History, Error> {
        self.run_until(usize::MAX, observer)
    }

    /// Runs until `epoch_count` epochs are finished, and like [`run`](Self::run) if that is all of them.
    /// The run can be resumed, also from a copy of its directory, and with other `logic` settings if the
    /// rule loss has not begun.
    ///
    /// # Errors
    /// Fails as [`run`](Self::run) does.
    pub fn run_until(mut self, epoch_count: usize, observer: Observer) -> Result<History, Error> {
        if let Some(trainer) = self.trainer.take() {
            let epoch_count = epoch_count.min(self.state.history.recipe.training.epochs);
            self.run_epochs(trainer, epoch_count, observer)?;
        }
        // This also completes a run that was killed after its last epoch.
        if self.state.history.is_finished() {
            let mut completed = CompletedRun {
                directory: self.directory.path(),
                history: &mut self.state.history,
                rules: &self.rules.unwrap_or_default(),
                corpora: self.corpora,
            };
            completed.fit_missing_components(&self.device, observer)?;
            self.directory.commit()?;
        }
        Ok(self.state.history)
    }

    fn create_trainer(
        &self,
        checkpoint: Option<&Checkpoint<RunState>>,
        observer: Observer,
    ) -> Result<Trainer<'a>, Error> {
        let recipe = &self.state.history.recipe;
        let Corpora { train, dev } = self.corpora;
        let backbone = match checkpoint {
            Some(checkpoint) => load_backbone_with_weights(
                self.directory.path(),
                checkpoint.tensors.clone(),
                &self.device,
            )?,
            None => create_initial_backbone(recipe, train, &self.device, observer)?,
        };
        // A dev document that exceeds a limit stops the run now, instead of after the first epoch.
        for document in dev {
            backbone.tokenize(document).map_err(Error::DevDocument)?;
        }
        let rules = self
            .rules
            .as_ref()
            .map_or(&[][..], |rule_set| &rule_set.rules);
        let mut trainer = Trainer::new(backbone, recipe, train, rules)?;
        if let Some(teacher_directory) = &recipe.evidence.teacher {
            trainer = trainer.with_teacher(load_backbone(teacher_directory, &self.device)?)?;
        }
        if let Some(checkpoint) = checkpoint {
            trainer.restore_optimizer(checkpoint)?;
        }
        Ok(trainer)
    }

    fn run_epochs(
        &mut self,
        mut trainer: Trainer,
        epoch_count: usize,
        observer: Observer,
    ) -> Result<(), Error> {
        let steps_per_epoch = trainer.steps_per_epoch();
        let total_step_count = epoch_count * steps_per_epoch;
        let mut finished_step_count =
            self.state.history.epochs.len() * steps_per_epoch + self.state.epoch_step_count;
        let is_dreeam = self.state.history.recipe.backbone == Architecture::Dreeam;
        observer(Event::TrainingStarted {
            finished_step_count,
            total_step_count,
            rule_count: self.rules.as_ref().map(|rule_set| rule_set.rules.len()),
            has_evidence_loss: is_dreeam.then(|| trainer.has_evidence_loss()),
        });
        if finished_step_count >= total_step_count {
            return self.save_progress(&trainer);
        }

        let mut last_save_time = Instant::now();
        while finished_step_count < total_step_count {
            finished_step_count += self.run_next_steps(&mut trainer, finished_step_count)?;
            observer(Event::StepsFinished {
                finished_step_count,
                epoch_number: finished_step_count.div_ceil(steps_per_epoch),
                mean_loss: self.state.epoch_totals.loss / self.state.epoch_step_count as f64,
            });
            let is_epoch_end = self.state.epoch_step_count == steps_per_epoch;
            let is_best = is_epoch_end && self.finish_epoch(&mut trainer)?;
            // On a GPU, saving takes longer than an epoch of a small corpus.
            if (is_epoch_end && self.device.is_cpu())
                || finished_step_count == total_step_count
                || last_save_time.elapsed() > CHECKPOINT_INTERVAL
            {
                self.save_progress(&trainer)?;
                last_save_time = Instant::now();
            }
            if is_epoch_end && let Some(epoch) = self.state.history.epochs.last() {
                observer(Event::EpochFinished { epoch, is_best });
            }
        }
        Ok(())
    }

    /// Runs one step on a CPU, or several of the current epoch on a GPU, and returns their number.
    fn run_next_steps(
        &mut self,
        trainer: &mut Trainer,
        first_step_index: usize,
    ) -> Result<usize, Error> {
        let start_time = Instant::now();
        let max_step_count = if self.device.is_cpu() {
            1
        } else {
            GPU_STEPS_PER_SYNC
        };
        let step_count =
            max_step_count.min(trainer.steps_per_epoch() - self.state.epoch_step_count);
        let totals = &mut self.state.epoch_totals;
        for losses in trainer.run_steps(first_step_index..first_step_index + step_count)? {
            totals.loss += losses.classification;
            totals.rule_loss += losses.rules;
            totals.evidence_loss += losses.evidence;
        }
        totals.seconds += start_time.elapsed().as_secs_f64();
        self.state.epoch_step_count += step_count;
        Ok(step_count)
    }

    /// Scores the weights on the dev corpus, appends the epoch to the history, and returns whether it is the
    /// best so far.
    fn finish_epoch(&mut self, trainer: &mut Trainer) -> Result<bool, Error> {
        let predictions = trainer.predict_dev(self.corpora.dev)?;
        let step_count = mem::take(&mut self.state.epoch_step_count) as f64;
        let totals = mem::take(&mut self.state.epoch_totals);
        let history = &mut self.state.history;
        let number = history.epochs.len() + 1;
        let dev_scores = self
            .dev_scorer
            .score(&predictions)
            .map_err(Error::DevCorpus)?;
        tracing::debug!(number, dev_f1 = dev_scores.f1, "epoch finished");
        history.epochs.push(Epoch {
            number,
            loss: totals.loss / step_count,
            rule_loss: totals.rule_loss / step_count,
            evidence_loss: totals.evidence_loss / step_count,
            seconds: totals.seconds,
            is_on_gpu: !self.device.is_cpu(),
            dev_scores,
        });
        let is_best = history
            .find_best_epoch()
            .is_some_and(|best| best.number == number);
        if is_best {
            let mut weights = trainer.backbone().collect_tensors()?;
            // The tensors share memory with the backbone. On a CPU they are written before the next step.
            if !self.device.is_cpu() {
                for (_, tensor) in &mut weights {
                    *tensor = tensor.copy()?;
                }
            }
            self.unsaved_best_weights = Some(weights);
        }
        Ok(is_best)
    }

    fn save_progress(&mut self, trainer: &Trainer) -> Result<(), Error> {
        self.directory
            .save_progress(&self.state, trainer, self.unsaved_best_weights.take())
    }
}

/// Rejects corpora with disjoint relation names, on which every epoch would have a dev F1 of 0.
fn check_common_relation(train: &[Document], dev: &[Document]) -> Result<(), Error> {
    let collect_relations = |corpus: &[Document]| {
        Vocabulary::sorted(
            corpus
                .iter()
                .flat_map(Document::facts)
                .map(|label| &label.relation),
        )
    };
    let train_relations = collect_relations(train);
    let dev_relations = collect_relations(dev);
    if let Some(train_example) = train_relations.iter().next()
        && let Some(dev_example) = dev_relations.iter().next()
        && dev_relations
            .iter()
            .all(|name| train_relations.get_id(name).is_none())
    {
        return Err(Error::NoCommonRelation {
            train: train_example.to_owned(),
            dev: dev_example.to_owned(),
        });
    }
    Ok(())
}

/// Rejects a `model_directory` that `recipe` reads as its initial model or as its teacher.
fn check_output_is_not_input(model_directory: &Path, recipe: &Recipe) -> Result<(), Error> {
    let inputs = recipe.initial_model.iter().chain(&recipe.evidence.teacher);
    if let Ok(output) = model_directory.canonicalize()
        && inputs
            .flat_map(|input| input.canonicalize())
            .any(|input| input == output)
    {
        let cause = "is the recipe's start or teacher; train into another directory";
        return Err(Error::file(model_directory, cause));
    }
    Ok(())
}
