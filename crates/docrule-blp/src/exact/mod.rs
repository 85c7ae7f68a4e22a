//! Exact marginals by knowledge compilation: each atom is compiled to a BDD over the Bernoulli
//! variables.
//!
//! A cyclic SCC is iterated to its least fixpoint on the BDDs themselves, so no atom is derived
//! from itself. If an SCC exceeds the step budget, it and its dependents stay uncompiled, and the
//! other atoms are still exact.
//!
//! A *BDD* is a binary decision diagram, and an *SCC* is a strongly connected component of the
//! atoms' dependency graph. Each ground clause has one Bernoulli variable.

mod bdd;
mod variable_order;

use std::mem;

use bdd::{Bdd, FALSE, NodeId, TRUE};
pub(crate) use variable_order::VariableOrder;

use crate::{
    network::{GroundNetwork, Scc, Worklist},
    observation::EvidenceError,
};

/// The steps that each item, which is a clause or a literal, may use without charge to the budget.
/// This makes tractable networks of any size exact.
const FREE_STEPS_PER_ITEM: u64 = 10;
/// The maximum number of items of a cyclic SCC that get free steps. A large one is rarely
/// tractable.
const MAX_FREE_ITEMS_PER_CYCLE: usize = 200;
/// The number of items that conjoining an observation or a target with the evidence counts as.
const FREE_ITEMS_PER_CONJUNCTION: usize = 4;

pub(crate) struct ExactSolution {
    /// For each target, its marginal probability, or `None` if it did not compile within the
    /// budget.
    pub(crate) probabilities: Vec<Option<f64>>,
    /// Whether the evidence compiled, and so is known to have a positive probability.
    pub(crate) is_evidence_satisfiable: bool,
}

/// Computes the marginals of those of `network.targets` that compile within `step_budget`.
pub(crate) fn compute_exact_marginals(
    network: &GroundNetwork,
    variable_order: VariableOrder,
    step_budget: u64,
) -> Result<ExactSolution, EvidenceError> {
    let mut compiler = BddCompiler::new(network, variable_order, step_budget);
    let mut worklist = Worklist::new(network);
    for scc in &network.sccs {
        compiler.compile_scc(scc, &mut worklist);
    }
    let evidence_node = compiler.compile_evidence()?;

    let is_dependent = find_evidence_dependent_atoms(network);
    let joint_nodes: Vec<_> = network
        .targets
        .iter()
        .map(|&atom| {
            let atom_node = compiler.atom_nodes[atom]?;
            let condition = if is_dependent[atom] {
                evidence_node?
            } else {
                TRUE
            };
            compiler.run_within_budget(FREE_ITEMS_PER_CONJUNCTION, |bdd| {
                bdd.and(atom_node, condition)
            })
        })
        .collect();

    let node_probabilities = compiler.bdd.compute_probabilities();
    let conditioning = evidence_node
        .filter(|&node| node != TRUE)
        .map(|node| (node, compiler.bdd.compute_log_probabilities()));
    let compute_marginal = |atom: usize, joint_node: NodeId| match &conditioning {
        Some((evidence_node, log_probabilities)) if is_dependent[atom] => {
            let log_joint = log_probabilities[joint_node as usize];
            (log_joint - log_probabilities[*evidence_node as usize]).exp()
        }
        _ => node_probabilities[joint_node as usize],
    };
    Ok(ExactSolution {
        probabilities: network
            .targets
            .iter()
            .zip(joint_nodes)
            .map(|(&atom, joint_node)| Some(compute_marginal(atom, joint_node?)))
            .collect(),
        is_evidence_satisfiable: evidence_node.is_some(),
    })
}

struct BddCompiler<'a> {
    network: &'a GroundNetwork,
    bdd: Bdd,
    /// For each clause, the node of its variable, which is [`TRUE`] for a clause of weight 1.
    variable_nodes: Vec<NodeId>,
    /// For each atom, its BDD, or `None` if it has not compiled.
    atom_nodes: Vec<Option<NodeId>>,
    remaining_budget: u64,
}

impl<'a> BddCompiler<'a> {
    fn new(network: &'a GroundNetwork, variable_order: VariableOrder, step_budget: u64) -> Self {
        let get_weight = |clause: &usize| network.clauses[*clause].weight;
        let mut clauses_by_level = variable_order.sort_clauses(network);
        clauses_by_level.retain(|clause| get_weight(clause) < 1.0);
        let mut bdd = Bdd::new(clauses_by_level.iter().map(get_weight).collect());
        let mut variable_nodes = vec![TRUE; network.clauses.len()];
        for (&clause, level) in clauses_by_level.iter().zip(0..) {
            variable_nodes[clause] = bdd.create_variable(level);
        }
        Self {
            network,
            bdd,
            variable_nodes,
            atom_nodes: vec![None; network.atom_count()],
            remaining_budget: step_budget,
        }
    }

