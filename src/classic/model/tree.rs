//! A fitted tree whose nodes can have any number of children.
//!
//! The nodes are in one list and refer to their children by index. Growth and pruning work on such a list
//! directly, and may leave nodes in it that can no longer be reached. [`Tree::new`] drops those.

use std::collections::HashSet;

use super::equation::{Equation, Input};
use super::split::Split;
use crate::classic::stats::argmax;

/// One node: a summary of the training rows that reached it, and its split if it has one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// The total weight of the rows.
    pub weight: f64,
    /// The entropy of their classes in bits, or the variance of their numeric targets.
    pub impurity: f64,
    /// The mean of their targets. It is zero in a classification tree.
    pub mean: f64,
    /// The `(class, weight)` of each class among them, sorted by class. It is empty in a regression tree.
    pub classes: Vec<(u32, f64)>,
    /// The split, or `None` for a leaf.
    pub split: Option<Split>,
    /// The index of the child on each branch of the split.
    pub children: Vec<usize>,
    /// The linear model that a leaf of M5 predicts with, in place of the mean.
    pub equation: Option<Equation>,
}

impl Node {
    /// The class with the most weight, or the first such class.
    pub(in crate::classic) fn majority_class(&self) -> u32 {
        let (class, _) = self.classes[self.majority_index()];
        class
    }

    /// The weight of the training rows that are not of the majority class.
    pub(in crate::classic) fn misclassified_weight(&self) -> f64 {
        let (_, majority_weight) = self.classes[self.majority_index()];
        (self.weight - majority_weight).max(0.0)
    }

    fn majority_index(&self) -> usize {
        argmax(self.classes.iter().map(|&(_, weight)| weight))
    }

    pub(in crate::classic) fn is_leaf(&self) -> bool {
        self.split.is_none()
    }

    /// Prunes away everything below this node.
    pub(in crate::classic) fn make_leaf(&mut self) {
        self.split = None;
        self.children = Vec::new();
    }
}

/// A fitted tree of any of the families.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    /// The nodes in depth-first order, so the root is node 0 and a parent comes before its children.
    pub(crate) nodes: Vec<Node>,
    pub(crate) n_classes: usize,
    pub(crate) importances: Vec<f64>,
    pub(crate) inputs: Vec<Input>,
}

impl Tree {
    /// The tree of the nodes that can be reached from `nodes[0]`, renumbered in depth-first order.
    pub(in crate::classic) fn new(mut nodes: Vec<Node>, n_features: usize, n_classes: usize) -> Self {
        struct Visit {
            old_index: usize,
            new_parent: Option<usize>,
        }
        let mut kept: Vec<Node> = Vec::new();
        let mut stack = vec![Visit { old_index: 0, new_parent: None }];
        while let Some(Visit { old_index, new_parent }) = stack.pop() {
            let mut node = std::mem::take(&mut nodes[old_index]);
            debug_assert_eq!(node.children.len(), node.split.as_ref().map_or(0, Split::n_branches));
            let new_index = kept.len();
            if let Some(parent) = new_parent {
                kept[parent].children.push(new_index);
            }
            // The children are pushed last first, so that the first branch is visited next.
            for child in std::mem::take(&mut node.children).into_iter().rev() {
                stack.push(Visit { old_index: child, new_parent: Some(new_index) });
            }
            kept.push(node);
        }
        let importances = feature_importances(&kept, n_features);
        Self { nodes: kept, n_classes, importances, inputs: Vec::new() }
    }

    /// The nodes, in depth-first order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of classes. It is zero for a regression tree.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }

    /// The number of columns that the tree was fitted on.
    pub fn n_features(&self) -> usize {
        self.importances.len()
    }

    /// Each feature's share of the total decrease in impurity.
    pub fn importances(&self) -> &[f64] {
        &self.importances
    }

    /// The variables that the terms of the equations refer to. Only an M5 tree has any.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The input of every term of every equation. An input can appear many times.
    pub(crate) fn used_inputs(&self) -> impl Iterator<Item = &Input> {
        let equations = self.nodes.iter().filter_map(|node| node.equation.as_ref());
        equations.flat_map(|equation| &equation.terms).map(|&(input, _)| &self.inputs[input as usize])
    }

    /// The features that some split or equation reads.
    pub fn used_features(&self) -> HashSet<usize> {
        let in_splits = self.nodes.iter().filter_map(|node| node.split.as_ref()).map(|split| split.feature);
        let in_equations = self.used_inputs().map(Input::feature);
        in_splits.chain(in_equations).collect()
    }

    /// The number of leaves and the depth of the subtree that starts at a node. A leaf gives `(1, 0)`.
    pub fn size(&self, node: usize) -> (usize, usize) {
        let mut n_leaves = 0;
        let mut max_depth = 0;
        let mut stack = vec![(node, 0)];
        while let Some((node, depth)) = stack.pop() {
            let children = &self.nodes[node].children;
            n_leaves += usize::from(children.is_empty());
            max_depth = max_depth.max(depth);
            stack.extend(children.iter().map(|&child| (child, depth + 1)));
        }
        (n_leaves, max_depth)
    }
}

/// Each node's parent. The root is its own parent.
pub fn parents(nodes: &[Node]) -> Vec<usize> {
    let mut parents = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for &child in &node.children {
            parents[child] = index;
        }
    }
    parents
}

/// Each feature's share of the decrease in weighted impurity over all the splits in `nodes`. If there is no
/// decrease, all the shares are zero.
pub fn feature_importances(nodes: &[Node], n_features: usize) -> Vec<f64> {
    let weighted_impurity = |node: &Node| node.weight / nodes[0].weight * node.impurity;
    let mut decreases = vec![0.0; n_features];
    for node in nodes {
        let Some(split) = &node.split else { continue };
        let after: f64 = node.children.iter().map(|&child| weighted_impurity(&nodes[child])).sum();
        decreases[split.feature] += (weighted_impurity(node) - after).max(0.0);
    }
    let total = decreases.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    decreases.iter().map(|decrease| decrease / total).collect()
}
