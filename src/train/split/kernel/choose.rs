//! Picks the kernel. The choice changes the speed alone, so any constant here can be retuned without changing a tree.
//!
//! There are three questions, in order, since each needs more of the node to have been read:
//!
//! 1. [`should_compare`]: is the node tiny? Then one run of Compare searches all its features.
//! 2. [`plan_streamed`]: is it huge? Then a batch's histograms are filled straight from the columns.
//! 3. [`plan_stored`]: otherwise the batch's ranks are gathered, and [`cheapest_kernel`] decides from their range.

use fearless_simd::prelude::*;

use super::compare::CompareKernel;
use super::network::NetworkKernel;
use super::random::MAX_RANDOM_CUTS;
use crate::train::params::Kernel;
use crate::train::split::histogram::{Buckets, MAX_CELLS, TableRows};
use crate::train::split::node::NodeSearch;
use crate::train::split::ranks::{BatchRanks, FeatureBatch, LANES};

/// A node is *small* if scoring a cut after each of its rows costs less than setting up the Bound kernel: its
/// buckets' bounds, and a scalar sort and sweep for each feature. Costs are in units of one channel of one row.
///
/// Sorting a row by the network costs as much as scoring this many more channels.
const SORTING_COST: usize = 2;
/// The Bound kernel's cost for a batch, however few features it has. A higher figure would send larger nodes to the
/// network, whose cost grows faster than their rows; a lower one would bound nodes that are too small to repay it.
const BOUND_COST_PER_BATCH: usize = 288;
/// Its cost for each feature, for every two bytes in the CPU's vectors. The network sorts all its lanes at one
/// price, so it gains on the Bound kernel's scalar work with each lane in use, and with wider vectors.
const BOUND_COST_PER_FEATURE: usize = 3;

/// Up to this many words in each lane, a bucket for each rank beats bounding in a large node. A larger table
/// misses the first cache so often that the sorting which it spares is the cheaper.
const MAX_COUNTED_WORDS: usize = 1024;

/// The range of the number of coarse buckets. Fewer bound too loosely to spare any sorting, and more leave the
/// first cache.
const MIN_COARSE_BUCKETS: usize = 16;
const MAX_COARSE_BUCKETS: usize = 512;
/// Within that range, there are up to this many buckets for each root of the rows. More buckets take longer to
/// bound, and fewer leave more rows to sort; the two costs balance at a multiple of the root.
const BUCKETS_PER_ROOT_ROW: usize = 8;
/// A test that forces the Bound kernel gets this few, so that even a small node has buckets to refine.
const FORCED_COARSE_BUCKETS: usize = 4;

/// A table is scored in every channel of every bucket, but a sweep touches only each row's own class. With many
/// classes, a sweep is therefore cheaper once the table has more than this many sums for each row. Coarse buckets
/// are allowed fewer, since each is also bounded, and those of a streamed node fewer still, since gathering its ranks
/// would allow a smaller table.
const MAX_COUNTED_SUMS_PER_ROW: usize = 24;
const MAX_BOUNDED_SUMS_PER_ROW: usize = 8;
const MAX_STREAMED_SUMS_PER_ROW: usize = 4;

/// Random cuts take a pass over the rows for each word. With more words than this, a sweep is cheaper.
const MAX_RANDOM_CUT_WORDS: usize = 64;
const _: () = assert!((MAX_RANDOM_CUTS + 1) * MAX_RANDOM_CUT_WORDS * LANES <= MAX_CELLS);

/// How one batch is searched.
#[derive(Debug, Clone, Copy)]
pub(super) enum Plan<S: Simd> {
    Network,
    Count(Buckets<S>),
    Bound(Buckets<S>),
    /// Each feature is swept on its own.
    Sweep,
    /// One random cut of each feature is scored.
    RandomCuts,
}

impl<S: Simd> Plan<S> {
    /// A histogram needs bounds only if some bucket holds several ranks.
    #[inline(always)]
    fn histogram(buckets: Buckets<S>) -> Self {
        if buckets.are_exact() { Self::Count(buckets) } else { Self::Bound(buckets) }
    }

