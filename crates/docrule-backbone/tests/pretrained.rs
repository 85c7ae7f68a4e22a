//! Tests reading pretrained encoders, with those of candle-transformers as the reference.

mod fixtures;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::{bert, xlm_roberta};
use docrule_backbone::{ForwardContext, PretrainedEncoder, TensorMap, Tokenizer, read_tensors};
use docrule_kernels::Engine;
use fixtures::{compute_max_difference, get_elements};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const VOCABULARY: &str = "[UNK]\n[PAD]\n[CLS]\n[SEP]\n*\nrule\n##s\n[\n]\nsep\n";

/// Returns the hidden states that candle-transformers computes for one window of `token_ids`.
fn compute_reference_states(
    config: &Value,
    weights: VarBuilder,
    token_ids: &[u32],
) -> Result<Tensor> {
    let token_ids = Tensor::new(token_ids, &Device::Cpu)?.unsqueeze(0)?;
    let token_type_ids = token_ids.zeros_like()?;
    let states = if config["model_type"] == "bert" {
        let config = serde_json::from_value(config.clone()).unwrap();
        bert::BertModel::load(weights, &config)?.forward(&token_ids, &token_type_ids, None)?
    } else {
        let config = serde_json::from_value(config.clone()).unwrap();
        let model = xlm_roberta::XLMRobertaModel::new(&config, weights.pp("roberta"))?;
        let attention_mask = token_ids.ones_like()?;
        model.forward(
            &token_ids,
            &attention_mask,
            &token_type_ids,
            None,
            None,
            None,
        )?
    };
    states.squeeze(0)
}

/// Returns the largest difference between the hidden states of the encoder in `directory` and the
/// reference, when `token_ids` is encoded as two windows in one call.
fn compare_with_reference(directory: &Path, token_ids: &[u32], engine: Engine) -> f32 {
    let mut config: Value =
        serde_json::from_slice(&fs::read(directory.join("config.json")).unwrap()).unwrap();
    config["position_embedding_type"] = "absolute".into();
    let tensors = read_tensors(&directory.join("model.safetensors")).unwrap();
    let weights = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
    let windows: [&[u32]; 2] = token_ids.split_at(token_ids.len() / 3).into();
    let expected =
        windows.map(|window| compute_reference_states(&config, weights.clone(), window).unwrap());

    let pretrained = PretrainedEncoder::read(directory).unwrap();
    let encoder = pretrained.into_encoder(&Device::Cpu).unwrap();
    let window_lengths = windows.map(<[u32]>::len);
    let context = &mut ForwardContext::for_inference(engine);
    let actual = encoder
        .compute_hidden_states(token_ids, &window_lengths, context)
        .unwrap();
    compute_max_difference(&actual, &Tensor::cat(&expected, 0).unwrap())
}

