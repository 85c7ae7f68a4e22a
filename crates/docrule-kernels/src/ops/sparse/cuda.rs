//! The sparse matmuls on a GPU, in single precision.

use candle_core::{Result, Tensor};

use super::{RowFunction, csr::CsrMatrix};
use crate::cuda::{
    Address, Addressable, Buffer, DeviceTensor, Gpu, Grid, KernelArg, create_node, get_vector_size,
};

/// The maximum number of entries that one thread reduces. The transposed lookups of entity types and
/// of distances have rows with thousands of entries.
const MAX_SEGMENT_ENTRIES: usize = 96;

/// A [`CsrMatrix`] on the device, whose arrays are concatenated in one buffer.
pub struct DeviceCsrMatrix {
    /// The row offsets, the column indices, and then either the values or the source entries.
    buffer: Buffer<u32>,
    columns_offset: usize,
    source_entries_offset: Option<usize>,
    values_offset: usize,
    /// The address of the values that replace the matrix's, if any.
    external_values: Option<Address>,
}

/// Encodes the `CsrMatrix` of kernels/common.cuh.
impl KernelArg for DeviceCsrMatrix {
    fn encode(&self) -> Option<[u64; 4]> {
        let get_address = |offset| self.buffer.get_address(offset);
        let addresses = [
            get_address(0),
            get_address(self.columns_offset),
            self.source_entries_offset
                .map_or(Address::NULL, get_address),
            self.external_values
                .unwrap_or_else(|| get_address(self.values_offset)),
        ];
        Some(addresses.map(|address| address.0))
    }
}

impl DeviceCsrMatrix {
    /// Uploads `matrix`. If `values` is given, it replaces the matrix's values; for a transpose, it is
    /// in the order of the original matrix.
    pub fn upload(gpu: &Gpu, matrix: &CsrMatrix, values: Option<&DeviceTensor>) -> Result<Self> {
        let mut words = [&matrix.row_offsets[..], &matrix.columns].concat();
        let columns_end = words.len();
        let mut source_entries_offset = None;
        if values.is_none() {
            words.extend(matrix.values.iter().map(|value| value.to_bits()));
        } else if !matrix.source_entries.is_empty() {
            words.extend(&matrix.source_entries);
            source_entries_offset = Some(columns_end);
        }
        Ok(Self {
            buffer: gpu.upload(&words)?,
            columns_offset: matrix.row_offsets.len(),
            source_entries_offset,
            values_offset: columns_end,
            external_values: values.map(|values| values.get_address(0)),
        })
    }
}

/// A sparse matrix whose long rows are split into segments, so that several threads share each row.
struct SegmentedMatrix {
    /// One row for each segment.
    segments: CsrMatrix,
    /// The original row of each segment.
    original_rows: Vec<u32>,
    /// The segments of each original row.
    merge: CsrMatrix,
}

impl SegmentedMatrix {
    /// Returns `None` if no row of `matrix` has more than [`MAX_SEGMENT_ENTRIES`] entries.
    fn split_long_rows(matrix: &CsrMatrix) -> Option<Self> {
        if (0..matrix.row_count()).all(|row| matrix.row_entries(row).len() <= MAX_SEGMENT_ENTRIES) {
            return None;
        }
        let mut row_offsets = Vec::new();
        let mut original_rows = Vec::new();
        let mut merge = CsrMatrix::default();
        for row in 0..matrix.row_count() {
            let first_segment = row_offsets.len() as u32;
            let segment_starts = matrix.row_entries(row).step_by(MAX_SEGMENT_ENTRIES);
            row_offsets.extend(segment_starts.map(|entry| entry as u32));
            original_rows.resize(row_offsets.len(), row as u32);
            merge.push_row(first_segment..row_offsets.len() as u32);
        }
        row_offsets.push(matrix.entry_count() as u32);
        Some(Self {
            segments: CsrMatrix {
                row_offsets,
                ..matrix.clone()
            },
            original_rows,
            merge,
        })
    }
}

/// A dense `f32` matrix on the device. Its rows are aligned to 16 bytes if `width` is a multiple of 4.
#[derive(Clone, Copy)]
struct DenseRows {
    start: Address,
    width: usize,
}

