//! A ground program in topological order, and fixpoint iteration on it.
//!
//! A *target* is an atom whose marginal is requested. The *evidence* is a list of *observations*,
//! each of which fixes the truth value of one atom.

use std::{collections::VecDeque, mem, ops::Range};

use crate::{
    adjacency::AdjacencyLists, ground_clause::GroundClauses, observation::Observation,
    scc::TarjanScc,
};

/// A strongly connected component (SCC) of the dependency graph: atoms that depend on each other
/// cyclically, or a single atom that is in no such cycle.
#[derive(Debug, Clone)]
pub(crate) struct Scc {
    pub(crate) atoms: Range<usize>,
    /// The clauses whose head is in `atoms`.
    pub(crate) clauses: Range<usize>,
}

/// The ground atoms and clauses that some targets and observations depend on. They are numbered so
/// that each SCC is contiguous and comes after the SCCs that it depends on.
#[derive(Debug, Clone)]
pub(crate) struct GroundNetwork {
    /// The clauses, sorted by head.
    pub(crate) clauses: GroundClauses,
    pub(crate) clauses_by_head: AdjacencyLists,
    pub(crate) sccs: Vec<Scc>,
    /// For each atom, the id that it has in the clauses that the network was built from.
    pub(crate) original_ids: Vec<u32>,
    /// The atoms whose marginals are requested.
    pub(crate) targets: Vec<usize>,
    pub(crate) evidence: Vec<Observation>,
    /// The number of SCCs that the evidence depends on. They are a prefix of `sccs`.
    pub(crate) evidence_scc_count: usize,
    /// For each atom, its index in `sccs`.
    scc_indices: Vec<u32>,
    /// For each atom, the clauses of its own SCC in whose body it occurs positively.
    recursive_clauses: AdjacencyLists,
}

impl GroundNetwork {
    /// Keeps the part of `clauses` that `targets` and `evidence` depend on, and renumbers it. The
    /// atom ids in the arguments must be below `atom_count`.
    pub(crate) fn new(
        clauses: &GroundClauses,
        atom_count: usize,
        targets: &[usize],
        evidence: &[Observation],
    ) -> Self {
        let dependencies = AdjacencyLists::new(atom_count, clauses.iter_dependencies());
        let mut tarjan = TarjanScc::new(&dependencies, atom_count);
        for observation in evidence {
            tarjan.visit_from(observation.atom);
        }
        let evidence_scc_count = tarjan.scc_ends.len();
        for &atom in targets {
            tarjan.visit_from(atom);
        }
        let original_ids = tarjan.sorted_nodes;
        let mut new_ids = vec![0; atom_count];
        for (&original_id, new_id) in original_ids.iter().zip(0..) {
            new_ids[original_id as usize] = new_id;
        }

        let clauses_by_head = clauses.index_by_head(atom_count);
        let mut sorted_clauses = GroundClauses::default();
        let mut sccs = Vec::new();
        let mut scc_indices = Vec::new();
        for scc_end in tarjan.scc_ends {
            let atoms = scc_indices.len()..scc_end;
            let first_clause = sorted_clauses.len();
            for &original_id in &original_ids[atoms.clone()] {
                for clause in clauses_by_head.get(original_id as usize) {
                    sorted_clauses.push_renumbered(clauses, clause, &new_ids);
                }
            }
            scc_indices.resize(scc_end, sccs.len() as u32);
            sccs.push(Scc {
                atoms,
                clauses: first_clause..sorted_clauses.len(),
            });
        }
        let recursive_occurrences =
            sorted_clauses
                .iter_positive_occurrences()
                .filter(|&(atom, clause)| {
                    scc_indices[atom] == scc_indices[sorted_clauses.get_head(clause)]
                });
        Self {
            recursive_clauses: AdjacencyLists::new(original_ids.len(), recursive_occurrences),
            clauses_by_head: sorted_clauses.index_by_head(original_ids.len()),
            clauses: sorted_clauses,
            sccs,
            scc_indices,
            original_ids,
            targets: targets.iter().map(|&atom| new_ids[atom] as usize).collect(),
            evidence: evidence
                .iter()
                .map(|observation| observation.renumber_atom(&new_ids))
                .collect(),
            evidence_scc_count,
        }
    }

