//! The vector kernels: score a table's candidate splits, for one feature in each lane, and refine its buckets.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u8x64, u64x8};

use super::LANES;
use super::buckets::{Batch, Buckets, MAX_CELLS};
use super::gather::{Source, TILE};
use super::limits::{Cut, SplitLimits};
use super::packing::{Packing, Words};
use super::table::Table;
use crate::data::Coarsening;
use crate::support::cpu::kernel;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::real::{Real, to_real, widen};
use crate::support::sort::{key, pair, position, sort_pairs};
use crate::train::criterion::{Cursor, Formula, NodeSums, Seek, Span};
use crate::train::params::Kernel;
use crate::train::rows::Samples;

/// A [`Cut`] for each lane.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cuts {
    pub gains: [f64; LANES],
    weights: [f64; LANES],
    ranks: [u32; LANES],
    missing_left: [u32; LANES],
}

impl Cuts {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> Cut {
        let missing_left = self.missing_left[lane] == 1;
        Cut { gain: self.gains[lane], weight: self.weights[lane], rank: self.ranks[lane], missing_left }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, cut: Cut) {
        (self.gains[lane], self.weights[lane]) = (cut.gain, cut.weight);
        (self.ranks[lane], self.missing_left[lane]) = (cut.rank, cut.missing_left.into());
    }
}

/// What every kernel knows of the node.
#[derive(Clone, Copy)]
pub(super) struct NodeContext<'a> {
    pub ledger: &'a NodeSums,
    pub samples: Samples<'a>,
    pub packing: &'a Packing,
    pub gate: &'a SplitLimits,
    /// The gain that a cut must reach to matter; `None` if each lane's own best cut is wanted.
    pub floor: Option<f64>,
}

#[derive(Default)]
pub(super) struct Histogram {
    pub table: Table,
    /// For each bucket: the bits of the left weight and the gain at its edge, and later of its bound.
    edges: Vec<[Words; 2]>,
    /// By cell or, in a streamed node, by bucket: 1 if it is to be refined.
    is_open: Vec<u8>,
    /// The rows in those buckets, and their ranks.
    rows: Vec<u32>,
    ranks: Vec<u32>,
    pairs: Vec<u64>,
    spare: Vec<u64>,
    left: Vec<f64>,
}

impl Histogram {
    /// Finds in the table the best cut of each lane that could win.
    #[inline(always)]
    pub fn search<S: Simd, F: Formula>(
        &mut self,
        (batch, buckets): (&Batch<S>, &Buckets<S>),
        books: NodeContext,
        cuts: &mut Cuts,
    ) {
        let (simd, is_pair) = (batch.low.simd, books.packing.is_pair());
        let has_gaps = batch.gaps.simd_eq(1).any_true();
        // As built, the table has the gaps on the left.
        for missing_left in [true, false] {
            let (gains, weights, place) = match (is_pair, buckets.kernel == Kernel::Network) {
                (true, true) => self.scan::<S, F, true, true>(simd, self.table.splits, books),
                (true, false) => self.scan::<S, F, true, false>(simd, self.table.splits, books),
                (false, true) => self.scan::<S, F, false, true>(simd, self.table.splits, books),
                (false, false) => self.scan::<S, F, false, false>(simd, self.table.splits, books),
            };
            let (low, high) = place.split();
            let place = low.relaxed_narrow(high);
            let ranks =
                if buckets.kernel == Kernel::Network { place } else { buckets.last_rank(batch, place) };
            let (gains, weights, ranks) = (gains.to_array(), weights.to_array(), ranks.to_array());
            if missing_left {
                *cuts = Cuts { gains, weights, ranks, missing_left: batch.gaps.to_array() };
            } else {
                let others = Cuts { gains, weights, ranks, missing_left: [0; LANES] };
                for lane in (0..LANES).filter(|&lane| batch.gaps[lane] == 1) {
                    let mut cut = cuts.get(lane);
                    cut.improve(others.get(lane));
                    cuts.set(lane, cut);
                }
            }
            if buckets.kernel == Kernel::Bound {
                kernel!(simd, self.refine::<S, F>((batch, buckets), books, missing_left, cuts));
            }
            if !(has_gaps && missing_left) {
                return;
            }
            kernel!(simd, self.table.move_gaps(batch, buckets.kernel == Kernel::Network));
        }
    }

