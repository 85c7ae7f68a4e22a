//! A layer that updates every cell of the pair grid from the other cells of its document.

use candle_core::Tensor;
use docrule_data::ordered_pairs;
use docrule_kernels::{CsrMatrix, Dropout, Engine, LayerNorm, Linear, ParameterBuilder, Reduction};

use crate::{batch::Batch, context::ForwardContext, error::Error};

/// The epsilon of every layer normalization in the pair-grid head.
pub const LAYER_NORM_EPS: f32 = 1e-5;

/// The sparse matrices with which a layer combines the cells of a batch.
#[derive(Default)]
pub struct GridIndex {
    /// The number of entities in each document.
    entity_counts: Vec<usize>,
    /// Selects, for each pair `(head, tail)`, the cell of `(tail, head)`.
    inverse_cells: CsrMatrix,
    /// Has two rows for each entity: the cells whose head it is, and the cells whose tail it is.
    entity_cells: CsrMatrix,
    /// Selects, for each pair, its head's first row of `entity_cells` and its tail's second row.
    pair_entity_rows: CsrMatrix,
}

impl GridIndex {
    pub fn new(batch: &Batch) -> Self {
        let mut index = Self::default();
        for document in &batch.documents {
            let entity_count = document.tokenized.entity_count();
            let get_first_row = |entity: usize| 2 * (document.first_entity + entity as u32);
            index.entity_counts.push(entity_count);
            for (head, tail) in ordered_pairs(entity_count) {
                index
                    .inverse_cells
                    .push_row([document.get_pair_index(tail, head)]);
                index
                    .pair_entity_rows
                    .push_row([get_first_row(head), get_first_row(tail) + 1]);
            }
            for entity in 0..entity_count {
                let others = (0..entity_count).filter(|&other| other != entity);
                let cells_as_head = others
                    .clone()
                    .map(|tail| document.get_pair_index(entity, tail));
                let cells_as_tail = others.map(|head| document.get_pair_index(head, entity));
                index.entity_cells.push_row(cells_as_head);
                index.entity_cells.push_row(cells_as_tail);
            }
        }
        index
    }
}

/// Two pre-norm residual blocks: an update from other cells, and a feed-forward block.
///
/// The update of `(head, tail)` reads the inverse cell `(tail, head)`, the chains
/// `(head, middle), (middle, tail)`, and its competitors: the cells with the same head or tail.
pub struct GridLayer {
    input_norm: LayerNorm,
    /// Maps a cell and its inverse to the cell's factors as the first and as the second step of a
    /// chain, followed by the gates of those factors.
    chain_factors: Linear,
    chain_norm: LayerNorm,
    /// Maps the inverse cell and the sum of the chains to an update.
    update: Linear,
    /// Maps the maxima over an entity's cells as head and as tail to its terms as head and as tail.
    competitors: Linear,
    feed_forward_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
}

impl GridLayer {
    pub fn new(
        layer_index: usize,
        cell_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let qualify = |name| format!("head.grid.{layer_index}.{name}");
        Ok(Self {
            input_norm: builder.create_layer_norm(
                &qualify("input_norm"),
                cell_size,
                LAYER_NORM_EPS,
            )?,
            chain_factors: builder.create_linear(
                &qualify("chain_factors"),
                2 * cell_size,
                4 * cell_size,
            )?,
            chain_norm: builder.create_layer_norm(
                &qualify("chain_norm"),
                cell_size,
                LAYER_NORM_EPS,
            )?,
            update: builder.create_linear(&qualify("update"), 2 * cell_size, cell_size)?,
            competitors: builder.create_linear(
                &qualify("competitors"),
                2 * cell_size,
                2 * cell_size,
            )?,
            feed_forward_norm: builder.create_layer_norm(
                &qualify("feed_forward_norm"),
                cell_size,
                LAYER_NORM_EPS,
            )?,
            intermediate: builder.create_linear(
                &qualify("intermediate"),
                cell_size,
                2 * cell_size,
            )?,
            output: builder.create_linear(&qualify("output"), 2 * cell_size, cell_size)?,
        })
    }

    /// Returns the updated `cells`, `[pair_count, cell_size]`.
    pub fn forward(
        &self,
        cells: &Tensor,
        index: &GridIndex,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let update = self.compute_update(cells, index, engine)?;
        let cells = (cells + engine.dropout(&update, context.next_head_dropout())?)?;
        let normalized = engine.layer_norm(&cells, &self.feed_forward_norm)?;
        let hidden = engine.gelu(
            &engine.linear(&normalized, &self.intermediate)?,
            Dropout::default(),
        )?;
        let output = engine.linear(&hidden, &self.output)?;
        cells + engine.dropout(&output, context.next_head_dropout())?
    }

    fn compute_update(
        &self,
        cells: &Tensor,
        index: &GridIndex,
        engine: Engine,
    ) -> candle_core::Result<Tensor> {
        let cell_size = cells.dim(1)?;
        let cells = engine.layer_norm(cells, &self.input_norm)?;
        let inverses = engine.sparse_matmul(&cells, &index.inverse_cells, Reduction::Sum)?;
        // The block frees the factors, which are the layer's largest tensor, as early as possible.
        let chains = {
            let factors =
                engine.linear(&Tensor::cat(&[&cells, &inverses], 1)?, &self.chain_factors)?;
            engine.compose_pairs(&engine.glu(&factors)?, &index.entity_counts)?
        };
        let chains = engine.layer_norm(&chains, &self.chain_norm)?;
        let update = engine.linear(&Tensor::cat(&[inverses, chains], 1)?, &self.update)?;

        let entity_maxima = engine
            .sparse_matmul(&cells, &index.entity_cells, Reduction::Max)?
            .reshape(((), 2 * cell_size))?;
        let competitor_terms = engine
            .linear(&entity_maxima, &self.competitors)?
            .reshape(((), cell_size))?;
        update + engine.sparse_matmul(&competitor_terms, &index.pair_entity_rows, Reduction::Sum)?
    }
}
