//! AMIE's output: rules such as `?a  r  ?c  ?c  s  ?b   => ?a  t  ?b` with their metrics, among log
//! lines.
//!
//! With `-datalog` a rule is `r(?a,?c) s(?c,?b)  => t(?a,?b)`, or `t(?a,?b) <= r(?a,?c), s(?c,?b)`.
//! With `-ofmt anyburl` the rules are in AnyBURL's format, among the same log lines.

use docrule_data::{number, split_row, strip_angle_brackets};

use super::{
    anyburl,
    row::{RowError, SEPARATORS, is_undefined_score},
    table,
};
use crate::{
    problog::{Atom, Term},
    rule::Rule,
};

const DEFAULT_HEADER: &str =
    "rule\thead coverage\tstd confidence\tpca confidence\tsupport\tbody size";
const LOG_MESSAGES: [&str; 3] = [
    "Starting the mining phase",
    "Mining done in ",
    " rules mined.",
];

/// Returns whether `text` has both a line of AMIE's log and a rule in AnyBURL's format.
pub(super) fn is_anyburl_with_log(text: &str) -> bool {
    let is_anyburl_rule = |line| anyburl::detect_separator(line).is_some();
    LOG_MESSAGES.iter().any(|message| text.contains(message))
        && text.lines().any(is_anyburl_rule)
        && !text.lines().any(table::is_header)
}

/// Returns whether a line of `-ofmt anyburl` output belongs to the log. A truncated rule does not.
pub(super) fn is_anyburl_log_line(line: &str) -> bool {
    let first_cell = line
        .split(SEPARATORS.map(char::from))
        .next()
        .unwrap_or_default();
    number::parse_float(first_cell.trim_matches('"')).is_none() && !line.contains(") <=")
}

/// The column index of the rule and of each metric. AMIE's options and versions reorder and rename
/// the columns.
pub(super) struct ColumnLayout {
    separator: u8,
    has_header: bool,
    rule: usize,
    head_coverage: Option<usize>,
    confidence: Option<usize>,
    pca_confidence: Option<usize>,
    support: Option<usize>,
    total: Option<usize>,
}

impl ColumnLayout {
    /// Detects the layout from the first header or rule in `text`, or returns `None` if `text` is
    /// not AMIE's output. Without a header, the columns are AMIE's default ones.
    pub(super) fn detect(text: &str) -> Option<ColumnLayout> {
        let mut lines = text
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.starts_with('%'));
        lines.find_map(|line| {
            if is_rule(line) {
                Self::from_first_rule(line)
            } else if line.ends_with('.') {
                // This is the fast path for most lines of a long ProbLog program.
                None
            } else {
                SEPARATORS
                    .into_iter()
                    .find_map(|separator| Self::from_header(line, separator))
            }
        })
    }

    /// Returns the default layout, with the separator that the rule on `line` uses.
    fn from_first_rule(line: &str) -> Option<ColumnLayout> {
        // An unquoted Datalog rule contains commas that do not separate columns.
        let has_unquoted_commas = is_datalog(line) && !line.starts_with('"');
        let separator = SEPARATORS.into_iter().find(|&separator| {
            line.contains(char::from(separator)) && !(has_unquoted_commas && separator == b',')
        });
        Some(ColumnLayout {
            separator: separator.unwrap_or(b'\t'),
            has_header: false,
            ..Self::from_header(DEFAULT_HEADER, b'\t')?
        })
    }

    fn from_header(line: &str, separator: u8) -> Option<ColumnLayout> {
        let line = line.to_lowercase().replace(['_', '\u{a0}'], " ");
        let header = split_row(&line, separator, true);
        let find_column = |names: &[&str]| header.iter().position(|name| names.contains(&&**name));
        find_column(&["head coverage", "pca confidence"])?;
        Some(ColumnLayout {
            separator,
            has_header: true,
            // AMIE appends its header to a line of its log.
            rule: header
                .iter()
                .position(|name| name == "rule" || name.ends_with(" rule"))?,
            head_coverage: find_column(&["head coverage"]),
            confidence: find_column(&["std confidence", "standard confidence"]),
            pca_confidence: find_column(&["pca confidence"]),
            support: find_column(&["support", "positive examples"]),
            total: find_column(&["body size"]),
        })
    }

    /// Parses the rule on `line`, or returns `None` if the line belongs to the log.
    pub(super) fn parse_line(&self, line: &str) -> Result<Option<Rule>, RowError> {
        let cells = split_row(line, self.separator, true);
        let rule_text = cells.get(self.rule).map_or("", |cell| cell);
        let Some((body, head)) = split_body_and_head(rule_text) else {
            let is_log = !rule_text.starts_with('?') && !line.contains("=>") && !is_datalog(line);
            return if is_log {
                Ok(None)
            } else {
                Err(RowError::invalid_cell(rule_text, "rule, `body => head`"))
            };
        };
        let parse_atoms = if is_datalog(rule_text) {
            parse_datalog_atoms
        } else {
            parse_triple_atoms
        };
        let body = parse_atoms(body)?;
        let head = parse_atoms(head)?;
        let [head] = &head[..] else {
            return Err(RowError::Unsupported("it needs exactly one head"));
        };
        let rule = Rule::from_atoms(head, body.iter().collect()).map_err(RowError::Unsupported)?;

        let read_metric = |column: Option<usize>| match column.map(|index| cells.get(index)) {
            Some(Some(cell)) => parse_metric(cell),
            Some(None) if self.has_header => Err(RowError::Malformed(
                "this rule lacks a column of the header".to_owned(),
            )),
            None | Some(None) => Ok(None),
        };
        let confidence = read_metric(self.confidence)?;
        Ok(Some(Rule {
            support: read_metric(self.support)?.map(|count| count as u64),
            total: read_metric(self.total)?
                .filter(|&count| count > 0.0)
                .map(|count| count as u64),
            confidence,
            head_coverage: read_metric(self.head_coverage)?,
            weight: read_metric(self.pca_confidence)?.or(confidence),
            ..rule
        }))
    }
}

