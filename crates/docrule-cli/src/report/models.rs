//! The training curves and rules of a model directory. The files are read as plain JSON, so that
//! `report` does not need the `neural` feature.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use docrule_data::{read_text, resolve_contained_file};
use docrule_refine::Refiner;
use docrule_report::{LearningCurve, TrainingRun};
use docrule_rules::RuleSet;
use serde::Deserialize;
use serde_json::Value;

use super::rules::NamedRuleSet;

const HISTORY_FILE: &str = "training.json";
const RULES_FILE: &str = "rules.json";
const REFINER_FILE: &str = "refiner.json";
const CONFIG_FILE: &str = "model.json";
const MANIFEST_FILE: &str = "manifest.json";

/// The unit of a metric, which determines how it is displayed.
#[derive(Clone, Copy)]
enum MetricUnit {
    Fraction,
    Loss,
    Seconds,
}

/// A value that each epoch of [`HISTORY_FILE`] may record.
struct EpochMetric {
    name: &'static str,
    /// The JSON pointer to the value within an epoch.
    json_pointer: &'static str,
    unit: MetricUnit,
}

/// The metric that selects the best epoch.
const DEV_F1: EpochMetric = EpochMetric::new("F1 on dev", "/dev/f1", MetricUnit::Fraction);

const EPOCH_METRICS: [EpochMetric; 9] = [
    DEV_F1,
    EpochMetric::new("Precision", "/dev/precision", MetricUnit::Fraction),
    EpochMetric::new("Recall", "/dev/recall", MetricUnit::Fraction),
    EpochMetric::new("Ign F1", "/dev/ign_f1", MetricUnit::Fraction),
    EpochMetric::new("Logic", "/dev/logic", MetricUnit::Fraction),
    EpochMetric::new("Classification loss", "/loss", MetricUnit::Loss),
    EpochMetric::new("Rule loss", "/rule_loss", MetricUnit::Loss),
    EpochMetric::new("Evidence loss", "/evidence_loss", MetricUnit::Loss),
    EpochMetric::new("Seconds", "/seconds", MetricUnit::Seconds),
];

impl EpochMetric {
    const fn new(name: &'static str, json_pointer: &'static str, unit: MetricUnit) -> Self {
        Self {
            name,
            json_pointer,
            unit,
        }
    }

    /// Returns the displayed value of this metric, or `None` if `epoch` does not have it.
    fn get_value(&self, epoch: &Value) -> Option<f64> {
        let value = epoch.pointer(self.json_pointer)?.as_f64()?;
        match self.unit {
            MetricUnit::Fraction => Some(100.0 * value),
            // A loss is recorded as 0 while it is disabled.
            MetricUnit::Loss => (value != 0.0).then_some(value),
            MetricUnit::Seconds => Some(value),
        }
    }

    fn build_curve(&self, epochs: &[Value]) -> LearningCurve {
        let points = (1..)
            .zip(epochs)
            .filter_map(|(epoch_number, epoch)| Some((epoch_number, self.get_value(epoch)?)));
        LearningCurve {
            name: self.name.to_owned(),
            points: points.collect(),
            decimal_places: match self.unit {
                MetricUnit::Fraction => 2,
                MetricUnit::Loss => 4,
                MetricUnit::Seconds => 1,
            },
        }
    }
}

/// The untyped content of [`HISTORY_FILE`].
#[derive(Deserialize)]
struct HistoryJson {
    recipe: Value,
    epochs: Vec<Value>,
}

/// Returns the paths of the JSON files in `model_directory`, which the page must not overwrite.
pub fn list_reported_files(model_directory: &Path) -> [PathBuf; 5] {
    [
        HISTORY_FILE,
        RULES_FILE,
        REFINER_FILE,
        CONFIG_FILE,
        MANIFEST_FILE,
    ]
    .map(|file_name| model_directory.join(file_name))
}

/// Returns whether `path` is a model directory, as opposed to a file or a corpus directory.
pub fn is_model_directory(path: &Path) -> bool {
    path.join(HISTORY_FILE).exists() || path.join(CONFIG_FILE).exists()
}

/// Reads the settings and the learning curves of the model in `model_directory`, to be shown under
/// the heading `name`.
///
/// # Errors
///
/// Fails if the training history is missing or invalid, or links to outside `model_directory`.
pub fn read_training_run(model_directory: &Path, name: String) -> anyhow::Result<TrainingRun> {
    let history_path = resolve_contained_file(model_directory, HISTORY_FILE)?;
    ensure!(
        history_path.exists(),
        "{} has no {HISTORY_FILE}, so there are no learning curves to show",
        model_directory.display()
    );
    let history: HistoryJson = serde_json::from_str(&read_text(&history_path)?)
        .with_context(|| format!("{} is not a training history", history_path.display()))?;
    let best_epoch = DEV_F1
        .build_curve(&history.epochs)
        .points
        .into_iter()
        .max_by(|(_, left_f1), (_, right_f1)| left_f1.total_cmp(right_f1))
        .map(|(epoch_number, _)| epoch_number);
    let curves = EPOCH_METRICS
        .iter()
        .map(|metric| metric.build_curve(&history.epochs))
        .filter(|curve| !curve.points.is_empty());
    Ok(TrainingRun {
        name,
        settings: flatten_settings("", &history.recipe),
        curves: curves.collect(),
        best_epoch,
    })
}

/// Reads the rules that the model in `model_directory` was trained with, and the constraints of its
/// refiner. Empty rule sets are omitted, and the names of the others start with `model_name`.
///
/// # Errors
///
/// Fails if either file is invalid, or links to outside `model_directory`.
pub fn read_model_rules(
    model_directory: &Path,
    model_name: &str,
) -> anyhow::Result<Vec<NamedRuleSet>> {
    let rules_path = resolve_contained_file(model_directory, RULES_FILE)?;
    let refiner_path = resolve_contained_file(model_directory, REFINER_FILE)?;
    let mut rule_sets = Vec::new();
    if rules_path.exists() {
        rule_sets.push(NamedRuleSet {
            name: format!("{model_name}: the rules in training"),
            rule_set: RuleSet::read(&rules_path)?,
        });
    }
    if refiner_path.exists() {
        rule_sets.push(NamedRuleSet {
            name: format!("{model_name}: the refiner's constraints"),
            rule_set: Refiner::read(&refiner_path)?.constraints().to_vec().into(),
        });
    }
    rule_sets.retain(|named_rule_set| !named_rule_set.rule_set.rules.is_empty());
    Ok(rule_sets)
}

/// Flattens the recipe table `value`, whose own key is `key`, to `(key, value)` pairs with the
/// dotted keys that `train --set` takes.
fn flatten_settings(key: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Object(table) => table
            .iter()
            .flat_map(|(child_name, child_value)| {
                let child_key = format!("{key}.{child_name}");
                flatten_settings(child_key.trim_start_matches('.'), child_value)
            })
            .collect(),
        Value::String(text) => vec![(key.to_owned(), text.clone())],
        _ => vec![(key.to_owned(), value.to_string())],
    }
}
