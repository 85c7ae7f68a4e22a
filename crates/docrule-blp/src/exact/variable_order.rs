//! Heuristics for the BDD variable order, which determines the size of the diagrams.

use std::{cmp::Reverse, mem};

use crate::network::GroundNetwork;

/// A variable ordering heuristic. Each is exponentially better than the others on some networks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct VariableOrder {
    /// Whether cyclic SCCs are traversed breadth first, which keeps the frontier of a grid narrow.
    /// Depth first keeps each cycle through a shared hub atom contiguous, and mined rules produce
    /// that structure.
    is_breadth_first: bool,
    /// Whether a clause's variable is nearer the root than those of its premises. If so, an atom's
    /// BDD shares the BDDs of its premises, and a chain has linear cost. If not, the width of a BDD
    /// is bounded by the number of joint states of the atoms on the frontier.
    is_reversed: bool,
}

/// An entry of the traversal's explicit stack.
enum TraversalStep {
    VisitAtom(usize),
    EmitClause(usize),
}

impl VariableOrder {
    /// The order that has linear cost on long chains and on wide noisy-or gates.
    pub(crate) const FOR_CHAINS: Self = Self {
        is_breadth_first: false,
        is_reversed: true,
    };
    /// The best order on most nontrivial networks.
    pub(crate) const GENERAL: Self = Self {
        is_breadth_first: false,
        is_reversed: false,
    };

    /// Returns the order most likely to compile `network` after [`Self::GENERAL`] has failed.
    pub(crate) fn select_fallback(network: &GroundNetwork) -> Self {
        let has_cycle = network.sccs.len() < network.atom_count();
        if has_cycle {
            Self {
                is_breadth_first: true,
                is_reversed: false,
            }
        } else {
            Self::FOR_CHAINS
        }
    }

    /// Returns the clause indices from the root level down. Each clause is next to the clauses of
    /// its premises.
    pub(super) fn sort_clauses(self, network: &GroundNetwork) -> Vec<usize> {
        // The height of an SCC is the length of its longest chain of dependencies.
        let mut scc_heights = vec![0u32; network.sccs.len()];
        let mut has_dependents = vec![false; network.sccs.len()];
        for (dependent, dependency) in network.iter_scc_edges() {
            scc_heights[dependent] = scc_heights[dependent].max(scc_heights[dependency] + 1);
            has_dependents[dependency] = true;
        }
        let get_height = |atom: usize| scc_heights[network.get_scc_index(atom)];

        // Shallow roots are popped first, so that an observation along a chain stays next to the
        // chain's atom that it depends on.
        let mut roots: Vec<usize> = (0..network.atom_count())
            .filter(|&atom| !has_dependents[network.get_scc_index(atom)])
            .collect();
        roots.sort_by_key(|&atom| Reverse(get_height(atom)));

        let mut stack: Vec<_> = roots.into_iter().map(TraversalStep::VisitAtom).collect();
        let mut is_visited = vec![false; network.atom_count()];
        let mut sorted_clauses = Vec::new();
        let mut frontier = Vec::new();
        let mut premises = Vec::new();
        while let Some(step) = stack.pop() {
            match step {
                TraversalStep::EmitClause(clause) => sorted_clauses.push(clause),
                TraversalStep::VisitAtom(atom) if !mem::replace(&mut is_visited[atom], true) => {
                    frontier.push(atom);
                }
                TraversalStep::VisitAtom(_) => {}
            }
            let first_new_step = stack.len();
            let mut frontier_index = 0;
            while let Some(&atom) = frontier.get(frontier_index) {
                frontier_index += 1;
                for clause in network.clauses_by_head.get(atom) {
                    let body = network.clauses.get_body(clause);
                    premises.extend(body.iter().map(|literal| literal.atom()));
                    // Deep premises come first, so that plain facts are next to the clause's
                    // variable.
                    premises.sort_by_key(|&premise| Reverse(get_height(premise)));
                    for premise in premises.drain(..) {
                        if !self.is_breadth_first
                            || network.get_scc_index(premise) != network.get_scc_index(atom)
                        {
                            stack.push(TraversalStep::VisitAtom(premise));
                        } else if !mem::replace(&mut is_visited[premise], true) {
                            frontier.push(premise);
                        }
                    }
                    stack.push(TraversalStep::EmitClause(clause));
                }
            }
            frontier.clear();
            stack[first_new_step..].reverse();
        }
        if self.is_reversed {
            sorted_clauses.reverse();
        }
        sorted_clauses
    }
}
