//! AnyBURL's format: total, support, confidence and `r(X,Y) <= s(X,A), t(Y,A)`, separated by tabs.

use docrule_data::{is_formula, number, split_row};

use super::row::{RowError, SEPARATORS, is_undefined_score, parse_count, parse_fraction};
use crate::{
    clause::format_variable,
    problog::{Atom, Term},
    rule::Rule,
};

/// The constant with which AnyBURL writes a rule that predicts self-loops.
const SELF_LOOP_CONSTANT: &str = "me_myself_i";

/// Returns the column separator of `line`, or `None` if the line is not an AnyBURL rule.
pub(super) fn detect_separator(line: &str) -> Option<u8> {
    let starts_with_number = |&separator: &u8| {
        let cells = split_row(line, separator, true);
        cells.len() > 1 && number::parse_float(&cells[0]).is_some()
    };
    SEPARATORS
        .into_iter()
        .chain(*b" ")
        .find(starts_with_number)
        .filter(|_| line.contains("<="))
}

pub(super) fn parse_line(line: &str, separator: u8) -> Result<Option<Rule>, RowError> {
    let create_error = || {
        let message = "expected total, support, confidence and `head <= body`, separated by tabs";
        RowError::Malformed(message.to_owned())
    };
    let cells = split_row(line, separator, true);
    let [total, support, confidence, rule_cell, ..] = &cells[..] else {
        return Err(create_error());
    };
    let mut rule_text: &str = rule_cell;
    // The commas or spaces inside an unquoted rule have split it into several cells.
    if b", ".contains(&separator) && !rule_cell.contains("<=") {
        if number::parse_float(rule_cell).is_some() {
            let message = "write the confidence with a decimal point";
            return Err(RowError::Malformed(message.to_owned()));
        }
        if let Some(rest) = line.splitn(4, char::from(separator)).last() {
            rule_text = rest.trim_end_matches([',', ' ']);
        }
    }
    let (head, body) = rule_text.split_once(" <=").ok_or_else(create_error)?;
    let rule = parse_unquoted_rule(head, body)?;
    if let Some(anchor) = &rule.anchor
        && anchor.entity == SELF_LOOP_CONSTANT
    {
        return Err(RowError::Unsupported(
            "it predicts that an entity is related to itself",
        ));
    }
    let total = parse_count(total)?;
    let support = parse_count(support)?;
    // PyClause writes `nan` for a rule that made no prediction.
    let confidence = if is_undefined_score(confidence) {
        compute_confidence(support, total)
    } else {
        parse_fraction(confidence)?
    };
    Ok(Some(Rule {
        total: Some(total),
        support: Some(support),
        confidence: Some(confidence),
        strength: Some(confidence),
        ..rule
    }))
}

/// Formats `rule` as one line, or returns `None` if the format cannot represent it.
pub(super) fn format_line(rule: &Rule) -> Option<String> {
    let support = rule.support?;
    let total = rule.total?;
    let (head, body) = rule.to_atoms(|index| match index {
        0 => "X".to_owned(),
        1 => "Y".to_owned(),
        _ => format_variable(index - 2),
    });
    let head = head.format_unquoted();
    let body: Vec<String> = body.iter().map(Atom::format_unquoted).collect();
    let confidence = compute_confidence(support, total);
    let line = format!(
        "{total}\t{support}\t{confidence}\t{head} <= {}",
        body.join(", ")
    );

    // The format has no quoting, entity types or direction, so a line must round-trip to be kept.
    let is_lossless = parse_line(&line, b'\t').ok()??.to_key() == rule.to_key();
    let has_whitespace = body
        .iter()
        .chain([&head])
        .any(|atom| atom.contains(char::is_whitespace));
    (is_lossless && !has_whitespace && !is_formula(&head)).then_some(line)
}

fn compute_confidence(support: u64, total: u64) -> f64 {
    support as f64 / total.max(1) as f64
}

/// Parses a forward rule from its `head` atom and its comma-separated `body` atoms, none of which
/// has quoted names.
pub(super) fn parse_unquoted_rule(head: &str, body: &str) -> Result<Rule, RowError> {
    let body: Vec<Atom> = body
        .trim()
        .split_inclusive("), ")
        .map(|text| parse_unquoted_atom(text.trim_end_matches(", "), parse_term))
        .collect::<Result<_, _>>()?;
    let head = parse_unquoted_atom(head, parse_term)?;
    Rule::from_atoms(&head, body.iter().collect()).map_err(RowError::Unsupported)
}

/// Parses `name(first,second)`. `parse_term` distinguishes variables from constants.
pub(super) fn parse_unquoted_atom(
    text: &str,
    parse_term: fn(&str) -> Term,
) -> Result<Atom, RowError> {
    let parse_atom = || {
        let (name, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
        // A constant may contain commas, but one of the two arguments is always a variable.
        let (first, second) = arguments
            .split_once(',')
            .filter(|(first, _)| parse_term(first).is_variable())
            .or_else(|| arguments.rsplit_once(','))?;
        Some(Atom::binary(name, parse_term(first), parse_term(second)))
    };
    parse_atom()
        .ok_or_else(|| RowError::Malformed(format!("`{text}` is not an atom such as r(X,Y)")))
}

/// Parses a single uppercase ASCII letter as a variable, and any other name as a constant.
fn parse_term(name: &str) -> Term {
    match name.as_bytes() {
        [b'A'..=b'Z'] => Term::Variable(name.to_owned()),
        _ => Term::Constant(name.to_owned()),
    }
}
