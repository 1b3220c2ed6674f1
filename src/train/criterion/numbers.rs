//! Squared error and Poisson deviance.

use super::cursor::BySums;
use super::{Formula, NodeSums, Score, Span, Sums};
use crate::support::real::Real;

/// The number of grid steps across the targets' range, in a node with this many whole counts.
///
/// The grid is as fine as lets a histogram keep a weight and a weighted sum in one word, but never coarser
/// than about 2^-26; sums stay below 2^52. The count has many small factors, so that small whole targets
/// land on the grid and equally good splits tie exactly.
#[inline(always)]
pub(super) fn reach(weight: f64) -> f64 {
    let weight_bits = (weight.to_bits() >> 52) as i64 - 1022;
    let bits = if weight_bits <= 17 { (64 - 2 * weight_bits).min(36) } else { 52 - weight_bits };
    720_720.0 * f64::from_bits(((1023 + bits - 20) as u64) << 52)
}

/// Bounds the gain in squared error of every split between those with left weights `start` and `end`.
///
/// Were the rows in between all at their mean, the gain would be convex along the way, and so at most
/// `edge`. Their deviations move the left sums by at most the root of `drift`, which the triangle
/// inequality adds to the root of the gain. Nor can they add more than their own squared `error`.
#[inline(always)]
pub(super) fn bound_squares<R: Real>(
    ledger: &NodeSums,
    [start, end]: [R; 2],
    [error, drift]: [R; 2],
    edge: R,
) -> R {
    let zero = edge.like(0.0);
    let balance = (start * start.out_of(ledger.weight)).smaller(end * end.out_of(ledger.weight));
    let excess = (drift * ledger.weight / balance).smaller(error);
    // At either end of the node the two parts are orthogonal.
    edge + excess + balance.if_above(zero, (edge * excess).larger(zero).root() * 2.0, zero)
}

pub(crate) struct Squared;

impl Formula for Squared {
    type Cursor<'a> = BySums<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R> {
        let (weight, totals) = (left.get(0), &ledger.totals[..left.len()]);
        let (other, mut squares) = (weight.out_of(ledger.weight), weight);
        for (channel, &total) in (1..).zip(&totals[1..]) {
            let sum = left.get(channel);
            let contrast = sum * other - sum.out_of(total) * weight;
            squares = if channel == 1 { contrast * contrast } else { squares + contrast * contrast };
        }
        Score { weight, gain: squares / (weight * other) * ledger.baseline }
    }

    #[inline(always)]
    fn bound<R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R {
        let mut scatter = span.spread * (span.end - span.start);
        for channel in 1..span.inside.len() {
            scatter = scatter - span.inside.get(channel) * span.inside.get(channel);
        }
        // By the Cauchy-Schwarz inequality.
        bound_squares(
            ledger,
            [span.start, span.end],
            [scatter / (span.end - span.start), scatter * 0.25],
            span.edge,
        )
    }
}

/// How much better rows with this sum and weight fit their own mean than `mean`, but for a linear term.
#[inline(always)]
pub(super) fn likelihood<R: Real>(sum: R, weight: R, mean: f64) -> R {
    sum * (sum / (weight * mean).larger(sum.like(f64::MIN_POSITIVE))).portable_ln()
}

pub(crate) struct Poisson;

impl Formula for Poisson {
    type Cursor<'a> = BySums<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R> {
        let (weight, totals) = (left.get(0), &ledger.totals[..left.len()]);
        let (other, mut gain) = (weight.out_of(ledger.weight), weight.like(0.0));
        for (channel, &total) in (1..).zip(&totals[1..]) {
            if total > 0.0 {
                let (sum, mean) = (left.get(channel), total * ledger.baseline);
                let both = likelihood(sum, weight, mean) + likelihood(sum.out_of(total), other, mean);
                // A side that predicted zero would have infinite deviance on any later count.
                gain = gain
                    + (sum * sum.out_of(total)).if_above(sum.like(0.0), both, sum.like(f64::NEG_INFINITY));
            }
        }
        Score { weight, gain }
    }

    /// No split beats giving each row in between a leaf of its own.
    #[inline(always)]
    fn bound<R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R {
        let mut bound = span.spread;
        for (channel, &total) in (1..).zip(&ledger.totals[1..span.before.len()]) {
            let (before, inside, mean) =
                (span.before.get(channel), span.inside.get(channel), total * ledger.baseline);
            let after = likelihood((before + inside).out_of(total), span.end.out_of(ledger.weight), mean);
            bound = bound + likelihood(before, span.start, mean) + after + inside
                - (span.end - span.start) * mean;
        }
        span.end.if_above(span.start, bound, bound.like(f64::NAN))
    }
}
