//! Divides a node's rows by the split found, and words it as a rule on values.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::gather::TILE;
use super::{Split, Splitter};
use crate::cpu::kernel;
use crate::criterion::{RUN, Stock};
use crate::data::Layout;
use crate::lanes::each;
use crate::memory::room;
use crate::tree::Rule;

#[derive(Debug, Clone)]
pub(super) struct Buffers {
    keys: [u32; TILE],
    /// One for each row: whether it goes left.
    bits: Vec<u16>,
    /// By rank: 1 for the levels that go right.
    sides: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { keys: [0; TILE], bits: Vec::new(), sides: Vec::new() }
    }
}

impl Splitter<'_> {
    /// Divides the node by the winner of the contest, and sets `division`.
    #[inline(always)]
    pub(super) fn partition<S: Simd>(&mut self, simd: S, stock: &mut Stock, node: Range<usize>) {
        let Split { feature, left, .. } = self.contest.best;
        let column = &self.reader.columns[feature as usize];
        // Subtracting one wraps the gaps round to the far right.
        let wrap = u32::from(column.has_missing() & !self.contest.best.cut.missing_left & !column.has_sets);
        let (true, Layout::Dense(packed)) = (left > 0, self.reader.by_row) else {
            return kernel!(simd, self.partition_by_rank(simd, stock, node, wrap));
        };
        let (samples, rank) = (stock.node(node.clone()), packed.reader(feature as usize));
        let (mut low, mut high, mut saw_last, mut balance) = (0, u32::MAX, false, 0);
        for (index, (&row, &count)) in samples.rows().iter().zip(samples.counts()).enumerate() {
            let (key, on_left) =
                (rank(row).wrapping_sub(wrap), 0u32.wrapping_sub(u32::from(left) >> index & 1));
            (low, high) = (low.max(key & on_left), high.min(key | on_left));
            (saw_last, balance) =
                (saw_last | (key == u32::MAX), balance + 2 * i64::from(count & on_left) - i64::from(count));
        }
        stock.divide(simd, node, &[left]);
        (self.division.n_left, self.division.is_swapped) = (left.count_ones() as usize, false);
        self.set_threshold([low, high], wrap, (balance > 0) & !saw_last);
    }

    /// Words a split between two keys. With `are_gaps_free`, the node has none, and its left is the heavier side.
    #[inline(always)]
    fn set_threshold(&mut self, [low, high]: [u32; 2], wrap: u32, are_gaps_free: bool) {
        let (split, feature) = (&self.contest.best, self.contest.best.feature as usize);
        let threshold = match (high, split.threshold) {
            (u32::MAX, _) => f64::INFINITY,
            (_, Some(threshold)) => threshold,
            _ => self.reader.columns[feature].threshold(low + wrap, high + wrap),
        };
        self.division.rule =
            Rule::Threshold { feature, threshold, missing_left: split.cut.missing_left | are_gaps_free };
    }

    #[inline(always)]
    fn partition_by_rank<S: Simd>(&mut self, simd: S, stock: &mut Stock, node: Range<usize>, wrap: u32) {
        let (feature, cut, len) =
            (self.contest.best.feature as usize, self.contest.best.cut, node.end - node.start);
        let column = &self.reader.columns[feature];
        let is_left_heavier = cut.weight > self.ledger.weight - cut.weight;
        if column.has_sets {
            self.set_levels(is_left_heavier);
        }
        let last = if column.has_sets { 0 } else { cut.rank.saturating_sub(wrap).min(u32::MAX - 1) };

        let (Buffers { keys, bits, sides }, mut n_left) = (&mut self.partition, 0);
        let (bits, rows) = (room(bits, len.div_ceil(RUN)), stock.node(node.clone()).rows());
        // Counted from just above the cut, the right's keys come first, and the left's wrap round to the end.
        let (mut nearest, mut farthest) = (u32x16::splat(simd, u32::MAX), u32x16::splat(simd, 0));
        let (mut highest, mut index) = (farthest, u32x16::load_array(simd, each(|lane| lane as u32)));
        for (rows, bits) in rows.chunks(TILE).zip(bits.chunks_mut(TILE / RUN)) {
            self.reader.read(feature, (rows, len), &mut keys[..rows.len()]);
            if column.has_sets {
                keys[..rows.len()].iter_mut().for_each(|key| *key = sides[*key as usize].into());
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
            self.set_threshold(keys, wrap, is_left_heavier & !highest.simd_eq(u32::MAX).any_true());
        }
    }

    /// Words a split of a category, and marks the side of each of its ranks.
    fn set_levels(&mut self, is_left_heavier: bool) {
        let split = &self.contest.best;
        let column = &self.reader.columns[split.feature as usize];
        let order = &self.levels.orders[split.order[0] as usize..split.order[1] as usize];
        let (first, second) = order.split_at(split.cut.rank as usize + 1);
        // The right takes the gaps or, where the node has none, is the heavier side.
        let gap = if column.has_missing() { order.iter().position(|&rank| rank == 0) } else { None };
        let is_swapped = gap.map_or(is_left_heavier, |place| place < first.len());
        let (listed, others) = if is_swapped { (second, first) } else { (first, second) };
        let sides = room(&mut self.partition.sides, column.n_ranks());
        listed.iter().for_each(|&rank| sides[rank as usize] = 0);
        others.iter().for_each(|&rank| sides[rank as usize] = 1);
        let mut left: Vec<_> = listed.iter().map(|&rank| column.value(rank) as u32).collect();
        left.sort_unstable();
        self.division.rule = Rule::Levels { feature: split.feature as usize, left };
    }
}
