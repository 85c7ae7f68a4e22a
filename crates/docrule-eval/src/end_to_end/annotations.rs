//! The common representation of a gold document and an extraction.
//!
//! Mention offsets count only non-whitespace characters. A tokenized corpus and its raw text agree
//! on those, so the gold corpus needs no character offsets.

use std::ops::Range;

use docrule_data::{Document, Extraction, UndirectedRelations, is_no_relation};
use rustc_hash::{FxHashMap, FxHashSet};

/// The start and exclusive end of a mention, counted in non-whitespace characters.
type CharSpan = (usize, usize);
/// The head entity index, the relation name, and the tail entity index.
type IndexedFact<'a> = (usize, &'a str, usize);

/// The gold or predicted entities and facts of one document.
pub(super) struct Annotations<'a> {
    pub entities: Vec<AnnotatedEntity<'a>>,
    pub facts: FxHashSet<IndexedFact<'a>>,
    /// The facts of these relations are stored with their lower entity index first.
    undirected_relations: UndirectedRelations,
}

pub(super) struct AnnotatedEntity<'a> {
    pub entity_type: &'a str,
    /// The distinct mention spans, in ascending order.
    pub mentions: Vec<CharSpan>,
}

impl<'a> Annotations<'a> {
    pub fn from_document(
        document: &'a Document,
        undirected_relations: UndirectedRelations,
    ) -> Self {
        let word_lengths = document
            .words
            .iter()
            .map(|word| iter_non_whitespace_chars(word).count());
        let offsets = compute_prefix_sums(word_lengths);
        let entities = document.entities.iter().map(|entity| {
            let word_spans = entity
                .mentions
                .iter()
                .map(|mention| mention.word_span.clone());
            AnnotatedEntity {
                entity_type: entity.entity_type(),
                mentions: convert_spans(&offsets, word_spans),
            }
        });
        let facts = document
            .facts()
            .iter()
            .map(|label| (label.head, label.relation.as_str(), label.tail));
        Self::new(entities.collect(), facts, undirected_relations)
    }

    pub fn from_extraction(
        extraction: &'a Extraction,
        undirected_relations: UndirectedRelations,
    ) -> Self {
        let char_lengths = extraction
            .text
            .chars()
            .map(|character| usize::from(!character.is_whitespace()));
        let offsets = compute_prefix_sums(char_lengths);
        let entities = extraction.entities.iter().map(|entity| {
            let char_spans = entity.mentions.iter().map(|mention| mention.char_span());
            AnnotatedEntity {
                entity_type: &entity.entity_type,
                mentions: convert_spans(&offsets, char_spans),
            }
        });
        let facts = extraction
            .facts
            .iter()
            .map(|fact| (fact.head, fact.relation.as_str(), fact.tail));
        Self::new(entities.collect(), facts, undirected_relations)
    }

    fn new(
        entities: Vec<AnnotatedEntity<'a>>,
        facts: impl Iterator<Item = IndexedFact<'a>>,
        undirected_relations: UndirectedRelations,
    ) -> Self {
        let facts = facts
            .filter(|(_, relation, _)| !is_no_relation(relation))
            .map(|fact| canonicalize_fact(fact, undirected_relations));
        Self {
            entities,
            facts: facts.collect(),
            undirected_relations,
        }
    }

    /// Maps each mention span to the indices of the entities that have it, in ascending order.
    pub fn index_entities_by_mention(&self) -> FxHashMap<CharSpan, Vec<usize>> {
        let mut entities_by_mention = FxHashMap::<_, Vec<_>>::default();
        for (index, entity) in self.entities.iter().enumerate() {
            for &span in &entity.mentions {
                entities_by_mention.entry(span).or_default().push(index);
            }
        }
        entities_by_mention
    }

    /// Counts the facts that are in `gold` after `gold_indices` has mapped their entity indices.
    pub fn count_correct_facts(
        &self,
        gold: &Annotations,
        gold_indices: &FxHashMap<usize, usize>,
    ) -> usize {
        let mapped_facts = self.facts.iter().filter_map(|(head, relation, tail)| {
            Some((
                *gold_indices.get(head)?,
                *relation,
                *gold_indices.get(tail)?,
            ))
        });
        mapped_facts
            .map(|fact| canonicalize_fact(fact, gold.undirected_relations))
            .filter(|fact| gold.facts.contains(fact))
            .count()
    }
}

pub(super) fn iter_non_whitespace_chars(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| !character.is_whitespace())
}

fn canonicalize_fact(
    fact: IndexedFact<'_>,
    undirected_relations: UndirectedRelations,
) -> IndexedFact<'_> {
    let (head, relation, tail) = fact;
    if head > tail && undirected_relations.contains(relation) {
        (tail, relation, head)
    } else {
        fact
    }
}

/// Returns 0, followed by the running totals of `lengths`.
fn compute_prefix_sums(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let sums = lengths.scan(0, |sum, length| {
        *sum += length;
        Some(*sum)
    });
    [0].into_iter().chain(sums).collect()
}

/// Converts `spans` of indices into `offsets` to sorted, distinct character spans. An index past
/// the end of `offsets` is clamped.
fn convert_spans(offsets: &[usize], spans: impl Iterator<Item = Range<usize>>) -> Vec<CharSpan> {
    let get_offset = |index: usize| offsets[index.min(offsets.len() - 1)];
    let mut char_spans: Vec<_> = spans
        .map(|span| (get_offset(span.start), get_offset(span.end)))
        .collect();
    char_spans.sort_unstable();
    char_spans.dedup();
    char_spans
}
