//! The levels of a category that occur in a node: their sums, and the orders in which they may be cut.
//!
//! A missing value is a level like any other.

use std::hint::select_unpredictable;

use crate::data::Column;
use crate::memory::{GrowFallibly, room};

/// Stands in an order for the [pool](Levels::pool_rare) of rare levels. No column has this many ranks.
pub(super) const POOL: u32 = u32::MAX;

/// Where a level's tally counts its rows.
const ROWS: usize = 3;

/// A level that occurs in the node.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Level {
    pub rank: u32,
    /// Whether only one of the node's rows has it. This is known only in a column of many levels.
    pub is_rare: bool,
    pub weight: f64,
    /// The first number's weighted sum, or the first class's weight.
    pub sum: f64,
    /// Zero unless a limit or the criterion needs rows counted.
    pub rows: f64,
    /// What it is ordered by.
    pub key: f64,
}

impl Level {
    /// Takes in the rows of another level.
    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.weight += other.weight;
        self.sum += other.sum;
        self.rows += other.rows;
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Levels {
    /// The levels of the category that is being searched.
    pub present: Vec<Level>,
    /// Their indices, in the latest order.
    pub order: Vec<u64>,
    /// All the orders made for the current node, as ranks, one after another.
    pub orders: Vec<u32>,
    /// By row, the index of its level, once [`index_rows`](Self::index_rows) has run.
    pub of_row: Vec<u32>,
    /// How many of the levels that were counted are rare.
    n_rare: usize,
    /// The ranks of the levels in the pool.
    pooled: Vec<u32>,
    /// By rank: the level's sums and, last, its rows while they are gathered. Zero otherwise.
    tallies: Vec<[u64; 4]>,
    /// By rank: the level's index, once [`index_rows`](Self::index_rows) has run.
    by_rank: Vec<u32>,
    found: Vec<u32>,
}

impl Levels {
    /// Sums the rows' amounts by level. A row's first amount is never zero.
    #[inline(never)]
    pub fn count<const N: usize>(
        &mut self,
        ranks: &[u32],
        column: &Column,
        amounts: impl Fn(usize) -> [u64; N],
        level: impl Fn([u64; N]) -> Level,
    ) {
        let (n_ranks, may_pool) = (column.n_ranks(), column.has_many_levels());
        let tallies = room(&mut self.tallies, n_ranks);
        let found = room(&mut self.found, ranks.len().min(n_ranks) + 1);
        let mut len = 0;
        if N == 1 && !may_pool && ranks.len() > 4 * n_ranks {
            // Four sums in turn, or each row would wait for the last one of its level.
            for (row, &rank) in ranks.iter().enumerate() {
                tallies[rank as usize][row % 4] += amounts(row)[0];
            }
            for (rank, tally) in (0..).zip(&mut *tallies) {
                *tally = [tally.iter().sum(), 0, 0, 0];
                found[len] = rank;
                len += usize::from(tally[0] > 0);
            }
        } else if N == 1 && ranks.len() > 4 * n_ranks {
            // Likewise, with two sums and two counts.
            for (row, &rank) in ranks.iter().enumerate() {
                let [sum, rows] = &mut tallies[rank as usize].as_chunks_mut().0[row % 2];
                (*sum, *rows) = (*sum + amounts(row)[0], *rows + 1);
            }
            for (rank, tally) in (0..).zip(&mut *tallies) {
                *tally = [tally[0] + tally[2], 0, 0, tally[1] + tally[3]];
                found[len] = rank;
                len += usize::from(tally[0] > 0);
            }
        } else {
            for (row, &rank) in ranks.iter().enumerate() {
                found[len] = rank;
                let tally = &mut tallies[rank as usize];
                len += usize::from(tally[ROWS] == 0);
                tally.iter_mut().zip(amounts(row)).for_each(|(sum, amount)| *sum += amount);
                tally[ROWS] += 1;
            }
        }
        self.pooled.clear();
        self.present.clear();
        self.n_rare = 0;
        for &rank in &found[..len] {
            let tally = std::mem::take(&mut tallies[rank as usize]);
            let (sums, is_rare) = (std::array::from_fn(|index| tally[index]), tally[ROWS] == 1);
            self.n_rare += usize::from(is_rare);
            self.present.push_fallibly(Level { rank, is_rare, ..level(sums) });
        }
        room(&mut self.by_rank, n_ranks);
    }

    /// Makes one level, the last, of all the rare levels and any missing values, if more than `most_apart`
    /// levels are rare. Returns whether it did.
    pub fn pool_rare(&mut self, most_apart: usize, has_missing: bool) -> bool {
        if self.n_rare <= most_apart {
            return false;
        }
        let ranks = room(&mut self.pooled, self.present.len());
        let mut pool = Level { rank: POOL, ..Level::default() };
        let (mut n_pooled, mut n_kept) = (0, 0);
        // Each level is written to both lists and stays in one, since no branch on its rarity could be foreseen.
        for index in 0..self.present.len() {
            let level = self.present[index];
            let joins = level.is_rare | (has_missing & (level.rank == 0));
            pool.add(select_unpredictable(joins, &level, &Level::default()));
            (ranks[n_pooled], self.present[n_kept]) = (level.rank, level);
            n_pooled += usize::from(joins);
            n_kept += usize::from(!joins);
        }
        self.present.truncate(n_kept);
        self.pooled.truncate(n_pooled);
        self.present.push(Level { key: pool.sum / pool.weight, ..pool });
        true
    }

    /// Sets [`of_row`](Self::of_row), from the ranks that were counted.
    pub fn index_rows(&mut self, ranks: &[u32]) {
        let index_of = &mut self.by_rank;
        for (index, level) in (0..).zip(&self.present) {
            match level.rank {
                POOL => self.pooled.iter().for_each(|&rank| index_of[rank as usize] = index),
                rank => index_of[rank as usize] = index,
            }
        }
        self.of_row.clear();
        self.of_row.extend_fallibly(ranks.iter().map(|&rank| index_of[rank as usize]));
    }

    /// Orders the levels by key. Returns where the order lies in `orders`.
    pub fn order_by_key(&mut self) -> [u32; 2] {
        // Keys are not negative, so their bits sort as they do; the last few can make room for an index.
        let mask = self.present.len().next_power_of_two() as u64 - 1;
        let entries = self.present.iter().enumerate();
        self.order.clear();
        self.order.extend_fallibly(entries.map(|(index, level)| level.key.to_bits() & !mask | index as u64));
        self.order.sort_unstable();
        self.order.iter_mut().for_each(|entry| *entry &= mask);
        self.keep_order()
    }

    /// Orders the levels with the pool first. Returns where the order lies in `orders`.
    pub fn order_pool_first(&mut self) -> [u32; 2] {
        self.order.clear();
        self.order.extend_fallibly((0..self.present.len() as u64).rev());
        self.keep_order()
    }

    fn keep_order(&mut self) -> [u32; 2] {
        let start = self.orders.len();
        self.orders.extend_fallibly(self.order.iter().map(|&index| self.present[index as usize].rank));
        [start as u32, self.orders.len() as u32]
    }
}
