//! Lookahead for SampleSearch: the consequences for the evidence of a partial assignment of the
//! Bernoulli variables, in each world of a block.
//!
//! Each ground clause has one Bernoulli variable, so a `variable` is a clause index. A *world* is
//! an assignment to all variables, and a *block* is 512 worlds that are evaluated together, one in
//! each bit of a [`WorldSet`]. The *bounds* of an atom or a variable are the worlds in which it is
//! certainly true, and those in which it is possibly true. An *SCC* is a strongly connected
//! component of the atoms' dependency graph.

use std::mem;

use crate::{
    adjacency::AdjacencyLists,
    bounds::{TruthBounds, apply_clause, evaluate_sccs},
    network::{GroundNetwork, Worklist},
    world_set::WorldSet,
};

/// The approximate cost of a clause visit in three-valued evaluation, relative to forward sampling.
const STEPS_PER_VISIT: u64 = 2;

/// Bounds on the variables and the atoms that the evidence depends on.
pub(super) struct Lookahead<'a> {
    network: &'a GroundNetwork,
    pub(super) variable_bounds: Vec<TruthBounds<WorldSet>>,
    pub(super) atom_bounds: Vec<TruthBounds<WorldSet>>,
    /// For each SCC, the SCCs that depend on it directly.
    dependents_by_scc: AdjacencyLists,
    /// For each SCC, the indices of the observations of its atoms.
    observations_by_scc: AdjacencyLists,
    /// The fan-out cone of the current variable: the SCC of its clause, then every SCC that depends
    /// on that one, in topological order. The variable cannot affect any other SCC.
    cone: Vec<usize>,
    is_in_cone: Vec<bool>,
    /// After [`Self::probe_both_values`], the bounds of each atom of the cone if the current
    /// variable is true. During that call, it first holds a backup of `atom_bounds`.
    bounds_if_true: Vec<TruthBounds<WorldSet>>,
    /// For each atom of the cone, the worlds in which a path of undetermined atoms leads from it to
    /// an undetermined observation.
    relevant_worlds: Vec<WorldSet>,
    worklist: Worklist,
}

/// The worlds in which each value of a variable contradicts the evidence.
pub(super) struct Conflicts {
    pub(super) if_true: WorldSet,
    pub(super) if_false: WorldSet,
}

impl<'a> Lookahead<'a> {
    /// Creates the bounds for a block in which no variable is assigned.
    pub(super) fn new(network: &'a GroundNetwork) -> Self {
        let scc_count = network.evidence_scc_count;
        let atom_count = network.evidence_atom_count();
        let reversed_edges = network
            .iter_scc_edges()
            .take_while(|&(dependent, _)| dependent < scc_count)
            .map(|(dependent, dependency)| (dependency, dependent));
        let observed_sccs = network
            .evidence
            .iter()
            .map(|observation| network.get_scc_index(observation.atom));
        let atom_bounds = vec![TruthBounds::from_value(WorldSet::EMPTY); atom_count];
        let mut lookahead = Self {
            network,
            variable_bounds: (0..network.evidence_clause_count())
                .map(|clause| TruthBounds::from_probability(network.clauses[clause].weight))
                .collect(),
            dependents_by_scc: AdjacencyLists::new(scc_count, reversed_edges),
            observations_by_scc: AdjacencyLists::new(scc_count, observed_sccs.zip(0..)),
            cone: Vec::new(),
            is_in_cone: vec![false; scc_count],
            bounds_if_true: atom_bounds.clone(),
            relevant_worlds: vec![WorldSet::EMPTY; atom_count],
            atom_bounds,
            worklist: Worklist::new(network),
        };
        lookahead.evaluate_all_atoms();
        lookahead
    }

    /// Returns the work done so far, in the units of the sampling budget.
    pub(super) fn step_count(&self) -> u64 {
        STEPS_PER_VISIT * self.worklist.step_count
    }

