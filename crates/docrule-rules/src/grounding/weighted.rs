//! Joins every body of a [`BodyTrie`] over facts that have weights from 0 to 1.
//!
//! The weight of a chain is the product of its facts' weights, multiplied from first to last. It
//! never increases along the chain, so both joins prune a prefix that is below a minimum weight.
//! They differ in the order of an entity's edges, because each needs its own to be fast:
//!
//! - [`WeightedGraph`] sorts them by relation. It looks up the relations that the trie continues
//!   with, and merges the walks that meet at an entity.
//! - [`WeightSortedGraph`] sorts them by descending weight. It lists every grounding, and stops
//!   scanning at the first edge that is below the minimum.

use super::{body_trie::BodyTrie, directed_relation::DirectedRelation, graph::Graph};

/// A [`Graph`] with a weight for each fact, for max-product joins. Self-loops are ignored.
#[derive(Debug, Clone)]
pub struct WeightedGraph {
    graph: Graph,
    /// The weight of each edge, indexed by edge index.
    weights: Vec<f32>,
}

impl WeightedGraph {
    /// Assigns `get_weight([head, relation id, tail])` to each fact of `graph`.
    pub fn new(graph: Graph, get_weight: impl Fn([u32; 3]) -> f32) -> Self {
        let mut weights = Vec::with_capacity(2 * graph.fact_count());
        for source in 0..graph.entity_count() as u32 {
            for (step, targets) in graph.iter_edges(source) {
                let facts = targets.iter().map(|&target| step.to_fact(source, target));
                weights.extend(facts.map(&get_weight));
            }
        }
        Self { graph, weights }
    }

    /// Calls `visit(value, endpoints)` for each body in `bodies` that has a walk from `start` with
    /// a weight of at least `min_weight`.
    ///
    /// `endpoints` has each entity at which such a walk ends, in ascending order, with the maximum
    /// weight of those walks. A walk may repeat an entity, so it may end at `start`.
    pub fn for_each_max_product<T>(
        &self,
        bodies: &BodyTrie<T>,
        start: u32,
        min_weight: f32,
        mut visit: impl FnMut(&T, &[(u32, f32)]),
    ) {
        self.visit_subtrie(bodies, &[(start, 1.0)], min_weight, &mut visit);
    }

    /// Visits `node` and its descendants. The body of `node` leads to `endpoints`.
    fn visit_subtrie<T>(
        &self,
        node: &BodyTrie<T>,
        endpoints: &[(u32, f32)],
        min_weight: f32,
        visit: &mut impl FnMut(&T, &[(u32, f32)]),
    ) {
        if let Some(value) = node.value() {
            visit(value, endpoints);
        }
        let mut next_endpoints = Vec::new();
        for (step, child) in node.iter_children() {
            self.extend_paths(endpoints, step, min_weight, &mut next_endpoints);
            if !next_endpoints.is_empty() {
                self.visit_subtrie(child, &next_endpoints, min_weight, visit);
            }
        }
    }

    /// Extends the walks that end at `endpoints` by one edge of `step`.
    ///
    /// `endpoints` has `(entity, maximum walk weight)` entries. `next_endpoints` is overwritten
    /// with the same for the longer walks, sorted by entity, without those below `min_weight`.
    fn extend_paths(
        &self,
        endpoints: &[(u32, f32)],
        step: DirectedRelation,
        min_weight: f32,
        next_endpoints: &mut Vec<(u32, f32)>,
    ) {
        next_endpoints.clear();
        for &(source, prefix_weight) in endpoints {
            let (first_edge_index, targets) = self.graph.get_targets_with_offset(source, step);
            let weights = self.weights[first_edge_index..]
                .iter()
                .map(|edge_weight| prefix_weight * edge_weight);
            let extensions = targets.iter().copied().zip(weights);
            next_endpoints.extend(extensions.filter(|&(_, weight)| weight >= min_weight));
        }
        if endpoints.len() > 1 {
            next_endpoints.sort_unstable_by(|left, right| {
                left.0.cmp(&right.0).then(right.1.total_cmp(&left.1))
            });
            next_endpoints.dedup_by_key(|&mut (entity, _)| entity);
        }
    }
}

