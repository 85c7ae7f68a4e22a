//! Converts a checkpoint of the published ATLOP or DREEAM implementation to docrule's layout.

use std::{collections::BTreeMap, path::Path};

use docrule_data::Vocabulary;

use super::{
    pickle::read_state_dictionary,
    pretrained::PretrainedConfig,
    tensors::{TensorMap, read_tensors, take_tensor},
};
use crate::{
    architecture::Architecture,
    config::{BackboneConfig, BackboneSettings},
    error::Error,
    tokenization::Tokenizer,
};

/// The window size of the published implementations, in tokens.
const PUBLISHED_WINDOW_SIZE: usize = 512;

/// The maximum number of relations that the published implementations predict for one pair.
const PUBLISHED_MAX_LABELS: usize = 4;

/// The inputs of [`Backbone::import`](crate::Backbone::import).
#[derive(Clone, Copy, Debug)]
pub struct ImportPaths<'a> {
    /// The PyTorch state dictionary, as `torch.save` wrote it or as a `.safetensors` file.
    pub checkpoint_file: &'a Path,
    /// The directory with the encoder's `config.json` and tokenizer, which a checkpoint lacks.
    pub encoder_directory: &'a Path,
    /// The `rel2id.json` file, which maps each relation to its class index.
    pub relations_file: &'a Path,
}

/// A published checkpoint, converted to docrule's configuration and tensor names.
pub(crate) struct ImportedCheckpoint {
    pub config: BackboneConfig,
    pub tokenizer: Tokenizer,
    pub weights: TensorMap,
}

/// The sizes of the bilinear classifier, which are inferred from the shapes of its tensors.
struct BilinearSizes {
    input_size: usize,
    block_size: usize,
}

impl ImportedCheckpoint {
    pub fn read(architecture: Architecture, paths: &ImportPaths) -> Result<Self, Error> {
        if !matches!(architecture, Architecture::Atlop | Architecture::Dreeam) {
            return Err(Error::Setting(format!(
                "ATLOP and DREEAM can be imported, but not {architecture}"
            )));
        }
        let checkpoint_file = paths.checkpoint_file;
        let encoder_config = PretrainedConfig::read(&paths.encoder_directory.join("config.json"))?;
        let relations = read_relations(paths.relations_file)?;
        let tensors = if checkpoint_file.extension() == Some("safetensors".as_ref()) {
            read_tensors(checkpoint_file)?
        } else {
            read_state_dictionary(checkpoint_file)?
        };

        let mut encoder_tensors = TensorMap::new();
        let mut head_tensors = TensorMap::new();
        for (name, tensor) in tensors {
            // Multi-GPU training prefixes every name with `module.`.
            let name = name.trim_start_matches("module.");
            match name.strip_prefix("model.") {
                Some(encoder_name) => encoder_tensors.insert(encoder_name.to_owned(), tensor),
                None => head_tensors.insert(name.to_owned(), tensor),
            };
        }
        let create_checkpoint_error = |cause| Error::for_file(checkpoint_file, cause);
        let mut weights = encoder_config
            .convert_weights(encoder_tensors)
            .map_err(create_checkpoint_error)?;
        let encoder = encoder_config.to_spec();
        let bilinear = move_head_weights(&mut head_tensors, &mut weights, encoder.hidden_size())
            .map_err(create_checkpoint_error)?;
        if let Some(name) = head_tensors.keys().min() {
            let cause = format!("it has the tensor {name}, which is not part of {architecture}");
            return Err(Error::for_file(checkpoint_file, cause));
        }

        let settings = BackboneSettings {
            window_size: encoder.max_window_size().min(PUBLISHED_WINDOW_SIZE),
            bilinear_block_size: bilinear.block_size,
            max_labels: PUBLISHED_MAX_LABELS,
            bilinear_input_size: Some(bilinear.input_size),
            published_windows: true,
            ..BackboneSettings::default()
        };
        Ok(Self {
            config: BackboneConfig {
                architecture,
                encoder,
                settings,
                relations,
                entity_types: Vocabulary::default(),
            },
            tokenizer: Tokenizer::from_directory(paths.encoder_directory)?,
            weights,
        })
    }
}

/// Moves the head's tensors from `source` to `destination`, under docrule's names. The published
/// extractors take `[entity; context]`, and each is split into an entity and a context layer.
fn move_head_weights(
    source: &mut TensorMap,
    destination: &mut TensorMap,
    hidden_size: usize,
) -> Result<BilinearSizes, Error> {
    let mut input_size = 0;
    for (extractor, role) in [("head_extractor", "subject"), ("tail_extractor", "object")] {
        let weight = take_tensor(source, &format!("{extractor}.weight"))?;
        let bias = take_tensor(source, &format!("{extractor}.bias"))?;
        input_size = bias.dims1()?;
        if weight.dims() != [input_size, 2 * hidden_size] {
            return Err(Error::Weights(format!(
                "{extractor} is not for an encoder with hidden size {hidden_size}"
            )));
        }
        let entity_weight = weight.narrow(1, 0, hidden_size)?.contiguous()?;
        let context_weight = weight.narrow(1, hidden_size, hidden_size)?.contiguous()?;
        destination.insert(format!("head.{role}_context.weight"), context_weight);
        destination.insert(format!("head.{role}_context.bias"), bias.zeros_like()?);
        destination.insert(format!("head.{role}.weight"), entity_weight);
        destination.insert(format!("head.{role}.bias"), bias);
    }
    let weight = take_tensor(source, "bilinear.weight")?;
    let bias = take_tensor(source, "bilinear.bias")?;
    let block_size = weight.dim(1)? / input_size.max(1);
    destination.insert("head.bilinear.weight".to_owned(), weight);
    destination.insert("head.bilinear.bias".to_owned(), bias);
    Ok(BilinearSizes {
        input_size,
        block_size,
    })
}

/// Reads the relations of a `rel2id.json` file in the order of their ids. Id 0, which means no
/// relation, is omitted.
fn read_relations(path: &Path) -> Result<Vocabulary, Error> {
    let ids_by_name: BTreeMap<String, usize> =
        serde_json::from_str(&docrule_data::read_text(path)?).map_err(|cause| {
            Error::for_file(path, format!("not a map from relations to ids: {cause}"))
        })?;
    let names_by_id: BTreeMap<_, _> = ids_by_name.iter().map(|(name, &id)| (id, name)).collect();
    if !names_by_id.keys().copied().eq(0..ids_by_name.len()) {
        let cause = "its ids are not distinct consecutive integers from 0";
        return Err(Error::for_file(path, cause));
    }
    Ok(names_by_id.values().skip(1).collect())
}
