//! The statistics of every node of a tree, rebuilt from those that it stores.
//!
//! To stay small, a tree stores statistics for its leaves alone, unless its splits' [do not follow from
//! them](Tree::keeps_split_stats).

use super::{Summary, Tree, TreeBuilder};
use crate::support::error::{Result, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, zeros};

/// The statistics of each node of a tree.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeStats {
    /// The number of distinct training rows.
    pub rows: Vec<u32>,
    /// Their weight, in the tree's [`weight_unit`](Tree::weight_unit).
    pub weights: Vec<f64>,
    /// Their impurity, averaged over the outputs.
    pub impurities: Vec<f64>,
}

impl NodeStats {
    /// Each node's impurity times its share of the weight: what it would cost as a leaf.
    pub fn costs(&self) -> Vec<f64> {
        self.weights
            .iter()
            .zip(&self.impurities)
            .map(|(weight, impurity)| weight / self.weights[0] * impurity)
            .collect_fallibly()
    }
}

impl Tree {
    /// Gives `visit` the summary of every node, from the last to the root, so children come before their parent.
    pub fn summaries(&self, mut visit: impl FnMut(usize, &Summary)) {
        // The first `waiting` summaries await their parents. The rest are kept only to reuse their buffers.
        let mut stack = Vec::<Summary>::new();
        let mut waiting = 0;
        let mut leaves_before = self.n_leaves();
        for node in (0..self.n_nodes()).rev() {
            if stack.len() == waiting {
                stack.push(Summary::default());
            }
            if self.children(node).is_none() {
                leaves_before -= 1;
                self.read_leaf(node, leaves_before, &mut stack[waiting]);
                waiting += 1;
            } else if let [right, left, parent] = &mut stack[waiting - 2..=waiting] {
                parent.merge(left, right, self.criterion, self.shape.outputs.count());
                if self.keeps_split_stats() {
                    self.read_split(node - leaves_before, parent);
                }
                // The parent takes the place of its two children.
                std::mem::swap(right, parent);
                waiting -= 1;
            }
            visit(node, &stack[waiting - 1]);
        }
    }

    /// The rows, weight and impurity of every node.
    pub fn node_stats(&self) -> NodeStats {
        let n_nodes = self.n_nodes();
        let mut stats =
            NodeStats { rows: zeros(n_nodes), weights: zeros(n_nodes), impurities: zeros(n_nodes) };
        self.summaries(|node, summary| {
            stats.rows[node] = summary.rows;
            stats.weights[node] = summary.weight;
            stats.impurities[node] = summary.impurity;
        });
        stats
    }

    /// The training weight in every node. This is cheaper than [`node_stats`](Self::node_stats).
    pub fn node_weights(&self) -> Vec<f64> {
        let mut weights = zeros(self.n_nodes());
        let mut leaves_before = self.n_leaves();
        for node in (0..self.n_nodes()).rev() {
            weights[node] = match self.children(node) {
                Some([left, right]) => weights[left] + weights[right],
                None => {
                    leaves_before -= 1;
                    self.leaf_weights.get(leaves_before)
                }
            };
        }
        weights
    }

    /// What every node would predict as a leaf: all the channels of each node in turn.
    pub fn node_values(&self) -> Result<Vec<f64>> {
        let channels = self.shape.outputs.channels();
        let mut values = table(self.n_nodes(), channels, 0.0)?;
        self.summaries(|node, summary| summary.write_values(&mut values[node * channels..]));
        Ok(values)
    }

    /// The decrease in the tree's weighted impurity that each feature's splits bring.
    pub fn impurity_decreases(&self) -> Vec<f64> {
        let costs = self.node_stats().costs();
        let mut decreases = zeros(self.shape.n_features);
        for node in 0..self.n_nodes() {
            if let (Some(feature), Some([left, right])) = (self.feature(node), self.children(node)) {
                // Rounding can put a split that gains nothing just below zero.
                decreases[feature] += (costs[node] - costs[left] - costs[right]).max(0.0);
            }
        }
        decreases
    }

    /// A copy in which the splits that `collapses` picks are leaves.
    pub fn collapsed(&self, collapses: impl Fn(usize) -> bool) -> Result<Self> {
        let parents = self.parents();
        let mut is_kept = filled(self.n_nodes(), true);
        for node in 1..self.n_nodes() {
            is_kept[node] = is_kept[parents[node]] && !collapses(parents[node]);
        }
        let mut kept = Vec::new();
        self.summaries(|node, summary| kept.extend_fallibly(is_kept[node].then(|| (node, summary.clone()))));
        let mut builder = TreeBuilder::new(self.shape.clone(), self.criterion);
        for (node, summary) in kept.iter().rev() {
            match self.rule(*node).filter(|_| !collapses(*node)) {
                Some(rule) => builder.split(&rule, self.keeps_split_stats().then_some(summary)),
                None => builder.leaf(summary),
            }
        }
        builder.finish(self.weight_unit)
    }
}
