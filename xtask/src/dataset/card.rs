//! A dataset's `dataset.toml`: its files, its published scores and its presets.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Context;
use docrule::{Architecture, Recipe};
use serde::Deserialize;

use crate::{files::resolve_repository_path, framework::Framework};

/// The ids of the datasets that have a card, which are their directories' names.
pub const DATASET_IDS: [&str; 7] = [
    "sample",
    "dwie",
    "docred",
    "re-docred",
    "cdr",
    "biored",
    "scierc",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatasetCard {
    pub name: String,
    pub default_preset: String,
    pub gpu_preset: String,
    /// The files by role, which is a split's name or `rules`. The sample has none.
    #[serde(default)]
    pub files: BTreeMap<String, DatasetFile>,
    /// Without a dev file, this many documents from the end of the training file are the dev split.
    #[serde(rename = "hold_out")]
    pub held_out_count: Option<usize>,
    /// `KEY=VALUE` overrides for every recipe.
    #[serde(default, rename = "changes")]
    pub overrides: Vec<String>,
    #[serde(default)]
    pub published: Vec<PublishedScores>,
    pub presets: BTreeMap<String, Preset>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatasetFile {
    pub name: String,
    /// Other names that a user's copy may have.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Whether the experiment runs without the file. An optional file is never downloaded.
    #[serde(default, rename = "optional")]
    pub is_optional: bool,
    /// The file's path on the mirror. Without one, the user supplies the file.
    #[serde(rename = "path")]
    pub mirror_path: Option<String>,
    /// The Git blob id that a download must have.
    #[serde(rename = "blob")]
    pub blob_id: Option<String>,
}

/// A paper's F1, Ign F1 and optionally Logic on each split, as percentages.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublishedScores {
    pub system: (Architecture, Framework),
    #[serde(default)]
    pub dev: Vec<f64>,
    pub test: Vec<f64>,
}

/// The size of an experiment.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    /// The recipe of each backbone that does not use the built-in recipe of its own name.
    #[serde(default)]
    recipes: BTreeMap<String, String>,
    #[serde(default, rename = "changes")]
    overrides: Vec<String>,
    /// The values of BCBR's λ to select from.
    #[serde(rename = "weights")]
    pub loss_weights: Vec<f64>,
    pub seeds: Vec<u32>,
    /// Keeps only this many of the shortest documents of train, dev and test.
    #[serde(rename = "documents")]
    pub document_counts: Option<[usize; 3]>,
    /// Takes all three splits from the file of this role, so that no other file is needed.
    #[serde(rename = "parts_of")]
    pub single_file_role: Option<String>,
    /// The time of an ATLOP epoch.
    pub epoch_seconds: EpochSeconds,
    pub best: Option<BestRecipe>,
    #[serde(rename = "full")]
    pub full_grid: Option<FullGrid>,
}

/// The estimated time of an epoch. A card writes it as `[cpu, gpu]`.
#[derive(Clone, Copy, Deserialize)]
pub struct EpochSeconds {
    /// Seconds on two CPU cores.
    cpu: f64,
    /// Seconds on an H100.
    gpu: f64,
}

/// The changes that `--full` makes to a preset, so that the whole grid is feasible on its hardware.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FullGrid {
    /// The backbones whose recipes get `overrides`.
    pub backbones: Vec<Architecture>,
    #[serde(rename = "changes")]
    pub overrides: Vec<String>,
    #[serde(rename = "weights")]
    pub loss_weights: Vec<f64>,
    /// The mean time of an epoch over the grid.
    pub epoch_seconds: EpochSeconds,
}

/// docrule's most accurate recipe for a preset, which gives the last rows of the tables.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BestRecipe {
    recipe: String,
    #[serde(default, rename = "changes")]
    overrides: Vec<String>,
    pub epoch_seconds: EpochSeconds,
}

impl DatasetCard {
    pub fn get_path(dataset_id: &str) -> PathBuf {
        resolve_repository_path("datasets")
            .join(dataset_id)
            .join("dataset.toml")
    }

    pub fn read(dataset_id: &str) -> anyhow::Result<Self> {
        let path = Self::get_path(dataset_id);
        toml::from_str(&docrule_data::read_text(&path)?).with_context(|| path.display().to_string())
    }

    /// Loads the recipe that `preset` has for `backbone`, with `user_overrides` applied last.
    pub fn load_recipe(
        &self,
        preset: &Preset,
        backbone: Architecture,
        user_overrides: &[String],
    ) -> anyhow::Result<Recipe> {
        let backbone_name = backbone.to_string().to_lowercase();
        // Each framework sets its own method later. A card's rule settings are rejected without one.
        let base_overrides = [
            format!("backbone={backbone_name}"),
            "logic.method=bcbr".to_owned(),
        ];
        let overrides = [
            &base_overrides,
            &self.overrides[..],
            &preset.overrides,
            user_overrides,
        ]
        .concat();
        let recipe_name = preset.recipes.get(&backbone_name).unwrap_or(&backbone_name);
        Ok(docrule::recipe::load(recipe_name, &overrides)?)
    }
}

impl BestRecipe {
    /// Loads the recipe, with `user_overrides` applied last.
    pub fn load_recipe(&self, user_overrides: &[String]) -> anyhow::Result<Recipe> {
        let overrides = [&self.overrides[..], user_overrides].concat();
        Ok(docrule::recipe::load(&self.recipe, &overrides)?)
    }
}

impl EpochSeconds {
    pub fn estimate_seconds(self, epoch_count: usize, is_on_gpu: bool) -> f64 {
        epoch_count as f64 * if is_on_gpu { self.gpu } else { self.cpu }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_has_valid_recipes() {
        for dataset_id in DATASET_IDS {
            let card = DatasetCard::read(dataset_id).unwrap();
            assert!(card.presets.contains_key(&card.default_preset));
            assert!(card.presets.contains_key(&card.gpu_preset));
            for preset in card.presets.values() {
                for backbone in Architecture::ALL {
                    let recipe = card.load_recipe(preset, backbone, &[]).unwrap();
                    assert_eq!(recipe.backbone, backbone);
                }
                if let Some(grid) = &preset.full_grid {
                    card.load_recipe(preset, grid.backbones[0], &grid.overrides)
                        .unwrap();
                }
                if let Some(best) = &preset.best {
                    best.load_recipe(&[]).unwrap();
                }
            }
        }
    }
}
