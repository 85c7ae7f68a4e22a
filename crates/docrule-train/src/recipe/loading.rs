//! Builds a recipe from layers: the default recipe, a built-in recipe or a file, and overrides.

use std::path::Path;

use docrule_data::number;
use toml::{Table, Value};

use super::schema::{LogicMethod, Recipe};
use crate::error::Error;

/// A recipe that is compiled into the library.
#[derive(Clone, Copy, Debug)]
pub struct BuiltInRecipe {
    /// The name by which [`load`] finds it.
    pub name: &'static str,
    /// Its TOML text, with comments.
    pub text: &'static str,
}

macro_rules! include_recipe {
    ($name:literal) => {
        BuiltInRecipe {
            name: $name,
            text: include_str!(concat!("../../recipes/", $name, ".toml")),
        }
    };
}

/// The base of every recipe, and the only one that sets all required keys.
const DEFAULT_RECIPE: BuiltInRecipe = include_recipe!("default");

/// All built-in recipes. The first is the default, and each other one lists only its differences.
pub const BUILT_IN_RECIPES: [BuiltInRecipe; 12] = [
    DEFAULT_RECIPE,
    include_recipe!("atlop"),
    include_recipe!("dreeam"),
    include_recipe!("gain"),
    include_recipe!("gain-refined"),
    include_recipe!("pair-grid"),
    include_recipe!("bilstm"),
    include_recipe!("gpu"),
    include_recipe!("paper"),
    include_recipe!("paper-gain"),
    include_recipe!("paper-bilstm"),
    include_recipe!("tiny"),
];

/// The keys whose values are paths, and therefore keep their letter case.
const PATH_KEYS: [&str; 4] = ["encoder", "start", "rules", "teacher"];

/// Returns the TOML text of the built-in recipe called `name`, in any letter case.
pub fn find_built_in(name: &str) -> Option<&'static str> {
    let mut recipes = BUILT_IN_RECIPES.into_iter();
    let recipe = recipes.find(|recipe| recipe.name.eq_ignore_ascii_case(name))?;
    Some(recipe.text)
}

/// Loads a built-in recipe or a TOML file, and applies `overrides` such as `training.epochs=3` in order.
///
/// # Errors
/// Fails if `name_or_file` is neither, if a key or a type is wrong, or if the final recipe has a value
/// out of range. The message names the file or the override at fault.
pub fn load(name_or_file: &str, overrides: &[impl AsRef<str>]) -> Result<Recipe, Error> {
    let path = Path::new(name_or_file);
    // A file takes precedence over a built-in recipe whose name differs from it in letter case.
    let is_exact_name = BUILT_IN_RECIPES
        .iter()
        .any(|recipe| recipe.name == name_or_file);
    let built_in_text = find_built_in(name_or_file).filter(|_| is_exact_name || !path.is_file());
    let text = match built_in_text {
        Some(text) => text.to_owned(),
        None if path.exists() => docrule_data::read_text(path)?,
        None => {
            let names = BUILT_IN_RECIPES.map(|recipe| recipe.name).join(", ");
            let cause = format!("neither a file nor a built-in recipe ({names})");
            return Err(create_error(name_or_file, cause));
        }
    };

    let mut builder = RecipeBuilder::new()?;
    let base_layer = builder.add_layer(name_or_file, &text)?;
    let mut override_layer = Table::new();
    for assignment in overrides.iter().map(AsRef::as_ref) {
        let layer = builder.add_layer(assignment, &convert_to_toml(assignment)?)?;
        merge_tables(&mut override_layer, layer);
    }
    let recipe = builder.build()?;

    // A user who sets keys of the rule loss and leaves it disabled has most likely forgotten the method.
    let file_logic = base_layer.get("logic").filter(|_| built_in_text.is_none());
    if let Some(user_logic) = override_layer.get("logic").or(file_logic)
        && user_logic.get("method").is_none()
        && recipe.logic.method == LogicMethod::None
    {
        return Err(Error::RuleLossDisabled);
    }
    Ok(recipe)
}

/// Converts `KEY=VALUE` to a line of TOML.
fn convert_to_toml(assignment: &str) -> Result<String, Error> {
    let Some((key, value)) = assignment.split_once('=') else {
        return Err(create_error(assignment, "expected KEY=VALUE"));
    };
    // A shell strips the quotes that TOML requires around a string.
    let value = value.trim();
    let value = value.parse().unwrap_or_else(|_| Value::from(value));
    Ok(format!("{key} = {value}"))
}

