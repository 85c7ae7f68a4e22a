//! The combinations of a relation and two entity types that occur in the training facts.

use std::{collections::BTreeSet, ops::Range};

use docrule_data::{Document, Entity, Vocabulary};

/// The type id of an entity whose type does not occur in training. No query has it.
const UNKNOWN_TYPE_ID: u32 = u32::MAX;

/// A fact as `[head entity index, relation id, tail entity index]`.
pub(crate) type FactIds = [u32; 3];

/// A relation between two entity types.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    /// The entity type ids of the head and the tail.
    pub type_ids: [u32; 2],
    pub relation: u32,
}

impl Query {
    /// Returns the query of `fact`, in a document whose entities have `entity_type_ids`.
    pub fn for_fact(fact: FactIds, entity_type_ids: &[u32]) -> Self {
        let [head, relation, tail] = fact;
        Self {
            type_ids: [head, tail].map(|entity| entity_type_ids[entity as usize]),
            relation,
        }
    }
}

/// All queries of a model, with the vocabularies that define their ids.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct QuerySet {
    pub relations: Vocabulary,
    pub entity_types: Vocabulary,
    /// The distinct queries in ascending order. A *query index* is an index into this list.
    pub queries: Vec<Query>,
}

impl QuerySet {
    /// Collects the queries of the facts in `train` whose relation is in `relations`.
    pub fn from_training_facts(train: &[Document], relations: &Vocabulary) -> Self {
        let entities = train.iter().flat_map(|document| &document.entities);
        let mut query_set = Self {
            relations: relations.clone(),
            entity_types: Vocabulary::sorted(entities.map(Entity::entity_type)),
            queries: Vec::new(),
        };
        let mut queries = BTreeSet::new();
        for document in train {
            let type_ids = query_set.get_entity_type_ids(document);
            let facts = query_set.get_gold_facts(document);
            queries.extend(
                facts
                    .into_iter()
                    .map(|fact| Query::for_fact(fact, &type_ids)),
            );
        }
        query_set.queries.extend(queries);
        query_set
    }

    /// Returns the type id of each entity of `document`.
    pub fn get_entity_type_ids(&self, document: &Document) -> Vec<u32> {
        document
            .entities
            .iter()
            .map(|entity| {
                self.entity_types
                    .get_id(entity.entity_type())
                    .unwrap_or(UNKNOWN_TYPE_ID)
            })
            .collect()
    }

    /// Returns the distinct labelled facts of `document` in ascending order. Self-loops and unknown
    /// relations are omitted.
    pub fn get_gold_facts(&self, document: &Document) -> Vec<FactIds> {
        let mut facts = BTreeSet::new();
        for label in document.facts() {
            if label.head != label.tail
                && let Some(relation) = self.relations.get_id(&label.relation)
            {
                facts.insert([label.head as u32, relation, label.tail as u32]);
            }
        }
        facts.into_iter().collect()
    }

    /// Returns the indices of the queries whose head and tail have `type_ids`.
    pub fn find_query_range(&self, type_ids: [u32; 2]) -> Range<usize> {
        let start = self
            .queries
            .partition_point(|query| query.type_ids < type_ids);
        let count = self.queries[start..].partition_point(|query| query.type_ids == type_ids);
        start..start + count
    }
}
