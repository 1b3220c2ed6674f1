//! Meinshausen's quantile regression forest: a row's distribution is the mean of those in its leaves.

use std::borrow::Cow;

use crate::data::{Float, Matrix, Outputs, Targets};
use crate::ensemble::ByLeaf;
use crate::ensemble::walk;
use crate::forest::{Drawn, Forest};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, filled, with_capacity, zeros};
use crate::support::parallel::Control;
use crate::support::sort::{key, pair, position};

/// A leaf's whole weight. Shares are whole numbers, so their sums do not depend on the order of adding.
const WHOLE: f64 = (1u64 << 31) as f64;
/// The most rows kept for calibration. They fix a coverage to within about 0.3 points.
const MAX_HELD_OUT: usize = 20_000;
/// Sorting all of a row's entries beats bisecting up to this many entries for each leaf and quantile.
const MAX_SORTED: usize = 4;
/// Held-out rows in one task.
const TASK_ROWS: usize = 256;

/// The distribution of the in-bag targets in every leaf. Each tree's nodes are numbered on from the last's.
#[derive(Debug, Clone, PartialEq)]
pub struct LeafTargets<'a> {
    /// The distinct targets, rising.
    pub values: Cow<'a, [f64]>,
    /// Node `i` has the entries `starts[i]..starts[i + 1]`.
    pub starts: Cow<'a, [u32]>,
    /// A place in `values`, rising within a leaf, and the leaf's weight up to and at it, out of 2^31.
    pub entries: Cow<'a, [[u32; 2]]>,
}

/// Training rows, with their leaves in the trees that did not see them.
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
fn roots(forest: &Forest) -> Vec<u32> {
    let sizes = forest.ensemble().members().iter().map(|member| member.tree.n_nodes() as u32);
    sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size))).collect()
}

/// One tree's part of a [`LeafTargets`]: where each node's entries end, and the entries.
fn tabulate(by_leaf: &ByLeaf, n_nodes: usize, ranks: &[u32], drawn: &Drawn) -> (Vec<u32>, Vec<[u32; 2]>) {
    let is_weighted = !drawn.origin.bagging.draws_by_weight();
    let given = |&row: &u32| if is_weighted { drawn.weight(row as usize) } else { 1.0 };
    let (mut ends, mut entries) = (with_capacity(n_nodes), with_capacity(n_nodes / 2 + 1));
    for rows in (0..n_nodes).map(|node| by_leaf.rows(node)) {
        if let [row] = rows {
            entries.push_fallibly([ranks[*row as usize], WHOLE as u32]);
        } else {
            let heaviest = rows.iter().map(given).fold(0.0, f64::max);
            let weight = |row: &u32| f64::from(drawn.count(*row as usize)) * (given(row) / heaviest);
            let (total, mut so_far) = (rows.iter().map(weight).sum::<f64>(), 0.0);
            for ties in rows.chunk_by(|&a, &b| ranks[a as usize] == ranks[b as usize]) {
                ties.iter().for_each(|row| so_far += weight(row));
                entries.push_fallibly([ranks[ties[0] as usize], (so_far / total * WHOLE + 0.5) as u32]);
            }
        }
        ends.push(entries.len() as u32);
    }
    (ends, entries)
}

