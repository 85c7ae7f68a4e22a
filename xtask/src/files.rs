//! File helpers that the tasks share.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use docrule_data::write_atomically;

/// Resolves `relative_path` in the repository, or in the bundle that `DOCRULE_ROOT` names.
pub fn resolve_repository_path(relative_path: &str) -> PathBuf {
    match env::var_os("DOCRULE_ROOT") {
        Some(root) => Path::new(&root).join(relative_path),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative_path),
    }
}

/// Returns `directory` if the user gave one, and otherwise `runs/` in the repository.
pub fn resolve_runs_directory(directory: Option<&Path>) -> PathBuf {
    directory.map_or_else(|| resolve_repository_path("runs"), Path::to_owned)
}

/// Writes `text` to `path` atomically, creating its parent directories.
pub fn write_text(path: &Path, text: &str) -> anyhow::Result<()> {
    Ok(write_atomically(path, |file| {
        file.write_all(text.as_bytes())
    })?)
}

/// Lists the entries of `directory` whose names start with `prefix`, sorted. A missing directory has none.
pub fn list_entries_with_prefix(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}
