//! Which splits are allowed, and which of two is better.

use crate::support::real::Real;
use crate::train::criterion::Score;

/// The limits that every kind of split must meet. Weights are in the ledger's units.
#[derive(Debug, Clone, Copy)]
pub(super) struct SplitLimits {
    /// The least and the most rows on the left.
    pub rows: [f64; 2],
    /// The least and the most weight on the left. The least is above zero.
    pub weight: [f64; 2],
    /// The lowest and highest prediction that the monotonic splits above the node allow.
    pub bounds: [f64; 2],
}

impl SplitLimits {
    /// Whether sides must hold more than one row. If not, their weights are all that need counting.
    #[inline(always)]
    pub fn counts_rows(&self) -> bool {
        self.rows[0] > 1.0
    }

    /// Whether any split of the node could be too lopsided.
    pub fn is_limited(&self) -> bool {
        self.counts_rows() || self.weight[0] > 1.0
    }

    /// The gain, or minus infinity if a side is too small. `rows` is the number on the left.
    #[inline(always)]
    pub fn admit<R: Real>(&self, score: Score<R>, rows: R) -> R {
        let gain = within(score.gain, score.weight, self.weight);
        if self.counts_rows() { within(gain, rows, self.rows) } else { gain }
    }

    /// Whether the sides' predictions are within bounds and in the order that `direction` gives.
    pub fn is_monotonic(&self, [left, right]: [f64; 2], direction: i8) -> bool {
        let is_inside = |value: f64| self.bounds[0] <= value && value <= self.bounds[1];
        is_inside(left) && is_inside(right) && (right - left) * f64::from(direction) >= 0.0
    }
}

#[inline(always)]
fn within<R: Real>(gain: R, size: R, [least, most]: [f64; 2]) -> R {
    let barred = gain.like(f64::NEG_INFINITY);
    size.like(least).if_above(size, barred, size.if_above(size.like(most), barred, gain))
}

/// A split of one feature's ranks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    /// In the ledger's units; minus infinity if there is no split.
    pub gain: f64,
    /// The weight on the left, in the ledger's units.
    pub weight: f64,
    /// Ranks up to this go left, gaps aside.
    pub rank: u32,
    /// Whether the node has gaps that go left.
    pub missing_left: bool,
}

impl Default for Cut {
    fn default() -> Self {
        Self { gain: f64::NEG_INFINITY, weight: 0.0, rank: 0, missing_left: false }
    }
}

impl Cut {
    /// Keeps the better cut: the higher gain, then gaps to the right, then the lower rank.
    #[inline(always)]
    pub fn improve(&mut self, other: Self) {
        let is_earlier = || (other.missing_left, other.rank) < (self.missing_left, self.rank);
        if other.gain >= self.gain && (other.gain > self.gain || is_earlier()) {
            *self = other;
        }
    }
}
