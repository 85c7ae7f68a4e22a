//! Builds one PubTator document, line by line.

use std::ops::Range;

use super::identifiers::{build_entity_key, split_identifiers};
use crate::{
    Document, Entity, Label, Mention, ValidationWarnings, Vocabulary,
    io::corpus::validator::{CorpusValidator, OffsetMention},
    number,
    segment::{SegmentedText, compute_char_starts, convert_byte_span, segment_text},
};

pub(super) struct ArticleBuilder {
    pub id: String,
    /// The title, followed by the abstract once that is added.
    text: String,
    char_starts: Vec<usize>,
    has_abstract: bool,
    mentions: Vec<MentionRow>,
    relations: Vec<RelationRow>,
}

struct MentionRow {
    byte_span: Range<usize>,
    name: String,
    entity_type: String,
    /// The unparsed field, which may have several identifiers.
    identifiers: String,
}

struct RelationRow {
    relation: String,
    head_identifiers: String,
    tail_identifiers: String,
}

impl ArticleBuilder {
    pub fn new(id: &str, title: &str) -> Self {
        Self {
            id: id.to_owned(),
            text: title.to_owned(),
            char_starts: compute_char_starts(title),
            has_abstract: false,
            mentions: Vec::new(),
            relations: Vec::new(),
        }
    }

    pub fn add_abstract(&mut self, id: &str, text: &str) -> Result<(), String> {
        self.check_id(id)?;
        if std::mem::replace(&mut self.has_abstract, true) {
            return Err("a second abstract".to_owned());
        }
        // Offsets count one character between the title and the abstract. A line break also ends
        // the title's sentence.
        self.text = format!("{}\n{text}", self.text);
        self.char_starts = compute_char_starts(&self.text);
        Ok(())
    }

    /// Adds a mention or a relation. Later columns, such as BioRED's novelty, are ignored.
    pub fn add_row(&mut self, row: &str, validator: &mut CorpusValidator) -> Result<(), String> {
        let fields: Vec<&str> = row.trim_end().split('\t').collect();
        let has_offset = fields
            .get(1)
            .is_some_and(|field| number::parse_float(field).is_some());
        match fields[..] {
            [id, start, end, name, entity_type, ref rest @ ..] if has_offset => {
                self.check_id(id)?;
                let mention = OffsetMention {
                    title: &self.id,
                    name,
                    offsets: parse_offset(start)?..parse_offset(end)?,
                };
                let byte_span = validator.locate_mention(&mention, &self.text, &self.char_starts);
                self.mentions.extend(byte_span.map(|byte_span| MentionRow {
                    byte_span,
                    name: name.to_owned(),
                    entity_type: entity_type.trim().to_owned(),
                    identifiers: rest.first().copied().unwrap_or_default().to_owned(),
                }));
                Ok(())
            }
            [id, relation, head, tail, ..] if !has_offset && !relation.is_empty() => {
                self.check_id(id)?;
                self.relations.push(RelationRow {
                    relation: relation.trim().to_owned(),
                    head_identifiers: head.trim().to_owned(),
                    tail_identifiers: tail.trim().to_owned(),
                });
                Ok(())
            }
            _ => Err(
                "expected a mention (ID, start, end, text, type, identifier) or a \
                      relation (ID, type, two identifiers), with tabs between the fields"
                    .to_owned(),
            ),
        }
    }

    fn check_id(&self, id: &str) -> Result<(), String> {
        if id.trim() == self.id {
            return Ok(());
        }
        Err(format!(
            "this line is for document {id}, but does not follow that document's title line"
        ))
    }

    pub fn build(mut self, warnings: &mut ValidationWarnings) -> Document {
        self.mentions
            .sort_by_key(|row| (row.byte_span.start, row.byte_span.end));
        let byte_spans = Vec::from_iter(self.mentions.iter().map(|row| row.byte_span.clone()));
        let SegmentedText { words, word_starts } = segment_text(&self.text, &byte_spans);
        let entity_types = Vocabulary::from_iter(self.mentions.iter().map(|row| &row.entity_type));
        let has_identifiers = self
            .mentions
            .iter()
            .any(|row| !split_identifiers(&row.identifiers).is_empty());

        // The id of a key in this vocabulary is the index of its entity.
        let mut entity_keys = Vocabulary::default();
        let mut entities = Vec::new();
        for row in self.mentions {
            let identifiers = if has_identifiers {
                split_identifiers(&row.identifiers)
            } else {
                // Without entity linking, an entity is the mentions of one type and spelling.
                vec![format!("{}\t{}", row.entity_type, row.name.to_lowercase()).into()]
            };
            warnings.mentions_without_ids += usize::from(identifiers.is_empty());
            let mention = Mention {
                name: row.name,
                entity_type: row.entity_type,
                word_span: convert_byte_span(&word_starts, &row.byte_span),
                char_span: Some(convert_byte_span(&self.char_starts, &row.byte_span)),
            };
            for identifier in identifiers {
                let key = build_entity_key(&identifier, &mention.entity_type);
                let entity_index = entity_keys.intern(&key) as usize;
                entities.resize_with(entity_keys.len(), || Entity {
                    mentions: Vec::new(),
                });
                let mentions = &mut entities[entity_index].mentions;
                if mentions.last() != Some(&mention) {
                    mentions.push(mention.clone());
                }
            }
        }

        let mut labels = Vec::new();
        for row in &self.relations {
            let heads = resolve_argument(&row.head_identifiers, &entity_keys, &entity_types);
            let tails = resolve_argument(&row.tail_identifiers, &entity_keys, &entity_types);
            let is_resolved =
                |indices: &[Option<u32>]| !indices.is_empty() && !indices.contains(&None);
            warnings.labels_with_unknown_ids +=
                usize::from(!is_resolved(&heads) || !is_resolved(&tails));
            for &head in heads.iter().flatten() {
                labels.extend(tails.iter().flatten().map(|&tail| Label {
                    head: head as usize,
                    tail: tail as usize,
                    relation: row.relation.clone(),
                    evidence: Vec::new(),
                }));
            }
        }
        Document {
            title: self.id,
            words,
            entities,
            labels: Some(labels),
        }
    }
}

/// Returns the entity index of each identifier in `field`, one argument of a relation, or `None`
/// for an identifier that no mention has. PubTator3 prefixes the entity type, as in `Gene|673`.
fn resolve_argument(
    field: &str,
    entity_keys: &Vocabulary,
    entity_types: &Vocabulary,
) -> Vec<Option<u32>> {
    let is_type = |name: &str| entity_types.get_id(name).is_some() || name.ends_with("Mutation");
    let (entity_type, identifiers) = field
        .split_once('|')
        .filter(|(prefix, _)| is_type(prefix))
        .unwrap_or(("", field));
    // Without a type, a number identifies a taxon only if no other entity has it.
    let fallback_type = if entity_type.is_empty() {
        "Species"
    } else {
        entity_type
    };
    let find_entity = |identifier: &str| {
        let find_with_type = |name| entity_keys.get_id(&build_entity_key(identifier, name));
        find_with_type(entity_type).or_else(|| find_with_type(fallback_type))
    };
    split_identifiers(identifiers)
        .iter()
        .map(|identifier| find_entity(identifier))
        .collect()
}

fn parse_offset(field: &str) -> Result<usize, String> {
    let offset = number::parse_integer(field).and_then(|offset| offset.try_into().ok());
    offset.ok_or_else(|| format!("{field:?} is not an offset, a non-negative integer"))
}
