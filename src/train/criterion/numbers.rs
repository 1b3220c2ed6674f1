//! Squared error and Poisson deviance. Channel 0 is the weight, and each output's weighted sum follows.

use super::cursor::SumCursor;
use super::formula::{Bucket, Formula, Score, Sums};
use super::node_sums::NodeSums;
use crate::support::real::Real;

/// How far a bucket's rows lie from their own mean.
pub(super) struct Deviation<R> {
    /// Their weighted squared error about that mean.
    pub error: R,
    /// At least the square of their *drift*: the weighted sum of the deviations of any subset of them.
    pub squared_drift: R,
}

/// Bounds the gain in squared error of every cut between those whose left weights are `start` and `end`.
///
/// A cut with weight `w` on its left, out of `W`, gains `d² W / (w (W - w))`, where `d` is the left side's sum of
/// deviations from the node's mean. Were the bucket's rows all at their own mean, the gain would be convex along
/// the way, and so at most `edge_gain`. Their drift adds to `d`, so by the triangle inequality it adds at most
/// `sqrt(excess)` to the root of the gain. `docs/split-search.md` has the whole argument.
#[inline(always)]
pub(super) fn bound_squared_error<R: Real>(
    node: &NodeSums,
    start: R,
    end: R,
    edge_gain: R,
    deviation: Deviation<R>,
) -> R {
    let zero = edge_gain.splat_like(0.0);
    // `w (W - w)` is concave, so it is lowest at an edge.
    let balance = (start * start.out_of(node.weight)).smaller(end * end.out_of(node.weight));
    // The drift alone cannot gain more than the bucket's whole error. That also stands in for a division by zero.
    let excess = (deviation.squared_drift * node.weight / balance).smaller(deviation.error);
    // This is `(sqrt(edge_gain) + sqrt(excess))²`. The node's first and last bucket need no cross term: a cut
    // inside one gains no more than splitting off the whole bucket and then making that cut.
    edge_gain + excess + balance.if_above(zero, (edge_gain * excess).larger(zero).square_root() * 2.0, zero)
}

/// Squared error about the mean.
pub(crate) struct SquaredError;

impl Formula for SquaredError {
    type Cursor<'a> = SumCursor<'a, Self>;

    /// The gain is `w_left w_right (mean_left - mean_right)² / W`. Unlike a difference of squared sums, this form
    /// loses no digits when the gain is small.
    #[inline(always)]
    fn score<R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R> {
        let left_weight = left.get(0);
        let totals = &node.totals[..left.n_channels()];
        let right_weight = left_weight.out_of(node.weight);
        // The first output overwrites this value, which saves an addition to zero.
        let mut squares = left_weight;
        for (channel, &total) in (1..).zip(&totals[1..]) {
            let sum = left.get(channel);
            let contrast = sum * right_weight - sum.out_of(total) * left_weight;
            squares = if channel == 1 { contrast * contrast } else { squares + contrast * contrast };
        }
        Score { left_weight, gain: squares / (left_weight * right_weight) * node.inverse_weight }
    }

    #[inline(always)]
    fn bound<R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R {
        let weight = bucket.end - bucket.start;
        let mut error_times_weight = bucket.spread * weight;
        for channel in 1..bucket.inside.n_channels() {
            error_times_weight = error_times_weight - bucket.inside.get(channel) * bucket.inside.get(channel);
        }
        // By the Cauchy-Schwarz inequality, a subset of weight `t` has a squared drift of at most
        // `error × t (weight - t) / weight`, which is highest at half the weight.
        let deviation =
            Deviation { error: error_times_weight / weight, squared_drift: error_times_weight * 0.25 };
        bound_squared_error(node, bucket.start, bucket.end, bucket.edge_gain, deviation)
    }
}

/// `sum × ln(sum / (weight × mean))`: how much better some rows fit their own mean than `mean`, by Poisson
/// log-likelihood. It leaves out the term `weight × mean - sum`, which adds to zero over a whole node.
#[inline(always)]
pub(super) fn log_likelihood_ratio<R: Real>(sum: R, weight: R, mean: f64) -> R {
    sum * (sum / (weight * mean).larger(sum.splat_like(f64::MIN_POSITIVE))).portable_ln()
}

/// Half the Poisson deviance.
pub(crate) struct Poisson;

impl Formula for Poisson {
    type Cursor<'a> = SumCursor<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R> {
        let left_weight = left.get(0);
        let totals = &node.totals[..left.n_channels()];
        let right_weight = left_weight.out_of(node.weight);
        let mut gain = left_weight.splat_like(0.0);
        for (channel, &total) in (1..).zip(&totals[1..]) {
            if total > 0.0 {
                let left_sum = left.get(channel);
                let right_sum = left_sum.out_of(total);
                let mean = total * node.inverse_weight;
                let both = log_likelihood_ratio(left_sum, left_weight, mean)
                    + log_likelihood_ratio(right_sum, right_weight, mean);
                // A side that predicted zero would have infinite deviance on any later count, so it is not allowed.
                gain = gain
                    + (left_sum * right_sum).if_above(
                        gain.splat_like(0.0),
                        both,
                        gain.splat_like(f64::NEG_INFINITY),
                    );
            }
        }
        Score { left_weight, gain }
    }

    /// Dividing a leaf never raises the deviance. So no cut inside the bucket beats having one leaf before it, one
    /// after it, and one for each of its rows.
    #[inline(always)]
    fn bound<R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R {
        let mut bound = bucket.spread;
        for (channel, &total) in (1..).zip(&node.totals[1..bucket.before.n_channels()]) {
            let sum_before = bucket.before.get(channel);
            let sum_inside = bucket.inside.get(channel);
            let sum_after = (sum_before + sum_inside).out_of(total);
            let mean = total * node.inverse_weight;
            let after = log_likelihood_ratio(sum_after, bucket.end.out_of(node.weight), mean);
            let before = log_likelihood_ratio(sum_before, bucket.start, mean);
            // The spreads include the linear term that the ratios leave out, so it is taken off them.
            bound = bound + before + after + sum_inside - (bucket.end - bucket.start) * mean;
        }
        bucket.end.if_above(bucket.start, bound, bound.splat_like(f64::NAN))
    }
}
