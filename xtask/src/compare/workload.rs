//! The encoder and documents that both sides of a comparison use, and the scripts of PyTorch's side.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use docrule::{Architecture, Event, resolve_encoder_directory};
use docrule_cli::progress::ProgressReporter;
use docrule_data::{Corpus, CorpusFormat, Document, Vocabulary, write_corpus};
use serde::de::DeserializeOwned;

use crate::{
    dataset::{card::DatasetCard, source::DatasetSource, splits::Split},
    files::resolve_repository_path,
};

/// The largest accepted difference between docrule's and PyTorch's values in f32.
pub const MAX_DIFFERENCE: f32 = 1e-4;

#[derive(clap::Args)]
pub struct WorkloadArgs {
    /// Some of bilstm, gain, atlop and dreeam
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "atlop",
        value_name = "NAME,..."
    )]
    pub backbones: Vec<Architecture>,
    /// A name on the Hugging Face hub, or a directory
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    encoder: String,
    /// A labelled corpus [default: DWIE's dev split]
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// How many of its first documents are used [default: 8, or 96 on a GPU]
    #[arg(long = "documents", value_name = "N")]
    document_count: Option<usize>,
    /// The dropout rate in training. Above 0, PyTorch has no fused attention on a CPU
    #[arg(long, default_value_t = 0.1, value_name = "RATE")]
    pub dropout: f32,
    /// The interpreter for the baselines
    #[arg(long, env = "PYTHON", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    pub source: DatasetSource,
}

/// The inputs of a comparison, as files that another process can read.
pub struct Workload<'a> {
    args: &'a WorkloadArgs,
    pub encoder_directory: PathBuf,
    pub documents: Vec<Document>,
    /// The file that has `documents`.
    pub documents_path: PathBuf,
    /// The file that has the whole corpus.
    pub corpus_path: PathBuf,
    /// The corpus's relations, plus one for the threshold class.
    pub class_count: usize,
    pub temporary_directory: tempfile::TempDir,
}

impl<'a> Workload<'a> {
    /// Downloads the encoder if necessary, and writes the documents to a temporary directory.
    pub fn prepare(args: &'a WorkloadArgs, default_document_count: usize) -> anyhow::Result<Self> {
        let encoder_directory = download_encoder(&args.encoder)?;
        let corpus = match &args.corpus {
            Some(path) => Corpus::read(path)?.documents,
            None => {
                let card = DatasetCard::read("dwie")?;
                let dataset = args.source.load_dataset("dwie", &card, None)?;
                dataset.get_documents(Split::Dev).to_vec()
            }
        };
        let facts = corpus.iter().flat_map(Document::facts);
        let relations = Vocabulary::sorted(facts.map(|fact| &fact.relation));
        let documents: Vec<Document> = corpus
            .iter()
            .filter(|document| document.entities.len() > 1)
            .take(args.document_count.unwrap_or(default_document_count))
            .cloned()
            .collect();
        ensure!(
            !documents.is_empty(),
            "there is no document with two entities to time"
        );

        let temporary_directory = tempfile::tempdir()?;
        let documents_path = temporary_directory.path().join("documents.json");
        let corpus_path = temporary_directory.path().join("corpus.json");
        write_corpus(&documents_path, &documents, CorpusFormat::Docred)?;
        write_corpus(&corpus_path, &corpus, CorpusFormat::Docred)?;
        Ok(Self {
            args,
            encoder_directory,
            documents,
            documents_path,
            corpus_path,
            class_count: relations.len() + 1,
            temporary_directory,
        })
    }

    /// Builds the command of a script in `benches/baselines`, with the encoder and the documents as its first arguments.
    pub fn build_script_command(&self, script_name: &str) -> Command {
        let mut command = Command::new(&self.args.python);
        command
            .arg(resolve_repository_path("benches/baselines").join(script_name))
            .arg(&self.encoder_directory)
            .arg(&self.documents_path);
        command
    }

    /// Runs `measure.py` with `arguments`, and parses the JSON that it prints.
    pub fn measure_pytorch<T: DeserializeOwned>(&self, arguments: &[&str]) -> anyhow::Result<T> {
        let mut command = self.build_script_command("measure.py");
        command
            .args(arguments)
            .args(["--dropout", &self.args.dropout.to_string()])
            .args(["--threads", &rayon::current_num_threads().to_string()]);
        Ok(serde_json::from_slice(&capture_stdout(&mut command)?)?)
    }
}

/// Returns the directory of the encoder `name`, and shows the progress of its download.
pub fn download_encoder(name: &str) -> anyhow::Result<PathBuf> {
    let mut reporter = ProgressReporter::default();
    Ok(resolve_encoder_directory(name, &mut |progress| {
        reporter.report_event(Event::Download(progress));
    })?)
}

/// Runs `command`, which must succeed, and returns its standard output. Its standard error is inherited.
pub fn capture_stdout(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(output.stdout)
}

/// Returns the largest absolute difference between two non-empty slices of equal length. A NaN is the largest.
pub fn compute_max_difference(actual: &[f32], expected: &[f32]) -> anyhow::Result<f32> {
    ensure!(
        actual.len() == expected.len(),
        "there are {} values, expected {}",
        actual.len(),
        expected.len()
    );
    let differences = actual
        .iter()
        .zip(expected)
        .map(|(actual, expected)| (actual - expected).abs());
    differences
        .max_by(f32::total_cmp)
        .context("there are no values to compare")
}
