//! The rules tab. `rules.js` filters and sorts its rows.

use docrule_rules::{Direction, Rule};
use maud::{Html, html};

use crate::{
    axis::{Axis, ValueKind},
    beta::{BetaPosterior, PlotStyle},
    statistic::{format_percentage, render_item_count, render_statistic},
};

/// One rule set in a [`Report`](crate::Report).
#[derive(Debug, Clone, Default)]
pub struct RuleSetSection {
    /// The heading of the section.
    pub name: String,
    /// The rules to show, in order.
    pub entries: Vec<RuleEntry>,
    /// The number of further rules in the set, which are counted but not shown.
    pub omitted_count: usize,
    /// The confidence `k`, if it is known. A rule's fitness is the posterior probability that its
    /// confidence exceeds `k`.
    pub fitness_threshold: Option<f64>,
}

/// A rule with examples of its instances.
#[derive(Debug, Clone, Default)]
pub struct RuleEntry {
    /// The rule, with its counts and scores.
    pub rule: Rule,
    /// Descriptions of instances in which the rule holds.
    pub supporting_examples: Vec<String>,
    /// Descriptions of instances in which the rule is violated.
    pub counterexamples: Vec<String>,
}

impl RuleSetSection {
    pub(crate) fn render_section(&self) -> Html {
        let rules = self.entries.iter().map(|entry| &entry.rule);
        let shown_count = self.entries.len();
        let reverse_count = rules
            .clone()
            .filter(|rule| rule.direction == Direction::Reverse)
            .count();
        let plotted_confidences = rules
            .filter_map(compute_posterior)
            .flat_map(BetaPosterior::compute_plotted_range)
            .chain(self.fitness_threshold)
            .chain([1.0]);
        let shared_axis = create_percentage_axis(plotted_confidences);
        let first_tick_label = shared_axis.iter_ticks().next().map(|tick| tick.label);
        html! {
            div.container.rule-set {
                dl.statistics {
                    (render_item_count("Rules", shown_count, shown_count + self.omitted_count))
                    (render_statistic("Forward", shown_count - reverse_count, "the body implies the head"))
                    (render_statistic("Reverse", reverse_count, "the head implies the body"))
                }
                div.panel {
                    h2 { (self.name) span.legend.shown-count aria-live="polite" {} }
                    p.note {
                        "A curve shows how often a rule may truly hold, given its counts: "
                        "the more cases, the narrower."
                        @if let Some(threshold) = self.fitness_threshold {
                            " Fitness is the share of it above " (format_percentage(threshold))
                            "%, the dashed line."
                        }
                    }
                    div.filters {
                        input type="search" placeholder="Relation" aria-label="Find a rule";
                        select.direction aria-label="Direction" {
                            option value="" { "Both directions" }
                            option value="forward" { "Forward" }
                            option value="reverse" { "Reverse" }
                        }
                        select.order aria-label="Order" {
                            option value="position" { "In the file's order" }
                            option value="support" { "Most support first" }
                            option value="weight" { "Greatest weight first" }
                        }
                    }
                    div.columns {
                        @for header in ["Rule", "Held", "Of", "Fitness", "Weight"] { span { (header) } }
                        span { (first_tick_label.unwrap_or_default()) "% to 100%" }
                    }
                    div.rule-list {
                        @for (position, entry) in self.entries.iter().enumerate() {
                            (entry.render_row(position, &shared_axis, self.fitness_threshold))
                        }
                    }
                }
            }
        }
    }
}

impl RuleEntry {
    /// Renders the expandable row of the rule at `position`, with a small plot on `shared_axis`.
    fn render_row(
        &self,
        position: usize,
        shared_axis: &Axis,
        fitness_threshold: Option<f64>,
    ) -> Html {
        let rule = &self.rule;
        let is_reverse = rule.direction == Direction::Reverse;
        let rule_text = rule.to_string();
        let separator = if is_reverse { " => " } else { " <= " };
        let (head, body) = rule_text.split_once(separator).unwrap_or((&rule_text, ""));
        html! {
            // The script sorts in descending order, so the position is negated.
            details.rule data-direction=(if is_reverse { "reverse" } else { "forward" })
                data-position={ "-" (position) } data-support=(rule.support.unwrap_or(0))
                data-weight=(rule.weight()) {
                summary.columns {
                    code { b { (head) } " " i { (if is_reverse { "⇒" } else { "⇐" }) } " " (body) }
                    span { (format_count(rule.support)) }
                    span { (format_count(rule.total)) }
                    span { (format_score(rule.fitness)) }
                    span { (format_score(Some(rule.weight()))) }
                    span {
                        @if let Some(posterior) = compute_posterior(rule) {
                            (posterior.render_plot(shared_axis, fitness_threshold, PlotStyle::SPARKLINE))
                        }
                    }
                }
                (self.render_details(fitness_threshold))
            }
        }
    }

    /// Renders the large plot, the secondary scores and the examples.
    fn render_details(&self, fitness_threshold: Option<f64>) -> Html {
        let scores = [
            ("Confidence", self.rule.confidence),
            ("Head coverage", self.rule.head_coverage),
            ("Open-world weight", self.rule.open_world_weight),
        ];
        html! {
            div.rule-details {
                div {
                    @if let Some(posterior) = compute_posterior(&self.rule) {
                        @let range = posterior.compute_plotted_range();
                        @let axis = create_percentage_axis(range.into_iter().chain(fitness_threshold));
                        (posterior.render_plot(&axis, fitness_threshold, PlotStyle::DETAILED))
                    } @else {
                        p.note { "Its file gives no counts, so it has no curve." }
                    }
                    dl.properties {
                        @for (name, score) in scores {
                            @if score.is_some() { dt { (name) } dd { (format_score(score)) } }
                        }
                    }
                }
                div {
                    (render_examples("Holds", "good", &self.supporting_examples))
                    (render_examples("Fails", "bad", &self.counterexamples))
                }
            }
        }
    }
}

/// Returns the posterior of the confidence of `rule`, or `None` if it has no counts.
fn compute_posterior(rule: &Rule) -> Option<BetaPosterior> {
    Some(BetaPosterior::new(rule.support?, rule.total?))
}

fn create_percentage_axis(fractions: impl Iterator<Item = f64>) -> Axis {
    Axis::from_values(fractions.map(|fraction| 100.0 * fraction), ValueKind::Real)
}

fn format_count(count: Option<u64>) -> String {
    count.map_or("–".into(), |count| count.to_string())
}

fn format_score(score: Option<f64>) -> String {
    score.map_or("–".into(), |score| format_percentage(score) + "%")
}

fn render_examples(heading: &str, css_class: &str, examples: &[String]) -> Html {
    html! {
        @if !examples.is_empty() {
            h3 { (heading) }
            ul.examples.(css_class) { @for example in examples { li { (example) } } }
        }
    }
}
