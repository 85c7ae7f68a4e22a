//! Relation heads, which compute the logits of entity pairs from an encoder's output.
//!
//! To add a head, implement [`RelationHead`], and add a variant to [`Architecture`] and to
//! [`create_head`].

mod atlop;
mod bilinear;
mod gain;
mod head;
mod marker_attention;
mod nearest_mentions;
mod pair_grid;
mod type_prior;

use docrule_kernels::ParameterBuilder;
pub use head::HeadOutput;
pub(crate) use head::{PairScorer, RelationHead};
pub(crate) use type_prior::TypePrior;

use self::{
    atlop::{AtlopHead, AtlopVariant},
    bilinear::BilinearHead,
    gain::GainHead,
    pair_grid::PairGridHead,
};
use crate::{architecture::Architecture, config::BackboneConfig, encoders::Encoder, error::Error};

/// Creates the head of `config.architecture`, sized for the output of `encoder`.
pub(crate) fn create_head(
    config: &BackboneConfig,
    encoder: &dyn Encoder,
    builder: &mut ParameterBuilder,
) -> Result<Box<dyn RelationHead>, Error> {
    let hidden_size = encoder.output_size();
    Ok(match config.architecture {
        Architecture::Bilstm => Box::new(BilinearHead::new(config, hidden_size, builder)?),
        Architecture::Gain => Box::new(GainHead::new(config, hidden_size, builder)?),
        Architecture::Atlop => Box::new(AtlopHead::new(
            config,
            AtlopVariant::ATLOP,
            hidden_size,
            builder,
        )?),
        Architecture::Dreeam => Box::new(AtlopHead::new(
            config,
            AtlopVariant::DREEAM,
            hidden_size,
            builder,
        )?),
        Architecture::PairGrid => Box::new(PairGridHead::new(config, hidden_size, builder)?),
    })
}
