//! Best-first search for the most probable proofs of every atom of a network.
//!
//! This is Knuth's generalization of Dijkstra's algorithm, with a beam of proofs for each atom. A
//! premise that a proof uses twice is counted once, which makes the best proof NP-hard to find in
//! general. The search misses a proof that needs a subproof outside the beam of its atom.
//!
//! The *beam* of an atom is a bounded list of the proofs found for it, and a proof's *rank* is its
//! index there. A *derivation* is a ground clause with the rank of one subproof for each premise.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    mem,
};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    error::Error,
    ground_clause::{ClauseSource, Literal},
    network::GroundNetwork,
    proof::{Proof, ProofStep},
};

/// The maximum number of steps in a proof. A longer proof is unreadable, and printing it recurses.
const MAX_PROOF_STEPS: usize = 500;
/// The maximum number of proof steps that the whole search may visit.
const MAX_VISITED_STEPS: u64 = 400_000_000;

/// The justification of a proof step, before its clause is looked up in the program.
#[derive(Clone, Copy)]
pub(crate) enum Justification {
    Clause(ClauseSource),
    Negation,
    AlreadyProved,
}

/// The last step of a proof: a ground clause and a choice of subproofs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Derivation {
    clause: usize,
    /// For each body literal, the index of its subproof in the beam of its atom.
    subproof_ranks: Box<[u16]>,
}

/// The priority of a derivation, with each of its atoms counted once. Lower is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ProofScore {
    /// The bits of the negative log probability. It is not negative, so its bits sort as it does.
    cost_bits: u64,
    step_count: usize,
    /// A hash that is equal for derivations with the same set of clauses.
    fingerprint: u64,
}

/// The state of an atom during the traversal of one derivation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VisitState {
    Unvisited,
    InProgress,
    Proved,
    Negated,
}

pub(crate) struct ProofSearch<'a> {
    network: &'a GroundNetwork,
    /// For each atom that some body negates, the prior probability that it is false.
    negation_probabilities: &'a FxHashMap<usize, f64>,
    beam_size: usize,
    /// For each atom, at most `beam_size` proofs, in the order in which they were found.
    beams: Vec<Vec<(ProofScore, Derivation)>>,
    /// The derivations that need a subproof that has not been found, keyed by its atom and rank.
    blocked_derivations: FxHashMap<(usize, u16), Vec<Derivation>>,
    queue: BinaryHeap<Reverse<(ProofScore, Derivation)>>,
    /// For each clause, the number of its derivations that have been scored.
    attempt_counts: Vec<usize>,
    visit_states: Vec<VisitState>,
    visited_step_count: u64,
}

impl<'a> ProofSearch<'a> {
    /// Finds enough proofs to return the best `proof_count` of each atom. No proof uses an atom
    /// that is observed to be false, or negates one that is observed to be true.
    pub(crate) fn run(
        network: &'a GroundNetwork,
        negation_probabilities: &'a FxHashMap<usize, f64>,
        proof_count: usize,
    ) -> Result<Self, Error> {
        let mut search = Self {
            network,
            negation_probabilities,
            beam_size: proof_count.saturating_mul(2).clamp(8, u16::MAX.into()),
            beams: vec![Vec::new(); network.atom_count()],
            blocked_derivations: FxHashMap::default(),
            queue: BinaryHeap::new(),
            attempt_counts: vec![0; network.clauses.len()],
            visit_states: vec![VisitState::Unvisited; network.atom_count()],
            visited_step_count: 0,
        };
        search.enqueue_initial_derivations();
        while let Some(Reverse((score, derivation))) = search.queue.pop() {
            if search.visited_step_count > MAX_VISITED_STEPS {
                return Err(Error::ProofSearchLimitExceeded);
            }
            let head = network.clauses.get_head(derivation.clause);
            let mut candidates = search.list_successors(&derivation);
            let beam = &mut search.beams[head];
            let is_new = beam
                .iter()
                .all(|(existing_score, _)| existing_score.fingerprint != score.fingerprint);
            if is_new && beam.len() < search.beam_size {
                let rank = beam.len() as u16;
                let unblocked = search.blocked_derivations.remove(&(head, rank));
                candidates.extend(unblocked.into_iter().flatten());
                beam.push((score, derivation));
            }
            search.enqueue_derivations(candidates);
        }
        Ok(search)
    }

