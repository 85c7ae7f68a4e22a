//! Borrows the elements of CPU tensors as slices.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Result, Storage, Tensor, bail};

/// Calls `read` with the elements of the `f32` CPU `tensors`, in row-major order.
pub fn with_slices<const N: usize, T>(
    tensors: [&Tensor; N],
    read: impl FnOnce([&[f32]; N]) -> T,
) -> Result<T> {
    let tensors = tensors
        .iter()
        .map(|tensor| tensor.contiguous())
        .collect::<Result<Vec<_>>>()?;
    let guards: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let mut slices = [&[][..]; N];
    for (slice, (storage, layout)) in slices.iter_mut().zip(&guards) {
        let Storage::Cpu(storage) = &**storage else {
            bail!("a fused CPU kernel requires CPU tensors")
        };
        *slice = &storage.as_slice()?[layout.start_offset()..][..layout.shape().elem_count()];
    }
    Ok(read(slices))
}

/// Calls `modify` with the elements of a contiguous `f32` CPU `tensor`, to change them in place.
pub fn with_slice_mut(
    tensor: &Tensor,
    modify: impl FnOnce(&mut [f32]) -> Result<()>,
) -> Result<()> {
    struct InplaceClosure<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [f32]) -> Result<()>> InplaceOp1 for InplaceClosure<F> {
        fn name(&self) -> &'static str {
            "with_slice_mut"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            match (storage, layout.contiguous_offsets(), self.0.take()) {
                (CpuStorage::F32(data), Some((start, end)), Some(modify)) => {
                    modify(&mut data[start..end])
                }
                _ => bail!("only a contiguous f32 tensor can be modified in place"),
            }
        }
    }

    tensor.inplace_op1(&InplaceClosure(Cell::new(Some(modify))))
}
