//! Grows one tree on several threads. The large nodes at the top are split level by level, and then each subtree
//! below them is grown whole by one thread.

use std::cmp::Reverse;

use super::context::{FitContext, TreeContext};
use super::grower::{Grower, OpenNode};
use super::pieces::{PendingNode, Piece, Pieces};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::train::rows::RowPartition;

/// A subtree with fewer rows does not repay copying them and handing them to another thread.
const MIN_SHARED_ROWS: usize = 1024;

/// Nodes are split level by level until there are about this many for each thread. More would balance the threads
/// better, but every level ends with all of them waiting for the slowest.
const SUBTREES_PER_THREAD: usize = 2;

/// In a chain of lopsided splits there is nothing to share out, so no more levels than this are tried.
const MAX_LEVELS: usize = 32;

/// A node that one thread works on, with a partition of its own.
struct Task {
    piece: usize,
    node: OpenNode,
    partition: RowPartition,
}

/// Whether a tree of this many rows is grown faster on several threads.
pub(super) fn is_worthwhile(n_rows: usize, control: Control) -> bool {
    control.threads() > 1 && n_rows >= 2 * MIN_SHARED_ROWS
}

pub(super) fn grow(
    fit: FitContext,
    partition: RowPartition,
    root: OpenNode,
    tree: TreeContext,
    keeps_leaf_rows: bool,
) -> Result<Pieces> {
    let control = tree.control;
    let max_subtree_rows = (root.rows.len() / (SUBTREES_PER_THREAD * control.threads())).max(MIN_SHARED_ROWS);
    // The threads finish closest together if the largest tasks start first.
    let largest_first = |task: &Task| Reverse(task.node.rows.len());
    let mut pieces = Pieces::new();
    let mut large = vec![Task { piece: Pieces::ROOT, node: root, partition }];
    let mut small = Vec::new();
    while !large.is_empty() {
        large.sort_by_key(largest_first);
        let split = |grower: &mut Grower, mut task: Task| {
            let fork = grower.fork(&mut task.partition, &task.node, tree)?;
            Ok((task, fork))
        };
        for (task, fork) in control.map_with(std::mem::take(&mut large), || Grower::new(fit), split)? {
            let Some(fork) = fork else {
                // It becomes a subtree of one leaf.
                small.push(task);
                continue;
            };
            for child in child_tasks(pieces.attach(task.piece, fork), task.partition) {
                let is_large = child.node.rows.len() > max_subtree_rows && child.node.depth < MAX_LEVELS;
                if is_large { large.push(child) } else { small.push(child) }
            }
        }
    }

    small.sort_by_key(largest_first);
    let grow_subtree = |grower: &mut Grower, mut task: Task| {
        let mut rows_by_leaf = Vec::new();
        let kept_rows = keeps_leaf_rows.then_some(&mut rows_by_leaf);
        let subtree = grower.grow_depth_first(&mut task.partition, task.node, tree, kept_rows)?;
        Ok((task.piece, Piece::Subtree { tree: Box::new(subtree), rows_by_leaf }))
    };
    for (index, piece) in control.map_with(small, || Grower::new(fit), grow_subtree)? {
        pieces.set(index, piece);
    }
    Ok(pieces)
}

/// The smaller child takes a copy of its rows, and the larger keeps their parent's partition.
fn child_tasks(mut children: [PendingNode; 2], partition: RowPartition) -> [Task; 2] {
    children.sort_by_key(|child| child.node.rows.len());
    let [smaller, larger] = children;
    let copy = partition.copy_node(smaller.node.rows.clone());
    let in_copy = OpenNode { rows: 0..smaller.node.rows.len(), ..smaller.node };
    [
        Task { piece: smaller.piece, node: in_copy, partition: copy },
        Task { piece: larger.piece, node: larger.node, partition },
    ]
}
