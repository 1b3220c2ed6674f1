//! Meinshausen's quantile regression forest.
//!
//! Each tree sends a new row to a leaf. The training targets in those leaves, pooled so that each tree counts equally,
//! are the row's predicted distribution. `tabulate.rs` stores each leaf's distribution once, after the fit, and
//! `pool.rs` finds the quantiles of a pool of them.

mod pool;
mod tabulate;

use std::borrow::Cow;

use pool::Pool;

use crate::data::{Float, Matrix};
use crate::ensemble::walk;
use crate::forest::Forest;
use crate::support::error::{Error, Result, ensure, table};
use crate::support::memory::zeros;
use crate::support::parallel::Control;

/// The total weight of each leaf. Shares of it are integers, so their sums do not depend on the order of adding.
const LEAF_WEIGHT: f64 = (1u64 << 31) as f64;
/// Held-out rows in one task. Fewer share the work more evenly among the threads, and more reuse buffers for longer.
const ROWS_PER_TASK: usize = 256;

/// The distribution of the in-bag targets in every leaf. Each tree's nodes are numbered on from the last tree's.
#[derive(Debug, Clone, PartialEq)]
pub struct LeafTargets<'a> {
    /// The distinct targets, in increasing order. A target's position here is its *rank*.
    pub values: Cow<'a, [f64]>,
    /// Node `i` has the entries `starts[i]..starts[i + 1]`.
    pub starts: Cow<'a, [u32]>,
    /// A rank, and the leaf's weight at or below that rank, out of 2^31. Within a leaf, the ranks increase.
    pub entries: Cow<'a, [[u32; 2]]>,
}

/// Some training rows, with their leaves in the trees that did not see them. They serve to calibrate intervals.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HeldOut {
    /// Their indices.
    pub rows: Vec<u32>,
    /// Row `i` has the leaves `leaves[starts[i]..starts[i + 1]]`.
    pub starts: Vec<u32>,
    /// Numbered as in [`LeafTargets`].
    pub leaves: Vec<u32>,
}

/// The number of each tree's root, when its nodes are numbered on from the last tree's.
fn root_numbers(forest: &Forest) -> Vec<u32> {
    let sizes = forest.ensemble().members().iter().map(|member| member.tree.n_nodes() as u32);
    sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size))).collect()
}

impl LeafTargets<'_> {
    /// For each row in turn, the least target at which its distribution reaches each of `levels`.
    pub fn quantiles<T: Float>(
        &self,
        forest: &Forest,
        matrix: Matrix<T>,
        levels: &[f64],
        control: Control,
    ) -> Result<Vec<f64>> {
        check_levels(levels)?;
        let ensemble = forest.ensemble();
        ensure!(
            self.starts.len() == ensemble.n_nodes() + 1,
            Model,
            "the leaves' targets are those of other trees"
        );
        let roots = root_numbers(forest);
        let n_trees = ensemble.n_trees();
        let block_rows = ensemble.block_rows(&matrix, n_trees * size_of::<u32>(), control)?;
        let mut results = table(matrix.shape()[0], levels.len(), 0.0)?;
        let parts = results.chunks_mut(block_rows * levels.len());
        walk::for_each_block(matrix, block_rows, parts, control, |block, rows, results| {
            let mut leaves = zeros(rows.len() * n_trees);
            let record = |tree: usize, start: usize, found: &[u32]| {
                (start..)
                    .zip(found)
                    .for_each(|(row, leaf)| leaves[row * n_trees + tree] = roots[tree] + leaf);
            };
            block.walk(n_trees, |tree| ensemble.tree(tree), rows.len(), |row| row, control, record)?;
            self.write_quantiles(leaves.chunks(n_trees), levels, results, control)
        })?;
        Ok(results)
    }

    /// Like [`quantiles`](Self::quantiles), for rows with the `starts` and `leaves` of a [`HeldOut`].
    pub fn quantiles_of(
        &self,
        starts: &[u32],
        leaves: &[u32],
        levels: &[f64],
        control: Control,
    ) -> Result<Vec<f64>> {
        check_levels(levels)?;
        let mut results = table(starts.len().saturating_sub(1), levels.len(), 0.0)?;
        control.map(results.chunks_mut(ROWS_PER_TASK * levels.len()).enumerate(), |(task, results)| {
            let ranges =
                starts[task * ROWS_PER_TASK..].windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            let leaves_by_row = ranges.map(|range| leaves.get(range).unwrap_or_default());
            self.write_quantiles(leaves_by_row, levels, results, control)
        })?;
        Ok(results)
    }

    /// Writes the quantiles of rows that have these leaves. The tables may come from a file, so no index is trusted.
    fn write_quantiles<'l>(
        &self,
        leaves_by_row: impl Iterator<Item = &'l [u32]>,
        levels: &[f64],
        results: &mut [f64],
        control: Control,
    ) -> Result<()> {
        let mut pool = Pool::default();
        for (results, leaves) in results.chunks_mut(levels.len()).zip(leaves_by_row) {
            control.check()?;
            pool.load(leaves.iter().filter_map(|&leaf| self.entries_of(leaf)), levels.len());
            ensure!(pool.n_leaves() == leaves.len().max(1), Model, "a leaf has no training targets");
            for (result, &level) in results.iter_mut().zip(levels) {
                let value = pool.quantile_rank(level).and_then(|rank| self.values.get(rank as usize));
                *result = *value.ok_or_else(|| Error::Model("the leaves' targets are damaged".into()))?;
            }
        }
        Ok(())
    }

    /// A leaf's entries, unless it has none.
    #[inline]
    fn entries_of(&self, leaf: u32) -> Option<&[[u32; 2]]> {
        let ends = self.starts.get(leaf as usize..leaf as usize + 2)?;
        self.entries.get(ends[0] as usize..ends[1] as usize).filter(|entries| !entries.is_empty())
    }
}

fn check_levels(levels: &[f64]) -> Result<()> {
    let are_shares = levels.iter().all(|level| (0.0..=1.0).contains(level));
    ensure!(are_shares && !levels.is_empty(), Parameter("levels"), "must be one or more numbers from 0 to 1");
    Ok(())
}
