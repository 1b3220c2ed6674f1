//! The levels of a category that occur in a node: their sums, and the orders in which they may be cut.
//!
//! A missing value is a level like any other.

use std::hint::select_unpredictable;

use crate::support::memory::{GrowFallibly, scratch};
use crate::train::split::candidate::LevelOrder;
use crate::train::split::node::NodeSearch;

/// The rank that stands for the [pool](NodeLevels::pool_rare) of rare levels. No column has this many ranks.
pub const POOL: u32 = u32::MAX;

/// A level that occurs in the node.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Level {
    pub rank: u32,
    /// Whether only one of the node's rows has it. This can be relied on only in a column of many levels.
    pub is_rare: bool,
    pub weight: f64,
    /// The first number's weighted sum, or the first class's weight.
    pub sum: f64,
    /// Its number of rows. It may be zero unless a limit or the criterion needs rows counted.
    pub n_rows: f64,
    /// What it is ordered by, which is never negative. It starts as the mean, `sum / weight`.
    pub key: f64,
}

impl Level {
    #[inline(always)]
    pub fn new(weight: f64, sum: f64, n_rows: f64) -> Self {
        Self { weight, sum, n_rows, key: sum / weight, ..Self::default() }
    }

    /// Takes in the rows of another level.
    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.weight += other.weight;
        self.sum += other.sum;
        self.n_rows += other.n_rows;
    }
}

/// The levels of the category that is being searched.
#[derive(Debug, Clone, Default)]
pub(super) struct NodeLevels {
    pub present: Vec<Level>,
    /// How many levels were rare when they were counted.
    pub n_rare: usize,
    /// The indices of `present`, in the latest order.
    pub order: Vec<u64>,
    /// Every order that was made for the node, as ranks, one after another. The winner's is needed to apply it.
    pub all_orders: Vec<u32>,
    /// By position in the node, the index of each row's level, once [`index_rows`](Self::index_rows) has run.
    pub level_of_row: Vec<u32>,
    /// By position in the node, each row's rank. Only the first `n_rows` are of this node.
    pub row_ranks: Vec<u32>,
    n_rows: usize,
    /// The ranks of the levels in the pool.
    pooled: Vec<u32>,
    /// Scratch space for `index_rows`.
    level_of_rank: Vec<u32>,
}

impl NodeLevels {
    /// Forgets the last category, and returns the buffer for the next one's `row_ranks`.
    #[inline(always)]
    pub fn start(&mut self, n_rows: usize, n_ranks: usize) -> &mut [u32] {
        self.pooled.clear();
        self.present.clear();
        scratch(&mut self.level_of_rank, n_ranks);
        self.n_rows = n_rows;
        scratch(&mut self.row_ranks, n_rows)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.present.len()
    }

    /// No subset of the levels gains more than this. Their keys must still be their means.
    pub fn max_gain(&self, node: &NodeSearch) -> f64 {
        debug_assert!(self.present.iter().all(|level| level.key == level.sum / level.weight));
        let squares = self.present.iter().map(|level| level.key * level.sum).sum();
        let of_all_levels = node.sums.gain_of_groups(squares);
        of_all_levels.or(node.known_impurity()).unwrap_or(f64::INFINITY) + node.sums.tolerance
    }

    /// Makes one level, the last, of any missing values and of the rare levels whose ranks pass a test.
    pub fn pool_rare(&mut self, has_missing: bool, is_pooled: impl Fn(u32) -> bool) {
        let pooled = scratch(&mut self.pooled, self.present.len());
        let mut pool = Level { rank: POOL, ..Level::default() };
        let mut n_pooled = 0;
        let mut n_kept = 0;
        // Each level is written to both lists and stays in one, since no branch on its rarity could be predicted.
        for index in 0..self.present.len() {
            let level = self.present[index];
            let joins = (level.is_rare & is_pooled(level.rank)) | (has_missing & (level.rank == 0));
            pool.add(select_unpredictable(joins, &level, &Level::default()));
            pooled[n_pooled] = level.rank;
            self.present[n_kept] = level;
            n_pooled += usize::from(joins);
            n_kept += usize::from(!joins);
        }
        debug_assert!(n_pooled > 0);
        self.present.truncate(n_kept);
        self.pooled.truncate(n_pooled);
        self.present.push(Level { key: pool.sum / pool.weight, ..pool });
    }

    /// Sets `level_of_row`.
    pub fn index_rows(&mut self) {
        let level_of_rank = &mut self.level_of_rank;
        for (index, level) in (0..).zip(&self.present) {
            match level.rank {
                POOL => self.pooled.iter().for_each(|&rank| level_of_rank[rank as usize] = index),
                rank => level_of_rank[rank as usize] = index,
            }
        }
        let ranks = self.row_ranks[..self.n_rows].iter();
        self.level_of_row.clear();
        self.level_of_row.extend_fallibly(ranks.map(|&rank| level_of_rank[rank as usize]));
    }

    /// Orders the levels by key.
    pub fn order_by_key(&mut self) -> LevelOrder {
        // Keys are not negative, so their bits sort as they do. The last few bits make room for an index.
        let mask = self.present.len().next_power_of_two() as u64 - 1;
        let levels = self.present.iter().enumerate();
        self.order.clear();
        self.order.extend_fallibly(levels.map(|(index, level)| level.key.to_bits() & !mask | index as u64));
        self.order.sort_unstable();
        self.order.iter_mut().for_each(|entry| *entry &= mask);
        self.record_order()
    }

    /// Orders the levels with the pool first.
    pub fn order_pool_first(&mut self) -> LevelOrder {
        debug_assert!(self.present.last().is_some_and(|level| level.rank == POOL));
        self.order.clear();
        self.order.extend_fallibly((0..self.present.len() as u64).rev());
        self.record_order()
    }

    fn record_order(&mut self) -> LevelOrder {
        let start = self.all_orders.len() as u32;
        self.all_orders.extend_fallibly(self.order.iter().map(|&index| self.present[index as usize].rank));
        LevelOrder { start, end: self.all_orders.len() as u32 }
    }
}
