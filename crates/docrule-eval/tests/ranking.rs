//! Tests of link prediction against ranks that are computed one entity at a time.

use std::collections::BTreeSet;

use docrule_data::Triples;
use docrule_eval::ranking::{Aggregation, Error, Ranker};
use docrule_rules::{Anchor, Argument, Atom, Direction::Forward, Rule};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Triple = [String; 3];

fn collect_triples(triples: &[Triple]) -> Triples {
    triples.iter().cloned().collect()
}

/// Returns whether `body` extends `path` through new entities to `end`, or to any entity if `end`
/// is `None`.
fn can_extend_path(train: &[Triple], path: &[&str], body: &[Atom], end: Option<&str>) -> bool {
    let last_entity = path[path.len() - 1];
    let Some((atom, remaining_atoms)) = body.split_first() else {
        return end.is_none_or(|end| end == last_entity);
    };
    train.iter().any(|[head, relation, tail]| {
        let source = if atom.is_inverse { tail } else { head };
        let target = if atom.is_inverse { head } else { tail }.as_str();
        *relation == atom.relation
            && source == last_entity
            && !path.contains(&target)
            && can_extend_path(train, &[path, &[target]].concat(), remaining_atoms, end)
    })
}

/// Returns whether `rule` derives `triple` from `train`.
fn is_predicted(train: &[Triple], rule: &Rule, triple: [&str; 3]) -> bool {
    let [head, relation, tail] = triple;
    if rule.head != relation || head == tail {
        return false;
    }
    let Some(anchor) = &rule.anchor else {
        return can_extend_path(train, &[head], &rule.body, Some(tail));
    };
    let (constant, start) = match anchor.argument {
        Argument::First => (head, tail),
        Argument::Second => (tail, head),
    };
    // The path must avoid the constant, unless it is required to end there.
    let end = anchor.end.as_deref();
    let excluded_entity = if end == Some(&anchor.entity) {
        start
    } else {
        constant
    };
    constant == anchor.entity && can_extend_path(train, &[excluded_entity, start], &rule.body, end)
}

fn compute_mrr_by_brute_force(
    rules: &[Rule],
    train: &[Triple],
    query_triples: &[Triple],
    true_triples: &[Triple],
    aggregation: Aggregation,
) -> f64 {
    let compute_sort_key = |triple: [&str; 3]| {
        let mut scores: Vec<f64> = rules
            .iter()
            .filter(|rule| is_predicted(train, rule, triple))
            .map(Rule::weight)
            .collect();
        scores.sort_by(|left, right| right.total_cmp(left));
        let compute_noisy_or = |rule_count| {
            let complements = scores.iter().take(rule_count).map(|score| 1.0 - score);
            vec![1.0 - complements.product::<f64>()]
        };
        match aggregation {
            Aggregation::Max => scores,
            Aggregation::NoisyOr => compute_noisy_or(usize::MAX),
            Aggregation::NoisyOrOfBest(rule_count) => compute_noisy_or(rule_count),
        }
    };
    let entities: BTreeSet<&str> = true_triples
        .iter()
        .flat_map(|[head, _, tail]| [head.as_str(), tail])
        .collect();
    let mut reciprocal_rank_sum = 0.0;
    for query_triple in query_triples {
        for answer_index in [0, 2] {
            let mut triple = query_triple.each_ref().map(String::as_str);
            let answer_key = compute_sort_key(triple);
            let mut rank = 1.0;
            for entity in &entities {
                triple[answer_index] = entity;
                if !true_triples
                    .iter()
                    .any(|true_triple| *true_triple == triple)
                {
                    let key = compute_sort_key(triple);
                    rank += f64::from(key > answer_key) + f64::from(key == answer_key) / 2.0;
                }
            }
            reciprocal_rank_sum += 1.0 / rank;
        }
    }
    reciprocal_rank_sum / (2 * query_triples.len()) as f64
}

