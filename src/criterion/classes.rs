//! Gini impurity and entropy. Both sum one whole-number term for each class on each side.

use std::sync::LazyLock;

use super::cursor::Terms;
use super::numbers::bound_squares;
use super::{Formula, Ledger, Score};
use crate::lanes::{Lanes, each, whole};

/// A criterion whose gain follows from each side's weight and sum of terms.
pub(crate) trait ClassTerm {
    /// Sets the ledger's baseline, unit and tolerance.
    fn prepare(ledger: &mut Ledger);

    /// The term of a class with this weight. Being whole, terms can be summed and replaced in any order.
    fn term<const L: usize>(ledger: &Ledger, weight: Lanes<L>) -> Lanes<L>;

    fn gain<const L: usize>(ledger: &Ledger, weight: Lanes<L>, left: Lanes<L>, right: Lanes<L>) -> Lanes<L>;
}

/// The weight of a side, from the sum of its channels.
#[inline(always)]
fn per_output<const L: usize>(ledger: &Ledger, sum: Lanes<L>) -> Lanes<L> {
    if ledger.n_outputs == 1 { sum } else { sum / ledger.n_outputs as f64 }
}

#[inline(always)]
fn score<T: ClassTerm, const L: usize>(ledger: &Ledger, left: &[Lanes<L>]) -> Score<L> {
    let (mut weight, mut lefts, mut rights) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
    for (&class, &total) in left.iter().zip(&ledger.totals) {
        weight += class;
        lefts += T::term(ledger, class);
        rights += T::term(ledger, Lanes::splat(total) - class);
    }
    let weight = per_output(ledger, weight);
    Score { weight, gain: T::gain(ledger, weight, lefts, rights) }
}

#[inline(always)]
pub(super) fn node_terms<T: ClassTerm>(ledger: &Ledger) -> f64 {
    ledger.totals.iter().map(|&total| T::term(ledger, Lanes([total])).0[0]).sum()
}

pub(crate) struct Gini;

impl ClassTerm for Gini {
    #[inline(always)]
    fn prepare(ledger: &mut Ledger) {
        ledger.baseline = node_terms::<Self>(ledger) / ledger.weight;
        ledger.gain_unit = 1.0;
        // Rounding the square of a fractional weight moves a gain by at most one for each class.
        let rounding = if ledger.is_whole { 0.0 } else { 4.0 * ledger.totals.len() as f64 };
        ledger.tolerance = 1e-12 * ledger.weight * ledger.n_outputs as f64 + rounding;
    }

    #[inline(always)]
    fn term<const L: usize>(ledger: &Ledger, weight: Lanes<L>) -> Lanes<L> {
        const TWO_52: f64 = (1u64 << 52) as f64;
        if ledger.is_whole { weight * weight } else { weight * weight + TWO_52 - TWO_52 }
    }

    #[inline(always)]
    fn gain<const L: usize>(ledger: &Ledger, weight: Lanes<L>, left: Lanes<L>, right: Lanes<L>) -> Lanes<L> {
        let other = Lanes::splat(ledger.weight) - weight;
        (left * other + right * weight) / (weight * other) - ledger.baseline
    }
}

impl Formula for Gini {
    type Cursor<'a> = Terms<'a, Self>;

    #[inline(always)]
    fn score<const L: usize>(ledger: &Ledger, left: &[Lanes<L>]) -> Score<L> {
        score::<Self, L>(ledger, left)
    }

    /// Gini impurity is the squared error of one-hot targets.
    #[inline(always)]
    fn bound<const L: usize>(
        ledger: &Ledger,
        before: &[Lanes<L>],
        after: &[Lanes<L>],
        edge: Lanes<L>,
    ) -> Lanes<L> {
        let (mut start, mut end, mut squares) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
        for (&before, &after) in before.iter().zip(&after[..ledger.totals.len()]) {
            start += before;
            end += after;
            squares += (after - before) * (after - before);
        }
        let (start, end) = (per_output(ledger, start), per_output(ledger, end));
        let scatter = (end - start) * (end - start) * ledger.n_outputs as f64 - squares;
        let slack = if ledger.is_whole { 0.0 } else { 1e-15 * ledger.totals.len() as f64 };
        bound_squares(ledger, start, end, scatter + squares * slack, edge + ledger.tolerance)
    }
}

pub(crate) struct Entropy;

/// `x ln x` for the small whole numbers, which most nodes' weights are.
static X_LN_X: LazyLock<[f64; 4096]> =
    LazyLock::new(|| std::array::from_fn(|x| x as f64 * Lanes([x as f64]).ln().0[0]));

impl Entropy {
    /// Minus the entropy of a side, times its weight.
    #[inline(always)]
    fn side<const L: usize>(ledger: &Ledger, weight: Lanes<L>, terms: Lanes<L>) -> Lanes<L> {
        terms - Self::term(ledger, weight) * ledger.n_outputs as f64
    }
}

impl ClassTerm for Entropy {
    #[inline(always)]
    fn prepare(ledger: &mut Ledger) {
        // No logarithm of a weight exceeds 19, so sums of terms stay below 2^52.
        ledger.step = (1u64 << 45) as f64 / (ledger.weight * ledger.n_outputs as f64);
        ledger.baseline =
            Self::side(ledger, Lanes([ledger.weight]), Lanes([node_terms::<Self>(ledger)])).0[0];
        ledger.gain_unit = std::f64::consts::LOG2_E / ledger.step;
        ledger.tolerance = 8.0 * (ledger.totals.len() + ledger.n_outputs) as f64;
    }

    #[inline(always)]
    fn term<const L: usize>(ledger: &Ledger, weight: Lanes<L>) -> Lanes<L> {
        let plain = if ledger.is_whole && ledger.weight < 4096.0 {
            let (table, indices) = (&*X_LN_X, weight + (1u64 << 52) as f64);
            Lanes(each(|lane| table[indices.0[lane].to_bits() as usize % table.len()]))
        } else {
            weight * weight.ln()
        };
        (plain * ledger.step).map(whole)
    }

    #[inline(always)]
    fn gain<const L: usize>(ledger: &Ledger, weight: Lanes<L>, left: Lanes<L>, right: Lanes<L>) -> Lanes<L> {
        let other = Lanes::splat(ledger.weight) - weight;
        Self::side(ledger, weight, left) + Self::side(ledger, other, right) - ledger.baseline
    }
}

impl Formula for Entropy {
    type Cursor<'a> = Terms<'a, Self>;

    #[inline(always)]
    fn score<const L: usize>(ledger: &Ledger, left: &[Lanes<L>]) -> Score<L> {
        score::<Self, L>(ledger, left)
    }

    /// Adding rows never lowers a side's total entropy, so leave out the rows in between.
    #[inline(always)]
    fn bound<const L: usize>(
        ledger: &Ledger,
        before: &[Lanes<L>],
        after: &[Lanes<L>],
        _: Lanes<L>,
    ) -> Lanes<L> {
        let (mut start, mut end, mut lefts, mut rights) =
            (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
        for ((&before, &after), &total) in before.iter().zip(after).zip(&ledger.totals) {
            start += before;
            end += after;
            lefts += Self::term(ledger, before);
            rights += Self::term(ledger, Lanes::splat(total) - after);
        }
        let other = Lanes::splat(ledger.weight) - per_output(ledger, end);
        Self::side(ledger, per_output(ledger, start), lefts) + Self::side(ledger, other, rights)
            - ledger.baseline
    }
}
