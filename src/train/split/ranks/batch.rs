//! Reads a *batch* of up to eight dense features at once, one into each lane of a vector.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8, u32x16};

use super::lane_fields::{EACH_BYTE, LaneFields, NEXT_BYTES, pick_bytes};
use super::reader::RankReader;
use super::short_rows::SHORT_ROW;
use super::{LANES, TILE};
use crate::data::{Column, Field, PackedRows, with_ranks};
use crate::support::cpu::can_shuffle;
use crate::support::lanes::each;
use crate::support::memory::{prefetch, scratch};

/// How many rows ahead a gather prefetches. Further would evict the rows before their use; nearer would not hide
/// the wait for memory.
const PREFETCH_ROWS: usize = 16;
/// Only a row's first and last cache line are prefetched, which is no help if it has more than a few.
const MAX_PREFETCHED_STRIDE: usize = 4 * SHORT_ROW;
/// A stretch of a column is prefetched whole if a tile has a row in every this many bytes of it, so that most of
/// its cache lines will be used.
const MAX_BYTES_BETWEEN_ROWS: usize = 32;

/// The first `n_used` of these features, with the first again in the other lanes. Every lane then holds a valid
/// feature, and a spare lane can at best tie with the first.
#[inline(always)]
pub fn fill_spare_lanes<S: Simd>(simd: S, features: &[u32], n_used: usize) -> u32x8<S> {
    let features = &features[..LANES];
    let is_used = u32x8::load_array(simd, each(|lane| lane as u32)).simd_lt(n_used as u32);
    is_used.select(u32x8::from_slice(simd, features), u32x8::splat(simd, features[0]))
}

/// The features that are searched together in one node.
#[derive(Debug, Clone, Copy)]
pub struct FeatureBatch<'a> {
    pub reader: &'a RankReader<'a>,
    /// The node's rows.
    pub rows: &'a [u32],
    /// The first `n_used` matter, and the rest [repeat the first](fill_spare_lanes).
    pub features: [u32; LANES],
    pub n_used: usize,
}

