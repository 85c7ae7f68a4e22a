//! Layers: structs of parameters, and the ops that apply them.

mod bilinear;
pub mod layer_norm;
pub mod linear;
pub mod lstm;
mod packed_weight;
pub mod residual;
pub mod transformer;
