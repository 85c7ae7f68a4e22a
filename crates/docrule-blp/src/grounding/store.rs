//! Ground atoms, indexed by the goals that they answer. Both are [tuples](crate::tuple).

use crate::tuple::{Interner, UNBOUND};

pub(super) struct AtomStore {
    pub(super) atoms: Interner<Box<[u32]>>,
    goals: Interner<Box<[u32]>>,
    /// For each goal, the published atoms that match it.
    answers_by_goal: Vec<Vec<u32>>,
    /// One table for each predicate id.
    tables: Vec<PredicateTable>,
    scratch_goal: Vec<u32>,
}

#[derive(Clone, Default)]
struct PredicateTable {
    published_atoms: Vec<u32>,
    /// The distinct bit masks of bound arguments among the predicate's goals. Only these are
    /// indexed.
    indexed_masks: Vec<u64>,
}

impl AtomStore {
    pub(super) fn new(predicate_count: usize) -> Self {
        Self {
            atoms: Interner::default(),
            goals: Interner::default(),
            answers_by_goal: Vec::new(),
            tables: vec![PredicateTable::default(); predicate_count],
            scratch_goal: Vec::new(),
        }
    }

    /// Returns the id of the ground atom `tuple`. The atom answers no goal until it is published.
    pub(super) fn intern_atom(&mut self, tuple: &[u32]) -> usize {
        intern_tuple(&mut self.atoms, tuple)
    }

    /// Returns the id of the goal `tuple`. The store keeps the goal's answers up to date from now
    /// on.
    pub(super) fn intern_goal(&mut self, tuple: &[u32]) -> usize {
        let predicate = tuple[0] as usize;
        let mask = compute_bound_mask(tuple);
        if !self.tables[predicate].indexed_masks.contains(&mask) {
            self.tables[predicate].indexed_masks.push(mask);
            for index in 0..self.tables[predicate].published_atoms.len() {
                self.index_atom(self.tables[predicate].published_atoms[index], mask);
            }
        }
        intern_tuple(&mut self.goals, tuple)
    }

    pub(super) fn get_goal_tuple(&self, goal: usize) -> &[u32] {
        &self.goals[goal]
    }

    pub(super) fn goal_count(&self) -> usize {
        self.goals.len()
    }

    pub(super) fn get_answers(&self, goal: usize) -> &[u32] {
        self.answers_by_goal.get(goal).map_or(&[], Vec::as_slice)
    }

    /// Makes `atom` visible to joins, and overwrites `answered_goals` with the goals that it
    /// answers.
    pub(super) fn publish_atom(&mut self, atom: u32, answered_goals: &mut Vec<usize>) {
        let predicate = self.atoms[atom as usize][0] as usize;
        self.tables[predicate].published_atoms.push(atom);
        answered_goals.clear();
        for index in 0..self.tables[predicate].indexed_masks.len() {
            let mask = self.tables[predicate].indexed_masks[index];
            answered_goals.push(self.index_atom(atom, mask));
        }
    }

    /// Returns whether `is_eligible` accepts some interned goal that is strictly more general than
    /// `goal`.
    pub(super) fn has_subsuming_goal(
        &mut self,
        goal: usize,
        is_eligible: impl Fn(usize) -> bool,
    ) -> bool {
        let tuple = &self.goals[goal];
        let goal_mask = compute_bound_mask(tuple);
        self.tables[tuple[0] as usize]
            .indexed_masks
            .iter()
            .filter(|&&mask| mask != goal_mask && mask & !goal_mask == 0)
            .any(|&mask| {
                project_tuple(tuple, mask, &mut self.scratch_goal);
                self.goals
                    .get_index_of(&self.scratch_goal[..])
                    .is_some_and(&is_eligible)
            })
    }

    /// Adds `atom` to the answers of the goal that binds its arguments in `mask`. Returns that
    /// goal.
    fn index_atom(&mut self, atom: u32, mask: u64) -> usize {
        project_tuple(&self.atoms[atom as usize], mask, &mut self.scratch_goal);
        let goal = intern_tuple(&mut self.goals, &self.scratch_goal);
        self.answers_by_goal.resize_with(self.goals.len(), Vec::new);
        self.answers_by_goal[goal].push(atom);
        goal
    }
}

/// Returns a mask in which bit `i` is set if argument `i` of `tuple` is bound.
pub(super) fn compute_bound_mask(tuple: &[u32]) -> u64 {
    tuple[1..]
        .iter()
        .enumerate()
        .map(|(position, &constant)| u64::from(constant != UNBOUND) << position)
        .sum()
}

/// Overwrites `goal` with a copy of `tuple` in which the arguments outside `mask` are unbound.
fn project_tuple(tuple: &[u32], mask: u64, goal: &mut Vec<u32>) {
    goal.clear();
    goal.push(tuple[0]);
    goal.extend(tuple[1..].iter().enumerate().map(|(position, &constant)| {
        if mask >> position & 1 == 1 {
            constant
        } else {
            UNBOUND
        }
    }));
}

fn intern_tuple(interner: &mut Interner<Box<[u32]>>, tuple: &[u32]) -> usize {
    interner.get_index_of(tuple).unwrap_or_else(|| {
        let (id, _) = interner.insert_full(tuple.into());
        id
    })
}
