//! The weights of the lexical classifier, and prediction with them.

use std::collections::BTreeMap;

use docrule_data::Vocabulary;
use docrule_decode::sigmoid;
use rustc_hash::FxHashMap;

use super::features::{Argument, LexicalDocument};
use crate::fact::FactIds;

/// The intercept, which is the log-odds of every relation before any feature.
pub(super) const BIAS: f32 = -4.0;
/// The log-odds at or below which a fact is not reported.
const MIN_LOG_ODDS: f32 = -7.0;

/// The non-zero weights of one feature, as `(relation id, weight)`.
pub(crate) type SparseWeights = Vec<(u32, f32)>;

/// The type ids of a head and a tail, a feature, and its weights for pairs of those types. A
/// refiner's file stores the classifier as a list of these.
pub(crate) type WeightEntry = ([u32; 2], String, SparseWeights);

/// One sparse, multi-label logistic regression for each pair of entity types.
#[derive(Debug, Clone, Default)]
pub(crate) struct LexicalClassifier {
    features: Vocabulary,
    /// The weights by the type ids of the head and the tail, and then by feature id.
    weights_by_types: BTreeMap<[u32; 2], FxHashMap<u32, SparseWeights>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct LexicalPrediction {
    pub fact: FactIds,
    pub probability: f32,
}

/// The ids of the features that one entity contributes to a pair, in each of the two positions.
pub(super) struct EntityFeatures {
    as_head: Vec<u32>,
    as_tail: Vec<u32>,
}

/// The running sum for one relation of the current entity pair.
#[derive(Clone, Copy)]
struct Accumulator {
    log_odds: f32,
    has_features: bool,
}

impl LexicalClassifier {
    /// Builds a classifier from `entries`, which may be in any order.
    pub fn from_entries(mut entries: Vec<WeightEntry>) -> Self {
        // Weights are summed in the order of the feature ids, which must not depend on whether the
        // entries come from training or from a file.
        sort_entries(&mut entries);
        let mut classifier = Self::default();
        for (pair_types, feature, weights) in entries {
            let feature_id = classifier.features.intern(&feature);
            let table = classifier.weights_by_types.entry(pair_types).or_default();
            table.insert(feature_id, weights);
        }
        classifier
    }

    /// Returns the input of [`from_entries`](Self::from_entries), sorted by types and feature.
    pub fn to_entries(&self) -> Vec<WeightEntry> {
        let mut entries = Vec::new();
        for (&pair_types, table) in &self.weights_by_types {
            for (&feature_id, weights) in table {
                let feature = self.features.get_name(feature_id).to_owned();
                entries.push((pair_types, feature, weights.clone()));
            }
        }
        sort_entries(&mut entries);
        entries
    }

    /// Returns each fact that has a weighted feature and more than [`MIN_LOG_ODDS`], sorted by
    /// fact.
    pub fn predict(
        &self,
        document: &LexicalDocument,
        relation_count: usize,
    ) -> Vec<LexicalPrediction> {
        const INITIAL: Accumulator = Accumulator {
            log_odds: BIAS,
            has_features: false,
        };
        let entity_features: Vec<EntityFeatures> = (0..document.entity_count() as u32)
            .map(|entity| self.encode_entity(document, entity))
            .collect();
        let mut accumulators = vec![INITIAL; relation_count];
        let mut weight_lists = Vec::new();
        let mut predictions = Vec::new();
        for (head, tail) in document.iter_pairs() {
            let head_features = &entity_features[head as usize];
            let tail_features = &entity_features[tail as usize];
            let pair_weights =
                self.iter_weights(document, head, tail, head_features, tail_features);
            // The lookups miss the cache. Doing all of them first lets those misses overlap.
            weight_lists.clear();
            weight_lists.extend(pair_weights.map(|(_, weights)| weights.as_slice()));
            for &weights in &weight_lists {
                for &(relation, weight) in weights {
                    let accumulator = &mut accumulators[relation as usize];
                    accumulator.log_odds += weight;
                    accumulator.has_features = true;
                }
            }
            for (accumulator, relation) in accumulators.iter_mut().zip(0..) {
                let total = std::mem::replace(accumulator, INITIAL);
                if total.has_features && total.log_odds > MIN_LOG_ODDS {
                    predictions.push(LexicalPrediction {
                        fact: [head, relation, tail],
                        probability: sigmoid(total.log_odds),
                    });
                }
            }
        }
        // The facts are ordered by head and tail, so a stable sort by relation within each head is
        // enough.
        for group in predictions.chunk_by_mut(|first, second| first.fact[0] == second.fact[0]) {
            group.sort_by_key(|prediction| prediction.fact[1]);
        }
        predictions
    }

