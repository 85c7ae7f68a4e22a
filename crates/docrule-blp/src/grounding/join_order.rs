//! The order in which the positive literals of a rule's body are joined.

use std::cmp::Reverse;

use crate::{
    compile::CompiledRule,
    symbols::{Argument, AtomPattern},
    tuple::UNBOUND,
};

/// The matching of one positive literal in a join.
#[derive(Debug)]
pub(super) struct JoinStage {
    /// An index into [`CompiledRule::positive_atoms`].
    pub(super) literal_index: usize,
    /// The variables that this stage is the first to bind.
    new_variables: Vec<usize>,
}

impl JoinStage {
    /// Resets the variables that this stage binds to [`UNBOUND`].
    #[inline]
    pub(super) fn clear_bindings(&self, bindings: &mut [u32]) {
        for &variable in &self.new_variables {
            bindings[variable] = UNBOUND;
        }
    }
}

/// Orders the positive literals of `rule` greedily. `is_bound` marks the variables that the goal
/// binds.
///
/// The next literal is one that is fully bound, or else the one with the most bound arguments, so
/// that the goal's constants reach every subgoal that they can. Ties keep the source order.
pub(super) fn plan_join_order(rule: &CompiledRule, mut is_bound: Vec<bool>) -> Vec<JoinStage> {
    let mut remaining_literals: Vec<usize> = (0..rule.positive_atoms.len()).collect();
    let mut stages = Vec::new();
    while let Some(best_position) = (0..remaining_literals.len()).min_by_key(|&position| {
        let pattern = &rule.positive_atoms[remaining_literals[position]];
        let unbound_count = list_unbound_variables(pattern, &is_bound).len();
        let bound_count = pattern.arguments.len() - unbound_count;
        (unbound_count > 0, Reverse(bound_count))
    }) {
        let literal_index = remaining_literals.remove(best_position);
        let new_variables = list_unbound_variables(&rule.positive_atoms[literal_index], &is_bound);
        for &variable in &new_variables {
            is_bound[variable] = true;
        }
        stages.push(JoinStage {
            literal_index,
            new_variables,
        });
    }
    stages
}

fn list_unbound_variables(pattern: &AtomPattern, is_bound: &[bool]) -> Vec<usize> {
    pattern
        .arguments
        .iter()
        .filter_map(|argument| match *argument {
            Argument::Variable(variable) if !is_bound[variable] => Some(variable),
            _ => None,
        })
        .collect()
}
