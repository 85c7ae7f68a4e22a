//! The head of ATLOP (Zhou et al., 2021): log-sum-exp pooling of each entity's mentions, a
//! localized context vector for each pair, and a grouped bilinear classifier.
//!
//! DREEAM (Ma et al., 2023) has the same parameters, and averages the last three encoder layers.

use candle_core::Tensor;
use docrule_kernels::{
    Activation, CsrMatrix, Init, Linear, Parameter, ParameterBuilder, Reduction,
};

use super::{
    head::{HeadOutput, PairScorer, RelationHead},
    marker_attention::{build_entity_pooling, build_mention_pooling, renormalize_attention},
    nearest_mentions::{DISTANCE_BUCKET_COUNT, find_nearest_mentions, get_distance_bucket},
};
use crate::{
    batch::Batch,
    config::BackboneConfig,
    context::ForwardContext,
    encoders::{Encoder, EncoderRequest, ExtraEmbeddings},
    error::Error,
    pairs::PairChunk,
};

/// The constants in which ATLOP and DREEAM differ.
#[derive(Clone, Copy)]
pub struct AtlopVariant {
    /// The number of final encoder layers whose hidden states and attention are averaged.
    averaged_layer_count: usize,
    /// The term that is added to the sum of a pair's attention before dividing by it. It keeps the
    /// result finite if the two entities attend to no common token.
    attention_epsilon: f32,
}

impl AtlopVariant {
    pub const ATLOP: Self = Self {
        averaged_layer_count: 1,
        attention_epsilon: 1e-5,
    };
    /// The published implementation's epsilon is 1e-30, whose square underflows in `f32`.
    pub const DREEAM: Self = Self {
        averaged_layer_count: 3,
        attention_epsilon: 1e-12,
    };
}

pub struct AtlopHead {
    variant: AtlopVariant,
    uses_published_windows: bool,
    /// The embeddings of the entity types, which are added to the opening markers.
    type_embeddings: Option<Parameter>,
    /// The projection of the subject, and that of the object.
    projections: [ArgumentProjection; 2],
    bilinear: Linear,
}

/// Computes `tanh(W [entity; context] + b)`, one input of the bilinear classifier.
///
/// `W` is split into two layers, so that `entity` runs once for each entity, and `context` runs
/// once for both orders of a pair.
struct ArgumentProjection {
    entity: Linear,
    context: Linear,
    nearest_mention: Option<NearestMentionTerms>,
}

/// Two more terms inside the `tanh`.
struct NearestMentionTerms {
    /// The projection of the entity's mention that is nearest to the other entity.
    mention: Linear,
    /// The embeddings of the distance between the two nearest mentions.
    distance_embeddings: Parameter,
}

impl AtlopHead {
    pub fn new(
        config: &BackboneConfig,
        variant: AtlopVariant,
        hidden_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let settings = &config.settings;
        let input_size = settings.bilinear_input_size.unwrap_or(hidden_size);
        let block_size = settings.bilinear_block_size;
        if input_size == 0 || !input_size.is_multiple_of(block_size) {
            return Err(Error::Setting(format!(
                "model.block is {block_size}, which does not divide a width of {input_size}"
            )));
        }
        let type_table_shape = [config.entity_types.len(), hidden_size];
        let type_embeddings = settings
            .typed_markers
            .then(|| {
                builder.create_parameter("head.entity_types", &type_table_shape, Init::Normal(0.02))
            })
            .transpose()?;
        let subject = builder.create_linear("head.subject", hidden_size, input_size)?;
        let object = builder.create_linear("head.object", hidden_size, input_size)?;
        let subject_context =
            builder.create_linear("head.subject_context", hidden_size, input_size)?;
        let object_context =
            builder.create_linear("head.object_context", hidden_size, input_size)?;
        let bilinear = builder.create_linear(
            "head.bilinear",
            input_size * block_size,
            config.class_count(),
        )?;
        let mut create_nearest_terms = |role| {
            settings
                .nearest_mentions
                .then(|| NearestMentionTerms::new(role, hidden_size, input_size, builder))
                .transpose()
        };
        let projections = [
            ArgumentProjection {
                entity: subject,
                context: subject_context,
                nearest_mention: create_nearest_terms("subject")?,
            },
            ArgumentProjection {
                entity: object,
                context: object_context,
                nearest_mention: create_nearest_terms("object")?,
            },
        ];
        Ok(Self {
            variant,
            uses_published_windows: settings.published_windows,
            type_embeddings,
            projections,
            bilinear,
        })
    }

    /// Returns the subject's term tables, followed by the object's. Each has a table with a row for
    /// each entity and, with nearest mentions, tables for each mention and each distance bucket.
    fn compute_term_tables(
        &self,
        position_states: &Tensor,
        batch: &Batch,
        context: &ForwardContext,
    ) -> Result<Vec<Tensor>, Error> {
        let engine = context.head_engine();
        let opening_markers = batch
            .iter_mentions()
            .map(|(document, mention)| document.first_position + mention.positions.start);
        let marker_selection = CsrMatrix::from_indices(opening_markers);
        let mentions = engine.sparse_matmul(position_states, &marker_selection, Reduction::Sum)?;
        let entity_mentions = batch.iter_entity_mention_ranges().collect();
        let entities = engine.sparse_matmul(&mentions, &entity_mentions, Reduction::LogSumExp)?;
        let mut tables = Vec::new();
        for projection in &self.projections {
            tables.push(engine.linear(&entities, &projection.entity)?);
            if let Some(terms) = &projection.nearest_mention {
                tables.push(engine.linear(&mentions, &terms.mention)?);
                tables.push(
                    terms
                        .distance_embeddings
                        .to_tensor(context.tracks_gradients),
                );
            }
        }
        Ok(tables)
    }

