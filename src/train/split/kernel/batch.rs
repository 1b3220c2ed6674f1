//! Runs the chosen kernel on each batch of a node's dense features, and offers what it finds.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::bound::{BoundKernel, CoarseHistogram};
use super::choose::{Plan, plan_stored, plan_streamed, should_compare};
use super::compare::CompareKernel;
use super::count::CountKernel;
use super::counters::{count, count_kernel};
use super::network::NetworkKernel;
use super::random::{RandomCut, RandomCutScorer};
use super::sweep::SweepKernel;
use crate::data::PackedRows;
use crate::support::cpu::kernel;
use crate::support::error::Result;
use crate::support::lanes::each;
use crate::support::parallel::Control;
use crate::support::real::widen;
use crate::train::criterion::{Formula, with_formula};
use crate::train::params::Kernel;
use crate::train::rows::Samples;
use crate::train::split::candidate::Candidate;
use crate::train::split::features::{DrawnFeatures, priority};
use crate::train::split::histogram::{CutScanner, LaneCuts, NodeContext, PrefixSums};
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::{BatchRanks, FeatureBatch, LANES, RankSource, StoredRanks};

/// One thread's buffers for all the kernels.
#[derive(Default)]
pub struct Kernels {
    pub stored_ranks: StoredRanks,
    pub sweep: SweepKernel,
    compare: CompareKernel,
    tables: TableKernels,
}

/// The kernels that build a table of prefix sums, and the table that they share.
#[derive(Default)]
struct TableKernels {
    table: PrefixSums,
    scanner: CutScanner,
    network: NetworkKernel,
    count: CountKernel,
    bound: BoundKernel,
    random: RandomCutScorer,
}

impl Kernels {
    /// Offers to `node.best` the best cut of some features. None may be a category or have a monotonic constraint,
    /// and nothing may have been offered yet.
    #[inline(always)]
    pub fn search<S: Simd>(
        &mut self,
        simd: S,
        node: &mut NodeSearch,
        packed: &PackedRows,
        samples: Samples,
        features: DrawnFeatures,
        control: Control,
    ) -> Result<()> {
        if should_compare::<S>(node, features.len) {
            with_formula!(node.criterion(), F => {
                kernel!(simd, self.compare.search::<S, F>(simd, node, packed, samples, features))
            }, _ => unreachable!("a criterion without a formula always sweeps"));
            return Ok(());
        }
        kernel!(simd, self.search_batches(simd, node, packed, samples, features, control))
    }

    #[inline(always)]
    fn search_batches<S: Simd>(
        &mut self,
        simd: S,
        node: &mut NodeSearch,
        packed: &PackedRows,
        samples: Samples,
        features: DrawnFeatures,
        control: Control,
    ) -> Result<()> {
        node.lay_out_packing();
        let reader = node.options.reader;
        for start in (0..features.len).step_by(LANES) {
            control.check()?;
            let batch = FeatureBatch::new(
                simd,
                reader,
                samples.rows(),
                &features.padded[start..],
                features.len - start,
            );
            let (ranks, plan) = match plan_streamed(simd, &batch, node) {
                Some(streamed) => streamed,
                None => {
                    let ranks = self.stored_ranks.gather(simd, &batch, packed);
                    (ranks, plan_stored(&ranks, node))
                }
            };
            if let Plan::Sweep = plan {
                for &feature in &batch.features[..batch.n_used] {
                    self.sweep.search_dense(node, samples, feature, control)?;
                }
            } else {
                self.tables.search(node, samples, &ranks, &plan);
            }
        }
        Ok(())
    }
}

