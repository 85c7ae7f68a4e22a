//! The file format of a fitted model: JSON, with one query on each line. The generator is not
//! stored, because applying the rules does not need it.

use std::path::Path;

use docrule_data::{Vocabulary, parse_versioned_json, read_text, write_atomically};
use docrule_rules::{Atom, DirectedRelation};
use serde::{Deserialize, Serialize};

use crate::{
    body::{Body, SEQUENCE_LENGTH},
    document_graph::Pruning,
    error::Error,
    extractor::Extractor,
    model::Logire,
    options::Options,
    paths::{QueryRule, RuleIndex},
    queries::{Query, QuerySet},
};

const FORMAT_VERSION: u32 = 1;

/// The maximum magnitude of a stored weight or bias. It is far above any learned value, and small
/// enough that no sum of weights overflows.
const MAX_WEIGHT_MAGNITUDE: f32 = 1e12;

#[derive(Deserialize)]
struct ModelRecord {
    #[serde(rename = "floor")]
    min_path_probability: f32,
    #[serde(rename = "facts_per_entity")]
    max_facts_per_entity: usize,
    relations: Vocabulary,
    #[serde(rename = "types")]
    entity_types: Vocabulary,
    queries: Vec<QueryRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct QueryRecord {
    relation: String,
    /// The entity types of the head and the tail.
    #[serde(rename = "types")]
    entity_types: [String; 2],
    bias: f32,
    /// The body and the weight of each rule.
    rules: Vec<(Vec<Atom>, f32)>,
}

impl Logire {
    /// Reads and validates a file that [`Logire::write`] wrote.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if the file cannot be read, and [`Error::CorruptModel`] if its
    /// contents are invalid or have another format version.
    pub fn read(path: &Path) -> Result<Self, Error> {
        parse_model(&read_text(path)?).map_err(|reason| Error::CorruptModel {
            path: path.to_owned(),
            reason,
        })
    }

    /// Atomically writes the model to `path`, as one self-contained file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if the file cannot be written.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let records = self.build_query_records();
        let Pruning {
            min_path_probability,
            max_facts_per_entity,
        } = self.pruning;
        Ok(write_atomically(path, |writer| {
            let relations = serde_json::to_string(&self.query_set.relations)?;
            let entity_types = serde_json::to_string(&self.query_set.entity_types)?;
            let query_lines = records
                .iter()
                .map(serde_json::to_string)
                .collect::<Result<Vec<_>, _>>()?;
            writeln!(writer, "{{\"format\": {FORMAT_VERSION},")?;
            write!(writer, "\"floor\": {min_path_probability}, ")?;
            writeln!(writer, "\"facts_per_entity\": {max_facts_per_entity},")?;
            writeln!(writer, "\"relations\": {relations},")?;
            writeln!(writer, "\"types\": {entity_types},")?;
            writeln!(writer, "\"queries\": [\n{}\n]}}", query_lines.join(",\n"))
        })?)
    }

    fn build_query_records(&self) -> Vec<QueryRecord> {
        let QuerySet {
            relations,
            entity_types,
            queries,
        } = &self.query_set;
        let mut records = Vec::with_capacity(queries.len());
        for (query, &bias) in queries.iter().zip(&self.extractor.biases) {
            records.push(QueryRecord {
                relation: relations.get_name(query.relation).to_owned(),
                entity_types: query
                    .type_ids
                    .map(|type_id| entity_types.get_name(type_id).to_owned()),
                bias,
                rules: Vec::new(),
            });
        }
        for (rule, &weight) in self.rule_index.rules.iter().zip(&self.extractor.weights) {
            let atoms = rule.body.to_atoms(relations);
            records[rule.query_index].rules.push((atoms, weight));
        }
        records
    }
}

/// Parses the contents of a model file. The error describes why `text` is invalid.
fn parse_model(text: &str) -> Result<Logire, String> {
    let mut model: ModelRecord = parse_versioned_json(text, FORMAT_VERSION)?;
    let options = Options {
        min_path_probability: model.min_path_probability,
        max_facts_per_entity: model.max_facts_per_entity,
        ..Options::default()
    };
    options.validate().map_err(|error| error.to_string())?;

    let mut query_set = QuerySet {
        relations: model.relations,
        entity_types: model.entity_types,
        queries: Vec::new(),
    };
    model
        .queries
        .sort_by_key(|record| resolve_query(record, &query_set));
    let mut rules = Vec::new();
    let mut weights = Vec::new();
    let mut biases = Vec::new();
    for record in &model.queries {
        let format_error = |reason| {
            format!(
                "the query {:?} for {:?} {reason}",
                record.relation, record.entity_types
            )
        };
        let query = resolve_query(record, &query_set)
            .ok_or_else(|| format_error("has a relation or a type that is not listed"))?;
        if query_set.queries.last() == Some(&query) {
            return Err(format_error("is a duplicate"));
        }
        let mut parameters = record
            .rules
            .iter()
            .map(|&(_, weight)| weight)
            .chain([record.bias]);
        if parameters.any(|value| value.abs() > MAX_WEIGHT_MAGNITUDE) {
            return Err(format_error("has a weight or a bias out of range"));
        }
        let query_index = query_set.queries.len();
        for (atoms, weight) in &record.rules {
            let body = resolve_body(atoms, &query_set.relations).ok_or_else(|| {
                format_error("has a body that is not one to three listed relations")
            })?;
            rules.push(QueryRule { query_index, body });
            weights.push(*weight);
        }
        query_set.queries.push(query);
        biases.push(record.bias);
    }
    Ok(Logire {
        rule_index: RuleIndex::new(rules, &query_set),
        query_set,
        extractor: Extractor { weights, biases },
        pruning: options.to_pruning(),
    })
}

/// Converts the names in `record` to ids, or returns `None` if `query_set` lacks one of them.
fn resolve_query(record: &QueryRecord, query_set: &QuerySet) -> Option<Query> {
    let [head_type, tail_type] = &record.entity_types;
    let entity_types = &query_set.entity_types;
    Some(Query {
        type_ids: [
            entity_types.get_id(head_type)?,
            entity_types.get_id(tail_type)?,
        ],
        relation: query_set.relations.get_id(&record.relation)?,
    })
}

/// Converts `atoms` to a body, or returns `None` if a relation is unknown or the length is invalid.
fn resolve_body(atoms: &[Atom], relations: &Vocabulary) -> Option<Body> {
    let steps: Vec<_> = atoms
        .iter()
        .map(|atom| DirectedRelation::from_atom(atom, relations))
        .collect::<Option<_>>()?;
    (1..=SEQUENCE_LENGTH)
        .contains(&steps.len())
        .then(|| Body::new(&steps))
}
