//! Searches dense features, as many at a time as a vector has lanes.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8};

use super::buckets::{Batch, Buckets};
use super::draw::priority;
use super::gather::{Source, gather, with_reader};
use super::histogram::{Books, Cuts, Rivalry};
use super::levels::Purpose;
use super::random::RandomCut;
use super::{LANES, Place, Split, Splitter, room};
use crate::cpu::kernel;
use crate::criterion::{Sample, with_formula};
use crate::data::PackedRows;
use crate::lanes::each;
use crate::sort::pair;
use crate::{Control, Kernel, Result};

/// A category with more levels than this is charged for the subsets that it searches.
const MOST_FREE_LEVELS: u32 = 8;

/// The features of a batch.
struct Lineup<'a> {
    source: Source<'a>,
    /// 1 where rank 0 is a gap.
    may_have_gaps: [u32; LANES],
    rivalry: Rivalry,
}

impl Splitter<'_> {
    /// Draws the node's features, and enters their best cuts in the contest.
    #[inline(always)]
    pub(super) fn search_dense<S: Simd>(
        &mut self,
        simd: S,
        rows: &PackedRows,
        samples: &[Sample],
        place: &mut Place,
        control: Control,
    ) -> Result<()> {
        let columns = self.features.columns();
        let count = self.draw.choose(simd, (columns, rows), samples, place, self.params.max_features);
        if samples.len() == 2 && self.is_plain && self.params.kernel.is_none() {
            self.search_two_rows(rows, samples, count);
            return Ok(());
        }
        self.packing.clear();
        let (mut buffer, mut start) = (std::mem::take(&mut self.ranks), 0);
        let is_streamed =
            self.is_plain && samples.len() >= self.fewest_streamed && self.contest.floor().is_some();
        let ranks = room(&mut buffer, if is_streamed { 0 } else { samples.len() });
        while start < count {
            control.check()?;
            let (used, chosen) = ((count - start).min(LANES), &self.draw.chosen[start..][..LANES]);
            let is_used = u32x8::load_array(simd, each(|lane| lane as u32)).simd_lt(used as u32);
            let features =
                is_used.select(u32x8::from_slice(simd, chosen), u32x8::splat(simd, chosen[0])).to_array();
            let source = Source { columns, rows, samples, features, used };
            gather(simd, &source, 0, ranks);
            let charges = IDLE[LANES - used..][..LANES].try_into().expect("a lane's worth was taken");
            let may_have_gaps = if self.has_gaps {
                each(|lane| columns[features[lane] as usize].has_missing().into())
            } else {
                [0; LANES]
            };
            let mut lineup =
                Lineup { source, may_have_gaps, rivalry: Rivalry { floor: self.contest.floor(), charges } };
            let mut cuts = Cuts::default();
            if self.is_plain && lineup.rivalry.floor.is_some() {
                self.search_lanes(simd, ranks, &lineup, &mut cuts);
                self.enter_best(simd, &lineup, &cuts);
            } else {
                kernel!(simd, self.search_unusual(simd, ranks, &mut lineup, &mut cuts));
            }
            start += LANES;
        }
        self.ranks = buffer;
        Ok(())
    }

    /// Every feature that varies parts two rows alike, so only the one that wins ties need be tried.
    #[inline(always)]
    fn search_two_rows(&mut self, rows: &PackedRows, samples: &[Sample], count: usize) {
        let entries = self.draw.chosen[..count]
            .iter()
            .map(|&feature| pair(priority(self.key, feature), feature as usize));
        let Some(first) = entries.min() else { return };
        let (feature, column) = (first as u32, &self.features.columns()[first as u32 as usize]);
        let [a, b] = with_reader!(column, rows, feature as usize, 2, rank => [0, 1].map(|row| pair(rank(samples[row].row as usize), row)));
        self.pairs.clear();
        self.pairs.extend([a.min(b), a.max(b)]);
        let cut = self.sweep(feature, column.has_missing(), None);
        self.contest.enter(Split { feature, cut, ..Split::default() });
    }

    /// Finds the best cut of each lane that could win.
    #[inline(always)]
    fn search_lanes<S: Simd>(&mut self, simd: S, ranks: &[[u32; LANES]], lineup: &Lineup, cuts: &mut Cuts) {
        let batch = Batch::new(ranks, &lineup.source, u32x8::load_array(simd, lineup.may_have_gaps));
        if self.packing.words == 0 {
            self.packing.pack(&self.ledger, self.gate.counts_rows());
        }
        if let Some(buckets) = Buckets::choose(&batch, &self.packing, self.kernel) {
            if buckets.kernel == Kernel::Bound && !self.ledger.has_classes() {
                self.impurity();
                self.packing.pack_spreads(&self.ledger);
            }
            let books = Books { ledger: &self.ledger, packing: &self.packing, gate: &self.gate };
            self.histogram.build(&batch, &buckets, books);
            with_formula!(self.params.criterion, F => {
                kernel!(simd, self.histogram.search::<S, F>((&batch, &buckets), books, &lineup.rivalry, cuts))
            }, _ => unreachable!("absolute error always sweeps"));
        } else {
            (0..lineup.source.used).for_each(|lane| self.sweep_lane(ranks, lineup, lane, cuts));
            cuts.gains[lineup.source.used..].fill(f64::NEG_INFINITY);
        }
    }

    #[inline(never)]
    fn sweep_lane(&mut self, ranks: &[[u32; LANES]], lineup: &Lineup, lane: usize, cuts: &mut Cuts) {
        self.pairs.clear();
        let (Source { columns, rows, samples, .. }, feature) =
            (lineup.source, lineup.source.features[lane] as usize);
        if ranks.is_empty() {
            with_reader!(columns[feature], rows, feature, samples.len(), rank => {
                self.pairs.extend(samples.iter().enumerate().map(|(row, sample)| pair(rank(sample.row as usize), row)));
            });
        } else {
            self.pairs.extend(ranks.iter().enumerate().map(|(row, ranks)| pair(ranks[lane], row)));
        }
        cuts.set(lane, self.sweep(lineup.source.features[lane], lineup.may_have_gaps[lane] == 1, None));
    }

    /// Enters only the best lane, found without a branch: in small nodes most lanes tie.
    #[inline(always)]
    fn enter_best<S: Simd>(&mut self, simd: S, lineup: &Lineup, cuts: &Cuts) {
        let merits = f64x8::load_array(simd, cuts.gains) - f64x8::load_array(simd, lineup.rivalry.charges);
        let priorities = super::table::widen(u32x8::load_array(
            simd,
            each(|lane| priority(self.key, lineup.source.features[lane])),
        ));
        let entries = priorities << 32 | fearless_simd::u64x8::load_array(simd, each(|lane| lane as u64));
        let first = merits.simd_eq(merits.reduce_max()).select(entries, entries | u64::MAX).reduce_min();
        let (lane, priority) = (first as usize % LANES, (first >> 32) as u32);
        self.contest.enter(Split {
            feature: lineup.source.features[lane],
            priority,
            cut: cuts.get(lane),
            ..Split::default()
        });
    }

    /// Searches a batch with categories, random cuts or monotonic constraints, or whose every cut is wanted.
    #[inline(always)]
    fn search_unusual<S: Simd>(
        &mut self,
        simd: S,
        ranks: &mut [[u32; LANES]],
        lineup: &mut Lineup,
        cuts: &mut Cuts,
    ) {
        let (columns, features, used) = (self.features.columns(), lineup.source.features, lineup.source.used);
        let (mut entrants, mut random) = ([Split::default(); LANES], [None; LANES]);
        for lane in 0..used {
            if columns[features[lane] as usize].has_sets {
                self.order_levels(simd, (ranks, lane), features[lane], &mut entrants[lane]);
                (lineup.may_have_gaps[lane], lineup.rivalry.charges[lane]) = (0, entrants[lane].charge);
            } else if self.direction(features[lane]) != 0 {
                lineup.rivalry.charges[lane] = f64::INFINITY;
            }
        }
        let may_have_gaps = u32x8::load_array(simd, lineup.may_have_gaps);
        if self.params.random_splits {
            let Batch { low, high, .. } = Batch::new(ranks, &lineup.source, may_have_gaps);
            for lane in 0..used {
                let column = Some(&columns[features[lane] as usize]).filter(|column| !column.has_sets);
                random[lane] =
                    Some(RandomCut::new(column, [low[lane], high[lane]], self.key_of(features[lane])));
            }
            let (last, one) = (
                u32x8::load_array(simd, each(|lane| random[lane].map_or(0, |cut| cut.rank))),
                u32x8::splat(simd, 1),
            );
            for row in &mut *ranks {
                // `RandomCut::side`, in each lane.
                let rank = u32x8::load_array_ref(simd, row);
                *row = rank
                    .simd_gt(last)
                    .select(one + 1, rank.simd_lt(may_have_gaps).select(one - 1, one))
                    .to_array();
            }
        }
        let is_used = u32x8::load_array(simd, each(|lane| lane as u32)).simd_lt(used as u32);
        for row in &mut *ranks {
            *row = is_used.select(u32x8::load_array_ref(simd, row), u32x8::splat(simd, row[0])).to_array();
        }
        lineup.may_have_gaps = is_used.select(may_have_gaps, u32x8::splat(simd, may_have_gaps[0])).to_array();
        self.search_lanes(simd, ranks, lineup, cuts);
        for lane in 0..used {
            if self.direction(features[lane]) != 0 {
                self.sweep_lane(ranks, lineup, lane, cuts);
            }
            let priority = priority(self.key, features[lane]);
            let mut split =
                Split { feature: features[lane], priority, cut: cuts.get(lane), ..entrants[lane] };
            random[lane].inspect(|random| random.restore(&mut split));
            self.contest.enter(split);
        }
    }

    /// Relabels a category's lane, and notes its order and its charge in `split`.
    #[inline(always)]
    fn order_levels<S: Simd>(
        &mut self,
        simd: S,
        lane: (&mut [[u32; LANES]], usize),
        feature: u32,
        split: &mut Split,
    ) {
        let (column, is_random) = (&self.features.columns()[feature as usize], self.params.random_splits);
        let purpose = if is_random {
            Purpose::Random(self.key_of(feature))
        } else {
            Purpose::Best(&self.gate, &self.medians)
        };
        let order = self.levels.relabel(simd, lane, column.n_ranks(), &self.ledger, purpose);
        split.order = [order.start as u32, order.end as u32];
        if !is_random && column.levels() > Some(MOST_FREE_LEVELS) {
            let impurity = self.impurity();
            split.charge = self.ledger.chance_gain(order.len(), impurity);
        }
    }
}

/// The charges of a batch: any window of zeros for the lanes in use, and infinities for the rest.
const IDLE: [f64; 2 * LANES] = {
    let (mut charges, mut lane) = ([f64::INFINITY; 2 * LANES], 0);
    while lane < LANES {
        charges[lane] = 0.0;
        lane += 1;
    }
    charges
};
