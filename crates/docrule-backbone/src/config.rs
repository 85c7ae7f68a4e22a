//! The sizes, settings and limits of a backbone.

use std::num::NonZeroUsize;

use docrule_data::Vocabulary;
use serde::{Deserialize, Serialize};

use crate::{architecture::Architecture, error::Error};

/// The maximum number of entities in a document. Time and memory are quadratic in that number.
pub const MAX_ENTITIES: usize = 1_000;

/// The maximum number of tokens in a document.
pub const MAX_TOKENS: usize = 100_000;

const MIN_WINDOW_SIZE: usize = 8;

/// Everything that defines a backbone, except its tokenizer and its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackboneConfig {
    /// The architecture, which selects the relation head.
    #[serde(rename = "backbone")]
    pub architecture: Architecture,
    /// The type and the sizes of the encoder.
    pub encoder: EncoderSpec,
    /// The settings for splitting documents into windows and for scoring entity pairs.
    pub settings: BackboneSettings,
    /// The relation names. Relation `r` is column `r + 1` of the logits, and column 0 is the
    /// threshold class.
    pub relations: Vocabulary,
    /// The entity types that occur in the training corpus.
    pub entity_types: Vocabulary,
}

/// The type and the sizes of an encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum EncoderSpec {
    /// A ModernBERT. It is deserialized first, because its keys include those of `Bert`.
    ModernBert(ModernBertConfig),
    /// A transformer with the architecture of BERT, which DistilBERT, RoBERTa and XLM-R share.
    Bert(BertConfig),
    /// A bidirectional LSTM over word embeddings.
    Bilstm(WordEmbeddingConfig),
}

impl EncoderSpec {
    /// Returns the size of a transformer's hidden states, or of a BiLSTM's word embeddings. This is
    /// the size of the vectors from [`compute_word_states`](crate::Backbone::compute_word_states).
    pub fn hidden_size(&self) -> usize {
        match self {
            Self::Bert(sizes) | Self::ModernBert(ModernBertConfig { sizes, .. }) => {
                sizes.hidden_size
            }
            Self::Bilstm(config) => config.embedding_size,
        }
    }

    /// Returns the number of transformer layers, or 1 for a BiLSTM.
    pub fn layer_count(&self) -> usize {
        match self {
            Self::Bert(sizes) | Self::ModernBert(ModernBertConfig { sizes, .. }) => {
                sizes.layer_count
            }
            Self::Bilstm(_) => 1,
        }
    }

    fn vocabulary_size(&self) -> usize {
        match self {
            Self::Bert(sizes) | Self::ModernBert(ModernBertConfig { sizes, .. }) => {
                sizes.vocabulary_size
            }
            Self::Bilstm(config) => config.vocabulary_size,
        }
    }

    fn head_count(&self) -> usize {
        match self {
            Self::Bert(sizes) | Self::ModernBert(ModernBertConfig { sizes, .. }) => {
                sizes.head_count
            }
            Self::Bilstm(_) => 1,
        }
    }

    pub(crate) fn max_window_size(&self) -> usize {
        match self {
            Self::Bert(sizes) | Self::ModernBert(ModernBertConfig { sizes, .. }) => {
                sizes.max_position_embeddings
            }
            Self::Bilstm(_) => MAX_TOKENS,
        }
    }
}

/// The sizes of a transformer encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BertConfig {
    /// The number of rows in the token embedding table.
    #[serde(rename = "vocabulary")]
    pub vocabulary_size: usize,
    /// The size of a hidden state.
    #[serde(rename = "width")]
    pub hidden_size: usize,
    /// The number of transformer layers.
    #[serde(rename = "layers")]
    pub layer_count: usize,
    /// The number of attention heads.
    #[serde(rename = "heads")]
    pub head_count: usize,
    /// The size of the hidden layer of a feed-forward block.
    #[serde(rename = "inner")]
    pub intermediate_size: usize,
    /// The number of position embeddings, which is the maximum window size in tokens.
    #[serde(rename = "positions")]
    pub max_position_embeddings: usize,
    /// The term that layer normalization adds to the variance.
    #[serde(rename = "epsilon")]
    pub layer_norm_eps: f32,
}

/// The sizes and the attention pattern of a ModernBERT encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModernBertConfig {
    /// The sizes that every transformer has.
    #[serde(flatten)]
    pub sizes: BertConfig,
    /// A layer has global attention if its index is a multiple of this, and otherwise local.
    pub global_layer_interval: NonZeroUsize,
    /// The maximum distance in tokens between a query and a key in a local layer.
    pub max_local_distance: usize,
    /// The base of the rotary embedding's frequencies in a global layer.
    pub global_rotary_base: f32,
    /// The base of the rotary embedding's frequencies in a local layer.
    pub local_rotary_base: f32,
}

/// The shape of a BiLSTM's word embedding table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WordEmbeddingConfig {
    /// The number of rows in the table.
    #[serde(rename = "vocabulary")]
    pub vocabulary_size: usize,
    /// The size of a word embedding.
    #[serde(rename = "width")]
    pub embedding_size: usize,
    /// Whether the embeddings are pretrained word vectors, which training does not update.
    #[serde(rename = "frozen")]
    pub is_frozen: bool,
}

