//! `docrule kbp`.

#[cfg(feature = "neural")]
mod fill;
mod fit;
mod input;
mod learn;
mod merge;
mod options;
mod score;

use std::path::PathBuf;

use docrule_cli::print_status;
use docrule_kbp::Setup;

/// TAC KBP slot filling: answer queries, add inferences to a response, and score it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docrule kbp merge response.tsv -o merged.tsv
  docrule kbp score merged.tsv --key key.tsv --anydoc")]
pub struct KbpArgs {
    #[command(subcommand)]
    command: KbpCommand,
    /// A directory with your own versions of any of the files that `docrule kbp files` writes
    #[arg(long = "files", global = true, value_name = "DIR")]
    setup_directory: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum KbpCommand {
    #[cfg(feature = "neural")]
    Fill(fill::FillArgs),
    Merge(merge::MergeArgs),
    Score(score::ScoreArgs),
    Learn(learn::LearnArgs),
    Fit(fit::FitArgs),
    /// Write the built-in slots, gazetteer, mappings and rules, to edit and pass back with --files
    #[command(after_help = "Example:\n  docrule kbp files my-kbp")]
    Files {
        /// The output directory
        #[arg(value_name = "DIRECTORY")]
        output_directory: PathBuf,
    },
}

/// Loads the slot-filling setup, and runs a `kbp` subcommand with it.
pub fn run_kbp(args: KbpArgs) -> anyhow::Result<()> {
    let setup_directory = args.setup_directory.as_deref();
    let setup = match setup_directory {
        Some(directory) => Setup::read(directory)?,
        None => Setup::built_in(),
    };
    // The setup files are inputs of every subcommand, so no output may overwrite them.
    let setup_paths = Vec::from_iter(setup_directory.into_iter().flat_map(Setup::list_file_paths));
    match args.command {
        #[cfg(feature = "neural")]
        KbpCommand::Fill(args) => fill::run_fill(args, &setup, &setup_paths),
        KbpCommand::Merge(args) => merge::run_merge(args, &setup, &setup_paths),
        KbpCommand::Score(args) => score::run_score(args, &setup),
        KbpCommand::Learn(args) => learn::run_learn(args, &setup, &setup_paths),
        KbpCommand::Fit(args) => fit::run_fit(args, &setup, &setup_paths),
        KbpCommand::Files { output_directory } => {
            let file_names = Setup::write_built_in(&output_directory)?;
            print_status!(
                "wrote {} to {}",
                file_names.join(", "),
                output_directory.display()
            );
            Ok(())
        }
    }
}
