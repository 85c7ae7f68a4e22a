//! The effect of reduced precision on the gradients of a pretrained encoder.

use std::path::Path;

use candle_core::Tensor;
use docrule::{
    Device, Precision, create_initial_backbone,
    data::{Corpus, Document, get_pair_index},
    recipe,
};
use docrule_backbone::{Backbone, ForwardContext};
use docrule_kernels::{Parameter, accumulate_gradients};

fn compute_cosine(left: &[f32], right: &[f32]) -> f64 {
    let dot = |left: &[f32], right: &[f32]| -> f64 {
        left.iter()
            .zip(right)
            .map(|(&left, &right)| f64::from(left) * f64::from(right))
            .sum()
    };
    dot(left, right) / (dot(left, left) * dot(right, right)).sqrt()
}

fn list_matrices(backbone: &Backbone) -> Vec<&Parameter> {
    backbone
        .parameters()
        .iter()
        .filter(|parameter| parameter.value().rank() == 2)
        .collect()
}

/// Returns the flattened gradient of each weight matrix for the loss on `document`.
fn compute_gradients(
    backbone: &Backbone,
    document: &Document,
    precision: Precision,
) -> Vec<Vec<f32>> {
    let input = backbone.tokenize(document).unwrap();
    let relations = &backbone.config().relations;
    let mut context = ForwardContext::for_training(precision.select_engine(&Device::Cpu), 0.0, 0);
    let logits = backbone.compute_logits(&[&input], &mut context).unwrap();
    let mut labels = vec![vec![0f32; relations.len() + 1]; input.pair_count()];
    for label in document.facts() {
        let row = get_pair_index(input.entity_count(), label.head, label.tail);
        labels[row][relations.get_id(&label.relation).unwrap() as usize + 1] = 1.0;
    }
    let labels = Tensor::new(labels, &Device::Cpu).unwrap();
    let loss = docrule_loss::compute_atgl_loss(&logits, &labels, 6.0).unwrap();
    accumulate_gradients(&loss, backbone.parameters()).unwrap();
    let gradients = list_matrices(backbone)
        .into_iter()
        .map(|matrix| matrix.take_gradient().unwrap().unwrap());
    gradients
        .map(|gradient| gradient.values.flatten_all().unwrap().to_vec1().unwrap())
        .collect()
}

#[test]
#[ignore = "needs DOCRULE_DATA, and downloads the default encoder"]
fn every_matrix_gets_nearly_the_gradient_of_single_precision() {
    let data_directory = std::env::var("DOCRULE_DATA").unwrap();
    let documents = Corpus::read(Path::new(&data_directory).join("dwie/dev.json"))
        .unwrap()
        .documents;
    let recipe = recipe::load("default", &["seed=1"]).unwrap();
    let backbone = create_initial_backbone(&recipe, &documents, &Device::Cpu, &mut |_| {}).unwrap();
    let matrices = list_matrices(&backbone);
    assert!(!matrices.is_empty());

    let expected_gradients = compute_gradients(&backbone, &documents[0], Precision::F32);
    for (precision, min_cosine) in [(Precision::Int16, 0.9999), (Precision::Int8, 0.98)] {
        let gradients = compute_gradients(&backbone, &documents[0], precision);
        for (index, matrix) in matrices.iter().enumerate() {
            let cosine = compute_cosine(&gradients[index], &expected_gradients[index]);
            assert!(
                cosine > min_cosine,
                "{} in {precision:?}: {cosine}",
                matrix.name()
            );
        }
    }
}