impl TableKernels {
    /// Builds the plan's table, finds each lane's best cut in it, and offers those.
    #[inline(always)]
    fn search<S: Simd>(
        &mut self,
        node: &mut NodeSearch,
        samples: Samples,
        ranks: &BatchRanks<S>,
        plan: &Plan<S>,
    ) {
        let simd = ranks.simd();
        match ranks.source {
            RankSource::Stored(_) => node.pack_all_rows(simd, samples),
            // Each tile is packed just before it is added, so that it stays in cache.
            RankSource::Streamed => count(|counts| counts.streamed_batches += 1),
        }
        let mut random_cuts = None;
        match plan {
            Plan::Network => self.network.build(&mut self.table, ranks, &node.packing),
            Plan::Count(buckets) | Plan::Bound(buckets) => {
                let is_bounded = matches!(plan, Plan::Bound(_));
                count_kernel(if is_bounded { Kernel::Bound } else { Kernel::Count });
                kernel!(simd, self.count.build(&mut self.table, ranks, buckets, node, samples, is_bounded));
            }
            Plan::RandomCuts => {
                let cuts = RandomCut::draw_batch(
                    node,
                    ranks.batch,
                    ranks.stored(),
                    ranks.low.to_array(),
                    ranks.high.to_array(),
                );
                self.random.build(&mut self.table, ranks, random_cuts.insert(cuts), &node.packing);
            }
            Plan::Sweep => unreachable!("a sweep builds no table"),
        }

        let context = node.context(samples);
        let mut cuts = LaneCuts::default();
        with_formula!(node.criterion(), F => {
            kernel!(simd, self.find_cuts::<S, F>(ranks, plan, context, &mut cuts))
        }, _ => unreachable!("a criterion without a formula always sweeps"));
        offer_cuts(simd, node, ranks.batch, &cuts, random_cuts.as_ref());
    }

    /// Sets `cuts` to the best cut of each lane that could win the node. Other lanes may get a worse cut.
    #[inline(always)]
    fn find_cuts<S: Simd, F: Formula>(
        &mut self,
        ranks: &BatchRanks<S>,
        plan: &Plan<S>,
        node: NodeContext,
        cuts: &mut LaneCuts,
    ) {
        let simd = ranks.simd();
        let rows = plan.table_rows();
        let has_missing = ranks.has_any_missing();
        // As built, the table has the missing values on the left. If there are any, a second pass tries the right.
        for missing_left in [true, false] {
            let found = self.scanner.scan::<S, F>(&self.table, ranks, rows, node);
            if missing_left {
                *cuts = found;
                cuts.missing_left = ranks.has_missing.to_array();
            } else {
                for lane in (0..LANES).filter(|&lane| ranks.has_missing[lane] == 1) {
                    let mut cut = cuts.get(lane);
                    cut.improve(found.get(lane));
                    cuts.set(lane, cut);
                }
            }
            if let Plan::Bound(buckets) = plan {
                let histogram =
                    CoarseHistogram { table: &self.table, ranks, buckets, cells: &self.count.cells };
                let edges = &mut self.scanner.edges[..buckets.count];
                kernel!(simd, self.bound.refine::<S, F>(&histogram, edges, node, missing_left, cuts));
            }
            if !(has_missing && missing_left) {
                return;
            }
            kernel!(simd, self.table.move_missing_right(ranks, rows));
        }
    }
}

/// Offers a batch's cuts to `node.best`.
#[inline(always)]
fn offer_cuts<S: Simd>(
    simd: S,
    node: &mut NodeSearch,
    batch: &FeatureBatch,
    cuts: &LaneCuts,
    random_cuts: Option<&[RandomCut; LANES]>,
) {
    let priorities: [u32; LANES] = each(|lane| priority(node.key, batch.features[lane]));
    let mut lanes = 0..batch.n_used;
    if node.best.floor().is_some() {
        // Only the best lane can win. It is found without a branch, since in small nodes most lanes tie.
        let gains = f64x8::load_array(simd, cuts.gains);
        let keys = widen(u32x8::load_array(simd, priorities)) << 32
            | u64x8::load_array(simd, each(|lane| lane as u64));
        let best_key = gains.simd_eq(gains.reduce_max()).select(keys, keys | u64::MAX).reduce_min();
        let best_lane = best_key as usize % LANES;
        lanes = best_lane..best_lane + 1;
    }
    for lane in lanes {
        let mut candidate = Candidate {
            feature: batch.features[lane],
            priority: priorities[lane],
            cut: cuts.get(lane),
            ..Candidate::default()
        };
        if let Some(random_cuts) = random_cuts {
            random_cuts[lane].restore(batch.column(lane), &mut candidate);
        }
        node.best.offer(candidate);
    }
}