    /// Returns the features of `fact` with their weights for its relation, in ascending order of
    /// weight.
    pub fn list_feature_weights(
        &self,
        document: &LexicalDocument,
        fact: FactIds,
    ) -> Vec<(&str, f32)> {
        let [head, relation, tail] = fact;
        let head_features = self.encode_entity(document, head);
        let tail_features = self.encode_entity(document, tail);
        let mut feature_weights: Vec<(&str, f32)> = self
            .iter_weights(document, head, tail, &head_features, &tail_features)
            .filter_map(|(feature_id, weights)| {
                let &(_, weight) = weights.iter().find(|&&(other, _)| other == relation)?;
                Some((self.features.get_name(feature_id), weight))
            })
            .collect();
        feature_weights.sort_by(|(_, first), (_, second)| first.total_cmp(second));
        feature_weights
    }

    fn encode_entity(&self, document: &LexicalDocument, entity: u32) -> EntityFeatures {
        EntityFeatures::new(document, entity, |feature| self.features.get_id(feature))
    }

    /// Iterates over the id and the weights of each feature of a pair, in ascending order of id.
    fn iter_weights(
        &self,
        document: &LexicalDocument,
        head: u32,
        tail: u32,
        head_features: &EntityFeatures,
        tail_features: &EntityFeatures,
    ) -> impl Iterator<Item = (u32, &SparseWeights)> + use<'_> {
        let table = self
            .weights_by_types
            .get(&document.get_pair_types(head, tail));
        let get_id = |feature: &str| self.features.get_id(feature);
        let feature_ids =
            table.map(|_| encode_pair(document, head, tail, head_features, tail_features, get_id));
        feature_ids
            .unwrap_or_default()
            .into_iter()
            .filter_map(move |feature_id| Some((feature_id, table?.get(&feature_id)?)))
    }
}

impl EntityFeatures {
    /// Collects the features of `entity` for which `get_id` returns an id.
    pub fn new(
        document: &LexicalDocument,
        entity: u32,
        mut get_id: impl FnMut(&str) -> Option<u32>,
    ) -> Self {
        let mut collect_ids = |argument| {
            let mut ids = Vec::new();
            document
                .for_each_entity_feature(entity, argument, |feature| ids.extend(get_id(feature)));
            ids
        };
        Self {
            as_head: collect_ids(Argument::Head),
            as_tail: collect_ids(Argument::Tail),
        }
    }
}

/// Returns the distinct ids of all features of a pair, sorted. It skips a feature for which
/// `get_id` returns `None`.
pub(super) fn encode_pair(
    document: &LexicalDocument,
    head: u32,
    tail: u32,
    head_features: &EntityFeatures,
    tail_features: &EntityFeatures,
    mut get_id: impl FnMut(&str) -> Option<u32>,
) -> Vec<u32> {
    let mut ids = [&head_features.as_head[..], &tail_features.as_tail].concat();
    document.for_each_pair_feature(head, tail, |feature| ids.extend(get_id(feature)));
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn sort_entries(entries: &mut [WeightEntry]) {
    entries.sort_by(
        |(first_types, first_feature, _), (second_types, second_feature, _)| {
            (first_types, first_feature).cmp(&(second_types, second_feature))
        },
    );
}
