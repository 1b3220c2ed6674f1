//! Chooses the alpha of cost-complexity pruning by cross-validation, as rpart does.
//!
//! The tree that is grown on all the rows has a sequence of pruned sizes, and each size is the best for one
//! range of alphas. For each fold another tree is grown. It is pruned at a typical alpha of each range, and
//! scored on the rows that the fold held out. The mean of those scores estimates the error of that size.

use super::losses::{LossSums, Losses};
use super::weakest_link::{Stage, WeakestLinks};
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;

/// Two alphas tie if they differ by at most this share of the larger, plus [`ROOT_COST_TOLERANCE`]. Links
/// that tie in exact arithmetic would otherwise give sizes that are the best only within a rounding error of
/// alpha.
const ALPHA_TOLERANCE: f64 = 1e-10;
/// The absolute part of that tolerance, as a share of the root's cost. An alpha comes from a difference of
/// costs, so one that should be zero can be off by a few units in the last place of the largest cost.
const ROOT_COST_TOLERANCE: f64 = 1e-15;
/// Errors within this share of each other tie, so that the smaller tree wins. The errors are running sums, in
/// which two sizes that make the same mistakes can differ in their last bits.
const ERROR_TOLERANCE: f64 = 1e-12;
/// The range of alphas for the root alone has no upper end. rpart tries this multiple of its lower end.
const ROOT_ALPHA_FACTOR: f64 = 10.0;

/// One division of the rows for cross-validation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fold {
    /// The rows to grow a tree on.
    pub train: Vec<usize>,
    /// The held-out rows to score it on.
    pub test: Vec<usize>,
}

/// One size of a pruned tree, and its errors. An error is a weighted mean loss.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PruningRow {
    /// The lowest alpha that prunes the tree to this size.
    pub alpha: f64,
    /// The number of leaves.
    pub leaves: usize,
    /// The error on the training rows.
    pub train_error: f64,
    /// The error on held-out rows.
    pub cv_error: f64,
    /// The standard error of `cv_error`.
    pub std_error: f64,
}

/// Every size that a tree can be pruned to, from the root alone up to the whole tree.
#[derive(Debug, Clone, PartialEq)]
pub struct PruningTable(pub Vec<PruningRow>);

/// The result of one fold.
struct FoldScores {
    /// The losses on the held-out rows, for each size.
    by_size: Vec<LossSums>,
    /// The weight of the held-out rows.
    weight: f64,
}

impl PruningTable {
    /// Cross-validates every size of a tree. The folds run in parallel.
    ///
    /// `training` holds the tree's losses on its own `n_rows` training rows. `score_fold` must grow a tree on
    /// a fold's training rows, with weights on the same scale, and return its losses on the held-out rows.
    pub fn new(
        training: &Losses,
        n_rows: usize,
        folds: &[Fold],
        control: Control,
        score_fold: impl Fn(&Fold) -> Result<Losses> + Sync,
    ) -> Result<Self> {
        let links = training.weakest_links();
        let sizes = distinct_sizes(&links, training.costs[0]);
        let alphas: Vec<f64> = sizes.iter().map(|size| size.alpha).collect_fallibly();
        let train_losses = training.pruned_at(&links, &alphas);

        let typical_alphas = typical_alphas(&alphas);
        let fold_scores = control.map(folds, |fold| {
            let losses = score_fold(fold)?;
            let by_size = losses.pruned_at(&losses.weakest_links(), &typical_alphas);
            Ok(FoldScores { by_size, weight: losses.weight })
        })?;
        let held_out_weight: f64 = fold_scores.iter().map(|fold| fold.weight).sum();
        ensure!(held_out_weight > 0.0, Parameter("folds"), "holds out no rows");

        let rows = sizes.iter().enumerate().map(|(index, size)| {
            let held_out = || fold_scores.iter().map(|fold| fold.by_size[index]);
            let mean = held_out().map(|losses| losses.sum).sum::<f64>() / held_out_weight;
            let mean_square = held_out().map(|losses| losses.sum_of_squares).sum::<f64>() / held_out_weight;
            let variance = (mean_square - mean * mean).max(0.0);
            PruningRow {
                alpha: size.alpha,
                leaves: size.leaves,
                // A running sum that should be zero can round to just below it.
                train_error: (train_losses[index].sum / training.weight).max(0.0),
                cv_error: mean.max(0.0),
                // Dividing by the number of rows, not by their weight, makes the weights' scale irrelevant.
                std_error: (variance / n_rows as f64).sqrt(),
            }
        });
        Ok(Self(rows.collect_fallibly()))
    }

    /// The smallest tree whose cross-validated error is within this many standard errors of the lowest. Pass
    /// 1 for the usual one-standard-error rule, and 0 for the lowest error.
    pub fn choose(&self, std_errors: f64) -> PruningRow {
        let mut best = self.0[0];
        for &row in &self.0 {
            if row.cv_error < best.cv_error {
                best = row;
            }
        }
        let max_error = (best.cv_error + std_errors * best.std_error) * (1.0 + ERROR_TOLERANCE);
        self.0.iter().copied().find(|row| row.cv_error <= max_error).unwrap_or(best)
    }
}

/// The stages of pruning, from the root alone up. Of stages whose alphas tie, only the smallest tree is kept.
fn distinct_sizes(links: &WeakestLinks, root_cost: f64) -> Vec<Stage> {
    let mut sizes: Vec<Stage> = links.stages.iter().rev().copied().collect_fallibly();
    sizes.dedup_by(|larger, smaller| {
        smaller.alpha - larger.alpha <= ALPHA_TOLERANCE * smaller.alpha + ROOT_COST_TOLERANCE * root_cost
    });
    sizes
}

/// The geometric mean of each size's range of alphas, given the ranges' lower ends in descending order.
fn typical_alphas(lower_ends: &[f64]) -> Vec<f64> {
    let for_root = ROOT_ALPHA_FACTOR * lower_ends[0];
    // The product of two roots cannot overflow or underflow, as the root of the product could.
    let for_others = lower_ends.windows(2).map(|ends| ends[0].sqrt() * ends[1].sqrt());
    std::iter::once(for_root).chain(for_others).collect_fallibly()
}
