//! The Network kernel, for small nodes: sorts eight features at once, and makes a cut after every row.
//!
//! Each lane sorts keys that hold a rank and a row's position, by a [sorting network](super::sorting_network). The
//! running sums of the rows in that order are the table. In one lane:
//!
//! ```text
//! rows            (7, A)  (2, B)  (7, B)  (9, A)      as (rank, class)
//! sorted          (2, B)  (7, A)  (7, B)  (9, A)
//! running sums    0A 1B   1A 1B   1A 2B   2A 2B
//! table           0A 1B   1A 2B   1A 2B   2A 2B
//! ```
//!
//! A cut cannot separate rows of equal rank, so in the last step those all take the sums of the last of them.

use fearless_simd::prelude::*;
use fearless_simd::{u32x8, u64x8};

use super::counters::count_kernel;
use super::sorting_network::{self, BLOCK, Block, MAX_SORTED};
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::support::real::widen;
use crate::train::params::Kernel;
use crate::train::split::histogram::{LaneWords, Packing, PrefixSums};
use crate::train::split::ranks::{BatchRanks, LANES};

/// The low bits of a key are the row's position.
const POSITION_BITS: u32 = MAX_SORTED.ilog2();

/// The buffers of the Network kernel.
pub(super) struct NetworkKernel {
    keys: Vec<Block>,
    /// What each row adds to one word. Its fixed length lets a key index it without a bounds check.
    amounts: Box<[u64; MAX_SORTED]>,
    /// Scratch space for collecting those.
    collected: Vec<u64>,
}

impl Default for NetworkKernel {
    fn default() -> Self {
        Self { keys: Vec::new(), amounts: Box::new([0; MAX_SORTED]), collected: Vec::new() }
    }
}

impl NetworkKernel {
    /// Whether a 32-bit key can hold one of this many positions and one of this many ranks.
    #[inline(always)]
    pub fn fits(n_rows: usize, n_ranks: usize) -> bool {
        n_rows <= MAX_SORTED && n_ranks < u32::MAX as usize / MAX_SORTED
    }

    /// Builds a table with a cut for each row of the node. All the rows must be packed.
    #[inline(always)]
    pub fn build<S: Simd>(&mut self, table: &mut PrefixSums, ranks: &BatchRanks<S>, packing: &Packing) {
        count_kernel(Kernel::Network);
        let simd = ranks.simd();
        let rows = ranks.stored();
        let n_rows = rows.len();
        let width = packing.n_words();
        table.reshape(width, n_rows);

        // A key counts its rank from the node's lowest, with a missing value just below that. Padding sorts last.
        let origin = ranks.low - ranks.has_missing;
        let blocks = scratch(&mut self.keys, n_rows.div_ceil(BLOCK));
        let keys: &mut [[u32; LANES]] = bytemuck::cast_slice_mut(blocks);
        if let Some(last_block) = keys.last_chunk_mut::<BLOCK>() {
            *last_block = [[u32::MAX; LANES]; BLOCK];
        }
        for (position, (keys, row)) in keys.iter_mut().zip(rows).enumerate() {
            let relative_ranks = u32x8::load_array_ref(simd, row).max(origin) - origin;
            *keys = (relative_ranks << POSITION_BITS | position as u32).to_array();
        }
        kernel!(simd, sorting_network::sort(simd, blocks));
        let keys = &bytemuck::cast_slice::<_, [u32; LANES]>(blocks)[..n_rows];

        let (words, cut_ranks) = table.words_and_ranks_mut();
        let cut_ranks = scratch(cut_ranks, n_rows);
        for (cut_rank, keys) in cut_ranks.iter_mut().zip(keys) {
            let rank = (u32x8::load_array_ref(simd, keys) >> POSITION_BITS) + origin;
            let is_missing = rank.simd_lt(ranks.low);
            cut_rank.store(widen(is_missing.select(u32x8::splat(simd, 0), rank)));
        }
        for word in 0..width {
            self.amounts[..n_rows].copy_from_slice(packing.amounts_of_word(simd, word, &mut self.collected));
            let column = &mut words[width + word..];
            match ranks.batch.n_used {
                ..=2 => write_running_sums::<2>(keys, &self.amounts, column, width),
                3..=4 => write_running_sums::<4>(keys, &self.amounts, column, width),
                _ => write_running_sums::<LANES>(keys, &self.amounts, column, width),
            }
            // Rows of equal rank all take the sums of the last of them.
            let mut sum = u64x8::splat(simd, 0);
            let mut next_rank = u64x8::splat(simd, u64::MAX);
            for (cut, rank) in cut_ranks.iter().enumerate().rev() {
                let cell = &mut column[cut * width];
                let rank = rank.load(simd);
                sum = rank.simd_eq(next_rank).select(sum, cell.load(simd));
                next_rank = rank;
                cell.store(sum);
            }
        }
    }
}

/// Writes to every `width`th word the running sums of the amounts that sorted keys name, in the first `USED` lanes.
/// It is not inlined, because in vector code the compiler would turn it into slow gather instructions.
#[inline(never)]
fn write_running_sums<const USED: usize>(
    keys: &[[u32; LANES]],
    amounts: &[u64; MAX_SORTED],
    words: &mut [LaneWords],
    width: usize,
) {
    let mut sums = [0; USED];
    for (cut, keys) in keys.iter().enumerate() {
        for lane in 0..USED {
            sums[lane] += amounts[keys[lane] as usize % MAX_SORTED];
        }
        words[cut * width].0 = each(|lane| if lane < USED { sums[lane] } else { 0 });
    }
}
