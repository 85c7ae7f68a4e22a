//! Tests every architecture end to end on small documents.

mod fixtures;

use candle_core::{Device, Tensor};
use docrule_backbone::{
    Architecture, Backbone, BackboneSettings, EncoderInit, Error, ForwardContext, MAX_ENTITIES,
    PretrainedEncoder, ScratchEncoderConfig,
};
use docrule_data::{
    Document, Entity, Label, MIN_DOCUMENT_FREQUENCY, Mention, Prediction, Words, get_pair_index,
    ordered_pairs,
};
use docrule_decode::sigmoid;
use docrule_kernels::{Engine, Parameter, accumulate_gradients};
use fixtures::{
    MODEL_TYPES, compute_max_difference, compute_max_magnitude, get_elements, get_encoder_directory,
};

/// Creates a one-sentence document with two facts. Each entry of `mention_starts` is an entity, and
/// has the first word of each of its two-word mentions.
fn create_document(word_count: usize, mention_starts: &[&[usize]]) -> Document {
    let create_mention = |&start: &usize| Mention {
        name: format!("w{start}"),
        entity_type: format!("k{}", start % 2),
        word_span: start..start + 2,
        char_span: None,
    };
    let create_label = |relation: &str| Label {
        head: 0,
        tail: 1,
        relation: relation.into(),
        evidence: Vec::new(),
    };
    let entities = mention_starts.iter().map(|starts| Entity {
        mentions: starts.iter().map(create_mention).collect(),
    });
    Document {
        title: "test".into(),
        words: Words::from_sentences([(0..word_count).map(|index| format!("w{}", index % 23))]),
        entities: entities.collect(),
        labels: Some(vec![create_label("r"), create_label("s")]),
    }
}

fn create_example() -> Document {
    create_document(40, &[&[0, 11, 30], &[11, 17], &[3], &[38]])
}

/// Creates a backbone. `has_optional_terms` enables the nearest mentions and the type prior.
fn create_backbone(
    architecture: Architecture,
    overlap: usize,
    has_optional_terms: bool,
) -> Backbone {
    let encoder_init = EncoderInit::Scratch(ScratchEncoderConfig {
        hidden_size: 12,
        layer_count: 2,
        head_count: 3,
    });
    try_create_backbone(architecture, encoder_init, overlap, has_optional_terms).unwrap()
}

/// Creates a backbone on the tiny checkpoint of `model_type`.
fn create_pretrained(architecture: Architecture, model_type: &str) -> Result<Backbone, Error> {
    let pretrained = PretrainedEncoder::read(&get_encoder_directory(model_type))?;
    try_create_backbone(
        architecture,
        EncoderInit::Pretrained(pretrained.into()),
        6,
        true,
    )
}

fn try_create_backbone(
    architecture: Architecture,
    encoder_init: EncoderInit,
    overlap: usize,
    has_optional_terms: bool,
) -> Result<Backbone, Error> {
    let settings = BackboneSettings {
        window_size: 24,
        overlap,
        typed_markers: true,
        nearest_mentions: has_optional_terms,
        type_prior: has_optional_terms,
        bilinear_block_size: 4,
        max_labels: 1,
        grid_hidden_size: Some(8),
        grid_layer_count: Some(2),
        ..BackboneSettings::default()
    };
    // The copies make the words frequent enough for the vocabulary, and add no pair to the prior.
    let text_copy = Document {
        labels: None,
        ..create_document(40, &[])
    };
    let mut train = vec![text_copy; MIN_DOCUMENT_FREQUENCY];
    train[0] = create_example();
    Backbone::new(
        architecture,
        settings,
        encoder_init,
        &train,
        1,
        &Device::Cpu,
    )
}

fn create_atlop(overlap: usize) -> Backbone {
    create_backbone(Architecture::Atlop, overlap, false)
}

/// Creates each architecture on a scratch encoder, a pair grid on each tiny checkpoint, and GAIN on
/// ModernBERT.
fn create_all_architectures() -> Vec<Backbone> {
    let scratch = Architecture::ALL.map(|architecture| create_backbone(architecture, 6, true));
    let pretrained = MODEL_TYPES
        .map(|model_type| create_pretrained(Architecture::PairGrid, model_type).unwrap());
    let modern_gain = create_pretrained(Architecture::Gain, "modernbert").unwrap();
    scratch
        .into_iter()
        .chain(pretrained)
        .chain([modern_gain])
        .collect()
}

