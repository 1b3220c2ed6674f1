//! Reads a node's ranks, by row or by column, whichever touches less memory.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8};

use super::narrow::Narrow;
use super::{LANES, sparse};
use crate::data::{Column, Features, Field, Layout, MIN_COARSE_ROWS, PackedRows, with_ranks};
use crate::support::cpu::can_shuffle;
use crate::support::lanes::each;
use crate::support::memory::prefetch;

/// A row of up to this many bytes is one cache line, and one shuffle picks any ranks out of it.
pub(super) const SHORT_ROW: usize = 64;
/// Rows taken through one step before the next, so that what lies between stays in the first cache.
pub(super) const TILE: usize = 256;
/// The rows of a node this small stay in cache for its whole subtree.
const MAX_BYTES_BY_ROW: usize = 1 << 20;

/// The features, and how nodes of each size read them.
#[derive(Debug, Clone)]
pub(crate) struct Reader<'a> {
    /// The columns that trees may split. Within the search, a *feature* is an index into these.
    pub columns: &'a [Column],
    pub by_row: &'a Layout,
    pub(super) narrow: Option<Narrow>,
    has_gaps: bool,
    /// From this many rows on, a node reads columns.
    fewest_by_column: usize,
    /// From this many on, it holds so much of each column that their coarse bytes serve as its buckets.
    pub fewest_streamed: usize,
}

impl<'a> Reader<'a> {
    pub fn new(features: &'a Features) -> Self {
        let (columns, rows) = (
            &features.candidates[..],
            if let Layout::Dense(rows) = &features.by_row { Some(rows) } else { None },
        );
        let (stride, narrow) =
            (rows.map_or(0, |rows| rows.stride), rows.and_then(|rows| Narrow::new(columns, rows)));
        let has_gaps = columns.iter().any(Column::has_missing);
        let is_short = stride <= 2 * SHORT_ROW;
        let fewest_streamed = (features.n_rows() / if is_short { 8 } else { 100 }).max(MIN_COARSE_ROWS);
        let fewest_by_column = if is_short { fewest_streamed } else { MAX_BYTES_BY_ROW / stride };
        Self { columns, narrow, has_gaps, by_row: &features.by_row, fewest_by_column, fewest_streamed }
    }

    /// Whether a feature has more than one rank in some rows of a node. It reads no further than it must.
    pub fn varies(&self, feature: usize, (rows, n_rows): (&[u32], usize)) -> bool {
        let (mut ranks, mut first) = ([0; 32], None);
        rows.chunks(ranks.len()).any(|some| {
            self.read(feature, (some, n_rows), &mut ranks);
            let first = *first.get_or_insert(ranks[0]);
            ranks[..some.len()].iter().fold(0, |bits, rank| bits | (rank ^ first)) != 0
        })
    }

    /// Writes one feature's rank in some rows, which are part of a node of `n_rows`.
    #[inline(never)]
    pub fn read(&self, feature: usize, (rows, n_rows): (&[u32], usize), out: &mut [u32]) {
        let (column, pairs) = (&self.columns[feature], out.iter_mut().zip(rows));
        match self.by_row {
            Layout::Sparse(_) => sparse::expand(column, rows, out),
            Layout::Dense(packed) if n_rows < self.fewest_by_column => {
                let rank = packed.rank_in(feature);
                pairs.for_each(|(out, &row)| *out = rank(row));
            }
            Layout::Dense(_) => {
                with_ranks!(&column.ranks, ranks => pairs.for_each(|(out, &row)| *out = ranks[row as usize] as _))
            }
        }
    }
}