    /// Records other work that costs as much as `visit_count` clause visits.
    pub(super) fn add_visit_count(&mut self, visit_count: usize) {
        self.worklist.step_count += visit_count as u64;
    }

    /// Returns the worlds in which `variable` is assigned `value`.
    pub(super) fn get_assigned_worlds(&self, variable: usize, value: bool) -> WorldSet {
        if value {
            self.variable_bounds[variable].lower
        } else {
            !self.variable_bounds[variable].upper
        }
    }

    /// Assigns `variable` its bit of `values` in `worlds`, and unassigns it in the other worlds.
    /// The atom bounds are not updated.
    pub(super) fn assign_variable(&mut self, variable: usize, worlds: WorldSet, values: WorldSet) {
        self.variable_bounds[variable] = TruthBounds {
            lower: worlds & values,
            upper: !worlds | values,
        };
    }

    /// Recomputes the bounds of every atom, and returns the worlds that contradict the evidence.
    pub(super) fn evaluate_all_atoms(&mut self) -> WorldSet {
        self.cone = (0..self.network.evidence_scc_count).collect();
        let contradicted_worlds = self.evaluate_cone(0);
        self.cone.clear();
        contradicted_worlds
    }

    /// Returns the worlds in which `variable` can affect the evidence. If there are any, `variable`
    /// is then the current variable. Otherwise the cone may still be that of an earlier variable.
    pub(super) fn select_variable(&mut self, variable: usize) -> WorldSet {
        let head = self.network.clauses.get_head(variable);
        let body = self.network.clauses.get_body(variable);
        let clause_bounds = self.variable_bounds[variable].conjoin_body(body, &self.atom_bounds);
        let active_worlds = self.atom_bounds[head].is_undetermined() & clause_bounds.upper;
        if active_worlds.is_empty() {
            return active_worlds;
        }
        self.update_cone(self.network.get_scc_index(head));
        self.update_relevant_worlds();
        active_worlds & self.relevant_worlds[head]
    }

    /// Propagates both values of `variable`, which must be the current variable, in `worlds`. A
    /// call of [`Self::commit_values`] must follow.
    pub(super) fn probe_both_values(&mut self, variable: usize, worlds: WorldSet) -> Conflicts {
        let network = self.network;
        let scc = &network.sccs[self.cone[0]];
        // Back up the bounds of the variable's SCC. The swap below restores them for the value
        // false, and moves the result for the value true into `bounds_if_true`.
        self.bounds_if_true[scc.atoms.clone()]
            .copy_from_slice(&self.atom_bounds[scc.atoms.clone()]);

        // An SCC has no internal negation, so in it the value true can only raise lower bounds.
        self.assign_variable(variable, worlds, WorldSet::ALL);
        let mut update_head = |clause| {
            apply_clause(
                network,
                clause,
                &self.variable_bounds,
                &mut self.atom_bounds,
            )
        };
        if update_head(variable) {
            self.worklist.push(network.clauses.get_head(variable));
            network.propagate_changes(&mut self.worklist, update_head);
        }
        let if_true = self.evaluate_cone(1);
        for atom in iter_cone_atoms(network, &self.cone) {
            mem::swap(&mut self.bounds_if_true[atom], &mut self.atom_bounds[atom]);
        }

        // The value false can only reduce upper bounds, so they are rebuilt from the lower bounds.
        self.assign_variable(variable, worlds, WorldSet::EMPTY);
        for bounds in &mut self.atom_bounds[scc.atoms.clone()] {
            bounds.upper = bounds.lower;
        }
        network.compute_fixpoint(scc, &mut self.worklist, |clause| {
            apply_clause(
                network,
                clause,
                &self.variable_bounds,
                &mut self.atom_bounds,
            )
        });
        let if_false = self.evaluate_cone(1);
        Conflicts { if_true, if_false }
    }