/// Merges layers of settings, and tracks which layer made the result invalid.
struct RecipeBuilder {
    /// The merged layers.
    table: Table,
    /// The deserialized `table`.
    recipe: Recipe,
    /// An example value for every key, which gives the key's type.
    example_values: Table,
    /// The current validation error. A later layer may resolve it.
    violation: Option<Violation>,
}

struct Violation {
    /// The name of the layer that introduced it.
    origin: String,
    cause: String,
}

impl RecipeBuilder {
    /// Starts from the default recipe.
    fn new() -> Result<Self, Error> {
        let BuiltInRecipe { name, text } = DEFAULT_RECIPE;
        let table: Table = text.parse().map_err(|cause| create_error(name, cause))?;
        // These are the keys that a serialized recipe may omit.
        let mut example_values = toml::toml! {
            model.side_width = 1
            model.grid_width = 1
            model.grid_layers = 1
            training.average = "pairs"
            training.frozen_layers = 1
            logic.miner.reverse = true
            logic.miner.min_confidence = 0.5
        };
        let recipe = deserialize_recipe(name, &table, &mut example_values)?;
        Ok(Self {
            table,
            recipe,
            example_values,
            violation: None,
        })
    }

    /// Merges the TOML `text` into the recipe, and returns its normalized table.
    fn add_layer(&mut self, origin: &str, text: &str) -> Result<Table, Error> {
        let layer = text.parse().map_err(|cause| create_error(origin, cause))?;
        let layer = normalize_table(layer, &self.example_values)
            .map_err(|cause| create_error(origin, cause))?;
        merge_tables(&mut self.table, layer.clone());
        self.recipe = deserialize_recipe(origin, &self.table, &mut self.example_values)?;

        let cause = self.recipe.validate().err().map(|error| error.to_string());
        if cause.as_ref() != self.violation.as_ref().map(|violation| &violation.cause) {
            self.violation = cause.map(|cause| Violation {
                origin: origin.to_owned(),
                cause,
            });
        }
        Ok(layer)
    }

    fn build(self) -> Result<Recipe, Error> {
        match self.violation {
            Some(Violation { origin, cause }) => Err(create_error(&origin, cause)),
            None => Ok(self.recipe),
        }
    }
}

/// Deserializes `table`, and adds every value of the resulting recipe to `example_values`.
fn deserialize_recipe(
    origin: &str,
    table: &Table,
    example_values: &mut Table,
) -> Result<Recipe, Error> {
    let recipe: Recipe = table
        .clone()
        .try_into()
        .map_err(|cause| create_error(origin, cause))?;
    let values = Table::try_from(&recipe).map_err(|cause| create_error(origin, cause))?;
    merge_tables(example_values, values);
    Ok(recipe)
}

/// Lowercases the keys and enumeration values of `layer`, and converts values such as `"5"`, `5.0` and
/// `"0,5"` to the type that `example_values` has at the same key.
fn normalize_table(layer: Table, example_values: &Table) -> Result<Table, String> {
    let mut normalized = Table::new();
    for (key, value) in layer {
        let key = key.to_lowercase();
        let value = match (example_values.get(&key), value) {
            (Some(Value::Table(examples)), Value::Table(table)) => {
                normalize_table(table, examples)?.into()
            }
            (Some(Value::String(_)), Value::String(text)) if !PATH_KEYS.contains(&key.as_str()) => {
                text.to_lowercase().into()
            }
            (Some(Value::Array(examples)), Value::Array(items))
                if let Some(example) = examples.first() =>
            {
                Value::Array(
                    items
                        .into_iter()
                        .map(|item| coerce_value(item, example))
                        .collect(),
                )
            }
            (Some(Value::String(_)) | None, value) => value,
            (Some(example), value) => coerce_value(value, example),
        };
        if normalized.insert(key.clone(), value).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Ok(normalized)
}

/// Converts `value` to the type of `example`. A value that cannot be converted is returned unchanged,
/// so that deserialization reports it with its key.
fn coerce_value(value: Value, example: &Value) -> Value {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_lowercase);
    let converted = match example {
        Value::Integer(_) => {
            number::parse_integer(&text).and_then(|integer| Value::try_from(integer).ok())
        }
        Value::Float(_) => number::parse_float(&text).map(Value::Float),
        Value::Boolean(_) => text.parse().ok().map(Value::Boolean),
        _ => None,
    };
    converted.unwrap_or(value)
}

/// Merges `layer` into `base` recursively. The values of `layer` take precedence.
fn merge_tables(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge_tables(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn create_error(origin: &str, cause: impl ToString) -> Error {
    Error::Recipe {
        origin: origin.to_owned(),
        cause: cause.to_string().trim_end().to_owned(),
    }
}
