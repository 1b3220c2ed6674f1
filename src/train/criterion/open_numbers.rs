//! Opens a node whose targets are numbers: chooses a grid across their range, and puts each row on it.
//!
//! The targets `10, 10.5, 12`, on a grid of 720,720 steps, become `0, 180180, 720720`. A row's amount is its grid
//! point times its weight. The real grid has from about 2^25 to 2^36 steps.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8};

use super::node_sums::NodeSums;
use super::weights::rows_remaining;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::real::{Real, to_real, widen};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// Under absolute error, a target is an extreme outlier if it is this many times as far from the median as is
/// usual. More would leave the usual targets too few steps of the grid; fewer would flatten the tails of ordinary
/// skewed data.
const OUTLIER_DISTANCE: f64 = (1 << 16) as f64;

/// Poisson spreads sum to at most the targets' sum times the logarithm of the node's weight. That weight is at most
/// 2^50, whose logarithm is 35.
const MAX_LOG_WEIGHT: f64 = 64.0;

/// The tolerance, as a share of `max_spread`. It is `900 u`, where `u = 2^-53` is the error of one rounding.
///
/// Under squared error, a contrast is off by at most `3 u` of its highest possible value. That moves a gain by at
/// most `3 u × max_spread`, and the root of a gain by at most `3 u × sqrt(max_spread)`, so the root in the bound does
/// not magnify it. The bucket's error is a difference, but its spreads are rounded up by at least `12 u × max_spread`
/// for each row, which outweighs the cancellation. The bound's other steps add a few `u` each.
///
/// Under Poisson deviance, the terms of a gain or a bound have sizes that sum to about `max_spread` at most. Each has
/// the logarithm's relative error of `9 u`, and a few roundings more.
const ROUNDING: f64 = 1e-13;

impl NodeSums {
    /// Targets that are closer than this count as equal, since the steps of a grid between them would underflow.
    pub(super) const MIN_RANGE: f64 = 1e-280;

    #[inline(always)]
    pub(super) fn open_numbers<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        let targets = self.measure_targets(simd, samples);
        if targets.widest_range < Self::MIN_RANGE {
            return false;
        }
        self.open_weights(simd, samples, targets.total_count);

        // Measuring from the lowest target makes splits blind to the targets' offset. Poisson deviance depends on
        // the offset, so its grid starts at zero. Scaled weights are large enough to carry the precision themselves.
        let is_poisson = self.criterion == Criterion::Poisson;
        let extent = if is_poisson { targets.highest } else { targets.widest_range };
        let n_steps = if self.weights_are_counts { grid_steps(self.weight) } else { 1.0 };
        self.put_on_grid(simd, samples, n_steps / extent);

