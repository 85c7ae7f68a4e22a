//! `docrule refine`.

use std::path::PathBuf;

use anyhow::Context;
use docrule_cli::{ignore_broken_pipe, print_status, warn_of_shared_documents};
use docrule_data::{Document, Prediction, read_predictions, write_predictions};
use docrule_eval::{Scorer, Scores};
use docrule_refine::{CrossValidationReport, Error, KnownFacts, Options, Refiner};
use docrule_rules::RuleSet;
use rayon::prelude::*;

use crate::{
    input::{PredictionFile, read_corpus, read_rules},
    output::{check_json_extension, check_output_paths, print_result},
    refinement::{warn_of_stored_facts, write_refined_documents},
    triples::TriplesOptions,
};

/// Improve any model's predictions with rules mined from its training set
#[derive(clap::Args)]
#[command(after_help = "Example:
  docrule refine fit dev-predictions.json --gold dev.json --train train.json -o refiner.json
  docrule refine apply refiner.json predictions.json --corpus test.json -o refined.json")]
pub struct RefineArgs {
    #[command(subcommand)]
    command: RefineCommand,
}

#[derive(clap::Subcommand)]
enum RefineCommand {
    Fit(RefineFitArgs),
    Apply(RefineApplyArgs),
}

/// Learn the reliability of a model and of each rule, and report the gain by cross-validation
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  docrule refine fit dev-predictions.json --gold dev.json \
                  --train train.json -o refiner.json"
)]
struct RefineFitArgs {
    /// The model's predictions for --gold, with or without scores and candidates
    predictions: PathBuf,
    /// Labelled documents that the model was not trained on
    #[arg(long, value_name = "CORPUS")]
    gold: PathBuf,
    /// The model's training corpus, which provides the rules and the lexical features
    #[arg(long, value_name = "CORPUS")]
    train: PathBuf,
    /// The output file for the refiner
    #[arg(short, long, value_name = "REFINER")]
    output: PathBuf,
    /// Use facts about entities of the same names as evidence: those of --train, or of TRIPLES if
    /// given. They are stored in the refiner, and anyone who has its file can recover them
    #[arg(long, value_name = "TRIPLES")]
    known_facts: Option<Option<PathBuf>>,
    /// Use no known facts, which is the default
    #[arg(long, conflicts_with = "known_facts")]
    no_known_facts: bool,
    #[command(flatten)]
    triples_options: TriplesOptions,
    /// Also write the cross-validated predictions for --gold
    #[arg(long, value_name = "FILE")]
    out_of_fold: Option<PathBuf>,
    /// Add the Logic score under these rules to the report. They are not used in fitting
    #[arg(long, value_name = "FILE")]
    score_rules: Option<PathBuf>,
    /// The number of cross-validation folds
    #[arg(long = "folds", value_name = "N", default_value_t = Options::default().fold_count)]
    fold_count: usize,
    /// The random seed
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    /// Print JSON, with scores as fractions
    #[arg(long)]
    json: bool,
}

/// Decode each document's facts jointly, and give each a probability
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  docrule refine apply refiner.json predictions.json \
                  --corpus test.json -o refined.json --explain changes.txt"
)]
struct RefineApplyArgs {
    /// A file written by `docrule refine fit`
    refiner: PathBuf,
    /// Predictions of the model that the refiner was fitted on
    predictions: PathBuf,
    /// The documents that the predictions are for. Labels are not read
    #[arg(long, value_name = "CORPUS")]
    corpus: PathBuf,
    /// The output file for the refined predictions
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write the reasons for each change: as JSON Lines if the name ends in .jsonl, else as text
    #[arg(long, value_name = "FILE")]
    explain: Option<PathBuf>,
}

/// Runs `refine fit` or `refine apply`.
pub fn run_refine(args: RefineArgs) -> anyhow::Result<()> {
    match args.command {
        RefineCommand::Fit(args) => fit_refiner(&args),
        RefineCommand::Apply(args) => apply_refiner(&args),
    }
}

