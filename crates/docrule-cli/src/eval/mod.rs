//! `docrule eval`.

mod page;

use std::{fmt, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use docrule_cli::{ignore_broken_pipe, print_status, sanitize_lines};
use docrule_data::{
    UndirectedRelations, for_each_document, for_each_extraction, for_each_unfiltered_prediction,
    write_atomically,
};
use docrule_eval::{
    Breakdown, EndToEndScorer, Error, IgnDefinition, Scorer, ScorerBuilder, Scores, Tally,
};
use docrule_report::render_score_page;

use self::page::build_score_page;
use crate::{
    input::{read_corpus, read_rules},
    output::{check_output_paths, print_result},
    warnings::{report_validation_warnings, warn_of_unknown_heads, warn_of_unknown_relations},
};

/// The clap group of the flags that need scores by relation and slice.
const BREAKDOWN_GROUP: &str = "breakdown_outputs";

/// Score predictions: precision, recall, F1, Ign F1, Logic and evidence F1
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new(BREAKDOWN_GROUP).multiple(true))]
#[command(
    after_help = "Example:\n  docrule eval predictions.json --gold dwie/dev.json \
                  --train dwie/train_annotated.json --rules dwie/dwie.grules.txt"
)]
pub struct EvalArgs {
    /// DocRED's submission format: [{"title", "h_idx", "t_idx", "r"}], or see --end-to-end
    predictions: PathBuf,
    /// The labelled corpus that the predictions are for
    #[arg(long, value_name = "CORPUS")]
    gold: PathBuf,
    /// The training corpus; adds Ign F1, which ignores the facts that occur in it
    #[arg(long, value_name = "CORPUS")]
    train: Option<PathBuf>,
    /// The definition of Ign F1
    #[arg(
        long = "ign",
        value_name = "NAME",
        default_value = "docred",
        requires = "train",
        ignore_case = true
    )]
    ign_definition: IgnDefinitionArg,
    /// Rules in any format that docrule reads; adds Logic, how often the predictions satisfy them
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Count a prediction whose title is not in the gold corpus as incorrect, instead of failing
    #[arg(long)]
    allow_unknown_titles: bool,
    /// Score the output of `extract --format jsonl`, whose mentions and entities are predictions too
    #[arg(long, conflicts_with_all = ["train", "rules", "allow_unknown_titles", BREAKDOWN_GROUP])]
    end_to_end: bool,
    /// Print JSON, with scores as fractions
    #[arg(long)]
    json: bool,
    /// Also print scores by relation and by slice: frequent, long-tail, intra- and inter-sentence
    #[arg(long, group = BREAKDOWN_GROUP)]
    breakdown: bool,
    /// Write the scores by relation and slice as CSV
    #[arg(long, value_name = "FILE", group = BREAKDOWN_GROUP)]
    csv: Option<PathBuf>,
    /// Write all scores as one self-contained HTML page
    #[arg(long, value_name = "FILE", group = BREAKDOWN_GROUP)]
    html: Option<PathBuf>,
    /// The frequent slice's relations [default: the top 10 of --train, or else of --gold]
    #[arg(
        long = "frequent",
        value_name = "A,B,...",
        value_delimiter = ',',
        requires = BREAKDOWN_GROUP
    )]
    frequent_relations: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IgnDefinitionArg {
    /// Remove facts seen in training from precision
    Docred,
    /// Remove them from recall
    Logire,
}

impl From<IgnDefinitionArg> for IgnDefinition {
    fn from(definition: IgnDefinitionArg) -> Self {
        match definition {
            IgnDefinitionArg::Docred => Self::Docred,
            IgnDefinitionArg::Logire => Self::Logire,
        }
    }
}

/// The result that `eval` prints. It has a `breakdown` only with `--breakdown`.
#[derive(serde::Serialize)]
struct EvalResult<'a> {
    #[serde(flatten)]
    scores: &'a Scores,
    #[serde(flatten)]
    breakdown: Option<&'a Breakdown>,
}

impl fmt::Display for EvalResult<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scores = self.scores;
        match self.breakdown {
            Some(breakdown) => {
                formatter.write_str(&sanitize_lines(&format!("{scores}\n\n{breakdown}")))
            }
            None => scores.fmt(formatter),
        }
    }
}

/// Scores the predictions against the gold corpus, prints the scores, and writes the requested files.
pub fn run_eval(args: EvalArgs) -> anyhow::Result<()> {
    if args.end_to_end {
        return evaluate_end_to_end(&args);
    }
    check_output_paths(
        [&args.predictions, &args.gold]
            .into_iter()
            .chain(&args.train)
            .chain(&args.rules),
        args.csv.iter().chain(&args.html),
    )?;
    let scorer = build_scorer(&args)?;
    let format_context = || {
        format!(
            "cannot score {} against {}",
            args.predictions.display(),
            args.gold.display()
        )
    };
    let mut tally = scorer.create_tally();
    for_each_unfiltered_prediction(&args.predictions, |prediction| {
        tally
            .add_prediction(&prediction)
            .with_context(format_context)
    })?;
    let scores = tally
        .compute_scores()
        .map_err(add_unknown_titles_hint)
        .with_context(format_context)?;
    warn_of_misleading_scores(&scores, args.rules.is_some());

    let needs_breakdown = args.breakdown || args.csv.is_some() || args.html.is_some();
    let mut printed_breakdown = None;
    if needs_breakdown {
        let breakdown = compute_breakdown(&scorer, &tally, &args.frequent_relations)?;
        write_breakdown_files(&args, &scores, &breakdown)?;
        printed_breakdown = args.breakdown.then_some(breakdown);
    }
    let result = EvalResult {
        scores: &scores,
        breakdown: printed_breakdown.as_ref(),
    };
    print_result(&result, args.json)
}

