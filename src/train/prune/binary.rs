//! Pruning applied to CART's binary trees.

use super::{Losses, WeakestLinks, reduced_error};
use crate::data::{Float, Matrix};
use crate::ensemble::walk;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, filled, zeros};
use crate::support::parallel::Control;
use crate::tree::{Criterion, Tree};

impl Tree {
    /// The sequence of cost-complexity pruning, where a node's cost is its weighted impurity.
    pub fn weakest_links(&self) -> WeakestLinks {
        WeakestLinks::new(&self.parents(), &self.node_stats().costs())
    }

    /// The smallest subtree with the least weighted impurity plus `alpha` for each leaf.
    pub fn pruned(&self, alpha: f64) -> Result<Self> {
        let alphas = self.weakest_links().alphas;
        self.collapsed(|node| alphas[node] <= alpha)
    }

    /// The largest subtree of the cost-complexity sequence that has at most this many leaves, grown back to
    /// that many by the splits that were pruned last.
    pub fn pruned_to(&self, leaves: usize) -> Result<Self> {
        let (alphas, costs) = (self.weakest_links().alphas, self.node_stats().costs());
        let (mut is_split, mut queue) = (filled(self.n_nodes(), false), std::collections::BinaryHeap::new());
        let entry = |node: usize| {
            let [left, right] = self.children(node)?;
            Some((
                alphas[node].to_bits(),
                ((costs[node] - costs[left] - costs[right]).max(0.0) + 0.0).to_bits(),
                node,
            ))
        };
        queue.extend(entry(0));
        for _ in 1..leaves {
            let Some((_, _, node)) = queue.pop() else { break };
            is_split[node] = true;
            queue.extend(self.children(node).into_iter().flatten().filter_map(entry));
        }
        self.collapsed(|node| !is_split[node])
    }

    /// The smallest subtree with the least weighted loss on these rows. `targets` has each row's outputs in turn:
    /// numbers, or the channels of classes, with NaN for a class that the tree does not know.
    pub fn pruned_against<T: Float>(
        &self,
        matrix: Matrix<T>,
        (targets, weights): (&[f64], &[f64]),
        control: Control,
    ) -> Result<Self> {
        walk::check(&matrix, self.shape())?;
        let outputs = self.shape().outputs.count();
        ensure!(
            targets.len() == matrix.shape()[0] * outputs && weights.len() == matrix.shape()[0],
            Data,
            "X and y do not match the tree's {outputs} outputs"
        );
        ensure!(
            self.criterion() != Criterion::Poisson || targets.iter().all(|&y| y >= 0.0),
            Data,
            "y holds negative values, which have no Poisson deviance"
        );
        let rows = targets.chunks(outputs).enumerate().map(|(row, targets)| (row, targets, weights[row]));
        let losses = self.losses(rows, |row, feature| matrix.get(row, feature), 1.0, control)?;
        let collapses =
            reduced_error(&losses.parents, &losses.sums.iter().map(|sums| sums[0]).collect_fallibly());
        self.collapsed(|node| collapses[node])
    }

    /// What each node would lose as a leaf on `rows`: each a row's index, targets and weight. Losses are
    /// multiples of `unit`.
    pub(crate) fn losses<'a>(
        &self,
        rows: impl Iterator<Item = (usize, &'a [f64], f64)>,
        value: impl Fn(usize, usize) -> f64,
        unit: f64,
        control: Control,
    ) -> Result<Losses> {
        let (criterion, outputs) = (self.criterion(), self.shape().outputs.count());
        let mut predictions = zeros(self.n_nodes() * outputs);
        self.summaries(|node, summary| {
            for (prediction, span) in
                predictions[node * outputs..].iter_mut().zip(self.shape().outputs.spans())
            {
                let first = summary.values.partition_point(|entry| (entry.0 as usize) < span.start);
                let entries =
                    summary.values[first..].iter().take_while(|entry| (entry.0 as usize) < span.end);
                let best = entries.reduce(|best, entry| if entry.1 > best.1 { entry } else { best });
                *prediction =
                    best.map_or(0.0, |best| if criterion.is_for_classes() { best.0.into() } else { best.1 });
            }
        });
        let (mut sums, mut total) = (filled(self.n_nodes(), [0.0; 2]), 0.0);
        for (row, targets, weight) in rows {
            control.check()?;
            total += weight;
            for node in self.path(|feature| value(row, feature)) {
                let pairs = targets.iter().zip(&predictions[node * outputs..]);
                let loss = pairs.map(|(&target, &predicted)| criterion.loss(target, predicted)).sum::<f64>()
                    / (outputs as f64 * unit);
                sums[node] = [sums[node][0] + weight * loss, sums[node][1] + weight * loss * loss];
            }
        }
        Ok(Losses { parents: self.parents(), costs: self.node_stats().costs(), sums, weight: total })
    }
}
