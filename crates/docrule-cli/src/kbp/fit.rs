//! `docrule kbp fit`.

use std::{
    cmp::Reverse,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::ensure;
use docrule_kbp::{MatchingOptions, RuleWeights, Setup};

use super::{
    input::{read_optional_queries, read_response, warn_of_skipped_queries},
    options::{AssessmentOptions, ReasonerOptions},
};
use crate::output::check_output_is_not_input;

/// Measure how often each rule adds a correct answer to assessed responses
///
/// Fills are scored as by `score --anydoc`. Give `merge` the same rules and background.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule kbp fit response.tsv --key key.tsv -o weights.json")]
pub struct FitArgs {
    /// Responses without inferences, preferably from the system whose responses you will merge
    #[arg(required = true)]
    responses: Vec<PathBuf>,
    /// The output file for the weights
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The queries, as for `merge`
    #[arg(long, value_name = "XML")]
    queries: Option<PathBuf>,
    #[command(flatten)]
    assessment_options: AssessmentOptions,
    #[command(flatten)]
    reasoner_options: ReasonerOptions,
}

/// Fits, writes and prints the rule weights. The output may not overwrite one of `setup_paths`.
pub fn run_fit(args: FitArgs, setup: &Setup, setup_paths: &[PathBuf]) -> anyhow::Result<()> {
    let input_paths = args
        .responses
        .iter()
        .chain(&args.queries)
        .chain(args.assessment_options.input_paths())
        .chain(args.reasoner_options.input_paths())
        .chain(setup_paths);
    check_output_is_not_input(input_paths, &args.output)?;
    let key = args
        .assessment_options
        .read_key(MatchingOptions::ANY_DOCUMENT, setup)?;
    let slot_list = args.assessment_options.read_slot_list(setup)?;
    let queries = read_optional_queries(args.queries.as_deref(), setup)?;
    let reasoner = args.reasoner_options.build_reasoner(setup)?;

    let mut responses = Vec::new();
    let mut inferences_by_response = Vec::new();
    for path in &args.responses {
        let response = read_response(path, setup)?;
        let inferred = reasoner.infer_within_limits(&response, &queries)?;
        warn_of_skipped_queries(&inferred.skipped_queries);
        responses.push(response);
        inferences_by_response.push(inferred.inferences);
    }
    let inference_slices = inferences_by_response.iter().map(Vec::as_slice);
    let system_runs = Vec::from_iter(responses.iter().zip(inference_slices));
    let is_scored = |query_id: &str, slot: &str| {
        slot_list
            .as_ref()
            .is_none_or(|slot_list| slot_list.contains(query_id, slot))
    };
    let weights = RuleWeights::fit(&system_runs, &key, setup, is_scored);
    ensure!(
        !weights.counts_by_rule.is_empty(),
        "no rule adds a fill for any query in the key"
    );
    weights.write(&args.output)?;
    Ok(print_weights(&weights)?)
}

/// Prints a table of the rules in `weights`: trusted rules first, then by descending counts.
fn print_weights(weights: &RuleWeights) -> io::Result<()> {
    let mut rules = Vec::from_iter(&weights.counts_by_rule);
    rules.sort_by_key(|&(_, &counts)| {
        Reverse((
            weights.is_trusted(counts),
            counts.correct_count,
            counts.total_count,
        ))
    });
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "right  tried  used  rule")?;
    for (rule, &counts) in rules {
        let usage = if weights.is_trusted(counts) {
            "yes"
        } else {
            "no"
        };
        writeln!(
            stdout,
            "{:>5}{:>7}{usage:>6}  {rule}",
            counts.correct_count, counts.total_count
        )?;
    }
    writeln!(
        stdout,
        "To raise F1, a rule must be right more than {:.1}% of the time.",
        100.0 * weights.threshold
    )
}
