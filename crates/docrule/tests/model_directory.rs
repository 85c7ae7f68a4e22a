//! Model directories whose files were corrupted, edited, or taken from another model.

mod common;

use std::{fs, path::Path};

use common::{
    TestRun, assert_error_contains, load_pipeline, predict_candidates, read_files, replace_in_file,
};
use docrule::{
    Device, Existing, LoadOptions, Model, Pipeline, PipelineError, Precision,
    data::RawText,
    list_model_files,
    pipeline::{ComponentKind, Manifest},
    sample,
};
use serde_json::{Value, json};

const CHECKSUM_ERROR: &str = "does not match its checksum in manifest.json";

fn create_run(overrides: &[&str]) -> TestRun {
    let base = [
        "training.epochs=3",
        "scratch.width=16",
        "scratch.layers=1",
        "mentions.epochs=1",
    ];
    TestRun::new(40, 12, &base).with_overrides(overrides)
}

fn predict_and_extract(directory: &Path) -> Result<(), PipelineError> {
    let model = Model::load(directory, &Device::Cpu)?;
    model.predict_all(&sample::generate(3, 1))?;
    model.extract(&RawText::new(
        "note",
        "Ada was born in Kelby. Kelby lies in Westmark.",
    ))?;
    Ok(())
}

/// Appends the JSON pointer of every value in `value`, except for the later items of lists and large maps.
fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().take(2).enumerate() {
                collect_pointers(item, format!("{pointer}/{index}"), pointers);
            }
        }
        Value::Object(entries) => {
            let entry_count = if entries.len() > 16 { 2 } else { 16 };
            for (key, item) in entries.iter().take(entry_count) {
                collect_pointers(item, format!("{pointer}/{key}"), pointers);
            }
        }
        _ => {}
    }
    pointers.push(pointer);
}

/// Edits one value of the JSON file `name` at a time, uses the model, and returns the number of errors.
fn count_rejected_edits(directory: &Path, name: &str) -> usize {
    let path = directory.join(name);
    let original = fs::read(&path).unwrap();
    let value: Value = serde_json::from_slice(&original).unwrap();
    let mut pointers = Vec::new();
    collect_pointers(&value, String::new(), &mut pointers);
    let mut rejected_count = 0;
    for pointer in &pointers {
        let replacements = match value.pointer(pointer) {
            Some(Value::Number(_)) => vec![json!(0), json!(1), json!(-1), json!(u32::MAX)],
            Some(Value::Array(items)) => vec![json!([]), json!([&items[..], items].concat())],
            Some(Value::String(_)) => vec![json!("")],
            Some(Value::Bool(flag)) => vec![json!(!flag)],
            _ => Vec::new(),
        };
        for replacement in replacements {
            println!("editing {name} at {pointer}");
            let mut edited = value.clone();
            *edited.pointer_mut(pointer).unwrap() = replacement;
            fs::write(&path, edited.to_string()).unwrap();
            rejected_count += usize::from(predict_and_extract(directory).is_err());
        }
    }
    fs::write(&path, original).unwrap();
    rejected_count
}

/// Truncates each file of the model in turn, except for `unread_names`, and checks that the error names it.
fn assert_truncation_is_detected(directory: &Path, unread_names: &[&str]) {
    let mut files = read_files(directory);
    files.retain(|name, _| name != ".lock" && !unread_names.contains(&name.as_str()));
    assert!(files.len() >= 6, "{:?}", files.keys());
    for (name, content) in files {
        fs::write(directory.join(&name), &content[..content.len() / 2]).unwrap();
        assert_error_contains(predict_and_extract(directory), &name);
        fs::write(directory.join(&name), content).unwrap();
    }
}

