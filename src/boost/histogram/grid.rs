//! Turns a tree's derivatives into integers, whose sums are exact in any order.
//!
//! Each tree has two grids. The *coarse* one is for the histograms. Its step is the smallest power of two with which
//! the absolute values of all the rows add up to less than 0.95 of a cell's range. Rounding adds at most half a step for
//! each unit of weight, which the rest of the range holds, so no sum over any rows can overflow. The *fine* grid has 51
//! bits, is summed only by node, and gives the leaves their values.
//!
//! | A weighted derivative in | Is |
//! |---|---|
//! | Stored units | The stored derivative times the row's multiple |
//! | The loss's own units | That times the derivatives' unit and the weights' unit |
//! | Coarse or fine steps | The stored amount times `coarse` or `fine` |

use std::ops::{Add, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, f64x8, u64x8};

use super::cell::{Cell, Sum};
use crate::boost::derivatives::Derivatives;
use crate::boost::objective::Objective;
use crate::boost::rows::{KeptRows, Weights};
use crate::support::memory::CollectFallibly;
use crate::support::real::{Real, TWO_52};

/// The share of a cell's range that the rows may fill before rounding. It is no power of two, so that sums which are
/// one do not fall on the edge between two steps.
const FILL: f64 = 0.95;
/// Cells are widened if an ordinary row would be less than this share of the sum, and so have only about 32 steps.
const MIN_NARROW_SHARE: f64 = 1.0 / (1 << 25) as f64;
/// What is ordinary is judged from about this many rows.
const JUDGED_ROWS: usize = 512;
/// Adding this to a float below 2^51 leaves the nearest integer in the low bits.
const ROUNDER: f64 = 1.5 * TWO_52;
const LANES: usize = 8;

/// Whether 32-bit sums would lose ordinary rows: because there are so many, or beside far larger weights or targets.
pub(super) fn needs_wide_sums(objective: &Objective, rows: &KeptRows) -> bool {
    let judged = || (0..rows.len).step_by(rows.len.div_ceil(JUDGED_ROWS));
    let quantile = |mut values: Vec<f64>, tenths: usize| {
        let index = values.len() * tenths / 10;
        (index < values.len()).then(|| *values.select_nth_unstable_by(index, f64::total_cmp).1)
    };
    let light = quantile(judged().map(|row| rows.weights.of(row)).collect_fallibly(), 1).unwrap_or(1.0);
    let has_outliers = |output: usize| {
        let y = &rows.targets[output];
        let median = quantile(judged().map(|row| y[row]).collect_fallibly(), 5).unwrap_or(0.0);
        let distances = judged().map(|row| (y[row] - median).abs()).filter(|&distance| distance > 0.0);
        let total = rows.mean(output, |y| (y - median).abs()) * rows.len as f64;
        quantile(distances.collect_fallibly(), 5).is_some_and(|usual| usual < MIN_NARROW_SHARE * total)
    };
    let follows_targets =
        objective.link != crate::ensemble::Link::Softmax && !objective.scores[0].formula.refits_leaves();
    light < MIN_NARROW_SHARE * rows.weights.total
        || (follows_targets && (0..rows.targets.len()).any(has_outliers))
}

/// Sums of some rows on the coarse grid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sums {
    pub hessian: i64,
    pub gradient: i64,
    pub rows: i64,
}

impl Sums {
    /// The sum of the gradients that these rows would have after a step of `value`.
    #[inline(always)]
    pub fn gradient_after(self, value: f64) -> f64 {
        self.gradient as f64 + value * self.hessian as f64
    }

    /// The sum of the Hessians, which can be divided by.
    #[inline(always)]
    pub fn curvature(self) -> f64 {
        (self.hessian as f64).max(f64::EPSILON)
    }
}

impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            hessian: self.hessian + other.hessian,
            gradient: self.gradient + other.gradient,
            rows: self.rows + other.rows,
        }
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            hessian: self.hessian - other.hessian,
            gradient: self.gradient - other.gradient,
            rows: self.rows - other.rows,
        }
    }
}

/// A node's sums on both grids.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub coarse: Sums,
    /// Indexed by the constants below.
    fine: [i64; 4],
}

const GRADIENT: usize = 0;
const HESSIAN: usize = 1;
const WEIGHT: usize = 2;
const SQUARED_GRADIENT: usize = 3;

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            coarse: self.coarse + other.coarse,
            fine: std::array::from_fn(|sum| self.fine[sum] + other.fine[sum]),
        }
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            coarse: self.coarse - other.coarse,
            fine: std::array::from_fn(|sum| self.fine[sum] - other.fine[sum]),
        }
    }
}

/// One tree's derivatives and its grids. Every thread reads it, so it shares no cache line with what changes.
#[derive(Clone, Copy)]
#[repr(align(128))]
pub(super) struct Grid<'a> {
    derivatives: &'a Derivatives<f32>,
    weights: &'a Weights,
    /// The coarse steps in a stored gradient of 1, and in a stored Hessian of 1.
    coarse: [f64; 2],
    /// The fine steps in 1 of each of a node's sums.
    fine: [f64; 4],
}

