//! Reads and writes rule files.

use std::{io, path::Path};

use crate::{
    error::{Error, UnsupportedRule},
    formats::{self, Format},
    problog::{self, Program},
    rule_set::RuleSet,
};

impl RuleSet {
    /// Reads docrule's JSON or table, ProbLog clauses, or the rules of AnyBURL, AMIE or LogiRE.
    /// The format is detected from the content.
    ///
    /// # Errors
    /// Fails if the file cannot be read, is malformed, or contains a rule that is not a chain rule.
    pub fn read(path: &Path) -> Result<RuleSet, Error> {
        let (rules, unsupported) = RuleSet::read_supported(path)?;
        let count = unsupported.len();
        match unsupported.into_iter().next() {
            Some(first) => Err(Error::Unsupported {
                path: path.to_owned(),
                first,
                count,
            }),
            None => Ok(rules),
        }
    }

    /// Reads a file as [`RuleSet::read`] does, but returns the rules that are not chain rules
    /// separately, for the caller to report.
    ///
    /// # Errors
    /// Fails if the file cannot be read or is malformed.
    pub fn read_supported(path: &Path) -> Result<(RuleSet, Vec<UnsupportedRule>), Error> {
        let text = docrule_data::read_text(path)?;
        let parsed = formats::parse_rules(&text).map_err(|reason| Error::Malformed {
            path: path.to_owned(),
            reason,
        })?;
        Ok((parsed.rule_set, parsed.unsupported))
    }

    /// Writes the rules as JSON, and replaces the file at `path` atomically.
    ///
    /// # Errors
    /// Fails if the file cannot be written.
    pub fn write_json(&self, path: &Path) -> Result<(), Error> {
        self.write(path, Format::Json).map(drop)
    }

    /// Writes the rules in `format`, and replaces the file at `path` atomically. Returns the number
    /// of rules that were skipped because `format` cannot represent them.
    ///
    /// # Errors
    /// Fails if the file cannot be written.
    pub fn write(&self, path: &Path, format: Format) -> Result<usize, Error> {
        let mut skipped_count = 0;
        docrule_data::write_atomically(path, |writer| {
            skipped_count = self.write_to(writer, format)?;
            Ok(())
        })?;
        Ok(skipped_count)
    }

    /// Writes the rules to `writer` in `format`. Returns the number of rules that were skipped
    /// because `format` cannot represent them.
    ///
    /// # Errors
    /// Returns any error of `writer`.
    pub fn write_to(&self, writer: &mut dyn io::Write, format: Format) -> io::Result<usize> {
        formats::write_rules(self, writer, format)
    }
}

/// The rules of a file that [`read_program`] did not convert to clauses.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SkippedRules {
    /// The number of reverse rules. They state a necessary condition of a fact, not a cause.
    pub reverse_count: usize,
    /// The AnyBURL or AMIE rules that are not chain rules.
    pub unsupported: Vec<UnsupportedRule>,
}

/// Reads a ProbLog program, or converts rules in any other format that [`RuleSet::read`] accepts.
///
/// # Errors
/// Fails if the file cannot be read or is malformed.
pub fn read_program(path: &Path) -> Result<(Program, SkippedRules), Error> {
    let text = docrule_data::read_text(path)?;
    let create_error = |reason| Error::Malformed {
        path: path.to_owned(),
        reason,
    };
    let Some(parsed) = formats::parse_non_problog_rules(&text) else {
        let program = problog::parse(&text).map_err(|error| create_error(error.to_string()))?;
        return Ok((program, SkippedRules::default()));
    };
    let parsed = parsed.map_err(create_error)?;
    let program = Program::from(&parsed.rule_set);
    let skipped = SkippedRules {
        reverse_count: parsed.rule_set.rules.len() - program.clauses.len(),
        unsupported: parsed.unsupported,
    };
    Ok((program, skipped))
}
