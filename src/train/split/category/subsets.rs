//! Gives a category's levels their keys when ordering them by one mean would not find the best subset.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::levels::NodeLevels;
use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::support::rng::Rng;
use crate::train::criterion::{Formula, NodeSums, Sums};
use crate::train::rows::Samples;
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::LANES;

/// Each step of the power iteration costs two passes over the rows, and a rough axis orders well enough.
const POWER_STEPS: usize = 3;

/// The eight lanes hold every subset of this many levels.
const LEVELS_IN_LANES: usize = LANES.ilog2() as usize;

/// The buffers for ordering levels. Both methods need the levels' rows to have been indexed.
#[derive(Debug, Clone, Default)]
pub(super) struct LevelKeys {
    /// Each level's sum in every channel, and then its number of rows.
    level_sums: Vec<f64>,
    /// The same sums for the left side of one subset in each lane.
    left_sums: Vec<[f64; LANES]>,
    /// The principal axis, by channel.
    axis: Vec<f64>,
    /// Scratch space for the inverse of an order.
    pub place_of_level: Vec<u32>,
}

impl LevelKeys {
    /// Scores every subset, and gives the key 0 to the levels of the best, and 1 to the rest.
    #[inline(always)]
    pub fn by_best_subset<S: Simd, F: Formula>(
        &mut self,
        simd: S,
        levels: &mut NodeLevels,
        node: &NodeSearch,
        samples: Samples,
    ) {
        let level_of_row = &levels.level_of_row[..];
        let n_channels = node.sums.totals.len();
        let width = n_channels + 1;
        let level_sums = scratch(&mut self.level_sums, levels.len() * width);
        level_sums.fill(0.0);
        node.sums.for_each_amount(samples, |row, channel, amount| {
            level_sums[level_of_row[row] as usize * width + channel] += amount
        });
        level_of_row.iter().for_each(|&level| level_sums[level as usize * width + n_channels] += 1.0);

        // The last level stays on the right. The lanes hold the subsets of the first three, and the other levels
        // follow a Gray code, so that one of them changes side at each step. A subset has a bit for each level.
        let n_free = levels.len() - 1;
        let left = scratch(&mut self.left_sums, width);
        left.fill([0.0; LANES]);
        for level in 0..n_free.min(LEVELS_IN_LANES) {
            let is_left = f64x8::load_array(simd, each(|lane| (lane >> level & 1) as f64));
            add_level(left, &level_sums[level * width..], is_left);
        }
        let mut best_gain = f64::NEG_INFINITY;
        let mut best_subset = 0;
        let mut subset = 0;
        for step in 0..1usize << n_free.saturating_sub(LEVELS_IN_LANES) {
            if step > 0 {
                let level = LEVELS_IN_LANES + step.trailing_zeros() as usize;
                subset ^= 1 << level;
                let sign = if subset >> level & 1 == 1 { 1.0 } else { -1.0 };
                add_level(left, &level_sums[level * width..], f64x8::splat(simd, sign));
            }
            let score = F::score(&node.sums, SubsetSums { simd, by_channel: &left[..n_channels] });
            let gains = node.limits.allowed_gain(score, f64x8::load_array(simd, left[n_channels]));
            if gains.simd_gt(best_gain).any_true() {
                best_gain = gains.reduce_max();
                best_subset = subset | gains.simd_eq(best_gain).to_bitmask().trailing_zeros() as usize;
            }
        }
        for (index, level) in levels.present.iter_mut().enumerate() {
            level.key = (!best_subset >> index & 1) as f64;
        }
    }

    /// Keys the levels by the projection of their mean targets on the axis along which those differ most. The axis
    /// is found by power iteration, from a fixed random start.
    pub fn by_principal_component(&mut self, levels: &mut NodeLevels, node: &NodeSums, samples: Samples) {
        let level_of_row = &levels.level_of_row[..];
        let levels = &mut levels.present[..];
        let axis = scratch(&mut self.axis, node.totals.len());
        for (channel, component) in axis.iter_mut().enumerate() {
            // A node numbers its classes as it meets them, but the order of the rows must not matter.
            let key = if node.has_classes() { node.class_of_channel[channel].into() } else { channel as u64 };
            *component = Rng::new(key).uniform();
        }
        for step in 0..=POWER_STEPS {
            if !node.has_classes() {
                // The first channel is the weight, not a target.
                axis[0] = 0.0;
            }
            let mean = axis.iter().zip(&node.totals).map(|(component, total)| component * total).sum::<f64>()
                / node.weight;
            levels.iter_mut().for_each(|level| level.key = 0.0);
            node.for_each_amount(samples, |row, channel, amount| {
                levels[level_of_row[row] as usize].key += axis[channel] * amount
            });
            levels.iter_mut().for_each(|level| level.key = level.key / level.weight - mean);
            let largest =
                levels.iter().fold(f64::MIN_POSITIVE, |largest, level| level.key.abs().max(largest));
            if step == POWER_STEPS {
                // Keys must not be negative.
                return levels.iter_mut().for_each(|level| level.key += largest);
            }
            axis.fill(0.0);
            levels.iter_mut().for_each(|level| level.key /= largest);
            node.for_each_amount(samples, |row, channel, amount| {
                axis[channel] += levels[level_of_row[row] as usize].key * amount
            });
        }
    }
}

/// Adds a level's sums to each lane's, this many times.
#[inline(always)]
fn add_level<S: Simd>(left: &mut [[f64; LANES]], level_sums: &[f64], times: f64x8<S>) {
    for (left, &sum) in left.iter_mut().zip(level_sums) {
        *left = (f64x8::load_array(times.simd, *left) + times * sum).to_array();
    }
}

/// The sums of eight subsets of levels.
#[derive(Clone, Copy)]
struct SubsetSums<'a, S> {
    simd: S,
    by_channel: &'a [[f64; LANES]],
}

impl<S: Simd> Sums<f64x8<S>> for SubsetSums<'_, S> {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        self.by_channel.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        f64x8::load_array(self.simd, self.by_channel[channel])
    }
}
