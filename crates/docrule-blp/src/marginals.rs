//! Computation of marginals: exact for each connected component that compiles within the budget,
//! and sampled for the others.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::{
    answer::Marginal,
    bounds::{TruthBounds, compute_prior_bounds},
    components::{ConnectedComponent, propagate_evidence, split_into_components},
    exact::{VariableOrder, compute_exact_marginals},
    network::GroundNetwork,
    observation::{EvidenceError, Observation},
    options::Options,
    sampling::{SamplingTask, estimate_marginals},
};

/// The BDD step budget that every component gets for its first compilation attempt.
const FIRST_ATTEMPT_STEPS: u64 = 4000;

/// Returns the marginal of each of `network.targets`, given `network.evidence`.
pub(crate) fn compute_marginals(
    network: &GroundNetwork,
    options: &Options,
) -> Result<Vec<Marginal>, EvidenceError> {
    solve_network(&propagate_evidence(network), options).map_err(|error| match error {
        EvidenceError::Impossible(conflict) => {
            EvidenceError::Impossible(complete_conflict_set(network, &conflict))
        }
        EvidenceError::NotSatisfied(_) => error,
    })
}

fn solve_network(
    network: &GroundNetwork,
    options: &Options,
) -> Result<Vec<Marginal>, EvidenceError> {
    let bounds = compute_prior_bounds(network);
    if let Some(observation) = find_contradicted_observation(&network.evidence, &bounds) {
        return Err(EvidenceError::Impossible(vec![observation]));
    }
    let observed_values = network.collect_observed_values();
    let mut marginals = Vec::new();
    let mut undetermined_indices = Vec::new();
    for (target_index, &atom) in network.targets.iter().enumerate() {
        let value = observed_values[atom].unwrap_or(bounds[atom].lower);
        marginals.push(Marginal::new_exact(value.into()));
        if observed_values[atom].is_none() && bounds[atom].is_undetermined() {
            undetermined_indices.push(target_index);
        }
    }

    let mut components = split_into_components(network, &bounds, &undetermined_indices);
    if options.max_exact_steps > 0 {
        components = solve_components_exactly(
            components,
            |_| VariableOrder::FOR_CHAINS,
            FIRST_ATTEMPT_STEPS,
            &mut marginals,
        )?;
        for select_order in [
            |_: &GroundNetwork| VariableOrder::GENERAL,
            VariableOrder::select_fallback,
        ] {
            let step_budget = options.max_exact_steps / 2 / components.len().max(1) as u64;
            components =
                solve_components_exactly(components, select_order, step_budget, &mut marginals)?;
        }
    }
    sample_components(&components, options, &mut marginals)?;
    Ok(marginals)
}

/// Compiles each component within `step_budget`, and writes the solved targets to `marginals`.
/// Returns the components that are not fully solved, restricted to their unsolved targets.
fn solve_components_exactly(
    components: Vec<ConnectedComponent>,
    select_order: fn(&GroundNetwork) -> VariableOrder,
    step_budget: u64,
    marginals: &mut [Marginal],
) -> Result<Vec<ConnectedComponent>, EvidenceError> {
    let solutions: Vec<_> = components
        .par_iter()
        .map(|ConnectedComponent { network, .. }| {
            compute_exact_marginals(network, select_order(network), step_budget)
        })
        .collect();
    let mut unsolved_components = Vec::new();
    for (component, solution) in components.into_iter().zip(solutions) {
        let solution = solution?;
        let network = &component.network;
        let mut unsolved_atoms = Vec::new();
        let mut unsolved_indices = Vec::new();
        let targets = network.targets.iter().zip(component.target_indices);
        for ((&atom, target_index), probability) in targets.zip(solution.probabilities) {
            if let Some(probability) = probability {
                marginals[target_index] = Marginal::new_exact(probability);
            } else {
                unsolved_atoms.push(atom);
                unsolved_indices.push(target_index);
            }
        }
        if !unsolved_atoms.is_empty() || !solution.is_evidence_satisfiable {
            unsolved_components.push(ConnectedComponent {
                network: network.extract_subnetwork(&unsolved_atoms, &network.evidence),
                target_indices: unsolved_indices,
            });
        }
    }
    Ok(unsolved_components)
}

/// Estimates every target of `components`, and writes the estimates to `marginals`. The step budget
/// is divided among the components in proportion to their clause counts.
fn sample_components(
    components: &[ConnectedComponent],
    options: &Options,
    marginals: &mut [Marginal],
) -> Result<(), EvidenceError> {
    // The Bonferroni correction makes all error bounds hold simultaneously.
    let target_count: usize = components
        .iter()
        .map(|component| component.target_indices.len())
        .sum();
    let failure_probability = (1.0 - options.confidence) / target_count.max(1) as f64;
    let count_clauses = |component: &ConnectedComponent| component.network.clauses.len() as f64;
    let total_clause_count: f64 = components.iter().map(count_clauses).sum();
    let results: Vec<_> = components
        .par_iter()
        .enumerate()
        .map(|(component_index, component)| {
            let step_budget =
                options.max_sampling_steps as f64 * count_clauses(component) / total_clause_count;
            estimate_marginals(&SamplingTask {
                network: &component.network,
                max_error: options.max_error,
                failure_probability,
                step_budget: step_budget as u64,
                seed: options.seed,
                component_index: component_index as u64,
            })
        })
        .collect();
    for (component, estimates) in components.iter().zip(results) {
        for (&target_index, estimate) in component.target_indices.iter().zip(estimates?) {
            marginals[target_index] = estimate;
        }
    }
    Ok(())
}

/// Extends `conflict` with the observations on its ancestors, whose values [`propagate_evidence`]
/// substituted. If the prior bounds contradict one observation of `conflict`, returns only that
/// one.
fn complete_conflict_set(network: &GroundNetwork, conflict: &[Observation]) -> Vec<Observation> {
    // The atom ids in `conflict` are local to a component, so look the observations up again.
    let mut conflict: Vec<_> = conflict
        .iter()
        .map(|observation| network.evidence[observation.evidence_index])
        .collect();
    let bounds = compute_prior_bounds(network);
    if let Some(observation) = find_contradicted_observation(&conflict, &bounds) {
        return vec![observation];
    }
    let ancestors = FxHashSet::from_iter(network.extract_subnetwork(&[], &conflict).original_ids);
    let conflict_indices: FxHashSet<_> = conflict
        .iter()
        .map(|observation| observation.evidence_index)
        .collect();
    conflict.extend(network.evidence.iter().filter(|observation| {
        !conflict_indices.contains(&observation.evidence_index)
            && ancestors.contains(&(observation.atom as u32))
    }));
    conflict
}

fn find_contradicted_observation(
    observations: &[Observation],
    atom_bounds: &[TruthBounds<bool>],
) -> Option<Observation> {
    observations
        .iter()
        .copied()
        .find(|observation| atom_bounds[observation.atom].contradicts(observation))
}
