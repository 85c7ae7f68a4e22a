//! The stacked classifier: two rounds of boosted trees that give each candidate a probability.

use docrule_decode::sigmoid;
use rayon::prelude::*;

use crate::{
    boosting::{BoostingConfig, Tree, add_tree_outputs, fit_trees},
    candidates::CandidateSet,
    fact::iter_gold_facts,
    features::{Feature, FeatureVector},
    relational::RelationalFeatures,
};

/// The log-odds of a candidate before the first tree.
const BASE_LOG_ODDS: f32 = -2.0;
/// The number of folds that produce the first round's out-of-fold predictions.
const STACKING_FOLD_COUNT: usize = 3;
const FIRST_ROUND_CONFIG: BoostingConfig = BoostingConfig {
    tree_count: 60,
    max_depth: 4,
    learning_rate: 0.12,
    l2_regularization: 8.0,
    features_per_tree: 20,
};
const SECOND_ROUND_CONFIG: BoostingConfig = BoostingConfig {
    tree_count: 60,
    max_depth: 3,
    learning_rate: 0.06,
    l2_regularization: 20.0,
    features_per_tree: 16,
};
/// The starting value of the fixed-point iteration for the decision threshold.
const INITIAL_THRESHOLD: f32 = 0.3;
const THRESHOLD_ITERATION_COUNT: usize = 4;
const MIN_THRESHOLD: f32 = 0.05;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct StackedClassifier {
    /// The base learner. Its relational features are computed from the model's scores.
    pub first_round: Vec<Tree>,
    /// The meta-learner. Its relational features are computed from the first round's probabilities,
    /// and its output is added to the first round's log-odds.
    pub second_round: Vec<Tree>,
    /// The probability above which accepting a fact raises the expected F1.
    pub threshold: f32,
}

/// The candidates of one held-out document, with their gold labels.
pub(crate) struct LabelledCandidates<'a> {
    pub candidates: CandidateSet<'a>,
    first_round_features: Vec<FeatureVector>,
    labels: Vec<bool>,
}

/// The final probabilities of a document's candidates, with the intermediate values of both rounds.
pub(crate) struct ClassifierOutput {
    pub first_round_features: Vec<FeatureVector>,
    pub second_round_input: SecondRoundInput,
    pub probabilities: Vec<f32>,
}

/// The result of the first round, from which the second round starts.
pub(crate) struct SecondRoundInput {
    /// The first round's probabilities.
    pub probabilities: Vec<f32>,
    /// The features that are computed from `probabilities`.
    pub features: RelationalFeatures,
    /// The first round's log-odds, each plus its [`compute_constraint_offset`].
    initial_log_odds: Vec<f32>,
}

impl<'a> LabelledCandidates<'a> {
    pub fn new(candidates: CandidateSet<'a>) -> Self {
        let mut labels = vec![false; candidates.facts.len()];
        for fact in iter_gold_facts(candidates.document, &candidates.statistics.relations) {
            if let Some(candidate) = candidates.find_candidate(fact) {
                labels[candidate as usize] = true;
            }
        }
        Self {
            first_round_features: compute_first_round_features(&candidates),
            candidates,
            labels,
        }
    }
}

impl StackedClassifier {
    /// Fits both rounds and the decision threshold.
    ///
    /// The second round must train on first-round probabilities that are as noisy as those of
    /// unseen documents. So the first round is fitted once per fold, the second round trains on its
    /// out-of-fold predictions, and the final first round is the average of the folds' ensembles.
    pub fn fit(documents: &[&LabelledCandidates], seed: u64) -> Self {
        let fold_ensembles: Vec<Vec<Tree>> = (0..STACKING_FOLD_COUNT)
            .into_par_iter()
            .map(|fold| fit_first_round(documents, fold, seed))
            .collect();

        let mut samples = Vec::new();
        let mut labels = Vec::new();
        let mut log_odds = Vec::new();
        let mut gold_count = 0;
        for (document, ensemble) in documents.iter().zip(fold_ensembles.iter().cycle()) {
            let input = run_first_round(
                ensemble,
                &document.candidates,
                &document.first_round_features,
            );
            samples.extend(input.features.vectors);
            labels.extend_from_slice(&document.labels);
            log_odds.extend(input.initial_log_odds);
            gold_count += document.candidates.document.facts().len();
        }
        let threshold = estimate_threshold(&to_probabilities(&log_odds), &labels, gold_count);
        let second_round = fit_trees(&samples, &labels, log_odds, SECOND_ROUND_CONFIG, seed);

        let mut first_round: Vec<Tree> = fold_ensembles.into_iter().flatten().collect();
        for value in first_round.iter_mut().flat_map(|tree| &mut tree.values) {
            *value /= STACKING_FOLD_COUNT as f32;
        }
        Self {
            first_round,
            second_round,
            threshold,
        }
    }

