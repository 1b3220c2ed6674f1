//! Builds a table whose rows are the packed sums on the left of each candidate split, in each lane.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{i64x8, u32x8, u64x8};

use super::buckets::{Batch, Buckets, MOST_CELLS};
use super::gather::{Source, TILE, gather};
use super::packing::{Packing, Words};
use super::{LANES, room};
use crate::Kernel;
use crate::cpu::kernel;

/// Twice the cells in use, so that a 16-bit cell plus a 16-bit offset needs no bounds check.
type Cells = [u64; 2 * MOST_CELLS + LANES];

pub(super) struct Table {
    sums: Vec<u64>,
    /// The words in each row. The first row is zeros.
    pub width: usize,
    /// The number of rows after that.
    pub splits: usize,
    /// A tile's ranks, if the batch has none stored.
    tile: [[u32; LANES]; TILE],
    /// Where each rank was added: for every row if buckets may be refined, and otherwise for a tile.
    pub cells: Vec<[u16; LANES]>,
    /// After comparing: each row's ranks.
    pub ranks: Vec<Words>,
    /// The sums of the gaps.
    gaps: Vec<Words>,
    amounts: Vec<u64>,
}

impl Default for Table {
    fn default() -> Self {
        let sums = vec![0; 2 * MOST_CELLS + 2 * LANES];
        Self {
            sums,
            width: 0,
            splits: 0,
            tile: [[0; LANES]; TILE],
            cells: vec![],
            ranks: vec![],
            gaps: vec![],
            amounts: vec![],
        }
    }
}

#[inline(always)]
fn aligned(sums: &mut [u64]) -> &mut Cells {
    let start = sums.as_ptr().align_offset(64).min(LANES);
    sums[start..].first_chunk_mut().expect("the buffer has room to align")
}

