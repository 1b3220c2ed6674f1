//! The Compare kernel, for tiny nodes: compares every row with every other, and never sorts.
//!
//! The cut after a row has on its left every row whose rank is no higher. For three rows:
//!
//! ```text
//! rank  class      left of the cut after this row
//!   7     A        7, 2       A = 1, B = 1
//!   2     B        2          A = 0, B = 1     <- the best cut
//!   9     A        7, 2, 9    A = 2, B = 1        not allowed, as its right side is empty
//! ```
//!
//! That takes `n²` comparisons, but each serves eight features, none is a branch, and every sum is made and scored
//! in a register. For a few rows, that beats any sort.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, u32x8, u64x8};

use super::counters::count_kernel;
use crate::data::PackedRows;
use crate::support::lanes::{each, each_of};
use crate::support::real::{to_integer, to_real, widen};
use crate::train::criterion::{Formula, NodeSums, Score, Sums};
use crate::train::params::Kernel;
use crate::train::rows::Samples;
use crate::train::split::candidate::{Candidate, Cut};
use crate::train::split::features::{DrawnFeatures, priority};
use crate::train::split::histogram::{LaneWords, add_unless};
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::{FeatureBatch, LANES};

/// The most rows, with 64-byte vectors; narrower ones take fewer in proportion. With more, the `n²` comparisons
/// would cost more than the Network kernel's sort and table.
const MAX_ROWS: usize = 24;

/// The cuts whose sums are made in one pass over the rows. More would no longer stay in registers.
const CUTS_PER_PASS: usize = 4;

/// All of a cut's sums are fields of one word. From the bottom, they are the weight, the number of rows, and then
/// either each class's weight, or the weighted sum of the one numeric output. That sum takes all the bits that are
/// left, and needs at most 43 of them.
const FIELD_BITS: u32 = 7;
const FIELD_MAX: u64 = (1 << FIELD_BITS) - 1;
const WEIGHT_FIELD: u32 = 0;
const ROWS_FIELD: u32 = 1;
const FIRST_TARGET_FIELD: u32 = 2;
const MAX_CLASSES: usize = (u64::BITS / FIELD_BITS - FIRST_TARGET_FIELD) as usize;

/// A cut's *key* identifies it, and of equally good cuts the one with the lowest key wins. From the top, it holds:
/// the feature's priority, its index among those drawn, whether missing values go left, the weight on the left
/// (which rises with the rank), and the position of the row that the cut follows.
const WEIGHT_SHIFT: u32 = MAX_ROWS.next_power_of_two().ilog2();
const MISSING_LEFT_SHIFT: u32 = WEIGHT_SHIFT + FIELD_BITS;
const INDEX_SHIFT: u32 = MISSING_LEFT_SHIFT + 1;
const PRIORITY_SHIFT: u32 = 32;
/// Keys are compared as signed numbers, which every CPU can do in one step. Flipping this bit keeps their order.
const PRIORITY_SIGN: u32 = 1 << 31;

/// The buffers of the Compare kernel.
#[derive(Debug, Clone, Default)]
pub(super) struct CompareKernel {
    /// Each row's ranks in one batch.
    ranks: [[u32; LANES]; MAX_ROWS],
    /// The same as 64-bit words, with the missing values at the end that they are being tried at.
    wide_ranks: [LaneWords; MAX_ROWS],
    /// What each row adds to a cut's word of sums.
    amounts: [u64; MAX_ROWS],
}

/// The best cut so far in each lane.
struct BestCuts<S: Simd> {
    gains: f64x8<S>,
    keys: i64x8<S>,
}

impl CompareKernel {
    /// Whether the node is tiny, its sums fit one word, and this many features fit a key.
    #[inline(always)]
    pub fn fits<S: Simd>(node: &NodeSums, n_features: usize) -> bool {
        let max_channels = if node.has_classes() { MAX_CLASSES } else { 2 };
        // One branch on all the conditions is predicted better than one on each.
        (node.n_rows <= MAX_ROWS * S::u8s::LEN / 64)
            & node.weights_are_counts
            & (node.weight <= FIELD_MAX as f64)
            & (node.totals.len() <= max_channels)
            & (n_features < 1 << (PRIORITY_SHIFT - INDEX_SHIFT))
    }