impl<'a> FeatureBatch<'a> {
    /// The next batch of `features`, of which `n_remaining` are still to be searched. The slice must be long enough
    /// to fill the lanes, even if fewer remain.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        reader: &'a RankReader,
        rows: &'a [u32],
        features: &[u32],
        n_remaining: usize,
    ) -> Self {
        let n_used = n_remaining.min(LANES);
        Self { reader, rows, features: fill_spare_lanes(simd, features, n_used).to_array(), n_used }
    }

    #[inline(always)]
    pub fn column(&self, lane: usize) -> &'a Column {
        self.reader.column(self.features[lane])
    }

    /// 1 in the lanes whose columns have missing values, whether or not this node has any.
    #[inline(always)]
    fn may_have_missing<S: Simd>(&self, simd: S) -> u32x8<S> {
        let flags = if self.reader.has_missing {
            each(|lane| self.column(lane).has_missing().into())
        } else {
            [0; LANES]
        };
        u32x8::load_array(simd, flags)
    }

    /// Writes each row's ranks. Returns 1 in the lanes where rank 0 is a missing value.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, packed: &PackedRows, out: &mut [[u32; LANES]]) -> u32x8<S> {
        debug_assert_eq!(out.len(), self.rows.len());
        let stride = packed.stride;
        let view = packed.view();
        let (fields, may_have_missing) = match &self.reader.short_rows {
            Some(short_rows) if can_shuffle::<S>() => {
                short_rows.fields(u32x8::load_array(simd, self.features))
            }
            _ if stride > SHORT_ROW && self.rows.len() >= self.reader.min_rows_by_column => {
                self.gather_by_column(out);
                return self.may_have_missing(simd);
            }
            _ => {
                let fields: [Field; LANES] = each(|lane| packed.fields[self.features[lane] as usize]);
                let bytes = u32x8::load_array(simd, each(|lane| fields[lane].byte));
                let shifts = u32x8::load_array(simd, each(|lane| fields[lane].shift));
                let masks = u32x8::load_array(simd, each(|lane| fields[lane].mask));
                (LaneFields { bytes, shifts, masks }, self.may_have_missing(simd))
            }
        };
        // Even in a long row, neighbouring features lie within one short stretch.
        let first_byte = if stride <= SHORT_ROW { 0 } else { fields.bytes.reduce_min() };
        let fits_one_shuffle =
            stride <= SHORT_ROW || (fields.bytes.reduce_max() - first_byte) as usize + 4 <= SHORT_ROW;
        // Bytes past the end of the row are masked off, so whatever a shuffle gives for them will do.
        let windows = ((fields.bytes - first_byte) * EACH_BYTE + NEXT_BYTES).bitcast();
        let rows = out.iter_mut().zip(self.rows);
        if can_shuffle::<S>() && stride <= 32 {
            for (out, &row) in rows {
                let row = u8x32::from_slice(simd, view.read::<32>(row, 0));
                *out = fields.ranks(row.swizzle_dyn(windows).bitcast());
            }
        } else if can_shuffle::<S>() && fits_one_shuffle {
            for (out, &row) in rows {
                *out = fields.ranks(pick_bytes(view.read(row, first_byte as usize), windows));
            }
        } else {
            let starts = fields.bytes.to_array();
            for (position, (out, &row)) in rows.enumerate() {
                // This loop is too long for the CPU to start many rows' reads by itself.
                let later = self.rows.get(position + PREFETCH_ROWS);
                if let Some(&later) = later.filter(|_| stride <= MAX_PREFETCHED_STRIDE) {
                    view.prefetch(later);
                }
                let row = view.padded(row);
                let window = |lane: usize| {
                    row[starts[lane] as usize..][..4].try_into().expect("four bytes were taken")
                };
                *out = fields.ranks(u32x8::load_array(simd, each(|lane| u32::from_le_bytes(window(lane)))));
            }
        }
        may_have_missing
    }

    fn gather_by_column(&self, out: &mut [[u32; LANES]]) {
        #[inline(never)]
        fn copy_to_lane<T: Copy + Into<u32>>(
            ranks: &[T],
            lane: usize,
            rows: &[u32],
            out: &mut [[u32; LANES]],
        ) {
            prefetch_next_tile(ranks, rows);
            let rows = out.iter_mut().zip(rows);
            match lane % LANES {
                // The first feature goes to every lane, which fills the spare ones.
                0 => rows.for_each(|(out, &row)| *out = [ranks[row as usize].into(); LANES]),
                lane => rows.for_each(|(out, &row)| out[lane] = ranks[row as usize].into()),
            }
        }
        for (out, rows) in out.chunks_mut(TILE).zip(self.rows.chunks(TILE)) {
            for lane in 0..self.n_used {
                with_ranks!(&self.column(lane).ranks, ranks => copy_to_lane(ranks, lane, rows, out));
            }
        }
    }
}

/// Starts loading the part of a column that the tile after these rows will read, which is about as long as theirs.
#[inline(always)]
pub fn prefetch_next_tile<T>(column: &[T], rows: &[u32]) {
    let first = rows[0] as usize;
    let last = rows[rows.len() - 1] as usize;
    if (last - first) * size_of::<T>() <= MAX_BYTES_BETWEEN_ROWS * rows.len() {
        let lines = (last..2 * last - first).step_by(64 / size_of::<T>());
        lines.for_each(|row| prefetch(column.as_ptr().wrapping_add(row)));
    }
}

/// Where a batch's ranks are.
#[derive(Debug, Clone, Copy)]
pub enum RankSource<'a> {
    /// They were gathered, and these are each row's.
    Stored(&'a [[u32; LANES]]),
    /// The node is so large that they stay in the columns, whose bytes serve as the buckets of its histogram.
    Streamed,
}

/// A batch's ranks in one node, and their range in each lane.
#[derive(Debug, Clone, Copy)]
pub struct BatchRanks<'a, S: Simd> {
    pub batch: &'a FeatureBatch<'a>,
    pub source: RankSource<'a>,
    /// Each lane's lowest rank, missing values aside.
    pub low: u32x8<S>,
    /// Each lane's highest rank.
    pub high: u32x8<S>,
    /// 1 in the lanes where the node has missing values, and otherwise 0.
    pub has_missing: u32x8<S>,
}

