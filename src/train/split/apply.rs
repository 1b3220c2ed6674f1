//! Applies a split: divides the node's rows, and turns the cut of ranks into a rule on values.
//!
//! Every kind of split is reduced to one test, `key <= last_left_key`. For a threshold, a row's *key* is its rank,
//! less one if the missing values go right, which wraps their rank of 0 round to [`MISSING_KEY`]. For a category,
//! it is 0 on the left and 1 on the right. The same pass finds the nearest keys on both sides, between whose values
//! the threshold lies.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::candidate::Candidate;
use super::category::{CategorySearch, POOL};
use super::node::{MIN_TRUSTED_ROWS, SearchOptions};
use super::ranks::{StoredRanks, TILE};
use crate::data::{Column, Layout, PackedRows};
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::rng::{Rng, derive};
use crate::train::rows::{ROWS_PER_MASK, RowPartition};
use crate::tree::Rule;

/// The key of a missing value that goes right.
const MISSING_KEY: u32 = u32::MAX;

/// A split that was found and not yet applied. It borrows the splitter, whose buffers still describe the node, so no
/// other node can be searched in between.
pub(crate) struct FoundSplit<'a> {
    /// The fall in impurity, times the node's weight in the tree's units. It is `None` for two rows that were split
    /// unscored, which is never done if an option needs the gain.
    pub improvement: Option<f64>,
    pub(super) candidate: Candidate,
    /// In the same units as the cut's `left_weight`.
    pub(super) node_weight: f64,
    pub(super) node_key: u64,
    pub(super) options: &'a SearchOptions<'a>,
    pub(super) stored_ranks: &'a StoredRanks,
    pub(super) categories: &'a CategorySearch,
    pub(super) buffers: &'a mut ApplyBuffers,
}

/// A split that was applied.
pub(crate) struct AppliedSplit {
    pub rule: Rule,
    /// Where the left child's rows now are in the partition. They may come before the right child's, or after them.
    pub left: Range<usize>,
    pub right: Range<usize>,
    /// The [`FoundSplit::improvement`].
    pub improvement: Option<f64>,
}

/// The buffers for applying splits.
#[derive(Debug, Clone)]
pub(super) struct ApplyBuffers {
    keys: [u32; TILE],
    /// A bit for each row: whether it goes left.
    masks: Vec<u16>,
    /// By rank: whether a level goes left. It is all false between splits.
    is_level_left: Vec<bool>,
    /// The memory of an earlier rule's levels.
    pub spare_levels: Vec<u32>,
}

impl Default for ApplyBuffers {
    fn default() -> Self {
        Self { keys: [0; TILE], masks: Vec::new(), is_level_left: Vec::new(), spare_levels: Vec::new() }
    }
}

/// How the rows' keys are made and tested.
#[derive(Clone, Copy)]
struct KeyTest {
    /// What is subtracted from a rank: 1 if missing values go right, and otherwise 0.
    wrap: u32,
    last_left_key: u32,
    /// Whether the left takes what the node has none of: missing values, or unseen levels.
    is_left_default: bool,
}

/// What the pass over the rows saw of their keys.
struct SeenKeys {
    highest_left: u32,
    lowest_right: u32,
    has_missing_right: bool,
}

