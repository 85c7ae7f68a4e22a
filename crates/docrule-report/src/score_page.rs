//! A static page of evaluation scores.

use maud::{DOCTYPE, Html, html};

const STYLESHEET: &str = include_str!("../assets/scores.css");

/// The contents of a page with headline metrics, followed by tables of precision, recall and F1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScorePage {
    /// The heading of the page.
    pub title: String,
    /// The line under the heading.
    pub subtitle: String,
    /// The metrics that are shown in large type above the tables.
    pub headlines: Vec<HeadlineMetric>,
    /// The tables, in order.
    pub tables: Vec<ScoreTable>,
}

/// A metric that is shown in large type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HeadlineMetric {
    /// The name of the metric.
    pub name: String,
    /// The value from 0 to 1, which is shown as a percentage.
    pub score: f64,
}

/// A table of scores, with a bar for each row's F1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScoreTable {
    /// The heading of the table.
    pub title: String,
    /// The short description under the heading.
    pub note: String,
    /// The header of the first column, which holds each [`ScoreRow::name`].
    pub name_column_header: String,
    /// The rows, in order.
    pub rows: Vec<ScoreRow>,
}

/// The counts and scores of one subset of the facts. Scores are fractions from 0 to 1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScoreRow {
    /// The name of the subset, such as a relation.
    pub name: String,
    /// The number of gold facts.
    pub gold_count: usize,
    /// The number of predictions.
    pub predicted_count: usize,
    /// The number of correct predictions.
    pub correct_count: usize,
    /// The precision, which is shown as a dash if `predicted_count` is 0.
    pub precision: f64,
    /// The recall, which is shown as a dash if `gold_count` is 0.
    pub recall: f64,
    /// The F1 score, which is shown as a dash if both of those counts are 0.
    pub f1: f64,
}

/// Renders `page` as one HTML page, which has no script and loads no other resource.
pub fn render_score_page(page: &ScorePage) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) }
                style { (Html::from_already_escaped_const(STYLESHEET)) }
            }
            body {
                h1 { (page.title) }
                p.note { (page.subtitle) }
                dl.headlines {
                    @for metric in &page.headlines {
                        div { dt { (metric.name) } dd { (format_score(metric.score)) } }
                    }
                }
                @for table in &page.tables { (render_table(table)) }
            }
        }
    };
    markup.into_string()
}

fn render_table(table: &ScoreTable) -> Html {
    html! {
        h2 { (table.title) }
        p.note { (table.note) }
        div.scroll { table {
            thead { tr {
                th scope="col" { (table.name_column_header) }
                @for header in ["gold", "predicted", "correct", "precision", "recall", "F1"] {
                    th scope="col" { (header) }
                }
                td.gauge {}
            } }
            tbody { @for row in &table.rows { (render_row(row)) } }
        } }
    }
}

fn render_row(row: &ScoreRow) -> Html {
    let format_if_defined = |score: f64, denominator: usize| match denominator {
        0 => "–".to_owned(),
        _ => format_score(score),
    };
    html! {
        tr {
            th scope="row" { (row.name) }
            @for count in [row.gold_count, row.predicted_count, row.correct_count] {
                td.count { (count) }
            }
            td { (format_if_defined(row.precision, row.predicted_count)) }
            td { (format_if_defined(row.recall, row.gold_count)) }
            td.main { (format_if_defined(row.f1, row.gold_count + row.predicted_count)) }
            td.gauge { div { div style={ "width:" (format_score(row.f1)) "%" } {} } }
        }
    }
}

/// Formats `fraction` as a percentage with two decimal places, without the percent sign.
fn format_score(fraction: f64) -> String {
    format!("{:.2}", 100.0 * fraction)
}
