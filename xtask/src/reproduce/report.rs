//! Formats the tables and the figure of an experiment's scores.

use std::fmt;

use docrule::Architecture;
use docrule_data::CorpusStats;
use docrule_eval::Scores;
use docrule_report::{BarChart, Series};

use super::scoring::{RunResult, SystemResult};
use crate::{
    dataset::{
        card::{DatasetCard, PublishedScores},
        splits::{Dataset, Split},
    },
    formatting::{format_duration, format_table},
    framework::Framework,
};

struct Metric {
    name: &'static str,
    get_value: fn(&Scores) -> Option<f64>,
}

/// The metrics, in the order in which a dataset card lists its published scores.
const METRICS: [Metric; 4] = [
    Metric {
        name: "F1",
        get_value: |scores| Some(scores.f1),
    },
    Metric {
        name: "Ign F1",
        get_value: |scores| scores.ign_f1,
    },
    Metric {
        name: "Logic",
        get_value: |scores| scores.logic,
    },
    Metric {
        name: "Evi F1",
        get_value: |scores| scores.evidence_f1,
    },
];

/// Formats the sizes of the splits, as in the paper's Table 1.
pub fn format_statistics(dataset: &Dataset) -> String {
    let mut rows = Vec::new();
    let mut notes = String::new();
    for split in Split::ALL {
        let corpus = dataset.get_corpus(split);
        if corpus.documents.is_empty() {
            continue;
        }
        let stats = CorpusStats::from_corpus(corpus);
        rows.push(vec![
            split.to_string(),
            stats.document_count.to_string(),
            stats.word_count.to_string(),
            format!(
                "{:.1}",
                stats.entity_count as f64 / stats.document_count as f64
            ),
            stats.fact_count.to_string(),
            stats.relation_count.to_string(),
        ]);
        if !corpus.warnings.is_empty() {
            notes += &format!("\nIn the {split} file: {}\n", corpus.warnings);
        }
    }
    notes.extend(dataset.notes.iter().map(|note| format!("\n{note}\n")));
    let header = [
        "split",
        "documents",
        "words",
        "entities a document",
        "facts",
        "relations",
    ];
    format_table(&header, &rows) + &notes
}

/// Formats the paper's main table, its ablation and the selection of λ, as far as `results` has them.
pub fn format_scores(results: &[SystemResult], card: &DatasetCard) -> String {
    let main_results: Vec<&SystemResult> = results
        .iter()
        .filter(|result| result.is_selected)
        .filter(|result| {
            result
                .grid_cell
                .is_none_or(|(_, framework)| Framework::MAIN.contains(&framework))
        })
        .collect();
    let mut text = format_section("Scores", &main_results, &card.published);

    for backbone in Architecture::ALL {
        let find_result = |framework| find_selected_result(results, backbone, framework);
        if find_result(Framework::Br)
            .or(find_result(Framework::Bc))
            .is_some()
        {
            let ablation = Vec::from_iter(Framework::ABLATION.into_iter().filter_map(find_result));
            text += &format_section("Ablation", &ablation, &card.published);
        }
    }
    if results.iter().any(|result| !result.is_selected) {
        let weighted = Vec::from_iter(results.iter().filter(|result| result.loss_weight.is_some()));
        let table = format_split_table(&weighted, Split::Dev, &[]);
        text += &format!("## The choice of λ, on dev\n\n{table}\n");
    }
    text + &format_training_notes(results)
}

/// Builds the chart of each backbone's F1 under each framework, on test if that was scored.
pub fn build_f1_chart(results: &[SystemResult], dataset_name: &str) -> BarChart {
    let split = if results.iter().any(has_test_scores) {
        Split::Test
    } else {
        Split::Dev
    };
    let has_backbone = |backbone: &Architecture| {
        let mut cells = results.iter().filter_map(|result| result.grid_cell);
        cells.any(|(cell_backbone, _)| cell_backbone == *backbone)
    };
    let backbones = Vec::from_iter(Architecture::ALL.into_iter().filter(has_backbone));
    let build_series = |framework: Framework| {
        let summaries = backbones.iter().map(|&backbone| {
            let result = find_selected_result(results, backbone, framework)?;
            summarize_runs(result, |run| Some(get_scores(run, split)?.f1))
        });
        let suffix = framework.to_string();
        Series {
            name: suffix.strip_prefix(" + ").unwrap_or("no rules").to_owned(),
            values: summaries
                .clone()
                .map(|summary| Some(summary?.mean))
                .collect(),
            errors: summaries
                .map(|summary| summary?.standard_deviation)
                .collect(),
        }
    };
    BarChart {
        title: format!("{dataset_name}: F1 on {split}"),
        x_label: "backbone".into(),
        y_label: "F1, %".into(),
        series: Framework::MAIN
            .into_iter()
            .map(build_series)
            .filter(|series| series.values.iter().any(Option::is_some))
            .collect(),
        groups: backbones.iter().map(ToString::to_string).collect(),
    }
}

