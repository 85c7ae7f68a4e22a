//! Counts the paths of a body from many start entities, without enumerating the paths.
//!
//! The path counts from one start are a sum of sparse matrix rows, each with the endpoints from
//! one intermediate entity, minus corrections for the walks that revisit an entity. Starts that
//! have the same long rows are processed consecutively and share one partial sum, so the cost of a
//! hub is linear in its degree instead of quadratic.

use std::{cmp::Reverse, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    directed_relation::DirectedRelation,
    endpoint_counts::{Checkpoint, EndpointCounts},
    graph::Graph,
};

// These three constants trade time against memory, and change no result.
/// The minimum number of entries in a row that is shared between starts.
const MIN_LONG_ROW_LENGTH: usize = 48;
/// The minimum number of targets of an entity whose two-hop row is cached.
const MIN_CACHED_DEGREE: usize = 12;
/// The number of entries beyond which the two-hop cache accepts no more rows.
const MAX_CACHE_ENTRY_COUNT: usize = 1 << 23;

/// Counts the paths through distinct entities that follow a rule body.
///
/// It holds scratch buffers as large as the graph, so create one per thread. Consecutive bodies
/// that end in the same two relations are counted faster. The paths of a body of more than three
/// atoms are enumerated.
pub struct PathCounter<'g> {
    graph: &'g Graph,
    endpoints: EndpointCounts,
    /// The entities after the second step of a three-atom body.
    intermediates: EndpointCounts,
    /// The rows that stay in `endpoints` between starts, each with the state before it was added.
    shared_rows: Vec<(SparseRow<'g>, Checkpoint)>,
    cache: TwoHopCache,
}

/// The `(endpoint, path count)` entries of the paths of two steps from one entity.
type TwoHopRow = Rc<[(u32, u64)]>;

/// The two-hop rows of one pair of relations, by source entity.
#[derive(Default)]
struct TwoHopCache {
    steps: Option<[DirectedRelation; 2]>,
    rows: FxHashMap<u32, TwoHopRow>,
    entry_count: usize,
}

/// The path counts that one intermediate entity, `source`, contributes.
#[derive(Clone)]
enum SparseRow<'g> {
    /// The targets of `source`, which is itself reached by `path_count` paths.
    OneHop {
        source: u32,
        targets: &'g [u32],
        path_count: u64,
    },
    /// The endpoints of two steps from `source`.
    TwoHop { source: u32, entries: TwoHopRow },
}

/// The terms that sum to the path counts from `start`.
#[derive(Clone, Default)]
struct RowSum<'g> {
    start: u32,
    long_rows: Vec<SparseRow<'g>>,
    short_rows: Vec<SparseRow<'g>>,
    /// The `(endpoint, walk count)` to subtract for the walks that revisit an entity.
    corrections: Vec<(u32, u64)>,
}

impl<'g> PathCounter<'g> {
    /// The maximum number of atoms in a body whose paths are counted without enumerating them.
    pub const MAX_FAST_BODY_LENGTH: usize = 3;

    /// Allocates the scratch buffers for `graph`.
    pub fn new(graph: &'g Graph) -> Self {
        let endpoints = EndpointCounts::new(graph.entity_count());
        Self {
            graph,
            intermediates: endpoints.clone(),
            endpoints,
            shared_rows: Vec::new(),
            cache: TwoHopCache::default(),
        }
    }

    /// Calls `visit(start, endpoints)` for each entity at which a path of `body` starts, in an
    /// unspecified order.
    ///
    /// Returns `false` if `body` joins more than `max_pair_count` distinct pairs. Some starts may
    /// then not have been visited.
    pub fn count_paths(
        &mut self,
        body: &[DirectedRelation],
        max_pair_count: u64,
        visit: impl FnMut(u32, &EndpointCounts),
    ) -> bool {
        let graph = self.graph;
        body.first().is_none_or(|&first_step| {
            self.visit_starts(body, graph.iter_sources(first_step), max_pair_count, visit)
        })
    }

    /// Does the same as [`count_paths`](Self::count_paths), but only for the entities in `starts`
    /// and with no limit on the number of pairs.
    pub fn count_paths_from(
        &mut self,
        body: &[DirectedRelation],
        starts: &[u32],
        visit: impl FnMut(u32, &EndpointCounts),
    ) {
        let graph = self.graph;
        if let Some(&first_step) = body.first() {
            let starts = starts
                .iter()
                .map(|&start| (start, graph.get_targets(start, first_step)));
            self.visit_starts(body, starts, u64::MAX, visit);
        }
    }

