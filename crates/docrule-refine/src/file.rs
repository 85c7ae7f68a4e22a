//! The file format of a refiner: JSON, with each rule, lexical feature, source and tree on one
//! line.

use std::{
    io::{self, Write},
    path::Path,
};

use docrule_data::{Vocabulary, parse_versioned_json, read_text, write_atomically};
use docrule_rules::Rule;
use serde::{Deserialize, Serialize};

use crate::{
    boosting::Tree,
    error::Error,
    features::FEATURE_SPECS,
    input::InputSchema,
    knowledge_base::{FactSource, KnowledgeBase},
    lexical::{LexicalClassifier, WeightEntry},
    refiner::{Refiner, RefinerParameters},
    rule_index::RuleIndex,
    rule_mining::MinedRules,
    stacking::StackedClassifier,
    statistics::{RelationStatistics, TrainingStatistics},
};

const FORMAT_VERSION: u32 = 1;
/// The largest absolute weight that a stored lexical feature may have.
const MAX_LEXICAL_WEIGHT: f32 = 1000.0;

/// The fields that every file has. The identity refiner's file has no others.
#[derive(Deserialize)]
struct FileHeader {
    #[serde(rename = "changes_nothing")]
    is_identity: bool,
}

#[derive(Deserialize)]
struct FileBody {
    #[serde(rename = "input")]
    input_schema: InputSchema,
    threshold: f32,
    #[serde(rename = "features")]
    feature_names: Vec<String>,
    relations: Vocabulary,
    #[serde(rename = "types")]
    entity_types: Vocabulary,
    #[serde(rename = "profiles")]
    relation_statistics: Vec<RelationStatistics>,
    constraints: Vec<Rule>,
    #[serde(rename = "rules")]
    soft_rules: Vec<Rule>,
    #[serde(rename = "cues")]
    lexical_weights: Vec<WeightEntry>,
    #[serde(rename = "known")]
    fact_sources: Vec<FactSource>,
    first_round: Vec<Tree>,
    second_round: Vec<Tree>,
}

impl Refiner {
    /// Reads and validates a file that [`write`](Self::write) created.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if `path` cannot be read, and [`Error::CorruptFile`] if it is not a
    /// valid refiner in this format version.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let parameters =
            parse_parameters(&read_text(path)?).map_err(|reason| Error::CorruptFile {
                path: path.to_owned(),
                reason,
            })?;
        Ok(Self { parameters })
    }

    /// Writes the refiner atomically to `path`, as one self-contained JSON file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if `path` cannot be written.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let is_identity = self.is_identity();
        Ok(write_atomically(path, |writer| {
            write!(
                writer,
                r#"{{"format": {FORMAT_VERSION}, "changes_nothing": {is_identity}"#
            )?;
            if let Some(parameters) = &self.parameters {
                write_body(writer, parameters)?;
            }
            writeln!(writer, "}}")
        })?)
    }
}

/// Parses a file's `text`, and returns `None` for the identity refiner.
fn parse_parameters(text: &str) -> Result<Option<RefinerParameters>, String> {
    let header: FileHeader = parse_versioned_json(text, FORMAT_VERSION)?;
    if header.is_identity {
        return Ok(None);
    }
    let body: FileBody = serde_json::from_str(text).map_err(|error| error.to_string())?;
    body.validate()?;
    let mined_rules = MinedRules {
        constraints: body.constraints,
        soft_rules: body.soft_rules,
    };
    let statistics = TrainingStatistics {
        rule_index: RuleIndex::new(mined_rules, &body.relations, &body.entity_types)?,
        knowledge_base: KnowledgeBase::new(body.fact_sources, &body.relations)?,
        lexical_classifier: LexicalClassifier::from_entries(body.lexical_weights),
        relations: body.relations,
        entity_types: body.entity_types,
        relation_statistics: body.relation_statistics,
    };
    let classifier = StackedClassifier {
        first_round: body.first_round,
        second_round: body.second_round,
        threshold: body.threshold,
    };
    Ok(Some(RefinerParameters {
        input_schema: body.input_schema,
        statistics,
        classifier,
    }))
}

impl FileBody {
    /// Checks everything but the rules and the known facts, which are validated as they are
    /// indexed.
    fn validate(&self) -> Result<(), &'static str> {
        let has_valid_weights = self
            .lexical_weights
            .iter()
            .flat_map(|(_, _, weights)| weights)
            .all(|&(relation, weight)| {
                (relation as usize) < self.relations.len() && weight.abs() <= MAX_LEXICAL_WEIGHT
            });
        let mut trees = self.first_round.iter().chain(&self.second_round);
        if self.feature_names != list_feature_names() {
            Err("its features are not those of this docrule; fit it again")
        } else if !(self.threshold > 0.0 && self.threshold < 1.0) {
            Err("its threshold is not between 0 and 1")
        } else if self.relation_statistics.len() != self.relations.len() {
            Err("it does not have one profile for each relation")
        } else if !has_valid_weights {
            Err("a lexical feature in \"cues\" has a relation or a weight out of range")
        } else if !trees.all(Tree::is_valid) {
            Err("a tree is incomplete, or has a feature or a value out of range")
        } else {
            Ok(())
        }
    }
}

fn list_feature_names() -> Vec<&'static str> {
    FEATURE_SPECS.iter().map(|spec| spec.stored_name).collect()
}

fn write_body(writer: &mut dyn Write, parameters: &RefinerParameters) -> io::Result<()> {
    let statistics = &parameters.statistics;
    let classifier = &parameters.classifier;
    write_field(writer, "input", &parameters.input_schema)?;
    write_field(writer, "threshold", &classifier.threshold)?;
    write_field(writer, "features", &list_feature_names())?;
    write_field(writer, "relations", &statistics.relations)?;
    write_field(writer, "types", &statistics.entity_types)?;
    write_field(writer, "profiles", &statistics.relation_statistics)?;
    write_list(writer, "constraints", statistics.rule_index.constraints())?;
    write_list(writer, "rules", statistics.rule_index.soft_rules())?;
    write_list(writer, "cues", &statistics.lexical_classifier.to_entries())?;
    write_list(writer, "known", &statistics.knowledge_base.sources)?;
    write_list(writer, "first_round", &classifier.first_round)?;
    write_list(writer, "second_round", &classifier.second_round)
}

/// Appends the field `key` to an open JSON object, on one line.
fn write_field(writer: &mut dyn Write, key: &str, value: &impl Serialize) -> io::Result<()> {
    write!(writer, ",\n\"{key}\": {}", serde_json::to_string(value)?)
}

/// Appends the field `key` to an open JSON object, with each of `items` on its own line.
fn write_list(writer: &mut dyn Write, key: &str, items: &[impl Serialize]) -> io::Result<()> {
    let lines: Vec<String> = items
        .iter()
        .map(serde_json::to_string)
        .collect::<Result<_, _>>()?;
    write!(writer, ",\n\"{key}\": [\n{}\n]", lines.join(",\n"))
}
