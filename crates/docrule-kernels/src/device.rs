//! Opens a GPU, and classifies its errors.

use candle_core::{Device, Error, Result};

use crate::gpu_failure::GpuFailure;

/// Opens the NVIDIA GPU with the zero-based `index`.
///
/// Each call returns a device with a separate CUDA stream, so the work of several devices may overlap.
///
/// # Errors
///
/// Fails if the crate was built without the `cuda` feature, if the driver cannot open the GPU, or if
/// the GPU's compute capability is below 8.0.
#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
pub fn open_gpu(index: usize) -> Result<Device> {
    dispatch_to_cuda!(true, crate::cuda::open_device(index));
    candle_core::bail!("this build has no CUDA support; build with `--features cuda`")
}

/// Returns the GPU failure that `error` reports, or `None` for any other error.
#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
pub fn classify_gpu_error(error: &Error) -> Option<GpuFailure> {
    dispatch_to_cuda!(true, crate::cuda::classify_error(error));
    None
}
