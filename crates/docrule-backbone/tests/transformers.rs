//! Compares encoders with the stored outputs of transformers, and tests sharded weights.

mod fixtures;

use std::{fs, path::Path};

use candle_core::{Device, Tensor};
use docrule_backbone::{ForwardContext, PretrainedEncoder, ShardIndex, Tokenizer};
use docrule_kernels::Engine;
use fixtures::{MODEL_TYPES, compute_max_difference, get_encoder_directory};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The `expected.json` that `tiny_encoder.py` writes.
#[derive(Deserialize)]
struct ExpectedOutputs {
    words: Vec<String>,
    /// The tokens of the whole text, with the start and end tokens.
    token_ids: Vec<u32>,
    hidden_states: Vec<f32>,
}

fn read_expected_outputs(directory: &Path) -> ExpectedOutputs {
    serde_json::from_slice(&fs::read(directory.join("expected.json")).unwrap()).unwrap()
}

/// Copies the checkpoint of `model_type`, and applies `modify` to its JSON file `file_name`.
fn copy_encoder(model_type: &str, file_name: &str, modify: impl FnOnce(&mut Value)) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(get_encoder_directory(model_type)).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
    let path = directory.path().join(file_name);
    let mut json = fs::read_to_string(&path).unwrap().parse().unwrap();
    modify(&mut json);
    fs::write(path, json.to_string()).unwrap();
    directory
}

/// Asserts that the encoder in `directory` gives the expected hidden states for a window that
/// follows another window.
#[track_caller]
fn assert_matches_transformers(directory: &Path) {
    let expected = read_expected_outputs(directory);
    let token_count = expected.token_ids.len();
    let expected_states =
        Tensor::from_vec(expected.hidden_states, (token_count, ()), &Device::Cpu).unwrap();
    let pretrained = PretrainedEncoder::read(directory).unwrap();
    let encoder = pretrained.into_encoder(&Device::Cpu).unwrap();
    let token_ids = [&expected.token_ids[..7], &expected.token_ids].concat();
    for engine in [Engine::Reference, Engine::F32] {
        let context = &mut ForwardContext::for_inference(engine);
        let states = encoder.compute_hidden_states(&token_ids, &[7, token_count], context);
        let actual_states = states.unwrap().narrow(0, 7, token_count).unwrap();
        let difference = compute_max_difference(&actual_states, &expected_states);
        assert!(difference < 1e-4, "{directory:?} {engine:?}: {difference}");
    }
}

#[track_caller]
fn assert_rejected(directory: &TempDir, expected: &str) {
    let error = PretrainedEncoder::read(directory.path()).err().unwrap();
    assert!(error.to_string().contains(expected), "{error}");
}

#[test]
fn hidden_states_match_transformers() {
    for model_type in MODEL_TYPES {
        assert_matches_transformers(&get_encoder_directory(model_type));
    }
}

#[test]
fn modernbert_computes_in_int16_when_int8_is_requested() {
    let directory = get_encoder_directory("modernbert");
    let token_ids = read_expected_outputs(&directory).token_ids;
    let pretrained = PretrainedEncoder::read(&directory).unwrap();
    let encoder = pretrained.into_encoder(&Device::Cpu).unwrap();
    let compute_states = |engine: Engine| {
        let context = &mut ForwardContext::for_inference(engine.for_device(&Device::Cpu));
        encoder
            .compute_hidden_states(&token_ids, &[token_ids.len()], context)
            .unwrap()
    };
    let difference = compute_max_difference(
        &compute_states(Engine::Int8),
        &compute_states(Engine::Int16),
    );
    assert_eq!(difference, 0.0);
}

#[test]
fn words_give_the_tokens_of_the_whole_text_before_and_after_serialization() {
    for directory in MODEL_TYPES.map(get_encoder_directory) {
        let ExpectedOutputs {
            words, token_ids, ..
        } = read_expected_outputs(&directory);
        let original = Tokenizer::from_directory(&directory).unwrap();
        let reloaded = Tokenizer::from_json(&original.to_json().unwrap()).unwrap();
        for tokenizer in [original, reloaded] {
            let tokenize = |word: &String| tokenizer.tokenize_word(word).unwrap();
            let actual: Vec<_> = words.iter().flat_map(tokenize).collect();
            assert_eq!(actual, token_ids[1..token_ids.len() - 1], "{directory:?}");
        }
    }
}

#[test]
fn an_invalid_shard_index_is_rejected_with_the_cause() {
    const TENSOR_NAME: &str = "distilbert.embeddings.word_embeddings.weight";
    let copy_with_shard_name = |shard_name: &str| {
        copy_encoder("distilbert", ShardIndex::FILE_NAME, |index| {
            index["weight_map"][TENSOR_NAME] = shard_name.into();
        })
    };
    let valid_shard = get_encoder_directory("distilbert").join("model-00001-of-00003.safetensors");
    assert!(valid_shard.is_file());
    let absolute_name = valid_shard.to_str().unwrap();
    for shard_name in [
        absolute_name,
        "../a",
        "a/../../b",
        r"..\a",
        "C:a",
        "%2e%2e",
        "..",
        "",
    ] {
        let expected = format!("index.json: the shard {shard_name:?} of {TENSOR_NAME} must be");
        assert_rejected(&copy_with_shard_name(shard_name), &expected);
    }
    assert_rejected(
        &copy_with_shard_name("absent.safetensors"),
        "absent.safetensors: ",
    );
    assert_rejected(
        &copy_with_shard_name("model-00003-of-00003.safetensors"),
        &format!("00003.safetensors: it has no tensor {TENSOR_NAME}"),
    );
    for (index, expected) in [
        (json!({}), "missing field `weight_map`"),
        (json!({"weight_map": {}}), "weight_map is empty"),
    ] {
        let directory = copy_encoder("distilbert", ShardIndex::FILE_NAME, |json| *json = index);
        assert_rejected(&directory, expected);
    }
}

#[test]
fn a_modernbert_configuration_of_transformers_4_gives_the_same_states() {
    let directory = copy_encoder("modernbert", "config.json", |config| {
        config["layer_types"].take();
        config["rope_parameters"].take();
        config["global_attn_every_n_layers"] = 3.into();
        config["global_rope_theta"] = 160.into();
        config["local_rope_theta"] = 10.0.into();
    });
    assert_matches_transformers(directory.path());
}

#[test]
fn an_unsupported_modernbert_is_rejected_with_the_cause() {
    for (key, value, expected) in [
        ("mlp_bias", json!(true), "mlp_bias is true"),
        (
            "hidden_activation",
            json!("silu"),
            "the activation \"silu\"",
        ),
        (
            "rope_parameters",
            json!({"full_attention": {"rope_type": "yarn"}}),
            "the rope_type \"yarn\"",
        ),
        (
            "layer_types",
            json!(["sliding_attention", "full_attention"]),
            "at regular intervals",
        ),
        ("global_attn_every_n_layers", json!(0), "nonzero"),
        (
            "num_hidden_layers",
            json!(5),
            "layers.4.attn.Wqkv.weight is missing",
        ),
    ] {
        let directory = copy_encoder("modernbert", "config.json", |config| config[key] = value);
        assert_rejected(&directory, expected);
    }
}
