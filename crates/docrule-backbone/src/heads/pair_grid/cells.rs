//! Computes the initial cell of each ordered entity pair from the encoder's hidden states.
//!
//! A *cell* is the vector that represents one ordered pair in a document's grid of head entities by
//! tail entities. `row_states` has a hidden state for each token of each encoder window.
//! `position_states` has one for each token of each document, averaged where windows overlap.

use candle_core::Tensor;
use docrule_data::ordered_pairs;
use docrule_kernels::{
    CsrMatrix, Engine, Init, LayerNorm, Linear, Parameter, ParameterBuilder, Reduction,
};

use super::{
    layer::LAYER_NORM_EPS,
    mention_pairs::{DISTANCE_FEATURE_COUNT, NearbyMentionPairs},
};
use crate::{
    batch::Batch,
    context::ForwardContext,
    error::Error,
    heads::nearest_mentions::{DISTANCE_BUCKET_COUNT, find_nearest_mentions, get_distance_bucket},
};

const TYPE_EMBEDDING_SIZE: usize = 64;
const MENTION_COUNT_EMBEDDING_SIZE: usize = 32;

/// An entity's number of mentions is clamped to this value before it is embedded.
const MAX_MENTION_COUNT: usize = 8;

/// A distance in sentences is clamped to this value before it is embedded.
const MAX_SENTENCE_DISTANCE: usize = 7;

/// Computes additive and multiplicative features for ordered pairs of entities or of mentions.
struct PairProjection {
    /// Maps an input to its additive term as the head, and as the tail.
    terms: Linear,
    /// Maps an input to its multiplicative factor as the head, and as the tail.
    factors: Linear,
}

/// The output of a [`PairProjection`], with one row for each pair.
struct PairFeatures {
    /// The sum of the head's term and the tail's term.
    sum: Tensor,
    /// The element-wise product of the head's factor and the tail's factor.
    product: Tensor,
}

impl PairProjection {
    /// Computes the features of `pairs`, each of which is a head's and a tail's row in `inputs`.
    fn forward(
        &self,
        inputs: &Tensor,
        pairs: &[[u32; 2]],
        engine: Engine,
    ) -> candle_core::Result<PairFeatures> {
        // Rows `2 * i` and `2 * i + 1` of a projection are input `i` as the head and as the tail.
        let project = |layer| {
            engine
                .linear(inputs, layer)?
                .reshape((2 * inputs.dim(0)?, ()))
        };
        let pair_rows = pairs.iter().map(|&[head, tail]| [2 * head, 2 * tail + 1]);
        let term_selection = pair_rows.clone().collect();
        let sum = engine.sparse_matmul(&project(&self.terms)?, &term_selection, Reduction::Sum)?;
        let factors = project(&self.factors)?;
        let gather_factors = |pair_slot: usize| {
            let selection = CsrMatrix::from_indices(pair_rows.clone().map(|rows| rows[pair_slot]));
            engine.sparse_matmul(&factors, &selection, Reduction::Sum)
        };
        let product = (gather_factors(0)? * gather_factors(1)?)?;
        Ok(PairFeatures { sum, product })
    }
}

/// Computes each cell as the sum of an embedding of its two entities, and the element-wise maximum
/// of the embeddings of its nearby mention pairs.
pub struct CellEmbedder {
    hidden_state_norm: LayerNorm,
    /// The last row represents all unknown entity types.
    type_embeddings: Parameter,
    mention_count_embeddings: Parameter,

    entity_projection: PairProjection,
    entity_product: Linear,
    /// The buckets of distance in tokens, followed by the distances in sentences.
    entity_distance_embeddings: Parameter,
    entity_output: Linear,

    mention_projection: PairProjection,
    /// Projects the mean hidden state of the tokens between two mentions.
    gap_projection: Linear,
    mention_distance_embeddings: Parameter,
    mention_output: Linear,
}

impl CellEmbedder {
    pub fn new(
        type_count: usize,
        hidden_size: usize,
        cell_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let mention_size = hidden_size + TYPE_EMBEDDING_SIZE;
        let entity_size = 2 * mention_size + MENTION_COUNT_EMBEDDING_SIZE;
        let entity_distance_count = DISTANCE_BUCKET_COUNT + MAX_SENTENCE_DISTANCE + 1;
        let mut create_table = |name: &str, shape: [usize; 2], standard_deviation| {
            builder.create_parameter(name, &shape, Init::Normal(standard_deviation))
        };
        Ok(Self {
            type_embeddings: create_table(
                "head.types",
                [type_count + 1, TYPE_EMBEDDING_SIZE],
                1.0,
            )?,
            mention_count_embeddings: create_table(
                "head.mention_counts",
                [MAX_MENTION_COUNT, MENTION_COUNT_EMBEDDING_SIZE],
                1.0,
            )?,
            entity_distance_embeddings: create_table(
                "head.entity_distances",
                [entity_distance_count, 2 * cell_size],
                0.2,
            )?,
            mention_distance_embeddings: create_table(
                "head.mention_distances",
                [DISTANCE_FEATURE_COUNT, 2 * cell_size],
                0.2,
            )?,
            hidden_state_norm: builder.create_layer_norm(
                "head.state_norm",
                hidden_size,
                LAYER_NORM_EPS,
            )?,
            entity_projection: PairProjection {
                terms: builder.create_linear("head.entity_terms", entity_size, 4 * cell_size)?,
                factors: builder.create_linear(
                    "head.entity_factors",
                    entity_size,
                    8 * cell_size,
                )?,
            },
            entity_product: builder.create_linear(
                "head.entity_product",
                4 * cell_size,
                2 * cell_size,
            )?,
            entity_output: builder.create_linear("head.entity_output", 2 * cell_size, cell_size)?,
            mention_projection: PairProjection {
                terms: builder.create_linear("head.mention_terms", mention_size, 4 * cell_size)?,
                factors: builder.create_linear(
                    "head.mention_factors",
                    mention_size,
                    4 * cell_size,
                )?,
            },
            gap_projection: builder.create_linear("head.between", hidden_size, 2 * cell_size)?,
            mention_output: builder.create_linear(
                "head.mention_output",
                2 * cell_size,
                cell_size,
            )?,
        })
    }

