//! The facts from which rules are mined.

use docrule_data::{Document, Triples, Vocabulary};
use docrule_rules::Graph;

/// The entity type ids of a head and a tail entity.
pub(crate) type TypePair = [u32; 2];

/// A set of facts without self-loops. It is either a knowledge graph, or a corpus represented as
/// one graph in which no two documents share an entity.
#[derive(Debug, Clone)]
pub struct Facts {
    graph: Graph,
    entities: Entities,
}

#[derive(Debug, Clone)]
enum Entities {
    /// The entity names of a knowledge graph.
    Graph(Vocabulary),
    Corpus(CorpusEntities),
}

/// The entities of a corpus that occur in a fact.
#[derive(Debug, Clone, Default)]
struct CorpusEntities {
    /// The name of each entity.
    names: Vec<Box<str>>,
    /// The index into `titles` of each entity's document.
    document_indices: Vec<u32>,
    /// The id in `type_names` of each entity's type.
    type_ids: Vec<u32>,
    type_names: Vocabulary,
    titles: Vec<Box<str>>,
}

/// Builds [`Facts`] from a stream of documents, without retaining their text.
#[derive(Debug, Clone, Default)]
pub struct FactsBuilder {
    entities: CorpusEntities,
    relations: Vocabulary,
    facts: Vec<[u32; 3]>,
}

impl Facts {
    /// Indexes the gold facts of `documents`.
    ///
    /// # Panics
    /// Panics as [`FactsBuilder::add_document`] does.
    pub fn from_documents(documents: &[Document]) -> Facts {
        let mut builder = FactsBuilder::default();
        for document in documents {
            builder.add_document(document);
        }
        builder.build()
    }

    /// Indexes a knowledge graph. Every triple is treated as true, whatever its probability.
    pub fn from_triples(triples: Triples) -> Facts {
        Facts {
            graph: Graph::from_ids(triples.relations, &triples.facts),
            entities: Entities::Graph(triples.entities),
        }
    }

    /// Returns the facts as a graph over numeric ids.
    #[inline]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(crate) fn is_corpus(&self) -> bool {
        matches!(self.entities, Entities::Corpus(_))
    }

    pub(crate) fn get_entity_name(&self, entity: u32) -> &str {
        match &self.entities {
            Entities::Graph(names) => names.get_name(entity),
            Entities::Corpus(corpus) => &corpus.names[entity as usize],
        }
    }

    /// Returns the id of the entity `name`. The result is always `None` for a corpus, whose names
    /// do not identify an entity across documents.
    pub(crate) fn find_entity(&self, name: &str) -> Option<u32> {
        match &self.entities {
            Entities::Graph(names) => names.get_id(name),
            Entities::Corpus(_) => None,
        }
    }

    /// Returns the title of the document of `entity`, or `None` for a knowledge graph.
    pub(crate) fn get_document_title(&self, entity: u32) -> Option<&str> {
        let corpus = self.as_corpus()?;
        Some(&corpus.titles[corpus.document_indices[entity as usize] as usize])
    }

    /// Returns the entity types of `head` and `tail`, or `None` for a knowledge graph or an unknown
    /// entity.
    #[inline]
    pub(crate) fn get_type_pair(&self, head: u32, tail: u32) -> Option<TypePair> {
        let type_ids = &self.as_corpus()?.type_ids;
        Some([*type_ids.get(head as usize)?, *type_ids.get(tail as usize)?])
    }

    /// Returns the names of the entity types, or `None` for a knowledge graph.
    pub(crate) fn type_names(&self) -> Option<&Vocabulary> {
        self.as_corpus().map(|corpus| &corpus.type_names)
    }

    fn as_corpus(&self) -> Option<&CorpusEntities> {
        match &self.entities {
            Entities::Graph(_) => None,
            Entities::Corpus(corpus) => Some(corpus),
        }
    }
}

impl FactsBuilder {
    /// Adds the gold facts of `document`.
    ///
    /// # Panics
    /// Panics if a label has an entity index that is out of range. The readers of `docrule-data`
    /// reject such documents.
    pub fn add_document(&mut self, document: &Document) {
        let corpus = &mut self.entities;
        let mut entity_ids = vec![None; document.entities.len()];
        let mut get_or_assign_id = |index: usize| {
            *entity_ids[index].get_or_insert_with(|| {
                let entity = &document.entities[index];
                let type_id = corpus.type_names.intern(entity.entity_type());
                corpus.names.push(entity.name().into());
                corpus.document_indices.push(corpus.titles.len() as u32);
                corpus.type_ids.push(type_id);
                corpus.names.len() as u32 - 1
            })
        };
        for label in document.facts() {
            let head = get_or_assign_id(label.head);
            let tail = get_or_assign_id(label.tail);
            let relation_id = self.relations.intern(&label.relation);
            self.facts.push([head, relation_id, tail]);
        }
        corpus.titles.push(document.title.as_str().into());
    }

    /// Indexes the facts of the added documents.
    pub fn build(self) -> Facts {
        Facts {
            graph: Graph::from_ids(self.relations, &self.facts),
            entities: Entities::Corpus(self.entities),
        }
    }
}
