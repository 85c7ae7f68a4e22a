//! The bf16 copy of a parameter, which CUDA matmuls read.

use std::sync::Arc;

use candle_core::Result;

use super::Parameter;
use crate::cuda::{Address, Addressable, Bf16, Buffer, DeviceTensor, Gpu};

pub type SharedBf16Buffer = Arc<Buffer<Bf16>>;

impl Parameter {
    /// Returns the bf16 copy of the value, and creates it at the first call. The AdamW kernel keeps
    /// it up to date.
    pub(crate) fn get_or_create_bf16(&self, gpu: &Gpu) -> Result<SharedBf16Buffer> {
        let mut cache = self.lock_cache();
        if let Some(bf16) = &cache.bf16 {
            return Ok(bf16.clone());
        }
        let value = self.value();
        let width = value.dim(value.rank() - 1)?;
        let shape = [value.elem_count() / width, width];
        let converted = gpu.convert_to_bf16_with_pitch(
            &DeviceTensor::new(&value)?,
            shape,
            width,
            Address::NULL,
        )?;
        Ok(cache.bf16.insert(Arc::new(converted.values)).clone())
    }

    /// Returns the address of the bf16 copy of the value, or null if there is no such copy.
    pub(crate) fn get_bf16_address(&self) -> Address {
        self.lock_cache()
            .bf16
            .as_ref()
            .map_or(Address::NULL, |bf16| bf16.get_address(0))
    }
}
