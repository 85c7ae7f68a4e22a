//! A model's scores for every relation of every ordered pair of a document's entities.

/// Returns the pairs `(head, tail)` of distinct entities, in the order in which models score them:
/// by head, and then by tail.
pub fn ordered_pairs(entity_count: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..entity_count).flat_map(move |head| {
        let tails = (0..entity_count).filter(move |&tail| tail != head);
        tails.map(move |tail| (head, tail))
    })
}

/// Returns the index of the pair `(head, tail)` of distinct entities in [`ordered_pairs`].
pub fn get_pair_index(entity_count: usize, head: usize, tail: usize) -> usize {
    head * (entity_count - 1) + tail - usize::from(tail > head)
}

/// A matrix of shape `[pair_count, relation_count]` whose rows follow [`ordered_pairs`].
///
/// Each value is a margin: the logit of a fact minus the model's threshold, in log-odds.
#[derive(Clone, Debug, PartialEq)]
pub struct Margins {
    entity_count: usize,
    relation_count: usize,
    values: Vec<f32>,
}

impl Margins {
    /// Creates the matrix from `values` in row-major order.
    ///
    /// # Panics
    ///
    /// Panics unless `values` has `relation_count` values for each of [`ordered_pairs`].
    pub fn new(entity_count: usize, relation_count: usize, values: Vec<f32>) -> Self {
        let pair_count = entity_count * entity_count.saturating_sub(1);
        assert_eq!(values.len(), pair_count * relation_count);
        Self {
            entity_count,
            relation_count,
            values,
        }
    }

    /// Returns the number of entities.
    pub fn entity_count(&self) -> usize {
        self.entity_count
    }

    /// Returns the number of relations.
    pub fn relation_count(&self) -> usize {
        self.relation_count
    }

    /// Returns the margin of each relation for the distinct entities `head` and `tail`.
    ///
    /// # Panics
    ///
    /// May panic if `head` equals `tail`, or either is out of range.
    pub fn pair(&self, head: usize, tail: usize) -> &[f32] {
        let offset = get_pair_index(self.entity_count, head, tail) * self.relation_count;
        &self.values[offset..][..self.relation_count]
    }

    /// Returns the margins of [`pair`](Self::pair) as a mutable slice.
    ///
    /// # Panics
    ///
    /// May panic if `head` equals `tail`, or either is out of range.
    pub fn pair_mut(&mut self, head: usize, tail: usize) -> &mut [f32] {
        let offset = get_pair_index(self.entity_count, head, tail) * self.relation_count;
        &mut self.values[offset..][..self.relation_count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pair_indices_enumerate_the_ordered_pairs() {
        let indices = ordered_pairs(5).map(|(head, tail)| get_pair_index(5, head, tail));
        assert!(indices.eq(0..20));
    }
}
