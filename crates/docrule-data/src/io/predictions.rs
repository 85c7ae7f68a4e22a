//! Reads predictions in DocRED's submission format.

use std::{io::BufRead, path::Path};

use super::{input::open_text, json::records::RecordReader};
use crate::{Error, Prediction, is_no_relation, text::normalize::normalize_unicode_in_place};

/// Reads the predictions in the file at `path`, which is a JSON list or JSON Lines and may be
/// gzipped. Predictions whose relation is a negative label such as `NA` are omitted.
///
/// # Errors
///
/// Returns an [`Error`] if the file cannot be read, or a record is not a prediction.
pub fn read_predictions(path: &Path) -> Result<Vec<Prediction>, Error> {
    let mut predictions = Vec::new();
    for_each_prediction(path, |prediction| {
        predictions.push(prediction);
        Ok::<_, Error>(())
    })?;
    Ok(predictions)
}

/// Calls `visit` on each prediction that [`read_predictions`] would return, holding one at a time.
///
/// # Errors
///
/// Returns the first error of `visit`, or the errors of [`read_predictions`].
pub fn for_each_prediction<E: From<Error>>(
    path: &Path,
    visit: impl FnMut(Prediction) -> Result<(), E>,
) -> Result<(), E> {
    for_each_prediction_from_reader(open_text(path)?, path, visit)
}

/// Does what [`for_each_prediction`] does, for the UTF-8 text of `input`. `path` names the input in
/// errors.
///
/// # Errors
///
/// Returns the errors of [`for_each_prediction`].
pub fn for_each_prediction_from_reader<E: From<Error>>(
    input: impl BufRead,
    path: &Path,
    mut visit: impl FnMut(Prediction) -> Result<(), E>,
) -> Result<(), E> {
    for_each_record(input, path, |prediction| {
        if is_no_relation(&prediction.relation) {
            Ok(())
        } else {
            visit(prediction)
        }
    })
}

/// Does what [`for_each_prediction`] does, but includes the predictions with a negative label.
///
/// # Errors
///
/// Returns the errors of [`for_each_prediction`].
pub fn for_each_unfiltered_prediction<E: From<Error>>(
    path: &Path,
    visit: impl FnMut(Prediction) -> Result<(), E>,
) -> Result<(), E> {
    for_each_record(open_text(path)?, path, visit)
}

fn for_each_record<E: From<Error>>(
    input: impl BufRead,
    path: &Path,
    mut visit: impl FnMut(Prediction) -> Result<(), E>,
) -> Result<(), E> {
    let mut records = RecordReader::new(input, path, "prediction");
    while let Some(mut prediction) = records.read_record::<Prediction>()? {
        normalize_unicode_in_place(&mut prediction.relation);
        visit(prediction)?;
    }
    Ok(())
}
