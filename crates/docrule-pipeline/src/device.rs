//! Opens a CPU or GPU device by name.

use candle_core::Device;
use docrule_kernels::{GpuFailure, classify_gpu_error};

use crate::error::{DeviceError, Error};

/// Opens the device called `auto`, `cpu`, `cuda` or `cuda:N`, in any letter case.
///
/// `auto` is the first GPU if this build finds one, and otherwise the CPU.
///
/// # Errors
/// Fails if the name is unknown or the GPU is unavailable. A GPU that exists but fails to initialize is
/// an error even for `auto`, since a silent fallback to the CPU could cost hours.
pub fn open_device(name: &str) -> Result<Device, Error> {
    let result = match name.to_ascii_lowercase().as_str() {
        "cpu" => Ok(Device::Cpu),
        "auto" => match open_gpu(0) {
            Err(
                DeviceError::NoCudaSupport
                | DeviceError::NoDriver
                | DeviceError::NoGpu
                | DeviceError::InvalidIndex,
            ) => Ok(Device::Cpu),
            result => result,
        },
        "cuda" => open_gpu(0),
        other if let Some(Ok(index)) = other.strip_prefix("cuda:").map(str::parse) => {
            open_gpu(index)
        }
        _ => Err(DeviceError::UnknownName),
    };
    result.map_err(|cause| Error::Device {
        name: name.to_owned(),
        cause,
    })
}

fn open_gpu(index: usize) -> Result<Device, DeviceError> {
    if !candle_core::utils::cuda_is_available() {
        return Err(DeviceError::NoCudaSupport);
    }
    docrule_kernels::open_gpu(index).map_err(|error| match classify_gpu_error(&error) {
        Some(GpuFailure::NoDriver) => DeviceError::NoDriver,
        Some(GpuFailure::NoGpu) => DeviceError::NoGpu,
        Some(GpuFailure::InvalidIndex) => DeviceError::InvalidIndex,
        Some(GpuFailure::OutOfMemory) => DeviceError::OutOfMemory,
        None => DeviceError::Initialization(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_failure_cause(name: &str) -> DeviceError {
        match open_device(name) {
            Err(Error::Device { cause, .. }) => cause,
            other => panic!("{name}: {other:?}"),
        }
    }

    #[test]
    fn device_names_are_parsed_in_any_letter_case() {
        assert!(open_device("CPU").unwrap().is_cpu());
        for name in ["tpu", "cuda:", "cuda:x", "cuda:-1"] {
            assert!(matches!(get_failure_cause(name), DeviceError::UnknownName));
        }
    }

    #[test]
    #[cfg(not(feature = "cuda"))]
    fn only_auto_falls_back_to_the_cpu() {
        assert!(open_device("auto").unwrap().is_cpu());
        for name in ["cuda", "CUDA:1"] {
            assert!(matches!(
                get_failure_cause(name),
                DeviceError::NoCudaSupport
            ));
        }
    }
}
