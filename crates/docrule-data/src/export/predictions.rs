//! Writes predictions in DocRED's submission format.

use std::path::Path;

use super::json_list::JsonListWriter;
use crate::{Error, Prediction};

/// Writes `predictions` to `path` atomically, as a JSON list.
///
/// # Errors
///
/// Returns [`Error::Write`] if the file cannot be written.
pub fn write_predictions(path: &Path, predictions: &[Prediction]) -> Result<(), Error> {
    let mut writer = PredictionWriter::create(path)?;
    for prediction in predictions {
        writer.write(prediction)?;
    }
    writer.finish()
}

/// Writes predictions one at a time. The file appears when [`finish`](Self::finish) is called.
pub struct PredictionWriter(JsonListWriter);

impl PredictionWriter {
    /// Creates a writer of a temporary file that will replace `path`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the temporary file cannot be created.
    pub fn create(path: &Path) -> Result<Self, Error> {
        JsonListWriter::create(path).map(Self)
    }

    /// Appends `prediction`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the write fails.
    pub fn write(&mut self, prediction: &Prediction) -> Result<(), Error> {
        self.0.write_item(prediction)
    }

    /// Completes the temporary file and renames it to the output path.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Write`] if the file cannot be flushed or renamed.
    pub fn finish(self) -> Result<(), Error> {
        self.0.finish()
    }
}
