//! Optimization steps: the gradient of a batch's loss, and the update that applies it.

use std::{iter, ops::Range, path::Path};

use candle_core::Tensor;
use docrule_backbone::{Architecture, Backbone, ForwardContext, split_into_batches};
use docrule_data::{Document, Prediction};
use docrule_kernels::{AdamW, AdamWConfig, Engine};
use docrule_loss::{ConsistencyLoss, Threshold};
use docrule_pipeline::{Pipeline, PredictOptions};
use docrule_rules::Rule;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::{
    checkpoint::{Checkpoint, write_checkpoint},
    dataset::Dataset,
    error::Error,
    objective::{LossKind, LossTerm, Objective},
    recipe::{ClassificationLoss, LogicMethod, Recipe, TrainingSettings},
    threshold::tune_global_threshold,
};

/// The maximum number of tokens in a micro-batch on a GPU. A CPU gains nothing from batching and encodes
/// one document at a time, so that its memory does not grow with the batch size.
const GPU_TOKEN_BUDGET: usize = 32_000;

/// The maximum number of pair chunks whose graphs are held at once, which bounds the memory of a step.
/// A batch of ordinary documents has only a few.
const MAX_HELD_CHUNKS: usize = 8;

/// The maximum number of words whose examples are cached, which is about 10,000 of DocRED's documents
/// and 140 MB.
const MAX_CACHED_WORDS: usize = 2_000_000;

/// Trains a backbone on a corpus, one batch at a time.
pub struct Trainer<'a> {
    /// The backbone that is being trained, with no other component.
    pipeline: Pipeline,
    teacher: Option<Backbone>,
    recipe: Recipe,
    engine: Engine,
    dataset: Dataset<'a>,
    /// The order of the examples in the most recently used epoch.
    epoch_order: Option<EpochOrder>,
    consistency_loss: ConsistencyLoss,
    optimizer: AdamW,
}

struct EpochOrder {
    epoch_index: usize,
    example_indices: Vec<usize>,
}

/// A step whose gradients are accumulated in the backbone's parameters, and not yet applied.
#[must_use = "the gradients stay in the parameters until `Trainer::apply_gradients` consumes them"]
pub struct PendingStep {
    step_index: usize,
    example_indices: Vec<usize>,
    loss_terms: Vec<LossTerm>,
}

/// A step whose update is applied or queued, and whose losses are still on the device.
#[must_use = "only `Trainer::download_losses` detects divergence"]
pub struct AppliedStep {
    step: PendingStep,
    squared_gradient_norm: Tensor,
}

/// The unweighted losses of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    /// The classification loss, as a mean over what the recipe's `training.average` names.
    pub classification: f64,
    /// The rule loss: BCBR's as a mean over documents, and MILR's over pairs. It is 0 until it begins.
    pub rules: f64,
    /// DREEAM's evidence loss, as a mean over pairs with a relation, or with a teacher over all pairs.
    pub evidence: f64,
}

impl<'a> Trainer<'a> {
    /// Validates the `train` documents and creates the optimizer. `rules` are those of the rule loss.
    /// Documents with fewer than two entities have no pair to learn from, and are skipped.
    ///
    /// # Errors
    /// Fails if `recipe` is invalid, if `train` has no labelled relation, or if a document is unlabelled,
    /// exceeds a limit or has a relation that `backbone` does not.
    pub fn new(
        mut backbone: Backbone,
        recipe: &Recipe,
        train: &'a [Document],
        rules: &[Rule],
    ) -> Result<Self, Error> {
        recipe.validate()?;
        let settings = &recipe.training;
        backbone.freeze_lower_layers(settings.frozen_layer_count)?;
        let has_global_threshold = settings.loss == ClassificationLoss::Binary;
        backbone.set_threshold(has_global_threshold.then(|| backbone.threshold().unwrap_or(0.0)));
        let relations = &backbone.config().relations;
        let consistency_loss = match recipe.logic.method {
            LogicMethod::Milr => {
                ConsistencyLoss::new_milr(rules, relations, recipe.logic.milr.margins)?
            }
            _ => ConsistencyLoss::new(rules, relations, get_loss_threshold(&backbone))?,
        };
        let dataset = Dataset::new(train, &backbone, MAX_CACHED_WORDS)?;
        for document in dataset.documents() {
            consistency_loss.check_grounding_count(document.entities.len())?;
        }
        let engine = settings.precision.select_engine(backbone.device());
        let optimizer = create_optimizer(&backbone, settings, dataset.example_count(), engine)?;
        Ok(Self {
            pipeline: Pipeline::new(backbone, settings.precision),
            teacher: None,
            recipe: recipe.clone(),
            engine,
            dataset,
            epoch_order: None,
            consistency_loss,
            optimizer,
        })
    }

