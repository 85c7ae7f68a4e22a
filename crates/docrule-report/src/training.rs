//! The training tab, with learning curves and a table for each run.

use std::collections::BTreeSet;

use maud::{Html, html};

use crate::line_chart::{LineSeries, get_color_class, render_line_chart};

/// One training run in a [`Report`](crate::Report).
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TrainingRun {
    /// The label of the run in the legend and above its table.
    pub name: String,
    /// The recipe, as `(key, value)` pairs.
    pub settings: Vec<(String, String)>,
    /// The recorded metrics. Curves of several runs with the same name share a chart.
    pub curves: Vec<LearningCurve>,
    /// The epoch whose weights were saved as the model.
    pub best_epoch: Option<usize>,
}

/// The values of one metric over the epochs of a run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LearningCurve {
    /// The name of the metric.
    pub name: String,
    /// The `(epoch, value)` points.
    pub points: Vec<(usize, f64)>,
    /// The number of decimal places in the run's table.
    pub decimal_places: usize,
}

pub(crate) fn render_training_section(runs: &[TrainingRun]) -> Html {
    let mut seen_names = BTreeSet::new();
    let metric_names = runs
        .iter()
        .flat_map(|run| &run.curves)
        .map(|curve| &curve.name)
        .filter(|&name| seen_names.insert(name));
    html! {
        div.container {
            p.run-legend {
                @for (run_index, run) in runs.iter().enumerate() {
                    span.swatch.(get_color_class(run_index)) { (run.name) }
                }
                span.note { "A ring marks the epoch whose weights were kept." }
            }
            div.charts {
                @for name in metric_names {
                    div.panel { h2 { (name) } (render_line_chart(name, &collect_series(runs, name))) }
                }
            }
            @for run in runs { (run.render_table()) }
        }
    }
}

/// Returns the finite values of `metric_name` for each of `runs` that has that metric.
fn collect_series<'a>(runs: &'a [TrainingRun], metric_name: &str) -> Vec<LineSeries<'a>> {
    let create_series = |(run_index, run): (usize, &'a TrainingRun)| {
        let curve = run.curves.iter().find(|curve| curve.name == metric_name)?;
        let mut points = curve.points.clone();
        points.retain(|(_, value)| value.is_finite());
        Some(LineSeries {
            name: &run.name,
            color_index: run_index,
            points,
            highlighted_epoch: run.best_epoch,
        })
    };
    runs.iter().enumerate().filter_map(create_series).collect()
}

impl TrainingRun {
    /// Renders the table of metrics by epoch, and the recipe.
    fn render_table(&self) -> Html {
        let points = self.curves.iter().flat_map(|curve| &curve.points);
        let epochs = BTreeSet::from_iter(points.map(|&(epoch, _)| epoch));
        html! {
            div.panel {
                h2 { (self.name) }
                @if epochs.is_empty() {
                    p.note { "No epoch has finished." }
                } @else {
                    div.scroll { table {
                        thead { tr { th { "Epoch" } @for curve in &self.curves { th { (curve.name) } } } }
                        tbody {
                            @for &epoch in &epochs {
                                tr.kept[self.best_epoch == Some(epoch)] {
                                    td { (epoch) }
                                    @for curve in &self.curves { td { (curve.format_value(epoch)) } }
                                }
                            }
                        }
                    } }
                }
                details.recipe {
                    summary { "Recipe" }
                    dl.properties { @for (key, value) in &self.settings { dt { (key) } dd { (value) } } }
                }
            }
        }
    }
}

impl LearningCurve {
    /// Formats the value at `epoch`, or a dash if there is none.
    fn format_value(&self, epoch: usize) -> String {
        match self.points.iter().find(|&&(other, _)| other == epoch) {
            Some((_, value)) => format!("{value:.*}", self.decimal_places),
            None => "–".to_owned(),
        }
    }
}
