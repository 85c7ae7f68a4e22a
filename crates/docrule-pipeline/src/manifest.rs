//! The manifest of a model directory, and its derivation for a directory without one.

use std::{collections::BTreeMap, fmt, path::Path};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    checksum::compute_file_checksum,
    component::ComponentKind,
    directory::{
        CONFIG_FILE, HISTORY_FILE, MANIFEST_FILE, read_versioned_json, write_versioned_json,
    },
    error::Error,
    precision::Precision,
};

/// The content of a model's `manifest.json`: its components, their checksums and its precision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The precision at which the best epoch was selected and the components were fitted.
    pub precision: Precision,
    /// The progress of the training run, if it is unfinished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_run: Option<UnfinishedRun>,
    /// The components of the model.
    pub components: Vec<ManifestEntry>,
}

/// One component in a [`Manifest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestEntry {
    /// The kind of the component, which determines its file names.
    pub kind: ComponentKind,
    /// The XXH3-128 checksum of each file in hexadecimal, by file name. A file without one is loaded
    /// unverified.
    pub checksums: BTreeMap<String, String>,
}

/// The progress of a training run that was interrupted or is still running. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnfinishedRun {
    /// The number of epochs that have been saved.
    pub finished_epoch_count: usize,
    /// The number of epochs that the run will have when it is finished.
    pub total_epoch_count: usize,
}

impl fmt::Display for UnfinishedRun {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "the training run is unfinished: {} of {} epochs are done, and the components that follow \
             them, such as the refiner, are not all fitted",
            self.finished_epoch_count, self.total_epoch_count
        )
    }
}

impl Manifest {
    /// Returns the manifest of a backbone that is still being trained.
    ///
    /// It has no checksums: the weights and the manifest cannot be replaced in one atomic step, and
    /// the model must load at every moment between two epochs.
    pub fn for_training(precision: Precision, unfinished_run: Option<UnfinishedRun>) -> Self {
        Self {
            precision,
            unfinished_run,
            components: vec![ManifestEntry::without_checksums(ComponentKind::Backbone)],
        }
    }

    /// Returns a manifest of the components whose files are in `directory`.
    ///
    /// Checksums that the stored manifest has are kept, so a file that was corrupted in the meantime
    /// stays detectable. To replace a component, remove its files and write a new manifest first.
    ///
    /// # Errors
    /// Fails if the stored manifest or the file of a new component cannot be read.
    pub fn scan_directory(
        directory: &Path,
        precision: Precision,
        unfinished_run: Option<UnfinishedRun>,
    ) -> Result<Self, Error> {
        let stored = Self::read_stored(directory)?;
        let mut components = Vec::new();
        for kind in list_stored_components(directory) {
            let mut entry = ManifestEntry::without_checksums(kind);
            for &name in kind.file_names() {
                let checksum = match stored.as_ref().and_then(|stored| stored.get_checksum(name)) {
                    Some(checksum) => checksum.to_owned(),
                    None => compute_file_checksum(&directory.join(name))?,
                };
                entry.checksums.insert(name.to_owned(), checksum);
            }
            components.push(entry);
        }
        Ok(Self {
            precision,
            unfinished_run,
            components,
        })
    }

    /// Reads the manifest of the model in `directory`. If the directory has none, the manifest is
    /// derived in memory from its other files, and has no checksums.
    ///
    /// # Errors
    /// Fails if `directory` holds no model, or if the manifest is corrupt or has another format version.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        if !directory.is_dir() {
            return Err(Error::NotADirectory {
                path: directory.to_owned(),
            });
        }
        if !directory.join(CONFIG_FILE).exists() {
            let cause = format!("not a docrule model: it has no {CONFIG_FILE}");
            return Err(Error::file(directory, cause));
        }
        match Self::read_stored(directory)? {
            Some(manifest) => Ok(manifest),
            None => derive_manifest(directory),
        }
    }

    /// Writes the manifest atomically into `directory`.
    ///
    /// # Errors
    /// Fails if the file cannot be written.
    pub fn write(&self, directory: &Path) -> Result<(), Error> {
        write_versioned_json(&directory.join(MANIFEST_FILE), self)
    }

    /// Returns whether the manifest lists a component of this `kind`.
    pub fn contains(&self, kind: ComponentKind) -> bool {
        self.components.iter().any(|entry| entry.kind == kind)
    }

    /// Returns the checksum of the file `file_name`, if the manifest has one.
    pub fn get_checksum(&self, file_name: &str) -> Option<&str> {
        let mut entries = self.components.iter();
        entries.find_map(|entry| entry.checksums.get(file_name).map(String::as_str))
    }

    fn read_stored(directory: &Path) -> Result<Option<Self>, Error> {
        let path = directory.join(MANIFEST_FILE);
        path.exists()
            .then(|| read_versioned_json(&path))
            .transpose()
    }
}

