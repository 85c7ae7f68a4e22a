//! `cargo xtask gpu`: everything that needs a GPU, in order of value.

pub mod build;
pub mod bundle;
mod checker;
mod models;
mod ops;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use checker::Checker;
use docrule::Device;
use docrule_cli::print_status;

use crate::{
    compare::{measure::TimedTask, speed::compare_speed, workload::WorkloadArgs},
    dataset::card::DatasetCard,
    files::{resolve_runs_directory, write_text},
};

/// The dataset of the experiments.
const DATASET: &str = "dwie";

/// The preset of the experiments.
const PRESET: &str = "paper";

/// Check every op and backbone on a GPU, time them beside PyTorch, and run the DWIE experiments
///
/// Each result is saved when it is complete, and the same command resumes the experiments. The
/// checks need no data, the timing needs what `compare` needs, and the rest what `reproduce` needs.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask gpu --encoder google-bert/bert-base-cased")]
pub struct Args {
    /// The stages to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    stages: Vec<Stage>,
    /// Print the checks and save nothing, as under compute-sanitizer
    #[arg(long, conflicts_with = "stages")]
    checks_only: bool,
    /// Skip the checks at the sizes of real models
    #[arg(long)]
    small: bool,
    /// The seeds of the experiments, instead of the preset's
    #[arg(long, value_delimiter = ',', value_name = "N,...")]
    seeds: Vec<u32>,
    /// The directory for models and results [default: runs/ in the repository]
    #[arg(long = "runs", env = "DOCRULE_RUNS", value_name = "DIR")]
    runs_directory: Option<PathBuf>,
    /// cuda or cuda:N
    #[arg(long, default_value = "cuda")]
    pub device: String,
    #[command(flatten)]
    workload: WorkloadArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Stage {
    /// Each op, backbone and loss against the CPU
    Checks,
    /// The checks under each tool of compute-sanitizer
    Sanitizer,
    /// Training and prediction beside PyTorch
    Timing,
    /// ATLOP with and without BCBR, at the paper's size
    Paper,
    /// The gpu recipe
    Best,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let runs_directory = resolve_runs_directory(args.runs_directory.as_deref());
    let report_directory = runs_directory.join("gpu");
    let includes_stage = |stage| args.stages.is_empty() || args.stages.contains(&stage);
    if includes_stage(Stage::Checks) {
        let checker = run_checks(docrule::open_device(&args.device)?, !args.small);
        if !args.checks_only {
            write_text(&report_directory.join("checks.txt"), &checker.report)?;
        }
        ensure!(checker.failure_count == 0, "a check failed");
    }
    if args.checks_only {
        return Ok(());
    }
    // compute-sanitizer does not support some virtual machines, on which the later stages still work.
    let sanitizer_result =
        includes_stage(Stage::Sanitizer).then(|| run_sanitizer(&args.device, &report_directory));
    if let Some(Err(error)) = &sanitizer_result {
        print_status!("warning: {error:#}");
    }
    if includes_stage(Stage::Timing) {
        let report = compare_speed(&args.workload, &args.device, &TimedTask::ALL)?;
        print!("{report}");
        write_text(&report_directory.join("timing.md"), &report)?;
    }
    let card = DatasetCard::read(DATASET)?;
    let seeds = if args.seeds.is_empty() {
        &card.presets[PRESET].seeds
    } else {
        &args.seeds
    };
    // Both experiments have a report after each seed, however early the run is stopped.
    for seed_count in 1..=seeds.len() {
        for (stage, part) in [(Stage::Paper, "paper"), (Stage::Best, "best")] {
            if includes_stage(stage) {
                run_experiment(&args, part, &seeds[..seed_count], &runs_directory)?;
            }
        }
    }
    sanitizer_result.unwrap_or(Ok(()))
}

/// Runs every check on `device`. `includes_large_sizes` adds those at the sizes of real models.
fn run_checks(device: Device, includes_large_sizes: bool) -> Checker {
    let mut checker = Checker::new(device);
    ops::check_small_sizes(&mut checker);
    if includes_large_sizes {
        ops::check_large_sizes(&mut checker);
    }
    models::check_models(&mut checker);
    checker.print_summary();
    checker
}

/// Runs the checks under compute-sanitizer's four tools at once. All but memcheck are too slow for the large sizes.
fn run_sanitizer(device: &str, report_directory: &Path) -> anyhow::Result<()> {
    let run_tool = |tool: &str| -> anyhow::Result<()> {
        let output = Command::new("compute-sanitizer")
            .args(["--tool", tool, "--error-exitcode", "1"])
            .arg(env::current_exe()?)
            .args(["gpu", "--checks-only", "--device", device])
            .args((tool != "memcheck").then_some("--small"))
            .output()
            .context("cannot run compute-sanitizer; --stages can skip it")?;
        let report_path = report_directory.join(format!("{tool}.txt"));
        let report = [output.stdout, output.stderr].concat();
        write_text(&report_path, &String::from_utf8_lossy(&report))?;
        ensure!(
            output.status.success(),
            "{tool} failed; see {}",
            report_path.display()
        );
        print_status!("{tool} found no error");
        Ok(())
    };
    std::thread::scope(|scope| {
        let tools = ["memcheck", "racecheck", "initcheck", "synccheck"];
        let threads = tools.map(|tool| scope.spawn(move || run_tool(tool)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("running a tool does not panic"))
    })
}

/// Runs `reproduce --only part` in a new process.
fn run_experiment(
    args: &Args,
    part: &str,
    seeds: &[u32],
    runs_directory: &Path,
) -> anyhow::Result<()> {
    let seeds = Vec::from_iter(seeds.iter().map(u32::to_string)).join(",");
    let status = Command::new(env::current_exe()?)
        .args([
            "reproduce",
            DATASET,
            "--preset",
            PRESET,
            "--only",
            part,
            "--seeds",
            &seeds,
        ])
        .args(["--jobs", "2", "--device", &args.device, "--runs"])
        .arg(runs_directory)
        .args(args.workload.source.to_arguments())
        .status()?;
    ensure!(
        status.success(),
        "`reproduce --only {part} --seeds {seeds}` failed"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_pass_for_the_integer_kernels_of_the_cpu() {
        let checker = run_checks(Device::Cpu, false);
        assert_eq!(checker.failure_count, 0, "{}", checker.report);
        assert!(checker.check_count > 40, "{}", checker.report);
    }
}
