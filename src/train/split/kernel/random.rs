//! The random thresholds of extra trees.
//!
//! A threshold is drawn uniformly between a feature's lowest and highest value in the node. Each rank then stands
//! for one of three *sides*: missing, left or right. Cuts of those three are scored like cuts of ranks, which also
//! finds the best side for the missing values.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{i64x8, u32x8, u64x8};

use super::counters::count;
use crate::data::Column;
use crate::support::lanes::{each, each_of};
use crate::support::memory::scratch;
use crate::support::real::widen;
use crate::support::rng::Rng;
use crate::train::split::candidate::{Candidate, Cut};
use crate::train::split::histogram::{LaneWords, Packing, PrefixSums, add_unless};
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::{BatchRanks, FeatureBatch, LANES};

const MISSING_SIDE: u32 = 0;
const LEFT_SIDE: u32 = 1;
const RIGHT_SIDE: u32 = 2;

/// A table has a cut after each side.
pub(super) const MAX_RANDOM_CUTS: usize = 3;

/// A threshold is placed among the node's own ranks if it has at most this many rows, and some column has more than
/// this many values. With more rows, or with values few enough to stay in cache, a binary search is quicker.
const MAX_ROWS_LOOKED_UP: usize = 64;
const MAX_CACHED_RANKS: usize = 256;

/// A threshold, and the search for its place among a column's ranks.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RandomCut {
    /// Once the search has ended, ranks up to this one go left.
    rank: u32,
    /// How many ranks, from `rank` on, could still be the last on the left. The search ends when one is left.
    n_possible: u32,
    /// It is NaN if no usable threshold was drawn, and the cut simply follows the rank. No value compares below that.
    threshold: f64,
}

impl RandomCut {
    /// Draws a cut of a feature that has these ranks in the node.
    pub fn draw_among(column: &Column, ranks: impl Iterator<Item = u32>, key: u64) -> Self {
        let first_value = u32::from(column.has_missing());
        let values = ranks.filter(|&rank| rank >= first_value);
        let ends = values.fold([u32::MAX, 0], |[low, high], rank| [low.min(rank), high.max(rank)]);
        let mut cut = Self::start(column, ends, ends.map(|rank| column.value(rank)), key);
        while cut.halve(column) {}
        cut
    }

    /// Draws a cut for each lane of a batch, between its `low` and its `high` rank. `rows` has the gathered ranks.
    pub fn draw_batch(
        node: &NodeSearch,
        batch: &FeatureBatch,
        rows: &[[u32; LANES]],
        low: [u32; LANES],
        high: [u32; LANES],
    ) -> [Self; LANES] {
        // The minimum changes nothing, but spares the loops their bounds checks.
        let n_used = batch.n_used.min(LANES);
        let columns: [_; LANES] = each_of(batch.column(0), |lane| batch.column(lane));
        // These reads are mostly from memory, and overlap only if they come together.
        let end_values: [_; LANES] =
            each(|lane| [columns[lane].value(low[lane]), columns[lane].value(high[lane])]);
        let mut cuts = [Self::default(); LANES];
        for lane in 0..n_used {
            let key = node.feature_key(batch.features[lane]);
            cuts[lane] = Self::start(columns[lane], [low[lane], high[lane]], end_values[lane], key);
        }
        if rows.len() <= MAX_ROWS_LOOKED_UP
            && columns.iter().any(|column| column.n_ranks() > MAX_CACHED_RANKS)
            && !columns.iter().any(|column| column.is_binned())
        {
            for lane in 0..n_used {
                cuts[lane].settle_among(columns[lane], rows.iter().map(|ranks| ranks[lane]));
            }
        } else {
            // The lanes search in step, so that their reads from memory overlap.
            let mut is_searching = true;
            while is_searching {
                let lanes = cuts[..n_used].iter_mut().zip(columns);
                is_searching =
                    lanes.fold(false, |is_searching, (cut, column)| is_searching | cut.halve(column));
            }
        }
        let first = cuts[0];
        cuts[n_used..].fill(first);
        cuts
    }

    /// Draws a threshold between the values of the lowest and the highest rank, and starts the search for its place.
    /// If either value is infinite, that end is cut off instead.
    #[inline(always)]
    fn start(column: &Column, end_ranks: [u32; 2], end_values: [f64; 2], key: u64) -> Self {
        let [low, high] = end_ranks;
        let [lowest, highest] = end_values;
        let share = Rng::new(key).uniform();
        let threshold = lowest * (1.0 - share) + highest * share;
        if (low < high) & lowest.is_finite() & (lowest <= threshold) & (threshold < highest) {
            let bracket = column.bracket(threshold);
            let rank = low.max(bracket.start);
            return Self { rank, n_possible: high.min(bracket.end) - rank, threshold };
        }
        let rank = if threshold >= highest && low < high { high - 1 } else { low };
        Self { rank, n_possible: 1, threshold: f64::NAN }
    }

