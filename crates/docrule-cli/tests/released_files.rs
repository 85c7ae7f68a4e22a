//! Files that release 0.1.0 wrote still open, and give the output that it gave.
//!
//! `released/README.md` describes the fixtures.

use std::{fs, path::Path};

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// The largest difference between two numbers. f32 kernels round differently on each instruction set.
const TOLERANCE: f64 = 1e-3;

/// A temporary copy of `tests/released`, in which commands run.
struct ReleasedFiles(TempDir);

impl ReleasedFiles {
    fn copy() -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
        let directory = TempDir::new().unwrap();
        for entry in WalkDir::new(&source).min_depth(1) {
            let entry = entry.unwrap();
            let relative_path = entry.path().strip_prefix(&source).unwrap();
            let target = directory.path().join(relative_path);
            if entry.file_type().is_dir() {
                fs::create_dir(target).unwrap();
            } else {
                fs::copy(entry.path(), target).unwrap();
            }
        }
        Self(directory)
    }

    /// Runs `docrule` with whitespace-separated `arguments`, and returns its standard output.
    #[track_caller]
    fn run_command(&self, arguments: &str) -> String {
        let assertion = assert_cmd::Command::new(env!("CARGO_BIN_EXE_docrule"))
            .current_dir(self.0.path())
            .args(arguments.split_whitespace())
            .assert()
            .success();
        String::from_utf8(assertion.get_output().stdout.clone()).unwrap()
    }

    fn read_text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Asserts that the JSON or JSON Lines file `name` matches `expected/{name}`.
    #[track_caller]
    fn assert_output_matches(&self, name: &str) {
        let expected_text = self.read_text(&format!("expected/{name}"));
        assert_json_matches(
            &parse_json_values(&self.read_text(name)),
            &parse_json_values(&expected_text),
            name,
        );
    }
}

/// Parses a sequence of JSON values into one array.
fn parse_json_values(text: &str) -> Value {
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    values.map(Result::unwrap).collect()
}

/// Asserts that `actual` has every value of `expected`. A later release may add keys to an object.
#[track_caller]
fn assert_json_matches(actual: &Value, expected: &Value, location: &str) {
    match (actual, expected) {
        (Value::Number(actual), Value::Number(expected)) => {
            let difference = actual.as_f64().unwrap() - expected.as_f64().unwrap();
            assert!(
                difference.abs() <= TOLERANCE,
                "{location}: {actual}, expected {expected}"
            );
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "{location}: array length");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_json_matches(actual, expected, &format!("{location}[{index}]"));
            }
        }
        (Value::Object(_), Value::Object(expected)) => {
            for (key, expected) in expected {
                assert_json_matches(&actual[key], expected, &format!("{location}.{key}"));
            }
        }
        _ => assert_eq!(actual, expected, "{location}"),
    }
}

#[test]
fn rule_files_give_the_same_inferences_and_ranks() {
    let files = ReleasedFiles::copy();
    files.run_command(
        "infer models/beta-rules.json --facts expected/atlop-bcbr.json \
         --corpus inputs/test.json -o inferred.json",
    );
    files.assert_output_matches("inferred.json");

    let ranking = files.run_command(
        "rank models/graph-rules.json --train inputs/graph.tsv --test inputs/graph-test.tsv --json",
    );
    assert_json_matches(
        &parse_json_values(&ranking),
        &parse_json_values(&files.read_text("expected/ranking.json")),
        "ranking",
    );
}

#[test]
fn refiner_gives_the_same_predictions() {
    let files = ReleasedFiles::copy();
    files.run_command(
        "refine apply models/atlop-bcbr/refiner.json expected/atlop-bcbr.json \
         --corpus inputs/test.json -o refine-apply.json",
    );
    files.assert_output_matches("refine-apply.json");
}

#[test]
fn kbp_weights_select_the_same_inferences() {
    let files = ReleasedFiles::copy();
    let merged =
        files.run_command("kbp merge inputs/response.tsv --weights models/kbp-weights.json");
    assert_eq!(merged, files.read_text("expected/merged.tsv"));
}

#[cfg(feature = "neural")]
mod model_directories {
    use super::*;

    #[test]
    fn every_architecture_gives_the_same_scores() {
        let files = ReleasedFiles::copy();
        for model in ["atlop-bcbr", "dreeam-fusion", "gain-milr", "bilstm-logire"] {
            files.run_command(&format!(
                "predict models/{model} inputs/test.json --precision f32 --candidates 0.2 -o {model}.json"
            ));
            files.assert_output_matches(&format!("{model}.json"));
        }
    }

    #[test]
    fn prediction_defaults_to_the_training_precision() {
        let files = ReleasedFiles::copy();
        for (model, precision) in [("gain-milr", "int8"), ("bilstm-logire", "int16")] {
            let command = format!("predict models/{model} inputs/test.json");
            files.run_command(&format!("{command} -o default.json"));
            files.run_command(&format!(
                "{command} -o explicit.json --precision {precision}"
            ));
            let predictions = files.read_text("default.json");
            assert!(predictions.contains("born_in"), "{model}: {predictions}");
            assert_eq!(predictions, files.read_text("explicit.json"), "{model}");
        }
    }

    #[test]
    fn refinement_gives_the_same_predictions_and_explanations() {
        let files = ReleasedFiles::copy();
        files.run_command(
            "predict models/atlop-bcbr inputs/test.json -o refined.json --explain refiner-changes.jsonl",
        );
        files.assert_output_matches("refined.json");
        files.assert_output_matches("refiner-changes.jsonl");
    }

    #[test]
    fn mention_detector_gives_the_same_extractions() {
        let files = ReleasedFiles::copy();
        files.run_command("extract models/atlop-bcbr inputs/texts.jsonl -o extractions.jsonl");
        files.assert_output_matches("extractions.jsonl");
    }

    #[test]
    fn interrupted_run_resumes_to_the_same_model() {
        let files = ReleasedFiles::copy();
        files.run_command(
            "train --train inputs/train.json --dev inputs/dev.json -o models/interrupted --resume \
             --recipe tiny --epochs 10 --set scratch.width=16 --set scratch.layers=1 \
             --set scratch.heads=2 --set training.precision=f32 --set training.encoder_rate=3e-3 \
             --set training.head_rate=6e-3 --set refinement=none --set mentions.find=false",
        );
        files.run_command(
            "predict models/interrupted inputs/test.json --candidates 0.2 -o interrupted.json",
        );
        files.assert_output_matches("interrupted.json");
    }
}
