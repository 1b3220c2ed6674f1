//! Takes one tree's out-of-bag rows to their leaves, perhaps with one feature's value replaced.
//!
//! `ensemble/walk` cannot do this. Its walks start at a root and read a copy of a block of rows, which many trees
//! share. These start at any node, each carries a value of its own, and they read rows from all over the matrix, in an
//! order that differs from tree to tree. Adding that to prediction's inner loop would slow every prediction. The two
//! share the layout of a node and the rule for a step, in `tree/node.rs`.

use std::hint::select_unpredictable;

use crate::data::{Float, Matrix, Targets};
use crate::forest::out_of_bag::RedrawnBag;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, prefetch, zeros};
use crate::support::parallel::Control;
use crate::support::rng::{Rng, derive};
use crate::tree::Tree;

/// Rows that walk together: enough for their memory reads to overlap, and few enough to stay in the cache.
pub(super) const BATCH_ROWS: usize = 128;
/// Steps between the passes that drop finished walks. Fewer waste passes, and more waste steps.
const STEPS_PER_PASS: usize = 3;
/// The child of a tree's seed that keys its shuffles. Any number would do but 0, which growth uses.
const SHUFFLE_STREAM: u64 = 0x5EED;

/// A row on its way down a tree.
#[derive(Clone, Copy, Default)]
pub(super) struct Walk {
    pub node: u32,
    pub row: u32,
    /// The row's position in [`OutOfBagRows::rows`].
    pub position: u32,
    /// One more than the feature whose value is replaced, as in a node, or 0 if none is.
    pub replaced_slot: u32,
    pub replacement: f64,
}

/// One tree, and the rows with a positive weight that it did not see.
pub(super) struct OutOfBagRows<'a, T> {
    pub tree: &'a Tree,
    pub matrix: Matrix<'a, T>,
    pub targets: &'a Targets,
    /// In a random order. There is at least one.
    pub rows: Vec<u32>,
    /// Their weights, scaled so that a weighted sum over the rows and outputs is a mean.
    pub weights: Vec<f64>,
    pub rng: Rng,
    control: Control<'a>,
}

impl<'a, T: Float> OutOfBagRows<'a, T> {
    /// `None` if the tree saw every row.
    pub fn new(
        tree: &'a Tree,
        matrix: Matrix<'a, T>,
        targets: &'a Targets,
        bag: &RedrawnBag,
        control: Control<'a>,
    ) -> Option<Self> {
        // Every row is written, and only those that are wanted are kept: a branch here could not be predicted.
        let mut rows = zeros(targets.n_rows() + 1);
        let mut len = 0;
        for row in 0..targets.n_rows() {
            rows[len] = row as u32;
            len += usize::from(bag.is_out(row) & (bag.weight(row) > 0.0));
        }
        rows.truncate(len);
        let mut rng = Rng::new(derive(bag.origin.seed.into(), SHUFFLE_STREAM));
        rng.shuffle(&mut rows);
        let mut weights: Vec<_> = rows.iter().map(|&row| bag.weight(row as usize)).collect_fallibly();
        // Dividing by the heaviest first keeps the total from overflowing.
        let heaviest = weights.iter().copied().reduce(f64::max)?;
        let total =
            weights.iter().map(|weight| weight / heaviest).sum::<f64>() * targets.outputs().count() as f64;
        weights.iter_mut().for_each(|weight| *weight = *weight / heaviest / total);
        Some(Self { tree, matrix, targets, rows, weights, rng, control })
    }

    /// Walks a batch of rows, from this position on, to their own leaves. They come back in another order.
    pub fn walk_batch(&self, start: usize) -> Result<Vec<Walk>> {
        let rows = self.rows[start..].iter().take(BATCH_ROWS).zip(start as u32..);
        self.finish(rows.map(|(&row, position)| Walk { row, position, ..Walk::default() }).collect())
    }

    /// Takes the walks to their leaves. They come back in another order.
    pub fn finish(&self, mut walks: Vec<Walk>) -> Result<Vec<Walk>> {
        let mut ended = vec![Walk::default(); walks.len() + 1];
        let mut n_live = walks.len();
        while n_live > 0 {
            self.control.check()?;
            for _ in 0..STEPS_PER_PASS {
                // Matching the kind of matrix here lets the compiler take that test out of the loop over walks.
                match (self.matrix, self.tree.has_category_splits) {
                    (matrix @ Matrix::Dense(_), false) => {
                        step::<T, false>(self.tree, matrix, &mut walks[..n_live])
                    }
                    (matrix @ Matrix::Dense(_), true) => {
                        step::<T, true>(self.tree, matrix, &mut walks[..n_live])
                    }
                    (matrix, _) => step::<T, true>(self.tree, matrix, &mut walks[..n_live]),
                }
            }
            // Each walk is written to both lists, and only the right one grows, so this needs no branch.
            let ended_before = walks.len() - n_live;
            let mut n_kept = 0;
            for index in 0..n_live {
                let walk = walks[index];
                walks[n_kept] = walk;
                ended[ended_before + index - n_kept] = walk;
                n_kept += usize::from(self.tree.nodes[walk.node as usize].jump() > 0);
            }
            n_live = n_kept;
        }
        ended.pop();
        Ok(ended)
    }
}

/// Moves each walk down by one node, without branching on the data. A leaf jumps by zero.
#[inline(always)]
fn step<T: Float, const HAS_SETS: bool>(tree: &Tree, matrix: Matrix<T>, walks: &mut [Walk]) {
    for walk in walks {
        let node = &tree.nodes[walk.node as usize];
        let own_bits = matrix.get(walk.row as usize, node.slot().saturating_sub(1)).to_bits();
        let is_replaced = node.slot() == walk.replaced_slot as usize;
        let bits = select_unpredictable(is_replaced, walk.replacement.to_bits(), own_bits);
        let goes_left = node.goes_left::<HAS_SETS>(f64::from_bits(bits), &tree.sets);
        walk.node += select_unpredictable(goes_left, node.jump().min(1), node.jump()) as u32;
        prefetch(tree.nodes.as_ptr().wrapping_add(walk.node as usize));
    }
}
