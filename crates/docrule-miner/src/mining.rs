//! The entry points of the miner.

use docrule_data::Document;
use docrule_rules::{MAX_WALK_COUNT, PathCounter, Rule, RuleSet};
use rayon::prelude::*;

use crate::{
    constants,
    counts::{Candidate, HeadCounts, count_candidates, count_rules},
    error::Error,
    facts::Facts,
    online,
    options::{Learner, Options},
    selection::{PairCountLimits, assign_scores, build_rule_set, select_directions},
    support::SupportCounts,
    template::Template,
};

/// Mines rules from the gold facts of `documents`.
///
/// # Errors
/// Fails as [`mine_facts`] does.
pub fn mine(documents: &[Document], options: &Options) -> Result<RuleSet, Error> {
    mine_facts(&Facts::from_documents(documents), options)
}

/// Mines rules from a corpus or a knowledge graph. The counts are exact, and the result does not
/// depend on the number of threads.
///
/// # Errors
/// Fails if `facts` is empty, if `options` are invalid or do not apply to this kind of `facts`, or
/// if `options.max_length` is too large for `facts`.
pub fn mine_facts(facts: &Facts, options: &Options) -> Result<RuleSet, Error> {
    validate_options(facts, options)?;
    if facts.graph().fact_count() == 0 {
        return Err(Error::NoFacts);
    }
    let mut candidates = match options.learner {
        Learner::Beta | Learner::Confidence => find_chain_candidates(facts, options)?,
        Learner::Online => online::find_candidates(facts, options)?,
    };
    if options.constants {
        candidates.extend(constants::find_candidates(facts, options));
    }
    let all_counts = count_candidates(facts, &candidates);
    let counted_templates = candidates
        .into_par_iter()
        .zip(all_counts)
        .filter_map(|(candidate, counts)| Some((candidate.template, counts?)));
    let rules = counted_templates.flat_map_iter(|(template, counts)| {
        let is_reversible = template.constants.is_none();
        select_directions(&counts, is_reversible, options).map(move |direction| {
            let rule = Rule {
                direction,
                ..template.to_rule(facts)
            };
            assign_scores(rule, &counts, options, facts.is_corpus())
        })
    });
    Ok(build_rule_set(rules.collect(), options))
}

/// Computes the counts, scores and weights of `rules` on `facts`. Every rule is kept, in its
/// original order.
///
/// # Errors
/// Fails if `options` are invalid or do not apply to this kind of `facts`, or if a body of more
/// than three atoms has too many paths to enumerate.
pub fn score_rules(facts: &Facts, rules: Vec<Rule>, options: &Options) -> Result<RuleSet, Error> {
    validate_options(facts, options)?;
    for rule in &rules {
        if rule.is_chain() && rule.body.len() > PathCounter::MAX_FAST_BODY_LENGTH {
            let body = Template::from_rule(rule, facts).body;
            let walk_count = facts.graph().count_all_walks(&body);
            if walk_count > MAX_WALK_COUNT {
                return Err(Error::RuleTooLong {
                    rule: rule.to_string(),
                    path_count: walk_count as f64,
                    limit: MAX_WALK_COUNT as f64,
                });
            }
        }
    }
    let all_counts = count_rules(facts, &rules);
    let rules = rules
        .into_iter()
        .zip(&all_counts)
        .map(|(rule, counts)| assign_scores(rule, counts, options, facts.is_corpus()));
    Ok(RuleSet {
        rules: rules.collect(),
        options: options.to_effective_json(),
    })
}

fn validate_options(facts: &Facts, options: &Options) -> Result<(), Error> {
    match facts.is_corpus() {
        true if options.constants => Err(Error::ConstantsRequireTriples),
        false if options.typed => Err(Error::TypesRequireCorpus),
        _ => options.validate(),
    }
}

/// Finds the templates without constants whose support is high enough to yield a rule.
fn find_chain_candidates(facts: &Facts, options: &Options) -> Result<Vec<Candidate>, Error> {
    let head_counts = HeadCounts::new(facts);
    let mut limits = PairCountLimits::new(options);
    let supports = SupportCounts::from_facts(facts, options)?;
    let is_reversible = true;
    let templates = supports.filter_map_templates(|head, entity_types, support| {
        limits.find_max_pair_count(support, head_counts.get(head, entity_types), is_reversible)
    });
    let candidates = templates
        .into_iter()
        .map(|(template, max_pair_count)| Candidate {
            template,
            max_pair_count,
        });
    Ok(candidates.collect())
}
