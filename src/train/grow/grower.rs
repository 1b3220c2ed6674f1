//! The step that every order of growth takes, from a node to a leaf or to two children, and the depth-first order.

use std::ops::Range;
use std::sync::Arc;

use super::context::{FitContext, TreeContext};
use crate::support::cpu::vectorised;
use crate::support::error::Result;
use crate::support::memory::GrowFallibly;
use crate::train::criterion::Summariser;
use crate::train::params::TreeParams;
use crate::train::rows::RowPartition;
use crate::train::split::{AppliedSplit, NodeState, Splitter};
use crate::tree::{Criterion, Rule, Summary, Tree, TreeBuilder};

/// A split whose improvement is exactly `min_impurity_decrease` is allowed, so the limit is lowered by this share.
/// That is far more than the few roundings of 2^-53 that convert a gain to an improvement. It does not cover the
/// rounding of targets that fall between the grid's points, so with those an exact tie may go either way.
const IMPROVEMENT_SLACK: f64 = 1e-9;

/// A node that is not yet a split or a leaf.
#[derive(Debug, Clone)]
pub(super) struct OpenNode {
    /// Where its rows are in the partition.
    pub rows: Range<usize>,
    pub state: NodeState,
    pub depth: usize,
}

/// A node that was split out of depth-first order, with all that the tree will need of it.
pub(super) struct Fork {
    pub rule: Rule,
    pub summary: Option<Summary>,
    /// The [`AppliedSplit::improvement`].
    pub improvement: Option<f64>,
    pub children: [OpenNode; 2],
}

/// One thread's buffers for growing trees.
pub(crate) struct Grower<'a> {
    pub(super) fit: FitContext<'a>,
    pub(super) builder: TreeBuilder,
    splitter: Splitter<'a>,
    summariser: Summariser,
}

impl<'a> Grower<'a> {
    pub fn new(fit: FitContext<'a>) -> Self {
        let FitContext { reader, shape, params, is_randomised } = fit;
        Self {
            fit,
            builder: TreeBuilder::new(Arc::clone(shape), params.criterion),
            splitter: Splitter::new(reader, &shape.outputs, params, is_randomised),
            summariser: Summariser::new(params.criterion, &shape.outputs),
        }
    }

    /// Grows the whole subtree of a node. If `rows_by_leaf` is given, each leaf's rows are added to it in turn.
    pub(super) fn grow_depth_first(
        &mut self,
        partition: &mut RowPartition,
        mut root: OpenNode,
        tree: TreeContext,
        mut rows_by_leaf: Option<&mut Vec<u32>>,
    ) -> Result<Tree> {
        root.state.forget_constants();
        self.builder.clear();
        let mut right_children = vec![root];
        while let Some(mut node) = right_children.pop() {
            // Go down the left children to a leaf.
            loop {
                let summary = self.summary_of_split(partition, &node);
                if !self.is_large_enough(&node) {
                    break;
                }
                let Some(split) = self.split(partition, &mut node, &tree)? else { break };
                let [left, right] = self.children(partition, &node, &split);
                self.builder.split(&split.rule, summary.as_ref());
                self.splitter.recycle(split.rule);
                right_children.push(right);
                node = left;
            }
            self.builder.leaf(summarise(&mut self.summariser, self.fit.params, partition, &node));
            if let Some(rows_by_leaf) = &mut rows_by_leaf {
                rows_by_leaf.extend_fallibly(partition.node(node.rows).rows().iter().copied());
            }
        }
        self.builder.finish(tree.weight_unit)
    }

    /// Splits a node out of depth-first order, unless it is to be a leaf.
    pub(super) fn fork(
        &mut self,
        partition: &mut RowPartition,
        node: &OpenNode,
        tree: TreeContext,
    ) -> Result<Option<Fork>> {
        if !self.is_large_enough(node) {
            return Ok(None);
        }
        // A summary's sums depend on the order of the rows, so it is made before they move.
        let summary = self.summary_of_split(partition, node);
        let mut node = node.clone();
        node.state.forget_constants();
        let Some(split) = self.split(partition, &mut node, &tree)? else { return Ok(None) };
        let children = self.children(partition, &node, &split);
        Ok(Some(Fork { rule: split.rule, summary, improvement: split.improvement, children }))
    }

