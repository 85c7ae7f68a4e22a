//! DREEAM's losses on pair attention, with gold evidence or a teacher's attention as the target.

use std::collections::HashMap;

use candle_core::{DType, Device, Result, Tensor};
use docrule_backbone::EntityPair;
use docrule_kernels::{CsrMatrix, Engine};

use crate::example::Example;

/// The addend inside each logarithm. A pair's attention is exactly 0 outside its entities' windows.
const LOG_EPSILON: f64 = 1e-6;

/// Returns the sum, over ordered pairs with gold evidence, of KL(evidence ‖ attention by sentence), or
/// `None` if none of `pairs` has evidence. `attention` has the shape `[pairs.len(), token_count]`.
pub fn compute_supervised_loss(
    pairs: &[EntityPair],
    attention: &Tensor,
    examples: &[&Example],
    engine: Engine,
) -> Result<Option<Tensor>> {
    // Each cited sentence gets one mask row, in the order of first citation.
    let mut mask_rows = HashMap::new();
    let mut token_bounds = Vec::new();
    let mut cited_rows = CsrMatrix::default();
    let mut target_probabilities = Vec::new();
    for pair in pairs {
        let example = examples[pair.document_index];
        let targets = example
            .evidence
            .get(&pair.entities)
            .map_or(&[][..], Vec::as_slice);
        target_probabilities.extend(targets.iter().map(|target| target.probability));
        cited_rows.push_row(targets.iter().map(|target| {
            let sentence_key = (pair.document_index, target.sentence_index);
            *mask_rows.entry(sentence_key).or_insert_with(|| {
                let tokens = &example.input.sentence_token_ranges()[target.sentence_index];
                token_bounds.push([tokens.start as u32, tokens.end as u32]);
                (token_bounds.len() - 1) as u32
            })
        }));
    }
    if target_probabilities.is_empty() {
        return Ok(None);
    }
    let device = attention.device();
    let masks = build_sentence_masks(token_bounds, attention.dim(1)?, device)?;
    let probabilities = engine.sampled_matmul(attention, &masks, &cited_rows)?;
    let targets = Tensor::from_vec(target_probabilities, probabilities.shape(), device)?;
    compute_kl_divergence(&targets, &probabilities).map(Some)
}

/// Returns a tensor of shape `[token_bounds.len(), token_count]` with ones from each start to each end.
/// It is computed on the device, since a large upload would synchronize with it.
fn build_sentence_masks(
    token_bounds: Vec<[u32; 2]>,
    token_count: usize,
    device: &Device,
) -> Result<Tensor> {
    let sentence_count = token_bounds.len();
    let bounds = Tensor::from_vec(token_bounds.into_flattened(), (sentence_count, 2), device)?;
    let positions = Tensor::arange(0, token_count as u32, device)?;
    let is_from_start = positions.broadcast_ge(&bounds.narrow(1, 0, 1)?)?;
    let is_before_end = positions.broadcast_lt(&bounds.narrow(1, 1, 1)?)?;
    (is_from_start * is_before_end)?.to_dtype(DType::F32)
}

/// Returns the sum of KL(`targets` ‖ `probabilities`) over all distributions in the two tensors.
pub fn compute_kl_divergence(targets: &Tensor, probabilities: &Tensor) -> Result<Tensor> {
    let log_targets = (targets + LOG_EPSILON)?.log()?;
    let log_probabilities = (probabilities + LOG_EPSILON)?.log()?;
    (targets * (log_targets - log_probabilities)?)?.sum_all()
}
