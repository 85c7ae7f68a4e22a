//! `cargo xtask`: reproduces experiments and compares docrule with its peers.

mod compare;
mod dataset;
mod files;
mod formatting;
mod framework;
mod gpu;
mod kbp;
mod reproduce;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Experiments and comparisons.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Reproduce(reproduce::Args),
    Compare(compare::Args),
    Gpu(gpu::Args),
    GpuBundle(gpu::bundle::Args),
    /// Run clippy on the CUDA build. It needs nvcc, and no GPU
    LintCuda,
    #[command(hide = true)]
    Measure(compare::measure::Args),
}

fn main() -> ExitCode {
    docrule_cli::report_exit_status(run(Task::parse()))
}

fn run(task: Task) -> anyhow::Result<()> {
    let device = match &task {
        Task::Reproduce(args) => &args.device,
        Task::Compare(args) => &args.device,
        Task::Gpu(args) => &args.device,
        Task::GpuBundle(_) | Task::LintCuda | Task::Measure(_) => "cpu",
    };
    if gpu::build::rerun_with_cuda(device)? {
        return Ok(());
    }
    match task {
        Task::Reproduce(args) => reproduce::run(args),
        Task::Compare(args) => compare::run(args),
        Task::Gpu(args) => gpu::run(args),
        Task::GpuBundle(args) => gpu::bundle::run(args),
        Task::LintCuda => gpu::build::run_clippy(),
        Task::Measure(args) => compare::measure::run(args),
    }
}