fn compute_inference_logits(backbone: &Backbone, documents: &[&Document]) -> Tensor {
    let tokenized: Vec<_> = documents
        .iter()
        .map(|document| backbone.tokenize(document).unwrap())
        .collect();
    let inputs: Vec<_> = tokenized.iter().collect();
    let context = &mut ForwardContext::for_inference(Engine::F32);
    backbone.compute_logits(&inputs, context).unwrap()
}

/// Returns the logits of the example document, with the same dropout masks in every call.
fn compute_training_logits(backbone: &Backbone, engine: Engine) -> Tensor {
    let tokenized = backbone.tokenize(&create_example()).unwrap();
    let context = &mut ForwardContext::for_training(engine, 0.1, 5).with_head_dropout(0.2);
    backbone.compute_logits(&[&tokenized], context).unwrap()
}

/// Returns each parameter's dense gradient of the sum of the exponentials of the training logits.
fn compute_gradients(backbone: &Backbone, engine: Engine) -> Vec<Tensor> {
    let loss = compute_training_logits(backbone, engine)
        .exp()
        .unwrap()
        .sum_all()
        .unwrap();
    accumulate_gradients(&loss, backbone.parameters()).unwrap();
    let take_dense_gradient = |parameter: &Parameter| {
        let gradient = parameter
            .take_gradient()
            .unwrap()
            .ok_or(parameter.name())
            .unwrap();
        let Some(row_indices) = gradient.row_indices else {
            return gradient.values;
        };
        let zeros = parameter.value().zeros_like().unwrap();
        zeros.index_add(&row_indices, &gradient.values, 0).unwrap()
    };
    backbone
        .parameters()
        .iter()
        .map(take_dense_gradient)
        .collect()
}

fn predict_documents(
    backbone: &Backbone,
    documents: &[Document],
    min_candidate_score: Option<f32>,
) -> Vec<Result<Vec<Prediction>, Error>> {
    let config = backbone.config();
    let max_labels = config.settings.max_labels;
    backbone.score_documents(documents, Engine::F32, |index, scores| {
        Ok(scores?.decide(
            &documents[index],
            &config.relations,
            max_labels,
            min_candidate_score,
        ))
    })
}

#[test]
fn every_parameter_gets_the_same_gradient_from_both_engines() {
    for backbone in [create_atlop(0), create_atlop(6)]
        .into_iter()
        .chain(create_all_architectures())
    {
        let expected_gradients = compute_gradients(&backbone, Engine::Reference);
        let actual_gradients = compute_gradients(&backbone, Engine::F32);
        assert!(!expected_gradients.is_empty());
        let gradients = actual_gradients.iter().zip(&expected_gradients);
        for ((actual, expected), parameter) in gradients.zip(backbone.parameters()) {
            let magnitude = compute_max_magnitude(expected);
            assert!(magnitude > 1e-6, "{}", parameter.name());
            assert!(
                compute_max_difference(actual, expected) < 1e-3 * magnitude,
                "{}",
                parameter.name()
            );
        }
    }
}

#[test]
fn every_gradient_matches_a_finite_difference() -> candle_core::Result<()> {
    const STEP: f64 = 2e-3;
    for backbone in create_all_architectures() {
        let compute_loss = || -> f64 {
            let logits = get_elements(&compute_training_logits(&backbone, Engine::F32));
            logits.into_iter().map(|logit| f64::from(logit).exp()).sum()
        };
        let gradients = compute_gradients(&backbone, Engine::F32);
        for (parameter, gradient) in backbone.parameters().iter().zip(gradients) {
            let original = parameter.value().copy()?;
            let norm = f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
            let compute_perturbed_loss = |step: f64| -> candle_core::Result<f64> {
                parameter.set_value(&(&original + (&gradient * (step / norm))?)?)?;
                Ok(compute_loss())
            };
            // The derivative in the direction of the gradient is the gradient's norm.
            let derivative =
                (compute_perturbed_loss(STEP)? - compute_perturbed_loss(-STEP)?) / (2.0 * STEP);
            parameter.set_value(&original)?;
            assert!(
                (derivative - norm).abs() < 0.03 * norm + 1e-3,
                "{}: {derivative}, expected {norm}",
                parameter.name()
            );
        }
    }
    Ok(())
}

