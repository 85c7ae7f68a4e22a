//! Attributes a change to groups of features and to constraints.
//!
//! A *change* is a fact on which the refiner's decision differs from the model's. A *constraint* is
//! a near-certain rule that the output must satisfy.

use super::{
    change::{Action, Change, Reason},
    description::{Describer, Description},
};
use crate::{
    candidates::CandidateSet,
    decision::Decision,
    error::Error,
    features::{Evidence, FEATURE_SPECS, Feature},
    rule_index::Grounding,
    stacking::{ClassifierOutput, StackedClassifier, compute_constraint_offset},
};

/// The contribution to the log-odds below which evidence is omitted, unless there is no other
/// reason.
const MIN_REPORTED_CONTRIBUTION: f32 = 0.25;

/// Explains the decision for one document.
pub(crate) struct Explainer<'a> {
    pub candidates: &'a CandidateSet<'a>,
    pub classifier: &'a StackedClassifier,
    pub output: &'a ClassifierOutput,
    pub decision: &'a Decision,
}

/// The sum of the contributions of one group of features to a candidate's log-odds.
struct Attribution {
    evidence: Evidence,
    log_odds: f32,
}

/// A candidate that would have to be accepted along with a rejected one.
#[derive(Clone)]
struct ImpliedCandidate {
    candidate: u32,
    /// The description of the chain of constraints that leads to it.
    chain_text: String,
}

