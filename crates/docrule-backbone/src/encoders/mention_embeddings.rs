//! The coreference and entity type embeddings that the BiLSTM and GAIN give each mention.

use candle_core::Tensor;
use docrule_kernels::{CsrMatrix, Init, Parameter, ParameterBuilder, Reduction};

use crate::{context::ForwardContext, error::Error, tokenization::MentionSpan};

/// The size of each of the two embeddings.
const EMBEDDING_SIZE: usize = 20;

/// The number of coreference embeddings. An entity's index among them is its appearance rank
/// modulo this number.
const COREFERENCE_EMBEDDING_COUNT: u32 = 128;

/// An embedding of a mention's entity, concatenated with an embedding of its entity type.
pub struct MentionEmbeddings {
    /// The coreference embeddings, followed by one embedding for each entity type.
    table: Parameter,
}

impl MentionEmbeddings {
    /// The size of a row from [`MentionEmbeddings::forward`].
    pub const OUTPUT_SIZE: usize = 2 * EMBEDDING_SIZE;

    pub fn new(type_count: usize, builder: &mut ParameterBuilder) -> Result<Self, Error> {
        let shape = [
            COREFERENCE_EMBEDDING_COUNT as usize + type_count,
            EMBEDDING_SIZE,
        ];
        let table = builder.create_parameter("head.tags", &shape, Init::Normal(0.3))?;
        Ok(Self { table })
    }

    /// Returns a row for each of `mentions`. Both embeddings are zeros for `None`, and the type
    /// embedding is zeros for an unknown entity type.
    pub(crate) fn forward(
        &self,
        mentions: &[Option<&MentionSpan>],
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let mut lookup = CsrMatrix::default();
        for mention in mentions {
            lookup.push_row(
                mention.map(|mention| mention.appearance_rank % COREFERENCE_EMBEDDING_COUNT),
            );
            let typed_mention = mention.filter(|mention| mention.is_type_known);
            lookup.push_row(
                typed_mention.map(|mention| COREFERENCE_EMBEDDING_COUNT + mention.type_id),
            );
        }
        let table = self.table.to_tensor(context.tracks_gradients);
        let embeddings = context
            .engine
            .sparse_matmul(&table, &lookup, Reduction::Sum)?;
        embeddings.reshape(((), Self::OUTPUT_SIZE))
    }
}
