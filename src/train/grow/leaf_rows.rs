//! The training rows that ended in each leaf of a tree.

use std::ops::Range;

use crate::support::memory::filled;
use crate::tree::Tree;

/// The training rows of each leaf of a tree, as growth left them. A booster can set each leaf's value and update its
/// predictions from these, without sending the rows down the tree again.
#[derive(Debug, Clone)]
pub struct LeafRows {
    /// The rows of the leftmost leaf, then those of the next, and so on.
    rows: Vec<u32>,
    /// By node, where the rows of the leaves below it lie.
    ranges: Vec<Range<usize>>,
}

impl LeafRows {
    /// `rows_by_leaf` is what growth gave. The tree may have been pruned since: that merges neighbouring leaves.
    pub(crate) fn new(tree: &Tree, rows_by_leaf: Vec<u32>) -> Self {
        let n_rows = tree.node_stats().rows;
        debug_assert_eq!(n_rows[0] as usize, rows_by_leaf.len());
        let mut ranges = filled(tree.n_nodes(), 0..rows_by_leaf.len());
        // A parent comes before its children.
        for node in 0..tree.n_nodes() {
            if let Some([left, right]) = tree.children(node) {
                let Range { start, end } = ranges[node];
                let middle = start + n_rows[left] as usize;
                ranges[left] = start..middle;
                ranges[right] = middle..end;
            }
        }
        Self { rows: rows_by_leaf, ranges }
    }

    /// The rows in a leaf, or in all the leaves below a split, in no particular order. Rows of weight zero are in none.
    ///
    /// # Panics
    ///
    /// If the tree has no such node.
    pub fn of_node(&self, node: usize) -> &[u32] {
        &self.rows[self.ranges[node].clone()]
    }
}
