//! Chooses the kernel for a batch of features, and so the bucket of each rank.

use fearless_simd::prelude::*;
use fearless_simd::{u16x8, u32x8};

use super::LANES;
use super::gather::Source;
use super::packing::Packing;
use crate::Kernel;
use crate::lanes::each;

/// Cells are addressed in 16 bits.
pub(super) const MOST_CELLS: usize = 1 << 16;
/// Fewer buckets than this bound too loosely to spare any sorting.
const FEWEST_BOUNDED: usize = 16;
/// More than this and the table leaves the first cache.
const MOST_BOUNDED: usize = 512;

/// A batch's ranks: for each row of the node, those of one feature in each lane.
#[derive(Debug, Clone, Copy)]
pub(super) struct Batch<'a, S: Simd> {
    /// Empty if the node is so large that reading them again from the source beats storing them.
    pub ranks: &'a [[u32; LANES]],
    pub source: &'a Source<'a>,
    /// Each lane's lowest and highest rank, gaps aside.
    pub low: u32x8<S>,
    pub high: u32x8<S>,
    /// 1 in the lanes where the node has gaps, otherwise 0.
    pub gaps: u32x8<S>,
    /// If the source's coarse rows are to be read, the bits that each lane lacks there.
    pub dropped: Option<u32x8<S>>,
}

impl<'a, S: Simd> Batch<'a, S> {
    /// `may_have_gaps` is 1 in the lanes where rank 0 is a gap.
    #[inline(always)]
    pub fn new(ranks: &'a [[u32; LANES]], source: &'a Source, may_have_gaps: u32x8<S>) -> Self {
        let simd = may_have_gaps.simd;
        if ranks.is_empty() {
            let shifts = u32x8::load_array(
                simd,
                each(|lane| source.columns[source.features[lane] as usize].coarse()[0]),
            );
            let dropped = source.rows.coarse.is_some().then_some(shifts);
            // Such a node spans most of each column anyway.
            let high = each(|lane| source.columns[source.features[lane] as usize].n_ranks() as u32 - 1);
            return Self {
                ranks,
                source,
                low: may_have_gaps,
                high: u32x8::load_array(simd, high),
                gaps: may_have_gaps,
                dropped,
            };
        }
        let (mut least, mut low, mut high) =
            (u32x8::splat(simd, u32::MAX), u32x8::splat(simd, u32::MAX), u32x8::splat(simd, 0));
        for row in ranks {
            let row = u32x8::load_array_ref(simd, row);
            (least, low, high) = (least.min(row), low.min(row - may_have_gaps), high.max(row));
        }
        let low = low + may_have_gaps;
        Self { ranks, source, low, high, gaps: (low - least).min(1), dropped: None }
    }
}

/// How a batch's ranks map to the rows of a table.
///
/// Gaps have the first bucket. The lowest rank, which is often most of a column, has the next to itself,
/// and each further bucket has `1 << shift` ranks. With [`Kernel::Compare`], each row has its own.
#[derive(Debug, Clone, Copy)]
pub(super) struct Buckets<S: Simd> {
    pub kernel: Kernel,
    pub count: usize,
    pub shift: u32x8<S>,
}

impl<S: Simd> Buckets<S> {
    /// The table of one cut in each lane, or `None` if it must be swept.
    #[inline(always)]
    pub fn of_one_cut(batch: &Batch<S>, packing: &Packing, forced: Option<Kernel>) -> Option<Self> {
        let buckets = Self { kernel: Kernel::Compare, count: 3, shift: u32x8::splat(batch.low.simd, 0) };
        (packing.words <= 64 && forced != Some(Kernel::Sweep)).then_some(buckets)
    }

    /// The cheapest table for these sums, or `None` if sweeping is cheaper.
    #[inline(always)]
    pub fn choose(batch: &Batch<S>, packing: &Packing, forced: Option<Kernel>) -> Option<Self> {
        let (rows, words, channels) = (batch.source.samples.len(), packing.words, packing.channels.len());
        let (spans, shift) = (batch.high - batch.low, u32x8::splat(batch.low.simd, 0));
        let widest = (spans + batch.gaps).reduce_max() as usize + 1;
        // Leaves room for a row of zeros, and for the spread.
        let fits = |buckets: usize| (buckets + 1) * (words + 1) * LANES <= MOST_CELLS;
        let compare = fits(rows).then_some(Self { kernel: Kernel::Compare, count: rows, shift });
        let is_exact = batch.dropped.is_none_or(|dropped| dropped.to_array() == [0; LANES]);
        let count =
            (fits(widest) && is_exact).then_some(Self { kernel: Kernel::Count, count: widest, shift });
        // Comparing all pairs of rows is quadratic, but has no branches and needs no refining.
        let most_compared = 40 * S::u8s::LEN / 64 + 8;
        let mut coarse = match forced {
            Some(Kernel::Count) => return count,
            Some(Kernel::Compare) => return compare,
            Some(Kernel::Sweep) => return None,
            Some(Kernel::Bound) => 4,
            None if rows * rows * words <= most_compared * most_compared => {
                return if widest + 8 < rows { count } else { compare };
            }
            None => {
                let coarse = (8 << (rows.ilog2() / 2)).clamp(FEWEST_BOUNDED, MOST_BOUNDED);
                if count.is_some()
                    && (widest <= 2 * coarse || (widest * channels <= rows && widest * words <= 1024))
                {
                    return count.filter(|_| widest * channels <= 24 * rows);
                }
                coarse
            }
        };
        while coarse > FEWEST_BOUNDED && (!fits(coarse + 2) || coarse * channels > 8 * rows) {
            coarse /= 2;
        }
        if !fits(coarse + 2) || (forced.is_none() && coarse * channels > 8 * rows) {
            return None;
        }
        let shift = u32x8::load_array(
            shift.simd,
            each(|lane| 32 - (spans[lane].saturating_sub(1) >> coarse.ilog2()).leading_zeros()),
        );
        let shift = if let Some(dropped) = batch.dropped { shift.max(dropped) } else { shift };
        let last = ((spans + (u32x8::splat(shift.simd, 1) << shift) - 1) >> shift) + batch.gaps;
        Some(Self { kernel: Kernel::Bound, count: last.reduce_max() as usize + 1, shift })
    }

    /// Writes the cell of each rank, in a table whose rows are `stride` cells and whose first is zeros.
    #[inline(always)]
    pub fn locate(
        &self,
        batch: &Batch<S>,
        ranks: &[[u32; LANES]],
        stride: usize,
        cells: &mut [[u16; LANES]],
    ) {
        let (simd, lift) = (self.shift.simd, ((batch.gaps + 1) << self.shift) - 1 - batch.low);
        let (first, zero) =
            (u16x8::load_array(simd, each(|lane| lane as u16)) + stride as u16, u32x8::splat(simd, 0));
        for (cells, row) in cells.iter_mut().zip(ranks) {
            let row = u32x8::load_array_ref(simd, row);
            let (low, high) = row.simd_lt(batch.low).select(zero, (row + lift) >> self.shift).split();
            *cells = (low.relaxed_narrow(high) * stride as u16 + first).to_array();
        }
    }

    /// For each lane, a rank that no row of `bucket` exceeds and all the rows of later buckets do.
    #[inline(always)]
    pub fn last_rank(&self, batch: &Batch<S>, bucket: u32x8<S>) -> u32x8<S> {
        bucket.simd_lt(batch.gaps).select(bucket, batch.low + ((bucket - batch.gaps) << self.shift))
    }
}
