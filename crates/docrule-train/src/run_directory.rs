//! The files of a training run. They are written in an order in which a kill at any point leaves a
//! directory that can be resumed, and that can be loaded once an epoch has been saved.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use candle_core::Tensor;
use docrule_backbone::Backbone;
use docrule_pipeline::{
    ComponentKind, Manifest,
    directory::{CHECKPOINT_FILE, HISTORY_FILE, RULES_FILE, WEIGHTS_FILE},
    write_backbone_config,
};
use docrule_rules::RuleSet;
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::{Checkpoint, write_weights},
    error::Error,
    files::remove_file_if_exists,
    fitting::{Corpora, FITTED_KINDS, is_outdated},
    history::{Epoch, History},
    lock::{Existing, lock_directory},
    replacement::{commit_staged_model, get_staging_directory, mirror_model_files},
    trainer::Trainer,
};

/// The progress of a run, which is the metadata of its checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunState {
    pub history: History,
    /// The number of steps taken in the current epoch.
    #[serde(rename = "steps")]
    pub epoch_step_count: usize,
    /// The sums of the losses and of the times of those steps.
    #[serde(rename = "sums")]
    pub epoch_totals: Epoch,
}

impl RunState {
    /// Returns the state at the end of the last epoch of `history`.
    pub fn new(history: History) -> Self {
        Self {
            history,
            epoch_step_count: 0,
            epoch_totals: Epoch::default(),
        }
    }
}

/// A locked model directory, and the directory in it to which a run writes.
pub struct RunDirectory {
    model_directory: PathBuf,
    /// `model_directory` itself, or its staging subdirectory while a model is being replaced.
    output_directory: PathBuf,
    _lock: File,
}

impl RunDirectory {
    pub fn open(model_directory: &Path, existing: Existing) -> Result<Self, Error> {
        let _lock = lock_directory(model_directory, existing)?;
        let staging_directory = get_staging_directory(model_directory);
        let has_model = [HISTORY_FILE, WEIGHTS_FILE]
            .iter()
            .all(|name| model_directory.join(name).exists());
        let is_staged =
            staging_directory.exists() || (existing == Existing::Overwrite && has_model);
        Ok(Self {
            model_directory: model_directory.to_owned(),
            output_directory: if is_staged {
                staging_directory
            } else {
                model_directory.to_owned()
            },
            _lock,
        })
    }

    /// Returns the directory to which the run writes.
    pub fn path(&self) -> &Path {
        &self.output_directory
    }

    /// Copies the stored progress into `state`, whose history has the requested recipe, and removes the
    /// components that the run will fit again. Returns the checkpoint, if there is one.
    pub fn resume(
        &mut self,
        state: &mut RunState,
        corpora: Corpora,
    ) -> Result<Option<Checkpoint<RunState>>, Error> {
        let checkpoint_path = self.path().join(CHECKPOINT_FILE);
        let checkpoint = checkpoint_path
            .exists()
            .then(|| Checkpoint::<RunState>::read(&checkpoint_path))
            .transpose()?;
        let stored = match History::read(self.path())? {
            _ if let Some(checkpoint) = &checkpoint => checkpoint.metadata.clone(),
            Some(history) if history.is_finished() => RunState::new(history),
            Some(history) if !history.epochs.is_empty() => {
                return Err(Error::file(
                    &checkpoint_path,
                    "is missing, so this run cannot be resumed",
                ));
            }
            // A restart with other settings would replace a model that the user did not ask to replace.
            Some(history) if self.is_staged() => RunState::new(history),
            _ => return Ok(None),
        };
        let started_epoch_count = stored.history.epochs.len() + stored.epoch_step_count.min(1);
        if let Some(difference) = stored
            .history
            .find_conflict(&state.history, started_epoch_count)
        {
            return Err(self.create_conflict_error(difference));
        }
        state.history.epochs = stored.history.epochs;
        state.epoch_step_count = stored.epoch_step_count;
        state.epoch_totals = stored.epoch_totals;

        if checkpoint.is_some() {
            self.write_training_manifest(&state.history)?;
            self.remove_components(&FITTED_KINDS)?;
        } else {
            let kinds = FITTED_KINDS.into_iter();
            let outdated_kinds = Vec::from_iter(kinds.filter(|&kind| {
                is_outdated(kind, &stored.history.recipe, &state.history.recipe, corpora)
            }));
            self.discard_components(&outdated_kinds)?;
        }
        Ok(checkpoint)
    }

