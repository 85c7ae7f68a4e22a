//! The block bilinear layer, which ATLOP calls a group bilinear classifier. It materializes the outer
//! products of only a few rows and one block at a time.

#[cfg(feature = "cuda")]
mod cuda;

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;
use rayon::prelude::*;

use super::{linear::Linear, packed_weight::PackedWeight};
use crate::{
    cpu::{self, get_rows, simd, split_range},
    engine::Engine,
    matmul::{MatrixView, OutputView, PackingKey, Pass},
};

/// The number of outer-product elements that a task aims to hold, so that they stay in the L2 cache.
const TASK_PRODUCT_ELEMENTS: usize = 1 << 16;

impl Engine {
    /// Computes `Σ_g left[g]ᵀ · weight[class, g] · right[g] + bias[class]` for each row and class,
    /// where `g` runs over blocks of `block_size` columns.
    ///
    /// `left` and `right` have shape `[rows, width]`, and the result has shape `[rows, classes]`. The
    /// weight of `layer` has shape `[classes, width × block_size]`, which determines `block_size`.
    ///
    /// # Errors
    ///
    /// Fails if the inputs are empty or differ in shape, or if the layer's input size is not `width`
    /// times a divisor of `width`.
    pub fn block_bilinear(self, left: &Tensor, right: &Tensor, layer: &Linear) -> Result<Tensor> {
        let (row_count, width) = left.dims2()?;
        let block_size = layer.weight.value().dim(1)? / width.max(1);
        let class_count = layer.infer_output_size(block_size * width)?;
        if !width.is_multiple_of(block_size) || row_count == 0 || left.dims() != right.dims() {
            bail!(
                "{} does not match inputs of shapes {:?} and {:?}",
                layer.weight.name(),
                left.shape(),
                right.shape()
            );
        }
        dispatch_to_cuda!(
            self == Self::Bf16 && cuda::supports_block_size(block_size),
            cuda::block_bilinear(left, right, layer, block_size)
        );
        if self.uses_reference_ops() {
            let left = left.reshape((row_count, (), block_size, 1))?;
            let right = right.reshape((row_count, (), 1, block_size))?;
            return self.linear(&left.broadcast_mul(&right)?.flatten_from(1)?, layer);
        }

        let op = BilinearOp {
            engine: self,
            layer: layer.clone(),
            row_count,
            width,
            block_size,
            class_count,
        };
        let output = cpu::with_slices([left, right], |inputs| op.forward(inputs))??;
        let shape = (row_count, class_count);
        cpu::create_node([left, right], output, shape, move |inputs, _, grad| {
            op.backward(inputs, grad)
        })
    }
}

/// One application of the layer on the CPU. Its methods take the left and the right input as `inputs`.
struct BilinearOp {
    engine: Engine,
    layer: Linear,
    row_count: usize,
    width: usize,
    block_size: usize,
    class_count: usize,
}

/// The gradients of the columns that belong to one block.
struct BlockGrads {
    left: Vec<f32>,
    right: Vec<f32>,
    weight: Vec<f32>,
}

impl BilinearOp {
    /// Returns the number of elements in the outer product of one block of one row.
    fn get_product_size(&self) -> usize {
        self.block_size * self.block_size
    }

    fn get_max_task_rows(&self) -> usize {
        // `gemm` gains more from long tasks than from cache locality.
        if self.engine.uses_integer_matmul() {
            (TASK_PRODUCT_ELEMENTS / self.get_product_size()).clamp(32, 64)
        } else {
            128
        }
    }

    /// Packs the weight's columns of each block for `pass`.
    fn pack_block_weights(&self, pass: Pass) -> Result<Vec<PackedWeight>> {
        let column_ranges: Vec<_> =
            split_range(self.width * self.block_size, self.get_product_size()).collect();
        column_ranges
            .into_par_iter()
            .map(|columns| {
                let key = PackingKey {
                    engine: self.engine,
                    columns,
                    pass,
                };
                PackedWeight::new(&self.layer.weight, key)
            })
            .collect()
    }

    /// Iterates over block `block_index` of both inputs in each of `rows`.
    fn iter_blocks<'a>(
        &self,
        inputs: [&'a [f32]; 2],
        block_index: usize,
        rows: Range<usize>,
    ) -> impl Iterator<Item = [&'a [f32]; 2]> {
        let Self {
            width, block_size, ..
        } = *self;
        rows.map(move |row| {
            inputs.map(|input| &input[row * width + block_index * block_size..][..block_size])
        })
    }

    /// Writes the outer product of block `block_index` for each of `rows` to `products`.
    fn fill_outer_products(
        &self,
        products: &mut [f32],
        inputs: [&[f32]; 2],
        block_index: usize,
        rows: Range<usize>,
    ) {
        let blocks = self.iter_blocks(inputs, block_index, rows);
        for (product, [left, right]) in products.chunks_mut(self.get_product_size()).zip(blocks) {
            compute_outer_product(product, left, right);
        }
    }

