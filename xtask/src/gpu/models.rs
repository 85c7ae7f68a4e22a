//! Checks whole backbones: their gradients, their training steps, batched prediction, and a run that changes device.

use anyhow::ensure;
use candle_core::{Device, Tensor};
use docrule::{
    Architecture, Existing, Pipeline, Precision, PredictOptions, PredictionMode, Recipe, Training,
    create_initial_backbone, recipe, sample, train::Trainer,
};
use docrule_backbone::{Backbone, ForwardContext, TokenizedDocument};
use docrule_data::{Document, Words};

use super::checker::{Checker, NamedTensor, Target};
use crate::compare::workload::compute_max_difference;

/// Enough sample documents for several GPU batches.
const MULTI_BATCH_DOCUMENT_COUNT: usize = 600;

pub fn check_models(checker: &mut Checker) {
    for architecture in Architecture::ALL {
        let name = format!("{architecture}, a batch's gradients");
        checker.compare_with_cpu(&name, 0.2, |target| compute_gradients(architecture, target));
    }
    for (architecture, overrides) in [
        (
            Architecture::Atlop,
            ["logic.method=bcbr", "training.loss=adaptive-threshold"],
        ),
        (
            Architecture::Dreeam,
            ["logic.method=milr", "training.loss=atgl"],
        ),
        (
            Architecture::Gain,
            ["logic.method=bcbr", "training.loss=binary"],
        ),
        (
            Architecture::PairGrid,
            ["logic.method=bcbr", "training.loss=binary"],
        ),
        (
            Architecture::Bilstm,
            ["logic.method=milr", "training.loss=binary"],
        ),
    ] {
        let name = format!("{architecture}, two steps with {overrides:?}");
        checker.compare_with_cpu(&name, 0.05, |target| {
            compute_step_losses(architecture, &overrides, target)
        });
    }
    checker.compare_with_cpu(
        "prediction in several batches",
        0.02,
        compute_batched_margins,
    );
    checker.compare_with_cpu(
        "word states in several batches",
        0.02,
        compute_batched_word_states,
    );
    let outcome = check_device_change(&checker.device);
    checker.record_outcome("a run that changes device", outcome);
}

/// Loads the `tiny` recipe for `architecture`, in f32 for the reference target and otherwise in 16 bits.
fn load_tiny_recipe(
    architecture: Architecture,
    target: Target,
    overrides: &[&str],
) -> anyhow::Result<Recipe> {
    let base_overrides = [
        "training.batch=2",
        "logic.method=none",
        "logic.start=0",
        "logic.warmup=0",
        "model.overlap=4",
        "model.type_prior=true",
        "refinement=none",
    ];
    let mut recipe = recipe::load("tiny", &[&base_overrides, overrides].concat())?;
    recipe.backbone = architecture;
    recipe.training.precision = if target.is_reference {
        Precision::F32
    } else {
        Precision::Int16
    };
    Ok(recipe)
}

fn tokenize_documents(
    backbone: &Backbone,
    documents: &[Document],
) -> anyhow::Result<Vec<TokenizedDocument>> {
    let inputs = documents.iter().map(|document| backbone.tokenize(document));
    Ok(inputs.collect::<Result<_, _>>()?)
}

/// Returns the logits of a batch with dropout, and the gradient of every parameter.
fn compute_gradients(
    architecture: Architecture,
    target: Target,
) -> anyhow::Result<Vec<NamedTensor>> {
    // Longer sentences connect a pair by several paths, without which GAIN's attention has no gradient.
    let lengthen_sentences = |document: Document| Document {
        words: Words::from_sentences(Vec::from_iter(document.words.iter()).chunks(18)),
        ..document
    };
    let documents = Vec::from_iter(sample::generate(1, 4).into_iter().map(lengthen_sentences));
    let recipe = load_tiny_recipe(architecture, target, &[])?;
    let backbone = create_initial_backbone(&recipe, &documents, target.device, &mut |_| {})?;
    let inputs = tokenize_documents(&backbone, &documents[..3])?;
    let engine = recipe.training.precision.select_engine(target.device);
    let mut context = ForwardContext::for_training(engine, 0.1, 3).with_head_dropout(0.2);
    let logits = backbone.compute_logits(&Vec::from_iter(&inputs), &mut context)?;
    docrule_kernels::accumulate_gradients(&logits.exp()?.sum_all()?, backbone.parameters())?;

    let mut outputs = vec![NamedTensor::new("the logits", logits)];
    for parameter in backbone.parameters() {
        if let Some(gradient) = parameter.take_gradient()? {
            outputs.push(NamedTensor::new(parameter.name(), gradient.values));
        }
    }
    Ok(outputs)
}

