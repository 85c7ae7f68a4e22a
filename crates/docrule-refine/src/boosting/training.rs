//! Histogram-based, second-order gradient boosting for the logistic loss.

use std::ops::{AddAssign, Sub};

use docrule_decode::sigmoid;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::tree::{Split, Tree};
use crate::features::{FEATURE_COUNT, FEATURE_SPECS, FeatureVector};

/// The maximum number of histogram bins of a feature.
const BIN_COUNT: usize = 32;
/// The maximum number of samples from which the bin edges are estimated.
const MAX_BINNING_SAMPLES: usize = 4096;
/// The minimum probability with which a sample is drawn for a tree.
const MIN_SAMPLING_PROBABILITY: f32 = 0.02;
/// The minimum sum of hessians in each child of a split.
const MIN_CHILD_WEIGHT: f32 = 1.0;
/// The maximum absolute Newton step of a node, before shrinkage.
const MAX_DELTA_STEP: f32 = 4.0;

/// The hyperparameters of one boosting run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BoostingConfig {
    pub tree_count: usize,
    pub max_depth: u32,
    pub learning_rate: f32,
    /// The L2 penalty on a node's value.
    pub l2_regularization: f32,
    /// The number of features that are sampled for each tree.
    pub features_per_tree: usize,
}

/// The first and second derivatives of the loss, for one sample or summed over several.
#[derive(Debug, Clone, Copy, Default)]
struct GradientPair {
    gradient: f32,
    hessian: f32,
}

type Histogram = [GradientPair; BIN_COUNT];

/// A sample that was drawn for the current tree.
struct TreeSample<'a> {
    /// The bin index of each feature.
    bins: &'a [u8; FEATURE_COUNT],
    gradient_pair: GradientPair,
    /// The deepest node of the partial tree that the sample reaches.
    node: usize,
}

/// A split in terms of histogram bins.
struct BinSplit {
    feature: usize,
    last_left_bin: usize,
    /// The sums over the samples of the left child and of the right child.
    child_totals: [GradientPair; 2],
}

impl GradientPair {
    /// Returns the Newton step, which is the node value that minimizes the regularized loss.
    fn compute_step(self, l2_regularization: f32) -> f32 {
        -self.gradient / (self.hessian + l2_regularization)
    }

    /// Returns twice the reduction in loss that the Newton step achieves.
    fn compute_gain(self, l2_regularization: f32) -> f32 {
        -self.gradient * self.compute_step(l2_regularization)
    }
}

impl AddAssign for GradientPair {
    fn add_assign(&mut self, other: Self) {
        self.gradient += other.gradient;
        self.hessian += other.hessian;
    }
}

impl Sub for GradientPair {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            gradient: self.gradient - other.gradient,
            hessian: self.hessian - other.hessian,
        }
    }
}

/// Fits trees whose outputs, added to each sample's `initial_log_odds`, predict `labels`.
pub(crate) fn fit_trees(
    samples: &[FeatureVector],
    labels: &[bool],
    initial_log_odds: Vec<f32>,
    config: BoostingConfig,
    seed: u64,
) -> Vec<Tree> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let bin_edges: Vec<Vec<f32>> = (0..FEATURE_COUNT)
        .map(|feature| compute_bin_edges(samples, feature))
        .collect();
    let find_bin = |sample: &FeatureVector, feature: usize| {
        bin_edges[feature].partition_point(|&edge| edge < sample.values[feature]) as u8
    };
    let binned_samples: Vec<[u8; FEATURE_COUNT]> = samples
        .iter()
        .map(|sample| std::array::from_fn(|feature| find_bin(sample, feature)))
        .collect();
    let mut splittable_features: Vec<usize> = (0..FEATURE_COUNT)
        .filter(|&feature| !bin_edges[feature].is_empty())
        .collect();

    let mut log_odds = initial_log_odds;
    let mut trees = Vec::with_capacity(config.tree_count);
    for _ in 0..config.tree_count {
        let mut subsample = draw_subsample(&binned_samples, labels, &log_odds, &mut rng);
        let (features, _) = splittable_features.partial_shuffle(&mut rng, config.features_per_tree);
        let tree = grow_tree(&mut subsample, features, &bin_edges, config);
        for (sample, sum) in samples.iter().zip(&mut log_odds) {
            *sum += tree.predict(sample);
        }
        trees.push(tree);
    }
    trees
}

/// Returns the thresholds at which `feature` may be split: its minimum, and quantiles of its larger
/// values. The result is empty if the feature is constant.
fn compute_bin_edges(samples: &[FeatureVector], feature: usize) -> Vec<f32> {
    let mut values: Vec<f32> = samples
        .iter()
        .step_by(samples.len() / MAX_BINNING_SAMPLES + 1)
        .map(|sample| sample.values[feature])
        .collect();
    values.sort_unstable_by(f32::total_cmp);
    let Some((&min_value, &max_value)) = values.first().zip(values.last()) else {
        return Vec::new();
    };
    let min_value_count = values.partition_point(|&value| value <= min_value);
    let upper_values = &values[min_value_count.saturating_sub(1)..];
    let mut edges: Vec<f32> = (0..BIN_COUNT - 1)
        .map(|quantile| upper_values[quantile * upper_values.len() / (BIN_COUNT - 1)])
        .collect();
    edges.dedup();
    edges.retain(|&edge| edge < max_value);
    edges
}

