//! Scores every cut of a table, and keeps the best in each lane.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::packing::Packing;
use super::prefix_sums::{PrefixSums, TableRows};
use crate::support::memory::scratch;
use crate::support::real::Real;
use crate::train::criterion::{Formula, NodeSums};
use crate::train::rows::Samples;
use crate::train::split::candidate::{Cut, SplitLimits};
use crate::train::split::ranks::{BatchRanks, LANES};

/// What scoring needs to know about the node.
#[derive(Clone, Copy)]
pub struct NodeContext<'a> {
    pub sums: &'a NodeSums,
    pub samples: Samples<'a>,
    pub packing: &'a Packing,
    pub limits: &'a SplitLimits,
    /// The gain that a cut must reach to matter. It is `None` if each lane's own best cut is wanted.
    pub floor: Option<f64>,
}

/// A [`Cut`] for each lane.
#[derive(Debug, Clone, Copy, Default)]
pub struct LaneCuts {
    pub gains: [f64; LANES],
    left_weights: [f64; LANES],
    ranks: [u32; LANES],
    /// 1 or 0.
    pub missing_left: [u32; LANES],
}

impl LaneCuts {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> Cut {
        Cut {
            gain: self.gains[lane],
            left_weight: self.left_weights[lane],
            rank: self.ranks[lane],
            missing_left: self.missing_left[lane] == 1,
        }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, cut: Cut) {
        self.gains[lane] = cut.gain;
        self.left_weights[lane] = cut.left_weight;
        self.ranks[lane] = cut.rank;
        self.missing_left[lane] = cut.missing_left.into();
    }
}

/// The cut that follows one bucket of a histogram, in each lane.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Edge {
    pub left_weight: [f64; LANES],
    /// The scan writes the cut's gain here, whether or not the limits allow the cut. The Bound kernel then replaces
    /// that by its bound on the bucket, since a third vector for each bucket would crowd the cache.
    pub gain_then_bound: [f64; LANES],
}

/// The best cut of a table in each lane.
struct BestRows<S: Simd> {
    gains: f64x8<S>,
    left_weights: f64x8<S>,
    /// The cut's bucket or its rank, according to the kind of table.
    places: u64x8<S>,
}

/// Scans tables.
#[derive(Default)]
pub struct CutScanner {
    /// After the scan of a histogram, the edge of each bucket.
    pub edges: Vec<Edge>,
}

impl CutScanner {
    /// The best allowed cut of the table in each lane, with `missing_left` unset. Ties go to the lowest rank.
    #[inline(always)]
    pub fn scan<S: Simd, F: Formula>(
        &mut self,
        table: &PrefixSums,
        ranks: &BatchRanks<S>,
        rows: TableRows<S>,
        node: NodeContext,
    ) -> LaneCuts {
        let simd = ranks.simd();
        let best = match (node.packing.is_pair(), rows) {
            (true, TableRows::Ranks) => self.best_rows::<S, F, true, true>(simd, table, node),
            (true, TableRows::Buckets(_)) => self.best_rows::<S, F, true, false>(simd, table, node),
            (false, TableRows::Ranks) => self.best_rows::<S, F, false, true>(simd, table, node),
            (false, TableRows::Buckets(_)) => self.best_rows::<S, F, false, false>(simd, table, node),
        };
        let (low_lanes, high_lanes) = best.places.split();
        let places = low_lanes.relaxed_narrow(high_lanes);
        let cut_ranks = match rows {
            TableRows::Ranks => places,
            TableRows::Buckets(buckets) => buckets.last_rank(ranks, places),
        };
        LaneCuts {
            gains: best.gains.to_array(),
            left_weights: best.left_weights.to_array(),
            ranks: cut_ranks.to_array(),
            missing_left: [0; LANES],
        }
    }

    /// The loop, compiled for each kind of packing and each kind of table.
    #[inline(always)]
    fn best_rows<S: Simd, F: Formula, const PAIR: bool, const BY_RANK: bool>(
        &mut self,
        simd: S,
        table: &PrefixSums,
        node: NodeContext,
    ) -> BestRows<S> {
        let NodeContext { sums, packing, limits, .. } = node;
        let PrefixSums { width, n_cuts, .. } = *table;
        let words = table.words();
        let edges = scratch(&mut self.edges, if BY_RANK { 0 } else { n_cuts });
        let mut best = BestRows {
            gains: f64x8::splat(simd, f64::NEG_INFINITY),
            left_weights: f64x8::splat(simd, 0.0),
            places: u64x8::splat(simd, 0),
        };
        let mut place = u64x8::splat(simd, 0);
        for cut in 0..n_cuts {
            let left = packing.sums::<S, PAIR>(simd, &words[(cut + 1) * width..]);
            let score = F::score(sums, left);
            let gain = limits.allowed_gain(score, left.unpack(packing.row_count));
            let mut is_better = gain.simd_gt(best.gains);
            if BY_RANK {
                // Such cuts need not come in order of rank. Before AVX-512, only signed words compare in one step.
                place = table.ranks[cut].load(simd);
                is_better |=
                    gain.simd_eq(best.gains) & place.cast_signed().simd_lt(best.places.cast_signed());
            } else {
                edges[cut].left_weight = score.left_weight.to_array();
                edges[cut].gain_then_bound = score.gain.to_array();
            }
            best.gains = gain.larger(best.gains);
            best.left_weights = is_better.select(score.left_weight, best.left_weights);
            best.places = is_better.select(place, best.places);
            place += 1;
        }
        best
    }
}
