//! A fitted binary tree. It knows nothing of training data, and its builder alone makes one.

mod builder;
mod impurity;
mod node;
mod packed;
mod stats;

use std::sync::Arc;

pub use builder::{Summary, TreeBuilder};
pub use impurity::Criterion;
pub use node::{Levels, MAX_FEATURES, Rule};
pub(crate) use node::{Node, Nodes};
use packed::Packed;
pub use stats::NodeStats;

use crate::data::Outputs;
use crate::support::memory::zeros;

/// What a tree, or an ensemble of trees, takes and gives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shape {
    /// The number of columns in a row.
    pub n_features: usize,
    /// The shape of a prediction.
    pub outputs: Outputs,
    /// What the leaves hold.
    pub leaf_kind: LeafKind,
}

/// What the values in a tree's leaves are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeafKind {
    /// Each class's share of the leaf's training weight.
    Shares,
    /// The mean or median of the leaf's training targets.
    Means,
    /// Any numbers, such as a booster's penalised steps. A split's value does not follow from its leaves', so the
    /// tree keeps one for each split.
    Scores,
}

impl Shape {
    /// The shape of a CART tree, whose leaves describe their training targets.
    pub fn of_targets(n_features: usize, outputs: Outputs) -> Self {
        let leaf_kind = match outputs {
            Outputs::Classes(_) => LeafKind::Shares,
            Outputs::Numbers(_) => LeafKind::Means,
        };
        Self { n_features, outputs, leaf_kind }
    }

    /// Whether a prediction is a probability for each class.
    #[inline]
    pub fn has_classes(&self) -> bool {
        matches!(self.outputs, Outputs::Classes(_))
    }
}

/// A tree whose nodes are numbered depth first: a split's left child follows it, and then its right subtree.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    shape: Arc<Shape>,
    criterion: Criterion,
    pub(crate) nodes: Box<[Node]>,
    /// The category sets that do not fit in their nodes.
    pub(crate) sets: Box<[u32]>,
    /// The `(channel, value)` pairs of the leaves that do not fit in their nodes.
    entries: Box<[(u32, f64)]>,
    /// Leaves' statistics, in node order. Those of splits are rebuilt from them on demand.
    leaf_rows: Packed,
    leaf_weights: Packed,
    leaf_impurities: Packed,
    weight_unit: f64,
    /// The impurity and the channels of each split in turn, where they do not follow from the leaves'.
    split_stats: Box<[f64]>,
    depth: usize,
    /// The training rows' mean depth.
    pub(crate) usual_depth: usize,
    pub(crate) has_category_splits: bool,
}

impl Tree {
    /// What the tree takes and gives.
    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// The measure of its nodes' impurities.
    pub fn criterion(&self) -> Criterion {
        self.criterion
    }

    /// The number of splits and leaves.
    pub fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// The number of leaves.
    pub fn n_leaves(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    /// The most splits on a path from the root.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The caller's weight for each unit of [`Summary::weight`].
    pub fn weight_unit(&self) -> f64 {
        self.weight_unit
    }

    /// Whether splits have statistics of their own, as with medians and monotonic constraints.
    pub fn keeps_split_stats(&self) -> bool {
        !self.split_stats.is_empty()
    }

    /// A split's left and right child, or `None` for a leaf.
    #[inline]
    pub fn children(&self, node: usize) -> Option<[usize; 2]> {
        let jump = self.nodes[node].jump();
        (jump > 0).then_some([node + 1, node + jump])
    }

    /// The leaves, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.n_nodes()).filter(|&node| self.children(node).is_none())
    }

    /// Whether the leaves hold class shares, and any leaf holds more than one class of an output.
    pub fn has_impure_leaves(&self) -> bool {
        self.shape.leaf_kind == LeafKind::Shares
            && self.entries.iter().any(|&(_, share)| share.fract() != 0.0)
    }

    /// The depth below `root` of each node of its subtree, in order, starting with `root` itself.
    pub fn subtree_depths(&self, root: usize) -> Vec<u32> {
        // A subtree's nodes run from its root to its rightmost leaf.
        let mut last = root;
        while let Some([_, right]) = self.children(last) {
            last = right;
        }
        let mut depths = zeros(last + 1 - root);
        for node in root..=last {
            for child in self.children(node).into_iter().flatten() {
                depths[child - root] = depths[node - root] + 1;
            }
        }
        depths
    }

