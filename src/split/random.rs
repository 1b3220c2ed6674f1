//! The random thresholds of extra trees. Ranks collapse to the two sides, and the kernels score those.

use super::Split;
use crate::{Column, Rng};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RandomCut {
    /// Ranks up to this go left.
    pub rank: u32,
    threshold: Option<f64>,
}

impl RandomCut {
    /// A cut between ranks `low` and `high`, uniform over the column's values. An infinite end is cut off.
    #[inline]
    pub fn new(column: &Column, [low, high]: [u32; 2], key: u64) -> Self {
        let (share, least, most) = (Rng::new(key).uniform(), column.value(low), column.value(high));
        let threshold = least * (1.0 - share) + most * share;
        if low < high && least.is_finite() && least <= threshold && threshold < most {
            let rank = column.last_at_most(threshold, [low, high]);
            // A threshold inside a bin would part rows that were trained together.
            return Self { rank, threshold: (column.top(rank) <= threshold).then_some(threshold) };
        }
        Self { rank: if threshold >= most && low < high { high - 1 } else { low }, threshold: None }
    }

    /// 1 for a rank on the left of `cut`, 2 on the right, and 0 for a gap if `may_have_gaps` is 1.
    #[inline(always)]
    pub fn side(rank: u32, cut: u32, may_have_gaps: u32) -> u32 {
        u32::from(rank >= may_have_gaps) + u32::from(rank > cut)
    }

    /// Turns a split of the sides back into one of the ranks.
    #[inline]
    pub fn restore(&self, split: &mut Split) {
        (split.cut.rank, split.threshold) =
            if split.cut.rank == 1 { (self.rank, self.threshold) } else { (u32::MAX, None) };
    }
}
