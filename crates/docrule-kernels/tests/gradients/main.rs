//! Tests each fused op against its reference implementation, and its gradients against finite
//! differences. It also tests the parameters and the optimizer that consume those gradients.

mod checks;
mod layers;
mod ops;
mod parameters;
