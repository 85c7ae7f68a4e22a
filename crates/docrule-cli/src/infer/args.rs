//! The arguments of `docrule infer`.

use std::path::PathBuf;

use docrule_blp::Options;
use docrule_data::normalize_unicode;
use docrule_rules::problog::{self, Atom};

use crate::triples::TriplesOptions;

/// Infer facts with probabilities and proofs, from rules and uncertain facts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docrule infer family.pl --explain
  docrule infer rules.json --facts graph.tsv --query 'lives_in(ann,_)'
  docrule infer rules.json --facts predictions.json --trust 0.8 --corpus dev.json")]
pub struct InferArgs {
    /// A program in ProbLog's syntax, or rules in any format that `mine` writes
    pub program: PathBuf,
    /// Triples (TSV, CSV, N-Triples, Turtle), or predictions, which are solved document by document
    #[arg(long, value_name = "FILE")]
    pub facts: Option<PathBuf>,
    #[command(flatten)]
    pub triples_options: TriplesOptions,
    /// Multiply the probability of each fact in --facts by P; a fact without a score has probability 1
    #[arg(long, value_name = "P", default_value_t = 1.0, requires = "facts")]
    pub trust: f64,
    /// The corpus that the predictions are for; provides the names and types of entities
    #[arg(long, requires = "facts")]
    pub corpus: Option<PathBuf>,
    /// Use this query instead of the program's; with no query at all, every atom is listed
    #[arg(long = "query", value_name = "ATOM", value_parser = parse_query)]
    pub queries: Vec<Atom>,
    /// Show each fact's most probable proofs, as trees of rules and source facts
    #[arg(long)]
    pub explain: bool,
    /// The maximum number of proofs to show for each fact
    #[arg(
        long = "proofs",
        value_name = "N",
        default_value_t = 3,
        requires = "explain"
    )]
    max_proofs: u8,
    /// Print JSON, with probabilities as fractions
    #[arg(long)]
    pub json: bool,
    /// For predictions: write the result as predictions instead, accepted at a threshold of 50%
    #[arg(short, long, value_name = "FILE", requires = "facts", conflicts_with_all = ["json", "explain"])]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub accuracy_options: AccuracyOptions,
}

impl InferArgs {
    /// Builds the library's options. Without `--exact-steps`, that limit comes from `defaults`.
    pub fn to_inference_options(&self, defaults: Options) -> Options {
        let accuracy = &self.accuracy_options;
        Options {
            max_error: accuracy.max_error,
            confidence: accuracy.confidence,
            seed: accuracy.seed,
            proofs: if self.explain {
                self.max_proofs.into()
            } else {
                0
            },
            ground_limit: accuracy.ground_limit,
            max_exact_steps: accuracy.max_exact_steps.unwrap_or(defaults.max_exact_steps),
            max_sampling_steps: accuracy.max_sampling_steps,
        }
    }
}

/// The options that trade the accuracy of probabilities against time and memory.
#[derive(clap::Args)]
#[command(next_help_heading = "Accuracy and limits")]
pub struct AccuracyOptions {
    /// The maximum absolute error of a sampled probability
    #[arg(long = "error", value_name = "E", default_value_t = Options::default().max_error)]
    pub max_error: f64,
    /// The probability that all error bounds of a program, or of a document, hold simultaneously
    #[arg(long, value_name = "C", default_value_t = Options::default().confidence)]
    pub confidence: f64,
    /// The random seed for sampling
    #[arg(long, value_name = "S", default_value_t = Options::default().seed)]
    pub seed: u64,
    #[arg(long = "exact-steps", value_name = "N", help = format!(
        "The step budget of exact inference, after which it falls back to sampling; 0 always \
         samples [default: {}, or {} for each document]",
        Options::default().max_exact_steps, Options::for_documents().max_exact_steps))]
    max_exact_steps: Option<u64>,
    /// The step budget of sampling, after which it reports wider error bounds
    #[arg(long = "sampling-steps", value_name = "N", default_value_t = Options::default().max_sampling_steps)]
    max_sampling_steps: u64,
    /// The maximum number of ground clauses and partial joins, after which grounding fails
    #[arg(long, value_name = "N", default_value_t = Options::default().ground_limit)]
    ground_limit: usize,
}

/// Parses the value of `--query`: one ProbLog atom, with an optional trailing period.
fn parse_query(text: &str) -> Result<Atom, String> {
    let text = normalize_unicode(text);
    let statement = format!("query({}).", text.trim().trim_end_matches('.'));
    let program = problog::parse(&statement).map_err(|error| error.message)?;
    let [query] = program
        .queries
        .try_into()
        .map_err(|_| "expected one atom")?;
    Ok(query.atom)
}
