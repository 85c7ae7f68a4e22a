//! Writes the predictions of an experiment's runs, and scores them.

use std::path::PathBuf;

use anyhow::Context;
use docrule::{
    Architecture, Device, History, LoadOptions, Pipeline, PredictOptions, Refinement, TrainError,
    pipeline::Component,
};
use docrule_cli::print_status;
use docrule_data::{read_predictions, write_predictions};
use docrule_eval::{Scorer, Scores};
use serde::Serialize;

use super::{
    experiment::{Experiment, System},
    run::Run,
};
use crate::{dataset::splits::Split, framework::Framework};

/// One way of refining a run's predictions. Only the best recipe has the refined ones.
struct PredictionVariant {
    refinement: Refinement,
    file_suffix: &'static str,
    /// The label of the best recipe's row.
    label: &'static str,
}

const UNREFINED: PredictionVariant = PredictionVariant {
    refinement: Refinement::None,
    file_suffix: "",
    label: "best recipe, unrefined",
};
const REFINED: PredictionVariant = PredictionVariant {
    refinement: Refinement::Rules,
    file_suffix: "-rules",
    label: "best recipe, refined, no known facts",
};
const REFINED_WITH_FACTS: PredictionVariant = PredictionVariant {
    refinement: Refinement::RulesAndFacts,
    file_suffix: "-facts",
    label: "best recipe, refined, with known facts",
};

/// One row of the tables.
#[derive(Serialize)]
pub struct SystemResult {
    #[serde(rename = "system")]
    pub label: String,
    /// The system's position in the paper's grid, or `None` for the best recipe.
    #[serde(rename = "cell")]
    pub grid_cell: Option<(Architecture, Framework)>,
    #[serde(rename = "weight")]
    pub loss_weight: Option<f64>,
    /// False if another λ was better on dev.
    #[serde(rename = "chosen")]
    pub is_selected: bool,
    pub runs: Vec<RunResult>,
}

/// The result of one seed.
#[derive(Serialize)]
pub struct RunResult {
    #[serde(rename = "model")]
    model_directory: String,
    pub encoder: String,
    pub seed: u64,
    #[serde(rename = "epochs")]
    pub epoch_count: usize,
    /// The epoch that was best on dev.
    best_epoch: usize,
    /// The time of all training steps, shared ones included.
    pub seconds: f64,
    #[serde(rename = "gpu")]
    pub is_on_gpu: bool,
    /// The dev F1 before fusion, MILR's program, LogiRE or a refiner.
    pub network_f1: f64,
    pub dev: Scores,
    pub test: Option<Scores>,
}

/// A run to train, and the splits to predict with it.
#[derive(PartialEq)]
struct Job {
    run_index: usize,
    splits: &'static [Split],
}

const DEV_ONLY: &[Split] = &[Split::Dev];

