//! Application of a [`Mapping`]. The type filter keeps a fact only if its arguments have the kinds
//! that the slot requires.

use std::collections::BTreeMap;

use docrule_data::Triples;

use crate::{
    gazetteer::Gazetteer,
    mapping::{INVERSE_PREFIX, Mapping, WILDCARD_TYPE},
    names::extract_local_name,
    setup::Setup,
};

/// A fact that fills a slot or a helper relation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MappedFact<'a> {
    /// The index of the fact in the input of [`Mapping::map_facts`].
    pub fact_index: usize,
    /// The index of the entity that has the slot.
    pub subject_index: usize,
    /// The name of the slot or helper relation.
    pub slot: &'a str,
    /// The index of the entity that fills the slot.
    pub filler_index: usize,
}

/// The result of [`Mapping::map_facts`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MappedFacts<'a> {
    /// The kind of each entity, or `None` if the mapping does not cover its type.
    pub entity_kinds: Vec<Option<&'a str>>,
    /// The facts that pass the type filter. One fact may fill several slots.
    pub fills: Vec<MappedFact<'a>>,
}

/// A slot or a kind whose entry in the mapping lists some relation.
#[derive(Clone, Copy)]
struct RelationTarget<'a> {
    name: &'a str,
    is_inverse: bool,
}

impl Mapping {
    /// Assigns a kind to each entity, and maps each fact to the slots that accept its arguments.
    ///
    /// Each of `entities` is `(name, entity_type)`. Each of `facts` is `(head, relation, tail)`,
    /// where `head` and `tail` are indices into `entities`.
    ///
    /// # Panics
    /// Panics if a fact with a relation of the mapping has an index outside `entities`.
    pub fn map_facts<'a>(
        &'a self,
        entities: &[(&str, &str)],
        facts: &[(usize, &str, usize)],
        setup: &Setup,
    ) -> MappedFacts<'a> {
        let entity_kinds = self.infer_entity_kinds(entities, facts, &setup.gazetteer);
        let has_any_kind = |entity_index: usize, kinds: &[String]| {
            kinds
                .iter()
                .any(|kind| entity_kinds[entity_index] == Some(kind.as_str()))
        };
        let slots_by_relation = index_by_relation(&self.relations_by_slot);
        let mut fills = Vec::new();
        for (fact_index, &(head, relation, tail)) in facts.iter().enumerate() {
            for target in slots_by_relation.get(relation).into_iter().flatten() {
                let subject_index = if target.is_inverse { tail } else { head };
                let filler_index = if target.is_inverse { head } else { tail };
                if subject_index != filler_index
                    && has_any_kind(subject_index, setup.slots.get_subject_kinds(target.name))
                    && let Some(slot) = setup.slots.get_slot_or_helper(target.name)
                    && has_any_kind(filler_index, &slot.filler_kinds)
                {
                    fills.push(MappedFact {
                        fact_index,
                        subject_index,
                        slot: target.name,
                        filler_index,
                    });
                }
            }
        }
        MappedFacts {
            entity_kinds,
            fills,
        }
    }

    /// Returns the distinct `triples` that map to a slot or a helper relation, sorted. The slot
    /// replaces the relation, and each IRI is reduced to its local name.
    pub fn map_triples(&self, triples: &Triples, setup: &Setup) -> Triples {
        let local_names: Vec<_> = triples.entities.iter().map(extract_local_name).collect();
        let surface_names: Vec<_> = local_names
            .iter()
            .map(|name| name.replace('_', " "))
            .collect();
        let entities: Vec<_> = surface_names
            .iter()
            .map(|name| (name.as_str(), WILDCARD_TYPE))
            .collect();
        let facts: Vec<_> = triples
            .facts
            .iter()
            .map(|&[head, relation, tail]| {
                let relation = extract_local_name(triples.relations.get_name(relation));
                (head as usize, relation, tail as usize)
            })
            .collect();
        let fills = self.map_facts(&entities, &facts, setup).fills;
        let mut mapped_triples: Vec<_> = fills
            .iter()
            .map(|fill| {
                [
                    local_names[fill.subject_index],
                    fill.slot,
                    local_names[fill.filler_index],
                ]
            })
            .collect();
        mapped_triples.sort_unstable();
        mapped_triples.dedup();
        mapped_triples.into_iter().collect()
    }

    /// Chooses each entity's kind among those that its type allows. The gazetteer has priority,
    /// then the name patterns, then a vote of the indicator relations, whose ties go to the earlier
    /// kind.
    fn infer_entity_kinds(
        &self,
        entities: &[(&str, &str)],
        facts: &[(usize, &str, usize)],
        gazetteer: &Gazetteer,
    ) -> Vec<Option<&str>> {
        let kinds_by_relation = index_by_relation(&self.indicator_relations_by_kind);
        let mut votes_by_entity = vec![Vec::new(); entities.len()];
        for &(head, relation, tail) in facts {
            for target in kinds_by_relation.get(relation).into_iter().flatten() {
                let entity_index = if target.is_inverse { tail } else { head };
                votes_by_entity[entity_index].push(target.name);
            }
        }
        let infer_kind = |name: &str, entity_type: &str, votes: &[&str]| {
            let allowed_kinds = self
                .get_allowed_kinds(entity_type)?
                .iter()
                .map(String::as_str);
            let matches_name = |kind: &&str| {
                let mut patterns = self.name_patterns_by_kind.get(*kind).into_iter().flatten();
                patterns.any(|pattern| matches_pattern(name, pattern))
            };
            let count_votes = |kind: &&str| votes.iter().filter(|&vote| vote == kind).count();
            gazetteer
                .get_kinds(name)
                .iter()
                .find_map(|&known_kind| allowed_kinds.clone().find(|&kind| kind == known_kind))
                .or_else(|| allowed_kinds.clone().find(matches_name))
                .or_else(|| allowed_kinds.clone().rev().max_by_key(count_votes))
        };
        entities
            .iter()
            .zip(&votes_by_entity)
            .map(|(&(name, entity_type), votes)| infer_kind(name, entity_type, votes))
            .collect()
    }
}

/// Inverts a table that lists relations for each slot or kind.
fn index_by_relation(
    relations_by_target: &BTreeMap<String, Vec<String>>,
) -> BTreeMap<&str, Vec<RelationTarget<'_>>> {
    let mut targets_by_relation = BTreeMap::<_, Vec<_>>::new();
    for (name, relations) in relations_by_target {
        for relation in relations {
            let inverted_relation = relation.strip_prefix(INVERSE_PREFIX);
            targets_by_relation
                .entry(inverted_relation.unwrap_or(relation))
                .or_default()
                .push(RelationTarget {
                    name,
                    is_inverse: inverted_relation.is_some(),
                });
        }
    }
    targets_by_relation
}

/// Returns whether `name` matches `pattern`, which may start or end with the wildcard `*`.
fn matches_pattern(name: &str, pattern: &str) -> bool {
    if let Some(suffix) = pattern.strip_prefix('*') {
        name.ends_with(suffix)
    } else if let Some(prefix) = pattern.strip_suffix('*') {
        name.starts_with(prefix)
    } else {
        name == pattern
    }
}
