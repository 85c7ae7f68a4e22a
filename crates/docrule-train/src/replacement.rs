//! Replaces the model in a directory, which holds one complete model at every moment.
//!
//! The new model is built in a staging subdirectory. Renaming that subdirectory commits it, and from
//! then on readers load from there. Its files are then copied over the old ones, and a second rename
//! sends readers back to the model directory. After a kill, the next run repeats the copy.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use docrule_pipeline::directory::{
    COMMITTED_SUBDIRECTORY, HISTORY_FILE, MODEL_FILES, find_subdirectory,
};

use crate::{
    error::Error,
    files::{remove_file_if_exists, remove_temporary_files},
};

const STAGING_SUBDIRECTORY: &str = ".replacement";
const OBSOLETE_SUBDIRECTORY: &str = ".replacement-obsolete";

/// Returns the directory in which a replacement for the model in `model_directory` is built.
pub fn get_staging_directory(model_directory: &Path) -> PathBuf {
    model_directory.join(STAGING_SUBDIRECTORY)
}

/// Makes the staged model the current one. The caller must hold the lock of `model_directory`.
pub fn commit_staged_model(model_directory: &Path) -> Result<(), Error> {
    rename_directory(
        &model_directory.join(STAGING_SUBDIRECTORY),
        &model_directory.join(COMMITTED_SUBDIRECTORY),
    )?;
    recover_replacement(model_directory)
}

/// Installs a committed model, and removes what a killed replacement left besides a run that can be
/// resumed. The caller must hold the lock of `model_directory`.
pub fn recover_replacement(model_directory: &Path) -> Result<(), Error> {
    if let Some(committed_directory) = find_subdirectory(model_directory, COMMITTED_SUBDIRECTORY)? {
        mirror_model_files(&committed_directory, model_directory, &[])?;
        rename_directory(
            &committed_directory,
            &model_directory.join(OBSOLETE_SUBDIRECTORY),
        )?;
    }
    if let Some(obsolete_directory) = find_subdirectory(model_directory, OBSOLETE_SUBDIRECTORY)? {
        remove_directory(&obsolete_directory)?;
    }
    match find_subdirectory(model_directory, STAGING_SUBDIRECTORY)? {
        Some(directory) if directory.join(HISTORY_FILE).exists() => {
            remove_temporary_files(&directory)
        }
        Some(directory) => remove_directory(&directory),
        None => Ok(()),
    }
}

/// Gives `target_directory` exactly the model files of `source_directory`, except for `excluded_names`.
/// Files that are not part of a model stay as they are.
pub fn mirror_model_files(
    source_directory: &Path,
    target_directory: &Path,
    excluded_names: &[&str],
) -> Result<(), Error> {
    for name in MODEL_FILES {
        let source_path = source_directory.join(name);
        let target_path = target_directory.join(name);
        if excluded_names.contains(&name) || !source_path.exists() {
            remove_file_if_exists(&target_path)?;
            continue;
        }
        let mut source =
            File::open(&source_path).map_err(|cause| Error::file(&source_path, cause))?;
        docrule_data::write_atomically(&target_path, |target| {
            io::copy(&mut source, target).map(drop)
        })?;
    }
    Ok(())
}

fn rename_directory(source: &Path, target: &Path) -> Result<(), Error> {
    fs::rename(source, target).map_err(|cause| Error::file(source, cause))
}

fn remove_directory(path: &Path) -> Result<(), Error> {
    fs::remove_dir_all(path).map_err(|cause| Error::file(path, cause))
}
