//! How often two rows reach the same leaf.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{ByLeaf, Ensemble};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Error, Result, ensure, table};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;

/// Query rows in one task.
const TASK_ROWS: usize = 64;

/// A set of rows, indexed by their leaves so that other rows can be compared with them.
pub struct Neighbours<'a> {
    ensemble: &'a Ensemble,
    /// For each row in turn, its leaf in each tree.
    leaves: Vec<u32>,
    trees: Vec<ByLeaf>,
}

impl<'a> Neighbours<'a> {
    /// Indexes the rows of a matrix.
    pub fn new<T: Float>(ensemble: &'a Ensemble, matrix: Matrix<T>, control: Control) -> Result<Self> {
        let n_rows = matrix.shape()[0];
        ensure!(
            (1..u32::MAX as usize).contains(&n_rows),
            Data,
            "proximity cannot compare with {n_rows} rows"
        );
        let (leaves, n_trees) = (ensemble.apply(matrix, control)?, ensemble.members().len());
        let trees = control.map(0..n_trees, |tree| {
            let pairs: Vec<_> = leaves[tree..].iter().step_by(n_trees).copied().zip(0..).collect_fallibly();
            Ok(ByLeaf::new(ensemble.tree(tree).n_nodes(), &pairs))
        })?;
        Ok(Self { ensemble, leaves, trees })
    }

    /// The number of indexed rows.
    pub fn n_rows(&self) -> usize {
        self.leaves.len() / self.trees.len()
    }

    /// The indexed rows that share each of these leaves, tree by tree.
    fn mates(&self, leaves: &[u32]) -> impl Iterator<Item = &[u32]> {
        self.trees.iter().zip(leaves).map(|(tree, &leaf)| tree.rows(leaf as usize))
    }

    /// For each row of `matrix` in turn, the share of the trees in which it meets each indexed row.
    pub fn all<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let (n_trees, n_rows) = (self.trees.len(), self.n_rows());
        let mut shares = table(matrix.shape()[0], n_rows, 0.0).map_err(|error| {
            Error::OutOfMemory(format!("{error}. Pass top_k to keep each row's nearest alone."))
        })?;
        let leaves = self.ensemble.apply(matrix, control)?;
        control.map(shares.chunks_mut(n_rows).zip(leaves.chunks(n_trees)), |(shares, leaves)| {
            self.mates(leaves).flatten().for_each(|&row| shares[row as usize] += 1.0);
            shares.iter_mut().for_each(|share| *share /= n_trees as f64);
            Ok(())
        })?;
        Ok(shares)
    }

    /// For each row of `matrix` in turn, the `k` indexed rows that it meets most often, and the shares of the
    /// trees in which it does, highest first. Where it meets fewer, the rest have the share zero.
    pub fn nearest<T: Float>(
        &self,
        matrix: Matrix<T>,
        k: usize,
        control: Control,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        ensure!(k > 0, Parameter("k"), "must be at least 1");
        let (n_trees, n_queries) = (self.trees.len(), matrix.shape()[0]);
        let (mut rows, mut shares) = (table(n_queries, k, 0)?, table(n_queries, k, 0.0)?);
        let leaves = self.ensemble.apply(matrix, control)?;
        let results = rows.chunks_mut(TASK_ROWS * k).zip(shares.chunks_mut(TASK_ROWS * k));
        let tasks = leaves.chunks(TASK_ROWS * n_trees).zip(results);
        let scratch = || (zeros(self.n_rows()), 0);
        control.map_with(tasks, scratch, |(seen, query), (leaves, (rows, shares))| {
            for (leaves, start) in leaves.chunks(n_trees).zip((0..).step_by(k)) {
                control.check()?;
                *query += 1;
                let best = vectorised!(Cpu::default(), self.search(leaves, k, seen, *query));
                for (place, (Reverse(count), row)) in (start..).zip(best.into_sorted_vec()) {
                    (rows[place], shares[place]) = (row, count as f64 / n_trees as f64);
                }
            }
            Ok(())
        })?;
        Ok((rows, shares))
    }

    /// Tries the mates in the smallest leaves first. A row not yet seen can meet this one only in the trees
    /// that are left, so the large leaves, which would make the cost quadratic, are seldom opened.
    #[inline(always)]
    fn search(
        &self,
        leaves: &[u32],
        k: usize,
        seen: &mut [usize],
        query: usize,
    ) -> BinaryHeap<(Reverse<u32>, u32)> {
        let mut mates: Vec<_> = self.mates(leaves).collect();
        mates.sort_by_key(|rows| rows.len());
        let (mut best, mut least) = (BinaryHeap::with_capacity(k + 1), 0);
        for (rows, trees_left) in mates.into_iter().zip((1..=leaves.len() as u32).rev()) {
            for &row in rows {
                if least >= trees_left {
                    return best;
                }
                if std::mem::replace(&mut seen[row as usize], query) == query {
                    continue;
                }
                let mut count = 0;
                for (own, other) in leaves.iter().zip(&self.leaves[row as usize * leaves.len()..]) {
                    count += u32::from(own == other);
                }
                if count > least {
                    best.push((Reverse(count), row));
                    if best.len() > k {
                        best.pop();
                    }
                    least = best.peek().filter(|_| best.len() == k).map_or(0, |worst| worst.0.0);
                }
            }
        }
        best
    }
}
