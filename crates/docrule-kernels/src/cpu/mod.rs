//! What the fused CPU kernels share: slice access, graph nodes, parallel loops and vectorized math.

mod node;
mod parallel;
pub mod simd;
mod slices;

pub use node::create_node;
pub use parallel::{
    TASK_ELEMENTS, concat_columns, fill_matrices, fill_matrix, get_rows, split_range,
};
pub use slices::{with_slice_mut, with_slices};
