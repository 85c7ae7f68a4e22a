//! The tree of an experiment's training runs, which share their first epochs and are never repeated.

use std::{
    collections::BTreeSet,
    iter,
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use anyhow::{Context, anyhow};
use docrule::{Architecture, Device, Recipe};

use super::run::{Run, build_directory_name};
use crate::{
    dataset::splits::{Dataset, Split},
    framework::Framework,
};

/// A backbone with a framework: one row of the tables, whose runs differ only in their seed.
pub struct System {
    pub backbone: Architecture,
    pub framework: Framework,
    /// BCBR's λ, if the framework has one.
    pub loss_weight: Option<f64>,
    pub run_indices: Vec<usize>,
}

impl System {
    pub fn format_label(&self) -> String {
        let label = format!("{}{}", self.backbone, self.framework);
        match self.loss_weight {
            Some(weight) => format!("{label}, λ = {weight:e}"),
            None => label,
        }
    }
}

/// The runs on one dataset.
pub struct Experiment<'a> {
    pub dataset: &'a Dataset,
    pub runs: Vec<Run>,
    pub systems: Vec<System>,
    /// The runs of the best recipe.
    pub best_run_indices: Vec<usize>,
    /// One device for each concurrent job.
    devices: Vec<Device>,
    output_directory: PathBuf,
    /// The digest of the train and dev splits.
    corpus_digest: String,
}

impl<'a> Experiment<'a> {
    pub fn new(dataset: &'a Dataset, output_directory: PathBuf, devices: Vec<Device>) -> Self {
        let corpora = [Split::Train, Split::Dev].map(|split| dataset.get_documents(split));
        Self {
            dataset,
            runs: Vec::new(),
            systems: Vec::new(),
            best_run_indices: Vec::new(),
            devices,
            output_directory,
            corpus_digest: docrule::compute_corpus_digest(corpora),
        }
    }

    /// Adds `framework` on the backbone of `recipe`, with a run for each of `seeds`.
    pub fn add_system(
        &mut self,
        recipe: &Recipe,
        framework: Framework,
        loss_weight: Option<f64>,
        seeds: &[u32],
    ) -> anyhow::Result<()> {
        let backbone = recipe.backbone;
        let epoch_count = recipe.training.epochs;
        let shared_epoch_count = Framework::Bcbr
            .configure_recipe(recipe)
            .count_epochs_without_rule_loss();
        let mut system = System {
            backbone,
            framework,
            loss_weight,
            run_indices: Vec::new(),
        };
        for &seed in seeds {
            let seeded_recipe = Recipe {
                seed: seed.into(),
                ..recipe.clone()
            };
            let plain_recipe = Framework::None.configure_recipe(&seeded_recipe);
            let mut parent_index = None;
            if shared_epoch_count > 0 {
                let label = format!("{backbone}, shared epochs");
                parent_index =
                    Some(self.add_run(&label, &plain_recipe, shared_epoch_count, None)?);
            }
            // LogiRE is fitted on the finished plain model.
            if framework == Framework::Logire {
                let label = backbone.to_string();
                parent_index =
                    Some(self.add_run(&label, &plain_recipe, epoch_count, parent_index)?);
            }
            let mut system_recipe = framework.configure_recipe(&seeded_recipe);
            if let Some(weight) = loss_weight {
                system_recipe.logic.weight = weight;
            }
            let run_index = self.add_run(
                &system.format_label(),
                &system_recipe,
                epoch_count,
                parent_index,
            )?;
            system.run_indices.push(run_index);
        }
        self.systems.push(system);
        Ok(())
    }

    pub fn add_best_recipe(&mut self, recipe: &Recipe, seeds: &[u32]) -> anyhow::Result<()> {
        for &seed in seeds {
            let seeded_recipe = Recipe {
                seed: seed.into(),
                ..recipe.clone()
            };
            let run_index =
                self.add_run("best recipe", &seeded_recipe, recipe.training.epochs, None)?;
            self.best_run_indices.push(run_index);
        }
        Ok(())
    }

    /// Adds a run unless an identical one exists, and returns its index.
    fn add_run(
        &mut self,
        label: &str,
        recipe: &Recipe,
        last_epoch: usize,
        parent_index: Option<usize>,
    ) -> anyhow::Result<usize> {
        let name =
            build_directory_name(label, recipe, last_epoch, self.dataset, &self.corpus_digest)?;
        let directory = self.output_directory.join(name);
        if let Some(index) = self.runs.iter().position(|run| run.directory == directory) {
            return Ok(index);
        }
        self.runs.push(Run {
            label: format!("{label}, seed {}", recipe.seed),
            recipe: recipe.clone(),
            directory,
            last_epoch,
            parent_index,
            training_result: OnceLock::new(),
        });
        Ok(self.runs.len() - 1)
    }

    /// Yields `run_index`, and then each ancestor that must be trained before it.
    pub fn list_pending_lineage(&self, run_index: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(run_index), |&index| {
            self.runs[index].find_pending_parent()
        })
    }

    pub fn count_ancestors(&self, run_index: usize) -> usize {
        iter::successors(self.runs[run_index].parent_index, |&index| {
            self.runs[index].parent_index
        })
        .count()
    }

    /// Counts the epochs that the given runs and their pending ancestors still need.
    pub fn count_remaining_epochs(
        &self,
        run_indices: impl Iterator<Item = usize>,
    ) -> anyhow::Result<usize> {
        let pending_indices: BTreeSet<usize> = run_indices
            .flat_map(|index| self.list_pending_lineage(index))
            .collect();
        let mut epoch_count = 0;
        for index in pending_indices {
            let run = &self.runs[index];
            let inherited_count = run
                .parent_index
                .map_or(0, |parent| self.runs[parent].last_epoch);
            let finished_count = run.count_finished_epochs()?.max(inherited_count);
            epoch_count += run.last_epoch.saturating_sub(finished_count);
        }
        Ok(epoch_count)
    }

    /// Calls `run_job` for each of `jobs` in order, on one thread for each device. No job starts after a failure.
    pub fn run_parallel_jobs<T: Sync>(
        &self,
        jobs: &[T],
        run_job: impl Fn(&T, &Device) -> anyhow::Result<()> + Sync,
    ) -> anyhow::Result<()> {
        let next_index = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let run_worker = |device: &Device| -> anyhow::Result<()> {
            while !has_failed.load(Ordering::Relaxed)
                && let Some(job) = jobs.get(next_index.fetch_add(1, Ordering::Relaxed))
            {
                run_job(job, device).inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let workers: Vec<_> = self
                .devices
                .iter()
                .map(|device| scope.spawn(|| run_worker(device)))
                .collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a job panicked"))
        })
    }

    /// Trains a run and its pending ancestors, or waits for the thread that is doing so.
    pub fn train_run(&self, run_index: usize, device: &Device) -> anyhow::Result<()> {
        let run = &self.runs[run_index];
        let train = || -> anyhow::Result<()> {
            if let Some(parent_index) = run.find_pending_parent() {
                self.train_run(parent_index, device)?;
                run.copy_files_from(&self.runs[parent_index])
                    .with_context(|| format!("cannot create {}", run.directory.display()))?;
            }
            run.resume_training(self.dataset, device, self.devices.len() > 1)
                .context(run.label.clone())
        };
        let result = run
            .training_result
            .get_or_init(|| train().map_err(|error| format!("{error:#}")));
        result.clone().map_err(|message| anyhow!(message))
    }
}
