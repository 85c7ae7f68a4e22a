//! The bilinear head of the DocRED paper's BiLSTM baseline (Yao et al., 2019).
//!
//! A pair's logits are a bilinear form of `[subject; distance]` and `[object; distance]`. Each of
//! those is the sum of two zero-padded *operands*, an entity and a distance embedding, so the form
//! is the sum of four forms between operands. The head computes the form of every two operands of
//! a document, which takes a fiftieth of the work of one outer product for each pair.

use candle_core::Tensor;
use docrule_kernels::{CsrMatrix, Init, Parameter, ParameterBuilder, Reduction};

use super::head::{HeadOutput, PairScorer, RelationHead};
use crate::{
    batch::Batch,
    config::BackboneConfig,
    context::ForwardContext,
    encoders::{Encoder, EncoderRequest},
    error::Error,
    pairs::PairChunk,
};

/// The number of distance buckets in one direction. Each is twice as wide as the previous one.
const BUCKETS_PER_DIRECTION: u32 = 9;
const DISTANCE_BUCKET_COUNT: usize = 2 * BUCKETS_PER_DIRECTION as usize + 1;
const DISTANCE_EMBEDDING_SIZE: usize = 20;

pub struct BilinearHead {
    distance_embeddings: Parameter,
    /// `[operand_size, operand_size * class_count]`, where `operand_size` is `hidden_size` plus
    /// [`DISTANCE_EMBEDDING_SIZE`].
    weight: Parameter,
    /// `[1, class_count]`.
    bias: Parameter,
    hidden_size: usize,
    class_count: usize,
}

/// The operands that one chunk needs. A document's operands are all distance embeddings, followed
/// by its entities that occur in the chunk, followed by zero padding.
struct ChunkOperands {
    /// For each document of the batch, its entities that occur in the chunk, in ascending order.
    document_entities: Vec<Vec<u32>>,
    /// The number of operands of each document, including the padding.
    padded_count: usize,
}

impl BilinearHead {
    pub fn new(
        config: &BackboneConfig,
        hidden_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let operand_size = hidden_size + DISTANCE_EMBEDDING_SIZE;
        let class_count = config.class_count();
        Ok(Self {
            distance_embeddings: builder.create_parameter(
                "head.distances",
                &[DISTANCE_BUCKET_COUNT, DISTANCE_EMBEDDING_SIZE],
                Init::Normal(0.3),
            )?,
            weight: builder.create_parameter(
                "head.bilinear",
                &[operand_size, operand_size * class_count],
                Init::FanInUniform(operand_size * operand_size),
            )?,
            bias: builder.create_parameter("head.bias", &[1, class_count], Init::Constant(0.0))?,
            hidden_size,
            class_count,
        })
    }

    /// Returns the logits of `chunk`, from the batch's `entities`, `[entity_count, hidden_size]`.
    fn compute_logits(
        &self,
        entities: &Tensor,
        batch: &Batch,
        chunk: &PairChunk,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let operands = ChunkOperands::new(batch, chunk);
        let distances = self.distance_embeddings.to_tensor(context.tracks_gradients);
        let padded_tables = [
            distances.pad_with_zeros(1, self.hidden_size, 0)?,
            entities.pad_with_zeros(1, 0, DISTANCE_EMBEDDING_SIZE)?,
        ];
        let table = Tensor::cat(&padded_tables, 0)?;
        let operand_vectors =
            engine.sparse_matmul(&table, &operands.select_operands(batch), Reduction::Sum)?;
        let forms = self.compute_forms(&operand_vectors, operands.padded_count, context)?;
        let terms = Tensor::cat(&[self.bias.to_tensor(context.tracks_gradients), forms], 0)?;
        engine.sparse_matmul(&terms, &operands.select_terms(batch, chunk), Reduction::Sum)
    }

