//! The relational features, which describe a candidate by the probabilities of the other
//! candidates.
//!
//! A *candidate* is a fact that the refiner considers. A *grounding* is an instance of a rule whose
//! premises are candidates. It is a *derivation* of its conclusion, which is a *consequence* of
//! each premise.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::{
    candidates::CandidateSet,
    competitors::{Competitors, get_roles},
    features::{Feature::*, FeatureVector},
    limits::MIN_EVIDENCE_PROBABILITY,
    rule_index::{Grounding, RuleKind, RuleScope},
};

/// The rule weight from which a rule's conclusion is evidence about its premises.
const MIN_CONSEQUENCE_RULE_WEIGHT: f32 = 0.5;

/// The complete features of a document's candidates for one round, with what explanations cite.
pub(crate) struct RelationalFeatures {
    /// The base and relational features of each candidate.
    pub vectors: Vec<FeatureVector>,
    /// The provenance of each candidate's features.
    pub provenance: Vec<FeatureProvenance>,
    /// The best grounding of each rule that concludes each candidate, sorted by candidate and rule
    /// id.
    derivations: Vec<Derivation>,
}

/// For each feature that is a maximum, the grounding, rule id or candidate index that attains it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FeatureProvenance {
    pub violated_consequence: Option<Grounding>,
    pub satisfied_consequence: Option<Grounding>,
    pub violated_reverse_rule: Option<u32>,
    pub head_competitor: Option<u32>,
    pub tail_competitor: Option<u32>,
    pub unlinked_pair_fact: Option<u32>,
}

/// A grounding whose conclusion is `candidate`.
pub(crate) struct Derivation {
    candidate: u32,
    pub grounding: Grounding,
}

impl RelationalFeatures {
    /// Computes the features of `candidates`, given one of `probabilities` for each.
    pub fn new(candidates: &CandidateSet, probabilities: &[f32]) -> Self {
        let mut features = Self {
            vectors: candidates.base_features.clone(),
            provenance: vec![FeatureProvenance::default(); probabilities.len()],
            derivations: Vec::new(),
        };
        features.ground_rules(candidates, probabilities);
        features.set_rule_features(candidates);
        features.set_competitor_features(candidates, probabilities);
        features
    }

    /// Returns the best grounding of each rule that concludes `candidate`, sorted by rule id.
    pub fn get_derivations(&self, candidate: usize) -> &[Derivation] {
        let count_preceding = |bound: usize| {
            self.derivations
                .partition_point(|derivation| (derivation.candidate as usize) < bound)
        };
        &self.derivations[count_preceding(candidate)..count_preceding(candidate + 1)]
    }

    /// Collects the derivations and sets the consequence features, in one pass over the groundings.
    fn ground_rules(&mut self, candidates: &CandidateSet, probabilities: &[f32]) {
        // The key is a candidate and a rule id. Paths through different entities are far from
        // independent, so each rule counts once.
        let mut derivation_indices = FxHashMap::<[u32; 2], u32>::default();
        candidates.for_each_probable_grounding(RuleScope::All, probabilities, |grounding, rule| {
            let conclusion = candidates.find_candidate(grounding.conclusion);
            if let Some(candidate) = conclusion {
                match derivation_indices.entry([candidate, grounding.rule_id]) {
                    Entry::Vacant(entry) => {
                        entry.insert(self.derivations.len() as u32);
                        self.derivations.push(Derivation {
                            candidate,
                            grounding,
                        });
                    }
                    Entry::Occupied(entry) => {
                        let best = &mut self.derivations[*entry.get() as usize].grounding;
                        if grounding.body_probability > best.body_probability {
                            *best = grounding;
                        }
                    }
                }
            }
            if rule.kind == RuleKind::Reverse || rule.weight < MIN_CONSEQUENCE_RULE_WEIGHT {
                return;
            }
            let conclusion_probability =
                conclusion.map_or(0.0, |index| probabilities[index as usize]);
            for &premise in grounding.get_distinct_premises() {
                let premise = premise as usize;
                // This is the probability that the rule fires, given that this premise is true.
                let firing_probability =
                    rule.weight * grounding.body_probability / probabilities[premise];
                let violated = firing_probability * (1.0 - conclusion_probability);
                let satisfied = firing_probability * conclusion_probability;
                let features = &mut self.vectors[premise];
                let provenance = &mut self.provenance[premise];
                features[ViolatedConsequenceSum] += violated;
                features[SatisfiedConsequenceSum] += satisfied;
                if violated > features[MaxViolatedConsequence] {
                    features[MaxViolatedConsequence] = violated;
                    provenance.violated_consequence = Some(grounding);
                }
                if satisfied > features[MaxSatisfiedConsequence] {
                    features[MaxSatisfiedConsequence] = satisfied;
                    provenance.satisfied_consequence = Some(grounding);
                }
            }
        });
        self.derivations.sort_unstable_by_key(|derivation| {
            (derivation.candidate, derivation.grounding.rule_id)
        });
    }

