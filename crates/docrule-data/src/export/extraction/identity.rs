//! Decides which entities of different texts are one node of an exported graph.

use crate::ExtractedEntity;

/// An entity id that is a smaller number may be the entity's index within one text.
const MIN_GLOBAL_NUMERIC_ID: u64 = 1000;
/// The prefixes that annotation tools and scripts write before an index, as in `T1` or `entity_2`.
const INDEX_PREFIXES: [&str; 9] = [
    "", "c", "cluster", "e", "ent", "entity", "m", "mention", "t",
];

/// Entities of different texts are one node of a graph if their identities are equal.
#[derive(Debug)]
pub(super) enum EntityIdentity<'a> {
    /// The entity has an id that is valid across texts.
    Id(&'a str),
    /// The entity has no such id.
    Name {
        entity_type: &'a str,
        name: &'a str,
        /// An id that is local to the text. It distinguishes entities with the same name.
        index: Option<&'a str>,
    },
}

impl<'a> EntityIdentity<'a> {
    pub fn new(entity: &'a ExtractedEntity) -> Self {
        match entity.id.as_deref().filter(|id| !id.is_empty()) {
            Some(id) if !is_index(id) => Self::Id(id),
            index => Self::Name {
                entity_type: &entity.entity_type,
                name: &entity.name,
                index,
            },
        }
    }
}

/// Returns whether `id` may be an index within its text, which denotes another entity in the next.
fn is_index(id: &str) -> bool {
    if id.len() == 1 {
        return true;
    }
    let prefix = id.trim_end_matches(|character: char| character.is_ascii_digit());
    let number = id[prefix.len()..].parse::<u64>();
    let prefix = prefix.trim_end_matches(['_', '-', ' ', '#']);
    let has_index_prefix = INDEX_PREFIXES
        .iter()
        .any(|index_prefix| index_prefix.eq_ignore_ascii_case(prefix));
    has_index_prefix && number.is_ok_and(|number| number < MIN_GLOBAL_NUMERIC_ID)
}

#[cfg(test)]
mod tests {
    use super::is_index;

    #[test]
    fn only_small_numbers_with_a_generic_prefix_are_indices() {
        for id in ["0", "999", "A", "T1", "e12", "entity_3", "Cluster-7"] {
            assert!(is_index(id), "{id}");
        }
        for id in [
            "1000",
            "Q1",
            "T1000",
            "MESH:D003",
            "customer-7",
            "ent",
            "é1",
        ] {
            assert!(!is_index(id), "{id}");
        }
    }
}
