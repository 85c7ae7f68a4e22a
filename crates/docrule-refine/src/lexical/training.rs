//! Training of the lexical classifier with AdaGrad.

use std::collections::BTreeMap;

use docrule_data::{MIN_DOCUMENT_FREQUENCY, Vocabulary};
use docrule_decode::sigmoid;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    classifier::{BIAS, EntityFeatures, LexicalClassifier, SparseWeights, encode_pair},
    features::LexicalDocument,
};
use crate::fact::FactIds;

/// The fraction of the pairs without a relation that are sampled for training.
const NEGATIVE_SAMPLING_RATE: f64 = 0.3;
/// The loss weight of each sampled pair without a relation.
const NEGATIVE_WEIGHT: f32 = 2.0;
const EPOCH_COUNT: usize = 4;
const LEARNING_RATE: f32 = 0.2;
/// The number of examples of one pair of types in which a relation must occur to be learned.
const MIN_RELATION_FREQUENCY: usize = 3;
/// The number of examples of one pair of types in which a feature must occur to be learned.
const MIN_FEATURE_FREQUENCY: usize = 2;
/// The magnitude below which a weight is pruned. Most weights are, with almost no effect.
const MIN_WEIGHT_MAGNITUDE: f32 = 0.08;

pub(crate) struct LabelledDocument<'a> {
    pub document: LexicalDocument<'a>,
    pub facts: &'a [FactIds],
}

/// One entity pair of a training document.
struct PairExample {
    features: Vec<u32>,
    /// The pair's gold relations, which are none for a negative example.
    relations: Vec<u32>,
}

/// Fits one logistic regression for each pair of entity types that has a fact in `documents`.
pub(crate) fn fit_lexical_classifier(
    documents: &[LabelledDocument],
    seed: u64,
) -> LexicalClassifier {
    let mut features = Vocabulary::default();
    let examples_by_types = collect_examples(documents, &mut features, seed);
    let entries = examples_by_types
        .into_par_iter()
        .flat_map_iter(|(pair_types, examples)| {
            let features = &features;
            let table = fit_logistic_regression(examples, seed).into_iter();
            table.map(move |(id, weights)| (pair_types, features.get_name(id).to_owned(), weights))
        });
    LexicalClassifier::from_entries(entries.collect())
}

/// Returns the positive pairs and a sample of the negative pairs, by the types of head and tail.
///
/// It interns their features in `features`, and then drops from the examples each feature that
/// occurs in fewer than [`MIN_DOCUMENT_FREQUENCY`] documents.
fn collect_examples(
    documents: &[LabelledDocument],
    features: &mut Vocabulary,
    seed: u64,
) -> BTreeMap<[u32; 2], Vec<PairExample>> {
    let mut examples_by_types = BTreeMap::<_, Vec<PairExample>>::new();
    for LabelledDocument { document, facts } in documents {
        for &[head, _, tail] in *facts {
            let pair_types = document.get_pair_types(head, tail);
            examples_by_types.entry(pair_types).or_default();
        }
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut document_frequencies = Vec::new();
    for LabelledDocument { document, facts } in documents {
        let mut relations_by_pair = FxHashMap::<[u32; 2], Vec<u32>>::default();
        for &[head, relation, tail] in *facts {
            let relations = relations_by_pair.entry([head, tail]).or_default();
            relations.push(relation);
        }
        let mut intern_feature = |feature: &str| Some(features.intern(feature));
        let entity_features: Vec<EntityFeatures> = (0..document.entity_count() as u32)
            .map(|entity| EntityFeatures::new(document, entity, &mut intern_feature))
            .collect();
        let mut document_features = FxHashSet::<u32>::default();
        for (head, tail) in document.iter_pairs() {
            let pair_types = document.get_pair_types(head, tail);
            let Some(examples) = examples_by_types.get_mut(&pair_types) else {
                continue;
            };
            let relations = relations_by_pair.remove(&[head, tail]).unwrap_or_default();
            if !relations.is_empty() || rng.random_bool(NEGATIVE_SAMPLING_RATE) {
                let feature_ids = encode_pair(
                    document,
                    head,
                    tail,
                    &entity_features[head as usize],
                    &entity_features[tail as usize],
                    &mut intern_feature,
                );
                document_features.extend(&feature_ids);
                examples.push(PairExample {
                    features: feature_ids,
                    relations,
                });
            }
        }
        document_frequencies.resize(features.len(), 0);
        for feature_id in document_features {
            document_frequencies[feature_id as usize] += 1;
        }
    }
    let is_frequent = |&id: &u32| document_frequencies[id as usize] >= MIN_DOCUMENT_FREQUENCY;
    for example in examples_by_types.values_mut().flatten() {
        example.features.retain(is_frequent);
    }
    examples_by_types
}

/// Returns the values that occur at least `min_frequency` times in `ids`, sorted.
fn find_frequent_ids<'a>(ids: impl Iterator<Item = &'a u32>, min_frequency: usize) -> Vec<u32> {
    let mut frequencies = FxHashMap::<u32, usize>::default();
    for &id in ids {
        *frequencies.entry(id).or_default() += 1;
    }
    frequencies.retain(|_, frequency| *frequency >= min_frequency);
    let mut frequent_ids = Vec::from_iter(frequencies.into_keys());
    frequent_ids.sort_unstable();
    frequent_ids
}

