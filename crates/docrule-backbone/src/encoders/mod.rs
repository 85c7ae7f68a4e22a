//! Encoders, which compute a hidden state for each token of a batch.
//!
//! To add an encoder, implement [`Encoder`], and add a variant to [`EncoderSpec`] and to
//! [`create_encoder`]. The relation heads depend only on the trait.

mod bert;
mod bilstm;
mod encoder;
mod mention_embeddings;
mod modern_bert;

pub(crate) use bert::BertEncoder;
use bilstm::BilstmEncoder;
pub use encoder::WindowEncoder;
pub(crate) use encoder::{Encoder, EncoderRequest, ExtraEmbeddings, is_frozen_parameter};
pub(crate) use mention_embeddings::MentionEmbeddings;
pub(crate) use modern_bert::ModernBertEncoder;

use crate::{
    builders::ParameterBuilders,
    config::{BackboneConfig, EncoderSpec},
    error::Error,
};

/// Creates the encoder that `config` describes.
pub(crate) fn create_encoder(
    config: &BackboneConfig,
    builders: &mut ParameterBuilders,
) -> Result<Box<dyn Encoder>, Error> {
    Ok(match &config.encoder {
        EncoderSpec::Bert(bert_config) => {
            Box::new(BertEncoder::new(bert_config, &mut builders.encoder)?)
        }
        EncoderSpec::ModernBert(modern_config) => Box::new(ModernBertEncoder::new(
            modern_config,
            &mut builders.encoder,
        )?),
        EncoderSpec::Bilstm(embedding_config) => {
            let type_count = config.entity_types.len();
            Box::new(BilstmEncoder::new(embedding_config, type_count, builders)?)
        }
    })
}