/// Draws each sample with a probability proportional to its absolute gradient, and reweights it by
/// the inverse. Most samples are easy negatives, so this skips most of the work without bias.
fn draw_subsample<'a>(
    binned_samples: &'a [[u8; FEATURE_COUNT]],
    labels: &[bool],
    log_odds: &[f32],
    rng: &mut Xoshiro256PlusPlus,
) -> Vec<TreeSample<'a>> {
    let mut subsample = Vec::new();
    for ((bins, &label), &log_odds) in binned_samples.iter().zip(labels).zip(log_odds) {
        let probability = sigmoid(log_odds);
        let gradient = probability - f32::from(label);
        let sampling_probability = (2.0 * gradient.abs()).clamp(MIN_SAMPLING_PROBABILITY, 1.0);
        if rng.random::<f32>() < sampling_probability {
            let gradient_pair = GradientPair {
                gradient: gradient / sampling_probability,
                hessian: probability * (1.0 - probability) / sampling_probability,
            };
            subsample.push(TreeSample {
                bins,
                gradient_pair,
                node: 0,
            });
        }
    }
    subsample
}

/// Grows a complete tree level by level, with splits on `features` only.
fn grow_tree(
    subsample: &mut [TreeSample],
    features: &[usize],
    bin_edges: &[Vec<f32>],
    config: BoostingConfig,
) -> Tree {
    let l2_regularization = config.l2_regularization;
    let mut root_total = GradientPair::default();
    for sample in &*subsample {
        root_total += sample.gradient_pair;
    }
    let mut node_totals = vec![root_total];
    let mut splits = Vec::new();
    for depth in 0..config.max_depth {
        let first_node = splits.len();
        let level_size = 1 << depth;
        // The histograms are in row-major `[node of this level, feature]` order.
        let mut histograms = vec![Histogram::default(); level_size * features.len()];
        for &TreeSample {
            bins,
            gradient_pair,
            node,
        } in &*subsample
        {
            let node_histograms = &mut histograms[(node - first_node) * features.len()..];
            for (histogram, &feature) in node_histograms.iter_mut().zip(features) {
                // The remainder changes no index, and removes the bounds check.
                histogram[usize::from(bins[feature]) % BIN_COUNT] += gradient_pair;
            }
        }

        let mut level_splits = Vec::new();
        for offset in 0..level_size {
            let node_histograms = &histograms[offset * features.len()..];
            let total = node_totals[first_node + offset];
            // A node without a useful split sends every sample left, and both children keep its
            // value.
            let split = find_best_split(
                node_histograms,
                features,
                bin_edges,
                total,
                l2_regularization,
            )
            .unwrap_or(BinSplit {
                feature: 0,
                last_left_bin: BIN_COUNT,
                child_totals: [total; 2],
            });
            let edge = bin_edges[split.feature].get(split.last_left_bin);
            splits.push(Split {
                feature: split.feature as u8,
                threshold: edge.copied().unwrap_or(f32::MAX),
            });
            node_totals.extend(split.child_totals);
            level_splits.push(split);
        }
        for sample in &mut *subsample {
            let split = &level_splits[sample.node - first_node];
            let goes_right = usize::from(sample.bins[split.feature]) > split.last_left_bin;
            sample.node = 2 * sample.node + 1 + usize::from(goes_right);
        }
    }

    let compute_node_value = |total: &GradientPair| {
        let step = total.compute_step(l2_regularization);
        let value = config.learning_rate * step.clamp(-MAX_DELTA_STEP, MAX_DELTA_STEP);
        // Four decimal places are precise enough, and keep the file small.
        (value * 1e4).round() / 1e4
    };
    Tree {
        splits,
        values: node_totals.iter().map(compute_node_value).collect(),
    }
}

/// Returns the split of one node with the largest positive gain that satisfies [`MIN_CHILD_WEIGHT`]
/// and its feature's monotonic constraint. `histograms` starts with one for each of `features`.
fn find_best_split(
    histograms: &[Histogram],
    features: &[usize],
    bin_edges: &[Vec<f32>],
    total: GradientPair,
    l2_regularization: f32,
) -> Option<BinSplit> {
    let compute_gain = |pair: GradientPair| pair.compute_gain(l2_regularization);
    let compute_step = |pair: GradientPair| pair.compute_step(l2_regularization);
    let mut best_split = None;
    let mut best_gain = compute_gain(total);
    for (histogram, &feature) in histograms.iter().zip(features) {
        let direction = f32::from(FEATURE_SPECS[feature].monotonicity as i8);
        let mut left = GradientPair::default();
        for (bin, &bin_total) in histogram.iter().enumerate().take(bin_edges[feature].len()) {
            left += bin_total;
            let right = total - left;
            let gain = compute_gain(left) + compute_gain(right);
            if gain > best_gain
                && left.hessian.min(right.hessian) >= MIN_CHILD_WEIGHT
                && direction * (compute_step(right) - compute_step(left)) >= 0.0
            {
                best_gain = gain;
                best_split = Some(BinSplit {
                    feature,
                    last_left_bin: bin,
                    child_totals: [left, right],
                });
            }
        }
    }
    best_split
}
