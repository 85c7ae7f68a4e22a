//! Mining of rules over slots from a knowledge graph.

use docrule_data::Triples;
use docrule_miner::{Facts, Learner, Options, mine_facts};
use docrule_rules::RuleSet;

use crate::{error::Error, slots::Slots};

/// Returns mining options for the online learner of Bentor et al.
///
/// Their paper drops rules with a low count or weight, but does not give the thresholds.
pub fn default_learning_options() -> Options {
    Options {
        learner: Learner::Online,
        min_support: 10,
        min_open_world: 0.1,
        ..Options::default()
    }
}

/// Mines `mapped_triples`, which come from [`Mapping::map_triples`](crate::Mapping::map_triples),
/// and returns the rules whose head is one of `slots`. Each rule has its open-world weight.
///
/// # Errors
/// Returns [`Error::Mining`] if `options` are invalid or mining fails.
pub fn learn_rules(
    mapped_triples: Triples,
    slots: &Slots,
    options: &Options,
) -> Result<RuleSet, Error> {
    let mut rule_set = mine_facts(&Facts::from_triples(mapped_triples), options)?;
    rule_set
        .rules
        .retain(|rule| slots.get(&rule.head).is_some());
    Ok(rule_set)
}
