//! An index of the gold corpus for scoring, which retains none of the documents' text.

use std::{iter, ops::Range};

use docrule_data::{Document, Entity, Mention, UndirectedRelations, Vocabulary, is_no_relation};
use rustc_hash::FxHashMap;

use crate::error::Error;

/// A fact as `[head, relation, tail]` ids. Entity ids are unique across the corpus.
pub(crate) type FactIds = [u32; 3];
/// The ids of a mention name of the head, the relation, and a mention name of the tail.
type NameTriple = [u32; 3];

#[derive(Debug, Clone, Default)]
pub(crate) struct GoldIndex {
    /// The entity ids of each document, by title.
    pub entity_ranges: FxHashMap<Box<str>, Range<u32>>,
    pub relations: Vocabulary,
    /// The facts of these relations are stored with their lower entity id first.
    pub undirected_relations: UndirectedRelations,
    /// Each gold fact, and whether it also occurs in the training documents.
    pub facts: FxHashMap<FactIds, bool>,
    /// The sorted `(fact, sentence index)` pairs. It is empty unless `has_real_evidence` is true.
    pub evidence: Vec<(FactIds, u32)>,
    /// Whether a document with sentence boundaries has evidence. If every document is a single
    /// sentence, the evidence lists are only placeholders.
    has_real_evidence: bool,
    /// The id in `type_names` of each entity's type.
    pub type_ids: Vec<u32>,
    pub type_names: Vocabulary,
    /// The sorted `(entity, sentence index)` pairs of the sentences in which each mention starts.
    mention_sentences: Vec<(u32, u32)>,
    /// The mention names of the entities that occur in a fact.
    mention_names: Vocabulary,
    /// The name triples of each fact, sorted. The fact becomes `None` once a training document has
    /// matched that name triple.
    name_triples: Vec<(NameTriple, Option<FactIds>)>,
}

impl GoldIndex {
    pub fn add_document(&mut self, document: &Document) -> Result<(), Error> {
        let title = document.title.as_str();
        let Some(labels) = &document.labels else {
            let title = title.to_owned();
            return Err(Error::Unlabelled { title });
        };
        if self.entity_ranges.contains_key(title) {
            let title = title.to_owned();
            return Err(Error::DuplicateTitle { title });
        }
        let first_entity = self.type_ids.len() as u32;
        self.add_entities(document);
        self.entity_ranges
            .insert(title.into(), first_entity..self.type_ids.len() as u32);

        let name_ids = collect_name_ids(document, |name| Some(self.mention_names.intern(name)));
        for label in labels {
            if is_no_relation(&label.relation) {
                continue;
            }
            let relation_id = self.relations.intern(&label.relation);
            let fact = [
                first_entity + label.head as u32,
                relation_id,
                first_entity + label.tail as u32,
            ];
            self.facts.insert(fact, false);
            self.has_real_evidence |= document.has_sentences() && !label.evidence.is_empty();
            self.evidence
                .extend(label.evidence.iter().map(|&index| (fact, index as u32)));
            let triples =
                iter_name_triples(&name_ids[label.head], relation_id, &name_ids[label.tail]);
            self.name_triples
                .extend(triples.map(|triple| (triple, Some(fact))));
        }
        Ok(())
    }

    /// Validates the index and sorts its lists, after the last document was added.
    pub fn finalize(mut self) -> Result<Self, Error> {
        if self.facts.is_empty() {
            return Err(Error::NoFacts {
                document_count: self.entity_ranges.len(),
            });
        }
        self.undirected_relations = UndirectedRelations::from_gold_relations(self.relations.iter());
        if self.undirected_relations != UndirectedRelations::None {
            self.merge_directions();
        }
        if !self.has_real_evidence {
            self.evidence = Vec::new();
        }
        self.evidence.sort_unstable();
        self.evidence.dedup();
        self.name_triples
            .sort_unstable_by_key(|&(triple, _)| triple);
        Ok(self)
    }

    /// Returns the key under which `fact` is stored if it is a gold fact. `relations` has the name
    /// of its relation, which may be absent from the gold corpus.
    pub fn canonicalize_fact(&self, fact: FactIds, relations: &Vocabulary) -> FactIds {
        let [head, relation_id, tail] = fact;
        if head > tail && self.is_undirected(relation_id, relations) {
            [tail, relation_id, head]
        } else {
            fact
        }
    }

    /// Returns whether the relation with `relation_id` in `relations` has no direction.
    pub fn is_undirected(&self, relation_id: u32, relations: &Vocabulary) -> bool {
        self.undirected_relations
            .contains(relations.get_name(relation_id))
    }

