//! Finds the runs of small trees in an ensemble, and decides for each call which are worth taking rows through as bits.
//!
//! All costs are in nanoseconds, as measured on one CPU. A wrong choice costs only time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fearless_simd::prelude::*;

use super::answers::VECTORS_PER_SEARCH;
use super::leaves::MAX_LEAVES;
use super::row_set::TILE_ROWS;
use super::trees::SmallTrees;
use crate::data::{Float, Matrix};
use crate::ensemble::{Member, Voting};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::tree::{LeafKind, Shape};

/// Fewer rows never repay a tile, so they skip the estimates.
const MIN_ROWS: usize = 4;

/// An ensemble's runs of small trees. They are found when they are first needed, and shared by its clones.
///
/// A forest keeps nothing between calls, since its size in memory matters more than a booster's.
#[derive(Debug, Clone)]
pub(in crate::ensemble) struct Runs(Option<Arc<OnceLock<Vec<Run>>>>);

impl PartialEq for Runs {
    /// The runs follow from the trees, so they add nothing to the comparison of two ensembles.
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Runs {
    pub fn new(shape: &Shape) -> Self {
        Self((shape.leaf_kind == LeafKind::Scores).then(Arc::default))
    }

    /// The runs that this matrix should go through as bits, in order.
    pub fn choose<T: Float>(
        &self,
        members: &[Member],
        voting: Voting,
        matrix: &Matrix<T>,
    ) -> Vec<Arc<SmallTrees>> {
        if matrix.shape()[0] < MIN_ROWS {
            return Vec::new();
        }
        let choose_among = |runs: &[Run]| {
            runs.iter().filter_map(|run| run.choose(members, voting, matrix)).collect_fallibly()
        };
        match &self.0 {
            Some(kept) => choose_among(get_or_make(kept, || find_runs(members)).as_slice()),
            None => choose_among(&find_runs(members)),
        }
    }
}

/// `OnceLock::get_or_init`, but with no lock held during `make`: a process that forked meanwhile would wait for ever.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}

fn find_runs(members: &[Member]) -> Vec<Run> {
    let small_width = |member: &Member| {
        (member.tree.n_leaves() <= MAX_LEAVES).then(|| member.tree.shape().outputs.channels())
    };
    let mut runs = Vec::new();
    let mut start = 0;
    for alike in members.chunk_by(|a, b| small_width(a) == small_width(b)) {
        if small_width(&alike[0]).is_some() {
            let members = start..start + alike.len();
            let size = Size::of(alike);
            runs.push_fallibly(Run { members, size, forgone: AtomicU64::new(0), small: OnceLock::new() });
        }
        start += alike.len();
    }
    runs
}

/// Consecutive small trees that have the same number of channels.
#[derive(Debug)]
struct Run {
    members: Range<usize>,
    size: Size,
    /// What the calls so far would have saved, had `small` been there. It is made once that exceeds its cost.
    forgone: AtomicU64,
    small: OnceLock<Arc<SmallTrees>>,
}

impl Run {
    fn choose<T: Float>(
        &self,
        members: &[Member],
        voting: Voting,
        matrix: &Matrix<T>,
    ) -> Option<Arc<SmallTrees>> {
        let saving = self.size.walking_cost(matrix) - self.size.bitwise_cost(matrix);
        if saving <= 0.0 {
            return None;
        }
        if self.small.get().is_none() {
            let earlier = self.forgone.fetch_add(saving as u64, Relaxed);
            if earlier as f64 + saving < self.size.making_cost() {
                return None;
            }
        }
        let make = || Arc::new(SmallTrees::new(members, self.members.clone(), voting));
        Some(Arc::clone(get_or_make(&self.small, make)))
    }
}

/// The totals over a run's trees that its costs follow from.
#[derive(Debug, Default)]
struct Size {
    trees: f64,
    /// The channels of each tree.
    width: f64,
    splits: f64,
    mean_depths: f64,
    /// The levels of the features that have large sets.
    levels: f64,
    /// The words that those sets take.
    set_words: f64,
}

impl Size {
    fn of(members: &[Member]) -> Self {
        let width = members[0].tree.shape().outputs.channels() as f64;
        let mut size = Self { trees: members.len() as f64, width, ..Self::default() };
        let mut level_ends = HashMap::new();
        for Member { tree, .. } in members {
            size.splits += (tree.n_leaves() - 1) as f64;
            size.mean_depths += tree.mean_depth as f64;
            size.set_words += tree.sets.len() as f64;
            for node in tree.nodes.iter().take_while(|_| !tree.sets.is_empty()) {
                if let Some(end) = node.level_end(&tree.sets) {
                    let highest = level_ends.entry(node.slot()).or_insert(0);
                    *highest = end.max(*highest);
                }
            }
        }
        size.levels = level_ends.values().map(|&end| end as f64).sum();
        size
    }

    fn making_cost(&self) -> f64 {
        2000.0
            + (60.0 + 3.0 * self.width) * (self.splits + self.trees)
            + 5.0 * self.levels
            + 100.0 * self.set_words
    }

    fn walking_cost<T: Float>(&self, matrix: &Matrix<T>) -> f64 {
        let copying = 0.1 * stored_per_row(matrix);
        matrix.shape()[0] as f64 * (copying + 0.8 * self.mean_depths + (2.0 + 0.3 * self.width) * self.trees)
    }

    /// This takes every split's condition to be distinct, and the conditions to be spread over all the features.
    fn bitwise_cost<T: Float>(&self, matrix: &Matrix<T>) -> f64 {
        let [n_rows, n_features] = matrix.shape();
        let lanes = vectorised!(Cpu::default(), simd => vector_bytes(simd)) / size_of::<T>();
        let columns = self.splits.min(n_features as f64);
        let thresholds = self.splits + self.levels;
        let answering = match matrix {
            Matrix::Dense(_) => {
                let vectors = (thresholds / lanes as f64).min(VECTORS_PER_SEARCH as f64 * columns);
                n_rows.next_multiple_of(64) as f64 * (0.35 * columns + 0.25 * vectors)
            }
            Matrix::Sparse(_) => {
                n_rows as f64 * stored_per_row(matrix) * (1.0 + 4.0 * columns / n_features as f64)
            }
        };
        let for_each_tile = 1000.0 + 20.0 * self.trees + 2.0 * thresholds + 5.0 * self.set_words;
        let adding = 0.25 * self.width * (self.trees + 4.0);
        answering + n_rows.div_ceil(TILE_ROWS) as f64 * for_each_tile + n_rows as f64 * adding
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