    /// Aggregates each candidate's derivations into its rule and reverse-rule features.
    fn set_rule_features(&mut self, candidates: &CandidateSet) {
        let rule_index = &candidates.statistics.rule_index;
        for (candidate, &[_, relation, _]) in candidates.facts.iter().enumerate() {
            let derivations = self.get_derivations(candidate);
            let mut features = self.vectors[candidate];
            for Derivation { grounding, .. } in derivations {
                let rule = rule_index.compiled_rules[grounding.rule_id as usize];
                let strength = rule.weight * grounding.body_probability;
                if rule.kind == RuleKind::Reverse {
                    features.update_max(MaxSatisfiedReverseRule, strength);
                    continue;
                }
                features.update_max(MaxRuleStrength, strength);
                match grounding.get_distinct_premises() {
                    [_] => features.update_max(MaxOneAtomRuleStrength, strength),
                    _ => features.update_max(MaxTwoAtomRuleStrength, strength),
                }
                if rule.kind == RuleKind::Constraint {
                    features.update_max(MaxConstraintStrength, strength);
                } else {
                    features[SoftRuleNoisyOr] += (1.0 - features[SoftRuleNoisyOr]) * strength;
                }
            }

            let mut violated_reverse_rule = None;
            for &rule_id in &rule_index.reverse_rules_by_relation[relation as usize] {
                let weight = rule_index.compiled_rules[rule_id as usize].weight;
                let violation = weight * (1.0 - find_body_probability(derivations, rule_id));
                if violation > features[MaxViolatedReverseRule] {
                    features[MaxViolatedReverseRule] = violation;
                    violated_reverse_rule = Some(rule_id);
                }
            }
            self.vectors[candidate] = features;
            self.provenance[candidate].violated_reverse_rule = violated_reverse_rule;
        }
    }

    /// Sets the features that compare each candidate with those that share an entity with it.
    fn set_competitor_features(&mut self, candidates: &CandidateSet, probabilities: &[f32]) {
        let rule_index = &candidates.statistics.rule_index;
        let competitors = Competitors::new(&candidates.facts, probabilities);
        let get_probability =
            |candidate: Option<u32>| candidate.map_or(0.0, |index| probabilities[index as usize]);
        for (&fact, candidate) in candidates.facts.iter().zip(0_u32..) {
            let [head, relation, tail] = fact;
            let [head_role, tail_role] = get_roles(fact);
            let features = &mut self.vectors[candidate as usize];
            let provenance = &mut self.provenance[candidate as usize];
            provenance.head_competitor = competitors.find_best_competitor(head_role, candidate);
            provenance.tail_competitor = competitors.find_best_competitor(tail_role, candidate);
            features[MaxHeadCompetitor] = get_probability(provenance.head_competitor);
            features[MaxTailCompetitor] = get_probability(provenance.tail_competitor);
            features[HeadCompetitorSum] = competitors.sum_role_facts(head_role, candidate);
            features[TailCompetitorSum] = competitors.sum_role_facts(tail_role, candidate);
            features[HeadDegree] = competitors.sum_entity_facts(head, candidate);
            features[TailDegree] = competitors.sum_entity_facts(tail, candidate);

            let pair_facts = competitors.get_pair_facts(fact).iter();
            for &other in pair_facts.filter(|&&other| other != candidate) {
                let [other_head_role, other_tail_role] =
                    get_roles(candidates.facts[other as usize]);
                let relation_from_head = if other_head_role.entity == head {
                    other_head_role.relation
                } else {
                    other_tail_role.relation
                };
                let probability = probabilities[other as usize];
                if rule_index.are_linked(relation, relation_from_head) {
                    features.update_max(MaxLinkedPairFact, probability);
                } else if probability > features[MaxUnlinkedPairFact] {
                    features[MaxUnlinkedPairFact] = probability;
                    provenance.unlinked_pair_fact = Some(other);
                }
            }

            features[InputProbability] = probabilities[candidate as usize];
            let smoothed_probability = features[InputProbability] + MIN_EVIDENCE_PROBABILITY;
            features[HeadProbabilityFraction] =
                smoothed_probability / (smoothed_probability + features[HeadCompetitorSum]);
        }
    }
}

/// Returns the body probability of the rule `rule_id` in `derivations`, or 0 if it has no
/// grounding.
pub(crate) fn find_body_probability(derivations: &[Derivation], rule_id: u32) -> f32 {
    derivations
        .iter()
        .find(|derivation| derivation.grounding.rule_id == rule_id)
        .map_or(0.0, |derivation| derivation.grounding.body_probability)
}