    /// Returns at most `proof_count` proofs of `atom`, most probable first. `create_step` makes a
    /// step without premises from an atom, a weight and a justification.
    pub(crate) fn build_best_proofs(
        &self,
        atom: usize,
        proof_count: usize,
        create_step: &impl Fn(usize, f64, Justification) -> ProofStep,
    ) -> Vec<Proof> {
        let mut beam: Vec<_> = self.beams[atom].iter().collect();
        beam.sort();
        let build_proof = |(_, derivation): &(ProofScore, Derivation)| {
            let mut probability = 1.0;
            let root = self.build_tree(
                derivation,
                &mut FxHashSet::default(),
                &mut |atom, weight, justification| {
                    probability *= weight;
                    create_step(atom, weight, justification)
                },
            );
            Proof { probability, root }
        };
        beam.into_iter()
            .take(proof_count)
            .map(build_proof)
            .collect()
    }

    /// Enqueues, for each clause that is consistent with the evidence, the derivation that uses the
    /// first proof of each premise.
    fn enqueue_initial_derivations(&mut self) {
        let clauses = &self.network.clauses;
        let negation_probabilities = self.negation_probabilities;
        let observations: FxHashSet<_> = self
            .network
            .evidence
            .iter()
            .map(|observation| (observation.atom, observation.value))
            .collect();
        let is_false = |literal: &Literal| {
            observations.contains(&(literal.atom(), literal.is_negated()))
                || literal.is_negated() && negation_probabilities[&literal.atom()] == 0.0
        };
        for clause in 0..clauses.len() {
            let body = clauses.get_body(clause);
            let is_head_false = observations.contains(&(clauses.get_head(clause), false));
            if !is_head_false && !body.iter().any(is_false) {
                self.enqueue_derivations(vec![Derivation {
                    clause,
                    subproof_ranks: vec![0; body.len()].into(),
                }]);
            }
        }
    }

    /// Enqueues each of `derivations`, or blocks it until its subproofs are found.
    fn enqueue_derivations(&mut self, mut derivations: Vec<Derivation>) {
        while let Some(derivation) = derivations.pop() {
            let clause = derivation.clause;
            let head = self.network.clauses.get_head(clause);
            // Attempts are limited because a clause whose premises all depend on its head can have
            // exponentially many circular derivations.
            if self.beams[head].len() >= self.beam_size
                || self.attempt_counts[clause] >= 8 * self.beam_size
            {
                continue;
            }
            let missing_subproof = self.iter_premises(&derivation).find(|&(literal, rank)| {
                !literal.is_negated() && self.beams[literal.atom()].len() <= rank.into()
            });
            if let Some((literal, rank)) = missing_subproof {
                self.blocked_derivations
                    .entry((literal.atom(), rank))
                    .or_default()
                    .push(derivation);
                continue;
            }
            self.attempt_counts[clause] += 1;
            match self.score_derivation(&derivation) {
                Some(score) => self.queue.push(Reverse((score, derivation))),
                None => derivations.extend(self.list_successors(&derivation)),
            }
        }
    }

    /// Returns the derivations that increment one subproof rank of `derivation`. Only the last
    /// nonzero rank and later ones are incremented, so that each rank vector is generated once.
    fn list_successors(&self, derivation: &Derivation) -> Vec<Derivation> {
        let body = self.network.clauses.get_body(derivation.clause);
        let first_position = derivation
            .subproof_ranks
            .iter()
            .rposition(|&rank| rank > 0)
            .unwrap_or(0);
        let increment_rank = |position: usize| {
            let mut successor = derivation.clone();
            successor.subproof_ranks[position] += 1;
            successor
        };
        (first_position..body.len())
            .filter(|&position| !body[position].is_negated())
            .map(increment_rank)
            .collect()
    }

