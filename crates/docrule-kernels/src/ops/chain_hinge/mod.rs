//! A hinge loss between the body of a chain rule, scored by its best path, and the rule's head.

#[cfg(feature = "cuda")]
mod cuda;
mod margins;
mod max_min;
mod product;

use candle_core::{Device, Result, Tensor, bail};

use self::{margins::MarginMatrices, max_min::Workspace};
use super::entity_pairs::count_pairs;
use crate::cpu::{self, simd};

/// The margin of a pair that no path may use.
const NO_EDGE: f32 = f32::NEG_INFINITY;

/// The decision threshold. A logit minus the threshold is the logit's *margin*.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// The threshold of each row is its logit in column 0.
    FirstColumn,
    /// All rows have the given threshold.
    Fixed(f32),
}

/// One atom of a rule's body: a column of the logits, read as a matrix over pairs of entities.
#[derive(Clone, Copy, Debug)]
pub struct ChainLink {
    /// The column of the logits.
    pub column: usize,
    /// Whether the link from `h` to `t` reads the pair `(t, h)`.
    pub inverse: bool,
}

/// A chain rule, as one term of [`compute_chain_hinge_loss`].
#[derive(Clone, Debug)]
pub struct Chain {
    /// The rule's body: the links from the head entity of a pair to its tail entity.
    pub links: Vec<ChainLink>,
    /// The rule's head: the column of the logits that the body is compared with.
    pub target_column: usize,
    /// A constant that is added to the log-probability of the body.
    pub log_offset: f32,
    /// The comparison between the body and the target.
    pub hinge: HingeKind,
    /// If it is set, the term covers only pairs whose head and tail entities have these type ids.
    pub entity_types: Option<[u32; 2]>,
}

/// The loss of one [`Chain`] for one pair of entities.
///
/// A path follows the chain's links from the pair's head to its tail through distinct entities. Let
/// `m` be the maximum, over those paths, of the minimum margin along the path, and let
/// `gap = log_offset + ln σ(m) − ln σ(target's margin)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HingeKind {
    /// The loss is `max(gap, 0)` if `m > 0`, and otherwise 0.
    Forward,
    /// The loss is `max(−gap, 0)` if `m < 0`, and otherwise 0.
    Reverse,
    /// The loss is `max(gap, 0)`, with the maximum sum of `ln σ(margin)` along a path in place of
    /// `ln σ(m)`. Such chains have one or two links, and cannot be mixed with the other kinds.
    Product,
}

impl Chain {
    fn get_target_link(&self) -> ChainLink {
        ChainLink {
            column: self.target_column,
            inverse: false,
        }
    }
}

/// Returns the sum of the losses of `chains` over all ordered entity pairs of a batch, as a scalar.
///
/// `entity_types` has the type id of each entity of each document. `logits` has one row for each pair
/// `(h, t)` with `h ≠ t`, ordered by document, then by `h`, then by `t`. A pair without a path adds
/// nothing. If `logits` is on a GPU and a chain has more than three links, the loss is computed on
/// the CPU and copied back.
///
/// # Errors
///
/// Fails if `logits` does not have one row for each pair or has 2³¹ or more elements, if a chain is
/// empty or refers to a column that is out of bounds, or if the limits of [`HingeKind::Product`] are
/// violated.
pub fn compute_chain_hinge_loss(
    logits: &Tensor,
    entity_types: &[Vec<u32>],
    chains: &[Chain],
    threshold: Threshold,
) -> Result<Tensor> {
    let (row_count, column_count) = logits.dims2()?;
    let pair_count: usize = entity_types
        .iter()
        .map(|types| count_pairs(types.len()))
        .sum();
    if column_count == 0
        || row_count != pair_count
        || u32::try_from(2 * row_count * column_count).is_err()
    {
        bail!(
            "logits of shape {:?} do not match the {pair_count} ordered entity pairs, or have 2³¹ or more elements",
            logits.shape()
        );
    }
    check_chains(chains, column_count)?;
    dispatch_to_cuda!(
        logits.device().is_cuda() && row_count > 0 && cuda::supports_chains(chains),
        cuda::compute_chain_hinge_loss(logits, entity_types, chains, threshold)
    );
    let is_product = has_product_hinge(chains);
    let cpu_logits = logits.to_device(&Device::Cpu)?;
    let mut logit_grads = vec![0.0; row_count * column_count];
    let loss = cpu::with_slices([&cpu_logits], |[logits]| {
        let mut workspace = Workspace::default();
        let mut loss = 0.0;
        let mut document_offset = 0;
        for types in entity_types {
            let entity_count = types.len();
            let mut margins = MarginMatrices::new(
                &logits[document_offset..],
                entity_count,
                column_count,
                threshold,
                chains,
            );
            if is_product {
                margins.apply_log_sigmoid();
            }
            let document_grads = &mut logit_grads[document_offset..];
            for chain in chains
                .iter()
                .filter(|chain| chain.links.len() < entity_count)
            {
                loss += if is_product {
                    product::accumulate_hinge(chain, &margins, types, document_grads)
                } else {
                    max_min::find_best_paths(chain, &margins, types, &mut workspace);
                    max_min::accumulate_hinge(chain, &mut workspace, document_grads)
                };
            }
            document_offset += count_pairs(entity_count) * column_count;
        }
        loss
    })?;
    if threshold == Threshold::FirstColumn {
        logit_grads
            .chunks_mut(column_count)
            .for_each(|row| row[0] -= simd::sum(row));
    }
    let loss = cpu::create_node([&cpu_logits], vec![loss], (), move |_, _, grad| {
        Ok([logit_grads
            .iter()
            .map(|logit_grad| logit_grad * grad[0])
            .collect()])
    })?;
    loss.to_device(logits.device())
}

fn has_product_hinge(chains: &[Chain]) -> bool {
    chains.iter().any(|chain| chain.hinge == HingeKind::Product)
}

fn check_chains(chains: &[Chain], column_count: usize) -> Result<()> {
    let is_product = has_product_hinge(chains);
    for chain in chains {
        let mut columns = chain
            .links
            .iter()
            .map(|link| link.column)
            .chain([chain.target_column]);
        if let Some(column) = columns.find(|&column| column >= column_count) {
            bail!(
                "column {column} of a chain is out of bounds for logits of {column_count} columns"
            );
        }
        if chain.links.is_empty() {
            bail!("a chain has no links");
        }
        if is_product && (chain.hinge != HingeKind::Product || chain.links.len() > 2) {
            bail!("if one chain has the product hinge, all must have it, with at most two links");
        }
    }
    Ok(())
}
