//! A private cache that holds one file until it is complete and verified.
//!
//! `hf-hub` caches any response body, even that of an error, and truncates a partial file when it
//! starts again. So it downloads into this directory, and only a verified file moves on to the
//! cache that other programs read.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{checksum::verify_file, model::HubModel};

#[derive(Clone)]
pub(super) struct Staging {
    /// The cache directory to give to `hf-hub`.
    pub root: PathBuf,
    /// The model's directory under `root`.
    model_directory: PathBuf,
    /// The directory in which `hf-hub` creates `ETAG.lock` before it requests the content.
    lock_directory: PathBuf,
}

/// A download whose metadata is known and whose content is incomplete.
pub(super) struct PartialDownload {
    pub partial_path: PathBuf,
    /// The path that it gets once it is complete.
    pub blob_path: PathBuf,
    pub downloaded_size: u64,
    pub expected_size: u64,
}

impl Staging {
    pub fn new(model: &HubModel, file_name: &str) -> Self {
        let name = format!("{}--{file_name}", model.revision.replace('/', "--"));
        let root = model.get_directory().join(".incomplete").join(name);
        Self {
            model_directory: root.join(model.get_directory_name()),
            lock_directory: root.join(".locks").join(model.get_directory_name()),
            root,
        }
    }

    /// Stores the size that the hub announced, which a later process needs in order to resume.
    pub fn write_expected_size(&self, size: u64) -> io::Result<()> {
        fs::create_dir_all(self.model_directory.join("blobs"))?;
        fs::write(self.root.join("size"), size.to_string())
    }

    pub fn find_partial_download(&self) -> Option<PartialDownload> {
        let lock_path = fs::read_dir(&self.lock_directory)
            .ok()?
            .next()?
            .ok()?
            .path();
        let blob_path = self
            .model_directory
            .join("blobs")
            .join(lock_path.file_stem()?);
        let partial_path = blob_path.with_added_extension("incomplete");
        let downloaded_size = partial_path.metadata().map_or(0, |metadata| metadata.len());
        let expected_size = self.read_expected_size()?;
        let is_partial = !blob_path.exists();
        is_partial.then_some(PartialDownload {
            partial_path,
            blob_path,
            downloaded_size,
            expected_size,
        })
    }

    /// Returns whether the file that `hf-hub` returned as `snapshot_path` matches the hub's metadata.
    /// If it does not, its content is removed.
    pub fn verify(&self, snapshot_path: &Path) -> io::Result<bool> {
        let blob_path = snapshot_path.canonicalize()?;
        let etag = blob_path.file_name().unwrap_or_default().to_string_lossy();
        let is_valid = verify_file(&blob_path, &etag, self.read_expected_size())?;
        if !is_valid {
            fs::remove_file(&blob_path)?;
        }
        Ok(is_valid)
    }

    /// Moves a verified file to the cache of `model`, and returns its new snapshot path.
    pub fn publish(&self, snapshot_path: &Path, model: &HubModel) -> io::Result<PathBuf> {
        let get_relative_path = |path: &Path, directory: &Path| {
            path.strip_prefix(directory)
                .map(Path::to_owned)
                .map_err(io::Error::other)
        };
        let blob = get_relative_path(
            &snapshot_path.canonicalize()?,
            &self.model_directory.canonicalize()?,
        )?;
        let snapshot = get_relative_path(snapshot_path, &self.model_directory)?;
        let reference = Path::new("refs").join(&model.revision);
        // In this order, no link or reference ever points to a missing file.
        for relative_path in [&blob, &snapshot, &reference] {
            let source = self.model_directory.join(relative_path);
            let target = model.get_directory().join(relative_path);
            // A commit hash has no reference.
            if source.symlink_metadata().is_ok() {
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::rename(source, target)?;
            }
        }
        self.remove()?;
        Ok(model.get_directory().join(snapshot))
    }

    pub fn remove(&self) -> io::Result<()> {
        if self.root.exists() {
            fs::remove_dir_all(&self.root)
        } else {
            Ok(())
        }
    }

    /// Returns the announced size in bytes, or `None` if it is unknown, which `hf-hub` reports as 0.
    fn read_expected_size(&self) -> Option<u64> {
        fs::read_to_string(self.root.join("size"))
            .ok()?
            .parse()
            .ok()
            .filter(|&size| size > 0)
    }
}
