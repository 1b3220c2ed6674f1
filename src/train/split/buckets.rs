//! Chooses the kernel for a batch of features, and so the bucket of each rank.

use fearless_simd::prelude::*;
use fearless_simd::{u16x16, u32x8, u32x16};

use super::LANES;
use super::gather::Source;
use super::network::MAX_SORTED;
use super::packing::Packing;
use crate::data::Coarsening;
use crate::support::lanes::each;
use crate::train::params::Kernel;

/// Cells are addressed in 16 bits.
pub(super) const MAX_CELLS: usize = 1 << 16;
/// Fewer buckets than this bound too loosely to spare any sorting.
const MIN_BOUNDED: usize = 16;
/// More than this and the table leaves the first cache.
const MAX_BOUNDED: usize = 512;
/// Up to this many words in each lane, a bucket for each rank beats bounding in a large node.
const MAX_COUNTED: usize = 1024;

/// A batch's features, one in each lane.
#[derive(Debug, Clone, Copy)]
pub(super) struct Batch<'a, S: Simd> {
    pub source: &'a Source<'a>,
    /// Each row's ranks. A streamed node stores none, and its buckets are the columns' bytes.
    pub ranks: Option<&'a [[u32; LANES]]>,
    /// Each lane's lowest and highest rank, gaps aside.
    pub low: u32x8<S>,
    pub high: u32x8<S>,
    /// 1 in the lanes where the node has gaps, otherwise 0.
    pub gaps: u32x8<S>,
}

impl<'a, S: Simd> Batch<'a, S> {
    /// `may_have_gaps` is 1 in the lanes where rank 0 is a gap.
    #[inline(always)]
    pub fn stored(ranks: &'a [[u32; LANES]], source: &'a Source, may_have_gaps: u32x8<S>) -> Self {
        let (simd, wraps) = (may_have_gaps.simd, may_have_gaps.combine(may_have_gaps));
        // Two rows at a time, and the last in case it is left over.
        let last = u32x8::load_array_ref(simd, &ranks[ranks.len() - 1]);
        let (mut least, mut low, mut high) =
            (last.combine(last), last.combine(last) - wraps, last.combine(last));
        for rows in ranks.as_flattened().as_chunks().0 {
            let rows = u32x16::load_array_ref(simd, rows);
            (least, low, high) = (least.min(rows), low.min(rows - wraps), high.max(rows));
        }
        let (least, low, high) = (least.split(), low.split(), high.split());
        let (least, low) = (least.0.min(least.1), low.0.min(low.1) + may_have_gaps);
        Self { source, ranks: Some(ranks), low, high: high.0.max(high.1), gaps: (low - least).min(1) }
    }

    /// A node that is taken to span the whole of each column.
    #[inline(always)]
    pub fn streamed(source: &'a Source, may_have_gaps: u32x8<S>) -> Self {
        let high =
            u32x8::load_array(may_have_gaps.simd, each(|lane| source.column(lane).n_ranks() as u32 - 1));
        Self { source, ranks: None, low: may_have_gaps, high, gaps: may_have_gaps }
    }
}

