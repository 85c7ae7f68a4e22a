//! The runtime of the CUDA ops: device memory, launches of the kernels in `kernels/`,
//! and bf16 matmuls by cuBLASLt. Each op's launches are in a `cuda` submodule of that op.
//!
//! All work of a device is queued on its one stream, and only a download waits for it. Memory is
//! allocated and freed in stream order, so a buffer may be dropped right after its last launch.
#![allow(unsafe_code)]

mod arguments;
pub mod download;
mod elementwise;
mod failure;
mod gpu;
mod matmul;
mod memory;
mod node;

pub use arguments::KernelArg;
pub use elementwise::{Bf16Matrix, ROWS_PER_PARTIAL_SUM};
pub use failure::classify_error;
pub use gpu::{Gpu, Grid, open_device};
pub use matmul::{DeviceMatrix, Epilogue};
pub use memory::{Address, Addressable, Bf16, Buffer, DeviceTensor, get_vector_size};
pub use node::create_node;
