//! The JSON file format of a MILR program.

use std::path::Path;

use docrule_data::{Vocabulary, parse_versioned_json, read_text, write_atomically};
use docrule_rules::Rule;
use serde::{Deserialize, Serialize};

use super::program::{ChainRule, Program};
use crate::error::Error;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProgramFile {
    #[serde(rename = "format")]
    format_version: u32,
    max_labels: usize,
    relations: Vocabulary,
    #[serde(rename = "counts")]
    fact_counts: Vec<u64>,
    rules: Vec<Rule>,
}

impl Program {
    /// Reads and validates a file that [`write`](Self::write) created.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if `path` cannot be read, and [`Error::CorruptProgram`] if it is not
    /// a valid program in this format version.
    pub fn read(path: &Path) -> Result<Self, Error> {
        parse_program(&read_text(path)?).map_err(|reason| Error::CorruptProgram {
            path: path.to_owned(),
            reason,
        })
    }

    /// Writes the program atomically to `path`, as one self-contained JSON file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if `path` cannot be written.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let file = ProgramFile {
            format_version: FORMAT_VERSION,
            max_labels: self.max_labels,
            relations: self.relations.clone(),
            fact_counts: self.fact_counts.clone(),
            rules: self.rules.clone(),
        };
        Ok(write_atomically(path, |writer| {
            serde_json::to_writer_pretty(&mut *writer, &file)?;
            writeln!(writer)
        })?)
    }
}

fn parse_program(text: &str) -> Result<Program, String> {
    let file: ProgramFile = parse_versioned_json(text, FORMAT_VERSION)?;
    if file.max_labels == 0 {
        return Err(Error::ZeroMaxLabels.to_string());
    }
    if file.fact_counts.len() != file.relations.len() {
        return Err("it does not have one count for each relation".to_owned());
    }
    let is_unsupported = |rule: &&Rule| ChainRule::from_rule(rule, &file.relations).is_none();
    if let Some(rule) = file.rules.iter().find(is_unsupported) {
        return Err(format!(
            "a rule for {:?} is not a forward chain over the listed relations",
            rule.head
        ));
    }
    Ok(Program::from_fact_counts(
        &file.rules,
        file.relations,
        file.fact_counts,
        file.max_labels,
    ))
}
