//! Device-to-host copies on a separate stream.

pub use candle_core::cuda::cudarc::driver::CudaEvent as Event;
use candle_core::{
    Device, Result, Tensor,
    cuda::{WrapErr, cudarc::driver::result},
};

use super::{
    gpu::Gpu,
    memory::{Addressable, DeviceTensor},
};

/// Records the end of the work that is queued on `device`, or returns `None` if it is not a GPU.
pub fn record_event(device: &Device) -> Result<Option<Event>> {
    device
        .is_cuda()
        .then(|| Gpu::for_device(device)?.stream.record_event(None).w())
        .transpose()
}

/// Copies a contiguous `f32` tensor to the host once `event` has completed.
pub fn copy_after_event(tensor: &Tensor, event: &Event) -> Result<Vec<f32>> {
    let stream = &Gpu::for_device(tensor.device())?.download_stream;
    let mut values = vec![0.0; tensor.elem_count()];
    if values.is_empty() {
        return Ok(values);
    }
    let source = DeviceTensor::new(tensor)?;
    event.synchronize().w()?;
    let address = source.get_address(0).0;
    // SAFETY: `source` has as many elements as `values`, and both outlive the synchronization.
    unsafe { result::memcpy_dtoh_async(&mut values, address, stream.cu_stream()) }.w()?;
    stream.synchronize().w()?;
    Ok(values)
}
