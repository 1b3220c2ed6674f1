//! Makes a tree from its nodes in depth-first order, checking all that prediction relies on.

use std::sync::Arc;

use super::{Criterion, LeafKind, MAX_FEATURES, Node, Packed, Rule, Shape, Tree};
use crate::data::Outputs;
use crate::support::error::{Result, ensure};
use crate::support::memory::{GrowFallibly, copied};

/// What the training rows in a node come to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    /// The number of distinct rows.
    pub rows: u32,
    /// Their weight, in the tree's [`weight_unit`](Tree::weight_unit).
    pub weight: f64,
    /// Their impurity, averaged over the outputs.
    pub impurity: f64,
    /// The prediction, as `(channel, value)` pairs by rising channel. Other channels are zero.
    pub values: Vec<(u32, f64)>,
}

/// Collects nodes in depth-first order. One builder can make many trees in turn.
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
    /// The splits that still lack a right child, with that child's depth.
    open: Vec<(usize, usize)>,
    next_depth: usize,
    depth: usize,
    /// The sum of the rows' depths.
    steps: f64,
    /// How many whole trees the nodes so far make.
    complete: usize,
    has_category_splits: bool,
    is_sound: bool,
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
            open: Vec::new(),
            next_depth: 0,
            depth: 0,
            steps: 0.0,
            complete: 0,
            has_category_splits: false,
            is_sound: true,
        }
    }

    /// Adds a split. Either every split of a tree has a summary, whose impurity and values are kept, or none.
    /// In a tree of [scores](LeafKind::Scores), every split has one.
    #[inline]
    pub fn split(&mut self, rule: &Rule, summary: Option<&Summary>) {
        let is_sound = rule.feature() < self.shape.n_features.min(MAX_FEATURES)
            && match rule {
                Rule::Threshold { threshold, .. } => !threshold.is_nan(),
                Rule::Levels { left, .. } => left.is_sorted_by(|a, b| a < b),
            };
        if !is_sound || summary.is_some_and(|summary| !self.fits(summary)) {
            self.is_sound = false;
            return;
        }
        if let Some(summary) = summary {
            let start = self.split_stats.len();
            self.split_stats.resize_fallibly(start + 1 + self.channels, 0.0);
            self.split_stats[start] = summary.impurity;
            summary
                .values
                .iter()
                .for_each(|&(channel, value)| self.split_stats[start + 1 + channel as usize] = value);
        }
        self.has_category_splits |= matches!(rule, Rule::Levels { .. });
        self.next_depth += 1;
        self.open.push_fallibly((self.nodes.len(), self.next_depth));
        self.nodes.push_fallibly(Node::split(rule, &mut self.sets));
    }

    /// Adds a leaf.
    #[inline]
    pub fn leaf(&mut self, summary: &Summary) {
        self.is_sound &= self.fits(summary);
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
        self.depth = self.depth.max(self.next_depth);
        self.steps += f64::from(summary.rows) * self.next_depth as i64 as f64;
        if let Some((split, depth)) = self.open.pop() {
            let jump = self.nodes.len() - split;
            self.nodes[split].set_jump(jump);
            self.next_depth = depth;
        } else {
            self.complete += 1;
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

    #[inline]
    fn fits(&self, summary: &Summary) -> bool {
        summary.values.is_sorted_by(|a, b| a.0 < b.0)
            && summary.values.last().is_some_and(|last| (last.0 as usize) < self.channels)
    }

    /// Gives the tree, in which a unit of weight stands for `weight_unit`, and starts the next.
    pub fn finish(&mut self, weight_unit: f64) -> Result<Tree> {
        let kept = self.nodes.len() / 2 * (1 + self.channels);
        let is_whole = self.complete == 1 && self.open.is_empty();
        let has_scores = self.shape.leaf_kind == LeafKind::Scores;
        let is_sound = self.is_sound
            && (self.split_stats.len() == kept || (self.split_stats.is_empty() && !has_scores))
            && self.criterion.is_for_classes() == self.shape.has_classes()
            && (self.shape.leaf_kind == LeafKind::Shares) == self.shape.has_classes();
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
            depth: self.depth,
            usual_depth: (self.steps / self.leaf_rows.iter().sum::<f64>()).ceil() as usize,
            has_category_splits: self.has_category_splits,
        };
        self.clear();
        ensure!(is_sound, Model, "a node of the tree names a feature, level or class that cannot be");
        ensure!(is_whole, Model, "the nodes do not make one whole tree");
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
        self.open.clear();
        (self.next_depth, self.depth, self.steps, self.complete) = (0, 0, 0.0, 0);
        (self.has_category_splits, self.is_sound) = (false, true);
    }
}