/// Where a batch's ranks are read from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Source<'a> {
    pub reader: &'a Reader<'a>,
    pub rows: &'a [u32],
    /// The first `used` matter, and the rest repeat the first.
    pub features: [u32; LANES],
    pub used: usize,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn column(&self, lane: usize) -> &'a Column {
        &self.reader.columns[self.features[lane] as usize]
    }

    /// The next of the features drawn, of which `left` remain.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, reader: &'a Reader, rows: &'a [u32], drawn: &[u32], left: usize) -> Self {
        let (used, drawn) = (left.min(LANES), &drawn[..LANES]);
        let is_used = u32x8::load_array(simd, each(|lane| lane as u32)).simd_lt(used as u32);
        let features =
            is_used.select(u32x8::from_slice(simd, drawn), u32x8::splat(simd, drawn[0])).to_array();
        Self { reader, rows, features, used }
    }

    /// 1 in the lanes where rank 0 is a gap.
    #[inline(always)]
    pub fn may_have_gaps<S: Simd>(&self, simd: S) -> u32x8<S> {
        u32x8::load_array(
            simd,
            if self.reader.has_gaps {
                each(|lane| self.column(lane).has_missing().into())
            } else {
                [0; LANES]
            },
        )
    }

    /// Writes the ranks of all the rows. Returns [`may_have_gaps`](Self::may_have_gaps).
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, packed: &PackedRows, out: &mut [[u32; LANES]]) -> u32x8<S> {
        let (stride, view) = (packed.stride, packed.view());
        let (picker, may_have_gaps) = match &self.reader.narrow {
            Some(narrow) if can_shuffle::<S>() => narrow.picker(u32x8::load_array(simd, self.features)),
            _ if stride > SHORT_ROW && self.rows.len() >= self.reader.fewest_by_column => {
                self.by_column(out);
                return self.may_have_gaps(simd);
            }
            _ => {
                let fields: [Field; LANES] = each(|lane| packed.fields[self.features[lane] as usize]);
                let starts = u32x8::load_array(simd, each(|lane| fields[lane].byte));
                let shifts = u32x8::load_array(simd, each(|lane| fields[lane].shift));
                let masks = u32x8::load_array(simd, each(|lane| fields[lane].mask));
                (Picker { starts, shifts, masks }, self.may_have_gaps(simd))
            }
        };
        // Neighbouring features lie within one short stretch of even a long row.
        let first = if stride <= SHORT_ROW { 0 } else { picker.starts.reduce_min() };
        let is_short = stride <= SHORT_ROW || (picker.starts.reduce_max() - first) as usize + 4 <= SHORT_ROW;
        // Bytes past the end of the row are masked off, so whatever a shuffle gives for them will do.
        let (picks, pairs) =
            (((picker.starts - first) * SPREAD + WINDOW).bitcast(), out.iter_mut().zip(self.rows));
        if can_shuffle::<S>() && stride <= SHORT_ROW / 2 {
            for (out, &row) in pairs {
                let row = u8x32::from_slice(simd, view.read::<32>(row, 0));
                *out = picker.ranks(row.swizzle_dyn(picks).bitcast());
            }
        } else if can_shuffle::<S>() && is_short {
            for (out, &row) in pairs {
                *out = picker.ranks(pick_bytes(view.read(row, first as usize), picks));
            }
        } else {
            let starts = picker.starts.to_array();
            for (index, (out, &row)) in pairs.enumerate() {
                // This loop is too long for the CPU to start many rows' reads by itself.
                if let Some(&later) = self.rows.get(index + 16).filter(|_| stride <= 4 * SHORT_ROW) {
                    view.prefetch(later);
                }
                let row = view.padded(row);
                let window = |lane: usize| {
                    row[starts[lane] as usize..][..4].try_into().expect("four bytes were taken")
                };
                *out = picker.ranks(u32x8::load_array(simd, each(|lane| u32::from_le_bytes(window(lane)))));
            }
        }
        may_have_gaps
    }

    fn by_column(&self, out: &mut [[u32; LANES]]) {
        #[inline(never)]
        fn copy<T: Copy + Into<u32>>(ranks: &[T], lane: usize, rows: &[u32], out: &mut [[u32; LANES]]) {
            prefetch_next(ranks, rows);
            let pairs = out.iter_mut().zip(rows);
            match lane % LANES {
                0 => pairs.for_each(|(out, &row)| *out = [ranks[row as usize].into(); LANES]),
                lane => pairs.for_each(|(out, &row)| out[lane] = ranks[row as usize].into()),
            }
        }
        for (out, rows) in out.chunks_mut(TILE).zip(self.rows.chunks(TILE)) {
            (0..self.used).for_each(
                |lane| with_ranks!(&self.column(lane).ranks, ranks => copy(ranks, lane, rows, out)),
            );
        }
    }
}

/// The place of a byte, times the first and plus the second, lists it and the next three.
pub(super) const SPREAD: u32 = 0x0101_0101;
pub(super) const WINDOW: u32 = 0x0302_0100;

/// The bytes at these places, four to a lane.
#[inline(always)]
pub(super) fn pick_bytes<S: Simd>(bytes: &[u8; 64], places: u8x32<S>) -> u32x8<S> {
    let (front, back) =
        (u8x32::from_slice(places.simd, &bytes[..32]), u8x32::from_slice(places.simd, &bytes[32..]));
    front.concat_swizzle_dyn(back, places).bitcast()
}

/// A [`Field`] for each lane.
pub(super) struct Picker<S: Simd> {
    pub starts: u32x8<S>,
    pub shifts: u32x8<S>,
    pub masks: u32x8<S>,
}

impl<S: Simd> Picker<S> {
    /// The ranks in the four bytes from each start on.
    #[inline(always)]
    fn ranks(&self, windows: u32x8<S>) -> [u32; LANES] {
        (windows >> self.shifts & self.masks).to_array()
    }
}

/// Starts loading the part of a column that the tile after these rows will read: it is about as long as theirs.
#[inline(always)]
pub(super) fn prefetch_next<T>(column: &[T], rows: &[u32]) {
    let (first, last) = (rows[0] as usize, rows[rows.len() - 1] as usize);
    if (last - first) * size_of::<T>() <= 32 * rows.len() {
        (last..2 * last - first)
            .step_by(64 / size_of::<T>())
            .for_each(|row| prefetch(column.as_ptr().wrapping_add(row)));
    }
}
