//! Packs a rule body into one integer, for use as a hash key.

use docrule_rules::DirectedRelation;

/// A body whose directed relations, each plus one, are the digits of a number.
pub(super) type BodyCode = u64;

/// The code of the body without atoms.
pub(super) const EMPTY_BODY: BodyCode = 0;

/// Converts between bodies and their codes.
#[derive(Clone, Copy)]
pub(super) struct BodyCodec {
    radix: u64,
}

impl BodyCodec {
    pub fn new(relation_count: usize) -> Self {
        Self {
            radix: 2 * relation_count.max(1) as u64 + 1,
        }
    }

    /// Returns the maximum number of atoms that a code can hold.
    pub fn max_body_length(self) -> usize {
        u64::MAX.ilog(self.radix) as usize
    }

    /// Returns the code of `body` followed by `step`.
    #[inline]
    pub fn append_step(self, body: BodyCode, step: DirectedRelation) -> BodyCode {
        body * self.radix + u64::from(step.0) + 1
    }

    /// Returns the code of the body that traverses the paths of `body` from end to start.
    pub fn reverse_body(self, body: BodyCode) -> BodyCode {
        self.iter_steps_in_reverse(body)
            .fold(EMPTY_BODY, |reversed, step| {
                self.append_step(reversed, step.inverse())
            })
    }

    pub fn decode_body(self, body: BodyCode) -> Vec<DirectedRelation> {
        let mut steps: Vec<_> = self.iter_steps_in_reverse(body).collect();
        steps.reverse();
        steps
    }

    fn iter_steps_in_reverse(self, body: BodyCode) -> impl Iterator<Item = DirectedRelation> {
        std::iter::successors(Some(body), move |prefix| Some(prefix / self.radix))
            .take_while(|&prefix| prefix != EMPTY_BODY)
            .map(move |prefix| DirectedRelation((prefix % self.radix - 1) as u32))
    }
}
