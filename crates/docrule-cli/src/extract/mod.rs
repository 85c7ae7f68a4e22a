//! `docrule extract`.

mod batch;

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use docrule::{LoadOptions, Pipeline, Precision, PredictOptions, PredictionMode, list_model_files};
use docrule_cli::print_status;
use docrule_data::{ExtractionFormat, ExtractionWriter, for_each_text, text_files};
use indicatif::{ProgressBar, ProgressStyle};
use same_file::Handle;

use self::batch::{BatchExtractor, ExtractionCounts};
use crate::{
    model::load_pipeline,
    output::{check_output_is_not_input, infer_extraction_format, try_write_atomically},
};

/// Find the entities and facts in raw text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docrule extract model notes.txt articles/
  docrule extract model texts.jsonl -o graph.ttl")]
pub struct ExtractArgs {
    /// A model directory written by `docrule train`
    model: PathBuf,
    /// Text files, directories of them, CSV with a "text" column, or JSON Lines of {"id", "text"}
    /// that may also have "mentions"
    /// [default: standard input, which is also -]
    #[arg(value_name = "TEXT")]
    text_paths: Vec<PathBuf>,
    /// The output format [default: by the extension of --output, or table on standard output]
    #[arg(long, ignore_case = true)]
    format: Option<ExtractionFormatArg>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Skip the model's refiner. Fusion, MILR and LogiRE still run, if the model has them
    #[arg(long)]
    raw: bool,
    /// Stop at the first text that cannot be read, instead of reporting it and continuing
    #[arg(long)]
    strict: bool,
    /// The precision of matrix multiplications: int8, int16 or f32 [default: as in training]
    #[arg(long)]
    precision: Option<Precision>,
    /// The device to run on: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExtractionFormatArg {
    /// Each supporting sentence, with its facts and their proofs
    Table,
    /// One line for each text, with every field; the input of `report` and `eval --end-to-end`
    Jsonl,
    /// One row for each fact
    Csv,
    /// RDF, with entities merged by id, or else by name and type
    Turtle,
    /// A graph, with entities merged by id, or else by name and type
    Graphml,
}

impl From<ExtractionFormatArg> for ExtractionFormat {
    fn from(format: ExtractionFormatArg) -> Self {
        match format {
            ExtractionFormatArg::Table => Self::Table,
            ExtractionFormatArg::Jsonl => Self::Jsonl,
            ExtractionFormatArg::Csv => Self::Csv,
            ExtractionFormatArg::Turtle => Self::Turtle,
            ExtractionFormatArg::Graphml => Self::Graphml,
        }
    }
}

/// Runs the model on the texts, one batch at a time, and writes their entities and facts.
pub fn run_extract(mut args: ExtractArgs) -> anyhow::Result<()> {
    if args.text_paths.is_empty() {
        ensure!(
            !io::stdin().is_terminal(),
            "name a text file or a directory, or pipe a text to standard input"
        );
        args.text_paths.push("-".into());
    }
    for path in args.text_paths.iter().filter(|path| *path != "-") {
        path.metadata()
            .with_context(|| format!("cannot read {}", path.display()))?;
    }
    if let Some(output_path) = &args.output {
        check_output_is_not_input(&list_model_files(&args.model), output_path)?;
    }
    check_output_is_not_text(&args.text_paths, args.output.as_deref())?;
    let format = match args.format {
        Some(format) => format.into(),
        None => infer_extraction_format(args.output.as_deref())?,
    };
    let load_options = LoadOptions {
        load_refiner: !args.raw,
        load_mention_detector: true,
    };
    let pipeline = load_pipeline(&args.model, &args.device, &load_options)?;

    let Some(output_path) = &args.output else {
        extract_texts(&args, &pipeline, format, &mut BufWriter::new(io::stdout()))?;
        return Ok(());
    };
    let mut counts = ExtractionCounts::default();
    try_write_atomically(output_path, |writer| {
        if format == ExtractionFormat::Csv {
            // Without a byte order mark, Excel does not decode the file as UTF-8.
            write!(writer, "\u{feff}")?;
        }
        counts = extract_texts(&args, &pipeline, format, writer)
            .with_context(|| format!("{} was not written", output_path.display()))?;
        Ok(())
    })?;
    let failure_suffix = match counts.failure_count {
        0 => String::new(),
        failure_count => format!("; {failure_count} texts failed"),
    };
    print_status!(
        "wrote {} facts from {} texts to {}{failure_suffix}",
        counts.fact_count,
        counts.text_count,
        output_path.display()
    );
    Ok(())
}

/// Streams the texts of `args` through `pipeline`, and writes their extractions to `writer`.
fn extract_texts<'a>(
    args: &ExtractArgs,
    pipeline: &'a Pipeline,
    format: ExtractionFormat,
    writer: &'a mut dyn Write,
) -> anyhow::Result<ExtractionCounts> {
    // A bar would be interleaved with facts that are printed to the same terminal.
    let bar = if args.output.is_none() && io::stdout().is_terminal() {
        ProgressBar::hidden()
    } else {
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{pos} texts, {elapsed}")?)
    };
    let options = PredictOptions {
        precision: args.precision,
        mode: if args.raw {
            PredictionMode::Raw
        } else {
            PredictionMode::Refined
        },
    };
    let writer = ExtractionWriter::new(writer, format)?;
    let mut extractor = BatchExtractor::new(pipeline, options, writer, bar, args.strict);
    for path in &args.text_paths {
        for_each_text(path, |result| match result {
            Ok(text) => {
                ensure!(
                    text.mentions.is_some() || pipeline.has_mention_detector(),
                    "{} has no mention detector, and {:?} has no mentions. Provide them in JSON \
                     Lines, or repeat the model's `docrule train` command with --resume --set \
                     mentions.find=true, which trains only the mention detector",
                    args.model.display(),
                    text.id
                );
                extractor.add_text(text)
            }
            Err(error) => extractor.add_failure(error.get_text_id(), error.into()),
        })?;
    }
    extractor.finish(&args.text_paths)
}

/// Fails if the output is the same file as one of `text_paths`, under any name. An `output_path`
/// would replace that text, and redirected standard output (`None`) would be read back endlessly.
fn check_output_is_not_text(
    text_paths: &[PathBuf],
    output_path: Option<&Path>,
) -> anyhow::Result<()> {
    // Only regular files are compared: opening a pipe may block, and a terminal is both input and
    // output.
    let open_regular_file = |path: &Path| {
        path.is_file()
            .then(|| Handle::from_path(path).ok())
            .flatten()
    };
    let output_handle = match output_path {
        Some(path) => open_regular_file(path),
        None => Handle::stdout().ok().filter(|handle| {
            let metadata = handle.as_file().metadata();
            metadata.is_ok_and(|metadata| metadata.is_file())
        }),
    };
    let Some(output_handle) = output_handle else {
        return Ok(());
    };
    for text_path in text_paths {
        let conflicting_path = if text_path == "-" {
            Handle::stdin()
                .is_ok_and(|handle| handle == output_handle)
                .then(|| "standard input".into())
        } else {
            // Errors in listing a directory are reported later, when the texts are read.
            text_files(text_path)
                .flatten()
                .find(|path| open_regular_file(path).as_ref() == Some(&output_handle))
        };
        if let Some(conflicting_path) = conflicting_path {
            let output_name = output_path.unwrap_or(Path::new("standard output"));
            bail!(
                "{} is among the texts, as {}; write to another file",
                output_name.display(),
                conflicting_path.display()
            );
        }
    }
    Ok(())
}