/// Fits the examples of one pair of types, and returns the id and the weights of each feature that
/// has any weight left after pruning.
fn fit_logistic_regression(mut examples: Vec<PairExample>, seed: u64) -> Vec<(u32, SparseWeights)> {
    let all_relations = examples.iter().flat_map(|example| &example.relations);
    let relations = find_frequent_ids(all_relations, MIN_RELATION_FREQUENCY);
    if relations.is_empty() {
        return Vec::new();
    }
    let all_features = examples.iter().flat_map(|example| &example.features);
    let features = find_frequent_ids(all_features, MIN_FEATURE_FREQUENCY);

    // The weights are a row-major `[feature, relation]` matrix. From here on, an example's features
    // are the offsets of their rows.
    let row_offsets: FxHashMap<u32, u32> = features
        .iter()
        .copied()
        .zip((0..).step_by(relations.len()))
        .collect();
    for example in &mut examples {
        let feature_ids = example.features.iter();
        example.features = feature_ids
            .filter_map(|id| row_offsets.get(id).copied())
            .collect();
    }
    let mut weights = vec![0.0_f32; features.len() * relations.len()];
    let mut squared_gradient_sums = vec![1.0_f32; weights.len()];
    let mut logits = vec![0.0; relations.len()];
    let mut gradients = vec![0.0; relations.len()];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    for _ in 0..EPOCH_COUNT {
        examples.shuffle(&mut rng);
        for example in &examples {
            let offsets = example.features.iter().map(|&offset| offset as usize);
            logits.fill(BIAS);
            for offset in offsets.clone() {
                for (logit, weight) in logits.iter_mut().zip(&weights[offset..]) {
                    *logit += weight;
                }
            }
            let is_negative = example.relations.is_empty();
            let loss_weight = if is_negative { NEGATIVE_WEIGHT } else { 1.0 };
            for ((gradient, &logit), relation) in gradients.iter_mut().zip(&logits).zip(&relations)
            {
                let label = f32::from(example.relations.contains(relation));
                *gradient = loss_weight * (sigmoid(logit) - label);
            }
            for offset in offsets {
                let row = weights[offset..].iter_mut();
                let parameters = row.zip(&mut squared_gradient_sums[offset..]);
                for ((weight, squared_sum), gradient) in parameters.zip(&gradients) {
                    *squared_sum += gradient * gradient;
                    *weight -= LEARNING_RATE * gradient / squared_sum.sqrt();
                }
            }
        }
    }

    features
        .into_iter()
        .zip(weights.chunks(relations.len()))
        .map(|(feature_id, row)| (feature_id, prune_weights(&relations, row)))
        .filter(|(_, sparse_weights)| !sparse_weights.is_empty())
        .collect()
}

/// Drops the small weights of one feature, and rounds the rest to two decimal places.
fn prune_weights(relations: &[u32], weights: &[f32]) -> SparseWeights {
    relations
        .iter()
        .zip(weights)
        .filter(|(_, weight)| weight.abs() >= MIN_WEIGHT_MAGNITUDE)
        .map(|(&relation, weight)| (relation, (weight * 100.0).round() / 100.0))
        .collect()
}
