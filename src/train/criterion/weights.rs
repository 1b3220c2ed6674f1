//! Makes a node's weights integers: its rows' counts if those will do, and otherwise scaled and rounded weights.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8};

use super::node_sums::NodeSums;
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::scratch;
use crate::support::real::{Real, to_integer, to_real, widen};
use crate::train::rows::Samples;

/// The highest total count, over all outputs, that is used unscaled. Its square, 2^52, is still exact.
pub(crate) const MAX_EXACT_COUNT: f64 = (1u64 << 26) as f64;

/// Other weights are scaled to about this sum over all outputs. It leaves two bits below 2^52 for rounding up.
const SCALED_WEIGHT: f64 = (1u64 << 50) as f64;

/// The weights of a node's rows, in the node's units.
#[derive(Debug, Clone, Copy)]
pub(crate) enum GridWeights<'a> {
    Counts(&'a [u32]),
    Scaled(&'a [f64]),
}

impl GridWeights<'_> {
    #[inline(always)]
    pub fn get(self, position: usize) -> f64 {
        match self {
            Self::Counts(counts) => counts[position].into(),
            Self::Scaled(weights) => weights[position],
        }
    }
}

impl NodeSums {
    /// The rows' weights, in the node's units. Each is at least 1.
    #[inline(always)]
    pub fn weights<'a>(&'a self, samples: Samples<'a>) -> GridWeights<'a> {
        if self.weights_are_counts {
            GridWeights::Counts(samples.counts())
        } else {
            GridWeights::Scaled(self.amounts(0))
        }
    }

    /// The variance of the rows' weights, over the square of their mean.
    #[inline(always)]
    pub fn weight_unevenness(&self, samples: Samples) -> f64 {
        let squares = match self.weights(samples) {
            GridWeights::Counts(counts) => {
                counts.iter().map(|&count| u64::from(count).pow(2)).sum::<u64>() as f64
            }
            GridWeights::Scaled(weights) => {
                weights.iter().map(|&weight| u128::from(to_integer(weight)).pow(2)).sum::<u128>() as f64
            }
        };
        (squares * self.n_rows as f64 / (self.weight * self.weight) - 1.0).larger(0.0)
    }

    /// Sets `weight`, `weight_scale` and `weights_are_counts`. Scaled weights are written to the first plane.
    #[inline(always)]
    pub(super) fn open_weights<S: Simd>(&mut self, simd: S, samples: Samples, total_count: f64) {
        self.weight = total_count;
        self.weight_scale = 1.0;
        self.weights_are_counts =
            !samples.has_factors() && total_count * self.n_outputs as f64 <= MAX_EXACT_COUNT;
        if !self.weights_are_counts {
            kernel!(simd, self.scale_weights(simd, samples));
        }
    }

    #[inline(always)]
    fn scale_weights<S: Simd>(&mut self, simd: S, samples: Samples) {
        let padded = samples.padded();
        let zero = f64x8::splat(simd, 0.0);
        let plane = scratch(&mut self.planes, padded.len() / 8);
        let factors = padded.factors().as_chunks().0;
        let mut remaining = rows_remaining(simd, samples);
        let mut sum = zero;
        for (index, (weights, counts)) in plane.iter_mut().zip(padded.counts().as_chunks().0).enumerate() {
            let factors = f64x8::load_array_ref(simd, factors.get(index).unwrap_or(&[1.0; 8]));
            let counts = to_real(widen(u32x8::load_array_ref(simd, counts)));
            let unscaled = remaining.if_above(zero, counts * factors, zero);
            *weights = unscaled.to_array();
            sum += unscaled;
            remaining -= 8.0;
        }
        // This sum is rounded, so its lanes are added in an order that is the same on every CPU.
        self.weight_scale = SCALED_WEIGHT / self.n_outputs as f64 / sum.to_array().iter().sum::<f64>();

        sum = zero;
        for weights in plane {
            let unscaled = f64x8::load_array_ref(simd, weights);
            // Even the lightest row keeps a weight of 1, so that a side which has rows has weight.
            let rounded = (unscaled * self.weight_scale).round_to_integer().larger(zero.splat_like(1.0));
            let scaled = unscaled.if_above(zero, rounded, zero);
            *weights = scaled.to_array();
            sum += scaled;
        }
        self.weight = sum.reduce_sum();
    }
}

/// The number of rows from each lane of the first vector on. A loop subtracts 8 at each step, and the lanes that
/// are then above zero hold rows of the node rather than padding.
#[inline(always)]
pub(super) fn rows_remaining<S: Simd>(simd: S, samples: Samples) -> f64x8<S> {
    f64x8::load_array(simd, each(|lane| lane as f64)).out_of(samples.len() as f64)
}
