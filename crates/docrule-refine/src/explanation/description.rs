//! Readable descriptions of each kind of evidence, which cite the rules, facts and counts behind
//! it.
//!
//! A kind of *evidence* is a group of features that contributes to the log-odds of a *candidate*, a
//! fact that the refiner considers. A *grounding* is an instance of a rule whose premises are
//! candidates.

use docrule_blp::{DocumentFacts, Program, Proof};
use docrule_rules::{DirectedRelation, RuleSet};

use super::change::format_percent;
use crate::{
    candidates::CandidateSet,
    error::Error,
    fact::FactIds,
    features::{Evidence, Feature},
    knowledge_base::SourceCounts,
    relational::find_body_probability,
    rule_index::{Grounding, RuleKind},
    stacking::SecondRoundInput,
};

/// The maximum number of a fact's derivations from which its proof is computed.
const MAX_PROOF_DERIVATIONS: usize = 3;
/// The maximum number of lexical features that a description quotes.
const MAX_QUOTED_FEATURES: usize = 2;

/// Describes the candidates of one document.
///
/// In its methods, `is_positive` says whether the evidence raised the candidate's log-odds.
pub(super) struct Describer<'a> {
    pub candidates: &'a CandidateSet<'a>,
    pub second_round_input: &'a SecondRoundInput,
}

pub(super) struct Description {
    pub text: String,
    pub proof: Option<Proof>,
}

/// The probability that some groundings derive their common conclusion, and its most probable
/// proof.
pub(super) struct ProvenConclusion {
    probability: f32,
    pub proof: Proof,
}

impl From<String> for Description {
    fn from(text: String) -> Self {
        Self { text, proof: None }
    }
}

