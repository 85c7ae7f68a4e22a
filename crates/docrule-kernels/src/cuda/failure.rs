//! Finds the CUDA status code inside a candle error.

use candle_core::{
    Error,
    cuda::{
        CudaError,
        cudarc::{cublas, cublaslt, driver::sys::CUresult},
    },
};

use crate::gpu_failure::GpuFailure;

/// Returns the meaning of the status code that `error` wraps, if [`GpuFailure`] has a variant for it.
pub fn classify_error(error: &Error) -> Option<GpuFailure> {
    let cause = match error {
        Error::WithBacktrace { inner, .. }
        | Error::Context { inner, .. }
        | Error::WithPath { inner, .. } => {
            return classify_error(inner);
        }
        Error::Cuda(cause) => cause,
        _ => return None,
    };
    if let Some(cublaslt::result::CublasError(status)) = cause.downcast_ref() {
        let is_out_of_memory = *status == cublaslt::sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED;
        return is_out_of_memory.then_some(GpuFailure::OutOfMemory);
    }
    let driver_status = match cause.downcast_ref::<CudaError>()? {
        CudaError::Cuda(driver_error)
        | CudaError::Load {
            cuda: driver_error, ..
        } => driver_error.0,
        CudaError::Cublas(cublas_error)
            if cublas_error.0 == cublas::sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED =>
        {
            return Some(GpuFailure::OutOfMemory);
        }
        _ => return None,
    };
    match driver_status {
        CUresult::CUDA_ERROR_STUB_LIBRARY => Some(GpuFailure::NoDriver),
        CUresult::CUDA_ERROR_NO_DEVICE => Some(GpuFailure::NoGpu),
        CUresult::CUDA_ERROR_INVALID_DEVICE => Some(GpuFailure::InvalidIndex),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Some(GpuFailure::OutOfMemory),
        _ => None,
    }
}
