//! Sampling of worlds that satisfy the evidence, after SampleSearch (Gogate and Dechter, 2011).
//!
//! The variables that the evidence depends on are assigned one at a time. A value that would
//! contradict the evidence is excluded, and the world's importance weight accounts for that.
//! Lookahead does not detect every contradiction, so a world can reach a dead end, where neither
//! value is allowed. The earlier assignments that caused it are recorded as a nogood, which later
//! samples avoid. The sampling distribution therefore converges to the backtrack-free distribution,
//! and the weights are exact at every stage.
//!
//! Each ground clause has one Bernoulli *variable*, and a *world* is an assignment to all of them.
//! A *nogood* is a partial assignment that no world that satisfies the evidence extends.

use std::collections::BTreeSet;

use rand::Rng;

use super::lookahead::Lookahead;
use crate::{
    network::GroundNetwork,
    world_set::{WORLDS_PER_BLOCK, WorldSet},
};

/// A partial assignment that contradicts the evidence, as `(variable, value)` sorted by variable.
pub(super) type Nogood = Vec<(usize, bool)>;

/// The proposal distribution over the variables that the evidence depends on.
pub(super) struct Proposal {
    /// For each variable, the probability of sampling true when both values are allowed.
    pub(super) probabilities: Vec<f64>,
    pub(super) nogoods_by_last_variable: Vec<BTreeSet<Nogood>>,
}

/// The worlds in which neither value of `variable` was allowed.
#[derive(Clone, Copy)]
struct DeadEnd {
    variable: usize,
    worlds: WorldSet,
}

/// One block of weighted worlds.
pub(super) struct SampleSearch<'a> {
    network: &'a GroundNetwork,
    proposal: &'a Proposal,
    pub(super) lookahead: Lookahead<'a>,
    /// For each variable, the worlds in which it was sampled with the proposal's probability.
    pub(super) proposal_worlds: Vec<WorldSet>,
    /// The worlds that do not contradict the evidence.
    pub(super) consistent_worlds: WorldSet,
    /// For each world, the logarithm of its prior probability divided by its sampling probability.
    pub(super) log_weights: Vec<f64>,
    dead_ends: Vec<DeadEnd>,
}

impl<'a> SampleSearch<'a> {
    /// Samples one block from `proposal`. If that exceeds `step_budget`, no world is consistent.
    pub(super) fn sample_block(
        network: &'a GroundNetwork,
        proposal: &'a Proposal,
        step_budget: u64,
        rng: &mut impl Rng,
    ) -> Self {
        let variable_count = proposal.probabilities.len();
        let mut search = Self {
            network,
            proposal,
            lookahead: Lookahead::new(network),
            proposal_worlds: vec![WorldSet::EMPTY; variable_count],
            consistent_worlds: WorldSet::ALL,
            log_weights: vec![0.0; WORLDS_PER_BLOCK],
            dead_ends: Vec::new(),
        };
        for variable in search.list_uncertain_variables(variable_count) {
            if search.lookahead.step_count() > step_budget {
                search.consistent_worlds = WorldSet::EMPTY;
            }
            if search.consistent_worlds.is_empty() {
                return search;
            }
            search.sample_variable(variable, rng);
        }
        let contradicted_worlds = search.lookahead.evaluate_all_atoms();
        search.consistent_worlds &= !contradicted_worlds;
        search
    }

    /// Returns the variables in `0..end` whose prior probability is below 1.
    fn list_uncertain_variables(&self, end: usize) -> Vec<usize> {
        (0..end)
            .filter(|&variable| self.network.clauses[variable].weight < 1.0)
            .collect()
    }

    /// Assigns `variable` in every consistent world, and updates the weights and the dead ends.
    fn sample_variable(&mut self, variable: usize, rng: &mut impl Rng) {
        let prior = self.network.clauses[variable].weight;
        let proposal_probability = self.proposal.probabilities[variable];
        let worlds = self.consistent_worlds;
        let relevant_worlds = worlds & self.lookahead.select_variable(variable);
        let mut allows_true = worlds & !self.find_nogood_violations(variable, true);
        let mut allows_false = worlds & !self.find_nogood_violations(variable, false);
        if !relevant_worlds.is_empty() {
            let conflicts = self.lookahead.probe_both_values(variable, worlds);
            allows_true &= !conflicts.if_true;
            allows_false &= !conflicts.if_false;
        }
        let forced_true = allows_true & !allows_false;
        let forced_false = allows_false & !allows_true;
        // Where the variable cannot affect the evidence, it is sampled from its prior, because the
        // proposal would only add variance to the weights.
        let proposal_worlds = allows_true & allows_false & relevant_worlds;
        let prior_worlds = allows_true & allows_false & !relevant_worlds;
        let true_from_proposal = proposal_worlds.sample_bernoulli(proposal_probability, rng);
        let true_from_prior = prior_worlds.sample_bernoulli(prior, rng);
        let values = true_from_proposal | true_from_prior | forced_true;

        self.multiply_weights(proposal_worlds & values, prior / proposal_probability);
        self.multiply_weights(
            proposal_worlds & !values,
            (1.0 - prior) / (1.0 - proposal_probability),
        );
        self.multiply_weights(forced_true, prior);
        self.multiply_weights(forced_false, 1.0 - prior);
        self.lookahead.add_visit_count(WORLDS_PER_BLOCK / 16);
        self.proposal_worlds[variable] = proposal_worlds;

        self.consistent_worlds = allows_true | allows_false;
        if self.consistent_worlds != worlds {
            self.dead_ends.push(DeadEnd {
                variable,
                worlds: worlds & !self.consistent_worlds,
            });
        }
        self.lookahead
            .assign_variable(variable, self.consistent_worlds, values);
        if !relevant_worlds.is_empty() {
            self.lookahead.commit_values(values);
        }
    }

