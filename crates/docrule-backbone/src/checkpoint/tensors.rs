//! Named tensors, and the safetensors format.

use std::{collections::HashMap, path::Path};

use candle_core::{DType, Device, Tensor};

use crate::error::Error;

/// Tensors by name.
pub type TensorMap = HashMap<String, Tensor>;

/// Reads the safetensors file at `path` into host memory.
///
/// # Errors
///
/// Returns [`Error::File`] if the file cannot be read, or is truncated or corrupt.
pub fn read_tensors(path: &Path) -> Result<TensorMap, Error> {
    let bytes = std::fs::read(path).map_err(|cause| Error::for_file(path, cause))?;
    parse_tensors(&bytes, path)
}

/// Parses `bytes`, the contents of a safetensors file, into host memory. `path` is only used in
/// the error.
///
/// # Errors
///
/// Returns [`Error::File`] if `bytes` is truncated or corrupt.
pub fn parse_tensors(bytes: &[u8], path: &Path) -> Result<TensorMap, Error> {
    candle_core::safetensors::load_buffer(bytes, &Device::Cpu).map_err(|cause| {
        let message =
            format!("truncated or corrupt ({cause}); remove it, and copy or download it again");
        Error::for_file(path, message)
    })
}

/// Removes the tensor `name` from `tensors`, and converts it to `f32`.
pub(crate) fn take_tensor(tensors: &mut TensorMap, name: &str) -> Result<Tensor, Error> {
    let tensor = tensors
        .remove(name)
        .ok_or_else(|| Error::Weights(format!("{name} is missing")))?;
    Ok(tensor.to_dtype(DType::F32)?)
}
