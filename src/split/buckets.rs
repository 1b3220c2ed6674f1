//! Chooses the kernel for a batch of features, and so the bucket of each rank.

use crate::Kernel;
use crate::lanes::each;

/// Cells are addressed in 16 bits.
pub(super) const MOST_CELLS: usize = 1 << 16;
/// Comparing all pairs of rows is quadratic, but has no branches and needs no refining.
const MOST_COMPARED: usize = 48;
/// Fewer buckets than this bound too loosely to spare any sorting.
const FEWEST_BOUNDED: usize = 16;

/// A batch's ranks: for each row of the node, those of `L` features.
#[derive(Debug, Clone, Copy)]
pub(super) struct Batch<'a, const L: usize> {
    pub ranks: &'a [[u32; L]],
    /// How many lanes hold features.
    pub used: usize,
    /// Each lane's lowest and highest rank, gaps aside.
    pub low: [u32; L],
    pub high: [u32; L],
    /// 1 in the lanes where the node has gaps, otherwise 0.
    pub gaps: [u32; L],
}

impl<'a, const L: usize> Batch<'a, L> {
    /// `may_have_gaps` is 1 in the lanes where rank 0 is a gap.
    #[inline(always)]
    pub fn new(ranks: &'a [[u32; L]], used: usize, may_have_gaps: [u32; L]) -> Self {
        let (mut least, mut low, mut high) = ([u32::MAX; L], [u32::MAX; L], [0; L]);
        for row in ranks {
            least = each(|l| least[l].min(row[l]));
            low = each(|l| low[l].min(row[l].wrapping_sub(may_have_gaps[l])));
            high = each(|l| high[l].max(row[l]));
        }
        let low = each(|l| low[l].wrapping_add(may_have_gaps[l]));
        Self { ranks, used, low, high, gaps: each(|l| u32::from(least[l] < low[l])) }
    }
}

/// How a batch's ranks map to the rows of a histogram.
///
/// Gaps have the first bucket. The lowest rank, which is often most of a column, has the next to itself,
/// and each further bucket has `1 << shift` ranks. With [`Kernel::Compare`], a row's bucket is instead the
/// number of rows below it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Buckets<const L: usize> {
    pub kernel: Kernel,
    pub count: usize,
    pub shift: [u32; L],
}

impl<const L: usize> Buckets<L> {
    /// The cheapest histogram with `channels` sums in each bucket, or `None` if sweeping is cheaper.
    #[inline(always)]
    pub fn choose(batch: &Batch<L>, channels: usize, forced: Option<Kernel>) -> Option<Self> {
        let rows = batch.ranks.len();
        let spans: [u32; L] = each(|l| batch.high[l] - batch.low[l]);
        let widest = each::<_, L>(|l| spans[l] + batch.gaps[l]).into_iter().fold(0, u32::max) as usize + 1;
        // Leaves room for a row of zeros, and for the spread channel.
        let fits = |buckets: usize| (buckets + 1) * (channels + 1) * L <= MOST_CELLS;
        let exact = |kernel, count| fits(count).then_some(Self { kernel, count, shift: [0; L] });
        let mut coarse = match forced {
            Some(Kernel::Count) => return exact(Kernel::Count, widest),
            Some(Kernel::Compare) => return exact(Kernel::Compare, rows),
            Some(Kernel::Sweep) => return None,
            Some(Kernel::Bound) => 4,
            None if rows <= MOST_COMPARED && widest > rows + rows / 2 + 2 => {
                return exact(Kernel::Compare, rows);
            }
            None if rows <= MOST_COMPARED => return exact(Kernel::Count, widest),
            None => {
                let coarse = (2usize << (rows.ilog2() / 2 + 1)).min(512);
                if fits(widest)
                    && (widest <= 2 * coarse || (widest * channels <= rows && widest * channels <= 1024))
                {
                    return (widest * channels <= 24 * rows).then(|| exact(Kernel::Count, widest)).flatten();
                }
                coarse
            }
        };
        while coarse > FEWEST_BOUNDED && (!fits(coarse + 2) || coarse * channels > 4 * rows) {
            coarse /= 2;
        }
        if !fits(coarse + 2) || (forced.is_none() && coarse * channels > 4 * rows) {
            return None;
        }
        let shift: [u32; L] = each(|l| 32 - (spans[l].saturating_sub(1) >> coarse.ilog2()).leading_zeros());
        let last: [u32; L] = each(|l| ((spans[l] + (1 << shift[l]) - 1) >> shift[l]) + batch.gaps[l]);
        Some(Self { kernel: Kernel::Bound, count: last.into_iter().fold(0, u32::max) as usize + 1, shift })
    }

    /// Writes where each rank's sums start, in a histogram whose first `stride` cells are a row of zeros.
    #[inline(always)]
    pub fn locate(&self, batch: &Batch<L>, stride: usize, cells: &mut [[u16; L]]) {
        let cell = |buckets: [u32; L]| each(|l| (buckets[l] as u16 + 1) * stride as u16 + l as u16);
        if self.kernel == Kernel::Compare {
            for (cells, row) in cells.iter_mut().zip(batch.ranks) {
                let mut below = [0; L];
                for other in batch.ranks {
                    // Ranks are below 2^31, and signed comparison is the one that every CPU has.
                    below = each(|l| below[l] + u32::from((other[l] as i32) < row[l] as i32));
                }
                *cells = cell(below);
            }
        } else {
            let lift: [u32; L] =
                each(|l| (((1 + batch.gaps[l]) << self.shift[l]) - 1).wrapping_sub(batch.low[l]));
            for (cells, row) in cells.iter_mut().zip(batch.ranks) {
                let bucket = |l: usize| row[l].wrapping_add(lift[l]) >> self.shift[l];
                *cells = cell(each(|l| if row[l] < batch.low[l] { 0 } else { bucket(l) }));
            }
        }
    }

    /// For each lane, a rank that no row of `bucket` exceeds and all the rows of later buckets do.
    #[inline(always)]
    pub fn last_rank(
        &self,
        batch: &Batch<L>,
        bucket: [u32; L],
        stride: usize,
        cells: &[[u16; L]],
    ) -> [u32; L] {
        if self.kernel == Kernel::Compare {
            let (last, mut rank): ([u16; L], _) =
                (each(|l| (bucket[l] as u16 + 1) * stride as u16 + l as u16), [0; L]);
            for (cells, row) in cells.iter().zip(batch.ranks) {
                rank = each(|l| if cells[l] == last[l] { row[l] } else { rank[l] });
            }
            return rank;
        }
        each(|l| {
            if bucket[l] < batch.gaps[l] {
                0
            } else {
                batch.low[l] + ((bucket[l] - batch.gaps[l]) << self.shift[l])
            }
        })
    }
}
