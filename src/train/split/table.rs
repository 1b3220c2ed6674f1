//! Builds a table whose rows are the packed sums on the left of each candidate split, in each lane.

use fearless_simd::prelude::*;
use fearless_simd::{i64x8, u32x8, u64x8};

use super::LANES;
use super::buckets::{Batch, Buckets, MAX_CELLS};
use super::fill::{Cells, Coarse, Tile};
use super::gather::{TILE, prefetch_next};
use super::network::{self, BLOCK, Block, MAX_SORTED};
use super::packing::{Packing, Words};
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::support::real::widen;
use crate::train::criterion::NodeSums;
use crate::train::params::Kernel;
use crate::train::rows::Samples;

pub(super) struct Table {
    sums: Vec<u64>,
    /// The words in each row. The first row is zeros.
    pub width: usize,
    /// The number of rows after that.
    pub splits: usize,
    keys: Vec<Block>,
    /// Where each stored rank was added: for every row if buckets may be refined, and otherwise for a tile.
    pub cells: Vec<[u16; LANES]>,
    /// After sorting: each row's ranks.
    pub ranks: Vec<Words>,
    /// The sums of the gaps.
    gaps: Vec<Words>,
    amounts: Vec<u64>,
    by_row: Box<[u64; MAX_SORTED]>,
}

impl Default for Table {
    fn default() -> Self {
        let sums = vec![0; 2 * MAX_CELLS + 2 * LANES];
        Self {
            sums,
            width: 0,
            splits: 0,
            keys: vec![],
            cells: vec![],
            ranks: vec![],
            gaps: vec![],
            amounts: vec![],
            by_row: Box::new([0; MAX_SORTED]),
        }
    }
}

#[inline(always)]
fn aligned(sums: &mut [u64]) -> &mut Cells {
    let start = sums.as_ptr().align_offset(64).min(LANES);
    sums[start..].first_chunk_mut().expect("the buffer has room to align")
}

impl Table {
    #[inline(always)]
    fn len(&self) -> usize {
        (self.splits + 1) * self.width
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Words] {
        let start = self.sums.as_ptr().align_offset(64).min(LANES);
        bytemuck::cast_slice(&self.sums[start..][..self.len() * LANES])
    }

    /// One row for each bucket, from a histogram. Where numbers are bounded, each row's last word is the spread.
    #[inline(always)]
    pub fn count<S: Simd>(
        &mut self,
        (batch, buckets): (&Batch<S>, &Buckets<S>),
        (ledger, samples): (&NodeSums, Samples),
        packing: &mut Packing,
    ) {
        let has_spread = buckets.kernel == Kernel::Bound && !ledger.has_classes();
        let (simd, source, width) = (batch.low.simd, batch.source, packing.words + usize::from(has_spread));
        (self.width, self.splits) = (width, buckets.count);
        let (len, stride) = (self.len(), width * LANES);
        let (sums, n_rows, size) = (aligned(&mut self.sums), source.rows.len(), len * LANES);
        // Alternate rows go to a second table, or each would wait for the last one's sum in a common bucket.
        let twin = if n_rows > 8 * len && len <= 512 { size } else { 0 };
        sums[..size + twin].fill(0);
        for start in (0..n_rows).step_by(TILE) {
            let rows = start..n_rows.min(start + TILE);
            packing.pack(simd, ledger, samples, rows.clone());
            if has_spread {
                packing.pack_spreads(simd, ledger);
            }
            if let Some(ranks) = batch.ranks {
                let first = if buckets.kernel == Kernel::Bound { start } else { 0 };
                let cells = &mut scratch(&mut self.cells, first + rows.len())[first..];
                buckets.locate(batch, &ranks[rows.clone()], stride, cells);
                Tile { rows, offsets: [0, twin], has_spread }.fill(sums, &*cells, source.used, packing);
            } else {
                let columns = &each(|lane| source.column(lane).bytes());
                let bytes = Coarse { columns, rows: &source.rows[rows.clone()], stride: stride as u8 };
                columns[..source.used].iter().for_each(|column| prefetch_next(column, bytes.rows));
                Tile { rows, offsets: [stride, stride + twin], has_spread }.fill(
                    sums,
                    bytes,
                    source.used,
                    packing,
                );
            }
        }
        if twin > 0 {
            let (first, second) = sums.split_at_mut(size);
            first.iter_mut().zip(second).for_each(|(sum, other)| *sum += *other);
        }
        let rows: &mut [Words] = bytemuck::cast_slice_mut(&mut sums[..len * LANES]);
        for word in 0..width {
            let (mut sum, mut index) = (u64x8::splat(simd, 0), width + word);
            while let Some(cell) = rows.get_mut(index) {
                sum += cell.load(simd);
                cell.0 = sum.to_array();
                index += width;
            }
        }
    }