#[test]
fn no_edit_of_a_model_causes_a_panic() {
    let mut rejected_count = 0;
    for overrides in [
        [
            "backbone=dreeam",
            "logic.method=milr",
            "model.type_prior=true",
        ],
        ["backbone=gain", "logic.method=logire", "refinement=none"],
        ["backbone=bilstm", "logic.method=none", "refinement=none"],
    ] {
        println!("{overrides:?}");
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        create_run(&overrides).run(directory).unwrap();
        predict_and_extract(directory).unwrap();
        assert_truncation_is_detected(directory, &["rules.json", "training.json"]);
        assert!(count_rejected_edits(directory, "manifest.json") > 5);

        // Without checksums, each edit reaches the code that parses and uses its file.
        fs::remove_file(directory.join("manifest.json")).unwrap();
        assert_truncation_is_detected(directory, &["rules.json"]);
        for kind in ComponentKind::ALL
            .into_iter()
            .filter(|kind| kind.is_stored_in(directory))
        {
            rejected_count += count_rejected_edits(directory, kind.marker_file_name());
        }
    }
    assert!(rejected_count > 100, "{rejected_count}");
}

#[test]
fn manifest_describes_the_model_and_replaces_the_history() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    create_run(&["logic.method=milr", "training.precision=int16"])
        .run(directory)
        .unwrap();
    let manifest = Manifest::read(directory).unwrap();
    assert_eq!(manifest.precision, Precision::Int16);
    assert_eq!(manifest.unfinished_run, None);
    assert_eq!(
        Vec::from_iter(manifest.components.iter().map(|entry| entry.kind)),
        [
            ComponentKind::Backbone,
            ComponentKind::MentionDetector,
            ComponentKind::Milr,
            ComponentKind::Refiner
        ]
    );
    for entry in &manifest.components {
        assert_eq!(entry.checksums.len(), entry.kind.file_names().len());
    }

    let documents = sample::generate(3, 2);
    let expected = predict_candidates(&load_pipeline(directory), &documents);
    let assert_model_is_unchanged = || {
        let files = read_files(directory);
        let pipeline = load_pipeline(directory);
        assert_eq!(pipeline.precision(), Precision::Int16);
        assert_eq!(pipeline.components().len(), 3);
        assert_eq!(predict_candidates(&pipeline, &documents), expected);
        assert!(
            read_files(directory) == files,
            "loading wrote to the directory"
        );
    };
    fs::remove_file(directory.join("manifest.json")).unwrap();
    assert_model_is_unchanged();

    manifest.write(directory).unwrap();
    fs::write(directory.join("training.json"), "not JSON").unwrap();
    assert_model_is_unchanged();

    replace_in_file(
        &directory.join("manifest.json"),
        "\"format\": 1",
        "\"format\": 2",
    );
    assert_error_contains(
        Pipeline::load(directory, &Device::Cpu),
        "manifest.json: it has format 2",
    );
}

#[test]
fn checksums_cover_exactly_the_loaded_files() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let run = create_run(&["logic.method=milr", "refinement=none"]);
    run.run(directory).unwrap();
    let load_without_detector = || {
        let options = LoadOptions {
            load_mention_detector: false,
            ..LoadOptions::default()
        };
        Pipeline::load_with_options(directory, &Device::Cpu, &options)
    };
    for name in [
        "model.safetensors",
        "model.json",
        "milr.json",
        "mentions.json",
        "mentions.safetensors",
    ] {
        let path = directory.join(name);
        let original = fs::read(&path).unwrap();
        // Neither change keeps the file from parsing.
        let mut changed = original.clone();
        if name.ends_with(".json") {
            changed.insert(1, b' ');
        } else {
            changed[original.len() - 4] ^= 1;
        }
        fs::write(&path, changed).unwrap();
        // Resuming a finished run rewrites the manifest, and must not adopt the changed file.
        run.with_existing(Existing::Resume).run(directory).unwrap();
        assert_error_contains(
            Pipeline::load(directory, &Device::Cpu),
            &format!("{name}: {CHECKSUM_ERROR}"),
        );
        assert_eq!(
            load_without_detector().is_ok(),
            name.starts_with("mentions"),
            "{name}"
        );
        fs::write(&path, original).unwrap();
    }

    fs::remove_file(directory.join("milr.json")).unwrap();
    assert_error_contains(load_without_detector(), "milr.json: is missing");
    run.with_existing(Existing::Resume).run(directory).unwrap();
    assert!(load_pipeline(directory).has_component(ComponentKind::Milr));
}

