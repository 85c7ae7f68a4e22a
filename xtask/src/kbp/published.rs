//! The tables that set docrule's slot filling beside the figures of Bentor et al. (2013).

use docrule_data::Triples;
use docrule_kbp::Setup;
use docrule_rules::RuleSet;

use crate::formatting::format_table;

/// The rules of the paper's Table 1, with their weights.
#[rustfmt::skip]
const PUBLISHED_RULES: [(&str, f64); 5] = [
    ("per:countries_of_residence(A,B) <= per:country_of_birth(A,B)", 0.77),
    ("org:shareholders(A,B) <= org:top_members_employees(A,B)", 0.13),
    ("per:country_of_death(A,B) <= per:country_of_birth(A,B)", 0.64),
    ("per:country_of_birth(A,B) <= per:country_of_death(A,B)", 0.66),
    ("per:parents(A,B) <= per:children(B,A)", 0.96),
];

/// The paper's Tables 3, 2 and 4, under a header. They score its own extractor's response.
#[rustfmt::skip]
const PUBLISHED_SCORES: [[&str; 9]; 4] = [
    ["Bentor et al.", "fills", "correct", "in KB", "inexact", "wrong", "P", "R", "F1"],
    ["extractions only", "473", "99", "20", "14", "340", "22.5", "7.9", "12.3"],
    ["prefer inferences", "603", "97", "15", "17", "474", "18.6", "7.6", "10.8"],
    ["prefer confidence", "603", "105", "20", "15", "463", "20.7", "8.5", "12.1"],
];

/// Formats the sizes of the mining input, and the weights of the paper's rules in `rules`.
pub fn format_rule_section(
    triples: &Triples,
    mapped_triples: &Triples,
    rules: &RuleSet,
    setup: &Setup,
) -> String {
    let rows = PUBLISHED_RULES.map(|(rule_text, published_weight)| {
        let weight = match rules
            .rules
            .iter()
            .find(|rule| rule.to_string() == rule_text)
        {
            Some(rule) => format!("{:.2}", rule.weight()),
            None => "not found".into(),
        };
        vec![
            format!("`{rule_text}`"),
            weight,
            format!("{published_weight:.2}"),
        ]
    });
    let slot_count = mapped_triples
        .relations
        .iter()
        .filter(|name| setup.slots.get(name).is_some())
        .count();
    format!(
        "## Rules\n\nOf {} triples, the mapping and the type filter leave {}, in {slot_count} slots and \
         the helper relations.\nThe online learner keeps {} rules.\n\n{}",
        triples.facts.len(),
        mapped_triples.facts.len(),
        rules.rules.len(),
        format_table(&["rule", "weight", "paper"], &rows)
    )
}

pub fn format_score_section() -> String {
    let [header, rows @ ..] = PUBLISHED_SCORES;
    let rows = rows.map(|row| row.map(String::from).to_vec());
    format!(
        "## Published, by the official score\n\n{}",
        format_table(&header, &rows)
    )
}
