//! The head of GAIN (Zeng et al., 2020): a graph convolutional network over mentions, and attention
//! over each pair's two-hop paths in a graph of entities.

mod graphs;
mod paths;

use candle_core::Tensor;
use docrule_kernels::{Activation, CsrMatrix, Linear, ParameterBuilder, Reduction};

use self::{
    graphs::{EDGE_TYPE_COUNT, EntityGraph, Graphs, build_graphs},
    paths::{ConnectedPair, pool_paths},
};
use super::head::{HeadOutput, PairScorer, RelationHead};
use crate::{
    batch::Batch,
    config::BackboneConfig,
    context::ForwardContext,
    encoders::{Encoder, EncoderRequest, MentionEmbeddings},
    error::Error,
    pairs::PairChunk,
};

pub struct GainHead {
    mention_embeddings: MentionEmbeddings,
    /// The graph convolutions. The input of each is the concatenation of a node's aggregated
    /// neighbors for each edge type.
    graph_layers: [Linear; 2],
    /// Maps an entity to its term in an edge's vector as the source, and as the target.
    edge_projection: Linear,
    /// Maps an entity to its term in the attention query over paths as the subject, and as the
    /// object.
    query_projection: Linear,
    /// Maps a pair's pooled paths to its path feature.
    path_projection: Linear,
    classifier: Classifier,
    /// The size of a node's state in one layer. An entity or a document is represented by three
    /// states: the input, and the output of each graph layer.
    node_size: usize,
}

/// A two-layer perceptron. Its first layer is split by input, so that each part runs only once for
/// each distinct value of that input.
struct Classifier {
    /// Maps an entity to its term as the subject, and as the object.
    entity_terms: Linear,
    document_terms: Linear,
    /// Maps the absolute difference and the product of an unordered pair's entities.
    pair_terms: Linear,
    /// Maps the path feature of an ordered pair that has a path.
    path_terms: Linear,
    output: Linear,
}

impl GainHead {
    pub fn new(
        config: &BackboneConfig,
        hidden_size: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let node_size = hidden_size + MentionEmbeddings::OUTPUT_SIZE;
        let entity_size = 3 * node_size;
        let path_size = 4 * node_size;
        let classifier_size = 6 * node_size;
        let mention_embeddings = MentionEmbeddings::new(config.entity_types.len(), builder)?;
        let mut create_linear = |name: &str, input_size, output_size| {
            builder.create_linear(&format!("head.{name}"), input_size, output_size)
        };
        Ok(Self {
            mention_embeddings,
            graph_layers: [
                create_linear("graph.0", EDGE_TYPE_COUNT * node_size, node_size)?,
                create_linear("graph.1", EDGE_TYPE_COUNT * node_size, node_size)?,
            ],
            edge_projection: create_linear("edge", node_size, 2 * node_size)?,
            query_projection: create_linear("query", entity_size, 2 * path_size)?,
            path_projection: create_linear("path", path_size, entity_size)?,
            classifier: Classifier {
                entity_terms: create_linear("for_entity", entity_size, 2 * classifier_size)?,
                document_terms: create_linear("for_document", entity_size, classifier_size)?,
                pair_terms: create_linear("for_pair", 2 * entity_size, classifier_size)?,
                path_terms: create_linear("for_path", entity_size, classifier_size)?,
                output: create_linear("output", classifier_size, config.class_count())?,
            },
            node_size,
        })
    }

    /// Returns the input state of each mention node and then of each document node, from the
    /// encoder's `row_states`. A document's state is the mean of its windows' start tokens.
    fn embed_nodes(
        &self,
        row_states: &Tensor,
        batch: &Batch,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let position_states = batch.merge_windows(row_states, engine)?;
        let mut document_pooling = CsrMatrix::default();
        for document in &batch.documents {
            document_pooling.push_mean_row(document.iter_window_starts());
        }
        let text_states = [
            batch.pool_mentions(&position_states, engine)?,
            engine.sparse_matmul(row_states, &document_pooling, Reduction::Sum)?,
        ];
        let node_mentions: Vec<_> = batch
            .iter_mentions()
            .map(|(_, mention)| Some(mention))
            .chain(std::iter::repeat_n(None, batch.documents.len()))
            .collect();
        let embeddings = self.mention_embeddings.forward(&node_mentions, context)?;
        Tensor::cat(&[Tensor::cat(&text_states, 0)?, embeddings], 1)
    }

    /// Returns, for each node, its `input_states` concatenated with the output of each graph layer.
    fn apply_graph_layers(
        &self,
        input_states: Tensor,
        adjacency: &CsrMatrix,
        context: &mut ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let engine = context.head_engine();
        let mut layer_states = vec![input_states];
        for (index, layer) in self.graph_layers.iter().enumerate() {
            let neighbors = engine
                .sparse_matmul(&layer_states[index], adjacency, Reduction::Sum)?
                .reshape(((), EDGE_TYPE_COUNT * self.node_size))?;
            let states = engine.linear(&neighbors, layer)?.relu()?;
            layer_states.push(engine.dropout(&states, context.next_head_dropout())?);
        }
        Tensor::cat(&layer_states, 1)
    }

