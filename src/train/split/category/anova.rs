//! The one-way analysis of variance of a node's targets by a category's levels.

use super::levels::NodeLevels;
use crate::support::memory::{GrowFallibly, scratch};
use crate::train::criterion::NodeSums;
use crate::train::rows::Samples;

/// Ends a list of entries. No node has this many.
const END: u32 = u32::MAX;

/// Sums of squares between levels, as falls in Gini impurity or squared error in the node's units.
#[derive(Debug, Clone, Copy)]
pub(super) struct BetweenLevels {
    /// What a leaf for each level would gain.
    pub all_levels: f64,
    /// The same, in a node without the levels that have only one row.
    pub repeated_levels: f64,
}

/// What one row adds to one channel, as a link in the list of its level.
#[derive(Debug, Clone, Copy)]
struct Entry {
    amount: f64,
    channel: u32,
    next: u32,
}

/// A table of levels by channels could be far larger than the node, so each level keeps a list of its rows.
#[derive(Debug, Clone, Default)]
pub(super) struct Anova {
    entries: Vec<Entry>,
    /// By level, the first of its entries.
    heads: Vec<u32>,
    /// By channel, the sums of the level being read. It is all zeros otherwise.
    level_sums: Vec<f64>,
    /// By channel, the sums of all the levels that repeat.
    repeated_sums: Vec<f64>,
}

impl Anova {
    /// The sums of squares between the levels, whose rows must have been indexed.
    pub fn between(&mut self, levels: &NodeLevels, node: &NodeSums, samples: Samples) -> BetweenLevels {
        let heads = scratch(&mut self.heads, levels.present.len());
        heads.fill(END);
        self.entries.clear();
        node.for_each_amount(samples, |row, channel, amount| {
            let head = &mut heads[levels.level_of_row[row] as usize];
            let next = std::mem::replace(head, self.entries.len() as u32);
            self.entries.push_fallibly(Entry { amount, channel: channel as u32, next });
        });

        let level_sums = scratch(&mut self.level_sums, node.totals.len());
        let repeated_sums = scratch(&mut self.repeated_sums, node.totals.len());
        repeated_sums.fill(0.0);
        let mut all_squares = 0.0;
        let mut repeated_squares = 0.0;
        let mut repeated_weight = 0.0;
        for (level, &head) in levels.present.iter().zip(&*heads) {
            let first = self.entries.get(head as usize);
            let list = std::iter::successors(first, |entry| self.entries.get(entry.next as usize));
            let repeats = f64::from(!level.is_rare);
            for entry in list.clone() {
                level_sums[entry.channel as usize] += entry.amount;
                repeated_sums[entry.channel as usize] += repeats * entry.amount;
            }
            let sums = list.map(|entry| std::mem::take(&mut level_sums[entry.channel as usize]));
            let squares = sum_of_squares(sums) / level.weight;
            all_squares += squares;
            repeated_squares += repeats * squares;
            repeated_weight += repeats * level.weight;
        }
        let unsplit = sum_of_squares(node.totals.iter().copied()) / node.weight;
        let repeated_unsplit = sum_of_squares(repeated_sums.iter().copied()) / repeated_weight;
        BetweenLevels {
            all_levels: (all_squares - unsplit) * node.gain_per_square(),
            repeated_levels: (repeated_squares - repeated_unsplit) * node.gain_per_square(),
        }
    }
}

fn sum_of_squares(sums: impl Iterator<Item = f64>) -> f64 {
    sums.map(|sum| sum * sum).sum()
}
