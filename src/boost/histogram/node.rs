//! What a split of one node is judged by. All amounts are in steps of the coarse grid.
//!
//! A leaf whose rows' gradients and Hessians add up to `G` and `H`, and whose value is `v`, changes twice the loss by
//! about `2 G v + (H + λ) v²`. That is lowest at the Newton step `v = -G / (H + λ)`, or as near it as monotonic
//! constraints allow. A split's *gain* is how much lower two leaves get than one.

use super::grid::Sums;
use crate::boost::draft::Bounds;

/// A gain below this share of the node's own is what rounding leaves of zero.
const ROUNDING: f64 = 1e-20;

/// Rounding a row to a step has a variance of 1/12. This allows for five standard deviations.
const ROUNDING_VARIANCE: f64 = 25.0 / 12.0;

/// How a split divides a feature's codes.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cut {
    /// The bins up to this one go left. If the node has no missing values, they go with the most rows for now.
    Threshold { bin: u32, missing_left: bool, has_missing: bool },
    /// The bins of `left` go left, and missing values and all other bins go right. If the node has only the bins of `left`
    /// and of `right`, the right side has the most rows for now. Otherwise `right` is empty.
    Levels { left: Vec<u32>, right: Vec<u32> },
}

/// A split that a node could take.
#[derive(Debug, Clone)]
pub(super) struct Split {
    /// The index in the table's features.
    pub feature: usize,
    pub cut: Cut,
    pub left: Sums,
    /// The gain, less any penalty. Features compete by this.
    pub merit: f64,
}

/// Whether a split of this merit and feature is better than the best so far. The first feature wins a tie.
#[inline(always)]
pub(super) fn beats(merit: f64, feature: usize, best: Option<(f64, usize)>) -> bool {
    best.is_none_or(|(best_merit, best_feature)| {
        merit > best_merit || (merit == best_merit && feature < best_feature)
    })
}

impl Split {
    pub fn rank(&self) -> (f64, usize) {
        (self.merit, self.feature)
    }

    /// Replaces `best` if this is better.
    pub fn challenge(self, best: &mut Option<Self>) {
        if beats(self.merit, self.feature, best.as_ref().map(Self::rank)) {
            *best = Some(self);
        }
    }
}

/// What holds for every node of a tree.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits<'a> {
    /// λ.
    pub penalty: f64,
    pub min_rows: i64,
    pub min_hessian: i64,
    /// The direction of each column of the matrix, or none.
    pub monotonic: &'a [i8],
    pub is_random: bool,
    /// Whether equal rows can differ on the grid, because each was rounded after being weighted.
    pub is_noisy: bool,
}

/// A node whose split is being searched for.
#[derive(Debug, Clone, Copy)]
pub(super) struct OpenNode<'a> {
    pub limits: Limits<'a>,
    pub total: Sums,
    pub bounds: Bounds,
    /// The sum of the squares of its rows' gradients.
    pub squared_gradients: f64,
    /// Which of the table's features it may split, if not all.
    pub allowed: Option<&'a [bool]>,
    pub key: u64,
}

impl OpenNode<'_> {
    /// The best value for some of its rows.
    #[inline(always)]
    pub fn value_of(&self, sums: Sums) -> f64 {
        self.bounds.clamp(-sums.gradient as f64 / (sums.hessian as f64 + self.limits.penalty))
    }

    #[inline(always)]
    pub fn is_large_enough(&self, side: Sums) -> bool {
        side.rows >= self.limits.min_rows && side.hessian >= self.limits.min_hessian
    }

    /// The gain of the split that has these sums on the left, unless it gains nothing or breaks a limit.
    #[inline(always)]
    pub fn gain(&self, left: Sums, direction: i8) -> Option<f64> {
        let sides = [left, self.total - left];
        let values = sides.map(|side| self.value_of(side));
        let own = self.value_of(self.total);
        // Measured from the node's own value, nothing large cancels.
        let side_gain = |side: Sums, value: f64| {
            let curvature = side.hessian as f64 + self.limits.penalty;
            (own - value) * (2.0 * (side.gradient as f64 + curvature * own) + curvature * (value - own))
        };
        let gain =
            side_gain(sides[0], values[0]) + side_gain(sides[1], values[1]) - self.limits.penalty * own * own;
        let is_allowed = sides.iter().all(|&side| self.is_large_enough(side))
            && f64::from(direction) * (values[1] - values[0]) >= 0.0
            && gain > ROUNDING * (self.total.gradient as f64 * own).abs()
            && !(self.limits.is_noisy && gain <= self.gain_by_rounding(sides, own));
        is_allowed.then_some(gain)
    }

    /// What a split of rows that all want the same value seldom gains, from their being rounded to the grid.
    fn gain_by_rounding(&self, sides: [Sums; 2], value: f64) -> f64 {
        let variance = ROUNDING_VARIANCE * (1.0 + value * value) * sides[0].rows.min(sides[1].rows) as f64;
        sides.iter().map(|side| variance / (side.curvature() + self.limits.penalty)).sum()
    }

    pub fn direction(&self, column: usize) -> i8 {
        self.limits.monotonic.get(column).copied().unwrap_or(0)
    }
}
