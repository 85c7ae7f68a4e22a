//! Trainable models that score the relations of a document: a pair grid, ATLOP, DREEAM, GAIN and a
//! BiLSTM.
//!
//! A [`Backbone`] is a tokenizer, an encoder and a relation head. It converts a document to a
//! [`TokenizedDocument`], and computes from that one row of logits for each ordered pair of
//! entities. A long document is split into windows, and is never truncated. The `docrule-decode`
//! crate converts the scores to predictions.
//!
//! To train or use a whole model, start with the `docrule` crate, which is built on this one.

mod architecture;
mod backbone;
mod batch;
mod builders;
mod checkpoint;
mod config;
mod context;
mod encoded_batch;
mod encoders;
mod error;
#[cfg(test)]
mod fixtures;
mod fusion;
mod heads;
mod pairs;
mod scoring;
mod tokenization;
mod word_states;

pub use architecture::Architecture;
pub use backbone::{Backbone, EncoderInit};
pub use batch::split_into_batches;
pub use checkpoint::{
    ImportPaths, PretrainedEncoder, ShardIndex, TensorMap, WordVectors, parse_tensors, read_tensors,
};
pub use config::{
    BackboneConfig, BackboneSettings, BertConfig, EncoderSpec, MAX_ENTITIES, MAX_TOKENS,
    ModernBertConfig, ScratchEncoderConfig, WordEmbeddingConfig,
};
pub use context::ForwardContext;
pub use encoded_batch::{AttentionObserver, EncodedBatch};
pub use encoders::WindowEncoder;
pub use error::Error;
pub use heads::HeadOutput;
pub use pairs::{EntityPair, PairChunk};
pub use tokenization::{TokenizedDocument, Tokenizer};
