//! C4.5's pruning, which needs no held-out rows.
//!
//! From the leaves up, each split is compared with two simpler trees: a single leaf, and the subtree of its
//! heaviest child moved up into its place ("subtree raising"). The one with the fewest estimated errors is
//! kept, with a small preference for the simpler. A raised subtree receives the rows of its former siblings
//! too, so its nodes are counted again and it is pruned again.

use std::collections::BTreeSet;

use super::error_estimate::ErrorEstimator;
use super::raising::{RaisingTrial, with_branches_for_new_levels};
use crate::classic::model::Node;
use crate::classic::training::{Case, Column, Data, MISSING_RANK, WEIGHT_TOLERANCE, partition, summarise};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, filled};
use crate::support::parallel::Control;

/// A subtree is useless unless it makes at least this many fewer training errors than a leaf. The errors are
/// sums of fractional weights, so equal ones need not be exactly equal.
const MIN_ERRORS_SAVED: f64 = 1e-3;
/// The simpler of two trees is kept unless its estimated errors are higher by more than this.
const SIMPLICITY_MARGIN: f64 = 0.1 + WEIGHT_TOLERANCE;

/// Makes a leaf of each subtree that misclassifies as many training rows as a leaf would. J48 calls this
/// collapsing, and does it even when pruning is off. Parents must come before their children in `nodes`.
pub fn collapse_useless_subtrees(nodes: &mut [Node]) {
    // The training errors of each node's subtree as it was grown.
    let mut subtree_errors = vec![0.0; nodes.len()];
    for (index, node) in nodes.iter_mut().enumerate().rev() {
        let leaf_errors = node.misclassified_weight();
        if node.is_leaf() {
            subtree_errors[index] = leaf_errors;
            continue;
        }
        subtree_errors[index] = node.children.iter().map(|&child| subtree_errors[child]).sum();
        if subtree_errors[index] >= leaf_errors - MIN_ERRORS_SAVED {
            node.make_leaf();
        }
    }
}

/// Prunes a tree that was grown on all of `data`. The root stays first, but the other nodes end in any order.
pub fn prune(
    data: &Data,
    nodes: Vec<Node>,
    confidence: f64,
    raises_subtrees: bool,
    control: Control,
) -> Result<Vec<Node>> {
    let split_columns = split_columns(data, &nodes);
    let has_missing = rows_with_missing_values(data, &split_columns);
    let cases = merged_cases(data, &split_columns, &has_missing);
    let mut pruner = Pruner {
        data,
        estimator: ErrorEstimator::new(confidence),
        raises_subtrees,
        has_missing,
        control,
        errors: vec![0.0; nodes.len()],
        nodes,
        steps: vec![Step::Recount { index: 0, cases }],
    };
    while let Some(step) = pruner.steps.pop() {
        control.check()?;
        match step {
            Step::Recount { index, cases } => pruner.recount(index, cases),
            Step::Decide { index, cases } => pruner.decide(index, cases)?,
        }
    }
    Ok(pruner.nodes)
}

/// The work on one node, which holds these cases. A stack of steps replaces recursion.
enum Step {
    /// On the way down, before the node's children are pruned.
    Recount { index: usize, cases: Vec<Case> },
    /// On the way up, after them.
    Decide { index: usize, cases: Vec<Case> },
}

struct Pruner<'a> {
    data: &'a Data,
    estimator: ErrorEstimator,
    raises_subtrees: bool,
    /// For each row, whether it lacks a value that some split of the tree reads.
    has_missing: Vec<bool>,
    control: Control<'a>,
    nodes: Vec<Node>,
    /// Each node's estimated errors: as a leaf once it is recounted, and as a pruned subtree once it is
    /// decided.
    errors: Vec<f64>,
    steps: Vec<Step>,
}

