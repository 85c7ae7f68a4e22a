//! CPU matmuls over slices.
//!
//! The right-hand side (RHS) is packed once. Each thread then multiplies its rows of the left-hand
//! side (LHS) by it, and can process the result further while that is still in its cache.

mod float;
#[cfg_attr(not(target_arch = "x86_64"), path = "integer_stub.rs")]
mod integer;
mod view;

use std::ops::Range;

use candle_core::Result;
pub use integer::QuantizedRhs;
pub use view::{MatrixView, OutputView};

use crate::{cpu::fill_matrix, engine::Engine};

/// The right-hand side of matmuls, in the layout that an engine's kernel reads.
pub enum PackedRhs<'a> {
    Float(MatrixView<'a>),
    Quantized(QuantizedRhs),
}

impl PackedRhs<'_> {
    /// Computes `lhs · self` on the current thread.
    pub fn multiply(&self, lhs: MatrixView, output: OutputView) {
        match self {
            Self::Float(rhs) => float::multiply(lhs, *rhs, output),
            Self::Quantized(rhs) => rhs.multiply(lhs, output),
        }
    }
}

/// The pass that a weight matrix `W` is packed for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// The forward pass computes `x · Wᵀ`.
    Forward,
    /// The backward pass computes `grad · W`.
    Backward,
}

/// Identifies one packed copy of a weight matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct PackingKey {
    pub engine: Engine,
    /// The columns of the weight matrix that are packed.
    pub columns: Range<usize>,
    pub pass: Pass,
}

impl Engine {
    /// Returns whether this engine's matmuls use integer kernels on this processor.
    pub(crate) fn uses_integer_matmul(self) -> bool {
        matches!(self, Self::Int16 | Self::Int8) && integer::is_supported()
    }

    /// Quantizes `rhs`, or returns `None` if this engine multiplies floats on this processor.
    pub(crate) fn quantize_rhs(self, rhs: MatrixView) -> Option<QuantizedRhs> {
        self.uses_integer_matmul()
            .then(|| QuantizedRhs::new(rhs, self == Self::Int8))
    }

    /// Prepares `rhs` for any number of matmuls by this engine.
    pub(crate) fn pack_rhs(self, rhs: MatrixView) -> PackedRhs {
        self.quantize_rhs(rhs)
            .map_or(PackedRhs::Float(rhs), PackedRhs::Quantized)
    }

    /// Returns the maximum number of LHS rows in one parallel task. `gemm` repacks the RHS at every
    /// call, so it needs more rows to amortize that cost.
    pub(crate) fn get_max_task_rows(self) -> usize {
        if self.uses_integer_matmul() { 64 } else { 1024 }
    }

