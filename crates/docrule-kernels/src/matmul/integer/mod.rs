//! Matmuls of `f32` matrices through 16-bit or 8-bit integers, of which an x86 processor multiplies
//! two or four times as many per instruction.
//!
//! A *channel* is a row of the LHS or a column of the RHS. Each quantization block of a channel has
//! a separate scale, which bounds the block's Euclidean norm. By the Cauchy-Schwarz inequality, no
//! dot product can then overflow, whatever the outliers. AVX2 can therefore accumulate 8-bit
//! products in 16 bits, with two instructions instead of the usual three. All instruction sets
//! round in the same way, so their results are bit-identical.
#![allow(unsafe_code)]

mod instruction_sets;
mod layout;
mod pack;
mod tile;

pub use pack::is_supported;
use rayon::prelude::*;

use self::layout::{GROUP_CHANNELS, PanelGroup};
use super::view::{MatrixView, OutputView};
use crate::cpu::split_range;

/// The minimum number of elements for which packing on another thread pays off.
const MIN_TASK_ELEMENTS: usize = 1 << 16;

/// The quantized and packed right-hand side of matmuls.
#[derive(Debug)]
pub struct QuantizedRhs {
    is_int8: bool,
    /// The number of rows, which is the length of each dot product.
    depth: usize,
    groups: Vec<PanelGroup>,
}

impl QuantizedRhs {
    /// Quantizes `rhs` to 8 bits if `is_int8` is set, and otherwise to 16 bits.
    pub fn new(rhs: MatrixView, is_int8: bool) -> Self {
        let column_ranges: Vec<_> = split_range(rhs.column_count, GROUP_CHANNELS).collect();
        let groups = column_ranges
            .into_par_iter()
            .with_min_len(MIN_TASK_ELEMENTS.div_ceil(GROUP_CHANNELS * rhs.row_count))
            .map(|columns| pack::pack_rhs_group(rhs.transpose().slice_rows(columns), is_int8))
            .collect();
        Self {
            is_int8,
            depth: rhs.row_count,
            groups,
        }
    }

    /// Computes `lhs · self` on the current thread.
    pub fn multiply(&self, lhs: MatrixView, output: OutputView) {
        self.multiply_with_kernel(instruction_sets::select_kernel(self.is_int8), lhs, output);
    }

    fn multiply_with_kernel(&self, kernel: tile::Kernel, lhs: MatrixView, output: OutputView) {
        let OutputView {
            data,
            row_stride,
            accumulate,
        } = output;
        assert_eq!(lhs.column_count, self.depth);
        for rows in split_range(lhs.row_count, GROUP_CHANNELS) {
            let lhs_group = pack::pack_lhs_group(lhs.slice_rows(rows.clone()), self.is_int8);
            for (index, rhs_group) in self.groups.iter().enumerate() {
                let data = &mut data[rows.start * row_stride + index * GROUP_CHANNELS..];
                let output = OutputView {
                    data,
                    row_stride,
                    accumulate,
                };
                // SAFETY: the kernel was selected for this processor and for `is_int8`, with which
                // both groups were packed from channels of the same depth.
                unsafe { kernel(&lhs_group, rhs_group, output) }
            }
        }
    }
}