impl DenseRows {
    fn new(values: &impl Addressable, width: usize) -> Self {
        Self {
            start: values.get_address(0),
            width,
        }
    }
}

/// The tensors of the forward pass that the backward pass reads.
struct SavedTensors<'a> {
    input: &'a DeviceTensor,
    output: &'a DeviceTensor,
    function: RowFunction,
}

/// Returns `function` of the rows of `x` that each row of `matrix` selects. `values` replaces the
/// matrix's values if it is given.
fn launch_reduction(
    gpu: &Gpu,
    x: DenseRows,
    matrix: &CsrMatrix,
    values: Option<&DeviceTensor>,
    function: RowFunction,
) -> Result<Buffer<f32>> {
    if let Some(SegmentedMatrix {
        segments, merge, ..
    }) = SegmentedMatrix::split_long_rows(matrix)
    {
        let is_activation = matches!(function, RowFunction::Tanh | RowFunction::Relu);
        let segment_function = if is_activation {
            RowFunction::Sum
        } else {
            function
        };
        let segment_results = launch_reduction(gpu, x, &segments, values, segment_function)?;
        return launch_reduction(
            gpu,
            DenseRows::new(&segment_results, x.width),
            &merge,
            None,
            function,
        );
    }
    let device_matrix = DeviceCsrMatrix::upload(gpu, matrix, values)?;
    let output = gpu.allocate(matrix.row_count() * x.width)?;
    let vector_size = get_vector_size(x.width);
    let thread_count = matrix.row_count() * x.width / vector_size;
    let args: [&dyn KernelArg; 6] = [
        &x.start,
        &device_matrix,
        &(function as usize),
        &thread_count,
        &x.width,
        &output,
    ];
    gpu.launch(
        &format!("sparse_matmul_{vector_size}"),
        Grid::from_thread_count(thread_count),
        &args,
    )?;
    Ok(output)
}

/// Returns the gradient of the input of [`launch_reduction`], given the `transposed` sparse matrix.
fn launch_reduction_backward(
    gpu: &Gpu,
    saved: &SavedTensors,
    grad: DenseRows,
    transposed: &CsrMatrix,
) -> Result<Buffer<f32>> {
    let segmented = SegmentedMatrix::split_long_rows(transposed);
    let transposed = segmented
        .as_ref()
        .map_or(transposed, |segmented| &segmented.segments);
    let original_rows = segmented
        .as_ref()
        .map(|segmented| gpu.upload(&segmented.original_rows))
        .transpose()?;
    let device_matrix = DeviceCsrMatrix::upload(gpu, transposed, None)?;
    let result = gpu.allocate(transposed.row_count() * grad.width)?;
    let vector_size = get_vector_size(grad.width);
    let thread_count = transposed.row_count() * grad.width / vector_size;
    let args: [&dyn KernelArg; 9] = [
        saved.input,
        saved.output,
        &grad.start,
        &device_matrix,
        &original_rows,
        &(saved.function as usize),
        &thread_count,
        &grad.width,
        &result,
    ];
    gpu.launch(
        &format!("sparse_matmul_backward_{vector_size}"),
        Grid::from_thread_count(thread_count),
        &args,
    )?;
    match &segmented {
        Some(SegmentedMatrix { merge, .. }) => launch_reduction(
            gpu,
            DenseRows::new(&result, grad.width),
            merge,
            None,
            RowFunction::Sum,
        ),
        None => Ok(result),
    }
}

/// Divides the gradient of each maximum by the number of input rows that attain it.
fn divide_among_ties(
    gpu: &Gpu,
    saved: &SavedTensors,
    grad: DenseRows,
    matrix: &CsrMatrix,
) -> Result<Buffer<f32>> {
    let device_matrix = DeviceCsrMatrix::upload(gpu, matrix, None)?;
    let count = matrix.row_count() * grad.width;
    let result = gpu.allocate(count)?;
    let args: [&dyn KernelArg; 7] = [
        saved.input,
        saved.output,
        &grad.start,
        &device_matrix,
        &count,
        &grad.width,
        &result,
    ];
    gpu.launch("divide_among_ties", Grid::from_thread_count(count), &args)?;
    Ok(result)
}

