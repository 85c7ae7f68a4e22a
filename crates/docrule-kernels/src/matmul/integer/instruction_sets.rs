//! The instructions in which the AVX2 kernel and the AVX-512 VNNI kernel differ.
// Every method only calls intrinsics, under the safety condition of `InstructionSet`.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::x86_64::*;

use super::{
    layout::PanelGroup,
    tile::{InstructionSet, Kernel, multiply_groups},
};
use crate::matmul::view::OutputView;

/// Returns the fastest kernel for this processor, which must support at least AVX2 and FMA.
pub fn select_kernel(is_int8: bool) -> Kernel {
    let has_vnni = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
    match (has_vnni, is_int8) {
        (true, true) => multiply_vnni::<true>,
        (true, false) => multiply_vnni::<false>,
        (false, true) => multiply_avx2::<true>,
        (false, false) => multiply_avx2::<false>,
    }
}

#[target_feature(enable = "avx2,fma")]
unsafe fn multiply_avx2<const INT8: bool>(lhs: &PanelGroup, rhs: &PanelGroup, output: OutputView) {
    multiply_groups::<Avx2, INT8, 4>(lhs, rhs, output);
}

#[target_feature(enable = "avx512bw,avx512vnni")]
unsafe fn multiply_vnni<const INT8: bool>(lhs: &PanelGroup, rhs: &PanelGroup, output: OutputView) {
    multiply_groups::<Vnni, INT8, 8>(lhs, rhs, output);
}

/// With 8-bit operands, a lane holds two 16-bit accumulators. Their intermediate values may wrap
/// around, but their final values are in range.
struct Avx2;

impl InstructionSet for Avx2 {
    const LANE_COUNT: usize = 8;
    type Vector = __m256i;

    #[inline(always)]
    unsafe fn splat(word: i32) -> __m256i {
        _mm256_set1_epi32(word)
    }

    #[inline(always)]
    unsafe fn load(source: *const i32) -> __m256i {
        _mm256_loadu_si256(source.cast())
    }

    #[inline(always)]
    unsafe fn store(destination: *mut i32, vector: __m256i) {
        _mm256_storeu_si256(destination.cast(), vector);
    }

    #[inline(always)]
    unsafe fn compensate_zero_point(rhs_sums: __m256i) -> __m256i {
        _mm256_mullo_epi16(rhs_sums, _mm256_set1_epi16(-128))
    }

    #[inline(always)]
    unsafe fn add_dot<const INT8: bool>(sum: __m256i, lhs: __m256i, rhs: __m256i) -> __m256i {
        if INT8 {
            _mm256_add_epi16(sum, _mm256_maddubs_epi16(lhs, rhs))
        } else {
            _mm256_add_epi32(sum, _mm256_madd_epi16(lhs, rhs))
        }
    }

    #[inline(always)]
    unsafe fn add_scaled<const INT8: bool>(
        total: __m256i,
        sum: __m256i,
        scales: [__m256i; 2],
    ) -> __m256i {
        let as_floats = _mm256_castsi256_ps;
        let sum = if INT8 {
            _mm256_madd_epi16(sum, _mm256_set1_epi16(1))
        } else {
            sum
        };
        let scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(sum), as_floats(scales[0]));
        _mm256_castps_si256(_mm256_fmadd_ps(
            scaled,
            as_floats(scales[1]),
            as_floats(total),
        ))
    }

    #[inline(always)]
    unsafe fn add_floats(a: __m256i, b: __m256i) -> __m256i {
        _mm256_castps_si256(_mm256_add_ps(
            _mm256_castsi256_ps(a),
            _mm256_castsi256_ps(b),
        ))
    }
}

struct Vnni;

impl InstructionSet for Vnni {
    const LANE_COUNT: usize = 16;
    type Vector = __m512i;

    #[inline(always)]
    unsafe fn splat(word: i32) -> __m512i {
        _mm512_set1_epi32(word)
    }

    #[inline(always)]
    unsafe fn load(source: *const i32) -> __m512i {
        _mm512_loadu_si512(source.cast())
    }

    #[inline(always)]
    unsafe fn store(destination: *mut i32, vector: __m512i) {
        _mm512_storeu_si512(destination.cast(), vector);
    }

    #[inline(always)]
    unsafe fn compensate_zero_point(rhs_sums: __m512i) -> __m512i {
        _mm512_madd_epi16(rhs_sums, _mm512_set1_epi16(-128))
    }

