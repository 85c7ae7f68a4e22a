//! Fixtures that several test files share.

use std::fs;

use docrule_kbp::{AnswerKey, MatchingOptions, Response, Setup};
use tempfile::TempDir;

/// A file named `file.tsv` in a temporary directory, which is deleted when this is dropped.
pub struct TempFile {
    pub path: std::path::PathBuf,
    _directory: TempDir,
}

impl TempFile {
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("file.tsv");
        fs::write(&path, content).unwrap();
        Self {
            path,
            _directory: directory,
        }
    }
}

/// Creates a response from `(query_id, slot, filler, confidence)` rows. The filler may be `NIL`.
pub fn create_response(rows: &[(&str, &str, &str, f64)], setup: &Setup) -> Response {
    let content: String = rows
        .iter()
        .map(|(query_id, slot, filler, confidence)| match *filler {
            "NIL" => format!("{query_id}\t{slot}\trun\tNIL\n"),
            _ => format!("{query_id}\t{slot}\trun\tD1\t{filler}\t5-8\t0-2\t0-9\t{confidence}\n"),
        })
        .collect();
    Response::read(&TempFile::new(content).path, &setup.slots).unwrap()
}

/// Creates a key from `(query_and_slot, document_id, filler, judgment, class)` rows.
pub fn create_key(
    rows: &[(&str, &str, &str, char, u32)],
    matching: MatchingOptions,
    setup: &Setup,
) -> AnswerKey {
    let content: String = rows
        .iter()
        .map(|(slot, document_id, filler, judgment, class)| {
            format!(
                "1\t{slot}\t{document_id}\t{filler}\t5-8\t0-2\t0-9\tC\tC\tC\t{judgment}\t{class}\n"
            )
        })
        .collect();
    AnswerKey::read(&TempFile::new(content).path, &setup.slots, matching).unwrap()
}