    /// Keeps, in each world, the probed atom bounds for the current variable's bit in `values`.
    pub(super) fn commit_values(&mut self, values: WorldSet) {
        for atom in iter_cone_atoms(self.network, &self.cone) {
            let if_true = self.bounds_if_true[atom];
            let if_false = self.atom_bounds[atom];
            self.atom_bounds[atom] = TruthBounds {
                lower: values.select_bits(if_true.lower, if_false.lower),
                upper: values.select_bits(if_true.upper, if_false.upper),
            };
        }
    }

    /// Recomputes the SCCs of `cone[first_index..]`, and returns the worlds that contradict an
    /// observation anywhere in the cone.
    fn evaluate_cone(&mut self, first_index: usize) -> WorldSet {
        evaluate_sccs(
            self.network,
            self.cone[first_index..].iter().copied(),
            &self.variable_bounds,
            &mut self.atom_bounds,
            &mut self.worklist,
        );
        self.add_visit_count(self.cone.len());
        let mut contradicted_worlds = WorldSet::EMPTY;
        for &scc_index in &self.cone {
            for index in self.observations_by_scc.get(scc_index) {
                let observation = &self.network.evidence[index];
                contradicted_worlds |= self.atom_bounds[observation.atom].contradicts(observation);
            }
        }
        contradicted_worlds
    }

    /// Sets `cone` to `root_scc` and its transitive dependents.
    fn update_cone(&mut self, root_scc: usize) {
        if self.cone.first() == Some(&root_scc) {
            return;
        }
        self.cone.clear();
        self.cone.push(root_scc);
        let mut next_index = 0;
        while let Some(&scc_index) = self.cone.get(next_index) {
            next_index += 1;
            for dependent in self.dependents_by_scc.get(scc_index) {
                if !mem::replace(&mut self.is_in_cone[dependent], true) {
                    self.cone.push(dependent);
                }
            }
        }
        for &scc_index in &self.cone {
            self.is_in_cone[scc_index] = false;
        }
        self.cone.sort_unstable();
    }

    /// Recomputes `relevant_worlds` for the cone, by propagating backward from its observations.
    fn update_relevant_worlds(&mut self) {
        let Self {
            network,
            variable_bounds,
            atom_bounds,
            worklist,
            cone,
            observations_by_scc,
            relevant_worlds,
            ..
        } = self;
        iter_cone_atoms(network, cone).for_each(|atom| relevant_worlds[atom] = WorldSet::EMPTY);
        for &scc_index in cone.iter().rev() {
            for index in observations_by_scc.get(scc_index) {
                let atom = network.evidence[index].atom;
                relevant_worlds[atom] = atom_bounds[atom].is_undetermined();
            }
            let scc_atoms = &network.sccs[scc_index].atoms;
            for atom in scc_atoms.clone().rev() {
                worklist.push(atom);
            }
            while let Some(head) = worklist.pop() {
                if relevant_worlds[head].is_empty() {
                    continue;
                }
                for clause in network.clauses_by_head.get(head) {
                    worklist.step_count += 1;
                    let body = network.clauses.get_body(clause);
                    let clause_bounds = variable_bounds[clause].conjoin_body(body, atom_bounds);
                    let active_worlds = relevant_worlds[head] & clause_bounds.upper;
                    for premise in body.iter().map(|literal| literal.atom()) {
                        let new_worlds = active_worlds
                            & atom_bounds[premise].is_undetermined()
                            & !relevant_worlds[premise];
                        relevant_worlds[premise] |= new_worlds;
                        if scc_atoms.contains(&premise) && !new_worlds.is_empty() {
                            worklist.push(premise);
                        }
                    }
                }
            }
        }
    }
}

fn iter_cone_atoms(network: &GroundNetwork, cone: &[usize]) -> impl Iterator<Item = usize> {
    cone.iter()
        .flat_map(|&scc_index| network.sccs[scc_index].atoms.clone())
}
