//! Pools the encoder's attention from the mentions' opening markers into one distribution for each
//! entity and attention head, as ATLOP needs.

use candle_core::{Result, Tensor};
use docrule_kernels::{AttentionPooling, CsrMatrix, Engine, PoolingQuery, Reduction};

use crate::{batch::Batch, tokenization::MAX_DISCARDED_ROWS};

/// Requests, for each entity, the mean attention of its mentions' opening markers. A marker that is
/// in several windows contributes the mean of its rows.
pub fn build_entity_pooling(batch: &Batch) -> AttentionPooling {
    let mut mentions = batch.iter_mentions();
    let mut queries = Vec::new();
    for (entity_index, mention_range) in batch.iter_entity_mention_ranges().enumerate() {
        let mention_count = mention_range.len();
        for (document, mention) in mentions.by_ref().take(mention_count) {
            let rows = document.iter_rows(mention.positions.start);
            let weight = 1.0 / rows.len() as f32 / mention_count as f32;
            queries.extend(rows.map(|row| PoolingQuery {
                row: row as usize,
                group: entity_index,
                weight,
            }));
        }
    }
    build_pooling(batch, queries, batch.entity_count as usize)
}

/// Requests, for each mention, the sum of the attention of its opening marker's rows.
pub fn build_mention_pooling(batch: &Batch) -> AttentionPooling {
    let mut queries = Vec::new();
    for (mention_index, (document, mention)) in batch.iter_mentions().enumerate() {
        let rows = document.iter_rows(mention.positions.start);
        queries.extend(rows.map(|row| PoolingQuery {
            row: row as usize,
            group: mention_index,
            weight: 1.0,
        }));
    }
    build_pooling(batch, queries, batch.mention_count as usize)
}

fn build_pooling(
    batch: &Batch,
    mut queries: Vec<PoolingQuery>,
    group_count: usize,
) -> AttentionPooling {
    queries.sort_by_key(|query| query.row);
    let row_positions = batch.documents.iter().flat_map(|document| {
        document
            .tokenized
            .layout
            .iter_row_positions(batch.padded_length)
    });
    AttentionPooling {
        queries,
        group_count,
        row_positions: row_positions.collect(),
        position_count: batch.padded_length,
    }
}

/// Converts `mention_attention`, `[head_count, mention_count, padded_length]`, to the attention of
/// each entity, as the published implementations do.
///
/// The attention to the special tokens at interior window boundaries is dropped, the rest is scaled
/// to sum to 1, and the result is averaged over each entity's mentions.
pub fn renormalize_attention(
    mention_attention: &Tensor,
    batch: &Batch,
    engine: Engine,
) -> Result<Tensor> {
    let (head_count, mention_count, padded_length) = mention_attention.dims3()?;
    let kept = mention_attention
        .narrow(2, 0, padded_length - MAX_DISCARDED_ROWS)?
        .pad_with_zeros(2, 0, MAX_DISCARDED_ROWS)?;
    let normalized = kept.broadcast_div(&(kept.sum_keepdim(2)? + 1e-10)?)?;
    let mut entity_pooling = CsrMatrix::default();
    for head_index in 0..head_count {
        let first_row = (head_index * mention_count) as u32;
        for mention_range in batch.iter_entity_mention_ranges() {
            entity_pooling.push_mean_row(mention_range.map(|mention| first_row + mention));
        }
    }
    engine
        .sparse_matmul(&normalized.flatten_to(1)?, &entity_pooling, Reduction::Sum)?
        .reshape((head_count, (), padded_length))
}
