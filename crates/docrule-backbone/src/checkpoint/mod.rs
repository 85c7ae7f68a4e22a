//! Reads weights from files: safetensors, PyTorch checkpoints, pretrained encoders and word
//! vectors.

mod bert;
mod hub_config;
mod import;
mod modern_bert;
mod pickle;
mod pretrained;
mod shards;
mod tensors;
mod word_vectors;

pub use import::ImportPaths;
pub(crate) use import::ImportedCheckpoint;
pub use pretrained::PretrainedEncoder;
pub use shards::ShardIndex;
pub use tensors::{TensorMap, parse_tensors, read_tensors};
pub use word_vectors::WordVectors;