impl<'a> FoundSplit<'a> {
    /// Divides the rows of the node that the split was found for. It must be called inside `vectorised!`.
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, partition: &mut RowPartition, node: Range<usize>) -> AppliedSplit {
        let column = self.column();
        let cut = &self.candidate.cut;
        let wrap = u32::from(column.has_missing() & !cut.missing_left & !column.has_sets);
        let last_left_key =
            if column.has_sets { 0 } else { cut.rank.saturating_sub(wrap).min(MISSING_KEY - 1) };
        let test = KeyTest { wrap, last_left_key, is_left_default: self.is_left_default(node.len()) };
        match self.options.reader.by_row {
            Layout::Dense(packed) if node.len() <= ROWS_PER_MASK && !column.has_sets => {
                self.apply_to_few_rows(simd, packed, partition, node, test)
            }
            _ => kernel!(simd, self.apply_to_many_rows(simd, partition, node, test)),
        }
    }

    #[inline(always)]
    fn column(&self) -> &'a Column {
        self.options.reader.column(self.candidate.feature)
    }

    /// Picks the side for what the node lacks, which is usually the heavier one.
    ///
    /// For a category, the heavier side tends to be that of the commonest outcome, which would bias unseen levels.
    /// A forest therefore draws the side in proportion to weight, and on average predicts for them what the node does.
    #[inline(always)]
    fn is_left_default(&self, n_rows: usize) -> bool {
        let left_weight = self.candidate.cut.left_weight;
        if self.options.is_randomised && self.column().levels().is_some() && n_rows >= MIN_TRUSTED_ROWS {
            let key = derive(self.options.feature_key(self.node_key, self.candidate.feature), 0);
            Rng::new(key).uniform() * self.node_weight < left_weight
        } else {
            left_weight > self.node_weight - left_weight
        }
    }

    /// So few keys are compared one by one sooner than they could be stored and read back as a vector.
    #[inline(always)]
    fn apply_to_few_rows<S: Simd>(
        self,
        simd: S,
        packed: &PackedRows,
        partition: &mut RowPartition,
        node: Range<usize>,
        test: KeyTest,
    ) -> AppliedSplit {
        let rank_of = packed.rank_in(self.candidate.feature as usize);
        let mut seen = SeenKeys { highest_left: 0, lowest_right: u32::MAX, has_missing_right: false };
        let mut mask = 0;
        for &row in partition.node(node.clone()).rows().iter().rev() {
            let key = rank_of(row).wrapping_sub(test.wrap);
            let is_left = key <= test.last_left_key;
            let ones_if_left = select_unpredictable(is_left, u32::MAX, 0);
            seen.highest_left = seen.highest_left.max(key & ones_if_left);
            seen.lowest_right = seen.lowest_right.min(key | ones_if_left);
            seen.has_missing_right |= key == MISSING_KEY;
            mask = 2 * mask + u16::from(is_left);
        }
        partition.divide(simd, node.clone(), &[mask]);
        let middle = node.start + mask.count_ones() as usize;
        AppliedSplit {
            rule: self.threshold_rule(seen, test),
            left: node.start..middle,
            right: middle..node.end,
            improvement: self.improvement,
        }
    }

    #[inline(always)]
    fn apply_to_many_rows<S: Simd>(
        mut self,
        simd: S,
        partition: &mut RowPartition,
        node: Range<usize>,
        test: KeyTest,
    ) -> AppliedSplit {
        let n_rows = node.end - node.start;
        let left_levels = self.column().has_sets.then(|| self.mark_left_levels(test.is_left_default));
        let (n_left, seen) = self.test_rows(simd, partition.node(node.clone()).rows(), test);

        // The second part is copied twice, so in a large node the smaller side goes there.
        let masks = &mut self.buffers.masks[..n_rows.div_ceil(ROWS_PER_MASK)];
        let is_right_first = n_rows > TILE && 2 * n_left < n_rows;
        if is_right_first {
            masks.iter_mut().for_each(|mask| *mask = !*mask);
            let n_spare_bits = n_rows.wrapping_neg() % ROWS_PER_MASK;
            masks[(n_rows - 1) / ROWS_PER_MASK] &= u16::MAX >> n_spare_bits;
        }
        partition.divide(simd, node.clone(), masks);
        let (left, right) = if is_right_first {
            (node.end - n_left..node.end, node.start..node.end - n_left)
        } else {
            (node.start..node.start + n_left, node.start + n_left..node.end)
        };

        let rule = match left_levels {
            Some(ranks) => self.levels_rule(ranks),
            None => self.threshold_rule(seen, test),
        };
        AppliedSplit { rule, left, right, improvement: self.improvement }
    }

    /// Sets a bit in `masks` for each row that goes left, and returns how many do.
    #[inline(always)]
    fn test_rows<S: Simd>(&mut self, simd: S, rows: &[u32], test: KeyTest) -> (usize, SeenKeys) {
        let feature = self.candidate.feature;
        let has_sets = self.column().has_sets;
        let stored_lane = self.stored_ranks.lane_of(simd, feature);
        let ApplyBuffers { keys, masks, is_level_left, .. } = &mut *self.buffers;
        let n_rows = rows.len();
        let masks = scratch(masks, n_rows.div_ceil(ROWS_PER_MASK));

        // Counted from the first key on the right, the right's keys come first, and the left's wrap round to the end.
        // So the least distance is to the right's lowest key, and the greatest is to the left's highest.
        let first_right_key = test.last_left_key + 1;
        let mut min_distance = u32x16::splat(simd, u32::MAX);
        let mut max_distance = u32x16::splat(simd, 0);
        let mut highest_key = u32x16::splat(simd, 0);
        let mut positions = u32x16::load_array(simd, each(|lane| lane as u32));
        let mut n_left = 0;
        for (tile, (rows, masks)) in rows.chunks(TILE).zip(masks.chunks_mut(TILE / ROWS_PER_MASK)).enumerate()
        {
            let tile_keys = &mut keys[..rows.len()];
            match stored_lane {
                Some(lane) => self.stored_ranks.copy_lane(lane, tile * TILE, tile_keys),
                None => self.options.reader.read(feature, rows, n_rows, tile_keys),
            }
            if has_sets {
                tile_keys.iter_mut().for_each(|key| *key = (!is_level_left[*key as usize]).into());
            }
            // Lanes past the last row repeat a real key, which changes no minimum or maximum.
            let filler = u32x16::splat(simd, keys[0]);
            for (mask, keys) in masks.iter_mut().zip(keys.as_chunks::<ROWS_PER_MASK>().0) {
                let is_row = positions.simd_lt(n_rows as u32);
                let keys = is_row.select(u32x16::load_array_ref(simd, keys), filler) - test.wrap;
                *mask = (keys.simd_le(test.last_left_key) & is_row).to_bitmask() as u16;
                n_left += mask.count_ones() as usize;
                let distance = keys - first_right_key;
                min_distance = min_distance.min(distance);
                max_distance = max_distance.max(distance);
                highest_key = highest_key.max(keys);
                positions += ROWS_PER_MASK as u32;
            }
        }
        debug_assert!(0 < n_left && n_left < n_rows);
        let seen = SeenKeys {
            highest_left: max_distance.reduce_max().wrapping_add(first_right_key),
            lowest_right: min_distance.reduce_min().wrapping_add(first_right_key),
            has_missing_right: highest_key.simd_eq(MISSING_KEY).any_true(),
        };
        (n_left, seen)
    }

    #[inline(always)]
    fn threshold_rule(&self, seen: SeenKeys, test: KeyTest) -> Rule {
        let column = self.column();
        let threshold = match (seen.lowest_right, self.candidate.threshold) {
            (MISSING_KEY, _) => f64::INFINITY,
            (_, Some(drawn)) => drawn,
            _ => column.threshold(seen.highest_left + test.wrap, seen.lowest_right + test.wrap),
        };
        let missing_left = self.candidate.cut.missing_left | (test.is_left_default & !seen.has_missing_right);
        Rule::Threshold { feature: column.feature as usize, threshold, missing_left }
    }

    /// Marks the ranks of the levels that go left, and returns them.
    ///
    /// A rule sends right whatever it does not list. So the side that should take missing values and unseen levels
    /// becomes the right: that of the pool or the missing values if the node has those, and otherwise the default.
    fn mark_left_levels(&mut self, is_left_default: bool) -> &'a [u32] {
        let column = self.column();
        let order = &self.categories.level_orders()[self.candidate.order.range()];
        let (first_side, second_side) = order.split_at(self.candidate.cut.rank as usize + 1);
        let stands_for_unseen = |&rank: &u32| rank == POOL || (column.has_missing() && rank == 0);
        let stand_in = order.iter().position(stands_for_unseen);
        let first_side_takes_unseen = stand_in.map_or(is_left_default, |place| place < first_side.len());
        let left = if first_side_takes_unseen { second_side } else { first_side };
        let is_level_left = scratch(&mut self.buffers.is_level_left, column.n_ranks());
        left.iter().for_each(|&rank| is_level_left[rank as usize] = true);
        left
    }

    /// The rule that sends these ranks left. It also clears their marks.
    fn levels_rule(&mut self, left_ranks: &[u32]) -> Rule {
        let column = self.column();
        left_ranks.iter().for_each(|&rank| self.buffers.is_level_left[rank as usize] = false);
        let mut left = std::mem::take(&mut self.buffers.spare_levels);
        left.clear();
        left.extend_fallibly(left_ranks.iter().map(|&rank| column.value(rank) as u32));
        left.sort_unstable();
        Rule::Levels { feature: column.feature as usize, left }
    }
}
