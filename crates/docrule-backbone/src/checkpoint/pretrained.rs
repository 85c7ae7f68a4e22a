//! Reads a pretrained encoder from a directory in the Hugging Face layout.

use std::path::{Path, PathBuf};

use candle_core::Device;
use docrule_kernels::ParameterBuilder;

use super::{
    bert::{BertLayout, BertVariant},
    modern_bert,
    pickle::read_state_dictionary,
    shards::ShardIndex,
    tensors::{TensorMap, read_tensors},
};
use crate::{
    config::{EncoderSpec, ModernBertConfig},
    encoders::{BertEncoder, ModernBertEncoder, WindowEncoder},
    error::Error,
    tokenization::Tokenizer,
};

/// A pretrained transformer, converted to docrule's tensor names.
pub struct PretrainedEncoder {
    pub(crate) config: PretrainedConfig,
    /// The tokenizer that the encoder was trained with.
    pub tokenizer: Tokenizer,
    /// The weights, under docrule's tensor names.
    pub weights: TensorMap,
}

impl PretrainedEncoder {
    /// Reads `config.json`, the weights, and `tokenizer.json` or `vocab.txt` from `directory`. The
    /// weights are `model.safetensors`, `pytorch_model.bin`, or the shards of a [`ShardIndex`].
    ///
    /// # Errors
    ///
    /// Fails if a file is missing or corrupt, if the encoder is not supported, or if a tensor is
    /// missing.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        let config = PretrainedConfig::read(&directory.join("config.json"))?;
        let tokenizer = Tokenizer::from_directory(directory)?;
        let (weights_path, tensors) = read_weights(directory)?;
        let weights = config
            .convert_weights(tensors)
            .map_err(|cause| Error::for_file(&weights_path, cause))?;
        Ok(Self {
            config,
            tokenizer,
            weights,
        })
    }

    /// Checks that the `config.json` at `path` describes a supported encoder. It reads no weights.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing or corrupt, or if the encoder is not supported.
    pub fn validate_config(path: &Path) -> Result<(), Error> {
        PretrainedConfig::read(path).map(drop)
    }

    /// Creates the encoder on `device`, without a relation head.
    ///
    /// # Errors
    ///
    /// Fails if a tensor has the wrong shape, or if `device` cannot hold the weights.
    pub fn into_encoder(self, device: &Device) -> Result<Box<dyn WindowEncoder>, Error> {
        let builder = &mut ParameterBuilder::from_tensors(self.weights, device);
        Ok(match &self.config {
            PretrainedConfig::Bert(layout) => Box::new(BertEncoder::new(&layout.config, builder)?),
            PretrainedConfig::ModernBert(config) => {
                Box::new(ModernBertEncoder::new(config, builder)?)
            }
        })
    }
}

/// Reads the weights in `directory`, and returns them with the path of their file or index.
fn read_weights(directory: &Path) -> Result<(PathBuf, TensorMap), Error> {
    let path = [
        "model.safetensors",
        "pytorch_model.bin",
        ShardIndex::FILE_NAME,
    ]
    .into_iter()
    .map(|file_name| directory.join(file_name))
    .find(|path| path.exists())
    .unwrap_or_else(|| directory.join("model.safetensors"));
    let tensors = match path.extension().and_then(|extension| extension.to_str()) {
        Some("bin") => read_state_dictionary(&path)?,
        Some("json") => ShardIndex::read(directory)?.read_tensors()?,
        _ => read_tensors(&path)?,
    };
    Ok((path, tensors))
}

/// A validated `config.json`.
pub(crate) enum PretrainedConfig {
    Bert(BertLayout),
    ModernBert(ModernBertConfig),
}

impl PretrainedConfig {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let json: serde_json::Value = serde_json::from_str(&docrule_data::read_text(path)?)
            .map_err(|cause| Error::for_file(path, cause))?;
        // The earliest BERT checkpoints, such as SciBERT's, have no model type.
        let variant = match json["model_type"].as_str().unwrap_or("bert") {
            "bert" => BertVariant::Bert,
            "roberta" | "xlm-roberta" | "camembert" => BertVariant::Roberta,
            "distilbert" => BertVariant::Distilbert,
            "modernbert" => return modern_bert::parse_config(&json, path).map(Self::ModernBert),
            model_type => {
                let cause = format!(
                    "the model type {model_type:?} is not supported: docrule runs BERT, \
                     DistilBERT, RoBERTa, XLM-R and ModernBERT encoders"
                );
                return Err(Error::for_file(path, cause));
            }
        };
        BertLayout::parse(variant, json, path).map(Self::Bert)
    }

    pub fn to_spec(&self) -> EncoderSpec {
        match self {
            Self::Bert(layout) => EncoderSpec::Bert(layout.config.clone()),
            Self::ModernBert(config) => EncoderSpec::ModernBert(config.clone()),
        }
    }

    /// Converts the `tensors` of a Hugging Face checkpoint to docrule's names and layout.
    pub fn convert_weights(&self, tensors: TensorMap) -> Result<TensorMap, Error> {
        match self {
            Self::Bert(layout) => layout.convert_weights(tensors),
            Self::ModernBert(config) => modern_bert::convert_weights(config, tensors),
        }
    }
}
