//! `cargo xtask gpu-bundle`: a directory that runs `gpu` on a machine without Rust or a network.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use candle_core::DType;
use docrule::Architecture;
use docrule_backbone::read_tensors;
use docrule_cli::print_status;
use docrule_data::write_atomically;

use super::{DATASET, PRESET, build::build_executables};
use crate::{
    compare::workload::download_encoder,
    dataset::{card::DatasetCard, source::DatasetSource},
    files::resolve_repository_path,
};

const WEIGHTS_FILE: &str = "model.safetensors";

/// Build with CUDA, and collect everything that `gpu` needs in one relocatable directory
///
/// It needs nvcc, and no GPU. On the other machine, `sh DIR/run` takes the options of `gpu`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  CUDA_COMPUTE_CAP=90 cargo xtask gpu-bundle bundle")]
pub struct Args {
    /// The directory to write
    #[arg(value_name = "DIR")]
    output_directory: PathBuf,
    #[command(flatten)]
    source: DatasetSource,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let bundle = &args.output_directory;
    copy_files(build_executables()?, bundle)?;
    let baselines = "benches/baselines";
    copy_files(
        list_files(&resolve_repository_path(baselines))?,
        &bundle.join(baselines),
    )?;

    let card = DatasetCard::read(DATASET)?;
    args.source.load_dataset(DATASET, &card, None)?;
    let split_paths = card
        .files
        .values()
        .flat_map(|file| args.source.find_file(DATASET, file));
    let card_path = DatasetCard::get_path(DATASET);
    copy_files(
        split_paths.chain([card_path]),
        &bundle.join("datasets").join(DATASET),
    )?;

    let preset = &card.presets[PRESET];
    let paper_encoder = card.load_recipe(preset, Architecture::Atlop, &[])?.encoder;
    let mut encoders = BTreeSet::from([paper_encoder.clone()]);
    if let Some(best) = &preset.best {
        encoders.insert(best.load_recipe(&[])?.encoder);
    }
    // An encoder's name is then also its directory, relative to the bundle.
    encoders
        .iter()
        .try_for_each(|name| copy_encoder(name, &bundle.join(name)))?;

    let script = format!(
        "#!/bin/sh\ncd \"$(dirname \"$0\")\" || exit\n\
         DOCRULE_ROOT=$PWD exec ./xtask gpu --encoder {paper_encoder} \"$@\"\n"
    );
    fs::write(bundle.join("run"), script)?;
    print_status!(
        "Copy {} to a machine with a GPU, and run `sh run` in it.",
        bundle.display()
    );
    Ok(())
}

fn list_files(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<anyhow::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

fn copy_files(paths: impl IntoIterator<Item = PathBuf>, directory: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    for path in paths {
        let target = directory.join(path.file_name().unwrap_or_default());
        fs::copy(&path, &target)
            .with_context(|| format!("cannot copy {} to {}", path.display(), target.display()))?;
    }
    Ok(())
}

/// Copies an encoder with its weights in f16, which halves the bundle.
fn copy_encoder(name: &str, directory: &Path) -> anyhow::Result<()> {
    let source = download_encoder(name)?;
    copy_files(
        list_files(&source)?
            .into_iter()
            .filter(|path| !path.ends_with(WEIGHTS_FILE)),
        directory,
    )?;
    let mut tensors = read_tensors(&source.join(WEIGHTS_FILE))?;
    for tensor in tensors
        .values_mut()
        .filter(|tensor| tensor.dtype() == DType::F32)
    {
        *tensor = tensor.to_dtype(DType::F16)?;
    }
    let metadata = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let bytes = safetensors::serialize(&tensors, Some(metadata))?;
    Ok(write_atomically(&directory.join(WEIGHTS_FILE), |file| {
        file.write_all(&bytes)
    })?)
}
