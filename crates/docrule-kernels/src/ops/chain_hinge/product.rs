//! The hinge in which the score of a path is a product of probabilities, for one or two links.

use multiversion::multiversion;

use super::{Chain, ChainLink, NO_EDGE, margins::MarginMatrices};

/// Returns the loss of `chain` over one document, and adds its gradient to `logit_grads`.
/// `log_probabilities` holds `ln σ` of the margins.
#[multiversion(targets = "simd")]
pub fn accumulate_hinge(
    chain: &Chain,
    log_probabilities: &MarginMatrices,
    entity_types: &[u32],
    logit_grads: &mut [f32],
) -> f32 {
    let target_link = chain.get_target_link();
    let first_link = chain.links[0];
    let entity_count = entity_types.len();
    let mut best_scores = vec![0.0; log_probabilities.width];
    let mut best_middles = vec![0u32; log_probabilities.width];
    let mut loss = 0.0;
    let mut add_grad = |link: ChainLink, from: usize, to: usize, sign: f32| {
        let row = log_probabilities.get_row(link, from);
        logit_grads[row.logit_offsets[to] as usize + link.column] -=
            sign * row.margins[to].exp_m1();
    };
    for head in 0..entity_count {
        let first_scores = log_probabilities.get_row(first_link, head).margins;
        best_scores.copy_from_slice(first_scores);
        if let Some(&second_link) = chain.links.get(1) {
            best_scores.fill(NO_EDGE);
            for (middle, first_score) in (0..).zip(&first_scores[..entity_count]) {
                let second_scores = log_probabilities
                    .get_row(second_link, middle as usize)
                    .margins;
                let cells = best_scores
                    .iter_mut()
                    .zip(&mut best_middles)
                    .zip(second_scores);
                for ((best_score, best_middle), second_score) in cells {
                    let score = first_score + second_score;
                    (*best_score, *best_middle) = if score > *best_score {
                        (score, middle)
                    } else {
                        (*best_score, *best_middle)
                    };
                }
            }
        }
        let target_scores = log_probabilities.get_row(target_link, head).margins;
        for (tail, target_score) in target_scores[..entity_count].iter().enumerate() {
            let violation = best_scores[tail] + chain.log_offset - target_score;
            let has_types = |types| types == [entity_types[head], entity_types[tail]];
            if tail != head && violation > 0.0 && chain.entity_types.is_none_or(has_types) {
                loss += violation;
                add_grad(target_link, head, tail, -1.0);
                match chain.links.get(1) {
                    None => add_grad(first_link, head, tail, 1.0),
                    Some(&second_link) => {
                        let middle = best_middles[tail] as usize;
                        add_grad(first_link, head, middle, 1.0);
                        add_grad(second_link, middle, tail, 1.0);
                    }
                }
            }
        }
    }
    loss
}
