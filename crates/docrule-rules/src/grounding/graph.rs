//! A set of facts in compressed sparse row (CSR) form.

use std::ops::Range;

use docrule_data::Vocabulary;

use super::directed_relation::DirectedRelation;
use crate::rule::Atom;

/// A set of facts between entities whose ids start at 0, indexed for chain joins.
///
/// Each fact is stored as a forward edge and an inverse edge. Self-loops are stored separately:
/// only [`contains`](Graph::contains), [`has_edge`](Graph::has_edge) and
/// [`for_each_walk_pair`](Graph::for_each_walk_pair) read them.
#[derive(Debug, Clone)]
pub struct Graph {
    relations: Vocabulary,
    /// Entity `e` has the adjacency lists `list_offsets[e]..list_offsets[e + 1]`, which are sorted
    /// by directed relation.
    list_offsets: Vec<u32>,
    /// The directed relation of each adjacency list.
    list_relations: Vec<DirectedRelation>,
    /// List `i` is `targets[target_offsets[i]..target_offsets[i + 1]]`, in ascending order.
    target_offsets: Vec<u32>,
    targets: Vec<u32>,
    /// For each directed relation, the `(source entity, list index)` of each of its lists.
    sources: Vec<Vec<(u32, u32)>>,
    /// The distinct `(entity, relation id)` of the self-loops, in ascending order.
    self_loops: Vec<(u32, u32)>,
}

