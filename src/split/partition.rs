//! Divides a node's rows by the split found, and words it as a rule on values.
#![allow(unsafe_code)]

use super::gather::with_reader;
use super::{Split, Splitter, room, sparse};
use crate::criterion::Sample;
use crate::data::Layout;
use crate::tree::Rule;

#[derive(Debug, Clone, Default)]
pub(super) struct Buffers {
    right: Vec<Sample>,
    ranks: Vec<u32>,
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
#[inline(never)]
fn divide(
    samples: &mut [Sample],
    right: &mut [Sample],
    cut: u32,
    key: impl Fn(usize, usize) -> u32,
) -> Division {
    let (right, mut n_left) = (&mut right[..samples.len()], 0);
    // Counted from just above the cut, the right's keys come first, and the left's wrap round to the end.
    let (mut nearest, mut farthest, mut highest) = (u32::MAX, 0, 0);
    for index in 0..samples.len() {
        let sample = samples[index];
        let key = key(index, sample.row as usize);
        let (distance, is_left) = key.overflowing_sub(cut + 1);
        // SAFETY: `n_left` grows by at most one for each sample, so neither it nor `index - n_left` exceeds
        // `index`, which both slices hold. The checks cost a tenth of this loop, which every row passes often.
        unsafe {
            *samples.get_unchecked_mut(n_left) = sample;
            *right.get_unchecked_mut(index - n_left) = sample;
        }
        n_left += usize::from(is_left);
        (nearest, farthest, highest) = (nearest.min(distance), farthest.max(distance), highest.max(key));
    }
    let n_right = samples.len() - n_left;
    samples[n_left..].copy_from_slice(&right[..n_right]);
    let [low, high] = [farthest, nearest].map(|distance| distance.wrapping_add(cut + 1));
    Division { n_left, low, high, saw_last: highest == u32::MAX }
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
                let ranks = room(&mut self.partition.ranks, samples.len());
                sparse::expand(column, samples, ranks);
                divide(samples, right, last, |index, _| ranks[index].wrapping_sub(wrap))
            }
            Layout::Dense(rows) if column.has_sets => {
                let order = &self.levels.orders[split.order[0] as usize..split.order[1] as usize];
                let (first, second) = order.split_at(cut.rank as usize + 1);
                // The right takes the gaps or, where the node has none, is the heavier side.
                let gap = if column.has_missing() { order.iter().position(|&rank| rank == 0) } else { None };
                let is_swapped = gap.map_or(is_left_heavier, |place| place < first.len());
                let (listed, others) = if is_swapped { (second, first) } else { (first, second) };
                let sides = room(&mut self.partition.sides, column.n_ranks());
                listed.iter().for_each(|&rank| sides[rank as usize] = 0);
                others.iter().for_each(|&rank| sides[rank as usize] = 1);
                let division = with_reader!(column, rows, feature, samples.len(), rank => {
                    divide(samples, right, 0, move |_, row| sides[rank(row) as usize].into())
                });
                let mut left: Vec<_> = listed.iter().map(|&rank| column.value(rank) as u32).collect();
                left.sort_unstable();
                return (Rule::Levels { feature, left }, division.n_left);
            }
            Layout::Dense(rows) => {
                with_reader!(column, rows, feature, samples.len(), rank => {
                    divide(samples, right, last, move |_, row| rank(row).wrapping_sub(wrap))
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