    /// Iterates over the body literals of `derivation`, each with its subproof rank.
    fn iter_premises(&self, derivation: &Derivation) -> impl Iterator<Item = (Literal, u16)> {
        let body = self.network.clauses.get_body(derivation.clause);
        let ranks = derivation.subproof_ranks.iter().copied();
        body.iter().copied().zip(ranks)
    }

    fn get_subproof(&self, atom: usize, rank: u16) -> &Derivation {
        let (_, derivation) = &self.beams[atom][rank as usize];
        derivation
    }

    /// Returns `None` if `derivation` is circular, contradicts itself or exceeds
    /// [`MAX_PROOF_STEPS`].
    fn score_derivation(&mut self, derivation: &Derivation) -> Option<ProofScore> {
        let mut visit_states = mem::take(&mut self.visit_states);
        let mut steps = Vec::new();
        let is_valid = self.collect_steps(derivation, &mut visit_states, &mut steps);
        self.visited_step_count += 1 + steps.len() as u64;
        let mut cost = 0.0;
        let mut fingerprint = 0u64;
        for &(atom, clause) in &steps {
            visit_states[atom] = VisitState::Unvisited;
            let weight = match clause {
                Some(clause) => self.network.clauses[clause].weight,
                None => self.negation_probabilities[&atom],
            };
            cost -= weight.ln();
            fingerprint ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((atom, clause));
        }
        self.visit_states = visit_states;
        is_valid.then_some(ProofScore {
            cost_bits: cost.to_bits(),
            step_count: steps.len(),
            fingerprint,
        })
    }

    /// Appends each atom of `derivation` to `steps`, with its clause, or with `None` if it is
    /// negated. A repeated atom keeps its first subproof. Returns whether the derivation is valid.
    fn collect_steps(
        &self,
        derivation: &Derivation,
        visit_states: &mut [VisitState],
        steps: &mut Vec<(usize, Option<usize>)>,
    ) -> bool {
        let head = self.network.clauses.get_head(derivation.clause);
        visit_states[head] = VisitState::InProgress;
        steps.push((head, Some(derivation.clause)));
        let is_valid = steps.len() <= MAX_PROOF_STEPS
            && self.iter_premises(derivation).all(|(literal, rank)| {
                let atom = literal.atom();
                match visit_states[atom] {
                    VisitState::Unvisited if literal.is_negated() => {
                        visit_states[atom] = VisitState::Negated;
                        steps.push((atom, None));
                        true
                    }
                    VisitState::Unvisited => {
                        self.collect_steps(self.get_subproof(atom, rank), visit_states, steps)
                    }
                    VisitState::InProgress => false,
                    VisitState::Proved => !literal.is_negated(),
                    VisitState::Negated => literal.is_negated(),
                }
            });
        visit_states[head] = VisitState::Proved;
        is_valid
    }

    /// Expands `derivation` into a tree. An atom that is already in `expanded_atoms` becomes a leaf
    /// of weight 1.
    fn build_tree(
        &self,
        derivation: &Derivation,
        expanded_atoms: &mut FxHashSet<usize>,
        create_step: &mut impl FnMut(usize, f64, Justification) -> ProofStep,
    ) -> ProofStep {
        let clause = &self.network.clauses[derivation.clause];
        let justification = Justification::Clause(clause.source);
        let mut step = create_step(clause.head as usize, clause.weight, justification);
        for (literal, rank) in self.iter_premises(derivation) {
            let atom = literal.atom();
            let is_first_use = expanded_atoms.insert(atom);
            let premise = if literal.is_negated() {
                let weight = if is_first_use {
                    self.negation_probabilities[&atom]
                } else {
                    1.0
                };
                create_step(atom, weight, Justification::Negation)
            } else if is_first_use {
                self.build_tree(self.get_subproof(atom, rank), expanded_atoms, create_step)
            } else {
                create_step(atom, 1.0, Justification::AlreadyProved)
            };
            step.premises.push(premise);
        }
        step
    }
}
