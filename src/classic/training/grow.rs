//! The growth loop that all the families share.
//!
//! It keeps a stack of nodes that have cases but have not been examined. It takes a batch from the top and,
//! in parallel, summarises each node, asks the family for a split and divides the cases. The children then go
//! on the stack. The batches do not depend on the number of threads, so neither does the tree.

use super::case::{Case, WEIGHT_TOLERANCE};
use super::data::{Data, TargetKind};
use super::sample::{NodeSample, partition, summarise};
use super::table::TargetTable;
use crate::classic::model::{Node, Split};
use crate::support::error::Result;
use crate::support::memory::GrowFallibly;
use crate::support::parallel::Control;

/// The most nodes that are split at a time. A larger batch keeps more threads busy. A smaller one keeps fewer
/// cases waiting in memory, which matters because C4.5 copies a case with a missing value into every branch.
const BATCH_SIZE: usize = 64;

/// The limits on growth that apply to every family.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most splits on a path from the root to a leaf.
    pub max_depth: usize,
    /// The smallest weight that a node must have to be split.
    pub min_split: f64,
}

impl Limits {
    fn allow_split(self, node: &Node, depth: usize) -> bool {
        depth < self.max_depth && node.weight >= self.min_split - WEIGHT_TOLERANCE
    }
}

/// A node that has its place in the list of nodes, but has not been examined.
struct PendingNode {
    index: usize,
    depth: usize,
    cases: Vec<Case>,
}

/// A node that has been summarised, and split if it can be. Its children do not exist yet.
struct ExaminedNode {
    index: usize,
    depth: usize,
    node: Node,
    /// The cases of each branch. A leaf has no branches.
    branches: Vec<Vec<Case>>,
}

/// Grows a tree on `cases`. In the list that it returns, the root is first and a parent precedes its
/// children.
///
/// `choose_split` is called for each node that is within the limits and whose targets are not all equal. It
/// returns `None` to leave the node a leaf. The table that it is given is scratch space.
pub fn grow(
    data: &Data,
    cases: Vec<Case>,
    limits: Limits,
    control: Control,
    choose_split: impl Fn(&NodeSample, &mut TargetTable) -> Option<Split> + Sync,
) -> Result<Vec<Node>> {
    let examine = |table: &mut TargetTable, pending: PendingNode| {
        let PendingNode { index, depth, mut cases } = pending;
        let mut node = summarise(data, &mut cases);
        let mut branches = Vec::new();
        if is_impure(data, &node)
            && limits.allow_split(&node, depth)
            && let Some(split) =
                choose_split(&NodeSample { data, node: &node, cases: &cases, control }, table)
        {
            let parts = partition(data, &split, &cases);
            // Rounding can move a computed threshold past the last value, and then the split divides nothing.
            if parts.len() >= 2 && parts.iter().all(|part| !part.is_empty()) {
                node.split = Some(split);
                branches = parts;
            }
        }
        Ok(ExaminedNode { index, depth, node, branches })
    };

    let mut nodes = vec![Node::default()];
    let mut stack = vec![PendingNode { index: 0, depth: 0, cases }];
    while !stack.is_empty() {
        let batch = stack.split_off(stack.len().saturating_sub(BATCH_SIZE));
        for examined in control.map_with(batch, TargetTable::default, examine)? {
            let ExaminedNode { index, depth, mut node, branches } = examined;
            for cases in branches {
                let child = nodes.len();
                nodes.push_fallibly(Node::default());
                node.children.push(child);
                stack.push(PendingNode { index: child, depth: depth + 1, cases });
            }
            nodes[index] = node;
        }
    }
    // If the fit was cancelled during the last batch, its split searches were cut short.
    control.check()?;
    Ok(nodes)
}

fn is_impure(data: &Data, node: &Node) -> bool {
    match data.target_kind() {
        TargetKind::Classes => node.classes.len() > 1,
        TargetKind::Numbers => node.impurity > 0.0,
    }
}
