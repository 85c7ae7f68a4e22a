//! The slot definitions of `slots.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The task's slots, and the helper relations that rules may use but responses do not report.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slots {
    /// For each prefix of a slot name, such as `per`, the kinds of entity that have those slots.
    #[serde(rename = "subjects")]
    subject_kinds_by_prefix: BTreeMap<String, Vec<String>>,
    slots: BTreeMap<String, Slot>,
    #[serde(default)]
    helpers: BTreeMap<String, Slot>,
}

/// The definition of one slot or helper relation.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// The kinds of entity that may fill the slot, such as `city`.
    #[serde(rename = "fillers")]
    pub filler_kinds: Vec<String>,
    /// Whether the slot takes at most one filler.
    #[serde(default, rename = "single")]
    pub is_single_valued: bool,
    /// If this is not empty, rules fill the slot only for an entity that has an extracted fill for
    /// one of these slots.
    #[serde(default, rename = "needs")]
    pub prerequisites: Vec<String>,
}

impl Slots {
    /// Parses the TOML in `text`, and checks that every prefix and prerequisite is defined.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let slots: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        for (name, slot) in slots.slots.iter().chain(&slots.helpers) {
            if slots.get_subject_kinds(name).is_empty() {
                return Err(format!(
                    "[subjects] has no entry for the prefix of {name:?}"
                ));
            }
            for prerequisite in &slot.prerequisites {
                if slots.get(prerequisite).is_none() {
                    return Err(slots.format_unknown_slot_error(prerequisite));
                }
            }
        }
        Ok(slots)
    }

    /// Iterates over the slots and their names, sorted by name. Helper relations are excluded.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Slot)> {
        self.slots.iter().map(|(name, slot)| (name.as_str(), slot))
    }

    /// Iterates over the names of the slots of `entity_type`, such as `PER`, which may be in any
    /// case.
    pub fn list_names_for_type<'a>(&'a self, entity_type: &str) -> impl Iterator<Item = &'a str> {
        self.slots
            .keys()
            .map(String::as_str)
            .filter(move |name| extract_type_prefix(name).eq_ignore_ascii_case(entity_type))
    }

    /// Returns the slot `name`, or `None` if `name` is unknown or is a helper relation.
    pub fn get(&self, name: &str) -> Option<&Slot> {
        self.slots.get(name)
    }

    pub(crate) fn get_slot_or_helper(&self, name: &str) -> Option<&Slot> {
        self.get(name).or_else(|| self.helpers.get(name))
    }

    pub(crate) fn is_single_valued(&self, name: &str) -> bool {
        self.get(name).is_some_and(|slot| slot.is_single_valued)
    }

    /// Returns the kinds of subject for a relation such as `per:age`, or for an entity type such as
    /// `PER`.
    pub(crate) fn get_subject_kinds(&self, relation_or_type: &str) -> &[String] {
        self.subject_kinds_by_prefix
            .get(&extract_type_prefix(relation_or_type).to_lowercase())
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the defined spelling of the slot `name`, which may be in any case.
    pub(crate) fn resolve_slot_name(&self, name: &str) -> Result<&str, String> {
        if let Some((slot_name, _)) = self.slots.get_key_value(name) {
            return Ok(slot_name);
        }
        self.slots
            .keys()
            .map(String::as_str)
            .find(|slot_name| slot_name.eq_ignore_ascii_case(name))
            .ok_or_else(|| self.format_unknown_slot_error(name))
    }

    pub(crate) fn format_unknown_slot_error(&self, name: &str) -> String {
        format!("{name:?} is not one of the {} slots", self.slots.len())
    }

    /// Splits a `text` such as `SF13_ENG_001:per:age` into the query id and the slot name.
    pub(crate) fn parse_query_and_slot<'a>(
        &'a self,
        text: &'a str,
    ) -> Result<(&'a str, &'a str), String> {
        let (colon_index, _) = text
            .rmatch_indices(':')
            .nth(1)
            .ok_or_else(|| format!("{text:?} is not a query and a slot, as in Q1:per:age"))?;
        let slot = self.resolve_slot_name(&text[colon_index + 1..])?;
        Ok((&text[..colon_index], slot))
    }
}

/// Returns the text before the first colon of `slot_name`, such as `per` for `per:age`.
pub(crate) fn extract_type_prefix(slot_name: &str) -> &str {
    slot_name.split(':').next().unwrap_or(slot_name)
}
