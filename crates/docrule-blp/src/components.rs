//! Simplification of a network, and its decomposition into independent connected components.

use std::borrow::Cow;

use docrule_data::UnionFind;

use crate::{
    adjacency::AdjacencyLists,
    bounds::TruthBounds,
    ground_clause::{GroundClauses, Literal},
    network::GroundNetwork,
};

/// Atoms that share no uncertain ancestor with the rest of the network.
pub(crate) struct ConnectedComponent {
    pub(crate) network: GroundNetwork,
    /// For each of `network.targets`, its index among the targets of the whole network.
    pub(crate) target_indices: Vec<usize>,
}

/// Substitutes each observed value for its atom in clause bodies, which removes those dependencies.
///
/// An atom that is observed to be true stays in the bodies of its own SCC, because it could
/// otherwise be derived from itself.
pub(crate) fn propagate_evidence(network: &GroundNetwork) -> Cow<'_, GroundNetwork> {
    if network.evidence.is_empty() {
        return Cow::Borrowed(network);
    }
    let observed_values = network.collect_observed_values();
    let mut clauses = GroundClauses::default();
    for (clause_index, clause) in network.clauses.iter().enumerate() {
        let head_scc = network.get_scc_index(clause.head as usize);
        let evaluate_literal = |literal: &Literal| {
            let is_recursive = network.get_scc_index(literal.atom()) == head_scc;
            observed_values[literal.atom()]
                .filter(|&value| !(value && is_recursive))
                .map(|value| value != literal.is_negated())
        };
        let body = network.clauses.get_body(clause_index);
        if body
            .iter()
            .all(|literal| evaluate_literal(literal) != Some(false))
        {
            let unobserved_literals = body
                .iter()
                .copied()
                .filter(|literal| evaluate_literal(literal).is_none());
            clauses.push(
                clause.head,
                clause.weight,
                clause.source,
                unobserved_literals,
            );
        }
    }
    Cow::Owned(GroundNetwork::new(
        &clauses,
        network.atom_count(),
        &network.targets,
        &network.evidence,
    ))
}

/// Removes the atoms that `atom_bounds` determines, and returns the connected components that
/// contain an undetermined observation or one of the targets at `target_indices`.
pub(crate) fn split_into_components(
    network: &GroundNetwork,
    atom_bounds: &[TruthBounds<bool>],
    target_indices: &[usize],
) -> Vec<ConnectedComponent> {
    let network = remove_deterministic_atoms(network, atom_bounds, target_indices);
    let mut sets = UnionFind::new(network.atom_count());
    for (head, body_atom) in network.clauses.iter_dependencies() {
        sets.union(head, body_atom);
    }
    // The root of a component is its lowest atom. Components are returned in the order of their
    // roots, and that order determines their random streams.
    let roots = sets.into_roots();

    // Returns, for each root, the indices into `atoms` of the members of its component.
    let group_by_component = |atoms: &[usize]| {
        let entries = atoms.iter().map(|&atom| roots[atom]).zip(0..);
        AdjacencyLists::new(roots.len(), entries)
    };
    let observed_atoms: Vec<_> = network
        .evidence
        .iter()
        .map(|observation| observation.atom)
        .collect();
    let atoms_by_component = group_by_component(&Vec::from_iter(0..network.atom_count()));
    let targets_by_component = group_by_component(&network.targets);
    let evidence_by_component = group_by_component(&observed_atoms);

    let mut local_ids = vec![0; network.atom_count()];
    let extract_component = |root: usize| {
        let atoms = atoms_by_component.get(root);
        for (atom, local_id) in atoms.clone().zip(0..) {
            local_ids[atom] = local_id;
        }
        let mut clauses = GroundClauses::default();
        for atom in atoms.clone() {
            for clause in network.clauses_by_head.get(atom) {
                clauses.push_renumbered(&network.clauses, clause, &local_ids);
            }
        }
        let targets: Vec<_> = targets_by_component
            .get(root)
            .map(|index| local_ids[network.targets[index]] as usize)
            .collect();
        let evidence: Vec<_> = evidence_by_component
            .get(root)
            .map(|index| network.evidence[index].renumber_atom(&local_ids))
            .collect();
        ConnectedComponent {
            network: GroundNetwork::new(&clauses, atoms.len(), &targets, &evidence),
            target_indices: targets_by_component
                .get(root)
                .map(|index| target_indices[index])
                .collect(),
        }
    };
    (0..roots.len())
        .filter(|&atom| roots[atom] == atom)
        .map(extract_component)
        .collect()
}

/// Keeps the undetermined atoms and the clauses that can affect them. The targets of the result are
/// those at `target_indices`.
fn remove_deterministic_atoms(
    network: &GroundNetwork,
    atom_bounds: &[TruthBounds<bool>],
    target_indices: &[usize],
) -> GroundNetwork {
    let is_undetermined = |atom: usize| atom_bounds[atom].is_undetermined();
    let mut clauses = GroundClauses::default();
    for (clause_index, clause) in network.clauses.iter().enumerate() {
        let body = network.clauses.get_body(clause_index);
        let variable_bounds = TruthBounds::from_probability(clause.weight);
        if is_undetermined(clause.head as usize)
            && variable_bounds.conjoin_body(body, atom_bounds).upper
            && !body.contains(&Literal::new(clause.head, false))
        {
            let undetermined_literals = body
                .iter()
                .copied()
                .filter(|literal| is_undetermined(literal.atom()));
            clauses.push(
                clause.head,
                clause.weight,
                clause.source,
                undetermined_literals,
            );
        }
    }
    let targets: Vec<_> = target_indices
        .iter()
        .map(|&index| network.targets[index])
        .collect();
    let evidence: Vec<_> = network
        .evidence
        .iter()
        .copied()
        .filter(|observation| is_undetermined(observation.atom))
        .collect();
    GroundNetwork::new(&clauses, network.atom_count(), &targets, &evidence)
}
