//! `docrule rank`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use docrule_cli::print_status;
use docrule_eval::ranking::{Aggregation, Ranker};
use docrule_rules::DEFAULT_SMOOTHING_COUNT;

use crate::{input::read_rules, output::print_result, triples::TriplesOptions};

/// Score rules by filtered link prediction: MRR and Hits@k
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  docrule rank rules.json --train train.txt --test test.txt --filter valid.txt"
)]
pub struct RankArgs {
    /// Rules: docrule's JSON, ProbLog clauses, or the output of AnyBURL or AMIE
    rules: PathBuf,
    /// The triples that the rules are applied to
    #[arg(long, value_name = "TRIPLES")]
    train: PathBuf,
    /// The triples to predict
    #[arg(long, value_name = "TRIPLES")]
    test: PathBuf,
    /// More true triples, such as the validation split, which are filtered from each ranking;
    /// may be repeated
    #[arg(long, value_name = "TRIPLES", visible_alias = "valid")]
    filter: Vec<PathBuf>,
    #[command(flatten)]
    triples_options: TriplesOptions,
    /// How the scores of one entity's rules are aggregated [default: the best on the --filter
    /// triples, or else max]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    aggregation: Option<AggregationArg>,
    /// With noisy-or, aggregate only each entity's N best rules
    #[arg(
        long = "best",
        value_name = "N",
        value_parser = clap::value_parser!(u8).range(1..=Aggregation::MAX_RULE_COUNT as i64)
    )]
    best_rule_count: Option<u8>,
    /// A rule scores support / (total + N), so that one with few groundings ranks lower
    #[arg(long = "unseen", value_name = "N", default_value_t = DEFAULT_SMOOTHING_COUNT)]
    smoothing_count: u64,
    /// Print JSON, with scores as fractions
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum AggregationArg {
    /// The best rule's score, with ties broken by the next best
    Max,
    /// The probability that at least one rule is correct, assuming independence
    NoisyOr,
}

/// Ranks the answers for each test triple, and prints the link prediction metrics.
pub fn run_rank(args: RankArgs) -> anyhow::Result<()> {
    ensure!(
        args.best_rule_count.is_none() || args.aggregation == Some(AggregationArg::NoisyOr),
        "--best needs --aggregation noisy-or"
    );
    let ranker = build_ranker(&args)?;
    let aggregation = match (args.aggregation, args.best_rule_count) {
        (Some(AggregationArg::Max), _) => Aggregation::Max,
        (Some(AggregationArg::NoisyOr), None) => Aggregation::NoisyOr,
        (Some(AggregationArg::NoisyOr), Some(count)) => Aggregation::NoisyOrOfBest(count.into()),
        (None, _) => select_aggregation(&ranker),
    };
    print_result(&ranker.test(aggregation), args.json)
}

/// Returns the aggregation with the best MRR on the validation triples, or `Max` if there are none.
fn select_aggregation(ranker: &Ranker) -> Aggregation {
    let sorted_metrics = ranker.evaluate_on_validation(&Aggregation::CANDIDATES);
    for metrics in &sorted_metrics {
        print_status!(
            "validation MRR {:.2}%: {}",
            100.0 * metrics.mrr,
            metrics.aggregation
        );
    }
    sorted_metrics
        .first()
        .map_or(Aggregation::Max, |metrics| metrics.aggregation)
}

/// Reads the triples and the rules of `args`, and warns of unusable rules and of test leakage.
fn build_ranker(args: &RankArgs) -> anyhow::Result<Ranker> {
    let train_triples = args.triples_options.read_triples(&args.train)?;
    let test_triples = args.triples_options.read_triples(&args.test)?;
    let filter_triples: Vec<_> = args
        .filter
        .iter()
        .map(|path| args.triples_options.read_triples(path))
        .collect::<Result<_, _>>()?;
    let rules = read_rules(&args.rules)?.rules;
    let ranker = Ranker::new(
        &rules,
        &train_triples,
        &test_triples,
        &filter_triples,
        args.smoothing_count,
    )
    .with_context(|| {
        format!(
            "cannot rank {} with {}",
            args.test.display(),
            args.rules.display()
        )
    })?;
    if let skipped_count @ 1.. = ranker.skipped_rule_count() {
        print_status!(
            "warning: skipped {skipped_count} of {} rules, which are reverse, typed, or name a \
             relation or an entity that is not in the triples",
            rules.len()
        );
    }
    if let leaked_count @ 1.. = ranker.count_test_triples_in_train() {
        print_status!(
            "warning: {leaked_count} of {} test triples are also training triples",
            test_triples.facts.len()
        );
    }
    Ok(ranker)
}
