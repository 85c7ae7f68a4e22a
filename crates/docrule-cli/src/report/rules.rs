//! The rule sections of a report.

use docrule_miner::{Example, Facts, Options, find_examples, score_rules};
use docrule_report::{RuleEntry, RuleSetSection};
use docrule_rules::{Rule, RuleSet};

/// The maximum number of supporting examples for each rule, and also of counterexamples.
const MAX_EXAMPLES: usize = 3;

/// A rule set with the heading of its section.
pub struct NamedRuleSet {
    pub name: String,
    pub rule_set: RuleSet,
}

/// Builds the section for the first `max_rules` rules of `named_rule_set`. `example_facts` provides
/// their examples, and also their counts if none of them has any.
///
/// # Errors
///
/// Fails if the rules cannot be scored on `example_facts`.
pub fn build_rule_section(
    named_rule_set: NamedRuleSet,
    example_facts: Option<&Facts>,
    max_rules: usize,
) -> anyhow::Result<RuleSetSection> {
    let NamedRuleSet { name, mut rule_set } = named_rule_set;
    let omitted_count = rule_set.rules.len().saturating_sub(max_rules);
    rule_set.rules.truncate(max_rules);
    if let Some(facts) = example_facts
        && rule_set.rules.iter().all(|rule| rule.total.is_none())
    {
        rule_set = add_counts(&rule_set.rules, facts)?;
    }
    let fitness_threshold = rule_set
        .options
        .get("k")
        .and_then(|value| value.as_f64())
        .filter(|threshold| (0.0..=1.0).contains(threshold));
    let entries = rule_set
        .rules
        .into_iter()
        .map(|rule| build_entry(rule, example_facts));
    Ok(RuleSetSection {
        name,
        entries: entries.collect(),
        omitted_count,
        fitness_threshold,
    })
}

/// Returns `rules` with their counts on `facts`. Each rule keeps the weight that its file gave it.
fn add_counts(rules: &[Rule], facts: &Facts) -> anyhow::Result<RuleSet> {
    let mut scored_set = score_rules(facts, rules.to_vec(), &Options::default())?;
    for (scored_rule, rule) in scored_set.rules.iter_mut().zip(rules) {
        scored_rule.weight = Some(rule.weight());
    }
    Ok(scored_set)
}

fn build_entry(rule: Rule, example_facts: Option<&Facts>) -> RuleEntry {
    let examples = example_facts
        .map(|facts| find_examples(facts, &rule, MAX_EXAMPLES))
        .unwrap_or_default();
    RuleEntry {
        supporting_examples: examples.supporting.iter().map(Example::to_string).collect(),
        counterexamples: examples
            .contradicting
            .iter()
            .map(Example::to_string)
            .collect(),
        rule,
    }
}
