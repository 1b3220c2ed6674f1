//! A node's rows as amounts that add up exactly.
//!
//! With classes, there is a channel for each class in the node, and a row adds its weight to one for each
//! output. With numbers, the channels are the weight and each output's weighted sum. Bounds also need a row's
//! *spread*: a weighted square, or a deviance.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::classes::ClassTerm;
use super::{Entropy, Gini, Samples, numbers};
use crate::lanes::each;
use crate::memory::room;
use crate::real::{Real, to_integers, to_real, widen};
use crate::{Criterion, Outputs};

/// The most whole counts in a node, over all outputs: squares of sums then stay exact.
const MOST_WEIGHT: f64 = (1u64 << 26) as f64;
/// Other weights are scaled to about this sum, and rounded.
const SCALED_WEIGHT: f64 = (1u64 << 50) as f64;

/// Targets closer than this are alike: the steps of a grid between them would underflow.
const LEAST_RANGE: f64 = 1e-280;

#[derive(Debug, Clone)]
pub(crate) struct Ledger {
    pub criterion: Criterion,
    pub n_outputs: usize,
    pub n_rows: usize,
    /// The node's weight in the ledger's units.
    pub weight: f64,
    /// Ledger units for each unit of the tree's weight.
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
    /// The lowest number of each output.
    lowest: Vec<f64>,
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

impl Ledger {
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
            lowest: vec![0.0; outputs.count()],
            origin: 0.0,
            step: 0.0,
            baseline: 0.0,
            gain_unit: 0.0,
            tolerance: 0.0,
            most_spread: 0.0,
        }
    }

    /// Takes up a node. Returns `false`, leaving the ledger unusable, if its targets are all alike.
    #[inline(always)]
    pub fn open<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        self.n_rows = samples.len();
        if self.has_classes() { self.open_classes(simd, samples) } else { self.open_numbers(simd, samples) }
    }

    /// Whether [`open`](Self::open) would find that the targets of these two rows differ.
    #[inline(always)]
    pub fn tells_apart(&self, two: Samples) -> bool {
        (0..self.n_outputs).any(|output| match self.has_classes() {
            true => two.classes(output)[0] != two.classes(output)[1],
            false => (two.numbers(output)[0] - two.numbers(output)[1]).abs() >= LEAST_RANGE,
        })
    }

    /// Takes the node's weight from its total count. Unless `is_whole` then, also sets the rows' weights.
    #[inline(always)]
    fn weigh(&mut self, samples: Samples, count: f64) {
        (self.weight, self.weight_scale) = (count, 1.0);
        self.is_whole = !samples.has_factors() && count * self.n_outputs as f64 <= MOST_WEIGHT;
        if !self.is_whole {
            self.scale_weights(samples);
        }
    }

    fn scale_weights(&mut self, samples: Samples) {
        let plane = room(&mut self.planes, samples.len().div_ceil(8)).as_flattened_mut();
        let (weights, padding) = plane.split_at_mut(samples.len());
        weights.iter_mut().zip(samples.weights()).for_each(|(weight, own)| *weight = own);
        self.weight_scale = SCALED_WEIGHT / self.n_outputs as f64 / weights.iter().sum::<f64>();
        weights.iter_mut().for_each(|weight| *weight = (*weight * self.weight_scale).whole().larger(1.0));
        self.weight = weights.iter().sum();
        padding.fill(0.0);
    }

    #[inline(always)]
    fn open_classes<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        self.totals.clear();
        let count = if self.class_counts.len() == 2 && self.n_outputs == 1 {
            let (mut both, mut second) = (u64x8::splat(simd, 0), u64x8::splat(simd, 0));
            let (padded, mut index) = (samples.padded(), u32x8::load_array(simd, each(|lane| lane as u32)));
            for (counts, classes) in padded.counts().as_chunks().0.iter().zip(padded.classes(0).as_chunks().0)
            {
                let counts = index
                    .simd_lt(samples.len() as u32)
                    .select(u32x8::load_array_ref(simd, counts), index - index);
                both += widen(counts);
                second += widen(counts * u32x8::load_array_ref(simd, classes));
                index += 8;
            }
            let (both, second) = (both.reduce_sum() as i64 as f64, second.reduce_sum() as i64 as f64);
            if second == 0.0 || second == both {
                return false;
            }
            self.totals.extend([both - second, second]);
            (self.present[0], self.present[1], self.class_channels[0], self.class_channels[1]) = (0, 1, 0, 1);
            both
        } else {
            self.tally(samples)
        };
        if self.totals.len() == self.n_outputs {
            return false;
        }
        self.weigh(samples, count);
        if !self.is_whole {
            self.totals.fill(0.0);
            for output in 0..self.n_outputs {
                for (&class, weight) in samples.classes(output).iter().zip(self.planes.as_flattened()) {
                    self.totals[self.class_channels[class as usize] as usize] += weight;
                }
            }
        }
        if self.criterion == Criterion::Gini {
            Gini::prepare(self)
        } else {
            Entropy::prepare(self)
        }
        true
    }

    /// Gives a channel to each class that occurs, with its count as the total. Returns the node's count.
    #[inline(never)]
    fn tally(&mut self, samples: Samples) -> f64 {
        let (counts, present, mut found) = (&mut self.class_counts[..], &mut self.present[..], 0);
        if samples.len() > 4 * counts.len() {
            // Four tallies in turn, or each row would wait for the last one of its class.
            let tallies = &mut self.class_tallies[..];
            for output in 0..self.n_outputs {
                let (classes, times) =
                    (samples.classes(output).as_chunks::<4>(), samples.counts().as_chunks::<4>());
                for (classes, times) in classes.0.iter().zip(times.0) {
                    (0..4).for_each(|turn| tallies[classes[turn] as usize][turn] += u64::from(times[turn]));
                }
                classes
                    .1
                    .iter()
                    .zip(times.1)
                    .for_each(|(&class, &times)| tallies[class as usize][0] += u64::from(times));
            }
            for (class, (count, tallies)) in (0..).zip(counts.iter_mut().zip(tallies)) {
                (*count, present[found]) = (std::mem::take(tallies).iter().sum(), class);
                found += usize::from(*count > 0);
            }
        } else {
            for output in 0..self.n_outputs {
                for (&class, &times) in samples.classes(output).iter().zip(samples.counts()) {
                    present[found] = class;
                    found += usize::from(counts[class as usize] == 0);
                    counts[class as usize] += u64::from(times);
                }
            }
        }
        let (mut total, channels) = (0, &mut self.class_channels[..]);
        self.totals.extend(present[..found].iter().enumerate().map(|(channel, &class)| {
            let count = std::mem::take(&mut counts[class as usize]);
            (channels[class as usize], total) = (channel as u32, total + count);
            count as i64 as f64
        }));
        (if self.n_outputs == 1 { total } else { total / self.n_outputs as u64 }) as i64 as f64
    }

    #[inline(always)]
    fn open_numbers<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        let (padded, zero, stride) = (samples.padded(), f64x8::splat(simd, 0.0), samples.len().div_ceil(8));
        // Above zero in the lanes that hold rows of the node.
        let rows_left = f64x8::load_array(simd, each(|lane| lane as f64)).out_of(samples.len() as f64);
        let (mut widest, mut highest, mut count) = (0.0, 0.0, zero);
        let weights = &mut room(&mut self.planes, (1 + self.n_outputs) * stride)[..stride];
        for (output, lowest) in self.lowest.iter_mut().enumerate() {
            let (numbers, mut left) = (padded.numbers(output).as_chunks::<8>().0, rows_left);
            let (mut low, mut high) = (zero.like(numbers[0][0]), zero.like(numbers[0][0]));
            count = zero;
            for ((y, counts), weights) in numbers.iter().zip(padded.counts().as_chunks().0).zip(&mut *weights)
            {
                let y = left.if_above(zero, f64x8::load_array_ref(simd, y), zero.like(numbers[0][0]));
                let weight = left.if_above(zero, to_real(widen(u32x8::load_array_ref(simd, counts))), zero);
                (low, high, count, left) = (low.smaller(y), high.larger(y), count + weight, left - 8.0);
                *weights = weight.to_array();
            }
            let (low, high) = (low.reduce_min(), high.reduce_max());
            (*lowest, widest, highest) = (low, widest.larger(high - low), highest.larger(high));
        }
        if widest < LEAST_RANGE {
            return false;
        }
        self.weigh(samples, count.reduce_sum());
        // Measuring from the lowest target makes splits blind to the targets' offset.
        let is_poisson = self.criterion == Criterion::Poisson;
        let extent = if is_poisson { highest } else { widest };
        let reach = if self.is_whole { numbers::reach(self.weight) } else { 1.0 };
        let (scale, is_whole) = (reach / extent, self.is_whole);
        self.totals.clear();
        self.totals.push(self.weight);
        let (weights, rest) = self.planes.split_at_mut(stride);
        for output in 0..self.n_outputs {
            let (origin, mut total) = (if is_poisson { 0.0 } else { self.lowest[output] }, zero);
            let numbers = padded.numbers(output).as_chunks().0;
            for ((amounts, weights), y) in rest[output * stride..].iter_mut().zip(&*weights).zip(numbers) {
                let (weight, y) = (f64x8::load_array_ref(simd, weights), f64x8::load_array_ref(simd, y));
                let z = weight.if_above(zero, (y - origin) * scale, zero);
                // A whole weight must count exactly as that many copies of the row would.
                let mut amount = if is_whole { weight * z.whole() } else { (weight * z).whole() };
                if is_poisson {
                    amount = z.if_above(zero, amount.larger(zero.like(1.0)), amount);
                }
                (*amounts, total) = (amount.to_array(), total + amount);
            }
            self.totals.push(total.reduce_sum());
        }
        (self.origin, self.step) = (if is_poisson { 0.0 } else { self.lowest[0] }, extent / reach);
        let is_squared = self.criterion == Criterion::SquaredError;
        self.gain_unit = if is_squared { self.step * self.step } else { self.step };
        self.baseline = 1.0 / self.weight;
        self.most_spread =
            self.weight * self.n_outputs as f64 * reach * if is_squared { reach } else { 64.0 };
        self.tolerance = 1e-13 * self.most_spread;
        true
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

    /// About what the best subset of this many levels gains if they have nothing to do with the targets.
    ///
    /// Among `n` rows, `k` such levels explain `(k - 1) / (n - 1)` of the impurity. With many classes a split
    /// takes only one direction of `d`, but the best one, for which `k - 1` becomes `(√(k - 1) + √(d - 1))²`.
    pub fn chance_gain(&self, levels: usize, impurity: f64) -> f64 {
        let outputs = self.n_outputs as f64;
        let (one_direction, directions) = match self.criterion {
            Criterion::Gini => {
                let commonest = self.totals.iter().fold(0.0, |most, &total| total.larger(most));
                let most = impurity.smaller(commonest * outputs * self.step);
                (most, impurity / most)
            }
            Criterion::Entropy | Criterion::GainRatio => {
                (self.weight * outputs / self.gain_unit, self.totals.len() as f64 / outputs - 1.0)
            }
            _ => (impurity, 1.0),
        };
        let freedom = ((levels - 1) as f64).sqrt() + (directions - 1.0).larger(0.0).sqrt();
        (one_direction * (freedom * freedom / (self.n_rows - 1) as f64).smaller(1.0)).smaller(impurity)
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
