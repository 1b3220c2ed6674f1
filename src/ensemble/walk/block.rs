//! A copy of some rows, laid out to be taken through trees, and the choice of how to take them.

use std::ops::Range;

use super::dense::{MAX_WALKS, Walks, node_index};
use super::wide::WideRows;
use crate::data::{Compressed, Float, Matrix};
use crate::support::cpu::Cpu;
use crate::support::error::Result;
use crate::support::memory::filled;
use crate::support::parallel::Control;
use crate::tree::Tree;

/// A private copy of some rows, which no other thread can change while it is read without checks.
///
/// A row has a cell for each *slot* that a node can test. Slot 0, which leaves test, holds NaN. Feature `f` is in
/// slot `f + 1`.
pub(crate) struct Block<T> {
    cells: Vec<T>,
    /// The number of cells in a row.
    slots: usize,
    n_rows: usize,
    /// Holds the rows instead of `cells`, if they are nearly all zeros.
    wide: Option<WideRows>,
}

impl<T: Float> Block<T> {
    pub fn new(max_rows: usize, n_features: usize, is_wide: bool) -> Self {
        let slots = n_features + 1;
        let mut cells = filled(if is_wide { 0 } else { max_rows * slots }, T::default());
        cells.iter_mut().step_by(slots).for_each(|cell| *cell = T::NAN);
        Self { cells, slots, n_rows: 0, wide: is_wide.then(WideRows::default) }
    }

    /// Holds these rows of the matrix while `work` runs.
    pub fn with_rows<R>(
        &mut self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        work: impl FnOnce(&Self) -> R,
    ) -> R {
        self.n_rows = rows.len();
        match (matrix, &mut self.wide) {
            (Matrix::Dense(dense), _) => {
                let cells = &mut self.cells[..self.n_rows * self.slots];
                dense.copy_rows(rows, &mut cells[1..], self.slots);
                work(self)
            }
            (Matrix::Sparse(sparse), Some(wide)) => {
                wide.load(sparse, rows);
                work(self)
            }
            (Matrix::Sparse(sparse), None) => {
                self.scatter(sparse, rows.clone(), |value| value);
                let result = work(self);
                // Undoing the same writes is cheaper than zeroing every cell for the next block.
                self.scatter(sparse, rows, |_| T::default());
                result
            }
        }
    }

    /// Writes `convert(value)` to the cell of each value that these rows store.
    fn scatter(&mut self, matrix: Compressed<T>, rows: Range<usize>, convert: impl Fn(T) -> T) {
        for (row, cells) in rows.zip(self.cells.chunks_mut(self.slots)) {
            let (features, values) = matrix.line(row);
            for (&feature, &value) in features.iter().zip(values) {
                cells[feature as usize + 1] = convert(value);
            }
        }
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Finds the leaves of the block's rows `row(0)` to `row(n_rows - 1)` in the trees `tree(0)` to `tree(n_trees - 1)`.
    ///
    /// `visit(index, start, leaves)` gets the leaves in `tree(index)` of the rows from `row(start)` on. Each row meets
    /// the trees in order, so sums over the trees do not depend on the method or on the size of the block.
    #[inline]
    pub fn walk<'t>(
        &self,
        n_trees: usize,
        tree: impl Fn(usize) -> &'t Tree,
        n_rows: usize,
        row: impl Fn(usize) -> usize,
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        if let Some(wide) = &self.wide {
            let mut leaves = Vec::new();
            for index in 0..n_trees {
                let mut leaf_of = wide.walker(tree(index), n_rows);
                for start in (0..n_rows).step_by(MAX_WALKS) {
                    control.check()?;
                    leaves.clear();
                    leaves.extend((start..n_rows.min(start + MAX_WALKS)).map(|index| leaf_of(row(index))));
                    visit(index, start, &leaves);
                }
            }
            return Ok(());
        }
        match n_rows {
            // A copy of the code for one row has no loops over rows in its work for each tree.
            1 => self.walk_dense(n_trees, tree, 1, row, control, visit),
            _ => self.walk_dense(n_trees, tree, n_rows, row, control, visit),
        }
    }

    #[inline(always)]
    fn walk_dense<'t>(
        &self,
        n_trees: usize,
        tree: impl Fn(usize) -> &'t Tree,
        n_rows: usize,
        row: impl Fn(usize) -> usize,
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        // Many rows go through one tree in equal batches. Few rows go through several trees at once instead.
        let n_batches = n_rows.div_ceil(MAX_WALKS).max(1);
        let rows_at_once = n_rows.div_ceil(n_batches).max(1);
        let trees_at_once = MAX_WALKS / rows_at_once;
        let mut walks = Walks::new(&self.cells, self.slots);
        let cpu = Cpu::default();
        let mut leaves = [0; MAX_WALKS];
        for first in (0..n_trees).step_by(trees_at_once) {
            let trees = first..n_trees.min(first + trees_at_once);
            if trees_at_once == 1 {
                walks.prefetch_trees(tree(first), (trees.end < n_trees).then(|| tree(trees.end)), n_rows);
            }
            for start in (0..n_rows).step_by(rows_at_once) {
                control.check()?;
                let len = rows_at_once.min(n_rows - start);
                for index in trees.clone() {
                    walks.start(tree(index), len, |offset| row(start + offset));
                }
                walks.finish(
                    cpu,
                    &|walk| &tree(if trees_at_once > 1 { first + walk / len } else { first }).sets,
                    &mut leaves,
                );
                for (index, leaves) in trees.clone().zip(leaves.chunks_exact_mut(len)) {
                    let root = node_index(tree(index).nodes.as_ptr().addr() as u64);
                    leaves.iter_mut().for_each(|leaf| *leaf = leaf.wrapping_sub(root));
                    visit(index, start, leaves);
                }
            }
        }
        Ok(())
    }
}
