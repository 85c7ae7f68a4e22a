//! Fixtures that the integration tests share.

use std::{fs, path::PathBuf};

use tempfile::TempDir;

/// Writes `content` to the file `name` in a new temporary directory, which is removed when the
/// returned guard is dropped.
pub fn create_file(name: &str, content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join(name);
    fs::write(&path, content).unwrap();
    (directory, path)
}
