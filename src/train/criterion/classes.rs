//! Gini impurity and entropy. Both sum one whole-number term for each class on each side.

use super::cursor::ByTerms;
use super::numbers::bound_squares;
use super::{Formula, NodeSums, Score, Span, Sums};
use crate::support::real::{Real, TWO_52};

/// A criterion whose gain follows from each side's weight and sum of terms.
pub(crate) trait ClassTerm {
    /// Sets the ledger's baseline, unit and tolerance.
    fn prepare(ledger: &mut NodeSums);

    /// The term of a class with this weight. Being whole, terms can be summed and replaced in any order.
    fn term<R: Real>(ledger: &NodeSums, weight: R) -> R;

    fn gain<R: Real>(ledger: &NodeSums, weight: R, left: R, right: R) -> R;
}

#[inline(always)]
fn score<T: ClassTerm, R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R> {
    let (totals, mut weight) = (&ledger.totals[..left.len()], left.get(0));
    let (mut lefts, mut rights) = (T::term(ledger, weight), T::term(ledger, weight.out_of(totals[0])));
    for (channel, &total) in (1..).zip(&totals[1..]) {
        let class = left.get(channel);
        weight = weight + class;
        lefts = lefts + T::term(ledger, class);
        rights = rights + T::term(ledger, class.out_of(total));
    }
    if left.len() > 2 && ledger.n_outputs > 1 {
        weight = weight / ledger.n_outputs as f64;
    }
    Score { weight, gain: T::gain(ledger, weight, lefts, rights) }
}

/// With two classes a gain is convex in their weights on the left, so inside a span none exceeds those of its
/// edges and of putting all of one class first.
#[inline(always)]
fn bound_two<T: ClassTerm, R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R {
    let (first, second) = (span.before.get(0), span.before.get(1));
    // A corner with an empty side has no gain, which comes as NaN.
    let one = score::<T, R>(ledger, [first + span.inside.get(0), second]).gain.larger(span.edge);
    let both = score::<T, R>(ledger, [first, second + span.inside.get(1)]).gain.larger(one);
    span.end.if_above(span.start, both + ledger.tolerance, both.like(f64::NAN))
}

#[inline(always)]
pub(super) fn node_terms<T: ClassTerm>(ledger: &NodeSums) -> f64 {
    ledger.totals.iter().map(|&total| T::term(ledger, total)).sum()
}

pub(crate) struct Gini;

impl Gini {
    /// Scales the squares of weights that are not whole counts, which sum to 2^50, down to 2^52.
    const SHRINK: f64 = 1.0 / (1u64 << 48) as f64;
}

impl ClassTerm for Gini {
    #[inline(always)]
    fn prepare(ledger: &mut NodeSums) {
        ledger.baseline = node_terms::<Self>(ledger) / ledger.weight;
        (ledger.step, ledger.gain_unit) =
            if ledger.is_whole { (1.0, 1.0) } else { (Self::SHRINK, 1.0 / Self::SHRINK) };
        // Rounding each class's square moves a gain by at most the root of a rounding unit.
        let rounding =
            if ledger.is_whole { 0.0 } else { 4.0 * ledger.totals.len() as f64 * Self::SHRINK.sqrt() };
        ledger.tolerance = 1e-12 * ledger.weight * ledger.n_outputs as f64 * ledger.step + rounding;
    }

    #[inline(always)]
    fn term<R: Real>(ledger: &NodeSums, weight: R) -> R {
        if ledger.is_whole { weight * weight } else { weight * weight * Self::SHRINK + TWO_52 - TWO_52 }
    }

    #[inline(always)]
    fn gain<R: Real>(ledger: &NodeSums, weight: R, left: R, right: R) -> R {
        let other = weight.out_of(ledger.weight);
        (left * other + right * weight) / (weight * other) - ledger.baseline
    }
}

impl Formula for Gini {
    type Cursor<'a> = ByTerms<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R> {
        score::<Self, R>(ledger, left)
    }

    /// Gini impurity is the squared error of one-hot targets.
    #[inline(always)]
    fn bound<R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R {
        if span.inside.len() == 2 {
            return bound_two::<Self, R>(ledger, span);
        }
        let (weight, mut error, mut drift) = (span.end - span.start, span.end.like(0.0), span.end.like(0.0));
        let share = weight.like(1.0) / weight;
        for channel in 0..span.inside.len() {
            // A class drifts most when its rows all come first, and then by just its squared error.
            let class = span.inside.get(channel);
            let own = class * (weight - class) * share;
            (error, drift) = (error + own, drift + own * own);
        }
        bound_squares(
            ledger,
            [span.start, span.end],
            [error * ledger.step, drift * ledger.step],
            span.edge + ledger.tolerance,
        )
    }
}

pub(crate) struct Entropy;

impl Entropy {
    /// Minus the entropy of a side, times its weight.
    #[inline(always)]
    fn side<R: Real>(ledger: &NodeSums, weight: R, terms: R) -> R {
        terms - Self::term(ledger, weight) * ledger.n_outputs as f64
    }
}

impl ClassTerm for Entropy {
    #[inline(always)]
    fn prepare(ledger: &mut NodeSums) {
        // No logarithm of a weight exceeds 35, so sums of terms stay below 2^51.
        ledger.step = (1u64 << 45) as f64 / (ledger.weight * ledger.n_outputs as f64);
        ledger.baseline = Self::side(ledger, ledger.weight, node_terms::<Self>(ledger));
        ledger.gain_unit = std::f64::consts::LOG2_E / ledger.step;
        ledger.tolerance = 8.0 * (ledger.totals.len() + ledger.n_outputs) as f64;
    }

    #[inline(always)]
    fn term<R: Real>(ledger: &NodeSums, weight: R) -> R {
        (weight.times_ln() * ledger.step).whole()
    }

    #[inline(always)]
    fn gain<R: Real>(ledger: &NodeSums, weight: R, left: R, right: R) -> R {
        Self::side(ledger, weight, left) + Self::side(ledger, weight.out_of(ledger.weight), right)
            - ledger.baseline
    }
}

impl Formula for Entropy {
    type Cursor<'a> = ByTerms<'a, Self>;

    #[inline(always)]
    fn score<R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R> {
        score::<Self, R>(ledger, left)
    }

    /// Adding rows never lowers a side's total entropy, so leave out the rows in between.
    #[inline(always)]
    fn bound<R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R {
        if span.inside.len() == 2 {
            return bound_two::<Self, R>(ledger, span);
        }
        let (mut lefts, mut rights) = (span.end.like(0.0), span.end.like(0.0));
        for (channel, &total) in ledger.totals[..span.before.len()].iter().enumerate() {
            let before = span.before.get(channel);
            lefts = lefts + Self::term(ledger, before);
            rights = rights + Self::term(ledger, (before + span.inside.get(channel)).out_of(total));
        }
        let sides = Self::side(ledger, span.start, lefts)
            + Self::side(ledger, span.end.out_of(ledger.weight), rights);
        span.end.if_above(span.start, sides - ledger.baseline, sides.like(f64::NAN))
    }
}
