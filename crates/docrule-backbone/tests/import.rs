//! Tests the import of a state dictionary that has the published tensor names: the head against its
//! formula, and the errors. `cargo xtask compare import` compares the logits with PyTorch's.

mod fixtures;

use std::{fs, path::Path};

use candle_core::{Device, Tensor, safetensors};
use docrule_backbone::{
    Architecture, Backbone, Error, ForwardContext, ImportPaths, PretrainedEncoder, TensorMap,
};
use docrule_data::{Document, Entity, Mention, Words};
use docrule_kernels::Engine;
use fixtures::{compute_max_difference, compute_max_magnitude};
use rand::{RngExt, SeedableRng};

type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Returns the name and the shape of each tensor of a checkpoint with hidden size 8, extractors
/// with 6 outputs in blocks of 3, and two relations.
fn list_tensor_shapes() -> Vec<(String, Vec<usize>)> {
    let mut shapes = Vec::new();
    for (table, row_count) in [("word", 6), ("position", 16), ("token_type", 2)] {
        shapes.push((
            format!("model.embeddings.{table}_embeddings.weight"),
            vec![row_count, 8],
        ));
    }
    let mut add_module = |name: &str, weight_shape: &[usize]| {
        shapes.push((format!("{name}.weight"), weight_shape.to_vec()));
        shapes.push((format!("{name}.bias"), weight_shape[..1].to_vec()));
    };
    for module in [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    ] {
        add_module(&format!("model.encoder.layer.0.{module}"), &[8, 8]);
    }
    add_module("model.embeddings.LayerNorm", &[8]);
    add_module("model.encoder.layer.0.attention.output.LayerNorm", &[8]);
    add_module("model.encoder.layer.0.output.LayerNorm", &[8]);
    add_module("head_extractor", &[6, 16]);
    add_module("tail_extractor", &[6, 16]);
    add_module("bilinear", &[3, 18]);
    shapes
}

/// Writes a random encoder and `rel2id.json` to `directory`, and returns a checkpoint for them.
fn write_fixture(directory: &Path) -> TestResult<TensorMap> {
    let config = r#"{"vocab_size": 6, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2,
        "intermediate_size": 8, "max_position_embeddings": 16, "hidden_act": "gelu"}"#;
    fs::write(directory.join("config.json"), config)?;
    fs::write(
        directory.join("vocab.txt"),
        "[UNK]\n[CLS]\n[SEP]\n*\na\nb\n",
    )?;
    fs::write(
        directory.join("rel2id.json"),
        r#"{"a_rel": 2, "Na": 0, "z_rel": 1}"#,
    )?;

    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut tensors = TensorMap::new();
    let mut encoder_tensors = TensorMap::new();
    for (name, shape) in list_tensor_shapes() {
        let element_count: usize = shape.iter().product();
        let values = (0..element_count).map(|_| rng.random_range(-1f32..1.0));
        let tensor = Tensor::from_vec(values.collect(), shape, &Device::Cpu)?;
        if let Some(encoder_name) = name.strip_prefix("model.") {
            encoder_tensors.insert(encoder_name.to_owned(), tensor.clone());
        }
        tensors.insert(name, tensor);
    }
    safetensors::save(&encoder_tensors, directory.join("model.safetensors"))?;
    Ok(tensors)
}

fn import_tensors(directory: &Path, tensors: &TensorMap) -> Result<Backbone, Error> {
    let paths = ImportPaths {
        checkpoint_file: &directory.join("checkpoint.safetensors"),
        encoder_directory: directory,
        relations_file: &directory.join("rel2id.json"),
    };
    safetensors::save(tensors, paths.checkpoint_file).unwrap();
    Backbone::import(Architecture::Atlop, &paths, &Device::Cpu)
}

