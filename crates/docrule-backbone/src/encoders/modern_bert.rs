//! ModernBERT (Warner et al., 2024), over concatenated windows without padding.
//!
//! It normalizes before each block, and has rotary position embeddings, local attention in most
//! layers, a GeGLU feed-forward block and no biases.
//!
//! Its matmuls use at least 16 bits. In int8, the hidden states of ModernBERT-base are off by 10%.

use candle_core::Tensor;
use docrule_kernels::{
    AttentionWindows, EncoderOutput, Init, LayerNorm, Linear, Parameter, ParameterBuilder,
    RotaryEmbedding, start_tracking,
};

use super::encoder::{Encoder, EncoderRequest, WindowEncoder};
use crate::{
    batch::Batch,
    config::{BertConfig, ModernBertConfig},
    context::ForwardContext,
    error::Error,
};

/// A trainable ModernBERT encoder.
pub struct ModernBertEncoder {
    config: ModernBertConfig,
    token_embeddings: Parameter,
    embedding_norm: LayerNorm,
    layers: Vec<Layer>,
    final_norm: LayerNorm,
    frozen_layer_count: usize,
}

struct Layer {
    /// `None` in the first layer, whose input is already normalized.
    attention_norm: Option<LayerNorm>,
    qkv: Linear,
    attention_output: Linear,
    feed_forward_norm: LayerNorm,
    /// The projection to which GeGLU applies the GELU.
    intermediate: Linear,
    /// The projection that multiplies the GELU's output.
    gate: Linear,
    output: Linear,
}

/// The inputs that all global layers, or all local layers, share in one forward pass.
struct AttentionPattern<'a> {
    windows: &'a AttentionWindows,
    rotary_embedding: RotaryEmbedding,
    /// `None` for global attention.
    max_distance: Option<usize>,
}

impl ModernBertEncoder {
    pub fn new(config: &ModernBertConfig, builder: &mut ParameterBuilder) -> Result<Self, Error> {
        let sizes = &config.sizes;
        let table_shape = [sizes.vocabulary_size, sizes.hidden_size];
        Ok(Self {
            config: config.clone(),
            token_embeddings: builder.create_parameter(
                "encoder.words",
                &table_shape,
                Init::Normal(0.02),
            )?,
            embedding_norm: create_norm("encoder.norm", sizes, builder)?,
            layers: (0..sizes.layer_count)
                .map(|layer_index| Layer::new(layer_index, sizes, builder))
                .collect::<Result<_, _>>()?,
            final_norm: create_norm("encoder.final_norm", sizes, builder)?,
            frozen_layer_count: 0,
        })
    }

    /// Applies the first `layer_count` layers, and then the final normalization.
    fn forward(
        &self,
        token_ids: &[u32],
        window_lengths: &[usize],
        layer_count: usize,
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        let engine = context.engine.with_min_16_bits();
        let config = &self.config;
        let trains_embeddings = context.tracks_gradients && self.frozen_layer_count == 0;
        let embeddings = self
            .token_embeddings
            .gather_rows(token_ids, trains_embeddings)?;
        let windows = &AttentionWindows {
            lengths: window_lengths.to_vec(),
            head_count: config.sizes.head_count,
        };
        let head_size = config
            .sizes
            .hidden_size
            .checked_div(windows.head_count)
            .unwrap_or(0);
        let create_pattern = |base, max_distance| -> Result<_, Error> {
            Ok(AttentionPattern {
                windows,
                rotary_embedding: RotaryEmbedding::new(
                    windows,
                    head_size,
                    base,
                    embeddings.device(),
                )?,
                max_distance,
            })
        };
        let global_pattern = create_pattern(config.global_rotary_base, None)?;
        let local_pattern =
            create_pattern(config.local_rotary_base, Some(config.max_local_distance))?;

        let normalized = engine.layer_norm(&embeddings, &self.embedding_norm)?;
        let mut hidden = engine.dropout(&normalized, context.next_encoder_dropout())?;
        for (layer_index, layer) in self.layers.iter().enumerate().take(layer_count) {
            let is_global = layer_index % config.global_layer_interval == 0;
            let pattern = if is_global {
                &global_pattern
            } else {
                &local_pattern
            };
            hidden = layer.apply_attention_block(&hidden, pattern, context)?;
            hidden = layer.apply_feed_forward_block(&hidden, context)?;
            if context.tracks_gradients && layer_index + 1 == self.frozen_layer_count {
                hidden = start_tracking(&hidden)?;
            }
        }
        Ok(engine.layer_norm(&hidden, &self.final_norm)?)
    }
}