/// The largest power of two by which `size` stays within this many bits.
fn steps_in_one(size: f64, bits: i32) -> f64 {
    // The lower limit keeps every product far from overflowing when all the derivatives are zero.
    let most = FILL * f64::from(bits).power_of_two() / size.max(1e-60);
    f64::from_bits(most.to_bits() >> 52 << 52)
}

impl<'a> Grid<'a> {
    pub fn new<C: Cell>(derivatives: &'a Derivatives<f32>, weights: &'a Weights) -> Self {
        let [gradients, hessians] = derivatives.sizes;
        let hessians = if derivatives.has_hessians { hessians } else { weights.total };
        let coarse = |size| steps_in_one(size, C::Sum::SUM_BITS);
        Self {
            derivatives,
            weights,
            coarse: [coarse(gradients), if C::IS_COUNTED { coarse(hessians) } else { 1.0 }],
            fine: [gradients, hessians, weights.total, gradients * gradients]
                .map(|size| steps_in_one(size, <i64 as Sum>::SUM_BITS)),
        }
    }

    /// What a coarse step of the gradients, and one of the Hessians, stand for.
    fn coarse_units(&self) -> [f64; 2] {
        [0, 1].map(|order| self.derivatives.units[order] * self.weights.unit / self.coarse[order])
    }

    /// A sum of weighted Hessians in coarse steps.
    pub fn hessian_steps(&self, hessian: f64) -> f64 {
        hessian / self.coarse_units()[1]
    }

    /// The least sum of Hessians in a leaf, in coarse steps. It is scikit-learn's 1e-3, but shrinks with weights or
    /// Hessians that are small throughout, which would otherwise allow no split.
    pub fn min_hessian(&self, n_rows: usize) -> i64 {
        let mean_weight = self.weights.total / n_rows as f64 * self.weights.unit;
        let least = 1e-3 * mean_weight.min(1.0) * self.derivatives.units[1].min(1.0);
        (self.hessian_steps(least).ceil() as i64).max(1)
    }

    /// A gain in coarse steps, for each unit of this weight, in the loss's own units.
    pub fn gain_per_weight(&self, gain: f64, weight: f64) -> f64 {
        let [gradient, hessian] = self.coarse_units();
        gain * (gradient / hessian) * (gradient / weight)
    }

    fn sum(&self, totals: &Totals, which: usize) -> f64 {
        totals.fine[which] as f64 / self.fine[which]
    }

    /// A node's weight, which is never zero.
    pub fn weight(&self, totals: &Totals) -> f64 {
        let multiples = match self.weights.multiples {
            None => totals.coarse.rows as f64,
            Some(_) => self.sum(totals, WEIGHT).max(self.fine[WEIGHT].recip()),
        };
        multiples * self.weights.unit
    }

    /// A node's Newton step.
    pub fn step(&self, totals: &Totals, l2_regularization: f64) -> f64 {
        let [gradient_unit, hessian_unit] = self.derivatives.units;
        let hessian = if self.derivatives.has_hessians {
            self.sum(totals, HESSIAN) * hessian_unit
        } else {
            self.weight(totals) / self.weights.unit
        };
        let curvature = hessian + l2_regularization / self.weights.unit;
        if curvature > 0.0 { -self.sum(totals, GRADIENT) * gradient_unit / curvature + 0.0 } else { 0.0 }
    }

    /// The sum of the squares of a node's weighted gradients, in coarse steps.
    pub fn squared_gradients(&self, totals: &Totals) -> f64 {
        self.sum(totals, SQUARED_GRADIENT) * self.coarse[0] * self.coarse[0]
    }

    /// Writes the coarse Hessian and gradient of each of some rows, and returns their totals. `words` is padded to
    /// whole vectors. The rows must be in rising order.
    #[inline(always)]
    pub fn quantise<S: Simd, T: Sum>(
        &self,
        simd: S,
        rows: &[u32],
        words: &mut [[T; 2]],
        buffers: &mut Gathered,
    ) -> Totals {
        let mut totals = Totals::default();
        for (rows, words) in rows.chunks(GATHERED_ROWS).zip(words.chunks_mut(GATHERED_ROWS)) {
            let Derivatives { values, has_hessians, .. } = self.derivatives;
            let values = if *has_hessians {
                gather(values.as_chunks().0, rows, &mut buffers.pairs).as_flattened()
            } else {
                gather(values, rows, buffers.pairs.as_flattened_mut())
            };
            let multiples =
                self.weights.multiples.as_ref().map(|all| gather(all, rows, &mut buffers.weights));
            // Each case gets a loop of its own, in which the tests are constant.
            totals = totals
                + match (*has_hessians, multiples) {
                    (false, None) => self.round(simd, rows.len(), values, false, None, words),
                    (true, None) => self.round(simd, rows.len(), values, true, None, words),
                    _ => self.round(simd, rows.len(), values, *has_hessians, multiples, words),
                };
        }
        totals
    }