    /// Marks each gold fact that has the same relation, head mention name and tail mention name as
    /// a fact of `train_document`.
    pub fn mark_train_facts(&mut self, train_document: &Document) {
        let name_ids = collect_name_ids(train_document, |name| self.mention_names.get_id(name));
        for label in train_document.facts() {
            let Some(relation_id) = self.relations.get_id(&label.relation) else {
                continue;
            };
            let head_names = &name_ids[label.head];
            let tail_names = &name_ids[label.tail];
            for train_triple in iter_name_triples(head_names, relation_id, tail_names) {
                let start = self
                    .name_triples
                    .partition_point(|&(triple, _)| triple < train_triple);
                let matches = self.name_triples[start..]
                    .iter_mut()
                    .take_while(|(triple, _)| *triple == train_triple);
                // Taking the facts means that a triple which many training documents have is
                // scanned only once.
                for fact in matches.map_while(|(_, fact)| fact.take()) {
                    self.facts.insert(fact, true);
                }
            }
        }
    }

    /// Returns whether some sentence mentions both `head` and `tail`.
    pub fn have_common_sentence(&self, head: u32, tail: u32) -> bool {
        let head_sentences = self.get_mention_sentences(head);
        let tail_sentences = self.get_mention_sentences(tail);
        head_sentences
            .iter()
            .any(|&(_, index)| tail_sentences.binary_search(&(tail, index)).is_ok())
    }

    /// Returns the entries of `mention_sentences` for `entity`.
    fn get_mention_sentences(&self, entity: u32) -> &[(u32, u32)] {
        let start = self
            .mention_sentences
            .partition_point(|&(other, _)| other < entity);
        let rest = &self.mention_sentences[start..];
        let mention_count = rest
            .iter()
            .take_while(|&&(other, _)| other == entity)
            .count();
        &rest[..mention_count]
    }

    /// Stores each undirected fact in its canonical direction, and its name triples in both.
    fn merge_directions(&mut self) {
        self.facts = self
            .facts
            .iter()
            .map(|(&fact, &is_in_train)| {
                (self.canonicalize_fact(fact, &self.relations), is_in_train)
            })
            .collect();
        self.evidence = self
            .evidence
            .iter()
            .map(|&(fact, sentence_index)| {
                (
                    self.canonicalize_fact(fact, &self.relations),
                    sentence_index,
                )
            })
            .collect();
        self.name_triples = self
            .name_triples
            .iter()
            .flat_map(|&([head_name, relation_id, tail_name], fact)| {
                let fact = fact.map(|fact| self.canonicalize_fact(fact, &self.relations));
                let reversed = self
                    .is_undirected(relation_id, &self.relations)
                    .then_some(([tail_name, relation_id, head_name], fact));
                iter::once(([head_name, relation_id, tail_name], fact)).chain(reversed)
            })
            .collect();
    }

    fn add_entities(&mut self, document: &Document) {
        let sentences = document.split_sentences();
        let find_sentence_index = |mention: &Mention| {
            sentences.partition_point(|sentence| sentence.end <= mention.word_span.start) as u32
        };
        for entity in &document.entities {
            let entity_id = self.type_ids.len() as u32;
            self.type_ids
                .push(self.type_names.intern(entity.entity_type()));
            let start = self.mention_sentences.len();
            let sentence_indices = entity.mentions.iter().map(find_sentence_index);
            self.mention_sentences
                .extend(sentence_indices.map(|index| (entity_id, index)));
            self.mention_sentences[start..].sort_unstable();
        }
    }
}

/// Returns the distinct ids that `get_name_id` assigns to the mention names of each entity. The
/// list is empty for an entity that occurs in no fact.
fn collect_name_ids(
    document: &Document,
    mut get_name_id: impl FnMut(&str) -> Option<u32>,
) -> Vec<Vec<u32>> {
    let mut has_fact = vec![false; document.entities.len()];
    for label in document.facts() {
        has_fact[label.head] = true;
        has_fact[label.tail] = true;
    }
    let collect_ids = |(entity, has_fact): (&Entity, bool)| {
        let mentions = if has_fact { &entity.mentions[..] } else { &[] };
        let mut ids: Vec<_> = mentions
            .iter()
            .filter_map(|mention| get_name_id(&mention.name))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    };
    document
        .entities
        .iter()
        .zip(has_fact)
        .map(collect_ids)
        .collect()
}

fn iter_name_triples(
    head_names: &[u32],
    relation_id: u32,
    tail_names: &[u32],
) -> impl Iterator<Item = NameTriple> {
    head_names.iter().flat_map(move |&head_name| {
        tail_names
            .iter()
            .map(move |&tail_name| [head_name, relation_id, tail_name])
    })
}
