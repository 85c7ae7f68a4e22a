//! The entity pairs of a batch, and the chunks in which they are scored.

use crate::batch::Batch;

/// Pairs are listed in square tiles with this many entities on a side, so that the pairs of one
/// chunk involve few distinct entities.
const TILE_SIZE: u32 = 128;

/// An unordered pair of distinct entities of one document.
#[derive(Clone, Copy, Debug)]
pub struct EntityPair {
    /// The index of the document in the batch.
    pub document_index: usize,
    /// The indices of the entities in the document, the lower one first.
    pub entities: [u32; 2],
}

/// An ordered pair of distinct entities of one document.
pub(crate) struct OrderedPair {
    pub document_index: usize,
    /// The indices of the subject and the object in the document.
    pub entities: [u32; 2],
    /// The index of the corresponding [`EntityPair`] in the chunk.
    pub unordered_index: u32,
    /// The row of this pair in the logits of the whole batch.
    pub batch_row: u32,
}

/// Entity pairs that are scored together, each in both orders.
pub struct PairChunk<'a> {
    /// The unordered pairs.
    pub pairs: &'a [EntityPair],
    pub(crate) ordered_pairs: Vec<OrderedPair>,
}

impl<'a> PairChunk<'a> {
    pub(crate) fn new(pairs: &'a [EntityPair], batch: &Batch) -> Self {
        let mut ordered_pairs = Vec::with_capacity(2 * pairs.len());
        for (pair, unordered_index) in pairs.iter().zip(0..) {
            let document = &batch.documents[pair.document_index];
            let [lower, higher] = pair.entities;
            for [head, tail] in [[lower, higher], [higher, lower]] {
                ordered_pairs.push(OrderedPair {
                    document_index: pair.document_index,
                    entities: [head, tail],
                    unordered_index,
                    batch_row: document.get_pair_index(head as usize, tail as usize),
                });
            }
        }
        Self {
            pairs,
            ordered_pairs,
        }
    }

    /// Returns, for each row of the chunk's logits, its row in the logits of the whole batch.
    pub fn batch_rows(&self) -> impl Iterator<Item = u32> {
        self.ordered_pairs.iter().map(|pair| pair.batch_row)
    }
}

/// Lists the unordered entity pairs of every document of `batch`.
pub(crate) fn list_batch_pairs(batch: &Batch) -> Vec<EntityPair> {
    let mut pairs = Vec::with_capacity(batch.pair_count as usize / 2);
    for (document_index, document) in batch.documents.iter().enumerate() {
        let entity_count = document.tokenized.entity_count() as u32;
        pairs.extend(iter_tiled_pairs(entity_count).map(|entities| EntityPair {
            document_index,
            entities,
        }));
    }
    pairs
}

/// Returns every `[lower, higher]` with `lower < higher < entity_count`, one tile at a time.
fn iter_tiled_pairs(entity_count: u32) -> impl Iterator<Item = [u32; 2]> {
    let iter_tile_starts = |end| (0..end).step_by(TILE_SIZE as usize);
    let tiles = iter_tile_starts(entity_count).flat_map(move |higher_start| {
        iter_tile_starts(higher_start + 1).map(move |lower_start| [lower_start, higher_start])
    });
    tiles.flat_map(move |[lower_start, higher_start]| {
        let higher_range = higher_start..entity_count.min(higher_start + TILE_SIZE);
        higher_range.flat_map(move |higher| {
            let lower_range = lower_start..higher.min(lower_start + TILE_SIZE);
            lower_range.map(move |lower| [lower, higher])
        })
    })
}

#[cfg(test)]
mod tests {
    use super::iter_tiled_pairs;

    #[test]
    fn tiles_list_every_pair_once() {
        for entity_count in [0, 1, 2, 128, 129, 300] {
            let mut pairs: Vec<_> = iter_tiled_pairs(entity_count).collect();
            pairs.sort_unstable();
            let expected = (0..entity_count)
                .flat_map(|lower| (lower + 1..entity_count).map(move |higher| [lower, higher]));
            assert!(pairs.into_iter().eq(expected), "{entity_count}");
        }
    }
}
