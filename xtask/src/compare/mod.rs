//! `cargo xtask compare`: docrule beside our PyTorch versions of the backbones, in one run.

mod encoder;
mod import;
pub mod measure;
pub mod speed;
pub mod workload;

use measure::TimedTask;
use workload::{Workload, WorkloadArgs};

/// Run docrule and PyTorch baselines on the same work
///
/// It needs a Python with the packages of benches/baselines/requirements.txt.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask compare train --python .venv/bin/python")]
pub struct Args {
    comparison: Comparison,
    /// For train and predict: cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    pub device: String,
    #[command(flatten)]
    workload: WorkloadArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Comparison {
    /// The time and memory of a training step, with the published settings on all sides
    Train,
    /// The time and memory of predicting a document
    Predict,
    /// The largest difference between the encoders' outputs
    Encoder,
    /// The largest difference between the logits of a PyTorch checkpoint and of its import
    Import,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let print_speed = |task| {
        print!(
            "{}",
            speed::compare_speed(&args.workload, &args.device, &[task])?
        );
        Ok(())
    };
    match args.comparison {
        Comparison::Train => print_speed(TimedTask::Train),
        Comparison::Predict => print_speed(TimedTask::Predict),
        Comparison::Encoder => {
            encoder::compare_hidden_states(&Workload::prepare(&args.workload, 1)?)
        }
        Comparison::Import => import::compare_logits(&Workload::prepare(&args.workload, 8)?),
    }
}