    /// Runs both rounds on the candidates of one document.
    pub fn predict(&self, candidates: &CandidateSet) -> ClassifierOutput {
        let first_round_features = compute_first_round_features(candidates);
        let input = run_first_round(&self.first_round, candidates, &first_round_features);
        let mut log_odds = input.initial_log_odds.clone();
        add_tree_outputs(&self.second_round, &input.features.vectors, &mut log_odds);
        ClassifierOutput {
            first_round_features,
            second_round_input: input,
            probabilities: to_probabilities(&log_odds),
        }
    }
}

/// Returns the non-negative offset that raises a candidate's log-odds to those with which a
/// constraint implies it. The second round starts from there, since a rare constraint has too few
/// instances for trees to learn this.
pub(crate) fn compute_constraint_offset(features: &FeatureVector) -> f32 {
    let to_log_odds = |probability: f32| (1.0 / probability.clamp(1e-6, 0.99) - 1.0).recip().ln();
    let implied_log_odds = to_log_odds(features[Feature::MaxConstraintStrength]);
    (implied_log_odds - to_log_odds(features[Feature::InputProbability])).max(0.0)
}

fn compute_first_round_features(candidates: &CandidateSet) -> Vec<FeatureVector> {
    RelationalFeatures::new(candidates, &candidates.compute_initial_probabilities()).vectors
}

/// Fits the first round on the `documents` whose index is not in `held_out_fold`.
fn fit_first_round(
    documents: &[&LabelledCandidates],
    held_out_fold: usize,
    seed: u64,
) -> Vec<Tree> {
    let mut samples = Vec::new();
    let mut labels = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        if index % STACKING_FOLD_COUNT != held_out_fold {
            samples.extend_from_slice(&document.first_round_features);
            labels.extend_from_slice(&document.labels);
        }
    }
    let log_odds = vec![BASE_LOG_ODDS; samples.len()];
    let fold_seed = seed.wrapping_add(1 + held_out_fold as u64);
    fit_trees(&samples, &labels, log_odds, FIRST_ROUND_CONFIG, fold_seed)
}

fn run_first_round(
    trees: &[Tree],
    candidates: &CandidateSet,
    first_round_features: &[FeatureVector],
) -> SecondRoundInput {
    let mut log_odds = vec![BASE_LOG_ODDS; first_round_features.len()];
    add_tree_outputs(trees, first_round_features, &mut log_odds);
    let probabilities = to_probabilities(&log_odds);
    let features = RelationalFeatures::new(candidates, &probabilities);
    for (sum, vector) in log_odds.iter_mut().zip(&features.vectors) {
        *sum += compute_constraint_offset(vector);
    }
    SecondRoundInput {
        probabilities,
        features,
        initial_log_odds: log_odds,
    }
}

fn to_probabilities(log_odds: &[f32]) -> Vec<f32> {
    log_odds.iter().copied().map(sigmoid).collect()
}

/// Returns the threshold that equals half of the F1 that it achieves, by fixed-point iteration.
///
/// A fact raises the expected F1 exactly when its probability is above half of that F1. This
/// estimate varies far less with the sample than [`docrule_eval::find_best_threshold`] does.
/// `gold_count` includes the gold facts that are not candidates.
fn estimate_threshold(probabilities: &[f32], labels: &[bool], gold_count: usize) -> f32 {
    let mut threshold = INITIAL_THRESHOLD;
    for _ in 0..THRESHOLD_ITERATION_COUNT {
        let mut accepted_count = 0;
        let mut correct_count = 0;
        for (&probability, &label) in probabilities.iter().zip(labels) {
            if probability > threshold {
                accepted_count += 1;
                correct_count += usize::from(label);
            }
        }
        let half_f1 = correct_count as f32 / (accepted_count + gold_count).max(1) as f32;
        threshold = half_f1.max(MIN_THRESHOLD);
    }
    threshold
}
