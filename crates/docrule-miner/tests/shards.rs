//! Tests of mining in shards.

mod fixtures;

use docrule_data::{Corpus, Document};
use docrule_miner::{Counts, Error, Facts, Learner, Options, mine, shards};
use docrule_rules::RuleSet;
use fixtures::{generate_corpus, parse_graph, resolve_data_path};
use serde::{Serialize, de::DeserializeOwned};

fn round_trip_json<T: Serialize + DeserializeOwned>(message: T) -> T {
    serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap()
}

/// Mines in shards of `shard_size` documents. Candidates and counts are serialized, as they would
/// be between machines.
fn mine_in_shards(corpus: &[Document], shard_size: usize, options: &Options) -> RuleSet {
    let shard_facts = Vec::from_iter(corpus.chunks(shard_size).map(Facts::from_documents));
    let all_candidates = shard_facts
        .iter()
        .flat_map(|facts| round_trip_json(shards::candidates(facts, options).unwrap()));
    let candidates = round_trip_json(shards::distinct(all_candidates.collect()));
    let mut sums = vec![Counts::default(); candidates.len()];
    for facts in &shard_facts {
        let shard_counts = round_trip_json(shards::count(facts, &candidates));
        for (sum, counts) in sums.iter_mut().zip(shard_counts) {
            *sum += counts;
        }
    }
    shards::select(&candidates, &sums, options).unwrap()
}

#[test]
fn sharded_mining_matches_a_single_run() {
    // The documents are small, so that some shards lack a relation.
    let corpus = generate_corpus(1, 60, 12);
    let beta_options = Options {
        k: 0.03,
        eta: 0.6,
        max_length: 3,
        ..Options::default()
    };
    let typed_options = Options {
        typed: true,
        ..beta_options
    };
    let confidence_options = Options {
        learner: Learner::Confidence,
        min_support: 2,
        min_head_coverage: 0.01,
        ..beta_options
    };
    for options in [typed_options, confidence_options, beta_options] {
        let rule_set = mine_in_shards(&corpus, 1, &options);
        assert!(rule_set.rules.len() > 10);
        assert_eq!(rule_set, mine(&corpus, &options).unwrap());
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn sharded_mining_of_docred_matches_a_single_run() {
    let path = resolve_data_path("DOCRULE_DATA", "docred/train_annotated.json");
    let corpus = Corpus::read(path).unwrap().documents;
    for typed in [false, true] {
        let options = Options {
            typed,
            k: 0.5,
            ..Options::default()
        };
        let rule_set = mine_in_shards(&corpus, 400, &options);
        assert!(rule_set.rules.len() > 100);
        assert_eq!(rule_set, mine(&corpus, &options).unwrap());
    }
}

#[test]
fn counts_keep_their_serialized_keys() {
    let counts = Counts {
        support: 1,
        body_pair_count: 2,
        head_pair_count: 3,
        known_substitution_count: 4,
        true_substitution_count: 5,
    };
    assert_eq!(
        serde_json::to_string(&counts).unwrap(),
        r#"{"support":1,"body":2,"head":3,"good_substitutions":4,"true_substitutions":5}"#
    );
}

#[test]
fn inputs_with_non_additive_counts_are_rejected() {
    let facts = Facts::from_documents(&generate_corpus(1, 5, 12));
    let options = Options::default();
    let online_options = Options {
        learner: Learner::Online,
        ..options
    };
    for error in [
        shards::candidates(&facts, &online_options).unwrap_err(),
        shards::select(&[], &[], &online_options).unwrap_err(),
        shards::candidates(&parse_graph("ann child bo"), &options).unwrap_err(),
    ] {
        assert!(matches!(error, Error::UnsupportedInShards(_)), "{error}");
    }
    let candidates = shards::candidates(&facts, &options).unwrap();
    assert!(matches!(
        shards::select(&candidates, &[], &options),
        Err(Error::CandidateCountMismatch { sum_count: 0, .. })
    ));
}
