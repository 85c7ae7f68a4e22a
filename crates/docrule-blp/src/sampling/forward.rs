//! Forward (ancestral) sampling of a block of worlds from the prior.

use std::ops::Range;

use rand::Rng;

use crate::{
    network::{GroundNetwork, Worklist},
    world_set::WorldSet,
};

/// The approximate cost of sampling one variable in a block, in clause visits.
const STEPS_PER_DRAW: u64 = 12;

pub(super) struct ForwardSampler<'a> {
    network: &'a GroundNetwork,
    /// For each atom, the worlds in which it is true.
    pub(super) atom_values: Vec<WorldSet>,
    /// For each clause of the current SCC, the worlds in which its variable needs no more sampling.
    sampled_worlds: Vec<WorldSet>,
    pub(super) worklist: Worklist,
}

impl<'a> ForwardSampler<'a> {
    pub(super) fn new(network: &'a GroundNetwork) -> Self {
        Self {
            network,
            atom_values: vec![WorldSet::EMPTY; network.atom_count()],
            sampled_worlds: Vec::new(),
            worklist: Worklist::new(network),
        }
    }

    /// Samples the atoms that the evidence depends on, and returns the worlds that satisfy it.
    pub(super) fn sample_evidence_atoms(&mut self, rng: &mut impl Rng) -> WorldSet {
        self.sample_sccs(0..self.network.evidence_scc_count, WorldSet::ALL, rng);
        let mut consistent_worlds = WorldSet::ALL;
        for observation in &self.network.evidence {
            let is_true = self.atom_values[observation.atom];
            consistent_worlds &= if observation.value { is_true } else { !is_true };
        }
        consistent_worlds
    }

    /// Samples, in `worlds`, the atoms that the evidence does not depend on. `atom_values` must
    /// already have the other atoms.
    pub(super) fn sample_remaining_atoms(&mut self, worlds: WorldSet, rng: &mut impl Rng) {
        let scc_indices = self.network.evidence_scc_count..self.network.sccs.len();
        self.sample_sccs(scc_indices, worlds, rng);
    }

    /// Samples the atoms of the SCCs at `scc_indices` in `worlds`, given those of the earlier SCCs.
    ///
    /// A variable is sampled only in the worlds where its clause's body is true and its head is not
    /// yet true. If rules have high weights and overlap, as mined rules do, most clauses then need
    /// no random numbers.
    fn sample_sccs(&mut self, scc_indices: Range<usize>, worlds: WorldSet, rng: &mut impl Rng) {
        let Self {
            network,
            atom_values,
            sampled_worlds,
            worklist,
        } = self;
        let mut draw_count = 0;
        for scc in &network.sccs[scc_indices] {
            atom_values[scc.atoms.clone()].fill(WorldSet::EMPTY);
            sampled_worlds.clear();
            sampled_worlds.resize(scc.clauses.len(), !worlds);
            network.compute_fixpoint(scc, worklist, |clause| {
                let head = network.clauses.get_head(clause);
                let sampled = &mut sampled_worlds[clause - scc.clauses.start];
                let mut pending = !(atom_values[head] | *sampled);
                for literal in network.clauses.get_body(clause) {
                    let is_true = atom_values[literal.atom()];
                    pending &= if literal.is_negated() {
                        !is_true
                    } else {
                        is_true
                    };
                }
                if pending.is_empty() {
                    return false;
                }
                *sampled |= pending;
                draw_count += 1;
                let derived = pending.sample_bernoulli(network.clauses[clause].weight, rng);
                atom_values[head] |= derived;
                !derived.is_empty()
            });
        }
        worklist.step_count += STEPS_PER_DRAW * draw_count;
    }
}
