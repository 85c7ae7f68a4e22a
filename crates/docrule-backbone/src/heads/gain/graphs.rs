//! GAIN's two graphs.
//!
//! The nodes of the *mention graph* are the mentions of a batch, followed by its documents. The
//! *entity graph* connects two entities if a sentence mentions both.

use std::collections::{BTreeMap, BTreeSet};

use docrule_kernels::CsrMatrix;

use crate::{batch::Batch, error::Error};

/// The number of edge types of the mention graph. In order, they connect a mention to the other
/// mentions of its entity, a mention to other entities' mentions in its sentence, a document and
/// its mentions, and each node to itself.
pub const EDGE_TYPE_COUNT: usize = 4;

/// The maximum number of edges in a document's mention graph, and of two-hop paths in its entity
/// graph.
const MAX_GRAPH_SIZE: usize = 20_000_000;

pub struct Graphs {
    /// For each node and then each edge type, a row that averages the node's neighbors.
    pub mention_adjacency: CsrMatrix,
    pub entity_graph: EntityGraph,
}

/// A directed graph over the entities of a batch, in which every edge has a reverse edge.
pub struct EntityGraph {
    /// For each source entity, the index of its edge to each target entity. Edges are numbered in
    /// ascending order of source and then of target.
    edge_indices: Vec<BTreeMap<u32, u32>>,
}

/// The edges `[subject → middle, middle → object, object → middle, middle → subject]` of a two-hop
/// path, as indices.
pub type TwoHopPath = [u32; 4];

impl EntityGraph {
    /// Creates the graph from each entity's `neighbors`, which must be a symmetric relation.
    pub fn new(neighbors: Vec<BTreeSet<u32>>) -> Self {
        let mut next_indices = 0..;
        let edge_indices = neighbors
            .into_iter()
            .map(|targets| targets.into_iter().zip(&mut next_indices).collect())
            .collect();
        Self { edge_indices }
    }

    pub fn has_edges(&self) -> bool {
        self.iter_edges().next().is_some()
    }

    /// Returns each edge as `[source, target]`, in the order of the edge indices.
    pub fn iter_edges(&self) -> impl Iterator<Item = [u32; 2]> {
        let sources = self.edge_indices.iter().zip(0..);
        sources.flat_map(|(edges, source)| edges.keys().map(move |&target| [source, target]))
    }

    /// Returns the path through each common neighbor of `subject` and `object`.
    pub fn find_paths(&self, subject: u32, object: u32) -> Vec<TwoHopPath> {
        let get_edges = |entity: u32| &self.edge_indices[entity as usize];
        let mut paths = Vec::new();
        for (&middle, &from_subject) in get_edges(subject) {
            if let Some(&from_object) = get_edges(object).get(&middle) {
                let to_object = get_edges(middle)[&object];
                let to_subject = get_edges(middle)[&subject];
                paths.push([from_subject, to_object, from_object, to_subject]);
            }
        }
        paths
    }
}

/// A mention node and its entity, as indices in the batch.
#[derive(Clone, Copy)]
struct MentionNode {
    node: u32,
    entity: u32,
    sentence_index: usize,
}

/// Builds both graphs of `batch`, and fails if a document exceeds [`MAX_GRAPH_SIZE`].
pub fn build_graphs(batch: &Batch) -> Result<Graphs, Error> {
    let entity_mentions: Vec<_> = batch.iter_entity_mention_ranges().collect();
    let documents = batch.documents.iter().zip(batch.mention_count..);
    let mut adjacency = CsrMatrix::default();
    let mut entity_neighbors = vec![BTreeSet::new(); batch.entity_count as usize];
    for (document, document_node) in documents.clone() {
        let tokenized = document.tokenized;
        let create_size_error = || {
            let cause =
                format!("GAIN's graphs would have more than {MAX_GRAPH_SIZE} edges or paths");
            Error::for_document(tokenized.title(), cause)
        };
        let mentions = tokenized.mentions.iter().zip(document.first_mention..);
        let mentions = mentions.map(|(mention, node)| MentionNode {
            node,
            entity: document.first_entity + mention.entity,
            sentence_index: mention.sentence_index,
        });
        let mut sentence_mentions = vec![Vec::new(); tokenized.sentence_token_ranges().len()];
        for mention in mentions.clone() {
            sentence_mentions[mention.sentence_index].push(mention);
        }

        let previous_edge_count = adjacency.entry_count();
        for mention in mentions {
            let coreferent_nodes = entity_mentions[mention.entity as usize]
                .clone()
                .filter(|&node| node != mention.node);
            let cooccurring = sentence_mentions[mention.sentence_index]
                .iter()
                .filter(|other| other.entity != mention.entity);
            adjacency.push_mean_row(coreferent_nodes);
            adjacency.push_mean_row(cooccurring.clone().map(|other| other.node));
            adjacency.push_row([document_node]);
            adjacency.push_row([mention.node]);
            entity_neighbors[mention.entity as usize].extend(cooccurring.map(|other| other.entity));
            if adjacency.entry_count() - previous_edge_count > MAX_GRAPH_SIZE {
                return Err(create_size_error());
            }
        }
        let path_count: usize = entity_neighbors[document.first_entity as usize..]
            [..tokenized.entity_count()]
            .iter()
            .map(|neighbors| neighbors.len().pow(2))
            .sum();
        if path_count > MAX_GRAPH_SIZE {
            return Err(create_size_error());
        }
    }

    for (document, document_node) in documents {
        let mention_count = document.tokenized.mentions.len() as u32;
        // A document node has no edge of the first two types.
        adjacency.push_row([]);
        adjacency.push_row([]);
        adjacency.push_mean_row(document.first_mention..document.first_mention + mention_count);
        adjacency.push_row([document_node]);
    }
    Ok(Graphs {
        mention_adjacency: adjacency,
        entity_graph: EntityGraph::new(entity_neighbors),
    })
}
