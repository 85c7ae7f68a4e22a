//! `docrule predict`.

use std::{
    collections::{BTreeSet, HashSet},
    hash::BuildHasher,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use docrule::{
    LoadOptions, Pipeline, PipelineError, Precision, PredictOptions, PredictionMode,
    list_model_files,
};
use docrule_cli::print_status;
use docrule_data::{Document, for_each_document};
use docrule_refine::{Error as RefineError, Refiner};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    input::{for_each_document_batch, is_rereadable},
    model::load_pipeline,
    output::{check_json_extension, check_output_paths},
    refinement::{RefinedDocumentWriter, write_refined_documents},
    warnings::report_validation_warnings,
};

/// Predict the relations between the entities of each document
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule predict model test.json -o predictions.json")]
pub struct PredictArgs {
    /// A model directory written by `docrule train`
    model: PathBuf,
    /// The documents, with their entities. Labels are not read
    corpus: PathBuf,
    /// The output file for the predictions, in DocRED's submission format
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write the reasons for the refiner's changes: as JSON Lines if the name ends in .jsonl, else as text
    #[arg(long, value_name = "FILE", conflicts_with_all = ["raw", "min_candidate_score"])]
    explain: Option<PathBuf>,
    /// Skip the model's refiner. Fusion, MILR and LogiRE still run, if the model has them
    #[arg(long)]
    raw: bool,
    /// Like --raw, and also write rejected facts with at least this score, marked "accepted": false
    #[arg(long = "candidates", value_name = "SCORE")]
    min_candidate_score: Option<f32>,
    /// The precision of matrix multiplications: int8, int16 or f32, from fastest to slowest. On a GPU, both integer types mean bf16 [default: as in training]
    #[arg(long)]
    precision: Option<Precision>,
    /// The device to run on: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
}