    /// Computes `lhs · rhs` on all threads, and returns it as a row-major matrix.
    pub(crate) fn matmul(self, lhs: MatrixView, rhs: MatrixView) -> Result<Vec<f32>> {
        let packed = self.pack_rhs(rhs);
        let width = rhs.column_count;
        fill_matrix(
            lhs.row_count,
            self.get_max_task_rows(),
            width,
            |rows, output| {
                packed.multiply(lhs.slice_rows(rows), OutputView::overwrite(output, width));
                Ok(())
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn get_element(matrix: MatrixView, row: usize, column: usize) -> f64 {
        f64::from(matrix.data[row * matrix.row_stride + column * matrix.column_stride])
    }

    /// Calls `check(lhs, rhs, accumulate)` with random operands of shapes that do not fill whole
    /// tiles, in row-major and column-major layouts.
    pub fn for_each_irregular_matmul(mut check: impl FnMut(MatrixView, MatrixView, bool)) {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        // The magnitudes differ widely, as those of gradients do.
        let mut generate_values = |count| -> Vec<f32> {
            (0..count)
                .map(|_| rng.random_range(-1f32..1.0).powi(9) * 1e-4)
                .collect()
        };
        let shapes = [
            (1, 1, 1),
            (5, 3, 7),
            (67, 17, 25),
            (9, 901, 70),
            (100, 384, 1),
            (1, 40, 97),
        ];
        for (row_count, depth, column_count) in shapes {
            for layout_bits in 0..8 {
                let lhs_values = generate_values(row_count * depth);
                let rhs_values = generate_values(depth * column_count);
                let lhs = if layout_bits & 1 == 0 {
                    MatrixView::new(&lhs_values, depth)
                } else {
                    MatrixView::new(&lhs_values, row_count).transpose()
                };
                let rhs = if layout_bits & 2 == 0 {
                    MatrixView::new(&rhs_values, column_count)
                } else {
                    MatrixView::new(&rhs_values, depth).transpose()
                };
                check(lhs, rhs, layout_bits & 4 != 0);
            }
        }
    }

    #[test]
    fn matmul_matches_the_definition_for_irregular_shapes_and_layouts() {
        let tolerances = [
            (Engine::F32, 2e-6),
            (Engine::Int16, 1e-4),
            (Engine::Int8, 1.5e-2),
        ];
        for_each_irregular_matmul(|lhs, rhs, accumulate| {
            let row_stride = rhs.column_count + 3;
            let depth = lhs.column_count;
            let initial_value = 1e-12;
            let sum = |term: &dyn Fn(usize) -> f64| (0..depth).map(term).sum::<f64>();
            for (engine, tolerance) in tolerances {
                let mut values = vec![initial_value; lhs.row_count * row_stride];
                let output = OutputView {
                    data: &mut values,
                    row_stride,
                    accumulate,
                };
                engine.pack_rhs(rhs).multiply(lhs, output);
                for (index, &actual) in values.iter().enumerate() {
                    let row = index / row_stride;
                    let column = index % row_stride;
                    if column >= rhs.column_count {
                        assert_eq!(actual, initial_value);
                        continue;
                    }
                    let dot = sum(&|k| get_element(lhs, row, k) * get_element(rhs, k, column));
                    let expected = dot + if accumulate { 1e-12 } else { 0.0 };
                    let lhs_norm = sum(&|k| get_element(lhs, row, k).powi(2)).sqrt();
                    let rhs_norm = sum(&|k| get_element(rhs, k, column).powi(2)).sqrt();
                    let error = (f64::from(actual) - expected).abs();
                    assert!(
                        error <= tolerance * lhs_norm * rhs_norm + 1e-17,
                        "{engine:?}, depth {depth}"
                    );
                }
            }
        });
    }

    #[test]
    fn integer_accumulators_do_not_overflow() -> Result<()> {
        // The dot product of a vector with itself or its negation attains the Cauchy-Schwarz bound.
        for (engine, tolerance) in [(Engine::Int16, 1e-3), (Engine::Int8, 5e-2)] {
            for (count, step) in (1..=400).flat_map(|count| [1, 2, 4].map(|step| (count, step))) {
                let row = (0..count * step).map(|index| f32::from(index % step == 0));
                let values: Vec<f32> = row.clone().chain(row.map(|x| -x)).collect();
                let matrix = MatrixView::new(&values, count * step);
                let output = engine.matmul(matrix, matrix.transpose())?;
                assert_eq!(output.len(), 4);
                for (actual, sign) in output.iter().zip([1., -1., -1., 1.]) {
                    assert!(
                        (actual / count as f32 - sign).abs() < tolerance,
                        "count {count}, step {step}"
                    );
                }
            }
        }
        Ok(())
    }

    #[test]
    fn quantization_propagates_nan() -> Result<()> {
        for engine in [Engine::Int16, Engine::Int8] {
            for nan_index in [0, 6] {
                let mut values = [1f32; 16];
                values[nan_index] = f32::NAN;
                for matrix in [
                    MatrixView::new(&values, 8),
                    MatrixView::new(&values, 2).transpose(),
                ] {
                    let output = engine.matmul(matrix, matrix.transpose())?;
                    assert!(output[..3].iter().all(|x| x.is_nan()));
                    assert!((output[3] - 8.0).abs() < 0.1);
                }
            }
        }
        Ok(())
    }
}