    /// Returns the cells, `[pair_count, cell_size]`, from the encoder's `row_states`.
    pub fn forward(
        &self,
        row_states: &Tensor,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let row_states = engine.layer_norm(row_states, &self.hidden_state_norm)?;
        let position_states = batch.merge_windows(&row_states, engine)?;
        let type_ids = batch.iter_mentions().map(|(_, mention)| mention.type_id);
        let types = sum_embeddings(
            &self.type_embeddings,
            &CsrMatrix::from_indices(type_ids),
            context,
        )?;
        let mentions = Tensor::cat(&[batch.pool_mentions(&position_states, engine)?, types], 1)?;
        let mentions = engine.dropout(&mentions, context.next_head_dropout())?;

        let cells = self.embed_entity_pairs(&mentions, batch, context)?;
        let nearby_pairs = NearbyMentionPairs::new(batch);
        if nearby_pairs.mentions.is_empty() {
            return Ok(cells);
        }
        cells + self.embed_mention_pairs(&mentions, &position_states, &nearby_pairs, context)?
    }

    /// Returns, for each entity, the mean and the maximum of its `mentions`, and an embedding of
    /// their number.
    fn embed_entities(
        &self,
        mentions: &Tensor,
        batch: &Batch,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let entity_mentions = batch.iter_entity_mention_ranges().collect();
        let count_indices = batch
            .iter_entity_mention_ranges()
            .map(|mention_range| mention_range.len().min(MAX_MENTION_COUNT) as u32 - 1);
        let count_selection = CsrMatrix::from_indices(count_indices);
        let features = [
            batch.pool_entities(mentions, engine)?,
            engine.sparse_matmul(mentions, &entity_mentions, Reduction::Max)?,
            sum_embeddings(&self.mention_count_embeddings, &count_selection, context)?,
        ];
        Tensor::cat(&features, 1)
    }

    /// Returns, for each cell, an embedding of its entities and of their nearest mentions'
    /// distance.
    fn embed_entity_pairs(
        &self,
        mentions: &Tensor,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let entities = self.embed_entities(mentions, batch, context)?;
        let mut pairs = Vec::new();
        let mut distance_selection = CsrMatrix::default();
        for document in &batch.documents {
            let spans = &document.tokenized.mentions;
            for (head, tail) in ordered_pairs(document.tokenized.entity_count()) {
                let pair = [head as u32, tail as u32];
                let [source, target] =
                    find_nearest_mentions(spans, pair).map(|index| &spans[index]);
                let sentence_distance = source.sentence_index.abs_diff(target.sentence_index);
                distance_selection.push_row([
                    get_distance_bucket(source, target),
                    (DISTANCE_BUCKET_COUNT + sentence_distance.min(MAX_SENTENCE_DISTANCE)) as u32,
                ]);
                pairs.push(pair.map(|entity| document.first_entity + entity));
            }
        }
        let features = self.entity_projection.forward(&entities, &pairs, engine)?;
        let hidden = (features.sum + engine.linear(&features.product, &self.entity_product)?)?;
        let hidden = (hidden
            + sum_embeddings(
                &self.entity_distance_embeddings,
                &distance_selection,
                context,
            )?)?;
        let hidden = engine.gelu(&hidden, context.next_head_dropout())?;
        engine.linear(&hidden, &self.entity_output)
    }

    /// Returns, for each cell, the maximum over its `nearby_pairs`, or zeros if it has none.
    fn embed_mention_pairs(
        &self,
        mentions: &Tensor,
        position_states: &Tensor,
        nearby_pairs: &NearbyMentionPairs,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let features = self
            .mention_projection
            .forward(mentions, &nearby_pairs.mentions, engine)?;
        let gap_terms = engine.linear(
            &engine.sparse_matmul(position_states, &nearby_pairs.gap_pooling, Reduction::Sum)?,
            &self.gap_projection,
        )?;
        let distance_table = self
            .mention_distance_embeddings
            .to_tensor(context.tracks_gradients);
        // The gap activations are appended to the distance embeddings, so that one sparse matmul
        // gathers and sums both for each pair.
        let table = Tensor::cat(&[distance_table, gap_terms], 0)?;
        let hidden = (features.sum + features.product)?;
        let hidden = (hidden
            + engine.sparse_matmul(&table, &nearby_pairs.feature_selection, Reduction::Sum)?)?;
        let output = engine.linear(
            &engine.gelu(&hidden, context.next_head_dropout())?,
            &self.mention_output,
        )?;
        engine.sparse_matmul(&output, &nearby_pairs.cell_pairs, Reduction::Max)
    }
}

/// Returns, for each row of `selection`, the sum of the rows of `table` that it selects.
fn sum_embeddings(
    table: &Parameter,
    selection: &CsrMatrix,
    context: &ForwardContext,
) -> candle_core::Result<Tensor> {
    let table = table.to_tensor(context.tracks_gradients);
    context
        .head_engine()
        .sparse_matmul(&table, selection, Reduction::Sum)
}
