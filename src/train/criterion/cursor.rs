//! Scores splits while rows move to the left side one at a time.

use std::marker::PhantomData;

use super::classes::{ClassTerm, unsplit_terms};
use super::formula::{Formula, Score, Sums};
use super::node_sums::NodeSums;
use super::weights::GridWeights;
use crate::support::memory::prefetch;
use crate::support::sort::position;
use crate::train::rows::Samples;

/// How many rows ahead a sweep prefetches. Further would evict the lines before their use; nearer would not hide
/// the wait for memory. The nearer distance is for data whose address is only known from the farther one's.
const PREFETCH_LATER: usize = 16;
const PREFETCH_SOON: usize = 4;

/// A split of a node's rows that moves. Rows are named by their positions in the node.
pub(crate) trait Cursor {
    /// Moves all rows to the right. A new cursor must be rewound, or sought, before any other use.
    fn rewind(&mut self);
    /// Moves a row from the right to the left.
    fn push(&mut self, row: usize);
    /// Starts loading what is needed to push two rows: one soon, and one later.
    fn prefetch(&self, soon: usize, later: usize);
    /// Scores the current split.
    fn score(&self) -> Score<f64>;
    /// What the left and the right would predict, for monotonic constraints.
    fn predictions(&self) -> [f64; 2];

    /// Prefetches for the rows that follow `index` in a list of `(rank, position)` pairs.
    #[inline(always)]
    fn look_ahead(&self, pairs: &[u64], index: usize) {
        if let Some(&later) = pairs.get(index + PREFETCH_LATER) {
            self.prefetch(position(pairs[index + PREFETCH_SOON]), position(later));
        }
    }
}

/// A cursor that can jump to any sums, as the Bound kernel does at the start of a bucket.
pub(crate) trait SeekableCursor<'a>: Cursor {
    /// A cursor over an open node, which keeps its sums in `buffer`.
    fn new(node: &'a NodeSums, samples: Samples<'a>, buffer: &'a mut Vec<f64>) -> Self;
    /// Sets the left side's sum in each channel.
    fn seek(&mut self, sum_of_channel: impl Fn(usize) -> f64);
}

/// The cursor for numbers, which applies the formula afresh to each split.
pub(crate) struct SumCursor<'a, F> {
    node: &'a NodeSums,
    /// The rows' amounts in the first two channels: the weight and the first output.
    amounts: [&'a [f64]; 2],
    /// The left side's sums in those, kept apart so that they stay in registers.
    first_sums: [f64; 2],
    /// Its sums in the other outputs.
    other_sums: &'a mut [f64],
    formula: PhantomData<F>,
}

impl<F> Sums<f64> for &SumCursor<'_, F> {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        2 + self.other_sums.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64 {
        // Constant indices keep `first_sums` out of memory.
        match channel {
            0 => self.first_sums[0],
            1 => self.first_sums[1],
            _ => self.other_sums[channel - 2],
        }
    }
}

impl<F: Formula> Cursor for SumCursor<'_, F> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.seek(|_| 0.0);
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        self.first_sums =
            [self.first_sums[0] + self.amounts[0][row], self.first_sums[1] + self.amounts[1][row]];
        self.other_sums
            .iter_mut()
            .zip(2..)
            .for_each(|(sum, channel)| *sum += self.node.amounts(channel)[row]);
    }

    #[inline(always)]
    fn prefetch(&self, _soon: usize, later: usize) {
        self.amounts.iter().for_each(|amounts| prefetch(amounts.as_ptr().wrapping_add(later)));
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        if self.other_sums.is_empty() {
            F::score(self.node, &self.first_sums[..])
        } else {
            F::score(self.node, self)
        }
    }

    #[inline(always)]
    fn predictions(&self) -> [f64; 2] {
        self.node.predictions(self.first_sums[0], &self.first_sums)
    }
}

