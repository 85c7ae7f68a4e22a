//! Composition of pair vectors along paths of two edges, as in a chain rule.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;
use rayon::prelude::*;

use super::{
    entity_pairs::{count_pairs, get_pair_index},
    sparse::{Reduction, csr::CsrMatrix},
};
use crate::{cpu, engine::Engine};

/// The number of heads, and of tails, whose pairs are accumulated at a time, so that they stay in the
/// L1 cache.
const TILE_SIZE: usize = 8;

impl Engine {
    /// For each ordered pair `(h, t)` of distinct entities of each document, sums `a[h, k] ⊙ b[k, t]`
    /// over the document's other entities `k`.
    ///
    /// `entity_counts` has the number of entities of each document. `x` has one row `[a; b]` for
    /// each pair, ordered by document, then by `h`, then by `t`. The result has the same rows and
    /// half the width.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, has an odd width, or does not have one row for each pair.
    pub fn compose_pairs(self, x: &Tensor, entity_counts: &[usize]) -> Result<Tensor> {
        let (pair_count, input_width) = x.dims2()?;
        let expected_count = count_batch_pairs(entity_counts);
        if pair_count != expected_count
            || pair_count * input_width == 0
            || !input_width.is_multiple_of(2)
        {
            bail!(
                "an input of shape {:?} does not hold two vectors for each of {expected_count} pairs",
                x.shape()
            );
        }
        dispatch_to_cuda!(x.device().is_cuda(), cuda::compose_pairs(x, entity_counts));
        if self.uses_reference_ops() {
            return compose_pairs_reference(x, entity_counts);
        }
        let width = input_width / 2;
        let entity_counts = entity_counts.to_vec();
        let mut output = vec![0.0; pair_count * width];
        cpu::with_slices([x], |[x]| {
            let [a, b] = PairMatrix::split_halves(x, width);
            add_composition(&mut output, 0, [a, b], width, &entity_counts);
        })?;
        cpu::create_node([x], output, (pair_count, width), move |[x], _, grad| {
            let [a, b] = PairMatrix::split_halves(x, width);
            let grad = PairMatrix::new(grad, width);
            let mut input_grad = vec![0.0; x.len()];
            add_composition(
                &mut input_grad,
                0,
                [grad, b.transpose()],
                width,
                &entity_counts,
            );
            add_composition(
                &mut input_grad,
                width,
                [a.transpose(), grad],
                width,
                &entity_counts,
            );
            Ok([input_grad])
        })
    }
}

fn count_batch_pairs(entity_counts: &[usize]) -> usize {
    entity_counts.iter().copied().map(count_pairs).sum()
}

/// A vector for each pair, in rows that start `row_stride` elements apart.
#[derive(Clone, Copy)]
struct PairMatrix<'a> {
    values: &'a [f32],
    row_stride: usize,
    /// Whether `(h, t)` reads the row of `(t, h)`.
    is_transposed: bool,
}

impl<'a> PairMatrix<'a> {
    fn new(values: &'a [f32], row_stride: usize) -> Self {
        Self {
            values,
            row_stride,
            is_transposed: false,
        }
    }

    /// Returns the left and the right half of rows of `2 × width` elements.
    fn split_halves(values: &'a [f32], width: usize) -> [Self; 2] {
        [values, &values[width..]].map(|half| Self::new(half, 2 * width))
    }

    fn transpose(self) -> Self {
        Self {
            is_transposed: !self.is_transposed,
            ..self
        }
    }

    /// Returns the values from the start of the row of `(head, tail)` on.
    #[inline(always)]
    fn get_row(self, entity_count: usize, head: usize, tail: usize) -> &'a [f32] {
        let (head, tail) = if self.is_transposed {
            (tail, head)
        } else {
            (head, tail)
        };
        &self.values[get_pair_index(entity_count, head, tail) * self.row_stride..]
    }
}

