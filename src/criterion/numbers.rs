//! Squared error and Poisson deviance.

use super::cursor::Sums;
use super::{Formula, Ledger, Score};
use crate::Criterion;
use crate::lanes::{Lanes, larger, smaller};

/// The number of grid steps across the targets' range, in a node of this weight.
///
/// Weighted sums stay below 2^51. The count has many small factors, so that small whole targets land on
/// the grid and equally good splits tie exactly; and it leaves the targets' last bits off the grid.
#[inline(always)]
pub(super) fn reach(weight: f64) -> f64 {
    let weight_bits = (weight.to_bits() >> 52) - 1022;
    720_720.0 * f64::from_bits((1023 + 31 - weight_bits.max(9)) << 52)
}

/// Sets the ledger's unit and tolerance.
#[inline(always)]
pub(super) fn prepare(ledger: &mut Ledger, reach: f64) {
    let is_squared = ledger.criterion == Criterion::SquaredError;
    ledger.gain_unit = if is_squared { ledger.step * ledger.step } else { ledger.step };
    ledger.baseline = 1.0 / ledger.weight;
    // The spread is the one channel whose sums are rounded, by at most a last bit for each row.
    let largest = ledger.weight * ledger.n_outputs as f64 * reach * if is_squared { reach } else { 64.0 };
    ledger.tolerance = largest * (1e-13 + 1e-15 * ledger.n_rows as f64);
}

/// Bounds the gain in squared error of every split between those with left weights `start` and `end`.
///
/// `scatter` is the weight of the rows in between times their squared error. Were they all at their mean,
/// the gain would be convex along the way, and so at most `edge`. Their deviations move the left sum by at
/// most `sqrt(scatter) / 2`, which the triangle inequality adds to the root of the gain.
#[inline(always)]
pub(super) fn bound_squares<const L: usize>(
    ledger: &Ledger,
    start: Lanes<L>,
    end: Lanes<L>,
    scatter: Lanes<L>,
    edge: Lanes<L>,
) -> Lanes<L> {
    let total = Lanes::splat(ledger.weight);
    let balance = (start * (total - start)).zip(end * (total - end), smaller);
    let excess = scatter / (end - start).zip(balance * (4.0 / ledger.weight), larger);
    // At either end of the node the two parts are orthogonal.
    let cross = (edge * excess).zip(balance, |product, balance| if balance > 0.0 { product } else { 0.0 });
    edge + excess + cross.map(|product| larger(product, 0.0).sqrt()) * 2.0
}

pub(crate) struct Squared;

impl Formula for Squared {
    type Cursor<'a> = Sums<'a, Self>;

    #[inline(always)]
    fn score<const L: usize>(ledger: &Ledger, left: &[Lanes<L>]) -> Score<L> {
        let (weight, mut squares) = (left[0], Lanes::ZERO);
        let other = Lanes::splat(ledger.weight) - weight;
        for (&sum, &total) in left.iter().zip(&ledger.totals).skip(1) {
            let contrast = sum * other - (Lanes::splat(total) - sum) * weight;
            squares += contrast * contrast;
        }
        Score { weight, gain: squares / (weight * other) * ledger.baseline }
    }

    #[inline(always)]
    fn bound<const L: usize>(
        ledger: &Ledger,
        before: &[Lanes<L>],
        after: &[Lanes<L>],
        edge: Lanes<L>,
    ) -> Lanes<L> {
        let spread = ledger.totals.len();
        let mut scatter = (after[spread] - before[spread] + ledger.tolerance) * (after[0] - before[0]);
        for (&before, &after) in before.iter().zip(&after[..spread]).skip(1) {
            scatter = scatter - (after - before) * (after - before);
        }
        bound_squares(ledger, before[0], after[0], scatter, edge)
    }
}

/// How much better rows with this sum and weight fit their own mean than `mean`, but for a linear term.
#[inline(always)]
pub(super) fn likelihood<const L: usize>(sum: Lanes<L>, weight: Lanes<L>, mean: f64) -> Lanes<L> {
    sum * (sum / (weight * mean).map(|expected| larger(expected, f64::MIN_POSITIVE))).ln()
}

pub(crate) struct Poisson;

impl Formula for Poisson {
    type Cursor<'a> = Sums<'a, Self>;

    #[inline(always)]
    fn score<const L: usize>(ledger: &Ledger, left: &[Lanes<L>]) -> Score<L> {
        let (weight, mut gain) = (left[0], Lanes::ZERO);
        let other = Lanes::splat(ledger.weight) - weight;
        for (&sum, &total) in left.iter().zip(&ledger.totals).skip(1) {
            if total > 0.0 {
                let (rest, mean) = (Lanes::splat(total) - sum, total * ledger.baseline);
                // A side that predicted zero would have infinite deviance on any later count.
                let barred = (sum * rest).map(|product| if product > 0.0 { 0.0 } else { f64::NEG_INFINITY });
                gain += likelihood(sum, weight, mean) + likelihood(rest, other, mean) + barred;
            }
        }
        Score { weight, gain }
    }

    /// No split beats giving each row in between a leaf of its own.
    #[inline(always)]
    fn bound<const L: usize>(
        ledger: &Ledger,
        before: &[Lanes<L>],
        after: &[Lanes<L>],
        _: Lanes<L>,
    ) -> Lanes<L> {
        let spread = ledger.totals.len();
        let (mut bound, other) = (after[spread] - before[spread], Lanes::splat(ledger.weight) - after[0]);
        for (channel, &total) in ledger.totals.iter().enumerate().skip(1) {
            let (rest, mean) = (Lanes::splat(total) - after[channel], total * ledger.baseline);
            bound += likelihood(before[channel], before[0], mean) + likelihood(rest, other, mean);
        }
        bound
    }
}
