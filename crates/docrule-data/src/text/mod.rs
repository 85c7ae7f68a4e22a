//! Text processing without I/O: name normalization, sentence splitting and word segmentation.

pub(crate) mod display;
pub(crate) mod normalize;
pub mod segment;
pub(crate) mod sentences;