impl LeafTargets<'_> {
    /// Takes the training rows through the forest. The held-out rows are spread evenly over the targets.
    pub fn new<T: Float>(
        forest: &Forest,
        matrix: Matrix<T>,
        targets: &Targets,
        control: Control,
    ) -> Result<(Self, HeldOut)> {
        super::check_training(forest, &matrix, targets)?;
        ensure!(*targets.outputs() == Outputs::Numbers(1), Data, "quantiles need one number for each row");
        let (n_rows, n_trees) = (targets.n_rows(), forest.ensemble().members().len());
        ensure!(
            n_rows.saturating_mul(n_trees).max(forest.ensemble().n_nodes()) < u32::MAX as usize,
            Data,
            "quantiles keep up to 2^32 pairs of a row and a tree, not {n_rows} x {n_trees}. Grow fewer trees."
        );
        let first_weights = forest.origins()[0].as_ref().and_then(|origin| origin.bagging.weights.as_ref());
        let target = |row: u32| targets.row(row as usize)[0];
        let mut order: Vec<_> = (0..n_rows as u32).collect_fallibly();
        order.sort_unstable_by(|&a, &b| target(a).total_cmp(&target(b)).then(a.cmp(&b)));
        let (mut values, mut ranks) = (Vec::new(), zeros(n_rows));
        for ties in order.chunk_by(|&a, &b| target(a) == target(b)) {
            ties.iter().for_each(|&row| ranks[row as usize] = values.len() as u32);
            values.push_fallibly(target(ties[0]));
        }
        let mut held = copied(&order);
        held.retain(|&row| first_weights.is_none_or(|weights| weights[row as usize] > 0.0));
        let n_held = held.len().min(MAX_HELD_OUT);
        let mut held: Vec<_> =
            (0..n_held).map(|index| held[(2 * index + 1) * held.len() / (2 * n_held)]).collect();
        held.sort_unstable();

        let leaves = forest.ensemble().apply(matrix, control)?;
        let parts = forest.map_bags(0..n_trees, n_rows, control, |drawn| {
            let column: Vec<_> = leaves[drawn.index..].iter().step_by(n_trees).copied().collect_fallibly();
            let (mut pairs, mut len) = (filled(n_rows + 1, (0, 0)), 0);
            for &row in &order {
                pairs[len] = (column[row as usize], row);
                len += usize::from(drawn.count(row as usize) > 0);
            }
            let n_nodes = forest.tree(drawn.index).n_nodes();
            let are_out: Vec<_> = held.iter().map(|&row| drawn.is_out(row as usize)).collect();
            Ok((tabulate(&ByLeaf::new(n_nodes, &pairs[..len]), n_nodes, &ranks, &drawn), are_out))
        })?;

        let (roots, mut held_out) = (roots(forest), HeldOut { starts: vec![0], ..HeldOut::default() });
        for (index, &row) in held.iter().enumerate() {
            let before = held_out.leaves.len();
            let trees = (0..n_trees).filter(|&tree| parts[tree].1[index]);
            held_out
                .leaves
                .extend_fallibly(trees.map(|tree| roots[tree] + leaves[row as usize * n_trees + tree]));
            if held_out.leaves.len() > before {
                held_out.rows.push(row);
                held_out.starts.push(held_out.leaves.len() as u32);
            }
        }
        drop(leaves);
        let mut starts = with_capacity(forest.ensemble().n_nodes() + 1);
        let mut entries = with_capacity(parts.iter().map(|((_, entries), _)| entries.len()).sum());
        starts.push(0);
        for ((ends, own), _) in parts {
            starts.extend(ends.iter().map(|end| end + entries.len() as u32));
            entries.extend(own);
        }
        Ok((Self { values: values.into(), starts: starts.into(), entries: entries.into() }, held_out))
    }

    /// For each row in turn, the least target at which its distribution reaches each of `levels`.
    pub fn quantiles<T: Float>(
        &self,
        forest: &Forest,
        matrix: Matrix<T>,
        levels: &[f64],
        control: Control,
    ) -> Result<Vec<f64>> {
        check(levels)?;
        ensure!(
            self.starts.len() == forest.ensemble().n_nodes() + 1,
            Model,
            "the leaves' targets are those of other trees"
        );
        let (roots, n_trees) = (roots(forest), forest.ensemble().members().len());
        let block_rows = forest.ensemble().block_rows(&matrix, n_trees.div_ceil(2), control)?;
        let mut results = table(matrix.shape()[0], levels.len(), 0.0)?;
        let blocks = results.chunks_mut(block_rows * levels.len());
        walk::for_each_block(matrix, block_rows, blocks, control, |block, rows, results| {
            let mut leaves = zeros(rows.len() * n_trees);
            let trees = (n_trees, |tree| forest.tree(tree));
            block.walk(trees, (rows.len(), |row| row), control, |tree, start, found| {
                (start..)
                    .zip(found)
                    .for_each(|(row, leaf)| leaves[row * n_trees + tree] = roots[tree] + leaf);
            })?;
            self.read(leaves.chunks(n_trees), levels, results, control)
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
        check(levels)?;
        let mut results = table(starts.len().saturating_sub(1), levels.len(), 0.0)?;
        control.map(results.chunks_mut(TASK_ROWS * levels.len()).enumerate(), |(task, results)| {
            let ends = starts[task * TASK_ROWS..].windows(2);
            let rows = ends.map(|ends| leaves.get(ends[0] as usize..ends[1] as usize).unwrap_or_default());
            self.read(rows, levels, results, control)
        })?;
        Ok(results)
    }

    /// Writes the quantiles of rows that have these leaves. The tables may come from a file, so no index is trusted.
    fn read<'l>(
        &self,
        rows: impl Iterator<Item = &'l [u32]>,
        levels: &[f64],
        results: &mut [f64],
        control: Control,
    ) -> Result<()> {
        let (mut lists, mut sorted, mut windows) = (Vec::new(), Vec::new(), Vec::new());
        for (results, leaves) in results.chunks_mut(levels.len()).zip(rows) {
            control.check()?;
            lists.clear();
            lists.extend(leaves.iter().filter_map(|&leaf| {
                let ends = self.starts.get(leaf as usize..leaf as usize + 2)?;
                self.entries.get(ends[0] as usize..ends[1] as usize).filter(|list| !list.is_empty())
            }));
            ensure!(lists.len() == leaves.len().max(1), Model, "a leaf has no training targets");
            let n_entries: usize = lists.iter().map(|list| list.len()).sum();
            let is_sorted = n_entries <= MAX_SORTED * lists.len() * levels.len();
            if is_sorted {
                merge(&lists, &mut sorted);
            }
            for (result, level) in results.iter_mut().zip(levels) {
                // Rounding moved each leaf's share by less than a unit, which must not decide a tie.
                let wanted = (((level * WHOLE - 1.0) * lists.len() as f64) as u64).max(1);
                let rank = match is_sorted {
                    true => sorted
                        .get(sorted.partition_point(|&(_, sum)| sum < wanted))
                        .map(|&(entry, _)| key(entry)),
                    false => bisect(&lists, wanted, &mut windows),
                };
                let value = rank.and_then(|rank| self.values.get(rank as usize));
                ensure!(value.is_some(), Model, "the leaves' targets are damaged");
                *result = value.copied().unwrap_or_default();
            }
        }
        Ok(())
    }
}

