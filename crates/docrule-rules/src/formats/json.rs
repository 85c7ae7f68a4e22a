//! docrule's JSON format.

use std::io;

use docrule_data::parse_json;
use serde::Deserialize;

use crate::{rule::Rule, rule_set::RuleSet};

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(expecting = "an object with a list of `rules`")]
struct RuleFile {
    /// A hand-written file has no options.
    #[serde(default)]
    options: serde_json::Map<String, serde_json::Value>,
    rules: Vec<Rule>,
}

/// The version is parsed before the rules, because a later version may change their layout.
#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

pub(super) fn parse_rules(text: &str) -> Result<RuleSet, String> {
    if text.trim_start().starts_with('[') {
        return Err(r#"expected an object such as {"rules": [..]}, found a list"#.to_owned());
    }
    let format_error = |error| format!("not rules in JSON: {error}");
    let header: Header = parse_json(text).map_err(format_error)?;
    if let Some(version) = header.version
        && version > FORMAT_VERSION
    {
        return Err(format!(
            "the file has format version {version}; this docrule reads up to {FORMAT_VERSION}"
        ));
    }
    let RuleFile { options, mut rules } = parse_json(text).map_err(format_error)?;
    for (rule, rule_number) in rules.iter_mut().zip(1..) {
        rule.validate()
            .map_err(|reason| format!("rule {rule_number}, for `{}`: {reason}", rule.head))?;
        rule.normalize_names();
    }
    Ok(RuleSet { rules, options })
}

/// Writes one rule per line, so that `grep` and `diff` operate on whole rules.
pub(super) fn write_rules(rule_set: &RuleSet, writer: &mut dyn io::Write) -> io::Result<()> {
    let options = serde_json::to_string(&rule_set.options)?;
    write!(
        writer,
        r#"{{"version": {FORMAT_VERSION}, "options": {options}, "rules": ["#
    )?;
    let mut line = Vec::new();
    for (index, rule) in rule_set.rules.iter().enumerate() {
        line.clear();
        line.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        serde_json::to_writer(&mut line, rule)?;
        writer.write_all(&line)?;
    }
    writeln!(writer, "\n]}}")
}
