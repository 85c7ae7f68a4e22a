//! Listing and removal of the files in a model directory.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    path::Path,
};

use crate::error::Error;

/// The prefix of the name of an atomic write's temporary file.
const TEMPORARY_PREFIX: &str = ".docrule-";

/// Removes the temporary files of killed atomic writes, which can be as large as a checkpoint.
pub fn remove_temporary_files(directory: &Path) -> Result<(), Error> {
    for name in list_file_names(directory)? {
        if is_temporary_file(&name) {
            remove_file_if_exists(&directory.join(name))?;
        }
    }
    Ok(())
}

pub fn list_file_names(directory: &Path) -> Result<Vec<OsString>, Error> {
    fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
        .map_err(|cause| Error::file(directory, cause))
}

pub fn is_temporary_file(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with(TEMPORARY_PREFIX)
}

pub fn remove_file_if_exists(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::file(path, cause)),
        _ => Ok(()),
    }
}