        let is_squared = self.criterion == Criterion::SquaredError;
        self.grid_origin = if is_poisson { 0.0 } else { self.ranges[0][0] };
        self.grid_step = extent / n_steps;
        self.gain_unit = if is_squared { self.grid_step * self.grid_step } else { self.grid_step };
        self.inverse_weight = 1.0 / self.weight;
        let max_sum = self.weight * self.n_outputs as f64 * n_steps;
        self.max_spread = max_sum * if is_squared { n_steps } else { MAX_LOG_WEIGHT };
        self.tolerance = ROUNDING * self.max_spread;
        true
    }

    /// Sets `ranges`, and writes the rows' counts to the first plane.
    #[inline(always)]
    fn measure_targets<S: Simd>(&mut self, simd: S, samples: Samples) -> TargetExtent {
        let padded = samples.padded();
        let zero = f64x8::splat(simd, 0.0);
        let n_vectors = samples.len().div_ceil(8);
        let is_absolute = self.criterion == Criterion::AbsoluteError;
        let weights = &mut scratch(&mut self.planes, (1 + self.n_outputs) * n_vectors)[..n_vectors];
        let mut widest_range = 0.0;
        let mut highest = 0.0;
        let mut total_count = zero;
        for (output, range) in self.ranges.iter_mut().enumerate() {
            let targets = padded.numbers(output).as_chunks::<8>().0;
            let mut remaining = rows_remaining(simd, samples);
            // Padding takes the first row's target, which cannot widen the range.
            let first = zero.splat_like(targets[0][0]);
            let mut low = first;
            let mut high = first;
            total_count = zero;
            for ((y, counts), weights) in targets.iter().zip(padded.counts().as_chunks().0).zip(&mut *weights)
            {
                let y = remaining.if_above(zero, f64x8::load_array_ref(simd, y), first);
                let count =
                    remaining.if_above(zero, to_real(widen(u32x8::load_array_ref(simd, counts))), zero);
                low = low.smaller(y);
                high = high.larger(y);
                total_count += count;
                remaining -= 8.0;
                *weights = count.to_array();
            }
            *range = [low.reduce_min(), high.reduce_max()];
            if is_absolute {
                *range = range_without_outliers(samples.numbers(output), *range, &mut self.distances);
            }
            widest_range = widest_range.larger(range[1] - range[0]);
            highest = highest.larger(range[1]);
        }
        TargetExtent { widest_range, highest, total_count: total_count.reduce_sum() }
    }

    /// Writes each output's amounts to its plane, and sets `totals`. `scale` is the grid's steps per unit of target.
    #[inline(always)]
    fn put_on_grid<S: Simd>(&mut self, simd: S, samples: Samples, scale: f64) {
        let zero = f64x8::splat(simd, 0.0);
        let n_vectors = samples.len().div_ceil(8);
        let is_absolute = self.criterion == Criterion::AbsoluteError;
        let is_poisson = self.criterion == Criterion::Poisson;
        let weights_are_counts = self.weights_are_counts;
        self.totals.clear();
        self.totals.push(self.weight);
        let (weights, planes) = self.planes.split_at_mut(n_vectors);
        for output in 0..self.n_outputs {
            let [low, high] = self.ranges[output];
            let origin = if is_poisson { 0.0 } else { low };
            let targets = samples.padded().numbers(output).as_chunks().0;
            let mut total = zero;
            for ((amounts, weights), y) in planes[output * n_vectors..].iter_mut().zip(&*weights).zip(targets)
            {
                let weight = f64x8::load_array_ref(simd, weights);
                let y = f64x8::load_array_ref(simd, y);
                let y = if is_absolute {
                    y.larger(zero.splat_like(low)).smaller(zero.splat_like(high))
                } else {
                    y
                };
                let z = weight.if_above(zero, (y - origin) * scale, zero);
                // An integer weight must count exactly as that many copies of the row would.
                let mut amount = if weights_are_counts {
                    weight * z.round_to_integer()
                } else {
                    (weight * z).round_to_integer()
                };
                if is_poisson {
                    // A positive target must stay positive, or its side could be taken for a side of zeros.
                    amount = z.if_above(zero, amount.larger(zero.splat_like(1.0)), amount);
                }
                *amounts = amount.to_array();
                total += amount;
            }
            self.totals.push(total.reduce_sum());
        }
    }
}

/// What the choice of a grid depends on. All outputs share one step, so that their gains can be added.
struct TargetExtent {
    widest_range: f64,
    highest: f64,
    total_count: f64,
}

/// The number of grid steps across the targets' range, in a node whose counts sum to `weight`.
///
/// A histogram is fastest when a weight and a weighted sum share one 64-bit word, so the grid is as fine as that
/// allows, up to 2^36 steps. Beyond 17 bits of weight that would be too coarse. They then take two words, and the
/// grid is as fine as keeps their sums below 2^52.
#[inline(always)]
fn grid_steps(weight: f64) -> f64 {
    /// This is just under 2^20, and every integer up to 16 divides it. Small integer targets therefore land exactly
    /// on the grid, and equally good splits tie exactly.
    const HIGHLY_DIVISIBLE: f64 = 720_720.0;
    let weight_bits = (weight.to_bits() >> 52) as i64 - 1022;
    let grid_bits = if weight_bits <= 17 { (64 - 2 * weight_bits).min(36) } else { 52 - weight_bits };
    let power_of_two = f64::from_bits(((1023 + grid_bits - 20) as u64) << 52);
    HIGHLY_DIVISIBLE * power_of_two
}

/// The range of the targets, cut short of any extreme outliers. One of those would stretch the grid until all the
/// other targets shared a step. Moving it nearer changes no gain, except where it is the median of its side.
#[inline(never)]
fn range_without_outliers(targets: &[f64], range: [f64; 2], distances: &mut Vec<f64>) -> [f64; 2] {
    let [low, high] = range;
    if targets.len() <= 2 || high - low < NodeSums::MIN_RANGE {
        return range;
    }
    let lower_median =
        |values: &mut [f64]| *values.select_nth_unstable_by((values.len() - 1) / 2, f64::total_cmp).1;
    distances.clear();
    distances.extend_fallibly(targets.iter().copied());
    let median = lower_median(distances);
    distances.iter_mut().for_each(|target| *target = (*target - median).abs());
    distances.retain(|&distance| distance > 0.0);
    let max_distance = (OUTLIER_DISTANCE * lower_median(distances)).max(NodeSums::MIN_RANGE);
    [low.max(median - max_distance), high.min(median + max_distance)]
}
