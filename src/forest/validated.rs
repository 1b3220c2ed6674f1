//! Grows a tree, and cross-validates each of its pruned sizes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::data::{Features, Targets};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;
use crate::train::params::TreeParams;
use crate::train::prune::{Fold, Losses, PruningTable};
use crate::tree::Tree;

impl Tree {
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
        ensure!(
            listed().all(|&row| row < n_rows),
            Parameter("folds"),
            "names a row beyond the {n_rows} of X"
        );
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
            ensure!(
                weights.iter().any(|&weight| weight > 0.0),
                Parameter("folds"),
                "has a fold with no rows to train on"
            );
            let rounds_left = (folds.len() - before).div_ceil(control.threads());
            judge(&fit(Some(&weights), rounds_left, control.serial())?, &fold.test)
        })?;
        for row in &mut table.0 {
            [row.train_error, row.cv_error, row.std_error] =
                [row.train_error, row.cv_error, row.std_error].map(|error| error * unit);
        }
        Ok((whole, table))
    }
}
