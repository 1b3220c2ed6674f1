//! Gini impurity and entropy. Both sum one integer *term* for each class on each side.
//!
//! Below, `W` is the node's weight, `k` its number of outputs, `C` its number of classes over all outputs, and
//! `u = 2^-53` the relative error of one rounding.
//!
//! `Summary::class_impurity` has the same impurities in their textbook form, for what a tree reports. The two
//! cannot share code: that one sums true shares, while the search needs integer terms, whose sums are exact.

use super::cursor::TermCursor;
use super::formula::{Bucket, Formula, Score, Sums};
use super::node_sums::NodeSums;
use super::numbers::{Deviation, bound_squared_error};
use crate::support::real::{Real, TWO_52};

/// A criterion whose gain follows from each side's weight and its sum of terms.
pub(crate) trait ClassTerm {
    /// Sets the node's `term_scale`, `unsplit_score`, `gain_unit` and `tolerance`.
    fn prepare(node: &mut NodeSums);

    /// The term of a class that has this weight. Terms are integers, so they can be summed and replaced in any order.
    fn term<R: Real>(node: &NodeSums, weight: R) -> R;

    /// The gain of a split, from the sum of the terms on each side.
    fn gain<R: Real>(node: &NodeSums, left_weight: R, left_terms: R, right_terms: R) -> R;
}

#[inline(always)]
fn score<T: ClassTerm, R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R> {
    let totals = &node.totals[..left.n_channels()];
    let mut left_weight = left.get(0);
    let mut left_terms = T::term(node, left_weight);
    let mut right_terms = T::term(node, left_weight.out_of(totals[0]));
    for (channel, &total) in (1..).zip(&totals[1..]) {
        let class_weight = left.get(channel);
        left_weight = left_weight + class_weight;
        left_terms = left_terms + T::term(node, class_weight);
        right_terms = right_terms + T::term(node, class_weight.out_of(total));
    }
    // A row's weight was added once for each output. An open node of two channels has only one output.
    if left.n_channels() > 2 && node.n_outputs > 1 {
        left_weight = left_weight / node.n_outputs as f64;
    }
    Score { left_weight, gain: T::gain(node, left_weight, left_terms, right_terms) }
}

/// The bound for two classes. A cut inside the bucket has some of each class's weight on its left, so it is a point
/// of a rectangle. The gain is convex, and so is highest at a corner: one of the bucket's edges, or a cut that puts
/// all of one class first.
#[inline(always)]
fn bound_two_classes<T: ClassTerm, R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R {
    let first = bucket.before.get(0);
    let second = bucket.before.get(1);
    // A corner with an empty side has no gain. That comes as NaN, which `larger` passes over.
    let highest = score::<T, R>(node, [first + bucket.inside.get(0), second]).gain.larger(bucket.edge_gain);
    let highest = score::<T, R>(node, [first, second + bucket.inside.get(1)]).gain.larger(highest);
    bucket.end.if_above(bucket.start, highest + node.tolerance, highest.splat_like(f64::NAN))
}

/// The sum of the unsplit node's terms.
#[inline(always)]
pub(super) fn unsplit_terms<T: ClassTerm>(node: &NodeSums) -> f64 {
    node.totals.iter().map(|&total| T::term(node, total)).sum()
}

/// Gini impurity. A class's term is its squared weight, and a side scores the sum of its terms over its weight.
pub(crate) struct Gini;

impl Gini {
    /// Scaled weights sum to 2^50. This brings their squares down to 2^52, below which sums are exact.
    const SHRINK: f64 = 1.0 / (1u64 << 48) as f64;

    /// The tolerance for rounding in a gain, as a share of the highest score that a node can have, `W k`.
    ///
    /// A gain is off by at most `5 u` of that, one `u` for each operation. A bound adds one rounding for each class
    /// in the bucket. This is `9000 u`, so it covers even the worst case for a few thousand classes in one bucket.
    const ROUNDING: f64 = 1e-12;
}

impl ClassTerm for Gini {
    #[inline(always)]
    fn prepare(node: &mut NodeSums) {
        node.unsplit_score = unsplit_terms::<Self>(node) / node.weight;
        node.term_scale = if node.weights_are_counts { 1.0 } else { Self::SHRINK };
        node.gain_unit = if node.weights_are_counts { 1.0 } else { 1.0 / Self::SHRINK };
        // With scaled weights, each term is also rounded to an integer. On a side of weight `w`, that changes it by
        // at most `min(1/2, w² SHRINK)`, and so changes the side's score by at most `sqrt(SHRINK / 2)`. Two gains
        // have four sides of `C` terms, which makes `2.83 C sqrt(SHRINK)`.
        let term_rounding =
            if node.weights_are_counts { 0.0 } else { 4.0 * node.totals.len() as f64 * Self::SHRINK.sqrt() };
        node.tolerance =
            Self::ROUNDING * node.weight * node.n_outputs as f64 * node.term_scale + term_rounding;
    }

