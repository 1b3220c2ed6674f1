//! The Count kernel, for features of few distinct values: fills a histogram that has a bucket for each rank.
//!
//! Each row is added to its rank's bucket, and the running sums of the buckets are the table. In one lane:
//!
//! ```text
//! rows         (1, A)  (0, B)  (1, B)  (2, A)  (0, B)      as (rank, class)
//! bucket       0       1       2
//! histogram    0A 2B   1A 1B   1A 0B
//! table        0A 2B   1A 3B   2A 3B
//! ```
//!
//! Nothing is sorted, and every possible cut is the edge of a bucket. The [Bound kernel](super::bound) fills its
//! coarser histogram by the same code.

use fearless_simd::prelude::*;

use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::train::rows::Samples;
use crate::train::split::histogram::{Buckets, ColumnBytes, PrefixSums, Tile};
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::{BatchRanks, LANES, RankSource, TILE, prefetch_next_tile};

/// When neighbouring rows fall in one bucket, each addition waits for the one before. Odd rows can therefore go to
/// a second table, which is added to the first at the end. That repays clearing and adding it only with this many
/// rows for each word, and only while the table is so short that both copies stay in cache.
const MIN_ROWS_PER_WORD_FOR_TWO_TABLES: usize = 8;
const MAX_WORDS_FOR_TWO_TABLES: usize = 512;

/// The buffers of the Count kernel.
#[derive(Default)]
pub(super) struct CountKernel {
    /// The cells that stored ranks were added to. After a bounded histogram, it has those of every row of the node.
    /// Otherwise it has only one tile's, which stay in cache.
    pub cells: Vec<[u16; LANES]>,
}

impl CountKernel {
    /// Builds a table with a cut after each bucket. If it `is_bounded` and the targets are numbers, each row of the
    /// table ends with one more word, for the sum of the spreads.
    #[inline(always)]
    pub fn build<S: Simd>(
        &mut self,
        table: &mut PrefixSums,
        ranks: &BatchRanks<S>,
        buckets: &Buckets<S>,
        node: &mut NodeSearch,
        samples: Samples,
        is_bounded: bool,
    ) {
        let simd = ranks.simd();
        let batch = ranks.batch;
        let n_rows = batch.rows.len();
        let NodeSearch { sums, packing, .. } = node;
        let has_spreads = is_bounded && !sums.has_classes();
        table.reshape(packing.n_words() + usize::from(has_spreads), buckets.count);

        let stride = table.width * LANES;
        let n_words = table.n_words();
        let n_cells = n_words * LANES;
        let has_two_tables =
            n_rows > MIN_ROWS_PER_WORD_FOR_TWO_TABLES * n_words && n_words <= MAX_WORDS_FOR_TWO_TABLES;
        let odd_offset = if has_two_tables { n_cells } else { 0 };
        let histogram = table.cells_mut();
        histogram[..n_cells + odd_offset].fill(0);

        for start in (0..n_rows).step_by(TILE) {
            let rows = start..n_rows.min(start + TILE);
            packing.pack(simd, sums, samples, rows.clone());
            if has_spreads {
                packing.pack_spreads(simd, sums);
            }
            match ranks.source {
                RankSource::Stored(stored) => {
                    let first = if is_bounded { start } else { 0 };
                    let cells = &mut scratch(&mut self.cells, first + rows.len())[first..];
                    buckets.locate(ranks, &stored[rows.clone()], stride, cells);
                    let tile = Tile { rows, offsets: [0, odd_offset], has_spreads };
                    tile.fill(histogram, &*cells, batch.n_used, packing);
                }
                RankSource::Streamed => {
                    debug_assert!(stride <= u8::MAX.into());
                    let columns = &each(|lane| batch.column(lane).bytes());
                    let bytes =
                        ColumnBytes { columns, rows: &batch.rows[rows.clone()], stride: stride as u8 };
                    columns[..batch.n_used].iter().for_each(|column| prefetch_next_tile(column, bytes.rows));
                    // A byte numbers a bucket, so the offset also passes over the table's row of zeros.
                    let tile = Tile { rows, offsets: [stride, stride + odd_offset], has_spreads };
                    tile.fill(histogram, bytes, batch.n_used, packing);
                }
            }
        }
        if has_two_tables {
            let (even, odd) = histogram.split_at_mut(n_cells);
            even.iter_mut().zip(odd).for_each(|(even, odd)| *even += *odd);
        }
        table.accumulate(simd);
    }
}
