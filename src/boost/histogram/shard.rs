//! One thread's share of the rows. It keeps them for the whole fit, so their data stays in that core's cache.

use std::ops::Range;

use fearless_simd::Simd;

use super::cell::{Aligned, Cell, Counted, Plain};
use super::fill::{Batch, Block, blocks};
use super::grid::{Gathered, Grid, Totals};
use super::layout::BinnedTable;
use super::partition::Partition;
use super::squeezed;
use crate::boost::sampling::Bag;
use crate::support::cpu::kernel;
use crate::support::memory::{GrowFallibly, scratch};

/// The rows that are put on the grid and added up at a time, which stay in cache meanwhile.
const BATCH_ROWS: usize = squeezed::MAX_ROWS;
/// Rows are squeezed only if they add to each cell this many times, which repays releasing the cells afterwards.
const MIN_ADDS_TO_SQUEEZE: f64 = 2.0;

/// What to do with a node's rows once they are on the grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// Nothing: only their totals are wanted.
    Totals,
    /// Add them up in the shard's own cells.
    Fill,
    /// Keep them as a batch, for the searchers to add up.
    Keep,
}

/// What other threads read comes first, in one pair of cache lines.
#[repr(C, align(128))]
pub(super) struct Shard<C: Cell> {
    /// Those of the rows that were last loaded.
    pub totals: Totals,
    rows: Vec<u32>,
    words: Vec<[C::Sum; 2]>,
    cells: Aligned<C>,
    pub partition: Partition,
    gathered: Gathered,
    blocks: Vec<Block>,
    /// The cells again in their squeezed form, if they have one. They are all zero between batches.
    squeezed: Aligned<Plain>,
    min_rows_to_squeeze: usize,
}

impl<C: Cell> Shard<C> {
    /// It can [fill](Use::Fill) only if it `has_cells`.
    pub fn new(table: &BinnedTable, rows: Range<usize>, has_cells: bool) -> Self {
        let blocks = blocks(table, 0..table.groups.len());
        let space = blocks.last().filter(|_| has_cells).map_or(0, |block| block.space.end);
        let can_squeeze = size_of::<C>() == size_of::<Counted>();
        Self {
            squeezed: Aligned::zeros(if can_squeeze { space } else { 0 }),
            min_rows_to_squeeze: ((MIN_ADDS_TO_SQUEEZE * space as f64 / table.cells_per_row()) as usize)
                .max(1),
            partition: Partition::new(rows),
            totals: Totals::default(),
            rows: Vec::new(),
            words: Vec::new(),
            gathered: Gathered::default(),
            blocks,
            cells: Aligned::zeros(space),
        }
    }

    /// The rows that were last [kept](Use::Keep).
    pub fn batch(&self) -> Batch<'_, C> {
        Batch { rows: &self.rows, words: &self.words }
    }

    /// The cells that were last [filled](Use::Fill).
    pub fn cells(&self) -> &[C] {
        &self.cells
    }

    /// Puts a node's rows in the bag on the grid, and sets `totals`.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        table: &BinnedTable,
        grid: &Grid,
        bag: Option<&Bag>,
        node: usize,
        purpose: Use,
    ) {
        self.totals = Totals::default();
        self.rows.clear();
        if purpose == Use::Fill {
            self.cells.fill(C::zeroed());
        }
        if node == 0 && bag.is_none() && purpose != Use::Keep {
            // The root's rows need never be listed all at once.
            let all = self.partition.range.clone();
            for start in all.clone().step_by(BATCH_ROWS) {
                self.rows.clear();
                self.rows.extend_fallibly(start as u32..all.end.min(start + BATCH_ROWS) as u32);
                self.load_batch(simd, table, grid, 0..self.rows.len(), purpose);
            }
            return;
        }
        self.partition.list(simd, node, &mut self.rows);
        bag.iter().for_each(|bag| bag.filter(&mut self.rows));
        let batch_rows = if purpose == Use::Keep { self.rows.len().max(1) } else { BATCH_ROWS };
        for start in (0..self.rows.len()).step_by(batch_rows) {
            self.load_batch(simd, table, grid, start..self.rows.len().min(start + batch_rows), purpose);
        }
    }

    #[inline(always)]
    fn load_batch<S: Simd>(
        &mut self,
        simd: S,
        table: &BinnedTable,
        grid: &Grid,
        batch: Range<usize>,
        purpose: Use,
    ) {
        let mut rows = &self.rows[batch];
        let mut words = scratch(&mut self.words, rows.len().next_multiple_of(8));
        self.totals = self.totals + kernel!(simd, grid.quantise(simd, rows, words, &mut self.gathered));
        if purpose != Use::Fill {
            return;
        }
        while !self.squeezed.is_empty() && rows.len() >= self.min_rows_to_squeeze {
            let n_rows =
                kernel!(simd, squeezed::count_fitting(simd, bytemuck::cast_slice(&words[..rows.len()])));
            if n_rows < self.min_rows_to_squeeze {
                break;
            }
            let (first, later) = words.split_at_mut(n_rows);
            let first = bytemuck::cast_slice_mut(first);
            squeezed::squeeze(simd, first);
            Batch::<Plain> { rows: &rows[..n_rows], words: first }.add_to_all(
                simd,
                table,
                &self.blocks,
                &mut self.squeezed,
            );
            squeezed::release(simd, &mut self.squeezed, bytemuck::cast_slice_mut(&mut self.cells));
            (rows, words) = (&rows[n_rows..], later);
        }
        Batch::<C> { rows, words }.add_to_all(simd, table, &self.blocks, &mut self.cells);
    }
}
