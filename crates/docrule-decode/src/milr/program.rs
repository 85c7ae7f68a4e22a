//! The document-independent part of MILR's program: its rules and its cost function.

use docrule_data::{Document, Vocabulary};
use docrule_rules::{DirectedRelation, Direction, Rule, RuleSet};

use crate::error::Error;

/// The factor τ in a relation's weight, τ·(−ln prior)^k.
const PRIOR_SCALE: f64 = 0.8;
/// The exponent k in a relation's weight.
const PRIOR_EXPONENT: f64 = 0.5;
/// The constant that keeps the cost of rejecting a fact finite when its probability is 1.
const EPSILON: f64 = 1e-5;
/// The lower clamp on margins, which keeps the cost of accepting a fact within the solver's range.
const MIN_MARGIN: f64 = -1e3;

/// A decoder with hard rules, and with relation weights that favor rare relations.
#[derive(Debug, Clone, PartialEq)]
pub struct Program {
    pub(super) relations: Vocabulary,
    /// The number of training facts of each relation.
    pub(super) fact_counts: Vec<u64>,
    pub(super) max_labels: usize,
    pub(super) rules: Vec<Rule>,
    /// The numeric form of each of `rules`.
    pub(super) chain_rules: Vec<ChainRule>,
    /// For each relation, the factor on the cost of rejecting one of its facts.
    rejection_weights: Vec<f64>,
}

/// A forward chain rule over relation ids.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct ChainRule {
    pub head: u32,
    pub body: Vec<DirectedRelation>,
}

impl ChainRule {
    /// Converts `rule`, or returns `None` unless it is a non-empty forward chain over `relations`.
    pub fn from_rule(rule: &Rule, relations: &Vocabulary) -> Option<Self> {
        if rule.direction != Direction::Forward || !rule.is_chain() || rule.body.is_empty() {
            return None;
        }
        let body = rule
            .body
            .iter()
            .map(|atom| DirectedRelation::from_atom(atom, relations));
        Some(Self {
            head: relations.get_id(&rule.head)?,
            body: body.collect::<Option<_>>()?,
        })
    }
}

impl Program {
    /// Creates a program for a model that scores `relations` and accepts at most `max_labels` of
    /// them for an entity pair. The relations' priors are their frequencies in `train`.
    ///
    /// Reverse rules, rules with constants and rules over other relations are ignored, and
    /// [`rules`](Self::rules) returns the rest. Without rules, the program only shifts each
    /// relation's threshold.
    ///
    /// # Errors
    ///
    /// Returns [`Error::ZeroMaxLabels`] if `max_labels` is 0.
    pub fn new(
        rules: &RuleSet,
        relations: &Vocabulary,
        train: &[Document],
        max_labels: usize,
    ) -> Result<Self, Error> {
        if max_labels == 0 {
            return Err(Error::ZeroMaxLabels);
        }
        let mut fact_counts = vec![0; relations.len()];
        for label in train.iter().flat_map(Document::facts) {
            if let Some(relation) = relations.get_id(&label.relation) {
                fact_counts[relation as usize] += 1;
            }
        }
        Ok(Self::from_fact_counts(
            &rules.rules,
            relations.clone(),
            fact_counts,
            max_labels,
        ))
    }

    pub(super) fn from_fact_counts(
        rules: &[Rule],
        relations: Vocabulary,
        fact_counts: Vec<u64>,
        max_labels: usize,
    ) -> Self {
        let (rules, chain_rules) = rules
            .iter()
            .filter_map(|rule| Some((rule.clone(), ChainRule::from_rule(rule, &relations)?)))
            .unzip();
        let smoothed_counts = fact_counts.iter().map(|&count| count as f64 + 1.0);
        let total_count: f64 = smoothed_counts.clone().sum();
        let rejection_weights = smoothed_counts
            .map(|count| PRIOR_SCALE * (total_count / count).ln().powf(PRIOR_EXPONENT))
            .collect();
        Self {
            relations,
            fact_counts,
            max_labels,
            rules,
            chain_rules,
            rejection_weights,
        }
    }

    /// Returns the relations, in the order that the margins of an entity pair must have.
    pub fn relations(&self) -> &Vocabulary {
        &self.relations
    }

    /// Returns the rules that the program enforces.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Returns the cost of accepting a fact of `relation` minus the cost of rejecting it. Both are
    /// negative log-likelihoods under the probability `sigmoid(margin)`.
    pub(super) fn compute_cost(&self, relation: u32, margin: f32) -> f64 {
        let margin = f64::from(margin).max(MIN_MARGIN);
        let acceptance_cost = (-margin).max(0.0) + (-margin.abs()).exp().ln_1p();
        let rejection_cost = -(1.0 - (-acceptance_cost).exp() + EPSILON).ln();
        acceptance_cost - self.rejection_weights[relation as usize] * rejection_cost
    }
}