/// The sizes of a transformer encoder that is trained from random weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScratchEncoderConfig {
    /// The size of a hidden state.
    #[serde(rename = "width")]
    pub hidden_size: usize,
    /// The number of transformer layers.
    #[serde(rename = "layers")]
    pub layer_count: usize,
    /// The number of attention heads.
    #[serde(rename = "heads")]
    pub head_count: usize,
}

/// The settings for splitting documents into windows and for scoring entity pairs.
///
/// `typed_markers`, `nearest_mentions`, `bilinear_block_size`, `bilinear_input_size` and
/// `published_windows` are for ATLOP and DREEAM only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackboneSettings {
    /// The maximum number of tokens in a window, including its start and end tokens.
    #[serde(rename = "window")]
    pub window_size: usize,
    /// The number of tokens that consecutive windows have in common.
    pub overlap: usize,
    /// Whether an embedding of the entity type is added to each mention's opening marker.
    pub typed_markers: bool,
    /// Whether the classifier also gets the two closest mentions of a pair, and their distance.
    pub nearest_mentions: bool,
    /// Whether the logits include a learned term for the two entity types, which is initialized
    /// from each relation's frequency between those types.
    pub type_prior: bool,
    /// The block size of the grouped bilinear classifier. It must divide the classifier's input
    /// size.
    #[serde(rename = "block")]
    pub bilinear_block_size: usize,
    /// The maximum number of relations that are predicted for one entity pair.
    pub max_labels: usize,
    /// The size of each input of the bilinear classifier. `None` is the encoder's hidden size.
    #[serde(rename = "side_width", skip_serializing_if = "Option::is_none")]
    pub bilinear_input_size: Option<usize>,
    /// Whether words are tokenized and windows are formed as in the published ATLOP implementation,
    /// which an imported checkpoint requires. `overlap` then has no effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub published_windows: bool,
    /// The size of an entity pair's vector in the pair grid. `None` is 128.
    #[serde(rename = "grid_width", skip_serializing_if = "Option::is_none")]
    pub grid_hidden_size: Option<usize>,
    /// The number of layers of the pair grid. `None` is 4.
    #[serde(rename = "grid_layers", skip_serializing_if = "Option::is_none")]
    pub grid_layer_count: Option<usize>,
}

impl BackboneConfig {
    /// Returns the number of logits of an entity pair: the threshold class and each relation.
    pub fn class_count(&self) -> usize {
        self.relations.len() + 1
    }

    /// Returns whether the scores depend on the entity types.
    pub fn uses_entity_types(&self) -> bool {
        self.settings.typed_markers
            || self.settings.type_prior
            || !self.architecture.uses_mention_markers()
    }

    /// Returns the id of the entity type `name`. All unknown types have the id
    /// `entity_types.len()`.
    pub(crate) fn get_type_id(&self, name: &str) -> u32 {
        let unknown_type_id = self.entity_types.len() as u32;
        self.entity_types.get_id(name).unwrap_or(unknown_type_id)
    }

    /// Checks that the sizes and settings are consistent, and that the encoder has an embedding for
    /// each of the tokenizer's `tokenizer_size` token ids.
    pub(crate) fn validate(&self, tokenizer_size: usize) -> Result<(), Error> {
        let vocabulary_size = self.encoder.vocabulary_size();
        if tokenizer_size > vocabulary_size {
            return Err(Error::Weights(format!(
                "the tokenizer has {tokenizer_size} tokens, but the encoder has {vocabulary_size}"
            )));
        }
        let hidden_size = self.encoder.hidden_size();
        let layer_count = self.encoder.layer_count();
        let head_count = self.encoder.head_count();
        let max_window_size = self.encoder.max_window_size();
        let has_lstm_encoder = matches!(self.encoder, EncoderSpec::Bilstm(_));
        let architecture = self.architecture;
        let window_size = self.settings.window_size;
        let overlap = self.settings.overlap;

        let message =
            if layer_count == 0 || hidden_size == 0 || !hidden_size.is_multiple_of(head_count) {
                format!(
                    "an encoder cannot have {layer_count} layers of width {hidden_size} with \
                 {head_count} heads"
                )
            } else if !(MIN_WINDOW_SIZE..=max_window_size).contains(&window_size) {
                format!(
                    "model.window is {window_size}, but this encoder takes {MIN_WINDOW_SIZE} to \
                 {max_window_size} tokens"
                )
            } else if overlap > (window_size - 2) / 2 {
                format!(
                    "model.overlap is {overlap}, more than half of a window of {window_size} tokens"
                )
            } else if self.settings.max_labels == 0 {
                "model.max_labels is 0, so nothing could be predicted".to_owned()
            } else if architecture == Architecture::Bilstm && !has_lstm_encoder {
                "the BiLSTM needs word vectors, not a transformer encoder".to_owned()
            } else if architecture.uses_mention_markers()
                && matches!(self.encoder, EncoderSpec::ModernBert(_))
            {
                format!(
                    "{architecture} pools attention weights, which a ModernBERT encoder does not \
                     supply; use the backbone pair-grid or gain, or another encoder"
                )
            } else if architecture != Architecture::Bilstm && has_lstm_encoder {
                format!("{architecture} needs a transformer encoder, not word vectors")
            } else {
                return Ok(());
            };
        Err(Error::Setting(message))
    }
}
