//! The pair-grid head. It keeps a vector, called a *cell*, for each ordered entity pair, and its
//! layers update every cell from the others in the way that inverse and chain rules would.

mod cells;
mod layer;
mod mention_pairs;

use docrule_kernels::{Dropout, Init, LayerNorm, Linear, ParameterBuilder};

use self::{
    cells::CellEmbedder,
    layer::{GridIndex, GridLayer, LAYER_NORM_EPS},
};
use super::head::{PairScorer, RelationHead};
use crate::{
    batch::Batch,
    config::BackboneConfig,
    context::ForwardContext,
    encoders::{Encoder, EncoderRequest},
    error::Error,
};

/// The maximum number of entities in a training document. The backward pass needs every layer's
/// activations for every pair.
const MAX_TRAINING_ENTITIES: usize = 300;

const DEFAULT_CELL_SIZE: usize = 128;
const DEFAULT_LAYER_COUNT: usize = 4;

/// The initial output bias of every relation. Adam moves a bias by about one learning rate in a
/// step, which is too slow to reach the log-odds of a rare relation from 0.
const INITIAL_RELATION_BIAS: f32 = -7.0;

pub struct PairGridHead {
    cell_embedder: CellEmbedder,
    layers: Vec<GridLayer>,
    output_norm: LayerNorm,
    output_hidden: Linear,
    output: Linear,
}

impl PairGridHead {
    pub fn new(
        config: &BackboneConfig,
        hidden_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let cell_size = config
            .settings
            .grid_hidden_size
            .unwrap_or(DEFAULT_CELL_SIZE);
        let layer_count = config
            .settings
            .grid_layer_count
            .unwrap_or(DEFAULT_LAYER_COUNT);
        let class_count = config.class_count();
        let mut initial_bias = vec![INITIAL_RELATION_BIAS; class_count];
        // The threshold class starts at 0.
        initial_bias[0] = 0.0;
        Ok(Self {
            cell_embedder: CellEmbedder::new(
                config.entity_types.len(),
                hidden_size,
                cell_size,
                builder,
            )?,
            layers: (0..layer_count)
                .map(|layer_index| GridLayer::new(layer_index, cell_size, builder))
                .collect::<Result<_, _>>()?,
            output_norm: builder.create_layer_norm(
                "head.output_norm",
                cell_size,
                LAYER_NORM_EPS,
            )?,
            output_hidden: builder.create_linear("head.output_hidden", cell_size, 2 * cell_size)?,
            output: Linear {
                weight: builder.create_parameter(
                    "head.output.weight",
                    &[class_count, 2 * cell_size],
                    Init::FanInUniform(2 * cell_size),
                )?,
                bias: builder.create_parameter(
                    "head.output.bias",
                    &[class_count],
                    Init::Values(&initial_bias),
                )?,
            },
        })
    }
}

impl RelationHead for PairGridHead {
    fn create_scorer(
        &self,
        encoder: &dyn Encoder,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> Result<PairScorer<'_>, Error> {
        let engine = context.head_engine();
        let output = encoder.encode(batch, &EncoderRequest::default(), context)?;
        let mut cells = self
            .cell_embedder
            .forward(&output.hidden_states, batch, context)?;
        let index = GridIndex::new(batch);
        for layer in &self.layers {
            cells = layer.forward(&cells, &index, context)?;
        }
        let hidden = engine.linear(
            &engine.layer_norm(&cells, &self.output_norm)?,
            &self.output_hidden,
        )?;
        let hidden = engine.gelu(&hidden, Dropout::default())?;
        PairScorer::from_logits(engine.linear(&hidden, &self.output)?)
    }

    fn max_training_entity_count(&self) -> usize {
        MAX_TRAINING_ENTITIES
    }
}
