//! Keys a category's levels when their targets have several dimensions, so that no one mean orders them.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::LANES;
use super::levels::Level;
use super::limits::SplitLimits;
use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::support::rng::Rng;
use crate::train::criterion::{Formula, NodeSums, Sums};
use crate::train::rows::Samples;

/// Each step of the power iteration costs two passes over the rows, and a rough axis orders well enough.
const POWER_STEPS: usize = 3;

#[derive(Debug, Clone, Default)]
pub(super) struct Scratch {
    sums: Vec<f64>,
    subsets: Vec<[f64; LANES]>,
}

impl Scratch {
    /// Keys the levels of the best subset before the rest. `indices` has each row's level.
    #[inline(always)]
    pub fn enumerate<S: Simd, F: Formula>(
        &mut self,
        simd: S,
        levels: &mut [Level],
        indices: &[u32],
        (ledger, samples): (&NodeSums, Samples),
        gate: &SplitLimits,
    ) {
        // The last level stays on the right. Lanes hold the subsets of the first three, and the rest follow
        // a Gray code, so that one level changes side at each step.
        let (width, free) = (ledger.totals.len() + 1, levels.len() - 1);
        let (sums, left) = (scratch(&mut self.sums, levels.len() * width), scratch(&mut self.subsets, width));
        sums.fill(0.0);
        ledger.deposits(samples, |row, channel, amount| {
            sums[indices[row] as usize * width + channel] += amount
        });
        indices.iter().for_each(|&index| sums[index as usize * width + width - 1] += 1.0);
        left.fill([0.0; LANES]);
        for level in 0..free.min(3) {
            shift(
                left,
                &sums[level * width..],
                f64x8::load_array(simd, each(|lane| (lane >> level & 1) as f64)),
            );
        }
        let (mut best, mut best_subset, mut upper) = (f64::NEG_INFINITY, 0, 0);
        for step in 0..1usize << free.saturating_sub(3) {
            if step > 0 {
                let level = 3 + step.trailing_zeros() as usize;
                upper ^= 1 << level;
                shift(
                    left,
                    &sums[level * width..],
                    f64x8::splat(simd, if upper >> level & 1 == 1 { 1.0 } else { -1.0 }),
                );
            }
            let score = F::score(ledger, Subsets(simd, &left[..width - 1]));
            let gains = gate.admit(score, f64x8::load_array(simd, left[width - 1]));
            if gains.simd_gt(best).any_true() {
                best = gains.reduce_max();
                best_subset = upper | gains.simd_eq(best).to_bitmask().trailing_zeros() as usize;
            }
        }
        levels
            .iter_mut()
            .enumerate()
            .for_each(|(index, level)| level.key = (!best_subset >> index & 1) as f64);
    }

    /// Keys the levels by their mean targets' projection on the axis along which those differ most.
    pub fn project(
        &mut self,
        levels: &mut [Level],
        indices: &[u32],
        (ledger, samples): (&NodeSums, Samples),
    ) {
        let axis = scratch(&mut self.sums, ledger.totals.len());
        for (channel, part) in axis.iter_mut().enumerate() {
            // A node numbers its classes as it meets them, and the order of the rows must not matter.
            *part =
                Rng::new(if ledger.has_classes() { ledger.present[channel].into() } else { channel as u64 })
                    .uniform();
        }
        for step in 0..=POWER_STEPS {
            if !ledger.has_classes() {
                axis[0] = 0.0;
            }
            let mean = axis.iter().zip(&ledger.totals).map(|(part, total)| part * total).sum::<f64>()
                / ledger.weight;
            levels.iter_mut().for_each(|level| level.key = 0.0);
            ledger.deposits(samples, |row, channel, amount| {
                levels[indices[row] as usize].key += axis[channel] * amount
            });
            levels.iter_mut().for_each(|level| level.key = level.key / level.weight - mean);
            let size = levels.iter().fold(f64::MIN_POSITIVE, |size, level| level.key.abs().max(size));
            if step == POWER_STEPS {
                return levels.iter_mut().for_each(|level| level.key += size);
            }
            axis.fill(0.0);
            levels.iter_mut().for_each(|level| level.key /= size);
            ledger.deposits(samples, |row, channel, amount| {
                axis[channel] += levels[indices[row] as usize].key * amount
            });
        }
    }
}

/// Adds a level's sums to each lane's, this many times.
#[inline(always)]
fn shift<S: Simd>(left: &mut [[f64; LANES]], sums: &[f64], times: f64x8<S>) {
    for (left, &sum) in left.iter_mut().zip(sums) {
        *left = (f64x8::load_array(times.simd, *left) + times * sum).to_array();
    }
}

/// The sums of eight subsets of levels, by channel.
#[derive(Clone, Copy)]
struct Subsets<'a, S>(S, &'a [[f64; LANES]]);

impl<S: Simd> Sums<f64x8<S>> for Subsets<'_, S> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.1.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        f64x8::load_array(self.0, self.1[channel])
    }
}
