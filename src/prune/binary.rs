//! Pruning applied to CART's binary trees.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Fold, Losses, PruningTable, WeakestLinks, reduced_error};
use crate::error::ensure;
use crate::memory::{CollectFallibly, filled, zeros};
use crate::{Control, Criterion, Features, Float, Matrix, Result, Targets, Tree, TreeParams, predict};

impl Tree {
    /// The sequence of cost-complexity pruning, where a node's cost is its weighted impurity.
    pub fn weakest_links(&self) -> WeakestLinks {
        WeakestLinks::new(&self.parents(), &self.node_stats().costs())
    }

    /// The smallest subtree with the least weighted impurity plus `alpha` for each leaf.
    pub fn pruned(&self, alpha: f64) -> Result<Self> {
        let alphas = self.weakest_links().alphas;
        self.collapsed(|node| alphas[node] <= alpha)
    }

    /// The largest subtree of the cost-complexity sequence that has at most this many leaves, grown back to
    /// that many by the splits that were pruned last.
    pub fn pruned_to(&self, leaves: usize) -> Result<Self> {
        let (alphas, costs) = (self.weakest_links().alphas, self.node_stats().costs());
        let (mut is_split, mut queue) = (filled(self.n_nodes(), false), std::collections::BinaryHeap::new());
        let entry = |node: usize| {
            let [left, right] = self.children(node)?;
            Some((
                alphas[node].to_bits(),
                ((costs[node] - costs[left] - costs[right]).max(0.0) + 0.0).to_bits(),
                node,
            ))
        };
        queue.extend(entry(0));
        for _ in 1..leaves {
            let Some((_, _, node)) = queue.pop() else { break };
            is_split[node] = true;
            queue.extend(self.children(node).into_iter().flatten().filter_map(entry));
        }
        self.collapsed(|node| !is_split[node])
    }

    /// The smallest subtree with the least weighted loss on these rows. `targets` has each row's outputs in turn:
    /// numbers, or the channels of classes, with NaN for a class that the tree does not know.
    pub fn pruned_against<T: Float>(
        &self,
        matrix: Matrix<T>,
        (targets, weights): (&[f64], &[f64]),
        control: Control,
    ) -> Result<Self> {
        predict::check(&matrix, self.shape())?;
        let outputs = self.shape().outputs.count();
        ensure!(
            targets.len() == matrix.shape()[0] * outputs && weights.len() == matrix.shape()[0],
            "X and y do not match the tree's {outputs} outputs"
        );
        ensure!(
            self.shape().criterion != Criterion::Poisson || targets.iter().all(|&y| y >= 0.0),
            "y holds negative values, which have no Poisson deviance"
        );
        let rows = targets.chunks(outputs).enumerate().map(|(row, targets)| (row, targets, weights[row]));
        let losses = self.losses(rows, |row, feature| matrix.get(row, feature), 1.0, control)?;
        let collapses =
            reduced_error(&losses.parents, &losses.sums.iter().map(|sums| sums[0]).collect_fallibly());
        self.collapsed(|node| collapses[node])
    }

