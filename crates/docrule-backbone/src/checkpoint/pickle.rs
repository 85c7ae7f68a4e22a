//! Reads a state dictionary that `torch.save` wrote. No code in the file is run.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use candle_core::{
    DType, Device, Result, Tensor, bail,
    pickle::{Object, Stack, TensorInfo},
};

use super::tensors::TensorMap;
use crate::error::Error;

/// The pickled magic number that starts a file of PyTorch before 1.6. Later files are ZIP archives.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

/// Reads the tensors of the PyTorch checkpoint at `path` into host memory.
pub fn read_state_dictionary(path: &Path) -> std::result::Result<TensorMap, Error> {
    let file = File::open(path).map_err(|cause| Error::for_file(path, cause))?;
    let mut reader = BufReader::new(file);
    let header = reader
        .fill_buf()
        .map_err(|cause| Error::for_file(path, cause))?;
    let tensors = if header.starts_with(LEGACY_MAGIC) {
        reader.consume(LEGACY_MAGIC.len());
        read_legacy_format(&mut reader)
    } else {
        candle_core::pickle::read_all(path).map(TensorMap::from_iter)
    };
    tensors.map_err(|cause| {
        let message = format!(
            "cannot be read as a PyTorch state dictionary ({cause}). If it is truncated or \
             corrupt, remove it and download it again. If PyTorch loads it, convert it with: \
             python -c 'import sys, torch; torch.save(torch.load(sys.argv[1], \
             map_location=\"cpu\", weights_only=True), sys.argv[2])' OLD_FILE NEW_FILE"
        );
        Error::for_file(path, message)
    })
}

/// Reads the format of PyTorch before 1.6, from a `reader` that is past the magic number.
///
/// After the magic number come four pickles: the format version, system information, the state
/// dictionary and the keys of its storages. Then each storage has an element count and its data.
fn read_legacy_format(reader: &mut impl BufRead) -> Result<TensorMap> {
    let _format_version = read_pickle(reader)?;
    let _system_information = read_pickle(reader)?;
    let Object::Dict(entries) = read_pickle(reader)? else {
        bail!("it holds no dictionary")
    };
    let Object::List(storage_keys) = read_pickle(reader)? else {
        bail!("it lists no storages")
    };

    // candle gives a storage's path as `directory/key`.
    let mut views_by_path = HashMap::<String, Vec<TensorInfo>>::new();
    for (name, value) in entries {
        if let Some(view) = value.into_tensor_info(name, Path::new(""))? {
            views_by_path
                .entry(view.path.clone())
                .or_default()
                .push(view);
        }
    }
    let mut tensors = TensorMap::new();
    for key in storage_keys {
        let views = views_by_path
            .remove(&format!("/{}", key.unicode()?))
            .unwrap_or_default();
        let Some(first_view) = views.first() else {
            bail!("it holds more than tensors")
        };
        let storage = read_storage(reader, first_view.dtype)?;
        for view in views {
            let tensor = extract_view(&storage, &view)?;
            tensors.insert(view.name, tensor);
        }
    }
    Ok(tensors)
}

fn read_pickle(reader: &mut impl BufRead) -> Result<Object> {
    let mut stack = Stack::empty();
    stack.read_loop(reader)?;
    stack.finalize()
}

/// Reads one storage, an element count followed by the elements, as a one-dimensional tensor.
fn read_storage(reader: &mut impl Read, dtype: DType) -> Result<Tensor> {
    let mut count_bytes = [0; 8];
    reader.read_exact(&mut count_bytes)?;
    let element_count = u64::from_le_bytes(count_bytes);
    let byte_count = element_count.saturating_mul(dtype.size_in_bytes() as u64);
    // Memory grows with the bytes that the file has, not with the count that it claims.
    let mut bytes = Vec::new();
    reader.take(byte_count).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < byte_count {
        bail!("a storage has {} of its {byte_count} bytes", bytes.len());
    }
    Tensor::from_raw_buffer(&bytes, dtype, &[element_count as usize], &Device::Cpu)
}

/// Returns the tensor that `view` describes within `storage`.
fn extract_view(storage: &Tensor, view: &TensorInfo) -> Result<Tensor> {
    let TensorInfo {
        name,
        dtype,
        layout,
        ..
    } = view;
    // candle gives this offset in bytes.
    let offset = layout.start_offset() / dtype.size_in_bytes();
    let elements = storage.narrow(0, offset, layout.shape().elem_count())?;
    match *layout.dims() {
        _ if layout.is_contiguous() => elements.reshape(layout.shape()),
        // Checkpoints that were converted from TensorFlow hold transposed matrices.
        [row_count, column_count] if layout.is_fortran_contiguous() => elements
            .reshape((column_count, row_count))?
            .t()?
            .contiguous(),
        _ => bail!("the tensor {name} is not contiguous"),
    }
}
