//! Recipes: their settings, the built-in ones, and loading from TOML with overrides.

mod loading;
mod schema;
mod validation;

pub use loading::{BUILT_IN_RECIPES, BuiltInRecipe, find_built_in, load};
pub use schema::{
    ClassificationLoss, EvidenceSettings, LogicMethod, LogicSettings, LossReduction,
    MentionSettings, MilrSettings, Recipe, Refinement, TrainingSettings,
};
