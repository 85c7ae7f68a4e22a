//! DyGIE's format, which SciERC uses: sentences of words, with document-level spans.
//!
//! DyGIE++ specifies it in `doc/data.md` of <https://github.com/dwadden/dygiepp>. Its relations
//! link mentions, so they are mapped to the entities that the coreference clusters define.

mod annotation;
mod entities;

use serde::{Deserialize, de::IgnoredAny};

use self::{
    annotation::{Annotation, InclusiveSpan},
    entities::{EntityBuilder, ResolvedEntities},
};
use super::validator::{CorpusValidator, DocumentRecord};
use crate::{Document, Label, ValidationWarnings, Words};

const POSITION_HINT: &str = "which must count from 0 across the document and include their end";

/// The keys that distinguish a record in DyGIE's format from one in DocRED's.
#[derive(Deserialize)]
pub(super) struct FormatKeys {
    doc_key: Option<IgnoredAny>,
    sentences: Option<IgnoredAny>,
    #[serde(rename = "vertexSet")]
    vertex_set: Option<IgnoredAny>,
}

impl FormatKeys {
    /// Returns whether the record is DyGIE's. A DocRED record may have DyGIE's keys as extra ones.
    pub(super) fn is_dygie(&self) -> bool {
        self.vertex_set.is_none() && (self.doc_key.is_some() || self.sentences.is_some())
    }
}

#[derive(Deserialize)]
pub(super) struct Record {
    #[serde(rename = "doc_key")]
    title: String,
    #[serde(rename = "sentences")]
    words: Words,
    /// The typed mentions of each sentence.
    ner: Option<Vec<Vec<Annotation<1>>>>,
    /// The relations of each sentence, or `None` if the document is unlabelled.
    relations: Option<Vec<Vec<Annotation<2>>>>,
    /// The spans of each coreference cluster.
    clusters: Option<Vec<Vec<InclusiveSpan>>>,
}

impl DocumentRecord for Record {
    fn into_document(self, validator: &mut CorpusValidator) -> Result<Document, String> {
        let Self {
            title,
            words,
            ner,
            relations,
            clusters,
        } = self;
        let is_labelled = relations.is_some();
        let ner = ner.unwrap_or_default();
        let relations = relations.unwrap_or_default();
        let add_context = |cause: String| format!("in {title:?}, {cause}");
        validate_sentence_lists("ner", &ner, &words).map_err(add_context)?;
        validate_sentence_lists("relations", &relations, &words).map_err(add_context)?;

        let mut builder = EntityBuilder::default();
        for Annotation { spans, label } in ner.into_iter().flatten() {
            builder.add_typed_span(spans[0], label);
        }
        for cluster in clusters.iter().flatten() {
            builder.add_cluster(cluster);
        }
        for &span in relations.iter().flatten().flat_map(|entry| &entry.spans) {
            builder.add_span(span);
        }
        validator.position_hint = Some(POSITION_HINT);
        let resolved = builder.build_entities(&title, &words, validator);
        let labels = build_labels(relations, &resolved, &words, &mut validator.warnings)
            .map_err(add_context)?;
        Ok(Document {
            title,
            words,
            entities: resolved.entities,
            labels: is_labelled.then_some(labels),
        })
    }
}

/// Checks that `lists`, the value of `key`, is empty or has one list for each sentence, and that
/// each annotation has a span that starts in its sentence.
///
/// The format repeats no mention's text, so this is the only check that detects indices which are
/// relative to a sentence.
fn validate_sentence_lists<const SPAN_COUNT: usize>(
    key: &str,
    lists: &[Vec<Annotation<SPAN_COUNT>>],
    words: &Words,
) -> Result<(), String> {
    let sentence_count = words.sentences().len();
    if !lists.is_empty() && lists.len() != sentence_count {
        return Err(format!(
            "`{key}` must have one list for each sentence, but its length is {} and that of \
             `sentences` is {sentence_count}",
            lists.len()
        ));
    }
    for (sentence_index, (annotations, sentence)) in lists.iter().zip(words.sentences()).enumerate()
    {
        for annotation in annotations {
            let mut spans = annotation.spans.iter();
            if !spans.any(|span| sentence.contains(&span.start)) {
                return Err(format!(
                    "`{key}` lists {annotation} for sentence {sentence_index}, which starts at \
                     word {} and has length {}; check the positions, {POSITION_HINT}",
                    sentence.start,
                    sentence.len()
                ));
            }
        }
    }
    Ok(())
}

/// Converts `relations` between spans to labels between entities. The evidence of a label is the
/// sentences in which its two spans start.
fn build_labels(
    relations: Vec<Vec<Annotation<2>>>,
    resolved: &ResolvedEntities,
    words: &Words,
    warnings: &mut ValidationWarnings,
) -> Result<Vec<Label>, String> {
    let mut labels = Vec::new();
    for relation in relations.into_iter().flatten() {
        if relation.label.is_empty() {
            return Err(format!("the relation {relation} has an empty label"));
        }
        let entity_indices = relation.spans.map(|span| resolved.get_entity_index(span));
        let [Some(head), Some(tail)] = entity_indices else {
            warnings.labels_without_mentions += 1;
            continue;
        };
        let sentence_indices = relation
            .spans
            .map(|span| words.get_sentence_index(span.start));
        let mut evidence = Vec::from(sentence_indices);
        evidence.sort_unstable();
        evidence.dedup();
        labels.push(Label {
            head,
            tail,
            relation: relation.label,
            evidence,
        });
    }
    Ok(labels)
}