    /// Returns a vector for each edge of `entity_graph`, and each entity's two query terms. The
    /// graph must have an edge.
    fn compute_path_inputs(
        &self,
        entities: &Tensor,
        entity_graph: &EntityGraph,
        context: &mut ForwardContext,
    ) -> candle_core::Result<[Tensor; 2]> {
        let engine = context.head_engine();
        let last_layer_states = entities.narrow(1, 2 * self.node_size, self.node_size)?;
        let edge_terms = engine
            .linear(&last_layer_states, &self.edge_projection)?
            .reshape(((), self.node_size))?;
        let selection = entity_graph
            .iter_edges()
            .map(|[source, target]| [2 * source, 2 * target + 1])
            .collect();
        let edge_vectors =
            engine.sparse_matmul_with_activation(&edge_terms, &selection, Activation::Relu)?;
        let query_terms = engine
            .linear(entities, &self.query_projection)?
            .reshape(((), 4 * self.node_size))?;
        let edge_vectors = engine.dropout(&edge_vectors, context.next_head_dropout())?;
        Ok([edge_vectors, query_terms])
    }

    /// Scores `chunk`. `shared_tensors` has the entities, the classifier's terms for entities and
    /// for documents and, if the graph has an edge, the result of
    /// [`GainHead::compute_path_inputs`].
    fn score_chunk(
        &self,
        batch: &Batch,
        entity_graph: &EntityGraph,
        shared_tensors: &[Tensor],
        chunk: &PairChunk,
        context: &mut ForwardContext,
    ) -> Result<HeadOutput, Error> {
        let engine = context.head_engine();
        let [entities, entity_terms, document_terms, path_inputs @ ..] = shared_tensors else {
            unreachable!("`create_scorer` lists these tensors")
        };
        let gather_entities = |pair_slot: usize| {
            let indices = chunk.pairs.iter().map(|pair| {
                batch.get_batch_entities(pair.document_index, pair.entities)[pair_slot]
            });
            engine.sparse_matmul(entities, &CsrMatrix::from_indices(indices), Reduction::Sum)
        };
        let lower = gather_entities(0)?;
        let higher = gather_entities(1)?;
        let pair_features = Tensor::cat(&[(&lower - &higher)?.abs()?, (lower * higher)?], 1)?;
        let mut term_tables = vec![
            entity_terms.clone(),
            document_terms.clone(),
            engine.linear(&pair_features, &self.classifier.pair_terms)?,
        ];

        // These are the offsets of the tables in their concatenation.
        let document_offset = 2 * batch.entity_count;
        let pair_offset = document_offset + batch.documents.len() as u32;
        let path_offset = pair_offset + chunk.pairs.len() as u32;
        let mut selection = CsrMatrix::default();
        let mut connected_pairs = Vec::new();
        for pair in &chunk.ordered_pairs {
            let [subject, object] = batch.get_batch_entities(pair.document_index, pair.entities);
            let terms = [
                2 * subject,
                2 * object + 1,
                document_offset + pair.document_index as u32,
                pair_offset + pair.unordered_index,
            ];
            let connected_pair = ConnectedPair::find(entity_graph, subject, object);
            let path_term = connected_pair
                .is_some()
                .then_some(path_offset + connected_pairs.len() as u32);
            selection.push_row(terms.into_iter().chain(path_term));
            connected_pairs.extend(connected_pair);
        }
        if let [edge_vectors, query_terms] = path_inputs
            && !connected_pairs.is_empty()
        {
            let pooled = pool_paths(edge_vectors, query_terms, &connected_pairs, engine)?;
            let path_features = engine.linear(&pooled, &self.path_projection)?.relu()?;
            let path_features = engine.dropout(&path_features, context.next_head_dropout())?;
            term_tables.push(engine.linear(&path_features, &self.classifier.path_terms)?);
        }

        let terms = Tensor::cat(&term_tables, 0)?;
        let hidden = engine.sparse_matmul_with_activation(&terms, &selection, Activation::Relu)?;
        let hidden = engine.dropout(&hidden, context.next_head_dropout())?;
        let logits = engine.linear(&hidden, &self.classifier.output)?;
        Ok(HeadOutput::from_logits(logits))
    }
}

impl RelationHead for GainHead {
    fn create_scorer(
        &self,
        encoder: &dyn Encoder,
        batch: &Batch,
        context: &mut ForwardContext,
    ) -> Result<PairScorer<'_>, Error> {
        let engine = context.head_engine();
        let Graphs {
            mention_adjacency,
            entity_graph,
        } = build_graphs(batch)?;
        let output = encoder.encode(batch, &EncoderRequest::default(), context)?;
        let input_states = self.embed_nodes(&output.hidden_states, batch, context)?;
        drop(output);
        let nodes = self.apply_graph_layers(input_states, &mention_adjacency, context)?;
        let entities = batch.pool_entities(&nodes, engine)?;
        let documents = nodes.narrow(0, batch.mention_count as usize, batch.documents.len())?;
        let entity_terms = engine
            .linear(&entities, &self.classifier.entity_terms)?
            .reshape(((), 6 * self.node_size))?;
        let document_terms = engine.linear(&documents, &self.classifier.document_terms)?;

        let mut shared_tensors = vec![entities.clone(), entity_terms, document_terms];
        if entity_graph.has_edges() {
            shared_tensors.extend(self.compute_path_inputs(&entities, &entity_graph, context)?);
        }
        Ok(PairScorer {
            shared_tensors,
            elements_per_pair: 2 * self.node_size,
            score_chunk: Box::new(move |batch, shared_tensors, chunk, context| {
                self.score_chunk(batch, &entity_graph, shared_tensors, chunk, context)
            }),
        })
    }
}
