//! The kernel for tiny nodes: compares every row with every other, and scores each sum where it is made.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, u32x8, u64x8};

use super::gate::Cut;
use super::gather::Source;
use super::packing::Words;
use super::shuffle::priority;
use super::table::add_unless;
use super::{LANES, Place, Split, Splitter};
use crate::criterion::{Formula, RUN, Samples, Sums};
use crate::data::PackedRows;
use crate::lanes::{each, each_of};
use crate::real::{to_integer, to_real, widen};

/// A sum is one word: a bit for each of its rows, then this many bits for each class or the weight, and then
/// any weighted sum.
const WEIGHT_BITS: u32 = 6;
const ROW_BITS: u32 = RUN as u32;
/// A split's key is its feature's priority, the feature's place among those drawn, whether gaps go left, and
/// the rows on the left. Of equally good splits, the lowest key wins.
const PLACE_BITS: u32 = 15;
/// Splits whose sums stay in registers together.
const GROUP: usize = 4;

/// The ranks of a tiny node's rows, and what each adds to a sum.
#[derive(Debug, Clone, Default)]
pub(super) struct Tiny {
    narrow: [[u32; LANES]; RUN],
    ranks: [Words; RUN + GROUP],
    amounts: [u64; RUN],
}

impl Splitter<'_> {
    /// Whether the node is tiny, and its sums and the keys of this many features fit their words.
    #[inline(always)]
    pub(super) fn can_compare(&self, n_features: usize) -> bool {
        let (ledger, most_channels) = (&self.ledger, if self.ledger.has_classes() { 8 } else { 2 });
        (ledger.n_rows <= RUN)
            & self.may_compare
            & ledger.is_whole
            & (ledger.weight < f64::from(1 << WEIGHT_BITS))
            & (ledger.totals.len() <= most_channels)
            & (n_features < 1 << PLACE_BITS)
    }

    /// Holds the contest of a node of two rows, where no limit needs their gain. Every feature that varies parts
    /// them alike, so the one that wins ties wins.
    #[inline(always)]
    pub(super) fn part_two<S: Simd>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        place: &mut Place,
    ) -> bool {
        if !self.ledger.tells_apart(samples) {
            return false;
        }
        let count =
            self.draw.choose(simd, (self.reader, packed), samples.rows(), place, self.params.max_features);
        let (mut first, mut places) =
            (u64x8::splat(simd, u64::MAX), u32x8::load_array(simd, each(|lane| lane as u32)));
        for features in &self.draw.chosen.as_chunks::<LANES>().0[..count.div_ceil(LANES)] {
            let features = places
                .simd_lt(count as u32)
                .select(u32x8::load_array_ref(simd, features), u32x8::splat(simd, features[0]));
            let priorities = u32x8::load_array(simd, each(|lane| priority(place.key, features[lane])));
            (first, places) = (first.min(widen(priorities) << 32 | widen(features)), places + LANES as u32);
        }
        if count > 0 {
            let feature = first.reduce_min() as u32;
            let (rank, wrap) =
                (packed.reader(feature as usize), self.reader.columns[feature as usize].has_missing().into());
            let is_second_lower =
                rank(samples.rows()[1]).wrapping_sub(wrap) < rank(samples.rows()[0]).wrapping_sub(wrap);
            self.contest.open_with(Split {
                feature,
                left: 1 << u16::from(is_second_lower),
                ..Split::default()
            });
        }
        count > 0
    }

    /// Enters in the contest the best split of the first `count` features drawn.
    #[inline(always)]
    pub(super) fn compare<S: Simd, F: Formula>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        count: usize,
    ) {
        let (ledger, tiny, n_rows) = (&self.ledger, &mut self.tiny, samples.len().min(RUN));
        let rows = || (0..n_rows).zip(samples.counts());
        if ledger.has_classes() {
            tiny.amounts = each(|row| 1 << row);
            for output in 0..ledger.n_outputs {
                for ((row, &count), &class) in rows().zip(samples.classes(output)) {
                    tiny.amounts[row] +=
                        u64::from(count) << (ROW_BITS + WEIGHT_BITS * ledger.class_channels[class as usize]);
                }
            }
        } else {
            for ((row, &count), &sum) in rows().zip(ledger.plane(1)) {
                tiny.amounts[row] =
                    (to_integer(sum) << WEIGHT_BITS | u64::from(count)) << ROW_BITS | 1 << row;
            }
        }
        let (mut best, mut best_key) = (f64x8::splat(simd, f64::NEG_INFINITY), i64x8::splat(simd, 0));
        for start in (0..count).step_by(LANES) {
            let source =
                Source::new(simd, self.reader, samples.rows(), &self.draw.chosen[start..], count - start);
            let may_have_gaps = source.gather(simd, packed, &mut tiny.narrow[..n_rows]);
            let priorities =
                u32x8::load_array(simd, each(|lane| priority(self.key, source.features[lane]) ^ 1 << 31));
            let places = u32x8::load_array(simd, each(|lane| lane as u32)) + start as u32;
            let mut keys = widen(priorities) << 32 | widen(places << (ROW_BITS + 1));
            // Subtracting one wraps the gaps round to the far right. If there are any, they then try the left.
            for wrap in [may_have_gaps, u32x8::splat(simd, 0)] {
                let mut highest = u32x8::splat(simd, 0);
                for (wide, narrow) in tiny.ranks.iter_mut().zip(&tiny.narrow[..n_rows]) {
                    let ranks = u32x8::load_array_ref(simd, narrow) - wrap;
                    (wide.0, highest) = (widen(ranks).to_array(), highest.max(ranks));
                }
                for first in (0..n_rows).step_by(GROUP) {
                    // Past the last row are stale ranks, and those make splits as valid as any.
                    let cuts: [_; GROUP] =
                        each_of(best_key, |cut| tiny.ranks[first + cut].load(simd).cast_signed());
                    let mut sums = [u64x8::splat(simd, 0); GROUP];
                    for (ranks, &amount) in tiny.ranks.iter().zip(&tiny.amounts[..n_rows]) {
                        let ranks = ranks.load(simd).cast_signed();
                        sums = each_of(keys, |cut| add_unless(ranks.simd_gt(cuts[cut]), sums[cut], amount));
                    }
                    for sum in sums {
                        let score = match ledger.totals.len() {
                            2 => {
                                F::score(ledger, [channel(sum, 0), to_real(sum >> (ROW_BITS + WEIGHT_BITS))])
                            }
                            len => F::score(ledger, Channels(sum, len)),
                        };
                        let left = sum & u64::from(u16::MAX);
                        let gain = self.gate.admit(score, to_real(left.count_ones()));
                        let key = (keys | left).cast_signed();
                        let is_better = gain.simd_gt(best) | (gain.simd_eq(best) & key.simd_lt(best_key));
                        (best, best_key) = (is_better.select(gain, best), is_better.select(key, best_key));
                    }
                }
                if !highest.simd_eq(u32::MAX).any_true() {
                    break;
                }
                keys |= 1 << ROW_BITS;
            }
        }
        let gain = best.reduce_max();
        let key = best.simd_eq(gain).select(best_key, i64x8::splat(simd, i64::MAX)).reduce_min();
        self.contest.open_with(Split {
            feature: self.draw.chosen[key as u32 as usize >> (ROW_BITS + 1)],
            priority: (key >> 32) as u32 ^ 1 << 31,
            cut: Cut { gain, missing_left: key >> ROW_BITS & 1 == 1, ..Cut::default() },
            left: key as u16,
            ..Split::default()
        });
    }
}

#[inline(always)]
fn channel<S: Simd>(sum: u64x8<S>, channel: usize) -> f64x8<S> {
    to_real(sum >> (ROW_BITS + WEIGHT_BITS * channel as u32) & ((1 << WEIGHT_BITS) - 1))
}

/// The weights of this many classes.
#[derive(Clone, Copy)]
struct Channels<S: Simd>(u64x8<S>, usize);

impl<S: Simd> Sums<f64x8<S>> for Channels<S> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.1
    }

    #[inline(always)]
    fn get(&self, index: usize) -> f64x8<S> {
        channel(self.0, index)
    }
}
