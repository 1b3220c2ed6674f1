//! Grows one tree: decides when a node stops, and in what order nodes are split. It holds no formulas.
//!
//! A node's split depends on its rows and its key alone, so every order of growth gives the same tree.

mod best_first;
mod context;
mod grower;
mod leaf_rows;
mod parallel;
mod pieces;

use std::time::Instant;

pub(crate) use context::{FitContext, TreeContext};
pub(crate) use grower::Grower;
use grower::OpenNode;
pub use leaf_rows::LeafRows;

use crate::support::error::Result;
use crate::train::rows::RowPartition;
use crate::train::split::NodeState;
use crate::tree::Tree;

/// Grows a tree from all the rows of `partition`, whose contents are not to be relied on afterwards.
///
/// `key` is the source of the tree's randomness. At `deadline`, the nodes that are not yet split become leaves. If
/// `rows_by_leaf` is given, the rows of each leaf are added to it, from the leftmost leaf to the rightmost.
pub(crate) fn grow(
    grower: &mut Grower,
    partition: &mut RowPartition,
    key: u64,
    tree: TreeContext,
    deadline: Option<Instant>,
    rows_by_leaf: Option<&mut Vec<u32>>,
) -> Result<Tree> {
    let root = OpenNode { rows: 0..partition.all().len(), state: NodeState::root(key), depth: 0 };
    let pieces = if grower.fit.params.max_leaf_nodes.is_some() || deadline.is_some() {
        best_first::grow(grower, partition, root, tree, deadline)?
    } else if parallel::is_worthwhile(root.rows.len(), tree.control) {
        parallel::grow(grower.fit, std::mem::take(partition), root, tree, rows_by_leaf.is_some())?
    } else {
        return grower.grow_depth_first(partition, root, tree, rows_by_leaf);
    };
    pieces.assemble(&mut grower.builder, partition, tree.weight_unit, rows_by_leaf)
}
