//! The file formats of rules.

mod amie;
mod anyburl;
mod detection;
mod json;
mod logire;
mod row;
mod table;

use std::io;

pub(crate) use detection::{parse_non_problog_rules, parse_rules};

use crate::{rule::Rule, rule_set::RuleSet};

/// A format in which rules can be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A human-readable table. It can be read back, with its scores rounded.
    Table,
    /// docrule's JSON, which stores every field of every rule.
    Json,
    /// AnyBURL's format, which stores the forward rules that have counts and no entity types.
    AnyBurl,
    /// ProbLog clauses, which store the forward rules with their weights.
    ProbLog,
}

/// Writes `rule_set` in `format`, and returns the number of rules that it cannot represent.
pub(crate) fn write_rules(
    rule_set: &RuleSet,
    writer: &mut dyn io::Write,
    format: Format,
) -> io::Result<usize> {
    let format_line: fn(&Rule) -> Option<String> = match format {
        Format::Table => return write!(writer, "{rule_set}").map(|()| 0),
        Format::Json => return json::write_rules(rule_set, writer).map(|()| 0),
        Format::AnyBurl => anyburl::format_line,
        Format::ProbLog => |rule| Some(rule.to_clause()?.to_string()),
    };
    let mut skipped_count = 0;
    for rule in &rule_set.rules {
        match format_line(rule) {
            Some(line) => writeln!(writer, "{line}")?,
            None => skipped_count += 1,
        }
    }
    Ok(skipped_count)
}
