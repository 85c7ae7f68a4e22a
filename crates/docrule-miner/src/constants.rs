//! Finds one-atom templates with constants: `r(A,c) <= s(A,d)` and `r(A,c) <= s(A,C)`.
//!
//! A dense cluster of n entities yields O(n²) such rules, which are all redundant. So a rule is
//! kept only if it is among the `constants_depth` top-ranked rules for some fact that it predicts.

use docrule_rules::{DEFAULT_SMOOTHING_COUNT, DirectedRelation, Graph, compute_ranking_score};
use rustc_hash::FxHashMap;

use crate::{
    counts::Candidate,
    facts::Facts,
    options::Options,
    parallel::run_parallel_jobs,
    selection::PairCountLimits,
    template::{Constants, Template},
};

/// A body of one atom.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Body {
    step: DirectedRelation,
    /// The constant at which the body ends, or `None` for any entity.
    end: Option<u32>,
}

/// A body that passes the thresholds for one head.
struct ScoredBody {
    body: Body,
    score: f64,
    /// The distinct entities that satisfy the body.
    starts: Vec<u32>,
}

/// Finds the templates with constants that pass the thresholds and are not redundant.
pub(crate) fn find_candidates(facts: &Facts, options: &Options) -> Vec<Candidate> {
    let graph = facts.graph();
    let worker_results = run_parallel_jobs(graph.entity_count(), |entities| {
        let mut limits = PairCountLimits::new(options);
        let mut candidates = Vec::new();
        for entity in entities.map(|entity| entity as u32) {
            for (inverse_head, true_starts) in graph.iter_edges(entity) {
                if (true_starts.len() as u64) < options.min_support {
                    continue;
                }
                let head = inverse_head.inverse();
                let bodies = find_bodies(graph, head, entity, &mut limits);
                for body in select_top_bodies(facts, bodies, options.constants_depth) {
                    let end = body.end;
                    candidates.push(Candidate::unbounded(Template {
                        head,
                        body: vec![body.step],
                        entity_types: None,
                        constants: Some(Constants { entity, end }),
                    }));
                }
            }
        }
        candidates
    });
    worker_results.into_iter().flatten().collect()
}

/// Finds the bodies that pass the thresholds for the head that leads by `head` to `constant`.
fn find_bodies(
    graph: &Graph,
    head: DirectedRelation,
    constant: u32,
    limits: &mut PairCountLimits,
) -> Vec<ScoredBody> {
    let true_starts = graph.get_targets(constant, head.inverse());
    let mut supports: FxHashMap<Body, u64> = FxHashMap::default();
    for &start in true_starts {
        for (step, targets) in graph.iter_edges(start) {
            // A variable cannot be bound to `constant`, so a free end needs another target.
            let free_end = (targets != [constant]).then_some(None);
            for end in targets.iter().copied().map(Some).chain(free_end) {
                *supports.entry(Body { step, end }).or_insert(0) += 1;
            }
        }
    }
    let tautology = Body {
        step: head,
        end: Some(constant),
    };
    supports.remove(&tautology);

    let head_pair_count = true_starts.len() as u64;
    let is_reversible = false;
    let bodies = supports.into_iter().filter_map(|(body, support)| {
        let max_total = limits.find_max_pair_count(support, head_pair_count, is_reversible)?;
        // This cheap lower bound on the total excludes the groundings that use `constant`.
        let count_sources = |target| graph.get_targets(target, body.step.inverse()).len();
        let source_count = match body.end {
            Some(end) => count_sources(end),
            None => graph.iter_sources(body.step).len() - count_sources(constant),
        };
        if source_count.saturating_sub(1) as u64 > max_total {
            return None;
        }
        let mut starts = graph.find_anchored_starts(&[body.step], constant, body.end);
        starts.dedup();
        let total = starts.len() as u64;
        (total <= max_total).then(|| ScoredBody {
            body,
            score: compute_ranking_score(support, total, DEFAULT_SMOOTHING_COUNT),
            starts,
        })
    });
    bodies.collect()
}

/// Returns the `bodies` that are among the `depth` top-scoring ones for some entity that satisfies
/// them.
fn select_top_bodies(
    facts: &Facts,
    mut bodies: Vec<ScoredBody>,
    depth: usize,
) -> impl Iterator<Item = Body> {
    // Ties are broken by name, so that the order of the input file does not matter.
    let get_name_key = |Body { step, end }| {
        (
            end.map(|end| facts.get_entity_name(end)),
            facts.graph().relations().get_name(step.relation_id()),
            step.is_inverse(),
        )
    };
    bodies.sort_unstable_by(|left, right| {
        let by_score = right.score.total_cmp(&left.score);
        by_score.then_with(|| get_name_key(left.body).cmp(&get_name_key(right.body)))
    });
    let mut body_count_by_start: FxHashMap<u32, usize> = FxHashMap::default();
    bodies.into_iter().filter_map(move |scored| {
        let mut is_selected = false;
        for start in scored.starts {
            let body_count = body_count_by_start.entry(start).or_insert(0);
            is_selected |= *body_count < depth;
            *body_count += 1;
        }
        is_selected.then_some(scored.body)
    })
}
