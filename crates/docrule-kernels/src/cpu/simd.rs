//! Branch-free math that the compiler can vectorize, and row operations built from it.
//!
//! Functions marked `multiversion` are compiled once per instruction set and selected at run time.
//! All versions add in the same order, so their results are bit-identical.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use multiversion::multiversion;

/// The number of independent accumulators in a reduction, which fills two AVX-512 registers.
const LANE_COUNT: usize = 32;

/// Evaluates a polynomial by Horner's method. `coefficients` starts with the highest degree.
#[inline(always)]
fn evaluate_polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..]
        .iter()
        .fold(coefficients[0], |sum, &coefficient| {
            sum.mul_add(x, coefficient)
        })
}

/// Returns `2^x` for `x <= 0`, with a relative error of 2e-7. The result is at least `2^-86`, which
/// avoids subnormal numbers.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    // Adding this constant leaves the nearest integer in the low bits of the mantissa.
    const ROUNDING_BIAS: f32 = 12_582_912.0;
    // The best polynomial fit on [-1/2, 1/2] that is exact at 0.
    #[expect(
        clippy::approx_constant,
        reason = "the fitted coefficient is close to ln 2, but differs"
    )]
    const COEFFICIENTS: [f32; 6] = [
        0.001_326_472_7,
        0.009_671_513,
        0.055_507_336,
        0.240_222_42,
        0.693_147,
        1.0,
    ];
    let x = if x < -86.0 { -86.0 } else { x };
    let shifted = x + ROUNDING_BIAS;
    let power = f32::from_bits((shifted.to_bits() << 23).wrapping_add(1f32.to_bits()));
    evaluate_polynomial(x - (shifted - ROUNDING_BIAS), COEFFICIENTS) * power
}

/// Returns `e^x` for `x <= 0`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// Returns GELU at `x` and its derivative, with the error function of Abramowitz and Stegun, 7.1.26.
#[inline(always)]
pub fn gelu_with_derivative(x: f32) -> (f32, f32) {
    const COEFFICIENTS: [f32; 5] = [
        1.061_405_4,
        -1.453_152_1,
        1.421_413_8,
        -0.284_496_72,
        0.254_829_6,
    ];
    let gaussian = exp2(-0.5 * LOG2_E * x * x);
    let t = 1.0 / x.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, 1.0);
    let tail = 0.5 * t * evaluate_polynomial(t, COEFFICIENTS) * gaussian;
    let cdf = if x < 0.0 { tail } else { 1.0 - tail };
    (x * cdf, cdf + x * gaussian * 0.398_942_3)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let exponential = exp(-2.0 * x.abs());
    ((1.0 - exponential) / (1.0 + exponential)).copysign(x)
}

/// Sets `log_sigmoids` to `ln σ(x)` for each `x` in `values`, and replaces `x` with the derivative
/// of `ln σ` at `x`.
#[multiversion(targets = "simd")]
pub fn compute_log_sigmoids(values: &mut [f32], log_sigmoids: &mut Vec<f32>) {
    log_sigmoids.resize(values.len(), 0.0);
    // In a single loop, the dependency chain would be too long for out-of-order execution to overlap.
    log_sigmoids
        .iter_mut()
        .zip(&*values)
        .for_each(|(exponential, x)| *exponential = exp(-x.abs()));
    for (log_sigmoid, x) in log_sigmoids.iter_mut().zip(values) {
        // ln(1 + exponential) = 2 artanh(ratio), and ratio is at most 1/3.
        let exponential = *log_sigmoid;
        let ratio = exponential / (2.0 + exponential);
        let series = evaluate_polynomial(
            ratio * ratio,
            [1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0],
        );
        let linear_term = if *x < 0.0 { *x } else { 0.0 };
        let numerator = if *x < 0.0 { 1.0 } else { exponential };
        *log_sigmoid = linear_term - 2.0 * ratio * series;
        *x = numerator / (1.0 + exponential);
    }
}

/// Reduces `map(a[i], b[i])` over all `i` with `combine`, whose identity element is `identity`.
#[inline(always)]
fn map_reduce(
    a: &[f32],
    b: &[f32],
    identity: f32,
    map: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (a_chunks, a_remainder) = a.as_chunks::<LANE_COUNT>();
    let (b_chunks, b_remainder) = b.as_chunks::<LANE_COUNT>();
    let mut lanes = [identity; LANE_COUNT];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for i in 0..LANE_COUNT {
            lanes[i] = combine(lanes[i], map(a[i], b[i]));
        }
    }
    let mut accumulators = [identity; 8];
    for chunk in lanes.as_chunks::<8>().0 {
        for i in 0..8 {
            accumulators[i] = combine(accumulators[i], chunk[i]);
        }
    }
    finish_reduction(accumulators, a_remainder, b_remainder, map, combine)
}