    /// One step of a binary search. Returns whether more are needed. Further steps do no harm.
    #[inline(always)]
    fn halve(&mut self, column: &Column) -> bool {
        let half = self.n_possible / 2;
        self.rank += select_unpredictable(column.value(self.rank + half) <= self.threshold, half, 0);
        self.n_possible -= half;
        self.n_possible > 1
    }

    /// Ends the search with a rank that divides these ranks as the threshold does. In a small node that is sooner
    /// found, since few of them are still possible.
    #[inline(always)]
    fn settle_among(&mut self, column: &Column, ranks: impl Iterator<Item = u32>) {
        debug_assert!(!column.is_binned(), "`restore` needs the very bin that holds the threshold");
        let later = self.rank + 1..self.rank + self.n_possible;
        for rank in ranks.filter(|rank| rank.wrapping_sub(later.start) < later.end - later.start) {
            self.rank = self.rank.max(select_unpredictable(column.value(rank) <= self.threshold, rank, 0));
        }
        self.n_possible = 1;
    }

    /// The side that a rank is on: [`MISSING_SIDE`], [`LEFT_SIDE`] or [`RIGHT_SIDE`].
    #[inline(always)]
    pub fn side_of(&self, rank: u32, column_has_missing: bool) -> u32 {
        u32::from(rank >= u32::from(column_has_missing)) + u32::from(rank > self.rank)
    }

    /// Turns a cut of the sides back into a cut of the ranks.
    #[inline]
    pub fn restore(&self, column: &Column, candidate: &mut Candidate) {
        if candidate.cut.rank != LEFT_SIDE {
            candidate.cut.rank = Cut::ALL_VALUES;
            return;
        }
        // A threshold inside a bin would separate rows that were trained together.
        let is_usable = if column.is_binned() {
            column.top(self.rank) <= self.threshold
        } else {
            !self.threshold.is_nan()
        };
        candidate.cut.rank = self.rank;
        candidate.threshold = is_usable.then_some(self.threshold);
    }
}

/// Sums the sides of a batch's random cuts.
#[derive(Default)]
pub(super) struct RandomCutScorer {
    /// Scratch space for collecting what each row adds to one word.
    collected: Vec<u64>,
}

impl RandomCutScorer {
    /// Builds a table whose ranks are sides. It has the cut after the left side and, if there are missing values,
    /// those after the other two. All the rows must be packed.
    #[inline(always)]
    pub fn build<S: Simd>(
        &mut self,
        table: &mut PrefixSums,
        ranks: &BatchRanks<S>,
        cuts: &[RandomCut; LANES],
        packing: &Packing,
    ) {
        const SIDES: [u32; MAX_RANDOM_CUTS] = [LEFT_SIDE, RIGHT_SIDE, MISSING_SIDE];
        count(|counts| counts.random_batches += 1);
        let simd = ranks.simd();
        let rows = ranks.stored();
        let width = packing.n_words();
        let n_cuts = if ranks.has_any_missing() { MAX_RANDOM_CUTS } else { 1 };
        table.reshape(width, n_cuts);
        let (words, cut_ranks) = table.words_and_ranks_mut();
        scratch(cut_ranks, MAX_RANDOM_CUTS)
            .copy_from_slice(&SIDES.map(|side| LaneWords([side.into(); LANES])));

        // The highest rank on the left of each cut. For the last it is 0 or, in a lane without missing values, -1.
        let last_ranks: [i64x8<S>; MAX_RANDOM_CUTS] = [
            widen(u32x8::load_array(simd, each(|lane| cuts[lane].rank))).cast_signed(),
            widen(ranks.high).cast_signed(),
            widen(ranks.has_missing).cast_signed() - 1,
        ];
        for word in 0..width {
            let amounts = packing.amounts_of_word(simd, word, &mut self.collected);
            for (cut, &last_rank) in last_ranks[..n_cuts].iter().enumerate() {
                let mut sum = u64x8::splat(simd, 0);
                for (row, &amount) in rows.iter().zip(amounts) {
                    let is_right = widen(u32x8::load_array_ref(simd, row)).cast_signed().simd_gt(last_rank);
                    sum = add_unless(is_right, sum, amount);
                }
                words[(cut + 1) * width + word].store(sum);
            }
        }
    }
}
