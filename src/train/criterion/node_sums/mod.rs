//! A node's rows as amounts that add up exactly.
//!
//! With classes, there is a channel for each class in the node, and a row adds its weight to one for each
//! output. With numbers, the channels are the weight and each output's weighted sum. Bounds also need a row's
//! *spread*: a weighted square, or a deviance.

mod open;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::numbers;
use crate::data::Outputs;
use crate::support::real::{Real, to_integer, to_integers};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// Weights that are not whole counts are scaled to about this sum, and rounded.
const SCALED_WEIGHT: f64 = (1u64 << 50) as f64;

#[derive(Debug, Clone)]
pub(crate) struct NodeSums {
    pub criterion: Criterion,
    pub n_outputs: usize,
    pub n_rows: usize,
    /// The node's weight in the ledger's units.
    pub weight: f64,
    /// NodeSums units for each unit of the tree's weight.
    pub weight_scale: f64,
    /// Whether the rows' weights are their counts, unscaled.
    pub is_whole: bool,
    /// The node's sum in each channel.
    pub totals: Vec<f64>,
    /// The rows' amounts in each channel of numbers, or with classes their weights unless those are whole.
    /// Each plane is filled up with zeros to whole vectors.
    planes: Vec<[f64; 8]>,
    /// The model's channel for each of the node's class channels.
    pub present: Vec<u32>,
    class_counts: Vec<u64>,
    class_tallies: Vec<[u64; 4]>,
    /// And the reverse.
    pub class_channels: Vec<u32>,
    /// The lowest and highest number of each output. Under absolute error, wild targets lie beyond these.
    ranges: Vec<[f64; 2]>,
    /// Scratch space for finding those.
    distances: Vec<f64>,
    /// An amount `z` of the first output stands for `origin + z * step`. With classes, `step` scales terms.
    pub(super) origin: f64,
    pub(super) step: f64,
    /// A formula's value for the unsplit node.
    pub(super) baseline: f64,
    /// A gain times this is the fall in impurity times the tree's weight.
    pub gain_unit: f64,
    /// More than rounding can move a gain or a bound.
    pub tolerance: f64,
    /// No sum of spreads exceeds this.
    pub most_spread: f64,
}

