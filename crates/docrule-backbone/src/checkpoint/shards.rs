//! Weights that are split across several safetensors files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::tensors::{TensorMap, read_tensors};
use crate::error::Error;

/// A validated `model.safetensors.index.json`, which names the shard that holds each tensor.
#[derive(Debug, Deserialize)]
pub struct ShardIndex {
    /// The file name of each tensor's shard, by tensor name.
    weight_map: BTreeMap<String, String>,
    #[serde(skip)]
    directory: PathBuf,
}

impl ShardIndex {
    /// The name of the index in an encoder's directory.
    pub const FILE_NAME: &str = "model.safetensors.index.json";

    /// Reads the index in `directory`. It reads no shard.
    ///
    /// # Errors
    ///
    /// Fails if the index is missing, corrupt or empty, or if the name of a shard is not a plain
    /// file name, since any other name could refer to a path outside `directory`.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(Self::FILE_NAME);
        let mut index: Self = serde_json::from_str(&docrule_data::read_text(&path)?)
            .map_err(|cause| Error::for_file(&path, cause))?;
        index.directory = directory.to_owned();
        if index.weight_map.is_empty() {
            return Err(Error::for_file(&path, "weight_map is empty"));
        }
        for (tensor_name, shard_name) in &index.weight_map {
            if !is_plain_file_name(shard_name) {
                let cause = format!(
                    "the shard {shard_name:?} of {tensor_name} must be a file in the same \
                     directory, with only letters, digits, '-', '_' and '.' in its name"
                );
                return Err(Error::for_file(&path, cause));
            }
        }
        Ok(index)
    }

    /// Returns the distinct file names of the shards.
    pub fn list_shard_names(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }

    /// Reads every tensor of the index into host memory, one shard at a time.
    pub(crate) fn read_tensors(&self) -> Result<TensorMap, Error> {
        let mut tensors = TensorMap::new();
        for shard_name in self.list_shard_names() {
            let path = self.directory.join(shard_name);
            let mut shard = read_tensors(&path)?;
            let entries = self.weight_map.iter();
            for (tensor_name, _) in entries.filter(|(_, name)| *name == shard_name) {
                let Some(tensor) = shard.remove(tensor_name) else {
                    let cause = format!(
                        "it has no tensor {tensor_name}, which {} assigns to it",
                        Self::FILE_NAME
                    );
                    return Err(Error::for_file(&path, cause));
                };
                tensors.insert(tensor_name.clone(), tensor);
            }
        }
        Ok(tensors)
    }
}

/// Returns whether `name` is one ordinary segment of a path on every platform, and of a URL.
fn is_plain_file_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    name.chars().all(is_allowed) && name.chars().any(char::is_alphanumeric)
}
