//! Counts the defects of a corpus that do not prevent reading it.

use std::{collections::hash_map::Entry, fmt};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Document, Label, is_no_relation, text::normalize::normalize_unicode_in_place};

/// The number of items of each kind that were merged, dropped or kept with a defect while a corpus
/// was read. [`Display`](fmt::Display) formats the non-zero counts as one line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
// Stored statistics may lack some of the counts.
#[serde(default)]
pub struct ValidationWarnings {
    /// Labels that repeat an earlier one. Their evidence is merged into it.
    pub duplicate_labels: usize,
    /// Labels whose head is their tail. They are dropped.
    pub self_loops: usize,
    /// Labels such as `NA`, which state that no relation holds. They are dropped.
    pub no_relation_labels: usize,
    /// Evidence entries that name no sentence of their document. They are dropped.
    pub evidence_out_of_range: usize,
    /// Mentions that end in a later sentence than they begin in. They are kept.
    pub mentions_across_sentences: usize,
    /// Mentions whose name differs from the text at their position. They are kept.
    pub mentions_with_other_text: usize,
    /// Mentions whose span is empty or outside the text. They are dropped, except that in DocRED's
    /// format an entity without a valid mention keeps its first, at the nearest word.
    pub mentions_with_invalid_span: usize,
    /// Concepts of DWIE's native format that the text never mentions, and entities of DyGIE's
    /// format without a valid span. They are dropped.
    pub entities_without_mentions: usize,
    /// Relations of the entities in `entities_without_mentions`. They are dropped.
    pub labels_without_mentions: usize,
    /// PubTator's mentions without an identifier, in a document where others have one. They are
    /// dropped.
    pub mentions_without_ids: usize,
    /// PubTator's relations that name an identifier which no mention has. They are dropped.
    pub labels_with_unknown_ids: usize,
    /// Documents that mention no entity. They are kept.
    pub documents_without_entities: usize,
    /// Documents with the title of an earlier one. They are kept, but cannot be scored.
    pub duplicate_titles: usize,
    /// Entries of a corpus directory that are not in its format. They are not read.
    pub files_not_read: usize,
}

impl ValidationWarnings {
    /// Returns whether every count is zero.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Removes negative labels, self-loops, duplicate labels and out-of-range evidence from
    /// `document`, and counts them. The remaining labels keep their order.
    pub(crate) fn clean_document(&mut self, document: &mut Document) {
        self.documents_without_entities += usize::from(document.entities.is_empty());
        let Some(labels) = &mut document.labels else {
            return;
        };
        let sentence_count = document.words.sentences().len();
        self.no_relation_labels += labels
            .extract_if(.., |label| is_no_relation(&label.relation))
            .count();
        for label in labels.iter_mut() {
            normalize_unicode_in_place(&mut label.relation);
            let initial_count = label.evidence.len();
            label.evidence.retain(|&sentence| sentence < sentence_count);
            self.evidence_out_of_range += initial_count - label.evidence.len();
        }
        self.self_loops += labels
            .extract_if(.., |label| label.head == label.tail)
            .count();
        self.duplicate_labels += merge_duplicate_labels(labels);
    }
}

/// Merges the evidence of each duplicate into the first equal label, removes the duplicates, and
/// returns their number.
fn merge_duplicate_labels(labels: &mut Vec<Label>) -> usize {
    let mut first_indices = FxHashMap::with_capacity_and_hasher(labels.len(), Default::default());
    // The index of each duplicate, with the index of the first equal label.
    let mut duplicates = Vec::new();
    for (index, label) in labels.iter().enumerate() {
        match first_indices.entry((label.head, label.tail, &label.relation)) {
            Entry::Occupied(entry) => duplicates.push((index, *entry.get())),
            Entry::Vacant(entry) => _ = entry.insert(index),
        }
    }
    for &(duplicate, first) in &duplicates {
        for sentence in std::mem::take(&mut labels[duplicate].evidence) {
            if !labels[first].evidence.contains(&sentence) {
                labels[first].evidence.push(sentence);
            }
        }
    }
    let mut duplicate_indices = duplicates.iter().map(|&(index, _)| index).peekable();
    let mut index = 0;
    labels.retain(|_| {
        let is_duplicate = duplicate_indices.next_if_eq(&index).is_some();
        index += 1;
        !is_duplicate
    });
    duplicates.len()
}

impl fmt::Display for ValidationWarnings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return formatter.write_str("none");
        }
        let counts = [
            (self.duplicate_labels, "duplicate label", "merged"),
            (self.self_loops, "self-loop", "dropped"),
            (
                self.no_relation_labels,
                "label",
                "meaning no relation dropped",
            ),
            (
                self.evidence_out_of_range,
                "evidence number",
                "out of range dropped",
            ),
            (
                self.mentions_across_sentences,
                "mention",
                "across sentences kept",
            ),
            (
                self.mentions_with_other_text,
                "mention",
                "whose name differs from the text kept",
            ),
            (
                self.mentions_with_invalid_span,
                "mention",
                "with an invalid span dropped or moved",
            ),
            (
                self.entities_without_mentions,
                "concept",
                "without a mention dropped",
            ),
            (
                self.labels_without_mentions,
                "label",
                "of such concepts dropped",
            ),
            (
                self.mentions_without_ids,
                "mention",
                "without an identifier dropped",
            ),
            (
                self.labels_with_unknown_ids,
                "relation",
                "of an unmentioned identifier dropped",
            ),
            (
                self.documents_without_entities,
                "document",
                "without entities kept",
            ),
            (
                self.duplicate_titles,
                "document",
                "with a repeated title kept",
            ),
            (self.files_not_read, "file", "of another format not read"),
        ];
        let mut separator = "";
        for (count, noun, outcome) in counts {
            if count > 0 {
                let plural_suffix = if count == 1 { "" } else { "s" };
                write!(
                    formatter,
                    "{separator}{count} {noun}{plural_suffix} {outcome}"
                )?;
                separator = ", ";
            }
        }
        Ok(())
    }
}
