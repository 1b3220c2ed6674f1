//! A table of the packed sums on the left of each candidate cut, with a feature in each lane.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::buckets::Buckets;
use super::packing::LaneWords;
use crate::support::real::widen;
use crate::train::split::ranks::{BatchRanks, LANES};

/// A *cell* is one word of one lane. A table has at most this many, so that 16 bits can address them.
pub const MAX_CELLS: usize = 1 << 16;

/// The memory of a table. It is twice as long as a table can be, so that a 16-bit cell plus a 16-bit offset needs
/// no bounds check.
pub type CellBuffer = [u64; 2 * MAX_CELLS + LANES];

/// What the rows of a table stand for.
#[derive(Clone, Copy)]
pub enum TableRows<'a, S: Simd> {
    /// Cut `i` follows bucket `i` of a histogram.
    Buckets(&'a Buckets<S>),
    /// Cut `i` follows the rank that [`PrefixSums::ranks`] has for it, which differs from lane to lane.
    Ranks,
}

/// Row `i + 1` holds the sums on the left of cut `i`. In a histogram, row 0 holds zeros, so that the sums inside
/// any bucket are the difference of two rows. A table is built with the missing values on the left of every cut.
pub struct PrefixSums {
    /// A [`CellBuffer`], and room to start it on a cache line.
    memory: Vec<u64>,
    /// The words in each row.
    pub width: usize,
    pub n_cuts: usize,
    /// With [`TableRows::Ranks`], the rank of each cut. Missing values have rank 0.
    pub ranks: Vec<LaneWords>,
}

impl Default for PrefixSums {
    fn default() -> Self {
        Self { memory: vec![0; 2 * MAX_CELLS + 2 * LANES], width: 0, n_cuts: 0, ranks: Vec::new() }
    }
}

/// The index of the first word of `memory` that starts a cache line.
#[inline(always)]
fn aligned_start(memory: &[u64]) -> usize {
    memory.as_ptr().align_offset(64).min(LANES)
}

#[inline(always)]
fn aligned(memory: &mut [u64]) -> &mut CellBuffer {
    let start = aligned_start(memory);
    memory[start..].first_chunk_mut().expect("the buffer has room to align")
}

impl PrefixSums {
    /// Starts a new table. Its contents are whatever the last one left.
    #[inline(always)]
    pub fn reshape(&mut self, width: usize, n_cuts: usize) {
        self.width = width;
        self.n_cuts = n_cuts;
        debug_assert!(self.n_words() * LANES <= MAX_CELLS);
    }

    /// The number of words in each lane.
    #[inline(always)]
    pub fn n_words(&self) -> usize {
        (self.n_cuts + 1) * self.width
    }

    /// The table's words, row after row.
    #[inline(always)]
    pub fn words(&self) -> &[LaneWords] {
        bytemuck::cast_slice(&self.memory[aligned_start(&self.memory)..][..self.n_words() * LANES])
    }

    /// The whole buffer as cells, for filling a histogram.
    #[inline(always)]
    pub fn cells_mut(&mut self) -> &mut CellBuffer {
        aligned(&mut self.memory)
    }

    /// The whole buffer as words, and the cuts' ranks, for building a table of [`TableRows::Ranks`].
    #[inline(always)]
    pub fn words_and_ranks_mut(&mut self) -> (&mut [LaneWords], &mut Vec<LaneWords>) {
        (bytemuck::cast_slice_mut(aligned(&mut self.memory)), &mut self.ranks)
    }

    /// Turns a histogram, whose rows are the sums inside each bucket, into running sums.
    #[inline(always)]
    pub fn accumulate<S: Simd>(&mut self, simd: S) {
        let width = self.width;
        let n_cells = self.n_words() * LANES;
        let words: &mut [LaneWords] = bytemuck::cast_slice_mut(&mut aligned(&mut self.memory)[..n_cells]);
        for word in 0..width {
            let mut sum = u64x8::splat(simd, 0);
            let mut index = width + word;
            while let Some(cell) = words.get_mut(index) {
                sum += cell.load(simd);
                cell.store(sum);
                index += width;
            }
        }
    }

    /// Moves the missing values from the left of every cut to its right.
    #[inline(always)]
    pub fn move_missing_right<S: Simd>(&mut self, ranks: &BatchRanks<S>, rows: TableRows<S>) {
        let simd = ranks.simd();
        let width = self.width;
        let n_cells = self.n_words() * LANES;
        let words: &mut [LaneWords] = bytemuck::cast_slice_mut(&mut aligned(&mut self.memory)[..n_cells]);
        let cut_ranks = match rows {
            TableRows::Buckets(_) => &[],
            TableRows::Ranks => &self.ranks[..self.n_cuts],
        };
        let has_missing = widen(ranks.has_missing).simd_eq(1);
        for word in 0..width {
            // The missing values' sums are those of the first bucket, or of a cut whose rank is 0.
            let mut missing = words[width + word].load(simd);
            for (cut, rank) in cut_ranks.iter().enumerate() {
                missing =
                    rank.load(simd).simd_eq(0).select(words[(cut + 1) * width + word].load(simd), missing);
            }
            let missing = has_missing.select(missing, u64x8::splat(simd, 0));
            for cell in words[width + word..].iter_mut().step_by(width) {
                cell.store(cell.load(simd) - missing);
            }
        }
    }
}
