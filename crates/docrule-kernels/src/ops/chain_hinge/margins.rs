//! The logits of one document, rearranged as one square matrix of margins for each link.

use std::mem;

use super::{Chain, ChainLink, NO_EDGE, Threshold};
use crate::cpu::simd;

/// Margins by column of the logits, head entity and tail entity. Each array of two holds a matrix and
/// its transpose, and is indexed by [`ChainLink::inverse`].
pub struct MarginMatrices {
    /// The length of a matrix row: the number of entities, padded to a multiple of 8.
    pub width: usize,
    /// For each pair, the offset of its row in the document's logits.
    logit_offsets: [Vec<u32>; 2],
    /// The matrices of each column, which are empty if no chain reads them. The diagonal and the
    /// padding are [`NO_EDGE`].
    matrices: Vec<[Vec<f32>; 2]>,
}

/// The pairs that one link connects to one entity, indexed by the other entity.
pub struct MarginRow<'a> {
    pub margins: &'a [f32],
    /// The offset of each pair's row in the document's logits.
    pub logit_offsets: &'a [u32],
}

impl MarginMatrices {
    /// Computes the margins that `chains` read. `logits` starts at the document's first row.
    pub fn new(
        logits: &[f32],
        entity_count: usize,
        column_count: usize,
        threshold: Threshold,
        chains: &[Chain],
    ) -> Self {
        let width = entity_count.next_multiple_of(8);
        let mut is_read = vec![[false; 2]; column_count];
        for chain in chains {
            is_read[chain.target_column][0] = true;
            for link in &chain.links {
                is_read[link.column][usize::from(link.inverse)] = true;
            }
        }
        let allocate_matrices = |is_read: &[bool; 2]| {
            let length = if is_read.contains(&true) {
                entity_count * width
            } else {
                0
            };
            [vec![NO_EDGE; length], Vec::new()]
        };
        let mut matrices: Vec<_> = is_read.iter().map(allocate_matrices).collect();
        let mut logit_offsets = vec![0; entity_count * width];
        // A segment has the pairs of one head on one side of the diagonal. Its logits stay in cache
        // while all columns are read.
        let segments =
            (0..entity_count).flat_map(|head| [(head, 0..head), (head, head + 1..entity_count)]);
        for (head, tails) in segments {
            let first_logit = (head * (entity_count - 1) + tails.start.min(head)) * column_count;
            let rows =
                logits[first_logit..][..tails.len() * column_count].chunks_exact(column_count);
            let cells = head * width + tails.start..head * width + tails.end;
            logit_offsets[cells.clone()]
                .iter_mut()
                .zip((first_logit..).step_by(column_count))
                .for_each(|(cell, offset)| *cell = offset as u32);
            for (column, [matrix, _]) in matrices.iter_mut().enumerate() {
                let Some(margins) = matrix.get_mut(cells.clone()) else {
                    continue;
                };
                let pairs = margins.iter_mut().zip(rows.clone());
                match threshold {
                    Threshold::FirstColumn => {
                        pairs.for_each(|(margin, row)| *margin = row[column] - row[0])
                    }
                    Threshold::Fixed(value) => {
                        pairs.for_each(|(margin, row)| *margin = row[column] - value)
                    }
                }
            }
        }
        for ([matrix, transposed], [_, is_inverse_read]) in matrices.iter_mut().zip(is_read) {
            if is_inverse_read {
                *transposed = transpose_square(matrix, width, NO_EDGE);
            }
        }
        let transposed_offsets = transpose_square(&logit_offsets, width, 0);
        Self {
            width,
            logit_offsets: [logit_offsets, transposed_offsets],
            matrices,
        }
    }

    /// Replaces each margin with the logarithm of its sigmoid.
    pub fn apply_log_sigmoid(&mut self) {
        let mut log_sigmoids = Vec::new();
        for matrix in self.matrices.iter_mut().flatten() {
            simd::compute_log_sigmoids(matrix, &mut log_sigmoids);
            mem::swap(matrix, &mut log_sigmoids);
        }
    }

    /// Returns whether `link` has a margin above `min_margin` from `entity` to any other entity. Few
    /// margins are positive, so this test rules out most heads of a forward chain.
    #[inline(always)]
    pub fn has_margin_above(&self, link: ChainLink, entity: usize, min_margin: f32) -> bool {
        self.get_row(link, entity)
            .margins
            .iter()
            .fold(false, |found, &margin| found | (margin > min_margin))
    }

    /// Returns the margins of `link` from `entity` to all entities.
    #[inline(always)]
    pub fn get_row(&self, link: ChainLink, entity: usize) -> MarginRow<'_> {
        let orientation = usize::from(link.inverse);
        let cells = entity * self.width..(entity + 1) * self.width;
        MarginRow {
            margins: &self.matrices[link.column][orientation][cells.clone()],
            logit_offsets: &self.logit_offsets[orientation][cells],
        }
    }
}

/// Transposes a square `matrix` whose rows are padded to `width` elements with `padding`.
fn transpose_square<T: Copy>(matrix: &[T], width: usize, padding: T) -> Vec<T> {
    let mut result = vec![padding; matrix.len()];
    for (column, result_row) in result.chunks_exact_mut(width.max(1)).enumerate() {
        result_row
            .iter_mut()
            .zip(matrix.chunks_exact(width))
            .for_each(|(cell, row)| *cell = row[column]);
    }
    result
}