impl<'a, S: Simd> BatchRanks<'a, S> {
    /// A streamed node reads no ranks in advance, so it is taken to span the whole of each column.
    #[inline(always)]
    pub fn streamed(simd: S, batch: &'a FeatureBatch) -> Self {
        let has_missing = batch.may_have_missing(simd);
        let high = u32x8::load_array(simd, each(|lane| batch.column(lane).n_ranks() as u32 - 1));
        Self { batch, source: RankSource::Streamed, low: has_missing, high, has_missing }
    }

    /// Finds the range of some gathered ranks. `may_have_missing` is 1 in the lanes where rank 0 is a missing value.
    #[inline(always)]
    fn measured(ranks: &'a [[u32; LANES]], batch: &'a FeatureBatch, may_have_missing: u32x8<S>) -> Self {
        let simd = may_have_missing.simd;
        // Subtracting this wraps a missing value round to the highest number, where a minimum passes over it.
        let wrap = may_have_missing.combine(may_have_missing);
        // The loop takes two rows at a time. Starting from the last row covers one that is left over.
        let last = u32x8::load_array_ref(simd, &ranks[ranks.len() - 1]);
        let mut lowest_rank = last.combine(last);
        let mut lowest_value = lowest_rank - wrap;
        let mut highest = lowest_rank;
        for two_rows in ranks.as_flattened().as_chunks().0 {
            let two_rows = u32x16::load_array_ref(simd, two_rows);
            lowest_rank = lowest_rank.min(two_rows);
            lowest_value = lowest_value.min(two_rows - wrap);
            highest = highest.max(two_rows);
        }
        let (even, odd) = lowest_value.split();
        let low = even.min(odd) + may_have_missing;
        let (even, odd) = lowest_rank.split();
        let has_missing = (low - even.min(odd)).min(1);
        let (even, odd) = highest.split();
        Self { batch, source: RankSource::Stored(ranks), low, high: even.max(odd), has_missing }
    }

    #[inline(always)]
    pub fn simd(&self) -> S {
        self.low.simd
    }

    #[inline(always)]
    pub fn has_any_missing(&self) -> bool {
        self.has_missing.simd_eq(1).any_true()
    }

    /// Each row's ranks, for a kernel that is never chosen for a streamed node.
    #[inline(always)]
    pub fn stored(&self) -> &'a [[u32; LANES]] {
        match self.source {
            RankSource::Stored(ranks) => ranks,
            RankSource::Streamed => unreachable!("a streamed node always fills a histogram"),
        }
    }
}

/// The ranks of the batch that was last gathered. If the node's split is in it, applying that reads them again.
#[derive(Debug, Default)]
pub struct StoredRanks {
    ranks: Vec<[u32; LANES]>,
    /// The batch's features, if it is of the current node.
    features: Option<[u32; LANES]>,
}

impl StoredRanks {
    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.features = None;
    }

    #[inline(always)]
    pub fn gather<'a, S: Simd>(
        &'a mut self,
        simd: S,
        batch: &'a FeatureBatch,
        packed: &PackedRows,
    ) -> BatchRanks<'a, S> {
        let ranks = scratch(&mut self.ranks, batch.rows.len());
        let may_have_missing = batch.gather(simd, packed, ranks);
        self.features = Some(batch.features);
        BatchRanks::measured(ranks, batch, may_have_missing)
    }

    /// The lane that holds a feature, if one does.
    #[inline(always)]
    pub fn lane_of<S: Simd>(&self, simd: S, feature: u32) -> Option<usize> {
        let lanes = u32x8::load_array(simd, self.features?).simd_eq(feature).to_bitmask();
        (lanes > 0).then_some(lanes.trailing_zeros() as usize % LANES)
    }

    /// Fills `out` with one lane's ranks, from the row at position `start` on. It is not inlined, because in vector
    /// code the compiler would turn it into slow gather instructions.
    #[inline(never)]
    pub fn copy_lane(&self, lane: usize, start: usize, out: &mut [u32]) {
        let rows = &self.ranks[start..][..out.len()];
        out.iter_mut().zip(rows).for_each(|(out, ranks)| *out = ranks[lane % LANES]);
    }
}