/// Returns, for each entry `(i, j)` of `pattern`, the dot product of `lhs[i]` and `rhs[j]`.
fn compute_entry_dots(
    gpu: &Gpu,
    lhs: &DeviceTensor,
    rhs: &DeviceTensor,
    width: usize,
    pattern: &CsrMatrix,
) -> Result<Buffer<f32>> {
    let device_pattern = DeviceCsrMatrix::upload(gpu, pattern, None)?;
    let dots = gpu.allocate(pattern.entry_count())?;
    gpu.launch(
        "sampled_matmul",
        Grid::new([pattern.row_count()], 128),
        &[lhs, rhs, &device_pattern, &width, &dots],
    )?;
    Ok(dots)
}

/// Computes `matrix · x` with `values` in place of the matrix's.
fn multiply_with_values(
    gpu: &Gpu,
    x: &DeviceTensor,
    width: usize,
    matrix: &CsrMatrix,
    values: &DeviceTensor,
) -> Result<Buffer<f32>> {
    launch_reduction(
        gpu,
        DenseRows::new(x, width),
        matrix,
        Some(values),
        RowFunction::Sum,
    )
}

pub(super) fn reduce_rows(x: &Tensor, matrix: &CsrMatrix, function: RowFunction) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let (input_row_count, width) = x.dims2()?;
    let input = DeviceTensor::new_aligned(x)?;
    let output = launch_reduction(gpu, DenseRows::new(&input, width), matrix, None, function)?;
    let shape = (matrix.row_count(), width);
    let matrix = if x.track_op() {
        matrix.clone()
    } else {
        CsrMatrix::default()
    };
    create_node([x], output, shape, move |output, grad| {
        let saved = SavedTensors {
            input: &input,
            output,
            function,
        };
        let grad = DenseRows::new(grad, width);
        let divided_grad = (function == RowFunction::Max)
            .then(|| divide_among_ties(gpu, &saved, grad, &matrix))
            .transpose()?;
        let grad = divided_grad
            .as_ref()
            .map_or(grad, |divided_grad| DenseRows::new(divided_grad, width));
        let input_grad =
            launch_reduction_backward(gpu, &saved, grad, &matrix.transpose(input_row_count))?;
        Ok([gpu.wrap_tensor(input_grad, (input_row_count, width))])
    })
}

pub(super) fn sparse_matmul_with_values(
    x: &Tensor,
    values: &Tensor,
    matrix: CsrMatrix,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let (input_row_count, width) = x.dims2()?;
    let input = DeviceTensor::new_aligned(x)?;
    let device_values = DeviceTensor::new(values)?;
    let output = multiply_with_values(gpu, &input, width, &matrix, &device_values)?;
    let shape = (matrix.row_count(), width);
    create_node([x, values], output, shape, move |_, grad| {
        let transposed = matrix.transpose(input_row_count);
        let input_grad = multiply_with_values(gpu, grad, width, &transposed, &device_values)?;
        let value_grads = compute_entry_dots(gpu, grad, &input, width, &matrix)?;
        Ok([
            gpu.wrap_tensor(input_grad, (input_row_count, width)),
            gpu.wrap_tensor(value_grads, (matrix.entry_count(), 1)),
        ])
    })
}

pub(super) fn sampled_matmul(lhs: &Tensor, rhs: &Tensor, pattern: CsrMatrix) -> Result<Tensor> {
    let gpu = Gpu::for_device(rhs.device())?;
    let (rhs_row_count, width) = rhs.dims2()?;
    let device_lhs = DeviceTensor::new_aligned(lhs)?;
    let device_rhs = DeviceTensor::new_aligned(rhs)?;
    let output = compute_entry_dots(gpu, &device_lhs, &device_rhs, width, &pattern)?;
    let shape = (pattern.entry_count(), 1);
    create_node([lhs, rhs], output, shape, move |_, grad| {
        let lhs_grad = multiply_with_values(gpu, &device_rhs, width, &pattern, grad)?;
        let transposed = pattern.transpose(rhs_row_count);
        let rhs_grad = multiply_with_values(gpu, &device_lhs, width, &transposed, grad)?;
        Ok([
            gpu.wrap_tensor(lhs_grad, (pattern.row_count(), width)),
            gpu.wrap_tensor(rhs_grad, (rhs_row_count, width)),
        ])
    })
}
