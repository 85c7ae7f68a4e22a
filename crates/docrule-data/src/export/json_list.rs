//! Streams a JSON list to a file.

use std::path::Path;

use serde::Serialize;

use super::atomic::AtomicFile;
use crate::Error;

/// Writes a JSON list with one item on each line, so that line-oriented tools work on it.
pub(super) struct JsonListWriter {
    file: AtomicFile,
    /// The text to write before the next item.
    separator: &'static str,
}

impl JsonListWriter {
    pub fn create(path: &Path) -> Result<Self, Error> {
        let mut file = AtomicFile::create(path)?;
        file.write_with(|output| output.write_all(b"["))?;
        Ok(Self {
            file,
            separator: "\n",
        })
    }

    pub fn write_item(&mut self, item: &impl Serialize) -> Result<(), Error> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.file.write_with(|output| {
            output.write_all(separator.as_bytes())?;
            Ok(serde_json::to_writer(output, item)?)
        })
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.file.write_with(|output| output.write_all(b"\n]\n"))?;
        self.file.finish()
    }
}
