//! M5's choice of a split.
//!
//! The papers choose the threshold that most reduces the weighted standard deviation of the targets. M5P uses
//! the fifth root of the variance in its place, and so does this file. The limits on node sizes are M5P's
//! too.

use crate::classic::model::{Branches, MissingRule, Node, Split};
use crate::classic::stats::Moments;
use crate::classic::training::{NodeSample, TargetTable, WEIGHT_TOLERANCE};

/// A node is not split if its variance is under this share of the root's. That is 5% of the standard
/// deviation.
const MIN_VARIANCE_SHARE: f64 = 0.0025;
/// Each side of a split must have more than the node's weight divided by this.
const MIN_SIDE_DIVISOR: f64 = 5.0;
/// The power of the variance that measures the spread of the targets.
const SPREAD_POWER: f64 = 0.2;
/// A side's variance is taken as zero if it is at most this share of the node's. A variance that should be
/// zero is left as a rounding error, and the fifth root would magnify one of 1e-15 to 0.001.
const ZERO_VARIANCE_SHARE: f64 = 1e-12;
/// A split must lower the spread by this much more than the best so far, so that the first of equally good
/// splits wins. Spreads are relative to the node's own, so this does not depend on the units of the targets.
const SPREAD_TOLERANCE: f64 = 1e-7;

/// The split that leaves the least spread in its two sides. The data must be encoded, so that every column is
/// ordered and has no missing values.
pub fn choose_split(sample: &NodeSample, table: &mut TargetTable, root_variance: f64) -> Option<Split> {
    let node = sample.node;
    if node.impurity < MIN_VARIANCE_SHARE * root_variance {
        return None;
    }
    let min_side =
        (node.weight / MIN_SIDE_DIVISOR + WEIGHT_TOLERANCE).floor().max(1.0) + 1.0 - WEIGHT_TOLERANCE;
    let mut best = None;
    let mut best_spread = f64::INFINITY;
    for (feature, column) in sample.columns() {
        table.fill_by_rank(sample, column);
        debug_assert!(!column.is_unordered && !table.has_missing());
        let total = Moments::from_row(&table.totals());
        let mut left = Moments::default();
        for (row, neighbours) in table.rows().zip(table.keys.windows(2)) {
            left += Moments::from_row(row);
            let right = total - left;
            if left.weight >= min_side && right.weight >= min_side {
                let spread = weighted_spread(left, node) + weighted_spread(right, node);
                if spread < best_spread - SPREAD_TOLERANCE {
                    best = Some((feature, column.midpoint(neighbours[0], neighbours[1])));
                    best_spread = spread;
                }
            }
        }
    }
    let (feature, threshold) = best?;
    // Missing values get their branch when the tree is decoded.
    Some(Split {
        feature,
        branches: Branches::Thresholds(vec![threshold]),
        missing_rule: MissingRule::Stay,
        test: None,
    })
}

/// The spread of one side relative to the node's, times the side's share of the weight.
#[inline]
fn weighted_spread(side: Moments, node: &Node) -> f64 {
    let variance_share = side.squared_deviations() / side.weight / node.impurity;
    if variance_share > ZERO_VARIANCE_SHARE {
        side.weight / node.weight * variance_share.powf(SPREAD_POWER)
    } else {
        0.0
    }
}
