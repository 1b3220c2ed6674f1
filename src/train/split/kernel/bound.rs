//! The Bound kernel, for large nodes: finds the exact best cut while sorting only a few of the rows.
//!
//! A coarse histogram gives the true gain at each bucket's edge. The criterion then bounds the gain of any cut
//! *inside* each bucket, from the bucket's sums alone. Only a bucket whose bound reaches the best gain so far is
//! sorted and swept. For twelve rows in three buckets, under Gini impurity:
//!
//! ```text
//! classes, by rank        A A A A | A A A B | B B A B
//! gain at the edge              1.33      2.08
//! bound on the inside      1.33      3.73      3.56
//! ```
//!
//! The best edge gains 2.08, so the first bucket is never sorted. Sweeping the others finds the best cut, which gains
//! 3.73. A bucket whose bound only ties is swept too, since a lower threshold wins a tie.
//!
//! The result is exact as long as no bound is below the gain of a cut that it covers. `docs/split-search.md` proves
//! that for each criterion, and [`NodeSums::tolerance`](crate::train::criterion::NodeSums::tolerance) covers rounding.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u8x64};

use super::counters::count;
use crate::data::Coarsening;
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::real::{Real, to_real, widen};
use crate::support::sort::{key, pair, position, sort_pairs};
use crate::train::criterion::{Bucket, Cursor, Formula, SeekableCursor};
use crate::train::split::candidate::Cut;
use crate::train::split::histogram::{Buckets, Edge, LaneCuts, MAX_CELLS, NodeContext, PrefixSums};
use crate::train::split::ranks::{BatchRanks, LANES, RankSource, TILE};

/// A histogram that the Count kernel has filled, with `is_bounded` set.
pub(super) struct CoarseHistogram<'a, S: Simd> {
    pub table: &'a PrefixSums,
    pub ranks: &'a BatchRanks<'a, S>,
    pub buckets: &'a Buckets<S>,
    /// If the ranks are stored, the cells that each row was added to.
    pub cells: &'a [[u16; LANES]],
}

/// The buffers of the Bound kernel. A bucket is *open* if it must be swept.
#[derive(Default)]
pub(super) struct BoundKernel {
    /// 1 for an open bucket. It is indexed by cell or, in a streamed node, by bucket.
    is_open: Vec<u8>,
    /// The `(rank, position)` pairs of the rows in open buckets.
    pairs: Vec<u64>,
    spare: Vec<u64>,
    /// In a streamed node, those rows and their ranks, while the ranks are read.
    rows: Vec<u32>,
    ranks: Vec<u32>,
    cursor_sums: Vec<f64>,
}

impl BoundKernel {
    /// Improves `cuts` by sweeping every bucket that could hold a winning cut. `edges` must be fresh from the scan
    /// of the table, and `missing_left` says on which side that table has the missing values.
    #[inline(always)]
    pub fn refine<S: Simd, F: Formula>(
        &mut self,
        histogram: &CoarseHistogram<S>,
        edges: &mut [Edge],
        node: NodeContext,
        missing_left: bool,
        cuts: &mut LaneCuts,
    ) {
        let CoarseHistogram { table, ranks, buckets, .. } = *histogram;
        let simd = ranks.simd();
        let highest_bounds = if node.packing.is_pair() {
            bound_buckets::<S, F, true>(table, ranks, edges, node).to_array()
        } else {
            bound_buckets::<S, F, false>(table, ranks, edges, node).to_array()
        };

        // The lane with the most promise goes first, so that it may raise the floor above the others' bounds.
        let mut lanes: [usize; LANES] = each(|lane| lane);
        let lanes = &mut lanes[..ranks.batch.n_used];
        lanes.sort_unstable_by(|&a, &b| highest_bounds[b].total_cmp(&highest_bounds[a]));
        for &lane in &*lanes {
            let best_in_batch = f64x8::load_array(simd, cuts.gains).reduce_max();
            let to_beat = node.floor.map_or(cuts.gains[lane], |floor| floor.larger(best_in_batch));
            // The floor is kept finite, so that a bound of minus infinity never opens a bucket.
            let floor = (to_beat - node.sums.tolerance).larger(f64::MIN);
            let has_missing = ranks.has_missing[lane] == 1;
            // Moving the missing values changes nothing in a lane that has none.
            let is_new = missing_left || has_missing;
            if highest_bounds[lane] >= floor && buckets.shift[lane] > 0 && is_new {
                count(|counts| counts.refined_features += 1);
                kernel!(simd, self.sort_open_buckets(histogram, edges, lane, floor));
                let coarsening = buckets.of_lane(ranks, lane);
                let best = self.sweep::<F>(
                    table,
                    node,
                    lane,
                    coarsening,
                    missing_left && has_missing,
                    cuts.get(lane),
                );
                cuts.set(lane, best);
            }
        }
    }

