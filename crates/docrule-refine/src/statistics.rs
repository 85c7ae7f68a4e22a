//! Everything that a refiner derives from the training documents.

use docrule_data::{Document, Triples, Vocabulary};
use docrule_miner::FactsBuilder;
use docrule_rules::Graph;
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    knowledge_base::{FactSource, KnowledgeBase},
    lexical::{LabelledDocument, LexicalClassifier, LexicalDocument, fit_lexical_classifier},
    options::KnownFacts,
    rule_index::RuleIndex,
    rule_mining::mine_rules,
    validation::validate_relations,
};

/// The maximum number of training documents for the lexical classifier. It bounds time and memory.
const MAX_LEXICAL_DOCUMENTS: usize = 5_000;

/// The parts of a refiner that do not depend on the model's predictions.
#[derive(Debug, Clone)]
pub(crate) struct TrainingStatistics {
    pub relations: Vocabulary,
    pub entity_types: Vocabulary,
    /// The statistics of each relation id.
    pub relation_statistics: Vec<RelationStatistics>,
    pub rule_index: RuleIndex,
    pub lexical_classifier: LexicalClassifier,
    pub knowledge_base: KnowledgeBase,
}

/// The counts of one relation in the training documents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RelationStatistics {
    #[serde(rename = "facts")]
    pub fact_count: u32,
    /// The number of distinct head entities, and the number of distinct tail entities.
    #[serde(rename = "ends")]
    pub endpoint_counts: [u32; 2],
}

impl TrainingStatistics {
    /// Mines the rules, fits the lexical classifier and indexes the known facts.
    pub fn fit(train: &[&Document], known_facts: KnownFacts, seed: u64) -> Result<Self, Error> {
        let labels = train.iter().flat_map(|document| document.facts());
        let relations = Vocabulary::sorted(labels.map(|label| &label.relation));
        let entities = train.iter().flat_map(|document| &document.entities);
        let entity_types = Vocabulary::sorted(entities.map(|entity| entity.entity_type()));

        let labelled = Vec::from_iter(train.iter().filter(|document| document.labels.is_some()));
        let mut facts_builder = FactsBuilder::default();
        for document in &labelled {
            facts_builder.add_document(document);
        }
        let facts = facts_builder.build();
        let mined_rules = mine_rules(&facts)?;

        let document_sources: Vec<FactSource> = labelled
            .iter()
            .map(|document| FactSource::from_document(document, &relations))
            .collect();
        let stride = labelled.len().div_ceil(MAX_LEXICAL_DOCUMENTS);
        let lexical_classifier = {
            let mut lexical_documents = Vec::new();
            for (document, source) in labelled.iter().zip(&document_sources).step_by(stride) {
                lexical_documents.push(LabelledDocument {
                    document: LexicalDocument::new(document, &entity_types)?,
                    facts: &source.facts,
                });
            }
            fit_lexical_classifier(&lexical_documents, seed)
        };

        let sources = match known_facts {
            KnownFacts::Training => document_sources,
            KnownFacts::None => Vec::new(),
            KnownFacts::Triples(triples) => {
                validate_triple_relations(triples, &relations)?;
                vec![FactSource::from_triples(triples, &relations)]
            }
        };
        Ok(Self {
            relation_statistics: relations
                .iter()
                .map(|relation| RelationStatistics::from_graph(facts.graph(), relation))
                .collect(),
            rule_index: RuleIndex::new(mined_rules, &relations, &entity_types)
                .expect("mined rules use the training vocabularies"),
            knowledge_base: KnowledgeBase::new(sources, &relations)
                .expect("fact sources use the training vocabularies"),
            lexical_classifier,
            relations,
            entity_types,
        })
    }
}

impl RelationStatistics {
    fn from_graph(graph: &Graph, relation_name: &str) -> Self {
        let Some(relation) = graph.find_relation(relation_name) else {
            return Self::default();
        };
        let out_degrees = graph
            .iter_sources(relation)
            .map(|(_, targets)| targets.len() as u32);
        Self {
            fact_count: out_degrees.sum(),
            endpoint_counts: [relation, relation.inverse()]
                .map(|direction| graph.iter_sources(direction).count() as u32),
        }
    }
}

/// Fails if `triples` has facts but none of the training relations. One shared relation is enough,
/// because a knowledge graph may cover far more relations than the documents do.
fn validate_triple_relations(triples: &Triples, relations: &Vocabulary) -> Result<(), Error> {
    let is_training_relation = |name| relations.get_id(name).is_some();
    if triples.relations.iter().any(is_training_relation) {
        return Ok(());
    }
    let relation_names = triples.iter().map(|[_, relation, _]| relation);
    validate_relations("known facts", relation_names, relations)
}
