//! Finds the pairs of mentions that are near enough for the text between them to express a
//! relation.

use docrule_kernels::CsrMatrix;

use crate::{
    batch::{Batch, BatchDocument},
    heads::nearest_mentions::{DISTANCE_BUCKET_COUNT, get_distance_bucket},
    tokenization::MentionSpan,
};

/// Two mentions are nearby if their ranks differ by at most this much, and they are in the same
/// sentence or in adjacent sentences.
const MAX_RANK_DISTANCE: usize = 12;

/// The number of distance features: the buckets of distance in tokens, the signed differences of
/// rank, and the distances of 0 and 1 sentences, in that order.
pub const DISTANCE_FEATURE_COUNT: usize = FIRST_SENTENCE_FEATURE + 2;
const FIRST_SENTENCE_FEATURE: usize = DISTANCE_BUCKET_COUNT + 2 * MAX_RANK_DISTANCE + 1;

/// The nearby pairs of mentions of distinct entities in a batch. Both orders of a pair are
/// adjacent.
#[derive(Default)]
pub struct NearbyMentionPairs {
    /// The batch indices of the head mention and the tail mention of each ordered pair.
    pub mentions: Vec<[u32; 2]>,
    /// For each unordered pair, a row that averages the positions between its mentions.
    pub gap_pooling: CsrMatrix,
    /// Selects each ordered pair's three distance features and its gap, from a table of the
    /// [`DISTANCE_FEATURE_COUNT`] features followed by a row for each row of `gap_pooling`.
    pub feature_selection: CsrMatrix,
    /// For each cell of the grid, the indices of its ordered mention pairs.
    pub cell_pairs: CsrMatrix,
}

#[derive(Clone, Copy)]
struct RankedMention<'a> {
    span: &'a MentionSpan,
    /// The index of the mention in the batch.
    batch_index: u32,
    /// The number of distinct spans that precede the mention in the text.
    rank: usize,
}

impl NearbyMentionPairs {
    pub fn new(batch: &Batch) -> Self {
        let mut pairs = Self::default();
        let mut pair_cells = Vec::new();
        for document in &batch.documents {
            let mentions = rank_mentions(document);
            for (index, &first) in mentions.iter().enumerate() {
                let nearby = mentions[index + 1..].iter().take_while(|second| {
                    second.rank - first.rank <= MAX_RANK_DISTANCE
                        && second
                            .span
                            .sentence_index
                            .abs_diff(first.span.sentence_index)
                            <= 1
                });
                for &second in nearby.filter(|second| second.span.entity != first.span.entity) {
                    pairs.push_both_orders(document, first, second);
                    let first_entity = first.span.entity as usize;
                    let second_entity = second.span.entity as usize;
                    pair_cells.push(document.get_pair_index(first_entity, second_entity));
                    pair_cells.push(document.get_pair_index(second_entity, first_entity));
                }
            }
        }
        pairs.cell_pairs = CsrMatrix::from_indices(pair_cells).transpose(batch.pair_count as usize);
        pairs
    }

    /// Appends both orders of a pair. `first` must not start after `second`.
    fn push_both_orders(
        &mut self,
        document: &BatchDocument,
        first: RankedMention,
        second: RankedMention,
    ) {
        let gap_row = DISTANCE_FEATURE_COUNT + self.gap_pooling.row_count();
        let mut gap = first.span.positions.end..second.span.positions.start;
        if gap.is_empty() {
            // Adjacent and nested mentions use the first token of `second` as their gap.
            gap = gap.end..gap.end + 1;
        }
        self.gap_pooling
            .push_mean_row(gap.map(|position| document.first_position + position));
        for (head, tail) in [(first, second), (second, first)] {
            self.mentions.push([head.batch_index, tail.batch_index]);
            let rows = [
                get_distance_bucket(head.span, tail.span) as usize,
                DISTANCE_BUCKET_COUNT + MAX_RANK_DISTANCE + tail.rank - head.rank,
                FIRST_SENTENCE_FEATURE
                    + head.span.sentence_index.abs_diff(tail.span.sentence_index),
                gap_row,
            ];
            self.feature_selection.push_row(rows.map(|row| row as u32));
        }
    }
}

/// Returns the mentions of `document` in text order. Equal spans have equal ranks, so that no
/// feature depends on the order of the entities.
fn rank_mentions<'a>(document: &BatchDocument<'a>) -> Vec<RankedMention<'a>> {
    let mut mentions: Vec<_> = document
        .tokenized
        .mentions
        .iter()
        .zip(document.first_mention..)
        .map(|(span, batch_index)| RankedMention {
            span,
            batch_index,
            rank: 0,
        })
        .collect();
    mentions.sort_by_key(|mention| (mention.span.positions.start, mention.span.positions.end));
    let groups =
        mentions.chunk_by_mut(|first, second| first.span.positions == second.span.positions);
    for (rank, group) in groups.enumerate() {
        for mention in group {
            mention.rank = rank;
        }
    }
    mentions
}
