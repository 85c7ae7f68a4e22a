//! Scores each combination of a rule set and a merge policy on a response.

use docrule_data::Triples;
use docrule_kbp::{
    AnswerKey, Inference, Policy, Reasoner, Response, ResponseScore, RuleWeights, Setup, SlotList,
    merge,
};
use docrule_rules::{RuleSet, problog};
use serde::Serialize;

use crate::formatting::format_table;

/// The folds of queries over which fitted rule weights are cross-validated.
const FOLD_COUNT: usize = 5;

/// The reasoners whose inferences are compared.
pub struct PolicyComparison<'a> {
    setup: &'a Setup,
    /// The mined rules without the guard on slots about deaths, as in the paper.
    unguarded: Reasoner<'a>,
    /// The mined rules with that guard.
    guarded: Reasoner<'a>,
    /// The built-in rules.
    written: Reasoner<'a>,
    /// Both rule sets, with DBpedia as background facts.
    combined: Reasoner<'a>,
}

/// One answer key, read with two kinds of matching.
pub struct AnswerKeys {
    pub any_document: AnswerKey,
    pub strict: AnswerKey,
}

/// The extracted fills, and what a reasoner infers from them.
pub struct InferenceOutput {
    pub response: Response,
    pub inferences: Vec<Inference>,
}

#[derive(Serialize)]
pub struct PolicyScore {
    #[serde(rename = "system")]
    label: &'static str,
    #[serde(rename = "anydoc")]
    any_document: ResponseScore,
    strict: ResponseScore,
}

impl<'a> PolicyComparison<'a> {
    pub fn new(
        setup: &'a Setup,
        mined_rules: &RuleSet,
        background: &Triples,
    ) -> anyhow::Result<Self> {
        let mined_clauses = problog::Program::from(mined_rules).clauses;
        let all_clauses = [&mined_clauses[..], &setup.rules].concat();
        Ok(Self {
            setup,
            unguarded: Reasoner::new_unguarded(setup, mined_clauses.clone())?,
            guarded: Reasoner::new(setup, mined_clauses)?,
            written: Reasoner::new(setup, setup.rules.clone())?,
            combined: Reasoner::new(setup, all_clauses)?.with_background(background),
        })
    }

    /// Scores every policy. `run_inference` is called once for each reasoner, and `slot_list` limits the scored slots.
    pub fn score_policies(
        &self,
        keys: &AnswerKeys,
        slot_list: Option<&SlotList>,
        run_inference: impl Fn(&Reasoner) -> anyhow::Result<InferenceOutput>,
    ) -> anyhow::Result<Vec<PolicyScore>> {
        let unguarded = run_inference(&self.unguarded)?;
        let guarded = run_inference(&self.guarded)?;
        let written = run_inference(&self.written)?;
        let combined = run_inference(&self.combined)?;

        let score_response = |label, response: &Response| PolicyScore {
            label,
            any_document: keys.any_document.score_response(response, slot_list),
            strict: keys.strict.score_response(response, slot_list),
        };
        let score_policy = |label, output: &InferenceOutput, policy: Policy| {
            let merged = merge(&output.response, &output.inferences, &policy, self.setup);
            score_response(label, &merged.response)
        };
        let is_scored =
            |query: &str, slot: &str| slot_list.is_none_or(|list| list.contains(query, slot));
        let score_fitted_weights = |label, output: &InferenceOutput| {
            let merged = RuleWeights::cross_validate(
                &output.response,
                &output.inferences,
                &keys.any_document,
                self.setup,
                is_scored,
                FOLD_COUNT,
            );
            score_response(label, &merged.response)
        };
        Ok(vec![
            score_policy("extractions only", &unguarded, Policy::ExtractionsOnly),
            score_policy("prefer inferences", &unguarded, Policy::PreferInferences),
            score_policy("prefer confidence", &unguarded, Policy::PreferConfidence),
            score_policy(
                "prefer confidence, with the guard",
                &guarded,
                Policy::PreferConfidence,
            ),
            score_policy("cautious", &written, Policy::default()),
            score_fitted_weights("cautious, fitted", &written),
            score_policy("cautious, with DBpedia", &combined, Policy::default()),
            score_fitted_weights("cautious, with DBpedia, fitted", &combined),
        ])
    }
}

/// Formats each policy's counts and scores, its change in F1 from the first row, and its strict F1 under `strict_heading`.
pub fn format_policy_table(scores: &[PolicyScore], strict_heading: &str) -> String {
    let header = [
        "policy",
        "fills",
        "correct",
        "in KB",
        "repeated",
        "inexact",
        "wrong",
        "P",
        "R",
        "F1",
        "change",
        strict_heading,
    ];
    let format_percentage = |fraction: f64| format!("{:.2}", 100.0 * fraction);
    let baseline_f1 = scores[0].any_document.f1;
    let format_row = |policy_score: &PolicyScore| {
        let score = &policy_score.any_document;
        vec![
            policy_score.label.to_owned(),
            score.fill_count.to_string(),
            score.correct_count.to_string(),
            score.redundant_with_kb_count.to_string(),
            score.redundant_with_response_count.to_string(),
            score.inexact_count.to_string(),
            score.wrong_count.to_string(),
            format_percentage(score.precision),
            format_percentage(score.recall),
            format_percentage(score.f1),
            format!("{:+.2}", 100.0 * (score.f1 - baseline_f1)),
            format_percentage(policy_score.strict.f1),
        ]
    };
    format_table(&header, &Vec::from_iter(scores.iter().map(format_row)))
}
