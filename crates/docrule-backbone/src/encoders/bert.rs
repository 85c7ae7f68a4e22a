//! The transformer encoder of BERT and RoBERTa, over concatenated windows without padding.

use candle_core::Tensor;
use docrule_kernels::{
    AttentionWindows, CsrMatrix, EncoderOptions, EncoderOutput, Init, Parameter, ParameterBuilder,
    Reduction, TransformerEncoder, TransformerLayer, start_tracking,
};

use super::encoder::{Encoder, EncoderRequest, ExtraEmbeddings, WindowEncoder};
use crate::{batch::Batch, config::BertConfig, context::ForwardContext, error::Error};

/// A trainable BERT, DistilBERT, RoBERTa or XLM-R encoder.
#[derive(Clone)]
pub struct BertEncoder {
    token_embeddings: Parameter,
    position_embeddings: Parameter,
    transformer: TransformerEncoder,
    hidden_size: usize,
    head_count: usize,
    frozen_layer_count: usize,
}

impl BertEncoder {
    pub fn new(config: &BertConfig, builder: &mut ParameterBuilder) -> Result<Self, Error> {
        let hidden_size = config.hidden_size;
        let mut create_embeddings = |name, embedding_count| {
            builder.create_parameter(name, &[embedding_count, hidden_size], Init::Normal(0.02))
        };
        let token_embeddings = create_embeddings("encoder.words", config.vocabulary_size)?;
        let position_embeddings =
            create_embeddings("encoder.positions", config.max_position_embeddings)?;
        let embedding_norm =
            builder.create_layer_norm("encoder.norm", hidden_size, config.layer_norm_eps)?;
        let layers = (0..config.layer_count)
            .map(|layer_index| create_layer(layer_index, config, builder))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            token_embeddings,
            position_embeddings,
            transformer: TransformerEncoder {
                embedding_norm,
                layers,
            },
            hidden_size,
            head_count: config.head_count,
            frozen_layer_count: 0,
        })
    }

    fn forward(
        &self,
        token_ids: &[u32],
        window_lengths: &[usize],
        request: &EncoderRequest,
        context: &mut ForwardContext,
    ) -> Result<EncoderOutput, Error> {
        let position_embeddings =
            self.embed_positions(window_lengths, request.extra_embeddings.as_ref(), context)?;
        let mut token_embeddings = self
            .token_embeddings
            .gather_rows(token_ids, self.trains_embeddings(context))?;
        if context.tracks_gradients && !self.trains_embeddings(context) {
            // The engine computes the gradients of the upper layers only if an input is tracked.
            token_embeddings = start_tracking(&token_embeddings)?;
        }
        let options = EncoderOptions {
            windows: &AttentionWindows {
                lengths: window_lengths.to_vec(),
                head_count: self.head_count,
            },
            averaged_layer_count: request.averaged_layer_count,
            pooling: request.attention_pooling,
            frozen_layer_count: self.frozen_layer_count,
        };
        let engine = context.engine;
        Ok(engine.encode(
            &self.transformer,
            [&token_embeddings, &position_embeddings],
            &options,
            &mut || context.next_encoder_dropout(),
        )?)
    }

    fn trains_embeddings(&self, context: &ForwardContext) -> bool {
        context.tracks_gradients && self.frozen_layer_count == 0
    }

    /// Returns, for each row, the sum of its position embedding and any of its `extra_embeddings`.
    fn embed_positions(
        &self,
        window_lengths: &[usize],
        extra_embeddings: Option<&ExtraEmbeddings>,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let max_length = window_lengths
            .iter()
            .max()
            .map_or(0, |&length| length as u32);
        let used_positions: Vec<_> = (0..max_length).collect();
        let position_table = self
            .position_embeddings
            .gather_rows(&used_positions, self.trains_embeddings(context))?;
        // The table of extra embeddings is appended to the `max_length` position embeddings.
        let mut tables = vec![position_table];
        tables
            .extend(extra_embeddings.map(|extra| extra.table.to_tensor(context.tracks_gradients)));

        let mut assignments = extra_embeddings
            .into_iter()
            .flat_map(|extra| &extra.assignments)
            .peekable();
        let window_positions = window_lengths.iter().flat_map(|&length| 0..length as u32);
        let mut lookup = CsrMatrix::default();
        for (position, row) in window_positions.zip(0..) {
            let extra_indices = std::iter::from_fn(|| {
                let (_, index) = assignments.next_if(|&&(assigned_row, _)| assigned_row == row)?;
                Some(max_length + index)
            });
            lookup.push_row([position].into_iter().chain(extra_indices));
        }
        context
            .engine
            .sparse_matmul(&Tensor::cat(&tables, 0)?, &lookup, Reduction::Sum)
    }
}

impl WindowEncoder for BertEncoder {
    fn compute_hidden_states(
        &self,
        token_ids: &[u32],
        window_lengths: &[usize],
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        let request = EncoderRequest::default();
        let output = self.forward(token_ids, window_lengths, &request, context)?;
        Ok(output.hidden_states)
    }
}

impl Encoder for BertEncoder {
    fn output_size(&self) -> usize {
        self.hidden_size
    }

    fn layer_count(&self) -> usize {
        self.transformer.layers.len()
    }

    fn set_frozen_layer_count(&mut self, layer_count: usize) -> Result<(), Error> {
        self.frozen_layer_count = layer_count;
        Ok(())
    }

    fn encode(
        &self,
        batch: &Batch,
        request: &EncoderRequest,
        context: &mut ForwardContext,
    ) -> Result<EncoderOutput, Error> {
        self.forward(&batch.token_ids, &batch.window_lengths, request, context)
    }

    fn compute_early_states(
        &self,
        batch: &Batch,
        layer_count: usize,
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        // The clone shares its parameters with `self`.
        let mut truncated = self.clone();
        truncated.transformer.layers.truncate(layer_count);
        truncated.compute_hidden_states(&batch.token_ids, &batch.window_lengths, context)
    }
}

fn create_layer(
    layer_index: usize,
    config: &BertConfig,
    builder: &mut ParameterBuilder,
) -> Result<TransformerLayer, Error> {
    let &BertConfig {
        hidden_size,
        intermediate_size,
        layer_norm_eps,
        ..
    } = config;
    let qualify = |name| format!("encoder.{layer_index}.{name}");
    Ok(TransformerLayer {
        qkv: builder.create_linear(&qualify("qkv"), hidden_size, 3 * hidden_size)?,
        attention_output: builder.create_linear(&qualify("mix"), hidden_size, hidden_size)?,
        attention_norm: builder.create_layer_norm(
            &qualify("mix_norm"),
            hidden_size,
            layer_norm_eps,
        )?,
        intermediate: builder.create_linear(&qualify("expand"), hidden_size, intermediate_size)?,
        output: builder.create_linear(&qualify("contract"), intermediate_size, hidden_size)?,
        output_norm: builder.create_layer_norm(
            &qualify("contract_norm"),
            hidden_size,
            layer_norm_eps,
        )?,
    })
}
