//! The levels of a category that occur in a node: their sums, and the orders in which they may be cut.
//!
//! A missing value is a level like any other.

use std::hint::select_unpredictable;

use crate::data::Column;
use crate::support::memory::{GrowFallibly, scratch};

/// Stands in an order for the [pool](Levels::pool_rare) of rare levels. No column has this many ranks.
pub(super) const POOL: u32 = u32::MAX;

/// In a large node, rows add to this many sums of their level in turn, or each would wait for the last.
const TURNS: usize = 4;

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
    pub n_rare: usize,
    /// The ranks of the levels in the pool.
    pooled: Vec<u32>,
    /// By rank: the level's sums while they are gathered. Zero otherwise.
    tallies: Vec<u64>,
    /// By rank: the level's index, once [`index_rows`](Self::index_rows) has run.
    by_rank: Vec<u32>,
    /// By rank: the amount of the level's last row, in a large node.
    last_amounts: Vec<u64>,
    /// The first row of each level, in a small node.
    first_rows: Vec<u32>,
}

impl Levels {
    /// Sums by level the rows' amounts, which are packed in one word each, and makes the levels from their sums.
    #[inline(never)]
    pub fn count_packed(
        &mut self,
        ranks: &[u32],
        column: &Column,
        amounts: &[u64],
        level: impl Fn(u64) -> Level,
    ) {
        let n_ranks = column.n_ranks();
        if ranks.len() <= TURNS * n_ranks {
            return self.count(ranks, n_ranks, |row| [amounts[row]], |[sum]| level(sum));
        }
        // With so many rows, it costs little to visit every rank of the column afterwards.
        self.clear(n_ranks);
        // The mask changes no rank, but spares the loop its bounds checks.
        let mask = n_ranks.next_power_of_two() - 1;
        let tallies = &mut scratch(&mut self.tallies, TURNS * (mask + 1)).as_chunks_mut::<TURNS>().0[..=mask];
        let last_amounts = &mut scratch(&mut self.last_amounts, mask + 1)[..=mask];
        let finds_rare = column.has_many_levels();
        let mut add = |rank: u32, amount: u64, turn: usize| {
            tallies[rank as usize & mask][turn] += amount;
            if finds_rare {
                last_amounts[rank as usize & mask] = amount;
            }
        };
        let (rank_rounds, last_ranks) = ranks.as_chunks::<TURNS>();
        let (amount_rounds, last_round) = amounts[..ranks.len()].as_chunks::<TURNS>();
        for (ranks, amounts) in rank_rounds.iter().zip(amount_rounds) {
            for turn in 0..TURNS {
                add(ranks[turn], amounts[turn], turn);
            }
        }
        for (&rank, &amount) in last_ranks.iter().zip(last_round) {
            add(rank, amount, 0);
        }

        let levels = (0..).zip(tallies[..n_ranks].iter_mut().zip(&*last_amounts));
        self.present.resize_fallibly(n_ranks + 1, Level::default());
        let mut n_levels = 0;
        let mut n_rare = 0;
        for (rank, (tally, &last_amount)) in levels {
            let sum = std::mem::take(tally).iter().sum();
            let is_rare = finds_rare & (sum > 0) & (sum == last_amount);
            self.present[n_levels] = Level { rank, is_rare, ..level(sum) };
            n_levels += usize::from(sum > 0);
            n_rare += usize::from(is_rare);
        }
        self.present.truncate(n_levels);
        self.n_rare = n_rare;
    }

    /// Sums the rows' amounts by level, and makes the levels from their sums.
    ///
    /// A row's first amount is never zero. So a level has one row if that amount equals its sum, and no rows need
    /// to be counted.
    #[inline(always)]
    pub fn count<const N: usize>(
        &mut self,
        ranks: &[u32],
        n_ranks: usize,
        amounts: impl Fn(usize) -> [u64; N],
        level: impl Fn([u64; N]) -> Level,
    ) {
        self.clear(n_ranks);
        let tallies = scratch(&mut self.tallies, N * n_ranks).as_chunks_mut::<N>().0;
        let first_rows = scratch(&mut self.first_rows, ranks.len().min(n_ranks) + 1);
        let mut n_levels = 0;
        for (row, &rank) in ranks.iter().enumerate() {
            let tally = &mut tallies[rank as usize];
            first_rows[n_levels] = row as u32;
            n_levels += usize::from(tally[0] == 0);
            tally.iter_mut().zip(amounts(row)).for_each(|(sum, amount)| *sum += amount);
        }
        let mut n_rare = 0;
        self.present.reserve_fallibly(n_levels);
        self.present.extend(first_rows[..n_levels].iter().map(
            #[inline(always)]
            |&row| {
                let rank = ranks[row as usize];
                let sums = std::mem::replace(&mut tallies[rank as usize], [0; N]);
                let is_rare = sums[0] == amounts(row as usize)[0];
                n_rare += usize::from(is_rare);
                Level { rank, is_rare, ..level(sums) }
            },
        ));
        self.n_rare = n_rare;
    }

    #[inline(always)]
    fn clear(&mut self, n_ranks: usize) {
        self.pooled.clear();
        self.present.clear();
        scratch(&mut self.by_rank, n_ranks);
    }

    /// The sum over the levels of each one's sum, squared and divided by its weight.
    pub fn squares(&self) -> f64 {
        self.present.iter().map(|level| level.key * level.sum).sum()
    }

    /// Makes one level, the last, of any missing values and the rare levels whose ranks pass a test.
    pub fn pool_rare(&mut self, has_missing: bool, is_pooled: impl Fn(u32) -> bool) {
        let ranks = scratch(&mut self.pooled, self.present.len());
        let mut pool = Level { rank: POOL, ..Level::default() };
        let (mut n_pooled, mut n_kept) = (0, 0);
        // Each level is written to both lists and stays in one, since no branch on its rarity could be foreseen.
        for index in 0..self.present.len() {
            let level = self.present[index];
            let joins = (level.is_rare & is_pooled(level.rank)) | (has_missing & (level.rank == 0));
            pool.add(select_unpredictable(joins, &level, &Level::default()));
            (ranks[n_pooled], self.present[n_kept]) = (level.rank, level);
            n_pooled += usize::from(joins);
            n_kept += usize::from(!joins);
        }
        self.present.truncate(n_kept);
        self.pooled.truncate(n_pooled);
        self.present.push(Level { key: pool.sum / pool.weight, ..pool });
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
