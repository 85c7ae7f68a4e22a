//! Reports the mined rules as the paper does: examples (Table 6) and a histogram of support (Figure 4).

use docrule::Recipe;
use docrule_data::Document;
use docrule_report::{BarChart, Series};
use docrule_rules::{Direction, Rule};

use crate::{formatting::format_table, framework::Framework};

/// The inclusive upper bounds of the histogram's bins. One more bin holds larger supports.
const SUPPORT_BOUNDS: [u64; 4] = [10, 50, 100, 500];

pub struct RuleReport {
    pub markdown: String,
    pub support_chart: BarChart,
}

/// Mines `train` with the miner settings of `recipe`, by beta fitness and by confidence, and reports both rule sets.
pub fn build_rule_report(recipe: &Recipe, train: &[Document]) -> anyhow::Result<RuleReport> {
    let mine_rules = |framework: Framework| -> anyhow::Result<Vec<Rule>> {
        let rules = docrule::prepare_rules(&framework.configure_recipe(recipe), train)?;
        Ok(rules.unwrap_or_default().rules)
    };
    let beta_rules = mine_rules(Framework::Bcbr)?;
    let confidence_rules = mine_rules(Framework::Bc)?;
    let support_chart = BarChart {
        title: "Rules by support".into(),
        x_label: "support".into(),
        y_label: "rules".into(),
        groups: format_bin_labels(),
        series: vec![
            build_histogram("confidence, forward", &confidence_rules, Direction::Forward),
            build_histogram("beta, forward", &beta_rules, Direction::Forward),
            build_histogram("beta, reverse", &beta_rules, Direction::Reverse),
        ],
    };
    let markdown = if beta_rules.is_empty() && confidence_rules.is_empty() {
        "No rule was found.\n".into()
    } else {
        let examples = format_examples(&beta_rules);
        format!(
            "## Rules\n\n{examples}\n{}",
            format_histograms(&support_chart)
        )
    };
    Ok(RuleReport {
        markdown,
        support_chart,
    })
}

/// Formats the best supported rule of each direction and body length.
fn format_examples(rules: &[Rule]) -> String {
    let mut rows = Vec::new();
    for (direction, direction_name) in [
        (Direction::Forward, "forward"),
        (Direction::Reverse, "reverse"),
    ] {
        for (body_length, length_name) in [(1, "one atom"), (2, "two atoms")] {
            let matching_rules = rules
                .iter()
                .filter(|rule| rule.direction == direction && rule.body.len() == body_length);
            if let Some(rule) = matching_rules.clone().max_by_key(|rule| rule.support) {
                rows.push(vec![
                    format!("{direction_name}, {length_name}"),
                    matching_rules.count().to_string(),
                    format!("`{rule}`"),
                    format!(
                        "{} of {}",
                        rule.support.unwrap_or(0),
                        rule.total.unwrap_or(0)
                    ),
                    format!("{:.3}", rule.strength()),
                ]);
            }
        }
    }
    format_table(
        &[
            "pattern",
            "beta rules",
            "the best supported",
            "holds for",
            "fitness",
        ],
        &rows,
    )
}

fn format_bin_labels() -> Vec<String> {
    let mut labels = Vec::new();
    let mut previous_bound = 0;
    for bound in SUPPORT_BOUNDS {
        labels.push(format!("{} to {bound}", previous_bound + 1));
        previous_bound = bound;
    }
    labels.push(format!("over {previous_bound}"));
    labels
}

/// Counts the `rules` of one `direction` in each bin of support.
fn build_histogram(name: &str, rules: &[Rule], direction: Direction) -> Series {
    let mut counts = [0.0; SUPPORT_BOUNDS.len() + 1];
    for rule in rules.iter().filter(|rule| rule.direction == direction) {
        let support = rule.support.unwrap_or(0);
        counts[SUPPORT_BOUNDS.partition_point(|&bound| bound < support)] += 1.0;
    }
    Series {
        name: name.into(),
        values: counts.map(Some).into(),
        errors: Vec::new(),
    }
}

fn format_histograms(chart: &BarChart) -> String {
    let mut header = vec!["rules with a support of"];
    header.extend(chart.groups.iter().map(String::as_str));
    let format_row = |series: &Series| {
        let mut cells = vec![series.name.clone()];
        cells.extend(series.values.iter().flatten().map(f64::to_string));
        cells
    };
    format_table(
        &header,
        &Vec::from_iter(chart.series.iter().map(format_row)),
    )
}
