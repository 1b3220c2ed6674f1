//! Breiman's proximity of two rows: the share of the trees in which they reach the same leaf.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{ByLeaf, Ensemble};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Error, Result, ensure, table};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;

/// Queries in one task. Fewer share the work more evenly among the threads, and more take the queue's lock less often.
const QUERIES_PER_TASK: usize = 64;

/// A set of rows, indexed by their leaves so that other rows, the *queries*, can be compared with them.
pub struct Neighbours<'a> {
    ensemble: &'a Ensemble,
    /// For each indexed row in turn, its leaf in each tree.
    leaves: Vec<u32>,
    /// For each tree, the indexed rows in each leaf.
    rows_by_leaf: Vec<ByLeaf>,
}

/// An indexed row that a query meets. Nearer rows sort first, so the top of a heap is the farthest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    shared_leaves: Reverse<u32>,
    row: u32,
}

/// The indexed rows that the current query has met. Numbering the queries saves clearing this for each.
struct Visited {
    query: usize,
    /// For each indexed row, the last query that met it.
    last_query: Vec<usize>,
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
        let n_trees = ensemble.n_trees();
        let leaves = ensemble.apply(matrix, control)?;
        let rows_by_leaf = control.map(0..n_trees, |tree| {
            let pairs: Vec<_> = leaves[tree..].iter().step_by(n_trees).copied().zip(0..).collect_fallibly();
            Ok(ByLeaf::new(ensemble.tree(tree).n_nodes(), &pairs))
        })?;
        Ok(Self { ensemble, leaves, rows_by_leaf })
    }

    /// The number of indexed rows.
    pub fn n_rows(&self) -> usize {
        self.leaves.len() / self.ensemble.n_trees()
    }

    /// For each tree, the indexed rows in the query's leaf.
    fn rows_in(&self, query_leaves: &[u32]) -> impl Iterator<Item = &[u32]> {
        self.rows_by_leaf.iter().zip(query_leaves).map(|(by_leaf, &leaf)| by_leaf.rows(leaf as usize))
    }

    /// For each row of `matrix` in turn, its proximity to each indexed row.
    pub fn all<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let n_trees = self.ensemble.n_trees();
        let mut proximities = table(matrix.shape()[0], self.n_rows(), 0.0).map_err(|error| {
            Error::OutOfMemory(format!("{error}. Pass top_k to keep each row's nearest alone."))
        })?;
        let leaves = self.ensemble.apply(matrix, control)?;
        let queries = proximities.chunks_mut(self.n_rows()).zip(leaves.chunks(n_trees));
        control.map(queries, |(proximities, leaves)| {
            self.rows_in(leaves).flatten().for_each(|&row| proximities[row as usize] += 1.0);
            proximities.iter_mut().for_each(|proximity| *proximity /= n_trees as f64);
            Ok(())
        })?;
        Ok(proximities)
    }

    /// For each row of `matrix` in turn, the `k` nearest indexed rows and their proximities, highest first. Where a
    /// row meets fewer than `k`, the rest have the proximity zero.
    pub fn nearest<T: Float>(
        &self,
        matrix: Matrix<T>,
        k: usize,
        control: Control,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        ensure!(k > 0, Parameter("k"), "must be at least 1");
        let n_trees = self.ensemble.n_trees();
        let n_queries = matrix.shape()[0];
        let mut rows = table(n_queries, k, 0)?;
        let mut proximities = table(n_queries, k, 0.0)?;
        let leaves = self.ensemble.apply(matrix, control)?;
        let results = rows.chunks_mut(QUERIES_PER_TASK * k).zip(proximities.chunks_mut(QUERIES_PER_TASK * k));
        let tasks = leaves.chunks(QUERIES_PER_TASK * n_trees).zip(results);
        let scratch = || Visited { query: 0, last_query: zeros(self.n_rows()) };
        control.map_with(tasks, scratch, |visited, (leaves, (rows, proximities))| {
            for (leaves, start) in leaves.chunks(n_trees).zip((0..).step_by(k)) {
                control.check()?;
                visited.query += 1;
                let nearest = vectorised!(Cpu::default(), self.search(leaves, k, visited));
                for (position, candidate) in (start..).zip(nearest.into_sorted_vec()) {
                    rows[position] = candidate.row;
                    proximities[position] = f64::from(candidate.shared_leaves.0) / n_trees as f64;
                }
            }
            Ok(())
        })?;
        Ok((rows, proximities))
    }

    /// The `k` nearest rows to the query that has these leaves.
    ///
    /// It tries the rows in the query's smallest leaves first. A row not yet met can share a leaf with the query only
    /// in the trees that are left. So the large leaves, which would make the cost quadratic, are seldom opened.
    #[inline(always)]
    fn search(&self, leaves: &[u32], k: usize, visited: &mut Visited) -> BinaryHeap<Neighbour> {
        let query = visited.query;
        let last_query = visited.last_query.as_mut_slice();
        let mut rows_by_tree: Vec<_> = self.rows_in(leaves).collect();
        rows_by_tree.sort_by_key(|rows| rows.len());
        let mut nearest = BinaryHeap::with_capacity(k + 1);
        // A row must share more leaves than this to be among the nearest.
        let mut to_beat = 0;
        for (rows, trees_left) in rows_by_tree.into_iter().zip((1..=leaves.len() as u32).rev()) {
            for &row in rows {
                if to_beat >= trees_left {
                    return nearest;
                }
                if std::mem::replace(&mut last_query[row as usize], query) == query {
                    continue;
                }
                let mut shared = 0;
                for (own, other) in leaves.iter().zip(&self.leaves[row as usize * leaves.len()..]) {
                    shared += u32::from(own == other);
                }
                if shared > to_beat {
                    nearest.push(Neighbour { shared_leaves: Reverse(shared), row });
                    if nearest.len() > k {
                        nearest.pop();
                    }
                    let farthest = nearest.peek().filter(|_| nearest.len() == k);
                    to_beat = farthest.map_or(0, |farthest| farthest.shared_leaves.0);
                }
            }
        }
        nearest
    }
}
