//! Chooses a tree's size by cross-validation, as rpart does.

use super::WeakestLinks;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, filled};
use crate::support::parallel::Control;

/// The rows that one fold trains on, and those that it is judged on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fold {
    /// The rows to grow on.
    pub train: Vec<usize>,
    /// The rows held out.
    pub test: Vec<usize>,
}

/// A tree, with what each node would lose as a leaf on the judging rows that reach it.
#[derive(Debug, Clone)]
pub struct Losses {
    /// Each node's parent.
    pub parents: Vec<usize>,
    /// Each node's cost as a leaf on the training rows, as a share of their weight.
    pub costs: Vec<f64>,
    /// For each node, the weighted sums of the judging rows' losses and of their squares.
    pub sums: Vec<[f64; 2]>,
    /// The judging rows' weight.
    pub weight: f64,
}

impl Losses {
    /// The sums over the leaves of the tree pruned at each of these falling alphas.
    fn at(&self, links: &WeakestLinks, alphas: &[f64]) -> Vec<[f64; 2]> {
        // A node is a leaf from its own alpha up to its parent's.
        let below = |node: usize| alphas.partition_point(|&alpha| alpha >= links.alphas[node]);
        let mut changes = filled(alphas.len() + 1, [0.0; 2]);
        for (node, sums) in self.sums.iter().enumerate() {
            let (start, end) = (if node == 0 { 0 } else { below(self.parents[node]) }, below(node));
            for (moment, sum) in sums.iter().enumerate().filter(|_| start < end) {
                changes[start][moment] += sum;
                changes[end][moment] -= sum;
            }
        }
        for index in 1..alphas.len() {
            changes[index] = [0, 1].map(|moment| changes[index][moment] + changes[index - 1][moment]);
        }
        changes
    }
}

/// One size of tree. Errors are mean losses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    /// The least alpha that prunes to this size.
    pub alpha: f64,
    /// The number of leaves.
    pub leaves: usize,
    /// The error on the training rows.
    pub train_error: f64,
    /// The error on held-out rows.
    pub cv_error: f64,
    /// The standard error of that.
    pub std_error: f64,
}

/// Every size of a tree, from the root alone up.
#[derive(Debug, Clone, PartialEq)]
pub struct PruningTable(pub Vec<Row>);

impl PruningTable {
    /// The table for the tree that lost `whole` on its own `n_rows` training rows. `judge` grows a tree on a
    /// fold's training rows, with weights on the same scale, and judges it on the rest. Folds run in parallel.
    pub fn new(
        whole: &Losses,
        n_rows: usize,
        folds: &[Fold],
        control: Control,
        judge: impl Fn(&Fold) -> Result<Losses> + Sync,
    ) -> Result<Self> {
        let links = WeakestLinks::new(&whole.parents, &whole.costs);
        // Links that tie, but for rounding, make one row.
        let mut stages: Vec<_> = links.stages.iter().rev().collect_fallibly();
        stages.dedup_by(|stage, smaller| {
            smaller.alpha - stage.alpha <= 1e-10 * smaller.alpha + 1e-15 * whole.costs[0]
        });
        let alphas: Vec<_> = stages.iter().map(|stage| stage.alpha).collect_fallibly();
        // Each size is tried at the geometric middle of its range of alphas.
        let middles = alphas.windows(2).map(|pair| pair[0].sqrt() * pair[1].sqrt());
        let tried: Vec<_> = [10.0 * alphas[0]].into_iter().chain(middles).collect_fallibly();
        let results = control.map(folds, |fold| {
            let losses = judge(fold)?;
            Ok((losses.at(&WeakestLinks::new(&losses.parents, &losses.costs), &tried), losses.weight))
        })?;
        let weight: f64 = results.iter().map(|result| result.1).sum();
        ensure!(weight > 0.0, Parameter("folds"), "holds out no rows");
        let rows =
            stages.iter().zip(whole.at(&links, &alphas)).enumerate().map(|(index, (stage, [train, _]))| {
                let [mean, squares] = [0, 1]
                    .map(|moment| results.iter().map(|result| result.0[index][moment]).sum::<f64>() / weight);
                Row {
                    alpha: stage.alpha,
                    leaves: stage.leaves,
                    train_error: (train / whole.weight).max(0.0),
                    cv_error: mean.max(0.0),
                    // Counting rows, not weight, keeps the weights' scale out of it.
                    std_error: ((squares - mean * mean).max(0.0) / n_rows as f64).sqrt(),
                }
            });
        Ok(Self(rows.collect_fallibly()))
    }

    /// The smallest tree whose error is within this many standard errors of the lowest.
    pub fn choose(&self, std_errors: f64) -> Row {
        let best =
            self.0.iter().fold(self.0[0], |best, &row| if row.cv_error < best.cv_error { row } else { best });
        let most = (best.cv_error + std_errors * best.std_error) * (1.0 + 1e-12);
        self.0.iter().copied().find(|row| row.cv_error <= most).unwrap_or(best)
    }
}
