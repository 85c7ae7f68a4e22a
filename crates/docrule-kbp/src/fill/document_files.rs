//! The files of a document collection: any raw text format, or TAC's SGML.

use std::{
    collections::HashMap,
    convert::Infallible,
    path::{Path, PathBuf},
};

use docrule_data::{RawText, for_each_text, text_files};

use super::sgml::{has_doc_elements, read_doc_elements};
use crate::error::Error;

/// The extensions that are removed from a file name to form an id. Others are kept, because TAC's
/// ids contain dots.
const KNOWN_EXTENSIONS: [&str; 8] = ["gz", "txt", "text", "md", "sgm", "sgml", "xml", "html"];

pub(super) struct DocumentFile<'a> {
    pub path: &'a Path,
    /// The id for a document in the file that has no id of its own.
    pub default_id: String,
}

/// Returns `path` if it is a file, or else the files below it at any depth, in order. An entry that
/// cannot be listed or is not a regular file adds a message to `warnings`.
pub(super) fn list_files(path: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in text_files(path) {
        match entry {
            Ok(file) if file.is_file() => files.push(file),
            // Each file is opened twice, which is not possible for a pipe.
            Ok(file) => warnings.push(Error::invalid_file(&file, "not a regular file").to_string()),
            Err(error) => warnings.push(error.to_string()),
        }
    }
    files
}

/// Gives each of `paths` its file name, without known extensions, as its default id. If several
/// files would have the same id, each gets its path relative to `root_directory` instead.
pub(super) fn assign_default_ids<'a>(
    paths: &'a [PathBuf],
    root_directory: &Path,
) -> Vec<DocumentFile<'a>> {
    let mut stem_counts = HashMap::<_, usize>::new();
    for path in paths {
        *stem_counts.entry(extract_stem(path)).or_default() += 1;
    }
    paths
        .iter()
        .map(|path| {
            let stem = extract_stem(path);
            let default_id = if stem_counts[&stem] == 1 {
                stem
            } else {
                let relative_path = path.strip_prefix(root_directory).unwrap_or(path);
                relative_path.to_string_lossy().into_owned()
            };
            DocumentFile { path, default_id }
        })
        .collect()
}

impl DocumentFile<'_> {
    /// Returns one result for each document of the file, or one error if the file cannot be read.
    pub fn read_documents(&self) -> Vec<Result<RawText, Error>> {
        let is_sgml = match has_doc_elements(self.path) {
            Ok(is_sgml) => is_sgml,
            Err(error) => return vec![Err(error.into())],
        };
        if is_sgml {
            return read_doc_elements(self.path, &self.default_id)
                .unwrap_or_else(|error| vec![Err(error)]);
        }
        // The reader uses the file's path as the id of a text that has none.
        let apply_default_id = |mut text: RawText| {
            if self.path == Path::new(&text.id) {
                text.id.clone_from(&self.default_id);
            }
            text
        };
        let mut results = Vec::new();
        let Ok(()) = for_each_text(self.path, |result| {
            results.push(result.map(apply_default_id).map_err(Error::from));
            Ok::<_, Infallible>(())
        });
        results
    }
}

fn extract_stem(path: &Path) -> String {
    let mut name = PathBuf::from(path.file_name().unwrap_or_default());
    while let Some(extension) = name.extension()
        && KNOWN_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    {
        name.set_extension("");
    }
    name.to_string_lossy().into_owned()
}
