//! `docrule import`.

use std::path::PathBuf;

use docrule::{Architecture, ImportOptions, import_checkpoint};
use docrule_cli::{print_status, progress::ProgressReporter};

/// Convert a checkpoint of the published ATLOP or DREEAM implementation to a model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule import best.ckpt --backbone dreeam \
                        --encoder google-bert/bert-base-cased --relations meta/rel2id.json -o model")]
pub struct ImportArgs {
    /// The state dictionary, as torch.save wrote it or as .safetensors. No code in it is executed
    checkpoint: PathBuf,
    /// The architecture of the checkpoint, which the file does not record
    #[arg(long, ignore_case = true)]
    backbone: ArchitectureArg,
    /// The encoder that it was fine-tuned from: its name on the Hugging Face hub, or a directory
    #[arg(long, value_name = "NAME_OR_DIR")]
    encoder: String,
    /// The rel2id.json that it was trained with
    #[arg(long, value_name = "FILE")]
    relations: PathBuf,
    /// A new or empty directory for the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ArchitectureArg {
    Atlop,
    Dreeam,
}

/// Converts the checkpoint and writes the model directory.
pub fn run_import(args: ImportArgs) -> anyhow::Result<()> {
    let architecture = match args.backbone {
        ArchitectureArg::Atlop => Architecture::Atlop,
        ArchitectureArg::Dreeam => Architecture::Dreeam,
    };
    let options = ImportOptions {
        architecture,
        checkpoint_file: &args.checkpoint,
        relations_file: &args.relations,
        encoder: &args.encoder,
    };
    let mut progress = ProgressReporter::default();
    import_checkpoint(&args.output, &options, &mut |event| {
        progress.report_event(event)
    })?;
    print_status!("wrote {architecture} to {}", args.output.display());
    Ok(())
}
