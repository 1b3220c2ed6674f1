//! Sums a node's rows by the levels of a category.
//!
//! A row's amount is never zero. So a level has only one row if that row's amount equals the level's sum, and rare
//! levels are found without counting rows.

use super::levels::{Level, NodeLevels};
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::real::to_integer;
use crate::train::rows::Samples;
use crate::train::split::node::NodeSearch;
use crate::tree::Criterion;

/// In a large node, rows add to this many tallies of their level in turn, or each addition would wait for the one
/// before. It is also the number of rows to a rank from which visiting every rank afterwards costs little.
const TURNS: usize = 4;

/// The buffers for summing rows by level.
#[derive(Debug, Clone, Default)]
pub(super) struct LevelCounter {
    /// By rank, the level's sums while they are gathered. It is all zeros otherwise.
    tallies: Vec<u64>,
    /// By rank, the amount of the level's last row, in a large node.
    last_amounts: Vec<u64>,
    /// The position of each level's first row, in a small node.
    first_rows: Vec<u32>,
}

impl LevelCounter {
    /// Lists the levels of a feature that occur in the node, keyed by their means. All the rows must be packed.
    pub fn count(&mut self, levels: &mut NodeLevels, node: &NodeSearch, samples: Samples, feature: u32) {
        let NodeSearch { options, sums, packing, medians, .. } = node;
        let column = options.reader.column(feature);
        let n_ranks = column.n_ranks();
        options.reader.read(feature, samples.rows(), samples.len(), levels.start(samples.len(), n_ranks));
        let ranks = &levels.row_ranks[..samples.len()];
        let present = &mut levels.present;
        let has_classes = sums.has_classes();
        let is_absolute = sums.criterion == Criterion::AbsoluteError;
        levels.n_rare = if packing.is_pair() && !is_absolute {
            let (amounts, _) = packing.plane(0, 0..samples.len());
            let first_slot = packing.channels[0];
            let second_slot = packing.channels[1];
            let row_count_slot = packing.row_count;
            let unpack = move |word: u64| {
                let first = first_slot.unpack(word);
                let second = second_slot.unpack(word);
                let n_rows = row_count_slot.unpack(word);
                if has_classes {
                    Level::new(first + second, first, n_rows)
                } else {
                    Level::new(first, second, n_rows)
                }
            };
            self.count_packed(present, ranks, n_ranks, column.has_many_levels(), amounts, unpack)
        } else {
            let weights = sums.weights(samples);
            let classes = if has_classes { samples.classes(0) } else { &[] };
            let amounts = |row: usize| {
                let weight = weights.get(row);
                let sum = match (is_absolute, has_classes) {
                    // Outliers do not sway a mean of the targets' ranks, just as they do not sway a median.
                    (true, _) => medians.target_rank(row),
                    (_, true) => weight * f64::from(classes[row] == sums.class_of_channel[0]),
                    _ => sums.amounts(1)[row],
                };
                [to_integer(weight), to_integer(sum), 1]
            };
            let unpack =
                |[weight, sum, n_rows]: [u64; 3]| Level::new(weight as f64, sum as f64, n_rows as f64);
            self.count_by_first_rows(present, ranks, n_ranks, amounts, unpack)
        };
    }

    /// Sums amounts that are packed in one word each, and fills `present`. Returns the number of rare levels, which
    /// a large node looks for only if `finds_rare`.
    #[inline(never)]
    fn count_packed(
        &mut self,
        present: &mut Vec<Level>,
        ranks: &[u32],
        n_ranks: usize,
        finds_rare: bool,
        amounts: &[u64],
        unpack: impl Fn(u64) -> Level,
    ) -> usize {
        if ranks.len() <= TURNS * n_ranks {
            return self.count_by_first_rows(
                present,
                ranks,
                n_ranks,
                |row| [amounts[row]],
                |[sum]| unpack(sum),
            );
        }
        // The mask changes no rank, but spares the loop its bounds checks.
        let mask = n_ranks.next_power_of_two() - 1;
        let tallies = &mut scratch(&mut self.tallies, TURNS * (mask + 1)).as_chunks_mut::<TURNS>().0[..=mask];
        let last_amounts = &mut scratch(&mut self.last_amounts, mask + 1)[..=mask];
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

        // Every rank is written as the next level, and kept only if it has rows.
        present.resize_fallibly(n_ranks + 1, Level::default());
        let mut n_levels = 0;
        let mut n_rare = 0;
        for (rank, (tally, &last_amount)) in (0..).zip(tallies[..n_ranks].iter_mut().zip(&*last_amounts)) {
            let sum = std::mem::take(tally).iter().sum();
            let is_rare = finds_rare & (sum > 0) & (sum == last_amount);
            present[n_levels] = Level { rank, is_rare, ..unpack(sum) };
            n_levels += usize::from(sum > 0);
            n_rare += usize::from(is_rare);
        }
        present.truncate(n_levels);
        n_rare
    }

    /// Sums `N` amounts for each row, and fills `present` in order of appearance, so that the time does not depend
    /// on the number of ranks. Returns the number of rare levels.
    #[inline(always)]
    fn count_by_first_rows<const N: usize>(
        &mut self,
        present: &mut Vec<Level>,
        ranks: &[u32],
        n_ranks: usize,
        amounts: impl Fn(usize) -> [u64; N],
        unpack: impl Fn([u64; N]) -> Level,
    ) -> usize {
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
        present.reserve_fallibly(n_levels);
        present.extend(first_rows[..n_levels].iter().map(
            #[inline(always)]
            |&row| {
                let rank = ranks[row as usize];
                let sums = std::mem::replace(&mut tallies[rank as usize], [0; N]);
                let is_rare = sums[0] == amounts(row as usize)[0];
                n_rare += usize::from(is_rare);
                Level { rank, is_rare, ..unpack(sums) }
            },
        ));
        n_rare
    }
}
