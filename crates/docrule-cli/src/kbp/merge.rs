//! `docrule kbp merge`.

use std::path::PathBuf;

use docrule_kbp::Setup;

use super::{
    input::{read_optional_queries, read_response, warn_of_skipped_queries},
    options::{MergeOptions, ReasonerOptions},
};

/// Add the fills that rules infer to any system's response
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  docrule kbp merge response.tsv --weights weights.json -o merged.tsv"
)]
pub struct MergeArgs {
    /// The response, in the format of TAC KBP 2013
    response: PathBuf,
    /// The queries. Their names link the fills of different queries, and their ignored slots stay empty
    #[arg(long, value_name = "XML")]
    queries: Option<PathBuf>,
    #[command(flatten)]
    reasoner_options: ReasonerOptions,
    #[command(flatten)]
    merge_options: MergeOptions,
}

/// Writes the response with its inferred fills. No output may overwrite one of `setup_paths`.
pub fn run_merge(args: MergeArgs, setup: &Setup, setup_paths: &[PathBuf]) -> anyhow::Result<()> {
    let input_paths = args
        .reasoner_options
        .input_paths()
        .chain(&args.queries)
        .chain([&args.response])
        .chain(setup_paths);
    args.merge_options.check_output_paths(input_paths)?;
    let policy = args.merge_options.load_policy()?;
    let response = read_response(&args.response, setup)?;
    let queries = read_optional_queries(args.queries.as_deref(), setup)?;
    let reasoner = args.reasoner_options.build_reasoner(setup)?;
    let inferred = reasoner.infer_within_limits(&response, &queries)?;
    warn_of_skipped_queries(&inferred.skipped_queries);
    args.merge_options
        .write_merged_response(&response, &inferred.inferences, &policy, setup)
}
