//! The joint decision, which selects the best set of candidates that satisfies the constraints.

use std::cell::OnceCell;

use docrule_decode::ilp::IntegerProgram;
use rustc_hash::FxHashMap;

use crate::{
    candidates::CandidateSet,
    error::Error,
    limits::{ChainCounter, MAX_CONSTRAINT_INSTANCES, MAX_DECISION_CHAINS, check_limit},
    rule_index::{Grounding, MinBodyProbability, RuleScope},
};

pub(crate) struct Decision {
    /// Whether each candidate is in the output.
    pub is_accepted: Vec<bool>,
    /// The constraints of the integer linear program that was solved.
    constraints: Vec<GroundConstraint>,
    /// The indices into `constraints` of those in which each candidate occurs. It is built lazily,
    /// because only explanations need it.
    constraints_by_candidate: OnceCell<FxHashMap<u32, Vec<u32>>>,
}

/// An instance of a constraint: if its premises are accepted, its conclusion must be too.
pub(crate) struct GroundConstraint {
    pub grounding: Grounding,
    /// The candidate index of the conclusion. If the conclusion is not a candidate, this is `None`,
    /// and the premises may not all be accepted.
    pub conclusion: Option<u32>,
}

impl Decision {
    /// Iterates over the constraints that have `candidate` as a premise or as their conclusion.
    pub fn iter_constraints(&self, candidate: u32) -> impl Iterator<Item = &GroundConstraint> {
        let constraints_by_candidate = self
            .constraints_by_candidate
            .get_or_init(|| index_constraints(&self.constraints));
        let indices = constraints_by_candidate
            .get(&candidate)
            .into_iter()
            .flatten();
        indices.map(|&index| &self.constraints[index as usize])
    }
}

/// Maximizes the sum of `probability - threshold` over the accepted candidates, subject to the
/// constraints. Fails if the probable candidates have too many chains or constraint instances.
pub(crate) fn select_facts(
    candidates: &CandidateSet,
    probabilities: &[f32],
    threshold: f32,
) -> Result<Decision, Error> {
    // An optimal set has only candidates above the threshold and those that they imply, so only
    // those need constraints. Each has the value 1 here.
    let mut indicators: Vec<f32> = probabilities
        .iter()
        .map(|&probability| f32::from(probability > threshold))
        .collect();
    let constraints = loop {
        let constraints = ground_constraints(candidates, &indicators)?;
        let mut is_closed = true;
        for conclusion in constraints
            .iter()
            .filter_map(|constraint| constraint.conclusion)
        {
            is_closed &= indicators[conclusion as usize] == 1.0;
            indicators[conclusion as usize] = 1.0;
        }
        if is_closed {
            break constraints;
        }
    };

    let costs = probabilities
        .iter()
        .map(|probability| f64::from(threshold - probability));
    let mut program = IntegerProgram::new(costs.collect());
    for constraint in &constraints {
        program.add_clause(&constraint.grounding.premises, constraint.conclusion);
    }
    Ok(Decision {
        is_accepted: program.solve().values,
        constraints,
        constraints_by_candidate: OnceCell::new(),
    })
}

/// Returns every instance of a constraint whose premises all have the value 1 in `indicators`.
fn ground_constraints(
    candidates: &CandidateSet,
    indicators: &[f32],
) -> Result<Vec<GroundConstraint>, Error> {
    let entity_types = &candidates.lexical_document.entity_types;
    let chain_counter = ChainCounter::new(entity_types.len(), &candidates.facts, indicators);
    check_limit(
        candidates.document,
        "chains of two probable facts",
        chain_counter.count_chains(1.0),
        MAX_DECISION_CHAINS,
    )?;

    let mut constraints = Vec::new();
    let mut instance_count = 0;
    let add_instance = |grounding: Grounding, _| {
        instance_count += 1;
        if instance_count <= MAX_CONSTRAINT_INSTANCES {
            constraints.push(GroundConstraint {
                conclusion: candidates.find_candidate(grounding.conclusion),
                grounding,
            });
        }
    };
    let min_probability = MinBodyProbability {
        one_atom: 1.0,
        two_atoms: 1.0,
    };
    candidates.statistics.rule_index.for_each_grounding(
        RuleScope::Constraints,
        &candidates.facts,
        indicators,
        min_probability,
        entity_types,
        add_instance,
    );
    check_limit(
        candidates.document,
        "instances of constraints among its probable facts",
        instance_count,
        MAX_CONSTRAINT_INSTANCES,
    )?;
    Ok(constraints)
}

/// Returns, for each candidate, the indices of those of `constraints` in which it occurs.
fn index_constraints(constraints: &[GroundConstraint]) -> FxHashMap<u32, Vec<u32>> {
    let mut constraints_by_candidate = FxHashMap::<u32, Vec<u32>>::default();
    for (constraint, index) in constraints.iter().zip(0..) {
        let premises = constraint.grounding.get_distinct_premises().iter().copied();
        for candidate in premises.chain(constraint.conclusion) {
            let indices = constraints_by_candidate.entry(candidate).or_default();
            indices.push(index);
        }
    }
    constraints_by_candidate
}
