//! Unweighted chain joins. A *path* has distinct entities, and a *walk* may repeat one.

use rustc_hash::FxHashMap;

use super::{directed_relation::DirectedRelation, graph::Graph, path_counter::PathCounter};
use crate::rule::Atom;

/// The maximum number of walks to enumerate for one rule. That many take several minutes.
pub const MAX_WALK_COUNT: usize = 10_000_000_000;

impl Graph {
    /// Returns the distinct `(head, tail)` pairs that `body` joins through distinct entities, in
    /// ascending order.
    pub fn join(&self, body: &[Atom]) -> Vec<(u32, u32)> {
        let mut pairs = Vec::new();
        if let Some(body) = self.encode_body(body) {
            PathCounter::new(self).count_paths(&body, u64::MAX, |head, endpoints| {
                pairs.extend(endpoints.iter().map(|tail| (head, tail)));
            });
        }
        pairs.sort_unstable();
        pairs
    }

    /// Calls `visit(head, tail)` once for each distinct pair that a walk along `body` joins.
    ///
    /// Unlike in [`Graph::join`], an entity may occur twice in the chain, and self-loops are
    /// traversed.
    pub fn for_each_walk_pair(&self, body: &[DirectedRelation], mut visit: impl FnMut(u32, u32)) {
        let Some(&first_step) = body.first() else {
            return;
        };
        let sources = self.iter_sources(first_step).map(|(source, _)| source);
        let self_loop_sources = self
            .iter_self_loops(first_step)
            .filter(|&entity| self.get_targets(entity, first_step).is_empty());
        let mut frontier = Vec::new();
        let mut next_frontier = Vec::new();
        for head in sources.chain(self_loop_sources) {
            frontier.push(head);
            for &step in body {
                for source in frontier.drain(..) {
                    next_frontier.extend_from_slice(self.get_targets(source, step));
                    next_frontier.extend(self.has_edge(source, step, source).then_some(source));
                }
                next_frontier.sort_unstable();
                next_frontier.dedup();
                std::mem::swap(&mut frontier, &mut next_frontier);
            }
            frontier.drain(..).for_each(|tail| visit(head, tail));
        }
    }

    /// Calls `visit` with each grounding of the body of a rule whose head contains the entity
    /// `constant`.
    ///
    /// A grounding is a path from the variable of the head to `end`, or to any entity if `end` is
    /// `None`. No variable is bound to a constant of the rule.
    pub fn for_each_anchored_path(
        &self,
        body: &[DirectedRelation],
        constant: u32,
        end: Option<u32>,
        mut visit: impl FnMut(&[u32]),
    ) {
        let mut path = Vec::with_capacity(body.len() + 1);
        if let Some(end) = end {
            let reversed_body = DirectedRelation::reverse_body(body);
            self.for_each_path(end, &reversed_body, |reversed_path| {
                if !reversed_path[1..].contains(&constant) {
                    path.clear();
                    path.extend(reversed_path.iter().rev());
                    visit(&path);
                }
            });
        } else if let Some(&first_step) = body.first() {
            for (start, _) in self.iter_sources(first_step) {
                path.clear();
                path.push(start);
                self.extend_path(&mut path, body, &mut |path| {
                    if !path.contains(&constant) {
                        visit(path);
                    }
                });
            }
        }
    }

    /// Returns the first entity of each [anchored path](Graph::for_each_anchored_path), in
    /// ascending order. An entity is listed once per path.
    pub fn find_anchored_starts(
        &self,
        body: &[DirectedRelation],
        constant: u32,
        end: Option<u32>,
    ) -> Vec<u32> {
        let mut starts = Vec::new();
        self.for_each_anchored_path(body, constant, end, |path| starts.push(path[0]));
        starts.sort_unstable();
        starts
    }

    /// Counts the walks from `starts` along `body` and along each of its prefixes, without
    /// enumerating them. The count is an upper bound on the work of [`Graph::for_each_path`].
    pub fn count_walks(
        &self,
        starts: impl IntoIterator<Item = u32>,
        body: &[DirectedRelation],
    ) -> usize {
        let mut counts_by_end: FxHashMap<u32, usize> =
            starts.into_iter().map(|start| (start, 1)).collect();
        let mut total = 0_usize;
        for &step in body {
            let mut next_counts = FxHashMap::<u32, usize>::default();
            for (entity, count) in counts_by_end {
                for &target in self.get_targets(entity, step) {
                    let next_count = next_counts.entry(target).or_default();
                    *next_count = next_count.saturating_add(count);
                    total = total.saturating_add(count);
                }
            }
            counts_by_end = next_counts;
        }
        total
    }

    /// Counts the [walks](Graph::count_walks) along `body` from every entity.
    pub fn count_all_walks(&self, body: &[DirectedRelation]) -> usize {
        let Some(&first_step) = body.first() else {
            return 0;
        };
        let starts = self.iter_sources(first_step).map(|(start, _)| start);
        self.count_walks(starts, body)
    }

    /// Calls `visit` with the `body.len() + 1` entities of each path that starts at `start` and
    /// follows `body` through distinct entities.
    pub fn for_each_path(
        &self,
        start: u32,
        body: &[DirectedRelation],
        mut visit: impl FnMut(&[u32]),
    ) {
        let mut path = Vec::with_capacity(body.len() + 1);
        path.push(start);
        self.extend_path(&mut path, body, &mut visit);
    }

    /// Calls `visit(body, end)` for each path of 1 to `max_length` edges that starts at `start`
    /// and has distinct entities, whatever its relations. The traversal is depth-first.
    pub fn for_each_path_up_to(
        &self,
        start: u32,
        max_length: usize,
        mut visit: impl FnMut(&[DirectedRelation], u32),
    ) {
        if max_length > 0 {
            self.extend_path_up_to(&mut vec![start], &mut Vec::new(), max_length, &mut visit);
        }
    }

    fn extend_path(
        &self,
        path: &mut Vec<u32>,
        remaining_steps: &[DirectedRelation],
        visit: &mut impl FnMut(&[u32]),
    ) {
        let Some((&step, later_steps)) = remaining_steps.split_first() else {
            return visit(path);
        };
        for &target in self.get_targets(path[path.len() - 1], step) {
            if !path.contains(&target) {
                path.push(target);
                if later_steps.is_empty() {
                    visit(path)
                } else {
                    self.extend_path(path, later_steps, visit)
                }
                path.pop();
            }
        }
    }

    /// Extends `path`, whose edges have the relations in `body`, by every edge of its last entity.
    fn extend_path_up_to(
        &self,
        path: &mut Vec<u32>,
        body: &mut Vec<DirectedRelation>,
        max_length: usize,
        visit: &mut impl FnMut(&[DirectedRelation], u32),
    ) {
        for (step, targets) in self.iter_edges(path[path.len() - 1]) {
            body.push(step);
            for &target in targets {
                if path.contains(&target) {
                    continue;
                }
                visit(body, target);
                if body.len() < max_length {
                    path.push(target);
                    self.extend_path_up_to(path, body, max_length, visit);
                    path.pop();
                }
            }
            body.pop();
        }
    }
}
