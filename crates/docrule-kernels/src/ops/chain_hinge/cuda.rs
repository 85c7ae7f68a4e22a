//! The hinge losses of all chains over a batch of documents on a GPU, in three kernel launches.

use candle_core::{Result, Tensor};

use super::{Chain, Threshold, has_product_hinge};
use crate::{
    cuda::{DeviceTensor, Gpu, Grid, KernelArg},
    ops::entity_pairs::cuda::upload_documents,
};

/// Returns whether the kernels support the number and the lengths of `chains`.
pub fn supports_chains(chains: &[Chain]) -> bool {
    chains.len() <= usize::from(u16::MAX) && chains.iter().all(|chain| chain.links.len() <= 3)
}

pub fn compute_chain_hinge_loss(
    logits: &Tensor,
    entity_types: &[Vec<u32>],
    chains: &[Chain],
    threshold: Threshold,
) -> Result<Tensor> {
    let gpu = Gpu::for_device(logits.device())?;
    let (row_count, column_count) = logits.dims2()?;
    let entity_counts = Vec::from_iter(entity_types.iter().map(Vec::len));
    let cell_count: usize = entity_counts.iter().map(|count| count * count).sum();
    let documents = upload_documents(gpu, &entity_counts)?;
    let entity_types = gpu.upload(&entity_types.concat())?;
    let (uses_first_column, fixed_threshold): (usize, f32) = match threshold {
        Threshold::FirstColumn => (1, 0.0),
        Threshold::Fixed(value) => (0, value),
    };
    let stores_log_sigmoids = usize::from(has_product_hinge(chains));
    let input = DeviceTensor::new(logits)?;
    let margins = gpu.allocate::<f32>(column_count * cell_count)?;
    let args: [&dyn KernelArg; 9] = [
        &input,
        &documents,
        &row_count,
        &column_count,
        &cell_count,
        &uses_first_column,
        &fixed_threshold,
        &stores_log_sigmoids,
        &margins,
    ];
    gpu.launch(
        "compute_chain_margins",
        Grid::from_thread_count(row_count * column_count),
        &args,
    )?;

    let chain_table = gpu.upload(&Vec::from_iter(chains.iter().flat_map(encode_chain)))?;
    let margin_grads = gpu.allocate_zeros::<u64>(column_count * cell_count + 1)?;
    let args: [&dyn KernelArg; 8] = [
        &margins,
        &documents,
        &entity_types,
        &chain_table,
        &row_count,
        &column_count,
        &cell_count,
        &margin_grads,
    ];
    gpu.launch(
        "compute_chain_hinge",
        Grid::new([row_count.div_ceil(128), chains.len()], 128),
        &args,
    )?;

    let logit_grads = gpu.allocate(row_count * column_count)?;
    let loss = gpu.allocate(1)?;
    let args: [&dyn KernelArg; 8] = [
        &margin_grads,
        &documents,
        &row_count,
        &column_count,
        &cell_count,
        &uses_first_column,
        &logit_grads,
        &loss,
    ];
    gpu.launch(
        "compute_chain_gradient",
        Grid::from_thread_count(32 * row_count),
        &args,
    )?;
    gpu.create_loss_node(logits, loss, logit_grads)
}

/// Encodes the `Chain` of kernels/chain_hinge.cu.
fn encode_chain(chain: &Chain) -> [u32; 10] {
    let encode_link = |index: usize| {
        chain
            .links
            .get(index)
            .map_or(0, |link| 2 * link.column as u32 + u32::from(link.inverse))
    };
    let [head_type, tail_type] = chain.entity_types.unwrap_or_default();
    [
        encode_link(0),
        encode_link(1),
        encode_link(2),
        chain.links.len() as u32,
        chain.target_column as u32,
        chain.hinge as u32,
        chain.entity_types.is_some().into(),
        head_type,
        tail_type,
        chain.log_offset.to_bits(),
    ]
}
