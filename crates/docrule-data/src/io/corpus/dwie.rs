//! DWIE's native format: raw text, with mentions as character offsets.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::validator::{CorpusValidator, DocumentRecord, OffsetMention};
use crate::{
    Document, Entity, Label, Mention,
    segment::{SegmentedText, compute_char_starts, convert_byte_span, segment_text},
};

/// The tags that the relation extraction benchmark uses as entity types. A concept with several
/// takes the first in this list, and a concept with none takes `type::other`.
const ENTITY_TYPES: [&str; 10] = [
    "type::other",
    "type::person",
    "type::organization",
    "type::location",
    "type::misc",
    "type::event",
    "type::ethnicity",
    "type::time",
    "type::money",
    "type::role",
];

#[derive(Deserialize)]
pub(super) struct Article {
    id: String,
    /// The text. DWIE's repository lacks it until its download script has run.
    content: String,
    mentions: Vec<MentionRecord>,
    concepts: Vec<Concept>,
    relations: Option<Vec<Relation>>,
}

#[derive(Deserialize)]
struct MentionRecord {
    begin: usize,
    end: usize,
    text: String,
    #[serde(rename = "concept")]
    concept_id: usize,
}

/// DWIE's term for an entity. Some concepts have no mention.
#[derive(Deserialize)]
struct Concept {
    #[serde(rename = "concept")]
    id: usize,
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Relation {
    #[serde(rename = "s")]
    head_id: usize,
    #[serde(rename = "p")]
    name: String,
    #[serde(rename = "o")]
    tail_id: usize,
}

impl DocumentRecord for Article {
    fn into_document(self, validator: &mut CorpusValidator) -> Result<Document, String> {
        let char_starts = compute_char_starts(&self.content);
        let mut records = Vec::new();
        let mut byte_spans = Vec::new();
        for record in self.mentions {
            let mention = OffsetMention {
                title: &self.id,
                name: &record.text,
                offsets: record.begin..record.end,
            };
            if let Some(span) = validator.locate_mention(&mention, &self.content, &char_starts) {
                records.push(record);
                byte_spans.push(span);
            }
        }
        let SegmentedText { words, word_starts } = segment_text(&self.content, &byte_spans);

        // The entity type and the mentions of each concept id.
        let mut concepts: FxHashMap<usize, (&str, Vec<Mention>)> = self
            .concepts
            .iter()
            .map(|concept| (concept.id, (concept.find_entity_type(), Vec::new())))
            .collect();
        let describe_unknown = |id| format!("concept {id} is used but not listed in `concepts`");
        for (record, byte_span) in records.into_iter().zip(byte_spans) {
            let (entity_type, mentions) = concepts
                .get_mut(&record.concept_id)
                .ok_or_else(|| describe_unknown(record.concept_id))?;
            mentions.push(Mention {
                name: record.text,
                entity_type: (*entity_type).to_owned(),
                word_span: convert_byte_span(&word_starts, &byte_span),
                char_span: Some(convert_byte_span(&char_starts, &byte_span)),
            });
        }

        let mut entities = Vec::new();
        let mut entity_indices = FxHashMap::default();
        for &Concept { id, .. } in &self.concepts {
            let (_, mentions) = concepts
                .remove(&id)
                .ok_or_else(|| format!("concept {id} is listed twice"))?;
            entity_indices.insert(id, (!mentions.is_empty()).then_some(entities.len()));
            if mentions.is_empty() {
                validator.warnings.entities_without_mentions += 1;
            } else {
                entities.push(Entity { mentions });
            }
        }

        let get_entity_index = |id| entity_indices.get(&id).ok_or_else(|| describe_unknown(id));
        let is_labelled = self.relations.is_some();
        let mut labels = Vec::new();
        for relation in self.relations.into_iter().flatten() {
            let head = *get_entity_index(relation.head_id)?;
            let tail = *get_entity_index(relation.tail_id)?;
            match head.zip(tail) {
                Some((head, tail)) => labels.push(Label {
                    head,
                    tail,
                    relation: relation.name,
                    evidence: Vec::new(),
                }),
                None => validator.warnings.labels_without_mentions += 1,
            }
        }
        Ok(Document {
            title: self.id,
            words,
            entities,
            labels: is_labelled.then_some(labels),
        })
    }
}

impl Concept {
    fn find_entity_type(&self) -> &'static str {
        let has_tag = |name: &&str| self.tags.iter().flatten().any(|tag| tag == name);
        let entity_type = ENTITY_TYPES.into_iter().find(has_tag);
        entity_type.unwrap_or(ENTITY_TYPES[0])
    }
}
