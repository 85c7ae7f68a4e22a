//! Adds a CPU kernel's output and its backward function to candle's computation graph.

use std::{array, mem, sync::Mutex};

use candle_core::{CpuStorage, CustomOp1, CustomOp2, Device, Layout, Result, Shape, Tensor, bail};

use super::slices::with_slices;

/// Wraps `output`, which a kernel computed from one or two `inputs`, in a tensor of `shape`.
///
/// `backward` receives the inputs, the output and the output's gradient, and returns the gradient of
/// each input. If no input is tracked, `backward` and its captures are dropped immediately.
pub fn create_node<const N: usize, B>(
    inputs: [&Tensor; N],
    output: Vec<f32>,
    shape: impl Into<Shape>,
    backward: B,
) -> Result<Tensor>
where
    B: Fn([&[f32]; N], &[f32], &[f32]) -> Result<[Vec<f32>; N]> + Send + Sync + 'static,
{
    let node = Node {
        output: Mutex::new(output),
        shape: shape.into(),
        backward,
    };
    match inputs[..] {
        [input] => input.apply_op1(node),
        [first, second] => first.apply_op2(second, node),
        _ => bail!("a fused op takes one or two tensors, not {N}"),
    }
}

/// A custom op with `N` inputs whose forward pass has already run.
struct Node<const N: usize, B> {
    output: Mutex<Vec<f32>>,
    shape: Shape,
    backward: B,
}

impl<const N: usize, B> Node<N, B>
where
    B: Fn([&[f32]; N], &[f32], &[f32]) -> Result<[Vec<f32>; N]>,
{
    fn take_output(&self) -> Result<(CpuStorage, Shape)> {
        let output = mem::take(&mut *self.output.lock().expect("the lock guards only a swap"));
        Ok((CpuStorage::F32(output), self.shape.clone()))
    }

    fn compute_input_grads(
        &self,
        inputs: &[&Tensor],
        output: &Tensor,
        grad: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let input_grads = with_slices([output, grad], |[output, grad]| {
            with_slices(array::from_fn(|index| inputs[index]), |inputs| {
                (self.backward)(inputs, output, grad)
            })
        })???;
        input_grads
            .into_iter()
            .zip(inputs)
            .map(|(values, input)| Tensor::from_vec(values, input.shape(), &Device::Cpu))
            .collect()
    }
}

impl<const N: usize, B> CustomOp1 for Node<N, B>
where
    B: Fn([&[f32]; N], &[f32], &[f32]) -> Result<[Vec<f32>; N]>,
{
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.take_output()
    }

    fn bwd(&self, input: &Tensor, output: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
        Ok(self.compute_input_grads(&[input], output, grad)?.pop())
    }
}

impl<const N: usize, B> CustomOp2 for Node<N, B>
where
    B: Fn([&[f32]; N], &[f32], &[f32]) -> Result<[Vec<f32>; N]>,
{
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.take_output()
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        output: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let mut input_grads = self
            .compute_input_grads(&[first, second], output, grad)?
            .into_iter();
        Ok((input_grads.next(), input_grads.next()))
    }
}
