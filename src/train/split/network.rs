//! Sorts each lane of some vectors at once, by Batcher's odd-even merges: a fixed list of comparisons.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use super::LANES;
use crate::support::lanes::each_of;

/// Vectors that are sorted in registers. Blocks of them are then merged, as single keys would be compared.
pub(super) const BLOCK: usize = 8;
/// The most vectors that can be sorted.
pub(super) const MAX_SORTED: usize = 512;

/// Eight keys for each lane.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block([[u32; LANES]; BLOCK]);

macro_rules! exchange {
    ($keys:ident: $($low:literal $high:literal),*) => {
        $(($keys[$low], $keys[$high]) = ($keys[$low].min($keys[$high]), $keys[$low].max($keys[$high]));)*
    };
}

/// The pairs whose exchange, in this order, sorts `len` items.
fn exchanges(len: usize) -> Vec<[u8; 2]> {
    let mut pairs = Vec::new();
    for run in (0..).map(|power| 1 << power).take_while(|&run| run < len) {
        for gap in (0..=run.ilog2()).rev().map(|power| 1 << power) {
            let lows = (gap % run..len - gap).filter(|low| (low - gap % run) / gap % 2 == 0);
            let merged = lows.filter(|low| low / (2 * run) == (low + gap) / (2 * run));
            pairs.extend(merged.map(|low| [low as u8, (low + gap) as u8]));
        }
    }
    pairs
}

/// Sorts each lane, from the first block's first vector to the last block's last.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, blocks: &mut [Block]) {
    static MERGES: LazyLock<Vec<Vec<[u8; 2]>>> =
        LazyLock::new(|| (0..=MAX_SORTED / BLOCK).map(exchanges).collect());
    for Block(block) in &mut *blocks {
        let mut keys: [u32x8<S>; BLOCK] =
            each_of(u32x8::splat(simd, 0), |row| u32x8::load_array(simd, block[row]));
        exchange!(keys: 0 1, 2 3, 4 5, 6 7, 0 2, 1 3, 4 6, 5 7, 1 2, 5 6);
        exchange!(keys: 0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6);
        block.iter_mut().zip(keys).for_each(|(row, keys)| *row = keys.to_array());
    }
    for pair in &MERGES[blocks.len()] {
        let pair = [usize::from(pair[0]), usize::from(pair[1])];
        let mut keys: [u32x8<S>; 2 * BLOCK] = each_of(u32x8::splat(simd, 0), |row| {
            u32x8::load_array(simd, blocks[pair[row / BLOCK]].0[row % BLOCK])
        });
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
    use crate::support::cpu::vectorised;

    #[test]
    fn every_lane_of_every_size_is_sorted() {
        let mut rng = crate::support::rng::Rng::new(1);
        for len in 0..=MAX_SORTED / BLOCK {
            let mut blocks = vec![Block::default(); len];
            bytemuck::cast_slice_mut::<_, u32>(&mut blocks).fill_with(|| rng.below(300) as u32);
            let lane = |blocks: &[Block], lane: usize| {
                blocks.iter().flat_map(|block| block.0).map(|row| row[lane]).collect()
            };
            let mut lanes: Vec<Vec<_>> = (0..LANES).map(|index| lane(&blocks, index)).collect();
            vectorised!(crate::support::cpu::Cpu::default(), simd => sort(simd, &mut blocks));
            lanes.iter_mut().for_each(|lane| lane.sort_unstable());
            assert!((0..LANES).all(|index| lanes[index] == lane(&blocks, index)), "{len}");
        }
    }
}
