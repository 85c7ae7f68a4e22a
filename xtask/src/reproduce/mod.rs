//! `cargo xtask reproduce`: statistics, rules, training, and scores beside the published ones.

mod arguments;
mod experiment;
mod report;
mod rules;
mod run;
mod scoring;

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, ensure};
pub use arguments::Args;
use arguments::ExperimentPart;
use docrule::Architecture;
use docrule_cli::print_status;
use docrule_report::{BarChart, bar_chart};
use experiment::Experiment;
use scoring::SystemResult;
use serde_json::{Value, json};

use crate::{
    dataset::{
        card::{DatasetCard, Preset},
        splits::{Dataset, Split},
    },
    files::{resolve_runs_directory, write_text},
    formatting::format_duration,
    framework::Framework,
};

pub fn run(args: Args) -> anyhow::Result<()> {
    if let Some(command) = args.slot_filling {
        return crate::kbp::run(command);
    }
    let dataset_id = args.dataset_id.as_deref().context("name a dataset")?;
    let card = DatasetCard::read(dataset_id)?;
    let devices = (0..args.job_count.get())
        .map(|_| docrule::open_device(&args.device))
        .collect::<Result<Vec<_>, _>>()?;
    let is_on_gpu = !devices[0].is_cpu();
    let default_preset_name = if is_on_gpu {
        &card.gpu_preset
    } else {
        &card.default_preset
    };
    let preset_name = args.preset.as_ref().unwrap_or(default_preset_name);
    let preset = card.presets.get(preset_name).with_context(|| {
        let known_names = Vec::from_iter(card.presets.keys());
        format!(
            "{} has no preset {preset_name:?}, only {known_names:?}",
            card.name
        )
    })?;
    ensure!(
        preset.best.is_some() || args.only != Some(ExperimentPart::Best),
        "the preset {preset_name} has no best recipe"
    );
    args.validate_overrides()?;

    let dataset_runs_directory =
        resolve_runs_directory(args.runs_directory.as_deref()).join(dataset_id);
    let mut dataset = match dataset_id {
        "sample" => Dataset::generate_sample(&dataset_runs_directory.join("data"))?,
        _ => args
            .source
            .load_dataset(dataset_id, &card, preset.single_file_role.as_deref())?,
    };
    if let Some(document_counts) = preset.document_counts {
        dataset.keep_shortest_documents(document_counts);
    }

    let output_directory = dataset_runs_directory.join(preset_name);
    let mut experiment = Experiment::new(&dataset, output_directory.clone(), devices);
    plan_runs(&mut experiment, &args, &card, preset)?;
    print_time_estimate(&experiment, preset, args.full, is_on_gpu)?;

    let atlop_recipe = card.load_recipe(preset, Architecture::Atlop, &args.overrides)?;
    let rule_report = rules::build_rule_report(&atlop_recipe, dataset.get_documents(Split::Train))?;
    let introduction = format!(
        "# {}, preset {preset_name}\n\n{}\n{}\n",
        card.name,
        report::format_statistics(&dataset),
        rule_report.markdown
    );
    write!(io::stdout(), "{introduction}")?;

    let results = experiment.train_and_score(!args.no_test)?;
    let score_tables = report::format_scores(&results, &card);
    let stem = output_directory.join(args.build_report_stem());
    write_text(&stem.with_extension("md"), &(introduction + &score_tables))?;
    write_json_report(
        &stem.with_extension("json"),
        &results,
        &rule_report.support_chart,
    )?;
    write_text(
        &stem.with_extension("rules.svg"),
        &bar_chart(&rule_report.support_chart),
    )?;
    if !experiment.systems.is_empty() {
        let f1_chart = report::build_f1_chart(&results, &card.name);
        write_text(&stem.with_extension("svg"), &bar_chart(&f1_chart))?;
    }
    writeln!(
        io::stdout(),
        "{score_tables}\nThis is {}.md, beside its JSON, its figures and the models.",
        stem.display()
    )?;
    Ok(())
}