fn find_selected_result(
    results: &[SystemResult],
    backbone: Architecture,
    framework: Framework,
) -> Option<&SystemResult> {
    results
        .iter()
        .find(|result| result.is_selected && result.grid_cell == Some((backbone, framework)))
}

fn has_test_scores(result: &SystemResult) -> bool {
    result.runs[0].test.is_some()
}

fn get_scores(run: &RunResult, split: Split) -> Option<&Scores> {
    match split {
        Split::Train => None,
        Split::Dev => Some(&run.dev),
        Split::Test => run.test.as_ref(),
    }
}

/// Formats a table for dev, and one for test if that was scored.
fn format_section(title: &str, results: &[&SystemResult], published: &[PublishedScores]) -> String {
    let mut splits = vec![Split::Dev];
    if results.iter().copied().any(has_test_scores) {
        splits.push(Split::Test);
    }
    let mut text = String::new();
    for split in splits {
        let table = format_split_table(results, split, published);
        text += &format!("## {title} on {split}\n\n{table}\n");
    }
    text
}

/// Formats the scores on one split. Columns without any value are omitted.
fn format_split_table(
    results: &[&SystemResult],
    split: Split,
    published: &[PublishedScores],
) -> String {
    let mut header = Vec::new();
    let mut rows = vec![Vec::new(); results.len()];
    let mut add_column = |name: &str, format_cell: &dyn Fn(&SystemResult) -> Option<String>| {
        let cells = Vec::from_iter(results.iter().map(|result| format_cell(result)));
        if cells.iter().any(Option::is_some) {
            header.push(name.to_owned());
            for (row, cell) in rows.iter_mut().zip(cells) {
                row.push(cell.unwrap_or("-".into()));
            }
        }
    };
    add_column("system", &|result| Some(result.label.clone()));
    for metric in &METRICS {
        add_column(metric.name, &|result| {
            let summary =
                summarize_runs(result, |run| (metric.get_value)(get_scores(run, split)?))?;
            Some(summary.to_string())
        });
    }
    add_column("network's F1", &|result| {
        let has_later_component = result.grid_cell.is_some()
            && result
                .runs
                .iter()
                .any(|run| (run.network_f1 - run.dev.f1).abs() > 5e-4);
        let summary = summarize_runs(result, |run| Some(run.network_f1))?;
        (has_later_component && split == Split::Dev).then(|| summary.to_string())
    });
    for (metric_index, metric) in METRICS.iter().enumerate() {
        add_column(&format!("paper's {}", metric.name), &|result| {
            let scores = published
                .iter()
                .find(|scores| Some(scores.system) == result.grid_cell)?;
            let values = if split == Split::Test {
                &scores.test
            } else {
                &scores.dev
            };
            Some(format!("{:.2}", values.get(metric_index)?))
        });
    }
    format_table(&Vec::from_iter(header.iter().map(String::as_str)), &rows)
}

/// Formats a line for each backbone with its encoder, epochs, time and seeds.
fn format_training_notes(results: &[SystemResult]) -> String {
    let mut text = String::new();
    let mut described_names = Vec::new();
    for result in results {
        let name = match result.grid_cell {
            Some((backbone, _)) => backbone.to_string(),
            None => "The best recipe".into(),
        };
        if described_names.contains(&name) {
            continue;
        }
        let run = &result.runs[0];
        let seeds = Vec::from_iter(result.runs.iter().map(|run| run.seed.to_string())).join(", ");
        let duration = format_duration(run.seconds as u64);
        let device = if run.is_on_gpu { "GPU" } else { "CPU" };
        text += &format!(
            "- {name}: encoder {}, {} epochs in {duration} of steps on a {device}, seed {seeds}.\n",
            run.encoder, run.epoch_count
        );
        described_names.push(name);
    }
    if results.iter().any(|result| result.grid_cell.is_none()) {
        text += "- Refined scores on dev are cross-validated.\n";
    }
    text
}

/// Summarizes a value over the seeds of `result`, or returns `None` if a seed lacks it.
fn summarize_runs(
    result: &SystemResult,
    get_value: impl Fn(&RunResult) -> Option<f64>,
) -> Option<Summary> {
    let values: Vec<f64> = result.runs.iter().map(get_value).collect::<Option<_>>()?;
    Some(Summary::from_fractions(&values))
}

/// A mean and a sample standard deviation, as percentages.
struct Summary {
    mean: f64,
    /// `None` for a single value.
    standard_deviation: Option<f64>,
}

impl Summary {
    fn from_fractions(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squared_error: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            mean: 100.0 * mean,
            standard_deviation: (values.len() > 1)
                .then(|| 100.0 * (squared_error / (count - 1.0)).sqrt()),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.2}", self.mean)?;
        if let Some(deviation) = self.standard_deviation {
            write!(formatter, " ± {deviation:.2}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summary_has_the_mean_and_the_sample_standard_deviation() {
        assert_eq!(
            Summary::from_fractions(&[0.70, 0.72, 0.77]).to_string(),
            "73.00 ± 3.61"
        );
        assert_eq!(Summary::from_fractions(&[0.5]).to_string(), "50.00");
    }
}