impl<'a, F: Formula> SeekableCursor<'a> for SumCursor<'a, F> {
    #[inline(always)]
    fn new(node: &'a NodeSums, _: Samples<'a>, buffer: &'a mut Vec<f64>) -> Self {
        buffer.resize(node.n_outputs - 1, 0.0);
        Self {
            node,
            amounts: [node.amounts(0), node.amounts(1)],
            first_sums: [0.0; 2],
            other_sums: buffer,
            formula: PhantomData,
        }
    }

    #[inline(always)]
    fn seek(&mut self, sum_of_channel: impl Fn(usize) -> f64) {
        self.first_sums = [sum_of_channel(0), sum_of_channel(1)];
        self.other_sums.iter_mut().zip(2..).for_each(|(sum, channel)| *sum = sum_of_channel(channel));
    }
}

/// The cursor for classes. It replaces only the terms of the class that moved, so a row costs the same however
/// many classes there are.
pub(crate) struct TermCursor<'a, T> {
    node: &'a NodeSums,
    samples: Samples<'a>,
    weights: GridWeights<'a>,
    /// The rows' classes in the first output.
    classes: &'a [u32],
    /// The left side's weight in each channel.
    left_sums: &'a mut [f64],
    left_weight: f64,
    left_terms: f64,
    right_terms: f64,
    term: PhantomData<T>,
}

impl<T: ClassTerm> TermCursor<'_, T> {
    /// Moves some weight of one class to the left.
    #[inline(always)]
    fn move_weight(&mut self, class: u32, weight: f64) {
        let node = self.node;
        let channel = node.channel_of_class[class as usize] as usize;
        let left = self.left_sums[channel];
        let right = node.totals[channel] - left;
        self.left_terms += T::term(node, left + weight) - T::term(node, left);
        self.right_terms += T::term(node, right - weight) - T::term(node, right);
        self.left_sums[channel] = left + weight;
    }
}

impl<T: ClassTerm> Cursor for TermCursor<'_, T> {
    #[inline(always)]
    fn rewind(&mut self) {
        self.left_sums.fill(0.0);
        self.left_weight = 0.0;
        self.left_terms = 0.0;
        self.right_terms = unsplit_terms::<T>(self.node);
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        let weight = self.weights.get(row);
        self.left_weight += weight;
        self.move_weight(self.classes[row], weight);
        for output in 1..self.node.n_outputs {
            self.move_weight(self.samples.classes(output)[row], weight);
        }
    }

    #[inline(always)]
    fn prefetch(&self, _soon: usize, later: usize) {
        prefetch(self.classes.as_ptr().wrapping_add(later));
        match self.weights {
            GridWeights::Counts(counts) => prefetch(counts.as_ptr().wrapping_add(later)),
            GridWeights::Scaled(weights) => prefetch(weights.as_ptr().wrapping_add(later)),
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        let gain = T::gain(self.node, self.left_weight, self.left_terms, self.right_terms);
        Score { left_weight: self.left_weight, gain }
    }

    #[inline(always)]
    fn predictions(&self) -> [f64; 2] {
        self.node.predictions(self.left_weight, self.left_sums)
    }
}

impl<'a, T: ClassTerm> SeekableCursor<'a> for TermCursor<'a, T> {
    #[inline(always)]
    fn new(node: &'a NodeSums, samples: Samples<'a>, buffer: &'a mut Vec<f64>) -> Self {
        buffer.resize(node.totals.len(), 0.0);
        Self {
            node,
            samples,
            weights: node.weights(samples),
            classes: samples.classes(0),
            left_sums: buffer,
            left_weight: 0.0,
            left_terms: 0.0,
            right_terms: 0.0,
            term: PhantomData,
        }
    }

    #[inline(always)]
    fn seek(&mut self, sum_of_channel: impl Fn(usize) -> f64) {
        self.left_weight = 0.0;
        self.left_terms = 0.0;
        self.right_terms = 0.0;
        for (channel, (left, total)) in self.left_sums.iter_mut().zip(&self.node.totals).enumerate() {
            *left = sum_of_channel(channel);
            self.left_weight += *left;
            self.left_terms += T::term(self.node, *left);
            self.right_terms += T::term(self.node, total - *left);
        }
        self.left_weight /= self.node.n_outputs as f64;
    }
}
