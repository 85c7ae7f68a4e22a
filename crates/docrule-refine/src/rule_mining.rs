//! Mines the refiner's rules from the training facts.

use docrule_miner::{Facts, Learner, mine_facts};
use docrule_rules::{Direction, Rule, compute_ranking_score};

use crate::error::Error;

/// The minimum support of any rule.
const MIN_SUPPORT: u64 = 2;
/// The minimum confidence of a rule that applies to all entity types.
const MIN_UNTYPED_CONFIDENCE: f64 = 0.5;
/// The minimum confidence of a rule for one pair of entity types. A weak rule is informative only
/// if it is restricted to the types for which it holds.
const MIN_TYPED_CONFIDENCE: f64 = 0.05;
/// The minimum support of a constraint. It is low because a rare relation's rules have few
/// instances.
const MIN_CONSTRAINT_SUPPORT: u64 = 3;
/// The minimum confidence of a constraint.
const MIN_CONSTRAINT_CONFIDENCE: f64 = 0.9;

pub(crate) struct MinedRules {
    /// The near-certain rules, which the refiner's output must satisfy.
    pub constraints: Vec<Rule>,
    /// The rules that only contribute features.
    pub soft_rules: Vec<Rule>,
}

/// Mines untyped forward and reverse rules and typed forward rules from `facts`.
pub(crate) fn mine_rules(facts: &Facts) -> Result<MinedRules, Error> {
    let run_miner = |is_typed: bool, min_confidence| {
        let options = docrule_miner::Options {
            learner: Learner::Confidence,
            typed: is_typed,
            reverse: Some(!is_typed),
            min_support: MIN_SUPPORT,
            min_confidence: Some(min_confidence),
            ..Default::default()
        };
        mine_facts(facts, &options).map(|rule_set| rule_set.rules)
    };
    let untyped_rules = run_miner(false, MIN_UNTYPED_CONFIDENCE)?;
    let typed_rules = run_miner(true, MIN_TYPED_CONFIDENCE)?;
    let (constraints, soft_rules) = untyped_rules
        .into_iter()
        .chain(typed_rules)
        .map(assign_weight)
        .partition(is_constraint);
    Ok(MinedRules {
        constraints,
        soft_rules,
    })
}

/// Replaces the miner's scores of `rule` with one weight: its smoothed confidence, rounded to four
/// decimal places.
fn assign_weight(rule: Rule) -> Rule {
    let score = compute_ranking_score(rule.support.unwrap_or(0), rule.total.unwrap_or(0), 1);
    Rule {
        head: rule.head,
        body: rule.body,
        direction: rule.direction,
        entity_types: rule.entity_types,
        support: rule.support,
        total: rule.total,
        weight: Some((score * 1e4).round() / 1e4),
        ..Rule::default()
    }
}

fn is_constraint(rule: &Rule) -> bool {
    let support = rule.support.unwrap_or(0);
    let total = rule.total.unwrap_or(0);
    rule.direction == Direction::Forward
        && rule.entity_types.is_none()
        && support >= MIN_CONSTRAINT_SUPPORT
        && support as f64 >= MIN_CONSTRAINT_CONFIDENCE * total as f64
}
