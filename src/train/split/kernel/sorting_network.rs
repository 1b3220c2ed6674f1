//! Sorts each lane of some vectors at once, by Batcher's odd-even merge sort.
//!
//! A sorting network is a fixed list of *exchanges*, each of which puts two items in order. The list does not depend
//! on the data, so one minimum and one maximum of two vectors make an exchange in every lane, without a branch.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use crate::support::lanes::each_of;
use crate::train::split::ranks::LANES;

/// The vectors that are sorted in registers. Whole blocks then take the place of items in a larger network, where
/// an exchange merges two of them. Two larger blocks would not fit in the registers.
pub(super) const BLOCK: usize = 8;
/// The most vectors that can be sorted.
pub(super) const MAX_SORTED: usize = 512;

/// [`BLOCK`] keys for each lane.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block([[u32; LANES]; BLOCK]);

/// Makes each of the listed exchanges among an array of vectors, in order.
macro_rules! exchange {
    ($keys:ident: $($low:literal $high:literal),*) => {
        $(($keys[$low], $keys[$high]) = ($keys[$low].min($keys[$high]), $keys[$low].max($keys[$high]));)*
    };
}

/// The exchanges that sort `len` items, by merging sorted runs of 1, 2, 4 and so on.
fn exchanges(len: usize) -> Vec<[u8; 2]> {
    let mut pairs = Vec::new();
    for run in (0..).map(|power| 1 << power).take_while(|&run| run < len) {
        for distance in (0..=run.ilog2()).rev().map(|power| 1 << power) {
            let first = distance % run;
            let lows = (first..len - distance).filter(|low| (low - first) / distance % 2 == 0);
            let within_one_merge = lows.filter(|low| low / (2 * run) == (low + distance) / (2 * run));
            pairs.extend(within_one_merge.map(|low| [low as u8, (low + distance) as u8]));
        }
    }
    pairs
}

/// Sorts each lane, from the first block's first vector to the last block's last.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, blocks: &mut [Block]) {
    /// By number of blocks, the pairs to merge.
    static MERGES: LazyLock<Vec<Vec<[u8; 2]>>> =
        LazyLock::new(|| (0..=MAX_SORTED / BLOCK).map(exchanges).collect());
    let zero = u32x8::splat(simd, 0);
    for Block(block) in &mut *blocks {
        let mut keys: [u32x8<S>; BLOCK] = each_of(zero, |row| u32x8::load_array(simd, block[row]));
        // Sort each half, and then merge the halves.
        exchange!(keys: 0 1, 2 3, 4 5, 6 7, 0 2, 1 3, 4 6, 5 7, 1 2, 5 6);
        exchange!(keys: 0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6);
        block.iter_mut().zip(keys).for_each(|(row, keys)| *row = keys.to_array());
    }
    for pair in &MERGES[blocks.len()] {
        let pair = [usize::from(pair[0]), usize::from(pair[1])];
        let mut keys: [u32x8<S>; 2 * BLOCK] =
            each_of(zero, |row| u32x8::load_array(simd, blocks[pair[row / BLOCK]].0[row % BLOCK]));
        exchange!(keys: 0 8, 1 9, 2 10, 3 11, 4 12, 5 13, 6 14, 7 15, 4 8, 5 9, 6 10, 7 11);
        exchange!(keys: 2 4, 3 5, 6 8, 7 9, 10 12, 11 13, 1 2, 3 4, 5 6, 7 8, 9 10, 11 12, 13 14);
        for row in 0..2 * BLOCK {
            blocks[pair[row / BLOCK]].0[row % BLOCK] = keys[row].to_array();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::cpu::{Cpu, vectorised};
    use crate::support::rng::Rng;

    fn lane_of(blocks: &[Block], lane: usize) -> Vec<u32> {
        blocks.iter().flat_map(|block| block.0).map(|row| row[lane]).collect()
    }

    #[test]
    fn every_lane_of_every_size_is_sorted() {
        let mut rng = Rng::new(1);
        for n_blocks in 0..=MAX_SORTED / BLOCK {
            let mut unsorted = vec![Block::default(); n_blocks];
            bytemuck::cast_slice_mut::<_, u32>(&mut unsorted).fill_with(|| rng.below(300) as u32);
            let mut sorted = unsorted.clone();
            vectorised!(Cpu::default(), simd => sort(simd, &mut sorted));
            for lane in 0..LANES {
                let mut expected = lane_of(&unsorted, lane);
                expected.sort_unstable();
                assert!(lane_of(&sorted, lane) == expected, "{n_blocks} blocks");
            }
        }
    }
}
