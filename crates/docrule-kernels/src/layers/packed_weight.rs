//! A weight matrix as the right-hand side of CPU matmuls, quantized once until its value changes.

use std::sync::Arc;

use candle_core::{Result, Tensor};

use crate::{
    cpu,
    matmul::{MatrixView, OutputView, PackedRhs, PackingKey, Pass, QuantizedRhs},
    parameter::Parameter,
};

/// A weight matrix `W` that is prepared for the matmuls that a [`PackingKey`] describes.
pub struct PackedWeight {
    value: Tensor,
    key: PackingKey,
    /// It is `None` if the engine multiplies floats.
    quantized: Option<Arc<QuantizedRhs>>,
}

impl PackedWeight {
    /// Takes the quantized copy of `parameter` from its cache, or creates and caches it.
    pub fn new(parameter: &Parameter, key: PackingKey) -> Result<Self> {
        let mut weight = Self {
            value: parameter.value(),
            quantized: parameter.get_cached_quantized(&key),
            key,
        };
        // No lock is held during quantization. While this thread waits for its parallel tasks, it may
        // steal the task of another document that requests the same weight.
        if weight.quantized.is_none()
            && let Some(quantized) = weight.with_view(|rhs| weight.key.engine.quantize_rhs(rhs))?
        {
            let quantized = Arc::new(quantized);
            parameter.cache_quantized(&weight.key, &quantized);
            weight.quantized = Some(quantized);
        }
        Ok(weight)
    }

    /// Computes `lhs · Wᵀ` for the forward pass, or `lhs · W` for the backward pass, on this thread.
    pub fn multiply(&self, lhs: MatrixView, output: OutputView) -> Result<()> {
        match &self.quantized {
            Some(quantized) => quantized.multiply(lhs, output),
            None => self.with_view(|rhs| PackedRhs::Float(rhs).multiply(lhs, output))?,
        }
        Ok(())
    }

    /// Calls `read` with the right-hand side in single precision.
    fn with_view<T>(&self, read: impl FnOnce(MatrixView) -> T) -> Result<T> {
        let width = self.value.dim(1)?;
        cpu::with_slices([&self.value], |[value]| {
            let matrix = MatrixView::new(value, width).slice_columns(self.key.columns.clone());
            read(match self.key.pass {
                Pass::Forward => matrix.transpose(),
                Pass::Backward => matrix,
            })
        })
    }
}
