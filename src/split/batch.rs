//! Searches dense features, as many at a time as a vector has lanes.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::buckets::{Batch, Buckets};
use super::draw::priority;
use super::gather::{Source, gather, with_reader};
use super::histogram::{Books, Cuts};
use super::random::RandomCut;
use super::table::widen;
use super::{LANES, Place, Split, Splitter, room};
use crate::cpu::kernel;
use crate::criterion::{Sample, with_formula};
use crate::data::PackedRows;
use crate::lanes::each;
use crate::sort::pair;
use crate::{Control, Kernel, Result};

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
        let (columns, is_random) = (self.features.columns(), self.params.random_splits);
        let drawn = self.draw.choose(simd, (columns, rows), samples, place, self.params.max_features);
        // Categories and constrained features go last, when there is most to beat.
        let (chosen, mut count) = (&mut self.draw.chosen[..drawn], drawn);
        if !self.is_lone.is_empty() {
            count = 0;
            for index in 0..drawn {
                let fits = !self.is_lone[chosen[index] as usize];
                chosen.swap(index, count);
                count += usize::from(fits);
            }
        }
        self.packing.clear();
        if samples.len() == 2 && self.params.kernel.is_none() && self.contest.floor().is_some() {
            // Every feature that varies parts two rows alike, so only the one that wins ties need be tried.
            let first = chosen[..count]
                .iter()
                .map(|&feature| pair(priority(self.key, feature), feature as usize))
                .min();
            first.into_iter().for_each(|first| self.search_alone(rows, samples, first as u32));
        } else {
            let is_streamed = samples.len() >= self.fewest_streamed && !is_random;
            let (mut buffer, mut start) = (std::mem::take(&mut self.ranks), 0);
            let ranks = room(&mut buffer, if is_streamed { 0 } else { samples.len() });
            while start < count {
                control.check()?;
                let (used, chosen) = ((count - start).min(LANES), &self.draw.chosen[start..][..LANES]);
                let is_used = u32x8::load_array(simd, each(|lane| lane as u32)).simd_lt(used as u32);
                let features =
                    is_used.select(u32x8::from_slice(simd, chosen), u32x8::splat(simd, chosen[0])).to_array();
                self.search_batch(simd, &Source { columns, rows, samples, features, used }, ranks, control)?;
                start += LANES;
            }
            self.ranks = buffer;
        }
        for index in count..drawn {
            control.check()?;
            match self.draw.chosen[index] {
                feature if columns[feature as usize].has_sets => self.search_levels(rows, samples, feature),
                feature => self.search_alone(rows, samples, feature),
            }
        }
        Ok(())
    }

    /// Sweeps one feature.
    fn search_alone(&mut self, rows: &PackedRows, samples: &[Sample], feature: u32) {
        self.pairs.clear();
        with_reader!(self.features.columns()[feature as usize], rows, feature as usize, samples.len(), rank => {
            self.pairs.extend(samples.iter().enumerate().map(|(row, sample)| pair(rank(sample.row as usize), row)));
        });
        self.search_pairs(feature);
    }

    #[inline(always)]
    pub(super) fn pack(&mut self) {
        if self.packing.words == 0 {
            self.packing.pack(&self.ledger, self.gate.counts_rows());
        }
    }

    /// Searches the source's features, whose ranks are stored in `ranks` unless that is empty.
    #[inline(always)]
    fn search_batch<S: Simd>(
        &mut self,
        simd: S,
        source: &Source,
        ranks: &mut [[u32; LANES]],
        control: Control,
    ) -> Result<()> {
        let (features, used) = (&source.features, source.used);
        let has_missing = |lane: usize| source.columns[features[lane] as usize].has_missing().into();
        let may_have_gaps =
            u32x8::load_array(simd, if self.has_gaps { each(has_missing) } else { [0; LANES] });
        gather(simd, source, 0, ranks);
        let batch = Batch::new(ranks, source, may_have_gaps);
        self.pack();
        let (mut random, mut last) = ([RandomCut::default(); LANES], None);
        let buckets = if self.params.random_splits {
            self.draw_cuts(source, [batch.low.to_array(), batch.high.to_array()], &mut random);
            last = Some(u32x8::load_array(simd, each(|lane| random[lane].rank)));
            Buckets::of_one_cut(&batch, &self.packing, self.kernel)
        } else {
            Buckets::choose(&batch, &self.packing, self.kernel)
        };
        let Some(buckets) = buckets else {
            return features[..used].iter().try_for_each(|&feature| {
                self.search_alone(source.rows, source.samples, feature);
                control.check()
            });
        };
        if buckets.kernel == Kernel::Bound && !self.ledger.has_classes() {
            self.impurity();
            self.packing.pack_spreads(&self.ledger);
        }
        let books = Books {
            ledger: &self.ledger,
            packing: &self.packing,
            gate: &self.gate,
            floor: self.contest.floor(),
        };
        let mut cuts = Cuts::default();
        self.histogram.build(&batch, &buckets, books, last);
        with_formula!(self.params.criterion, F => {
            kernel!(simd, self.histogram.search::<S, F>((&batch, &buckets), books, &mut cuts))
        }, _ => unreachable!("absolute error always sweeps"));

        let priorities: [u32; LANES] = each(|lane| priority(self.key, features[lane]));
        let mut lanes = 0..used;
        if books.floor.is_some() {
            // Only the best lane can win. It is found without a branch, since in small nodes most lanes tie.
            let gains = f64x8::load_array(simd, cuts.gains);
            let entries = widen(u32x8::load_array(simd, priorities)) << 32
                | u64x8::load_array(simd, each(|lane| lane as u64));
            lanes.start = gains.simd_eq(gains.reduce_max()).select(entries, entries | u64::MAX).reduce_min()
                as usize
                % LANES;
            lanes.end = lanes.start + 1;
        }
        for lane in lanes {
            let mut split = Split {
                feature: features[lane],
                priority: priorities[lane],
                cut: cuts.get(lane),
                ..Split::default()
            };
            if last.is_some() {
                random[lane].restore(&mut split);
            }
            self.contest.enter(split);
        }
        Ok(())
    }

    /// Draws a cut for each lane, between its lowest and highest rank.
    fn draw_cuts(&self, source: &Source, [low, high]: [[u32; LANES]; 2], cuts: &mut [RandomCut; LANES]) {
        for (lane, &feature) in source.features.iter().enumerate() {
            let draw = || {
                RandomCut::new(
                    &source.columns[feature as usize],
                    [low[lane], high[lane]],
                    self.key_of(feature),
                )
            };
            cuts[lane] = if lane < source.used { draw() } else { cuts[0] };
        }
    }
}