    /// Returns the bilinear form of every two operands of a document, from `operands`,
    /// `[document_count * operand_count, operand_size]`. The result has `class_count` columns, and
    /// its rows are ordered by document, then by right operand, then by left operand.
    fn compute_forms(
        &self,
        operands: &Tensor,
        operand_count: usize,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let (row_count, operand_size) = operands.dims2()?;
        let document_count = row_count / operand_count;
        let weight = self.weight.to_tensor(context.tracks_gradients);
        let left_products = engine
            .grouped_matmul(operands, &weight, &[row_count])?
            .reshape(((), self.class_count))?;

        // The rows go from the order [document, left, component] to [document, component, left],
        // where a component is an index into the right operand.
        let mut transposition = CsrMatrix::default();
        for document_index in 0..document_count {
            for component in 0..operand_size {
                for left in 0..operand_count {
                    let operand_row = document_index * operand_count + left;
                    transposition.push_row([(operand_row * operand_size + component) as u32]);
                }
            }
        }
        let transposed = engine
            .sparse_matmul(&left_products, &transposition, Reduction::Sum)?
            .reshape(((), operand_count * self.class_count))?;
        engine
            .grouped_matmul(operands, &transposed, &vec![operand_count; document_count])?
            .reshape(((), self.class_count))
    }
}

impl RelationHead for BilinearHead {
    fn create_scorer(
        &self,
        encoder: &dyn Encoder,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> Result<PairScorer<'_>, Error> {
        let engine = context.head_engine();
        let output = encoder.encode(batch, &EncoderRequest::default(), context)?;
        let position_states = batch.merge_windows(&output.hidden_states, engine)?;
        let mentions = batch.pool_mentions(&position_states, engine)?;
        Ok(PairScorer {
            shared_tensors: vec![batch.pool_entities(&mentions, engine)?],
            // A pair has two orders, and about as many forms are computed that no pair needs.
            elements_per_pair: 4 * self.class_count,
            score_chunk: Box::new(|batch, shared_tensors, chunk, context| {
                let logits = self.compute_logits(&shared_tensors[0], batch, chunk, context)?;
                Ok(HeadOutput::from_logits(logits))
            }),
        })
    }
}

impl ChunkOperands {
    fn new(batch: &Batch, chunk: &PairChunk) -> Self {
        let mut document_entities = vec![Vec::new(); batch.documents.len()];
        for pair in chunk.pairs {
            document_entities[pair.document_index].extend(pair.entities);
        }
        for entities in &mut document_entities {
            entities.sort_unstable();
            entities.dedup();
        }
        let max_entity_count = document_entities.iter().map(Vec::len).max().unwrap_or(0);
        Self {
            document_entities,
            padded_count: (DISTANCE_BUCKET_COUNT + max_entity_count).next_multiple_of(8),
        }
    }

    /// Selects every document's operands from a table of the distance embeddings, followed by the
    /// entities of `batch`.
    fn select_operands(&self, batch: &Batch) -> CsrMatrix {
        let distance_count = DISTANCE_BUCKET_COUNT as u32;
        let mut selection = CsrMatrix::default();
        for (document, entities) in batch.documents.iter().zip(&self.document_entities) {
            let first_entity_row = distance_count + document.first_entity;
            let entity_rows = entities.iter().map(|entity| first_entity_row + entity);
            let mut rows = (0..distance_count).chain(entity_rows);
            for _ in 0..self.padded_count {
                selection.push_row(rows.next());
            }
        }
        selection
    }