    /// Makes the pair attention of `teacher` the target of the evidence loss, instead of the labels'
    /// evidence. The teacher encodes each batch along with the student, so its output is never stored.
    ///
    /// # Errors
    /// Fails if `teacher` has another architecture, tokenizer, settings or entity types.
    pub fn with_teacher(mut self, teacher: Backbone) -> Result<Self, Error> {
        let student_config = self.backbone().config();
        let teacher_config = teacher.config();
        let is_compatible = teacher_config.architecture == student_config.architecture
            && teacher_config.settings == student_config.settings
            && teacher_config.entity_types == student_config.entity_types
            && teacher.tokenizer().to_json()? == self.backbone().tokenizer().to_json()?;
        if !is_compatible {
            return Err(Error::InvalidSetting {
                key: "evidence.teacher",
                expected: "a model with this one's backbone, tokenizer, [model] settings and entity types",
            });
        }
        self.teacher = Some(teacher);
        Ok(self)
    }

    /// Returns a pipeline that predicts with the current weights.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Returns the backbone with its current weights.
    pub fn backbone(&self) -> &Backbone {
        self.pipeline.backbone()
    }

    /// Returns whether the evidence loss is active: the backbone is DREEAM, the loss has a positive weight,
    /// and there is gold evidence or a teacher.
    pub fn has_evidence_loss(&self) -> bool {
        self.backbone().config().architecture == Architecture::Dreeam
            && self.recipe.evidence.weight > 0.0
            && (self.teacher.is_some() || self.dataset.has_evidence())
    }

    /// Returns the number of steps in one pass over the corpus.
    pub fn steps_per_epoch(&self) -> usize {
        self.dataset
            .example_count()
            .div_ceil(self.recipe.training.batch_size)
    }

    /// Computes and applies the gradients of the steps with `step_indices`, counted from 0 across epochs,
    /// and returns the losses of each. It synchronizes with a GPU only after the last step.
    ///
    /// # Errors
    /// Fails if a tensor operation fails, or with [`Error::Diverged`].
    pub fn run_steps(&mut self, step_indices: Range<usize>) -> Result<Vec<Losses>, Error> {
        let is_on_cpu = self.backbone().device().is_cpu();
        let mut steps = Vec::with_capacity(step_indices.len());
        for step_index in step_indices {
            let mut run_step = || {
                let step = self.compute_gradients(step_index)?;
                self.apply_gradients(step)
            };
            // On a rayon worker, each of the step's many parallel loops starts without a thread switch.
            steps.push(if is_on_cpu {
                rayon::scope(|_| run_step())
            } else {
                run_step()
            }?);
        }
        self.download_losses(&steps)
    }

