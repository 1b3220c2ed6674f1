//! The pruning methods of a CART tree.
//!
//! Each method describes the tree to one of the algorithms in this folder, and returns a copy in which the
//! chosen splits are leaves. A node's cost is its impurity times its share of the training weight, as in
//! scikit-learn.

use std::collections::BinaryHeap;

use super::losses::Losses;
use super::reduced_error::reduced_error_leaves;
use super::weakest_link::{NonNegative, WeakestLinks};
use crate::data::{Float, Matrix};
use crate::ensemble::walk;
use crate::support::error::{Result, ensure};
use crate::support::memory::{filled, zeros};
use crate::support::parallel::Control;
use crate::tree::{Criterion, Tree};

/// A split that [`Tree::pruned_to`] may restore next. The greatest, in the order of the fields, goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PrunedSplit {
    /// The alpha at which it is pruned.
    alpha: NonNegative,
    /// The cost that it saves by itself. This orders the splits that are pruned at the same alpha.
    saving: NonNegative,
    node: usize,
}

impl Tree {
    /// The sequence of cost-complexity pruning, where a node's cost is its weighted impurity.
    pub fn weakest_links(&self) -> WeakestLinks {
        WeakestLinks::new(&self.parents(), &self.node_stats().costs())
    }

    /// The smallest subtree that minimises the weighted impurity plus `alpha` for each leaf.
    pub fn pruned(&self, alpha: f64) -> Result<Self> {
        let alphas = self.weakest_links().alphas;
        self.collapsed(|node| alphas[node] <= alpha)
    }

    /// The subtree with this many leaves, or the whole tree if it has fewer.
    ///
    /// It starts from the root and restores splits in the reverse of the order in which cost-complexity
    /// pruning cuts them. So it gives a tree of that sequence if one has this size, and otherwise one between
    /// two.
    pub fn pruned_to(&self, leaves: usize) -> Result<Self> {
        let costs = self.node_stats().costs();
        let alphas = WeakestLinks::new(&self.parents(), &costs).alphas;
        let split_at = |node: usize| {
            let [left, right] = self.children(node)?;
            let saving = NonNegative::new(costs[node] - costs[left] - costs[right]);
            Some(PrunedSplit { alpha: NonNegative::new(alphas[node]), saving, node })
        };
        let mut is_restored = filled(self.n_nodes(), false);
        let mut candidates = BinaryHeap::from_iter(split_at(0));
        for _ in 1..leaves {
            let Some(PrunedSplit { node, .. }) = candidates.pop() else { break };
            is_restored[node] = true;
            candidates.extend(self.children(node).into_iter().flatten().filter_map(split_at));
        }
        self.collapsed(|node| !is_restored[node])
    }

    /// Reduced-error pruning: the smallest subtree with the lowest weighted loss on these validation rows.
    ///
    /// `targets` has the outputs of the first row, then those of the second, and so on. Each is a number, or
    /// the channel of a class. NaN stands for a class that the tree does not know.
    pub fn pruned_against<T: Float>(
        &self,
        matrix: Matrix<T>,
        targets: &[f64],
        weights: &[f64],
        control: Control,
    ) -> Result<Self> {
        walk::check(&matrix, self.shape())?;
        let n_rows = matrix.shape()[0];
        let n_outputs = self.shape().outputs.count();
        ensure!(
            targets.len() == n_rows * n_outputs && weights.len() == n_rows,
            Data,
            "X and y do not match the tree's {n_outputs} outputs"
        );
        ensure!(
            self.criterion() != Criterion::Poisson || targets.iter().all(|&y| y >= 0.0),
            Data,
            "y holds negative values, which have no Poisson deviance"
        );
        let rows = targets.chunks(n_outputs).enumerate().map(|(row, targets)| (row, targets, weights[row]));
        let losses = self.losses(rows, |row, feature| matrix.get(row, feature), 1.0, control)?;
        let is_leaf = reduced_error_leaves(&losses);
        self.collapsed(|node| is_leaf[node])
    }

    /// Each node's loss as a leaf on some rows, averaged over the outputs.
    ///
    /// `rows` gives each row's index, targets and weight, and `value(row, feature)` reads its features. Every
    /// loss is divided by `unit`, which lets the caller keep the squares of the losses from overflowing.
    pub(crate) fn losses<'a>(
        &self,
        rows: impl Iterator<Item = (usize, &'a [f64], f64)>,
        value: impl Fn(usize, usize) -> f64,
        unit: f64,
        control: Control,
    ) -> Result<Losses> {
        let criterion = self.criterion();
        let n_outputs = self.shape().outputs.count();
        let predictions = self.predictions_as_leaves();
        let mut losses = Losses::new(self.parents(), self.node_stats().costs());
        for (row, targets, weight) in rows {
            control.check()?;
            let loss_at = |node: usize| {
                let outputs = targets.iter().zip(&predictions[node * n_outputs..]);
                let total: f64 = outputs.map(|(&target, &predicted)| criterion.loss(target, predicted)).sum();
                total / (n_outputs as f64 * unit)
            };
            losses.add_row(weight, self.path(|feature| value(row, feature)), loss_at);
        }
        Ok(losses)
    }

    /// What each node would predict as a leaf, with the outputs of one node side by side. A prediction is a
    /// number, or the channel of the first of the most probable classes.
    fn predictions_as_leaves(&self) -> Vec<f64> {
        let outputs = &self.shape().outputs;
        let n_outputs = outputs.count();
        let predicts_classes = self.criterion().is_for_classes();
        let mut predictions = zeros(self.n_nodes() * n_outputs);
        self.summaries(|node, summary| {
            for (prediction, channels) in predictions[node * n_outputs..].iter_mut().zip(outputs.spans()) {
                // A summary lists its values by channel. A numeric output has one channel.
                let start =
                    summary.values.partition_point(|&(channel, _)| (channel as usize) < channels.start);
                let end = summary.values.partition_point(|&(channel, _)| (channel as usize) < channels.end);
                let entries = summary.values[start..end].iter();
                *prediction = match entries.reduce(|best, next| if next.1 > best.1 { next } else { best }) {
                    Some(&(channel, _)) if predicts_classes => f64::from(channel),
                    Some(&(_, value)) => value,
                    None => 0.0,
                };
            }
        });
        predictions
    }
}