impl NodeSums {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let classes = if criterion.is_for_classes() { outputs.channels() } else { 0 };
        Self {
            criterion,
            n_outputs: outputs.count(),
            n_rows: 0,
            weight: 0.0,
            weight_scale: 1.0,
            is_whole: true,
            totals: Vec::new(),
            planes: Vec::new(),
            present: vec![0; classes + 1],
            class_counts: vec![0; classes],
            class_tallies: vec![[0; 4]; classes],
            class_channels: vec![0; classes],
            ranges: vec![[0.0; 2]; outputs.count()],
            distances: Vec::new(),
            origin: 0.0,
            step: 0.0,
            baseline: 0.0,
            gain_unit: 0.0,
            tolerance: 0.0,
            most_spread: 0.0,
        }
    }

    /// Gives `visit` the spreads of each eight rows in this range of vectors, times the scale, as whole numbers.
    #[inline(always)]
    pub fn spreads<S: Simd>(&self, simd: S, vectors: Range<usize>, mut visit: impl FnMut(usize, u64x8<S>)) {
        let (scale, zero, stride) = (self.spread_scale(), f64x8::splat(simd, 0.0), self.n_rows.div_ceil(8));
        for index in vectors {
            let (weight, mut spread) = (f64x8::load_array_ref(simd, &self.planes[index]), zero);
            for (channel, &total) in (1..).zip(&self.totals[1..]) {
                let amount = f64x8::load_array_ref(simd, &self.planes[channel * stride + index]);
                if self.criterion != Criterion::Poisson {
                    spread += amount * amount / weight;
                } else if total > 0.0 {
                    let mean = total / self.weight;
                    spread += numbers::likelihood(amount, weight, mean) - amount + weight * mean;
                }
            }
            visit(index, to_integers((spread * scale).larger(zero)));
        }
    }

    /// The node's impurity, in the units of a gain.
    #[inline(always)]
    pub fn impurity<S: Simd>(&self, simd: S) -> f64 {
        let of_means = match self.criterion {
            Criterion::Gini => return self.weight * self.n_outputs as f64 * self.step - self.baseline,
            Criterion::Entropy | Criterion::GainRatio => return -self.baseline,
            Criterion::Poisson => 0.0,
            _ => self.totals[1..].iter().map(|total| total * (total / self.weight)).sum(),
        };
        let mut total = u64x8::splat(simd, 0);
        self.spreads(
            simd,
            0..self.n_rows.div_ceil(8),
            #[inline(always)]
            |_, spreads| total += spreads,
        );
        total.reduce_sum() as f64 / self.spread_scale() - of_means
    }

    /// The gain of giving each of some groups of rows its own leaf, if that follows from `squares`: the sum of
    /// each group's first number or first class, squared and divided by the group's weight.
    #[inline]
    pub fn gain_of_groups(&self, squares: f64) -> Option<f64> {
        match (self.criterion, self.totals.as_slice()) {
            (Criterion::Gini, [first, _]) => {
                Some(2.0 * self.step * (squares * (1.0 + 1e-9) - first * first / self.weight))
            }
            (Criterion::SquaredError, [weight, sum]) => Some(squares * (1.0 + 1e-9) - sum * sum / weight),
            _ => None,
        }
    }

    /// Under Gini impurity or squared error, the gain for each unit of a channel's squared sum over its weight.
    pub fn gain_per_square(&self) -> f64 {
        if self.has_classes() { self.step } else { 1.0 }
    }

    /// A bound on the gain of any one split. With many classes it is well under the Gini impurity.
    pub fn most_gain_of_one_split(&self) -> f64 {
        if self.criterion != Criterion::Gini {
            return f64::INFINITY;
        }
        let commonest = self.totals.iter().fold(0.0, |most, &total| total.larger(most));
        commonest * self.n_outputs as f64 * self.step
    }

    /// The variance of the rows' weights, over the square of their mean.
    #[inline(always)]
    pub fn unevenness(&self, samples: Samples) -> f64 {
        let squares = match self.weights(samples) {
            Weights::Counts(counts) => {
                counts.iter().map(|&count| u64::from(count).pow(2)).sum::<u64>() as f64
            }
            Weights::Scaled(weights) => {
                weights.iter().map(|&w| u128::from(to_integer(w)).pow(2)).sum::<u128>() as f64
            }
        };
        (squares * self.n_rows as f64 / (self.weight * self.weight) - 1.0).larger(0.0)
    }

    /// Makes spreads as large as lets their sum stay exact.
    #[inline(always)]
    pub fn spread_scale(&self) -> f64 {
        SCALED_WEIGHT / self.most_spread
    }

    #[inline(always)]
    pub fn has_classes(&self) -> bool {
        self.criterion.is_for_classes()
    }

    /// The rows' amounts in one of the channels of numbers, eight at a time.
    #[inline(always)]
    pub fn vectors(&self, channel: usize) -> &[[f64; 8]] {
        &self.planes[channel * self.n_rows.div_ceil(8)..][..self.n_rows.div_ceil(8)]
    }

    /// The same, one by one.
    #[inline(always)]
    pub fn plane(&self, channel: usize) -> &[f64] {
        &self.vectors(channel).as_flattened()[..self.n_rows]
    }

    /// The rows' weights on the grid.
    #[inline(always)]
    pub fn weights<'a>(&'a self, samples: Samples<'a>) -> Weights<'a> {
        if self.is_whole { Weights::Counts(samples.counts()) } else { Weights::Scaled(self.plane(0)) }
    }

    /// Gives `add` each row, each channel that it adds to, and the amount.
    #[inline(always)]
    pub fn deposits(&self, samples: Samples, mut add: impl FnMut(usize, usize, f64)) {
        if self.has_classes() {
            let weights = self.weights(samples);
            for output in 0..self.n_outputs {
                for (row, &class) in samples.classes(output).iter().enumerate() {
                    add(row, self.class_channels[class as usize] as usize, weights.get(row));
                }
            }
        } else {
            for channel in 0..=self.n_outputs {
                self.plane(channel).iter().enumerate().for_each(|(row, &amount)| add(row, channel, amount));
            }
        }
    }

    /// What the two sides would predict, given the left's weight and sums: the first output, or class 1's share.
    pub(super) fn means(&self, weight: f64, left: &[f64]) -> [f64; 2] {
        let channel = if self.has_classes() { self.class_channels[1] as usize } else { 1 };
        let means = [left[channel] / weight, (self.totals[channel] - left[channel]) / (self.weight - weight)];
        if self.has_classes() { means } else { means.map(|z| self.origin + z * self.step) }
    }
}

/// The weights of a node's rows.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Weights<'a> {
    Counts(&'a [u32]),
    Scaled(&'a [f64]),
}

impl Weights<'_> {
    #[inline(always)]
    pub fn get(self, row: usize) -> f64 {
        match self {
            Self::Counts(counts) => counts[row].into(),
            Self::Scaled(weights) => weights[row],
        }
    }
}
