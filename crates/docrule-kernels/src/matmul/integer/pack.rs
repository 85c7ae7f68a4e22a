//! Scales, rounds and interleaves the channels of an operand.
//!
//! A *channel* is a row of the left-hand side (LHS) or a column of the right-hand side (RHS). A
//! *word* is 32 bits that hold two 16-bit or four 8-bit consecutive elements of one channel. A
//! *panel* interleaves the words of 16 channels. Each channel is split into *quantization blocks*,
//! which have separate scales and start with [`HEADER_ROWS`] rows of metadata.

use std::arch::x86_64::*;

use super::layout::{GROUP_CHANNELS, HEADER_ROWS, PanelGroup, PanelRow, get_block_words};
use crate::{cpu::split_range, matmul::view::MatrixView};

/// The norm of a quantization block of 16-bit integers. It stays below 2^15 after rounding.
const INT16_NORM: f32 = 32_700.0;

/// The norm of the 8-bit integers that share a 16-bit accumulator: the low two bytes of a block's
/// words, or the high two. Rounding 64 values adds at most 4 to the norm, and 181² is below 2^15.
const INT8_NORM: f32 = 177.0;

/// The header row of a quantization block that holds each channel's dequantization scale.
const SCALE_ROW: usize = 0;

/// The header row of a quantization block that holds each channel's byte sums, in an 8-bit RHS.
const SUM_ROW: usize = 1;

/// The number of AVX2 vectors that hold one element of each channel of a [`PanelGroup`].
const GROUP_VECTORS: usize = GROUP_CHANNELS / 8;

/// Returns whether this processor has the instructions that the integer matmuls require.
pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// Quantizes the rows of `channels` as part of a left-hand side.
pub fn pack_lhs_group(channels: MatrixView, is_int8: bool) -> PanelGroup {
    pack_group(channels, is_int8, true)
}

/// Quantizes the rows of `channels` as part of a right-hand side.
pub fn pack_rhs_group(channels: MatrixView, is_int8: bool) -> PanelGroup {
    pack_group(channels, is_int8, false)
}

fn pack_group(channels: MatrixView, is_int8: bool, is_lhs: bool) -> PanelGroup {
    assert!(is_supported() && channels.row_count <= GROUP_CHANNELS);
    let elements_per_word = if is_int8 { 4 } else { 2 };
    let block_words = get_block_words(is_int8);
    let word_count = channels.column_count.div_ceil(elements_per_word);
    let panel_stride =
        word_count.next_multiple_of(8) + HEADER_ROWS * word_count.div_ceil(block_words);
    let mut data = vec![PanelRow([0; 16]); channels.row_count.div_ceil(16) * panel_stride];
    let column_ranges = split_range(channels.column_count, elements_per_word * block_words);
    for (index, columns) in column_ranges.enumerate() {
        let mut block = QuantizationBlock {
            data: &mut data[index * (HEADER_ROWS + block_words)..],
            panel_stride,
            is_lhs,
        };
        let source = channels.slice_columns(columns);
        // SAFETY: the instructions are supported, as asserted above.
        unsafe {
            if is_int8 {
                block.pack::<4>(source)
            } else {
                block.pack::<2>(source)
            }
        }
    }
    PanelGroup {
        channel_count: channels.row_count,
        word_count,
        panel_stride,
        data,
    }
}

/// One quantization block in every panel of a group. The parameter `N` of its methods is the number
/// of elements in a word, and `vector` selects the eight channels from `8 × vector` on.
struct QuantizationBlock<'a> {
    data: &'a mut [PanelRow],
    panel_stride: usize,
    is_lhs: bool,
}

/// The statistics from which the scales of eight channels are computed.
#[derive(Clone, Copy)]
struct ChannelStatistics {
    /// The sums of squares of the elements in the low and in the high halves of the words.
    squares: [__m256; 2],
    max_abs: __m256,
}

