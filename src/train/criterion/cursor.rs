//! Scores splits while rows move to the left side one at a time.

use std::marker::PhantomData;

use super::classes::{ClassTerm, node_terms};
use super::{Formula, NodeSums, Score, Weights};
use crate::support::memory::prefetch;
use crate::support::sort::position;
use crate::train::rows::Samples;

/// A split of a node's rows, which starts with all of them on the right.
pub(crate) trait Cursor {
    /// Moves all rows back to the right.
    fn rewind(&mut self);
    /// Moves a row to the left.
    fn push(&mut self, row: usize);
    /// Starts loading what is needed to push two rows: one soon, and one later.
    fn prefetch(&self, rows: [usize; 2]);
    fn score(&self) -> Score<f64>;
    /// What the left and the right would predict, for monotonic constraints.
    fn predictions(&self) -> [f64; 2];

    /// Prepares for the rows that follow in a list of `(rank, row)` pairs.
    #[inline(always)]
    fn look_ahead(&self, pairs: &[u64], index: usize) {
        if let Some(&later) = pairs.get(index + 16) {
            self.prefetch([position(pairs[index + 4]), position(later)]);
        }
    }
}

/// A cursor that can jump to any sums.
pub(crate) trait Seek<'a>: Cursor {
    /// A cursor that must be rewound, or sent somewhere, before use. It keeps its sums in `buffer`.
    fn new(ledger: &'a NodeSums, samples: Samples<'a>, buffer: &'a mut Vec<f64>) -> Self;
    /// Makes the left side's sum in each channel what `sum` gives.
    fn seek(&mut self, sum: impl Fn(usize) -> f64);
}

/// Applies a formula for numbers afresh to each split. The weight and the first output stay in registers.
pub(crate) struct BySums<'a, F> {
    ledger: &'a NodeSums,
    planes: [&'a [f64]; 2],
    first: [f64; 2],
    others: &'a mut [f64],
    formula: PhantomData<F>,
}

impl<F> super::Sums<f64> for &BySums<'_, F> {
    #[inline(always)]
    fn len(&self) -> usize {
        2 + self.others.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64 {
        match channel {
            0 => self.first[0],
            1 => self.first[1],
            _ => self.others[channel - 2],
        }
    }
}

impl<F: Formula> Cursor for BySums<'_, F> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.seek(|_| 0.0);
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        self.first = [self.first[0] + self.planes[0][row], self.first[1] + self.planes[1][row]];
        self.others.iter_mut().zip(2..).for_each(|(sum, channel)| *sum += self.ledger.plane(channel)[row]);
    }

    #[inline(always)]
    fn prefetch(&self, [_, row]: [usize; 2]) {
        self.planes.iter().for_each(|plane| prefetch(plane.as_ptr().wrapping_add(row)));
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        if self.others.is_empty() {
            F::score(self.ledger, &self.first[..])
        } else {
            F::score(self.ledger, self)
        }
    }

    #[inline(always)]
    fn predictions(&self) -> [f64; 2] {
        self.ledger.means(self.first[0], &self.first)
    }
}

impl<'a, F: Formula> Seek<'a> for BySums<'a, F> {
    #[inline(always)]
    fn new(ledger: &'a NodeSums, _: Samples<'a>, others: &'a mut Vec<f64>) -> Self {
        others.resize(ledger.n_outputs - 1, 0.0);
        Self {
            ledger,
            planes: [ledger.plane(0), ledger.plane(1)],
            first: [0.0; 2],
            others,
            formula: PhantomData,
        }
    }

    #[inline(always)]
    fn seek(&mut self, sum: impl Fn(usize) -> f64) {
        self.first = [sum(0), sum(1)];
        self.others.iter_mut().zip(2..).for_each(|(other, channel)| *other = sum(channel));
    }
}

/// Replaces only the terms of the class that moved, so a row costs the same however many classes there are.
pub(crate) struct ByTerms<'a, T> {
    ledger: &'a NodeSums,
    samples: Samples<'a>,
    weights: Weights<'a>,
    classes: &'a [u32],
    left: &'a mut [f64],
    weight: f64,
    /// The sums of the terms on the left and on the right.
    terms: [f64; 2],
    term: PhantomData<T>,
}

impl<T: ClassTerm> ByTerms<'_, T> {
    #[inline(always)]
    fn shift(&mut self, class: u32, weight: f64) {
        let (ledger, channel) = (self.ledger, self.ledger.class_channels[class as usize] as usize);
        let (left, right) = (self.left[channel], ledger.totals[channel] - self.left[channel]);
        self.terms[0] += T::term(ledger, left + weight) - T::term(ledger, left);
        self.terms[1] += T::term(ledger, right - weight) - T::term(ledger, right);
        self.left[channel] = left + weight;
    }
}

impl<T: ClassTerm> Cursor for ByTerms<'_, T> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.left.fill(0.0);
        (self.weight, self.terms) = (0.0, [0.0, node_terms::<T>(self.ledger)]);
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        let weight = self.weights.get(row);
        self.weight += weight;
        self.shift(self.classes[row], weight);
        for output in 1..self.ledger.n_outputs {
            self.shift(self.samples.classes(output)[row], weight);
        }
    }

    #[inline(always)]
    fn prefetch(&self, [_, row]: [usize; 2]) {
        prefetch(self.classes.as_ptr().wrapping_add(row));
        match self.weights {
            Weights::Counts(counts) => prefetch(counts.as_ptr().wrapping_add(row)),
            Weights::Scaled(weights) => prefetch(weights.as_ptr().wrapping_add(row)),
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        Score { weight: self.weight, gain: T::gain(self.ledger, self.weight, self.terms[0], self.terms[1]) }
    }

    #[inline(always)]
    fn predictions(&self) -> [f64; 2] {
        self.ledger.means(self.weight, self.left)
    }
}

impl<'a, T: ClassTerm> Seek<'a> for ByTerms<'a, T> {
    #[inline(always)]
    fn new(ledger: &'a NodeSums, samples: Samples<'a>, left: &'a mut Vec<f64>) -> Self {
        left.resize(ledger.totals.len(), 0.0);
        let (weights, classes) = (ledger.weights(samples), samples.classes(0));
        Self { ledger, samples, weights, classes, left, weight: 0.0, terms: [0.0; 2], term: PhantomData }
    }

    #[inline(always)]
    fn seek(&mut self, sum: impl Fn(usize) -> f64) {
        (self.weight, self.terms) = (0.0, [0.0; 2]);
        for (channel, (left, total)) in self.left.iter_mut().zip(&self.ledger.totals).enumerate() {
            *left = sum(channel);
            self.weight += *left;
            self.terms[0] += T::term(self.ledger, *left);
            self.terms[1] += T::term(self.ledger, total - *left);
        }
        self.weight /= self.ledger.n_outputs as f64;
    }
}
