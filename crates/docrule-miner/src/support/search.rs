//! A meet-in-the-middle search for the bodies that connect adjacent entities.
//!
//! Each adjacent pair is visited once, from its entity of higher degree, which is the *root*. The
//! search enumerates the path *prefixes* from the root, and joins them with the last edges into its
//! lower-degree *neighbors*. The two meet at a *junction*, an entity adjacent to such a neighbor.
//! So the edges of a hub are never scanned once per neighbor of the hub.
//!
//! A *template* is a rule's head and body, without a direction, counts or scores. Here the *head*
//! is the relation of an edge from the root to a neighbor, and the *body* is the sequence of
//! relations along another path between them.

use docrule_rules::{DirectedRelation, Graph};
use rustc_hash::FxHashMap;

use super::encoding::{BodyCode, BodyCodec, EMPTY_BODY};

/// Marks an entity that is not a junction or not a neighbor. It is out of range for every list.
const NO_INDEX: u32 = u32::MAX;
/// The last edge of a prefix is found by one binary search per junction, instead of by a scan, if
/// the entity has more than this many edges per junction.
const BINARY_SEARCH_RATIO: usize = 16;
/// The number of most recent entries that are checked for an equal body before one is appended.
const DEDUPLICATION_WINDOW: usize = 4;

/// An edge in an adjacency list that is sorted by target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub target: u32,
    step: DirectedRelation,
}

/// The search, with the scratch buffers of one thread.
pub(super) struct BodySearch<'a> {
    edges_by_source: &'a [Vec<Edge>],
    max_length: usize,
    codec: BodyCodec,
    junctions: Vec<u32>,
    /// For each entity, its index in `junctions`, or [`NO_INDEX`].
    junction_indices: Vec<u32>,
    /// For each junction, the `(body, path count)` of the prefixes that end at it.
    prefix_counts: Vec<Vec<(BodyCode, u32)>>,
    /// For each entity, its index among the root's neighbors, or [`NO_INDEX`].
    neighbor_indices: Vec<u32>,
    /// For each neighbor, the `(body, junction entity)` of the prefixes that pass through it. A
    /// path has distinct entities, so these prefixes cannot be extended to that neighbor.
    excluded_prefixes: Vec<Vec<(BodyCode, u32)>>,
    /// The entities of the current prefix, starting with the root.
    path: Vec<u32>,
}

impl<'a> BodySearch<'a> {
    /// `edges_by_source` has the result of [`list_edges`] for each entity.
    pub fn new(edges_by_source: &'a [Vec<Edge>], max_length: usize, codec: BodyCodec) -> Self {
        Self {
            edges_by_source,
            max_length,
            codec,
            junctions: Vec::new(),
            junction_indices: vec![NO_INDEX; edges_by_source.len()],
            prefix_counts: Vec::new(),
            neighbor_indices: vec![NO_INDEX; edges_by_source.len()],
            excluded_prefixes: Vec::new(),
            path: Vec::new(),
        }
    }

    /// Calls `visit(neighbor, head, body)` once for each combination in which both `head` and
    /// `body` lead from `root` to a lower-degree neighbor. A body that equals its head is skipped.
    pub fn for_each_template(
        &mut self,
        root: u32,
        mut visit: impl FnMut(u32, DirectedRelation, BodyCode),
    ) {
        let edges_by_source = self.edges_by_source;
        let codec = self.codec;
        let get_degree_key = |entity: u32| (edges_by_source[entity as usize].len(), entity);
        let edges_by_neighbor: Vec<&[Edge]> = edges_by_source[root as usize]
            .chunk_by(|left, right| left.target == right.target)
            .filter(|edges| get_degree_key(edges[0].target) < get_degree_key(root))
            .collect();
        if self.max_length > 1 && !edges_by_neighbor.is_empty() {
            self.collect_prefixes(root, &edges_by_neighbor);
        }

        let encode_edge = |edge: &Edge| codec.append_step(EMPTY_BODY, edge.step);
        let mut path_counts: FxHashMap<BodyCode, u64> = FxHashMap::default();
        for (neighbor_index, &head_edges) in edges_by_neighbor.iter().enumerate() {
            let neighbor = head_edges[0].target;
            path_counts.extend(head_edges.iter().map(|edge| (encode_edge(edge), 1)));
            if self.max_length > 1 {
                self.count_paths(neighbor, neighbor_index, &mut path_counts);
            }
            for (body, _) in path_counts.drain().filter(|&(_, count)| count > 0) {
                for head_edge in head_edges.iter().filter(|edge| encode_edge(edge) != body) {
                    visit(neighbor, head_edge.step, body);
                }
            }
        }

        for (junction, prefix_counts) in self.junctions.drain(..).zip(&mut self.prefix_counts) {
            self.junction_indices[junction as usize] = NO_INDEX;
            prefix_counts.clear();
        }
        for edges in &edges_by_neighbor {
            self.neighbor_indices[edges[0].target as usize] = NO_INDEX;
        }
        self.excluded_prefixes.clear();
    }