impl QuantizationBlock<'_> {
    /// Fills the block and its header from the rows of `channels`.
    #[target_feature(enable = "avx2,fma")]
    fn pack<const N: usize>(&mut self, channels: MatrixView) {
        if channels.column_stride == 1 {
            self.pack_rows::<N>(channels);
        } else {
            self.pack_columns::<N>(channels.transpose());
        }
        // The zero point of an 8-bit LHS adds 128 times the sum of an RHS channel's bytes to each
        // dot product. The sums are stored so that the matmul can cancel that term.
        if N == 4 && !self.is_lhs {
            for vector in 0..channels.row_count.div_ceil(8) {
                let mut sums = _mm256_setzero_si256();
                for word in 0..channels.column_count.div_ceil(N) {
                    let words = *self.get_vector_mut(vector, HEADER_ROWS + word);
                    sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(_mm256_set1_epi8(1), words));
                }
                *self.get_vector_mut(vector, SUM_ROW) = sums;
            }
        }
    }

    /// Packs channels that are the rows of the row-major `source`.
    #[target_feature(enable = "avx2,fma")]
    fn pack_rows<const N: usize>(&mut self, source: MatrixView) {
        let zero = _mm256_setzero_ps();
        let chunk_count = source.column_count.div_ceil(8 * N);
        for vector in 0..source.row_count.div_ceil(8) {
            let mut squares = [zero; 8];
            let mut max_abs = [zero; 8];
            for i in 0..8 {
                let mut statistics = ChannelStatistics {
                    squares: [zero; 2],
                    max_abs: zero,
                };
                for chunk in 0..chunk_count {
                    statistics.update::<N>(load_vectors::<N, false>(
                        &source,
                        8 * vector + i,
                        8 * N * chunk,
                    ));
                }
                // These vectors all come from one channel, so an element's half of a word depends
                // on its lane and not on its vector. The halves are separated below.
                squares[i] = _mm256_add_ps(statistics.squares[0], statistics.squares[1]);
                max_abs[i] = statistics.max_abs;
            }
            let mut statistics = ChannelStatistics {
                squares: [zero; 2],
                max_abs: zero,
            };
            // The transpose gives one vector for each lane, with an entry for each channel. With
            // four elements in a word, `lane` holds byte `lane % 4`, which is in half `lane / 2 %
            // 2`. With two, `compute_scales` uses only the sum of both halves.
            for (lane, squares) in transpose_8x8(squares).into_iter().enumerate() {
                statistics.squares[lane / 2 % 2] =
                    _mm256_add_ps(statistics.squares[lane / 2 % 2], squares);
            }
            if N == 4 {
                statistics.max_abs = transpose_8x8(max_abs)
                    .into_iter()
                    .fold(zero, |a, b| _mm256_max_ps(a, b));
            }
            let mut scales = [0.0; 8];
            let scale_vector = self.compute_scales::<N>(vector, statistics);
            // SAFETY: the array holds one vector.
            unsafe { _mm256_storeu_ps(scales.as_mut_ptr(), scale_vector) };

            for chunk in 0..chunk_count {
                let mut words = [zero; 8];
                for i in 0..8 {
                    let values = load_vectors::<N, false>(&source, 8 * vector + i, 8 * N * chunk);
                    let quantized = self.quantize::<N>(values, _mm256_set1_ps(scales[i]));
                    words[i] = _mm256_castsi256_ps(quantized);
                }
                // The pack instructions interleave the 128-bit halves of their operands, so word
                // `i` of the chunk is in lane `order[i]`.
                let order = if N == 4 {
                    [0, 4, 1, 5, 2, 6, 3, 7]
                } else {
                    [0, 1, 4, 5, 2, 3, 6, 7]
                };
                let words = transpose_8x8(words);
                for (word, source_index) in order.into_iter().enumerate() {
                    *self.get_vector_mut(vector, HEADER_ROWS + 8 * chunk + word) =
                        _mm256_castps_si256(words[source_index]);
                }
            }
        }
    }

    /// Packs channels that are the columns of the row-major `source`.
    #[target_feature(enable = "avx2,fma")]
    fn pack_columns<const N: usize>(&mut self, source: MatrixView) {
        let word_count = source.row_count.div_ceil(N);
        let vector_count = source.column_count.div_ceil(8);
        let zero = _mm256_setzero_ps();
        let mut statistics = [ChannelStatistics {
            squares: [zero; 2],
            max_abs: zero,
        }; GROUP_VECTORS];
        for word in 0..word_count {
            // The hardware prefetcher does not follow strides this long.
            for row in N * word..N * (word + 1) {
                let later_row = source
                    .data
                    .as_ptr()
                    .wrapping_add((row + 12) * source.row_stride);
                for offset in [0, 16, 32, 48, GROUP_CHANNELS - 1] {
                    _mm_prefetch::<_MM_HINT_T0>(later_row.wrapping_add(offset).cast());
                }
            }
            for (vector, statistics) in statistics[..vector_count].iter_mut().enumerate() {
                statistics.update::<N>(load_vectors::<N, true>(&source, N * word, 8 * vector));
            }
        }
        let mut scales = [zero; GROUP_VECTORS];
        (0..vector_count).for_each(|vector| {
            scales[vector] = self.compute_scales::<N>(vector, statistics[vector])
        });

        // The pack instructions group four channels of one row, but a word is `N` rows of one channel.
        let order = _mm256_broadcastsi128_si256(if N == 4 {
            _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
        } else {
            _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
        });
        for word in 0..word_count {
            for (vector, &scale) in scales[..vector_count].iter().enumerate() {
                let values = load_vectors::<N, true>(&source, N * word, 8 * vector);
                let quantized = self.quantize::<N>(values, scale);
                *self.get_vector_mut(vector, HEADER_ROWS + word) =
                    _mm256_shuffle_epi8(quantized, order);
            }
        }
    }

    /// Returns the factors that bring eight channels within the limits on norm and magnitude, and
    /// stores their reciprocals in the header.
    #[target_feature(enable = "avx2,fma")]
    #[inline]
    fn compute_scales<const N: usize>(
        &mut self,
        vector: usize,
        statistics: ChannelStatistics,
    ) -> __m256 {
        let [low, high] = statistics.squares;
        let splat = _mm256_set1_ps;
        // `max` propagates a NaN only from its second operand, so `low × 0` is added.
        let squares = match N {
            4 => _mm256_fmadd_ps(low, splat(0.0), _mm256_max_ps(low, high)),
            _ => _mm256_add_ps(low, high),
        };
        let max_norm = if N == 4 { INT8_NORM } else { INT16_NORM };
        // The addend covers squares that underflowed, and a channel of zeros.
        let norm = _mm256_sqrt_ps(_mm256_add_ps(squares, splat(1e-32)));
        // AVX2 saturates the sum of two products, and 2 × 255 × 64 is below 2^15.
        let max_magnitude = if self.is_lhs { 127.0 } else { 64.0 };
        let dequantization_scale = _mm256_max_ps(
            _mm256_mul_ps(statistics.max_abs, splat(1.0 / max_magnitude)),
            _mm256_mul_ps(norm, splat(1.0 / max_norm)),
        );
        *self.get_vector_mut(vector, SCALE_ROW) = _mm256_castps_si256(dequantization_scale);
        _mm256_div_ps(splat(1.0), dequantization_scale)
    }

    /// Scales and rounds `N` vectors of floats into one vector of integers. An 8-bit LHS gets a zero
    /// point of 128, because the multiply instructions read it as unsigned.
    #[target_feature(enable = "avx2,fma")]
    #[inline]
    fn quantize<const N: usize>(&self, values: [__m256; N], scale: __m256) -> __m256i {
        let round = |index: usize| _mm256_cvtps_epi32(_mm256_mul_ps(values[index], scale));
        let low = _mm256_packs_epi32(round(0), round(1));
        if N == 2 {
            return low;
        }
        let bytes = _mm256_packs_epi16(low, _mm256_packs_epi32(round(2), round(3)));
        _mm256_xor_si256(
            bytes,
            _mm256_set1_epi8(if self.is_lhs { i8::MIN } else { 0 }),
        )
    }

    /// Returns the half of the block's [`PanelRow`] number `row` that holds the channels of `vector`.
    #[inline(always)]
    fn get_vector_mut(&mut self, vector: usize, row: usize) -> &mut __m256i {
        let panel_row = &mut self.data[vector / 2 * self.panel_stride + row];
        // SAFETY: a `PanelRow` is two aligned vectors, and any bits are valid in both types.
        unsafe {
            &mut *std::ptr::from_mut(panel_row)
                .cast::<__m256i>()
                .add(vector % 2)
        }
    }
}

