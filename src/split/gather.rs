//! Reads a node's ranks from dense data, by row or by column, whichever touches less memory.

use crate::Column;
use crate::criterion::Sample;
use crate::data::{Ranks, with_ranks};
use crate::lanes::each;

/// The rows of a node this small stay in cache for its whole subtree.
const MOST_BYTES_BY_ROW: usize = 1 << 20;

#[inline(always)]
fn is_by_row(columns: &[Column], rows: &Ranks, n_rows: usize) -> bool {
    let row_bytes = columns.len() * with_ranks!(rows, rows => size_of_val(&rows[0]));
    n_rows * row_bytes.max(64) <= MOST_BYTES_BY_ROW
}

/// Where a feature is best read for a node of `n_rows`: row `i` is at `i * stride + offset`.
#[inline(always)]
pub(super) fn source<'a>(
    columns: &'a [Column],
    rows: &'a Ranks,
    feature: usize,
    n_rows: usize,
) -> (&'a Ranks, usize, usize) {
    if is_by_row(columns, rows, n_rows) {
        (rows, columns.len(), feature)
    } else {
        (&columns[feature].ranks, 1, 0)
    }
}

/// Writes each sample's ranks in `features`, of which the first `used` matter and the rest repeat the first.
pub(super) fn gather<const L: usize>(
    (columns, rows): (&[Column], &Ranks),
    (features, used): ([u32; L], usize),
    samples: &[Sample],
    out: &mut [[u32; L]],
) {
    /// Rows gathered for one lane before the next, so that their output stays in cache.
    const TILE: usize = 512;
    let width = columns.len();
    if is_by_row(columns, rows, samples.len()) {
        let features: [usize; L] = each(|l| (features[l] as usize).min(width - 1));
        with_ranks!(rows, rows => for (out, sample) in out.iter_mut().zip(samples) {
            let row = &rows[sample.row as usize * width..][..width];
            *out = each(|l| row[features[l]] as _);
        });
        return;
    }
    for (out, samples) in out.chunks_mut(TILE).zip(samples.chunks(TILE)) {
        for (lane, &feature) in features.iter().enumerate().take(used) {
            with_ranks!(&columns[feature as usize].ranks, ranks => for (out, sample) in out.iter_mut().zip(samples) {
                out[lane] = ranks[sample.row as usize] as _;
            });
        }
        (used..L).for_each(|lane| out.iter_mut().for_each(|out| out[lane] = out[0]));
    }
}