    /// Returns the part of this network that `targets` and `evidence` depend on.
    pub(crate) fn extract_subnetwork(&self, targets: &[usize], evidence: &[Observation]) -> Self {
        Self::new(&self.clauses, self.atom_count(), targets, evidence)
    }

    pub(crate) fn atom_count(&self) -> usize {
        self.original_ids.len()
    }

    /// Returns the number of atoms that the evidence depends on. They have the lowest ids.
    pub(crate) fn evidence_atom_count(&self) -> usize {
        let evidence_sccs = &self.sccs[..self.evidence_scc_count];
        evidence_sccs.last().map_or(0, |scc| scc.atoms.end)
    }

    /// Returns the number of clauses that the evidence depends on. They have the lowest indices.
    pub(crate) fn evidence_clause_count(&self) -> usize {
        let evidence_sccs = &self.sccs[..self.evidence_scc_count];
        evidence_sccs.last().map_or(0, |scc| scc.clauses.end)
    }

    /// Returns the index of the SCC that contains `atom`.
    #[inline]
    pub(crate) fn get_scc_index(&self, atom: usize) -> usize {
        self.scc_indices[atom] as usize
    }

    /// Returns the observed value of each atom, or `None` for an unobserved atom.
    pub(crate) fn collect_observed_values(&self) -> Vec<Option<bool>> {
        let mut values = vec![None; self.atom_count()];
        for observation in &self.evidence {
            values[observation.atom] = Some(observation.value);
        }
        values
    }

    /// Iterates over the edges `(dependent, dependency)` between different SCCs, sorted by
    /// `dependent`. An edge may occur more than once.
    pub(crate) fn iter_scc_edges(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.clauses
            .iter_dependencies()
            .map(|(head, body_atom)| (self.get_scc_index(head), self.get_scc_index(body_atom)))
            .filter(|(dependent, dependency)| dependent != dependency)
    }

    /// Returns `(clause, atom)` for the first clause that negates an atom of its own SCC.
    pub(crate) fn find_negative_cycle(&self) -> Option<(usize, usize)> {
        (0..self.clauses.len()).find_map(|clause| {
            let head_scc = self.get_scc_index(self.clauses.get_head(clause));
            let literal = self.clauses.get_body(clause).iter().find(|literal| {
                literal.is_negated() && self.get_scc_index(literal.atom()) == head_scc
            })?;
            Some((clause, literal.atom()))
        })
    }

    /// Iterates the clauses of `scc` to their least fixpoint. `apply_clause` updates the head of
    /// one clause, and returns whether it changed.
    #[inline]
    pub(crate) fn compute_fixpoint(
        &self,
        scc: &Scc,
        worklist: &mut Worklist,
        mut apply_clause: impl FnMut(usize) -> bool,
    ) {
        let is_cyclic = scc.atoms.len() > 1;
        worklist.step_count += scc.clauses.len() as u64;
        for clause in scc.clauses.clone() {
            if apply_clause(clause) && is_cyclic {
                worklist.push(self.clauses.get_head(clause));
            }
        }
        self.propagate_changes(worklist, apply_clause);
    }

    /// Reapplies the recursive clauses that use each atom of `worklist`, until no head changes.
    #[inline]
    pub(crate) fn propagate_changes(
        &self,
        worklist: &mut Worklist,
        mut apply_clause: impl FnMut(usize) -> bool,
    ) {
        while let Some(atom) = worklist.pop() {
            worklist.step_count += self.recursive_clauses.get(atom).len() as u64;
            for clause in self.recursive_clauses.get(atom) {
                if apply_clause(clause) {
                    worklist.push(self.clauses.get_head(clause));
                }
            }
        }
    }
}

/// A FIFO queue of changed atoms, without duplicates.
pub(crate) struct Worklist {
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
    /// The work done so far, in clause visits. Sampling compares it with its budget.
    pub(crate) step_count: u64,
}

impl Worklist {
    pub(crate) fn new(network: &GroundNetwork) -> Self {
        Self {
            queue: VecDeque::new(),
            is_queued: vec![false; network.atom_count()],
            step_count: 0,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, atom: usize) {
        if !mem::replace(&mut self.is_queued[atom], true) {
            self.queue.push_back(atom);
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        self.queue
            .pop_front()
            .inspect(|&atom| self.is_queued[atom] = false)
    }
}
