//! The numeric form of a fact.

use docrule_data::{Document, Vocabulary};

/// A fact as `[head entity index, relation id, tail entity index]`.
pub(crate) type FactIds = [u32; 3];

/// Iterates over the labels of `document` whose relation is in `relations`.
pub(crate) fn iter_gold_facts(
    document: &Document,
    relations: &Vocabulary,
) -> impl Iterator<Item = FactIds> {
    document.facts().iter().filter_map(|label| {
        let relation = relations.get_id(&label.relation)?;
        Some([label.head as u32, relation, label.tail as u32])
    })
}