    /// Runs `operation` with the free steps of `item_count` items and 7/8 of the remaining budget,
    /// so that a failure leaves some budget for later operations.
    fn run_within_budget<T>(
        &mut self,
        item_count: usize,
        operation: impl FnOnce(&mut Bdd) -> T,
    ) -> T {
        let reserved_steps = self.remaining_budget / 8;
        let free_steps = FREE_STEPS_PER_ITEM * item_count as u64;
        self.bdd.remaining_steps =
            (self.remaining_budget - reserved_steps).saturating_add(free_steps);
        let result = operation(&mut self.bdd);
        let unused_steps = reserved_steps.saturating_add(self.bdd.remaining_steps);
        self.remaining_budget = self.remaining_budget.min(unused_steps);
        result
    }

    /// Sets `atom_nodes` for every atom of `scc`, or for none of them if compilation fails.
    fn compile_scc(&mut self, scc: &Scc, worklist: &mut Worklist) {
        let network = self.network;
        let mut atom_nodes = mem::take(&mut self.atom_nodes);
        let variable_nodes = mem::take(&mut self.variable_nodes);
        atom_nodes[scc.atoms.clone()].fill(Some(FALSE));
        let literals = network.clauses.iter_literals(scc.clauses.clone());
        let mut is_compiled = literals
            .clone()
            .all(|literal| atom_nodes[literal.atom()].is_some());
        let mut item_count = scc.clauses.len() + literals.count();
        if scc.atoms.len() > 1 {
            item_count = item_count.min(MAX_FREE_ITEMS_PER_CYCLE);
        }
        self.run_within_budget(item_count, |bdd| {
            // Returns whether the head changed, or `None` if the budget is exhausted.
            let mut apply_clause = |clause: usize| {
                let mut body_node = TRUE;
                for literal in network.clauses.get_body(clause) {
                    let atom_node = atom_nodes[literal.atom()]?;
                    body_node = bdd.and_literal(atom_node, !literal.is_negated(), body_node)?;
                }
                let clause_node = bdd.and(variable_nodes[clause], body_node)?;
                let head_node = atom_nodes[network.clauses.get_head(clause)].as_mut()?;
                let new_head_node = bdd.or(*head_node, clause_node)?;
                Some(mem::replace(head_node, new_head_node) != new_head_node)
            };
            network.compute_fixpoint(scc, worklist, |clause| {
                let has_changed = if is_compiled {
                    apply_clause(clause)
                } else {
                    None
                };
                is_compiled = has_changed.is_some();
                has_changed == Some(true)
            });
        });
        if !is_compiled {
            atom_nodes[scc.atoms.clone()].fill(None);
        }
        self.atom_nodes = atom_nodes;
        self.variable_nodes = variable_nodes;
    }

    /// Returns the conjunction of all observations, or `None` if it does not compile.
    fn compile_evidence(&mut self) -> Result<Option<NodeId>, EvidenceError> {
        let evidence = &self.network.evidence;
        let mut conjunction = TRUE;
        for (index, observation) in evidence.iter().enumerate() {
            let Some(atom_node) = self.atom_nodes[observation.atom] else {
                return Ok(None);
            };
            let contradicting_node = if observation.value { FALSE } else { TRUE };
            if atom_node == contradicting_node {
                return Err(EvidenceError::Impossible(vec![*observation]));
            }
            let result = self.run_within_budget(FREE_ITEMS_PER_CONJUNCTION, |bdd| {
                bdd.and_literal(atom_node, observation.value, conjunction)
            });
            match result {
                None => return Ok(None),
                Some(FALSE) => {
                    let conflict = evidence[..=index].iter().rev().copied().collect();
                    return Err(EvidenceError::Impossible(conflict));
                }
                Some(node) => conjunction = node,
            }
        }
        Ok(Some(conjunction))
    }
}

/// Returns, for each atom, whether it shares an ancestor with the evidence.
fn find_evidence_dependent_atoms(network: &GroundNetwork) -> Vec<bool> {
    let mut is_dependent = vec![false; network.atom_count()];
    for (scc_index, scc) in network.sccs.iter().enumerate() {
        let mut literals = network.clauses.iter_literals(scc.clauses.clone());
        let shares_ancestor = scc_index < network.evidence_scc_count
            || literals.any(|literal| is_dependent[literal.atom()]);
        is_dependent[scc.atoms.clone()].fill(shares_ancestor);
    }
    is_dependent
}
