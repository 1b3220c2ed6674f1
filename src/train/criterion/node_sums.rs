//! A node's rows as integer *amounts*, which add up exactly in any order.
//!
//! Each row adds an amount to some of the node's *channels*, and a split is scored from the channels' sums on its left.
//!
//! - With classes, there is a channel for each class that occurs in the node. A row adds its weight to the channel
//!   of its class, once for each output.
//! - With numbers, channel 0 is the weight, and each output has a channel for its weighted sum. Targets are first
//!   rounded to a fine grid across the node's range. Leaves still predict from the true targets.
//!
//! Amounts are held in `f64`, and every sum of them is below 2^52. Weights and gains on this scale are said to be
//! *in the node's units*. `weights.rs`, `open_classes.rs` and `open_numbers.rs` choose the scale.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::numbers::log_likelihood_ratio;
use crate::data::Outputs;
use crate::support::real::{Real, to_integers};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// Spreads are scaled so that their sum is at most this. Rounding each of 2^31 rows up leaves it below 2^52.
const SCALED_SPREAD: f64 = (1u64 << 50) as f64;

/// Makes a sum of squares an overestimate. A sum of `n` positive terms is off by at most `n × 2^-53` of itself, so
/// this covers even the worst case for nine million groups.
const SQUARES_MARGIN: f64 = 1.0 + 1e-9;

/// The sums of the node that was last [opened](Self::open), and the buffers to open the next.
#[derive(Debug, Clone)]
pub(crate) struct NodeSums {
    pub criterion: Criterion,
    pub n_outputs: usize,
    pub n_rows: usize,
    /// The node's weight, in its own units.
    pub weight: f64,
    /// The node's units for each unit of the tree's weight.
    pub weight_scale: f64,
    /// Whether the rows' weights are their counts, unscaled.
    pub weights_are_counts: bool,
    /// The node's sum in each channel.
    pub totals: Vec<f64>,
    /// A gain times this is the fall in impurity, summed over the outputs, times the node's weight.
    pub gain_unit: f64,
    /// At least the most by which rounding can lift a computed gain above the computed bound on it. It is derived
    /// where each criterion sets it. A larger one would change no threshold, and only make the search slower.
    pub tolerance: f64,
    /// With numbers, the rows' amounts in each channel. With classes, their scaled weights, if those are needed.
    /// Each plane is padded with zeros to whole vectors.
    pub(super) planes: Vec<[f64; 8]>,

    // These are set only with classes.
    /// The model's channel for each of the node's. Entries after the last of `totals` mean nothing.
    pub class_of_channel: Vec<u32>,
    /// The reverse. Entries for classes that the node lacks mean nothing.
    pub channel_of_class: Vec<u32>,
    /// The factor by which each class's term is scaled before it is rounded.
    pub(super) term_scale: f64,
    /// The score of the unsplit node, which a split's score must exceed to have a gain.
    pub(super) unsplit_score: f64,
    /// Scratch space for counting each of the model's classes. Both are all zeros between nodes.
    pub(super) class_counts: Vec<u64>,
    pub(super) class_tallies: Vec<[u64; 4]>,

    // These are set only with numbers.
    /// Grid point `z` of the first output stands for the target `grid_origin + z * grid_step`.
    pub(super) grid_origin: f64,
    pub(super) grid_step: f64,
    /// `1 / weight`, which saves the formulas a division.
    pub(super) inverse_weight: f64,
    /// No sum of spreads exceeds this.
    pub(super) max_spread: f64,
    /// The lowest and highest target of each output. Under absolute error, extreme outliers lie beyond these.
    pub(super) ranges: Vec<[f64; 2]>,
    /// Scratch space for finding those outliers.
    pub(super) distances: Vec<f64>,
}

