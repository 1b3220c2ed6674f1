//! Makes a tree from its nodes in depth-first order, checking all that prediction relies on.

use std::sync::Arc;

use super::{Criterion, LeafKind, MAX_FEATURES, Node, Packed, Rule, Shape, Summary, Tree};
use crate::data::Outputs;
use crate::support::error::{Result, ensure};
use crate::support::memory::{GrowFallibly, copied};

/// Collects nodes in depth-first order: a split, then its left subtree, then its right subtree.
///
/// Adding a node never fails. A fault is remembered, and [`finish`](Self::finish) reports it. One builder can make many
/// trees in turn, and keeps its buffers from one to the next.
///
/// ```
/// use std::sync::Arc;
///
/// use quickwood::data::Outputs;
/// use quickwood::tree::{Criterion, Rule, Shape, Summary, TreeBuilder};
///
/// let shape = Arc::new(Shape::of_targets(1, Outputs::Numbers(1)));
/// let leaf = |value| Summary { rows: 1, weight: 1.0, impurity: 0.0, values: vec![(0, value)] };
/// let mut builder = TreeBuilder::new(shape, Criterion::SquaredError);
/// builder.split(&Rule::Threshold { feature: 0, threshold: 2.5, missing_left: false }, None);
/// builder.leaf(&leaf(10.0));
/// builder.leaf(&leaf(20.0));
/// assert_eq!(builder.finish(1.0)?.node_values()?, [15.0, 10.0, 20.0]);
/// # Ok::<(), quickwood::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct TreeBuilder {
    shape: Arc<Shape>,
    criterion: Criterion,
    channels: usize,
    nodes: Vec<Node>,
    sets: Vec<u32>,
    entries: Vec<(u32, f64)>,
    leaf_rows: Vec<f64>,
    leaf_weights: Vec<f64>,
    leaf_impurities: Vec<f64>,
    split_stats: Vec<f64>,
    /// The splits whose left subtree is not yet complete, from the root down.
    open_splits: Vec<OpenSplit>,
    /// The depth of the next node to be added.
    next_depth: usize,
    max_depth: usize,
    /// The sum, over the training rows, of the depth of their leaves.
    total_row_depth: f64,
    /// How many whole trees the nodes so far make. Anything but one is a fault.
    n_complete_trees: usize,
    has_category_splits: bool,
    /// False once a node has been faulty.
    is_valid: bool,
}

#[derive(Debug, Clone, Copy)]
struct OpenSplit {
    node: usize,
    child_depth: usize,
}

impl TreeBuilder {
    /// A builder of trees of this shape, whose impurities are by this criterion.
    pub fn new(shape: Arc<Shape>, criterion: Criterion) -> Self {
        Self {
            channels: shape.outputs.channels(),
            shape,
            criterion,
            nodes: Vec::new(),
            sets: Vec::new(),
            entries: Vec::new(),
            leaf_rows: Vec::new(),
            leaf_weights: Vec::new(),
            leaf_impurities: Vec::new(),
            split_stats: Vec::new(),
            open_splits: Vec::new(),
            next_depth: 0,
            max_depth: 0,
            total_row_depth: 0.0,
            n_complete_trees: 0,
            has_category_splits: false,
            is_valid: true,
        }
    }

    /// Adds a split. Either every split of a tree has a summary, whose impurity and values are kept, or none.
    /// In a tree of [scores](LeafKind::Scores), every split has one.
    #[inline]
    pub fn split(&mut self, rule: &Rule, summary: Option<&Summary>) {
        let is_valid = rule.feature() < self.shape.n_features.min(MAX_FEATURES)
            && match rule {
                Rule::Threshold { threshold, .. } => !threshold.is_nan(),
                Rule::Levels { left, .. } => left.is_sorted_by(|a, b| a < b),
            };
        if !is_valid || summary.is_some_and(|summary| !self.has_valid_channels(summary)) {
            self.is_valid = false;
            return;
        }
        if let Some(summary) = summary {
            let start = self.split_stats.len();
            self.split_stats.resize_fallibly(start + 1 + self.channels, 0.0);
            self.split_stats[start] = summary.impurity;
            summary.write_values(&mut self.split_stats[start + 1..]);
        }
        self.has_category_splits |= matches!(rule, Rule::Levels { .. });
        self.next_depth += 1;
        self.open_splits.push_fallibly(OpenSplit { node: self.nodes.len(), child_depth: self.next_depth });
        self.nodes.push_fallibly(Node::split(rule, &mut self.sets));
    }