fn check(levels: &[f64]) -> Result<()> {
    let are_shares = levels.iter().all(|level| (0.0..=1.0).contains(level));
    ensure!(are_shares && !levels.is_empty(), Parameter("levels"), "must be one or more numbers from 0 to 1");
    Ok(())
}

/// Puts all the lists' entries in order: each a pair of its rank and its own share, with the running total.
fn merge(lists: &[&[[u32; 2]]], sorted: &mut Vec<(u64, u64)>) {
    sorted.clear();
    for list in lists {
        let mut before = 0;
        for &[rank, share] in *list {
            sorted.push((pair(rank, share.saturating_sub(before) as usize), 0));
            before = share;
        }
    }
    sorted.sort_unstable_by_key(|&(entry, _)| entry);
    let mut total = 0;
    for (entry, sum) in sorted {
        total += position(*entry) as u64;
        *sum = total;
    }
}

/// The least rank at which the lists' shares sum to `wanted`, without reading most of a large leaf.
fn bisect<'l>(lists: &[&'l [[u32; 2]]], wanted: u64, windows: &mut Vec<Window<'l>>) -> Option<u32> {
    windows.clear();
    windows.extend(lists.iter().map(|&entries| Window { entries, before: 0, cut: 0 }));
    let mut low = lists.iter().map(|list| list[0][0]).min()?;
    let mut high = lists.iter().map(|list| list[list.len() - 1][0]).max()?;
    while low < high {
        let (middle, mut total) = (low.midpoint(high), 0);
        for window in windows.iter_mut() {
            window.cut = window.entries.partition_point(|&[rank, _]| rank <= middle);
            total += u64::from(window.share_at_cut());
        }
        if total >= wanted {
            high = middle;
            windows.iter_mut().for_each(|window| window.entries = &window.entries[..window.cut]);
        } else {
            low = middle + 1;
            for window in windows.iter_mut() {
                (window.before, window.entries) = (window.share_at_cut(), &window.entries[window.cut..]);
            }
        }
    }
    Some(low)
}

/// The entries of a leaf that a bisection has yet to place, and the share of those before them.
struct Window<'l> {
    entries: &'l [[u32; 2]],
    before: u32,
    cut: usize,
}

impl Window<'_> {
    fn share_at_cut(&self) -> u32 {
        self.entries[..self.cut].last().map_or(self.before, |&[_, share]| share)
    }
}