    /// Replaces any earlier run by one that has no weights yet.
    pub fn initialize(&self, history: &History, backbone: &Backbone) -> Result<(), Error> {
        remove_file_if_exists(&self.path().join(CHECKPOINT_FILE))?;
        self.remove_components(&FITTED_KINDS)?;
        history.write(self.path())?;
        remove_file_if_exists(&self.path().join(WEIGHTS_FILE))?;
        self.write_training_manifest(history)?;
        Ok(write_backbone_config(self.path(), backbone)?)
    }

    /// Writes the rules of the rule loss, or removes their file if there is no rule loss.
    pub fn write_rules(&self, rules: Option<&RuleSet>) -> Result<(), Error> {
        let path = self.path().join(RULES_FILE);
        match rules {
            Some(rules) => Ok(rules.write_json(&path)?),
            None => remove_file_if_exists(&path),
        }
    }

    /// Writes `best_weights` if there are new ones, and then the checkpoint and the history. After a kill
    /// between two files, the resumed run repeats some steps with the same result.
    pub fn save_progress(
        &self,
        state: &RunState,
        trainer: &Trainer,
        best_weights: Option<Vec<(String, Tensor)>>,
    ) -> Result<(), Error> {
        let checkpoint_path = self.path().join(CHECKPOINT_FILE);
        if let Some(weights) = best_weights {
            write_weights(&self.path().join(WEIGHTS_FILE), &weights)?;
        }
        if !state.history.is_finished() {
            trainer.write_checkpoint(&checkpoint_path, state)?;
        }
        state.history.write(self.path())?;
        self.write_training_manifest(&state.history)?;
        if state.history.is_finished() {
            remove_file_if_exists(&checkpoint_path)?;
        }
        Ok(())
    }

    /// Makes the complete model of a staged run the current one. Any other run's model already is.
    pub fn commit(&self) -> Result<(), Error> {
        if self.is_staged() {
            commit_staged_model(&self.model_directory)?;
        }
        Ok(())
    }

    fn is_staged(&self) -> bool {
        self.output_directory != self.model_directory
    }

    fn write_training_manifest(&self, history: &History) -> Result<(), Error> {
        let manifest = Manifest::for_training(
            history.recipe.training.precision,
            history.get_unfinished_run(),
        );
        Ok(manifest.write(self.path())?)
    }

    /// Removes the files of `kinds`, which are in the order of fitting. The last is removed first, so that
    /// a kill leaves no component that was fitted to the output of a removed one.
    fn remove_components(&self, kinds: &[ComponentKind]) -> Result<(), Error> {
        let mut names = kinds.iter().rev().flat_map(|kind| kind.file_names());
        names.try_for_each(|name| remove_file_if_exists(&self.path().join(name)))
    }

    /// Continues the run in a directory without the components `kinds`. The current model keeps them until
    /// their replacements are complete.
    fn discard_components(&mut self, kinds: &[ComponentKind]) -> Result<(), Error> {
        if self.is_staged() {
            return self.remove_components(kinds);
        }
        let mut excluded_names =
            Vec::from_iter(kinds.iter().flat_map(|kind| kind.file_names()).copied());
        if excluded_names
            .iter()
            .any(|name| self.path().join(name).exists())
        {
            // The history is written later, and marks the staging directory as a run to resume.
            excluded_names.push(HISTORY_FILE);
            self.output_directory = get_staging_directory(&self.model_directory);
            mirror_model_files(
                &self.model_directory,
                &self.output_directory,
                &excluded_names,
            )?;
        }
        Ok(())
    }

    fn create_conflict_error(&self, difference: String) -> Error {
        let path = self.model_directory.clone();
        if self.is_staged() {
            Error::ReplacementConflict {
                path,
                staging_directory: self.output_directory.clone(),
                difference,
            }
        } else {
            Error::ResumeConflict { path, difference }
        }
    }
}