/// Continues [`map_reduce`] over `a` and `b` from eight `accumulators`, and combines them into one.
#[inline(always)]
fn finish_reduction(
    mut accumulators: [f32; 8],
    a: &[f32],
    b: &[f32],
    map: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (a_chunks, a_remainder) = a.as_chunks::<8>();
    let (b_chunks, b_remainder) = b.as_chunks::<8>();
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for i in 0..8 {
            accumulators[i] = combine(accumulators[i], map(a[i], b[i]));
        }
    }
    let folded: [f32; 4] = std::array::from_fn(|i| combine(accumulators[i], accumulators[i + 4]));
    let total = combine(combine(folded[0], folded[2]), combine(folded[1], folded[3]));
    a_remainder
        .iter()
        .zip(b_remainder)
        .map(|(&a, &b)| map(a, b))
        .fold(total, combine)
}

#[multiversion(targets = "simd")]
pub fn sum(x: &[f32]) -> f32 {
    map_reduce(x, x, 0.0, |x, _| x, |a, b| a + b)
}

#[multiversion(targets = "simd")]
pub fn max(x: &[f32]) -> f32 {
    map_reduce(
        x,
        x,
        f32::NEG_INFINITY,
        |x, _| x,
        |a, b| if a > b { a } else { b },
    )
}

#[multiversion(targets = "simd")]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    map_reduce(a, b, 0.0, |a, b| a * b, |a, b| a + b)
}

/// Returns the dot product of a few dozen elements. It is inlined, so it uses its caller's
/// instruction set.
#[inline(always)]
pub fn dot_short(a: &[f32], b: &[f32]) -> f32 {
    finish_reduction([0.0; 8], a, b, |a, b| a * b, |a, b| a + b)
}

/// Computes `sum += x` element-wise.
#[multiversion(targets = "simd")]
pub fn add_assign(sum: &mut [f32], x: &[f32]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += x);
}

/// Computes `sum += a ⊙ b` element-wise.
#[multiversion(targets = "simd")]
pub fn add_product(sum: &mut [f32], a: &[f32], b: &[f32]) {
    sum.iter_mut()
        .zip(a)
        .zip(b)
        .for_each(|((sum, a), b)| *sum += a * b);
}

/// Returns the element-wise sum of `rows`, each of `width` elements, added in order.
pub fn sum_rows<'a>(rows: impl IntoIterator<Item = &'a [f32]>, width: usize) -> Vec<f32> {
    let mut total = vec![0.0; width];
    rows.into_iter().for_each(|row| add_assign(&mut total, row));
    total
}

/// Replaces each row `x` of `matrix`, which has `width` columns, with `softmax(scale · x)`.
#[multiversion(targets = "simd")]
pub fn softmax_rows(matrix: &mut [f32], width: usize, scale: f32) {
    for row in matrix.chunks_exact_mut(width) {
        let maximum = max(row);
        let factor = scale * LOG2_E;
        row.iter_mut()
            .for_each(|x| *x = exp2((*x - maximum) * factor));
        let normalizer = 1.0 / sum(row);
        row.iter_mut().for_each(|x| *x *= normalizer);
    }
}

/// Backpropagates through [`softmax_rows`] and a dropout that follows it.
///
/// `probabilities` is the output of the softmax, and `after_dropout` is that of the dropout. `grads`
/// holds the gradient of `after_dropout`, and is replaced with the gradient of the softmax's input.
#[multiversion(targets = "simd")]
pub fn softmax_rows_backward(
    grads: &mut [f32],
    probabilities: &[f32],
    after_dropout: &[f32],
    width: usize,
    scale: f32,
) {
    let rows = probabilities
        .chunks_exact(width)
        .zip(after_dropout.chunks_exact(width));
    for (grads, (probabilities, after_dropout)) in grads.chunks_exact_mut(width).zip(rows) {
        let mean = dot(grads, after_dropout);
        for ((grad, probability), masked) in grads.iter_mut().zip(probabilities).zip(after_dropout)
        {
            *grad = (*grad * masked - mean * probability) * scale;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approximations_match_the_standard_library() {
        for x in (-3000..3000).map(|hundredths| f64::from(hundredths) / 100.0) {
            let assert_close = |actual: f32, expected: f64| {
                let error = (f64::from(actual) - expected).abs();
                assert!(error < 4e-7 * expected.abs().max(1.0), "x = {x}");
            };
            assert_close(exp(-x.abs() as f32), (-x.abs()).exp());
            assert_close(tanh(x as f32), x.tanh());
            let mut derivatives = [x as f32];
            let mut log_sigmoids = Vec::new();
            compute_log_sigmoids(&mut derivatives, &mut log_sigmoids);
            assert_close(log_sigmoids[0], -(-x).exp().ln_1p());
            assert_close(derivatives[0], 1.0 / (1.0 + x.exp()));
        }
    }
}