impl Layer {
    fn new(
        layer_index: usize,
        sizes: &BertConfig,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let &BertConfig {
            hidden_size,
            intermediate_size,
            ..
        } = sizes;
        let qualify = |name| format!("encoder.{layer_index}.{name}");
        let create_linear = |name, input_size, output_size, builder: &mut ParameterBuilder| {
            builder.create_linear_without_bias(&qualify(name), input_size, output_size)
        };
        Ok(Self {
            attention_norm: (layer_index > 0)
                .then(|| create_norm(&qualify("attention_norm"), sizes, builder))
                .transpose()?,
            qkv: create_linear("qkv", hidden_size, 3 * hidden_size, builder)?,
            attention_output: create_linear("attention_output", hidden_size, hidden_size, builder)?,
            feed_forward_norm: create_norm(&qualify("feed_forward_norm"), sizes, builder)?,
            intermediate: create_linear("intermediate", hidden_size, intermediate_size, builder)?,
            gate: create_linear("gate", hidden_size, intermediate_size, builder)?,
            output: create_linear("output", intermediate_size, hidden_size, builder)?,
        })
    }

    fn apply_attention_block(
        &self,
        hidden: &Tensor,
        pattern: &AttentionPattern,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.engine.with_min_16_bits();
        let normalized = match &self.attention_norm {
            Some(norm) => engine.layer_norm(hidden, norm)?,
            None => hidden.clone(),
        };
        let qkv = engine.linear(&normalized, &self.qkv)?;
        let qkv = engine.apply_rotary_embedding(&qkv, &pattern.rotary_embedding)?;
        let dropout = context.next_encoder_dropout();
        let attended =
            engine.local_attention(&qkv, pattern.windows, pattern.max_distance, dropout)?;
        let branch = engine.linear(&attended, &self.attention_output)?;
        hidden + engine.dropout(&branch, context.next_encoder_dropout())?
    }

    fn apply_feed_forward_block(
        &self,
        hidden: &Tensor,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.engine.with_min_16_bits();
        let normalized = engine.layer_norm(hidden, &self.feed_forward_norm)?;
        let intermediate = engine.linear(&normalized, &self.intermediate)?;
        // The dropout of a product equals that of one of its factors.
        let activations = engine.gelu(&intermediate, context.next_encoder_dropout())?;
        let gated = (activations * engine.linear(&normalized, &self.gate)?)?;
        hidden + engine.linear(&gated, &self.output)?
    }
}

fn create_norm(
    name: &str,
    sizes: &BertConfig,
    builder: &mut ParameterBuilder,
) -> Result<LayerNorm, Error> {
    Ok(builder.create_layer_norm_without_bias(name, sizes.hidden_size, sizes.layer_norm_eps)?)
}

impl WindowEncoder for ModernBertEncoder {
    fn compute_hidden_states(
        &self,
        token_ids: &[u32],
        window_lengths: &[usize],
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        self.forward(token_ids, window_lengths, self.layers.len(), context)
    }
}

impl Encoder for ModernBertEncoder {
    fn output_size(&self) -> usize {
        self.config.sizes.hidden_size
    }

    fn layer_count(&self) -> usize {
        self.layers.len()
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
        if request.attention_pooling.is_some()
            || request.extra_embeddings.is_some()
            || request.averaged_layer_count != 1
        {
            let message = "a ModernBERT encoder returns only its last layer's hidden states";
            return Err(Error::Setting(message.to_owned()));
        }
        Ok(EncoderOutput {
            hidden_states: self.compute_hidden_states(
                &batch.token_ids,
                &batch.window_lengths,
                context,
            )?,
            pooled_attention: None,
        })
    }

    fn compute_early_states(
        &self,
        batch: &Batch,
        layer_count: usize,
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        self.forward(
            &batch.token_ids,
            &batch.window_lengths,
            layer_count,
            context,
        )
    }
}
