//! A fitted binary tree. It knows nothing of training data.
//!
//! A [`TreeBuilder`] is the only way to make a [`Tree`], whether it is grown or read from a file. Prediction reads
//! nodes without bounds checks, and relies on what the builder has checked.

mod builder;
mod impurity;
mod node;
mod packed;
mod rule;
mod shape;
mod stats;
mod summary;

use std::sync::Arc;

pub use builder::TreeBuilder;
pub use impurity::Criterion;
pub(crate) use node::{Node, NodeLanes};
use packed::Packed;
pub use rule::{Levels, Rule};
pub use shape::{LeafKind, Shape};
pub use stats::NodeStats;
pub use summary::Summary;

pub use crate::data::MAX_FEATURES;
use crate::support::memory::zeros;

/// A tree whose nodes are numbered depth first: a split's left child follows it, and then its right subtree.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    shape: Arc<Shape>,
    criterion: Criterion,
    pub(crate) nodes: Box<[Node]>,
    /// The pool of the category sets that do not fit in their nodes.
    pub(crate) sets: Box<[u32]>,
    /// The pool of the `(channel, value)` pairs of the leaves that do not fit in their nodes.
    entries: Box<[(u32, f64)]>,
    /// The leaves' statistics, from left to right. Those of splits are rebuilt from them on demand.
    leaf_rows: Packed,
    leaf_weights: Packed,
    leaf_impurities: Packed,
    weight_unit: f64,
    /// The impurity and the channels of each split in turn, where they do not follow from the leaves'. Otherwise empty.
    split_stats: Box<[f64]>,
    depth: usize,
    /// The mean depth of the training rows' leaves, rounded up: what a walk is expected to cost.
    pub(crate) mean_depth: usize,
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

    /// Whether splits have statistics of their own, as with medians, monotonic constraints and scores.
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

    /// Gives `visit` a leaf's `(channel, value)` pairs, in increasing order of channel. Other channels are zero.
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

    /// Adds the values of `leaves[i]` to the sums from `sums[i * channels]` on.
    ///
    /// This is [`leaf_values`](Self::leaf_values) for many rows, with the commonest kinds of leaf in loops of their own.
    #[inline(always)]
    pub(crate) fn add_leaf_values(&self, leaves: &[u32], sums: &mut [f64], channels: usize) {
        let nodes = &*self.nodes;
        // A tree of numbers has either all its leaves in the pool or none, so below, a leaf outside it is a class.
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
        let mut summary = Summary::default();
        let mut leaves_before = 0;
        for node in 0..self.n_nodes() {
            let rule = self.rule(node);
            if rule.is_none() {
                self.read_leaf(node, leaves_before, &mut summary);
                leaves_before += 1;
            } else if self.keeps_split_stats() {
                self.read_split(node - leaves_before, &mut summary);
            }
            let is_stored = rule.is_none() || self.keeps_split_stats();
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

    /// Reads the impurity and values of the split that has `index` splits before it. The tree must keep them.
    fn read_split(&self, index: usize, summary: &mut Summary) {
        let width = 1 + self.shape.outputs.channels();
        let stats = &self.split_stats[index * width..][..width];
        summary.impurity = stats[0];
        summary.values.clear();
        summary.values.extend((0..).zip(stats[1..].iter().copied()));
    }
}