    /// Grows a tree, and gives the table of its sizes, with errors from trees grown on `folds` in the same way.
    /// The loss is misclassification, or the criterion's own for numbers.
    ///
    /// All the trees share `max_time`. Folds that it leaves no time for are left out.
    pub fn fit_with_table(
        (features, targets): (&Features, &Targets),
        weights: Option<&[f64]>,
        (params, seed): (&TreeParams, u32),
        folds: &[Fold],
        control: Control,
    ) -> Result<(Self, PruningTable)> {
        /// The share of a tree's time that goes to growing it. Judging it takes the rest.
        const GROWING: f64 = 0.7;
        let (n_rows, start) = (features.n_rows(), Instant::now());
        let time_left = || params.max_time.map(|time| time.saturating_sub(start.elapsed()));
        let fit = |weights: Option<&[f64]>, rounds_left: usize, control: Control| {
            let max_time = time_left().map(|time| time.mul_f64(GROWING / rounds_left as f64));
            Self::fit((features, targets), weights, &TreeParams { max_time, ..params.clone() }, seed, control)
        };
        let listed = || folds.iter().flat_map(|fold| fold.train.iter().chain(&fold.test));
        ensure!(listed().all(|&row| row < n_rows), "cv names a row beyond the {n_rows} of X");
        let whole = fit(weights, 1 + folds.len().div_ceil(control.threads()), control)?;
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        // Squares of squared errors would overflow, or vanish, long before the targets do.
        let root = whole.node_stats().impurities[0];
        let unit = if params.criterion.is_for_classes() || root == 0.0 { 1.0 } else { root };
        let judge = |tree: &Self, rows: &[usize]| {
            let rows = rows.iter().map(|&row| (row, targets.row(row), weight(row)));
            tree.losses(
                rows,
                |row, feature| {
                    let column = features.column(feature);
                    column.value(column.rank(row))
                },
                unit,
                control,
            )
        };
        let all: Vec<_> = (0..n_rows).filter(|&row| weight(row) > 0.0).collect_fallibly();
        let started = AtomicUsize::new(0);
        let mut table = PruningTable::new(&judge(&whole, &all)?, all.len(), folds, control, |fold| {
            let before = started.fetch_add(1, Relaxed);
            if before > 0 && time_left() == Some(Duration::ZERO) {
                return Ok(Losses { parents: vec![0], costs: vec![0.0], sums: vec![[0.0; 2]], weight: 0.0 });
            }
            let mut weights = zeros(n_rows);
            fold.train.iter().for_each(|&row| weights[row] += weight(row));
            ensure!(weights.iter().any(|&weight| weight > 0.0), "a fold of cv has no rows to train on");
            let rounds_left = (folds.len() - before).div_ceil(control.threads());
            judge(&fit(Some(&weights), rounds_left, control.serial())?, &fold.test)
        })?;
        for row in &mut table.0 {
            [row.train_error, row.cv_error, row.std_error] =
                [row.train_error, row.cv_error, row.std_error].map(|error| error * unit);
        }
        Ok((whole, table))
    }

    /// What each node would lose as a leaf on `rows`: each a row's index, targets and weight. Losses are
    /// multiples of `unit`.
    fn losses<'a>(
        &self,
        rows: impl Iterator<Item = (usize, &'a [f64], f64)>,
        value: impl Fn(usize, usize) -> f64,
        unit: f64,
        control: Control,
    ) -> Result<Losses> {
        let (criterion, outputs) = (self.shape().criterion, self.shape().outputs.count());
        let mut predictions = zeros(self.n_nodes() * outputs);
        self.summaries(|node, summary| {
            for (prediction, span) in
                predictions[node * outputs..].iter_mut().zip(self.shape().outputs.spans())
            {
                let first = summary.values.partition_point(|entry| (entry.0 as usize) < span.start);
                let entries =
                    summary.values[first..].iter().take_while(|entry| (entry.0 as usize) < span.end);
                let best = entries.reduce(|best, entry| if entry.1 > best.1 { entry } else { best });
                *prediction =
                    best.map_or(0.0, |best| if criterion.is_for_classes() { best.0.into() } else { best.1 });
            }
        });
        let (mut sums, mut total) = (filled(self.n_nodes(), [0.0; 2]), 0.0);
        for (row, targets, weight) in rows {
            control.check()?;
            total += weight;
            for node in self.path(|feature| value(row, feature)) {
                let pairs = targets.iter().zip(&predictions[node * outputs..]);
                let loss = pairs.map(|(&target, &predicted)| criterion.loss(target, predicted)).sum::<f64>()
                    / (outputs as f64 * unit);
                sums[node] = [sums[node][0] + weight * loss, sums[node][1] + weight * loss * loss];
            }
        }
        Ok(Losses { parents: self.parents(), costs: self.node_stats().costs(), sums, weight: total })
    }
}
