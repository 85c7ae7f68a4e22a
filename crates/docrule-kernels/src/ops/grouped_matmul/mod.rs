//! A batch of matmuls whose left-hand sides have different numbers of rows.

#[cfg(feature = "cuda")]
mod cuda;

use std::ops::Range;

use candle_core::{Result, Tensor, bail};

use crate::{cpu, engine::Engine, matmul::MatrixView};

/// The operands of one matmul in the batch.
struct Group {
    /// The rows of the left-hand side, which are also those of the output.
    lhs_rows: Range<usize>,
    rhs_rows: Range<usize>,
}

impl Engine {
    /// Multiplies each group of rows of `lhs` by a separate block of rows of `rhs`.
    ///
    /// `lhs` has shape `[rows, depth]`, and group `i` is its next `group_sizes[i]` rows. `rhs` has
    /// shape `[groups × depth, width]`, with `depth` rows for each group. The result has shape
    /// `[rows, width]`.
    ///
    /// # Errors
    ///
    /// Fails if an operand is empty, or if the shapes do not match `group_sizes`.
    pub fn grouped_matmul(
        self,
        lhs: &Tensor,
        rhs: &Tensor,
        group_sizes: &[usize],
    ) -> Result<Tensor> {
        let (row_count, depth) = lhs.dims2()?;
        let (rhs_row_count, width) = rhs.dims2()?;
        if row_count * depth * width == 0
            || row_count != group_sizes.iter().sum::<usize>()
            || rhs_row_count != group_sizes.len() * depth
        {
            bail!(
                "operands of shapes {:?} and {:?} do not match the group sizes {group_sizes:?}",
                lhs.shape(),
                rhs.shape()
            );
        }
        let groups = list_nonempty_groups(group_sizes, depth);
        dispatch_to_cuda!(self == Self::Bf16, cuda::grouped_matmul(lhs, rhs, groups));
        if self.uses_reference_ops() {
            let multiply_group = |group: &Group| {
                let lhs = lhs.narrow(0, group.lhs_rows.start, group.lhs_rows.len())?;
                lhs.matmul(&rhs.narrow(0, group.rhs_rows.start, depth)?)
            };
            let outputs = groups
                .iter()
                .map(multiply_group)
                .collect::<Result<Vec<_>>>()?;
            return Tensor::cat(&outputs, 0);
        }
        let mut output = Vec::with_capacity(row_count * width);
        cpu::with_slices([lhs, rhs], |[lhs, rhs]| -> Result<()> {
            for group in &groups {
                let lhs = MatrixView::new(lhs, depth).slice_rows(group.lhs_rows.clone());
                let rhs = MatrixView::new(rhs, width).slice_rows(group.rhs_rows.clone());
                output.extend(self.matmul(lhs, rhs)?);
            }
            Ok(())
        })??;
        let shape = (row_count, width);
        cpu::create_node([lhs, rhs], output, shape, move |[lhs, rhs], _, grad| {
            let mut lhs_grad = Vec::new();
            let mut rhs_grad = vec![0.0; rhs.len()];
            for group in &groups {
                let grad = MatrixView::new(grad, width).slice_rows(group.lhs_rows.clone());
                let lhs = MatrixView::new(lhs, depth).slice_rows(group.lhs_rows.clone());
                let rhs = MatrixView::new(rhs, width).slice_rows(group.rhs_rows.clone());
                lhs_grad.extend(self.matmul(grad, rhs.transpose())?);
                let block_grad = self.matmul(lhs.transpose(), grad)?;
                rhs_grad[group.rhs_rows.start * width..][..block_grad.len()]
                    .copy_from_slice(&block_grad);
            }
            Ok([lhs_grad, rhs_grad])
        })
    }
}

fn list_nonempty_groups(group_sizes: &[usize], depth: usize) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut first_row = 0;
    for (index, &size) in group_sizes.iter().enumerate() {
        if size > 0 {
            groups.push(Group {
                lhs_rows: first_row..first_row + size,
                rhs_rows: index * depth..(index + 1) * depth,
            });
            first_row += size;
        }
    }
    groups
}
