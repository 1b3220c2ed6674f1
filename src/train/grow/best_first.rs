//! Grows the splits with the highest improvement first, so that a tree which is cut short has the best of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Instant;

use super::context::TreeContext;
use super::grower::{Fork, Grower, OpenNode};
use super::pieces::{PendingNode, Piece, Pieces};
use crate::support::error::{Error, Result};
use crate::support::memory::GrowFallibly;
use crate::train::rows::RowPartition;

/// Grows until the tree has `max_leaf_nodes` leaves, the deadline passes, or no leaf can be split.
///
/// Every new node is made a leaf, and its split is queued. The tree is therefore whole at every step.
pub(super) fn grow(
    grower: &mut Grower,
    partition: &mut RowPartition,
    root: OpenNode,
    tree: TreeContext,
    deadline: Option<Instant>,
) -> Result<Pieces> {
    let max_leaves = grower.fit.params.max_leaf_nodes.unwrap_or(usize::MAX);
    let timed = TreeContext { control: tree.control.until(deadline), ..tree };
    let mut pieces = Pieces::new();
    let mut queue = ForkQueue::default();
    let mut new_nodes = vec![PendingNode { piece: Pieces::ROOT, node: root }];
    loop {
        let is_done =
            pieces.n_leaves() >= max_leaves || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        for PendingNode { piece, node } in new_nodes.drain(..) {
            let summary = grower.summarise(partition, &node).clone();
            pieces.set(piece, Piece::Leaf { summary, rows: node.rows.clone() });
            if is_done {
                continue;
            }
            match grower.fork(partition, &node, timed) {
                Ok(Some(fork)) => queue.push(piece, fork),
                Ok(None) => {}
                // The deadline only leaves the node a leaf. If the caller has cancelled, this fails too.
                Err(Error::Cancelled) => tree.control.check()?,
                Err(error) => return Err(error),
            }
        }
        match queue.pop() {
            Some((piece, fork)) if !is_done => new_nodes.extend(pieces.attach(piece, fork)),
            _ => return Ok(pieces),
        }
    }
}

/// The splits that are waiting to be attached, by improvement. Ties go to the earlier one.
#[derive(Default)]
struct ForkQueue {
    /// The bits of each one's improvement, and its index in `forks`.
    heap: BinaryHeap<(u64, Reverse<usize>)>,
    /// Each with the piece that it splits.
    forks: Vec<Option<(usize, Fork)>>,
}

impl ForkQueue {
    fn push(&mut self, piece: usize, fork: Fork) {
        let improvement =
            fork.improvement.expect("every split is scored when the leaves or the time are limited");
        // The bits of numbers that are not negative sort as they do. Adding zero makes a negative zero positive.
        let bits = (improvement.max(0.0) + 0.0).to_bits();
        self.heap.push((bits, Reverse(self.forks.len())));
        self.forks.push_fallibly(Some((piece, fork)));
    }

    fn pop(&mut self) -> Option<(usize, Fork)> {
        let (_, Reverse(index)) = self.heap.pop()?;
        self.forks[index].take()
    }
}
