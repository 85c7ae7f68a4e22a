//! The known facts, which are matched to a document by the normalized names of its entities.
//!
//! A *source* is one training document or one file of triples, and a *known fact* is a fact that a
//! source states.

use docrule_data::{Document, Entity, NameForm, Triples, Vocabulary, normalize_name};
use docrule_rules::{DirectedRelation, Graph};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    fact::{FactIds, iter_gold_facts},
    name_digest::NameDigest,
};

/// The probability from which a triple counts as a known fact.
const MIN_TRIPLE_PROBABILITY: f64 = 0.5;
/// The pseudo-count that lowers a fact's rate when few sources have both of its entities.
const FACT_RATE_SMOOTHING: f32 = 0.3;
/// The frequency of a relation for an entity without any match. It has the weight of one source.
const RELATION_FREQUENCY_PRIOR: f32 = 0.2;

/// The entities and facts of one training document, or of one file of triples.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FactSource {
    /// The digests of each entity's names.
    #[serde(rename = "entities")]
    entity_names: Vec<Box<[NameDigest]>>,
    pub facts: Vec<FactIds>,
}

/// An index over fact sources. They form one graph, in which no two sources share an entity.
#[derive(Debug, Clone)]
pub(crate) struct KnowledgeBase {
    pub sources: Vec<FactSource>,
    graph: Graph,
    /// The index of the source of each entity of `graph`.
    source_by_entity: Vec<u32>,
    /// Each name with each entity of `graph` that has it, sorted.
    entities_by_name: Vec<(NameDigest, u32)>,
}

/// The part of a knowledge base that concerns the entities of one document.
#[derive(Debug, Default)]
pub(crate) struct DocumentKnowledge {
    /// The matches of each entity of the document.
    pub entities: Vec<MatchedEntities>,
    /// For each known fact between the document's entities, the number of sources that state it.
    pub stating_counts: FxHashMap<FactIds, u32>,
}

/// The entities of a knowledge base that share a name with one entity of a document.
#[derive(Debug, Default)]
pub(crate) struct MatchedEntities {
    /// The distinct indices of their sources, in ascending order.
    pub sources: Vec<u32>,
    /// The length of the longest shared name divided by that of the entity's longest name. It is
    /// low for a weak match, such as a surname alone.
    pub name_match_ratio: f32,
    /// For each directed relation, the number of matched entities with an outgoing edge of it.
    relation_counts: FxHashMap<DirectedRelation, u32>,
}

/// The numbers of sources that bear on one fact.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SourceCounts {
    /// The number of sources that state the fact.
    pub stating: u32,
    /// The number of sources that have both of its entities.
    pub cooccurring: u32,
}

/// An entity of the knowledge base and an entity of a document that share a name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EntityMatch {
    known_entity: u32,
    document_entity: u32,
}

/// Returns the distinct, non-empty normalized names of the mentions of `entity`, sorted.
pub(crate) fn collect_normalized_names(entity: &Entity) -> Vec<String> {
    let mut names: Vec<String> = entity
        .mentions
        .iter()
        .map(|mention| normalize_name(&mention.name, NameForm::Words))
        .collect();
    names.sort_unstable();
    names.dedup();
    names.retain(|name| !name.is_empty());
    names
}

impl FactSource {
    /// Collects the labels of `document` whose relation is in `relations`.
    pub fn from_document(document: &Document, relations: &Vocabulary) -> Self {
        let hash_names = |entity| {
            let names = collect_normalized_names(entity);
            names
                .iter()
                .map(|name| NameDigest::from_name(name))
                .collect()
        };
        Self {
            entity_names: document.entities.iter().map(hash_names).collect(),
            facts: iter_gold_facts(document, relations).collect(),
        }
    }

    /// Collects the probable `triples` whose relation is in `relations`.
    pub fn from_triples(triples: &Triples, relations: &Vocabulary) -> Self {
        let facts = triples
            .facts
            .iter()
            .zip(&triples.probabilities)
            .filter(|&(_, &probability)| probability >= MIN_TRIPLE_PROBABILITY)
            .filter_map(|(&[head, relation, tail], _)| {
                let relation = relations.get_id(triples.relations.get_name(relation))?;
                Some([head, relation, tail])
            });
        let hash_name = |name| NameDigest::from_name(&normalize_name(name, NameForm::Words));
        let entity_names = triples.entities.iter().map(|name| [hash_name(name)].into());
        Self {
            entity_names: entity_names.collect(),
            facts: facts.collect(),
        }
    }
}

impl KnowledgeBase {
    /// Indexes `sources`, or returns a message that names a fact whose ids are out of range.
    pub fn new(sources: Vec<FactSource>, relations: &Vocabulary) -> Result<Self, String> {
        let mut facts = Vec::new();
        let mut source_by_entity = Vec::new();
        let mut entities_by_name = Vec::new();
        for (source, source_index) in sources.iter().zip(0..) {
            let entity_offset = source_by_entity.len() as u32;
            for &fact @ [head, relation, tail] in &source.facts {
                if head.max(tail) as usize >= source.entity_names.len()
                    || relation as usize >= relations.len()
                {
                    return Err(format!("the known fact {fact:?} is out of range"));
                }
                facts.push([entity_offset + head, relation, entity_offset + tail]);
            }
            for (names, entity) in source.entity_names.iter().zip(entity_offset..) {
                entities_by_name.extend(names.iter().map(|&name| (name, entity)));
                source_by_entity.push(source_index);
            }
        }
        entities_by_name.sort_unstable();
        Ok(Self {
            sources,
            graph: Graph::from_ids(relations.clone(), &facts),
            source_by_entity,
            entities_by_name,
        })
    }