    /// One row for each row of the node, from sorting each lane.
    #[inline(always)]
    pub fn sort<S: Simd>(&mut self, (batch, narrow): (&Batch<S>, &[[u32; LANES]]), packing: &Packing) {
        const ROW_BITS: u32 = MAX_SORTED.ilog2();
        let (simd, n_rows, width) = (batch.low.simd, narrow.len(), packing.words);
        (self.width, self.splits) = (width, n_rows);
        // A key is a rank counted from the lowest, with gaps as zero, and then the row.
        let (blocks, origin) = (scratch(&mut self.keys, n_rows.div_ceil(BLOCK)), batch.low - batch.gaps);
        let keys: &mut [[u32; LANES]] = bytemuck::cast_slice_mut(blocks);
        keys.last_chunk_mut::<BLOCK>().into_iter().for_each(|block| *block = [[u32::MAX; LANES]; BLOCK]);
        for (row, (keys, ranks)) in keys.iter_mut().zip(narrow).enumerate() {
            *keys = ((u32x8::load_array_ref(simd, ranks).max(origin) - origin) << ROW_BITS | row as u32)
                .to_array();
        }
        kernel!(simd, network::sort(simd, blocks));
        let keys = &bytemuck::cast_slice::<_, [u32; LANES]>(blocks)[..n_rows];
        let ranks = scratch(&mut self.ranks, n_rows);
        for (wide, keys) in ranks.iter_mut().zip(keys) {
            let rank = (u32x8::load_array_ref(simd, keys) >> ROW_BITS) + origin;
            wide.0 = widen(rank.simd_lt(batch.low).select(u32x8::splat(simd, 0), rank)).to_array();
        }
        let rows: &mut [Words] = bytemuck::cast_slice_mut(aligned(&mut self.sums));
        for word in 0..width {
            let amounts = packing.word(simd, word, &mut self.amounts);
            self.by_row[..n_rows].copy_from_slice(amounts);
            let column = &mut rows[width + word..];
            match batch.source.used {
                ..=2 => accumulate::<2>(keys, &self.by_row, column, width),
                3..=4 => accumulate::<4>(keys, &self.by_row, column, width),
                _ => accumulate::<LANES>(keys, &self.by_row, column, width),
            }
            // Rows of one rank all take the sums of the last of them.
            let (mut sum, mut later) = (u64x8::splat(simd, 0), u64x8::splat(simd, u64::MAX));
            for (row, rank) in ranks.iter().enumerate().rev() {
                let (cell, rank) = (&mut column[row * width], rank.load(simd));
                (sum, later) = (rank.simd_eq(later).select(sum, cell.load(simd)), rank);
                cell.0 = sum.to_array();
            }
        }
    }

    /// Rows for the cut after each lane's `last` rank and, if there are gaps, for parting those from the rest.
    /// As with sorting, each row has a rank: that of [`RandomCut::side`](super::random::RandomCut::side).
    #[inline(always)]
    pub fn cut<S: Simd>(
        &mut self,
        (batch, ranks): (&Batch<S>, &[[u32; LANES]]),
        last: u32x8<S>,
        packing: &Packing,
    ) {
        let (simd, width) = (last.simd, packing.words);
        let limits = [last, batch.high, u32x8::splat(simd, 0)];
        let count = if batch.gaps.simd_eq(1).any_true() { 3 } else { 1 };
        (self.width, self.splits) = (width, count);
        scratch(&mut self.ranks, 3).copy_from_slice(&[1, 2, 0].map(|side| Words([side; LANES])));
        let rows: &mut [Words] = bytemuck::cast_slice_mut(aligned(&mut self.sums));
        for word in 0..width {
            let amounts = packing.word(simd, word, &mut self.amounts);
            for (index, &limit) in limits[..count].iter().enumerate() {
                // Lanes without gaps put nothing in the last row.
                let limit = widen(limit).cast_signed()
                    - if index == 2 { widen(batch.gaps ^ 1).cast_signed() } else { i64x8::splat(simd, 0) };
                let mut sum = u64x8::splat(simd, 0);
                for (ranks, &amount) in ranks.iter().zip(amounts) {
                    sum = add_unless(
                        widen(u32x8::load_array_ref(simd, ranks)).cast_signed().simd_gt(limit),
                        sum,
                        amount,
                    );
                }
                rows[(index + 1) * width + word].0 = sum.to_array();
            }
        }
    }

    /// Takes the gaps, which are on the left of every split as the table is built, to the right.
    #[inline(always)]
    pub fn move_gaps<S: Simd>(&mut self, batch: &Batch<S>, was_sorted: bool) {
        let (simd, width, len) = (batch.low.simd, self.width, self.len());
        let rows: &mut [Words] = bytemuck::cast_slice_mut(&mut aligned(&mut self.sums)[..len * LANES]);
        let (has_gaps, zero) = (widen(batch.gaps).simd_eq(1), u64x8::splat(simd, 0));
        for (word, gaps) in scratch(&mut self.gaps, width).iter_mut().enumerate() {
            let mut sum = rows[width + word].load(simd);
            for (row, ranks) in self.ranks[..if was_sorted { self.splits } else { 0 }].iter().enumerate() {
                sum = ranks.load(simd).simd_eq(0).select(rows[(row + 1) * width + word].load(simd), sum);
            }
            gaps.0 = has_gaps.select(sum, zero).to_array();
            for cell in rows[width + word..].iter_mut().step_by(width) {
                cell.0 = (cell.load(simd) - gaps.load(simd)).to_array();
            }
        }
    }
}

#[inline(always)]
pub(super) fn add_unless<S: Simd>(mask: fearless_simd::mask64x8<S>, sum: u64x8<S>, amount: u64) -> u64x8<S> {
    sum + mask.select(u64x8::splat(sum.simd, 0), u64x8::splat(sum.simd, amount))
}

/// Writes to every `width`th row the running sums of the amounts that sorted keys name, in the first `USED` lanes.
#[inline(never)]
fn accumulate<const USED: usize>(
    keys: &[[u32; LANES]],
    amounts: &[u64; MAX_SORTED],
    rows: &mut [Words],
    width: usize,
) {
    let mut sums = [0; USED];
    for (row, keys) in keys.iter().enumerate() {
        for lane in 0..USED {
            sums[lane] += amounts[keys[lane] as usize % MAX_SORTED];
        }
        rows[row * width].0 = each(|lane| if lane < USED { sums[lane] } else { 0 });
    }
}
