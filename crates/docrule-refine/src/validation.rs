//! Checks that predictions and known facts match their documents and the training relations.

use docrule_data::{Document, Prediction, Vocabulary};

use crate::error::Error;

/// Fails if more than half of the names in `relations` are not in `training_relations`.
/// `input_name` identifies their source in the error.
pub(crate) fn validate_relations<'a>(
    input_name: &'static str,
    relations: impl Iterator<Item = &'a str>,
    training_relations: &Vocabulary,
) -> Result<(), Error> {
    let mut total_count = 0;
    let mut unknown_count = 0;
    let mut first_unknown = None;
    for relation in relations {
        total_count += 1;
        if training_relations.get_id(relation).is_none() {
            unknown_count += 1;
            first_unknown.get_or_insert(relation);
        }
    }
    match first_unknown {
        Some(example) if 2 * unknown_count > total_count => Err(Error::UnknownRelations {
            input_name,
            unknown_count,
            total_count,
            example: example.to_owned(),
        }),
        _ => Ok(()),
    }
}

/// Fails unless each of `predictions` has the title of `document` and entity indices in its range.
pub(crate) fn validate_document_predictions(
    document: &Document,
    predictions: &[Prediction],
) -> Result<(), Error> {
    let entity_count = document.entities.len();
    for prediction in predictions {
        let reason = if prediction.title != document.title {
            format!("was given with {:?}", document.title)
        } else if prediction.head.max(prediction.tail) >= entity_count {
            format!("is out of range: there are {entity_count} entities")
        } else {
            continue;
        };
        return Err(Error::invalid_prediction(prediction, reason));
    }
    Ok(())
}

/// Fails if `prediction` has a score outside the range 0 to 1.
pub(crate) fn validate_score(prediction: &Prediction) -> Result<(), Error> {
    match prediction.score {
        Some(score) if !(0.0..=1.0).contains(&score) => {
            let reason = format!("has the score {score}, not a probability from 0 to 1");
            Err(Error::invalid_prediction(prediction, reason))
        }
        _ => Ok(()),
    }
}
