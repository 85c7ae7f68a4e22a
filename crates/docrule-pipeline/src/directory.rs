//! The layout of a model directory: its file names, and its versioned JSON files.

use std::path::{Path, PathBuf};

use serde::{Serialize, de::DeserializeOwned};

use crate::error::Error;

/// The [manifest](crate::Manifest).
pub const MANIFEST_FILE: &str = "manifest.json";
/// The backbone's configuration. Its presence marks a directory as a model.
pub const CONFIG_FILE: &str = "model.json";
/// The backbone's tokenizer.
pub const TOKENIZER_FILE: &str = "tokenizer.json";
/// The backbone's weights.
pub const WEIGHTS_FILE: &str = "model.safetensors";
/// The mention detector's configuration.
pub const DETECTOR_CONFIG_FILE: &str = "mentions.json";
/// The mention detector's weights.
pub const DETECTOR_WEIGHTS_FILE: &str = "mentions.safetensors";
/// The threshold of DREEAM's fusion.
pub const FUSION_FILE: &str = "fusion.json";
/// LogiRE's rules and weights.
pub const LOGIRE_FILE: &str = "logire.json";
/// MILR's constraints.
pub const MILR_FILE: &str = "milr.json";
/// The refiner.
pub const REFINER_FILE: &str = "refiner.json";
/// The rules of the rule loss. Inference does not read them.
pub const RULES_FILE: &str = "rules.json";
/// The training history. Inference reads it only in a directory without a manifest.
pub const HISTORY_FILE: &str = "training.json";
/// The checkpoint of an unfinished training run.
pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
/// The file that a training run locks.
pub const LOCK_FILE: &str = ".lock";

/// The subdirectory of a complete new model that is being copied over the old one. While it exists,
/// it holds the current model.
pub const COMMITTED_SUBDIRECTORY: &str = ".replacement-committed";

/// The names of all files that can belong to a model.
pub const MODEL_FILES: [&str; 13] = [
    CONFIG_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    RULES_FILE,
    HISTORY_FILE,
    CHECKPOINT_FILE,
    DETECTOR_CONFIG_FILE,
    DETECTOR_WEIGHTS_FILE,
    FUSION_FILE,
    MILR_FILE,
    LOGIRE_FILE,
    REFINER_FILE,
    MANIFEST_FILE,
];

/// The value of the `format` key in each file that [`write_versioned_json`] writes.
const FORMAT_VERSION: u32 = 1;

/// Returns the paths of all files that can belong to a model in `directory`, whether or not they exist.
pub fn list_model_files(directory: &Path) -> Vec<PathBuf> {
    MODEL_FILES.map(|name| directory.join(name)).into()
}

/// Returns the directory from which the current model of `directory` must be read: `directory` itself,
/// or its [`COMMITTED_SUBDIRECTORY`].
///
/// # Errors
/// Fails if a model file is a symbolic link that leads out of its directory.
pub fn resolve_model_directory(directory: &Path) -> Result<PathBuf, Error> {
    check_symlinks(directory)?;
    let committed_directory = find_subdirectory(directory, COMMITTED_SUBDIRECTORY)?;
    Ok(committed_directory.unwrap_or_else(|| directory.to_owned()))
}

/// Returns the path of the subdirectory `name` of `directory`, or `None` if it does not exist.
///
/// # Errors
/// Fails if `name` is a file or a symbolic link, or if a model file in it is a link that leads out of it.
pub fn find_subdirectory(directory: &Path, name: &str) -> Result<Option<PathBuf>, Error> {
    let path = directory.join(name);
    let Ok(metadata) = path.symlink_metadata() else {
        return Ok(None);
    };
    if !metadata.is_dir() {
        let cause = "is a link or a file, where a directory is expected; remove it";
        return Err(Error::file(&path, cause));
    }
    check_symlinks(&path)?;
    Ok(Some(path))
}

/// Rejects a directory through which a file outside it would be read or written.
fn check_symlinks(directory: &Path) -> Result<(), Error> {
    for name in MODEL_FILES.into_iter().chain([LOCK_FILE]) {
        docrule_data::resolve_contained_file(directory, name)?;
    }
    Ok(())
}

/// Writes `content` atomically to `path`, as a JSON object whose first key is the format version.
///
/// # Errors
/// Fails if `content` does not serialize to an object, or if the file cannot be written.
pub fn write_versioned_json(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format: u32,
        #[serde(flatten)]
        content: T,
    }

    let versioned = Versioned {
        format: FORMAT_VERSION,
        content,
    };
    docrule_data::write_atomically(path, |file| {
        serde_json::to_writer_pretty(&mut *file, &versioned)?;
        writeln!(file)
    })?;
    Ok(())
}

/// Reads a file that [`write_versioned_json`] wrote.
///
/// # Errors
/// Fails if the file cannot be read, has another format version, or is not a valid `T`.
pub fn read_versioned_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = docrule_data::read_text(path)?;
    docrule_data::parse_versioned_json(&text, FORMAT_VERSION)
        .map_err(|cause| Error::file(path, cause))
}
