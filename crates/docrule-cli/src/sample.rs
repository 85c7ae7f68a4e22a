//! `docrule sample`.

use std::path::PathBuf;

use anyhow::bail;
use docrule::sample;
use docrule_cli::print_status;

/// Write a small synthetic corpus, to try the other commands on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule sample demo")]
pub struct SampleArgs {
    /// The output directory for train.json, dev.json, test.json and rules.pl
    #[arg(value_name = "DIRECTORY")]
    output_directory: PathBuf,
}

/// Writes the synthetic corpus, unless that would overwrite a file.
pub fn run_sample(args: SampleArgs) -> anyhow::Result<()> {
    let output_paths = sample::list_files(&args.output_directory);
    if let Some(path) = output_paths.iter().find(|path| path.exists()) {
        bail!(
            "{} would be overwritten; name another directory",
            path.display()
        );
    }
    sample::write(&args.output_directory)?;
    print_status!("wrote the sample to {}", args.output_directory.display());
    Ok(())
}