/// Adds the runs that `args` select to `experiment`.
fn plan_runs(
    experiment: &mut Experiment,
    args: &Args,
    card: &DatasetCard,
    preset: &Preset,
) -> anyhow::Result<()> {
    let full_grid = preset.full_grid.as_ref().filter(|_| args.full);
    let preset_loss_weights = full_grid.map_or(&preset.loss_weights, |grid| &grid.loss_weights);
    let loss_weights = select_values(&args.loss_weights, preset_loss_weights);
    let seeds = select_values(&args.seeds, &preset.seeds);

    for backbone in Architecture::ALL {
        let frameworks = args.list_frameworks(backbone);
        if frameworks.is_empty() {
            continue;
        }
        let grid_overrides: &[String] = match full_grid {
            Some(grid) if grid.backbones.contains(&backbone) => &grid.overrides,
            _ => &[],
        };
        let recipe = card.load_recipe(
            preset,
            backbone,
            &[grid_overrides, &args.overrides].concat(),
        )?;
        for framework in frameworks {
            add_framework(experiment, &recipe, framework, &loss_weights, &seeds)?;
        }
    }
    if let Some(best) = &preset.best
        && args.only != Some(ExperimentPart::Paper)
    {
        experiment.add_best_recipe(&best.load_recipe(&args.overrides)?, &seeds)?;
    }
    Ok(())
}

/// Adds one system for each of `loss_weights` if `framework` has a λ, and otherwise one system.
fn add_framework(
    experiment: &mut Experiment,
    recipe: &docrule::Recipe,
    framework: Framework,
    loss_weights: &[f64],
    seeds: &[u32],
) -> anyhow::Result<()> {
    if !framework.has_weight() {
        return experiment.add_system(recipe, framework, None, seeds);
    }
    loss_weights
        .iter()
        .try_for_each(|&weight| experiment.add_system(recipe, framework, Some(weight), seeds))
}

/// Returns `requested`, or `defaults` if that is empty, in order and without duplicates.
fn select_values<T: Copy + PartialEq>(requested: &[T], defaults: &[T]) -> Vec<T> {
    let mut values = Vec::new();
    for value in if requested.is_empty() {
        defaults
    } else {
        requested
    } {
        if !values.contains(value) {
            values.push(*value);
        }
    }
    values
}

fn print_time_estimate(
    experiment: &Experiment,
    preset: &Preset,
    is_full_grid: bool,
    is_on_gpu: bool,
) -> anyhow::Result<()> {
    let system_runs = experiment
        .systems
        .iter()
        .flat_map(|system| &system.run_indices);
    let system_epoch_count = experiment.count_remaining_epochs(system_runs.copied())?;
    let best_epoch_count =
        experiment.count_remaining_epochs(experiment.best_run_indices.iter().copied())?;
    let epoch_seconds = match &preset.full_grid {
        Some(grid) if is_full_grid => grid.epoch_seconds,
        _ => preset.epoch_seconds,
    };
    let mut seconds = epoch_seconds.estimate_seconds(system_epoch_count, is_on_gpu);
    if let Some(best) = &preset.best {
        seconds += best
            .epoch_seconds
            .estimate_seconds(best_epoch_count, is_on_gpu);
    }

    let duration = format_duration(seconds.ceil() as u64);
    let hardware = if is_on_gpu { "an H100" } else { "2 CPU cores" };
    match system_epoch_count + best_epoch_count {
        0 => print_status!("Expected time: little, as all training is finished."),
        epoch_count => print_status!(
            "Expected time: about {duration} on {hardware}, for {epoch_count} epochs. It is safe to stop and rerun."
        ),
    }
    print_status!("Device: {}.", if is_on_gpu { "GPU" } else { "CPU" });
    Ok(())
}

fn write_json_report(
    path: &Path,
    results: &[SystemResult],
    support_chart: &BarChart,
) -> anyhow::Result<()> {
    let support_series: Vec<Value> = support_chart
        .series
        .iter()
        .map(|series| json!({"rules": series.name, "counts": series.values}))
        .collect();
    let support = json!({"intervals": support_chart.groups, "series": support_series});
    let report = json!({"rows": results, "support": support});
    write_text(path, &format!("{report:#}\n"))
}
