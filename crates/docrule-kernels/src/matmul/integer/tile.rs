//! The matmul of two panel groups, generic over the instruction set.

use super::layout::{HEADER_ROWS, PanelGroup, get_block_words};
use crate::matmul::view::OutputView;

/// An instantiation of [`multiply_groups`].
pub type Kernel = unsafe fn(&PanelGroup, &PanelGroup, OutputView);

/// The number of words per channel in one pass. That many words of two panels fit the L1 cache.
const PASS_WORDS: usize = 192;

/// The distance, in words, between consecutive words of one channel.
const WORD_STRIDE: usize = 16;

/// Operations on a vector of 32-bit lanes, which hold words, integer accumulators or floats.
///
/// Every method requires a processor with the instructions, and pointers to a complete vector.
pub trait InstructionSet {
    const LANE_COUNT: usize;
    type Vector: Copy;

    unsafe fn splat(word: i32) -> Self::Vector;
    unsafe fn load(source: *const i32) -> Self::Vector;
    unsafe fn store(destination: *mut i32, vector: Self::Vector);
    /// Returns the initial accumulators that cancel the zero point of an 8-bit LHS, given the sums in
    /// the header of the RHS.
    unsafe fn compensate_zero_point(rhs_sums: Self::Vector) -> Self::Vector;
    /// Returns `sum` plus the dot product of the elements of the words `lhs` and `rhs`.
    unsafe fn add_dot<const INT8: bool>(
        sum: Self::Vector,
        lhs: Self::Vector,
        rhs: Self::Vector,
    ) -> Self::Vector;
    /// Returns `total + sum × scales[0] × scales[1]`, where all but `sum` are floats.
    unsafe fn add_scaled<const INT8: bool>(
        total: Self::Vector,
        sum: Self::Vector,
        scales: [Self::Vector; 2],
    ) -> Self::Vector;
    unsafe fn add_floats(a: Self::Vector, b: Self::Vector) -> Self::Vector;
}

/// Computes `lhs · rhs` in tiles of `ROWS` rows, a divisor of 16, by two vectors of columns.
///
/// # Safety
///
/// The processor supports `S`. Both groups were packed with `is_int8` equal to `INT8`, from channels
/// of the same depth.
#[inline(always)]
pub unsafe fn multiply_groups<S: InstructionSet, const INT8: bool, const ROWS: usize>(
    lhs: &PanelGroup,
    rhs: &PanelGroup,
    output: OutputView,
) {
    let tile_width = 2 * S::LANE_COUNT;
    for first_word in (0..lhs.word_count).step_by(PASS_WORDS) {
        let word_count = PASS_WORDS.min(lhs.word_count - first_word);
        let accumulate = output.accumulate || first_word > 0;
        for column in (0..rhs.channel_count).step_by(tile_width) {
            // Without a second vector of columns, the first is computed twice and stored once.
            let second_column = if column + S::LANE_COUNT < rhs.channel_count {
                column + S::LANE_COUNT
            } else {
                column
            };
            let rhs_blocks = [
                rhs.get_block_pointer(column, first_word, INT8),
                rhs.get_block_pointer(second_column, first_word, INT8),
            ];
            for row in (0..lhs.channel_count).step_by(ROWS) {
                let lhs_block = lhs.get_block_pointer(row, first_word, INT8);
                // SAFETY: panels are padded to 16 channels, so each channel of the tile has
                // `word_count` words.
                let totals =
                    unsafe { multiply_tile::<S, INT8, ROWS>(lhs_block, rhs_blocks, word_count) };
                for (i, totals) in totals.iter().enumerate().take(lhs.channel_count - row) {
                    let destination = &mut output.data[(row + i) * output.row_stride + column..];
                    if column + tile_width <= rhs.channel_count {
                        // SAFETY: the caller guarantees that the processor supports `S`.
                        unsafe {
                            store_row::<S>(&mut destination[..tile_width], totals, accumulate)
                        };
                    } else {
                        let mut padded = [0.0; 32];
                        let destination = &mut destination[..rhs.channel_count - column];
                        padded[..destination.len()].copy_from_slice(destination);
                        // SAFETY: the caller guarantees that the processor supports `S`.
                        unsafe { store_row::<S>(&mut padded[..tile_width], totals, accumulate) };
                        destination.copy_from_slice(&padded[..destination.len()]);
                    }
                }
            }
        }
    }
}

/// Returns the dequantized dot products of one tile over the next `remaining_words` words. `lhs` and
/// `rhs` point to the header of a quantization block.
#[inline(always)]
unsafe fn multiply_tile<S: InstructionSet, const INT8: bool, const ROWS: usize>(
    mut lhs: *const i32,
    mut rhs: [*const i32; 2],
    mut remaining_words: usize,
) -> [[S::Vector; 2]; ROWS] {
    // SAFETY: each pointer advances over its headers and `remaining_words` words, which the caller
    // guarantees to exist.
    unsafe {
        let mut totals = [[S::splat(0); 2]; ROWS];
        while remaining_words > 0 {
            let word_count = remaining_words.min(get_block_words(INT8));
            let mut initial_sums = [S::splat(0); 2];
            if INT8 {
                initial_sums = [
                    S::compensate_zero_point(S::load(rhs[0].add(WORD_STRIDE))),
                    S::compensate_zero_point(S::load(rhs[1].add(WORD_STRIDE))),
                ];
            }
            let mut sums = [initial_sums; ROWS];
            for word in HEADER_ROWS..HEADER_ROWS + word_count {
                let rhs_words = [
                    S::load(rhs[0].add(WORD_STRIDE * word)),
                    S::load(rhs[1].add(WORD_STRIDE * word)),
                ];
                for (i, sums) in sums.iter_mut().enumerate() {
                    let lhs_word = S::splat(*lhs.add(WORD_STRIDE * word + i));
                    *sums = [
                        S::add_dot::<INT8>(sums[0], lhs_word, rhs_words[0]),
                        S::add_dot::<INT8>(sums[1], lhs_word, rhs_words[1]),
                    ];
                }
            }
            for i in 0..ROWS {
                for j in 0..2 {
                    let scales = [S::splat(*lhs.add(i)), S::load(rhs[j])];
                    totals[i][j] = S::add_scaled::<INT8>(totals[i][j], sums[i][j], scales);
                }
            }
            let block_length = WORD_STRIDE * (HEADER_ROWS + word_count);
            lhs = lhs.wrapping_add(block_length);
            rhs = [
                rhs[0].wrapping_add(block_length),
                rhs[1].wrapping_add(block_length),
            ];
            remaining_words -= word_count;
        }
        totals
    }
}

/// Stores or accumulates two vectors of floats in `destination`, which has exactly their length.
#[inline(always)]
unsafe fn store_row<S: InstructionSet>(
    destination: &mut [f32],
    totals: &[S::Vector; 2],
    accumulate: bool,
) {
    for (chunk, &total) in destination.chunks_exact_mut(S::LANE_COUNT).zip(totals) {
        let pointer = chunk.as_mut_ptr().cast::<i32>();
        // SAFETY: the chunk holds one vector.
        unsafe {
            let result = if accumulate {
                S::add_floats(S::load(pointer), total)
            } else {
                total
            };
            S::store(pointer, result);
        }
    }
}