    #[inline(always)]
    fn term<R: Real>(node: &NodeSums, weight: R) -> R {
        // Adding and subtracting 2^52 rounds to an integer.
        if node.weights_are_counts {
            weight * weight
        } else {
            weight * weight * Self::SHRINK + TWO_52 - TWO_52
        }
    }

    #[inline(always)]
    fn gain<R: Real>(node: &NodeSums, left_weight: R, left_terms: R, right_terms: R) -> R {
        // The two sides' scores are put over one denominator, which saves a division.
        let right_weight = left_weight.out_of(node.weight);
        (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)
            - node.unsplit_score
    }
}

impl Formula for Gini {
    type Cursor<'a> = TermCursor<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R> {
        score::<Self, R>(node, left)
    }

    /// Gini impurity is the squared error of one-hot targets, so the bound for squared error applies.
    #[inline(always)]
    fn bound<R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R {
        if bucket.inside.n_channels() == 2 {
            return bound_two_classes::<Self, R>(node, bucket);
        }
        let weight = bucket.end - bucket.start;
        let inverse_weight = weight.splat_like(1.0) / weight;
        let mut error = weight.splat_like(0.0);
        let mut squared_drift = weight.splat_like(0.0);
        for channel in 0..bucket.inside.n_channels() {
            // A class drifts most when its rows all come first, and then by exactly its squared error.
            let class_weight = bucket.inside.get(channel);
            let class_error = class_weight * (weight - class_weight) * inverse_weight;
            error = error + class_error;
            squared_drift = squared_drift + class_error * class_error;
        }
        let deviation =
            Deviation { error: error * node.term_scale, squared_drift: squared_drift * node.term_scale };
        // The bound takes the root of the edge's gain, which would magnify an error in a gain near zero.
        bound_squared_error(node, bucket.start, bucket.end, bucket.edge_gain + node.tolerance, deviation)
    }
}

/// Entropy. The term of a class of weight `x` is `x ln x`, scaled and rounded.
pub(crate) struct Entropy;

impl Entropy {
    /// Minus the entropy of a side, times its weight.
    #[inline(always)]
    fn side_score<R: Real>(node: &NodeSums, weight: R, terms: R) -> R {
        terms - Self::term(node, weight) * node.n_outputs as f64
    }
}

impl ClassTerm for Entropy {
    #[inline(always)]
    fn prepare(node: &mut NodeSums) {
        // No weight exceeds 2^50, so no logarithm exceeds 35, and sums of terms stay below 35 × 2^45 < 2^51.
        node.term_scale = (1u64 << 45) as f64 / (node.weight * node.n_outputs as f64);
        node.unsplit_score = Self::side_score(node, node.weight, unsplit_terms::<Self>(node));
        node.gain_unit = std::f64::consts::LOG2_E / node.term_scale;
        // A gain or a bound is an exact sum of `2 (C + k)` terms. Rounding each to an integer costs at most 1/2.
        // Their sizes sum to at most 70 × 2^45, so a relative error of `11 u` in `x ln x` costs 3 more in all. A
        // gain and a bound together are off by at most `2 (C + k) + 6`, and `C + k` is at least 3.
        node.tolerance = 8.0 * (node.totals.len() + node.n_outputs) as f64;
    }

    #[inline(always)]
    fn term<R: Real>(node: &NodeSums, weight: R) -> R {
        (weight.times_ln() * node.term_scale).round_to_integer()
    }

    #[inline(always)]
    fn gain<R: Real>(node: &NodeSums, left_weight: R, left_terms: R, right_terms: R) -> R {
        let left = Self::side_score(node, left_weight, left_terms);
        let right = Self::side_score(node, left_weight.out_of(node.weight), right_terms);
        left + right - node.unsplit_score
    }
}

impl Formula for Entropy {
    type Cursor<'a> = TermCursor<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R> {
        score::<Self, R>(node, left)
    }

    /// Adding a row to a side never lowers its entropy times its weight. So no cut inside the bucket leaves less
    /// than the rows before the bucket and the rows after it have on their own.
    #[inline(always)]
    fn bound<R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R {
        if bucket.inside.n_channels() == 2 {
            return bound_two_classes::<Self, R>(node, bucket);
        }
        let mut terms_before = bucket.end.splat_like(0.0);
        let mut terms_after = bucket.end.splat_like(0.0);
        for (channel, &total) in node.totals[..bucket.before.n_channels()].iter().enumerate() {
            let before = bucket.before.get(channel);
            terms_before = terms_before + Self::term(node, before);
            terms_after = terms_after + Self::term(node, (before + bucket.inside.get(channel)).out_of(total));
        }
        let sides = Self::side_score(node, bucket.start, terms_before)
            + Self::side_score(node, bucket.end.out_of(node.weight), terms_after);
        bucket.end.if_above(bucket.start, sides - node.unsplit_score, sides.splat_like(f64::NAN))
    }
}
