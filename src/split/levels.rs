//! The levels of a category that occur in a node: their sums, and the orders in which they may be cut.
//!
//! A missing value is a level like any other.

use crate::memory::{GrowFallibly, room};

/// Stands in an order for the [pool](Levels::pool_rare) of rare levels. No column has this many ranks.
pub(super) const POOL: u32 = u32::MAX;

/// A level that occurs in the node.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Level {
    pub rank: u32,
    /// Whether only one of the node's rows has it.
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
    /// The ranks of the levels in the pool.
    pooled: Vec<u32>,
    /// By rank: the level's sums while they are gathered, and zero otherwise.
    tallies: Vec<[u64; 4]>,
    /// By rank: a row that has the level while sums are gathered, and later the level's index.
    by_rank: Vec<u32>,
    found: Vec<u32>,
}

impl Levels {
    /// Sums the rows' amounts by level. A row's first amount is never zero.
    #[inline(never)]
    pub fn count<const N: usize>(
        &mut self,
        ranks: &[u32],
        n_ranks: usize,
        amounts: impl Fn(usize) -> [u64; N],
        level: impl Fn([u64; N]) -> Level,
    ) {
        let tallies = room(&mut self.tallies, n_ranks);
        let last_rows = room(&mut self.by_rank, n_ranks);
        let found = room(&mut self.found, ranks.len().min(n_ranks) + 1);
        let mut len = 0;
        if N == 1 && ranks.len() > 4 * n_ranks {
            // Four sums in turn, or each row would wait for the last one of its level.
            for (row, &rank) in ranks.iter().enumerate() {
                tallies[rank as usize][row % 4] += amounts(row)[0];
                last_rows[rank as usize] = row as u32;
            }
            for (rank, tally) in (0..).zip(&mut *tallies) {
                *tally = [tally.iter().sum(), 0, 0, 0];
                found[len] = rank;
                len += usize::from(tally[0] > 0);
            }
        } else {
            for (row, &rank) in ranks.iter().enumerate() {
                found[len] = rank;
                let tally = &mut tallies[rank as usize];
                len += usize::from(tally[0] == 0);
                tally.iter_mut().zip(amounts(row)).for_each(|(sum, amount)| *sum += amount);
                last_rows[rank as usize] = row as u32;
            }
        }
        self.pooled.clear();
        self.present.clear();
        let levels = found[..len].iter().map(|&rank| {
            let sums = std::array::from_fn(|index| std::mem::take(&mut tallies[rank as usize][index]));
            // Any other row of the level would have added to its sum.
            let is_rare = sums[0] == amounts(last_rows[rank as usize] as usize)[0];
            Level { rank, is_rare, ..level(sums) }
        });
        self.present.extend_fallibly(levels);
    }

    /// Makes one level, the last, of all the rare levels and any missing values, if more than `most_apart`
    /// levels are rare. Returns whether it did.
    pub fn pool_rare(&mut self, most_apart: usize, has_missing: bool) -> bool {
        if self.present.len() <= most_apart
            || self.present.iter().filter(|level| level.is_rare).count() <= most_apart
        {
            return false;
        }
        let joins = |level: &Level| level.is_rare | (has_missing & (level.rank == 0));
        let ranks = room(&mut self.pooled, self.present.len());
        let mut pool = Level { rank: POOL, ..Level::default() };
        let mut n_pooled = 0;
        self.present.retain(|level| {
            if joins(level) {
                pool.add(level);
                ranks[n_pooled] = level.rank;
                n_pooled += 1;
            }
            !joins(level)
        });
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
