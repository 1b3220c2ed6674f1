//! The statistics of one node, and how a split's follow from its children's.

use super::Criterion;
use crate::support::real::Real;

/// The statistics of the training rows in a node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    /// The number of distinct rows.
    pub rows: u32,
    /// Their weight, in the tree's [`weight_unit`](super::Tree::weight_unit).
    pub weight: f64,
    /// Their impurity, averaged over the outputs.
    pub impurity: f64,
    /// The prediction, as `(channel, value)` pairs in increasing order of channel. Other channels are zero.
    pub values: Vec<(u32, f64)>,
}

impl Summary {
    /// The impurity of the class shares in `values`, which are those of `n_outputs` outputs.
    ///
    /// The split search has its own form of these formulas, in `train/criterion/classes.rs`. That one works on
    /// integer weights so that sums are exact. This one works on the true shares, and is what a tree reports.
    pub fn class_impurity(&self, criterion: Criterion, n_outputs: usize) -> f64 {
        let term = |&(_, share): &(u32, f64)| match criterion {
            Criterion::Gini => share * (1.0 - share),
            _ => -share * share.portable_ln() * std::f64::consts::LOG2_E,
        };
        // Adding zero turns the -0.0 of a pure node's entropy into 0.0.
        (self.values.iter().map(term).sum::<f64>() / n_outputs as f64).max(0.0) + 0.0
    }

    /// Writes the prediction into a slice that has a cell for each channel. Other cells stay as they are.
    pub(crate) fn write_values(&self, channels: &mut [f64]) {
        self.values.iter().for_each(|&(channel, value)| channels[channel as usize] = value);
    }

    /// Becomes the summary of two nodes' rows together. The values and impurity are right only for a criterion that
    /// predicts means; other trees keep their splits' own.
    ///
    /// For numbers, the impurity is the mean of the children's, plus the impurity *between* their means.
    pub(super) fn merge(&mut self, left: &Self, right: &Self, criterion: Criterion, n_outputs: usize) {
        self.rows = left.rows.saturating_add(right.rows);
        self.weight = left.weight + right.weight;
        let left_share = left.weight / self.weight;
        let right_share = right.weight / self.weight;
        let mut between = 0.0;
        self.values.clear();
        for (channel, [a, b]) in paired_values(left, right) {
            // Equal means must stay exactly as they are, so that a constant target has no impurity.
            let mean = if a == b { a } else { (a * left.weight + b * right.weight) / self.weight };
            self.values.push((channel, mean));
            between += match criterion {
                Criterion::Poisson if mean > 0.0 => {
                    a * left_share * (a / mean).portable_ln() + b * right_share * (b / mean).portable_ln()
                }
                _ => left_share * right_share * (a - b) * (a - b),
            };
        }
        self.impurity = if criterion.is_for_classes() {
            self.class_impurity(criterion, n_outputs)
        } else {
            left_share * left.impurity + right_share * right.impurity + between.max(0.0) / n_outputs as f64
        };
    }
}

/// Each channel that either summary has, in increasing order, with its value in both.
#[inline]
fn paired_values<'a>(left: &'a Summary, right: &'a Summary) -> impl Iterator<Item = (u32, [f64; 2])> {
    let mut lefts = left.values.iter().peekable();
    let mut rights = right.values.iter().peekable();
    std::iter::from_fn(move || {
        let channel = [lefts.peek(), rights.peek()].into_iter().flatten().map(|entry| entry.0).min()?;
        let values = [&mut lefts, &mut rights]
            .map(|side| side.next_if(|entry| entry.0 == channel).map_or(0.0, |entry| entry.1));
        Some((channel, values))
    })
}