/// The pairs of up to [`TILE_SIZE`] consecutive heads of one document.
struct Task<'a> {
    output: &'a mut [f32],
    operands: [PairMatrix<'a>; 2],
    entity_count: usize,
    first_head: usize,
}

/// Adds the composition of `operands` to `width` columns of `output`, from `first_column` on.
fn add_composition(
    mut output: &mut [f32],
    first_column: usize,
    mut operands: [PairMatrix; 2],
    width: usize,
    entity_counts: &[usize],
) {
    let row_stride = output.len() / count_batch_pairs(entity_counts);
    let mut tasks = Vec::new();
    for &entity_count in entity_counts.iter().filter(|&&count| count > 1) {
        let pair_count = count_pairs(entity_count);
        let document_output = output
            .split_off_mut(..pair_count * row_stride)
            .expect("the output has a row for each pair");
        let chunks = document_output
            .chunks_mut(TILE_SIZE * (entity_count - 1) * row_stride)
            .zip((0..).step_by(TILE_SIZE));
        tasks.extend(chunks.map(|(output, first_head)| Task {
            output,
            operands,
            entity_count,
            first_head,
        }));
        for operand in &mut operands {
            operand.values = operand
                .values
                .get(pair_count * operand.row_stride..)
                .unwrap_or_default();
        }
    }
    tasks
        .into_par_iter()
        .for_each(|task| run_task(task, first_column, width, row_stride));
}

#[multiversion(targets = "simd")]
fn run_task(task: Task<'_>, first_column: usize, width: usize, row_stride: usize) {
    let Task {
        output,
        operands: [left, right],
        entity_count,
        first_head,
    } = task;
    let heads = first_head..entity_count.min(first_head + TILE_SIZE);
    let first_row = first_head * (entity_count - 1);
    for first_tail in (0..entity_count).step_by(TILE_SIZE) {
        let tails = first_tail..entity_count.min(first_tail + TILE_SIZE);
        for middle in 0..entity_count {
            for head in heads.clone().filter(|&head| head != middle) {
                let a = &left.get_row(entity_count, head, middle)[..width];
                for tail in tails.clone().filter(|&tail| tail != head && tail != middle) {
                    let b = &right.get_row(entity_count, middle, tail)[..width];
                    let row = get_pair_index(entity_count, head, tail) - first_row;
                    let sum = &mut output[row * row_stride + first_column..][..width];
                    sum.iter_mut()
                        .zip(a)
                        .zip(b)
                        .for_each(|((sum, a), b)| *sum += a * b);
                }
            }
        }
    }
}

/// The reference implementation, which materializes one row for every path.
fn compose_pairs_reference(x: &Tensor, entity_counts: &[usize]) -> Result<Tensor> {
    let width = x.dim(1)? / 2;
    let mut first_edges = Vec::new();
    let mut second_edges = Vec::new();
    let mut pair_paths = CsrMatrix::default();
    for &entity_count in entity_counts {
        let first_row = pair_paths.row_count();
        let get_row = |head, tail| (first_row + get_pair_index(entity_count, head, tail)) as u32;
        for head in 0..entity_count {
            for tail in (0..entity_count).filter(|&tail| tail != head) {
                let first_path = first_edges.len() as u32;
                for middle in (0..entity_count).filter(|&middle| middle != head && middle != tail) {
                    first_edges.push(get_row(head, middle));
                    second_edges.push(get_row(middle, tail));
                }
                pair_paths.push_row(first_path..first_edges.len() as u32);
            }
        }
    }
    if first_edges.is_empty() {
        return x.narrow(1, 0, width)? * 0.0;
    }
    let engine = Engine::Reference;
    let a = engine.sparse_matmul(x, &CsrMatrix::from_indices(first_edges), Reduction::Sum)?;
    let b = engine.sparse_matmul(x, &CsrMatrix::from_indices(second_edges), Reduction::Sum)?;
    let paths = (a.narrow(1, 0, width)? * b.narrow(1, width, width)?)?;
    engine.sparse_matmul(&paths, &pair_paths, Reduction::Sum)
}
