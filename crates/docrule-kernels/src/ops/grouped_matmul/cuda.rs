//! Grouped matmuls on a GPU, with bf16 operands.

use candle_core::{Result, Tensor};

use super::Group;
use crate::cuda::{DeviceMatrix, DeviceTensor, Epilogue, Gpu, create_node};

pub fn grouped_matmul(lhs: &Tensor, rhs: &Tensor, groups: Vec<Group>) -> Result<Tensor> {
    let gpu = Gpu::for_device(rhs.device())?;
    let (row_count, depth) = lhs.dims2()?;
    let (rhs_row_count, width) = rhs.dims2()?;
    let lhs_bf16 = gpu.convert_to_bf16(&DeviceTensor::new(lhs)?, [row_count, depth])?;
    let rhs_bf16 = gpu.convert_to_bf16(&DeviceTensor::new(rhs)?, [rhs_row_count, width])?;
    let output = gpu.allocate(row_count * width)?;
    for Group { lhs_rows, rhs_rows } in &groups {
        let group_output = DeviceMatrix::new_strided(
            &output,
            lhs_rows.start * width,
            [lhs_rows.len(), width],
            width,
        );
        let group_lhs = lhs_bf16.slice_rows(lhs_rows.start, lhs_rows.len());
        let group_rhs = rhs_bf16.slice_rows(rhs_rows.start, depth);
        gpu.matmul(group_lhs, group_rhs, group_output, Epilogue::Overwrite)?;
    }
    create_node([lhs, rhs], output, (row_count, width), move |_, grad| {
        let grad = gpu.convert_to_bf16(grad, [row_count, width])?;
        let lhs_grad = gpu.allocate(row_count * depth)?;
        let rhs_grad = gpu.allocate_zeros(rhs_row_count * width)?;
        for Group { lhs_rows, rhs_rows } in &groups {
            let group_grad = grad.slice_rows(lhs_rows.start, lhs_rows.len());
            let group_lhs = lhs_bf16.slice_rows(lhs_rows.start, lhs_rows.len());
            let group_rhs = rhs_bf16.slice_rows(rhs_rows.start, depth);
            let output = DeviceMatrix::new_strided(
                &lhs_grad,
                lhs_rows.start * depth,
                [lhs_rows.len(), depth],
                depth,
            );
            gpu.matmul(
                group_grad,
                group_rhs.transpose(),
                output,
                Epilogue::Overwrite,
            )?;
            let output =
                DeviceMatrix::new_strided(&rhs_grad, rhs_rows.start * width, [depth, width], width);
            gpu.matmul(
                group_lhs.transpose(),
                group_grad,
                output,
                Epilogue::Overwrite,
            )?;
        }
        Ok([
            gpu.wrap_tensor(lhs_grad, (row_count, depth)),
            gpu.wrap_tensor(rhs_grad, (rhs_row_count, width)),
        ])
    })
}
