//! Composition of pair vectors on a GPU.

use candle_core::{Result, Tensor};

use crate::{
    cuda::{
        Address, Addressable, Buffer, DeviceTensor, Gpu, Grid, KernelArg, create_node,
        get_vector_size,
    },
    ops::entity_pairs::cuda::upload_documents,
};

/// The kernel's `PairMatrix`: a vector for each pair, in rows that start `pitch` elements apart.
#[derive(Clone, Copy)]
struct DevicePairMatrix {
    start: Address,
    pitch: usize,
    /// Whether `(h, t)` reads the row of `(t, h)`.
    is_transposed: bool,
}

impl DevicePairMatrix {
    fn new(start: Address, pitch: usize) -> Self {
        Self {
            start,
            pitch,
            is_transposed: false,
        }
    }

    /// Returns the left and the right half of rows of `2 × width` elements.
    fn split_halves(values: &impl Addressable, width: usize) -> [Self; 2] {
        [0, width].map(|column| Self::new(values.get_address(column), 2 * width))
    }

    fn transpose(self) -> Self {
        Self {
            is_transposed: !self.is_transposed,
            ..self
        }
    }
}

impl KernelArg for DevicePairMatrix {
    fn encode(&self) -> Option<[u64; 4]> {
        let pitch = u64::from(u32::try_from(self.pitch).ok()?);
        Some([
            self.start.0,
            pitch | u64::from(self.is_transposed) << 32,
            0,
            0,
        ])
    }
}

/// The documents of a batch, on the device.
struct PairBatch {
    gpu: &'static Gpu,
    documents: Buffer<u32>,
    pair_count: usize,
    width: usize,
}

impl PairBatch {
    fn launch_composition(
        &self,
        left: DevicePairMatrix,
        right: DevicePairMatrix,
        output: DevicePairMatrix,
    ) -> Result<()> {
        let vector_size = get_vector_size(self.width);
        let thread_count = self.pair_count * self.width / vector_size;
        let args: [&dyn KernelArg; 6] = [
            &left,
            &right,
            &self.documents,
            &thread_count,
            &self.width,
            &output,
        ];
        self.gpu.launch(
            &format!("compose_pairs_{vector_size}"),
            Grid::from_thread_count(thread_count),
            &args,
        )
    }
}

pub fn compose_pairs(x: &Tensor, entity_counts: &[usize]) -> Result<Tensor> {
    let gpu = Gpu::for_device(x.device())?;
    let width = x.dim(1)? / 2;
    let documents = upload_documents(gpu, entity_counts)?;
    let pair_count = x.dim(0)?;
    let batch = PairBatch {
        gpu,
        documents,
        pair_count,
        width,
    };
    let input = DeviceTensor::new_aligned(x)?;
    let output = gpu.allocate(pair_count * width)?;
    let [a, b] = DevicePairMatrix::split_halves(&input, width);
    batch.launch_composition(a, b, DevicePairMatrix::new(output.get_address(0), width))?;
    create_node([x], output, (pair_count, width), move |_, grad| {
        let [a, b] = DevicePairMatrix::split_halves(&input, width);
        let grad = DevicePairMatrix::new(grad.get_address(0), width);
        let input_grad = gpu.allocate(pair_count * 2 * width)?;
        let [a_grad, b_grad] = DevicePairMatrix::split_halves(&input_grad, width);
        batch.launch_composition(grad, b.transpose(), a_grad)?;
        batch.launch_composition(a.transpose(), grad, b_grad)?;
        Ok([gpu.wrap_tensor(input_grad, (pair_count, 2 * width))])
    })
}
