//! The orders of growth other than depth first: best first, and several branches at once.

use std::collections::BinaryHeap;
use std::time::Instant;

use super::{FitContext, Grower, OpenNode, TreeContext};
use crate::support::error::{Error, Result};
use crate::support::memory::GrowFallibly;
use crate::train::rows::RowPartition;
use crate::train::split::{AppliedSplit, NodeState};
use crate::tree::{Rule, Summary, Tree};

/// A subtree with fewer rows is not worth handing to another thread.
const MIN_SHARED_ROWS: usize = 1024;

/// Part of a tree that was grown out of order.
enum Piece {
    Pending,
    Leaf(Summary),
    /// The children are the piece at this index and the next.
    Split(Rule, Option<Summary>, usize),
    Subtree(Box<Tree>),
}

/// A node that was split.
struct Fork {
    rule: Rule,
    /// The fall in impurity, times the tree's weight.
    improvement: f64,
    children: [OpenNode; 2],
}

impl Grower<'_> {
    /// Splits a node, unless it is to be a leaf.
    fn fork(&mut self, stock: &mut RowPartition, bud: &OpenNode, plot: TreeContext) -> Result<Option<Fork>> {
        let children = self.expand(stock, &mut bud.clone(), &plot)?;
        let AppliedSplit { ref rule, improvement, .. } = self.splitter.division;
        Ok(children.map(|children| Fork { rule: rule.clone(), improvement, children }))
    }
}

/// Grows a tree on the plot's threads. Past the deadline, what is unsplit becomes leaves.
pub(crate) fn grow(
    (grower, ground): (&mut Grower, FitContext),
    stock: &mut RowPartition,
    key: u64,
    plot: TreeContext,
    deadline: Option<Instant>,
) -> Result<Tree> {
    let rows = 0..stock.all().len();
    let is_shared = plot.control.threads() > 1 && rows.len() >= 2 * MIN_SHARED_ROWS;
    let root = OpenNode { rows, place: NodeState::root(key), depth: 0 };
    let mut pieces = if ground.params.max_leaf_nodes.is_some() || deadline.is_some() {
        best_first(grower, stock, root, plot, deadline)?
    } else if is_shared {
        in_parallel(ground, (std::mem::take(stock), root), plot)?
    } else {
        return grower.subtree(stock, root, plot);
    };
    let (builder, mut stack) = (&mut grower.builder, vec![0]);
    builder.clear();
    while let Some(index) = stack.pop() {
        match std::mem::replace(&mut pieces[index], Piece::Pending) {
            Piece::Pending => {}
            Piece::Leaf(summary) => builder.leaf(&summary),
            Piece::Subtree(tree) => builder.graft(&tree),
            Piece::Split(rule, summary, left) => {
                builder.split(&rule, summary.as_ref());
                stack.extend([left + 1, left]);
            }
        }
    }
    builder.finish(plot.weight_unit)
}

/// Makes `pieces[index]` a split, and returns its children with the indices of their pieces.
fn attach(
    pieces: &mut Vec<Piece>,
    index: usize,
    fork: Fork,
    summary: Option<Summary>,
) -> [(usize, OpenNode); 2] {
    let (first, [mut left, mut right]) = (pieces.len(), fork.children);
    pieces[index] = Piece::Split(fork.rule, summary, first);
    pieces.extend_fallibly([Piece::Pending, Piece::Pending]);
    // What a splitter remembers of constant features holds only in depth-first order.
    (left.place.known, right.place.known) = (0, 0);
    [(first, left), (first + 1, right)]
}

fn best_first(
    grower: &mut Grower,
    stock: &mut RowPartition,
    root: OpenNode,
    plot: TreeContext,
    deadline: Option<Instant>,
) -> Result<Vec<Piece>> {
    let most_leaves = grower.params.max_leaf_nodes.unwrap_or(usize::MAX);
    let (mut pieces, mut forks, mut queue) = (vec![Piece::Pending], Vec::new(), BinaryHeap::new());
    let mut buds = vec![(0, root)];
    loop {
        let is_done =
            pieces.len().div_ceil(2) >= most_leaves || deadline.is_some_and(|end| Instant::now() >= end);
        for (index, bud) in buds.drain(..) {
            pieces[index] = Piece::Leaf(grower.summarise(stock, &bud).clone());
            let summary = grower.kept_summary(stock, &bud);
            let timed = TreeContext { control: plot.control.until(deadline), ..plot };
            let fork = match (!is_done).then(|| grower.fork(stock, &bud, timed)) {
                Some(Err(Error::Cancelled)) => plot.control.check().map(|()| None)?,
                outcome => outcome.transpose()?.flatten(),
            };
            if let Some(fork) = fork {
                // The bits of non-negative numbers sort as they do. Ties go to the earlier node.
                queue.push(((fork.improvement.max(0.0) + 0.0).to_bits(), std::cmp::Reverse(forks.len())));
                forks.push_fallibly(Some((index, fork, summary)));
            }
        }
        let best = queue.pop().and_then(|(_, std::cmp::Reverse(slot))| forks[slot].take());
        let Some((index, fork, summary)) = best.filter(|_| !is_done) else { return Ok(pieces) };
        buds.extend(attach(&mut pieces, index, fork, summary));
    }
}

/// Splits the large nodes level by level, and then grows the subtrees below them, largest first.
fn in_parallel(ground: FitContext, root: (RowPartition, OpenNode), plot: TreeContext) -> Result<Vec<Piece>> {
    /// In a chain of lopsided splits there is nothing to share out, so stop looking.
    const MAX_LEVELS: usize = 32;
    /// The index of a piece, and its node with a stock of its own.
    type Task = (usize, (RowPartition, OpenNode));
    let (control, size) = (plot.control, |task: &Task| std::cmp::Reverse(task.1.1.rows.len()));
    let largest = (root.1.rows.len() / (2 * control.threads())).max(MIN_SHARED_ROWS);
    let (mut pieces, mut large, mut small) = (vec![Piece::Pending], vec![(0, root)], Vec::new());
    while !large.is_empty() {
        large.sort_by_key(size);
        let expand = |grower: &mut Grower, (index, (mut stock, bud)): Task| {
            Ok((
                grower.kept_summary(&stock, &bud),
                grower.fork(&mut stock, &bud, plot)?,
                (index, (stock, bud)),
            ))
        };
        for (summary, fork, task) in
            control.map_with(std::mem::take(&mut large), || Grower::new(ground), expand)?
        {
            let Some(fork) = fork else {
                small.push(task);
                continue;
            };
            let (stock, mut children) = (task.1.0, attach(&mut pieces, task.0, fork, summary));
            // The smaller child takes a copy of its rows, and the larger keeps the stock.
            children.sort_by_key(|(_, bud)| bud.rows.len());
            let copied = 0..children[0].1.rows.len();
            let stocks = [stock.part(std::mem::replace(&mut children[0].1.rows, copied)), stock];
            for ((index, bud), stock) in children.into_iter().zip(stocks) {
                let is_large = bud.rows.len() > largest && bud.depth < MAX_LEVELS;
                if is_large { &mut large } else { &mut small }.push((index, (stock, bud)));
            }
        }
    }
    small.sort_by_key(size);
    let finish = |grower: &mut Grower, (index, (mut stock, bud)): Task| {
        Ok((index, grower.subtree(&mut stock, bud, plot)?))
    };
    for (index, tree) in control.map_with(small, || Grower::new(ground), finish)? {
        pieces[index] = Piece::Subtree(Box::new(tree));
    }
    Ok(pieces)
}