    /// What a node would be as a leaf.
    #[inline]
    pub(super) fn summarise(&mut self, partition: &RowPartition, node: &OpenNode) -> &Summary {
        summarise(&mut self.summariser, self.fit.params, partition, node)
    }

    /// Whether the limits on rows and depth let a node be split.
    #[inline(always)]
    fn is_large_enough(&self, node: &OpenNode) -> bool {
        let params = self.fit.params;
        let n_rows = node.rows.end - node.rows.start;
        n_rows >= params.min_samples_split
            && n_rows / 2 >= params.min_samples_leaf
            && node.depth < params.max_depth
    }

    /// Finds a node's best split, and applies it if it gains enough. Both steps share one entry into the code that
    /// is compiled for this CPU.
    fn split(
        &mut self,
        partition: &mut RowPartition,
        node: &mut OpenNode,
        tree: &TreeContext,
    ) -> Result<Option<AppliedSplit>> {
        let params = self.fit.params;
        vectorised!(params.cpu, simd => {
            let samples = partition.node(node.rows.clone());
            let Some(found) = self.splitter.find(simd, samples, &mut node.state, tree.weight, &tree.control)? else {
                return Ok(None);
            };
            let min_improvement = params.min_impurity_decrease * tree.weight;
            let is_too_small = |improvement: f64| improvement < min_improvement * (1.0 - IMPROVEMENT_SLACK);
            if min_improvement > 0.0 && found.improvement.is_some_and(is_too_small) {
                return Ok(None);
            }
            Ok(Some(found.apply(simd, partition, node.rows.clone())))
        })
    }

    /// The left and the right child of a node that was just split.
    #[inline(always)]
    fn children(&mut self, partition: &RowPartition, node: &OpenNode, split: &AppliedSplit) -> [OpenNode; 2] {
        let params = self.fit.params;
        let [left_state, right_state] = node.state.children();
        let mut left = OpenNode { rows: split.left.clone(), state: left_state, depth: node.depth + 1 };
        let mut right = OpenNode { rows: split.right.clone(), state: right_state, depth: node.depth + 1 };
        let direction = params.monotonic.get(split.rule.feature()).copied().unwrap_or(0);
        if direction != 0 {
            // From here on, neither side may cross the midpoint of their predictions.
            let left_value = constrained_value(self.summarise(partition, &left.clone()), params.criterion);
            let right_value = constrained_value(self.summarise(partition, &right.clone()), params.criterion);
            let middle = left_value.midpoint(right_value);
            let [lowest, highest] = node.state.bounds;
            let lower = [lowest, middle];
            let upper = [middle, highest];
            left.state.bounds = if direction > 0 { lower } else { upper };
            right.state.bounds = if direction > 0 { upper } else { lower };
        }
        [left, right]
    }

    /// The summary that a split of this node must keep, because it would not follow from those of its leaves:
    /// medians and clamped predictions cannot be merged.
    #[inline]
    fn summary_of_split(&mut self, partition: &RowPartition, node: &OpenNode) -> Option<Summary> {
        let params = self.fit.params;
        let is_kept = params.criterion == Criterion::AbsoluteError || !params.monotonic.is_empty();
        is_kept.then(|| self.summarise(partition, node).clone())
    }
}

/// The prediction that monotonic constraints apply to: the number, or the share of class 1.
fn constrained_value(summary: &Summary, criterion: Criterion) -> f64 {
    let constrained_channel = u32::from(criterion.is_for_classes());
    summary
        .values
        .iter()
        .find(|&&(channel, _)| channel == constrained_channel)
        .map_or(0.0, |&(_, value)| value)
}

/// A node's summary, with its prediction clamped to the node's monotonic bounds.
#[inline(always)]
fn summarise<'a>(
    summariser: &'a mut Summariser,
    params: &TreeParams,
    partition: &RowPartition,
    node: &OpenNode,
) -> &'a Summary {
    let summary = summariser.summarise(partition.node(node.rows.clone()));
    if !params.monotonic.is_empty() {
        let value = constrained_value(summary, params.criterion);
        let [lowest, highest] = node.state.bounds;
        let allowed = value.clamp(lowest, highest);
        if allowed != value {
            let is_share = params.criterion.is_for_classes();
            summary.values =
                if is_share { vec![(0, 1.0 - allowed), (1, allowed)] } else { vec![(0, allowed)] };
        }
    }
    summary
}