/// How a batch's ranks map to the rows of a table.
///
/// Each lane has its own [`Coarsening`]. With [`Kernel::Network`], each row is a bucket.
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
        let buckets = Self { kernel: Kernel::Network, count: 3, shift: u32x8::splat(batch.low.simd, 0) };
        (packing.words <= 64 && forced != Some(Kernel::Sweep)).then_some(buckets)
    }

    /// The table whose buckets are the columns' bytes, if that is the cheapest.
    #[inline(always)]
    pub fn of_bytes(batch: &Batch<S>, packing: &Packing, has_classes: bool) -> Option<Self> {
        let shift =
            u32x8::load_array(batch.low.simd, each(|lane| batch.source.column(lane).coarsening().shift));
        let buckets = Self::with_shift(batch, shift);
        let is_cheap = buckets.count * packing.channels.len() <= 4 * batch.source.rows.len();
        // Bounds on numbers cost a second sum, which a table with a bucket for each rank is spared.
        let is_better_counted = !has_classes
            && buckets.kernel == Kernel::Bound
            && batch.high.reduce_max() as usize * packing.words < MAX_COUNTED;
        (is_cheap && !is_better_counted && (packing.words + 1) * LANES <= u8::MAX.into()).then_some(buckets)
    }

    #[inline(always)]
    fn with_shift(batch: &Batch<S>, shift: u32x8<S>) -> Self {
        let last =
            ((batch.high - batch.low + (u32x8::splat(shift.simd, 1) << shift) - 1) >> shift) + batch.gaps;
        let kernel = if shift.simd_eq(0).all_true() { Kernel::Count } else { Kernel::Bound };
        Self { kernel, count: last.reduce_max() as usize + 1, shift }
    }

    /// The cheapest table for these sums, or `None` if sweeping is cheaper.
    #[inline(always)]
    pub fn choose(batch: &Batch<S>, packing: &Packing, forced: Option<Kernel>) -> Option<Self> {
        let (rows, words, channels) = (batch.source.rows.len(), packing.words, packing.channels.len());
        let (spans, shift) = (batch.high - batch.low, u32x8::splat(batch.low.simd, 0));
        // Leaves room for a row of zeros, and for the spread.
        let fits = |buckets: usize| (buckets + 1) * (words + 1) * LANES <= MAX_CELLS;
        let widest = (spans + batch.gaps).reduce_max() as usize + 1;
        let count = fits(widest).then_some(Self { kernel: Kernel::Count, count: widest, shift });
        // A key holds a rank within the span, and a row.
        let network = (rows <= MAX_SORTED && fits(rows) && widest < u32::MAX as usize / MAX_SORTED)
            .then_some(Self { kernel: Kernel::Network, count: rows, shift });
        let mut coarse = match forced {
            Some(Kernel::Count) => return count,
            Some(Kernel::Network) => return network,
            Some(Kernel::Sweep) => return None,
            Some(Kernel::Bound) => 4,
            None | Some(Kernel::Compare) => {
                let coarse = (8 << (rows.ilog2() / 2)).clamp(MIN_BOUNDED, MAX_BOUNDED);
                // Sorting takes all the lanes, used or not, and then every row is scored in every channel.
                let is_small = rows * (channels + 2) <= batch.source.used * S::u8s::LEN * 3 / 2 + 288;
                if network.is_some() && is_small && widest > rows {
                    return network;
                }
                if count.is_some()
                    && (is_small
                        || widest <= 2 * coarse
                        || (widest * channels <= rows && widest * words <= MAX_COUNTED))
                {
                    return count.filter(|_| widest * channels <= 24 * rows || is_small);
                }
                coarse
            }
        };
        while coarse > MIN_BOUNDED && (!fits(coarse + 2) || coarse * channels > 8 * rows) {
            coarse /= 2;
        }
        if !fits(coarse + 2) || (forced.is_none() && coarse * channels > 8 * rows) {
            return None;
        }
        let shift = u32x8::load_array(
            shift.simd,
            each(|lane| 32 - (spans[lane].saturating_sub(1) >> coarse.ilog2()).leading_zeros()),
        );
        Some(Self::with_shift(batch, shift))
    }

    /// One lane's buckets.
    #[inline(always)]
    pub fn coarsening(&self, batch: &Batch<S>, lane: usize) -> Coarsening {
        Coarsening { low: batch.low[lane], has_missing: batch.gaps[lane], shift: self.shift[lane] }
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
        // Two rows at a time, and the last in case it is left over.
        let (simd, pairs) = (self.shift.simd, cells.as_flattened_mut().as_chunks_mut().0);
        for (cells, rows) in pairs.iter_mut().zip(ranks.as_flattened().as_chunks().0) {
            *cells = self.cells(batch, u32x16::load_array_ref(simd, rows), stride as u16).to_array();
        }
        let last = u32x8::load_array_ref(simd, &ranks[ranks.len() - 1]);
        cells[ranks.len() - 1] = self.cells(batch, last.combine(last), stride as u16).split().0.to_array();
    }

    /// [`Coarsening::bucket`] for two rows, as cells.
    #[inline(always)]
    fn cells(&self, batch: &Batch<S>, rows: u32x16<S>, stride: u16) -> u16x16<S> {
        let (simd, lift) = (self.shift.simd, ((batch.gaps + 1) << self.shift) - 1 - batch.low);
        let buckets = (rows + lift.combine(lift)) >> self.shift.combine(self.shift);
        let (one, other) =
            rows.simd_lt(batch.low.combine(batch.low)).select(u32x16::splat(simd, 0), buckets).split();
        (one.relaxed_narrow(other) + 1) * stride
            + u16x16::load_array(simd, each(|lane| (lane % LANES) as u16))
    }

    /// For each lane, a rank that no row of `bucket` exceeds and all the rows of later buckets do.
    #[inline(always)]
    pub fn last_rank(&self, batch: &Batch<S>, bucket: u32x8<S>) -> u32x8<S> {
        bucket.simd_lt(batch.gaps).select(bucket, batch.low + ((bucket - batch.gaps) << self.shift))
    }
}
