//! The table from which CUDA kernels find the document and the entities of a row.

use candle_core::Result;

use super::count_pairs;
use crate::cuda::{Buffer, Gpu};

/// Uploads one `Document` of kernels/entity_pairs.cuh for each of `entity_counts`, and a sentinel.
pub fn upload_documents(gpu: &Gpu, entity_counts: &[usize]) -> Result<Buffer<u32>> {
    let mut table = Vec::new();
    let mut first_row = 0;
    let mut first_cell = 0;
    let mut first_entity = 0;
    for &entity_count in entity_counts.iter().chain(&[0]) {
        table.extend([first_row, first_cell, first_entity, entity_count].map(|value| value as u32));
        first_row += count_pairs(entity_count);
        first_cell += entity_count * entity_count;
        first_entity += entity_count;
    }
    gpu.upload(&table)
}