    /// Runs the forward and backward passes of the batch of step `step_index`, and adds the gradients to
    /// those that the backbone's parameters hold. The weights do not change.
    ///
    /// # Errors
    /// Fails if a tensor operation fails, as when a GPU runs out of memory.
    pub fn compute_gradients(&mut self, step_index: usize) -> Result<PendingStep, Error> {
        let _span = tracing::trace_span!("compute_gradients", step_index).entered();
        let example_indices = self.load_batch(step_index)?;
        let batch = self.dataset.get_examples(&example_indices);
        let settings = &self.recipe.training;
        let dropout_seed = self.create_rng(2 * step_index + 1).next_u64();
        let mut context = ForwardContext::for_training(self.engine, settings.dropout, dropout_seed)
            .with_head_dropout(settings.head_dropout);
        let mut objective = Objective {
            recipe: &self.recipe,
            backbone: self.backbone(),
            teacher: self.teacher.as_ref(),
            consistency_loss: &self.consistency_loss,
            engine: self.engine,
            batch: &batch,
            rule_weight: self.compute_rule_weight(step_index),
            max_held_chunks: MAX_HELD_CHUNKS,
            has_evidence_loss: self.has_evidence_loss(),
            loss_terms: Vec::new(),
        };
        let token_budget = if self.backbone().device().is_cpu() {
            0
        } else {
            GPU_TOKEN_BUDGET
        };
        for micro_batch in
            split_into_batches(&batch, token_budget, |example| example.input.token_count())
        {
            objective.backpropagate(micro_batch, &mut context)?;
        }
        Ok(PendingStep {
            step_index,
            loss_terms: objective.loss_terms,
            example_indices,
        })
    }

    /// Clips the accumulated gradients, updates the weights at the learning rates of `step`, and clears the
    /// gradients. If they are not finite, the weights do not change.
    ///
    /// # Errors
    /// Fails if a tensor operation fails.
    pub fn apply_gradients(&mut self, step: PendingStep) -> Result<AppliedStep, Error> {
        let _span = tracing::trace_span!("apply_gradients", step.step_index).entered();
        let squared_gradient_norm = self.optimizer.step(step.step_index + 1)?;
        Ok(AppliedStep {
            step,
            squared_gradient_norm,
        })
    }

    /// Returns the losses of each of `steps`, with one transfer from the device.
    ///
    /// # Errors
    /// Fails with [`Error::Diverged`] for the first step whose gradient was not finite.
    pub fn download_losses(&self, steps: &[AppliedStep]) -> Result<Vec<Losses>, Error> {
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let scalars = Vec::from_iter(steps.iter().flat_map(|applied| {
            let terms = applied.step.loss_terms.iter().map(|term| &term.value);
            terms.chain([&applied.squared_gradient_norm])
        }));
        let mut values = Tensor::stack(&scalars, 0)?
            .to_vec1::<f32>()?
            .into_iter()
            .map(f64::from);
        let mut step_losses = Vec::with_capacity(steps.len());
        for AppliedStep { step, .. } in steps {
            let mut losses = Losses::default();
            for (term, value) in step.loss_terms.iter().zip(&mut values) {
                match term.kind {
                    LossKind::Classification => losses.classification += value,
                    LossKind::Rules => losses.rules += value,
                    LossKind::Evidence => losses.evidence += value,
                }
            }
            let squared_gradient_norm = values.next();
            if !squared_gradient_norm.is_some_and(f64::is_finite) {
                let indices = step.example_indices.iter();
                return Err(Error::Diverged {
                    step: step.step_index + 1,
                    titles: indices
                        .map(|&index| self.dataset.documents()[index].title.clone())
                        .collect(),
                });
            }
            step_losses.push(losses);
        }
        Ok(step_losses)
    }

    /// Predicts the facts of the `dev` documents. A backbone with a global threshold first tunes it on them.
    ///
    /// # Errors
    /// Fails with the error of the first document that cannot be scored.
    pub fn predict_dev(&mut self, dev: &[Document]) -> Result<Vec<Prediction>, Error> {
        if self.backbone().threshold().is_none() {
            return Ok(self.pipeline.predict_all(dev, &PredictOptions::default())?);
        }
        let predictions = tune_global_threshold(&mut self.pipeline, dev)?;
        self.consistency_loss
            .set_threshold(get_loss_threshold(self.pipeline.backbone()));
        Ok(predictions)
    }

    /// Writes the weights, the optimizer's moments and `metadata` atomically to `path`.
    ///
    /// # Errors
    /// Fails if the file cannot be written.
    pub fn write_checkpoint(&self, path: &Path, metadata: &impl Serialize) -> Result<(), Error> {
        let mut tensors = self.backbone().collect_tensors()?;
        tensors.extend(self.optimizer.named_moments());
        write_checkpoint(path, &tensors, metadata)
    }

