//! The configuration that maps another vocabulary of relations to slots.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::slots::Slots;

/// The key in `[types]` that applies to every entity type without an entry of its own.
pub(crate) const WILDCARD_TYPE: &str = "*";
/// The prefix of a relation name that swaps the relation's subject and object.
pub(crate) const INVERSE_PREFIX: char = '~';

/// A mapping from the relations of a model or a knowledge graph to slots.
///
/// It also assigns each entity a *kind*, such as `city` or `person`. Kinds are finer than a model's
/// entity types, and each slot accepts only some kinds.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// For each entity type, the kinds that it allows. The first is the default.
    #[serde(rename = "types")]
    pub(crate) kinds_by_entity_type: BTreeMap<String, Vec<String>>,
    /// For each kind, the patterns of its names, each with a `*` at one end.
    #[serde(default, rename = "names")]
    pub(crate) name_patterns_by_kind: BTreeMap<String, Vec<String>>,
    /// For each kind, the relations whose subject has that kind. After a `~`, the object has it.
    #[serde(default, rename = "signs")]
    pub(crate) indicator_relations_by_kind: BTreeMap<String, Vec<String>>,
    /// For each slot, the relations that may map to it. A `~` swaps the arguments.
    #[serde(rename = "slots")]
    pub(crate) relations_by_slot: BTreeMap<String, Vec<String>>,
}

impl Mapping {
    /// Parses the TOML in `text`, and checks that it maps only to relations of `slots`.
    pub(crate) fn parse(text: &str, slots: &Slots) -> Result<Self, String> {
        let mapping: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        let mut slot_names = mapping.relations_by_slot.keys();
        match slot_names.find(|name| slots.get_slot_or_helper(name).is_none()) {
            Some(name) => Err(slots.format_unknown_slot_error(name)),
            None => Ok(mapping),
        }
    }

    /// Returns whether `relation` maps to any slot or helper relation.
    #[cfg(feature = "fill")]
    pub(crate) fn has_relation(&self, relation: &str) -> bool {
        self.relations_by_slot
            .values()
            .flatten()
            .any(|entry| entry.trim_start_matches(INVERSE_PREFIX) == relation)
    }

    /// Returns whether the `[types]` table covers `entity_type`, by name or by its `*` entry.
    pub fn has_entity_type(&self, entity_type: &str) -> bool {
        self.get_allowed_kinds(entity_type).is_some()
    }

    pub(crate) fn get_allowed_kinds(&self, entity_type: &str) -> Option<&[String]> {
        self.kinds_by_entity_type
            .get(entity_type)
            .or_else(|| self.kinds_by_entity_type.get(WILDCARD_TYPE))
            .map(Vec::as_slice)
    }
}