    #[inline(always)]
    fn round<S: Simd, T: Sum>(
        &self,
        simd: S,
        n_rows: usize,
        values: &[f32],
        has_hessians: bool,
        multiples: Option<&[f64]>,
        words: &mut [[T; 2]],
    ) -> Totals {
        let Self { coarse, fine, .. } = *self;
        let are_whole = self.weights.are_whole;
        let mut coarse_sums = [u64x8::splat(simd, 0); 2];
        let mut fine_sums = [u64x8::splat(simd, 0); 4];
        let vectors =
            values.chunks_exact(LANES << usize::from(has_hessians)).zip(words.chunks_exact_mut(LANES));
        for (vector, (values, words)) in vectors.enumerate() {
            let (gradients, curvatures) = if has_hessians {
                let (first, second) = f32x16::from_slice(simd, values).widen();
                first.deinterleave(second)
            } else {
                let (first, second) = f32x8::from_slice(simd, values).widen();
                (first.combine(second), f64x8::splat(simd, 1.0))
            };
            let weights = multiples.map(
                #[inline(always)]
                |all| f64x8::from_slice(simd, &all[vector * LANES..][..LANES]),
            );
            let gradient_steps = to_integers(weigh(gradients * coarse[0], weights, are_whole));
            let hessian_steps = to_integers(weigh(curvatures * coarse[1], weights, are_whole));
            T::store_words(hessian_steps, gradient_steps, words);
            coarse_sums[0] += gradient_steps;
            coarse_sums[1] += hessian_steps;

            let weighted = weigh(gradients, weights, false);
            fine_sums[GRADIENT] += to_integers(weighted * fine[GRADIENT]);
            fine_sums[SQUARED_GRADIENT] += to_integers(weighted * weighted * fine[SQUARED_GRADIENT]);
            if has_hessians {
                fine_sums[HESSIAN] += to_integers(weigh(curvatures, weights, false) * fine[HESSIAN]);
            }
            if let Some(weights) = weights {
                fine_sums[WEIGHT] += to_integers(weights * fine[WEIGHT]);
            }
        }
        let rows = n_rows as i64;
        // The padding has gradients and weights of zero, but where there are neither Hessians nor weights it counted.
        let is_uniform = !has_hessians && multiples.is_none();
        let hessian = if is_uniform { rows * coarse[1] as i64 } else { coarse_sums[1].reduce_sum() as i64 };
        let [a, b, c, d] = fine_sums;
        Totals {
            coarse: Sums { hessian, gradient: coarse_sums[0].reduce_sum() as i64, rows },
            fine: [
                a.reduce_sum() as i64,
                b.reduce_sum() as i64,
                c.reduce_sum() as i64,
                d.reduce_sum() as i64,
            ],
        }
    }
}

/// Multiplies by any weights. A whole weight is applied after rounding, which is just what repeating the row would do.
#[inline(always)]
fn weigh<S: Simd>(values: f64x8<S>, weights: Option<f64x8<S>>, are_whole: bool) -> f64x8<S> {
    match weights {
        Some(weights) if are_whole => values.round_to_integer() * weights,
        Some(weights) => values * weights,
        None => values,
    }
}

/// The nearest integers, in two's complement.
#[inline(always)]
fn to_integers<S: Simd>(values: f64x8<S>) -> u64x8<S> {
    (values + ROUNDER).bitcast::<u64x8<S>>() - ROUNDER.to_bits()
}

/// The rows that are gathered at a time, so that their values stay in the first-level cache.
const GATHERED_ROWS: usize = 512;

/// Buffers for the values of some rows.
pub(super) struct Gathered {
    pairs: [[f32; 2]; GATHERED_ROWS],
    weights: [f64; GATHERED_ROWS],
}

impl Default for Gathered {
    fn default() -> Self {
        Self { pairs: [[0.0; 2]; GATHERED_ROWS], weights: [0.0; GATHERED_ROWS] }
    }
}

/// The values of some rising rows, padded with zeros to whole vectors.
#[inline(always)]
fn gather<'a, T: Copy + Default>(all: &'a [T], rows: &[u32], buffer: &'a mut [T]) -> &'a [T] {
    let first = rows[0] as usize;
    let is_range = rows[rows.len() - 1] as usize - first + 1 == rows.len();
    if is_range && rows.len().is_multiple_of(LANES) {
        return &all[first..][..rows.len()];
    }
    let len = rows.len().next_multiple_of(LANES);
    let values = &mut buffer[..len];
    values[len - LANES..].fill(T::default());
    // Four rows to a turn of the loop leave fewer instructions between the reads, so that more of them overlap.
    let (quartets, rest) = rows.as_chunks::<4>();
    for (values, rows) in values.as_chunks_mut::<4>().0.iter_mut().zip(quartets) {
        values.iter_mut().zip(rows).for_each(|(value, &row)| *value = all[row as usize]);
    }
    values[4 * quartets.len()..].iter_mut().zip(rest).for_each(|(value, &row)| *value = all[row as usize]);
    values
}