#[test]
fn mrr_matches_brute_force() {
    let create_anchored_rule = |head, atom, argument, end: Option<&str>| Rule {
        anchor: Some(Anchor {
            argument,
            entity: "0".into(),
            end: end.map(Into::into),
        }),
        ..Rule::new(head, &[atom], Forward)
    };
    for seed in 0..6 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut true_triples: Vec<Triple> = Vec::new();
        while true_triples.len() < 70 {
            let head = rng.random_range(0..12).to_string();
            let tail = rng.random_range(0..12).to_string();
            let triple = [head, ["a", "b"][rng.random_range(0..2)].to_owned(), tail];
            if !true_triples.contains(&triple) {
                true_triples.push(triple);
            }
        }
        let train = &true_triples[..40];
        let validation = &true_triples[40..50];
        let test = &true_triples[50..];
        let rules = [
            Rule::new("a", &["b"], Forward),
            Rule::new("a", &["~a"], Forward),
            Rule::new("a", &["a", "~b"], Forward),
            Rule::new("a", &["b", "~b", "a"], Forward),
            Rule::new("b", &["~a", "b", "b"], Forward),
            Rule::new("b", &["a", "a"], Forward),
            create_anchored_rule("a", "b", Argument::First, None),
            create_anchored_rule("a", "~a", Argument::Second, Some("1")),
            create_anchored_rule("b", "a", Argument::Second, Some("0")),
            create_anchored_rule("b", "b", Argument::Second, None),
        ]
        .map(|rule| Rule {
            weight: Some(rng.random()),
            ..rule
        });

        // The filter repeats the test triples, which must not leak into the validation triples.
        let filter = [collect_triples(&true_triples)];
        let ranker = Ranker::new(
            &rules,
            &collect_triples(train),
            &collect_triples(test),
            &filter,
            5,
        )
        .unwrap();
        let all_metrics = ranker.evaluate_on_validation(&[
            Aggregation::Max,
            Aggregation::NoisyOr,
            Aggregation::NoisyOrOfBest(2),
        ]);
        assert_eq!(all_metrics.len(), 3);
        assert!(all_metrics.is_sorted_by(|left, right| left.mrr >= right.mrr));
        for validation_metrics in all_metrics {
            let aggregation = validation_metrics.aggregation;
            let test_metrics = ranker.test(aggregation);
            for (actual, triples) in [(validation_metrics, validation), (test_metrics, test)] {
                let expected =
                    compute_mrr_by_brute_force(&rules, train, triples, &true_triples, aggregation);
                assert!(
                    (actual.mrr - expected).abs() < 1e-12,
                    "expected an MRR of {expected}, found {actual:?}"
                );
            }
        }
    }
}

#[test]
fn tied_entities_get_their_mean_rank() {
    let train = Triples::from_iter([["x", "b", "y"], ["x", "b", "z"]]);
    let test = Triples::from_iter([["x", "a", "y"]]);
    let ranker = Ranker::new(&[Rule::new("a", &["b"], Forward)], &train, &test, &[], 5).unwrap();
    let metrics = ranker.test(Aggregation::Max);
    assert_eq!(metrics.mrr, (1.0 + 1.0 / 1.5) / 2.0);
    assert_eq!(metrics.hits_at_1, 0.5);
    assert_eq!(metrics.hits_at_3, 1.0);
    assert_eq!(ranker.evaluate_on_validation(&Aggregation::CANDIDATES), []);
}

#[test]
fn mismatched_rules_and_triples_are_rejected() {
    let train = Triples::from_iter([["x", "b", "y"]]);
    let get_error = |head, test_triple| {
        let rules = [Rule::new(head, &["b"], Forward)];
        Ranker::new(&rules, &train, &Triples::from_iter([test_triple]), &[], 5).err()
    };
    assert_eq!(get_error("c", ["x", "a", "y"]), Some(Error::NoRuleApplies));
    assert_eq!(get_error("a", ["X", "a", "Y"]), Some(Error::NoSharedEntity));
}

#[test]
fn a_rule_with_too_many_paths_is_rejected_before_ranking() {
    let pairs = (0..40).flat_map(|head| (0..40).map(move |tail| (head, tail)));
    let train: Triples = pairs
        .map(|(head, tail)| [format!("e{head}"), "r".into(), format!("e{tail}")])
        .collect();
    let test = Triples::from_iter([["e0", "s", "e1"]]);
    let get_error = |rule: Rule| Ranker::new(&[rule], &train, &test, &[], 5).err();
    for end in [None, Some("e2".to_owned())] {
        let anchor = Some(Anchor {
            argument: Argument::Second,
            entity: "e1".into(),
            end,
        });
        let error = get_error(Rule {
            anchor,
            ..Rule::new("s", &["r"; 8], Forward)
        });
        assert!(
            matches!(error, Some(Error::RuleTooLong { .. })),
            "{error:?}"
        );
    }
    let error = get_error(Rule::new("s", &["r"; 8], Forward)).unwrap();
    let message = error.to_string();
    assert!(message.starts_with("`s(A,B) <= r(A,C), "), "{message}");
    assert!(message.contains("1e13 paths"), "{message}");
    // There are 1e11 paths from all entities, but the two queries need only 7e9 of them.
    assert_eq!(get_error(Rule::new("s", &["r"; 6], Forward)), None);
}

#[test]
fn a_rule_without_groundings_ranks_below_one_with_support() {
    let train = Triples::from_iter([["ann", "born_in", "peru"], ["ann", "visited", "chile"]]);
    let test = Triples::from_iter([["ann", "lives_in", "peru"]]);
    let create_rule = |relation, support, total| Rule {
        support: Some(support),
        total: Some(total),
        ..Rule::new("lives_in", &[relation], Forward)
    };
    let rules = [create_rule("born_in", 2, 5), create_rule("visited", 0, 0)];
    let ranker = Ranker::new(&rules, &train, &test, &[], 5).unwrap();
    assert_eq!(ranker.test(Aggregation::Max).mrr, 1.0);
}