/// Weighted facts in which each entity's edges are sorted by descending weight, for enumerating
/// the groundings of bodies of one or two atoms.
#[derive(Debug, Clone)]
pub struct WeightSortedGraph {
    edges_by_source: Vec<Vec<WeightedEdge>>,
}

#[derive(Debug, Clone, Copy)]
struct WeightedEdge {
    weight: f32,
    step: DirectedRelation,
    target: u32,
    fact_index: u32,
}

/// A chain of one or two facts that satisfies a rule body.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WeightedGrounding {
    /// The entity at which the chain starts.
    pub head: u32,
    /// The entity at which the chain ends.
    pub tail: u32,
    /// The indices of the first and last fact of the chain, which are equal for one atom.
    pub fact_indices: [u32; 2],
    /// The product of the facts' weights.
    pub weight: f32,
}

impl WeightSortedGraph {
    /// Indexes those of the `[head, relation id, tail]` facts whose weight, at the same index in
    /// `weights`, is at least `min_fact_weight`. Edges of equal weight keep the order of `facts`.
    ///
    /// # Panics
    /// Panics if an indexed fact has an entity id of `entity_count` or more.
    pub fn new(
        entity_count: usize,
        facts: &[[u32; 3]],
        weights: &[f32],
        min_fact_weight: f32,
    ) -> Self {
        let mut edges_by_source = vec![Vec::new(); entity_count];
        for ((&[head, relation_id, tail], &weight), fact_index) in
            facts.iter().zip(weights).zip(0..)
        {
            if weight >= min_fact_weight {
                let create_edge = |step, target| WeightedEdge {
                    weight,
                    step,
                    target,
                    fact_index,
                };
                let forward = DirectedRelation::forward(relation_id);
                edges_by_source[head as usize].push(create_edge(forward, tail));
                edges_by_source[tail as usize].push(create_edge(forward.inverse(), head));
            }
        }
        for edges in &mut edges_by_source {
            edges.sort_by(|left, right| right.weight.total_cmp(&left.weight));
        }
        Self { edges_by_source }
    }

    /// Calls `visit(value, grounding)` for each grounding of each body of one or two atoms in
    /// `bodies`. Bodies of any other length are ignored.
    ///
    /// A grounding of two atoms must have a weight of at least `min_chain_weight`, and must not end
    /// at its start. Groundings are visited by ascending head and then by descending weight of the
    /// first fact. A grounding of one atom precedes its extensions, which are visited by
    /// descending weight of the second fact.
    #[inline]
    pub fn for_each_grounding<T>(
        &self,
        bodies: &BodyTrie<T>,
        min_chain_weight: f32,
        mut visit: impl FnMut(&T, WeightedGrounding),
    ) {
        for (first_edges, head) in self.edges_by_source.iter().zip(0..) {
            for first in first_edges {
                let Some(node) = bodies.get_child(first.step) else {
                    continue;
                };
                if let Some(value) = node.value() {
                    let grounding = WeightedGrounding {
                        head,
                        tail: first.target,
                        fact_indices: [first.fact_index; 2],
                        weight: first.weight,
                    };
                    visit(value, grounding);
                }
                if node.is_leaf() {
                    continue;
                }
                let second_edges = self.edges_by_source[first.target as usize]
                    .iter()
                    .take_while(|second| first.weight * second.weight >= min_chain_weight);
                for second in second_edges {
                    if let Some(value) = node.get_child(second.step).and_then(BodyTrie::value)
                        && second.target != head
                    {
                        let grounding = WeightedGrounding {
                            head,
                            tail: second.target,
                            fact_indices: [first.fact_index, second.fact_index],
                            weight: first.weight * second.weight,
                        };
                        visit(value, grounding);
                    }
                }
            }
        }
    }
}
