//! Fits a refiner, and estimates its gain by cross-validation.

use docrule_data::{Document, Prediction};
use docrule_eval::Scorer;
use rand::{SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::{
    candidates::CandidateSet,
    error::Error,
    input::InputSchema,
    options::Options,
    predictions::PredictionsByTitle,
    refiner::{Explanations, Refiner, RefinerParameters, refine_candidates},
    report::{
        CrossValidationReport, compute_calibration_error, compute_gain_standard_error,
        is_significant_gain,
    },
    stacking::{LabelledCandidates, StackedClassifier},
    statistics::TrainingStatistics,
};

struct CrossValidation {
    /// For each document, the output of the classifier that was fitted on the other folds.
    out_of_fold_predictions: Vec<Vec<Prediction>>,
    /// The classifier that was fitted on all documents.
    final_classifier: StackedClassifier,
}

impl Refiner {
    /// Fits a refiner to a model's `predictions` for the labelled documents `held_out`, which the
    /// model was not trained on. The rules and statistics come from `train`.
    ///
    /// The result does not depend on the number of threads. If the report shows no significant
    /// gain, the refiner is the [identity](Self::is_identity).
    ///
    /// # Errors
    ///
    /// - [`Error::TooFewFolds`] if `options.fold_count` is less than 2.
    /// - [`Error::NotHeldOut`] if every document of `train` is also in `held_out`.
    /// - [`Error::Evaluation`] if `held_out` is unlabelled or does not match `predictions`.
    /// - [`Error::NoPredictions`] if no prediction is accepted.
    /// - [`Error::Mining`] if mining rules from `train` fails.
    /// - [`Error::UnknownRelations`] if the predictions or the known facts are from another
    ///   dataset.
    /// - The errors of [`apply`](Self::apply) for any document of `held_out`.
    pub fn fit(
        predictions: &[Prediction],
        held_out: &[Document],
        train: &[Document],
        options: &Options,
    ) -> Result<(Self, CrossValidationReport), Error> {
        if options.fold_count < 2 {
            return Err(Error::TooFewFolds(options.fold_count));
        }
        let disjoint_train = remove_held_out_documents(train, held_out)?;
        let mut scorer = Scorer::new(held_out)?;
        for document in &disjoint_train {
            scorer.add_train_document(document);
        }
        let model_scores = scorer.score(predictions)?;
        if model_scores.predicted_count == 0 {
            return Err(Error::NoPredictions);
        }

        let statistics =
            TrainingStatistics::fit(&disjoint_train, options.known_facts, options.seed)?;
        let mut predictions_by_title = PredictionsByTitle::new(predictions)?;
        predictions_by_title.validate_relations(&statistics.relations)?;
        let input_schema = InputSchema::from_predictions(&predictions_by_title);
        let model_predictions: Vec<Vec<Prediction>> = held_out
            .iter()
            .map(|document| predictions_by_title.take_predictions(&document.title))
            .collect::<Result<_, _>>()?;
        // Collecting all results first makes the reported error independent of the thread count.
        let results: Vec<_> = held_out
            .par_iter()
            .zip(&model_predictions)
            .map(|(document, predictions)| {
                CandidateSet::new(&statistics, input_schema, document, predictions)
                    .map(LabelledCandidates::new)
            })
            .collect();
        let documents: Vec<LabelledCandidates> = results.into_iter().collect::<Result<_, _>>()?;

        let fold_count = options.fold_count.min(held_out.len());
        let cross_validation = cross_validate(&documents, fold_count, options.seed)?;
        let refined_predictions = &cross_validation.out_of_fold_predictions;
        let out_of_fold_predictions = refined_predictions.concat();
        let refined_scores = scorer.score(&out_of_fold_predictions)?;
        let gain_standard_error =
            compute_gain_standard_error(held_out, &model_predictions, refined_predictions);
        let report = CrossValidationReport {
            is_improvement: is_significant_gain(
                &model_scores,
                &refined_scores,
                gain_standard_error,
            ),
            model_scores,
            refined_scores,
            gain_standard_error,
            calibration_error: compute_calibration_error(held_out, refined_predictions),
            fold_count,
            rule_count: statistics.rule_index.rules.len(),
            constraint_count: statistics.rule_index.constraints().len(),
            known_fact_count: statistics.knowledge_base.count_facts(),
            shared_document_count: train.len() - disjoint_train.len(),
            out_of_fold_predictions,
        };
        let parameters = report.is_improvement.then_some(RefinerParameters {
            input_schema,
            statistics,
            classifier: cross_validation.final_classifier,
        });
        Ok((Self { parameters }, report))
    }
}

/// Returns the documents of `train` whose text is not in `held_out`.
///
/// The labels of the others would leak into cross-validation as known facts that are always
/// correct. Texts are compared because titles may be mere line numbers.
fn remove_held_out_documents<'a>(
    train: &'a [Document],
    held_out: &[Document],
) -> Result<Vec<&'a Document>, Error> {
    let concatenate_words = |document: &Document| document.words.iter().collect::<String>();
    let held_out_texts: FxHashSet<String> = held_out.iter().map(concatenate_words).collect();
    let remaining: Vec<&Document> = train
        .iter()
        .filter(|document| !held_out_texts.contains(&concatenate_words(document)))
        .collect();
    if remaining.is_empty() && !train.is_empty() {
        return Err(Error::NotHeldOut);
    }
    Ok(remaining)
}

fn cross_validate(
    documents: &[LabelledCandidates],
    fold_count: usize,
    seed: u64,
) -> Result<CrossValidation, Error> {
    let mut fold_by_document = Vec::from_iter((0..documents.len()).map(|index| index % fold_count));
    fold_by_document.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    let fit_without_fold = |held_out_fold| {
        let training_documents: Vec<_> = documents
            .iter()
            .zip(&fold_by_document)
            .filter_map(|(document, &fold)| (fold != held_out_fold).then_some(document))
            .collect();
        StackedClassifier::fit(&training_documents, seed)
    };
    // No document is in fold `fold_count`, so the last classifier is fitted on all of them.
    let mut classifiers: Vec<StackedClassifier> = (0..=fold_count)
        .into_par_iter()
        .map(fit_without_fold)
        .collect();
    let out_of_fold_predictions = documents
        .par_iter()
        .zip(&fold_by_document)
        .map(|(document, &fold)| {
            refine_candidates(&document.candidates, &classifiers[fold], Explanations::Omit)
                .map(|refined| refined.predictions)
        })
        .collect::<Result<_, _>>()?;
    Ok(CrossValidation {
        out_of_fold_predictions,
        final_classifier: classifiers.pop().expect("the range of folds is not empty"),
    })
}
