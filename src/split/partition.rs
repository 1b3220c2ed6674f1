//! Divides a node's rows by the split found, and words it as a rule on values.

use super::histogram::room;
use super::{Split, Splitter, gather, has_sets, sparse};
use crate::criterion::Sample;
use crate::data::{Layout, with_ranks};
use crate::tree::Rule;

#[derive(Debug, Clone, Default)]
pub(super) struct Buffers {
    right: Vec<Sample>,
    /// By rank: 1 for the levels that go right.
    sides: Vec<u8>,
}

/// How a node was divided.
struct Division {
    n_left: usize,
    /// The highest key on the left, and the lowest on the right.
    low: u32,
    high: u32,
    /// Whether any key was `u32::MAX`.
    saw_last: bool,
}

/// Moves the samples whose key is at most `cut` to the front, keeping both sides in order, with no branch.
#[inline(always)]
fn divide(
    samples: &mut [Sample],
    right: &mut [Sample],
    cut: u32,
    key: impl Fn(usize, usize) -> u32,
) -> Division {
    let (mut n_left, mut low, mut high, mut saw_last) = (0, 0, u32::MAX, false);
    for index in 0..samples.len() {
        let sample = samples[index];
        let key = key(index, sample.row as usize);
        let is_left = key <= cut;
        samples[n_left] = sample;
        right[index - n_left] = sample;
        n_left += usize::from(is_left);
        low = low.max(std::hint::select_unpredictable(is_left, key, 0));
        high = high.min(std::hint::select_unpredictable(is_left, u32::MAX, key));
        saw_last |= key == u32::MAX;
    }
    let n_right = samples.len() - n_left;
    samples[n_left..].copy_from_slice(&right[..n_right]);
    Division { n_left, low, high, saw_last }
}

impl Splitter<'_> {
    /// Puts the left side of the split just found first. Returns the rule and the number of rows on the left.
    pub fn partition(&mut self, split: &Split, samples: &mut [Sample]) -> (Rule, usize) {
        let (feature, cut, columns) = (split.feature as usize, split.cut, self.features.columns());
        let column = &columns[feature];
        let is_left_heavier = cut.weight > self.ledger.weight - cut.weight;
        let right = room(&mut self.partition.right, samples.len());
        // Subtracting one wraps the gaps round to the far right.
        let wrap = u32::from(column.has_missing() && !cut.missing_left);
        let last = cut.rank.saturating_sub(wrap).min(u32::MAX - 1);
        let division = match &self.features.by_row {
            Layout::Sparse { .. } => {
                let ranks = room(&mut self.ranks, samples.len());
                sparse::expand(column, samples, ranks);
                divide(samples, right, last, |index, _| ranks[index].wrapping_sub(wrap))
            }
            Layout::Dense(rows) if has_sets(column) => {
                let order = &self.levels.orders[split.order[0] as usize..split.order[1] as usize];
                let (first, second) = order.split_at(cut.rank as usize + 1);
                // The right takes the gaps or, where the node has none, is the heavier side.
                let gap = if column.has_missing() { order.iter().position(|&rank| rank == 0) } else { None };
                let is_swapped = gap.map_or(is_left_heavier, |place| place < first.len());
                let (listed, others) = if is_swapped { (second, first) } else { (first, second) };
                let sides = room(&mut self.partition.sides, column.n_ranks());
                listed.iter().for_each(|&rank| sides[rank as usize] = 0);
                others.iter().for_each(|&rank| sides[rank as usize] = 1);
                let (ranks, stride, offset) = gather::source(columns, rows, feature, samples.len());
                let division = with_ranks!(ranks, ranks => {
                    divide(samples, right, 0, |_, row| sides[ranks[row * stride + offset] as usize].into())
                });
                let mut left: Vec<_> = listed.iter().map(|&rank| column.value(rank) as u32).collect();
                left.sort_unstable();
                return (Rule::Levels { feature, left }, division.n_left);
            }
            Layout::Dense(rows) => {
                let (ranks, stride, offset) = gather::source(columns, rows, feature, samples.len());
                with_ranks!(ranks, ranks => {
                    divide(samples, right, last, |_, row| u32::wrapping_sub(ranks[row * stride + offset] as _, wrap))
                })
            }
        };
        let threshold = match division.high {
            u32::MAX => f64::INFINITY,
            high => split.threshold.unwrap_or_else(|| column.threshold(division.low + wrap, high + wrap)),
        };
        let missing_left = cut.missing_left || (is_left_heavier && !division.saw_last);
        (Rule::Threshold { feature, threshold, missing_left }, division.n_left)
    }
}
