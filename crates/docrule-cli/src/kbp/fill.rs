//! `docrule kbp fill`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use docrule::{LoadOptions, Pipeline, PredictOptions, list_model_files};
use docrule_cli::{format_error, print_status};
use docrule_data::{Extraction, RawText};
use docrule_kbp::{
    DocumentIndex, Extractor, Policy, RetrievalLimits, Setup, SlotFiller, read_queries,
};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    input::warn_of_skipped_queries,
    options::{MergeOptions, ReasonerOptions},
};
use crate::model::load_pipeline;

/// The maximum number of skipped documents that are listed. Further ones are only counted.
const MAX_LISTED_DOCUMENTS: usize = 10;

/// Answer queries from a directory of documents: retrieve, extract, re-query and optionally infer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule kbp fill model queries.xml documents/ -o response.tsv")]
pub struct FillArgs {
    /// A model directory written by `docrule train`, whose relations are in relations.toml
    model: PathBuf,
    /// The queries, in TAC's XML
    queries: PathBuf,
    /// A directory or a file of plain texts, JSON Lines or TAC's <DOC> elements
    documents: PathBuf,
    /// Store the search index in this directory, and reuse it until the documents change
    #[arg(long = "index", value_name = "DIR")]
    index_directory: Option<PathBuf>,
    /// The number of documents to retrieve for a query's name, and again for its aliases
    #[arg(long = "per-query", value_name = "N", default_value_t = RetrievalLimits::default().documents_per_query)]
    documents_per_query: usize,
    /// The number of documents to retrieve for each filler that is found
    #[arg(long = "per-filler", value_name = "N", default_value_t = RetrievalLimits::default().documents_per_filler)]
    documents_per_filler: usize,
    /// The run's name, in column 3
    #[arg(long = "run", value_name = "NAME", default_value = "docrule")]
    run_name: String,
    /// The device to run on: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
    #[command(flatten)]
    reasoner_options: ReasonerOptions,
    #[command(flatten)]
    merge_options: MergeOptions,
}

/// Adapts a [`Pipeline`] with default options to the slot filler.
struct PipelineExtractor<'a>(&'a Pipeline);

impl Extractor for PipelineExtractor<'_> {
    fn extract(&self, texts: &[RawText]) -> Result<Vec<Result<Extraction, String>>, String> {
        let results = self.0.extract(texts, &PredictOptions::default());
        Ok(results
            .into_iter()
            .map(|result| result.map_err(|error| format_error(&error.into())))
            .collect())
    }
}

/// Answers the queries and writes the response. No output may overwrite one of `setup_paths`.
pub fn run_fill(args: FillArgs, setup: &Setup, setup_paths: &[PathBuf]) -> anyhow::Result<()> {
    let queries = read_queries(&args.queries, &setup.slots)?;
    let pipeline = load_pipeline(&args.model, &args.device, &LoadOptions::default())?;
    check_entity_types_are_mapped(&pipeline, &args.model, setup)?;
    let reasoner = args.reasoner_options.build_reasoner(setup)?;
    let document_index = DocumentIndex::open(&args.documents, args.index_directory.as_deref())?;
    warn_of_skipped_documents(&document_index.warnings);
    let model_files = list_model_files(&args.model);
    let input_paths = model_files
        .iter()
        .chain(&document_index.files)
        .chain(setup_paths)
        .chain([&args.queries])
        .chain(args.reasoner_options.input_paths());
    args.merge_options.check_output_paths(input_paths)?;
    let policy = if args.merge_options.has_explicit_policy() {
        args.merge_options.load_policy()?
    } else {
        // The model's refiner has already applied rules, and more rules with unfitted weights
        // lower F1.
        print_status!(
            "note: inferences are added only with --weights, from `docrule kbp fit`, or --policy"
        );
        Policy::ExtractionsOnly
    };

    let slot_filler = SlotFiller {
        setup,
        document_index: &document_index,
        extractor: &PipelineExtractor(&pipeline),
        reasoner: &reasoner,
        retrieval_limits: RetrievalLimits {
            documents_per_query: args.documents_per_query,
            documents_per_filler: args.documents_per_filler,
        },
    };
    let style = ProgressStyle::with_template("{pos} of {len} queries, {elapsed}")?;
    let bar = ProgressBar::new(queries.len() as u64).with_style(style);
    let result = slot_filler.fill_slots(&queries, &args.run_name, || bar.inc(1));
    bar.finish_and_clear();
    let output = result?;

    warn_of_skipped_documents(&output.warnings);
    warn_of_skipped_queries(&output.skipped_queries);
    if let Some(query_id) = output.unmatched_query_ids.first() {
        print_status!(
            "note: no entity of the name and type was found for {} queries, such as {query_id}",
            output.unmatched_query_ids.len()
        );
    }
    print_status!(
        "read {} of {} documents for {} queries",
        output.document_count,
        document_index.document_count(),
        queries.len()
    );
    args.merge_options
        .write_merged_response(&output.response, &output.inferences, &policy, setup)
}

/// Fails if `setup` maps none of the model's entity types, so that no query could match an entity.
fn check_entity_types_are_mapped(
    pipeline: &Pipeline,
    model_directory: &Path,
    setup: &Setup,
) -> anyhow::Result<()> {
    let entity_types = Vec::from_iter(pipeline.entity_types().iter());
    let mapping = &setup.relation_mapping;
    ensure!(
        entity_types
            .iter()
            .any(|entity_type| mapping.has_entity_type(entity_type)),
        "none of the entity types of {} is under [types] in relations.toml: {entity_types:?}",
        model_directory.display()
    );
    Ok(())
}

fn warn_of_skipped_documents(warnings: &[String]) {
    for warning in warnings.iter().take(MAX_LISTED_DOCUMENTS) {
        print_status!("warning: {warning} (skipped)");
    }
    if let omitted_count @ 1.. = warnings.len().saturating_sub(MAX_LISTED_DOCUMENTS) {
        print_status!("warning: skipped {omitted_count} more");
    }
}
