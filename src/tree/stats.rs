//! Rebuilds the statistics of every node from those of the leaves.

use super::{Summary, Tree, TreeBuilder};
use crate::support::error::{Result, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, zeros};
use crate::support::real::Real;
use crate::tree::Criterion;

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

impl Summary {
    /// The impurity of the class shares in `values`, which are those of `n_outputs` outputs.
    pub fn class_impurity(&self, criterion: Criterion, n_outputs: usize) -> f64 {
        let term = |&(_, share): &(u32, f64)| match criterion {
            Criterion::Gini => share * (1.0 - share),
            _ => -share * share.portable_ln() * std::f64::consts::LOG2_E,
        };
        (self.values.iter().map(term).sum::<f64>() / n_outputs as f64).max(0.0) + 0.0
    }

    /// Becomes the summary of two nodes' rows together, for a criterion that predicts means.
    fn merge(&mut self, left: &Self, right: &Self, criterion: Criterion, n_outputs: usize) {
        (self.rows, self.weight) = (left.rows.saturating_add(right.rows), left.weight + right.weight);
        let (left_share, right_share) = (left.weight / self.weight, right.weight / self.weight);
        let (mut lefts, mut rights) = (left.values.iter().peekable(), right.values.iter().peekable());
        let mut between = 0.0;
        self.values.clear();
        while let Some(channel) =
            [lefts.peek(), rights.peek()].into_iter().flatten().map(|entry| entry.0).min()
        {
            let [a, b] =
                [&mut lefts, &mut rights].map(|side| side.next_if(|e| e.0 == channel).map_or(0.0, |e| e.1));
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

impl Tree {
    /// Gives `visit` the summary of every node, from the last to the root, so children before their parent.
    pub fn summaries(&self, mut visit: impl FnMut(usize, &Summary)) {
        // The first `waiting` summaries await their parents; the rest only lend their buffers.
        let (mut stack, mut waiting) = (Vec::<Summary>::new(), 0);
        let mut leaves_before = self.n_leaves();
        for node in (0..self.n_nodes()).rev() {
            if stack.len() == waiting {
                stack.push(Summary::default());
            }
            if self.children(node).is_none() {
                leaves_before -= 1;
                self.read_leaf(node, leaves_before, &mut stack[waiting]);
                waiting += 1;
            } else if let [right, left, merged] = &mut stack[waiting - 2..=waiting] {
                merged.merge(left, right, self.criterion, self.shape.outputs.count());
                self.read_split(node - leaves_before, merged);
                std::mem::swap(right, merged);
                waiting -= 1;
            }
            visit(node, &stack[waiting - 1]);
        }
    }

    /// The rows, weight and impurity of every node.
    pub fn node_stats(&self) -> NodeStats {
        let n = self.n_nodes();
        let mut stats = NodeStats { rows: zeros(n), weights: zeros(n), impurities: zeros(n) };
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
        self.summaries(|node, summary| {
            summary
                .values
                .iter()
                .for_each(|&(channel, value)| values[node * channels + channel as usize] = value);
        });
        Ok(values)
    }

    /// The fall in the tree's weighted impurity that is owed to each feature.
    pub fn impurity_decreases(&self) -> Vec<f64> {
        let (costs, mut decreases) = (self.node_stats().costs(), zeros(self.shape.n_features));
        for node in 0..self.n_nodes() {
            if let (Some(feature), Some([left, right])) = (self.feature(node), self.children(node)) {
                decreases[feature] += (costs[node] - costs[left] - costs[right]).max(0.0);
            }
        }
        decreases
    }

    /// A copy in which the splits that `collapses` picks are leaves.
    pub fn collapsed(&self, collapses: impl Fn(usize) -> bool) -> Result<Self> {
        let (mut is_kept, parents) = (filled(self.n_nodes(), true), self.parents());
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
