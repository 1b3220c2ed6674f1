//! Finds quantiles of the pooled distributions of one row's leaves.
//!
//! If the leaves are small, their entries are sorted together once, and each quantile is looked up. If they are large,
//! each quantile is found by bisection on the ranks, which reads little of any leaf. Both give the same answer.

use super::LEAF_WEIGHT;
use crate::support::sort::{key, pair, position};

/// Sorting all of a row's entries beats bisecting up to this many entries for each leaf and quantile.
const MAX_SORTED_ENTRIES: usize = 4;

/// One leaf's [entries](super::LeafTargets::entries): ranks, each with the weight at or below it.
type Entries<'a> = &'a [[u32; 2]];

/// The leaves of one row at a time. The buffers are kept from row to row.
#[derive(Default)]
pub(super) struct Pool<'a> {
    leaves: Vec<Entries<'a>>,
    /// Whether `sorted` holds these leaves' entries.
    is_sorted: bool,
    sorted: Vec<SortedEntry>,
    windows: Vec<Window<'a>>,
}

struct SortedEntry {
    /// The rank and its own weight in its leaf, packed so as to sort by rank.
    rank_and_weight: u64,
    /// The weight of this entry and of all before it.
    running_weight: u64,
}

impl<'a> Pool<'a> {
    /// Starts on a row's leaves, none of which may be empty. About `n_quantiles` will be asked for.
    #[inline]
    pub fn load(&mut self, leaves: impl Iterator<Item = Entries<'a>>, n_quantiles: usize) {
        self.leaves.clear();
        self.leaves.extend(leaves);
        debug_assert!(self.leaves.iter().all(|entries| !entries.is_empty()));
        let n_entries: usize = self.leaves.iter().map(|entries| entries.len()).sum();
        self.is_sorted = n_entries <= MAX_SORTED_ENTRIES * self.leaves.len() * n_quantiles;
        if self.is_sorted {
            self.sort();
        }
    }

    pub fn n_leaves(&self) -> usize {
        self.leaves.len()
    }

    /// The least rank at or below which the pool has this share of its weight. It is `None` only for damaged tables.
    #[inline]
    pub fn quantile_rank(&mut self, level: f64) -> Option<u32> {
        // Rounding moved each leaf's weights by less than one unit, which must not decide a tie. So one unit less is
        // asked of each leaf. That lowers the level by 2^-31.
        let wanted = (((level * LEAF_WEIGHT - 1.0) * self.leaves.len() as f64) as u64).max(1);
        if !self.is_sorted {
            return self.bisect(wanted);
        }
        let first_enough = self.sorted.partition_point(|entry| entry.running_weight < wanted);
        self.sorted.get(first_enough).map(|entry| key(entry.rank_and_weight))
    }

    fn sort(&mut self) {
        self.sorted.clear();
        for &entries in &self.leaves {
            let mut weight_before = 0;
            for &[rank, weight_so_far] in entries {
                let weight = weight_so_far.saturating_sub(weight_before);
                self.sorted
                    .push(SortedEntry { rank_and_weight: pair(rank, weight as usize), running_weight: 0 });
                weight_before = weight_so_far;
            }
        }
        self.sorted.sort_unstable_by_key(|entry| entry.rank_and_weight);
        let mut running_weight = 0;
        for entry in &mut self.sorted {
            running_weight += position(entry.rank_and_weight) as u64;
            entry.running_weight = running_weight;
        }
    }

    /// The least rank at or below which the leaves' weights sum to `wanted`.
    fn bisect(&mut self, wanted: u64) -> Option<u32> {
        self.windows.clear();
        self.windows.extend(self.leaves.iter().map(|&entries| Window { entries, weight_before: 0, cut: 0 }));
        let mut low = self.leaves.iter().map(|entries| entries[0][0]).min()?;
        let mut high = self.leaves.iter().map(|entries| entries[entries.len() - 1][0]).max()?;
        while low < high {
            let middle = low.midpoint(high);
            let mut weight = 0;
            for window in &mut self.windows {
                window.cut = window.entries.partition_point(|&[rank, _]| rank <= middle);
                weight += u64::from(window.weight_before_cut());
            }
            if weight >= wanted {
                high = middle;
                self.windows.iter_mut().for_each(|window| window.entries = &window.entries[..window.cut]);
            } else {
                low = middle + 1;
                for window in &mut self.windows {
                    window.weight_before = window.weight_before_cut();
                    window.entries = &window.entries[window.cut..];
                }
            }
        }
        Some(low)
    }
}

/// The entries of a leaf whose ranks are still within a bisection's range.
struct Window<'a> {
    entries: Entries<'a>,
    /// The weight of the leaf's entries below the range.
    weight_before: u32,
    /// How many of `entries` are at or below the middle of the range.
    cut: usize,
}

impl Window<'_> {
    fn weight_before_cut(&self) -> u32 {
        self.entries[..self.cut].last().map_or(self.weight_before, |&[_, weight]| weight)
    }
}
