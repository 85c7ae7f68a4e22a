//! The record of a training run, which is stored as `training.json`.

use std::path::Path;

use docrule_eval::Scores;
use docrule_pipeline::{
    UnfinishedRun,
    directory::{HISTORY_FILE, read_versioned_json, resolve_model_directory, write_versioned_json},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::Error,
    recipe::{LogicMethod, Recipe},
};

/// The recipe of a training run and the results of its epochs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The complete recipe.
    pub recipe: Recipe,
    /// The [digest](crate::compute_corpus_digest) of the training and dev documents.
    #[serde(rename = "data")]
    pub corpus_digest: String,
    /// The [digest](crate::compute_rules_digest) of the rules in the rule loss.
    #[serde(rename = "rules")]
    pub rules_digest: String,
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// Whether the components that follow the last epoch, such as the refiner, are still to be fitted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fitting_pending: bool,
}

/// The results of one pass over the training corpus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The number of the epoch, from 1.
    pub number: usize,
    /// The mean classification loss.
    pub loss: f64,
    /// The mean unweighted rule loss, which is 0 while that loss is disabled.
    pub rule_loss: f64,
    /// The mean unweighted evidence loss, which is 0 if there is none.
    pub evidence_loss: f64,
    /// The time spent on the epoch's steps, in seconds.
    pub seconds: f64,
    /// Whether the epoch ended on a GPU.
    #[serde(rename = "gpu")]
    pub is_on_gpu: bool,
    /// The backbone's scores on the dev corpus after the epoch.
    #[serde(rename = "dev")]
    pub dev_scores: Scores,
}

impl History {
    /// Reads the history in `model_directory`, or returns `None` if no run has started there.
    ///
    /// # Errors
    /// Fails if the file is corrupt, or if a link leads out of the directory.
    pub fn read(model_directory: &Path) -> Result<Option<Self>, Error> {
        let path = resolve_model_directory(model_directory)?.join(HISTORY_FILE);
        Ok(path
            .exists()
            .then(|| read_versioned_json(&path))
            .transpose()?)
    }

    pub(crate) fn write(&self, directory: &Path) -> Result<(), Error> {
        Ok(write_versioned_json(&directory.join(HISTORY_FILE), self)?)
    }

    /// Returns the epoch whose weights the model has: the last of those with the best dev F1.
    pub fn find_best_epoch(&self) -> Option<&Epoch> {
        let epochs = self.epochs.iter();
        epochs.max_by(|left, right| left.dev_scores.f1.total_cmp(&right.dev_scores.f1))
    }

    /// Returns whether every epoch of the recipe has run.
    pub fn is_finished(&self) -> bool {
        self.epochs.len() >= self.recipe.training.epochs
    }

    /// Returns the run's progress, or `None` if every epoch has run and every component is fitted.
    pub fn get_unfinished_run(&self) -> Option<UnfinishedRun> {
        (!self.is_finished() || self.is_fitting_pending).then_some(UnfinishedRun {
            finished_epoch_count: self.epochs.len(),
            total_epoch_count: self.recipe.training.epochs,
        })
    }

    /// Describes the first difference that keeps `requested` from resuming this run, which has begun
    /// `started_epoch_count` epochs. Settings that have not affected the weights may differ.
    pub(crate) fn find_conflict(
        &self,
        requested: &Self,
        started_epoch_count: usize,
    ) -> Option<String> {
        let stored = &self.recipe;
        let mut comparable = requested.recipe.clone();
        // These components are fitted after the last epoch.
        comparable.refinement = stored.refinement;
        comparable.evidence.is_fusion_enabled = stored.evidence.is_fusion_enabled;
        comparable.mentions = stored.mentions;

        // Until the rule loss begins, runs that differ only in it have the same weights.
        comparable.logic = stored.logic.clone();
        let has_rule_loss_begun = [stored, &requested.recipe]
            .iter()
            .any(|recipe| started_epoch_count > recipe.count_epochs_without_rule_loss());
        if has_rule_loss_begun {
            // The digest of the rules stands for the settings that selected them.
            let logic = &requested.recipe.logic;
            comparable.logic.method = logic.method;
            comparable.logic.start_fraction = logic.start_fraction;
            comparable.logic.warmup_fraction = logic.warmup_fraction;
            match logic.method {
                LogicMethod::Milr => comparable.logic.milr = logic.milr.clone(),
                _ => comparable.logic.weight = logic.weight,
            }
        }

        let to_json = |recipe| serde_json::to_value(recipe).unwrap_or_default();
        if let Some(difference) = find_difference("", &to_json(stored), &to_json(&comparable)) {
            Some(difference)
        } else if self.corpus_digest != requested.corpus_digest {
            Some("other training or dev documents".into())
        } else if has_rule_loss_begun && self.rules_digest != requested.rules_digest {
            Some("other rules".into())
        } else {
            None
        }
    }
}

/// Describes the first value that differs between `stored` and `requested`, which are at `key_path`.
fn find_difference(key_path: &str, stored: &Value, requested: &Value) -> Option<String> {
    if let Value::Object(stored_entries) = stored
        && let Value::Object(requested_entries) = requested
    {
        let mut keys = stored_entries.keys().chain(requested_entries.keys());
        return keys.find_map(|key| {
            find_difference(&format!("{key_path}.{key}"), &stored[key], &requested[key])
        });
    }
    let key_path = key_path.trim_start_matches('.');
    (stored != requested).then(|| format!("{key_path} = {stored}, not {requested}"))
}