impl Explainer<'_> {
    /// Explains why the decision on `candidate` differs from the model's.
    pub fn explain_change(&self, candidate: usize) -> Result<Change, Error> {
        let fact = self.candidates.facts[candidate];
        let probability = self.output.probabilities[candidate];
        let threshold = self.classifier.threshold;
        let is_added = self.decision.is_accepted[candidate];
        let constraint_reason = match (is_added, probability > threshold) {
            (true, false) => self.explain_forced_acceptance(candidate as u32)?,
            (false, true) => self.explain_forced_rejection(candidate as u32),
            _ => None,
        };
        let mut reasons = Vec::from_iter(constraint_reason.map(|description| Reason {
            evidence: None,
            log_odds: None,
            text: description.text,
            proof: description.proof,
        }));

        let sign = if is_added { 1.0 } else { -1.0 };
        let mut attributions = self.compute_attributions(candidate);
        attributions
            .sort_by(|first, second| (sign * second.log_odds).total_cmp(&(sign * first.log_odds)));
        for Attribution { evidence, log_odds } in attributions {
            if sign * log_odds >= MIN_REPORTED_CONTRIBUTION || reasons.is_empty() {
                let Description { text, proof } =
                    self.describer()
                        .describe_evidence(candidate, evidence, log_odds > 0.0)?;
                reasons.push(Reason {
                    evidence: Some(evidence),
                    log_odds: Some(log_odds),
                    text,
                    proof,
                });
            }
        }

        let prediction = self.candidates.create_prediction(fact, probability);
        let model_prediction = self.candidates.model_predictions[candidate];
        Ok(Change {
            title: prediction.title,
            head: prediction.head,
            tail: prediction.tail,
            relation: prediction.relation,
            fact_text: self.describer().format_fact(fact),
            action: if is_added {
                Action::Added
            } else {
                Action::Removed
            },
            model_score: model_prediction.and_then(|prediction| prediction.score),
            probability,
            threshold,
            reasons,
        })
    }

    fn describer(&self) -> Describer<'_> {
        Describer {
            candidates: self.candidates,
            second_round_input: &self.output.second_round_input,
        }
    }

    /// Sums, by group of features, the changes in node value along the decision path of `candidate`
    /// in every tree (Saabas attribution).
    fn compute_attributions(&self, candidate: usize) -> Vec<Attribution> {
        let first_features = &self.output.first_round_features[candidate];
        let second_features = &self.output.second_round_input.features.vectors[candidate];
        let mut attributions = vec![
            Attribution {
                evidence: Evidence::Model,
                log_odds: 0.0,
            },
            Attribution {
                evidence: Evidence::Rules,
                log_odds: compute_constraint_offset(second_features),
            },
        ];
        for (trees, features) in [
            (&self.classifier.first_round, first_features),
            (&self.classifier.second_round, second_features),
        ] {
            // Unless the input probability is the model's score, it summarizes the other features
            // and is not evidence in itself.
            let is_model_score =
                features[Feature::InputProbability] == features[Feature::ModelScore];
            let mut add_contribution = |feature: usize, log_odds: f32| {
                if feature == Feature::InputProbability as usize && !is_model_score {
                    return;
                }
                let evidence = FEATURE_SPECS[feature].evidence;
                match attributions
                    .iter_mut()
                    .find(|entry| entry.evidence == evidence)
                {
                    Some(attribution) => attribution.log_odds += log_odds,
                    None => attributions.push(Attribution { evidence, log_odds }),
                }
            };
            for tree in trees {
                tree.predict_with_contributions(features, &mut add_contribution);
            }
        }
        attributions
    }

    /// Describes the constraint that forced `candidate` to be accepted below the threshold. Of
    /// several, it selects the one whose least probable premise is the most probable.
    fn explain_forced_acceptance(&self, candidate: u32) -> Result<Option<Description>, Error> {
        let probabilities = &self.output.probabilities;
        let get_min_probability = |grounding: &Grounding| {
            let [first, second] = grounding.premises;
            probabilities[first as usize].min(probabilities[second as usize])
        };
        let is_accepted = |&premise: &u32| self.decision.is_accepted[premise as usize];
        let best_grounding = self
            .decision
            .iter_constraints(candidate)
            .filter(|constraint| constraint.conclusion == Some(candidate))
            .map(|constraint| constraint.grounding)
            .filter(|grounding| grounding.premises.iter().all(is_accepted))
            .max_by(|first, second| {
                get_min_probability(first).total_cmp(&get_min_probability(second))
            });
        let Some(grounding) = best_grounding else {
            return Ok(None);
        };
        let describer = self.describer();
        let rule_text = describer.format_rule(grounding.rule_id);
        let proven = describer.prove_conclusion(&[grounding], probabilities)?;
        Ok(Some(Description {
            text: format!("accepted facts imply it by {rule_text}"),
            proof: proven.map(|proven| proven.proof),
        }))
    }

    /// Describes the constraints that forced `candidate` to be rejected above the threshold.
    ///
    /// A breadth-first search finds the shortest chain of implications from it to an improbable
    /// fact, since probable facts that only imply each other are no reason for a rejection.
    fn explain_forced_rejection(&self, candidate: u32) -> Option<Description> {
        let probabilities = &self.output.probabilities;
        let mut queue = vec![ImpliedCandidate {
            candidate,
            chain_text: String::new(),
        }];
        let mut position = 0;
        while let Some(current) = queue.get(position).cloned() {
            position += 1;
            for constraint in self.decision.iter_constraints(current.candidate) {
                let is_assumed = |other: u32| {
                    self.decision.is_accepted[other as usize]
                        || queue.iter().any(|implied| implied.candidate == other)
                };
                let premises = constraint.grounding.premises;
                let is_violated = premises.contains(&current.candidate)
                    && premises.into_iter().all(is_assumed)
                    && !constraint.conclusion.is_some_and(is_assumed);
                if !is_violated {
                    continue;
                }
                let step_text = self.describer().describe_implication(
                    current.candidate as usize,
                    &constraint.grounding,
                    probabilities,
                );
                let chain_text = current.chain_text.clone() + &step_text;
                if let Some(conclusion) = constraint.conclusion
                    && probabilities[conclusion as usize] > self.classifier.threshold
                {
                    queue.push(ImpliedCandidate {
                        candidate: conclusion,
                        chain_text: chain_text + "; as for that fact, ",
                    });
                } else {
                    return Some((chain_text + ", and that fact is rejected").into());
                }
            }
        }
        None
    }
}
