//! Training, storing and reloading models on each family of pretrained encoders.
#![cfg(feature = "neural")]

mod fixtures;
mod sandbox;

use std::path::{Path, PathBuf};

use docrule_backbone::{PretrainedEncoder, read_tensors};
use sandbox::Sandbox;

fn get_encoder_directory(model_type: &str) -> PathBuf {
    let crate_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    crate_directory
        .join("../docrule-backbone/tests/transformers")
        .join(model_type)
}

/// Trains `backbone` into `model`, on the tiny checkpoint of `model_type`, and checks that the loss
/// decreases and that the reloaded model reproduces the dev scores of training.
fn assert_trains_and_reloads(model_type: &str, backbone: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fixtures::write_synthetic_splits(&sandbox.path("."), 20);
    let encoder_directory = get_encoder_directory(model_type);
    let command_line = format!(
        "train --train train.json --dev dev.json -o model --recipe tiny --epochs 3 \
         --set backbone={backbone} --set model.window=100 --set model.grid_width=16 \
         --set training.loss=binary --set logic.method=none --set refinement=none \
         --set mentions.epochs=1 {flags}"
    );
    let mut arguments: Vec<_> = command_line.split_whitespace().collect();
    arguments.extend(["--encoder", encoder_directory.to_str().unwrap()]);
    let summary = sandbox.run(&arguments).stdout;
    let history = sandbox.read_json("model/training.json");
    let get_loss = |index: usize| history["epochs"][index]["loss"].as_f64().unwrap();
    assert!(get_loss(2) < get_loss(0));

    sandbox.run("predict model dev.json -o out.json --raw");
    assert!(sandbox.read_json("out.json")[0].is_object());
    let scores = sandbox
        .run("eval out.json --gold dev.json --train train.json")
        .stdout;
    assert!(summary.ends_with(&scores), "{scores}\n{summary}");
    sandbox.write_file("note.txt", "Ada met Kai.");
    sandbox.run("extract model note.txt");
    sandbox
}

#[test]
fn a_sharded_distilbert_trains_and_reloads() {
    assert_trains_and_reloads("distilbert", "atlop", "");
}

#[test]
fn xlm_roberta_trains_and_reloads() {
    assert_trains_and_reloads("xlm-roberta", "atlop", "");
}

#[test]
fn training_changes_only_the_weights_above_the_frozen_layers() {
    let sandbox =
        assert_trains_and_reloads("xlm-roberta", "pair-grid", "--set training.frozen_layers=2");
    let initial_weights = PretrainedEncoder::read(&get_encoder_directory("xlm-roberta"))
        .unwrap()
        .weights;
    let trained_weights = read_tensors(&sandbox.path("model/model.safetensors")).unwrap();
    assert!(!initial_weights.is_empty());
    for (name, initial) in &initial_weights {
        let [initial, trained] = [initial, &trained_weights[name]]
            .map(|tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap());
        let is_trainable = name.starts_with("encoder.2.") || name.starts_with("encoder.3.");
        assert_eq!(trained != initial, is_trainable, "{name}");
    }
}

#[test]
fn modernbert_trains_and_reloads() {
    assert_trains_and_reloads("modernbert", "pair-grid", "");
    assert_trains_and_reloads("modernbert", "gain", "--set training.frozen_layers=1");
}
