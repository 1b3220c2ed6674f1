//! Divides a node's rows by the split found, and words it as a rule on values.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u32x8, u32x16};

use super::gather::TILE;
use super::levels::POOL;
use super::{LANES, MIN_TRUSTED_ROWS, Splitter};
use crate::data::Layout;
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::rng::{Rng, derive};
use crate::train::rows::{RUN, RowPartition};
use crate::tree::Rule;

#[derive(Debug, Clone)]
pub(super) struct Buffers {
    keys: [u32; TILE],
    /// One for each row: whether it goes left.
    bits: Vec<u16>,
    /// By rank: whether a level goes left. All false between splits.
    is_listed: Vec<bool>,
    /// The memory of an earlier rule's levels.
    levels: Vec<u32>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { keys: [0; TILE], bits: Vec::new(), is_listed: Vec::new(), levels: Vec::new() }
    }
}

impl Splitter<'_> {
    /// Divides the node by the winner of the contest, and sets `division`.
    #[inline(always)]
    pub(super) fn partition<S: Simd>(&mut self, simd: S, stock: &mut RowPartition, node: Range<usize>) {
        if let Rule::Levels { left, .. } = &mut self.division.rule {
            self.partition.levels = std::mem::take(left);
        }
        let (feature, cut) = (self.contest.best.feature as usize, &self.contest.best.cut);
        let column = &self.reader.columns[feature];
        let draws_side = self.is_randomised && column.levels().is_some() && node.len() >= MIN_TRUSTED_ROWS;
        let is_left_default = if draws_side { self.draw_left() } else { self.is_left_heavier() };
        // A row's key is its rank. Subtracting one wraps the gaps round to the far right.
        let wrap = u32::from(column.has_missing() & !cut.missing_left & !column.has_sets);
        let last = if column.has_sets { 0 } else { cut.rank.saturating_sub(wrap).min(u32::MAX - 1) };
        let (true, Layout::Dense(packed)) = (node.len() <= RUN && !column.has_sets, self.reader.by_row)
        else {
            return kernel!(simd, self.partition_many(simd, (stock, node), [last, wrap], is_left_default));
        };
        // So few keys are compared sooner than they could be stored and read back as a vector.
        let (rank, mut left) = (packed.rank_in(feature), 0);
        let (mut low, mut high, mut saw_last) = (0, u32::MAX, false);
        for &row in stock.node(node.clone()).rows().iter().rev() {
            let key = rank(row).wrapping_sub(wrap);
            let on_left = select_unpredictable(key <= last, u32::MAX, 0);
            (low, high) = (low.max(key & on_left), high.min(key | on_left));
            (saw_last, left) = (saw_last | (key == u32::MAX), 2 * left + u16::from(key <= last));
        }
        stock.divide(simd, node, &[left]);
        (self.division.n_left, self.division.is_swapped) = (left.count_ones() as usize, false);
        self.set_threshold([low, high], wrap, is_left_default & !saw_last);
    }

    #[inline(always)]
    fn is_left_heavier(&self) -> bool {
        let left = self.contest.best.cut.weight;
        left > self.ledger.weight - left
    }

    /// Picks the side for the levels that a node lacks, where no missing values or rare levels show the way. The
    /// heavier side is usually that of the commonest outcome. Sides drawn in proportion to weight predict, on
    /// average over a forest, what the node does.
    fn draw_left(&self) -> bool {
        let split = &self.contest.best;
        Rng::new(derive(self.key_of(split.feature), 0)).uniform() * self.ledger.weight < split.cut.weight
    }

    /// Words a split between two keys. With `are_gaps_free`, the node has none, and they are to go left.
    #[inline(always)]
    fn set_threshold(&mut self, [low, high]: [u32; 2], wrap: u32, are_gaps_free: bool) {
        let split = &self.contest.best;
        let column = &self.reader.columns[split.feature as usize];
        let threshold = match (high, split.threshold) {
            (u32::MAX, _) => f64::INFINITY,
            (_, Some(threshold)) => threshold,
            _ => column.threshold(low + wrap, high + wrap),
        };
        self.division.rule = Rule::Threshold {
            feature: column.feature as usize,
            threshold,
            missing_left: split.cut.missing_left | are_gaps_free,
        };
    }

    #[inline(always)]
    fn partition_many<S: Simd>(
        &mut self,
        simd: S,
        (stock, node): (&mut RowPartition, Range<usize>),
        [last, wrap]: [u32; 2],
        is_left_default: bool,
    ) {
        let (feature, len) = (self.contest.best.feature as usize, node.end - node.start);
        let column = &self.reader.columns[feature];
        let listed = if column.has_sets { self.set_levels(is_left_default) } else { 0..0 };
        let lane = self.stored.and_then(|stored| {
            let lanes = u32x8::load_array(simd, stored).simd_eq(feature as u32).to_bitmask();
            (lanes > 0).then_some(lanes.trailing_zeros() as usize % LANES)
        });
        let (Buffers { keys, bits, is_listed, .. }, mut n_left) = (&mut self.partition, 0);
        let (bits, rows) = (scratch(bits, len.div_ceil(RUN)), stock.node(node.clone()).rows());
        // Counted from just above the cut, the right's keys come first, and the left's wrap round to the end.
        let (mut nearest, mut farthest) = (u32x16::splat(simd, u32::MAX), u32x16::splat(simd, 0));
        let (mut highest, mut index) = (farthest, u32x16::load_array(simd, each(|lane| lane as u32)));
        for (tile, (rows, bits)) in rows.chunks(TILE).zip(bits.chunks_mut(TILE / RUN)).enumerate() {
            match lane {
                Some(lane) => copy_lane(&self.batch_ranks[tile * TILE..][..rows.len()], lane, keys),
                None => self.reader.read(feature, (rows, len), &mut keys[..rows.len()]),
            }
            if column.has_sets {
                keys[..rows.len()].iter_mut().for_each(|key| *key = (!is_listed[*key as usize]).into());
            }
            let first = u32x16::splat(simd, keys[0]);
            for (bits, keys) in bits.iter_mut().zip(keys.as_chunks::<RUN>().0) {
                let is_row = index.simd_lt(len as u32);
                let keys = is_row.select(u32x16::load_array_ref(simd, keys), first) - wrap;
                *bits = (keys.simd_le(last) & is_row).to_bitmask() as u16;
                n_left += bits.count_ones() as usize;
                let distance = keys - (last + 1);
                (nearest, farthest, highest) =
                    (nearest.min(distance), farthest.max(distance), highest.max(keys));
                index += RUN as u32;
            }
        }
        self.levels.orders[listed].iter().for_each(|&rank| is_listed[rank as usize] = false);
        // The second part is copied twice, so in a large node that is the smaller side.
        let is_swapped = len > TILE && 2 * n_left < len;
        if is_swapped {
            bits.iter_mut().for_each(|bits| *bits = !*bits);
            bits[(len - 1) / RUN] &= u16::MAX >> (len.wrapping_neg() % RUN);
        }
        stock.divide(simd, node, bits);
        (self.division.n_left, self.division.is_swapped) = (n_left, is_swapped);
        if !column.has_sets {
            let keys =
                [farthest.reduce_max().wrapping_add(last + 1), nearest.reduce_min().wrapping_add(last + 1)];
            self.set_threshold(keys, wrap, is_left_default & !highest.simd_eq(u32::MAX).any_true());
        }
    }

    /// Words a split of a category, and marks the ranks that go left. Returns where those are among the orders.
    fn set_levels(&mut self, is_left_default: bool) -> Range<usize> {
        let split = &self.contest.best;
        let column = &self.reader.columns[split.feature as usize];
        let [start, end] = split.order.map(|end| end as usize);
        let middle = start + split.cut.rank as usize + 1;
        // A rule sends all that it does not list right, so the side that takes the absent levels becomes the right.
        let stands_for_absent = |&rank: &u32| rank == POOL || (column.has_missing() && rank == 0);
        let stand_in = self.levels.orders[start..end].iter().position(stands_for_absent);
        let is_swapped = stand_in.map_or(is_left_default, |place| start + place < middle);
        let listed = if is_swapped { middle..end } else { start..middle };
        let ranks = &self.levels.orders[listed.clone()];
        let is_listed = scratch(&mut self.partition.is_listed, column.n_ranks());
        ranks.iter().for_each(|&rank| is_listed[rank as usize] = true);
        let mut left = std::mem::take(&mut self.partition.levels);
        left.clear();
        left.extend_fallibly(ranks.iter().map(|&rank| column.value(rank) as u32));
        left.sort_unstable();
        self.division.rule = Rule::Levels { feature: column.feature as usize, left };
        listed
    }
}

/// Apart from the vector kernels, where the compiler would make slow gathers of it.
#[inline(never)]
fn copy_lane(ranks: &[[u32; LANES]], lane: usize, out: &mut [u32]) {
    out.iter_mut().zip(ranks).for_each(|(out, ranks)| *out = ranks[lane % LANES]);
}
