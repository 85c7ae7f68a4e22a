//! Exclusive write access to a model directory.

use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

use docrule_pipeline::directory::{
    HISTORY_FILE, LOCK_FILE, TOKENIZER_FILE, WEIGHTS_FILE, resolve_model_directory,
};

use crate::{
    error::Error,
    files::{is_temporary_file, list_file_names, remove_temporary_files},
    history::History,
    replacement::recover_replacement,
};

/// The policy for an output directory that already holds a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// Fails with [`Error::ModelExists`].
    Refuse,
    /// Continues from the run's last checkpoint, or from that of an unfinished
    /// [`Overwrite`](Self::Overwrite).
    Resume,
    /// Starts a new run. A model in the directory stays usable until the new one is complete.
    Overwrite,
}

/// Creates `directory` if necessary, locks it, and cleans up after a killed run. The lock is held until
/// the returned file is dropped or the process ends.
pub fn lock_directory(directory: &Path, existing: Existing) -> Result<File, Error> {
    let convert_error = |cause: io::Error| Error::file(directory, cause);
    fs::create_dir_all(directory).map_err(convert_error)?;
    check_no_unrelated_files(directory)?;

    let lock_path = directory.join(LOCK_FILE);
    let lock = File::options()
        .append(true)
        .create(true)
        .open(lock_path)
        .map_err(convert_error)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::file(directory, "another run is writing here"),
        TryLockError::Error(cause) => convert_error(cause),
    })?;
    if existing == Existing::Refuse && directory.join(HISTORY_FILE).exists() {
        return Err(Error::ModelExists {
            path: directory.to_owned(),
        });
    }
    remove_temporary_files(directory)?;
    recover_replacement(directory)?;
    Ok(lock)
}

/// Rejects a directory that is not empty and holds neither a run nor the files of a killed import.
fn check_no_unrelated_files(directory: &Path) -> Result<(), Error> {
    let current_directory = resolve_model_directory(directory)?;
    let mut names = list_file_names(directory)?;
    names.retain(|name| name != LOCK_FILE && !is_temporary_file(name));
    // The history is the first file that a run writes. It must parse, since a user's own corpus may
    // also be called training.json.
    let holds_run = matches!(History::read(&current_directory), Ok(Some(_)));
    let has_lock_file = directory.join(LOCK_FILE).exists();
    let is_partial_import =
        |name: &OsString| has_lock_file && (name == WEIGHTS_FILE || name == TOKENIZER_FILE);
    if holds_run || names.iter().all(is_partial_import) {
        Ok(())
    } else {
        Err(Error::file(
            directory,
            "holds other files; give a new or empty directory",
        ))
    }
}