    /// Restores the optimizer's moments from `checkpoint`, whose weights the backbone must already have.
    ///
    /// # Errors
    /// Fails if a moment is missing from the checkpoint or has another shape.
    pub fn restore_optimizer<M>(&mut self, checkpoint: &Checkpoint<M>) -> Result<(), Error> {
        for (name, moment) in self.optimizer.named_moments() {
            let stored = checkpoint.tensors.get(&name);
            let Some(stored) = stored.filter(|stored| stored.dims() == moment.dims()) else {
                let cause = format!("it has no {name} of shape {:?}", moment.dims());
                return Err(Error::file(&checkpoint.path, cause));
            };
            moment.slice_set(&stored.to_device(moment.device())?, 0, 0)?;
        }
        Ok(())
    }

    /// Caches the examples in the batch of step `step_index`, and returns their indices.
    fn load_batch(&mut self, step_index: usize) -> Result<Vec<usize>, Error> {
        let batch_size = self.recipe.training.batch_size;
        let epoch_index = step_index / self.steps_per_epoch();
        let first_position = step_index % self.steps_per_epoch() * batch_size;
        let cached_order = self
            .epoch_order
            .take()
            .filter(|order| order.epoch_index == epoch_index);
        let order = cached_order.unwrap_or_else(|| self.shuffle_examples(epoch_index));
        let remaining = &self.epoch_order.insert(order).example_indices[first_position..];
        self.dataset
            .prefetch_examples(remaining, batch_size, self.pipeline.backbone())?;
        Ok(remaining.iter().copied().take(batch_size).collect())
    }

    fn shuffle_examples(&self, epoch_index: usize) -> EpochOrder {
        let mut example_indices = Vec::from_iter(0..self.dataset.example_count());
        example_indices.shuffle(&mut self.create_rng(2 * epoch_index));
        EpochOrder {
            epoch_index,
            example_indices,
        }
    }

    /// Returns the weight of the rule loss at step `step_index`: 0 before the loss begins, and then a linear
    /// warmup to the recipe's weight.
    fn compute_rule_weight(&self, step_index: usize) -> f64 {
        let logic = &self.recipe.logic;
        let first_step_index =
            self.recipe.count_epochs_without_rule_loss() * self.steps_per_epoch();
        let total_step_count = self.recipe.training.epochs * self.steps_per_epoch();
        let warmup_step_count =
            logic.warmup_fraction * (total_step_count - first_step_index) as f64;
        let elapsed_step_count = (step_index + 1).saturating_sub(first_step_index) as f64;
        let peak_weight = match logic.method {
            LogicMethod::Milr => logic.milr.weight,
            _ => logic.weight,
        };
        peak_weight * (elapsed_step_count / warmup_step_count.max(1.0)).min(1.0)
    }

    /// Returns an independent random stream of the recipe's seed. Even streams shuffle the epochs, and odd
    /// streams seed the dropout of the steps.
    fn create_rng(&self, stream: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.recipe.seed);
        rng.set_stream(stream as u64 + 1);
        rng
    }
}

fn create_optimizer(
    backbone: &Backbone,
    settings: &TrainingSettings,
    example_count: usize,
    engine: Engine,
) -> Result<AdamW, Error> {
    let config = AdamWConfig {
        step_count: settings.epochs * example_count.div_ceil(settings.batch_size),
        warmup_fraction: settings.warmup_fraction,
        max_gradient_norm: settings.max_gradient_norm,
        weight_decay: settings.weight_decay,
    };
    let learning_rates = iter::repeat_n(
        settings.encoder_learning_rate,
        backbone.encoder_parameter_count(),
    )
    .chain(iter::repeat(settings.head_learning_rate));
    Ok(AdamW::new(
        backbone.parameters().iter().zip(learning_rates),
        config,
        engine,
    )?)
}

/// Returns the threshold from which the rule loss measures the margins of `backbone`.
fn get_loss_threshold(backbone: &Backbone) -> Threshold {
    backbone
        .threshold()
        .map_or(Threshold::FirstColumn, Threshold::Fixed)
}
