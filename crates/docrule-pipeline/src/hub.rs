//! Finds a pretrained encoder on disk or on the Hugging Face hub.

mod checksum;
mod environment;
mod model;
mod staging;
mod transfer;

use std::path::{Path, PathBuf};

use docrule_backbone::{PretrainedEncoder, ShardIndex};
use environment::is_offline;
use model::HubModel;
use transfer::download_file;

use crate::{download::DownloadObserver, error::Error};

const CONFIG_FILE: &str = "config.json";
/// An encoder needs one of these files. The first is preferred.
const TOKENIZER_FILES: [&str; 2] = ["tokenizer.json", "vocab.txt"];
/// An encoder needs one of these files, and with the index also its shards. The first is preferred.
const WEIGHTS_FILES: [&str; 3] = [
    "model.safetensors",
    ShardIndex::FILE_NAME,
    "pytorch_model.bin",
];
const REQUIRED_FILES: [&[&str]; 3] = [&[CONFIG_FILE], &TOKENIZER_FILES, &WEIGHTS_FILES];

/// Returns the directory of an encoder: `name` itself if it is a directory, or else a cached download
/// from the Hugging Face hub.
///
/// A hub name may end in `@revision`, for a branch, a tag or a commit. The cache is the one that
/// the hub's clients share, unless `DOCRULE_CACHE` is set. A cached encoder causes no request.
///
/// # Errors
/// Fails if the encoder is not cached and cannot be downloaded, or its `config.json` is not supported.
pub fn resolve_encoder_directory(name: &str, observer: DownloadObserver) -> Result<PathBuf, Error> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let model = HubModel::parse(name).ok_or_else(|| Error::Encoder {
        name: name.to_owned(),
        cause: "not a name on the hub, such as google-bert/bert-base-cased".into(),
    })?;
    if let Some(directory) = find_cached_encoder(&model) {
        return Ok(directory);
    }
    if is_offline() {
        let cache = model.cache_directory.display();
        let cause = format!("HF_HUB_OFFLINE is set and the cache {cache} does not have it");
        return Err(Error::Encoder {
            name: name.to_owned(),
            cause,
        });
    }
    download_encoder(&model, observer)
}

fn find_cached_encoder(model: &HubModel) -> Option<PathBuf> {
    let directories = [model.get_flat_directory(), model.get_snapshot_directory()];
    directories
        .into_iter()
        .flatten()
        .find(|directory| is_complete(directory))
}

fn is_complete(directory: &Path) -> bool {
    REQUIRED_FILES
        .iter()
        .all(|alternatives| contains_any(directory, alternatives))
        && list_missing_shards(directory).is_ok_and(|shard_names| shard_names.is_empty())
}

/// Returns the shards that `directory` lacks, which are none if it has the weights in one file.
fn list_missing_shards(directory: &Path) -> Result<Vec<String>, Error> {
    let [safetensors_file, _, pickle_file] = WEIGHTS_FILES;
    if contains_any(directory, &[safetensors_file, pickle_file]) {
        return Ok(Vec::new());
    }
    let index = ShardIndex::read(directory)?;
    let shard_names = index.list_shard_names().into_iter();
    let missing_names = shard_names.filter(|name| !directory.join(name).is_file());
    Ok(missing_names.map(str::to_owned).collect())
}

fn contains_any(directory: &Path, file_names: &[&str]) -> bool {
    file_names
        .iter()
        .any(|file_name| directory.join(file_name).is_file())
}

fn download_encoder(model: &HubModel, observer: DownloadObserver) -> Result<PathBuf, Error> {
    let _lock = model.lock()?;
    // Another process may have downloaded it while this one waited for the lock.
    if let Some(directory) = find_cached_encoder(model) {
        return Ok(directory);
    }
    let create_error = |cause: String| Error::Encoder {
        name: model.to_string(),
        cause: format!(
            "the hub did not supply it ({cause}). Put its config.json, model.safetensors and \
             tokenizer.json in a directory, and give that directory as the encoder"
        ),
    };
    let mut download = |file_name: &str| {
        let result = download_file(model, file_name, observer);
        result.map_err(|error| create_error(format!("{file_name}: {error}")))
    };

    let config_path = download(CONFIG_FILE)?.ok_or_else(|| {
        create_error(format!(
            "no such model or revision, or it has no {CONFIG_FILE}"
        ))
    })?;
    PretrainedEncoder::validate_config(&config_path)?;
    let directory = config_path.parent().map(Path::to_owned).unwrap_or_default();
    // This optional file comes first, so that a directory is never complete without it.
    download("tokenizer_config.json")?;
    for alternatives in REQUIRED_FILES
        .into_iter()
        .filter(|names| !contains_any(&directory, names))
    {
        let path = alternatives
            .iter()
            .find_map(|file_name| download(file_name).transpose());
        path.ok_or_else(|| create_error(format!("it has no {}", alternatives.join(" and no "))))??;
    }
    // If the revision has changed, the weights are in another directory.
    if contains_any(&directory, &WEIGHTS_FILES) {
        for shard_name in list_missing_shards(&directory)? {
            download(&shard_name)?.ok_or_else(|| {
                let index_name = ShardIndex::FILE_NAME;
                create_error(format!("it has no {shard_name}, which {index_name} names"))
            })?;
        }
    }
    if !is_complete(&directory) {
        return Err(create_error(
            "the revision changed during the download; run the command again".into(),
        ));
    }
    Ok(directory)
}