    /// Adds a leaf.
    #[inline]
    pub fn leaf(&mut self, summary: &Summary) {
        self.is_valid &= self.has_valid_channels(summary);
        self.nodes.push_fallibly(match (&self.shape.outputs, summary.values.as_slice()) {
            (Outputs::Numbers(1), &[(_, value)]) => Node::leaf(value.to_bits()),
            (Outputs::Classes(_), &[(channel, 1.0)]) => Node::leaf(channel.into()),
            (_, values) => {
                self.entries.extend_fallibly(values.iter().copied());
                Node::pooled_leaf(self.entries.len() - values.len()..self.entries.len())
            }
        });
        self.leaf_rows.push_fallibly(summary.rows.into());
        self.leaf_weights.push_fallibly(summary.weight);
        self.leaf_impurities.push_fallibly(summary.impurity);
        self.max_depth = self.max_depth.max(self.next_depth);
        // A signed integer becomes a float in one instruction, and an unsigned one may not.
        self.total_row_depth += f64::from(summary.rows) * self.next_depth as i64 as f64;
        // A leaf ends the left subtree of the last open split, so that split's right child comes next.
        if let Some(split) = self.open_splits.pop() {
            let jump = self.nodes.len() - split.node;
            self.nodes[split.node].set_jump(jump);
            self.next_depth = split.child_depth;
        } else {
            self.n_complete_trees += 1;
        }
    }

    /// Adds a whole tree where the next node would go.
    pub fn graft(&mut self, tree: &Tree) {
        tree.replay(|rule, summary| match (rule, summary) {
            (Some(rule), _) => self.split(rule, summary),
            (None, Some(summary)) => self.leaf(summary),
            (None, None) => {}
        });
    }

    /// Whether a summary has at least one value, and its channels exist and are in increasing order.
    #[inline]
    fn has_valid_channels(&self, summary: &Summary) -> bool {
        summary.values.is_sorted_by(|a, b| a.0 < b.0)
            && summary.values.last().is_some_and(|last| (last.0 as usize) < self.channels)
    }

    /// Gives the tree, in which a unit of weight stands for `weight_unit`, and starts the next.
    pub fn finish(&mut self, weight_unit: f64) -> Result<Tree> {
        let has_valid_nodes = self.is_valid;
        let is_whole = self.n_complete_trees == 1 && self.open_splits.is_empty();
        let has_classes = self.shape.has_classes();
        let suits_outputs = self.criterion.is_for_classes() == has_classes
            && (self.shape.leaf_kind == LeafKind::Shares) == has_classes;
        let n_splits = self.nodes.len() / 2;
        let has_split_stats = self.split_stats.len() == n_splits * (1 + self.channels)
            || (self.split_stats.is_empty() && self.shape.leaf_kind != LeafKind::Scores);
        let is_small = self.nodes.len().max(self.sets.len()).max(self.entries.len()) <= u32::MAX as usize;
        let tree = Tree {
            shape: Arc::clone(&self.shape),
            criterion: self.criterion,
            nodes: copied(&self.nodes).into(),
            sets: copied(&self.sets).into(),
            entries: copied(&self.entries).into(),
            leaf_rows: Packed::new(&self.leaf_rows),
            leaf_weights: Packed::new(&self.leaf_weights),
            leaf_impurities: Packed::new(&self.leaf_impurities),
            weight_unit,
            split_stats: copied(&self.split_stats).into(),
            depth: self.max_depth,
            mean_depth: (self.total_row_depth / self.leaf_rows.iter().sum::<f64>()).ceil() as usize,
            has_category_splits: self.has_category_splits,
        };
        self.clear();
        ensure!(has_valid_nodes, Model, "a node of the tree names a feature, level or class that cannot be");
        ensure!(is_whole, Model, "the nodes do not make one whole tree");
        ensure!(suits_outputs, Model, "the tree's criterion or kind of leaf does not suit its outputs");
        ensure!(has_split_stats, Model, "either every split has a summary or none, and scores need them all");
        ensure!(is_small, Model, "the tree has more than {} nodes, levels or leaf values", u32::MAX);
        Ok(tree)
    }

    /// Forgets the nodes so far.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.sets.clear();
        self.entries.clear();
        self.leaf_rows.clear();
        self.leaf_weights.clear();
        self.leaf_impurities.clear();
        self.split_stats.clear();
        self.open_splits.clear();
        self.next_depth = 0;
        self.max_depth = 0;
        self.total_row_depth = 0.0;
        self.n_complete_trees = 0;
        self.has_category_splits = false;
        self.is_valid = true;
    }
}
