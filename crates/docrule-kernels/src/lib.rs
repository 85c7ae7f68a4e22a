//! Fused candle ops and layers with gradients, parameter initialization, and AdamW.
//!
//! candle has no gradient for its fast layer normalization and softmax, and its slow versions cost
//! as much as the matmuls. Each op here is a method of [`Engine`] with two implementations: a fused
//! CPU kernel, and a reference implementation in candle's own ops, which runs on any device and
//! which the kernel is tested against. The `cuda` feature adds a third, for NVIDIA GPUs.
//!
//! | group | main items |
//! |---|---|
//! | ops, which have no parameters | [`Engine::attention`], [`Engine::sparse_matmul`], [`Engine::gelu`], [`compute_classification_loss`] |
//! | layers | [`Linear`], [`LayerNorm`], [`BidirectionalLstm`], [`TransformerEncoder`] |
//! | initialization | [`ParameterBuilder`], [`Init`] |
//! | optimization | [`accumulate_gradients`], [`AdamW`] |
//!
//! An op records a gradient only when one of its inputs is tracked. Tracking starts at
//! [`Parameter::gather_rows`] or [`Parameter::to_tensor`], so their `requires_grad` argument decides
//! whether a forward pass builds a computation graph. After frozen layers, [`start_tracking`] starts it.

/// Returns `$call` from the enclosing function if `$condition` holds. Without the `cuda` feature,
/// neither expression is compiled.
macro_rules! dispatch_to_cuda {
    ($condition:expr, $call:expr) => {
        #[cfg(feature = "cuda")]
        if $condition {
            return $call;
        }
    };
}

mod adamw;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod download;
mod engine;
mod gpu_failure;
mod init;
mod layers;
mod matmul;
mod ops;
mod parameter;

pub use adamw::{
    AdamW, AdamWConfig,
    update::{AdamMoments, AdamWStep, ParameterUpdate},
};
pub use device::{classify_gpu_error, open_gpu};
pub use download::PendingDownload;
pub use engine::Engine;
pub use gpu_failure::GpuFailure;
pub use init::{Init, ParameterBuilder, ParameterError};
pub use layers::{
    layer_norm::LayerNorm,
    linear::Linear,
    lstm::BidirectionalLstm,
    residual::ResidualBlock,
    transformer::{EncoderOptions, EncoderOutput, TransformerEncoder, TransformerLayer},
};
pub use ops::{
    attention::AttentionWindows,
    chain_hinge::{Chain, ChainLink, HingeKind, Threshold, compute_chain_hinge_loss},
    classification_loss::{ClassificationLoss, compute_classification_loss},
    dropout::Dropout,
    pooled_attention::{AttentionPooling, PoolingQuery},
    rotary_embedding::RotaryEmbedding,
    sparse::{Activation, Reduction, csr::CsrMatrix},
};
pub use parameter::{Gradient, Parameter, accumulate_gradients, start_tracking};
