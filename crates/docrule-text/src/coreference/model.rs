//! Scores each pair of names with a feed-forward network, and clusters the names greedily.

use candle_core::{Device, Tensor, Var};
use docrule_kernels::{CsrMatrix, Dropout, Linear, ParameterBuilder, ParameterError, Reduction};

use super::pair_features::{PAIR_FEATURE_COUNT, PairFeaturizer};
use crate::ENGINE;

/// The size of a name's embedding after projection.
const PROJECTION_SIZE: usize = 24;
const HIDDEN_SIZE: usize = 96;

/// The number of pairs in one forward pass. It bounds the memory for a long document.
const PAIR_BATCH_SIZE: usize = 1 << 14;

/// Two clusters merge if the mean probability of the pairs between them exceeds this.
const MERGE_THRESHOLD: f32 = 0.4;

pub struct CoreferenceModel {
    projection: Linear,
    hidden: Linear,
    output: Linear,
}

/// The network's input for some pairs of one document's names.
pub struct PairBatch {
    /// Shape `[name_count, encoder_size]`.
    embeddings: Tensor,
    /// Shape `[name_count, type_count]`.
    type_probabilities: Tensor,
    /// Shape `[pair_count, PAIR_FEATURE_COUNT]`.
    features: Tensor,
    /// Selects the row of the longer name of each pair.
    long_selector: CsrMatrix,
    /// Selects the row of the shorter name of each pair.
    short_selector: CsrMatrix,
}

impl PairBatch {
    /// Builds the input for `pairs`, a non-empty subset of [`PairFeaturizer::list_pairs`].
    pub fn new(featurizer: &PairFeaturizer, pairs: &[[usize; 2]]) -> candle_core::Result<Self> {
        let names = featurizer.names;
        // The elements of a unit vector would be much smaller than the other inputs.
        let scale = (names[0].embedding.len() as f32).sqrt() / 2.0;
        let embeddings = names
            .iter()
            .flat_map(|name| &name.embedding)
            .map(|value| value * scale);
        let type_probabilities = names.iter().flat_map(|name| &name.type_probabilities);
        let features = pairs
            .iter()
            .flat_map(|&[long, short]| featurizer.compute_features(long, short));
        Ok(Self {
            embeddings: collect_matrix(embeddings, names.len())?,
            type_probabilities: collect_matrix(type_probabilities.copied(), names.len())?,
            features: collect_matrix(features, pairs.len())?,
            long_selector: CsrMatrix::from_indices(pairs.iter().map(|&[long, _]| long as u32)),
            short_selector: CsrMatrix::from_indices(pairs.iter().map(|&[_, short]| short as u32)),
        })
    }
}

fn collect_matrix(
    values: impl Iterator<Item = f32>,
    row_count: usize,
) -> candle_core::Result<Tensor> {
    Tensor::from_vec(values.collect(), (row_count, ()), &Device::Cpu)
}