    fn forward(&self, inputs: [&[f32]; 2]) -> Result<Vec<f32>> {
        let Self {
            row_count,
            class_count,
            ..
        } = *self;
        let product_size = self.get_product_size();
        let block_weights = self.pack_block_weights(Pass::Forward)?;
        let bias = self.layer.bias.value().to_vec1::<f32>()?;
        cpu::fill_matrix(
            row_count,
            self.get_max_task_rows(),
            class_count,
            |rows, output| {
                output
                    .chunks_mut(class_count)
                    .for_each(|row| row.copy_from_slice(&bias));
                let mut products = vec![0.0; rows.len() * product_size];
                for (block_index, weight) in block_weights.iter().enumerate() {
                    self.fill_outer_products(&mut products, inputs, block_index, rows.clone());
                    weight.multiply(
                        MatrixView::new(&products, product_size),
                        OutputView::accumulate(output, class_count),
                    )?;
                }
                Ok(())
            },
        )
    }

    /// Adds the gradients of the parameters, and returns those of the two inputs.
    fn backward(&self, inputs: [&[f32]; 2], grad: &[f32]) -> Result<[Vec<f32>; 2]> {
        let Self {
            row_count,
            class_count,
            ..
        } = *self;
        let block_grads = self
            .pack_block_weights(Pass::Backward)?
            .into_par_iter()
            .enumerate()
            .with_max_len(1)
            .map(|(block_index, weight)| {
                self.compute_block_grads(inputs, grad, block_index, &weight)
            })
            .collect::<Result<Vec<_>>>()?;
        let concat_blocks = |select: fn(&BlockGrads) -> &[f32], row_count| {
            let matrices: Vec<_> = block_grads.iter().map(select).collect();
            cpu::concat_columns(&matrices, row_count)
        };
        let bias_grad = simd::sum_rows(grad.chunks(class_count), class_count);
        self.layer.bias.add_gradient_values(bias_grad)?;
        let weight_grad = concat_blocks(|grads| &grads.weight, class_count)?;
        self.layer.weight.add_gradient_values(weight_grad)?;
        let left_grad = concat_blocks(|grads| &grads.left, row_count)?;
        let right_grad = concat_blocks(|grads| &grads.right, row_count)?;
        Ok([left_grad, right_grad])
    }

    fn compute_block_grads(
        &self,
        inputs: [&[f32]; 2],
        grad: &[f32],
        block_index: usize,
        weight: &PackedWeight,
    ) -> Result<BlockGrads> {
        let Self {
            row_count,
            block_size,
            class_count,
            ..
        } = *self;
        let product_size = self.get_product_size();
        let task_rows = self.get_max_task_rows();
        let mut grads = BlockGrads {
            left: vec![0.0; row_count * block_size],
            right: vec![0.0; row_count * block_size],
            weight: vec![0.0; class_count * product_size],
        };
        let mut buffer = vec![0.0; task_rows * product_size];
        for rows in split_range(row_count, task_rows) {
            let grad = MatrixView::new(get_rows(grad, class_count, &rows), class_count);
            let products = &mut buffer[..rows.len() * product_size];
            self.fill_outer_products(products, inputs, block_index, rows.clone());
            let packed_products = self
                .engine
                .pack_rhs(MatrixView::new(products, product_size));
            packed_products.multiply(
                grad.transpose(),
                OutputView::accumulate(&mut grads.weight, product_size),
            );

            let product_grads = products;
            weight.multiply(grad, OutputView::overwrite(product_grads, product_size))?;
            let blocks = self
                .iter_blocks(inputs, block_index, rows.clone())
                .zip(product_grads.chunks(product_size));
            for (row, ([left, right], product_grad)) in rows.zip(blocks) {
                let offset = row * block_size;
                outer_product_backward(
                    &mut grads.left[offset..],
                    &mut grads.right[offset..],
                    left,
                    right,
                    product_grad,
                );
            }
        }
        Ok(grads)
    }
}

#[multiversion(targets = "simd")]
fn compute_outer_product(product: &mut [f32], left: &[f32], right: &[f32]) {
    for (row, left) in product.chunks_exact_mut(right.len()).zip(left) {
        row.iter_mut()
            .zip(right)
            .for_each(|(product, right)| *product = left * right);
    }
}

/// Backpropagates `grad` through [`compute_outer_product`]. It overwrites the start of `left_grad`,
/// and adds to the start of `right_grad`.
#[multiversion(targets = "simd")]
fn outer_product_backward(
    left_grad: &mut [f32],
    right_grad: &mut [f32],
    left: &[f32],
    right: &[f32],
    grad: &[f32],
) {
    for ((grad_row, left), left_grad) in grad.chunks_exact(right.len()).zip(left).zip(left_grad) {
        *left_grad = simd::dot_short(grad_row, right);
        right_grad
            .iter_mut()
            .zip(grad_row)
            .for_each(|(sum, grad)| *sum += left * grad);
    }
}
