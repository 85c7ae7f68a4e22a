//! GAIN's attention over the two-hop paths between the entities of a pair.

use candle_core::{Result, Tensor};
use docrule_kernels::{CsrMatrix, Engine, Reduction};

use super::graphs::{EntityGraph, TwoHopPath};

const EDGES_PER_PATH: u32 = 4;

/// An ordered pair of a batch's entities that has at least one two-hop path.
pub struct ConnectedPair {
    subject: u32,
    object: u32,
    paths: Vec<TwoHopPath>,
}

impl ConnectedPair {
    /// Returns `None` if `subject` and `object` have no common neighbor in `graph`.
    pub fn find(graph: &EntityGraph, subject: u32, object: u32) -> Option<Self> {
        let paths = graph.find_paths(subject, object);
        (!paths.is_empty()).then_some(Self {
            subject,
            object,
            paths,
        })
    }
}

/// Returns, for each of `pairs`, the attention-weighted mean of its path vectors,
/// `[pairs.len(), 4 * edge_size]`. A path's vector is the concatenation of its four `edge_vectors`.
///
/// Rows `2 * e` and `2 * e + 1` of `query_terms` are entity `e`'s terms in the query as the subject
/// and as the object. The attention is a softmax over `sigmoid(query · path)`.
pub fn pool_paths(
    edge_vectors: &Tensor,
    query_terms: &Tensor,
    pairs: &[ConnectedPair],
    engine: Engine,
) -> Result<Tensor> {
    let edge_size = edge_vectors.dim(1)?;
    // `slot_edges` has a row for each pair and each of the four slots of a path, with an entry for
    // each of the pair's paths. `path_entries` has the indices of each path's four entries.
    let mut slot_edges = CsrMatrix::default();
    let mut path_entries = CsrMatrix::default();
    let mut pair_paths = CsrMatrix::default();
    for pair in pairs {
        let first_entry = slot_edges.entry_count() as u32;
        let first_path = path_entries.row_count() as u32;
        let path_count = pair.paths.len() as u32;
        for slot in 0..EDGES_PER_PATH {
            slot_edges.push_row(pair.paths.iter().map(|path| path[slot as usize]));
        }
        for path_index in 0..path_count {
            let entries =
                (0..EDGES_PER_PATH).map(|slot| first_entry + slot * path_count + path_index);
            path_entries.push_row(entries);
        }
        pair_paths.push_row(first_path..first_path + path_count);
    }

    let sum_rows =
        |input: &Tensor, matrix: &CsrMatrix| engine.sparse_matmul(input, matrix, Reduction::Sum);
    let query_selection = pairs
        .iter()
        .map(|pair| [2 * pair.subject, 2 * pair.object + 1])
        .collect();
    let slot_queries = sum_rows(query_terms, &query_selection)?.reshape(((), edge_size))?;
    let entry_scores = engine.sampled_matmul(&slot_queries, edge_vectors, &slot_edges)?;
    let path_scores = candle_nn::ops::sigmoid(&sum_rows(&entry_scores, &path_entries)?)?;
    // The scores are bounded, so this softmax does not need to subtract their maximum.
    let exponentials = path_scores.exp()?;
    let pair_totals = sum_rows(&exponentials, &pair_paths)?;
    let denominators = sum_rows(
        &pair_totals,
        &pair_paths.transpose(path_entries.row_count()),
    )?;
    let path_weights = (exponentials / denominators)?;
    let entry_weights = sum_rows(
        &path_weights,
        &path_entries.transpose(slot_edges.entry_count()),
    )?;
    engine
        .sparse_matmul_with_values(edge_vectors, &entry_weights, &slot_edges)?
        .reshape(((), EDGES_PER_PATH as usize * edge_size))
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use docrule_decode::sigmoid;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn paths_pass_through_common_neighbors_and_are_weighted_by_attention() -> Result<()> {
        let graph = EntityGraph::new(vec![
            [2, 3].into(),
            [2, 3].into(),
            [0, 1, 3].into(),
            [0, 1, 2].into(),
        ]);
        let pairs = [[0, 1], [2, 0], [3, 2]]
            .map(|[subject, object]| ConnectedPair::find(&graph, subject, object).unwrap());
        assert_eq!(pairs[0].paths, [[0, 5, 2, 4], [1, 8, 3, 7]]);
        assert_eq!(pairs.each_ref().map(|pair| pair.paths.len()), [2, 1, 2]);

        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut create_matrix = |row_count, column_count| -> Vec<Vec<f32>> {
            (0..row_count)
                .map(|_| {
                    (0..column_count)
                        .map(|_| rng.random_range(-1.0..1.0))
                        .collect()
                })
                .collect()
        };
        let edge_vectors = create_matrix(10, 3);
        let query_terms = create_matrix(8, 12);
        let pooled = pool_paths(
            &Tensor::new(edge_vectors.clone(), &Device::Cpu)?,
            &Tensor::new(query_terms.clone(), &Device::Cpu)?,
            &pairs,
            Engine::F32,
        )?;
        assert_eq!(pooled.dims(), [3, 12]);

        for (pair, actual) in pairs.iter().zip(pooled.to_vec2::<f32>()?) {
            let subject_term = &query_terms[2 * pair.subject as usize];
            let object_term = &query_terms[2 * pair.object as usize + 1];
            let mut weighted_sum = [0.0; 12];
            let mut total_weight = 0.0;
            for path in &pair.paths {
                let path_vector = path
                    .map(|edge| edge_vectors[edge as usize].clone())
                    .concat();
                let score: f32 = (0..12)
                    .map(|index| (subject_term[index] + object_term[index]) * path_vector[index])
                    .sum();
                let weight = sigmoid(score).exp();
                total_weight += weight;
                for (sum, value) in weighted_sum.iter_mut().zip(path_vector) {
                    *sum += weight * value;
                }
            }
            for (actual, sum) in actual.into_iter().zip(weighted_sum) {
                assert!((actual - sum / total_weight).abs() < 1e-5);
            }
        }
        Ok(())
    }
}
