//! A sparse accumulator of path counts.

/// The entities at which the paths from one start entity end, with the number of paths to each.
#[derive(Debug, Clone)]
pub struct EndpointCounts {
    /// The number of paths to each entity, indexed by entity id.
    path_counts: Vec<u64>,
    /// Every entity that was reached, once each. Its path count may since have dropped to zero.
    reached_entities: Vec<u32>,
    endpoint_count: u64,
    total_path_count: u64,
}

/// A state that [`EndpointCounts::restore`] can return to.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    reached_entity_count: usize,
    endpoint_count: u64,
    total_path_count: u64,
}

impl EndpointCounts {
    /// Returns the number of distinct endpoints.
    pub fn endpoint_count(&self) -> u64 {
        self.endpoint_count
    }

    /// Returns the number of paths to all endpoints.
    pub fn total_path_count(&self) -> u64 {
        self.total_path_count
    }

    /// Returns the number of paths that end at `entity`.
    #[inline]
    pub fn get_path_count(&self, entity: u32) -> u64 {
        self.path_counts.get(entity as usize).copied().unwrap_or(0)
    }

    /// Iterates over the distinct endpoints, in an unspecified order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.reached_entities
            .iter()
            .copied()
            .filter(|&entity| self.get_path_count(entity) > 0)
    }

    pub(super) fn new(entity_count: usize) -> Self {
        Self {
            path_counts: vec![0; entity_count],
            reached_entities: Vec::new(),
            endpoint_count: 0,
            total_path_count: 0,
        }
    }

    #[inline]
    pub(super) fn add_paths(&mut self, entity: u32, path_count: u64) {
        let entity_path_count = &mut self.path_counts[entity as usize];
        if *entity_path_count == 0 {
            self.reached_entities.push(entity);
            self.endpoint_count += 1;
        }
        *entity_path_count += path_count;
        self.total_path_count += path_count;
    }

    /// Subtracts paths. No path may be added until [`Self::undo_remove`] has reverted this call.
    #[inline]
    pub(super) fn remove_paths(&mut self, entity: u32, path_count: u64) {
        let entity_path_count = &mut self.path_counts[entity as usize];
        *entity_path_count -= path_count;
        self.endpoint_count -= u64::from(*entity_path_count == 0 && path_count > 0);
        self.total_path_count -= path_count;
    }

    /// Reverts [`Self::add_paths`] for `entity`. [`Self::restore`] reverts the totals.
    #[inline]
    pub(super) fn undo_add(&mut self, entity: u32, path_count: u64) {
        self.path_counts[entity as usize] -= path_count;
    }

    /// Reverts [`Self::remove_paths`] for `entity`. [`Self::restore`] reverts the totals.
    #[inline]
    pub(super) fn undo_remove(&mut self, entity: u32, path_count: u64) {
        self.path_counts[entity as usize] += path_count;
    }

    pub(super) fn create_checkpoint(&self) -> Checkpoint {
        Checkpoint {
            reached_entity_count: self.reached_entities.len(),
            endpoint_count: self.endpoint_count,
            total_path_count: self.total_path_count,
        }
    }

    /// Completes a rollback to `checkpoint`, after every later addition and removal was undone.
    pub(super) fn restore(&mut self, checkpoint: Checkpoint) {
        self.reached_entities
            .truncate(checkpoint.reached_entity_count);
        self.endpoint_count = checkpoint.endpoint_count;
        self.total_path_count = checkpoint.total_path_count;
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        for entity in self.reached_entities.drain(..) {
            self.path_counts[entity as usize] = 0;
        }
        self.endpoint_count = 0;
        self.total_path_count = 0;
    }
}
