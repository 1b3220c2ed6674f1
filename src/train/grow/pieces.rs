//! Holds the parts of a tree that are grown out of order, until they can be given to the builder depth first.

use std::ops::Range;

use super::grower::{Fork, OpenNode};
use crate::support::error::Result;
use crate::support::memory::GrowFallibly;
use crate::train::rows::RowPartition;
use crate::tree::{Rule, Summary, Tree, TreeBuilder};

/// One part of a tree.
pub(super) enum Piece {
    /// A node that has not been grown yet.
    Pending,
    Leaf {
        summary: Summary,
        /// Where its rows are in the partition that the tree is assembled with.
        rows: Range<usize>,
    },
    Split {
        rule: Rule,
        summary: Option<Summary>,
        /// The index of the left child's piece. The right child's is the next.
        left: usize,
    },
    Subtree {
        tree: Box<Tree>,
        /// Its leaves' rows in turn, if they were asked for.
        rows_by_leaf: Vec<u32>,
    },
}

/// An open node, and the piece that it is to become.
pub(super) struct PendingNode {
    pub piece: usize,
    pub node: OpenNode,
}

/// A tree in pieces.
pub(super) struct Pieces(Vec<Piece>);

impl Pieces {
    /// The index of the root's piece.
    pub const ROOT: usize = 0;

    /// A tree whose root is pending.
    pub fn new() -> Self {
        Self(vec![Piece::Pending])
    }

    /// The number of pieces that are not splits.
    pub fn n_leaves(&self) -> usize {
        self.0.len().div_ceil(2)
    }

    pub fn set(&mut self, index: usize, piece: Piece) {
        self.0[index] = piece;
    }

    /// Makes a piece a split, and returns its left and its right child.
    pub fn attach(&mut self, index: usize, fork: Fork) -> [PendingNode; 2] {
        let first = self.0.len();
        self.0[index] = Piece::Split { rule: fork.rule, summary: fork.summary, left: first };
        self.0.extend_fallibly([Piece::Pending, Piece::Pending]);
        let [left, right] = fork.children;
        [PendingNode { piece: first, node: left }, PendingNode { piece: first + 1, node: right }]
    }

    /// Makes the tree. If `rows_by_leaf` is given, each leaf's rows are added to it in turn.
    pub fn assemble(
        mut self,
        builder: &mut TreeBuilder,
        partition: &RowPartition,
        weight_unit: f64,
        mut rows_by_leaf: Option<&mut Vec<u32>>,
    ) -> Result<Tree> {
        let mut add_rows = |rows: &[u32]| {
            if let Some(rows_by_leaf) = &mut rows_by_leaf {
                rows_by_leaf.extend_fallibly(rows.iter().copied());
            }
        };
        builder.clear();
        let mut stack = vec![Self::ROOT];
        while let Some(index) = stack.pop() {
            // Each piece is dropped as soon as it is copied, so that the tree is not held twice.
            match std::mem::replace(&mut self.0[index], Piece::Pending) {
                Piece::Pending => unreachable!("every node is grown before the tree is assembled"),
                Piece::Leaf { summary, rows } => {
                    builder.leaf(&summary);
                    add_rows(partition.node(rows).rows());
                }
                Piece::Subtree { tree, rows_by_leaf } => {
                    builder.graft(&tree);
                    add_rows(&rows_by_leaf);
                }
                Piece::Split { rule, summary, left } => {
                    builder.split(&rule, summary.as_ref());
                    stack.extend([left + 1, left]);
                }
            }
        }
        builder.finish(weight_unit)
    }
}
