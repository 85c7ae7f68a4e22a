//! Converts the checkpoints of BERT, RoBERTa and DistilBERT, which have the same layers under
//! different names.

use std::path::Path;

use candle_core::Tensor;
use serde::Deserialize;
use serde_json::Value;

use super::{
    hub_config::{HubSizes, check_supported},
    tensors::{TensorMap, take_tensor},
};
use crate::{config::BertConfig, error::Error};

/// The names that one family of checkpoints gives to the modules of a transformer layer.
struct LayerNames {
    /// The prefix of the layer's index.
    prefix: &'static str,
    /// The query, key and value projections.
    qkv: [&'static str; 3],
    /// The modules that correspond to [`STORED_MODULE_NAMES`].
    modules: [&'static str; 5],
}

/// docrule's names for the modules of a layer, except the query, key and value projections.
const STORED_MODULE_NAMES: [&str; 5] = ["mix", "mix_norm", "expand", "contract", "contract_norm"];

const BERT_NAMES: LayerNames = LayerNames {
    prefix: "encoder.layer",
    qkv: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
    ],
    modules: [
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ],
};

const DISTILBERT_NAMES: LayerNames = LayerNames {
    prefix: "transformer.layer",
    qkv: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    modules: [
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ],
};

/// Each key of DistilBERT's `config.json` that differs from BERT's, with BERT's key.
const DISTILBERT_CONFIG_KEYS: [(&str, &str); 5] = [
    ("dim", "hidden_size"),
    ("n_layers", "num_hidden_layers"),
    ("n_heads", "num_attention_heads"),
    ("hidden_dim", "intermediate_size"),
    ("activation", "hidden_act"),
];

/// A family of checkpoints that share their configuration keys and tensor names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BertVariant {
    Bert,
    /// RoBERTa, XLM-R and CamemBERT, whose positions start after the id of the padding token.
    Roberta,
    /// DistilBERT, which has no token type embeddings.
    Distilbert,
}

/// The fields of a `config.json` that docrule uses.
#[derive(Deserialize)]
struct HubBertConfig {
    #[serde(flatten)]
    sizes: HubSizes,
    hidden_act: String,
    layer_norm_eps: Option<f32>,
    pad_token_id: Option<usize>,
    position_embedding_type: Option<String>,
}

/// The sizes of a checkpoint, and the layout of its tensors.
pub(crate) struct BertLayout {
    pub config: BertConfig,
    variant: BertVariant,
    /// The row of the checkpoint's position embeddings that a text's first token has.
    position_offset: usize,
}

impl BertLayout {
    /// Parses `json`, the contents of the `config.json` at `path`.
    pub fn parse(variant: BertVariant, mut json: Value, path: &Path) -> Result<Self, Error> {
        if variant == BertVariant::Distilbert {
            for (key, bert_key) in DISTILBERT_CONFIG_KEYS {
                if let Some(value) = json.get(key) {
                    json[bert_key] = value.clone();
                }
            }
        }
        let hub_config =
            HubBertConfig::deserialize(json).map_err(|cause| Error::for_file(path, cause))?;
        check_supported(path, "activation", &hub_config.hidden_act, "gelu")?;
        if let Some(embedding_type) = &hub_config.position_embedding_type {
            check_supported(path, "position embedding", embedding_type, "absolute")?;
        }
        let position_offset = match variant {
            BertVariant::Roberta => hub_config.pad_token_id.unwrap_or(1).saturating_add(1),
            BertVariant::Bert | BertVariant::Distilbert => 0,
        };
        let layer_norm_eps = hub_config.layer_norm_eps.unwrap_or(1e-12);
        let mut config = hub_config.sizes.into_config(layer_norm_eps);
        config.max_position_embeddings = config
            .max_position_embeddings
            .saturating_sub(position_offset);
        Ok(Self {
            config,
            variant,
            position_offset,
        })
    }

    /// Converts the `tensors` of a Hugging Face checkpoint to docrule's names and layout.
    pub fn convert_weights(&self, tensors: TensorMap) -> Result<TensorMap, Error> {
        let mut source: TensorMap = tensors
            .into_iter()
            .map(|(name, tensor)| (normalize_tensor_name(&name), tensor))
            .collect();
        let mut take = |name: &str| take_tensor(&mut source, name);
        let is_distilbert = self.variant == BertVariant::Distilbert;
        let names = if is_distilbert {
            DISTILBERT_NAMES
        } else {
            BERT_NAMES
        };

        let mut weights = TensorMap::new();
        let token_embeddings = take("embeddings.word_embeddings.weight")?;
        weights.insert("encoder.words".to_owned(), token_embeddings);
        let mut position_embeddings = take("embeddings.position_embeddings.weight")?.narrow(
            0,
            self.position_offset,
            self.config.max_position_embeddings,
        )?;
        if !is_distilbert {
            // Every token has token type 0, so that embedding is folded into the positions.
            let token_type_embedding =
                take("embeddings.token_type_embeddings.weight")?.narrow(0, 0, 1)?;
            position_embeddings = position_embeddings.broadcast_add(&token_type_embedding)?;
        }
        weights.insert("encoder.positions".to_owned(), position_embeddings);
        for suffix in ["weight", "bias"] {
            let embedding_norm = take(&format!("embeddings.LayerNorm.{suffix}"))?;
            weights.insert(format!("encoder.norm.{suffix}"), embedding_norm);
            for layer_index in 0..self.config.layer_count {
                let mut take_module = |module: &str| {
                    take(&format!("{}.{layer_index}.{module}.{suffix}", names.prefix))
                };
                let qkv: Result<Vec<_>, _> = names.qkv.into_iter().map(&mut take_module).collect();
                let qualify = |module| format!("encoder.{layer_index}.{module}.{suffix}");
                weights.insert(qualify("qkv"), Tensor::cat(&qkv?, 0)?);
                for (module, hub_module) in STORED_MODULE_NAMES.into_iter().zip(names.modules) {
                    weights.insert(qualify(module), take_module(hub_module)?);
                }
            }
        }
        Ok(weights)
    }
}

/// Removes the model's prefix from `name`, and replaces TensorFlow's names for layer norm tensors.
fn normalize_tensor_name(name: &str) -> String {
    name.trim_start_matches("bert.")
        .trim_start_matches("roberta.")
        .trim_start_matches("distilbert.")
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias")
}
