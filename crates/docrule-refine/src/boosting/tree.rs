//! Regression trees whose outputs sum to log-odds, and their batched evaluation.

use serde::{Deserialize, Serialize};

use crate::features::{FEATURE_COUNT, FeatureVector};

/// The largest absolute node value that a stored tree may have.
const MAX_NODE_VALUE: f32 = 100.0;
/// The number of samples that a tree evaluates together, one per SIMD lane.
const LANE_COUNT: usize = 32;

type Lanes = [f32; LANE_COUNT];

/// A complete binary tree in array form: the children of node `i` are `2i + 1` and `2i + 2`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    /// The split of each internal node.
    pub splits: Vec<Split>,
    /// For each node, the output that the tree would have if that node were a leaf.
    pub values: Vec<f32>,
}

/// A test that sends a sample to the right child if its value of `feature` exceeds `threshold`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u8, f32)", into = "(u8, f32)")]
pub(crate) struct Split {
    pub feature: u8,
    pub threshold: f32,
}

impl From<(u8, f32)> for Split {
    fn from(pair: (u8, f32)) -> Self {
        let (feature, threshold) = pair;
        Self { feature, threshold }
    }
}

impl From<Split> for (u8, f32) {
    fn from(split: Split) -> Self {
        (split.feature, split.threshold)
    }
}

impl Tree {
    /// Returns the value of the leaf that `features` reaches.
    pub fn predict(&self, features: &FeatureVector) -> f32 {
        self.predict_with_contributions(features, |_, _| {})
    }

    /// Returns the value of the leaf that `features` reaches. For each split on the decision path,
    /// it calls `on_contribution` with the feature index and the change in node value.
    #[inline]
    pub fn predict_with_contributions(
        &self,
        features: &FeatureVector,
        mut on_contribution: impl FnMut(usize, f32),
    ) -> f32 {
        let mut node = 0;
        while let Some(split) = self.splits.get(node) {
            let feature = usize::from(split.feature);
            let child = 2 * node + 1 + usize::from(features.values[feature] > split.threshold);
            on_contribution(feature, self.values[child] - self.values[node]);
            node = child;
        }
        self.values[node]
    }

    /// Returns whether every node has a bounded value and every split an existing feature.
    pub fn is_valid(&self) -> bool {
        let is_valid_split = |split: &Split| usize::from(split.feature) < FEATURE_COUNT;
        self.values.len() == 2 * self.splits.len() + 1
            && self
                .values
                .iter()
                .all(|value| value.abs() <= MAX_NODE_VALUE)
            && self.splits.iter().all(is_valid_split)
    }

    /// Returns the output for each sample of a batch whose features are in `columns`.
    ///
    /// Bottom-up, each internal node takes the value of the child that the sample goes to, so that
    /// the root ends with the output. That is more work than one decision path, but it is
    /// branch-free and vectorizes. `node_values` is a reusable buffer.
    fn predict_batch(
        &self,
        columns: &[Lanes; FEATURE_COUNT],
        node_values: &mut Vec<Lanes>,
    ) -> Lanes {
        let node_count = self.values.len();
        node_values.resize(node_values.len().max(node_count), [0.0; LANE_COUNT]);
        let first_leaf = self.splits.len();
        let leaf_lanes = node_values[first_leaf..].iter_mut();
        for (lanes, &value) in leaf_lanes.zip(&self.values[first_leaf..]) {
            *lanes = [value; LANE_COUNT];
        }
        for (node, split) in self.splits.iter().enumerate().rev() {
            let column = &columns[usize::from(split.feature)];
            let left = &node_values[2 * node + 1];
            let right = &node_values[2 * node + 2];
            node_values[node] = select_lanes(column, split.threshold, left, right);
        }
        node_values[0]
    }
}

/// Selects, per lane, `right` where `column` exceeds `threshold` and `left` elsewhere.
///
/// It is not inlined, because the compiler vectorizes it only while it knows that its arguments do
/// not alias.
#[inline(never)]
fn select_lanes(column: &Lanes, threshold: f32, left: &Lanes, right: &Lanes) -> Lanes {
    std::array::from_fn(|lane| {
        let left_bits = left[lane].to_bits();
        let right_bits = right[lane].to_bits();
        let mask = u32::from(column[lane] > threshold).wrapping_neg();
        f32::from_bits(right_bits & mask | left_bits & !mask)
    })
}

/// Adds the outputs of all `trees` for each of `samples` to the corresponding item of `log_odds`.
pub(crate) fn add_tree_outputs(trees: &[Tree], samples: &[FeatureVector], log_odds: &mut [f32]) {
    let mut columns = [[0.0; LANE_COUNT]; FEATURE_COUNT];
    let mut node_values = Vec::new();
    let batches = samples.chunks(LANE_COUNT);
    for (batch, batch_log_odds) in batches.zip(log_odds.chunks_mut(LANE_COUNT)) {
        for (lane, features) in batch.iter().enumerate() {
            for (column, &value) in columns.iter_mut().zip(&features.values) {
                column[lane] = value;
            }
        }
        for tree in trees {
            let outputs = tree.predict_batch(&columns, &mut node_values);
            for (sum, output) in batch_log_odds.iter_mut().zip(outputs) {
                *sum += output;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn batched_prediction_matches_single_sample_prediction() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        // With only four distinct values, many features equal a threshold.
        let mut draw_value = || f32::from(rng.random_range(0..4_u8));
        let trees = Vec::from_iter((0..16).rev().map(|split_count| {
            let splits = (0..split_count).map(|node| Split {
                feature: 2 * node,
                threshold: draw_value(),
            });
            Tree {
                splits: splits.collect(),
                values: (0..=2 * split_count).map(f32::from).collect(),
            }
        }));
        let samples = Vec::from_iter((0..2 * LANE_COUNT + 3).map(|_| FeatureVector {
            values: std::array::from_fn(|_| draw_value()),
        }));
        let mut actual = vec![0.0; samples.len()];
        add_tree_outputs(&trees, &samples, &mut actual);
        let expected: Vec<f32> = samples
            .iter()
            .map(|features| trees.iter().map(|tree| tree.predict(features)).sum())
            .collect();
        assert_eq!(actual, expected);
    }
}