fn is_rule(line: &str) -> bool {
    if is_datalog(line) {
        !line.ends_with('.') && (line.contains("=>") || line.contains(" <="))
    } else {
        line.trim_start_matches('"').starts_with('?') && line.contains("=>")
    }
}

/// Returns whether `text` has a variable as an argument in parentheses.
fn is_datalog(text: &str) -> bool {
    text.contains("(?") || (text.contains(",?") && text.contains('('))
}

/// Splits `body => head`, or `head <= body` in Datalog notation, into `(body, head)`.
fn split_body_and_head(rule_text: &str) -> Option<(&str, &str)> {
    rule_text.split_once(" => ").or_else(|| {
        let (head, body) = rule_text.split_once(" <=")?;
        is_datalog(rule_text).then_some((body, head))
    })
}

/// Parses a count or score. Returns `None` if it is undefined, or negative, which is how AMIE
/// prints a metric that it was configured not to compute.
fn parse_metric(cell: &str) -> Result<Option<f64>, RowError> {
    if is_undefined_score(cell) {
        return Ok(None);
    }
    let value = number::parse_fraction(cell)
        .or_else(|| number::parse_float(cell))
        .ok_or_else(|| RowError::invalid_cell(cell, "number"))?;
    Ok((value >= 0.0).then_some(value))
}

/// Parses a sequence of atoms of the form `subject relation object`.
fn parse_triple_atoms(text: &str) -> Result<Vec<Atom>, RowError> {
    let text = text.trim();
    // AMIE separates the fields with two spaces, so that a name may contain a single one.
    let separator = if text.contains("  ") { "  " } else { " " };
    let fields: Vec<&str> = text
        .split(separator)
        .map(str::trim)
        .filter(|field| !field.is_empty())
        .collect();
    let (triples, []) = fields.as_chunks() else {
        let message = format!("`{text}` is not a list of triples");
        return Err(RowError::Malformed(message));
    };
    let atoms = triples.iter().map(|[subject, relation, object]| {
        let relation = strip_angle_brackets(relation);
        Atom::binary(relation, parse_term(subject), parse_term(object))
    });
    Ok(atoms.collect())
}

/// Parses atoms that are separated by a space, or by a comma and a space.
fn parse_datalog_atoms(text: &str) -> Result<Vec<Atom>, RowError> {
    let mut atoms = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let first_word = rest.split(' ').next().unwrap_or_default();
        let length = if first_word.starts_with('?') && first_word.contains("!=?") {
            // `?a!=?b` is redundant, because the entities of a chain are always distinct.
            first_word.len()
        } else {
            let end = rest
                .match_indices(')')
                .map(|(offset, _)| offset + 1)
                .find(|&end| rest[end..].starts_with(' ') || rest[end..].starts_with(", "))
                .unwrap_or(rest.len());
            let atom = anyburl::parse_unquoted_atom(&rest[..end], parse_term)?;
            atoms.push(Atom {
                name: strip_angle_brackets(&atom.name).to_owned(),
                ..atom
            });
            end
        };
        rest = rest[length..].trim_start_matches([',', ' ']);
    }
    Ok(atoms)
}

fn parse_term(text: &str) -> Term {
    match text.strip_prefix('?') {
        Some(name) => Term::Variable(name.to_owned()),
        None => Term::Constant(strip_angle_brackets(text).to_owned()),
    }
}
