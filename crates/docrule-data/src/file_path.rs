//! Inspects and resolves file paths.

use std::path::{Path, PathBuf};

use crate::Error;

/// Returns the extension that identifies the format of `path`: in lower case, and from before any
/// `.gz`. The result is empty if there is no such extension.
pub fn get_format_extension(path: &Path) -> String {
    let uncompressed_path = if is_gzip(path) {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let extension = uncompressed_path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// Returns the path of the file `name` in `directory`, whose contents may be untrusted. The file
/// need not exist.
///
/// # Errors
///
/// Returns [`Error::Invalid`] if the path exists, and is neither a regular file nor a symbolic link
/// to a regular file inside `directory`.
pub fn resolve_contained_file(directory: &Path, name: &str) -> Result<PathBuf, Error> {
    let path = directory.join(name);
    // A regular file is not canonicalized, which would race with a run that replaces or removes it.
    let metadata = path.symlink_metadata().ok();
    if metadata.is_none_or(|metadata| metadata.is_file()) {
        return Ok(path);
    }
    if let Ok(target) = path.canonicalize()
        && let Ok(directory) = directory.canonicalize()
        && target.starts_with(&directory)
        && target.is_file()
    {
        return Ok(path);
    }
    Err(Error::invalid(
        &path,
        "not a file inside its directory; if it is a link that you trust, replace it with a copy",
    ))
}
