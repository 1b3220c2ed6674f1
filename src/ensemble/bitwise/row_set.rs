//! A set of the rows of a tile, with a bit for each.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use crate::support::lanes::each;

/// The rows that go through the trees together. A set of them fills a cache line, and the widest vector.
pub(in crate::ensemble) const TILE_ROWS: usize = 512;
/// The rows in one word of a set.
pub(in crate::ensemble) const WORD_ROWS: usize = u64::BITS as usize;
pub(super) const WORDS: usize = TILE_ROWS / WORD_ROWS;

/// Row `r` is bit `r % 64` of word `r / 64`. The compiler turns each operator into vector instructions.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct RowSet(pub [u64; WORDS]);

impl RowSet {
    pub const NONE: Self = Self([0; _]);
    pub const ALL: Self = Self([u64::MAX; _]);
}

macro_rules! by_word {
    ($operator:ident, $method:ident) => {
        impl $operator for RowSet {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(each(|word| self.0[word].$method(other.0[word])))
            }
        }
    };
}
by_word!(BitAnd, bitand);
by_word!(BitOr, bitor);
by_word!(BitXor, bitxor);

impl Not for RowSet {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::ALL
    }
}