impl CoreferenceModel {
    /// Creates the parameters in `builder`. `encoder_size` is the encoder's hidden size.
    pub fn new(
        encoder_size: usize,
        type_count: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, ParameterError> {
        let input_size = PAIR_FEATURE_COUNT + PROJECTION_SIZE + 2 * type_count;
        Ok(Self {
            projection: builder.create_linear("grouper.summary", encoder_size, PROJECTION_SIZE)?,
            hidden: builder.create_linear("grouper.hidden", input_size, HIDDEN_SIZE)?,
            output: builder.create_linear("grouper.output", HIDDEN_SIZE, 2)?,
        })
    }

    /// Returns logits of shape `[pair_count, 2]`, whose second column is the log-odds that a pair is
    /// coreferent. The result is differentiable only if `dropout` is given.
    ///
    /// There are two columns because training uses the shared classification loss, which reserves
    /// column 0 for rows with no positive class. Clustering ignores that column.
    pub fn forward(
        &self,
        batch: &PairBatch,
        dropout: Option<Dropout>,
    ) -> candle_core::Result<Tensor> {
        let embeddings = match dropout {
            // A layer gets a gradient only if its input is tracked.
            Some(dropout) => {
                Var::from_tensor(&ENGINE.dropout(&batch.embeddings, dropout)?)?.into_inner()
            }
            None => batch.embeddings.clone(),
        };
        let projections = ENGINE.linear(&embeddings, &self.projection)?.tanh()?;
        let select_rows = |rows: &Tensor, selector: &CsrMatrix| {
            ENGINE.sparse_matmul(rows, selector, Reduction::Sum)
        };
        let long_projections = select_rows(&projections, &batch.long_selector)?;
        let short_projections = select_rows(&projections, &batch.short_selector)?;
        let inputs = [
            batch.features.clone(),
            (long_projections * short_projections)?,
            select_rows(&batch.type_probabilities, &batch.long_selector)?,
            select_rows(&batch.type_probabilities, &batch.short_selector)?,
        ];
        let hidden = ENGINE
            .linear(&Tensor::cat(&inputs, 1)?, &self.hidden)?
            .relu()?;
        ENGINE.linear(&hidden, &self.output)
    }

    /// Clusters the names of `featurizer`. Returns the name indices of each entity.
    pub fn cluster_names(
        &self,
        featurizer: &PairFeaturizer,
    ) -> candle_core::Result<Vec<Vec<usize>>> {
        let name_count = featurizer.names.len();
        let mut probabilities = vec![vec![0.0; name_count]; name_count];
        for pairs in featurizer.list_pairs().chunks(PAIR_BATCH_SIZE) {
            let logits = self.forward(&PairBatch::new(featurizer, pairs)?, None)?;
            let log_odds = logits.narrow(1, 1, 1)?.flatten_all()?;
            let pair_probabilities = candle_nn::ops::sigmoid(&log_odds)?.to_vec1::<f32>()?;
            for (&[long, short], probability) in pairs.iter().zip(pair_probabilities) {
                probabilities[long][short] = probability;
                probabilities[short][long] = probability;
            }
        }
        Ok(cluster_greedily(&probabilities))
    }
}

/// Makes one pass over the pairs of the symmetric matrix `probabilities` in descending order. It
/// merges the clusters of a pair if their average linkage, the mean probability of the pairs
/// between them, exceeds [`MERGE_THRESHOLD`].
fn cluster_greedily(probabilities: &[Vec<f32>]) -> Vec<Vec<usize>> {
    let name_count = probabilities.len();
    let mut pairs: Vec<_> = (0..name_count)
        .flat_map(|later| {
            (0..later).map(move |earlier| (probabilities[earlier][later], [earlier, later]))
        })
        .filter(|&(probability, _)| probability > MERGE_THRESHOLD)
        .collect();
    pairs.sort_by(|(first, _), (second, _)| second.total_cmp(first));
    let mut clusters = Vec::from_iter((0..name_count).map(|name| vec![name]));
    let mut cluster_indices = Vec::from_iter(0..name_count);
    for (_, pair) in pairs {
        let [target, source] = pair.map(|name| cluster_indices[name]);
        if target == source {
            continue;
        }
        let probability_sum: f32 = clusters[target]
            .iter()
            .flat_map(|&row| {
                clusters[source]
                    .iter()
                    .map(move |&column| probabilities[row][column])
            })
            .sum();
        let pair_count = clusters[target].len() * clusters[source].len();
        if probability_sum > MERGE_THRESHOLD * pair_count as f32 {
            for name in std::mem::take(&mut clusters[source]) {
                cluster_indices[name] = target;
                clusters[target].push(name);
            }
        }
    }
    clusters.retain(|cluster| !cluster.is_empty());
    clusters
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shared_surname_does_not_merge_two_people() {
        // The names are Bill Clinton, Hillary Clinton, Clinton, and Mrs Clinton.
        let probabilities = [
            [0.0, 0.0, 0.6, 0.1],
            [0.0, 0.0, 0.7, 0.9],
            [0.6, 0.7, 0.0, 0.3],
            [0.1, 0.9, 0.3, 0.0],
        ];
        assert_eq!(
            super::cluster_greedily(&probabilities.map(Vec::from)),
            [vec![0], vec![1, 3, 2]]
        );
    }
}