fn fit_refiner(args: &RefineFitArgs) -> anyhow::Result<()> {
    let triples_path = args.known_facts.as_ref().and_then(Option::as_ref);
    let required_inputs = [&args.predictions, &args.gold, &args.train];
    check_output_paths(
        required_inputs
            .into_iter()
            .chain(triples_path)
            .chain(&args.score_rules),
        [&args.output].into_iter().chain(&args.out_of_fold),
    )?;
    check_json_extension(&args.output)?;
    let predictions = read_predictions(&args.predictions)?;
    let gold_documents = read_corpus(&args.gold)?;
    let train_documents = read_corpus(&args.train)?;
    let triples = triples_path
        .map(|path| args.triples_options.read_triples(path))
        .transpose()?;
    let logic_rules = args.score_rules.as_deref().map(read_rules).transpose()?;

    let options = Options {
        known_facts: match &triples {
            Some(triples) => KnownFacts::Triples(triples),
            None if args.known_facts.is_some() => KnownFacts::Training,
            None => KnownFacts::None,
        },
        fold_count: args.fold_count,
        seed: args.seed,
    };
    let format_context = || {
        format!(
            "cannot fit on {} and {}",
            args.predictions.display(),
            args.gold.display()
        )
    };
    let (refiner, mut report) =
        Refiner::fit(&predictions, &gold_documents, &train_documents, &options)
            .with_context(format_context)?;
    if let Some(logic_rules) = &logic_rules {
        add_logic_scores(&mut report, &predictions, &gold_documents, logic_rules)?;
    }
    ignore_broken_pipe(refiner.write(&args.output))?;
    if let Some(path) = &args.out_of_fold {
        write_predictions(path, &report.out_of_fold_predictions)?;
    }

    warn_of_shared_documents(&report);
    warn_of_stored_facts(&report, &args.output, triples_path.unwrap_or(&args.train));
    let model_scores = &report.model_scores;
    warn_of_unpredicted_documents(
        model_scores.documents - model_scores.predicted_document_count,
        gold_documents.len(),
    );
    if let Some(triples) = &triples
        && let skipped_count @ 1.. = triples.facts.len() - report.known_fact_count
    {
        print_status!(
            "note: skipped {skipped_count} known facts whose relation is not in --train, or whose \
             probability is below 0.5"
        );
    }
    print_result(&report, args.json)
}

/// Rescores `model_predictions` and the out-of-fold predictions of `report` with `logic_rules`.
/// The scorer has no training corpus, so Ign F1 is kept from `report`.
fn add_logic_scores(
    report: &mut CrossValidationReport,
    model_predictions: &[Prediction],
    gold_documents: &[Document],
    logic_rules: &RuleSet,
) -> anyhow::Result<()> {
    let scorer = Scorer::new(gold_documents)?.with_rules(logic_rules);
    report.model_scores = Scores {
        ign_f1: report.model_scores.ign_f1,
        ..scorer.score(model_predictions)?
    };
    report.refined_scores = Scores {
        ign_f1: report.refined_scores.ign_f1,
        ..scorer.score(&report.out_of_fold_predictions)?
    };
    Ok(())
}

/// Warns if more than a tenth of the documents have no prediction. A refiner adds facts to such
/// documents, which would hide a truncated file of predictions.
fn warn_of_unpredicted_documents(unpredicted_count: usize, document_count: usize) {
    if 10 * unpredicted_count > document_count {
        print_status!(
            "warning: the model has no prediction for {unpredicted_count} of {document_count} \
             documents; is the file truncated?"
        );
    }
}

fn apply_refiner(args: &RefineApplyArgs) -> anyhow::Result<()> {
    check_output_paths(
        [&args.refiner, &args.predictions, &args.corpus],
        [&args.output].into_iter().chain(&args.explain),
    )?;
    check_json_extension(&args.output)?;
    let format_context = || {
        format!(
            "cannot refine {} with {}",
            args.predictions.display(),
            args.refiner.display()
        )
    };
    let refiner = Refiner::read(&args.refiner)?;
    let prediction_file = PredictionFile::read(&args.predictions)?;
    refiner
        .validate_predictions(&prediction_file.predictions)
        .with_context(format_context)?;
    let refine_document = if args.explain.is_some() {
        Refiner::explain
    } else {
        Refiner::apply
    };

    let mut document_count = 0;
    let mut unpredicted_count = 0;
    let counts = write_refined_documents(&args.output, args.explain.as_deref(), |writer| {
        let validate_document = |document: &Document| refiner.validate_document_size(document);
        prediction_file.for_each_batch(&args.corpus, validate_document, |batch| {
            document_count += batch.len();
            unpredicted_count += batch
                .iter()
                .filter(|input| input.predictions.is_empty())
                .count();
            let results: Vec<_> = batch
                .into_par_iter()
                .map(|input| refine_document(&refiner, &input.document, &input.predictions))
                .collect();
            for result in results {
                match result {
                    Err(error @ Error::DocumentTooLarge { .. }) => {
                        writer.skip_oversized_document(&error);
                    }
                    other => writer.write_document(&other.with_context(format_context)?)?,
                }
            }
            Ok(())
        })
    })?;

    warn_of_unpredicted_documents(unpredicted_count, document_count);
    counts.warn_of_passthrough_facts();
    if refiner.is_identity() {
        print_status!(
            "note: this refiner showed no gain when it was fitted, so it changes nothing"
        );
    }
    print_status!(
        "wrote {} predictions for {document_count} documents to {}: {} added, {} removed",
        counts.prediction_count,
        args.output.display(),
        counts.added_count,
        counts.removed_count
    );
    counts.check_output_is_complete(&args.output)
}
