//! Replaces the integer matmuls on architectures that have no kernels for them.

use super::view::{MatrixView, OutputView};

pub fn is_supported() -> bool {
    false
}

#[derive(Debug)]
pub enum QuantizedRhs {}

impl QuantizedRhs {
    pub fn new(_rhs: MatrixView, _is_int8: bool) -> Self {
        unreachable!("integer matmuls are not supported on this architecture")
    }

    pub fn multiply(&self, _lhs: MatrixView, _output: OutputView) {
        match *self {}
    }
}
