//! Builds the tables of times and peak memory. Each side runs in a process of its own.

use std::{env, process::Command};

use anyhow::ensure;
use docrule::Architecture;

use super::{
    measure::{GPU_BATCH_SIZE, GPU_PASS_COUNT, Measurement, TimedTask},
    workload::{Workload, WorkloadArgs, capture_stdout},
};
use crate::formatting::format_table;

/// PyTorch's batch size for prediction on a GPU, which is about as many documents as docrule packs.
const GPU_PREDICTION_BATCH_SIZE: usize = 16;

/// The name of the optimized ATLOP baseline, `benches/baselines/rewritten.py`.
const REWRITTEN_BASELINE: &str = "rewritten";

struct TableRow {
    label: String,
    measurement: Measurement,
}

/// Times both sides, and returns a Markdown table for each backbone and each of `tasks`.
pub fn compare_speed(
    args: &WorkloadArgs,
    device: &str,
    tasks: &[TimedTask],
) -> anyhow::Result<String> {
    let is_on_cpu = docrule::open_device(device)?.is_cpu();
    let workload = Workload::prepare(args, if is_on_cpu { 8 } else { 96 })?;
    let baseline_names: Vec<String> = args
        .backbones
        .iter()
        .copied()
        .flat_map(list_baselines)
        .collect();
    let pytorch_measurements = if is_on_cpu {
        measure_pytorch_on_cpu(&workload, tasks, &baseline_names)?
    } else {
        measure_pytorch_on_gpu(&workload, tasks, &baseline_names, device)?
    };
    let precisions: &[&str] = if is_on_cpu {
        &["f32", "int16", "int8"]
    } else {
        &["int16"]
    };

    let mut report = String::new();
    for &backbone in &args.backbones {
        for task in tasks.iter().map(|task| task.as_str()) {
            let mut rows = select_pytorch_rows(&pytorch_measurements, backbone, task);
            ensure!(!rows.is_empty(), "PyTorch gave no time for {backbone}");
            let best_pytorch_seconds = rows
                .iter()
                .map(|row| row.measurement.seconds)
                .fold(f64::INFINITY, f64::min);
            for precision in precisions {
                let mut command = Command::new(env::current_exe()?);
                command
                    .args(["measure", task, &backbone.to_string(), precision, device])
                    .arg(args.dropout.to_string())
                    .arg(&workload.encoder_directory)
                    .args([&workload.documents_path, &workload.corpus_path]);
                let measurements: Vec<Measurement> =
                    serde_json::from_slice(&capture_stdout(&mut command)?)?;
                rows.extend(measurements.into_iter().map(|measurement| TableRow {
                    label: format!("docrule, {}", measurement.precision),
                    measurement,
                }));
            }
            report +=
                &format_speed_table(&format!("{backbone}, {task}"), &rows, best_pytorch_seconds);
            report.push('\n');
        }
    }
    Ok(report)
}

/// Lists the names that `measure.py` has for the baselines of `backbone`.
fn list_baselines(backbone: Architecture) -> Vec<String> {
    let mut names = vec![backbone.to_string().to_lowercase()];
    if backbone == Architecture::Atlop {
        names.push(REWRITTEN_BASELINE.into());
    }
    names
}

/// Starts a process for each measurement, because a process has only one peak of memory.
fn measure_pytorch_on_cpu(
    workload: &Workload,
    tasks: &[TimedTask],
    baseline_names: &[String],
) -> anyhow::Result<Vec<Measurement>> {
    let class_count = workload.class_count.to_string();
    let mut measurements = Vec::new();
    for task in tasks {
        let precisions: &[&str] = match task {
            // PyTorch's int8 layers cannot be trained.
            TimedTask::Train => &["f32", "bf16"],
            TimedTask::Predict => &["f32", "bf16", "int8"],
        };
        for baseline_name in baseline_names {
            for precision in precisions {
                measurements.extend(workload.measure_pytorch::<Vec<Measurement>>(&[
                    task.as_str(),
                    "--model",
                    baseline_name,
                    "--classes",
                    &class_count,
                    "--precision",
                    precision,
                ])?);
            }
        }
    }
    Ok(measurements)
}

fn measure_pytorch_on_gpu(
    workload: &Workload,
    tasks: &[TimedTask],
    baseline_names: &[String],
    device: &str,
) -> anyhow::Result<Vec<Measurement>> {
    let task_names: Vec<&str> = tasks.iter().map(|task| task.as_str()).collect();
    workload.measure_pytorch(&[
        &task_names.join(","),
        &format!("--model={}", baseline_names.join(",")),
        &format!("--classes={}", workload.class_count),
        &format!("--device={device}"),
        &format!("--batch={GPU_BATCH_SIZE}"),
        &format!("--prediction-batch={GPU_PREDICTION_BATCH_SIZE}"),
        &format!("--passes={GPU_PASS_COUNT}"),
    ])
}

fn select_pytorch_rows(
    measurements: &[Measurement],
    backbone: Architecture,
    task: &str,
) -> Vec<TableRow> {
    let baseline_names = list_baselines(backbone);
    measurements
        .iter()
        .filter(|measurement| {
            measurement.task == task && baseline_names.contains(&measurement.model)
        })
        .map(|measurement| {
            let side = match measurement.model.as_str() {
                REWRITTEN_BASELINE => "PyTorch rewritten",
                _ => "PyTorch",
            };
            TableRow {
                label: format!("{side}, {}", measurement.precision),
                measurement: measurement.clone(),
            }
        })
        .collect()
}

fn format_speed_table(title: &str, rows: &[TableRow], best_pytorch_seconds: f64) -> String {
    let header = [
        title,
        "ms a document",
        "to first",
        "to best PyTorch",
        "peak GB",
        "peak GFLOP/s",
        "utilization",
    ];
    let first_seconds = rows[0].measurement.seconds;
    let format_row = |TableRow { label, measurement }: &TableRow| {
        let mut cells = vec![
            label.clone(),
            format!("{:.3}", 1e3 * measurement.seconds),
            format!("{:.2}x", first_seconds / measurement.seconds),
            format!("{:.2}x", best_pytorch_seconds / measurement.seconds),
        ];
        let optional_cells = [
            measurement
                .peak_bytes
                .map(|bytes| format!("{:.2}", bytes / 1e9)),
            measurement
                .peak_flops
                .map(|flops| format!("{:.0}", flops / 1e9)),
            measurement
                .utilization
                .map(|fraction| format!("{:.0}%", 100.0 * fraction)),
        ];
        cells.extend(optional_cells.map(|cell| cell.unwrap_or("-".into())));
        cells
    };
    format_table(&header, &Vec::from_iter(rows.iter().map(format_row)))
}