fn evaluate_end_to_end(args: &EvalArgs) -> anyhow::Result<()> {
    let gold_documents = read_corpus(&args.gold)?;
    let mut scorer =
        EndToEndScorer::new(&gold_documents).with_context(|| args.gold.display().to_string())?;
    for_each_extraction(&args.predictions, |extraction| {
        scorer
            .add_extraction(&extraction)
            .with_context(|| args.predictions.display().to_string())
    })?;
    let scores = scorer.compute_scores();
    if let missing_count @ 1.. = scores.document_count - scores.extracted_document_count {
        print_status!(
            "warning: {missing_count} of {} gold documents have no extraction, and count as missed",
            scores.document_count
        );
    }
    print_result(&scores, args.json)
}

/// Streams the gold and training corpora and the rules of `args` into a scorer.
fn build_scorer(args: &EvalArgs) -> anyhow::Result<Scorer> {
    let format_context = || args.gold.display().to_string();
    let mut builder = ScorerBuilder::default();
    let warnings = for_each_document(&args.gold, |document| {
        builder.add_document(&document).with_context(format_context)
    })?;
    let mut scorer = builder
        .build()
        .with_context(format_context)?
        .with_unknown_titles_allowed(args.allow_unknown_titles)
        .with_ign_definition(args.ign_definition.into());
    report_validation_warnings(&args.gold, &warnings);
    match scorer.get_undirected_relations() {
        UndirectedRelations::None => {}
        UndirectedRelations::Biored => print_status!(
            "note: the gold relations are BioRED's, which are scored without direction"
        ),
        UndirectedRelations::Scierc => print_status!(
            "note: the gold relations are SciERC's, so COMPARE and CONJUNCTION are scored without \
             direction"
        ),
    }
    if let Some(train_path) = &args.train {
        let mut fact_count = 0;
        for_each_document(train_path, |document| {
            fact_count += document.facts().len();
            scorer.add_train_document(&document);
            anyhow::Ok(())
        })?;
        ensure!(
            fact_count > 0,
            "{} is unlabelled, so Ign F1 has no training facts to ignore",
            train_path.display()
        );
    }
    if let Some(rules_path) = &args.rules {
        let rule_set = read_rules(rules_path)?;
        warn_of_unknown_heads(&rule_set, |relation| scorer.has_relation(relation));
        scorer = scorer.with_rules(&rule_set);
    }
    Ok(scorer)
}

/// Names `--allow-unknown-titles` if only some predictions have an unknown title. If all have, the
/// files are from different splits, and the flag does not help.
fn add_unknown_titles_hint(error: Error) -> anyhow::Error {
    match error {
        Error::UnknownTitles {
            unknown_count,
            prediction_count,
            ..
        } if unknown_count < prediction_count => {
            anyhow!("{error} (--allow-unknown-titles counts them as incorrect)")
        }
        other => other.into(),
    }
}

/// Computes the scores by relation and slice. If `requested_relations` is empty, the frequent slice
/// has the scorer's most frequent relations.
fn compute_breakdown(
    scorer: &Scorer,
    tally: &Tally,
    requested_relations: &[String],
) -> anyhow::Result<Breakdown> {
    if requested_relations.is_empty() {
        return Ok(tally.compute_breakdown(&scorer.find_frequent_relations())?);
    }
    let breakdown = tally.compute_breakdown(requested_relations)?;
    for relation in requested_relations {
        if !breakdown
            .relations
            .iter()
            .any(|scores| scores.name == *relation)
        {
            print_status!(
                "warning: --frequent names {relation:?}, which no fact or prediction has"
            );
        }
    }
    Ok(breakdown)
}

fn write_breakdown_files(
    args: &EvalArgs,
    scores: &Scores,
    breakdown: &Breakdown,
) -> anyhow::Result<()> {
    if let Some(path) = &args.csv {
        ignore_broken_pipe(write_atomically(path, |writer| breakdown.write_csv(writer)))?;
    }
    if let Some(path) = &args.html {
        let page = build_score_page(
            scores,
            breakdown,
            args.ign_definition.into(),
            &args.predictions,
            &args.gold,
        );
        let html = render_score_page(&page);
        ignore_broken_pipe(write_atomically(path, |writer| {
            writer.write_all(html.as_bytes())
        }))?;
    }
    Ok(())
}

/// Warns of properties of the input files that make a score low or absent, whatever the model.
fn warn_of_misleading_scores(scores: &Scores, has_rules: bool) {
    if 2 * scores.predicted_document_count < scores.documents {
        print_status!(
            "warning: only {} of {} documents have a prediction",
            scores.predicted_document_count,
            scores.documents
        );
    }
    warn_of_unknown_relations(scores.unknown_relation_count, scores.predicted_count);
    if let count @ 1.. = scores.skipped_rule_count {
        print_status!("warning: Logic skips {count} rules that are reverse or have constants");
    }
    if has_rules && scores.logic.is_none() {
        print_status!(
            "warning: no rule's body holds in the predictions, so there is no Logic score"
        );
    }
}
