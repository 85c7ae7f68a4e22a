//! The `docrule` command. It parses arguments, calls the libraries and prints their results.

mod completions;
mod convert;
mod eval;
#[cfg(feature = "neural")]
mod extract;
#[cfg(feature = "neural")]
mod import;
mod infer;
mod input;
mod kbp;
mod mine;
#[cfg(feature = "neural")]
mod model;
mod output;
#[cfg(feature = "neural")]
mod predict;
mod rank;
#[cfg(feature = "neural")]
mod recipe;
mod refine;
mod refinement;
mod report;
#[cfg(feature = "neural")]
mod sample;
#[cfg(unix)]
mod signals;
mod stats;
#[cfg(feature = "neural")]
mod train;
mod triples;
mod warnings;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Relations from whole documents, made accurate and consistent by learned logic rules.
#[derive(Parser)]
#[command(
    name = "docrule",
    version,
    after_help = "Example:\n  docrule mine train.json\n\nEach command's --help has an example."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Stats(stats::StatsArgs),
    Convert(convert::ConvertArgs),
    Mine(mine::MineArgs),
    #[cfg(feature = "neural")]
    Train(train::TrainArgs),
    #[cfg(feature = "neural")]
    Predict(predict::PredictArgs),
    #[cfg(feature = "neural")]
    Extract(extract::ExtractArgs),
    #[cfg(feature = "neural")]
    Import(import::ImportArgs),
    Eval(eval::EvalArgs),
    Refine(refine::RefineArgs),
    Infer(infer::InferArgs),
    Rank(rank::RankArgs),
    Kbp(kbp::KbpArgs),
    Report(report::ReportArgs),
    #[cfg(feature = "neural")]
    Sample(sample::SampleArgs),
    #[cfg(feature = "neural")]
    Recipe(recipe::RecipeArgs),
    Completions(completions::CompletionsArgs),
}

fn main() -> ExitCode {
    #[cfg(feature = "neural")]
    limit_candle_to_one_thread();
    #[cfg(unix)]
    if let Err(error) = signals::install_cleanup_handler() {
        return docrule_cli::report_exit_status(Err(anyhow::anyhow!(
            "cannot install a signal handler: {error}"
        )));
    }
    let result = match Cli::parse().command {
        Command::Stats(args) => stats::run_stats(args),
        Command::Convert(args) => convert::run_convert(args),
        Command::Mine(args) => mine::run_mine(args),
        #[cfg(feature = "neural")]
        Command::Train(args) => train::run_train(args),
        #[cfg(feature = "neural")]
        Command::Predict(args) => predict::run_predict(args),
        #[cfg(feature = "neural")]
        Command::Extract(args) => extract::run_extract(args),
        #[cfg(feature = "neural")]
        Command::Import(args) => import::run_import(args),
        Command::Eval(args) => eval::run_eval(args),
        Command::Refine(args) => refine::run_refine(args),
        Command::Infer(args) => infer::run_infer(args),
        Command::Rank(args) => rank::run_rank(args),
        Command::Kbp(args) => kbp::run_kbp(args),
        Command::Report(args) => report::run_report(args),
        #[cfg(feature = "neural")]
        Command::Sample(args) => sample::run_sample(args),
        #[cfg(feature = "neural")]
        Command::Recipe(args) => recipe::run_recipe(args),
        Command::Completions(args) => completions::run_completions(args, Cli::command()),
    };
    docrule_cli::report_exit_status(result)
}

/// Sets `CANDLE_NUM_THREADS` to 1 unless it is already set.
///
/// candle's worker threads busy-wait, which takes CPU time from docrule's kernels and stalls a
/// loaded machine. The environment variable is candle's only setting for its thread count.
#[cfg(feature = "neural")]
#[allow(unsafe_code)]
fn limit_candle_to_one_thread() {
    if std::env::var_os("CANDLE_NUM_THREADS").is_none() {
        // SAFETY: `main` calls this first, so no other thread can be reading the environment.
        unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that `command`, which is invoked as `invocation`, and each of its subcommands have
    /// an example in their help, and that every example parses.
    fn assert_examples_parse(command: &clap::Command, invocation: &str) {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        assert!(
            command.has_subcommands() || help.contains(invocation),
            "{invocation} has no example"
        );
        for line in help.lines().filter(|line| line.starts_with("  docrule ")) {
            let arguments = line
                .split_whitespace()
                .take_while(|argument| !["|", ">"].contains(argument));
            if let Err(error) = Cli::try_parse_from(arguments) {
                panic!("{line}: {error}");
            }
        }
        for subcommand in command.get_subcommands() {
            let subcommand_invocation = format!("{invocation} {}", subcommand.get_name());
            assert_examples_parse(subcommand, &subcommand_invocation);
        }
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        Cli::command().debug_assert();
        assert_examples_parse(&Cli::command(), "docrule");
    }
}
