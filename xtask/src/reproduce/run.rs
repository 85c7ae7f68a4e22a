//! One training run of an experiment, and its directory.

use std::{fs, io, path::PathBuf, sync::OnceLock};

use docrule::{
    Device, Event, Existing, History, Recipe, Training, compute_blob_id, train::LogicMethod,
};
use docrule_cli::{
    print_status,
    progress::{ProgressReporter, format_epoch},
};
use serde_json::{Value, to_value};

use crate::dataset::splits::{Dataset, Split};

pub struct Run {
    pub label: String,
    pub recipe: Recipe,
    pub directory: PathBuf,
    /// The epoch after which the run stops, which may be before the end of its recipe.
    pub last_epoch: usize,
    /// The index of the run whose checkpoint this one starts from.
    pub parent_index: Option<usize>,
    /// Set by the thread that trains the run. Other threads wait for it.
    pub training_result: OnceLock<Result<(), String>>,
}

impl Run {
    pub fn count_finished_epochs(&self) -> anyhow::Result<usize> {
        Ok(History::read(&self.directory)?.map_or(0, |history| history.epochs.len()))
    }

    /// Returns `parent_index` until the parent's files have been copied to this run's directory.
    pub fn find_pending_parent(&self) -> Option<usize> {
        self.parent_index.filter(|_| !self.directory.exists())
    }

    /// Creates this run's directory from the files of `parent`.
    ///
    /// It is renamed into place, so that a kill cannot leave a partial copy. Hard links are safe,
    /// because a model's files are replaced and never modified.
    pub fn copy_files_from(&self, parent: &Run) -> io::Result<()> {
        let staging_directory = self.directory.with_added_extension("partial");
        if staging_directory.exists() {
            fs::remove_dir_all(&staging_directory)?;
        }
        fs::create_dir_all(&staging_directory)?;
        for source in docrule::list_model_files(&parent.directory) {
            if source.exists() {
                let target = staging_directory.join(source.file_name().unwrap_or_default());
                fs::hard_link(&source, &target)
                    .or_else(|_| fs::copy(&source, &target).map(drop))?;
            }
        }
        fs::rename(staging_directory, &self.directory)
    }

    /// Trains up to `last_epoch`. With `is_concurrent`, it prints a line for each epoch instead of a progress bar.
    pub fn resume_training(
        &self,
        dataset: &Dataset,
        device: &Device,
        is_concurrent: bool,
    ) -> anyhow::Result<()> {
        if self.count_finished_epochs()? < self.last_epoch {
            print_status!("Training {}", self.label);
        } else if self.last_epoch < self.recipe.training.epochs {
            return Ok(());
        }
        // A run with all of its epochs is opened too, as it may lack the components that are fitted last.
        let mut reporter = ProgressReporter::default();
        let observer = &mut |event: Event| match event {
            Event::EpochFinished { epoch, is_best } if is_concurrent => {
                print_status!("{}: {}", self.label, format_epoch(epoch, is_best));
            }
            Event::StepsFinished { .. } if is_concurrent => {}
            event => reporter.report_event(event),
        };
        let corpora = [Split::Train, Split::Dev].map(|split| dataset.get_documents(split));
        Training::open(
            &self.directory,
            &self.recipe,
            corpora,
            Existing::Resume,
            device,
            observer,
        )?
        .run_until(self.last_epoch, observer)?;
        Ok(())
    }
}

/// Builds a run's directory name from `label` and a digest of everything that determines its weights.
pub fn build_directory_name(
    label: &str,
    recipe: &Recipe,
    last_epoch: usize,
    dataset: &Dataset,
    corpus_digest: &str,
) -> anyhow::Result<String> {
    let logic = &recipe.logic;
    // The digest covers the rules themselves, not the options or the file that they came from.
    let rules = docrule::prepare_rules(recipe, dataset.get_documents(Split::Train))?;
    let rules_digest = rules.as_ref().map(docrule::compute_rules_digest);
    let mut settings = to_value(recipe)?;
    settings["logic"] = match logic.method {
        LogicMethod::None => Value::Null,
        LogicMethod::Logire => to_value(&logic.logire)?,
        LogicMethod::Milr => to_value((
            &logic.milr,
            logic.start_fraction,
            logic.warmup_fraction,
            rules_digest,
        ))?,
        LogicMethod::Bcbr => to_value((
            logic.weight,
            logic.start_fraction,
            logic.warmup_fraction,
            rules_digest,
        ))?,
    };
    // The mention detector is fitted afterwards, and changes no score.
    if let Some(settings) = settings.as_object_mut() {
        settings.remove("mentions");
    }
    let digest = compute_blob_id(format!("{settings} {last_epoch} {corpus_digest}").as_bytes());

    let label_words: Vec<&str> = label
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    Ok(format!(
        "{}-{}",
        label_words.join("-").to_lowercase(),
        &digest[..8]
    ))
}