impl Describer<'_> {
    /// Describes the strongest `evidence` of one kind about `candidate`.
    pub fn describe_evidence(
        &self,
        candidate: usize,
        evidence: Evidence,
        is_positive: bool,
    ) -> Result<Description, Error> {
        let text = match evidence {
            Evidence::Rules => return self.describe_derivations(candidate, is_positive),
            Evidence::Model => self.describe_model_prediction(candidate),
            Evidence::Consequences => self.describe_consequences(candidate, is_positive),
            Evidence::Competitors => self.describe_competitors(candidate, is_positive),
            Evidence::KnownFacts => self.describe_known_facts(candidate),
            Evidence::Lexical => self.describe_lexical_features(candidate, is_positive),
            Evidence::Context => self.describe_context(candidate),
        };
        Ok(text.into())
    }

    /// Describes what `candidate`, a premise of `grounding`, implies by that grounding.
    pub fn describe_implication(
        &self,
        candidate: usize,
        grounding: &Grounding,
        probabilities: &[f32],
    ) -> String {
        let mut premises = grounding.premises.into_iter();
        let condition = match premises.find(|&premise| premise as usize != candidate) {
            Some(premise) => format!("with {}, ", self.format_candidate(premise, probabilities)),
            None => String::new(),
        };
        let conclusion = match self.candidates.find_candidate(grounding.conclusion) {
            Some(conclusion) => self.format_candidate(conclusion, probabilities),
            None => format!("{} (no candidate)", self.format_fact(grounding.conclusion)),
        };
        let rule_text = self.format_rule(grounding.rule_id);
        format!("{condition}it implies {conclusion} by {rule_text}")
    }

    /// Runs probabilistic inference over `groundings`, which must share one conclusion, with the
    /// candidates' `probabilities` for the premises. Returns `None` if it finds no proof.
    pub fn prove_conclusion(
        &self,
        groundings: &[Grounding],
        probabilities: &[f32],
    ) -> Result<Option<ProvenConclusion>, Error> {
        let Some(first_grounding) = groundings.first() else {
            return Ok(None);
        };
        let candidates = self.candidates;
        let all_rules = &candidates.statistics.rule_index.rules;
        let rules = groundings
            .iter()
            .map(|grounding| all_rules[grounding.rule_id as usize].clone());
        let program = Program::from_rules(&RuleSet::from(Vec::from_iter(rules)))?;
        let premises: Vec<_> = groundings
            .iter()
            .flat_map(|grounding| grounding.premises)
            .map(|premise| premise as usize)
            .map(|index| {
                candidates.create_prediction(candidates.facts[index], probabilities[index])
            })
            .collect();
        let documents = std::slice::from_ref(candidates.document);
        let facts = &DocumentFacts::from_predictions(&premises, Some(documents), 1.0)?[0];
        let options = docrule_blp::Options {
            proofs: 1,
            ..docrule_blp::Options::for_documents()
        };
        let goal = candidates.create_prediction(first_grounding.conclusion, 0.0);
        let goal_answer = facts.infer(&program, &options)?.into_iter().find(|answer| {
            facts.to_prediction(answer).is_some_and(|inferred| {
                inferred.head == goal.head
                    && inferred.tail == goal.tail
                    && inferred.relation == goal.relation
            })
        });
        Ok(goal_answer.and_then(|answer| {
            Some(ProvenConclusion {
                probability: answer.probability as f32,
                proof: answer.proofs.into_iter().next()?,
            })
        }))
    }

    /// Formats `fact` as `relation(head name, tail name)`.
    pub fn format_fact(&self, fact: FactIds) -> String {
        let [head, relation, tail] = fact;
        let entities = &self.candidates.document.entities;
        format!(
            "{}({}, {})",
            self.candidates.statistics.relations.get_name(relation),
            entities[head as usize].name(),
            entities[tail as usize].name()
        )
    }

    /// Formats a rule with its training counts.
    pub fn format_rule(&self, rule_id: u32) -> String {
        let rule = &self.candidates.statistics.rule_index.rules[rule_id as usize];
        match rule.support.zip(rule.total) {
            Some((support, total)) => format!("{rule} (held {support} of {total} times)"),
            None => rule.to_string(),
        }
    }

    /// Formats the fact of `candidate` with its value in `probabilities`.
    fn format_candidate(&self, candidate: u32, probabilities: &[f32]) -> String {
        let fact_text = self.format_fact(self.candidates.facts[candidate as usize]);
        let percent = format_percent(probabilities[candidate as usize]);
        format!("{fact_text} ({percent})")
    }

    fn describe_model_prediction(&self, candidate: usize) -> String {
        let Some(prediction) = self.candidates.model_predictions[candidate] else {
            return "the model did not propose it".to_owned();
        };
        let decision = if prediction.accepted {
            "accepted it"
        } else {
            "had it as a candidate"
        };
        match prediction.score {
            Some(score) => format!("the model {decision}, at {}", format_percent(score)),
            None => format!("the model {decision}"),
        }
    }

    fn describe_derivations(
        &self,
        candidate: usize,
        is_positive: bool,
    ) -> Result<Description, Error> {
        let groundings = self.select_best_derivations(candidate);
        let probabilities = &self.second_round_input.probabilities;
        if let Some(proven) = self.prove_conclusion(&groundings, probabilities)? {
            let qualifier = if is_positive { "" } else { "only " };
            let percent = format_percent(proven.probability);
            return Ok(Description {
                text: format!("its best rules give it {qualifier}{percent}"),
                proof: Some(proven.proof),
            });
        }
        let text = if is_positive {
            let features = &self.candidates.base_features[candidate];
            let percent = format_percent(features[Feature::FullClosure]);
            format!("rules give it {percent} from the model's rows, known facts and the wording")
        } else {
            "no rule leads to it from likely facts".to_owned()
        };
        Ok(text.into())
    }

    /// Returns the strongest forward derivations of `candidate` that have distinct premises, since
    /// a rule and its typed variant are one cause.
    fn select_best_derivations(&self, candidate: usize) -> Vec<Grounding> {
        let compiled_rules = &self.candidates.statistics.rule_index.compiled_rules;
        let get_rule = |grounding: &Grounding| compiled_rules[grounding.rule_id as usize];
        let get_strength =
            |grounding: &Grounding| get_rule(grounding).weight * grounding.body_probability;
        let derivations = self.second_round_input.features.get_derivations(candidate);
        let mut groundings: Vec<Grounding> = derivations
            .iter()
            .map(|derivation| derivation.grounding)
            .filter(|grounding| get_rule(grounding).kind != RuleKind::Reverse)
            .collect();
        groundings.sort_by(|first, second| get_strength(second).total_cmp(&get_strength(first)));
        let mut selected: Vec<Grounding> = Vec::new();
        for grounding in groundings {
            let is_distinct = selected
                .iter()
                .all(|other| other.premises != grounding.premises);
            if is_distinct && selected.len() < MAX_PROOF_DERIVATIONS {
                selected.push(grounding);
            }
        }
        selected
    }

    fn describe_consequences(&self, candidate: usize, is_positive: bool) -> String {
        let input = self.second_round_input;
        let features = &input.features.vectors[candidate];
        let provenance = input.features.provenance[candidate];
        if !is_positive
            && features[Feature::MaxViolatedReverseRule] > features[Feature::MaxViolatedConsequence]
            && let Some(rule_id) = provenance.violated_reverse_rule
        {
            let derivations = input.features.get_derivations(candidate);
            let percent = format_percent(find_body_probability(derivations, rule_id));
            let rule_text = self.format_rule(rule_id);
            return format!("what it needs is {percent} likely, by {rule_text}");
        }
        let grounding = if is_positive {
            provenance.satisfied_consequence
        } else {
            provenance.violated_consequence
        };
        match grounding {
            Some(grounding) => {
                self.describe_implication(candidate, &grounding, &input.probabilities)
            }
            None if is_positive => "nothing that it implies or needs is missing".to_owned(),
            None => "nothing that it would imply bears it out".to_owned(),
        }
    }

    fn describe_competitors(&self, candidate: usize, is_positive: bool) -> String {
        let input = self.second_round_input;
        let provenance = input.features.provenance[candidate];
        let competitors = [
            (
                provenance.unlinked_pair_fact,
                "on its pair, which no rule ties to it,",
            ),
            (provenance.head_competitor, "for its head"),
            (provenance.tail_competitor, "for its tail"),
        ];
        let clauses: Vec<String> = competitors
            .into_iter()
            .filter_map(|(competitor, role)| {
                let competitor_text = self.format_candidate(competitor?, &input.probabilities);
                Some(format!("the best rival {role} is {competitor_text}"))
            })
            .collect();
        if !clauses.is_empty() {
            clauses.join("; ")
        } else if is_positive {
            "it has no rival".to_owned()
        } else {
            "no other fact of its relation shares an entity with it".to_owned()
        }
    }

    fn describe_known_facts(&self, candidate: usize) -> String {
        let fact @ [head, relation, tail] = self.candidates.facts[candidate];
        let knowledge = &self.candidates.knowledge;
        let SourceCounts {
            stating,
            cooccurring,
        } = knowledge.count_sources(fact);
        if stating > 0 {
            return format!(
                "known from {stating} of the {cooccurring} sources that name both entities"
            );
        }
        let describe_role = |argument: &str, entity: u32, relation: DirectedRelation| {
            let matches = &knowledge.entities[entity as usize];
            match matches.sources.len() {
                0 => format!("the {argument} is new"),
                source_count => format!(
                    "the {argument} has this role in {} of {source_count} known sources",
                    matches.get_relation_count(relation)
                ),
            }
        };
        let forward = DirectedRelation::forward(relation);
        let head_text = describe_role("head", head, forward);
        let tail_text = describe_role("tail", tail, forward.inverse());
        match cooccurring {
            0 => format!("{head_text}; {tail_text}; no source has both"),
            _ => format!(
                "not stated by any of the {cooccurring} sources that name both; {head_text}; \
                 {tail_text}"
            ),
        }
    }

    fn describe_lexical_features(&self, candidate: usize, is_positive: bool) -> String {
        let candidates = self.candidates;
        let mut feature_weights = candidates
            .statistics
            .lexical_classifier
            .list_feature_weights(&candidates.lexical_document, candidates.facts[candidate]);
        if is_positive {
            feature_weights.reverse();
        }
        let quoted_features: String = feature_weights
            .iter()
            .filter(|&&(_, weight)| (weight > 0.0) == is_positive)
            .take(MAX_QUOTED_FEATURES)
            .map(|(feature, weight)| format!(", {feature:?} {weight:+.1}"))
            .collect();
        let features = &candidates.base_features[candidate];
        let percent = format_percent(features[Feature::LexicalProbability]);
        let distance = features[Feature::WordDistance];
        format!("the wording alone gives it {percent}: {distance} words apart{quoted_features}")
    }

    fn describe_context(&self, candidate: usize) -> String {
        let features = &self.second_round_input.features.vectors[candidate];
        format!(
            "its head and tail have {} and {} mentions, from word {} on, and about {:.0} and {:.0} \
             other facts; training has {} facts of the relation",
            features[Feature::HeadMentionCount],
            features[Feature::TailMentionCount],
            features[Feature::MaxFirstMentionPosition],
            features[Feature::HeadDegree],
            features[Feature::TailDegree],
            features[Feature::RelationFactCount]
        )
    }
}
