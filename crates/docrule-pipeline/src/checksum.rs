//! The checksums in a manifest: XXH3-128, which detects accidental changes at the speed of memory.

use std::{fs, path::Path};

use xxhash_rust::xxh3::xxh3_128;

use crate::error::Error;

/// Returns the checksum of `bytes` as 32 hexadecimal digits.
pub fn compute_checksum(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

/// Returns the checksum of the model file at `path`.
///
/// The checksum of a JSON file ignores its text encoding, its line endings and surrounding white
/// space, which Git or an editor may change without changing the model.
pub fn compute_file_checksum(path: &Path) -> Result<String, Error> {
    if path
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        let text = docrule_data::read_text(path)?;
        return Ok(compute_checksum(
            text.trim().replace("\r\n", "\n").as_bytes(),
        ));
    }
    let bytes = fs::read(path).map_err(|cause| Error::file(path, cause))?;
    Ok(compute_checksum(&bytes))
}