impl PredictArgs {
    fn to_predict_options(&self) -> anyhow::Result<PredictOptions> {
        let mode = match self.min_candidate_score {
            Some(min_score) => PredictionMode::Candidates { min_score },
            None if self.raw => PredictionMode::Raw,
            None if self.explain.is_some() => PredictionMode::Explained,
            None => PredictionMode::Refined,
        };
        let options = PredictOptions {
            precision: self.precision,
            mode,
        };
        match options.validate() {
            Ok(()) => Ok(options),
            Err(PipelineError::MinScoreOutOfRange(score)) => {
                bail!("--candidates is {score}, not a score from 0 to 1")
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Runs the model on the corpus, one batch at a time, and writes its predictions.
pub fn run_predict(args: PredictArgs) -> anyhow::Result<()> {
    let model_files = list_model_files(&args.model);
    check_output_paths(
        model_files.iter().chain([&args.corpus]),
        [&args.output].into_iter().chain(&args.explain),
    )?;
    check_json_extension(&args.output)?;
    let options = args.to_predict_options()?;
    let load_options = LoadOptions {
        load_refiner: !args.raw && args.min_candidate_score.is_none(),
        load_mention_detector: false,
    };
    let pipeline = load_pipeline(&args.model, &args.device, &load_options)?;
    if args.explain.is_some() && pipeline.refiner().is_none_or(Refiner::is_identity) {
        print_status!("note: this model refines nothing, so there is no change to explain");
    }

    let mut document_count = 0;
    let counts = write_refined_documents(&args.output, args.explain.as_deref(), |writer| {
        document_count = predict_corpus(&pipeline, &options, &args.corpus, writer)?;
        Ok(())
    })?;
    counts.warn_of_passthrough_facts();
    print_status!(
        "wrote {} facts from {document_count} documents to {}",
        counts.accepted_count,
        args.output.display()
    );
    counts.check_output_is_complete(&args.output)
}

/// Writes the predictions for the corpus at `corpus_path`, and returns its number of documents.
fn predict_corpus(
    pipeline: &Pipeline,
    options: &PredictOptions,
    corpus_path: &Path,
    writer: &mut RefinedDocumentWriter,
) -> anyhow::Result<usize> {
    let format_context = || corpus_path.display().to_string();
    let mut validator = CorpusValidator::new(pipeline);
    // An invalid document near the end would waste hours of inference, and a validation pass takes
    // seconds. A pipe can be read only once, so it is validated batch by batch.
    let has_validation_pass = is_rereadable(corpus_path);
    let bar = if has_validation_pass {
        for_each_document(corpus_path, |document| {
            validator
                .add_document(&document)
                .with_context(format_context)
        })?;
        validator
            .check_entity_types()
            .with_context(format_context)?;
        let template = "{wide_bar} {pos} of {len} documents, {eta} left";
        ProgressBar::new(validator.document_count() as u64)
            .with_style(ProgressStyle::with_template(template)?)
    } else {
        ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{pos} documents, {elapsed}")?)
    };

    let warnings = for_each_document_batch(corpus_path, |documents| {
        if !has_validation_pass {
            for document in &documents {
                validator
                    .add_document(document)
                    .with_context(format_context)?;
            }
            validator
                .check_entity_types()
                .with_context(format_context)?;
        }
        for result in pipeline.predict(&documents, options) {
            match result {
                Err(PipelineError::Refine(error @ RefineError::DocumentTooLarge { .. })) => {
                    writer.skip_oversized_document(&error);
                }
                other => writer.write_document(&other.with_context(format_context)?)?,
            }
        }
        bar.inc(documents.len() as u64);
        Ok(())
    })?;
    bar.finish_and_clear();
    report_validation_warnings(corpus_path, &warnings);
    validator.warn_of_unknown_types();
    Ok(validator.document_count())
}

/// Validates a streamed corpus against a model, and counts the mentions whose entity type the
/// model does not know.
struct CorpusValidator<'a> {
    pipeline: &'a Pipeline,
    /// Titles are stored as hashes, so that memory use does not depend on their length.
    title_hashes: HashSet<u64>,
    mention_count: usize,
    unknown_type_mention_count: usize,
    unknown_types: BTreeSet<String>,
}

impl<'a> CorpusValidator<'a> {
    fn new(pipeline: &'a Pipeline) -> Self {
        Self {
            pipeline,
            title_hashes: HashSet::new(),
            mention_count: 0,
            unknown_type_mention_count: 0,
            unknown_types: BTreeSet::new(),
        }
    }

    fn document_count(&self) -> usize {
        self.title_hashes.len()
    }

    /// Records `document`. Fails if its title is a duplicate or it exceeds a limit of the model.
    fn add_document(&mut self, document: &Document) -> anyhow::Result<()> {
        let title_hash = self.title_hashes.hasher().hash_one(&document.title);
        ensure!(
            self.title_hashes.insert(title_hash),
            "two documents have the title {:?}, so their predictions would be ambiguous",
            document.title
        );
        for entity in &document.entities {
            self.mention_count += entity.mentions.len();
        }
        for entity_type in self.pipeline.find_unknown_types(document) {
            self.unknown_type_mention_count += 1;
            self.unknown_types.insert(entity_type.to_owned());
        }
        Ok(self.pipeline.validate_document(document)?)
    }

    /// Fails if most mentions have an unknown type. Such a corpus uses other type names than the
    /// training corpus, and the model would predict almost no facts for it.
    fn check_entity_types(&self) -> anyhow::Result<()> {
        ensure!(
            2 * self.unknown_type_mention_count <= self.mention_count,
            "most mentions have types that the model was not trained on, {:?}; rename them to the \
             model's types, {:?}",
            self.unknown_types,
            Vec::from_iter(self.pipeline.entity_types().iter())
        );
        Ok(())
    }

    fn warn_of_unknown_types(&self) {
        if !self.unknown_types.is_empty() {
            print_status!(
                "warning: the model was not trained on the entity types {:?}, and will miss many \
                 of their facts",
                self.unknown_types
            );
        }
    }
}