/// Writes an encoder with seeded random weights, under the reference's tensor names.
fn write_random_encoder(model_type: &str) -> tempfile::TempDir {
    let config = json!({
        "model_type": model_type, "vocab_size": 10, "hidden_size": 12, "num_hidden_layers": 2,
        "num_attention_heads": 3, "intermediate_size": 20, "hidden_act": "gelu",
        "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1, "max_position_embeddings": 16,
        "type_vocab_size": 2, "initializer_range": 0.02, "layer_norm_eps": 1e-5, "pad_token_id": 1,
        "position_embedding_type": "absolute",
    });
    // Running the reference once creates its variables.
    let variables = VarMap::new();
    let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    compute_reference_states(&config, weights, &[2]).unwrap();
    let sorted_variables = BTreeMap::from_iter(variables.data().lock().unwrap().clone());
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for variable in sorted_variables.values() {
        let values = (0..variable.elem_count()).map(|_| rng.random_range(-1f32..1.0));
        let tensor = Tensor::from_vec(values.collect(), variable.shape(), &Device::Cpu).unwrap();
        variable.set(&tensor).unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    variables
        .save(directory.path().join("model.safetensors"))
        .unwrap();
    fs::write(directory.path().join("config.json"), config.to_string()).unwrap();
    fs::write(directory.path().join("vocab.txt"), VOCABULARY).unwrap();
    directory
}

#[test]
fn bert_and_roberta_match_the_reference() {
    let token_ids = [2, 5, 6, 3, 2, 4, 5, 4, 7, 9, 8, 0, 3];
    for directory in ["bert", "roberta"].map(write_random_encoder) {
        for engine in [Engine::Reference, Engine::F32] {
            assert!(compare_with_reference(directory.path(), &token_ids, engine) < 1e-4);
        }
    }
}

#[test]
fn a_tokenizer_from_a_vocabulary_file_round_trips_through_json() {
    let directory = tempfile::tempdir().unwrap();
    let write_file =
        |name, contents: &str| fs::write(directory.path().join(name), contents).unwrap();
    let read_tokenizer = || Tokenizer::from_directory(directory.path()).unwrap();
    let tokenize = |word| read_tokenizer().tokenize_word(word).unwrap();

    write_file(
        "vocab.txt",
        &format!("\u{feff}{}", VOCABULARY.replace('\n', "\r\n")),
    );
    assert_eq!(tokenize("Rulés"), [5, 6]);
    assert_eq!(tokenize("[SEP]"), [7, 9, 8]);
    assert!(tokenize("\n").is_empty());

    write_file("tokenizer_config.json", r#"{"do_lower_case": false}"#);
    assert_eq!(tokenize("Rules"), [0]);
    assert_eq!(tokenize("rules"), [5, 6]);

    // sentence-transformers publishes tokenizers that are configured to truncate their input.
    let mut json: Value = read_tokenizer().to_json().unwrap().parse().unwrap();
    json["truncation"] = json!({"max_length": 1, "strategy": "LongestFirst", "stride": 0});
    write_file("tokenizer.json", &json.to_string());
    assert_eq!(tokenize("rules"), [5, 6]);
}

#[test]
fn an_unsupported_encoder_is_rejected_with_the_cause() {
    let directory = write_random_encoder("bert");
    let config_path = directory.path().join("config.json");
    let config = fs::read_to_string(&config_path).unwrap();
    for (original, replacement, expected) in [
        (
            "\"bert\"",
            "\"gpt2\"",
            "config.json: the model type \"gpt2\" is not supported",
        ),
        ("\"gelu\"", "\"relu\"", "the activation \"relu\""),
        (
            "\"num_hidden_layers\":2",
            "\"num_hidden_layers\":3",
            "encoder.layer.2.attention.self.query.weight is missing",
        ),
    ] {
        fs::write(&config_path, config.replace(original, replacement)).unwrap();
        let error = PretrainedEncoder::read(directory.path()).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

/// Serializes `tensors` as `torch.save` did before PyTorch 1.6. They are views of one storage, and
/// matrices are column-major.
fn serialize_legacy_checkpoint(tensors: &TensorMap) -> Vec<u8> {
    let pickle_int = |value: usize| [&b"J"[..], &(value as i32).to_le_bytes()].concat();
    let pickle_string = |text: &str| {
        [
            b"X",
            &(text.len() as u32).to_le_bytes()[..],
            text.as_bytes(),
        ]
        .concat()
    };
    let pickle_tuple = |items: &[Vec<u8>]| [&b"("[..], &items.concat(), b"t"].concat();
    let pickle_ints =
        |values: &[usize]| pickle_tuple(&Vec::from_iter(values.iter().copied().map(pickle_int)));
    let element_count: usize = tensors.values().map(Tensor::elem_count).sum();
    let storage_id = pickle_tuple(&[
        pickle_string("storage"),
        b"ctorch\nFloatStorage\n".to_vec(),
        pickle_string("0"),
        pickle_string("cpu"),
        pickle_int(element_count),
        b"N".to_vec(),
    ]);

    let mut bytes = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.".to_vec();
    bytes.extend(b"\x80\x02M\xe9\x03.\x80\x02}.\x80\x02ccollections\nOrderedDict\n)R(");
    let mut storage = Vec::<f32>::new();
    for (name, tensor) in tensors {
        let strides = &[1, tensor.dims()[0]][..tensor.rank()];
        bytes.extend(pickle_string(name));
        bytes.extend(b"ctorch._utils\n_rebuild_tensor_v2\n");
        bytes.extend(pickle_tuple(&[
            [&storage_id[..], b"Q"].concat(),
            pickle_int(storage.len()),
            pickle_ints(tensor.dims()),
            pickle_ints(strides),
        ]));
        bytes.push(b'R');
        let column_major = tensor.t().unwrap_or_else(|_| tensor.clone());
        storage.extend(get_elements(&column_major));
    }
    bytes.extend([&b"u.\x80\x02]"[..], &pickle_string("0"), b"a."].concat());
    bytes.extend((element_count as u64).to_le_bytes());
    bytes.extend(storage.into_iter().flat_map(f32::to_le_bytes));
    bytes
}

#[test]
fn a_checkpoint_from_before_pytorch_1_6_gives_the_same_weights() {
    let directory = write_random_encoder("bert");
    let expected = PretrainedEncoder::read(directory.path()).unwrap().weights;
    let safetensors_path = directory.path().join("model.safetensors");
    let checkpoint = serialize_legacy_checkpoint(&read_tensors(&safetensors_path).unwrap());
    fs::remove_file(safetensors_path).unwrap();
    let checkpoint_path = directory.path().join("pytorch_model.bin");

    fs::write(&checkpoint_path, &checkpoint).unwrap();
    let weights = PretrainedEncoder::read(directory.path()).unwrap().weights;
    assert!(!expected.is_empty());
    for (name, tensor) in &expected {
        assert_eq!(weights[name].dims(), tensor.dims());
        assert_eq!(get_elements(&weights[name]), get_elements(tensor), "{name}");
    }

    for length in [0, 20, 500, checkpoint.len() - 1] {
        fs::write(&checkpoint_path, &checkpoint[..length]).unwrap();
        let message = PretrainedEncoder::read(directory.path())
            .err()
            .unwrap()
            .to_string();
        assert!(
            message.contains("pytorch_model.bin: cannot be read as a PyTorch"),
            "{message}"
        );
        assert!(message.contains("convert it with: python"), "{message}");
    }
}

/// Finds the encoders at any depth, so that `root` may be a cache in the hub's layout. It omits the
/// model types that [`compute_reference_states`] does not support.
fn find_encoder_directories(root: &Path) -> Vec<PathBuf> {
    if root.join("model.safetensors").is_file() {
        let config: Value = fs::read_to_string(root.join("config.json"))
            .unwrap()
            .parse()
            .unwrap();
        let has_reference = !matches!(
            config["model_type"].as_str(),
            Some("distilbert" | "modernbert")
        );
        return Vec::from_iter(has_reference.then(|| root.to_owned()));
    }
    let paths = fs::read_dir(root)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_dir())
        .flat_map(|path| find_encoder_directories(&path))
        .collect()
}

#[test]
#[ignore = "needs DOCRULE_ENCODERS, a directory of pretrained encoders"]
fn pretrained_weights_match_the_reference() {
    let text = "Berlin court rules Google Street View is legal in Germany . Last Tuesday , the Berlin \
                State Supreme Court ( Kammergericht ) announced its decision .";
    let directories = find_encoder_directories(std::env::var("DOCRULE_ENCODERS").unwrap().as_ref());
    assert!(!directories.is_empty());
    for directory in directories {
        let tokenizer = Tokenizer::from_directory(&directory).unwrap();
        let token_ids: Vec<u32> = text
            .split(' ')
            .flat_map(|word| tokenizer.tokenize_word(word).unwrap())
            .collect();
        let difference = compare_with_reference(&directory, &token_ids, Engine::F32);
        println!("{}: {difference:.1e}", directory.display());
        assert!(difference < 1e-4);
    }
}