    /// Selects the four forms and the bias of each ordered pair of `chunk`, from a table of the
    /// bias, followed by the result of [`BilinearHead::compute_forms`].
    fn select_terms(&self, batch: &Batch, chunk: &PairChunk) -> CsrMatrix {
        const BIAS_ROW: u32 = 0;
        let mentions: Vec<_> = batch.iter_mentions().map(|(_, mention)| mention).collect();
        let first_mention_starts: Vec<_> = batch
            .iter_entity_mention_ranges()
            .map(|mention_range| mentions[mention_range.start as usize].positions.start)
            .collect();
        let mut selection = CsrMatrix::default();
        for pair in &chunk.ordered_pairs {
            let entities = &self.document_entities[pair.document_index];
            let [subject, object] = pair.entities.map(|entity| {
                DISTANCE_BUCKET_COUNT + entities.partition_point(|&other| other < entity)
            });
            let [subject_start, object_start] = batch
                .get_batch_entities(pair.document_index, pair.entities)
                .map(|entity| first_mention_starts[entity as usize]);
            let subject_distance = get_distance_bucket(subject_start, object_start);
            let object_distance = get_distance_bucket(object_start, subject_start);
            let get_form_row = |left: usize, right: usize| {
                let right_row = pair.document_index * self.padded_count + right;
                (1 + right_row * self.padded_count + left) as u32
            };
            selection.push_row([
                get_form_row(subject, object),
                get_form_row(subject_distance, object),
                get_form_row(subject, object_distance),
                get_form_row(subject_distance, object_distance),
                BIAS_ROW,
            ]);
        }
        selection
    }
}

/// Returns DocRED's bucket for the signed distance `position - other_position`.
fn get_distance_bucket(position: u32, other_position: u32) -> usize {
    let log_distance = position.abs_diff(other_position).checked_ilog2();
    let unsigned_bucket = log_distance.map_or(0, |log| (log + 1).min(BUCKETS_PER_DIRECTION));
    let bucket = if position < other_position {
        BUCKETS_PER_DIRECTION - unsigned_bucket
    } else {
        BUCKETS_PER_DIRECTION + unsigned_bucket
    };
    bucket as usize
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use docrule_kernels::Engine;

    use super::*;
    use crate::{
        architecture::Architecture,
        fixtures::{create_backbone, create_document},
        pairs::EntityPair,
    };

    #[test]
    fn the_four_forms_sum_to_the_full_bilinear_form() -> Result<(), Error> {
        const HIDDEN_SIZE: usize = 128;
        let mention_starts = [9, 0, 4];
        let document = create_document(10, &mention_starts);
        let backbone = create_backbone(Architecture::Bilstm, &document);
        let builder = &mut ParameterBuilder::from_seed(2, &Device::Cpu);
        let head = BilinearHead::new(backbone.config(), HIDDEN_SIZE, builder)?;
        head.bias
            .set_value(&Tensor::new(&[[1f32, 2.0]], &Device::Cpu)?)?;
        let entities = Tensor::arange(0f32, 3.0 * HIDDEN_SIZE as f32, &Device::Cpu)?
            .sin()?
            .reshape((3, HIDDEN_SIZE))?;
        let tokenized = backbone.tokenize(&document)?;
        let batch = Batch::new(&[&tokenized]);
        // Entity 1 does not occur in the chunk.
        let pairs = [EntityPair {
            document_index: 0,
            entities: [0, 2],
        }];
        let chunk = PairChunk::new(&pairs, &batch);
        let context = ForwardContext::for_inference(Engine::F32);
        let actual = head.compute_logits(&entities, &batch, &chunk, &context)?;

        let build_input = |entity: usize, other: usize| {
            let bucket =
                get_distance_bucket(mention_starts[entity] as u32, mention_starts[other] as u32);
            let distance = head.distance_embeddings.value().get(bucket)?;
            Tensor::cat(&[entities.get(entity)?, distance], 0)?.unsqueeze(0)
        };
        for (row, [subject, object]) in [[0, 2], [2, 0]].into_iter().enumerate() {
            let left_product = build_input(subject, object)?
                .matmul(&head.weight.value())?
                .reshape(((), 2))?;
            let expected =
                (build_input(object, subject)?.matmul(&left_product)? + head.bias.value())?;
            let difference = (actual.narrow(0, row, 1)? - expected)?;
            assert!(difference.abs()?.max_all()?.to_scalar::<f32>()? < 1e-5);
        }
        Ok(())
    }

    #[test]
    fn distance_buckets_match_docred() {
        let positions = [0, 999, 1000, 1001, 1002, 1003, 1004, 1255, 1256];
        let buckets = positions.map(|position| get_distance_bucket(position, 1000));
        assert_eq!(buckets, [0, 8, 9, 10, 11, 11, 12, 17, 18]);
    }
}
