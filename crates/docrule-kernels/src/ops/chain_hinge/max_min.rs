//! The forward and reverse hinges, in which the score of a path is its minimum margin.

use std::{iter, mem};

use multiversion::multiversion;

use super::{
    Chain, ChainLink, HingeKind, NO_EDGE,
    margins::{MarginMatrices, MarginRow},
};
use crate::cpu::simd;

/// A node in the tree of the paths from one entity. The tree is a list with parents before children.
#[derive(Clone, Copy)]
struct Path {
    last_entity: u32,
    /// The index of the path without its last link. The empty path has index 0.
    parent: u32,
    min_margin: f32,
    /// The index of the logit that has the minimum margin, and therefore receives the gradient.
    min_logit_index: u32,
}

/// The pairs of one chain that may have a loss, as one padded row for each head entity. The buffers
/// are reused for all chains.
#[derive(Default)]
pub struct Workspace {
    paths: Vec<Path>,
    /// The score of each pair's best path.
    body_margins: Vec<f32>,
    /// The index of the logit that each of `body_margins` comes from.
    body_logit_indices: Vec<u32>,
    target_margins: Vec<f32>,
    /// The offset of each pair's row in the document's logits.
    target_logit_offsets: Vec<u32>,
    /// The chain's `log_offset` for the pairs that the hinge covers, and an infinity for the others.
    log_offsets: Vec<f32>,
    body_log_probabilities: Vec<f32>,
    target_log_probabilities: Vec<f32>,
}

/// Returns the exclusive lower and upper bounds of the body margins that `hinge` covers.
#[inline]
fn get_margin_bounds(hinge: HingeKind) -> (f32, f32) {
    if hinge == HingeKind::Reverse {
        (NO_EDGE, 0.0)
    } else {
        (0.0, f32::INFINITY)
    }
}

/// Fills `paths` with the tree of paths from the entity `start` along `links` whose margins all
/// exceed `lower_bound`. Returns the index of the first path that has all the links.
#[inline(always)]
fn enumerate_paths(
    paths: &mut Vec<Path>,
    start: usize,
    links: &[ChainLink],
    matrices: &MarginMatrices,
    lower_bound: f32,
) -> usize {
    paths.clear();
    paths.push(Path {
        last_entity: start as u32,
        parent: 0,
        min_margin: f32::INFINITY,
        min_logit_index: 0,
    });
    let mut level_start = 0;
    for &link in links {
        for parent in mem::replace(&mut level_start, paths.len())..paths.len() {
            let path = paths[parent];
            let row = matrices.get_row(link, path.last_entity as usize);
            for (entity, (&margin, logit_offset)) in
                (0..).zip(row.margins.iter().zip(row.logit_offsets))
            {
                if margin > lower_bound
                    && (parent == 0
                        || !iter_earlier_entities(paths, path).any(|visited| visited == entity))
                {
                    let (min_margin, min_logit_index) = if margin < path.min_margin {
                        (margin, logit_offset + link.column as u32)
                    } else {
                        (path.min_margin, path.min_logit_index)
                    };
                    paths.push(Path {
                        last_entity: entity,
                        parent: parent as u32,
                        min_margin,
                        min_logit_index,
                    });
                }
            }
        }
    }
    level_start
}

/// Iterates over the entities of a non-empty `path`, except its last.
#[inline(always)]
fn iter_earlier_entities(paths: &[Path], path: Path) -> impl Iterator<Item = u32> {
    let ancestors = iter::successors(Some(path.parent), |&index| {
        (index != 0).then(|| paths[index as usize].parent)
    });
    ancestors.map(|index| paths[index as usize].last_entity)
}

/// Fills `workspace` with the best path of `chain` and the target's margin for each pair. It skips
/// head entities that have no pair within the hinge's bounds.
#[multiversion(targets = "simd")]
pub fn find_best_paths(
    chain: &Chain,
    matrices: &MarginMatrices,
    entity_types: &[u32],
    workspace: &mut Workspace,
) {
    let Workspace {
        paths,
        body_margins,
        body_logit_indices,
        target_margins,
        target_logit_offsets,
        ..
    } = workspace;
    let (&last_link, earlier_links) = chain
        .links
        .split_last()
        .expect("empty chains were rejected");
    let (lower_bound, upper_bound) = get_margin_bounds(chain.hinge);
    let entity_count = entity_types.len();
    let width = matrices.width;
    let mut masked_margins = Vec::new();
    body_margins.resize(entity_count * width, lower_bound);
    body_logit_indices.resize(entity_count * width, 0);
    target_margins.clear();
    target_logit_offsets.clear();
    let has_head_type = |&head: &usize| {
        chain
            .entity_types
            .is_none_or(|[head_type, _]| entity_types[head] == head_type)
    };
    for head in (0..entity_count).filter(has_head_type) {
        if chain.hinge == HingeKind::Forward
            && !matrices.has_margin_above(chain.links[0], head, lower_bound)
        {
            continue;
        }
        let first_path = enumerate_paths(paths, head, earlier_links, matrices, lower_bound);
        let best_margins = &mut body_margins[target_margins.len()..][..width];
        let best_logit_indices = &mut body_logit_indices[target_margins.len()..][..width];
        best_margins.fill(lower_bound);
        for &path in &paths[first_path..] {
            let MarginRow {
                mut margins,
                logit_offsets,
            } = matrices.get_row(last_link, path.last_entity as usize);
            if earlier_links.len() > 1 {
                margins.clone_into(&mut masked_margins);
                iter_earlier_entities(paths, path)
                    .for_each(|entity| masked_margins[entity as usize] = NO_EDGE);
                margins = &masked_margins;
            }
            extend_path(
                best_margins,
                best_logit_indices,
                path,
                margins,
                logit_offsets,
                last_link.column as u32,
            );
        }
        best_margins[head] = lower_bound;
        if let Some([_, tail_type]) = chain.entity_types {
            best_margins
                .iter_mut()
                .zip(entity_types)
                .filter(|(_, entity_type)| **entity_type != tail_type)
                .for_each(|(margin, _)| *margin = lower_bound);
        }
        let has_covered_pair = best_margins.iter().fold(false, |found, &margin| {
            found | ((margin > lower_bound) & (margin < upper_bound))
        });
        if has_covered_pair {
            let target_row = matrices.get_row(chain.get_target_link(), head);
            target_margins.extend_from_slice(target_row.margins);
            target_logit_offsets.extend_from_slice(target_row.logit_offsets);
        }
    }
}

