//! The extraction of one document, converted to slots.

use docrule_data::{Extraction, TextSpan, collapse_whitespace};
use html_escape::decode_html_entities;

use crate::{
    provenance::{MAX_SPANS_PER_COLUMN, Provenance},
    setup::Setup,
    type_filter::MappedFact,
};

/// An extraction after the relation mapping and the type filter. It does not keep the text.
#[derive(Debug, Default)]
pub(super) struct MappedDocument {
    pub id: String,
    pub entities: Vec<DocumentEntity>,
    pub fills: Vec<DocumentFill>,
}

#[derive(Debug)]
pub(super) struct DocumentEntity {
    pub name: String,
    /// The kind that the mapping assigned, or `None` if it does not cover the entity's type.
    pub kind: Option<String>,
    pub mentions: Vec<TextSpan>,
}

/// A slot or helper relation between two of [`MappedDocument::entities`].
#[derive(Debug)]
pub(super) struct DocumentFill {
    pub subject_index: usize,
    pub slot: String,
    pub filler_index: usize,
    pub confidence: f64,
    pub provenance: Provenance,
}

impl MappedDocument {
    pub fn new(id: &str, extraction: Extraction, setup: &Setup) -> Self {
        let typed_names: Vec<_> = extraction
            .entities
            .iter()
            .map(|entity| (entity.name.as_str(), entity.entity_type.as_str()))
            .collect();
        let triples: Vec<_> = extraction
            .facts
            .iter()
            .map(|fact| (fact.head, fact.relation.as_str(), fact.tail))
            .collect();
        let mapped_facts = setup
            .relation_mapping
            .map_facts(&typed_names, &triples, setup);
        let fills = mapped_facts
            .fills
            .iter()
            .map(|mapped_fact| DocumentFill::new(id, &extraction, mapped_fact))
            .collect();
        let entities = extraction
            .entities
            .into_iter()
            .zip(mapped_facts.entity_kinds)
            .map(|(entity, kind)| DocumentEntity {
                name: format_filler(&entity.name),
                kind: kind.map(str::to_owned),
                mentions: entity.mentions,
            })
            .collect();
        Self {
            id: id.to_owned(),
            entities,
            fills,
        }
    }
}

impl DocumentFill {
    fn new(document_id: &str, extraction: &Extraction, mapped_fact: &MappedFact) -> Self {
        let fact = &extraction.facts[mapped_fact.fact_index];
        let mut subject_mention = &fact.head_mention;
        let mut filler_mention = &fact.tail_mention;
        if mapped_fact.subject_index != fact.head {
            std::mem::swap(&mut subject_mention, &mut filler_mention);
        }
        // The filler is the entity's full name. If the fact uses another mention, both are cited.
        let filler = &extraction.entities[mapped_fact.filler_index];
        let full_name_mention = filler
            .mentions
            .iter()
            .find(|mention| mention.text == filler.name)
            .filter(|_| filler_mention.text != filler.name);
        Self {
            subject_index: mapped_fact.subject_index,
            slot: mapped_fact.slot.to_owned(),
            filler_index: mapped_fact.filler_index,
            confidence: fact.probability.into(),
            provenance: Provenance {
                document_id: document_id.to_owned(),
                filler_offsets: format_offsets(
                    [filler_mention].into_iter().chain(full_name_mention),
                ),
                entity_offsets: format_offsets([subject_mention]),
                justification_offsets: format_offsets(&fact.sentences),
            },
        }
    }
}

/// Formats the first two of `spans` as a column of [`Provenance`], with inclusive ends.
pub(super) fn format_offsets<'a>(spans: impl IntoIterator<Item = &'a TextSpan>) -> String {
    let formatted_spans: Vec<_> = spans
        .into_iter()
        .take(MAX_SPANS_PER_COLUMN)
        .map(|span| format!("{}-{}", span.start, span.end.saturating_sub(1)))
        .collect();
    formatted_spans.join(",")
}

/// Decodes the HTML entities in `name` and collapses its whitespace. The document's text keeps its
/// entities encoded, because offsets count their characters.
pub(super) fn format_filler(name: &str) -> String {
    collapse_whitespace(&decode_html_entities(name))
}