/// Returns the loss terms of two training steps.
fn compute_step_losses(
    architecture: Architecture,
    overrides: &[&str],
    target: Target,
) -> anyhow::Result<Vec<NamedTensor>> {
    let recipe = load_tiny_recipe(architecture, target, overrides)?;
    let rules = docrule::prepare_rules(&recipe, &sample::generate(1, 100))?.unwrap_or_default();
    let documents = sample::generate(1, 12);
    let backbone = create_initial_backbone(&recipe, &documents, target.device, &mut |_| {})?;
    let mut trainer = Trainer::new(backbone, &recipe, &documents, &rules.rules)?;
    let mut outputs = Vec::new();
    for losses in trainer.run_steps(0..2)? {
        for (name, value) in [
            ("the loss", losses.classification),
            ("the evidence loss", losses.evidence),
            // The offset keeps the relative error meaningful when the rule loss is near 0.
            ("the rule loss", 1.0 + losses.rules),
        ] {
            outputs.push(NamedTensor::new(
                name,
                Tensor::new(value as f32, target.device)?,
            ));
        }
    }
    Ok(outputs)
}

/// Returns the margins of each document's first pair.
fn compute_batched_margins(target: Target) -> anyhow::Result<Vec<NamedTensor>> {
    let recipe = load_tiny_recipe(Architecture::Atlop, target, &[])?;
    let documents = sample::generate(1, MULTI_BATCH_DOCUMENT_COUNT);
    let backbone = create_initial_backbone(&recipe, &documents, target.device, &mut |_| {})?;
    let pipeline = Pipeline::new(backbone, recipe.training.precision);
    let mut margins = Vec::new();
    for scores in pipeline.score(&documents, &PredictOptions::default()) {
        margins.push(scores?.margins.pair(0, 1).to_vec());
    }
    Ok(vec![NamedTensor::new(
        "the margins",
        Tensor::new(margins, &Device::Cpu)?,
    )])
}

/// Returns the first layer's hidden state of every word.
fn compute_batched_word_states(target: Target) -> anyhow::Result<Vec<NamedTensor>> {
    let recipe = load_tiny_recipe(Architecture::PairGrid, target, &[])?;
    let documents = sample::generate(1, MULTI_BATCH_DOCUMENT_COUNT);
    let backbone = create_initial_backbone(&recipe, &documents, target.device, &mut |_| {})?;
    let inputs = tokenize_documents(&backbone, &documents)?;
    let engine = recipe.training.precision.select_engine(target.device);
    let word_states = backbone.compute_word_states(&Vec::from_iter(&inputs), 1, engine)?;
    Ok(vec![NamedTensor::new(
        "the states",
        Tensor::cat(&word_states, 0)?,
    )])
}

/// Trains one epoch on `device`, one on the CPU and one on `device` again, and compares both devices' scores.
fn check_device_change(device: &Device) -> anyhow::Result<String> {
    let documents = sample::generate(1, 4);
    let directory = tempfile::tempdir()?;
    let target = Target {
        device,
        is_reference: false,
    };
    let recipe = load_tiny_recipe(Architecture::Atlop, target, &["training.epochs=3"])?;
    for (last_epoch, device) in (1..).zip([device, &Device::Cpu, device]) {
        let corpora = [&documents[..]; 2];
        Training::open(
            directory.path(),
            &recipe,
            corpora,
            Existing::Resume,
            device,
            &mut |_| {},
        )?
        .run_until(last_epoch, &mut |_| {})?;
    }

    let predict_scores = |device: &Device| -> anyhow::Result<Vec<f32>> {
        let options = PredictOptions {
            precision: None,
            mode: PredictionMode::Candidates { min_score: 0.0 },
        };
        let mut predictions =
            Pipeline::load(directory.path(), device)?.predict_all(&documents, &options)?;
        predictions.sort_by_key(|prediction| {
            (
                prediction.title.clone(),
                prediction.head,
                prediction.tail,
                prediction.relation.clone(),
            )
        });
        Ok(predictions
            .iter()
            .filter_map(|prediction| prediction.score)
            .collect())
    };
    let difference =
        compute_max_difference(&predict_scores(device)?, &predict_scores(&Device::Cpu)?)?;
    ensure!(difference < 0.01, "the scores differ by {difference}");
    Ok(format!("scores differ by at most {difference:.1e}"))
}
