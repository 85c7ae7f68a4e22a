//! Adds a CUDA kernel's output and its backward function to candle's computation graph.

use std::sync::Mutex;

use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, CustomOp2, Layout, Result, Shape, Tensor, bail,
};

use super::{
    gpu::Gpu,
    memory::{Buffer, DeviceTensor},
};

/// Wraps `output`, which a kernel computed from one or two `inputs`, in a tensor of `shape`.
///
/// `backward` receives the output and the output's gradient, and returns the gradient of each input.
pub fn create_node<const N: usize, B>(
    inputs: [&Tensor; N],
    output: Buffer<f32>,
    shape: impl Into<Shape>,
    backward: B,
) -> Result<Tensor>
where
    B: Fn(&DeviceTensor, &DeviceTensor) -> Result<[Tensor; N]> + Send + Sync + 'static,
{
    let storage = Gpu::for_device(inputs[0].device())?.wrap_storage(output);
    let node = Node {
        output: Mutex::new(Some(storage)),
        shape: shape.into(),
        backward,
    };
    match inputs[..] {
        [input] => input.apply_op1(node),
        [first, second] => first.apply_op2(second, node),
        _ => bail!("a fused op takes one or two tensors, not {N}"),
    }
}

/// A custom op with `N` inputs whose forward pass has already been queued.
struct Node<const N: usize, B> {
    output: Mutex<Option<CudaStorage>>,
    shape: Shape,
    backward: B,
}

impl<const N: usize, B> Node<N, B>
where
    B: Fn(&DeviceTensor, &DeviceTensor) -> Result<[Tensor; N]>,
{
    fn take_output(&self) -> Result<(CudaStorage, Shape)> {
        match self.output.lock().ok().and_then(|mut output| output.take()) {
            Some(output) => Ok((output, self.shape.clone())),
            None => bail!("a fused op can be applied only once"),
        }
    }

    fn compute_input_grads(
        &self,
        output: &Tensor,
        grad: &Tensor,
    ) -> Result<impl Iterator<Item = Tensor>> {
        let output = DeviceTensor::new(output)?;
        let grad = DeviceTensor::new_aligned(grad)?;
        Ok((self.backward)(&output, &grad)?.into_iter())
    }
}

impl<const N: usize, B> CustomOp1 for Node<N, B>
where
    B: Fn(&DeviceTensor, &DeviceTensor) -> Result<[Tensor; N]>,
{
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        bail!("a CUDA kernel requires tensors on its GPU")
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        self.take_output()
    }

    fn bwd(&self, _: &Tensor, output: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
        Ok(self.compute_input_grads(output, grad)?.next())
    }
}

impl<const N: usize, B> CustomOp2 for Node<N, B>
where
    B: Fn(&DeviceTensor, &DeviceTensor) -> Result<[Tensor; N]>,
{
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(
        &self,
        storage: &CpuStorage,
        layout: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        CustomOp1::cpu_fwd(self, storage, layout)
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.take_output()
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        output: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let mut input_grads = self.compute_input_grads(output, grad)?;
        Ok((input_grads.next(), input_grads.next()))
    }
}