    /// Returns the total number of facts in all sources.
    pub fn count_facts(&self) -> usize {
        self.sources.iter().map(|source| source.facts.len()).sum()
    }

    /// Looks up the entities of a document, given the [`collect_normalized_names`] of each.
    pub fn match_document(&self, entity_names: &[Vec<String>]) -> DocumentKnowledge {
        let mut matches = Vec::new();
        let entities = entity_names
            .iter()
            .zip(0..)
            .map(|(names, document_entity)| self.match_entity(names, document_entity, &mut matches))
            .collect();
        matches.sort_unstable();
        DocumentKnowledge {
            entities,
            stating_counts: self.count_stating_sources(&matches),
        }
    }

    fn iter_entities_named(&self, digest: NameDigest) -> impl Iterator<Item = u32> {
        let start = self
            .entities_by_name
            .partition_point(|&(other, _)| other < digest);
        self.entities_by_name[start..]
            .iter()
            .map_while(move |&(other, entity)| (other == digest).then_some(entity))
    }

    /// Summarizes the known entities that have one of `names`, and appends them to `matches`.
    fn match_entity(
        &self,
        names: &[String],
        document_entity: u32,
        matches: &mut Vec<EntityMatch>,
    ) -> MatchedEntities {
        let mut matched = MatchedEntities::default();
        let mut known_entities = Vec::new();
        let max_name_length = names.iter().map(String::len).max().unwrap_or(1);
        for name in names {
            let previous_count = known_entities.len();
            known_entities.extend(self.iter_entities_named(NameDigest::from_name(name)));
            if known_entities.len() > previous_count {
                let ratio = name.len() as f32 / max_name_length as f32;
                matched.name_match_ratio = matched.name_match_ratio.max(ratio);
            }
        }
        known_entities.sort_unstable();
        known_entities.dedup();
        for known_entity in known_entities {
            let source = self.source_by_entity[known_entity as usize];
            matched.sources.push(source);
            for (relation, _) in self.graph.iter_edges(known_entity) {
                *matched.relation_counts.entry(relation).or_default() += 1;
            }
            matches.push(EntityMatch {
                known_entity,
                document_entity,
            });
        }
        matched.sources.dedup();
        matched
    }

    /// Counts the sources that state each fact between the document entities in the sorted
    /// `matches`.
    fn count_stating_sources(&self, matches: &[EntityMatch]) -> FxHashMap<FactIds, u32> {
        let get_source = |entry: &EntityMatch| self.source_by_entity[entry.known_entity as usize];
        let mut statements = Vec::new();
        for group in matches.chunk_by(|first, second| get_source(first) == get_source(second)) {
            // A fact needs both of its entities in one source, and most sources match only one.
            if group.len() < 2 {
                continue;
            }
            let iter_document_entities = |known_entity: u32| {
                let start = group.partition_point(|entry| entry.known_entity < known_entity);
                group[start..].iter().map_while(move |entry| {
                    (entry.known_entity == known_entity).then_some(entry.document_entity)
                })
            };
            for head_match in group {
                let source = get_source(head_match);
                let head = head_match.document_entity;
                let edges = self.graph.iter_edges(head_match.known_entity);
                for (relation, targets) in edges.filter(|(relation, _)| !relation.is_inverse()) {
                    let tails = targets.iter().copied().flat_map(iter_document_entities);
                    for tail in tails.filter(|&tail| tail != head) {
                        statements.push(([head, relation.relation_id(), tail], source));
                    }
                }
            }
        }
        statements.sort_unstable();
        statements.dedup();
        let mut counts = FxHashMap::default();
        for (fact, _) in statements {
            *counts.entry(fact).or_default() += 1;
        }
        counts
    }
}

impl DocumentKnowledge {
    pub fn count_sources(&self, fact: FactIds) -> SourceCounts {
        let [head, _, tail] = fact;
        let mut source_lists = [head, tail].map(|entity| &self.entities[entity as usize].sources);
        source_lists.sort_by_key(|sources| sources.len());
        let [shorter, longer] = source_lists;
        let shared_sources = shorter
            .iter()
            .filter(|source| longer.binary_search(source).is_ok());
        SourceCounts {
            stating: self.stating_counts.get(&fact).copied().unwrap_or(0),
            cooccurring: shared_sources.count() as u32,
        }
    }

    /// Returns the smoothed fraction of the sources with both entities of `fact` that state it.
    pub fn compute_fact_rate(&self, fact: FactIds) -> f32 {
        let counts = self.count_sources(fact);
        counts.stating as f32 / (counts.cooccurring as f32 + FACT_RATE_SMOOTHING)
    }
}

impl MatchedEntities {
    /// Returns the number of matched entities that have an outgoing edge of `relation`.
    pub fn get_relation_count(&self, relation: DirectedRelation) -> u32 {
        self.relation_counts.get(&relation).copied().unwrap_or(0)
    }

    /// Returns the number of matched entities with an outgoing edge of `relation`, divided by the
    /// number of their sources and smoothed toward [`RELATION_FREQUENCY_PRIOR`].
    pub fn compute_relation_frequency(&self, relation: DirectedRelation) -> f32 {
        (self.get_relation_count(relation) as f32 + RELATION_FREQUENCY_PRIOR)
            / (self.sources.len() as f32 + 1.0)
    }
}
