//! LogiRE's format for gold rules: `9 ['agency_of', '~gpe0'] agency_of-x`.

use super::row::RowError;
use crate::rule::{Direction, Rule};

/// Returns whether `line` starts with an integer and an opening bracket.
pub(super) fn is_rule(line: &str) -> bool {
    line.split_once('[')
        .is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok())
}

pub(super) fn parse_line(line: &str) -> Result<Option<Rule>, RowError> {
    if let Some((_, rest)) = line.split_once('[')
        && let Some((body, head)) = rest.split_once(']')
        && !head.trim().contains(['[', '\t'])
    {
        let body: Vec<&str> = body
            .split(',')
            .map(|atom| atom.trim().trim_matches(['\'', '"']))
            .collect();
        return Ok(Some(Rule::new(head.trim(), &body, Direction::Forward)));
    }
    let message = "expected a rule such as `1 ['~child_of'] parent_of`";
    Err(RowError::Malformed(message.to_owned()))
}
