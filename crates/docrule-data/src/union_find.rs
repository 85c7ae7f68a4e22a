//! Disjoint sets of indices.

/// A partition of the indices `0..len` into disjoint sets, each represented by its root element.
///
/// The root of a merged set is determined by the arguments and never by the sizes of the sets, so
/// callers can order sets by their roots. Every method panics on an index that is out of range.
///
/// ```
/// use docrule_data::UnionFind;
///
/// let mut sets = UnionFind::new(4);
/// sets.union(3, 1);
/// assert_eq!(sets.into_roots(), [0, 1, 2, 1]);
/// ```
#[derive(Debug, Clone, Default)]
pub struct UnionFind {
    /// The parent of each element. A root is its own parent.
    parents: Vec<usize>,
}

impl UnionFind {
    /// Creates `element_count` sets of one element each.
    pub fn new(element_count: usize) -> Self {
        Self {
            parents: (0..element_count).collect(),
        }
    }

    /// Adds a set of one new element, and returns the element's index.
    pub fn add_element(&mut self) -> usize {
        let element = self.parents.len();
        self.parents.push(element);
        element
    }

    /// Returns the root of the set that contains `element`, and halves the path to that root.
    #[inline]
    pub fn find(&mut self, mut element: usize) -> usize {
        while self.parents[element] != element {
            self.parents[element] = self.parents[self.parents[element]];
            element = self.parents[element];
        }
        element
    }

    /// Returns the root of the set that contains `element`, without path compression.
    pub fn get_root(&self, mut element: usize) -> usize {
        while self.parents[element] != element {
            element = self.parents[element];
        }
        element
    }

    /// Merges the sets that contain `first` and `second`. The smaller root becomes the new root.
    #[inline]
    pub fn union(&mut self, first: usize, second: usize) {
        let first_root = self.find(first);
        let second_root = self.find(second);
        self.parents[first_root.max(second_root)] = first_root.min(second_root);
    }

    /// Merges the set that contains `source` into the set that contains `target`, whose root stays.
    #[inline]
    pub fn merge_into(&mut self, source: usize, target: usize) {
        let target_root = self.find(target);
        let source_root = self.find(source);
        self.parents[source_root] = target_root;
    }

    /// Returns the root of every element, by element index.
    pub fn into_roots(mut self) -> Vec<usize> {
        for element in 0..self.parents.len() {
            self.parents[element] = self.find(element);
        }
        self.parents
    }
}

#[cfg(test)]
mod tests {
    use super::UnionFind;

    #[test]
    fn union_keeps_the_smallest_element_as_the_root() {
        let mut sets = UnionFind::new(6);
        for [first, second] in [[4, 5], [3, 4], [5, 1], [2, 2]] {
            sets.union(first, second);
        }
        assert_eq!(sets.get_root(5), 1);
        assert_eq!(sets.into_roots(), [0, 1, 2, 1, 1, 1]);
    }

    #[test]
    fn merge_into_keeps_the_root_of_the_target() {
        let mut sets = UnionFind::new(3);
        sets.merge_into(0, 1);
        let added = sets.add_element();
        sets.merge_into(0, added);
        assert_eq!(sets.into_roots(), [3, 3, 2, 3]);
    }
}