#[test]
fn frozen_layers_leave_the_other_gradients_unchanged() {
    for typed_backbone in create_all_architectures() {
        let mut config = typed_backbone.config().clone();
        if config.architecture == Architecture::Bilstm {
            continue;
        }
        config.settings.typed_markers = false;
        let layer_count = config.encoder.layer_count();
        let weights = typed_backbone
            .collect_tensors()
            .unwrap()
            .into_iter()
            .collect();
        let tokenizer = typed_backbone.tokenizer().clone();
        let mut backbone = Backbone::load(config, tokenizer, weights, &Device::Cpu).unwrap();
        let all_parameters = backbone.parameters().to_vec();
        for engine in [Engine::Reference, Engine::F32] {
            backbone.freeze_lower_layers(0).unwrap();
            let expected = compute_gradients(&backbone, engine);
            for frozen_layer_count in 1..=layer_count {
                backbone.freeze_lower_layers(frozen_layer_count).unwrap();
                let actual = compute_gradients(&backbone, engine);
                let (frozen, trainable) = all_parameters.split_at(expected.len() - actual.len());
                let last_frozen_prefix = format!("encoder.{}.", frozen_layer_count - 1);
                assert!(
                    frozen[frozen.len() - 1]
                        .name()
                        .starts_with(&last_frozen_prefix)
                );
                assert!(!trainable[0].name().starts_with(&last_frozen_prefix));
                for parameter in frozen {
                    assert!(
                        parameter.take_gradient().unwrap().is_none(),
                        "{}",
                        parameter.name()
                    );
                }
                for (actual, expected) in actual.iter().zip(&expected[frozen.len()..]) {
                    let tolerance = 1e-5 * compute_max_magnitude(expected);
                    assert!(compute_max_difference(actual, expected) <= tolerance);
                }
                assert_eq!(
                    backbone.collect_tensors().unwrap().len(),
                    all_parameters.len()
                );
            }
        }
    }
}

