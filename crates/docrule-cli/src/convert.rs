//! `docrule convert`.

use std::path::PathBuf;

use anyhow::ensure;
use docrule_cli::print_status;
use docrule_data::{CorpusFormat, CorpusWriter, for_each_document, get_format_extension};

use crate::{output::check_output_is_not_input, warnings::report_validation_warnings};

const RDF_EXTENSIONS: [&str; 4] = ["nt", "ttl", "turtle", "n3"];

/// Write a corpus in another format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule convert dwie/dev.json --to jsonl -o dev.jsonl.gz")]
pub struct ConvertArgs {
    /// DocRED's or DyGIE's JSON or JSON Lines, or PubTator (each may be gzipped), or DWIE's native
    /// directory
    corpus: PathBuf,
    /// The output format
    #[arg(long = "to", value_name = "FORMAT", ignore_case = true)]
    format: CorpusFormatArg,
    /// The output file; a name ending in .gz is compressed
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CorpusFormatArg {
    /// One JSON array of documents
    Docred,
    /// The same documents, one on each line
    Jsonl,
    /// Only the gold facts: head name, relation and tail name, separated by tabs
    Triples,
}

/// Streams the corpus to the output file in the requested format.
pub fn run_convert(args: ConvertArgs) -> anyhow::Result<()> {
    let format = match args.format {
        CorpusFormatArg::Docred => CorpusFormat::Docred,
        CorpusFormatArg::Jsonl => CorpusFormat::Jsonl,
        CorpusFormatArg::Triples => CorpusFormat::Triples,
    };
    check_output_is_not_input([&args.corpus], &args.output)?;
    ensure!(
        !RDF_EXTENSIONS.contains(&get_format_extension(&args.output).as_str()),
        "{} has an RDF extension, and convert does not write RDF; try .tsv",
        args.output.display()
    );
    let mut writer = CorpusWriter::create(&args.output, format)?;
    let mut document_count = 0;
    let mut fact_count = 0;
    let warnings = for_each_document(&args.corpus, |document| {
        document_count += 1;
        fact_count += document.facts().len();
        writer.write(&document)
    })?;
    ensure!(
        fact_count > 0 || format != CorpusFormat::Triples,
        "{} has no labels, so there are no triples to write",
        args.corpus.display()
    );
    writer.finish()?;
    report_validation_warnings(&args.corpus, &warnings);
    print_status!(
        "wrote {fact_count} facts of {document_count} documents to {}",
        args.output.display()
    );
    Ok(())
}
