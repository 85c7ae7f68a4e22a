//! The layers of a BERT-style transformer encoder, as one op.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};

use super::{layer_norm::LayerNorm, linear::Linear, residual::ResidualBlock};
use crate::{
    engine::Engine,
    ops::{attention::AttentionWindows, dropout::Dropout, pooled_attention::AttentionPooling},
    parameter::start_tracking,
};

/// The parameters of a BERT-style encoder, without its embedding tables.
#[derive(Clone, Debug)]
pub struct TransformerEncoder {
    /// The layer normalization of the sum of the embeddings.
    pub embedding_norm: LayerNorm,
    /// The layers, in order of application.
    pub layers: Vec<TransformerLayer>,
}

/// One post-normalization layer of a [`TransformerEncoder`].
#[derive(Clone, Debug)]
pub struct TransformerLayer {
    /// The query, key and value projections, concatenated into one layer.
    pub qkv: Linear,
    /// The projection of the concatenated outputs of the attention heads.
    pub attention_output: Linear,
    /// The layer normalization after the attention block.
    pub attention_norm: LayerNorm,
    /// The feed-forward block's first layer, from `hidden_size` to `intermediate_size`.
    pub intermediate: Linear,
    /// The feed-forward block's second layer, from `intermediate_size` to `hidden_size`.
    pub output: Linear,
    /// The layer normalization after the feed-forward block.
    pub output_norm: LayerNorm,
}

/// The attention windows of [`Engine::encode`], and the outputs that it computes.
pub struct EncoderOptions<'a> {
    /// The windows of rows that attention is restricted to.
    pub windows: &'a AttentionWindows,
    /// The number of final layers whose outputs are averaged.
    pub averaged_layer_count: usize,
    /// The attention weights to return, if any.
    pub pooling: Option<&'a AttentionPooling>,
    /// The number of initial layers that run forward only. If it is positive, neither they, nor the
    /// embedding normalization, nor the embeddings get a gradient. The other layers still do, if an
    /// embedding is tracked.
    pub frozen_layer_count: usize,
}

/// The outputs of [`Engine::encode`], averaged over the final layers.
pub struct EncoderOutput {
    /// The hidden states, of shape `[rows, hidden_size]`.
    pub hidden_states: Tensor,
    /// The result of [`Engine::pool_attention`], if [`EncoderOptions::pooling`] is set.
    pub pooled_attention: Option<Tensor>,
}