impl Graph {
    /// Indexes `(head, relation name, tail)` facts. A duplicate fact counts once.
    pub fn new<'a>(facts: impl IntoIterator<Item = (u32, &'a str, u32)>) -> Graph {
        let mut relations = Vocabulary::default();
        let facts: Vec<_> = facts
            .into_iter()
            .map(|(head, relation, tail)| [head, relations.intern(relation), tail])
            .collect();
        Graph::from_ids(relations, &facts)
    }

    /// Indexes `[head, relation id, tail]` facts, whose relation ids refer to `relations`.
    ///
    /// # Panics
    /// Panics if a relation id is out of range, or if there are 2³¹ facts or more.
    pub fn from_ids(relations: Vocabulary, facts: &[[u32; 3]]) -> Graph {
        assert!(facts.len() < 1 << 31, "a graph holds fewer than 2^31 facts");
        let entity_count = facts
            .iter()
            .map(|&[head, _, tail]| head.max(tail) as usize + 1)
            .max()
            .unwrap_or(0);
        let mut edges_by_source: Vec<Vec<(DirectedRelation, u32)>> = vec![Vec::new(); entity_count];
        let mut self_loops = Vec::new();
        for &[head, relation_id, tail] in facts {
            if head == tail {
                self_loops.push((head, relation_id));
                continue;
            }
            let forward = DirectedRelation::forward(relation_id);
            edges_by_source[head as usize].push((forward, tail));
            edges_by_source[tail as usize].push((forward.inverse(), head));
        }
        self_loops.sort_unstable();
        self_loops.dedup();
        let mut graph = Graph {
            self_loops,
            list_offsets: vec![0],
            list_relations: Vec::new(),
            target_offsets: vec![0],
            targets: Vec::with_capacity(2 * facts.len()),
            sources: vec![Vec::new(); 2 * relations.len()],
            relations,
        };
        for (mut edges, source) in edges_by_source.into_iter().zip(0..) {
            edges.sort_unstable_by_key(|&(relation, target)| {
                u64::from(relation.0) << 32 | u64::from(target)
            });
            edges.dedup();
            for list in edges.chunk_by(|left, right| left.0 == right.0) {
                let (relation, _) = list[0];
                let list_index = graph.list_relations.len() as u32;
                graph.sources[relation.index()].push((source, list_index));
                graph.list_relations.push(relation);
                graph.targets.extend(list.iter().map(|&(_, target)| target));
                graph.target_offsets.push(graph.targets.len() as u32);
            }
            graph.list_offsets.push(graph.list_relations.len() as u32);
        }
        graph
    }

    /// Returns the largest entity id in any fact, plus one.
    pub fn entity_count(&self) -> usize {
        self.list_offsets.len() - 1
    }

    /// Returns the number of distinct facts, excluding self-loops.
    pub fn fact_count(&self) -> usize {
        self.targets.len() / 2
    }

    /// Returns the relation names, indexed by relation id.
    pub fn relations(&self) -> &Vocabulary {
        &self.relations
    }

    /// Returns the forward direction of the relation `name`, or `None` if the name is unknown.
    pub fn find_relation(&self, name: &str) -> Option<DirectedRelation> {
        self.relations.get_id(name).map(DirectedRelation::forward)
    }

    /// Encodes the atoms of `body`, or returns `None` if any of their relations is unknown.
    pub fn encode_body(&self, body: &[Atom]) -> Option<Vec<DirectedRelation>> {
        body.iter()
            .map(|atom| DirectedRelation::from_atom(atom, &self.relations))
            .collect()
    }

    /// Decodes `body` into atoms with relation names.
    ///
    /// # Panics
    /// Panics if a relation id is out of range for this graph.
    pub fn decode_body(&self, body: &[DirectedRelation]) -> Vec<Atom> {
        body.iter()
            .map(|step| step.to_atom(&self.relations))
            .collect()
    }

    /// Returns whether `relation(head, tail)` is a fact.
    pub fn contains(&self, head: u32, relation: &str, tail: u32) -> bool {
        self.find_relation(relation)
            .is_some_and(|relation| self.has_edge(head, relation, tail))
    }

    /// Returns whether an edge of `relation` leads from `source` to `target`.
    pub fn has_edge(&self, source: u32, relation: DirectedRelation, target: u32) -> bool {
        if source == target {
            let self_loop = (source, relation.relation_id());
            return self.self_loops.binary_search(&self_loop).is_ok();
        }
        let targets = self.get_targets(source, relation);
        targets.binary_search(&target).is_ok()
    }

    /// Returns the entities to which `relation` leads from `source`, in ascending order.
    #[inline]
    pub fn get_targets(&self, source: u32, relation: DirectedRelation) -> &[u32] {
        self.get_targets_with_offset(source, relation).1
    }

    /// Returns the index of the first edge of `relation` from `source`, and the targets of those
    /// edges. Edges are numbered by source, and then in the order of [`Graph::iter_edges`].
    #[inline]
    pub(super) fn get_targets_with_offset(
        &self,
        source: u32,
        relation: DirectedRelation,
    ) -> (usize, &[u32]) {
        let list_range = self.get_list_range(source);
        match self.list_relations[list_range.clone()].binary_search(&relation) {
            Ok(offset) => {
                let list_index = list_range.start + offset;
                let first_edge_index = self.target_offsets[list_index] as usize;
                (first_edge_index, self.get_list(list_index))
            }
            Err(_) => (0, &[]),
        }
    }

    /// Iterates over the directed relations of the edges from `source`, in ascending order, each
    /// with its targets.
    #[inline]
    pub fn iter_edges(
        &self,
        source: u32,
    ) -> impl ExactSizeIterator<Item = (DirectedRelation, &[u32])> {
        self.get_list_range(source)
            .map(|list_index| (self.list_relations[list_index], self.get_list(list_index)))
    }

    /// Iterates over the entities that have an edge of `relation`, in ascending order, each with
    /// its targets.
    #[inline]
    pub fn iter_sources(
        &self,
        relation: DirectedRelation,
    ) -> impl ExactSizeIterator<Item = (u32, &[u32])> {
        let sources = self
            .sources
            .get(relation.index())
            .map_or(&[][..], Vec::as_slice);
        sources
            .iter()
            .map(|&(source, list_index)| (source, self.get_list(list_index as usize)))
    }

    /// Iterates over the entities that have a self-loop of `relation`, in ascending order.
    pub(super) fn iter_self_loops(&self, relation: DirectedRelation) -> impl Iterator<Item = u32> {
        self.self_loops
            .iter()
            .filter(move |&&(_, relation_id)| relation_id == relation.relation_id())
            .map(|&(entity, _)| entity)
    }

    #[inline]
    fn get_list_range(&self, source: u32) -> Range<usize> {
        match self.list_offsets.get(source as usize..source as usize + 2) {
            Some(&[start, end]) => start as usize..end as usize,
            _ => 0..0,
        }
    }

    #[inline]
    fn get_list(&self, list_index: usize) -> &[u32] {
        let start = self.target_offsets[list_index] as usize;
        let end = self.target_offsets[list_index + 1] as usize;
        &self.targets[start..end]
    }
}
