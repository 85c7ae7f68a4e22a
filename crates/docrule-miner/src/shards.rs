//! Mines a corpus that is split into shards, and finds the same rules as a single run.
//!
//! A body can have groundings in one shard and co-occur with its head only in another. So a first
//! round collects the candidate rules of all shards, and a second round counts each candidate in
//! every shard. Candidates and counts can be sent between machines with serde.
//!
//! ```no_run
//! use docrule_data::Corpus;
//! use docrule_miner::{Counts, Facts, Options, shards};
//!
//! let files = ["part-1.jsonl", "part-2.jsonl"];
//! let read = |file| Corpus::read(file).map(|corpus| Facts::from_documents(&corpus.documents));
//! let options = Options::default();
//! let mut found = Vec::new();
//! for file in files {
//!     found.extend(shards::candidates(&read(file)?, &options)?);
//! }
//! let candidates = shards::distinct(found);
//!
//! let mut sums = vec![Counts::default(); candidates.len()];
//! for file in files {
//!     for (sum, counts) in sums.iter_mut().zip(shards::count(&read(file)?, &candidates)) {
//!         *sum += counts;
//!     }
//! }
//! let rules = shards::select(&candidates, &sums, &options)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use docrule_rules::{Rule, RuleSet};

use crate::{
    counts::{Counts, count_rules},
    error::Error,
    facts::Facts,
    options::{Learner, Options},
    selection::{assign_scores, build_rule_set, select_directions},
    support::SupportCounts,
};

/// Returns every chain rule that has support in the shard `facts`, sorted and without counts.
///
/// # Errors
/// Fails if `options` are invalid or cannot be used with shards, if `facts` are triples, or if
/// `options.max_length` is too large for `facts`.
pub fn candidates(facts: &Facts, options: &Options) -> Result<Vec<Rule>, Error> {
    validate_options(options)?;
    if !facts.is_corpus() {
        return Err(Error::UnsupportedInShards(
            "triples, whose chains would cross shard boundaries,",
        ));
    }
    let supports = SupportCounts::from_facts(facts, options)?;
    let templates = supports.filter_map_templates(|_, _, _| Some(()));
    let rules = templates
        .iter()
        .map(|(template, ())| template.to_rule(facts));
    Ok(distinct(rules.collect()))
}

/// Sorts and deduplicates the concatenated `candidates` of all shards.
pub fn distinct(mut candidates: Vec<Rule>) -> Vec<Rule> {
    candidates.sort_unstable_by(|left, right| left.to_key().cmp(&right.to_key()));
    candidates.dedup_by(|left, right| left.to_key() == right.to_key());
    candidates
}

/// Returns the counts of each of `rules` in the shard `facts`.
pub fn count(facts: &Facts, rules: &[Rule]) -> Vec<Counts> {
    count_rules(facts, rules)
}

/// Selects and ranks rules as the beta or confidence learner does. `sums[i]` is the sum of the
/// counts of `candidates[i]` over all shards.
///
/// # Errors
/// Fails if `options` are invalid or cannot be used with shards, or if `candidates` and `sums`
/// differ in length.
pub fn select(candidates: &[Rule], sums: &[Counts], options: &Options) -> Result<RuleSet, Error> {
    validate_options(options)?;
    if candidates.len() != sums.len() {
        return Err(Error::CandidateCountMismatch {
            candidate_count: candidates.len(),
            sum_count: sums.len(),
        });
    }
    let is_corpus = true;
    let mut rules = Vec::new();
    for (candidate, counts) in candidates.iter().zip(sums) {
        for direction in select_directions(counts, candidate.is_chain(), options) {
            let rule = Rule {
                direction,
                ..candidate.clone()
            };
            rules.push(assign_scores(rule, counts, options, is_corpus));
        }
    }
    Ok(build_rule_set(rules, options))
}

fn validate_options(options: &Options) -> Result<(), Error> {
    if options.learner == Learner::Online {
        Err(Error::UnsupportedInShards(
            "the online learner's rules, which depend on the order of all facts,",
        ))
    } else if options.constants {
        Err(Error::ConstantsRequireTriples)
    } else {
        options.validate()
    }
}
