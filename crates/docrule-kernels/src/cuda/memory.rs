//! Buffers, tensors and addresses in device memory.

use candle_core::{
    DType, Result, Storage, Tensor, bail,
    cuda::cudarc::driver::{CudaSlice, DevicePtr},
};

pub type Buffer<T> = CudaSlice<T>;

/// The bits of a bf16 value. Only the device computes with them.
pub type Bf16 = u16;

/// Returns the number of elements that one thread accesses at once in `f32` rows of `width` elements.
pub fn get_vector_size(width: usize) -> usize {
    if width.is_multiple_of(4) { 4 } else { 1 }
}

/// A raw pointer to device memory. It does not keep that memory allocated.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);
}

/// An array in device memory.
pub trait Addressable {
    /// Returns the address of the element at `index`.
    fn get_address(&self, index: usize) -> Address;
}

impl<T> Addressable for Buffer<T> {
    fn get_address(&self, index: usize) -> Address {
        Address(self.device_ptr(self.stream()).0 + (index * size_of::<T>()) as u64)
    }
}

/// A contiguous GPU tensor of `f32` or `u32`, detached from any graph, and its address.
pub struct DeviceTensor {
    /// Keeps the memory at `start` allocated.
    _tensor: Tensor,
    start: Address,
}

impl DeviceTensor {
    /// Shares the memory of `tensor` if it is contiguous, so that a kernel can also modify it in
    /// place, and copies it otherwise.
    pub fn new(tensor: &Tensor) -> Result<Self> {
        let tensor = tensor.detach().contiguous()?;
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(cuda_storage) = &*storage else {
            bail!("a CUDA kernel requires tensors on its GPU")
        };
        let offset = layout.start_offset();
        let start = match tensor.dtype() {
            DType::U32 => cuda_storage.as_cuda_slice::<u32>()?.get_address(offset),
            _ => cuda_storage.as_cuda_slice::<f32>()?.get_address(offset),
        };
        drop(storage);
        Ok(Self {
            _tensor: tensor,
            start,
        })
    }

    /// Also copies `tensor` if it is not aligned to 16 bytes, as vectorized loads require.
    pub fn new_aligned(tensor: &Tensor) -> Result<Self> {
        let device_tensor = Self::new(tensor)?;
        if device_tensor.start.0.is_multiple_of(16) {
            Ok(device_tensor)
        } else {
            Self::new(&tensor.force_contiguous()?)
        }
    }
}

impl Addressable for DeviceTensor {
    fn get_address(&self, index: usize) -> Address {
        Address(self.start.0 + 4 * index as u64)
    }
}