#[inline(always)]
pub(super) fn widen<S: Simd>(narrow: u32x8<S>) -> u64x8<S> {
    let (low, high) = narrow.widen();
    low.combine(high)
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

    /// One row for each bucket, from a histogram. With `has_spread`, that is each row's last word.
    #[inline(always)]
    pub fn count<S: Simd>(
        &mut self,
        batch: &Batch<S>,
        buckets: &Buckets<S>,
        packing: &Packing,
        has_spread: bool,
    ) {
        let (simd, width) = (batch.low.simd, packing.words + usize::from(has_spread));
        (self.width, self.splits) = (width, buckets.count);
        let len = self.len();
        let (sums, n_rows, size) = (aligned(&mut self.sums), batch.source.samples.len(), len * LANES);
        // Alternate rows go to a second table, or each would wait for the last one's sum in a common bucket.
        let twin = if n_rows > 8 * len && len <= 256 { size } else { 0 };
        sums[..size + twin].fill(0);
        for start in (0..n_rows).step_by(TILE) {
            let rows = start..n_rows.min(start + TILE);
            let first = if buckets.kernel == Kernel::Bound { start } else { 0 };
            let cells = &mut room(&mut self.cells, first + rows.len())[first..];
            if batch.ranks.is_empty() {
                kernel!(simd, stream(batch, start, &mut self.tile[..rows.len()]));
            }
            let ranks = batch.ranks.get(rows.clone()).unwrap_or(&self.tile[..]);
            buckets.locate(batch, ranks, width * LANES, cells);
            let tile = Tile { cells, rows, twin, has_spread };
            // An unrolled loop for each number of lanes that is worth one.
            match batch.source.used {
                ..=2 => tile.fill::<2>(sums, packing),
                3 => tile.fill::<3>(sums, packing),
                4 => tile.fill::<4>(sums, packing),
                5 => tile.fill::<5>(sums, packing),
                _ => tile.fill::<LANES>(sums, packing),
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

    /// One row for each row of the node, from comparing it with all the others.
    #[inline(always)]
    pub fn compare<S: Simd>(&mut self, batch: &Batch<S>, packing: &Packing) {
        let (simd, n_rows, width) = (batch.low.simd, batch.ranks.len(), packing.words);
        (self.width, self.splits) = (width, n_rows);
        let ranks = room(&mut self.ranks, n_rows + 1);
        for (wide, row) in ranks.iter_mut().zip(batch.ranks) {
            wide.0 = widen(u32x8::load_array_ref(simd, row)).to_array();
        }
        let rows: &mut [Words] = bytemuck::cast_slice_mut(aligned(&mut self.sums));
        for word in 0..width {
            let amounts = packing.word(word, &mut self.amounts);
            // Two rows at a time share their loads. Signed comparison is the one that every CPU has.
            for (index, pair) in ranks.as_chunks::<2>().0.iter().enumerate() {
                let (first, second): (i64x8<S>, i64x8<S>) =
                    (pair[0].load(simd).bitcast(), pair[1].load(simd).bitcast());
                let (mut first_sum, mut second_sum) = (u64x8::splat(simd, 0), u64x8::splat(simd, 0));
                for (other, &amount) in ranks.iter().zip(amounts) {
                    let other: i64x8<S> = other.load(simd).bitcast();
                    first_sum = add_unless(other.simd_gt(first), first_sum, amount);
                    second_sum = add_unless(other.simd_gt(second), second_sum, amount);
                }
                rows[(2 * index + 1) * width + word].0 = first_sum.to_array();
                rows[(2 * index + 2) * width + word].0 = second_sum.to_array();
            }
        }
    }

    /// Rows for the cut after each lane's `last` rank and, if there are gaps, for parting those from the rest.
    /// As with comparing, each row has a rank: that of [`RandomCut::side`](super::random::RandomCut::side).
    #[inline(always)]
    pub fn cut<S: Simd>(&mut self, batch: &Batch<S>, last: u32x8<S>, packing: &Packing) {
        let (simd, width) = (last.simd, packing.words);
        let limits = [last, batch.high, u32x8::splat(simd, 0)];
        let count = if batch.gaps.simd_eq(1).any_true() { 3 } else { 1 };
        (self.width, self.splits) = (width, count);
        room(&mut self.ranks, 3).copy_from_slice(&[1, 2, 0].map(|side| Words([side; LANES])));
        let rows: &mut [Words] = bytemuck::cast_slice_mut(aligned(&mut self.sums));
        for word in 0..width {
            let amounts = packing.word(word, &mut self.amounts);
            for (index, &limit) in limits[..count].iter().enumerate() {
                // Lanes without gaps put nothing in the last row.
                let limit = widen(limit).cast_signed()
                    - if index == 2 { widen(batch.gaps ^ 1).cast_signed() } else { i64x8::splat(simd, 0) };
                let mut sum = u64x8::splat(simd, 0);
                for (ranks, &amount) in batch.ranks.iter().zip(amounts) {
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
    pub fn move_gaps<S: Simd>(&mut self, batch: &Batch<S>, was_compared: bool) {
        let (simd, width, len) = (batch.low.simd, self.width, self.len());
        let rows: &mut [Words] = bytemuck::cast_slice_mut(&mut aligned(&mut self.sums)[..len * LANES]);
        let (has_gaps, zero) = (widen(batch.gaps).simd_eq(1), u64x8::splat(simd, 0));
        for (word, gaps) in room(&mut self.gaps, width).iter_mut().enumerate() {
            let mut sum = rows[width + word].load(simd);
            for (row, ranks) in self.ranks[..if was_compared { self.splits } else { 0 }].iter().enumerate() {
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
fn add_unless<S: Simd>(mask: fearless_simd::mask64x8<S>, sum: u64x8<S>, amount: u64) -> u64x8<S> {
    sum + mask.select(u64x8::splat(sum.simd, 0), u64x8::splat(sum.simd, amount))
}

/// Writes the ranks of a batch's rows from `start` on or, from coarse rows, ranks that have the same buckets.
#[inline(always)]
fn stream<S: Simd>(batch: &Batch<S>, start: usize, out: &mut [[u32; LANES]]) {
    let (simd, source) = (batch.low.simd, batch.source);
    gather(
        simd,
        &Source { rows: source.rows.coarse.as_deref().unwrap_or(source.rows), ..*source },
        start,
        out,
    );
    if let Some(dropped) = batch.dropped {
        for row in out {
            let coarse = u32x8::load_array_ref(simd, row);
            *row = coarse
                .simd_lt(batch.gaps)
                .select(coarse, ((coarse - batch.gaps) << dropped) + batch.gaps)
                .to_array();
        }
    }
}

/// Some of a node's rows, and their cells.
struct Tile<'a> {
    cells: &'a [[u16; LANES]],
    rows: Range<usize>,
    /// What is added to the cells of every other row.
    twin: usize,
    has_spread: bool,
}

impl Tile<'_> {
    /// Adds each row to its bucket in the first `USED` lanes.
    #[inline(never)]
    fn fill<const USED: usize>(&self, sums: &mut Cells, packing: &Packing) {
        let spreads = if self.has_spread { &packing.spreads()[self.rows.clone()] } else { &[] };
        let len = self.cells.len();
        if packing.words == 1 && self.has_spread {
            let (amounts, spreads) = (&packing.plane(0).0[self.rows.start..][..len], &spreads[..len]);
            return self.add::<USED, 2>(sums, |row| (0, [amounts[row], spreads[row]]));
        }
        for plane in 0..packing.planes {
            let (amounts, words) = packing.plane(plane);
            let amounts = &amounts[self.rows.start..][..len];
            match words.map(|words| &words[self.rows.start..][..len]) {
                None => self.add::<USED, 1>(sums, |row| (plane, [amounts[row]])),
                Some(words) => self.add::<USED, 1>(sums, |row| (words[row] as usize, [amounts[row]])),
            }
        }
        if self.has_spread {
            self.add::<USED, 1>(sums, |row| (packing.words, [spreads[row]]));
        }
    }

    /// `deposit` gives a row's first word, and what it adds to that and the next.
    #[inline(always)]
    fn add<const USED: usize, const N: usize>(
        &self,
        sums: &mut Cells,
        deposit: impl Fn(usize) -> (usize, [u64; N]),
    ) {
        let mut twin = 0;
        for (row, cells) in self.cells.iter().enumerate() {
            let (word, amounts) = deposit(row);
            let sums = &mut sums[usize::from((word * LANES + twin) as u16)..];
            for &cell in &cells[..USED] {
                amounts
                    .iter()
                    .enumerate()
                    .for_each(|(next, amount)| sums[usize::from(cell) + next * LANES] += amount);
            }
            twin ^= self.twin;
        }
    }
}
