//! The choice of implementation and numeric precision for all ops.

use candle_core::Device;

/// Selects the implementation and the matmul precision of the ops, which are its methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The reference implementation in candle's own ops, on any device.
    Reference,
    /// Fused CPU kernels in single precision.
    F32,
    /// Fused CPU kernels whose matmuls quantize their operands to 16-bit integers. The error is
    /// about a tenth of that of bf16. Without AVX2, this is the same as [`Engine::F32`].
    Int16,
    /// Fused CPU kernels whose matmuls quantize their operands to 8-bit integers, with a relative
    /// error of about 2%. Attention uses 16 bits.
    Int8,
    /// Fused CUDA kernels whose matmuls round their operands to bf16. Weights, gradients and the
    /// residual stream stay in single precision.
    Bf16,
}

impl Engine {
    /// Returns this engine if it runs on `device`, and otherwise the closest engine that does.
    pub fn for_device(self, device: &Device) -> Self {
        match (self, device) {
            (Self::Bf16, Device::Cpu) => Self::Int16,
            (_, Device::Cpu) => self,
            (Self::Int16 | Self::Int8 | Self::Bf16, Device::Cuda(_)) => Self::Bf16,
            _ => Self::Reference,
        }
    }

    /// Returns [`Engine::Int16`] for [`Engine::Int8`], and any other engine unchanged.
    ///
    /// Use it for matmuls of many small values, such as probabilities, most of which 8-bit
    /// quantization would round to zero.
    pub fn with_min_16_bits(self) -> Self {
        if self == Self::Int8 {
            Self::Int16
        } else {
            self
        }
    }

    /// Returns whether an op that was not dispatched to CUDA runs its reference implementation.
    pub(crate) fn uses_reference_ops(self) -> bool {
        matches!(self, Self::Reference | Self::Bf16)
    }
}