impl Engine {
    /// Runs `encoder` on the sum of two `embeddings`, each of shape `[rows, hidden_size]`.
    ///
    /// `next_dropout` is called once for the embeddings, and then three times for each layer.
    ///
    /// # Errors
    ///
    /// Fails if the shapes of the embeddings, the parameters, the windows or the pooling do not match,
    /// or if `averaged_layer_count` is 0 or exceeds the number of layers.
    pub fn encode(
        self,
        encoder: &TransformerEncoder,
        embeddings: [&Tensor; 2],
        options: &EncoderOptions,
        next_dropout: &mut dyn FnMut() -> Dropout,
    ) -> Result<EncoderOutput> {
        let [first_embedding, second_embedding] = embeddings;
        let (row_count, hidden_size) = first_embedding.dims2()?;
        let EncoderOptions {
            windows,
            averaged_layer_count,
            pooling,
            frozen_layer_count,
        } = *options;
        let layer_count = encoder.layers.len();
        windows.check_shape(row_count, 3 * hidden_size)?;
        if let Some(pooling) = pooling {
            pooling.check_indices(row_count)?;
        }
        if !(1..=layer_count).contains(&averaged_layer_count) {
            bail!(
                "averaged_layer_count is {averaged_layer_count}, but must be from 1 to the encoder's {layer_count} layers"
            );
        }
        if first_embedding.dims() != second_embedding.dims() {
            bail!(
                "the embeddings have different shapes, {:?} and {:?}",
                first_embedding.shape(),
                second_embedding.shape()
            );
        }
        encoder.check_shapes(hidden_size)?;
        dispatch_to_cuda!(
            self == Self::Bf16 && cuda::supports_encoder(encoder, hidden_size, windows.head_count),
            cuda::encode(encoder, embeddings, options, next_dropout)
        );

        let requires_grad = first_embedding.track_op() || second_embedding.track_op();
        let [first_embedding, second_embedding] =
            &embeddings.map(|embedding| match frozen_layer_count {
                0 => embedding.clone(),
                _ => embedding.detach(),
            });
        let embedding_block = ResidualBlock {
            intermediate: None,
            output: None,
            norm: encoder.embedding_norm.clone(),
        };
        let normalized = self.apply_residual_block(
            &embedding_block,
            first_embedding,
            second_embedding,
            Dropout::default(),
        )?;
        let mut hidden = self.dropout(&normalized, next_dropout())?;
        let mut layer_states = Vec::new();
        let mut layer_attentions = Vec::new();
        for (index, layer) in encoder.layers.iter().enumerate() {
            let qkv = self.linear(&hidden, &layer.qkv)?;
            let context = self.attention(&qkv, windows, next_dropout())?;
            hidden = self.apply_residual_block(
                &layer.build_attention_block(),
                &context,
                &hidden,
                next_dropout(),
            )?;
            hidden = self.apply_residual_block(
                &layer.build_feed_forward_block(),
                &hidden,
                &hidden,
                next_dropout(),
            )?;
            if requires_grad && index + 1 == frozen_layer_count {
                hidden = start_tracking(&hidden)?;
            }
            if index + averaged_layer_count >= layer_count {
                layer_states.push(hidden.clone());
                if let Some(pooling) = pooling {
                    layer_attentions.push(self.pool_attention(&qkv, windows, pooling)?);
                }
            }
        }
        let pooled_attention = pooling
            .map(|_| compute_mean(&layer_attentions))
            .transpose()?;
        Ok(EncoderOutput {
            hidden_states: compute_mean(&layer_states)?,
            pooled_attention,
        })
    }
}

impl TransformerEncoder {
    fn check_shapes(&self, hidden_size: usize) -> Result<()> {
        self.embedding_norm.check_width(hidden_size)?;
        self.layers
            .iter()
            .try_for_each(|layer| layer.check_shapes(hidden_size))
    }
}

impl TransformerLayer {
    fn check_shapes(&self, hidden_size: usize) -> Result<()> {
        let qkv_size = self.qkv.infer_output_size(hidden_size)?;
        let attention_size = self.attention_output.infer_output_size(hidden_size)?;
        let intermediate_size = self.intermediate.infer_output_size(hidden_size)?;
        let output_size = self.output.infer_output_size(intermediate_size)?;
        if qkv_size != 3 * hidden_size
            || attention_size != hidden_size
            || output_size != hidden_size
        {
            bail!(
                "the transformer layer of {} does not preserve the hidden size {hidden_size}",
                self.qkv.weight.name()
            );
        }
        self.attention_norm.check_width(hidden_size)?;
        self.output_norm.check_width(hidden_size)
    }

    fn build_attention_block(&self) -> ResidualBlock {
        ResidualBlock {
            intermediate: None,
            output: Some(self.attention_output.clone()),
            norm: self.attention_norm.clone(),
        }
    }

    fn build_feed_forward_block(&self) -> ResidualBlock {
        ResidualBlock {
            intermediate: Some(self.intermediate.clone()),
            output: Some(self.output.clone()),
            norm: self.output_norm.clone(),
        }
    }
}

/// Returns the element-wise mean of one or more `tensors`.
fn compute_mean(tensors: &[Tensor]) -> Result<Tensor> {
    let sum = tensors[1..]
        .iter()
        .try_fold(tensors[0].clone(), |sum, tensor| sum + tensor)?;
    if tensors.len() == 1 {
        Ok(sum)
    } else {
        sum / tensors.len() as f64
    }
}
