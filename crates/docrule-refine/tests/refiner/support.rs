//! The shared corpora and fitted refiners, and helpers for using them.

use std::{collections::BTreeSet, fs, sync::LazyLock};

use docrule_data::{Document, Prediction};
use docrule_refine::{CrossValidationReport, Error, KnownFacts, Options, Refiner};

use crate::fixtures::{
    generate_documents, remove_scores, select_predictions, simulate_predictions,
};

pub static TRAIN: LazyLock<Vec<Document>> = LazyLock::new(|| generate_documents(1, 60));
pub static DEV: LazyLock<Vec<Document>> = LazyLock::new(|| generate_documents(2, 50));
pub static TEST: LazyLock<Vec<Document>> = LazyLock::new(|| generate_documents(3, 60));

/// A fit on predictions with scores and candidates, with the training labels as known facts.
pub static SCORED: LazyLock<FitResult> =
    LazyLock::new(|| fit_on_dev(&simulate_predictions(&DEV), KnownFacts::Training));
/// A fit on accepted predictions without scores, and without known facts.
pub static UNSCORED: LazyLock<FitResult> = LazyLock::new(|| {
    fit_on_dev(
        &remove_scores(&simulate_predictions(&DEV)),
        KnownFacts::None,
    )
});

pub struct FitResult {
    pub refiner: Refiner,
    pub report: CrossValidationReport,
}

pub fn create_options(known_facts: KnownFacts) -> Options {
    Options {
        known_facts,
        fold_count: 2,
        seed: 0,
    }
}

pub fn fit_on_dev(predictions: &[Prediction], known_facts: KnownFacts) -> FitResult {
    let options = create_options(known_facts);
    let (refiner, report) = Refiner::fit(predictions, &DEV, &TRAIN, &options).unwrap();
    FitResult { refiner, report }
}

/// Refines each of `documents`, and concatenates the results, which must not be empty.
pub fn refine_corpus(
    refiner: &Refiner,
    documents: &[Document],
    predictions: &[Prediction],
) -> Vec<Prediction> {
    let mut refined = Vec::new();
    for document in documents {
        let result = refiner.apply(document, &select_predictions(document, predictions));
        refined.extend(result.unwrap().predictions);
    }
    assert!(!refined.is_empty());
    refined
}

/// Returns the head, relation and tail of each accepted prediction.
pub fn collect_facts(predictions: &[Prediction]) -> BTreeSet<(usize, String, usize)> {
    predictions
        .iter()
        .filter(|prediction| prediction.accepted)
        .map(|prediction| {
            (
                prediction.head,
                prediction.relation.clone(),
                prediction.tail,
            )
        })
        .collect()
}

pub fn serialize_refiner(refiner: &Refiner) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    refiner.write(file.path()).unwrap();
    fs::read_to_string(file.path()).unwrap()
}

pub fn deserialize_refiner(text: &str) -> Result<Refiner, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), text).unwrap();
    Refiner::read(file.path())
}

#[track_caller]
pub fn assert_error_contains<T>(result: Result<T, Error>, expected: &str) {
    let message = result.err().expect("the call should fail").to_string();
    assert!(message.contains(expected), "{message}");
}
