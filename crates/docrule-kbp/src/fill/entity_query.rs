//! Matching of a searched entity with the entities of a document, and the premises that follow.

use std::collections::BTreeSet;

use super::{
    aliases::{generate_name_variants, is_distinctive_alias},
    mapped_document::{DocumentEntity, MappedDocument, format_filler, format_offsets},
};
use crate::{
    names::{is_word_subset, normalize_words},
    premise::Premise,
    provenance::Provenance,
    slots::Slots,
};

/// The kinds of filler that get a search of their own. They are the subjects of slots or helper
/// relations. Countries are excluded, because they occur in too many documents.
const SEARCHED_FILLER_KINDS: [&str; 4] = ["person", "organization", "city", "state"];

/// The confidence of an alternate name. Coreference gives no probability for its clusters.
const ALTERNATE_NAME_CONFIDENCE: f64 = 0.5;

/// An entity to search for: the entity of a query, or one of its fillers.
pub(super) struct EntityQuery {
    pub name: String,
    kinds: Vec<String>,
    /// The normalized names that identify the entity, including `name`.
    aliases: BTreeSet<String>,
}

impl EntityQuery {
    pub fn new(name: &str, kinds: &[String]) -> Self {
        Self {
            name: name.to_owned(),
            kinds: kinds.to_vec(),
            aliases: generate_name_variants(name, kinds == ["person"]),
        }
    }

    pub fn iter_aliases(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().map(String::as_str)
    }

    pub fn has_alias(&self, name: &str) -> bool {
        self.aliases.contains(&normalize_words(name))
    }

    /// Adds `mention`, which corefers with the entity, if it would identify the entity elsewhere.
    pub fn add_alias_if_distinctive(&mut self, mention: &str) {
        if is_distinctive_alias(mention, &self.name, self.kinds == ["person"]) {
            self.aliases.insert(normalize_words(mention));
        }
    }

    /// Returns whether `entity` has one of the kinds, and a mention that is one of the aliases.
    pub fn matches_entity(&self, entity: &DocumentEntity) -> bool {
        entity
            .kind
            .as_ref()
            .is_some_and(|kind| self.kinds.contains(kind))
            && entity
                .mentions
                .iter()
                .any(|mention| self.has_alias(&mention.text))
    }

    /// Returns a query for each of this entity's fillers in `document` that has one of
    /// [`SEARCHED_FILLER_KINDS`].
    pub fn create_filler_queries(&self, document: &MappedDocument) -> Vec<Self> {
        let mut queries = Vec::new();
        for fill in &document.fills {
            let filler = &document.entities[fill.filler_index];
            if self.matches_entity(&document.entities[fill.subject_index])
                && let Some(kind) = &filler.kind
                && SEARCHED_FILLER_KINDS.contains(&kind.as_str())
            {
                queries.push(Self::new(&filler.name, std::slice::from_ref(kind)));
            }
        }
        queries
    }

    /// Returns an `alternate_names` premise for each distinct mention of `entity` that has a word
    /// outside this query's name.
    fn collect_alternate_names(
        &self,
        document_id: &str,
        entity: &DocumentEntity,
        slots: &Slots,
    ) -> Vec<Premise> {
        let is_alternate_names_slot = |name: &&str| {
            name.ends_with(":alternate_names") && slots.get_subject_kinds(name) == self.kinds
        };
        let Some(slot) = slots
            .iter()
            .map(|(name, _)| name)
            .find(is_alternate_names_slot)
        else {
            return Vec::new();
        };
        let normalized_name = normalize_words(&self.name);
        let name_mention = entity
            .mentions
            .iter()
            .find(|mention| normalize_words(&mention.text) == normalized_name);
        let mut distinct_names = BTreeSet::new();
        let mut premises = Vec::new();
        for mention in &entity.mentions {
            let normalized = normalize_words(&mention.text);
            if is_word_subset(&normalized, &normalized_name) || !distinct_names.insert(normalized) {
                continue;
            }
            let filler = format_filler(&mention.text);
            let premise = Premise::new(&self.name, slot, &filler, ALTERNATE_NAME_CONFIDENCE);
            premises.push(premise.with_provenance(Provenance {
                document_id: document_id.to_owned(),
                filler_offsets: format_offsets([mention]),
                entity_offsets: format_offsets(name_mention),
                justification_offsets: String::new(),
            }));
        }
        premises
    }
}

/// Returns the helper relations of `document`, its fills that involve one of `entity_queries`, and
/// the alternate names of `entity_queries[0]`, which is the entity of the query.
///
/// An entity that matches one of `entity_queries` takes that name, so that documents agree on it.
pub(super) fn collect_premises(
    document: &MappedDocument,
    entity_queries: &[EntityQuery],
    slots: &Slots,
) -> Vec<Premise> {
    let matched_queries: Vec<_> = document
        .entities
        .iter()
        .map(|entity| {
            entity_queries
                .iter()
                .find(|query| query.matches_entity(entity))
        })
        .collect();
    let get_name = |entity_index: usize| match matched_queries[entity_index] {
        Some(query) => &query.name,
        None => &document.entities[entity_index].name,
    };
    let mut premises = Vec::new();
    for fill in &document.fills {
        let is_relevant = slots.get(&fill.slot).is_none()
            || matched_queries[fill.subject_index].is_some()
            || matched_queries[fill.filler_index].is_some();
        let subject = get_name(fill.subject_index);
        let filler = get_name(fill.filler_index);
        if is_relevant && subject != filler {
            let premise = Premise::new(subject, &fill.slot, filler, fill.confidence);
            premises.push(premise.with_provenance(fill.provenance.clone()));
        }
    }
    let query_entity = &entity_queries[0];
    for entity in &document.entities {
        if query_entity.matches_entity(entity) {
            premises.extend(query_entity.collect_alternate_names(&document.id, entity, slots));
        }
    }
    premises
}