    #[inline]
    fn multiply_weights(&mut self, worlds: WorldSet, factor: f64) {
        let log_factor = factor.ln();
        worlds.for_each(|world| self.log_weights[world] += log_factor);
    }

    /// Returns the worlds in which assigning `value` to `variable` would complete a nogood.
    fn find_nogood_violations(&mut self, variable: usize, value: bool) -> WorldSet {
        let mut violations = WorldSet::EMPTY;
        for nogood in &self.proposal.nogoods_by_last_variable[variable] {
            if let Some((&(_, last_value), prefix)) = nogood.split_last()
                && last_value == value
            {
                self.lookahead.add_visit_count(1 + prefix.len() / 8);
                violations |= prefix
                    .iter()
                    .fold(WorldSet::ALL, |worlds, &(variable, value)| {
                        worlds & self.lookahead.get_assigned_worlds(variable, value)
                    });
            }
        }
        violations
    }

    /// Minimizes the assignment of each dead end, and returns the results as nogoods. It returns
    /// none if it exceeds `step_budget`.
    ///
    /// Variables are unassigned from last to first, so that a nogood prunes the search as early as
    /// possible. An empty nogood proves that the evidence is impossible.
    pub(super) fn learn_nogoods(&mut self, step_budget: u64) -> BTreeSet<Nogood> {
        let failed_worlds = self
            .dead_ends
            .iter()
            .fold(WorldSet::EMPTY, |worlds, dead_end| worlds | dead_end.worlds);
        let last_variable = self
            .dead_ends
            .last()
            .map_or(0, |dead_end| dead_end.variable);
        let variables = self.list_uncertain_variables(last_variable);
        for &variable in variables.iter().rev() {
            if self.lookahead.step_count() > step_budget {
                return BTreeSet::new();
            }
            let values = self.lookahead.get_assigned_worlds(variable, true);
            let assigned_worlds = values | self.lookahead.get_assigned_worlds(variable, false);
            self.lookahead
                .assign_variable(variable, assigned_worlds & !failed_worlds, values);
            // The variable stays unassigned in the worlds that are dead ends without it.
            let still_failed =
                self.find_refuted_worlds(true) & self.find_refuted_worlds(false) & failed_worlds;
            self.lookahead
                .assign_variable(variable, assigned_worlds & !still_failed, values);
        }
        let mut nogoods = BTreeSet::new();
        failed_worlds.for_each(|world| {
            let nogood = variables
                .iter()
                .flat_map(|&variable| [(variable, true), (variable, false)])
                .filter(|&(variable, value)| {
                    self.lookahead
                        .get_assigned_worlds(variable, value)
                        .contains(world)
                });
            nogoods.insert(nogood.collect());
        });
        self.lookahead
            .add_visit_count(variables.len() * WORLDS_PER_BLOCK / 8);
        nogoods
    }

    /// Returns the worlds that contradict the evidence or a nogood if the variable of their dead
    /// end is assigned `value`.
    fn find_refuted_worlds(&mut self, value: bool) -> WorldSet {
        let variable_bounds = &mut self.lookahead.variable_bounds;
        let saved_bounds: Vec<_> = self
            .dead_ends
            .iter()
            .map(|dead_end| variable_bounds[dead_end.variable])
            .collect();
        for &DeadEnd { variable, worlds } in &self.dead_ends {
            if value {
                variable_bounds[variable].lower |= worlds;
            } else {
                variable_bounds[variable].upper &= !worlds;
            }
        }
        let mut refuted_worlds = self.lookahead.evaluate_all_atoms();
        for index in 0..self.dead_ends.len() {
            let DeadEnd { variable, worlds } = self.dead_ends[index];
            refuted_worlds |= worlds & self.find_nogood_violations(variable, value);
        }
        for (dead_end, bounds) in self.dead_ends.iter().zip(saved_bounds) {
            self.lookahead.variable_bounds[dead_end.variable] = bounds;
        }
        refuted_worlds
    }
}
