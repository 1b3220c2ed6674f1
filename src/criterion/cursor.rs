//! Scores splits while rows move to the left side one at a time.

use std::marker::PhantomData;

use super::classes::{ClassTerm, node_terms};
use super::{Formula, Ledger, Score};
use crate::lanes::Lanes;

/// A split of a node's rows, which starts with all of them on the right.
pub(crate) trait Cursor {
    /// Moves all rows back to the right.
    fn rewind(&mut self);
    /// Moves a row to the left.
    fn push(&mut self, row: usize);
    fn score(&self) -> Score<1>;
    /// What the left and the right would predict, for monotonic constraints.
    fn predictions(&self) -> [f64; 2];
}

/// A cursor that can jump to any sums.
pub(crate) trait Seek<'a>: Cursor {
    /// A cursor that must be rewound, or sent somewhere, before use. It keeps its sums in `buffer`.
    fn new(ledger: &'a Ledger, buffer: &'a mut Vec<Lanes<1>>) -> Self;
    /// Makes the left side's sum in each channel what `sum` gives.
    fn seek(&mut self, sum: impl Fn(usize) -> f64);
}

/// Applies the formula afresh to each split.
pub(crate) struct Sums<'a, F> {
    ledger: &'a Ledger,
    left: &'a mut [Lanes<1>],
    formula: PhantomData<F>,
}

impl<F: Formula> Cursor for Sums<'_, F> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.left.fill(Lanes::ZERO);
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        self.ledger.deposit(row, |channel, amount| self.left[channel].0[0] += amount);
    }

    #[inline(always)]
    fn score(&self) -> Score<1> {
        F::score(self.ledger, self.left)
    }

    fn predictions(&self) -> [f64; 2] {
        self.ledger.means(self.left[0].0[0], self.left)
    }
}

impl<'a, F: Formula> Seek<'a> for Sums<'a, F> {
    #[inline(always)]
    fn new(ledger: &'a Ledger, buffer: &'a mut Vec<Lanes<1>>) -> Self {
        buffer.resize(ledger.totals.len(), Lanes::ZERO);
        Self { ledger, left: buffer, formula: PhantomData }
    }

    #[inline(always)]
    fn seek(&mut self, sum: impl Fn(usize) -> f64) {
        self.left.iter_mut().enumerate().for_each(|(channel, left)| *left = Lanes([sum(channel)]));
    }
}

/// Replaces only the terms of the class that moved, so a row costs the same however many classes there are.
pub(crate) struct Terms<'a, T> {
    ledger: &'a Ledger,
    left: &'a mut [Lanes<1>],
    weight: Lanes<1>,
    /// The sums of the terms on the left and on the right.
    terms: Lanes<2>,
    term: PhantomData<T>,
}

impl<T: ClassTerm> Cursor for Terms<'_, T> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.left.fill(Lanes::ZERO);
        (self.weight, self.terms) = (Lanes::ZERO, Lanes([0.0, node_terms::<T>(self.ledger)]));
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        let (ledger, weight) = (self.ledger, self.ledger.plane(0)[row]);
        self.weight.0[0] += weight;
        for output in 0..ledger.n_outputs {
            let class = ledger.classes(output)[row] as usize;
            let (left, total) = (self.left[class].0[0], ledger.totals[class]);
            let sides = Lanes([left, total - left]);
            self.terms += T::term(ledger, sides + Lanes([weight, -weight])) - T::term(ledger, sides);
            self.left[class].0[0] = left + weight;
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<1> {
        let [left, right] = self.terms.0;
        Score { weight: self.weight, gain: T::gain(self.ledger, self.weight, Lanes([left]), Lanes([right])) }
    }

    fn predictions(&self) -> [f64; 2] {
        self.ledger.means(self.weight.0[0], self.left)
    }
}

impl<'a, T: ClassTerm> Seek<'a> for Terms<'a, T> {
    #[inline(always)]
    fn new(ledger: &'a Ledger, buffer: &'a mut Vec<Lanes<1>>) -> Self {
        buffer.resize(ledger.totals.len(), Lanes::ZERO);
        Self { ledger, left: buffer, weight: Lanes::ZERO, terms: Lanes::ZERO, term: PhantomData }
    }

    #[inline(always)]
    fn seek(&mut self, sum: impl Fn(usize) -> f64) {
        (self.weight, self.terms) = (Lanes::ZERO, Lanes::ZERO);
        for (channel, (left, total)) in self.left.iter_mut().zip(&self.ledger.totals).enumerate() {
            *left = Lanes([sum(channel)]);
            self.weight += *left;
            self.terms += T::term(self.ledger, Lanes([left.0[0], total - left.0[0]]));
        }
        self.weight = self.weight / self.ledger.n_outputs as f64;
    }
}