    /// What the rows of the table that this plan builds stand for.
    #[inline(always)]
    pub fn table_rows(&self) -> TableRows<'_, S> {
        debug_assert!(!matches!(self, Self::Sweep), "a sweep builds no table");
        match self {
            Self::Count(buckets) | Self::Bound(buckets) => TableRows::Buckets(buckets),
            Self::Network | Self::RandomCuts | Self::Sweep => TableRows::Ranks,
        }
    }
}

/// The fastest kernel for a batch whose ranks were gathered.
#[inline(always)]
fn cheapest_kernel(work: Workload) -> Kernel {
    if work.is_small() && work.n_ranks > work.n_rows && work.fits_network() {
        Kernel::Network
    } else if (work.is_small() || work.has_few_ranks()) && work.fits_table(work.n_ranks) {
        let is_worthwhile = work.is_small() || work.has_rows_for(work.n_ranks, MAX_COUNTED_SUMS_PER_ROW);
        if is_worthwhile { Kernel::Count } else { Kernel::Sweep }
    } else if work.can_bound(work.n_coarse_buckets()) {
        Kernel::Bound
    } else {
        Kernel::Sweep
    }
}

/// Whether the Compare kernel searches this many features of the node. It is the fastest wherever it fits.
#[inline(always)]
pub(super) fn should_compare<S: Simd>(node: &NodeSearch, n_features: usize) -> bool {
    node.options.may_compare & CompareKernel::fits::<S>(&node.sums, n_features)
}

/// The plan for filling a batch's histograms straight from the columns, if that is the fastest.
#[inline(always)]
pub(super) fn plan_streamed<'a, S: Simd>(
    simd: S,
    batch: &'a FeatureBatch,
    node: &NodeSearch,
) -> Option<(BatchRanks<'a, S>, Plan<S>)> {
    let options = &node.options;
    let n_rows = batch.rows.len();
    if n_rows < options.reader.min_rows_streamed
        || options.params.random_splits
        || options.forced_kernel.is_some()
    {
        return None;
    }
    let ranks = BatchRanks::streamed(simd, batch);
    let buckets = Buckets::of_column_bytes(&ranks);
    let n_words = node.packing.n_words();
    let is_worthwhile = buckets.count * node.packing.channels.len() <= MAX_STREAMED_SUMS_PER_ROW * n_rows;
    // Bounds on numbers cost a second sum, which a table with a bucket for each rank is spared.
    let is_better_counted = !node.sums.has_classes()
        && !buckets.are_exact()
        && ranks.high.reduce_max() as usize * n_words < MAX_COUNTED_WORDS;
    let stride_fits_byte = (n_words + 1) * LANES <= u8::MAX.into();
    (is_worthwhile && !is_better_counted && stride_fits_byte).then_some((ranks, Plan::histogram(buckets)))
}

/// The plan for a batch whose ranks were gathered. A forced kernel that does not fit gives way to a sweep.
#[inline(always)]
pub(super) fn plan_stored<S: Simd>(ranks: &BatchRanks<S>, node: &NodeSearch) -> Plan<S> {
    let forced = node.options.forced_kernel;
    let n_words = node.packing.n_words();
    if node.options.params.random_splits {
        let is_swept = n_words > MAX_RANDOM_CUT_WORDS || forced == Some(Kernel::Sweep);
        return if is_swept { Plan::Sweep } else { Plan::RandomCuts };
    }
    let exact_buckets = Buckets::one_per_rank(ranks);
    let work = Workload {
        n_rows: ranks.batch.rows.len(),
        n_features: ranks.batch.n_used,
        n_ranks: exact_buckets.count,
        n_channels: node.packing.channels.len(),
        n_words,
        vector_bytes: S::u8s::LEN,
    };
    let kernel = match forced {
        None | Some(Kernel::Compare) => cheapest_kernel(work),
        Some(Kernel::Network) if work.fits_network() => Kernel::Network,
        Some(Kernel::Count) if work.fits_table(work.n_ranks) => Kernel::Count,
        Some(Kernel::Bound) if work.fits_coarse_table(FORCED_COARSE_BUCKETS) => Kernel::Bound,
        Some(_) => Kernel::Sweep,
    };
    match kernel {
        Kernel::Network => Plan::Network,
        Kernel::Count => Plan::Count(exact_buckets),
        Kernel::Bound => {
            let n_buckets =
                if forced == Some(Kernel::Bound) { FORCED_COARSE_BUCKETS } else { work.n_coarse_buckets() };
            Plan::histogram(Buckets::coarse(ranks, n_buckets))
        }
        Kernel::Sweep | Kernel::Compare => Plan::Sweep,
    }
}

