//! The random thresholds of extra trees. Ranks collapse to the two sides, and the kernels score those.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Split;
use crate::data::Column;
use crate::support::rng::Rng;

/// A threshold, and the search for its place among a column's ranks.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RandomCut {
    /// Ranks up to this go left, once it is the only one of the `open` ranks from here on that is left to try.
    pub rank: u32,
    open: u32,
    /// NaN if the cut is simply after the rank.
    threshold: f64,
}

impl RandomCut {
    /// A cut between ranks `low` and `high`, uniform between their values. An infinite end is cut off.
    #[inline(always)]
    pub fn new(column: &Column, [low, high]: [u32; 2], [least, most]: [f64; 2], key: u64) -> Self {
        let share = Rng::new(key).uniform();
        let threshold = least * (1.0 - share) + most * share;
        if (low < high) & least.is_finite() & (least <= threshold) & (threshold < most) {
            let Range { start, end } = column.bracket(threshold);
            return Self { rank: low.max(start), open: high.min(end) - low.max(start), threshold };
        }
        Self {
            rank: if threshold >= most && low < high { high - 1 } else { low },
            open: 1,
            threshold: f64::NAN,
        }
    }

    /// One step of a binary search. Returns whether more are needed.
    #[inline(always)]
    pub fn halve(&mut self, column: &Column) -> bool {
        let half = self.open / 2;
        self.rank += select_unpredictable(column.value(self.rank + half) <= self.threshold, half, 0);
        self.open -= half;
        self.open > 1
    }

    /// Ends the search with a rank that parts these ranks as the threshold does. In a small node that is sooner
    /// found, since few of them are open. It may be in an earlier bin, so the column must have none.
    #[inline(always)]
    pub fn settle_among(&mut self, column: &Column, ranks: impl Iterator<Item = u32>) {
        let open = self.rank + 1..self.rank + self.open;
        for rank in ranks.filter(|rank| rank.wrapping_sub(open.start) < open.end - open.start) {
            self.rank = self.rank.max(select_unpredictable(column.value(rank) <= self.threshold, rank, 0));
        }
        self.open = 1;
    }

    /// 1 for a rank on the left of `cut`, 2 on the right, and 0 for a gap if `may_have_gaps` is 1.
    #[inline(always)]
    pub fn side(rank: u32, cut: u32, may_have_gaps: u32) -> u32 {
        u32::from(rank >= may_have_gaps) + u32::from(rank > cut)
    }

    /// Turns a split of the sides back into one of the ranks.
    #[inline]
    pub fn restore(&self, column: &Column, split: &mut Split) {
        // A threshold inside a bin would part rows that were trained together.
        let threshold = (if column.is_binned() {
            column.top(self.rank) <= self.threshold
        } else {
            !self.threshold.is_nan()
        })
        .then_some(self.threshold);
        (split.cut.rank, split.threshold) =
            if split.cut.rank == 1 { (self.rank, threshold) } else { (u32::MAX, None) };
    }
}
