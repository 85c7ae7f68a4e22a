//! Groups the spans of one DyGIE document into entities.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::annotation::InclusiveSpan;
use crate::{Entity, Mention, UnionFind, Words, io::corpus::validator::CorpusValidator};

/// SciERC's type for pronouns and for nouns such as "approach".
const GENERIC_TYPE: &str = "Generic";
/// The type of an entity that has no span in `ner`.
const DEFAULT_TYPE: &str = "entity";

/// Collects the distinct spans of `ner`, `clusters` and `relations`.
#[derive(Default)]
pub(super) struct EntityBuilder {
    /// The spans in text order, which determines the order of entities and of mentions.
    spans: BTreeMap<InclusiveSpan, SpanEntry>,
    coreference: UnionFind,
}

struct SpanEntry {
    /// The span's element in [`EntityBuilder::coreference`].
    element: usize,
    /// The span's distinct labels in `ner`. Each gives a mention.
    entity_types: Vec<String>,
}

/// The entities of a document, and the entity of each span.
#[derive(Default)]
pub(super) struct ResolvedEntities {
    pub(super) entities: Vec<Entity>,
    entity_indices: FxHashMap<InclusiveSpan, usize>,
}

impl ResolvedEntities {
    /// Returns the index of the entity of `span`, or `None` if that entity has no valid span.
    pub(super) fn get_entity_index(&self, span: InclusiveSpan) -> Option<usize> {
        self.entity_indices.get(&span).copied()
    }
}

impl EntityBuilder {
    pub(super) fn add_span(&mut self, span: InclusiveSpan) {
        self.intern_span(span);
    }

    pub(super) fn add_typed_span(&mut self, span: InclusiveSpan, entity_type: String) {
        let entity_types = &mut self.intern_span(span).entity_types;
        if !entity_type.is_empty() && !entity_types.contains(&entity_type) {
            entity_types.push(entity_type);
        }
    }

    /// Merges `spans` into one entity. Clusters that share a span become one entity too.
    pub(super) fn add_cluster(&mut self, spans: &[InclusiveSpan]) {
        let mut first_element = None;
        for &span in spans {
            let element = self.intern_span(span).element;
            self.coreference
                .union(*first_element.get_or_insert(element), element);
        }
    }

    fn intern_span(&mut self, span: InclusiveSpan) -> &mut SpanEntry {
        self.spans.entry(span).or_insert_with(|| SpanEntry {
            element: self.coreference.add_element(),
            entity_types: Vec::new(),
        })
    }

    /// Builds the entities of the document named `title`. Invalid spans, and entities that have no
    /// other span, are dropped and counted in `validator`.
    pub(super) fn build_entities(
        self,
        title: &str,
        words: &Words,
        validator: &mut CorpusValidator,
    ) -> ResolvedEntities {
        let roots = self.coreference.into_roots();
        let mut group_indices = vec![None; roots.len()];
        let mut groups: Vec<Vec<_>> = Vec::new();
        for (span, entry) in self.spans {
            let group_index = *group_indices[roots[entry.element]].get_or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[group_index].push((span, entry.entity_types));
        }

        let mut resolved = ResolvedEntities::default();
        for group in groups {
            let mentions: Vec<_> = group
                .iter()
                .flat_map(|(span, types)| build_mentions(*span, types, title, words, validator))
                .collect();
            if mentions.is_empty() {
                validator.warnings.entities_without_mentions += 1;
                continue;
            }
            let entity_index = resolved.entities.len();
            let entries = group.iter().map(|&(span, _)| (span, entity_index));
            resolved.entity_indices.extend(entries);
            resolved.entities.push(build_entity(mentions));
        }
        resolved
    }
}

/// Builds a mention of `span` for each of `entity_types`, or one with an empty type if there is
/// none. The result is empty if `span` is invalid.
fn build_mentions(
    span: InclusiveSpan,
    entity_types: &[String],
    title: &str,
    words: &Words,
    validator: &mut CorpusValidator,
) -> Vec<Mention> {
    let Some(word_span) = span.to_word_span(words) else {
        validator.record_invalid_span(|| {
            format!(
                "in {title:?}, [{}, {}] is not a span of the document's {} words",
                span.start,
                span.end,
                words.len()
            )
        });
        return Vec::new();
    };
    validator.record_match();
    let crosses_sentences =
        words.get_sentence_index(span.start) != words.get_sentence_index(span.end);
    validator.warnings.mentions_across_sentences += usize::from(crosses_sentences);
    let create_mention = |entity_type: String| Mention {
        name: words.join_span(&word_span),
        entity_type,
        word_span: word_span.clone(),
        char_span: None,
    };
    if entity_types.is_empty() {
        return vec![create_mention(String::new())];
    }
    entity_types.iter().cloned().map(create_mention).collect()
}

/// Builds an entity from its non-empty `mentions`, which are in text order.
///
/// The first mention gives an entity its name and type, so the earliest one with a specific type
/// moves to the front, or else the earliest generic one. Mentions with an empty type take its type.
fn build_entity(mut mentions: Vec<Mention>) -> Entity {
    let rank_type = |&index: &usize| match mentions[index].entity_type.as_str() {
        "" => 2,
        GENERIC_TYPE => 1,
        _ => 0,
    };
    let representative_index = (0..mentions.len()).min_by_key(rank_type).unwrap_or(0);
    mentions[..=representative_index].rotate_right(1);
    let entity_type = match mentions[0].entity_type.as_str() {
        "" => DEFAULT_TYPE.to_owned(),
        entity_type => entity_type.to_owned(),
    };
    for mention in &mut mentions {
        if mention.entity_type.is_empty() {
            mention.entity_type.clone_from(&entity_type);
        }
    }
    Entity { mentions }
}