/// The sizes on which the cost of searching a batch depends.
#[derive(Debug, Clone, Copy)]
struct Workload {
    n_rows: usize,
    n_features: usize,
    /// The most ranks that any of the features spans in the node, counting one for missing values.
    n_ranks: usize,
    n_channels: usize,
    /// The words that the channels are packed into.
    n_words: usize,
    vector_bytes: usize,
}

impl Workload {
    #[inline(always)]
    fn is_small(self) -> bool {
        let network_cost = self.n_rows * (self.n_channels + SORTING_COST);
        network_cost
            <= BOUND_COST_PER_BATCH + self.n_features * self.vector_bytes * BOUND_COST_PER_FEATURE / 2
    }

    /// Whether a bucket for each rank beats coarse buckets: it would hardly make the table longer, or the table
    /// stays in cache and costs less to scan than to fill.
    #[inline(always)]
    fn has_few_ranks(self) -> bool {
        self.n_ranks <= 2 * self.ideal_coarse_buckets()
            || (self.has_rows_for(self.n_ranks, 1) && self.n_ranks * self.n_words <= MAX_COUNTED_WORDS)
    }

    /// Whether a table of this many buckets has at most `sums_per_row` sums for each of the node's rows.
    #[inline(always)]
    fn has_rows_for(self, n_buckets: usize, sums_per_row: usize) -> bool {
        n_buckets * self.n_channels <= sums_per_row * self.n_rows
    }

    /// Whether a table can hold this many cuts, with its row of zeros and a word for the spreads.
    #[inline(always)]
    fn fits_table(self, n_cuts: usize) -> bool {
        (n_cuts + 1) * (self.n_words + 1) * LANES <= MAX_CELLS
    }

    /// The missing values and the lowest rank each have a further bucket.
    #[inline(always)]
    fn fits_coarse_table(self, n_buckets: usize) -> bool {
        self.fits_table(n_buckets + 2)
    }

    #[inline(always)]
    fn fits_network(self) -> bool {
        NetworkKernel::fits(self.n_rows, self.n_ranks) && self.fits_table(self.n_rows)
    }

    #[inline(always)]
    fn can_bound(self, n_buckets: usize) -> bool {
        self.fits_coarse_table(n_buckets) && self.has_rows_for(n_buckets, MAX_BOUNDED_SUMS_PER_ROW)
    }

    #[inline(always)]
    fn ideal_coarse_buckets(self) -> usize {
        (BUCKETS_PER_ROOT_ROW << (self.n_rows.ilog2() / 2)).clamp(MIN_COARSE_BUCKETS, MAX_COARSE_BUCKETS)
    }

    /// The ideal number, halved as often as many channels require.
    #[inline(always)]
    fn n_coarse_buckets(self) -> usize {
        let mut n_buckets = self.ideal_coarse_buckets();
        while n_buckets > MIN_COARSE_BUCKETS && !self.can_bound(n_buckets) {
            n_buckets /= 2;
        }
        n_buckets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_is_chosen_for_the_nodes_that_it_is_meant_for() {
        let two_classes = Workload {
            n_rows: 100,
            n_features: 8,
            n_ranks: 50_000,
            n_channels: 2,
            n_words: 1,
            vector_bytes: 32,
        };
        assert_eq!(cheapest_kernel(two_classes), Kernel::Network);
        assert_eq!(cheapest_kernel(Workload { n_ranks: 20, ..two_classes }), Kernel::Count);
        assert_eq!(cheapest_kernel(Workload { n_rows: 10_000, ..two_classes }), Kernel::Bound);
        assert_eq!(cheapest_kernel(Workload { n_rows: 10_000, n_ranks: 256, ..two_classes }), Kernel::Count);
        assert_eq!(cheapest_kernel(Workload { n_channels: 90, n_words: 3, ..two_classes }), Kernel::Sweep);
    }
}