    /// Scores `chunk`. `shared_tensors` has the entities' attention, the hidden state of each
    /// position, and then the result of [`AtlopHead::compute_term_tables`].
    fn score_chunk(
        &self,
        batch: &Batch,
        shared_tensors: &[Tensor],
        chunk: &PairChunk,
        context: &ForwardContext,
    ) -> Result<HeadOutput, Error> {
        let engine = context.head_engine();
        let [entity_attention, position_states, tables @ ..] = shared_tensors else {
            unreachable!("`create_scorer` lists these tensors")
        };
        let mut pair_entities = Vec::with_capacity(chunk.pairs.len());
        let mut document_pair_counts = vec![0; batch.documents.len()];
        for pair in chunk.pairs {
            pair_entities.push(batch.get_batch_entities(pair.document_index, pair.entities));
            document_pair_counts[pair.document_index] += 1;
        }
        let epsilon = self.variant.attention_epsilon;
        let pair_attention =
            engine.compute_pair_attention(entity_attention, &pair_entities, epsilon)?;
        let pair_contexts =
            engine.grouped_matmul(&pair_attention, position_states, &document_pair_counts)?;

        let project_argument = |argument_index: usize, argument_tables: &[Tensor]| {
            let projection = &self.projections[argument_index];
            let context_terms = engine.linear(&pair_contexts, &projection.context)?;
            let terms = Tensor::cat(&[&[context_terms], argument_tables].concat(), 0)?;
            let selection = projection.select_terms(batch, chunk, argument_index);
            engine.sparse_matmul_with_activation(&terms, &selection, Activation::Tanh)
        };
        let (subject_tables, object_tables) = tables.split_at(tables.len() / 2);
        let subjects = project_argument(0, subject_tables)?;
        let objects = project_argument(1, object_tables)?;
        Ok(HeadOutput {
            logits: engine.block_bilinear(&subjects, &objects, &self.bilinear)?,
            attention: Some(pair_attention),
        })
    }
}

impl RelationHead for AtlopHead {
    fn create_scorer(
        &self,
        encoder: &dyn Encoder,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> Result<PairScorer<'_>, Error> {
        let pooling = if self.uses_published_windows {
            build_mention_pooling(batch)
        } else {
            build_entity_pooling(batch)
        };
        let request = EncoderRequest {
            extra_embeddings: self.type_embeddings.as_ref().map(|table| ExtraEmbeddings {
                table,
                assignments: list_marker_types(batch),
            }),
            averaged_layer_count: self.variant.averaged_layer_count.min(encoder.layer_count()),
            attention_pooling: Some(&pooling),
        };
        let output = encoder.encode(batch, &request, context)?;
        let mut attention = output
            .pooled_attention
            .expect("the request has attention pooling");
        if self.uses_published_windows {
            attention = renormalize_attention(&attention, batch, context.engine)?;
        }
        let position_states = batch.merge_windows(&output.hidden_states, context.head_engine())?;
        let tables = self.compute_term_tables(&position_states, batch, context)?;
        Ok(PairScorer {
            shared_tensors: [vec![attention, position_states], tables].concat(),
            elements_per_pair: batch.padded_length.max(1024),
            score_chunk: Box::new(|batch, shared_tensors, chunk, context| {
                self.score_chunk(batch, shared_tensors, chunk, context)
            }),
        })
    }
}

impl ArgumentProjection {
    /// Selects, for each ordered pair of `chunk`, the terms of the subject (`argument_index` 0) or
    /// the object (1). The columns index the chunk's context terms, followed by the term tables.
    fn select_terms(&self, batch: &Batch, chunk: &PairChunk, argument_index: usize) -> CsrMatrix {
        let entity_offset = chunk.pairs.len() as u32;
        let mention_offset = entity_offset + batch.entity_count;
        let distance_offset = mention_offset + batch.mention_count;
        let mut selection = CsrMatrix::default();
        for pair in &chunk.ordered_pairs {
            let document = &batch.documents[pair.document_index];
            let entity = pair.entities[argument_index];
            let entity_term = entity_offset + document.first_entity + entity;
            if self.nearest_mention.is_none() {
                selection.push_row([pair.unordered_index, entity_term]);
                continue;
            }
            let other_entity = pair.entities[1 - argument_index];
            let mentions = &document.tokenized.mentions;
            let [mention, other_mention] = find_nearest_mentions(mentions, [entity, other_entity]);
            selection.push_row([
                pair.unordered_index,
                entity_term,
                mention_offset + document.first_mention + mention as u32,
                distance_offset + get_distance_bucket(&mentions[mention], &mentions[other_mention]),
            ]);
        }
        selection
    }
}

impl NearestMentionTerms {
    /// Creates the terms for `role`, which is `subject` or `object`.
    fn new(
        role: &str,
        hidden_size: usize,
        output_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        Ok(Self {
            mention: builder.create_linear(
                &format!("head.{role}_mention"),
                hidden_size,
                output_size,
            )?,
            distance_embeddings: builder.create_parameter(
                &format!("head.{role}_distance"),
                &[DISTANCE_BUCKET_COUNT, output_size],
                Init::Normal(0.2),
            )?,
        })
    }
}

/// Returns the distinct pairs of an opening marker's batch row and its mention's type id, in
/// ascending order. Unknown entity types are omitted.
fn list_marker_types(batch: &Batch) -> Vec<(u32, u32)> {
    let mut marker_types = Vec::new();
    for (document, mention) in batch.iter_mentions() {
        if mention.is_type_known {
            let rows = document.iter_rows(mention.positions.start);
            marker_types.extend(rows.map(|row| (row, mention.type_id)));
        }
    }
    marker_types.sort_unstable();
    marker_types.dedup();
    marker_types
}
