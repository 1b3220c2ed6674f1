//! The kernel for tiny nodes: compares every row with every other, and scores each sum where it is made.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, u32x8, u64x8};

use super::gather::Source;
use super::limits::Cut;
use super::packing::Words;
use super::shuffle::priority;
use super::table::add_unless;
use super::{LANES, NodeState, Split, Splitter};
use crate::data::PackedRows;
use crate::support::lanes::{each, each_of};
use crate::support::real::{to_integer, to_real, widen};
use crate::train::criterion::{Formula, Sums};
use crate::train::rows::Samples;

/// The most rows in a tiny node, with the widest vectors.
const MAX_ROWS: usize = 24;
/// A sum is one word of fields this wide: the weight, the number of rows, and then each class's weight or, in
/// all the bits that are left, the weighted sum.
const FIELD_BITS: u32 = 7;
const FIELD: u64 = (1 << FIELD_BITS) - 1;
const MAX_CLASSES: usize = 7;
/// A split's key holds, from the top: its feature's priority and place among those drawn, whether gaps go left,
/// the weight on the left, and the row that it cuts after. Of equally good splits, the lowest key wins.
const ROW_BITS: u32 = MAX_ROWS.next_power_of_two().ilog2();
const GAPS_SHIFT: u32 = ROW_BITS + FIELD_BITS;
const PLACE_SHIFT: u32 = GAPS_SHIFT + 1;
/// Splits whose sums stay in registers together.
const GROUP: usize = 4;

/// The ranks of a tiny node's rows, and what each adds to a sum.
#[derive(Debug, Clone, Default)]
pub(super) struct Tiny {
    narrow: [[u32; LANES]; MAX_ROWS],
    ranks: [Words; MAX_ROWS],
    amounts: [u64; MAX_ROWS],
}

impl Splitter<'_> {
    /// Whether the node is tiny, and its sums and the keys of this many features fit their words.
    #[inline(always)]
    pub(super) fn can_compare<S: Simd>(&self, n_features: usize) -> bool {
        let (ledger, most_channels) = (&self.ledger, if self.ledger.has_classes() { MAX_CLASSES } else { 2 });
        (ledger.n_rows <= MAX_ROWS * S::u8s::LEN / 64)
            & self.may_compare
            & ledger.is_whole
            & (ledger.weight <= FIELD as f64)
            & (ledger.totals.len() <= most_channels)
            & (n_features < 1 << (32 - PLACE_SHIFT))
    }

    /// Holds the contest of a node of two rows, where no limit needs their gain. Every feature that varies parts
    /// them alike, so the one that wins ties wins.
    #[inline(always)]
    pub(super) fn part_two<S: Simd>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        place: &mut NodeState,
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
            let (rank, wrap) = (
                packed.rank_in(feature as usize),
                self.reader.columns[feature as usize].has_missing().into(),
            );
            let (ranks, counts): ([_; 2], _) = (each(|row| rank(samples.rows()[row])), samples.counts());
            let lower = usize::from(ranks[1].wrapping_sub(wrap) < ranks[0].wrapping_sub(wrap));
            self.ledger.weight = f64::from(counts[0]) + f64::from(counts[1]);
            let cut =
                Cut { gain: 0.0, weight: counts[lower].into(), rank: ranks[lower], missing_left: false };
            self.contest.open_with(Split { feature, cut, ..Split::default() });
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
        let (ledger, tiny, n_rows) = (&self.ledger, &mut self.tiny, samples.len().min(MAX_ROWS));
        let rows = || (0..n_rows).zip(samples.counts());
        if ledger.has_classes() {
            rows().for_each(|(row, &count)| tiny.amounts[row] = 1 << FIELD_BITS | u64::from(count));
            for output in 0..ledger.n_outputs {
                for ((row, &count), &class) in rows().zip(samples.classes(output)) {
                    tiny.amounts[row] +=
                        u64::from(count) << (FIELD_BITS * (2 + ledger.class_channels[class as usize]));
                }
            }
        } else {
            for ((row, &count), &sum) in rows().zip(ledger.plane(1)) {
                tiny.amounts[row] = (to_integer(sum) << FIELD_BITS | 1) << FIELD_BITS | u64::from(count);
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
            let mut keys = widen(priorities) << 32 | widen(places << PLACE_SHIFT);
            // Subtracting one wraps the gaps round to the far right. If there are any, they then try the left.
            for wrap in [may_have_gaps, u32x8::splat(simd, 0)] {
                let mut highest = u32x8::splat(simd, 0);
                for (wide, narrow) in tiny.ranks.iter_mut().zip(&tiny.narrow[..n_rows]) {
                    let ranks = u32x8::load_array_ref(simd, narrow) - wrap;
                    (wide.0, highest) = (widen(ranks).to_array(), highest.max(ranks));
                }
                for first in (0..n_rows).step_by(GROUP) {
                    let after: [_; GROUP] = each(|cut| (first + cut).min(n_rows - 1));
                    let cuts: [_; GROUP] =
                        each_of(best_key, |cut| tiny.ranks[after[cut]].load(simd).cast_signed());
                    let mut sums = [u64x8::splat(simd, 0); GROUP];
                    for (ranks, &amount) in tiny.ranks.iter().zip(&tiny.amounts[..n_rows]) {
                        let ranks = ranks.load(simd).cast_signed();
                        sums = each_of(keys, |cut| add_unless(ranks.simd_gt(cuts[cut]), sums[cut], amount));
                    }
                    for (sum, row) in sums.into_iter().zip(after) {
                        let score = match ledger.totals.len() {
                            2 if ledger.has_classes() => {
                                F::score(ledger, [field(sum, 2), to_real(sum >> (3 * FIELD_BITS))])
                            }
                            2 => F::score(ledger, [field(sum, 0), to_real(sum >> (2 * FIELD_BITS))]),
                            len => F::score(ledger, Channels(sum, len)),
                        };
                        let gain = self.gate.admit(score, field(sum, 1));
                        let key = (keys | (sum & FIELD) << ROW_BITS | row as u64).cast_signed();
                        let is_better = gain.simd_gt(best) | (gain.simd_eq(best) & key.simd_lt(best_key));
                        (best, best_key) = (is_better.select(gain, best), is_better.select(key, best_key));
                    }
                }
                if !highest.simd_eq(u32::MAX).any_true() {
                    break;
                }
                keys |= 1 << GAPS_SHIFT;
            }
        }
        let gain = best.reduce_max();
        let key = best.simd_eq(gain).select(best_key, i64x8::splat(simd, i64::MAX)).reduce_min();
        if gain > f64::NEG_INFINITY {
            let feature = self.draw.chosen[key as u32 as usize >> PLACE_SHIFT];
            let rank = packed.rank_in(feature as usize)(samples.rows()[key as usize % (1 << ROW_BITS)]);
            let weight = (key >> ROW_BITS & FIELD as i64) as f64;
            let cut = Cut { gain, weight, rank, missing_left: key >> GAPS_SHIFT & 1 == 1 };
            self.contest.open_with(Split {
                feature,
                priority: (key >> 32) as u32 ^ 1 << 31,
                cut,
                ..Split::default()
            });
        }
    }
}

#[inline(always)]
fn field<S: Simd>(sum: u64x8<S>, index: usize) -> f64x8<S> {
    to_real(sum >> (FIELD_BITS * index as u32) & FIELD)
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
        field(self.0, 2 + index)
    }
}