impl Pruner<'_> {
    /// Summarises a node again, and passes its cases on to its children. Below a raised subtree these are
    /// more cases than the node was grown on.
    fn recount(&mut self, index: usize, mut cases: Vec<Case>) {
        let Node { split, mut children, .. } = std::mem::take(&mut self.nodes[index]);
        let mut node = summarise(self.data, &mut cases);
        self.errors[index] = self.estimator.leaf_errors(node.weight, node.misclassified_weight());
        if let Some(split) = split {
            let split = with_branches_for_new_levels(self.data, &split, cases.iter()).into_owned();
            let parts = partition(self.data, &split, &cases);
            // Each new branch ends in a new leaf.
            while children.len() < parts.len() {
                children.push(self.nodes.len());
                self.nodes.push(Node::default());
                self.errors.push(0.0);
            }
            self.steps.push(Step::Decide { index, cases });
            for (&child, cases) in children.iter().zip(parts) {
                self.steps.push(Step::Recount { index: child, cases });
            }
            node.split = Some(split);
            node.children = children;
        }
        self.nodes[index] = node;
    }

    /// Keeps a split, makes it a leaf, or replaces it by its heaviest child.
    fn decide(&mut self, index: usize, cases: Vec<Case>) -> Result<()> {
        let as_leaf = self.errors[index];
        let as_subtree: f64 = self.nodes[index].children.iter().map(|&child| self.errors[child]).sum();
        let heaviest = self.heaviest_child(index);
        let as_raised = if self.raises_subtrees {
            let trial = RaisingTrial {
                data: self.data,
                nodes: &self.nodes,
                errors: &self.errors,
                has_missing: &self.has_missing,
                estimator: self.estimator,
                control: self.control,
            };
            trial.errors_if_raised(index, heaviest, &cases)?
        } else {
            f64::INFINITY
        };

        if as_leaf <= as_subtree.min(as_raised) + SIMPLICITY_MARGIN {
            self.nodes[index].make_leaf();
        } else if as_raised <= as_subtree + SIMPLICITY_MARGIN {
            // The old parent is left where the child was, and can no longer be reached.
            self.nodes.swap(index, heaviest);
            self.steps.push(Step::Recount { index, cases });
        } else {
            self.errors[index] = as_subtree;
        }
        Ok(())
    }

    /// The child with the most weight, or the last such child.
    fn heaviest_child(&self, index: usize) -> usize {
        let children = &self.nodes[index].children;
        let mut heaviest = children[0];
        for &child in children {
            if self.nodes[child].weight >= self.nodes[heaviest].weight - WEIGHT_TOLERANCE {
                heaviest = child;
            }
        }
        heaviest
    }
}

/// The columns that some split reads.
fn split_columns<'a>(data: &'a Data, nodes: &[Node]) -> Vec<&'a Column> {
    let splits = nodes.iter().filter_map(|node| node.split.as_ref());
    let features: BTreeSet<usize> = splits.map(|split| split.feature).collect();
    features.into_iter().map(|feature| &data.columns[feature]).collect()
}

/// For each row, whether it has a missing value in any of these columns.
fn rows_with_missing_values(data: &Data, columns: &[&Column]) -> Vec<bool> {
    let mut has_missing = filled(data.n_rows(), false);
    for column in columns {
        for (has_missing, &rank) in has_missing.iter_mut().zip(&column.ranks) {
            *has_missing |= rank == MISSING_RANK;
        }
    }
    has_missing
}

/// The training cases, with some duplicates merged.
///
/// A case with missing values goes down many branches, which makes it expensive. So those that have the same
/// class and the same value in each of `columns` become one case, with their total weight.
fn merged_cases(data: &Data, columns: &[&Column], has_missing: &[bool]) -> Vec<Case> {
    let is_incomplete = |case: &Case| has_missing[case.row as usize];
    let contents =
        |case: Case| columns.iter().map(move |column| column.rank(&case)).chain([data.class(&case) as u32]);
    let mut cases: Vec<Case> = data.cases.iter().copied().filter(is_incomplete).collect_fallibly();
    cases.sort_unstable_by(|&a, &b| contents(a).cmp(contents(b)).then(a.row.cmp(&b.row)));
    cases.dedup_by(|next, kept| {
        let is_duplicate = contents(*next).eq(contents(*kept));
        if is_duplicate {
            kept.weight += next.weight;
        }
        is_duplicate
    });
    cases.extend_fallibly(data.cases.iter().copied().filter(|case| !is_incomplete(case)));
    cases
}
