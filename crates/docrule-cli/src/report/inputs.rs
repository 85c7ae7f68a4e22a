//! Classification of a report's input files by their content.

use std::{
    collections::HashSet,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use docrule_data::{MAX_TEXT_BYTES, open_text};

use super::models::is_model_directory;

/// The input paths of a report, by type.
#[derive(Default)]
pub struct ReportInputs<'a> {
    pub extraction_paths: Vec<&'a Path>,
    pub predictions_path: Option<&'a Path>,
    pub corpus_path: Option<&'a Path>,
    pub rule_paths: Vec<&'a Path>,
    pub model_directories: Vec<&'a Path>,
}

enum InputType {
    Extractions,
    Predictions,
    Corpus,
    Rules,
    Model,
}

/// The lowercased JSON keys that identify a type of input, most specific first.
const IDENTIFYING_KEYS: [(&str, InputType); 7] = [
    ("vertexset", InputType::Corpus),
    ("h_idx", InputType::Predictions),
    ("entities", InputType::Extractions),
    ("sents", InputType::Corpus),
    ("doc_key", InputType::Corpus),
    ("rules", InputType::Rules),
    ("body", InputType::Rules),
];

impl<'a> ReportInputs<'a> {
    /// Detects the type of each of `paths`. `corpus_path` is the value of `--corpus`.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or has no recognized type, or if there is more than one
    /// corpus or more than one file of predictions.
    pub fn classify(paths: &'a [PathBuf], corpus_path: Option<&'a Path>) -> anyhow::Result<Self> {
        let mut inputs = Self {
            corpus_path,
            ..Self::default()
        };
        for path in paths {
            match detect_input_type(path)? {
                InputType::Extractions => inputs.extraction_paths.push(path),
                InputType::Predictions => {
                    set_unique_path(
                        &mut inputs.predictions_path,
                        path,
                        "predictions (see --raw)",
                    )?;
                }
                InputType::Corpus => set_unique_path(&mut inputs.corpus_path, path, "corpora")?,
                InputType::Rules => inputs.rule_paths.push(path),
                InputType::Model => inputs.model_directories.push(path),
            }
        }
        Ok(inputs)
    }
}

/// Stores `path` in `field`. Fails if that is already set, naming both paths as `type_name`.
fn set_unique_path<'a>(
    field: &mut Option<&'a Path>,
    path: &'a Path,
    type_name: &str,
) -> anyhow::Result<()> {
    if let Some(previous_path) = field.replace(path) {
        bail!(
            "{} and {} are both {type_name}; give one",
            previous_path.display(),
            path.display()
        );
    }
    Ok(())
}

/// Detects the type of the input at `path` without parsing it. The reader for that type reports any
/// syntax error later.
fn detect_input_type(path: &Path) -> anyhow::Result<InputType> {
    if is_model_directory(path) {
        return Ok(InputType::Model);
    }
    if path.is_dir() {
        return Ok(InputType::Corpus);
    }
    ensure!(
        path.is_file() || !path.exists(),
        "{} is a pipe; save it to a file",
        path.display()
    );
    let mut prefix_bytes = Vec::new();
    // An extraction's text precedes its other keys, so the prefix must be longer than any text.
    open_text(path)?
        .take(2 * MAX_TEXT_BYTES as u64)
        .read_to_end(&mut prefix_bytes)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let prefix = String::from_utf8_lossy(&prefix_bytes);
    let prefix = prefix.trim_start();
    ensure!(!prefix.is_empty(), "{} is empty", path.display());
    let has_pubtator_title = || prefix.contains("|t|") || prefix.contains("|T|");
    if prefix.starts_with(['[', '{']) {
        detect_json_type(prefix, path)
    } else if has_pubtator_title() {
        Ok(InputType::Corpus)
    } else {
        Ok(InputType::Rules)
    }
}

/// Detects the type of the JSON file at `path` by the most specific key in its `prefix`.
fn detect_json_type(prefix: &str, path: &Path) -> anyhow::Result<InputType> {
    let keys = collect_json_keys(prefix);
    let has_keys = |required_keys: [&str; 3]| required_keys.iter().all(|key| keys.contains(*key));
    // The metadata of an extraction may have any other key.
    if prefix.starts_with("{\"id\":") && has_keys(["text", "entities", "facts"]) {
        return Ok(InputType::Extractions);
    }
    // If changes were read as predictions, removed facts would be shown as accepted.
    ensure!(
        !has_keys(["h_idx", "action", "reasons"]),
        "{} contains changes; give it as --changes",
        path.display()
    );
    for (key, input_type) in IDENTIFYING_KEYS {
        if keys.contains(key) {
            return Ok(input_type);
        }
    }
    // A model that predicts no fact writes an empty array.
    ensure!(
        prefix.split_whitespace().collect::<String>() == "[]",
        "{} contains no extractions, predictions, corpus or rules",
        path.display()
    );
    Ok(InputType::Predictions)
}

/// Returns each quoted string in `json` that is followed by a colon, in lowercase. `json` may be
/// truncated or malformed.
fn collect_json_keys(json: &str) -> HashSet<String> {
    let segments = Vec::from_iter(json.split('"'));
    segments
        .array_windows()
        .filter(|[_, next_segment]| next_segment.trim_start().starts_with(':'))
        .map(|[key, _]| key.to_ascii_lowercase())
        .collect()
}
