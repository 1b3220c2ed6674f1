//! Chooses a node's grid, and puts its rows and totals on it.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::{NodeSums, SCALED_WEIGHT};
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::real::{Real, to_integer, to_real, widen};
use crate::train::criterion::classes::ClassTerm;
use crate::train::criterion::{Entropy, Gini, numbers};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// The most whole counts in a node, over all outputs: squares of sums then stay exact.
const MAX_WEIGHT: f64 = (1u64 << 26) as f64;
/// Targets closer than this are alike: the steps of a grid between them would underflow.
const MIN_RANGE: f64 = 1e-280;
/// Under absolute error, a target is wild if it is this many times as far from the median as is usual. More would
/// leave the usual targets too few steps of the grid; fewer would flatten the tails of ordinary skewed data.
const WILD_DISTANCE: f64 = (1 << 16) as f64;

impl NodeSums {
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
            false => (two.numbers(output)[0] - two.numbers(output)[1]).abs() >= MIN_RANGE,
        })
    }

    /// Takes the node's weight from its total count. Unless `is_whole` then, also sets the rows' weights.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, samples: Samples, count: f64) {
        (self.weight, self.weight_scale) = (count, 1.0);
        self.is_whole = !samples.has_factors() && count * self.n_outputs as f64 <= MAX_WEIGHT;
        if !self.is_whole {
            kernel!(simd, self.scale_weights(simd, samples));
        }
    }

    #[inline(always)]
    fn scale_weights<S: Simd>(&mut self, simd: S, samples: Samples) {
        let (padded, zero) = (samples.padded(), f64x8::splat(simd, 0.0));
        let (plane, factors) = (scratch(&mut self.planes, padded.len() / 8), padded.factors().as_chunks().0);
        let (mut left, mut sum) = (rows_left(simd, samples), zero);
        for (index, (weights, counts)) in plane.iter_mut().zip(padded.counts().as_chunks().0).enumerate() {
            let factors = f64x8::load_array_ref(simd, factors.get(index).unwrap_or(&[1.0; 8]));
            let own =
                left.if_above(zero, to_real(widen(u32x8::load_array_ref(simd, counts))) * factors, zero);
            (*weights, sum, left) = (own.to_array(), sum + own, left - 8.0);
        }
        // This sum is rounded, so its lanes are added in an order that is the same on every CPU.
        self.weight_scale = SCALED_WEIGHT / self.n_outputs as f64 / sum.to_array().iter().sum::<f64>();
        sum = zero;
        for weights in plane {
            let own = f64x8::load_array_ref(simd, weights);
            let scaled = own.if_above(zero, (own * self.weight_scale).whole().larger(zero.like(1.0)), zero);
            (*weights, sum) = (scaled.to_array(), sum + scaled);
        }
        self.weight = sum.reduce_sum();
    }

    /// Sums the scaled weights by class.
    #[inline(always)]
    fn total_classes<S: Simd>(&mut self, simd: S, samples: Samples) {
        if let [first, second] = &mut self.totals[..] {
            let (mut sum, zero) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for (classes, weights) in samples.padded().classes(0).as_chunks().0.iter().zip(&self.planes) {
                let is_first =
                    widen(u32x8::load_array_ref(simd, classes)).simd_eq(u64::from(self.present[0]));
                sum += is_first.select(f64x8::load_array_ref(simd, weights), zero);
            }
            *first = sum.reduce_sum();
            *second = self.weight - *first;
            return;
        }
        // Four tallies in turn, or each row would wait for the last one of its class.
        for output in 0..self.n_outputs {
            for (row, (&class, &weight)) in
                samples.classes(output).iter().zip(self.planes.as_flattened()).enumerate()
            {
                self.class_tallies[class as usize][row % 4] += to_integer(weight);
            }
        }
        for (total, &class) in self.totals.iter_mut().zip(&self.present) {
            *total =
                std::mem::take(&mut self.class_tallies[class as usize]).iter().sum::<u64>() as i64 as f64;
        }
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
                    .select(u32x8::load_array_ref(simd, counts), u32x8::splat(simd, 0));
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
        self.weigh(simd, samples, count);
        if !self.is_whole {
            kernel!(simd, self.total_classes(simd, samples));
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
        let is_absolute = self.criterion == Criterion::AbsoluteError;
        let (mut widest, mut highest, mut count) = (0.0, 0.0, zero);
        let weights = &mut scratch(&mut self.planes, (1 + self.n_outputs) * stride)[..stride];
        for (output, range) in self.ranges.iter_mut().enumerate() {
            let (numbers, mut left) = (padded.numbers(output).as_chunks::<8>().0, rows_left(simd, samples));
            let (mut low, mut high) = (zero.like(numbers[0][0]), zero.like(numbers[0][0]));
            count = zero;
            for ((y, counts), weights) in numbers.iter().zip(padded.counts().as_chunks().0).zip(&mut *weights)
            {
                let y = left.if_above(zero, f64x8::load_array_ref(simd, y), zero.like(numbers[0][0]));
                let weight = left.if_above(zero, to_real(widen(u32x8::load_array_ref(simd, counts))), zero);
                (low, high, count, left) = (low.smaller(y), high.larger(y), count + weight, left - 8.0);
                *weights = weight.to_array();
            }
            *range = [low.reduce_min(), high.reduce_max()];
            if is_absolute {
                *range = tame_range(samples.numbers(output), *range, &mut self.distances);
            }
            widest = widest.larger(range[1] - range[0]);
            highest = highest.larger(range[1]);
        }
        if widest < MIN_RANGE {
            return false;
        }
        self.weigh(simd, samples, count.reduce_sum());
        // Measuring from the lowest target makes splits blind to the targets' offset.
        let is_poisson = self.criterion == Criterion::Poisson;
        let extent = if is_poisson { highest } else { widest };
        let reach = if self.is_whole { numbers::reach(self.weight) } else { 1.0 };
        let (scale, is_whole) = (reach / extent, self.is_whole);
        self.totals.clear();
        self.totals.push(self.weight);
        let (weights, rest) = self.planes.split_at_mut(stride);
        for output in 0..self.n_outputs {
            let [low, high] = self.ranges[output];
            let (origin, mut total) = (if is_poisson { 0.0 } else { low }, zero);
            let numbers = padded.numbers(output).as_chunks().0;
            for ((amounts, weights), y) in rest[output * stride..].iter_mut().zip(&*weights).zip(numbers) {
                let (weight, y) = (f64x8::load_array_ref(simd, weights), f64x8::load_array_ref(simd, y));
                let y = if is_absolute { y.larger(zero.like(low)).smaller(zero.like(high)) } else { y };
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
        (self.origin, self.step) = (if is_poisson { 0.0 } else { self.ranges[0][0] }, extent / reach);
        let is_squared = self.criterion == Criterion::SquaredError;
        self.gain_unit = if is_squared { self.step * self.step } else { self.step };
        self.baseline = 1.0 / self.weight;
        self.most_spread =
            self.weight * self.n_outputs as f64 * reach * if is_squared { reach } else { 64.0 };
        self.tolerance = 1e-13 * self.most_spread;
        true
    }
}

/// The range of the targets, cut short of any that are wild. One of those would stretch the grid until all the
/// others shared a step. Moving it nearer changes no gain, except where it is the median of its side.
#[inline(never)]
fn tame_range(targets: &[f64], [low, high]: [f64; 2], distances: &mut Vec<f64>) -> [f64; 2] {
    let lower_median =
        |values: &mut [f64]| *values.select_nth_unstable_by((values.len() - 1) / 2, f64::total_cmp).1;
    if targets.len() <= 2 || high - low < MIN_RANGE {
        return [low, high];
    }
    distances.clear();
    distances.extend_fallibly(targets.iter().copied());
    let median = lower_median(distances);
    distances.iter_mut().for_each(|target| *target = (*target - median).abs());
    distances.retain(|&distance| distance > 0.0);
    let reach = (WILD_DISTANCE * lower_median(distances)).max(MIN_RANGE);
    [low.max(median - reach), high.min(median + reach)]
}

/// The rows from each lane of the first vector on: above zero in the lanes that hold rows of the node.
#[inline(always)]
fn rows_left<S: Simd>(simd: S, samples: Samples) -> f64x8<S> {
    f64x8::load_array(simd, each(|lane| lane as f64)).out_of(samples.len() as f64)
}
