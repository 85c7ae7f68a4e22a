//! Detects the format of a rule file from its content, and dispatches to that format's parser.

use super::{amie, anyburl, json, logire, row::RowError, table};
use crate::{error::UnsupportedRule, problog, rule::Rule, rule_set::RuleSet};

/// The rules of a file, split by whether [`Rule`] can represent them.
#[derive(Default)]
pub(crate) struct ParsedRules {
    pub rule_set: RuleSet,
    pub unsupported: Vec<UnsupportedRule>,
}

/// Parses rules in any format. An error message names the position and the cause.
pub(crate) fn parse_rules(text: &str) -> Result<ParsedRules, String> {
    parse_non_problog_rules(text).unwrap_or_else(|| parse_problog_rules(text))
}

/// Parses rules in any format but ProbLog's. Returns `None` if `text` matches none of them, in
/// which case it is assumed to be a ProbLog program.
pub(crate) fn parse_non_problog_rules(text: &str) -> Option<Result<ParsedRules, String>> {
    if amie::is_anyburl_with_log(text) {
        let rule_rows = iter_rows(text).filter(|(_, line)| !amie::is_anyburl_log_line(line));
        return Some(parse_rows(rule_rows, |line| {
            anyburl::parse_line(line, anyburl::detect_separator(line).unwrap_or(b'\t'))
        }));
    }
    if let Some((_, first_line)) = iter_rows(text).next()
        && first_line.starts_with(['{', '['])
    {
        return Some(json::parse_rules(text).map(|rule_set| ParsedRules {
            rule_set,
            unsupported: Vec::new(),
        }));
    }
    let mut preamble = iter_rows(text).take_while(|(_, line)| is_preamble(line));
    if preamble.any(|(_, line)| table::is_header(line)) {
        let table_rows = iter_rows(text).skip_while(|(_, line)| !table::is_header(line));
        return Some(parse_rows(table_rows, table::parse_line));
    }
    let mut rule_rows = iter_rows(text)
        .skip_while(|(_, line)| is_preamble(line))
        .peekable();
    let first_line = rule_rows.peek().map_or("", |&(_, line)| line);
    Some(
        if let Some(separator) = anyburl::detect_separator(first_line) {
            parse_rows(rule_rows, |line| anyburl::parse_line(line, separator))
        } else if logire::is_rule(first_line) {
            parse_rows(rule_rows, logire::parse_line)
        } else {
            let layout = amie::ColumnLayout::detect(text)?;
            parse_rows(iter_rows(text), |line| layout.parse_line(line))
        },
    )
}

/// Iterates over the lines with their 1-based numbers. It skips `#` comments, and lines that have
/// only whitespace and separators.
fn iter_rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_content = |character: char| !character.is_whitespace() && !",;|".contains(character);
    let lines = text
        .lines()
        .map(|line| line.trim_matches([' ', '\u{feff}']));
    (1..)
        .zip(lines)
        .filter(move |(_, line)| line.contains(is_content) && !line.trim().starts_with('#'))
}

/// Returns whether `line` has no syntax of a rule, a fact or a ProbLog comment, so that it can be
/// skipped as a title or header.
fn is_preamble(line: &str) -> bool {
    let line = line.trim().trim_start_matches('"');
    let markers = ["<=", "=>", ":-", "<-", "::", "[", "/*"];
    let may_be_rule = line.starts_with(|first: char| first.is_ascii_digit() || first == '%')
        || line.ends_with(").")
        || markers.iter().any(|marker| line.contains(marker));
    !may_be_rule
}

/// Parses, validates and normalizes the rule on each of `rows`. `parse_line` returns `None` for a
/// line that is not meant to be a rule.
fn parse_rows<'a>(
    rows: impl Iterator<Item = (usize, &'a str)>,
    parse_line: impl Fn(&str) -> Result<Option<Rule>, RowError>,
) -> Result<ParsedRules, String> {
    let mut parsed = ParsedRules::default();
    for (line_number, line) in rows {
        let add_line_number = |reason| format!("line {line_number}: {reason}");
        match parse_line(line) {
            Ok(None) => {}
            Ok(Some(mut rule)) => {
                rule.validate().map_err(add_line_number)?;
                rule.normalize_names();
                parsed.rule_set.rules.push(rule);
            }
            Err(RowError::Malformed(reason)) => return Err(add_line_number(reason)),
            Err(RowError::Unsupported(reason)) => parsed.unsupported.push(UnsupportedRule {
                line: line_number,
                text: line.trim().to_owned(),
                reason,
            }),
        }
    }
    Ok(parsed)
}

fn parse_problog_rules(text: &str) -> Result<ParsedRules, String> {
    let program = problog::parse(text).map_err(|error| error.to_string())?;
    let mut parsed = ParsedRules::default();
    for clause in &program.clauses {
        match Rule::from_clause(clause) {
            Ok(rule) => parsed.rule_set.rules.push(rule),
            Err(reason) => parsed.unsupported.push(UnsupportedRule {
                line: clause.position.line,
                text: clause.to_string(),
                reason,
            }),
        }
    }
    Ok(parsed)
}
