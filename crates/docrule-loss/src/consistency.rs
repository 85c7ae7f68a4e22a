//! The rule consistency losses of BCBR (Liu et al., 2023) and of MILR (Fan et al., 2022).

use candle_core::Tensor;
use docrule_data::Vocabulary;
use docrule_kernels::{Chain, ChainLink, HingeKind, Threshold, compute_chain_hinge_loss};
use docrule_rules::{Direction, Rule};

use crate::error::Error;

/// The maximum number of groundings of one rule in one document, which takes a few seconds to score.
const MAX_GROUNDINGS: f64 = 1e10;

/// The id of every entity type that no rule mentions.
const UNKNOWN_TYPE_ID: u32 = u32::MAX;

/// A differentiable penalty on the logits that violate a set of chain rules.
///
/// In BCBR's loss, let `P = σ(logit − threshold)`, and let `b` be a rule's strength.
/// For a pair `(h, t)`, let `m` be the maximum, over the intermediate entities, of the minimum `P`
/// among the atoms of the rule's body. The rule adds, for each pair:
///
/// ```text
/// forward rules:  max(0, ln b + ln m − ln P_head)   where m > 1/2
/// reverse rules:  max(0, ln P_head − ln b − ln m)   where m < 1/2
/// ```
#[derive(Clone, Debug)]
pub struct ConsistencyLoss {
    chains: Vec<Chain>,
    /// The entity types that the rules mention.
    entity_types: Vocabulary,
    threshold: Threshold,
}

impl ConsistencyLoss {
    /// Creates BCBR's loss for `rules`. Column `r + 1` of the logits is relation `r` of `relations`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::UnsupportedRule`] if a rule has constants, has a strength of 0, or mentions a
    /// relation that is not in `relations`.
    pub fn new(
        rules: &[Rule],
        relations: &Vocabulary,
        threshold: Threshold,
    ) -> Result<Self, Error> {
        let mut entity_types = Vocabulary::default();
        let chains = rules
            .iter()
            .map(|rule| build_chain(rule, relations, &mut entity_types))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            chains,
            entity_types,
            threshold,
        })
    }

    /// Creates MILR's loss for forward `rules` with one or two atoms in the body.
    ///
    /// Let `u` be `ln σ(logit)`, `c` a rule's strength, and `margin` be `margins[n − 1]` for a body
    /// of `n` atoms. For each pair, a rule adds the maximum, over the intermediate entities, of
    /// `max(0, Σ u_body + ln c − u_head − margin)`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::UnsupportedRule`] as [`ConsistencyLoss::new`] does, and for a reverse rule or
    /// a body of any other length.
    pub fn new_milr(
        rules: &[Rule],
        relations: &Vocabulary,
        margins: [f32; 2],
    ) -> Result<Self, Error> {
        let mut loss = Self::new(rules, relations, Threshold::Fixed(0.0))?;
        for (chain, rule) in loss.chains.iter_mut().zip(rules) {
            let body_length = chain.links.len();
            if chain.hinge != HingeKind::Forward || !(1..=2).contains(&body_length) {
                return Err(create_unsupported_rule_error(
                    rule,
                    "MILR supports only forward rules with one or two atoms",
                ));
            }
            chain.hinge = HingeKind::Product;
            chain.log_offset -= margins[body_length - 1];
        }
        Ok(loss)
    }

    /// Replaces the threshold, for a model whose threshold has changed. It has no effect on MILR's
    /// loss, which reads the logits without a threshold.
    pub fn set_threshold(&mut self, threshold: Threshold) {
        let is_milr = self
            .chains
            .iter()
            .any(|chain| chain.hinge == HingeKind::Product);
        if !is_milr {
            self.threshold = threshold;
        }
    }

    /// Returns the loss of one document as a scalar, summed over the rules and the entity pairs.
    /// `entity_types` has the type of each of the document's entities.
    ///
    /// # Errors
    ///
    /// Fails as [`ConsistencyLoss::sum_batch`] does.
    pub fn sum(&self, logits: &Tensor, entity_types: &[impl AsRef<str>]) -> Result<Tensor, Error> {
        self.sum_batch(logits, &[entity_types])
    }

    /// Returns the total loss of a batch as a scalar. `batch_entity_types` has the entity types of
    /// each document, and `logits` concatenates the documents' rows.
    ///
    /// # Errors
    ///
    /// Returns [`Error::TooManyGroundings`] if a document has too many entities for the rules, and
    /// [`Error::Tensor`] if `logits` lacks a row for each pair or a column for each rule's relations.
    pub fn sum_batch(
        &self,
        logits: &Tensor,
        batch_entity_types: &[&[impl AsRef<str>]],
    ) -> Result<Tensor, Error> {
        let get_type_id = |name: &str| self.entity_types.get_id(name).unwrap_or(UNKNOWN_TYPE_ID);
        let mut type_ids = Vec::with_capacity(batch_entity_types.len());
        for entity_types in batch_entity_types {
            self.check_grounding_count(entity_types.len())?;
            type_ids.push(
                entity_types
                    .iter()
                    .map(|name| get_type_id(name.as_ref()))
                    .collect(),
            );
        }
        Ok(compute_chain_hinge_loss(
            logits,
            &type_ids,
            &self.chains,
            self.threshold,
        )?)
    }

    /// Checks that the loss of a document with `entity_count` entities is feasible to compute.
    ///
    /// # Errors
    ///
    /// Returns [`Error::TooManyGroundings`] if a rule has more than 10¹⁰ groundings.
    pub fn check_grounding_count(&self, entity_count: usize) -> Result<(), Error> {
        let body_length = self
            .chains
            .iter()
            .map(|chain| chain.links.len())
            .max()
            .unwrap_or(0);
        if (entity_count as f64).powi(body_length as i32 + 1) > MAX_GROUNDINGS {
            return Err(Error::TooManyGroundings {
                body_length,
                entity_count,
            });
        }
        Ok(())
    }
}

/// Converts `rule` to columns of the logits, and interns the types that it mentions in `entity_types`.
fn build_chain(
    rule: &Rule,
    relations: &Vocabulary,
    entity_types: &mut Vocabulary,
) -> Result<Chain, Error> {
    if !rule.is_chain() || rule.strength() <= 0.0 {
        return Err(create_unsupported_rule_error(
            rule,
            "it has constants, or a strength of 0",
        ));
    }
    let find_column = |relation: &str| match relations.get_id(relation) {
        Some(id) => Ok(id as usize + 1),
        None => Err(create_unsupported_rule_error(
            rule,
            format!("the model has no relation {relation:?}"),
        )),
    };
    let mut links = Vec::with_capacity(rule.body.len());
    for atom in &rule.body {
        links.push(ChainLink {
            column: find_column(&atom.relation)?,
            inverse: atom.is_inverse,
        });
    }
    Ok(Chain {
        links,
        target_column: find_column(&rule.head)?,
        log_offset: rule.strength().ln() as f32,
        hinge: match rule.direction {
            Direction::Forward => HingeKind::Forward,
            Direction::Reverse => HingeKind::Reverse,
        },
        entity_types: rule.entity_types.as_ref().map(|(head_type, tail_type)| {
            [
                entity_types.intern(head_type),
                entity_types.intern(tail_type),
            ]
        }),
    })
}

fn create_unsupported_rule_error(rule: &Rule, reason: impl Into<String>) -> Error {
    Error::UnsupportedRule {
        rule: rule.to_string(),
        reason: reason.into(),
    }
}
