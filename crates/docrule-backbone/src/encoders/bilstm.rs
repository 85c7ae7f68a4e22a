//! The bidirectional LSTM encoder of the DocRED paper (Yao et al., 2019).

use candle_core::{DType, Tensor};
use docrule_kernels::{BidirectionalLstm, EncoderOutput, Init, Linear, Parameter};

use super::{
    encoder::{Encoder, EncoderRequest},
    mention_embeddings::MentionEmbeddings,
};
use crate::{
    batch::Batch, builders::ParameterBuilders, config::WordEmbeddingConfig,
    context::ForwardContext, error::Error, tokenization::MentionSpan,
};

/// The size of each direction's hidden state, and of the encoder's output.
const HIDDEN_SIZE: usize = 128;

/// The size of the pre-activations of the four gates in both directions.
const GATES_SIZE: usize = 2 * 4 * HIDDEN_SIZE;

/// A bidirectional LSTM over word and mention embeddings, followed by a linear layer and a ReLU.
pub struct BilstmEncoder {
    word_embeddings: Parameter,
    has_frozen_embeddings: bool,
    mention_embeddings: MentionEmbeddings,
    input_projection: Linear,
    lstm: BidirectionalLstm,
    output_projection: Linear,
}

impl BilstmEncoder {
    /// Creates an encoder for `type_count` entity types. Its trainable parameters belong to the
    /// head's group, because none of them is pretrained.
    pub fn new(
        config: &WordEmbeddingConfig,
        type_count: usize,
        builders: &mut ParameterBuilders,
    ) -> Result<Self, Error> {
        let builder = &mut builders.head;
        let table_shape = [config.vocabulary_size, config.embedding_size];
        let word_embeddings = if config.is_frozen {
            builders
                .encoder
                .create_frozen_parameter("encoder.words", &table_shape)?
        } else {
            builder.create_parameter("head.words", &table_shape, Init::Normal(0.3))?
        };
        let input_size = config.embedding_size + MentionEmbeddings::OUTPUT_SIZE;
        Ok(Self {
            word_embeddings,
            has_frozen_embeddings: config.is_frozen,
            mention_embeddings: MentionEmbeddings::new(type_count, builder)?,
            input_projection: builder.create_linear("head.gates", input_size, GATES_SIZE)?,
            lstm: BidirectionalLstm {
                recurrent_weight: builder.create_parameter(
                    "head.recurrent",
                    &[GATES_SIZE, HIDDEN_SIZE],
                    Init::FanInUniform(HIDDEN_SIZE),
                )?,
                initial_state: builder.create_parameter(
                    "head.initial",
                    &[2, 2 * HIDDEN_SIZE],
                    Init::Constant(0.0),
                )?,
            },
            output_projection: builder.create_linear(
                "head.narrow",
                2 * HIDDEN_SIZE,
                HIDDEN_SIZE,
            )?,
        })
    }
}

impl Encoder for BilstmEncoder {
    fn output_size(&self) -> usize {
        HIDDEN_SIZE
    }

    fn layer_count(&self) -> usize {
        1
    }

    fn set_frozen_layer_count(&mut self, layer_count: usize) -> Result<(), Error> {
        if layer_count > 0 {
            let message =
                "training.frozen_layers must be 0 for the BiLSTM, which has no pretrained layers";
            return Err(Error::Setting(message.to_owned()));
        }
        Ok(())
    }

    fn encode(
        &self,
        batch: &Batch,
        request: &EncoderRequest,
        context: &mut ForwardContext,
    ) -> Result<EncoderOutput, Error> {
        if request.attention_pooling.is_some() || request.extra_embeddings.is_some() {
            let message = "a BiLSTM encoder has no attention weights and no typed markers";
            return Err(Error::Setting(message.to_owned()));
        }
        let engine = context.head_engine();
        let trains_words = context.tracks_gradients && !self.has_frozen_embeddings;
        let embeddings = [
            self.word_embeddings
                .gather_rows(&batch.token_ids, trains_words)?,
            self.mention_embeddings
                .forward(&find_row_mentions(batch), context)?,
        ];
        let inputs = Tensor::cat(&embeddings, 1)?;
        // All rows have the same dropout mask.
        let ones = Tensor::ones((1, inputs.dim(1)?), DType::F32, inputs.device())?;
        let inputs = inputs.broadcast_mul(&engine.dropout(&ones, context.next_head_dropout())?)?;
        let gate_inputs = engine.linear(&inputs, &self.input_projection)?;
        let states = engine.bidirectional_lstm(&gate_inputs, &self.lstm, &batch.window_lengths)?;
        Ok(EncoderOutput {
            hidden_states: engine.linear(&states, &self.output_projection)?.relu()?,
            pooled_attention: None,
        })
    }

    /// Returns the word embeddings, because the LSTM's states depend on the mentions.
    fn compute_early_states(
        &self,
        batch: &Batch,
        _layer_count: usize,
        _context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        Ok(self.word_embeddings.gather_rows(&batch.token_ids, false)?)
    }
}

/// Returns the mention that contains each row of `batch`. Where mentions overlap, it is the one
/// whose entity has the highest appearance rank.
fn find_row_mentions<'a>(batch: &Batch<'a>) -> Vec<Option<&'a MentionSpan>> {
    let mut mentions: Vec<_> = batch.iter_mentions().collect();
    mentions.sort_by_key(|(_, mention)| mention.appearance_rank);
    let mut row_mentions = vec![None; batch.token_ids.len()];
    for (document, mention) in mentions {
        for row in mention
            .positions
            .clone()
            .flat_map(|position| document.iter_rows(position))
        {
            row_mentions[row as usize] = Some(mention);
        }
    }
    row_mentions
}
