//! A map from rule bodies to values, in which bodies share their common prefixes.

use rustc_hash::FxHashMap;

use super::directed_relation::DirectedRelation;

/// A trie that maps rule bodies to values, such as the ids of the rules that have each body.
///
/// A weighted join traverses the trie and the graph together, so it joins a prefix once for all
/// the bodies that start with it.
#[derive(Debug, Clone, PartialEq)]
pub struct BodyTrie<T> {
    /// The value of the body that ends at this node.
    value: Option<T>,
    /// The relation that leads to each child. It is separate from `children`, so that a traversal
    /// loads only the children that it descends into.
    child_steps: Vec<DirectedRelation>,
    children: Vec<BodyTrie<T>>,
    child_indices: FxHashMap<DirectedRelation, u32>,
}

impl<T> Default for BodyTrie<T> {
    fn default() -> Self {
        Self {
            value: None,
            child_steps: Vec::new(),
            children: Vec::new(),
            child_indices: FxHashMap::default(),
        }
    }
}

impl<T> BodyTrie<T> {
    /// Returns the value of `body`, after inserting the default value if the body is new.
    pub fn get_or_insert_default(
        &mut self,
        body: impl IntoIterator<Item = DirectedRelation>,
    ) -> &mut T
    where
        T: Default,
    {
        let mut node = self;
        for step in body {
            let child_index = *node.child_indices.entry(step).or_insert_with(|| {
                node.child_steps.push(step);
                node.children.push(Self::default());
                node.children.len() as u32 - 1
            });
            node = &mut node.children[child_index as usize];
        }
        node.value.get_or_insert_default()
    }

    #[inline]
    pub(super) fn value(&self) -> Option<&T> {
        self.value.as_ref()
    }

    #[inline]
    pub(super) fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    #[inline]
    pub(super) fn get_child(&self, step: DirectedRelation) -> Option<&Self> {
        let &child_index = self.child_indices.get(&step)?;
        Some(&self.children[child_index as usize])
    }

    /// Iterates over the children in insertion order, each after the relation that leads to it.
    #[inline]
    pub(super) fn iter_children(&self) -> impl Iterator<Item = (DirectedRelation, &Self)> {
        self.child_steps.iter().copied().zip(&self.children)
    }
}
