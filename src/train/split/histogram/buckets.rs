//! Maps a batch's ranks to the buckets of a histogram, with a [`Coarsening`] of its own in each lane.

use fearless_simd::prelude::*;
use fearless_simd::{u16x16, u32x8, u32x16};

use crate::data::Coarsening;
use crate::support::lanes::each;
use crate::train::split::ranks::{BatchRanks, LANES};

/// The buckets of one batch. Every method must be given the [`BatchRanks`] that they were made for.
#[derive(Debug, Clone, Copy)]
pub struct Buckets<S: Simd> {
    /// The most buckets that any lane has.
    pub count: usize,
    /// Each lane's [`Coarsening::shift`].
    pub shift: u32x8<S>,
}

impl<S: Simd> Buckets<S> {
    /// A bucket for each rank in the node's range.
    #[inline(always)]
    pub fn one_per_rank(ranks: &BatchRanks<S>) -> Self {
        Self::with_shift(ranks, u32x8::splat(ranks.simd(), 0))
    }

    /// Up to `n_buckets` in each lane, besides those of the missing values and the lowest rank. `n_buckets` is a
    /// power of two.
    #[inline(always)]
    pub fn coarse(ranks: &BatchRanks<S>, n_buckets: usize) -> Self {
        debug_assert!(n_buckets.is_power_of_two());
        let spans = ranks.high - ranks.low;
        let shift = each(|lane| 32 - (spans[lane].saturating_sub(1) >> n_buckets.ilog2()).leading_zeros());
        Self::with_shift(ranks, u32x8::load_array(ranks.simd(), shift))
    }

    /// The buckets that the columns' own bytes number, for a streamed node.
    #[inline(always)]
    pub fn of_column_bytes(ranks: &BatchRanks<S>) -> Self {
        let shift = each(|lane| ranks.batch.column(lane).coarsening().shift);
        Self::with_shift(ranks, u32x8::load_array(ranks.simd(), shift))
    }

    #[inline(always)]
    fn with_shift(ranks: &BatchRanks<S>, shift: u32x8<S>) -> Self {
        let last =
            Coarsening { low: ranks.low, has_missing: ranks.has_missing, shift }.bucket_of_value(ranks.high);
        Self { count: last.reduce_max() as usize + 1, shift }
    }

    /// Whether no bucket of any lane holds more than one rank.
    #[inline(always)]
    pub fn are_exact(&self) -> bool {
        self.shift.simd_eq(0).all_true()
    }

    /// One lane's buckets.
    #[inline(always)]
    pub fn of_lane(&self, ranks: &BatchRanks<S>, lane: usize) -> Coarsening {
        Coarsening { low: ranks.low[lane], has_missing: ranks.has_missing[lane], shift: self.shift[lane] }
    }

    /// For each lane, a rank that no row of `bucket` exceeds and all the rows of later buckets do.
    #[inline(always)]
    pub fn last_rank(&self, ranks: &BatchRanks<S>, bucket: u32x8<S>) -> u32x8<S> {
        let is_of_missing = bucket.simd_lt(ranks.has_missing);
        is_of_missing.select(bucket, ranks.low + ((bucket - ranks.has_missing) << self.shift))
    }

    /// Writes the cell that each of `rows` is added to in each lane, in a table whose rows are `stride` cells long.
    #[inline(always)]
    pub fn locate(
        &self,
        ranks: &BatchRanks<S>,
        rows: &[[u32; LANES]],
        stride: usize,
        cells: &mut [[u16; LANES]],
    ) {
        // The loop takes two rows at a time. The last row is then done again, in case it was left over.
        let simd = ranks.simd();
        let cell_pairs = cells.as_flattened_mut().as_chunks_mut().0;
        for (cells, two_rows) in cell_pairs.iter_mut().zip(rows.as_flattened().as_chunks().0) {
            *cells = self.cells(ranks, u32x16::load_array_ref(simd, two_rows), stride as u16).to_array();
        }
        let last = u32x8::load_array_ref(simd, &rows[rows.len() - 1]);
        cells[rows.len() - 1] = self.cells(ranks, last.combine(last), stride as u16).split().0.to_array();
    }

    #[inline(always)]
    fn cells(&self, ranks: &BatchRanks<S>, two_rows: u32x16<S>, stride: u16) -> u16x16<S> {
        let simd = ranks.simd();
        let coarsening = Coarsening {
            low: ranks.low.combine(ranks.low),
            has_missing: ranks.has_missing.combine(ranks.has_missing),
            shift: self.shift.combine(self.shift),
        };
        let is_missing = two_rows.simd_lt(coarsening.low);
        let (first, second) =
            is_missing.select(u32x16::splat(simd, 0), coarsening.bucket_of_value(two_rows)).split();
        // The table's first row stays zero, so bucket `i` is row `i + 1`.
        (first.relaxed_narrow(second) + 1) * stride
            + u16x16::load_array(simd, each(|lane| (lane % LANES) as u16))
    }
}
