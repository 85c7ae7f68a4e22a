//! The facts that compete with a candidate for its head, its tail or its pair.

use docrule_rules::DirectedRelation;
use rustc_hash::FxHashMap;

use crate::{fact::FactIds, limits::MIN_EVIDENCE_PROBABILITY};

/// The maximum size of a group whose probabilities are summed again for each candidate, in single
/// precision. Stored trees have thresholds at values that were computed that way. For a larger
/// group, the candidate is subtracted from a precomputed sum in constant time.
const MAX_DIRECT_SUM_LENGTH: usize = 256;

/// A document's plausible candidates, which reach [`MIN_EVIDENCE_PROBABILITY`], grouped by what
/// they share. A fact is identified by its candidate index.
pub(crate) struct Competitors<'a> {
    probabilities: &'a [f32],
    by_entity: FxHashMap<u32, FactGroup>,
    by_role: FxHashMap<Role, FactGroup>,
    /// The key has the lower entity index first.
    by_pair: FxHashMap<[u32; 2], Vec<u32>>,
}

/// An entity as the head of a relation, or as its tail if the relation is inverted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Role {
    pub entity: u32,
    pub relation: DirectedRelation,
}

#[derive(Default)]
struct FactGroup {
    /// The candidate indices, in ascending order.
    members: Vec<u32>,
    probability_sum: f64,
    /// The two most probable members. A tie goes to the lower index.
    most_probable: [Option<u32>; 2],
}

impl<'a> Competitors<'a> {
    pub fn new(facts: &[FactIds], probabilities: &'a [f32]) -> Self {
        let mut by_entity = FxHashMap::<u32, FactGroup>::default();
        let mut by_role = FxHashMap::<Role, FactGroup>::default();
        let mut by_pair = FxHashMap::<[u32; 2], Vec<u32>>::default();
        for (&fact, index) in facts.iter().zip(0..) {
            if probabilities[index as usize] >= MIN_EVIDENCE_PROBABILITY {
                for role in get_roles(fact) {
                    by_entity
                        .entry(role.entity)
                        .or_default()
                        .add_member(index, probabilities);
                    by_role
                        .entry(role)
                        .or_default()
                        .add_member(index, probabilities);
                }
                by_pair
                    .entry(get_unordered_pair(fact))
                    .or_default()
                    .push(index);
            }
        }
        Self {
            probabilities,
            by_entity,
            by_role,
            by_pair,
        }
    }

    /// Returns the sum of the probabilities of the facts of `entity`, without `candidate`.
    pub fn sum_entity_facts(&self, entity: u32, candidate: u32) -> f32 {
        self.by_entity
            .get(&entity)
            .map_or(0.0, |group| self.sum_other_members(group, candidate))
    }

    /// Returns the sum of the probabilities of the facts with `role`, without `candidate`.
    pub fn sum_role_facts(&self, role: Role, candidate: u32) -> f32 {
        self.by_role
            .get(&role)
            .map_or(0.0, |group| self.sum_other_members(group, candidate))
    }

    /// Returns the most probable fact with `role`, other than `candidate`.
    pub fn find_best_competitor(&self, role: Role, candidate: u32) -> Option<u32> {
        self.by_role
            .get(&role)?
            .most_probable
            .into_iter()
            .flatten()
            .find(|&index| index != candidate)
    }

    /// Returns the facts between the two entities of `fact`, in either direction.
    pub fn get_pair_facts(&self, fact: FactIds) -> &[u32] {
        self.by_pair
            .get(&get_unordered_pair(fact))
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the sum of the probabilities in `group` without that of `candidate`, which must be a
    /// member if it is plausible.
    fn sum_other_members(&self, group: &FactGroup, candidate: u32) -> f32 {
        if group.members.len() <= MAX_DIRECT_SUM_LENGTH {
            let others = group.members.iter().filter(|&&index| index != candidate);
            return others.fold(0.0, |sum, &index| sum + self.probabilities[index as usize]);
        }
        let probability = self.probabilities[candidate as usize];
        let included = if probability >= MIN_EVIDENCE_PROBABILITY {
            probability
        } else {
            0.0
        };
        (group.probability_sum - f64::from(included)) as f32
    }
}

impl FactGroup {
    fn add_member(&mut self, index: u32, probabilities: &[f32]) {
        let probability = probabilities[index as usize];
        let exceeds = |member: Option<u32>| {
            member.is_none_or(|member| probability > probabilities[member as usize])
        };
        let [first, second] = self.most_probable;
        if exceeds(first) {
            self.most_probable = [Some(index), first];
        } else if exceeds(second) {
            self.most_probable = [first, Some(index)];
        }
        self.members.push(index);
        self.probability_sum += f64::from(probability);
    }
}

/// Returns the roles of a fact's head and of its tail.
pub(crate) fn get_roles(fact: FactIds) -> [Role; 2] {
    let [head, relation_id, tail] = fact;
    let relation = DirectedRelation::forward(relation_id);
    [
        Role {
            entity: head,
            relation,
        },
        Role {
            entity: tail,
            relation: relation.inverse(),
        },
    ]
}

fn get_unordered_pair(fact: FactIds) -> [u32; 2] {
    let [head, _, tail] = fact;
    [head.min(tail), head.max(tail)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_groups_exclude_the_candidate() {
        for tail_count in [4, 1000] {
            let facts = Vec::from_iter((1..=tail_count).map(|tail| [0, 0, tail]));
            let mut probabilities = vec![0.25; facts.len()];
            probabilities[..3].copy_from_slice(&[0.01, 0.5, 0.75]);
            let competitors = Competitors::new(&facts, &probabilities);
            let [head_role, _] = get_roles(facts[0]);
            let plausible_sum = 1.25 + 0.25 * (tail_count - 3) as f32;
            assert_eq!(competitors.sum_role_facts(head_role, 0), plausible_sum);
            assert_eq!(competitors.sum_entity_facts(0, 2), plausible_sum - 0.75);
            assert_eq!(competitors.find_best_competitor(head_role, 1), Some(2));
            assert_eq!(competitors.find_best_competitor(head_role, 2), Some(1));
        }
    }
}