    /// Offers the best cut of these features, as the node's first candidate.
    #[inline(always)]
    pub fn search<S: Simd, F: Formula>(
        &mut self,
        simd: S,
        node: &mut NodeSearch,
        packed: &PackedRows,
        samples: Samples,
        features: DrawnFeatures,
    ) {
        debug_assert!(Self::fits::<S>(&node.sums, features.len));
        count_kernel(Kernel::Compare);
        // The minimum changes nothing, but spares the loops their bounds checks.
        let n_rows = samples.len().min(MAX_ROWS);
        self.pack_rows(&node.sums, samples, n_rows);

        let mut best = BestCuts { gains: f64x8::splat(simd, f64::NEG_INFINITY), keys: i64x8::splat(simd, 0) };
        for start in (0..features.len).step_by(LANES) {
            let remaining = &features.padded[start..];
            let batch =
                FeatureBatch::new(simd, node.options.reader, samples.rows(), remaining, features.len - start);
            let may_have_missing = batch.gather(simd, packed, &mut self.ranks[..n_rows]);
            let priorities = each(|lane| priority(node.key, batch.features[lane]) ^ PRIORITY_SIGN);
            let indices = u32x8::load_array(simd, each(|lane| lane as u32)) + start as u32;
            let mut keys =
                widen(u32x8::load_array(simd, priorities)) << PRIORITY_SHIFT | widen(indices << INDEX_SHIFT);
            // Subtracting one wraps a missing value round to the far right. If there is one, it then tries the left.
            for wrap in [may_have_missing, u32x8::splat(simd, 0)] {
                let mut highest = u32x8::splat(simd, 0);
                for (wide_ranks, ranks) in self.wide_ranks.iter_mut().zip(&self.ranks[..n_rows]) {
                    let ranks = u32x8::load_array_ref(simd, ranks) - wrap;
                    wide_ranks.store(widen(ranks));
                    highest = highest.max(ranks);
                }
                self.score_cuts::<S, F>(node, n_rows, keys, &mut best);
                if !highest.simd_eq(u32::MAX).any_true() {
                    break;
                }
                keys |= 1 << MISSING_LEFT_SHIFT;
            }
        }

        let gain = best.gains.reduce_max();
        let key = best.gains.simd_eq(gain).select(best.keys, i64x8::splat(simd, i64::MAX)).reduce_min();
        if gain > f64::NEG_INFINITY {
            let feature = features.padded[key as u32 as usize >> INDEX_SHIFT];
            let last_left_row = samples.rows()[key as usize % (1 << WEIGHT_SHIFT)];
            let cut = Cut {
                gain,
                left_weight: (key >> WEIGHT_SHIFT & FIELD_MAX as i64) as f64,
                rank: packed.rank_in(feature as usize)(last_left_row),
                missing_left: key >> MISSING_LEFT_SHIFT & 1 == 1,
            };
            let priority = (key >> PRIORITY_SHIFT) as u32 ^ PRIORITY_SIGN;
            node.best.offer_first(Candidate { feature, priority, cut, ..Candidate::default() });
        }
    }

    /// Sets `amounts`.
    #[inline(always)]
    fn pack_rows(&mut self, node: &NodeSums, samples: Samples, n_rows: usize) {
        let rows = || (0..n_rows).zip(samples.counts());
        let one_row = |count: u32| 1 << (FIELD_BITS * ROWS_FIELD) | u64::from(count);
        if node.has_classes() {
            rows().for_each(|(row, &count)| self.amounts[row] = one_row(count));
            for output in 0..node.n_outputs {
                for ((row, &count), &class) in rows().zip(samples.classes(output)) {
                    let field = FIRST_TARGET_FIELD + node.channel_of_class[class as usize];
                    self.amounts[row] += u64::from(count) << (FIELD_BITS * field);
                }
            }
        } else {
            for ((row, &count), &sum) in rows().zip(node.amounts(1)) {
                self.amounts[row] = to_integer(sum) << (FIELD_BITS * FIRST_TARGET_FIELD) | one_row(count);
            }
        }
    }

    /// Improves on `best` with the cut after each row. `feature_keys` has the keys' bits above the weight.
    #[inline(always)]
    fn score_cuts<S: Simd, F: Formula>(
        &self,
        node: &NodeSearch,
        n_rows: usize,
        feature_keys: u64x8<S>,
        best: &mut BestCuts<S>,
    ) {
        let simd = feature_keys.simd;
        let zero = u64x8::splat(simd, 0);
        for first in (0..n_rows).step_by(CUTS_PER_PASS) {
            // The last pass may repeat the last row, which does no harm.
            let cut_rows: [_; CUTS_PER_PASS] = each(|cut| (first + cut).min(n_rows - 1));
            let cut_ranks: [_; CUTS_PER_PASS] =
                each_of(zero.cast_signed(), |cut| self.wide_ranks[cut_rows[cut]].load(simd).cast_signed());
            let mut sums = [zero; CUTS_PER_PASS];
            for (ranks, &amount) in self.wide_ranks.iter().zip(&self.amounts[..n_rows]) {
                let ranks = ranks.load(simd).cast_signed();
                sums = each_of(zero, |cut| add_unless(ranks.simd_gt(cut_ranks[cut]), sums[cut], amount));
            }
            for (sums, row) in sums.into_iter().zip(cut_rows) {
                let gain = node.limits.allowed_gain(score::<S, F>(&node.sums, sums), field(sums, ROWS_FIELD));
                let key = (feature_keys | (sums & FIELD_MAX) << WEIGHT_SHIFT | row as u64).cast_signed();
                let is_better =
                    gain.simd_gt(best.gains) | (gain.simd_eq(best.gains) & key.simd_lt(best.keys));
                best.gains = is_better.select(gain, best.gains);
                best.keys = is_better.select(key, best.keys);
            }
        }
    }
}

/// Scores the cuts that have these words of sums on their left.
#[inline(always)]
fn score<S: Simd, F: Formula>(node: &NodeSums, sums: u64x8<S>) -> Score<f64x8<S>> {
    match node.totals.len() {
        2 if node.has_classes() => {
            F::score(node, [field(sums, FIRST_TARGET_FIELD), last_field(sums, FIRST_TARGET_FIELD + 1)])
        }
        2 => F::score(node, [field(sums, WEIGHT_FIELD), last_field(sums, FIRST_TARGET_FIELD)]),
        n_classes => F::score(node, ClassFields { sums, n_classes }),
    }
}

#[inline(always)]
fn field<S: Simd>(sums: u64x8<S>, index: u32) -> f64x8<S> {
    to_real(sums >> (FIELD_BITS * index) & FIELD_MAX)
}

/// A field that takes all the bits from its start on.
#[inline(always)]
fn last_field<S: Simd>(sums: u64x8<S>, index: u32) -> f64x8<S> {
    to_real(sums >> (FIELD_BITS * index))
}

/// The weights of more than two classes.
#[derive(Clone, Copy)]
struct ClassFields<S: Simd> {
    sums: u64x8<S>,
    n_classes: usize,
}

impl<S: Simd> Sums<f64x8<S>> for ClassFields<S> {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        self.n_classes
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        field(self.sums, FIRST_TARGET_FIELD + channel as u32)
    }
}
