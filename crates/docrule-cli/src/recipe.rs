//! `docrule recipe`.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use docrule::recipe::{BUILT_IN_RECIPES, find_built_in};

/// Print a built-in recipe for `train`. The default recipe documents each key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule recipe tiny > custom.toml")]
pub struct RecipeArgs {
    /// The name of the recipe
    #[arg(
        default_value = BUILT_IN_RECIPES[0].name,
        ignore_case = true,
        value_parser = PossibleValuesParser::new(BUILT_IN_RECIPES.map(|recipe| recipe.name))
    )]
    name: String,
}

/// Prints the TOML text of the recipe.
pub fn run_recipe(args: RecipeArgs) -> anyhow::Result<()> {
    let text = find_built_in(&args.name).unwrap_or_default();
    Ok(io::stdout().write_all(text.as_bytes())?)
}
