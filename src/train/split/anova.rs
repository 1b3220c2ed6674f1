//! The one-way analysis of variance of a node's targets by a category's levels.

use super::levels::Levels;
use crate::support::memory::{GrowFallibly, scratch};
use crate::train::criterion::NodeSums;
use crate::train::rows::Samples;

/// Ends a list of deposits. No node has this many.
const END: u32 = u32::MAX;

/// Sums of squares between levels, as falls in Gini impurity or squared error in the ledger's units.
#[derive(Debug, Clone, Copy)]
pub(super) struct Between {
    /// What a leaf for each level would gain.
    pub all_levels: f64,
    /// The same, in a node without the levels that have only one row.
    pub repeated_levels: f64,
}

/// What one row adds to one channel, as a link in the list of its level.
#[derive(Debug, Clone, Copy)]
struct Deposit {
    amount: f64,
    channel: u32,
    next: u32,
}

/// A table of levels by channels could be far larger than the node, so each level keeps a list of its rows.
#[derive(Debug, Clone, Default)]
pub(super) struct Anova {
    deposits: Vec<Deposit>,
    /// By level, the first of its deposits.
    heads: Vec<u32>,
    /// By channel, the sums of the level being read. Zero otherwise.
    level_sums: Vec<f64>,
    /// By channel, the sums of all the levels that repeat.
    repeated_sums: Vec<f64>,
}

impl Anova {
    /// The levels' rows must have been indexed.
    pub fn between(&mut self, levels: &Levels, ledger: &NodeSums, samples: Samples) -> Between {
        let heads = scratch(&mut self.heads, levels.present.len());
        heads.fill(END);
        self.deposits.clear();
        ledger.deposits(samples, |row, channel, amount| {
            let head = &mut heads[levels.of_row[row] as usize];
            let next = std::mem::replace(head, self.deposits.len() as u32);
            self.deposits.push_fallibly(Deposit { amount, channel: channel as u32, next });
        });

        let level_sums = scratch(&mut self.level_sums, ledger.totals.len());
        let repeated_sums = scratch(&mut self.repeated_sums, ledger.totals.len());
        repeated_sums.fill(0.0);
        let mut all_squares = 0.0;
        let mut repeated_squares = 0.0;
        let mut repeated_weight = 0.0;
        for (level, &head) in levels.present.iter().zip(&*heads) {
            let first = self.deposits.get(head as usize);
            let list = std::iter::successors(first, |deposit| self.deposits.get(deposit.next as usize));
            let repeats = f64::from(!level.is_rare);
            for deposit in list.clone() {
                level_sums[deposit.channel as usize] += deposit.amount;
                repeated_sums[deposit.channel as usize] += repeats * deposit.amount;
            }
            let sums = list.map(|deposit| std::mem::take(&mut level_sums[deposit.channel as usize]));
            let squares = sum_of_squares(sums) / level.weight;
            all_squares += squares;
            repeated_squares += repeats * squares;
            repeated_weight += repeats * level.weight;
        }
        let unsplit = sum_of_squares(ledger.totals.iter().copied()) / ledger.weight;
        let repeated_unsplit = sum_of_squares(repeated_sums.iter().copied()) / repeated_weight;
        Between {
            all_levels: (all_squares - unsplit) * ledger.gain_per_square(),
            repeated_levels: (repeated_squares - repeated_unsplit) * ledger.gain_per_square(),
        }
    }
}

fn sum_of_squares(sums: impl Iterator<Item = f64>) -> f64 {
    sums.map(|sum| sum * sum).sum()
}
