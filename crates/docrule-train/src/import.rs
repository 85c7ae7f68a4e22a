//! Converts a checkpoint of the published ATLOP or DREEAM program to a model directory.

use std::path::Path;

use candle_core::Device;
use docrule_backbone::{Architecture, Backbone, ImportPaths};
use docrule_pipeline::{
    Manifest, Precision,
    directory::{CONFIG_FILE, HISTORY_FILE, WEIGHTS_FILE},
    resolve_encoder_directory, write_backbone_config,
};

use crate::{
    checkpoint::write_weights,
    error::Error,
    event::{Event, Observer},
    lock::{Existing, lock_directory},
};

/// The inputs of [`import_checkpoint`].
#[derive(Clone, Copy, Debug)]
pub struct ImportOptions<'a> {
    /// The architecture that the checkpoint was trained with: ATLOP or DREEAM.
    pub architecture: Architecture,
    /// The PyTorch state dictionary, from `torch.save` or as safetensors.
    pub checkpoint_file: &'a Path,
    /// The `rel2id.json` that the checkpoint was trained with.
    pub relations_file: &'a Path,
    /// The hub name or the directory of the encoder that the checkpoint was fine-tuned from.
    pub encoder: &'a str,
}

/// Converts a PyTorch checkpoint to a model in `output_directory`. The model predicts in single precision.
///
/// # Errors
/// Fails if `output_directory` is neither new nor empty, if the encoder is unavailable, or if the
/// checkpoint does not match the architecture, the encoder or the relations.
pub fn import_checkpoint(
    output_directory: &Path,
    options: &ImportOptions,
    observer: Observer,
) -> Result<(), Error> {
    let encoder_directory = resolve_encoder_directory(options.encoder, &mut |download| {
        observer(Event::Download(download))
    })?;
    let paths = ImportPaths {
        checkpoint_file: options.checkpoint_file,
        encoder_directory: &encoder_directory,
        relations_file: options.relations_file,
    };
    let backbone = Backbone::import(options.architecture, &paths, &Device::Cpu)?;
    if [HISTORY_FILE, CONFIG_FILE]
        .iter()
        .any(|name| output_directory.join(name).exists())
    {
        let cause = "already holds a model; import into a new or empty directory";
        return Err(Error::file(output_directory, cause));
    }
    let _lock = lock_directory(output_directory, Existing::Refuse)?;
    write_weights(
        &output_directory.join(WEIGHTS_FILE),
        &backbone.collect_tensors()?,
    )?;
    write_backbone_config(output_directory, &backbone)?;
    // After a kill before this write, loading derives the same manifest without checksums.
    Manifest::scan_directory(output_directory, Precision::F32, None)?.write(output_directory)?;
    Ok(())
}
