//! The parts of a Hugging Face `config.json` that all encoders share.

use std::path::Path;

use serde::Deserialize;

use crate::{config::BertConfig, error::Error};

/// The sizes of a transformer, under the keys of a `config.json`.
#[derive(Deserialize)]
pub(super) struct HubSizes {
    vocab_size: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    max_position_embeddings: usize,
}

impl HubSizes {
    pub fn into_config(self, layer_norm_eps: f32) -> BertConfig {
        BertConfig {
            vocabulary_size: self.vocab_size,
            hidden_size: self.hidden_size,
            layer_count: self.num_hidden_layers,
            head_count: self.num_attention_heads,
            intermediate_size: self.intermediate_size,
            max_position_embeddings: self.max_position_embeddings,
            layer_norm_eps,
        }
    }
}

/// Checks that `value`, a `property` in the `config.json` at `path`, equals `supported`.
pub(super) fn check_supported(
    path: &Path,
    property: &str,
    value: &str,
    supported: &str,
) -> Result<(), Error> {
    if value == supported {
        return Ok(());
    }
    let cause =
        format!("the {property} {value:?} is not supported: docrule runs only {supported:?}");
    Err(Error::for_file(path, cause))
}