/// Extends `path` to every entity by one link, which reads `column` of the logits. It updates
/// `best_margins` and `best_logit_indices` where the extended path is better.
#[inline(always)]
fn extend_path(
    best_margins: &mut [f32],
    best_logit_indices: &mut [u32],
    path: Path,
    link_margins: &[f32],
    logit_offsets: &[u32],
    column: u32,
) {
    let cells = best_margins
        .iter_mut()
        .zip(best_logit_indices)
        .zip(link_margins)
        .zip(logit_offsets);
    for (((best_margin, best_index), &link_margin), logit_offset) in cells {
        let is_new_minimum = link_margin < path.min_margin;
        let margin = if is_new_minimum {
            link_margin
        } else {
            path.min_margin
        };
        let logit_index = if is_new_minimum {
            logit_offset.wrapping_add(column)
        } else {
            path.min_logit_index
        };
        // This is a bitwise select, because a masked store is slow on some processors.
        *best_index ^=
            (*best_index ^ logit_index) & u32::from(margin > *best_margin).wrapping_neg();
        *best_margin = if margin > *best_margin {
            margin
        } else {
            *best_margin
        };
    }
}

/// Returns the loss of `chain` over the pairs that [`find_best_paths`] left in `workspace`, and adds
/// its gradient to `logit_grads`.
#[multiversion(targets = "simd")]
pub fn accumulate_hinge(chain: &Chain, workspace: &mut Workspace, logit_grads: &mut [f32]) -> f32 {
    let Workspace {
        body_margins,
        body_logit_indices,
        target_margins,
        target_logit_offsets,
        log_offsets,
        body_log_probabilities,
        target_log_probabilities,
        ..
    } = workspace;
    let (lower_bound, upper_bound) = get_margin_bounds(chain.hinge);
    let log_offset = chain.log_offset;
    let target_column = chain.target_column;
    let sign = if chain.hinge == HingeKind::Reverse {
        -1.0
    } else {
        1.0
    };
    let body_margins = &mut body_margins[..target_margins.len()];
    // An infinite offset makes the loss zero for pairs that the hinge does not cover.
    let select_offset = |&margin: &f32| {
        if (margin > lower_bound) & (margin < upper_bound) {
            log_offset
        } else {
            -sign * f32::INFINITY
        }
    };
    log_offsets.clear();
    log_offsets.extend(body_margins.iter().map(select_offset));
    simd::compute_log_sigmoids(body_margins, body_log_probabilities);
    simd::compute_log_sigmoids(target_margins, target_log_probabilities);

    // The margins now hold the derivatives of `ln σ`, and the loop turns them into gradients. It also
    // replaces each log-probability of the body with the pair's loss.
    let body_grads = body_margins;
    let target_grads = target_margins;
    let losses = body_log_probabilities;
    let grads = body_grads.iter_mut().zip(&mut *target_grads);
    let cells = losses
        .iter_mut()
        .zip(&*target_log_probabilities)
        .zip(&*log_offsets)
        .zip(grads);
    // The loop compiles without branches, because violations are too irregular to predict.
    for (((loss, target_log_probability), log_offset), (body_grad, target_grad)) in cells {
        let body_log_probability = *loss;
        let violation = sign * (log_offset + body_log_probability - target_log_probability);
        let factor = if violation > 0.0 { sign } else { 0.0 };
        *loss = if violation > 0.0 { violation } else { 0.0 };
        *body_grad *= factor;
        *target_grad *= -factor;
    }
    let bodies = body_logit_indices.iter().zip(&*body_grads);
    let targets = target_logit_offsets.iter().zip(&*target_grads);
    for ((&body_index, body_grad), (&target_offset, target_grad)) in bodies.zip(targets) {
        logit_grads[body_index as usize] += body_grad;
        logit_grads[target_offset as usize + target_column] += target_grad;
    }
    simd::sum(losses)
}
