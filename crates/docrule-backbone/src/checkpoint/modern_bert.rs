//! Converts the checkpoints of ModernBERT.

use std::{num::NonZeroUsize, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{
    hub_config::{HubSizes, check_supported},
    tensors::{TensorMap, take_tensor},
};
use crate::{config::ModernBertConfig, error::Error};

/// The type of a global layer in `layer_types` and `rope_parameters`.
const GLOBAL_LAYER: &str = "full_attention";
const LOCAL_LAYER: &str = "sliding_attention";

/// The modules of a layer that need no conversion. Each has its name in docrule's weights, and its
/// name in a Hugging Face checkpoint.
const LAYER_MODULE_NAMES: [(&str, &str); 4] = [
    ("qkv", "attn.Wqkv"),
    ("attention_output", "attn.Wo"),
    ("feed_forward_norm", "mlp_norm"),
    ("output", "mlp.Wo"),
];

/// The fields of a `config.json` that docrule uses. An absent field has transformers' default.
#[derive(Deserialize)]
struct HubModernBertConfig {
    #[serde(flatten)]
    sizes: HubSizes,
    hidden_activation: Option<String>,
    norm_eps: Option<f32>,
    /// Twice the maximum distance between a query and a key in a local layer.
    local_attention: Option<usize>,
    global_attn_every_n_layers: Option<NonZeroUsize>,
    global_rope_theta: Option<f32>,
    local_rope_theta: Option<f32>,
    /// Since transformers 5, this replaces `global_attn_every_n_layers`.
    layer_types: Option<Vec<String>>,
    /// Since transformers 5, this replaces `global_rope_theta` and `local_rope_theta`.
    rope_parameters: Option<RopeParametersByLayerType>,
}

#[derive(Default, Deserialize)]
struct RopeParametersByLayerType {
    full_attention: Option<RopeParameters>,
    sliding_attention: Option<RopeParameters>,
}

#[derive(Default, Deserialize)]
struct RopeParameters {
    rope_type: Option<String>,
    rope_theta: Option<f32>,
}

/// Parses `json`, the contents of the `config.json` at `path`.
pub(super) fn parse_config(json: &Value, path: &Path) -> Result<ModernBertConfig, Error> {
    for key in ["attention_bias", "mlp_bias", "norm_bias", "rope_scaling"] {
        if !matches!(json[key], Value::Null | Value::Bool(false)) {
            let cause = format!("{key} is {}, which is not supported", json[key]);
            return Err(Error::for_file(path, cause));
        }
    }
    let hub_config =
        HubModernBertConfig::deserialize(json).map_err(|cause| Error::for_file(path, cause))?;
    if let Some(activation) = &hub_config.hidden_activation {
        check_supported(path, "activation", activation, "gelu")?;
    }
    let global_layer_interval = match &hub_config.layer_types {
        Some(layer_types) => find_global_layer_interval(layer_types).ok_or_else(|| {
            let cause = format!(
                "layer_types must have {GLOBAL_LAYER:?} at regular intervals from the first layer, \
                 and {LOCAL_LAYER:?} elsewhere"
            );
            Error::for_file(path, cause)
        })?,
        None => hub_config
            .global_attn_every_n_layers
            .unwrap_or(const { NonZeroUsize::new(3).unwrap() }),
    };
    let get_rotary_base = |parameters: Option<RopeParameters>, fallback: f32| {
        let RopeParameters {
            rope_type,
            rope_theta,
        } = parameters.unwrap_or_default();
        check_supported(
            path,
            "rope_type",
            rope_type.as_deref().unwrap_or("default"),
            "default",
        )?;
        Ok::<_, Error>(rope_theta.unwrap_or(fallback))
    };
    let rope_parameters = hub_config.rope_parameters.unwrap_or_default();
    Ok(ModernBertConfig {
        sizes: hub_config
            .sizes
            .into_config(hub_config.norm_eps.unwrap_or(1e-5)),
        global_layer_interval,
        max_local_distance: hub_config.local_attention.unwrap_or(128) / 2,
        global_rotary_base: get_rotary_base(
            rope_parameters.full_attention,
            hub_config.global_rope_theta.unwrap_or(160_000.0),
        )?,
        local_rotary_base: get_rotary_base(
            rope_parameters.sliding_attention,
            hub_config.local_rope_theta.unwrap_or(10_000.0),
        )?,
    })
}

/// Returns the distance between the global layers of `layer_types`, or `None` if it is irregular.
fn find_global_layer_interval(layer_types: &[String]) -> Option<NonZeroUsize> {
    let local_layers = layer_types
        .iter()
        .skip(1)
        .take_while(|name| *name == LOCAL_LAYER);
    let interval = NonZeroUsize::MIN.saturating_add(local_layers.count());
    let get_expected_type = |index| {
        if index % interval == 0 {
            GLOBAL_LAYER
        } else {
            LOCAL_LAYER
        }
    };
    let expected_types = (0..layer_types.len()).map(get_expected_type);
    expected_types.eq(layer_types).then_some(interval)
}

/// Converts the `tensors` of a Hugging Face checkpoint to docrule's names and layout.
pub(super) fn convert_weights(
    config: &ModernBertConfig,
    tensors: TensorMap,
) -> Result<TensorMap, Error> {
    let mut source: TensorMap = tensors
        .into_iter()
        .map(|(name, tensor)| (name.trim_start_matches("model.").to_owned(), tensor))
        .collect();
    let mut take = |module: &str| take_tensor(&mut source, &format!("{module}.weight"));

    let mut weights = TensorMap::from([
        (
            "encoder.words".to_owned(),
            take("embeddings.tok_embeddings")?,
        ),
        ("encoder.norm.weight".to_owned(), take("embeddings.norm")?),
        ("encoder.final_norm.weight".to_owned(), take("final_norm")?),
    ]);
    for layer_index in 0..config.sizes.layer_count {
        let mut take_module = |module: &str| take(&format!("layers.{layer_index}.{module}"));
        let qualify = |module| format!("encoder.{layer_index}.{module}.weight");
        for (module, hub_module) in LAYER_MODULE_NAMES {
            weights.insert(qualify(module), take_module(hub_module)?);
        }
        if layer_index > 0 {
            weights.insert(qualify("attention_norm"), take_module("attn_norm")?);
        }
        // The checkpoint concatenates the two input projections of GeGLU.
        let projections = take_module("mlp.Wi")?.chunk(2, 0)?;
        for (module, projection) in ["intermediate", "gate"].into_iter().zip(projections) {
            weights.insert(qualify(module), projection);
        }
    }
    Ok(weights)
}
