//! Fitting and cross-validation of [`RuleWeights`] on assessed responses.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::{
    answer_key::AnswerKey,
    inference::Inference,
    merge::{MergedResponse, Policy, add_inferences, merge},
    response::{Fill, Response},
    setup::Setup,
    weights::RuleWeights,
};

impl RuleWeights {
    /// Counts how many correct answers each rule adds to `responses`, each of which comes with its
    /// inferences.
    ///
    /// It counts only the queries that `key` has, and the slots for which
    /// `is_scored(query_id, slot)` is true.
    pub fn fit(
        responses: &[(&Response, &[Inference])],
        key: &AnswerKey,
        setup: &Setup,
        is_scored: impl Fn(&str, &str) -> bool,
    ) -> Self {
        let assessed_ids: HashSet<_> = key.iter_query_ids().collect();
        let is_scored = |query_id: &str, slot: &str| {
            assessed_ids.contains(query_id) && is_scored(query_id, slot)
        };
        let mut weights = Self::default();
        for &(response, inferences) in responses {
            let f1 = key.score_filtered(response, is_scored).f1;
            weights.threshold += f1 / 2.0 / responses.len() as f64;
            let extracted_answers: HashSet<_> = response
                .fills()
                .filter_map(|(row, fill)| identify_answer(key, &row.query_id, &row.slot, fill))
                .collect();
            // Each rule is merged alone, so that its counts do not depend on the other rules.
            let mut inferences_by_rule = BTreeMap::<_, Vec<_>>::new();
            for inference in inferences {
                if is_scored(&inference.query_id, &inference.slot) {
                    let rule_inferences = inferences_by_rule.entry(&inference.rule).or_default();
                    rule_inferences.push(inference.clone());
                }
            }
            for (rule, candidates) in inferences_by_rule {
                let accepted = add_inferences(response, candidates, setup, |_, _| false).accepted;
                if accepted.is_empty() {
                    continue;
                }
                let inferred_answers: HashSet<_> = accepted
                    .iter()
                    .filter_map(|inference| {
                        identify_answer(key, &inference.query_id, &inference.slot, &inference.fill)
                    })
                    .collect();
                let counts = weights.counts_by_rule.entry(rule.clone()).or_default();
                counts.total_count += accepted.len() as u64;
                counts.correct_count +=
                    inferred_answers.difference(&extracted_answers).count() as u64;
            }
        }
        weights
    }

    /// Merges `inferences` into `response` under k-fold cross-validation: each fold of the queries
    /// uses weights that were [fitted](Self::fit) on the other folds.
    ///
    /// Queries are assigned to the `fold_count` folds round-robin, in the order of their ids.
    pub fn cross_validate(
        response: &Response,
        inferences: &[Inference],
        key: &AnswerKey,
        setup: &Setup,
        is_scored: impl Fn(&str, &str) -> bool,
        fold_count: usize,
    ) -> MergedResponse {
        let query_ids: BTreeSet<_> = response
            .rows
            .iter()
            .map(|row| row.query_id.as_str())
            .chain(key.iter_query_ids())
            .collect();
        let folds_by_query: BTreeMap<_, _> =
            query_ids.into_iter().zip((0..fold_count).cycle()).collect();
        let mut merged = MergedResponse::new(response);
        for fold in 0..fold_count {
            let is_held_out = |query_id: &str| folds_by_query.get(query_id) == Some(&fold);
            let weights = Self::fit(&[(response, inferences)], key, setup, |query_id, slot| {
                !is_held_out(query_id) && is_scored(query_id, slot)
            });
            let held_out_inferences: Vec<_> = inferences
                .iter()
                .filter(|inference| is_held_out(&inference.query_id))
                .cloned()
                .collect();
            let policy = Policy::Cautious(weights);
            let fold_result = merge(&merged.response, &held_out_inferences, &policy, setup);
            merged.response = fold_result.response;
            merged.accepted.extend(fold_result.accepted);
        }
        merged
    }
}

/// The identity of a correct answer, which equivalent fills share.
#[derive(PartialEq, Eq, Hash)]
struct AnswerId<'a> {
    query_id: &'a str,
    slot: &'a str,
    class: u64,
}

/// Returns the answer that `fill` gives, or `None` unless `key` assesses it as correct.
fn identify_answer<'a>(
    key: &AnswerKey,
    query_id: &'a str,
    slot: &'a str,
    fill: &Fill,
) -> Option<AnswerId<'a>> {
    let class = key.find_correct_class(query_id, slot, fill)?;
    Some(AnswerId {
        query_id,
        slot,
        class,
    })
}