    /// Each lane's best row of the table: its gain, its left weight, and its bucket or, if `SORTED`, its rank.
    #[inline(always)]
    fn scan<S: Simd, F: Formula, const PAIR: bool, const SORTED: bool>(
        &mut self,
        simd: S,
        count: usize,
        NodeContext { ledger, packing, gate, .. }: NodeContext,
    ) -> (f64x8<S>, f64x8<S>, u64x8<S>) {
        let (mut best, mut weight) = (f64x8::splat(simd, f64::NEG_INFINITY), f64x8::splat(simd, 0.0));
        let (mut best_place, mut place) = (u64x8::splat(simd, 0), u64x8::splat(simd, 0));
        let (rows, width) = (self.table.rows(), self.table.width);
        let edges = scratch(&mut self.edges, if SORTED { 0 } else { count });
        for index in 0..count {
            let left = packing.sums::<S, PAIR>(simd, &rows[(index + 1) * width..], None);
            let score = F::score(ledger, left);
            let gain = gate.admit(score, left.read(packing.count));
            let mut is_better = gain.simd_gt(best);
            if SORTED {
                place = self.table.ranks[index].load(simd);
                is_better |= gain.simd_eq(best) & place.cast_signed().simd_lt(best_place.cast_signed());
            } else {
                edges[index][0].0 = score.weight.bitcast::<u64x8<S>>().to_array();
                edges[index][1].0 = score.gain.bitcast::<u64x8<S>>().to_array();
            }
            (best, weight) = (gain.larger(best), is_better.select(score.weight, weight));
            best_place = is_better.select(place, best_place);
            place += 1;
        }
        (best, weight, best_place)
    }

