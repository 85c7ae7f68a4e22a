//! Counts the groundings of given templates.
//!
//! A *template* is a rule's head and body, without a direction, counts or scores. It is *anchored*
//! if it has constants. A *job* is a group of templates that one thread counts.

use std::ops::AddAssign;

use docrule_rules::{DirectedRelation, EndpointCounts, PathCounter, Rule};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    facts::{Facts, TypePair},
    parallel::run_parallel_jobs,
    template::{Constants, Template},
};

/// The number of templates with constants that one job counts.
const ANCHORED_TEMPLATES_PER_JOB: usize = 64;

/// The sufficient statistics of a rule's scores. The counts of disjoint sets of documents can be
/// summed with `+=`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The number of distinct entity pairs for which both the body and the head hold.
    pub support: u64,
    /// The number of distinct entity pairs for which the body holds.
    #[serde(rename = "body")]
    pub body_pair_count: u64,
    /// The number of distinct entity pairs for which the head holds.
    #[serde(rename = "head")]
    pub head_pair_count: u64,
    /// The number of substitutions of the body whose head entity has any fact of the head's
    /// relation. It is the denominator of the open-world weight.
    #[serde(rename = "good_substitutions")]
    pub known_substitution_count: u64,
    /// The number of substitutions of the body for which the head holds.
    #[serde(rename = "true_substitutions")]
    pub true_substitution_count: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.support += other.support;
        self.body_pair_count += other.body_pair_count;
        self.head_pair_count += other.head_pair_count;
        self.known_substitution_count += other.known_substitution_count;
        self.true_substitution_count += other.true_substitution_count;
    }
}

/// A template to be counted.
pub(crate) struct Candidate {
    pub template: Template,
    /// The largest `body_pair_count` with which the template can yield a rule. Counting may be
    /// aborted above it.
    pub max_pair_count: u64,
}

impl Candidate {
    /// Creates a candidate whose counting is never aborted.
    pub fn unbounded(template: Template) -> Self {
        Self {
            template,
            max_pair_count: u64::MAX,
        }
    }
}

/// The number of facts of each relation, in total and for each pair of entity types.
pub(crate) struct HeadCounts(FxHashMap<(DirectedRelation, Option<TypePair>), u64>);

impl HeadCounts {
    pub fn new(facts: &Facts) -> HeadCounts {
        let graph = facts.graph();
        let mut counts = FxHashMap::default();
        for relation in (0..graph.relations().len() as u32).map(DirectedRelation::forward) {
            for (head, tails) in graph.iter_sources(relation) {
                *counts.entry((relation, None)).or_insert(0) += tails.len() as u64;
                for &tail in tails {
                    if let Some(entity_types) = facts.get_type_pair(head, tail) {
                        *counts.entry((relation, Some(entity_types))).or_insert(0) += 1;
                    }
                }
            }
        }
        HeadCounts(counts)
    }

    /// Returns the number of facts of `relation` with `entity_types`, or with any types if that is
    /// `None`.
    pub fn get(&self, relation: DirectedRelation, entity_types: Option<TypePair>) -> u64 {
        self.0.get(&(relation, entity_types)).copied().unwrap_or(0)
    }
}

/// Returns the counts of each of `rules` in `facts`.
pub(crate) fn count_rules(facts: &Facts, rules: &[Rule]) -> Vec<Counts> {
    let candidates: Vec<_> = rules
        .iter()
        .map(|rule| Candidate::unbounded(Template::from_rule(rule, facts)))
        .collect();
    count_candidates(facts, &candidates)
        .into_iter()
        .map(|counts| counts.expect("an unbounded candidate is always counted"))
        .collect()
}

/// Returns the counts of each of `candidates`, or `None` for one whose counting was aborted above
/// its `max_pair_count`.
pub(crate) fn count_candidates(facts: &Facts, candidates: &[Candidate]) -> Vec<Option<Counts>> {
    let head_counts = HeadCounts::new(facts);
    let get_template = |&index: &usize| &candidates[index].template;
    let (mut chain_indices, anchored_indices): (Vec<usize>, Vec<usize>) =
        (0..candidates.len()).partition(|index| get_template(index).constants.is_none());

    // `PathCounter` is fastest when consecutive bodies end in the same two relations.
    let iter_reversed_body = |index: &usize| get_template(index).body.iter().rev();
    let iter_suffix = |index: &usize| iter_reversed_body(index).take(2);
    chain_indices
        .sort_unstable_by(|left, right| iter_reversed_body(left).cmp(iter_reversed_body(right)));
    let jobs: Vec<&[usize]> = chain_indices
        .chunk_by(|left, right| iter_suffix(left).eq(iter_suffix(right)))
        .chain(anchored_indices.chunks(ANCHORED_TEMPLATES_PER_JOB))
        .collect();

    let worker_results = run_parallel_jobs(jobs.len(), |job_indices| {
        let mut path_counter = PathCounter::new(facts.graph());
        let mut indexed_counts = Vec::new();
        for job in job_indices.map(|job_index| jobs[job_index]) {
            if get_template(&job[0]).constants.is_some() {
                for index in job {
                    let counts = count_anchored_template(facts, get_template(index));
                    indexed_counts.push((*index, counts));
                }
                continue;
            }
            let have_same_body =
                |left: &usize, right: &usize| get_template(left).body == get_template(right).body;
            for indices in job.chunk_by(have_same_body) {
                let group: Vec<_> = indices.iter().map(|&index| &candidates[index]).collect();
                let counts = count_body_group(facts, &head_counts, &mut path_counter, &group);
                indexed_counts.extend(indices.iter().copied().zip(counts.into_iter().flatten()));
            }
        }
        indexed_counts
    });
    let mut all_counts = vec![None; candidates.len()];
    for (index, counts) in worker_results.into_iter().flatten() {
        all_counts[index] = Some(counts);
    }
    all_counts
}