#[test]
fn user_may_add_replace_or_delete_the_refiner_and_delete_the_detector() {
    let root = tempfile::tempdir().unwrap();
    let refined = root.path().join("refined");
    let unrefined = root.path().join("unrefined");
    create_run(&[]).run(&refined).unwrap();
    create_run(&["refinement=none"]).run(&unrefined).unwrap();
    assert!(load_pipeline(&unrefined).refiner().is_none());

    let identity_refiner = r#"{"format": 1, "changes_nothing": true, "note": "the user's own"}"#;
    for directory in [&refined, &unrefined] {
        fs::write(directory.join("refiner.json"), identity_refiner).unwrap();
        assert!(load_pipeline(directory).refiner().unwrap().is_identity());
    }

    assert!(load_pipeline(&refined).has_mention_detector());
    for name in ["refiner.json", "mentions.json", "mentions.safetensors"] {
        fs::remove_file(refined.join(name)).unwrap();
    }
    assert!(load_pipeline(&refined).components().is_empty());
}

#[test]
fn files_of_another_model_are_rejected() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("model");
    let other_directory = root.path().join("other");
    create_run(&["refinement=none"]).run(&directory).unwrap();
    create_run(&["refinement=none", "backbone=bilstm"])
        .run(&other_directory)
        .unwrap();
    let assert_file_is_rejected = |name: &str, expected: &str| {
        let original = fs::read(directory.join(name)).unwrap();
        fs::copy(other_directory.join(name), directory.join(name)).unwrap();
        assert_error_contains(predict_and_extract(&directory), expected);
        fs::write(directory.join(name), original).unwrap();
    };
    assert_file_is_rejected("tokenizer.json", "another vocabulary");
    assert_file_is_rejected("model.safetensors", CHECKSUM_ERROR);
    assert_file_is_rejected("mentions.safetensors", CHECKSUM_ERROR);

    fs::remove_file(directory.join("manifest.json")).unwrap();
    assert_file_is_rejected("tokenizer.json", "another vocabulary");
    assert_file_is_rejected("model.safetensors", "do not match");
    assert_file_is_rejected("mentions.safetensors", "do not match");

    replace_in_file(&directory.join("model.json"), "leads", "heads");
    let initial_model = format!("start={}", directory.display());
    let result = create_run(&[&initial_model, "logic.method=none"]).run(&root.path().join("next"));
    assert_error_contains(result, "\"leads\", which the initial model does not have");
}

#[test]
#[cfg(unix)]
fn no_symlink_is_followed_out_of_a_model_directory() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("model");
    let outside_path = root.path().join("outside");
    let run = create_run(&[]);
    run.run(&directory).unwrap();
    for path in list_model_files(&directory)
        .into_iter()
        .chain([directory.join(".lock")])
    {
        // For a file that the model lacks the link dangles, and a write through it would create the file.
        let was_moved = fs::rename(&path, &outside_path).is_ok();
        let outside_content = fs::read(&outside_path).ok();
        symlink(&outside_path, &path).unwrap();
        let expected = "not a file inside its directory";
        assert_error_contains(
            run.with_existing(Existing::Resume).run(&directory),
            expected,
        );
        assert_error_contains(
            run.with_existing(Existing::Overwrite).run(&directory),
            expected,
        );
        assert_error_contains(predict_and_extract(&directory), expected);
        assert!(fs::read(&outside_path).ok() == outside_content);
        fs::remove_file(&path).unwrap();
        if was_moved {
            fs::rename(&outside_path, &path).unwrap();
        }
    }
    let linked_directory = root.path().join("linked");
    symlink(&directory, &linked_directory).unwrap();
    fs::rename(directory.join("model.json"), directory.join("inner")).unwrap();
    symlink("inner", directory.join("model.json")).unwrap();
    predict_and_extract(&linked_directory).unwrap();
}

#[test]
fn partial_import_does_not_block_its_directory() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let run = create_run(&["refinement=none"]);
    fs::write(directory.join("model.safetensors"), "the user's own").unwrap();
    assert_error_contains(
        run.with_existing(Existing::Overwrite).run(directory),
        "holds other files",
    );
    fs::write(directory.join(".lock"), "").unwrap();
    run.run(directory).unwrap();
}