    #[inline(always)]
    unsafe fn add_dot<const INT8: bool>(sum: __m512i, lhs: __m512i, rhs: __m512i) -> __m512i {
        if INT8 {
            _mm512_dpbusd_epi32(sum, lhs, rhs)
        } else {
            _mm512_dpwssd_epi32(sum, lhs, rhs)
        }
    }

    #[inline(always)]
    unsafe fn add_scaled<const INT8: bool>(
        total: __m512i,
        sum: __m512i,
        scales: [__m512i; 2],
    ) -> __m512i {
        let as_floats = _mm512_castsi512_ps;
        let scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(sum), as_floats(scales[0]));
        _mm512_castps_si512(_mm512_fmadd_ps(
            scaled,
            as_floats(scales[1]),
            as_floats(total),
        ))
    }

    #[inline(always)]
    unsafe fn add_floats(a: __m512i, b: __m512i) -> __m512i {
        _mm512_castps_si512(_mm512_add_ps(
            _mm512_castsi512_ps(a),
            _mm512_castsi512_ps(b),
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::matmul::{QuantizedRhs, tests::for_each_irregular_matmul};

    /// Emulates VNNI in scalar arithmetic that panics if an accumulator overflows.
    struct Scalar;

    fn split_word(word: i32) -> [i32; 2] {
        [i32::from(word as i16), word >> 16]
    }

    fn as_float(bits: i32) -> f32 {
        f32::from_bits(bits as u32)
    }

    impl InstructionSet for Scalar {
        const LANE_COUNT: usize = 16;
        type Vector = [i32; 16];

        unsafe fn splat(word: i32) -> [i32; 16] {
            [word; 16]
        }

        unsafe fn load(source: *const i32) -> [i32; 16] {
            *source.cast()
        }

        unsafe fn store(destination: *mut i32, vector: [i32; 16]) {
            *destination.cast() = vector;
        }

        unsafe fn compensate_zero_point(rhs_sums: [i32; 16]) -> [i32; 16] {
            rhs_sums.map(|word| -128 * split_word(word).iter().sum::<i32>())
        }

        unsafe fn add_dot<const INT8: bool>(
            sum: [i32; 16],
            lhs: [i32; 16],
            rhs: [i32; 16],
        ) -> [i32; 16] {
            from_fn(|lane| {
                let dot = if INT8 {
                    let bytes = lhs[lane]
                        .to_le_bytes()
                        .into_iter()
                        .zip(rhs[lane].to_le_bytes());
                    bytes.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum()
                } else {
                    let halves = split_word(lhs[lane]).into_iter().zip(split_word(rhs[lane]));
                    halves.map(|(a, b)| a * b).sum()
                };
                sum[lane].strict_add(dot)
            })
        }

        unsafe fn add_scaled<const INT8: bool>(
            total: [i32; 16],
            sum: [i32; 16],
            scales: [[i32; 16]; 2],
        ) -> [i32; 16] {
            from_fn(|lane| {
                let scaled = sum[lane] as f32 * as_float(scales[0][lane]);
                scaled
                    .mul_add(as_float(scales[1][lane]), as_float(total[lane]))
                    .to_bits() as i32
            })
        }

        unsafe fn add_floats(a: [i32; 16], b: [i32; 16]) -> [i32; 16] {
            from_fn(|lane| (as_float(a[lane]) + as_float(b[lane])).to_bits() as i32)
        }
    }

    fn list_kernels<const INT8: bool>() -> [Kernel; 3] {
        [
            multiply_groups::<Scalar, INT8, 8>,
            multiply_avx2::<INT8>,
            select_kernel(INT8),
        ]
    }

    #[test]
    fn all_instruction_sets_are_bit_identical() {
        for_each_irregular_matmul(|lhs, rhs, accumulate| {
            for (is_int8, kernels) in [
                (true, list_kernels::<true>()),
                (false, list_kernels::<false>()),
            ] {
                let quantized = QuantizedRhs::new(rhs, is_int8);
                let row_stride = rhs.column_count;
                let [scalar, avx2, fastest] = kernels.map(|kernel| {
                    let mut values = vec![1e-9; lhs.row_count * row_stride];
                    let output = OutputView {
                        data: &mut values,
                        row_stride,
                        accumulate,
                    };
                    quantized.multiply_with_kernel(kernel, lhs, output);
                    values
                });
                assert_eq!(avx2, scalar);
                assert_eq!(fastest, scalar);
            }
        });
    }
}