impl ChannelStatistics {
    #[target_feature(enable = "avx2,fma")]
    #[inline]
    fn update<const N: usize>(&mut self, values: [__m256; N]) {
        for (i, x) in values.into_iter().enumerate() {
            self.squares[2 * i / N] = _mm256_fmadd_ps(x, x, self.squares[2 * i / N]);
            // A 16-bit element is no larger than the norm, so it needs no separate limit.
            if N == 4 {
                self.max_abs =
                    _mm256_max_ps(self.max_abs, _mm256_andnot_ps(_mm256_set1_ps(-0.0), x));
            }
        }
    }
}

/// Loads `N` vectors of the row-major `source`, starting at `first_row` and `first_column`. They
/// come from consecutive rows if `VERTICAL` is set, and otherwise from one row. Elements outside the
/// matrix are zero.
#[target_feature(enable = "avx2,fma")]
#[inline]
fn load_vectors<const N: usize, const VERTICAL: bool>(
    source: &MatrixView,
    first_row: usize,
    first_column: usize,
) -> [__m256; N] {
    let row_count = if VERTICAL { N } else { 1 };
    let column_count = if VERTICAL { 8 } else { 8 * N };
    let is_in_bounds = first_row + row_count <= source.row_count
        && first_column + column_count <= source.column_count;
    let mut vectors = [_mm256_setzero_ps(); N];
    for (i, vector) in vectors.iter_mut().enumerate() {
        let row = if VERTICAL { first_row + i } else { first_row };
        let column = if VERTICAL {
            first_column
        } else {
            first_column + 8 * i
        };
        let start = source
            .data
            .as_ptr()
            .wrapping_add(row * source.row_stride + column);
        if is_in_bounds {
            // SAFETY: a `MatrixView` lies inside its slice.
            *vector = unsafe { _mm256_loadu_ps(start) };
        } else if row < source.row_count && column < source.column_count {
            let valid_count = _mm256_set1_epi32((source.column_count - column).min(8) as i32);
            let mask = _mm256_cmpgt_epi32(valid_count, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            // SAFETY: the mask excludes every lane past the end of the row.
            *vector = unsafe { _mm256_maskload_ps(start, mask) };
        }
    }
    vectors
}

#[target_feature(enable = "avx2,fma")]
#[inline]
fn transpose_8x8(rows: [__m256; 8]) -> [__m256; 8] {
    let mut pairs = rows;
    let mut quads = rows;
    let mut columns = rows;
    for i in [0, 2, 4, 6] {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    for (destination, source) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
        quads[destination] = _mm256_shuffle_ps::<0x44>(pairs[source], pairs[source + 2]);
        quads[destination + 1] = _mm256_shuffle_ps::<0xee>(pairs[source], pairs[source + 2]);
    }
    for i in 0..4 {
        columns[i] = _mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]);
        columns[i + 4] = _mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]);
    }
    columns
}
