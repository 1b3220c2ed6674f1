//! Feature importances that are measured on the rows that each tree did not see.

mod impurity;
mod permutation;
mod walk;

use walk::OutOfBagRows;

use crate::data::{Float, Matrix, Targets};
use crate::forest::Forest;
use crate::support::error::{Result, ensure};
use crate::support::memory::zeros;
use crate::support::parallel::Control;

/// Each tree in progress has a number for every feature. More at once share the work more evenly, and take more memory.
const TREES_PER_THREAD: usize = 32;

/// A measure of a feature's importance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Importance {
    /// Breiman's: the increase in a tree's error rate, or mean squared error, when the feature is shuffled.
    Permutation,
    /// The decrease in Gini impurity or variance at the feature's splits, with the nodes' values from the bag
    /// and the targets from outside it (MDI-oob).
    Impurity,
}

/// Each feature's importance.
#[derive(Debug, Clone, PartialEq)]
pub struct Importances {
    /// The mean over the trees.
    pub means: Vec<f64>,
    /// The standard error of that mean: NaN from a single tree.
    pub std_errors: Vec<f64>,
}

impl Forest {
    /// Measures each feature on the training rows that each tree left out, weighted as they were for the fit.
    pub fn oob_importances<T: Float>(
        &self,
        matrix: Matrix<T>,
        targets: &Targets,
        kind: Importance,
        control: Control,
    ) -> Result<Importances> {
        self.check_training_data(&matrix, targets)?;
        let mut running = RunningImportances::new(self.shape().n_features);
        for trees in self.ensemble.batches(TREES_PER_THREAD * control.threads()) {
            let by_tree = self.map_bags(trees, targets.n_rows(), control, |bag| {
                let rows = OutOfBagRows::new(self.tree(bag.tree_index), matrix, targets, &bag, control);
                let measure = |rows: OutOfBagRows<T>| match kind {
                    Importance::Permutation => permutation::importances(rows),
                    Importance::Impurity => impurity::importances(&rows),
                };
                rows.map(measure).transpose()
            })?;
            by_tree.iter().flatten().for_each(|importances| running.add(importances));
        }
        ensure!(
            running.n_trees > 0.0,
            Data,
            "oob_importances needs out-of-bag rows, but every tree saw every row. Fit with bootstrap=True, \
             or a smaller max_samples."
        );
        Ok(running.finish())
    }
}

/// Each feature's running mean and spread over the trees, by Welford's method.
struct RunningImportances {
    n_trees: f64,
    means: Vec<f64>,
    /// The root of the sum of squared deviations. The sum itself could overflow, since it squares squared errors.
    spreads: Vec<f64>,
}

impl RunningImportances {
    fn new(n_features: usize) -> Self {
        Self { n_trees: 0.0, means: zeros(n_features), spreads: zeros(n_features) }
    }

    fn add(&mut self, importances: &[f64]) {
        self.n_trees += 1.0;
        for ((mean, spread), importance) in self.means.iter_mut().zip(&mut self.spreads).zip(importances) {
            let deviation = importance - *mean;
            *spread = spread.hypot(deviation * f64::sqrt(1.0 - 1.0 / self.n_trees));
            *mean += deviation / self.n_trees;
        }
    }

    fn finish(self) -> Importances {
        let divisor = f64::sqrt(self.n_trees * (self.n_trees - 1.0));
        let std_errors = self.spreads.iter().map(|spread| spread / divisor).collect();
        Importances { means: self.means, std_errors }
    }
}