/// Counts `candidates`, which all have the same body, with one join. Returns `None` if the body
/// joins more pairs than any of them allows.
fn count_body_group(
    facts: &Facts,
    head_counts: &HeadCounts,
    path_counter: &mut PathCounter,
    candidates: &[&Candidate],
) -> Option<Vec<Counts>> {
    let mut templates = Vec::with_capacity(candidates.len());
    let mut all_counts = Vec::with_capacity(candidates.len());
    let mut max_pair_count = 0;
    for candidate in candidates {
        let template = &candidate.template;
        templates.push(template);
        all_counts.push(Counts {
            head_pair_count: head_counts.get(template.head, template.entity_types),
            ..Counts::default()
        });
        // `PathCounter` limits the pairs of all types together, so a typed limit cannot be used.
        max_pair_count = match template.entity_types {
            Some(_) => u64::MAX,
            None => max_pair_count.max(candidate.max_pair_count),
        };
    }
    let body = &templates[0].body;
    let is_complete = path_counter.count_paths(body, max_pair_count, |start, endpoints| {
        for (template, counts) in templates.iter().zip(&mut all_counts) {
            accumulate_counts(facts, template, start, endpoints, counts);
        }
    });
    is_complete.then_some(all_counts)
}

/// Adds to `counts` the paths of the template's body from `start` to `endpoints`.
#[inline]
fn accumulate_counts(
    facts: &Facts,
    template: &Template,
    start: u32,
    endpoints: &EndpointCounts,
    counts: &mut Counts,
) {
    let matches_types = |end: &u32| template.matches_types(facts, start, *end);
    let mut pair_count = 0;
    let mut path_count = 0;
    if template.entity_types.is_none() {
        pair_count = endpoints.endpoint_count();
        path_count = endpoints.total_path_count();
    } else {
        for end in endpoints.iter().filter(matches_types) {
            pair_count += 1;
            path_count += endpoints.get_path_count(end);
        }
    }
    counts.body_pair_count += pair_count;
    let true_ends = facts.graph().get_targets(start, template.head);
    if !true_ends.is_empty() {
        counts.known_substitution_count += path_count;
    }
    for end in true_ends.iter().copied().filter(matches_types) {
        let true_path_count = endpoints.get_path_count(end);
        counts.support += u64::from(true_path_count > 0);
        counts.true_substitution_count += true_path_count;
    }
}

/// Counts a template that has constants.
fn count_anchored_template(facts: &Facts, template: &Template) -> Counts {
    let graph = facts.graph();
    let Constants { entity, end } = template.constants.expect("the template has constants");
    let matches_types = |start: u32| template.matches_types(facts, start, entity);
    let starts = graph.find_anchored_starts(&template.body, entity, end);

    let true_starts = graph.get_targets(entity, template.head.inverse());
    let typed_true_starts = true_starts.iter().filter(|&&start| matches_types(start));
    let mut counts = Counts {
        head_pair_count: typed_true_starts.count() as u64,
        ..Counts::default()
    };
    for equal_starts in starts.chunk_by(|left, right| left == right) {
        let start = equal_starts[0];
        if !matches_types(start) {
            continue;
        }
        let path_count = equal_starts.len() as u64;
        let is_true = true_starts.binary_search(&start).is_ok();
        let has_head_relation = if template.head.is_inverse() {
            !true_starts.is_empty()
        } else {
            is_true || !graph.get_targets(start, template.head).is_empty()
        };
        counts += Counts {
            support: u64::from(is_true),
            body_pair_count: 1,
            head_pair_count: 0,
            known_substitution_count: path_count * u64::from(has_head_relation),
            true_substitution_count: path_count * u64::from(is_true),
        };
    }
    counts
}
