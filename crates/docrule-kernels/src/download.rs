//! Copies a result to the host without waiting for work that was queued after it.

use candle_core::{Result, Tensor};

/// A device-to-host copy of an `f32` tensor that a GPU may still be computing.
pub struct PendingDownload {
    tensor: Tensor,
    /// Marks the end of the work that computes `tensor`. It is `None` for a CPU tensor.
    #[cfg(feature = "cuda")]
    event: Option<crate::cuda::download::Event>,
}

impl PendingDownload {
    /// Records that `tensor` depends only on the work queued so far. It does not block.
    ///
    /// # Errors
    ///
    /// Fails if the device reports an error.
    pub fn start(tensor: &Tensor) -> Result<Self> {
        let tensor = tensor.detach().flatten_all()?.contiguous()?;
        Ok(Self {
            #[cfg(feature = "cuda")]
            event: crate::cuda::download::record_event(tensor.device())?,
            tensor,
        })
    }

    /// Blocks until the tensor is computed, and returns its values in row-major order.
    ///
    /// # Errors
    ///
    /// Fails if the tensor is not `f32`, or if the device reports an error.
    pub fn wait(self) -> Result<Vec<f32>> {
        #[cfg(feature = "cuda")]
        if let Some(event) = &self.event {
            return crate::cuda::download::copy_after_event(&self.tensor, event);
        }
        self.tensor.to_vec1()
    }
}
