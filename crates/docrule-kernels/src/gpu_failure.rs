//! The GPU failures that callers handle separately.

/// A GPU failure that a caller can recover from, or can explain to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuFailure {
    /// The CUDA driver library is a stub.
    NoDriver,
    /// The machine has no GPU, or none is visible to this process.
    NoGpu,
    /// The machine has fewer GPUs than the requested index requires.
    InvalidIndex,
    /// The GPU has too little free memory.
    OutOfMemory,
}
