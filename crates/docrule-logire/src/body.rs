//! A rule body as the token sequence that the generator outputs.

use docrule_data::Vocabulary;
use docrule_rules::{Atom, DirectedRelation};

/// The number of tokens in a padded body, and so the maximum number of atoms. A query also has this
/// many tokens: the head type, the relation and the tail type.
pub(crate) const SEQUENCE_LENGTH: usize = 3;

/// The token that pads a short body. Any other token is a [`DirectedRelation`]'s id plus one.
pub(crate) const PADDING_TOKEN: u32 = 0;

/// A chain of directed relations. In sorted order, a body directly precedes those that extend it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Body {
    /// The tokens, with any padding at the end.
    pub tokens: [u32; SEQUENCE_LENGTH],
}

impl Body {
    /// Creates the body that follows `steps`. Panics if there are more than [`SEQUENCE_LENGTH`].
    pub fn new(steps: &[DirectedRelation]) -> Self {
        let mut body = Self::default();
        for (position, step) in steps.iter().enumerate() {
            body.tokens[position] = step.0 + 1;
        }
        body
    }

    /// Creates the body of the identity rule `relation <= relation`.
    pub fn for_identity_rule(relation: u32) -> Self {
        Self::new(&[DirectedRelation::forward(relation)])
    }

    /// Returns the first `length` tokens as a padded body.
    pub fn to_prefix(mut self, length: usize) -> Self {
        self.tokens[length..].fill(PADDING_TOKEN);
        self
    }

    /// Returns the directed relations, without the padding.
    pub fn iter_steps(self) -> impl Iterator<Item = DirectedRelation> {
        self.tokens
            .into_iter()
            .map_while(|token| token.checked_sub(1).map(DirectedRelation))
    }

    /// Returns the atoms, with their names from `relations`.
    pub fn to_atoms(self, relations: &Vocabulary) -> Vec<Atom> {
        self.iter_steps()
            .map(|step| step.to_atom(relations))
            .collect()
    }
}
