//! A fitted LogiRE model, and its application to a document.

use std::fmt;

use docrule_data::{Document, Margins, Vocabulary};
use docrule_decode::DocumentScores;
use docrule_rules::Rule;

use crate::{
    document_graph::{DocumentGraph, Pruning},
    error::Error,
    extractor::Extractor,
    paths::RuleIndex,
    queries::QuerySet,
};

/// The margin of a fact whose relation and entity types never occurred together in training.
const UNSEEN_QUERY_MARGIN: f32 = -30.0;

/// Weighted rules that compute new margins from the margins of a frozen model.
#[derive(Debug, Clone, PartialEq)]
pub struct Logire {
    pub(crate) query_set: QuerySet,
    pub(crate) rule_index: RuleIndex,
    /// The decision threshold has been subtracted from this extractor's biases.
    pub(crate) extractor: Extractor,
    pub(crate) pruning: Pruning,
}

/// A rule with its contribution to the margin of its head.
#[derive(Debug, Clone, PartialEq)]
pub struct WeightedRule {
    /// A typed forward rule. Unlike those of a mined rule, its paths may visit an entity twice.
    pub rule: Rule,
    /// The amount that a path with probability 1 adds to the margin. It may be negative.
    pub weight: f32,
    /// The margin of the rule's head when no rule has a path.
    pub bias: f32,
}

impl Logire {
    /// Computes new margins for `document` from the frozen model's `margins`. It reads no labels,
    /// and the result has no evidence.
    ///
    /// A new margin of 0 is the threshold that was tuned on the dev split. A relation gets -30
    /// between entity types that it never connected in training.
    ///
    /// # Errors
    ///
    /// Returns [`Error::InvalidMargins`] if `margins` does not match `document` and
    /// [`Logire::relations`], or contains NaN.
    pub fn apply(&self, document: &Document, margins: &Margins) -> Result<DocumentScores, Error> {
        let graph = DocumentGraph::new(document, margins, &self.query_set, self.pruning)?;
        let entity_count = margins.entity_count();
        let relation_count = margins.relation_count();
        let fact_count = entity_count * entity_count.saturating_sub(1) * relation_count;
        let initial_margins = vec![UNSEEN_QUERY_MARGIN; fact_count];
        let mut new_margins = Margins::new(entity_count, relation_count, initial_margins);
        self.rule_index
            .for_each_instance(&graph, &self.query_set, |fact, query_index, matches| {
                let [head, relation, tail] = fact.map(|id| id as usize);
                new_margins.pair_mut(head, tail)[relation] =
                    self.extractor.compute_logit(query_index, matches);
            });
        Ok(new_margins.into())
    }

    /// Returns the relations, in the order that the margins must have.
    pub fn relations(&self) -> &Vocabulary {
        &self.query_set.relations
    }

    /// Returns every rule, in descending order of weight.
    pub fn rules(&self) -> Vec<WeightedRule> {
        let QuerySet {
            relations,
            entity_types,
            queries,
        } = &self.query_set;
        let mut weighted_rules = Vec::new();
        for (rule, &weight) in self.rule_index.rules.iter().zip(&self.extractor.weights) {
            let query = queries[rule.query_index];
            let type_names = query
                .type_ids
                .map(|type_id| entity_types.get_name(type_id).to_owned());
            weighted_rules.push(WeightedRule {
                rule: Rule {
                    head: relations.get_name(query.relation).to_owned(),
                    body: rule.body.to_atoms(relations),
                    entity_types: Some(type_names.into()),
                    ..Rule::default()
                },
                weight,
                bias: self.extractor.biases[rule.query_index],
            });
        }
        weighted_rules.sort_by(|first, second| second.weight.total_cmp(&first.weight));
        weighted_rules
    }
}

impl fmt::Display for WeightedRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:+6.2}  {}", self.weight, self.rule)
    }
}
