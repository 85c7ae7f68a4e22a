//! The initial backbone and the rules of a recipe.

use std::path::Path;

use candle_core::Device;
use docrule_backbone::{Architecture, Backbone, EncoderInit, PretrainedEncoder, WordVectors};
use docrule_data::Document;
use docrule_pipeline::{load_backbone, resolve_encoder_directory};
use docrule_rules::RuleSet;

use crate::{
    error::Error,
    event::{Event, Observer},
    recipe::{LogicMethod, Recipe},
};

/// Returns the backbone that `recipe` starts from, and downloads its encoder if necessary. A new
/// backbone takes its relations and entity types from the `train` documents.
///
/// # Errors
/// Fails if the encoder or the initial model cannot be loaded, or does not match the recipe.
pub fn create_initial_backbone(
    recipe: &Recipe,
    train: &[Document],
    device: &Device,
    observer: Observer,
) -> Result<Backbone, Error> {
    if let Some(model_directory) = &recipe.initial_model {
        let backbone = load_backbone(model_directory, device)?;
        let architecture = backbone.config().architecture;
        if architecture != recipe.backbone {
            let cause = format!(
                "is {architecture}, and the recipe is for {}",
                recipe.backbone
            );
            return Err(Error::file(model_directory, cause));
        }
        return Ok(backbone);
    }
    let encoder_init = load_encoder(recipe, observer)?;
    let settings = recipe.model.clone();
    Ok(Backbone::new(
        recipe.backbone,
        settings,
        encoder_init,
        train,
        recipe.seed,
        device,
    )?)
}

fn load_encoder(recipe: &Recipe, observer: Observer) -> Result<EncoderInit, Error> {
    if recipe.encoder == "scratch" {
        return Ok(EncoderInit::Scratch(recipe.scratch));
    }
    if recipe.backbone == Architecture::Bilstm {
        let path = Path::new(&recipe.encoder);
        if !path.is_file() {
            let cause = "is not a file; the BiLSTM's encoder is a text file of word vectors, or \"scratch\"";
            return Err(Error::file(path, cause));
        }
        return Ok(EncoderInit::WordVectors(Box::new(WordVectors::read(path)?)));
    }
    let directory = resolve_encoder_directory(&recipe.encoder, &mut |download| {
        observer(Event::Download(download))
    })?;
    Ok(EncoderInit::Pretrained(Box::new(PretrainedEncoder::read(
        &directory,
    )?)))
}

/// Returns the rules of the rule loss, read from the recipe's file or mined from the `train` documents,
/// or `None` if `recipe` has no rule loss.
///
/// # Errors
/// Fails if the rule file cannot be read, or if mining fails.
pub fn prepare_rules(recipe: &Recipe, train: &[Document]) -> Result<Option<RuleSet>, Error> {
    let logic = &recipe.logic;
    let rules = match logic.method {
        LogicMethod::None | LogicMethod::Logire => return Ok(None),
        _ if let Some(path) = &logic.rules_file => RuleSet::read(path)?,
        LogicMethod::Bcbr => docrule_miner::mine(train, &logic.miner)?,
        LogicMethod::Milr => docrule_miner::mine_paths(train, logic.milr.min_confidence)?,
    };
    Ok(Some(rules))
}
