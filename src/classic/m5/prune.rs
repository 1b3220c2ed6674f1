//! M5's pruning, with the formulas and constants of M5P.
//!
//! A training error understates the error on new rows, and more so the more parameters were fitted. So the
//! root mean squared error of a model with `v` parameters on `n` rows is multiplied by `(n + 2v) / (n - v)`.
//! From the leaves up, a split is pruned unless its subtree's adjusted error is lower than that of the node's
//! own linear model.

use super::least_squares::LinearModel;
use crate::classic::model::Node;

/// The `2` in `(n + 2v) / (n - v)`. The papers have 1, which prunes less.
const PARAMETER_PENALTY: f64 = 2.0;
/// The factor for a model with no fewer parameters than rows, for which the formula has no meaning.
const SATURATED_FACTOR: f64 = 10.0;
/// A model whose adjusted error is within this share of the root's standard deviation counts as exact, and
/// replaces its subtree. On exactly linear data, both errors are only rounding, and comparing them would keep
/// random splits.
const NEGLIGIBLE_ERROR_SHARE: f64 = 1e-5;

/// How well a linear model, or a subtree of them, fits a node's training rows.
#[derive(Clone, Copy)]
struct TrainingFit {
    squared_errors: f64,
    n_parameters: f64,
}

impl TrainingFit {
    fn of_model(model: &LinearModel) -> Self {
        // The intercept is a parameter too.
        Self { squared_errors: model.squared_errors, n_parameters: model.equation.terms.len() as f64 + 1.0 }
    }

    /// The fit of a split whose children have these fits. Its threshold counts as one parameter.
    fn of_split(children: impl Iterator<Item = Self>) -> Self {
        let mut fit = Self { squared_errors: 0.0, n_parameters: 1.0 };
        for child in children {
            fit.squared_errors += child.squared_errors;
            fit.n_parameters += child.n_parameters;
        }
        fit
    }

    fn adjusted_error(self, n_rows: f64) -> f64 {
        let factor = if n_rows > self.n_parameters {
            (n_rows + PARAMETER_PENALTY * self.n_parameters) / (n_rows - self.n_parameters)
        } else {
            SATURATED_FACTOR
        };
        (self.squared_errors / n_rows).sqrt() * factor
    }
}

/// Prunes a tree whose nodes have these models. Parents must come before their children in `nodes`.
pub fn prune(nodes: &mut [Node], models: &[LinearModel]) {
    let negligible_error = NEGLIGIBLE_ERROR_SHARE * nodes[0].impurity.sqrt();
    // Each node starts with the fit of its own model, and gets that of its subtree if the subtree is kept.
    let mut fits: Vec<TrainingFit> = models.iter().map(TrainingFit::of_model).collect();
    for (index, node) in nodes.iter_mut().enumerate().rev() {
        if node.is_leaf() {
            continue;
        }
        let subtree = TrainingFit::of_split(node.children.iter().map(|&child| fits[child]));
        let model_error = fits[index].adjusted_error(node.weight);
        if model_error > subtree.adjusted_error(node.weight).max(negligible_error) {
            fits[index] = subtree;
        } else {
            node.make_leaf();
        }
    }
}
