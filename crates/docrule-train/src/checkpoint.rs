//! Checkpoints: the weights, the optimizer's moments and the caller's metadata in one safetensors file,
//! so that they are replaced together.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use candle_core::{Device, Tensor};
use docrule_backbone::TensorMap;
use safetensors::{
    SafeTensors, View,
    tensor::{Metadata, TensorInfo},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::Error;

/// The key in the safetensors header whose value is the caller's metadata as JSON.
const METADATA_KEY: &str = "record";

/// The state of a training run after some step.
pub struct Checkpoint<M> {
    /// The value that the caller stored with the tensors.
    pub metadata: M,
    /// The weights and the optimizer's moments, by name.
    pub tensors: TensorMap,
    pub(crate) path: PathBuf,
}

impl<M: DeserializeOwned> Checkpoint<M> {
    /// Reads a file that [`Trainer::write_checkpoint`](crate::Trainer::write_checkpoint) wrote.
    ///
    /// # Errors
    /// Fails if the file is missing, truncated or corrupt, or if its metadata is not a valid `M`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse_file(path)
            .map_err(|cause| Error::file(path, format!("not a complete checkpoint: {cause}")))
    }

    fn parse_file(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let bytes = fs::read(path)?;
        let (_, header) = SafeTensors::read_metadata(&bytes)?;
        let json = header
            .metadata()
            .as_ref()
            .and_then(|entries| entries.get(METADATA_KEY));
        Ok(Self {
            metadata: serde_json::from_str(json.ok_or("it has no record of a run")?)?,
            tensors: candle_core::safetensors::load_buffer(&bytes, &Device::Cpu)?,
            path: path.to_owned(),
        })
    }
}

/// Writes named `tensors` atomically to `path`, as safetensors and in the given order.
///
/// # Errors
/// Fails if a tensor cannot be copied from its device, or if the file cannot be written.
pub fn write_weights(path: &Path, tensors: &[(String, Tensor)]) -> Result<(), Error> {
    docrule_data::write_atomically(path, |file| serialize_tensors(file, tensors, None))?;
    Ok(())
}

pub(crate) fn write_checkpoint(
    path: &Path,
    tensors: &[(String, Tensor)],
    metadata: &impl Serialize,
) -> Result<(), Error> {
    docrule_data::write_atomically(path, |file| {
        let entries = HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(metadata)?)]);
        serialize_tensors(file, tensors, Some(entries))
    })?;
    Ok(())
}

/// Writes one tensor at a time, since `safetensors::serialize` would hold a copy of all of them.
fn serialize_tensors(
    output: &mut dyn Write,
    tensors: &[(String, Tensor)],
    header_entries: Option<HashMap<String, String>>,
) -> io::Result<()> {
    let mut tensor_infos = Vec::with_capacity(tensors.len());
    let mut offset = 0;
    for (name, tensor) in tensors {
        let end_offset = offset + tensor.data_len();
        let info = TensorInfo {
            dtype: View::dtype(tensor),
            shape: tensor.dims().to_vec(),
            data_offsets: (offset, end_offset),
        };
        tensor_infos.push((name.clone(), info));
        offset = end_offset;
    }
    let header = Metadata::new(header_entries, tensor_infos).map_err(io::Error::other)?;
    let mut header_bytes = serde_json::to_vec(&header)?;
    header_bytes.resize(header_bytes.len().next_multiple_of(8), b' ');
    output.write_all(&(header_bytes.len() as u64).to_le_bytes())?;
    output.write_all(&header_bytes)?;
    for (_, tensor) in tensors {
        let host_tensor = tensor.to_device(&Device::Cpu).map_err(io::Error::other)?;
        output.write_all(&host_tensor.data())?;
    }
    Ok(())
}
