//! Searches dense features, as many at a time as a vector has lanes.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::buckets::{Batch, Buckets};
use super::gather::Source;
use super::histogram::{Cuts, NodeContext};
use super::random::RandomCut;
use super::shuffle::priority;
use super::{LANES, MIN_TRUSTED_ROWS, NodeState, Split, Splitter};
use crate::data::PackedRows;
use crate::support::cpu::kernel;
use crate::support::error::Result;
use crate::support::lanes::{each, each_of};
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::parallel::Control;
use crate::support::real::widen;
use crate::support::sort::pair;
use crate::train::criterion::with_formula;
use crate::train::params::Kernel;
use crate::train::rows::Samples;

impl Splitter<'_> {
    /// Draws the node's features, and enters their best cuts in the contest.
    #[inline(always)]
    pub(super) fn search_dense<S: Simd>(
        &mut self,
        simd: S,
        rows: &PackedRows,
        samples: Samples,
        place: &mut NodeState,
        control: Control,
    ) -> Result<()> {
        let mut searched = 0;
        loop {
            let wanted = self.params.max_features.saturating_add(searched);
            let drawn = self.draw.choose(simd, (self.reader, rows), samples.rows(), place, wanted);
            if searched > 0 {
                self.draw.chosen.copy_within(searched..drawn, 0);
            }
            self.search_drawn(simd, rows, samples, place, drawn - searched, control)?;
            // A category that fails to beat chance must not end a branch that other features could go on with.
            // In a small node it may: drawing again there mostly finds noise, and probabilities of 0 and 1.
            let has_many_levels = |&feature: &u32| self.reader.columns[feature as usize].has_many_levels();
            let draws_again = self.contest.is_empty()
                && samples.len() >= MIN_TRUSTED_ROWS
                && drawn == wanted
                && self.draw.chosen[..drawn - searched].iter().any(has_many_levels);
            if !draws_again {
                return Ok(());
            }
            searched = drawn;
        }
    }

    /// Searches the first `drawn` features of the draw.
    #[inline(always)]
    fn search_drawn<S: Simd>(
        &mut self,
        simd: S,
        rows: &PackedRows,
        samples: Samples,
        place: &NodeState,
        drawn: usize,
        control: Control,
    ) -> Result<()> {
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

        if self.can_compare::<S>(count) {
            with_formula!(self.params.criterion, F => {
                kernel!(simd, self.compare::<S, F>(simd, rows, samples, count))
            }, _ => unreachable!("absolute error always sweeps"));
        } else {
            kernel!(simd, self.search_batches(simd, rows, samples, count, control))?;
        }
        for index in count..drawn {
            control.check()?;
            match self.draw.chosen[index] {
                feature if self.reader.columns[feature as usize].has_sets => {
                    if !self.may_category_win(samples, feature) {
                        continue;
                    }
                    self.packing.lay_out(&self.ledger, self.gate.counts_rows());
                    self.packing.pack(simd, &self.ledger, samples, 0..samples.len());
                    self.search_category(samples, place, feature, control)?
                }
                feature => self.search_alone(samples, feature, control)?,
            }
        }
        Ok(())
    }

    /// Searches the first `count` features drawn.
    #[inline(always)]
    fn search_batches<S: Simd>(
        &mut self,
        simd: S,
        rows: &PackedRows,
        samples: Samples,
        count: usize,
        control: Control,
    ) -> Result<()> {
        self.packing.lay_out(&self.ledger, self.gate.counts_rows());
        let mut buffer = std::mem::take(&mut self.batch_ranks);
        for start in (0..count).step_by(LANES) {
            control.check()?;
            let source =
                Source::new(simd, self.reader, samples.rows(), &self.draw.chosen[start..], count - start);
            self.search_batch(simd, (&source, rows, samples), &mut buffer, control)?;
        }
        self.batch_ranks = buffer;
        Ok(())
    }

    /// Sweeps one feature.
    fn search_alone(&mut self, samples: Samples, feature: u32, control: Control) -> Result<()> {
        let ranks = scratch(&mut self.ranks, samples.len());
        self.reader.read(feature as usize, (samples.rows(), samples.len()), ranks);
        self.pairs.clear();
        self.pairs.extend_fallibly(ranks.iter().enumerate().map(|(row, &rank)| pair(rank, row)));
        self.search_pairs(samples, feature, control)
    }

    /// Searches the source's features. Unless the node is streamed, their ranks are stored in `buffer`.
    #[inline(always)]
    fn search_batch<S: Simd>(
        &mut self,
        simd: S,
        (source, packed, samples): (&Source, &PackedRows, Samples),
        buffer: &mut Vec<[u32; LANES]>,
        control: Control,
    ) -> Result<()> {
        let (features, used, is_random) = (&source.features, source.used, self.params.random_splits);
        let (mut random, mut streamed) = (None, None);
        if samples.len() >= self.reader.fewest_streamed && !is_random && self.kernel.is_none() {
            let batch = Batch::streamed(source, source.may_have_gaps(simd));
            streamed = Buckets::of_bytes(&batch, &self.packing, self.ledger.has_classes())
                .map(|buckets| (batch, buckets));
        }
        let (batch, buckets) = match streamed {
            Some(streamed) => streamed,
            None => {
                let ranks = scratch(buffer, samples.len());
                let may_have_gaps = source.gather(simd, packed, ranks);
                self.stored = Some(*features);
                let (batch, ranks) = (Batch::stored(ranks, source, may_have_gaps), &*ranks);
                let buckets = match is_random {
                    true => Buckets::of_one_cut(&batch, &self.packing, self.kernel),
                    false => Buckets::choose(&batch, &self.packing, self.kernel),
                };
                let Some(buckets) = buckets else {
                    return features[..used]
                        .iter()
                        .try_for_each(|&feature| self.search_alone(samples, feature, control));
                };
                self.packing.pack(simd, &self.ledger, samples, 0..samples.len());
                if is_random {
                    let cuts = random.insert(self.draw_cuts(
                        source,
                        ranks,
                        [batch.low.to_array(), batch.high.to_array()],
                    ));
                    let last = u32x8::load_array(simd, each(|lane| cuts[lane].rank));
                    self.histogram.table.cut((&batch, ranks), last, &self.packing);
                } else if buckets.kernel == Kernel::Network {
                    self.histogram.table.sort((&batch, ranks), &self.packing);
                }
                (batch, buckets)
            }
        };
        if buckets.kernel != Kernel::Network {
            kernel!(
                simd,
                self.histogram.table.count((&batch, &buckets), (&self.ledger, samples), &mut self.packing)
            );
        }
        let books = NodeContext {
            ledger: &self.ledger,
            samples,
            packing: &self.packing,
            gate: &self.gate,
            floor: self.contest.floor(),
        };
        let mut cuts = Cuts::default();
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
            if let Some(random) = &random {
                random[lane].restore(source.column(lane), &mut split);
            }
            self.contest.enter(split);
        }
        Ok(())
    }

    /// Draws a cut for each lane, between its lowest and highest rank.
    fn draw_cuts(
        &self,
        source: &Source,
        ranks: &[[u32; LANES]],
        [low, high]: [[u32; LANES]; 2],
    ) -> [RandomCut; LANES] {
        /// With more rows, or few values, a binary search is quicker.
        const MAX_LOOKED_UP: usize = 64;
        let (mut cuts, used) = ([RandomCut::default(); LANES], source.used.min(LANES));
        let columns: [_; LANES] = each_of(source.column(0), |lane| source.column(lane));
        // These reads are mostly from memory, and overlap only if they come together.
        let ends: [_; LANES] = each(|lane| [columns[lane].value(low[lane]), columns[lane].value(high[lane])]);
        for lane in 0..used {
            cuts[lane] = RandomCut::new(
                columns[lane],
                [low[lane], high[lane]],
                ends[lane],
                self.key_of(source.features[lane]),
            );
        }
        if ranks.len() <= MAX_LOOKED_UP
            && columns.iter().any(|column| column.n_ranks() > 256)
            && !columns.iter().any(|column| column.is_binned())
        {
            for lane in 0..used {
                cuts[lane].settle_among(columns[lane], ranks.iter().map(|row| row[lane]));
            }
        } else {
            // The lanes search in step, so that their reads from memory overlap.
            while cuts[..used]
                .iter_mut()
                .zip(columns)
                .fold(false, |more, (cut, column)| more | cut.halve(column))
            {}
        }
        let first = cuts[0];
        cuts[used..].fill(first);
        cuts
    }
}
