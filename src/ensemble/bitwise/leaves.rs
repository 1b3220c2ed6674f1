//! Finds the leaves of a tile of rows in one tree, from the sets of rows that go left at its splits.
//!
//! Number the leaves from left to right, and let `from[j]` be the rows whose leaf is `j` or later. A split covers the
//! leaves `first..=last`, and its right side starts at `middle`. The rows from `middle` on are those that are beyond
//! the split, and those that are at it and go right:
//!
//! ```text
//! from[middle] = from[last + 1] | from[first] & !left
//! ```
//!
//! The two sets on the right belong to ancestors, or to the ends of the tree. So one pass from the root down finds
//! every set, with one instruction for each split.
//!
//! Counting up, bit `b` of a number flips at each multiple of `2^b`. So the rows whose leaf has that bit are the
//! exclusive or of `from[j]` over those multiples. That gives eight sets, one for each bit, which are transposed into a
//! byte for each row.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::row_set::{RowSet, WORD_ROWS, WORDS};
use crate::support::lanes::each;
use crate::tree::Tree;

/// A leaf's number is a byte.
pub(super) const MAX_LEAVES: usize = 1 << BITS;
const BITS: usize = u8::BITS as usize;
/// A split usually waits for the set of the one before, so this many trees take turns.
pub(super) const IN_STEP: usize = 4;

/// A split, by the leaves that it divides.
#[derive(Debug, Clone, Copy)]
pub(super) struct Split {
    pub condition: u32,
    pub first: u8,
    pub middle: u8,
    last: u8,
}

/// A tree's splits, depth first, given their conditions in that order.
pub(super) fn splits(tree: &Tree, conditions: &[u32]) -> impl Iterator<Item = Split> {
    // The first and last leaf below each node. Each is set before it is read, by the node's parent.
    let mut spans = [[0, (tree.n_leaves() - 1) as u8]; 2 * MAX_LEAVES];
    let with_children = (0..tree.n_nodes()).filter_map(|node| Some((node, tree.children(node)?)));
    with_children.zip(conditions).map(move |((node, [left, right]), &condition)| {
        let [first, last] = spans[node];
        let middle = first + (right - left).div_ceil(2) as u8;
        spans[left] = [first, middle - 1];
        spans[right] = [middle, last];
        Split { condition, first, middle, last }
    })
}

/// The leaf of each row of a tile, where the transposition leaves it. Row `64 w + 8 b + k` is at `[k][w][b]`: it is bit
/// `k` of byte `b` of word `w` of a set.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Leaves(pub [[[u8; 8]; WORDS]; BITS]);

impl Leaves {
    #[inline(always)]
    pub fn get(&self, row: usize) -> usize {
        self.0[row % 8][row / WORD_ROWS % WORDS][row / 8 % 8].into()
    }
}

/// For one tree, the sets that the [module](self) calls `from`.
#[derive(Clone, Copy)]
pub(super) struct LeafSets([RowSet; MAX_LEAVES + 1]);

impl LeafSets {
    pub const NEW: Self = Self([RowSet::ALL; _]);

    #[inline(always)]
    fn apply(&mut self, split: &Split, left: &[RowSet]) {
        let from = &mut self.0;
        let going_right = from[usize::from(split.first)] & !left[split.condition as usize];
        from[usize::from(split.middle)] = from[usize::from(split.last) + 1] | going_right;
    }

    /// Turns the sets into each row's leaf.
    #[inline(always)]
    pub fn number<S: Simd>(&self, simd: S, n_leaves: usize, leaves: &mut Leaves) {
        let mut having_bit = u64x8::splat(simd, 0);
        let mut by_bit = [having_bit; BITS];
        for bit in (0..BITS).rev() {
            // The even multiples were taken for the higher bits.
            let mut multiple = 1 << bit;
            while multiple < n_leaves.min(MAX_LEAVES) {
                having_bit ^= u64x8::load_array(simd, self.0[multiple].0);
                multiple += 2 << bit;
            }
            by_bit[bit] = having_bit;
        }
        transpose(&mut by_bit);
        for (position, words) in leaves.0.iter_mut().enumerate() {
            *words = bytemuck::cast(by_bit[position].to_array());
        }
    }
}

/// Finds the sets of some trees, given their splits. `left` has the rows that go left under each condition.
#[inline(always)]
pub(super) fn find_sets(splits: [&[Split]; IN_STEP], left: &[RowSet], sets: &mut [LeafSets; IN_STEP]) {
    let mut shortest = usize::MAX;
    for tree in 0..IN_STEP {
        sets[tree].0[splits[tree].len() + 1] = RowSet::NONE;
        shortest = splits[tree].len().min(shortest);
    }
    let heads: [_; IN_STEP] = each(|tree| &splits[tree][..shortest]);
    #[expect(clippy::needless_range_loop, reason = "the index is into each tree's splits")]
    for step in 0..shortest {
        for (tree, sets) in sets.iter_mut().enumerate() {
            sets.apply(&heads[tree][step], left);
        }
    }
    for (tree, sets) in sets.iter_mut().enumerate() {
        for split in &splits[tree][shortest..] {
            sets.apply(split, left);
        }
    }
}

/// In every byte's position, exchanges bit `k` of vector `b` with bit `b` of vector `k`.
#[inline(always)]
fn transpose<S: Simd>(vectors: &mut [u64x8<S>; BITS]) {
    exchange::<S, 4>(vectors, 0x0f0f_0f0f_0f0f_0f0f);
    exchange::<S, 2>(vectors, 0x3333_3333_3333_3333);
    exchange::<S, 1>(vectors, 0x5555_5555_5555_5555);
}

/// One step of [`transpose`], on squares of `SIDE` bits. `low_bits` are those of the first square of each pair.
#[inline(always)]
fn exchange<S: Simd, const SIDE: usize>(vectors: &mut [u64x8<S>; BITS], low_bits: u64) {
    for low in 0..BITS {
        if low & SIDE == 0 {
            let differences = (vectors[low] >> SIDE as u32 ^ vectors[low + SIDE]) & low_bits;
            vectors[low + SIDE] ^= differences;
            vectors[low] ^= differences << SIDE as u32;
        }
    }
}
