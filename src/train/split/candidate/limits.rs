//! The limits that every kind of split must meet.

use crate::support::real::Real;
use crate::train::criterion::{NodeSums, Score};

/// Scaled weights are rounded by up to 2^-51 of the node's weight each, so a side that weighs exactly the minimum
/// can come out just under it. Lowering the minimum by this share covers that for a side of 200 rows times the
/// minimum's share of the node. Beyond that, an exact tie with the limit may fall either way, though it falls the
/// same way in every kernel.
const WEIGHT_SLACK: f64 = 1e-13;

/// The limits on the splits of one node. Each is a `[lowest, highest]` pair.
#[derive(Debug, Clone, Copy, Default)]
pub struct SplitLimits {
    left_rows: [f64; 2],
    /// In the node's units. The lowest is above zero, so a side cannot be empty.
    left_weight: [f64; 2],
    /// The predictions that the monotonic splits above the node allow.
    predictions: [f64; 2],
}

impl SplitLimits {
    /// The limits for an open node whose sides must each have `min_rows`, and `min_weight` in the tree's units.
    #[inline(always)]
    pub fn new(node: &NodeSums, min_rows: usize, min_weight: f64, predictions: [f64; 2]) -> Self {
        let slack = if node.weights_are_counts { 0.0 } else { WEIGHT_SLACK };
        // Every row weighs at least 1 in the node's units, so a half bars only an empty side.
        let min_weight = (min_weight * node.weight_scale * (1.0 - slack)).max(0.5);
        let min_rows = min_rows as f64;
        Self {
            left_rows: [min_rows, node.n_rows as f64 - min_rows],
            left_weight: [min_weight, node.weight - min_weight],
            predictions,
        }
    }

    /// Whether a side must hold more than one row. If not, the kernels need not count rows, only weights.
    #[inline(always)]
    pub fn counts_rows(&self) -> bool {
        self.left_rows[0] > 1.0
    }

    /// Whether a split that has rows on both sides could still be too lopsided.
    pub fn bars_lopsided_splits(&self) -> bool {
        self.counts_rows() || self.left_weight[0] > 1.0
    }

    /// The gain, or minus infinity if a side is too small. `left_rows` is read only if rows are counted.
    #[inline(always)]
    pub fn allowed_gain<R: Real>(&self, score: Score<R>, left_rows: R) -> R {
        let gain = gain_if_within(score.gain, score.left_weight, self.left_weight);
        if self.counts_rows() { gain_if_within(gain, left_rows, self.left_rows) } else { gain }
    }

    /// Whether the left and the right prediction are within bounds, and in the order that `direction` gives.
    pub fn is_monotonic(&self, predictions: [f64; 2], direction: i8) -> bool {
        let [left, right] = predictions;
        let [lowest, highest] = self.predictions;
        let is_within = |value: f64| lowest <= value && value <= highest;
        is_within(left) && is_within(right) && (right - left) * f64::from(direction) >= 0.0
    }
}

#[inline(always)]
fn gain_if_within<R: Real>(gain: R, size: R, range: [f64; 2]) -> R {
    let [lowest, highest] = range;
    let barred = gain.splat_like(f64::NEG_INFINITY);
    size.splat_like(lowest).if_above(size, barred, size.if_above(size.splat_like(highest), barred, gain))
}