impl NodeSums {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let n_classes = if criterion.is_for_classes() { outputs.channels() } else { 0 };
        Self {
            criterion,
            n_outputs: outputs.count(),
            n_rows: 0,
            weight: 0.0,
            weight_scale: 1.0,
            weights_are_counts: true,
            totals: Vec::new(),
            gain_unit: 0.0,
            tolerance: 0.0,
            planes: Vec::new(),
            // Counting writes one entry past the last class that it keeps.
            class_of_channel: vec![0; n_classes + 1],
            channel_of_class: vec![0; n_classes],
            term_scale: 0.0,
            unsplit_score: 0.0,
            class_counts: vec![0; n_classes],
            class_tallies: vec![[0; 4]; n_classes],
            grid_origin: 0.0,
            grid_step: 0.0,
            inverse_weight: 0.0,
            max_spread: 0.0,
            ranges: vec![[0.0; 2]; outputs.count()],
            distances: Vec::new(),
        }
    }

    /// Takes up a node. Returns `false` if its targets are all alike, and then nothing else may be called.
    #[inline(always)]
    pub fn open<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        self.n_rows = samples.len();
        if self.has_classes() { self.open_classes(simd, samples) } else { self.open_numbers(simd, samples) }
    }

    /// What [`open`](Self::open) would return for a node of two rows, without opening it.
    #[inline(always)]
    pub fn do_two_targets_differ(&self, samples: Samples) -> bool {
        debug_assert_eq!(samples.len(), 2);
        (0..self.n_outputs).any(|output| {
            if self.has_classes() {
                samples.classes(output)[0] != samples.classes(output)[1]
            } else {
                (samples.numbers(output)[0] - samples.numbers(output)[1]).abs() >= Self::MIN_RANGE
            }
        })
    }

    #[inline(always)]
    pub fn has_classes(&self) -> bool {
        self.criterion.is_for_classes()
    }

    /// Converts a gain to the fall in impurity, averaged over the outputs, times the weight in the tree's units.
    #[inline(always)]
    pub fn improvement(&self, gain: f64) -> f64 {
        gain * self.gain_unit / (self.weight_scale * self.n_outputs as f64)
    }

    /// The rows' amounts in one of the channels of numbers, eight at a time.
    #[inline(always)]
    pub fn amount_vectors(&self, channel: usize) -> &[[f64; 8]] {
        debug_assert!(!self.has_classes() || (channel == 0 && !self.weights_are_counts));
        let n_vectors = self.n_rows.div_ceil(8);
        &self.planes[channel * n_vectors..][..n_vectors]
    }

    /// The same amounts, one by one.
    #[inline(always)]
    pub fn amounts(&self, channel: usize) -> &[f64] {
        &self.amount_vectors(channel).as_flattened()[..self.n_rows]
    }

    /// Calls `add(position, channel, amount)` for each row, and each channel that it adds to.
    #[inline(always)]
    pub fn for_each_amount(&self, samples: Samples, mut add: impl FnMut(usize, usize, f64)) {
        debug_assert_eq!(samples.len(), self.n_rows);
        if self.has_classes() {
            let weights = self.weights(samples);
            for output in 0..self.n_outputs {
                for (position, &class) in samples.classes(output).iter().enumerate() {
                    add(position, self.channel_of_class[class as usize] as usize, weights.get(position));
                }
            }
        } else {
            for channel in 0..=self.n_outputs {
                let amounts = self.amounts(channel).iter().enumerate();
                amounts.for_each(|(position, &amount)| add(position, channel, amount));
            }
        }
    }

    /// Calls `visit(index, spreads)` for each vector of eight rows in this range, with numeric targets.
    ///
    /// A row's *spread* is its weighted squared target or, under Poisson deviance, its deviance from the node's
    /// mean. Bounds need their sums. They come multiplied by [`spread_scale`](Self::spread_scale), and rounded to the
    /// nearest integer.
    #[inline(always)]
    pub fn for_each_spread<S: Simd>(
        &self,
        simd: S,
        vectors: Range<usize>,
        mut visit: impl FnMut(usize, u64x8<S>),
    ) {
        debug_assert!(!self.has_classes());
        let scale = self.spread_scale();
        let zero = f64x8::splat(simd, 0.0);
        let n_vectors = self.n_rows.div_ceil(8);
        for index in vectors {
            let weight = f64x8::load_array_ref(simd, &self.planes[index]);
            let mut spread = zero;
            for (channel, &total) in (1..).zip(&self.totals[1..]) {
                let amount = f64x8::load_array_ref(simd, &self.planes[channel * n_vectors + index]);
                if self.criterion != Criterion::Poisson {
                    spread += amount * amount / weight;
                } else if total > 0.0 {
                    let mean = total / self.weight;
                    spread += log_likelihood_ratio(amount, weight, mean) - amount + weight * mean;
                }
            }
            // Padding has no weight, which gives NaN. `larger` turns that into zero.
            visit(index, to_integers((spread * scale).larger(zero)));
        }
    }

    /// The factor that makes spreads as large as they can be while their sum stays exact.
    #[inline(always)]
    pub fn spread_scale(&self) -> f64 {
        SCALED_SPREAD / self.max_spread
    }

    /// The node's impurity, in the units of a gain. Under absolute error, [`Medians`](super::Medians) has it instead.
    ///
    /// With numbers, each row's spread is rounded by up to `2^-51 × max_spread`. The tolerance is sure to cover that
    /// only for about 200 rows. So `impurity + tolerance` can fall just short of the gain of a perfect split of a
    /// larger node. It is still the same number under every kernel and CPU, and no bound on a bucket rests on it.
    #[inline(always)]
    pub fn impurity<S: Simd>(&self, simd: S) -> f64 {
        debug_assert!(self.criterion != Criterion::AbsoluteError);
        let spread_of_means = match self.criterion {
            Criterion::Gini => {
                return self.weight * self.n_outputs as f64 * self.term_scale - self.unsplit_score;
            }
            Criterion::Entropy | Criterion::GainRatio => return -self.unsplit_score,
            Criterion::Poisson => 0.0,
            _ => self.totals[1..].iter().map(|total| total * (total / self.weight)).sum(),
        };
        let mut total = u64x8::splat(simd, 0);
        self.for_each_spread(
            simd,
            0..self.n_rows.div_ceil(8),
            #[inline(always)]
            |_, spreads| total += spreads,
        );
        total.reduce_sum() as f64 / self.spread_scale() - spread_of_means
    }

    /// At least the gain of giving each of some groups of rows its own leaf, if that follows from `squares`. That
    /// is the sum over the groups of `sum² / weight`, where `sum` is of the first number or the first class.
    #[inline]
    pub fn gain_of_groups(&self, squares: f64) -> Option<f64> {
        match (self.criterion, self.totals.as_slice()) {
            (Criterion::Gini, [first, _]) => {
                Some(2.0 * self.term_scale * (squares * SQUARES_MARGIN - first * first / self.weight))
            }
            (Criterion::SquaredError, [weight, sum]) => Some(squares * SQUARES_MARGIN - sum * sum / weight),
            _ => None,
        }
    }

    /// Under Gini impurity or squared error, the gain for each unit of a channel's squared sum over its weight.
    pub fn gain_per_square(&self) -> f64 {
        if self.has_classes() { self.term_scale } else { 1.0 }
    }

    /// A bound on the gain of any one split. With many classes it is well under the Gini impurity.
    pub fn max_gain_of_one_split(&self) -> f64 {
        if self.criterion != Criterion::Gini {
            return f64::INFINITY;
        }
        let commonest = self.totals.iter().fold(0.0, |highest, &total| total.larger(highest));
        commonest * self.n_outputs as f64 * self.term_scale
    }

    /// What the left and the right side would predict: the first output, or the share of class 1.
    pub(super) fn predictions(&self, left_weight: f64, left_sums: &[f64]) -> [f64; 2] {
        let channel = if self.has_classes() { self.channel_of_class[1] as usize } else { 1 };
        let left = left_sums[channel] / left_weight;
        let right = (self.totals[channel] - left_sums[channel]) / (self.weight - left_weight);
        if self.has_classes() {
            [left, right]
        } else {
            [left, right].map(|z| self.grid_origin + z * self.grid_step)
        }
    }
}