#[test]
fn layers_that_cannot_be_frozen_are_rejected_with_the_cause() {
    for (architecture, layer_count, expected) in [
        (Architecture::Gain, 3, "is 3, but the encoder has 2 layers"),
        (Architecture::Atlop, 1, "set model.typed_markers to false"),
        (Architecture::Bilstm, 1, "must be 0 for the BiLSTM"),
    ] {
        let mut backbone = create_backbone(architecture, 0, false);
        let error = backbone.freeze_lower_layers(layer_count).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn heads_that_pool_attention_reject_modernbert() {
    for architecture in [Architecture::Atlop, Architecture::Dreeam] {
        let error = create_pretrained(architecture, "modernbert").err().unwrap();
        let expected = format!("{architecture} pools attention weights, which a ModernBERT");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}

#[test]
fn a_batch_gives_the_same_logits_as_its_documents_alone() {
    let documents = [
        create_example(),
        create_document(0, &[]),
        create_document(9, &[&[1], &[4, 6]]),
        create_document(5, &[&[1]]),
        create_document(70, &[&[60], &[2], &[30]]),
    ];
    for backbone in create_all_architectures() {
        // The other two documents have no entity pair.
        let separate_logits =
            [0, 2, 4].map(|index| compute_inference_logits(&backbone, &[&documents[index]]));
        let expected = Tensor::cat(&separate_logits, 0).unwrap();
        let actual = compute_inference_logits(&backbone, &documents.each_ref());
        assert!(compute_max_difference(&actual, &expected) < 1e-5);
    }
}

#[test]
fn a_pairs_logits_do_not_depend_on_the_order_of_the_entities() {
    let mut reversed = create_example();
    reversed.entities.reverse();
    let get_pair_logits =
        |logits: &Tensor, head, tail| logits.get(get_pair_index(4, head, tail)).unwrap();
    for backbone in [create_atlop(6)]
        .into_iter()
        .chain(create_all_architectures())
    {
        let logits = compute_inference_logits(&backbone, &[&create_example()]);
        let reversed_logits = compute_inference_logits(&backbone, &[&reversed]);
        assert!(!logits.track_op());
        for (head, tail) in ordered_pairs(4) {
            let pair_logits = get_pair_logits(&logits, head, tail);
            let same_pair_logits = get_pair_logits(&reversed_logits, 3 - head, 3 - tail);
            let inverse_pair_logits = get_pair_logits(&logits, tail, head);
            assert!(compute_max_difference(&pair_logits, &same_pair_logits) < 1e-5);
            assert!(compute_max_difference(&pair_logits, &inverse_pair_logits) > 1e-4);
        }
    }
}

#[test]
fn the_type_prior_starts_at_the_frequencies_between_types() {
    let backbone = create_backbone(Architecture::Atlop, 0, true);
    let prior = backbone
        .parameters()
        .iter()
        .find(|parameter| parameter.name() == "head.prior")
        .unwrap();
    let logits = prior.value().to_vec2::<f32>().unwrap();
    let compute_odds = |subject_type: usize, object_type: usize| {
        (logits[subject_type][1] + logits[3 + object_type][1]).exp()
    };
    // One of the 12 pairs has the relation, from type k0 to type k1. Each type is the subject of 6
    // pairs, and every count includes a pseudocount of 1.
    let frequency = 2.0 / 13.0;
    let expected_count = 6.0 * frequency + 1.0;
    let observed_lift = 2.0 / expected_count;
    let unobserved_lift = 1.0 / expected_count;
    assert!((compute_odds(0, 1) - frequency * observed_lift * observed_lift).abs() < 1e-6);
    assert!((compute_odds(1, 0) - frequency * unobserved_lift * unobserved_lift).abs() < 1e-6);
    assert!(
        (compute_odds(2, 2) - frequency).abs() < 1e-6,
        "an unknown type has no effect"
    );
    assert!(logits.iter().all(|row| row[0] == 0.0));
}

#[test]
fn the_last_word_of_a_long_document_affects_its_logits() {
    // There are enough entities for the pairs to be scored in several chunks.
    const ENTITY_COUNT: usize = 70;
    let backbone = create_atlop(0);
    let mention_starts: Vec<_> = (0..ENTITY_COUNT).map(|index| 2996 - 5 * index).collect();
    let entities: Vec<_> = mention_starts.chunks(1).collect();
    let original = create_document(3000, &entities);
    let changed = Document {
        words: Words::from_sentences([original.words.iter().take(2999).chain(["w0"])]),
        ..original.clone()
    };
    let original_logits = compute_inference_logits(&backbone, &[&original]);
    let changed_logits = compute_inference_logits(&backbone, &[&changed]);
    let differences = (original_logits - changed_logits).unwrap();
    for (head, tail) in ordered_pairs(ENTITY_COUNT) {
        // Entity 0 is in the last window, entities 1 to 5 may be, and the others are not.
        let last_entity = head.min(tail);
        if last_entity == 0 || last_entity > 5 {
            let pair_differences = differences
                .get(get_pair_index(ENTITY_COUNT, head, tail))
                .unwrap();
            let has_changed = compute_max_magnitude(&pair_differences) > 0.0;
            assert_eq!(has_changed, last_entity == 0, "pair ({head}, {tail})");
        }
    }
}

#[test]
fn scores_are_the_logits_minus_the_adaptive_threshold() {
    let backbone = create_atlop(0);
    let documents = [create_example()];
    let logits = compute_inference_logits(&backbone, &documents.each_ref())
        .to_vec2::<f32>()
        .unwrap();
    let predict = |min_candidate_score| {
        predict_documents(&backbone, &documents, min_candidate_score)
            .remove(0)
            .unwrap()
    };

    let candidates = predict(Some(0.0));
    assert_eq!(candidates.len(), 12 * 2);
    for candidate in &candidates {
        let pair_logits = &logits[get_pair_index(4, candidate.head, candidate.tail)];
        let logit = pair_logits[if candidate.relation == "r" { 1 } else { 2 }];
        assert_eq!(
            candidate.accepted,
            pair_logits.iter().all(|&other| other <= logit)
        );
        assert!((candidate.score.unwrap() - sigmoid(logit - pair_logits[0])).abs() < 1e-6);
    }
    let accepted: Vec<_> = candidates
        .into_iter()
        .filter(|candidate| candidate.accepted)
        .collect();
    assert!(!accepted.is_empty());
    assert_eq!(predict(None), accepted);
}

#[test]
fn documents_without_pairs_have_no_facts_and_invalid_documents_fail_alone() {
    let documents = [
        create_document(0, &[]),
        create_document(5, &[&[1]]),
        create_document(5, &[&[1], &[4]]),
        create_document(5, &[&[1][..]; MAX_ENTITIES + 1]),
        create_example(),
    ];
    let results = predict_documents(&create_atlop(0), &documents, Some(0.0));
    let count_candidates = |index: usize| results[index].as_ref().unwrap().len();
    let get_message = |index: usize| results[index].as_ref().unwrap_err().to_string();
    assert_eq!([0, 1, 4].map(count_candidates), [0, 0, 12 * 2]);
    assert!(get_message(2).contains("\"test\": entity 1"));
    assert!(get_message(3).contains("limit is 1000"));
}