/// Returns the logits of a document of `word_count` words, whose first and last words are entities.
fn compute_logits(backbone: &Backbone, word_count: usize) -> Result<Tensor, Error> {
    let create_entity = |word_index| Entity {
        mentions: vec![Mention {
            name: String::new(),
            entity_type: String::new(),
            word_span: word_index..word_index + 1,
            char_span: None,
        }],
    };
    let document = Document {
        title: "test".into(),
        words: Words::from_sentences([["a", "b"].into_iter().cycle().take(word_count)]),
        entities: vec![create_entity(0), create_entity(word_count - 1)],
        labels: None,
    };
    let context = &mut ForwardContext::for_inference(Engine::F32);
    backbone.compute_logits(&[&backbone.tokenize(&document)?], context)
}

#[test]
fn the_imported_head_computes_the_published_formula() -> TestResult {
    let temporary_directory = tempfile::tempdir()?;
    let directory = temporary_directory.path();
    let mut tensors = write_fixture(directory)?;
    // With zeros in the context's columns, the formula does not depend on the attention.
    for name in ["head_extractor.weight", "tail_extractor.weight"] {
        let weight = tensors[name].narrow(1, 0, 8)?.pad_with_zeros(1, 0, 8)?;
        tensors.insert(name.into(), weight);
    }
    let backbone = import_tensors(directory, &tensors)?;
    assert!(backbone.config().relations.iter().eq(["z_rel", "a_rel"]));

    let pretrained = PretrainedEncoder::read(directory)?;
    let encoder = pretrained.into_encoder(&Device::Cpu)?;
    // These are the ids of `[CLS] * a * * b * [SEP]`.
    let token_ids = [1, 3, 4, 3, 3, 5, 3, 2];
    let context = &mut ForwardContext::for_inference(Engine::F32);
    let states = encoder.compute_hidden_states(&token_ids, &[8], context)?;
    let apply_layer = |name: &str, input: &Tensor| {
        let weight = tensors[&format!("{name}.weight")].narrow(1, 0, input.elem_count())?;
        weight.matmul(&input.reshape(((), 1))?)?.squeeze(1)? + &tensors[&format!("{name}.bias")]
    };
    let subject = apply_layer("head_extractor", &states.get(1)?)?.tanh()?;
    let object = apply_layer("tail_extractor", &states.get(4)?)?.tanh()?;
    let block_outer_products = subject
        .reshape((2, 3, 1))?
        .broadcast_mul(&object.reshape((2, 1, 3))?)?;
    let expected = apply_layer("bilinear", &block_outer_products)?;
    let actual = compute_logits(&backbone, 2)?.get(0)?;
    assert!(compute_max_difference(&actual, &expected) < 1e-5);

    // These lengths give one window, two windows, two windows that do not overlap, and more windows
    // than the published implementation supports.
    for word_count in [10, 11, 26, 90] {
        assert!(compute_max_magnitude(&compute_logits(&backbone, word_count)?).is_finite());
    }
    Ok(())
}

#[test]
fn a_mismatched_checkpoint_is_rejected_with_the_cause() -> TestResult {
    let temporary_directory = tempfile::tempdir()?;
    let directory = temporary_directory.path();
    let mut tensors = write_fixture(directory)?;
    let assert_rejected = |tensors: &TensorMap, expected: &str| {
        let error = import_tensors(directory, tensors)
            .err()
            .expect("the import must fail");
        assert!(error.to_string().contains(expected), "{error}");
    };
    fs::write(directory.join("rel2id.json"), r#"{"Na": 0, "r": 2}"#)?;
    assert_rejected(
        &tensors,
        "rel2id.json: its ids are not distinct consecutive",
    );
    fs::write(directory.join("rel2id.json"), r#"{"Na": 0, "r": 1}"#)?;
    assert_rejected(&tensors, "with this encoder and these relations?");
    tensors.insert("diff_w".into(), tensors["bilinear.bias"].clone());
    assert_rejected(&tensors, "the tensor diff_w, which is not part of ATLOP");
    tensors.remove("tail_extractor.bias");
    assert_rejected(&tensors, "tail_extractor.bias is missing");
    Ok(())
}
