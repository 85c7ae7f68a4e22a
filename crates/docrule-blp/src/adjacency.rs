//! Adjacency lists in compressed sparse row (CSR) layout.

/// A list of indices for each key in `0..key_count`, stored in one allocation.
#[derive(Debug, Clone, Default)]
pub(crate) struct AdjacencyLists {
    offsets: Vec<u32>,
    values: Vec<u32>,
}

impl AdjacencyLists {
    /// Groups the `(key, value)` pairs of `entries` by key. Values keep their order.
    pub(crate) fn new(
        key_count: usize,
        entries: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Self {
        // A key's count is stored at `key + 2`. After the prefix sum, `offsets[key + 1]` is the
        // key's write cursor, and it ends as the start offset of the next key.
        let mut offsets = vec![0; key_count + 2];
        entries.clone().for_each(|(key, _)| offsets[key + 2] += 1);
        for key in 1..offsets.len() {
            offsets[key] += offsets[key - 1];
        }
        let mut values = vec![0; offsets[key_count + 1] as usize];
        for (key, value) in entries {
            values[offsets[key + 1] as usize] = value as u32;
            offsets[key + 1] += 1;
        }
        Self { offsets, values }
    }

    /// Returns the values of `key`.
    #[inline]
    pub(crate) fn get(&self, key: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let values = &self.values[self.offsets[key] as usize..self.offsets[key + 1] as usize];
        values.iter().map(|&value| value as usize)
    }
}
