//! The row order of tensors with one row for each ordered pair `(head, tail)` of distinct entities:
//! by document, then by head, then by tail.

#[cfg(feature = "cuda")]
pub mod cuda;

/// Returns the number of ordered pairs of distinct entities.
pub fn count_pairs(entity_count: usize) -> usize {
    entity_count * entity_count.saturating_sub(1)
}

/// Returns the row of the pair `(head, tail)` within its document.
#[inline]
pub fn get_pair_index(entity_count: usize, head: usize, tail: usize) -> usize {
    head * (entity_count - 1) + tail - usize::from(tail > head)
}
