//! Grows a tree, and cross-validates each of its pruned sizes.
//!
//! `train/prune` builds the table from losses, and knows nothing of growth. This file grows and scores the trees for it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::data::{Features, Targets};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;
use crate::train::params::TreeParams;
use crate::train::prune::{Fold, Losses, PruningTable};
use crate::tree::Tree;

/// Under `max_time`, the share of a tree's time that goes to growing it. Scoring it takes the rest. A larger share
/// would give larger trees, but risk overrunning the limit.
const GROWTH_SHARE: f64 = 0.7;

/// Grows a tree, and gives the table of its sizes, with errors from trees grown on `folds` in the same way.
/// The loss is misclassification, or the criterion's own for numbers.
///
/// All the trees share `max_time`. Folds that it leaves no time for are left out.
pub fn fit_with_pruning_table(
    features: &Features,
    targets: &Targets,
    weights: Option<&[f64]>,
    params: &TreeParams,
    seed: u32,
    folds: &[Fold],
    control: Control,
) -> Result<(Tree, PruningTable)> {
    let validation = Validation { features, targets, weights, params, seed, start: Instant::now() };
    let n_rows = features.n_rows();
    ensure!(
        folds.iter().flat_map(|fold| fold.train.iter().chain(&fold.test)).all(|&row| row < n_rows),
        Parameter("folds"),
        "names a row beyond the {n_rows} of X"
    );
    // In each round, every thread grows the tree of one fold.
    let rounds_for = |n_folds: usize| n_folds.div_ceil(control.threads());
    let tree = validation.fit(weights, 1 + rounds_for(folds.len()), control)?;

    // The standard errors need squares of squared errors, which would overflow or vanish long before the targets do.
    // So losses are measured in units of the root's impurity.
    let root_impurity = tree.node_stats().impurities[0];
    let unit = if params.criterion.is_for_classes() || root_impurity == 0.0 { 1.0 } else { root_impurity };
    let training_rows: Vec<_> = (0..n_rows).filter(|&row| validation.weight(row) > 0.0).collect_fallibly();
    let training_losses = validation.losses(&tree, &training_rows, unit, control)?;

    let n_started = AtomicUsize::new(0);
    let mut table = PruningTable::new(&training_losses, training_rows.len(), folds, control, |fold| {
        let n_earlier = n_started.fetch_add(1, Relaxed);
        if n_earlier > 0 && validation.time_left() == Some(Duration::ZERO) {
            // A lone leaf that no row was scored on adds nothing to the table.
            return Ok(Losses::new(vec![0], vec![0.0]));
        }
        let weights = validation.training_weights(fold)?;
        let tree = validation.fit(Some(&weights), rounds_for(folds.len() - n_earlier), control.serial())?;
        validation.losses(&tree, &fold.test, unit, control)
    })?;
    for row in &mut table.0 {
        row.train_error *= unit;
        row.cv_error *= unit;
        row.std_error *= unit;
    }
    Ok((tree, table))
}

/// What all the trees of one cross-validation share.
struct Validation<'a> {
    features: &'a Features,
    targets: &'a Targets,
    weights: Option<&'a [f64]>,
    params: &'a TreeParams,
    seed: u32,
    start: Instant,
}

impl Validation<'_> {
    fn time_left(&self) -> Option<Duration> {
        self.params.max_time.map(|time| time.saturating_sub(self.start.elapsed()))
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Weights that leave out all but a fold's training rows. A row that is listed twice counts twice.
    fn training_weights(&self, fold: &Fold) -> Result<Vec<f64>> {
        let mut weights = zeros(self.features.n_rows());
        fold.train.iter().for_each(|&row| weights[row] += self.weight(row));
        ensure!(
            weights.iter().any(|&weight| weight > 0.0),
            Parameter("folds"),
            "has a fold with no rows to train on"
        );
        Ok(weights)
    }

    /// Grows a tree, within its round's part of the time that is left.
    fn fit(&self, weights: Option<&[f64]>, rounds_left: usize, control: Control) -> Result<Tree> {
        let max_time = self.time_left().map(|time| time.mul_f64(GROWTH_SHARE / rounds_left as f64));
        let params = TreeParams { max_time, ..self.params.clone() };
        Tree::fit((self.features, self.targets), weights, &params, self.seed, control)
    }

    fn losses(&self, tree: &Tree, rows: &[usize], unit: f64, control: Control) -> Result<Losses> {
        let rows = rows.iter().map(|&row| (row, self.targets.row(row), self.weight(row)));
        let value = |row: usize, feature: usize| {
            let column = self.features.column(feature);
            column.value(column.rank(row))
        };
        tree.losses(rows, value, unit, control)
    }
}
