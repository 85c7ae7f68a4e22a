//! Computes scores from counts, and selects and ranks rules by them.

use docrule_rules::{Direction, Rule, RuleSet};
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;

use crate::{
    counts::Counts,
    fitness::compute_beta_fitness,
    options::{Learner, Options},
};

/// The total above which [`find_max_total`] reports no limit. It is more pairs than any body joins,
/// and small enough for the beta function.
const MAX_SEARCHED_TOTAL: u64 = 1 << 40;

/// Derives from a template's support how many pairs its body may join if it is to yield a rule.
pub(crate) struct PairCountLimits<'a> {
    options: &'a Options,
    /// The memoized results of [`find_max_total`].
    max_total_by_support: FxHashMap<u64, Option<u64>>,
}

impl<'a> PairCountLimits<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            max_total_by_support: FxHashMap::default(),
        }
    }

    /// Returns the largest `body_pair_count` with which a template yields a rule, or `None` if it
    /// yields none. `is_reversible` says whether the template can yield a reverse rule.
    pub fn find_max_pair_count(
        &mut self,
        support: u64,
        head_pair_count: u64,
        is_reversible: bool,
    ) -> Option<u64> {
        let options = self.options;
        if !has_enough_support(support, head_pair_count, options) {
            return None;
        }
        let max_total = self
            .max_total_by_support
            .entry(support)
            .or_insert_with(|| find_max_total(support, options));
        let max_total = (*max_total)?;
        // A reverse rule is selected whatever the number of its body's pairs.
        let yields_reverse_rule =
            is_reversible && options.resolve_reverse() && head_pair_count <= max_total;
        Some(if yields_reverse_rule {
            u64::MAX
        } else {
            max_total
        })
    }
}

/// Returns the directions in which a template with `counts` passes the thresholds of `options`.
pub(crate) fn select_directions(
    counts: &Counts,
    is_reversible: bool,
    options: &Options,
) -> impl Iterator<Item = Direction> + use<> {
    let is_supported = has_enough_support(counts.support, counts.head_pair_count, options);
    let is_forward = is_supported
        && is_accepted(counts.support, counts.body_pair_count, options)
        && compute_open_world_weight(counts).unwrap_or(0.0) >= options.min_open_world;
    let is_reverse = is_supported
        && is_reversible
        && options.resolve_reverse()
        && is_accepted(counts.support, counts.head_pair_count, options);
    let forward = is_forward.then_some(Direction::Forward);
    let reverse = is_reverse.then_some(Direction::Reverse);
    forward.into_iter().chain(reverse)
}

/// Sets the counts and scores of `rule` from `counts`. A rule whose premise never holds keeps its
/// previous weight.
///
/// The weight of a forward rule is its open-world weight on a knowledge graph, and its smoothed
/// confidence if `is_corpus` is true.
pub(crate) fn assign_scores(
    rule: Rule,
    counts: &Counts,
    options: &Options,
    is_corpus: bool,
) -> Rule {
    let is_forward = rule.direction == Direction::Forward;
    let total = if is_forward {
        counts.body_pair_count
    } else {
        counts.head_pair_count
    };
    let mut rule = Rule {
        support: Some(counts.support),
        total: Some(total),
        fitness: Some(compute_beta_fitness(counts.support, total, options.k)),
        confidence: compute_ratio(counts.support, counts.body_pair_count),
        head_coverage: compute_ratio(counts.support, counts.head_pair_count),
        open_world_weight: compute_open_world_weight(counts).filter(|_| is_forward),
        weight: rule.weight.filter(|_| total == 0),
        ..rule
    };
    if is_forward {
        let open_world_weight = rule.open_world_weight.filter(|_| !is_corpus);
        rule.weight = Some(open_world_weight.unwrap_or(rule.weight()));
    }
    rule.strength = match options.learner {
        Learner::Beta => None,
        Learner::Confidence => compute_ratio(counts.support, total),
        Learner::Online => Some(rule.weight()),
    };
    rule
}

/// [Sorts](sort_rules) `rules`, and records the `options` with which they were mined.
pub(crate) fn build_rule_set(mut rules: Vec<Rule>, options: &Options) -> RuleSet {
    sort_rules(&mut rules);
    RuleSet {
        rules,
        options: options.to_effective_json(),
    }
}

/// Sorts forward rules before reverse rules, and then by descending strength and support. Ties are
/// broken by name, so the order never depends on thread scheduling.
pub(crate) fn sort_rules(rules: &mut [Rule]) {
    rules.par_sort_unstable_by(|left, right| {
        left.direction
            .cmp(&right.direction)
            .then(right.strength().total_cmp(&left.strength()))
            .then(right.support.cmp(&left.support))
            .then_with(|| left.to_key().cmp(&right.to_key()))
    });
}

/// Returns whether `support` satisfies `min_support` and `min_head_coverage`.
fn has_enough_support(support: u64, head_pair_count: u64, options: &Options) -> bool {
    support >= options.min_support
        && compute_ratio(support, head_pair_count)
            .is_some_and(|coverage| coverage >= options.min_head_coverage)
}

/// Returns whether a rule that holds in `support` of `total` cases passes the learner's test.
fn is_accepted(support: u64, total: u64, options: &Options) -> bool {
    compute_ratio(support, total).is_some_and(|rate| rate >= options.resolve_min_confidence())
        && (options.learner != Learner::Beta
            || compute_beta_fitness(support, total, options.k) > options.eta)
}

/// Returns the largest total that is accepted with `support`, or `None` if none is. Acceptance is
/// monotonic in the total, so this uses exponential search.
fn find_max_total(support: u64, options: &Options) -> Option<u64> {
    if !is_accepted(support, support, options) {
        return None;
    }
    let mut accepted_total = support;
    let mut rejected_total = 2 * support;
    while is_accepted(support, rejected_total, options) {
        if rejected_total > MAX_SEARCHED_TOTAL {
            return Some(u64::MAX);
        }
        accepted_total = rejected_total;
        rejected_total *= 2;
    }
    while accepted_total + 1 < rejected_total {
        let midpoint = accepted_total.midpoint(rejected_total);
        if is_accepted(support, midpoint, options) {
            accepted_total = midpoint;
        } else {
            rejected_total = midpoint;
        }
    }
    Some(accepted_total)
}

fn compute_open_world_weight(counts: &Counts) -> Option<f64> {
    compute_ratio(
        counts.true_substitution_count,
        counts.known_substitution_count,
    )
}

fn compute_ratio(numerator: u64, denominator: u64) -> Option<f64> {
    (denominator > 0).then(|| numerator as f64 / denominator as f64)
}
