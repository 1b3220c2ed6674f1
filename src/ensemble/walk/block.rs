//! A copy of some rows, laid out to be taken through trees.

use std::ops::Range;

use super::dense::{WALKS, Walks};
use super::small;
use super::wide::WideRows;
use crate::data::{Float, Matrix};
use crate::support::cpu::Cpu;
use crate::support::error::Result;
use crate::support::memory::filled;
use crate::support::parallel::Control;
use crate::tree::{Node, Tree};

/// A private copy of some rows. Each starts with the NaN that leaves test.
pub(crate) struct Block<T> {
    cells: Vec<T>,
    slots: usize,
    n_rows: usize,
    /// Holds the rows instead, if they are nearly all zeros.
    wide: Option<WideRows>,
}

impl<T: Float> Block<T> {
    pub fn new(most_rows: usize, n_features: usize, is_wide: bool) -> Self {
        let mut cells = filled(if is_wide { 0 } else { most_rows * (n_features + 1) }, T::default());
        cells.iter_mut().step_by(n_features + 1).for_each(|cell| *cell = T::NAN);
        Self { cells, slots: n_features + 1, n_rows: 0, wide: is_wide.then(WideRows::default) }
    }

    /// Holds these rows of the matrix while `work` runs.
    pub fn with_rows<R>(
        &mut self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        work: impl FnOnce(&Self) -> R,
    ) -> R {
        self.n_rows = rows.len();
        match matrix {
            Matrix::Dense(dense) => {
                let cells = &mut self.cells[..self.n_rows * self.slots];
                dense.copy_rows(rows, &mut cells[1..], self.slots);
                work(self)
            }
            Matrix::Sparse(sparse) if self.wide.is_some() => {
                self.wide.iter_mut().for_each(|wide| wide.load(sparse, rows.clone()));
                work(self)
            }
            Matrix::Sparse(sparse) => {
                let write = |block: &mut Self, convert: fn(T) -> T| {
                    for (row, cells) in rows.clone().zip(block.cells.chunks_mut(block.slots)) {
                        let (indices, values) = sparse.line(row);
                        indices
                            .iter()
                            .zip(values)
                            .for_each(|(&index, &value)| cells[index as usize + 1] = convert(value));
                    }
                };
                write(self, |value| value);
                let result = work(self);
                write(self, |_| T::default());
                result
            }
        }
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Like [`walk`](Self::walk), for all the block's rows.
    #[inline]
    pub fn walk_all<'t>(
        &self,
        (n_trees, tree): (usize, impl Fn(usize) -> &'t Tree),
        control: Control,
        visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        let trees = || (0..n_trees).map(&tree);
        if self.n_rows >= WALKS
            && self.wide.is_none()
            && small::is_cheaper::<T>(trees(), self.n_rows, self.slots)
        {
            return small::try_all(
                trees(),
                (&self.cells[..self.n_rows * self.slots], self.slots),
                control,
                visit,
            );
        }
        self.walk((n_trees, tree), (self.n_rows, |row| row), control, visit)
    }

    /// Finds the leaf in each tree of the rows `row(0)` to `row(n_rows - 1)` of the block.
    ///
    /// `visit` gets a tree's index, a start, and the leaves of the rows from that start on. Each row meets
    /// the trees in order.
    #[inline]
    pub fn walk<'t>(
        &self,
        (n_trees, tree): (usize, impl Fn(usize) -> &'t Tree),
        (n_rows, row): (usize, impl Fn(usize) -> usize),
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        if let Some(wide) = &self.wide {
            let mut leaves = Vec::new();
            for index in 0..n_trees {
                let mut leaf = wide.walker(tree(index), n_rows);
                for start in (0..n_rows).step_by(WALKS) {
                    control.check()?;
                    leaves.clear();
                    leaves.extend((start..n_rows.min(start + WALKS)).map(|index| leaf(row(index))));
                    visit(index, start, &leaves);
                }
            }
            return Ok(());
        }
        match n_rows {
            // Naming the number takes the loops over rows out of the work for each tree.
            1 => self.walk_dense((n_trees, tree), (1, row), control, visit),
            _ => self.walk_dense((n_trees, tree), (n_rows, row), control, visit),
        }
    }

    #[inline(always)]
    fn walk_dense<'t>(
        &self,
        (n_trees, tree): (usize, impl Fn(usize) -> &'t Tree),
        (n_rows, row): (usize, impl Fn(usize) -> usize),
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        // Few rows are interleaved across trees instead.
        let rows_at_once = n_rows.div_ceil(n_rows.div_ceil(WALKS).max(1)).max(1);
        let trees_at_once = WALKS / rows_at_once;
        let (mut walks, cpu, mut leaves) = (Walks::new(&self.cells, self.slots), Cpu::default(), [0; WALKS]);
        for first in (0..n_trees).step_by(trees_at_once) {
            let trees = first..n_trees.min(first + trees_at_once);
            if trees_at_once == 1 {
                walks.expect(tree(first), (trees.end < n_trees).then(|| tree(trees.end)), n_rows);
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
                    let root = (tree(index).nodes.as_ptr().addr() / size_of::<Node>()) as u32;
                    leaves.iter_mut().for_each(|leaf| *leaf = leaf.wrapping_sub(root));
                    visit(index, start, leaves);
                }
            }
        }
        Ok(())
    }
}
