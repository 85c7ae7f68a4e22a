//! Differentiable ops that have no parameters.

pub mod activation;
pub mod attention;
pub mod chain_hinge;
pub mod classification_loss;
mod compose_pairs;
pub mod dropout;
mod entity_pairs;
mod grouped_matmul;
mod pair_attention;
pub mod pooled_attention;
pub mod rotary_embedding;
pub mod sparse;