    /// Sorts into `pairs` the rows of one lane whose buckets' bounds reach the floor.
    #[inline(always)]
    fn sort_open_buckets<S: Simd>(
        &mut self,
        histogram: &CoarseHistogram<S>,
        edges: &[Edge],
        lane: usize,
        floor: f64,
    ) {
        let CoarseHistogram { table, ranks, cells, .. } = *histogram;
        let batch = ranks.batch;
        // The remainder changes nothing, but spares the loops their bounds checks.
        let lane = lane % LANES;
        let is_open = scratch(&mut self.is_open, MAX_CELLS);
        let (first, stride) = match ranks.source {
            RankSource::Stored(_) => (table.width * LANES + lane, table.width * LANES),
            RankSource::Streamed => (0, 1),
        };
        for (bucket, edge) in edges.iter().enumerate() {
            is_open[first + bucket * stride] = u8::from(edge.gain_then_bound[lane] >= floor);
        }

        // Few rows are in open buckets. So each tile's rows are flagged without a branch, and the flags are then
        // searched 64 at a time.
        self.pairs.clear();
        let mut flags = [0; TILE];
        for (start, rows) in (0..).step_by(TILE).zip(batch.rows.chunks(TILE)) {
            match ranks.source {
                RankSource::Stored(_) => {
                    let rows = flags.iter_mut().zip(&cells[start..][..rows.len()]);
                    rows.for_each(|(flag, cells)| *flag = is_open[usize::from(cells[lane])]);
                }
                RankSource::Streamed => {
                    let bytes = batch.column(lane).bytes();
                    let rows = flags.iter_mut().zip(rows);
                    rows.for_each(|(flag, &row)| *flag = is_open[usize::from(bytes[row as usize])]);
                }
            }
            flags[rows.len()..].fill(0);
            for (index, flags) in flags.as_chunks::<64>().0.iter().enumerate() {
                let mut bits = u8x64::load_array_ref(ranks.simd(), flags).simd_eq(1).to_bitmask();
                while bits != 0 {
                    self.pairs.push_fallibly(pair(0, start + 64 * index + bits.trailing_zeros() as usize));
                    bits &= bits - 1;
                }
            }
        }

        // The pairs have their positions. Now they get their ranks.
        match ranks.source {
            RankSource::Stored(stored) => {
                for entry in &mut self.pairs {
                    *entry = pair(stored[position(*entry)][lane], position(*entry));
                }
            }
            RankSource::Streamed => {
                self.rows.clear();
                self.rows.extend_fallibly(self.pairs.iter().map(|&entry| batch.rows[position(entry)]));
                let read = scratch(&mut self.ranks, self.rows.len());
                batch.reader.read(batch.features[lane], &self.rows, batch.rows.len(), read);
                for (entry, &rank) in self.pairs.iter_mut().zip(&*read) {
                    *entry = pair(rank, position(*entry));
                }
            }
        }
        sort_pairs(&mut self.pairs, &mut self.spare);
    }

    /// Improves on `best` with the cuts inside each bucket of `pairs`, starting from the table's sums before it.
    #[inline(never)]
    fn sweep<F: Formula>(
        &mut self,
        table: &PrefixSums,
        node: NodeContext,
        lane: usize,
        coarsening: Coarsening,
        missing_left: bool,
        mut best: Cut,
    ) -> Cut {
        let NodeContext { sums, samples, packing, limits, .. } = node;
        let mut cursor = F::Cursor::new(sums, samples, &mut self.cursor_sums);
        let words = table.words();
        let mut current_bucket = usize::MAX;
        let mut previous_rank = 0;
        let mut left_rows = 0.0;
        for (index, &pair) in self.pairs.iter().enumerate() {
            cursor.look_ahead(&self.pairs, index);
            let rank = key(pair);
            let bucket = coarsening.bucket(rank) as usize;
            if bucket != current_bucket {
                let before = &words[bucket * table.width..];
                cursor.seek(|channel| packing.channels[channel].unpack_lane(before, lane));
                left_rows = packing.row_count.unpack_lane(before, lane);
                current_bucket = bucket;
            } else if rank != previous_rank {
                let score = cursor.score();
                if score.gain >= best.gain {
                    let gain = limits.allowed_gain(score, left_rows);
                    best.improve(Cut {
                        gain,
                        left_weight: score.left_weight,
                        rank: previous_rank,
                        missing_left,
                    });
                }
            }
            cursor.push(position(pair));
            previous_rank = rank;
            left_rows += 1.0;
        }
        best
    }
}

/// Replaces each edge's gain by a bound on the gains inside the bucket before it. Returns each lane's highest.
#[inline(always)]
fn bound_buckets<S: Simd, F: Formula, const PAIR: bool>(
    table: &PrefixSums,
    ranks: &BatchRanks<S>,
    edges: &mut [Edge],
    node: NodeContext,
) -> f64x8<S> {
    let simd = ranks.simd();
    let words = table.words();
    let width = table.width;
    let zero = f64x8::splat(simd, 0.0);
    let no_cut = f64x8::splat(simd, f64::NEG_INFINITY);
    // The buckets up to this one hold the missing values and the lowest rank, and so have no cut inside.
    let last_single_bucket = to_real(widen(ranks.has_missing));
    let spread_unit = 1.0 / node.sums.spread_scale();

    let mut highest = no_cut;
    let mut start = zero;
    let mut start_gain = zero;
    let mut bucket_number = zero;
    for (index, edge) in edges.iter_mut().enumerate() {
        let (before, after) = words[index * width..][..2 * width].split_at(width);
        let end = f64x8::load_array_ref(simd, &edge.left_weight);
        // An edge with an empty side has no gain. That comes as NaN, which `larger` turns into zero.
        let end_gain = f64x8::load_array_ref(simd, &edge.gain_then_bound).larger(zero);
        let bucket = Bucket {
            start,
            end,
            edge_gain: end_gain.larger(start_gain),
            before: node.packing.sums::<S, PAIR>(simd, before),
            inside: node.packing.sums::<S, PAIR>(simd, after).minus(before),
            // With classes this is meaningless, and is not read.
            spread: to_real(after[width - 1].load(simd) - before[width - 1].load(simd)) * spread_unit,
        };
        let bound = bucket_number.if_above(last_single_bucket, F::bound(node.sums, bucket), no_cut);
        edge.gain_then_bound = bound.to_array();
        highest = bound.larger(highest);
        start = end;
        start_gain = end_gain;
        bucket_number += 1.0;
    }
    highest
}