impl Experiment<'_> {
    /// Trains and scores every system. Of a system's values of λ, only the best on dev is scored on test.
    pub fn train_and_score(&self, scores_test: bool) -> anyhow::Result<Vec<SystemResult>> {
        let scores_test = scores_test && !self.dataset.get_documents(Split::Test).is_empty();
        let final_splits = if scores_test {
            &[Split::Dev, Split::Test]
        } else {
            DEV_ONLY
        };
        self.run_prediction_jobs(&self.plan_training_jobs(final_splits))?;

        let mut results = Vec::new();
        for system in &self.systems {
            let is_selected = self.select_loss_weight(system)? == system.loss_weight;
            if is_selected {
                let jobs = self.list_unfinished_jobs(&system.run_indices, final_splits);
                self.run_prediction_jobs(&jobs)?;
            }
            results.push(SystemResult {
                label: system.format_label(),
                grid_cell: Some((system.backbone, system.framework)),
                loss_weight: system.loss_weight,
                is_selected,
                runs: self.score_runs(
                    &system.run_indices,
                    &UNREFINED,
                    is_selected && scores_test,
                )?,
            });
        }
        for variant in [UNREFINED, REFINED, REFINED_WITH_FACTS] {
            let has_predictions = |&index: &usize| {
                self.build_predictions_path(&self.runs[index], Split::Dev, &variant)
                    .exists()
            };
            if !self.best_run_indices.is_empty()
                && self.best_run_indices.iter().all(has_predictions)
            {
                results.push(SystemResult {
                    label: variant.label.into(),
                    grid_cell: None,
                    loss_weight: None,
                    is_selected: true,
                    runs: self.score_runs(&self.best_run_indices, &variant, scores_test)?,
                });
            }
        }
        Ok(results)
    }

    /// Lists the jobs that train every unfinished run. A system whose λ is still to be selected predicts only dev.
    fn plan_training_jobs(&self, final_splits: &'static [Split]) -> Vec<Job> {
        let mut jobs = self.list_unfinished_jobs(&self.best_run_indices, final_splits);
        for system in &self.systems {
            let has_one_weight = self.list_weight_variants(system).count() == 1;
            let splits = if has_one_weight {
                final_splits
            } else {
                DEV_ONLY
            };
            jobs.extend(self.list_unfinished_jobs(&system.run_indices, splits));
        }
        // Shared epochs get jobs of their own, so that no worker waits for another to start them.
        let shared_jobs: Vec<Job> = jobs
            .iter()
            .filter_map(|job| self.list_pending_lineage(job.run_index).last())
            .filter(|index| !self.best_run_indices.contains(index))
            .filter(|index| {
                self.systems
                    .iter()
                    .all(|system| !system.run_indices.contains(index))
            })
            .map(|run_index| Job {
                run_index,
                splits: &[],
            })
            .collect();
        jobs.extend(shared_jobs);
        // Ancestors come first, and a seed is finished before the next one starts.
        jobs.sort_by_key(|job| {
            let seed = self.runs[job.run_index].recipe.seed;
            let seed_order = self.runs.iter().position(|run| run.recipe.seed == seed);
            (
                seed_order,
                self.count_ancestors(job.run_index),
                job.run_index,
            )
        });
        jobs.dedup();
        jobs
    }

    /// Lists a job for each run that lacks predictions for one of `splits`.
    fn list_unfinished_jobs(&self, run_indices: &[usize], splits: &'static [Split]) -> Vec<Job> {
        let is_finished = |run_index: usize| {
            let is_best = self.best_run_indices.contains(&run_index);
            let last_variant = if is_best {
                REFINED_WITH_FACTS
            } else {
                UNREFINED
            };
            let run = &self.runs[run_index];
            splits.iter().all(|&split| {
                self.build_predictions_path(run, split, &last_variant)
                    .exists()
            })
        };
        run_indices
            .iter()
            .filter(|&&run_index| !is_finished(run_index))
            .map(|&run_index| Job { run_index, splits })
            .collect()
    }

    /// Yields the systems that differ from `system` at most in λ.
    fn list_weight_variants(&self, system: &System) -> impl Iterator<Item = &System> {
        self.systems.iter().filter(|other| {
            other.backbone == system.backbone && other.framework == system.framework
        })
    }

    /// Returns the λ with the best total dev F1 over seeds, among the variants of `system`.
    fn select_loss_weight(&self, system: &System) -> anyhow::Result<Option<f64>> {
        let mut best_f1 = f64::NEG_INFINITY;
        let mut best_weight = None;
        for variant in self.list_weight_variants(system) {
            let mut total_f1 = 0.0;
            for &index in &variant.run_indices {
                total_f1 += self
                    .score_predictions(&self.runs[index], Split::Dev, &UNREFINED)?
                    .f1;
            }
            if total_f1 >= best_f1 {
                best_f1 = total_f1;
                best_weight = variant.loss_weight;
            }
        }
        Ok(best_weight)
    }

    fn run_prediction_jobs(&self, jobs: &[Job]) -> anyhow::Result<()> {
        self.run_parallel_jobs(jobs, |job, device| {
            self.train_run(job.run_index, device)?;
            if job.splits.is_empty() {
                return Ok(());
            }
            self.write_run_predictions(job, device)
        })
    }

    /// Writes a run's unrefined predictions, and for the best recipe the refined ones too.
    fn write_run_predictions(&self, job: &Job, device: &Device) -> anyhow::Result<()> {
        let run = &self.runs[job.run_index];
        let load_options = LoadOptions {
            load_refiner: false,
            load_mention_detector: false,
        };
        let mut pipeline = Pipeline::load_with_options(&run.directory, device, &load_options)?;
        let options = PredictOptions::default();
        for &split in job.splits {
            let path = self.build_predictions_path(run, split, &UNREFINED);
            if !path.exists() {
                write_predictions(
                    &path,
                    &pipeline.predict_all(self.dataset.get_documents(split), &options)?,
                )?;
            }
        }
        if !self.best_run_indices.contains(&job.run_index) {
            return Ok(());
        }

        let train = self.dataset.get_documents(Split::Train);
        let dev = self.dataset.get_documents(Split::Dev);
        for variant in [REFINED, REFINED_WITH_FACTS] {
            let fitted = match docrule::fit_refiner(
                &pipeline,
                train,
                dev,
                variant.refinement,
                run.recipe.seed,
            ) {
                // A very short run may predict nothing to fit a refiner on.
                Err(TrainError::Refine(cause)) => {
                    print_status!("warning: there are no refined rows: {cause}");
                    break;
                }
                result => result?.context("no refiner was fitted")?,
            };
            pipeline.insert_component(Component::Refiner(Box::new(fitted.refiner)));
            for &split in job.splits {
                let path = self.build_predictions_path(run, split, &variant);
                // The refiner is fitted on dev, so its predictions there must be out-of-fold.
                if split == Split::Dev && fitted.report.is_improvement {
                    write_predictions(&path, &fitted.report.out_of_fold_predictions)?;
                } else {
                    write_predictions(
                        &path,
                        &pipeline.predict_all(self.dataset.get_documents(split), &options)?,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn build_predictions_path(
        &self,
        run: &Run,
        split: Split,
        variant: &PredictionVariant,
    ) -> PathBuf {
        let digest = &self.dataset.get_digest(split)[..8];
        run.directory
            .join(format!("{split}-{digest}{}.json", variant.file_suffix))
    }

    fn score_predictions(
        &self,
        run: &Run,
        split: Split,
        variant: &PredictionVariant,
    ) -> anyhow::Result<Scores> {
        let predictions = read_predictions(&self.build_predictions_path(run, split, variant))?;
        let scorer = Scorer::new(self.dataset.get_documents(split))?
            .with_train(self.dataset.get_documents(Split::Train))
            .with_rules(&self.dataset.gold_rules);
        Ok(scorer.score(&predictions)?)
    }

    fn score_runs(
        &self,
        run_indices: &[usize],
        variant: &PredictionVariant,
        scores_test: bool,
    ) -> anyhow::Result<Vec<RunResult>> {
        let score_run = |run: &Run| {
            let history =
                History::read(&run.directory)?.context("a finished run has no training.json")?;
            let best_epoch = history
                .find_best_epoch()
                .context("a finished run has no epoch")?;
            Ok(RunResult {
                model_directory: run.directory.display().to_string(),
                encoder: run.recipe.encoder.clone(),
                seed: run.recipe.seed,
                epoch_count: history.epochs.len(),
                best_epoch: best_epoch.number,
                seconds: history.epochs.iter().map(|epoch| epoch.seconds).sum(),
                is_on_gpu: history.epochs.iter().any(|epoch| epoch.is_on_gpu),
                network_f1: best_epoch.dev_scores.f1,
                dev: self.score_predictions(run, Split::Dev, variant)?,
                test: scores_test
                    .then(|| self.score_predictions(run, Split::Test, variant))
                    .transpose()?,
            })
        };
        run_indices
            .iter()
            .map(|&index| score_run(&self.runs[index]))
            .collect()
    }
}
