//! The human-readable table format.

use std::fmt;

use super::{
    anyburl,
    row::{RowError, is_undefined_score, parse_count, parse_fraction},
};
use crate::{
    rule::{Direction, Rule},
    rule_set::RuleSet,
};

const HEADER: &str = "support     total  fitness  confidence  coverage  open-world  weight  rule";
/// The cell of a count or score that is not set.
const MISSING_VALUE: &str = "-";

impl fmt::Display for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_count = |count: Option<u64>| match count {
            Some(count) => count.to_string(),
            None => MISSING_VALUE.to_owned(),
        };
        let format_score = |score: Option<f64>| match score {
            Some(score) => format!("{:.1}%", 100.0 * score),
            None => MISSING_VALUE.to_owned(),
        };
        writeln!(f, "{HEADER}")?;
        for rule in &self.rules {
            writeln!(
                f,
                "{:>7} {:>9} {:>8} {:>11} {:>9} {:>11} {:>7}  {rule}",
                format_count(rule.support),
                format_count(rule.total),
                format_score(rule.fitness),
                format_score(rule.confidence),
                format_score(rule.head_coverage),
                format_score(rule.open_world_weight),
                format_score(rule.weight),
            )?;
        }
        Ok(())
    }
}

pub(super) fn is_header(line: &str) -> bool {
    line.to_lowercase()
        .split_whitespace()
        .eq(HEADER.split_whitespace())
}

/// Parses a table row, whose scores are rounded. Returns `None` for the header, and for the lines
/// of supporting and contradicting examples that the miner can print below a rule.
pub(super) fn parse_line(line: &str) -> Result<Option<Rule>, RowError> {
    let line = line.trim();
    let is_example =
        line.starts_with("+ ") || (line.starts_with("- ") && line.contains("), but no"));
    if is_header(line) || is_example {
        return Ok(None);
    }
    let mut rest = line;
    let [
        support,
        total,
        fitness,
        confidence,
        head_coverage,
        open_world_weight,
        weight,
    ] = std::array::from_fn(|_| {
        let (cell, after_cell) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        rest = after_cell.trim_start();
        (cell != MISSING_VALUE).then_some(cell)
    });
    let parse_score = |cell: Option<&str>| {
        cell.filter(|cell| !is_undefined_score(cell))
            .map(parse_fraction)
            .transpose()
    };

    let (rule_text, entity_types) = split_entity_types(rest);
    let split_rule = |arrow, direction| {
        let (head, body) = rule_text.split_once(arrow)?;
        Some((head, body, direction))
    };
    let (head, body, direction) = split_rule(" <= ", Direction::Forward)
        .or_else(|| split_rule(" => ", Direction::Reverse))
        .ok_or_else(|| RowError::Malformed("expected seven scores and a rule".to_owned()))?;
    Ok(Some(Rule {
        direction,
        entity_types,
        support: support.map(parse_count).transpose()?,
        total: total.map(parse_count).transpose()?,
        fitness: parse_score(fitness)?,
        confidence: parse_score(confidence)?,
        head_coverage: parse_score(head_coverage)?,
        open_world_weight: parse_score(open_world_weight)?,
        weight: parse_score(weight)?,
        ..anyburl::parse_unquoted_rule(head, body)?
    }))
}

/// Splits an optional suffix such as ` [A: PER, B: LOC]` from the text of a rule.
fn split_entity_types(text: &str) -> (&str, Option<(String, String)>) {
    if let Some(without_bracket) = text.strip_suffix(']')
        && let Some((rule_text, entity_types)) = without_bracket.rsplit_once(" [A: ")
        && let Some((head_type, tail_type)) = entity_types.split_once(", B: ")
    {
        let entity_types = (head_type.to_owned(), tail_type.to_owned());
        return (rule_text, Some(entity_types));
    }
    (text, None)
}
