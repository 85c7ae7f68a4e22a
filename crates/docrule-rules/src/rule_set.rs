//! An ordered list of rules.

use crate::rule::Rule;

/// A list of rules, in the order of their file or of the miner's ranking.
///
/// It displays as a human-readable table, with scores as percentages.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RuleSet {
    /// The rules, in order.
    pub rules: Vec<Rule>,
    /// The options with which the rules were mined. Only the JSON format stores them.
    pub options: serde_json::Map<String, serde_json::Value>,
}

impl From<Vec<Rule>> for RuleSet {
    fn from(rules: Vec<Rule>) -> RuleSet {
        RuleSet {
            rules,
            ..RuleSet::default()
        }
    }
}