    /// Indexes the neighbors and junctions of `root`, and fills `prefix_counts` and
    /// `excluded_prefixes`.
    fn collect_prefixes(&mut self, root: u32, edges_by_neighbor: &[&[Edge]]) {
        for (edges, neighbor_index) in edges_by_neighbor.iter().zip(0..) {
            let neighbor = edges[0].target;
            self.neighbor_indices[neighbor as usize] = neighbor_index;
            for &Edge { target, .. } in &self.edges_by_source[neighbor as usize] {
                if target != root && self.junction_indices[target as usize] == NO_INDEX {
                    self.junction_indices[target as usize] = self.junctions.len() as u32;
                    self.junctions.push(target);
                }
            }
        }
        if self.prefix_counts.len() < self.junctions.len() {
            self.prefix_counts
                .resize_with(self.junctions.len(), Vec::new);
        }
        self.excluded_prefixes
            .resize_with(edges_by_neighbor.len(), Vec::new);
        self.extend_prefix(root, EMPTY_BODY);
        for prefix_counts in &mut self.prefix_counts[..self.junctions.len()] {
            prefix_counts.sort_unstable_by_key(|&(body, _)| body);
            prefix_counts.dedup_by(|(body, count), (previous_body, previous_count)| {
                let is_duplicate = body == previous_body;
                *previous_count += if is_duplicate { *count } else { 0 };
                is_duplicate
            });
        }
    }

    /// Extends the current prefix, which reaches `source` by `body`, with each edge of `source`.
    fn extend_prefix(&mut self, source: u32, body: BodyCode) {
        let edges = &self.edges_by_source[source as usize][..];
        self.path.push(source);
        let is_last_edge = self.path.len() + 1 == self.max_length;
        if is_last_edge && self.junctions.len() * BINARY_SEARCH_RATIO < edges.len() {
            for junction_index in 0..self.junctions.len() {
                for edge in find_edges_to(edges, self.junctions[junction_index]) {
                    self.record_prefix(body, edge);
                }
            }
        } else {
            for edge in edges {
                self.record_prefix(body, edge);
                if !is_last_edge && !self.path.contains(&edge.target) {
                    self.extend_prefix(edge.target, self.codec.append_step(body, edge.step));
                }
            }
        }
        self.path.pop();
    }

    /// Records the current prefix, of `body`, followed by `edge`, if that ends at a junction which
    /// is not on the prefix.
    #[inline]
    fn record_prefix(&mut self, body: BodyCode, edge: &Edge) {
        let junction_index = self.junction_indices[edge.target as usize];
        if junction_index == NO_INDEX || self.path.contains(&edge.target) {
            return;
        }
        let body = self.codec.append_step(body, edge.step);
        let prefix_counts = &mut self.prefix_counts[junction_index as usize];
        let mut recent_entries = prefix_counts.iter_mut().rev().take(DEDUPLICATION_WINDOW);
        match recent_entries.find(|(other_body, _)| *other_body == body) {
            Some((_, count)) => *count += 1,
            None => prefix_counts.push((body, 1)),
        }
        for &entity in &self.path[1..] {
            let neighbor_index = self.neighbor_indices[entity as usize];
            if let Some(excluded) = self.excluded_prefixes.get_mut(neighbor_index as usize) {
                excluded.push((body, edge.target));
            }
        }
    }

    /// Adds to `path_counts` the paths of two or more edges from the root to `neighbor`.
    fn count_paths(
        &self,
        neighbor: u32,
        neighbor_index: usize,
        path_counts: &mut FxHashMap<BodyCode, u64>,
    ) {
        let edges = &self.edges_by_source[neighbor as usize];
        for edge in edges {
            let junction_index = self.junction_indices[edge.target as usize];
            let Some(prefix_counts) = self.prefix_counts.get(junction_index as usize) else {
                continue;
            };
            for &(prefix, count) in prefix_counts {
                let body = self.codec.append_step(prefix, edge.step.inverse());
                *path_counts.entry(body).or_insert(0) += u64::from(count);
            }
        }
        for &(prefix, junction) in &self.excluded_prefixes[neighbor_index] {
            for edge in find_edges_to(edges, junction) {
                let body = self.codec.append_step(prefix, edge.step.inverse());
                path_counts.entry(body).and_modify(|count| *count -= 1);
            }
        }
    }
}

/// Lists the edges from `source`, sorted by target.
pub(super) fn list_edges(graph: &Graph, source: u32) -> Vec<Edge> {
    let mut edges: Vec<Edge> = graph
        .iter_edges(source)
        .flat_map(|(step, targets)| targets.iter().map(move |&target| Edge { target, step }))
        .collect();
    edges.sort_unstable();
    edges
}

/// Returns those of the sorted `edges` that lead to `target`.
fn find_edges_to(edges: &[Edge], target: u32) -> &[Edge] {
    let rest = &edges[edges.partition_point(|edge| edge.target < target)..];
    let edge_count = rest.iter().take_while(|edge| edge.target == target).count();
    &rest[..edge_count]
}