impl ManifestEntry {
    fn without_checksums(kind: ComponentKind) -> Self {
        Self {
            kind,
            checksums: BTreeMap::new(),
        }
    }
}

fn list_stored_components(directory: &Path) -> impl Iterator<Item = ComponentKind> {
    let kinds = ComponentKind::ALL.into_iter();
    kinds.filter(|kind| kind.is_stored_in(directory))
}

/// Migrates a directory without a manifest, in memory: the components are those whose files exist, and
/// the precision and the progress come from the training history.
fn derive_manifest(directory: &Path) -> Result<Manifest, Error> {
    #[derive(Deserialize)]
    struct History {
        recipe: Recipe,
        epochs: Vec<IgnoredAny>,
        #[serde(default)]
        is_fitting_pending: bool,
    }

    #[derive(Deserialize)]
    struct Recipe {
        training: TrainingSettings,
    }

    #[derive(Deserialize)]
    struct TrainingSettings {
        epochs: usize,
        precision: Precision,
    }

    // An imported model has no history, and predicts in single precision.
    let mut precision = Precision::F32;
    let mut unfinished_run = None;
    let history_path = directory.join(HISTORY_FILE);
    if history_path.exists() {
        let history: History = read_versioned_json(&history_path)?;
        let finished_epoch_count = history.epochs.len();
        let total_epoch_count = history.recipe.training.epochs;
        let is_unfinished = finished_epoch_count < total_epoch_count || history.is_fitting_pending;
        precision = history.recipe.training.precision;
        unfinished_run = is_unfinished.then_some(UnfinishedRun {
            finished_epoch_count,
            total_epoch_count,
        });
    }
    let components = list_stored_components(directory).map(ManifestEntry::without_checksums);
    Ok(Manifest {
        precision,
        unfinished_run,
        components: components.collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;
    use crate::directory::{MILR_FILE, TOKENIZER_FILE, WEIGHTS_FILE};

    fn create_model_directory() -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        for name in [CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, MILR_FILE] {
            fs::write(directory.path().join(name), format!("{name}\ncontent\n")).unwrap();
        }
        directory
    }

    #[test]
    fn missing_manifest_is_derived_from_files_and_history() {
        let directory = create_model_directory();
        let directory = directory.path();
        let kinds = [ComponentKind::Backbone, ComponentKind::Milr];
        let mut expected = Manifest {
            precision: Precision::F32,
            unfinished_run: None,
            components: kinds.map(ManifestEntry::without_checksums).into(),
        };
        assert_eq!(Manifest::read(directory).unwrap(), expected);

        expected.precision = Precision::Int16;
        for (finished_epoch_count, is_unfinished) in [(1, true), (2, false)] {
            let history = json!({
                "format": 1,
                "recipe": {"seed": 1, "training": {"epochs": 2, "precision": "int16"}},
                "epochs": vec![json!({"loss": 0.5}); finished_epoch_count],
            });
            fs::write(directory.join(HISTORY_FILE), history.to_string()).unwrap();
            expected.unfinished_run = is_unfinished.then_some(UnfinishedRun {
                finished_epoch_count,
                total_epoch_count: 2,
            });
            assert_eq!(Manifest::read(directory).unwrap(), expected);
        }
        assert!(!directory.join(MANIFEST_FILE).exists());
    }

    #[test]
    fn scan_keeps_stored_checksums_and_drops_removed_components() {
        let directory = create_model_directory();
        let directory = directory.path();
        let scan = || Manifest::scan_directory(directory, Precision::Int8, None).unwrap();
        let original = scan();
        assert!(original.get_checksum(MILR_FILE).is_some());
        original.write(directory).unwrap();
        assert_eq!(Manifest::read(directory).unwrap(), original);

        fs::write(directory.join(WEIGHTS_FILE), "corrupt").unwrap();
        fs::remove_file(directory.join(MILR_FILE)).unwrap();
        assert_eq!(scan().components, original.components[..1]);
    }

    #[test]
    fn only_json_checksums_ignore_line_endings() {
        let directory = create_model_directory();
        for (name, is_unchanged) in [(CONFIG_FILE, true), (WEIGHTS_FILE, false)] {
            let path = directory.path().join(name);
            let original = compute_file_checksum(&path).unwrap();
            fs::write(&path, format!("\u{feff}{name}\r\ncontent\r\n")).unwrap();
            assert_eq!(
                compute_file_checksum(&path).unwrap() == original,
                is_unchanged
            );
        }
    }
}