    /// Each node's parent. The root is its own.
    pub fn parents(&self) -> Vec<usize> {
        let mut parents = zeros(self.n_nodes());
        for node in 0..self.n_nodes() {
            self.children(node).into_iter().flatten().for_each(|child| parents[child] = node);
        }
        parents
    }

    /// A split's rule, or `None` for a leaf.
    pub fn rule(&self, node: usize) -> Option<Rule> {
        self.nodes[node].rule(&self.sets)
    }

    /// The feature that a split tests, or `None` for a leaf.
    #[inline]
    pub fn feature(&self, node: usize) -> Option<usize> {
        self.nodes[node].slot().checked_sub(1)
    }

    /// Whether a split sends this value of its feature to the left.
    #[inline]
    pub fn goes_left(&self, node: usize, value: f64) -> bool {
        self.nodes[node].goes_left::<true>(value, &self.sets)
    }

    /// The nodes, from the root to a leaf, of the row whose features `value` gives.
    pub fn path(&self, value: impl Fn(usize) -> f64) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), move |&node| {
            let [left, right] = self.children(node)?;
            Some(if self.goes_left(node, value(self.feature(node)?)) { left } else { right })
        })
    }

    /// Gives `visit` a leaf's `(channel, value)` pairs, by rising channel. Other channels are zero.
    #[inline(always)]
    pub fn leaf_values(&self, leaf: usize, mut visit: impl FnMut(usize, f64)) {
        let node = &self.nodes[leaf];
        match node.pooled() {
            Some(entries) => {
                self.entries[entries].iter().for_each(|&(channel, value)| visit(channel as usize, value))
            }
            None if self.shape.leaf_kind == LeafKind::Shares => visit(node.payload as usize, 1.0),
            None => visit(0, f64::from_bits(node.payload)),
        }
    }

    /// Adds the values of each leaf in turn to the next `channels` sums.
    #[inline(always)]
    pub(crate) fn add_leaf_values(&self, leaves: &[u32], sums: &mut [f64], channels: usize) {
        let nodes = &*self.nodes;
        if self.shape.leaf_kind != LeafKind::Shares && self.entries.is_empty() {
            let add = |(sum, &leaf): (&mut f64, &u32)| *sum += f64::from_bits(nodes[leaf as usize].payload);
            return match channels {
                1 => sums.iter_mut().zip(leaves).for_each(add),
                _ => sums.iter_mut().step_by(channels).zip(leaves).for_each(add),
            };
        }
        for (row, &leaf) in leaves.iter().enumerate() {
            match nodes[leaf as usize] {
                node if node.pooled().is_none() => sums[row * channels + node.payload as usize] += 1.0,
                _ => {
                    self.leaf_values(leaf as usize, |channel, value| sums[row * channels + channel] += value)
                }
            }
        }
    }

    /// Gives `visit` each node in turn, with its rule if it is a split, and its summary if the tree stores one.
    /// Pushing these to a [`TreeBuilder`] makes the same tree.
    pub fn replay(&self, mut visit: impl FnMut(Option<&Rule>, Option<&Summary>)) {
        let (mut summary, mut leaves) = (Summary::default(), 0);
        for node in 0..self.n_nodes() {
            let rule = self.rule(node);
            let is_stored = match rule {
                Some(_) => self.read_split(node - leaves, &mut summary),
                None => {
                    self.read_leaf(node, leaves, &mut summary);
                    leaves += 1;
                    true
                }
            };
            visit(rule.as_ref(), is_stored.then_some(&summary));
        }
    }

    /// Reads the leaf at `node`, which has `index` leaves before it.
    fn read_leaf(&self, node: usize, index: usize, summary: &mut Summary) {
        summary.rows = self.leaf_rows.get(index) as u32;
        summary.weight = self.leaf_weights.get(index);
        summary.impurity = self.leaf_impurities.get(index);
        summary.values.clear();
        self.leaf_values(node, |channel, value| summary.values.push((channel as u32, value)));
    }

    /// Reads the impurity and values of the split that has `index` splits before it, if they are kept.
    fn read_split(&self, index: usize, summary: &mut Summary) -> bool {
        if self.keeps_split_stats() {
            let width = 1 + self.shape.outputs.channels();
            let stats = &self.split_stats[index * width..][..width];
            summary.impurity = stats[0];
            summary.values.clear();
            summary.values.extend((0..).zip(stats[1..].iter().copied()));
        }
        self.keeps_split_stats()
    }
}