    /// Replaces each edge's gain by a bound on the gains inside its bucket. Returns each lane's highest.
    #[inline(always)]
    fn bound<S: Simd, F: Formula, const PAIR: bool>(
        &mut self,
        batch: &Batch<S>,
        count: usize,
        books: NodeContext,
    ) -> f64x8<S> {
        let (simd, rows, width) = (batch.low.simd, self.table.rows(), self.table.width);
        let (zero, none) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, f64::NEG_INFINITY));
        let (mut highest, mut previous, mut start, mut bucket) = (none, zero, zero, zero);
        let (single, spread_unit) = (to_real(widen(batch.gaps)), 1.0 / books.ledger.spread_scale());
        for (index, [end, gain]) in self.edges[..count].iter_mut().enumerate() {
            let (before, after) = rows[index * width..][..2 * width].split_at(width);
            // An edge with an empty side has no gain, which comes as NaN.
            let (end, edge) = (end.load(simd).bitcast(), gain.load(simd).bitcast::<f64x8<S>>().larger(zero));
            let span = Span {
                start,
                end,
                edge: edge.larger(previous),
                before: books.packing.sums::<S, PAIR>(simd, before, None),
                inside: books.packing.sums::<S, PAIR>(simd, after, Some(before)),
                spread: to_real(after[width - 1].load(simd) - before[width - 1].load(simd)) * spread_unit,
            };
            let bound = bucket.if_above(single, F::bound(books.ledger, span), none);
            gain.0 = bound.bitcast::<u64x8<S>>().to_array();
            (highest, previous, start, bucket) = (bound.larger(highest), edge, end, bucket + 1.0);
        }
        highest
    }

    /// Sorts and sweeps the buckets that could hold a winning cut.
    #[inline(always)]
    fn refine<S: Simd, F: Formula>(
        &mut self,
        (batch, buckets): (&Batch<S>, &Buckets<S>),
        books: NodeContext,
        is_first: bool,
        cuts: &mut Cuts,
    ) {
        let highest = match books.packing.is_pair() {
            true => self.bound::<S, F, true>(batch, buckets.count, books),
            false => self.bound::<S, F, false>(batch, buckets.count, books),
        };

        // The lane with the most promise goes first, so that it may raise the floor over the rest.
        let (mut lanes, promise): ([usize; LANES], _) =
            (crate::support::lanes::each(|lane| lane), highest.to_array());
        lanes[..batch.source.used].sort_unstable_by(|&a, &b| promise[b].total_cmp(&promise[a]));
        for &lane in &lanes[..batch.source.used] {
            let rival = f64x8::load_array(highest.simd, cuts.gains).reduce_max();
            let floor = books.floor.map_or(cuts.gains[lane], |floor| floor.larger(rival));
            let floor = (floor - books.ledger.tolerance).larger(f64::MIN);
            let has_gaps = batch.gaps[lane] == 1;
            if highest[lane] >= floor && buckets.shift[lane] > 0 && (is_first || has_gaps) {
                kernel!(highest.simd, self.collect(batch, lane, floor));
                cuts.set(
                    lane,
                    self.sweep::<F>(
                        books,
                        (lane, buckets.coarsening(batch, lane)),
                        is_first && has_gaps,
                        cuts.get(lane),
                    ),
                );
            }
        }
    }

    /// Sorts into `pairs` the rows of one lane whose buckets' bounds reach the floor.
    #[inline(always)]
    fn collect<S: Simd>(&mut self, batch: &Batch<S>, lane: usize, floor: f64) {
        const STEP: usize = 64;
        let (Source { reader, rows, features, .. }, lane) = (batch.source, lane % LANES);
        let is_open = scratch(&mut self.is_open, MAX_CELLS);
        let (first, stride) = if batch.ranks.is_some() {
            (self.table.width * LANES + lane, self.table.width * LANES)
        } else {
            (0, 1)
        };
        for (bucket, [_, bound]) in self.edges[..self.table.splits].iter().enumerate() {
            is_open[first + bucket * stride] = u8::from(f64::from_bits(bound.0[lane]) >= floor);
        }
        self.pairs.clear();
        let (bytes, mut flags) =
            (if batch.ranks.is_none() { batch.source.column(lane).bytes() } else { &[] }, [0; TILE]);
        for (start, rows) in (0..).step_by(TILE).zip(rows.chunks(TILE)) {
            if batch.ranks.is_some() {
                let cells = &self.table.cells[start..][..rows.len()];
                flags
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(flag, cells)| *flag = is_open[usize::from(cells[lane])]);
            } else {
                flags
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(flag, &row)| *flag = is_open[usize::from(bytes[row as usize])]);
            }
            flags[rows.len()..].fill(0);
            for (step, flags) in flags.as_chunks::<STEP>().0.iter().enumerate() {
                let mut bits = u8x64::load_array_ref(batch.low.simd, flags).simd_eq(1).to_bitmask();
                while bits != 0 {
                    self.pairs.push_fallibly(pair(0, start + step * STEP + bits.trailing_zeros() as usize));
                    bits &= bits - 1;
                }
            }
        }
        if let Some(ranks) = batch.ranks {
            self.pairs
                .iter_mut()
                .for_each(|entry| *entry = pair(ranks[position(*entry)][lane], position(*entry)));
        } else {
            self.rows.clear();
            self.rows.extend_fallibly(self.pairs.iter().map(|&entry| rows[position(entry)]));
            let ranks = scratch(&mut self.ranks, self.rows.len());
            reader.read(features[lane] as usize, (&self.rows, rows.len()), ranks);
            self.pairs.iter_mut().zip(ranks).for_each(|(entry, rank)| *entry = pair(*rank, position(*entry)));
        }
        sort_pairs(&mut self.pairs, &mut self.spare);
    }

    /// Improves on `best` by sweeping each bucket in `pairs`, from the sums before it.
    #[inline(never)]
    fn sweep<F: Formula>(
        &mut self,
        NodeContext { ledger, samples, packing, gate, .. }: NodeContext,
        (lane, coarsening): (usize, Coarsening),
        missing_left: bool,
        mut best: Cut,
    ) -> Cut {
        let (mut cursor, table) = (F::Cursor::new(ledger, samples, &mut self.left), self.table.rows());
        let (mut current, mut previous, mut rows) = (usize::MAX, 0, 0.0);
        for (index, &pair) in self.pairs.iter().enumerate() {
            cursor.look_ahead(&self.pairs, index);
            let bucket = coarsening.bucket(key(pair)) as usize;
            if bucket != current {
                let before = &table[bucket * self.table.width..];
                cursor.seek(|channel| packing.channels[channel].in_lane(before, lane));
                (current, rows) = (bucket, packing.count.in_lane(before, lane));
            } else if key(pair) != previous {
                let score = cursor.score();
                if score.gain >= best.gain {
                    best.improve(Cut {
                        gain: gate.admit(score, rows),
                        weight: score.weight,
                        rank: previous,
                        missing_left,
                    });
                }
            }
            cursor.push(position(pair));
            (previous, rows) = (key(pair), rows + 1.0);
        }
        best
    }
}