    /// Visits `starts`, each of which comes with its targets under the first relation of `body`.
    fn visit_starts(
        &mut self,
        body: &[DirectedRelation],
        starts: impl Iterator<Item = (u32, &'g [u32])>,
        max_pair_count: u64,
        mut visit: impl FnMut(u32, &EndpointCounts),
    ) -> bool {
        // This is a lower bound, which becomes exact as the deferred sums are evaluated.
        let mut pair_count = 0;
        let mut deferred_sums = Vec::new();
        let mut sum = RowSum::default();
        for (start, first_targets) in starts {
            self.collect_rows(&mut sum, start, first_targets, body);
            if sum.long_rows.is_empty() {
                pair_count += self.evaluate_sum(&sum, &mut visit);
            } else {
                sum.long_rows.sort_unstable_by_key(SparseRow::sort_key);
                pair_count += sum.min_endpoint_count();
                deferred_sums.push(sum.clone());
            }
            if pair_count > max_pair_count {
                return false;
            }
        }
        deferred_sums.sort_unstable_by(|left, right| {
            let left_keys = left.long_rows.iter().map(SparseRow::sort_key);
            left_keys.cmp(right.long_rows.iter().map(SparseRow::sort_key))
        });
        let is_complete = deferred_sums.iter().all(|sum| {
            self.set_shared_rows(&sum.long_rows);
            pair_count -= sum.min_endpoint_count();
            pair_count += self.evaluate_sum(sum, &mut visit);
            pair_count <= max_pair_count
        });
        self.shared_rows.clear();
        self.endpoints.clear();
        is_complete
    }

    /// Overwrites `sum` with the terms for `start`. `first_targets` are the entities after the
    /// first step of `body`.
    ///
    /// A body of more than [`Self::MAX_FAST_BODY_LENGTH`] atoms leaves `sum` without terms. Its
    /// paths are enumerated and added directly to `self.endpoints`.
    #[inline]
    fn collect_rows(
        &mut self,
        sum: &mut RowSum<'g>,
        start: u32,
        first_targets: &'g [u32],
        body: &[DirectedRelation],
    ) {
        sum.start = start;
        sum.long_rows.clear();
        sum.short_rows.clear();
        sum.corrections.clear();
        let graph = self.graph;
        match *body {
            [_] => sum.short_rows.push(SparseRow::OneHop {
                source: start,
                targets: first_targets,
                path_count: 1,
            }),
            [_, last_step] => {
                for &source in first_targets {
                    sum.push_row(SparseRow::OneHop {
                        source,
                        targets: graph.get_targets(source, last_step),
                        path_count: 1,
                    });
                }
            }
            [_, second_step, last_step] => {
                self.collect_three_hop_rows(sum, first_targets, [second_step, last_step]);
            }
            _ => graph.for_each_path(start, body, |path| {
                self.endpoints.add_paths(path[body.len()], 1);
            }),
        }
    }

    /// Collects the terms for the paths `start, first, second, end`, whose last two edges have
    /// the relations in `steps`.
    ///
    /// Without self-loops, a walk can repeat an entity only as `second == start`, `end == first`
    /// or `end == start`. [`Self::evaluate_sum`] handles the last case.
    fn collect_three_hop_rows(
        &mut self,
        sum: &mut RowSum<'g>,
        first_targets: &[u32],
        steps: [DirectedRelation; 2],
    ) {
        let graph = self.graph;
        let start = sum.start;
        let [second_step, last_step] = steps;
        // The sources of the two-hop rows that include walks through `start`, in ascending order.
        let mut returning_sources = Vec::new();
        for &first in first_targets {
            let second_targets = graph.get_targets(first, second_step);
            if second_targets.is_empty() {
                continue;
            }
            if second_targets.len() >= MIN_CACHED_DEGREE
                && let Some(entries) = self.get_or_cache_two_hop_row(first, steps)
            {
                sum.push_row(SparseRow::TwoHop {
                    source: first,
                    entries,
                });
                if second_targets.binary_search(&start).is_ok() {
                    returning_sources.push(first);
                }
                continue;
            }
            let predecessors = graph.get_targets(first, last_step.inverse());
            for &second in second_targets.iter().filter(|&&second| second != start) {
                self.intermediates.add_paths(second, 1);
                if predecessors.binary_search(&second).is_ok() {
                    sum.corrections.push((first, 1));
                }
            }
        }
        for source in self.intermediates.iter() {
            sum.push_row(SparseRow::OneHop {
                source,
                targets: graph.get_targets(source, last_step),
                path_count: self.intermediates.get_path_count(source),
            });
        }
        self.intermediates.clear();
        if !returning_sources.is_empty() {
            // Each such row counts one walk through `start` to each target of `start`, except to
            // the row's own source.
            let corrections = graph.get_targets(start, last_step).iter().map(|&end| {
                let is_source = returning_sources.binary_search(&end).is_ok();
                (end, returning_sources.len() as u64 - u64::from(is_source))
            });
            sum.corrections.extend(corrections);
        }
    }

    /// Returns the row of `steps` from `source`, or `None` if it is not cached and the cache is
    /// full.
    fn get_or_cache_two_hop_row(
        &mut self,
        source: u32,
        steps: [DirectedRelation; 2],
    ) -> Option<TwoHopRow> {
        if self.cache.steps != Some(steps) {
            self.cache = TwoHopCache {
                steps: Some(steps),
                ..TwoHopCache::default()
            };
        }
        if let Some(row) = self.cache.rows.get(&source) {
            return Some(row.clone());
        }
        if self.cache.entry_count > MAX_CACHE_ENTRY_COUNT {
            return None;
        }
        for &intermediate in self.graph.get_targets(source, steps[0]) {
            let targets = self.graph.get_targets(intermediate, steps[1]);
            for &end in targets.iter().filter(|&&end| end != source) {
                self.endpoints.add_paths(end, 1);
            }
        }
        let row: TwoHopRow = self
            .endpoints
            .iter()
            .map(|end| (end, self.endpoints.get_path_count(end)))
            .collect();
        self.endpoints.clear();
        self.cache.entry_count += row.len();
        self.cache.rows.insert(source, row.clone());
        Some(row)
    }

    /// Makes `rows` the shared rows, and reuses their common prefix with the previous ones.
    fn set_shared_rows(&mut self, rows: &[SparseRow<'g>]) {
        let prefix_length = self
            .shared_rows
            .iter()
            .zip(rows)
            .take_while(|((old_row, _), new_row)| old_row.sort_key() == new_row.sort_key())
            .count();
        if prefix_length == 0 {
            self.shared_rows.clear();
            self.endpoints.clear();
        }
        for (row, checkpoint) in self.shared_rows.drain(prefix_length..).rev() {
            row.for_each_entry(|end, path_count| self.endpoints.undo_add(end, path_count));
            self.endpoints.restore(checkpoint);
        }
        for row in &rows[prefix_length..] {
            let checkpoint = self.endpoints.create_checkpoint();
            self.shared_rows.push((row.clone(), checkpoint));
            row.for_each_entry(|end, path_count| self.endpoints.add_paths(end, path_count));
        }
    }

    /// Visits the start of `sum`, whose long rows must be the shared rows, and returns its number
    /// of endpoints.
    #[inline]
    fn evaluate_sum(
        &mut self,
        sum: &RowSum<'g>,
        visit: &mut impl FnMut(u32, &EndpointCounts),
    ) -> u64 {
        let endpoints = &mut self.endpoints;
        let checkpoint = endpoints.create_checkpoint();
        for row in &sum.short_rows {
            row.for_each_entry(|end, path_count| endpoints.add_paths(end, path_count));
        }
        if endpoints.endpoint_count() == 0 {
            return 0;
        }
        for &(end, walk_count) in &sum.corrections {
            endpoints.remove_paths(end, walk_count);
        }
        let cycle_count = endpoints.get_path_count(sum.start);
        endpoints.remove_paths(sum.start, cycle_count);

        let endpoint_count = endpoints.endpoint_count();
        if endpoint_count > 0 {
            visit(sum.start, endpoints);
        }

        if self.shared_rows.is_empty() {
            endpoints.clear();
        } else {
            endpoints.undo_remove(sum.start, cycle_count);
            for &(end, walk_count) in &sum.corrections {
                endpoints.undo_remove(end, walk_count);
            }
            for row in &sum.short_rows {
                row.for_each_entry(|end, path_count| endpoints.undo_add(end, path_count));
            }
            endpoints.restore(checkpoint);
        }
        endpoint_count
    }
}

impl<'g> RowSum<'g> {
    #[inline]
    fn push_row(&mut self, row: SparseRow<'g>) {
        match row.len() {
            0 => {}
            1..MIN_LONG_ROW_LENGTH => self.short_rows.push(row),
            _ => self.long_rows.push(row),
        }
    }

    /// Returns a lower bound on the number of endpoints. `long_rows` must be sorted and non-empty.
    fn min_endpoint_count(&self) -> u64 {
        self.long_rows[0]
            .len()
            .saturating_sub(self.corrections.len() + 1) as u64
    }
}

impl SparseRow<'_> {
    #[inline]
    fn len(&self) -> usize {
        match self {
            SparseRow::OneHop { targets, .. } => targets.len(),
            SparseRow::TwoHop { entries, .. } => entries.len(),
        }
    }

    /// Returns a key that sorts the longest row first and is unique among the rows of one body.
    #[inline]
    fn sort_key(&self) -> (Reverse<usize>, u32, u64) {
        match *self {
            SparseRow::OneHop {
                source, path_count, ..
            } => (Reverse(self.len()), source, path_count),
            SparseRow::TwoHop { source, .. } => (Reverse(self.len()), source, 0),
        }
    }

    /// Calls `visit(endpoint, path_count)` for each entry.
    #[inline]
    fn for_each_entry(&self, mut visit: impl FnMut(u32, u64)) {
        match self {
            SparseRow::OneHop {
                targets,
                path_count,
                ..
            } => targets.iter().for_each(|&end| visit(end, *path_count)),
            SparseRow::TwoHop { entries, .. } => entries
                .iter()
                .for_each(|&(end, path_count)| visit(end, path_count)),
        }
    }
}
