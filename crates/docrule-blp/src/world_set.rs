//! A bit set over a block of 512 sampled worlds, for bit-parallel evaluation.

use std::{
    array,
    ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not},
};

use rand::Rng;

const WORDS_PER_BLOCK: usize = 8;
/// The number of worlds that are sampled and evaluated together.
pub(crate) const WORLDS_PER_BLOCK: usize = 64 * WORDS_PER_BLOCK;

/// A subset of the worlds of one block, with one bit for each world.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct WorldSet([u64; WORDS_PER_BLOCK]);

impl WorldSet {
    pub(crate) const EMPTY: Self = Self([0; WORDS_PER_BLOCK]);
    pub(crate) const ALL: Self = Self([!0; WORDS_PER_BLOCK]);

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0.iter().fold(0, |union, word| union | word) == 0
    }

    pub(crate) fn count_worlds(self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub(crate) fn contains(&self, world: usize) -> bool {
        self.0[world / 64] >> (world % 64) & 1 == 1
    }

    /// Calls `visit_world` with the index of each world in the set, in increasing order.
    pub(crate) fn for_each(self, mut visit_world: impl FnMut(usize)) {
        for (word_index, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                visit_world(64 * word_index + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }

    /// Returns the bits of `if_true` for the worlds in this set, and those of `if_false` elsewhere.
    #[inline]
    pub(crate) fn select_bits(self, if_true: Self, if_false: Self) -> Self {
        self & if_true | !self & if_false
    }

    /// Returns a subset that has each world independently with `probability`.
    ///
    /// Each world compares a uniform random number with `probability`, one binary digit at a time.
    /// Each digit decides half of the remaining worlds, so 64 worlds need about 7 random words.
    #[inline]
    pub(crate) fn sample_bernoulli(self, probability: f64, rng: &mut impl Rng) -> Self {
        if probability >= 1.0 {
            return self;
        }
        let threshold = (probability * 2f64.powi(64)) as u64;
        let mut subset = Self::EMPTY;
        for (word, mut undecided) in subset.0.iter_mut().zip(self.0) {
            let mut digits = threshold;
            while undecided != 0 && digits != 0 {
                let decided = undecided & rng.next_u64();
                *word |= if digits >> 63 == 1 { decided } else { 0 };
                undecided ^= decided;
                digits <<= 1;
            }
        }
        subset
    }
}

impl From<bool> for WorldSet {
    fn from(value: bool) -> Self {
        if value { Self::ALL } else { Self::EMPTY }
    }
}

impl BitAnd for WorldSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl BitOr for WorldSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl Not for WorldSet {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(array::from_fn(|index| !self.0[index]))
    }
}

impl BitAndAssign for WorldSet {
    #[inline]
    fn bitand_assign(&mut self, other: Self) {
        *self = *self & other;
    }
}

impl BitOrAssign for WorldSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
