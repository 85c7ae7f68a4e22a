//! Verification of a downloaded file against the hub's metadata.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::download::{create_blob_hasher, encode_hex};

/// Returns whether the file at `path` has the content that `etag` and `expected_size` describe.
///
/// The hub's ETag is the SHA-256 of a large file and the Git blob id of a small one. A mirror may
/// send a plain SHA-1, or an opaque ETag, for which only the size can be verified.
pub(super) fn verify_file(path: &Path, etag: &str, expected_size: Option<u64>) -> io::Result<bool> {
    let size = path.metadata()?.len();
    let etag = etag.to_ascii_lowercase();
    let is_hexadecimal = etag.bytes().all(|byte| byte.is_ascii_hexdigit());
    Ok(match etag.len() {
        64 if is_hexadecimal => hash_file(path, Sha256::new())? == etag,
        40 if is_hexadecimal => {
            hash_file(path, create_blob_hasher(size))? == etag
                || hash_file(path, Sha1::new())? == etag
        }
        _ => expected_size.is_none_or(|expected_size| size == expected_size),
    })
}

fn hash_file(path: &Path, mut hasher: impl Digest) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(encode_hex(&hasher.finalize()))
}
