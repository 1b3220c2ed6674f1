//! What each way of taking rows through a run of small trees is expected to cost, before anything is made.
//!
//! All costs are in nanoseconds, as measured on one CPU. A wrong estimate costs only time.

use std::collections::HashMap;

use fearless_simd::prelude::*;

use super::answers::VECTORS_PER_SEARCH;
use super::row_set::{TILE_ROWS, WORD_ROWS};
use super::tables::MAX_TABULATED_LEAVES;
use super::trees::GROUP_TREES;
use crate::data::{Float, Matrix};
use crate::ensemble::Member;
use crate::support::cpu::{Cpu, vectorised};

/// The totals over a run's trees that its costs follow from.
#[derive(Debug, Default)]
pub(super) struct Size {
    trees: f64,
    /// The channels of each tree.
    width: f64,
    max_leaves: usize,
    splits: f64,
    /// At most this many features are tested.
    columns: f64,
    /// The steps of a row's walks, and those of them that are in trees with large sets.
    steps: f64,
    slow_steps: f64,
    /// The levels of the features that have large sets.
    levels: f64,
    /// The levels that those sets hold.
    set_levels: f64,
}

impl Size {
    pub fn of(members: &[Member]) -> Self {
        let shape = members[0].tree.shape();
        let mut size =
            Self { trees: members.len() as f64, width: shape.outputs.channels() as f64, ..Self::default() };
        let mut level_ends = HashMap::new();
        for Member { tree, .. } in members {
            size.max_leaves = tree.n_leaves().max(size.max_leaves);
            size.splits += (tree.n_leaves() - 1) as f64;
            size.steps += tree.mean_depth as f64;
            if tree.sets.is_empty() {
                continue;
            }
            size.slow_steps += tree.mean_depth as f64;
            for node in &tree.nodes {
                if let Some(end) = node.level_end(&tree.sets) {
                    let highest = level_ends.entry(node.slot()).or_insert(0);
                    *highest = end.max(*highest);
                    size.set_levels += node.n_pooled_levels(&tree.sets) as f64;
                }
            }
        }
        size.levels = level_ends.values().map(|&end| end as f64).sum();
        size.columns = size.splits.min(shape.n_features as f64);
        size
    }

    pub fn walking<T: Float>(&self, matrix: &Matrix<T>) -> f64 {
        let copying = stored_per_row(matrix) * if matches!(matrix, Matrix::Dense(_)) { 0.1 } else { 1.0 };
        let for_each_row =
            copying + 0.8 * self.steps + 2.0 * self.slow_steps + (2.0 + 0.3 * self.width) * self.trees;
        matrix.shape()[0] as f64 * for_each_row + 6.0 * self.trees
    }

    /// This takes every split's condition to be distinct.
    pub fn by_tiles<T: Float>(&self, matrix: &Matrix<T>) -> f64 {
        let [n_rows, n_features] = matrix.shape();
        let thresholds = self.splits + self.levels;
        let lanes = vectorised!(Cpu::default(), simd => vector_bytes(simd)) / size_of::<T>();
        let reading = match matrix {
            Matrix::Dense(_) => 0.25 * (n_features as f64).min(lanes as f64 * self.columns),
            Matrix::Sparse(_) => stored_per_row(matrix),
        };
        let vectors = (thresholds / lanes as f64).min(VECTORS_PER_SEARCH as f64 * self.columns);
        let comparing = 0.1 * self.columns + 0.2 * vectors;
        let answering = n_rows.next_multiple_of(WORD_ROWS) as f64 * (reading + comparing);
        let for_each_tile = 1000.0 + 20.0 * self.trees + 2.0 * thresholds + self.set_levels;
        let adding = 0.25 * self.width * (self.trees + GROUP_TREES as f64 / 2.0);
        answering + n_rows.div_ceil(TILE_ROWS) as f64 * for_each_tile + n_rows as f64 * adding
    }

    pub fn by_tables<T: Float>(&self, matrix: &Matrix<T>) -> f64 {
        if self.max_leaves > MAX_TABULATED_LEAVES {
            return f64::INFINITY;
        }
        let looking_up = 0.7 * self.columns * self.groups();
        matrix.shape()[0] as f64 * (6.0 * self.columns + looking_up + self.width * self.trees)
    }

    /// Making the lists of `trees.rs`.
    pub fn listing(&self) -> f64 {
        2000.0
            + (50.0 + 3.0 * self.width) * (self.splits + self.trees)
            + 5.0 * self.levels
            + 40.0 * self.set_levels
    }

    /// Making the tables, with the lists that they need. Part of this stands for their memory.
    pub fn tabulating(&self) -> f64 {
        self.listing() + 200.0 * (self.splits + self.set_levels) + self.levels * self.groups()
    }

    fn groups(&self) -> f64 {
        self.trees / GROUP_TREES as f64 + 0.5
    }
}

fn stored_per_row<T: Float>(matrix: &Matrix<T>) -> f64 {
    match matrix {
        Matrix::Dense(_) => matrix.shape()[1] as f64,
        Matrix::Sparse(sparse) => sparse.n_stored() as f64 / matrix.shape()[0] as f64,
    }
}

#[inline(always)]
fn vector_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}
