//! The arguments of `docrule report`.

use std::{num::NonZeroUsize, path::PathBuf};

use crate::triples::TriplesOptions;

/// Write one HTML page that shows documents and their facts, rules, or training runs
///
/// The page works offline. Each type of input gets a tab.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docrule report facts.jsonl -o facts.html
  docrule report predictions.json --gold dev.json --changes changes.jsonl -o errors.html
  docrule report rules.json --examples train.json -o rules.html
  docrule report model other-model -o training.html")]
pub struct ReportArgs {
    /// The JSON Lines of `docrule extract`, predictions, a corpus, files of rules, or model directories
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The output file for the page
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The documents of the predictions. If they have labels, each fact is marked correct or incorrect
    #[arg(long, visible_alias = "gold", value_name = "CORPUS")]
    pub corpus: Option<PathBuf>,
    /// The .jsonl file of `predict --explain` or `refine apply --explain`: what rules changed, and why
    #[arg(long, value_name = "FILE")]
    pub changes: Option<PathBuf>,
    /// Predictions from before refinement, or of a model without rules: what changed, but not why
    #[arg(long, value_name = "PREDICTIONS")]
    pub raw: Option<PathBuf>,
    /// A labelled corpus or triples, from which to give each rule examples, and counts if it has none
    #[arg(long, value_name = "INPUT")]
    pub examples: Option<PathBuf>,
    #[command(flatten)]
    pub triples_options: TriplesOptions,
    /// The maximum number of documents to show, and of rules for each file. Scores count all documents
    #[arg(long, default_value = "500", value_name = "N")]
    pub limit: NonZeroUsize,
    /// The page's heading [default: the inputs' names]
    #[arg(long)]
    pub title: Option<String>,
}
