//! Checks the classification losses and the rule losses.

use candle_core::Tensor;
use docrule_kernels::{
    Chain, ChainLink, ClassificationLoss, HingeKind, Threshold, compute_chain_hinge_loss,
    compute_classification_loss,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::harness::OpCase;
use crate::gpu::checker::Checker;

/// The columns of the logits that the rule losses read.
const RULE_CLASS_COUNT: usize = 40;

pub fn check_classification_losses(checker: &mut Checker) {
    let pair_count = 50;
    let class_count = 70;
    // The threshold class is never positive, and the last pairs have no relation.
    let is_positive =
        |index: usize| !index.is_multiple_of(class_count) && index % 53 < 2 && index < 3000;
    for loss in [
        ClassificationLoss::AdaptiveThreshold,
        ClassificationLoss::Atgl(6.0),
        ClassificationLoss::BinaryCrossEntropy,
    ] {
        OpCase::without_parameters(&format!("{loss:?}"), &[&[pair_count, class_count]]).check(
            checker,
            |_, inputs, _| {
                let values =
                    (0..pair_count * class_count).map(|index| f32::from(is_positive(index)));
                let labels = Tensor::from_iter(values, inputs[0].device())?
                    .reshape((pair_count, class_count))?;
                compute_classification_loss(&(&inputs[0] * 20.0)?, &labels, loss)
            },
        );
    }
}

pub fn check_chain_hinge_losses(checker: &mut Checker) {
    let both_directions = [HingeKind::Forward, HingeKind::Reverse];
    check_chain_hinge_loss(checker, &both_directions, 3, Threshold::FirstColumn);
    check_chain_hinge_loss(checker, &both_directions, 2, Threshold::Fixed(1.5));
    check_chain_hinge_loss(checker, &[HingeKind::Forward], 4, Threshold::FirstColumn);
    check_chain_hinge_loss(checker, &[HingeKind::Product], 2, Threshold::Fixed(0.0));
}

/// Checks random chains of up to `max_length` links, on a batch of four documents.
fn check_chain_hinge_loss(
    checker: &mut Checker,
    hinges: &[HingeKind],
    max_length: usize,
    threshold: Threshold,
) {
    let entity_types = [vec![0, 1, 0, 0, 1], vec![0], vec![1, 0], vec![0; 13]];
    let pair_count = entity_types
        .iter()
        .map(|types| types.len() * (types.len() - 1))
        .sum();
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    let create_chain = |index: usize| Chain {
        links: (0..=index / 2 % max_length)
            .map(|_| ChainLink {
                column: rng.random_range(1..RULE_CLASS_COUNT as _),
                inverse: rng.random(),
            })
            .collect(),
        target_column: rng.random_range(1..RULE_CLASS_COUNT as _),
        log_offset: -0.05,
        hinge: hinges[index % hinges.len()],
        entity_types: index.is_multiple_of(5).then_some([0, 1]),
    };
    let chains = Vec::from_iter((0..24).map(create_chain));
    let name = format!("chain_hinge, {hinges:?}, {max_length} links,");
    OpCase::without_parameters(&name, &[&[pair_count, RULE_CLASS_COUNT]]).check(
        checker,
        |_, inputs, _| {
            compute_chain_hinge_loss(&(&inputs[0] * 3.0)?, &entity_types, &chains, threshold)
        },
    );
}
