//! Reads a node's ranks from dense data, by row or by column, whichever touches less memory.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8};

use super::LANES;
use crate::Column;
use crate::criterion::Sample;
use crate::data::{Field, PackedRows, with_ranks};
use crate::lanes::each;
use crate::memory::prefetch;

/// A row of up to this many bytes is one cache line, and one shuffle picks any ranks out of it.
pub(super) const SHORT_ROW: usize = 64;
/// Rows taken through one step before the next, so that what lies between stays in the first cache.
pub(super) const TILE: usize = 256;
/// The rows of a node this small stay in cache for its whole subtree.
const MOST_BYTES_BY_ROW: usize = 1 << 20;

/// Whether a node of this many rows is still in cache after one pass over them.
#[inline(always)]
pub(super) fn is_cached(rows: &PackedRows, n_rows: usize) -> bool {
    n_rows * rows.stride.max(2 * SHORT_ROW) <= MOST_BYTES_BY_ROW
}

/// Evaluates an expression with `$rank` as the fastest function from a row to its rank in one feature.
macro_rules! with_reader {
    ($column:expr, $rows:expr, $feature:expr, $n_rows:expr, $rank:ident => $body:expr) => {
        if $crate::split::gather::is_cached($rows, $n_rows) {
            let $rank = $rows.reader($feature);
            $body
        } else {
            $crate::data::with_ranks!(&$column.ranks, ranks => {
                let ranks = ranks.as_slice();
                let $rank = move |row: usize| -> u32 { ranks[row] as _ };
                $body
            })
        }
    };
}
pub(super) use with_reader;

/// Where a batch's ranks are read from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Source<'a> {
    pub columns: &'a [Column],
    pub rows: &'a PackedRows,
    pub samples: &'a [Sample],
    /// The first `used` matter, and the rest repeat the first.
    pub features: [u32; LANES],
    pub used: usize,
}

/// Writes the ranks of the samples from `start` on, as many as `out` holds.
#[inline(always)]
pub(super) fn gather<S: Simd>(simd: S, source: &Source, start: usize, out: &mut [[u32; LANES]]) {
    let (Source { columns, rows, features, used, .. }, samples) =
        (source, &source.samples[start..][..out.len()]);
    if rows.stride > SHORT_ROW && !is_cached(rows, source.samples.len()) {
        return by_column(columns, &features[..*used], samples, out);
    }
    let (stride, rows, all) = (rows.stride, rows.view(), rows);
    let fields: [Field; LANES] = each(|lane| all.fields[features[lane] as usize]);
    let starts = u32x8::load_array(simd, each(|lane| fields[lane].byte));
    let shifts = u32x8::load_array(simd, each(|lane| fields[lane].shift));
    let masks = u32x8::load_array(simd, each(|lane| fields[lane].mask));
    // Bytes past the end of the row are masked off, so whatever a shuffle gives for them will do.
    let picks: u8x32<S> = (starts * 0x0101_0101 + 0x0302_0100).bitcast();
    let can_shuffle = cfg!(target_arch = "aarch64") || S::u8s::LEN > 16;
    let pairs = out.iter_mut().zip(samples);
    if can_shuffle && stride <= SHORT_ROW / 2 {
        for (out, sample) in pairs {
            let row = u8x32::from_slice(simd, rows.read::<32>(sample.row, 0));
            *out = (row.swizzle_dyn(picks).bitcast::<u32x8<S>>() >> shifts & masks).to_array();
        }
    } else if can_shuffle && stride <= SHORT_ROW {
        for (out, sample) in pairs {
            let row = rows.read::<64>(sample.row, 0);
            let windows = u8x32::from_slice(simd, &row[..32])
                .concat_swizzle_dyn(u8x32::from_slice(simd, &row[32..]), picks);
            *out = (windows.bitcast::<u32x8<S>>() >> shifts & masks).to_array();
        }
    } else {
        for (out, sample) in pairs {
            let window = |lane: usize| u32::from_le_bytes(*rows.read(sample.row, fields[lane].byte as usize));
            let windows = u32x8::load_array(simd, each(window));
            *out = (windows >> shifts & masks).to_array();
        }
    }
}

fn by_column(columns: &[Column], features: &[u32], samples: &[Sample], out: &mut [[u32; LANES]]) {
    #[inline(never)]
    fn copy<T: Copy + Into<u32>>(ranks: &[T], lane: usize, samples: &[Sample], out: &mut [[u32; LANES]]) {
        let pairs = out.iter_mut().zip(samples);
        // The next tile's part of the column is about as long as this one's.
        let [first, last] = [samples[0], samples[samples.len() - 1]].map(|sample| sample.row as usize);
        if (last - first) * size_of::<T>() <= 32 * samples.len() {
            (last..2 * last - first)
                .step_by(64 / size_of::<T>())
                .for_each(|row| prefetch(ranks.as_ptr().wrapping_add(row)));
        }
        match lane % LANES {
            0 => pairs.for_each(|(out, sample)| *out = [ranks[sample.row as usize].into(); LANES]),
            lane => pairs.for_each(|(out, sample)| out[lane] = ranks[sample.row as usize].into()),
        }
    }
    for (out, samples) in out.chunks_mut(TILE).zip(samples.chunks(TILE)) {
        for (lane, &feature) in features.iter().enumerate() {
            with_ranks!(&columns[feature as usize].ranks, ranks => copy(ranks, lane, samples, out));
        }
    }
}
