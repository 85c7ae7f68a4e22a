//! The numeric form of a body atom.

use docrule_data::Vocabulary;

use crate::rule::Atom;

/// A relation id with a direction of traversal, encoded as `2 * relation_id + is_inverse`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DirectedRelation(pub u32);

impl DirectedRelation {
    /// Creates the directed relation that traverses `relation_id` from head to tail.
    pub fn forward(relation_id: u32) -> Self {
        Self(2 * relation_id)
    }

    /// Encodes `atom`, or returns `None` if `relations` does not contain its relation.
    pub fn from_atom(atom: &Atom, relations: &Vocabulary) -> Option<Self> {
        let forward = Self::forward(relations.get_id(&atom.relation)?);
        Some(if atom.is_inverse {
            forward.inverse()
        } else {
            forward
        })
    }

    /// Decodes this value into an atom with a relation name.
    ///
    /// # Panics
    /// Panics if the relation id is out of range for `relations`.
    pub fn to_atom(self, relations: &Vocabulary) -> Atom {
        Atom {
            relation: relations.get_name(self.relation_id()).to_owned(),
            is_inverse: self.is_inverse(),
        }
    }

    /// Returns the same relation in the opposite direction.
    pub fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// Returns whether the relation is traversed from tail to head.
    pub fn is_inverse(self) -> bool {
        self.0 & 1 == 1
    }

    /// Returns the id of the relation, without its direction.
    pub fn relation_id(self) -> u32 {
        self.0 / 2
    }

    /// Returns the fact `[head, relation_id, tail]` that an edge from `source` to `target`
    /// traverses.
    pub fn to_fact(self, source: u32, target: u32) -> [u32; 3] {
        if self.is_inverse() {
            [target, self.relation_id(), source]
        } else {
            [source, self.relation_id(), target]
        }
    }

    /// Returns the body that traverses the paths of `body` from their end to their start.
    pub fn reverse_body(body: &[Self]) -> Vec<Self> {
        body.iter().rev().map(|step| step.inverse()).collect()
    }

    /// Returns the index of this value in a table that has two entries per relation.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
